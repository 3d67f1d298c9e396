"""A program on one device, with what is kept there between calls."""

import contextlib
import dataclasses
import itertools
import threading
import weakref
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from ._operands import Array, DeviceArray, Native, Operand, allocate, extent, refuse_capture, upload
from ._rocq import runtime
from .prepared import Prepared, find_prepared


@dataclasses.dataclass
class Weights:
    """What a call need neither upload nor derive."""

    operands: dict[int, Operand]
    derived: list[runtime.Weights]


@dataclasses.dataclass
class _Kept:
    """What the program derived from some `Prepared` weights."""

    derived: runtime.Weights
    # Weak references, whose callbacks drop this entry with the first of those weights.
    watchers: list[object]
    is_in_graph: bool = False


@dataclasses.dataclass(frozen=True)
class Call:
    """A call on a GPU as the runtime takes it, to be issued again with some arguments replaced."""

    device: runtime.Device
    program: runtime.Program
    arguments: list[Native]
    derived: list[runtime.Weights]

    def issue(self, arguments: list[Native], results: list[Native], stream: int) -> None:
        try:
            self.program.run(arguments, results, self.derived, stream)
        except RuntimeError:
            _finish(self.program, stream)
            raise


def _finish(program: runtime.Program, stream: int) -> None:
    """The launches before a failed one still use the arrays."""
    with contextlib.suppress(RuntimeError):
        program.wait(stream)


