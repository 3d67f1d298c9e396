"""Compiled programs, and calling them. See docs/runtime.md."""

import dataclasses
import functools
import itertools
import json
import math
import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from . import _operands
from ._devices import open_device, open_devices
from ._operands import Operand
from ._rocq import runtime
from ._session import Call, Session
from ._signature import Signature, find_gpu
from ._team import Team
from .emulator import Counters, Finding, _kinds, _progress, _timing
from .profiler import Profile, _must_run

Dim3 = tuple[int, int, int]
ChooseWorkgroups = Callable[[str, Dim3], Sequence[Dim3] | None]

TIMEOUT = 30.0


@dataclasses.dataclass(frozen=True)
class EmulatedLaunch:
    kernel: str
    grid: Dim3
    counters: Counters


@dataclasses.dataclass(frozen=True)
class Emulation:
    """One call on the emulator. The launches that ran are listed in the order that they did.

    The launches of a program with collectives are not listed: `ranks` sums them for each rank.
    """

    outputs: tuple[Any, ...]
    preparations: list[EmulatedLaunch]
    launches: list[EmulatedLaunch]
    ranks: list[Counters]

    @property
    def profile(self) -> Profile:
        """The timing of all launches, if that was asked for."""
        timings = [launch.counters.timing for launch in [*self.preparations, *self.launches]]
        if None in timings or self.ranks:
            raise ValueError("the call was not timed; emulate it with timing=True")
        timed, prepared = [timing for timing in timings if timing], len(self.preparations)
        return Profile(timed[:prepared], timed[prepared:])


class EmulationOptions(TypedDict, total=False):
    # Runs only some workgroups: a list of (x, y, z) for every launch, or a function from a kernel's
    # name and grid to such a list, or to None for all. Results and workspace then start as zeros
    # that take no memory, so a call may be larger than the host's memory.
    workgroups: Iterable[Sequence[int]] | ChooseWorkgroups | None
    # Runs the launches in a random order that the plan's streams and events allow.
    seed: int | None
    checks: bool
    # Kinds of finding to turn off, such as "erratum".
    ignore: str | Iterable[str]
    # The instructions that one wave may execute.
    step_limit: int | None
    # The simulated seconds for which a rank waits for another.
    timeout: float
    # Also times each launch as a whole: on the device of this name, or on the chip's usual one.
    timing: bool | str | None


def _unpack(results: tuple[Any, ...]) -> Any:
    return results[0] if len(results) == 1 else results


def _within_grid(workgroups: Iterable[Sequence[int]]) -> ChooseWorkgroups:
    padded = [(x, y, z) for x, y, z, *_ in ((*workgroup, 0, 0) for workgroup in workgroups)]
    return lambda _, grid: [w for w in padded if all(map(operator.lt, w, grid))]


class Group:
    """This process's place among those of one machine that run collectives together.

    Every rank must make its group at the same time. `exchange` is an all-gather: it takes this
    rank's bytes and returns those of all ranks, in order. A kernel waits `timeout` seconds for
    another rank. Programs that join a group must be called in the same order on every rank.
    """

    def __init__(
        self,
        rank: int,
        ranks: int,
        exchange: Callable[[bytes], Sequence[bytes]],
        *,
        device: str = "auto",
        timeout: float = TIMEOUT,
    ) -> None:
        if not 0 <= rank < ranks:
            raise ValueError(f"there is no rank {rank} among {ranks}")
        opened = open_device(device)
        self.rank, self.ranks, self.device = rank, ranks, opened.name
        self._native = runtime.Group(opened, rank, ranks, timeout, exchange)


