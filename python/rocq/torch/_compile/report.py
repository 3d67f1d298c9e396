"""What compiled graphs did: their programs, and the ops that they left to PyTorch."""

import collections
import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from torch.fx import Node

from ...profiler import Profile
from ...program import Program


class Left(NamedTuple):
    """An op that PyTorch runs. `place` is the file and line that it came from."""

    op: str
    reason: str
    place: str

    @classmethod
    def of(cls, node: Node, reason: str) -> "Left":
        frames = [line.strip() for line in (node.stack_trace or "").splitlines()]
        places = [line for line in frames if line.startswith("File ")]
        is_op = hasattr(node.target, "namespace")
        name = node.target if is_op else getattr(node.target, "__name__", node.target)
        return cls(str(name), reason, "".join(places[-1:]))

    def __str__(self) -> str:
        return f"{self.op} {self.reason}" + f" ({self.place})" * bool(self.place)


class Call(NamedTuple):
    program: Program
    arguments: Sequence[Any]


@dataclasses.dataclass
class Explanation:
    """The calls of programs, and the ops that PyTorch ran, in their order."""

    calls: list[Call] = dataclasses.field(default_factory=list)
    left: list[Left] = dataclasses.field(default_factory=list)
    # Whether programs are only compiled, and give zeros.
    is_dry: bool = False

    def profile(self) -> Profile:
        """Simulates the launches of all calls, whose tensors must be on the CPU.

        Of the calls of one program with equal shapes, the first stands for all.
        """
        known: dict[Any, Profile] = {}
        preparations, launches = [], []
        for program, arguments in self.calls:
            key = program, *(getattr(each, "shape", None) for each in arguments)
            if key not in known:
                known[key] = program.profile(*arguments)
            preparations += known[key].preparations
            launches += known[key].launches
        return Profile(preparations, launches)

    def __str__(self) -> str:
        programs = collections.Counter(call.program for call in self.calls)
        lines = [f"programs of rocq: {len(programs)}; ops left to PyTorch: {len(self.left)}"]
        for program, count in programs.items():
            kernels = dict.fromkeys(launch["kernel"] for launch in program.plan["launches"])
            lines.append(f"  {count} x {', '.join(kernels)}")
        lines += [f"  {count} x {left}" for left, count in collections.Counter(self.left).items()]
        return "\n".join(lines)


current: contextvars.ContextVar[Explanation | None] = contextvars.ContextVar("rocq", default=None)


@contextlib.contextmanager
def explain(*, dry: bool = False) -> Iterator[Explanation]:
    """Records what the graphs of the backend "rocq" do within a `with` block.

    With `dry`, their programs are compiled but not run, and give zeros.
    """
    explanation = Explanation(is_dry=dry)
    token = current.set(explanation)
    try:
        yield explanation
    finally:
        current.reset(token)


def note(left: Sequence[Left]) -> None:
    if explanation := current.get():
        explanation.left += left
