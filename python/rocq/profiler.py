"""The simulated time of a program's launches. See docs/profiler.md."""

import dataclasses
from collections.abc import Sequence

from .emulator import Timing, chrome_trace

__all__ = ["Profile"]


@dataclasses.dataclass(frozen=True)
class Profile:
    """The timing of each launch of one call, in order. Weights are prepared only once."""

    preparations: list[Timing]
    launches: list[Timing]

    @property
    def cycles(self) -> int:
        """Of the launches, one after the other."""
        return sum(launch.cycles for launch in self.launches)

    @property
    def microseconds(self) -> float:
        return sum(launch.microseconds for launch in self.launches)

    def chrome_trace(self) -> str:
        """The waves of the launches, as JSON for Perfetto."""
        return chrome_trace(self.launches)

    def describe(self, disassembly: bool = False) -> str:
        parts = [
            f"{role} {timing.kernel}\n{timing}"
            + (f"\n{timing.disassembly()}" if disassembly else "")
            for role, timings in (("preparation", self.preparations), ("launch", self.launches))
            for timing in timings
        ]
        total = f"all launches: {self.cycles:,} cycles, {self.microseconds:.1f} microseconds"
        return "\n".join([*parts, total])

    def __str__(self) -> str:
        return self.describe()


def _must_run(timings: Sequence[Timing]) -> int:
    """How many launches must really run, since later ones steer by what they write."""
    steering: set[str] = set()
    for index, timing in reversed(list(enumerate(timings))):
        if timing.written_regions & steering:
            return index + 1
        # A launch's own counters and flags are as it found them when it ends.
        steering |= timing.steering_regions - timing.written_regions
    return 0