class Program:
    """An HSACO that rocq compiled, ready to be called.

    `device` is "emulator", "hip:N", or "auto" for a GPU of the program's chip, or the emulator on
    a machine with no AMD GPU. Nothing is loaded on it before the first call.

    A program with collectives runs all of its ranks, on the emulator or on GPUs N and up. Each
    argument is then a list with a value for each rank, or has a leading axis of ranks, as the
    results do. To be one rank among several processes, see `join`.
    """

    def __init__(self, hsaco: bytes, *, device: str = "auto", report: Any = None) -> None:
        if not isinstance(hsaco, bytes | bytearray | memoryview):
            raise TypeError(f"expected the bytes of an HSACO, not {type(hsaco).__name__}")
        self.hsaco = bytes(hsaco)
        self._code = runtime.Code(self.hsaco)
        self._plan = json.loads(self._code.plan())
        self._signature = Signature(self._code, self._plan)
        self._wanted_device = device
        self._report = report
        self._sessions: dict[str, Session] = {}
        self._teams: dict[tuple[str, float], Team] = {}
        self._is_member = False
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"<rocq.Program {self._plan['name']!r} for {self._plan['target']}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._is_member:
            raise TypeError("a program that has joined a group cannot be pickled")
        load = functools.partial(Program, device=self._wanted_device, report=self._report)
        return load, (self.hsaco,)

    @functools.cached_property
    def plan(self) -> dict[str, Any]:
        """The launch plan, as docs/plan.md describes it."""
        return json.loads(self._code.plan())

    @property
    def report(self) -> Any:
        """What the compiler chose for each kernel."""
        if self._report is not None:
            return self._report
        launches = [*self.plan["preparations"], *self.plan["launches"]]
        kernels = [{"kernel": launch["kernel"], **launch.get("report", {})} for launch in launches]
        return {"target": self.plan["target"], "kernels": kernels}

    @property
    def ranks(self) -> int:
        """The devices that run the program together: 1 unless it has collectives."""
        return self._code.ranks

    @functools.cached_property
    def device(self) -> str:
        """Where calls on host arrays run: "emulator" or "hip:N"."""
        ranks = self.ranks if self._runs_all_ranks and self._wanted_device == "auto" else 1
        return open_devices(self._wanted_device, self._code.chip, ranks)[0].name

    def join(self, group: Group) -> "Program":
        """This program as the group's rank: its calls take and give that rank's tensors alone."""
        member = Program(self.hsaco, device=group.device, report=self._report)
        member._is_member = True
        member._sessions[group.device] = Session(group._native, self._code)
        return member

    def chrome_trace(self) -> str:
        """The modelled schedule, as JSON for Perfetto or chrome://tracing."""
        return self._code.chrome_trace()

    def graphviz(self) -> str:
        """The launches, their streams and their events, in the DOT language."""
        return self._code.graphviz()

    def __call__(self, *arguments: Any, out: Any = None, stream: int = 0) -> Any:
        """Returns the result, or a tuple if there are several.

        Arguments are NumPy or DLPack arrays, QTensors, `Prepared` weights and numbers. If one is on
        a GPU, so are the results, and the call is only issued to `stream`, a hipStream_t. `out`
        gives the results' memory. A tied result is its argument, which the call writes.
        """
        if self._runs_all_ranks:
            if out is not None or stream:
                raise ValueError("a call of all ranks takes neither `out` nor `stream`")
            with self._lock:
                team = self._team(
                    "emulator" if self.device == "emulator" else self._wanted_device, TIMEOUT
                )
                batch = team.prepare([arguments], np.empty, anew=False)
                team.run(batch)
            return _unpack(team.give(batch))

        inputs = self._signature.take(arguments, "argument", stream)
        given = None if out is None else tuple(out) if isinstance(out, tuple | list) else (out,)
        outputs = None
        if given is not None:
            outputs = self._signature.tie(inputs, self._signature.take(given, "result", stream))
        gpu = self._find_gpu([*inputs, *(outputs or [])])
        with self._lock:
            session = self._session(gpu or self.device, stream)
            if outputs is None:
                on_gpu = functools.partial(_operands.allocate_result, session.device, stream)
                outputs = self._signature.allocate_results(inputs, on_gpu if gpu else np.empty)
            session.run(inputs, outputs, session.find_weights(arguments, inputs, stream), stream)
        return _unpack(self._signature.give(outputs) if given is None else given)

    def _bind(self, arguments: Sequence[Any], gpu: int, stream: int) -> Call:
        """After a call with these arguments, of which all but the prepared were on `gpu`."""
        with self._lock:
            session = self._session(f"hip:{gpu}")
            inputs = self._signature.take(arguments, "argument", stream)
            return session.bind(inputs, session.find_weights(arguments, inputs, stream))

    def wait(self, stream: int = 0) -> None:
        """Waits for the calls that were issued to a GPU's stream, and raises their failure."""
        # Without the lock, so that other threads can go on calling. The emulator leaves no work.
        for session in list(self._sessions.values()):
            if not session.device.uses_host_memory:
                session.program.wait(stream)

    def emulate(self, *arguments: Any, **options: Unpack[EmulationOptions]) -> Emulation:
        """Prepares the weights and runs one call on the emulator, counting what each launch does.

        In a list of the ranks' values, None stands for a rank that never arrives.
        """
        return self.emulate_calls([arguments], **options)

    def emulate_calls(
        self,
        calls: Sequence[Sequence[Any]],
        *,
        workgroups: Iterable[Sequence[int]] | ChooseWorkgroups | None = None,
        seed: int | None = None,
        checks: bool = True,
        ignore: str | Iterable[str] = (),
        step_limit: int | None = None,
        timeout: float = TIMEOUT,
        timing: bool | str | None = None,
    ) -> Emulation:
        """Like `emulate`, but issues several calls before any runs, so that ranks can drift apart.

        The outputs are those of all calls, in order.
        """
        if seed is not None and not 0 <= seed < 2**64:
            raise ValueError(f"the seed is {seed}, but must be from 0 to 2^64 - 1")
        if step_limit is not None and not 0 < step_limit < 2**64:
            raise ValueError(f"the step limit is {step_limit}, but must be from 1 to 2^64 - 1")
        timed, ignored = _timing(timing), _kinds(ignore)
        if timed and self.ranks > 1:
            raise ValueError("the profiler times one device, not a program with collectives")
        choose = (
            workgroups if workgroups is None or callable(workgroups) else _within_grid(workgroups)
        )
        log: list[tuple[str, Dim3, Counters]] = []
        with self._lock, _progress() as show:
            # A part of a call neither finds nor leaves the workspace as a whole call does.
            team = (self._open_team if choose else self._team)("emulator", timeout)
            devices = [d for d in team.devices if isinstance(d, runtime.EmulatorDevice)]
            try:
                for rank, device in enumerate(devices):
                    own = None if seed is None else (seed + rank) % 2**64
                    device.configure(
                        checks=checks,
                        ignore=ignored,
                        seed=own,
                        step_limit=step_limit,
                        choose=choose,
                        log=log,
                        show=show,
                        timing=timed,
                    )
                batch = team.prepare(calls, _operands.lazy_zeros if choose else np.empty, anew=True)
                prepared = len(log)
                ranks = team.run(batch)
            finally:
                for device in devices:
                    device.configure()
        launches = [EmulatedLaunch(*entry) for entry in log]
        outputs = team.give(batch, partial=bool(choose))
        return Emulation(outputs, launches[:prepared], launches[prepared:], ranks)

    def profile(
        self, *arguments: Any, device: str | None = None, step_limit: int | None = None
    ) -> Profile:
        """Times each launch of one call from a sample of its workgroups, and computes no result.

        `device` names one of the program's chip, such as "mi355x". A launch runs only if the
        branches or addresses of a later one depend on what it writes.
        """

        def attempt(running: float) -> Profile:
            count = itertools.count()
            return self.emulate(
                *(arguments if self.ranks > 1 else self._signature.spare(arguments)),
                workgroups=lambda *_: None if next(count) < running else [],
                checks=False,
                step_limit=step_limit,
                timing=True if device is None else device,
            ).profile

        running = 0
        while True:
            try:
                profile = attempt(running)
            except Finding:  # It may come of a result that is missing.
                return attempt(math.inf)
            needed = _must_run([*profile.preparations, *profile.launches])
            if needed <= running:
                return profile
            running = needed

    def time(self, *arguments: Any, repeats: int = 100) -> float:
        """The microseconds that a call takes on a GPU, from a HIP graph of `repeats` calls."""
        if repeats < 1:
            raise ValueError(f"repeats is {repeats}, but must be at least 1")
        if self._runs_all_ranks:
            raise ValueError("a program with collectives is timed by each rank that has joined")
        inputs = self._signature.take(self._signature.spare(arguments), "argument")
        outputs = self._signature.allocate_results(inputs, np.empty)
        with self._lock:
            session = self._session(self._find_gpu(inputs) or self.device)
            if session.device.uses_host_memory:
                raise RuntimeError(f"timing needs a {self._code.chip} GPU, not the emulator")
            return session.time(
                inputs, outputs, session.find_weights(arguments, inputs, 0), repeats
            )

    def forget_weights(self) -> None:
        """Frees what was derived from `Prepared` weights, except what a graph uses."""
        with self._lock:
            in_teams = (session for team in self._teams.values() for session in team.sessions)
            for session in [*self._sessions.values(), *in_teams]:
                session.forget_weights()

    @property
    def _runs_all_ranks(self) -> bool:
        return self.ranks > 1 and not self._is_member

    def _session(self, name: str, stream: int = 0) -> Session:
        if name not in self._sessions:
            device = open_device(name, self._code.chip)
            if device.is_capturing(stream):
                raise ValueError(
                    f"{self._plan['name']} cannot be loaded while a graph is captured; "
                    "call it once before"
                )
            self._sessions[name] = Session(device, self._code)
        return self._sessions[name]

    def _open_team(self, first: str, timeout: float) -> Team:
        devices = open_devices(first, self._code.chip, self.ranks)
        return Team(devices, self._code, self._plan, timeout)

    def _team(self, first: str, timeout: float) -> Team:
        if (first, timeout) not in self._teams or self._teams[first, timeout].is_broken:
            self._teams = {key: team for key, team in self._teams.items() if key[0] != first}
            self._teams[first, timeout] = self._open_team(first, timeout)
        return self._teams[first, timeout]

    def _find_gpu(self, operands: Sequence[Operand]) -> str | None:
        gpu = find_gpu(operands)
        if gpu and self._wanted_device != "auto" and self.device != gpu:
            raise ValueError(f"the arrays are on {gpu}, but the program is on {self.device}")
        return gpu
