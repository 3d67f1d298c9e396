"""Compiled programs, and calling them. See docs/runtime.md."""

import dataclasses
import functools
import json
import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from . import _operands
from ._operands import Array, DeviceArray, Operand, Shape
from ._rocq import runtime
from ._session import Session
from .emulator import Counters

Dim3 = tuple[int, int, int]
ChooseWorkgroups = Callable[[str, Dim3], Sequence[Dim3] | None]


@dataclasses.dataclass(frozen=True)
class EmulatedLaunch:
    kernel: str
    grid: Dim3
    counters: Counters


@dataclasses.dataclass(frozen=True)
class Emulation:
    """One call on the emulator. The launches that ran are listed in the order that they did."""

    outputs: tuple[Any, ...]
    preparations: list[EmulatedLaunch]
    launches: list[EmulatedLaunch]


def _within_grid(workgroups: Iterable[Sequence[int]]) -> ChooseWorkgroups:
    padded = [(x, y, z) for x, y, z, *_ in ((*workgroup, 0, 0) for workgroup in workgroups)]
    return lambda _, grid: [w for w in padded if all(map(operator.lt, w, grid))]


class Program:
    """An HSACO that rocq compiled, ready to be called.

    `device` is "emulator", "hip:N", or "auto" for a GPU of the program's chip if there is one and
    the emulator if not. Nothing is loaded on it before the first call.
    """

    def __init__(self, hsaco: bytes, *, device: str = "auto", report: Any = None) -> None:
        if not isinstance(hsaco, bytes | bytearray | memoryview):
            raise TypeError(f"expected the bytes of an HSACO, not {type(hsaco).__name__}")
        self.hsaco = bytes(hsaco)
        self._code = runtime.Code(self.hsaco)
        self._plan = json.loads(self._code.plan())
        self._wanted_device = device
        self._report = report
        self._sessions: dict[str, Session] = {}
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"<rocq.Program {self._plan['name']!r} for {self._plan['target']}>"

    def __reduce__(self) -> tuple[Any, ...]:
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

    @functools.cached_property
    def device(self) -> str:
        """Where calls on host arrays run: "emulator" or "hip:N"."""
        return runtime.open_device(self._wanted_device, self._code.chip).name

    def chrome_trace(self) -> str:
        """The modelled schedule, as JSON for Perfetto or chrome://tracing."""
        return self._code.chrome_trace()

    def graphviz(self) -> str:
        """The launches, their streams and their events, in the DOT language."""
        return self._code.graphviz()

    def __call__(self, *arguments: Any, out: Any = None, stream: int = 0) -> Any:
        """Returns the result, or a tuple if there are several.

        Arguments are NumPy or DLPack arrays and QTensors. If one is on a GPU, so are the results,
        and the call is only issued to `stream`, a hipStream_t. `out` gives the results' memory.
        """
        inputs = self._take(arguments, "argument", stream)
        given = None if out is None else tuple(out) if isinstance(out, tuple | list) else (out,)
        outputs = None if given is None else self._take(given, "result", stream)
        gpu = self._find_gpu([*inputs, *(outputs or [])])
        with self._lock:
            session = self._session(gpu or self.device)
            if outputs is None:
                on_gpu = functools.partial(session.allocate, stream=stream)
                outputs = self._allocate_results(inputs, on_gpu if gpu else np.empty)
            session.run(inputs, outputs, session.find_weights(arguments, inputs, stream), stream)
        results = self._give(outputs) if given is None else given
        return results[0] if len(results) == 1 else results

    def emulate(
        self,
        *arguments: Any,
        workgroups: Iterable[Sequence[int]] | ChooseWorkgroups | None = None,
        seed: int | None = None,
        checks: bool = True,
        step_limit: int | None = None,
    ) -> Emulation:
        """Prepares the weights and runs one call on the emulator, counting what each launch does.

        With `seed`, the launches run in a random order that the plan's streams and events allow.

        `workgroups` runs only some: a list of (x, y, z) for every launch, or a function from a
        kernel's name and grid to such a list, or to None for all. Results and workspace then start
        as zeros that take no memory, so a call may be larger than the host's memory.
        """
        inputs = self._take(arguments, "argument", 0)
        if self._find_gpu(inputs):
            raise ValueError("the emulator cannot read arrays that are on a GPU")
        if seed is not None and not 0 <= seed < 2**64:
            raise ValueError(f"the seed is {seed}, but must be from 0 to 2^64 - 1")
        choose = (
            workgroups if workgroups is None or callable(workgroups) else _within_grid(workgroups)
        )
        outputs = self._allocate_results(inputs, _operands.lazy_zeros if choose else np.empty)
        log: list[tuple[str, Dim3, Counters]] = []
        with self._lock:
            # A part of a call neither finds nor leaves the workspace as a whole call does.
            session = self._open("emulator") if choose else self._session("emulator")
            device = session.device
            assert isinstance(device, runtime.EmulatorDevice)
            device.configure(
                checks=checks, seed=seed, step_limit=step_limit, choose=choose, log=log
            )
            try:
                weights = session.prepare(inputs, 0)
                prepared = len(log)
                session.run(inputs, outputs, weights, 0)
            finally:
                device.configure()
        launches = [EmulatedLaunch(*entry) for entry in log]
        return Emulation(
            self._give(outputs, bool(choose)), launches[:prepared], launches[prepared:]
        )

    def time(self, *arguments: Any, repeats: int = 100) -> float:
        """The microseconds that a call takes on a GPU, from a HIP graph of `repeats` calls."""
        if repeats < 1:
            raise ValueError(f"repeats is {repeats}, but must be at least 1")
        inputs = self._take(arguments, "argument", 0)
        outputs = self._allocate_results(inputs, np.empty)
        with self._lock:
            session = self._session(self._find_gpu(inputs) or self.device)
            if session.device.uses_host_memory:
                raise RuntimeError(f"timing needs a {self._code.chip} GPU, not the emulator")
            return session.time(
                inputs, outputs, session.find_weights(arguments, inputs, 0), repeats
            )

    def forget_weights(self) -> None:
        """Frees all prepared weights. Call this after changing a weight in a GPU's memory."""
        with self._lock:
            for session in self._sessions.values():
                session.forget_weights()

    def _open(self, device: str) -> Session:
        session = Session(runtime.open_device(device, self._code.chip), self._code, self._plan)
        if isinstance(session.device, runtime.EmulatorDevice):
            session.device.configure()
        return session

    def _session(self, device: str) -> Session:
        if device not in self._sessions:
            self._sessions[device] = self._open(device)
        return self._sessions[device]

    def _find_gpu(self, operands: Sequence[Operand]) -> str | None:
        parts = (part for operand in operands for part in operand.parts)
        gpus = sorted({f"hip:{part.gpu}" for part in parts if isinstance(part, DeviceArray)})
        if len(gpus) > 1:
            raise ValueError(f"the arrays are on different GPUs: {', '.join(gpus)}")
        if gpus and self._wanted_device != "auto" and self.device != gpus[0]:
            raise ValueError(f"the arrays are on {gpus[0]}, but the program is on {self.device}")
        return gpus[0] if gpus else None

    def _take(self, values: Sequence[Any], role: str, stream: int) -> list[Operand]:
        types = self._plan[f"{role}s"]
        if len(values) != len(types):
            raise TypeError(
                f"{self._plan['name']} has {len(types)} {role}{'s' * (len(types) != 1)}, "
                f"but was given {len(values)}"
            )
        return [
            _operands.take(value, type, f"{role} {i}", stream, is_result=role == "result")
            for i, (value, type) in enumerate(zip(values, types, strict=True))
        ]

    def _allocate_results(
        self, inputs: Sequence[Operand], allocate: Callable[[Shape, np.dtype], Array]
    ) -> list[Operand]:
        layouts = self._code.infer_results([operand.shape for operand in inputs])
        return [
            Operand(
                tuple(shape), list(map(allocate, map(tuple, parts), _operands.part_dtypes(type)))
            )
            for (shape, parts), type in zip(layouts, self._plan["results"], strict=True)
        ]

    def _give(self, outputs: Sequence[Operand], partial: bool = False) -> tuple[Any, ...]:
        """A 2:4 tensor that is partly written is no valid QTensor, and comes as its parts."""
        return tuple(
            tuple(output.parts) if partial and type.get("sparse") else _operands.give(output, type)
            for output, type in zip(outputs, self._plan["results"], strict=True)
        )