class Session:
    def __init__(self, place: runtime.Device | runtime.Group, code: runtime.Code) -> None:
        self.device = place.device if isinstance(place, runtime.Group) else place
        self.program = runtime.Program(place, code)
        # Each set of weights that something is derived from, after its subsets.
        sources = {tuple(sorted(each)) for each in self.program.sources.values()}
        self._sources = sorted(sources, key=len)
        self._kept: dict[Hashable, _Kept] = {}
        self._staging: dict[Hashable, DeviceArray] = {}
        # The stream and thread of a call that may still be reading those.
        self._staging_user: tuple[int, int] | None = None

    def prepare_all(self, arguments: Sequence[Operand]) -> Weights:
        """For one call on the emulator."""
        self.program.check_shapes([argument.outline() for argument in arguments])
        return Weights({}, [self.program.prepare([each.native() for each in arguments], [], 0)])

    def find_weights(
        self, values: Sequence[Any], arguments: Sequence[Operand], stream: int
    ) -> Weights:
        """What depends on `Prepared` values alone. The call itself derives all the rest."""
        fixed = {i: weight for i, weight in enumerate(map(find_prepared, values)) if weight}
        weights = Weights({i: self._upload_once(fixed[i], arguments[i], stream) for i in fixed}, [])
        for sources in self._sources:
            # A packed weight is all that the program would derive from it.
            if not all(i in fixed for i in sources) or all(arguments[i].digest for i in sources):
                continue
            key = sources, *(id(fixed[i]) for i in sources)
            if key not in self._kept:
                shapes = [argument.outline() for argument in arguments]
                self.program.check_shapes(shapes)
                for i in sources:
                    shapes[i] = weights.operands[i].native()
                derived = self.program.prepare(shapes, weights.derived, stream)
                self._kept[key] = _Kept(derived, [self._watch(fixed[i], key) for i in sources])
            kept = self._kept[key]
            kept.is_in_graph = kept.is_in_graph or self.device.is_capturing(stream)
            weights.derived.append(kept.derived)
        return weights

    def bind(self, arguments: Sequence[Operand], weights: Weights) -> Call:
        natives = [weights.operands.get(i, each).native() for i, each in enumerate(arguments)]
        return Call(self.device, self.program, natives, weights.derived)

    def forget_weights(self) -> None:
        for key, kept in self._kept.copy().items():
            if not kept.is_in_graph:
                self._kept.pop(key, None)

    def _watch(self, weight: Prepared, key: Hashable) -> object:
        session = weakref.ref(self)

        def forget(_: object) -> None:
            if alive := session():
                alive._kept.pop(key, None)

        return weakref.ref(weight, forget)

    def _upload_once(self, weight: Prepared, operand: Operand, stream: int) -> Operand:
        if self.device.uses_host_memory or weight.device:
            return operand
        # Programs may take a plain array as different types.
        key = self.device.name, operand.digest, operand.parts[0].dtype
        if key not in weight._uploads:
            parts: list[Array] = [upload(part, self.device, stream) for part in operand.parts]
            weight._uploads.setdefault(key, Operand(operand.shape, parts, operand.digest))
        return weight._uploads[key]

    def _stage(self, array: Array, key: Hashable, stream: int) -> Array:
        """Memory that the device can reach, which later calls reuse."""
        if self.device.uses_host_memory or isinstance(array, DeviceArray):
            return array
        refuse_capture(self.device, stream)
        user = stream, threading.get_ident()
        if self._staging_user not in (None, user):
            # Freeing waits for the work that uses the memory.
            self._staging.clear()
        self._staging_user = user
        if key not in self._staging or self._staging[key].nbytes < array.nbytes:
            self._staging.pop(key, None)
            self._staging[key] = allocate(array.shape, array.dtype, self.device)
        return dataclasses.replace(self._staging[key], shape=array.shape)

    def _place(self, operand: Operand, key: Hashable, stream: int, is_read: bool) -> Operand:
        placed = Operand(operand.shape, [], operand.digest)
        for i, part in enumerate(operand.parts):
            placed.parts.append(self._stage(part, (key, i), stream))
            if is_read and placed.parts[-1] is not part and part.nbytes:
                self.device.upload(extent(placed.parts[-1])[0], extent(part), stream)
        return placed

    @contextlib.contextmanager
    def placed(
        self,
        arguments: Sequence[Operand],
        results: Sequence[Operand],
        weights: Weights,
        stream: int,
    ) -> Iterator[tuple[Any, Any, list[runtime.Weights]]]:
        """Yields a call as the runtime takes it, and then brings results for the host back."""
        # On a GPU, the runtime sees only copies of these, which never overlap.
        on_host = [r.without_gaps(p) for r in results for p in r.parts if isinstance(p, np.ndarray)]
        if any(np.shares_memory(*pair) for pair in itertools.combinations(on_host, 2)):
            raise ValueError("one result overlaps another in memory")
        inputs = [
            weights.operands.get(i) or self._place(argument, ("argument", i), stream, True)
            for i, argument in enumerate(arguments)
        ]
        # A tied result is its argument.
        places = {id(argument): place for argument, place in zip(arguments, inputs, strict=True)}
        outputs = [
            places.get(id(result)) or self._place(result, ("result", i), stream, False)
            for i, result in enumerate(results)
        ]
        try:
            yield [x.native() for x in inputs], [y.native() for y in outputs], weights.derived
        except RuntimeError:
            _finish(self.program, stream)
            raise

        moves = [
            (result, part, placed)
            for result, output in zip(results, outputs, strict=True)
            for part, placed in zip(result.parts, output.parts, strict=True)
        ]
        if self.device.uses_host_memory or any(part is not placed for _, part, placed in moves):
            self.program.wait(stream)
            if self._staging_user == (stream, threading.get_ident()):
                self._staging_user = None
        for result, part, placed in moves:
            if isinstance(part, DeviceArray):
                part._written_on(stream)
            elif part is not placed and part.nbytes:
                # Gaps may hold another result.
                landed = np.empty_like(part) if result.stride else part
                self.device.download(extent(landed), extent(placed)[0], stream)
                if result.stride:
                    result.without_gaps(part)[...] = result.without_gaps(landed)

    def run(
        self,
        arguments: Sequence[Operand],
        results: Sequence[Operand],
        weights: Weights,
        stream: int,
    ) -> None:
        with self.placed(arguments, results, weights, stream) as call:
            self.program.run(*call, stream)

    def time(
        self,
        arguments: Sequence[Operand],
        results: Sequence[Operand],
        weights: Weights,
        repeats: int,
    ) -> float:
        """Times steady calls, which find every weight prepared."""
        with self.placed(arguments, results, weights, 0) as (inputs, outputs, kept):
            derived = [*kept, self.program.prepare(inputs, kept, 0)]
            self.program.run(inputs, outputs, derived, 0)
            self.program.wait(0)
            return self.program.time(inputs, outputs, derived, repeats)
