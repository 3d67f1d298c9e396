"""A program on one device, with what is kept there between calls."""

import contextlib
import dataclasses
import functools
import math
import weakref
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from ._operands import Array, DeviceArray, Operand, Shape, extent
from ._rocq import runtime

_DLPACK_NO_STREAM = -1


@dataclasses.dataclass
class Weights:
    """One set of weights, as the device holds it."""

    operands: dict[int, Operand]
    prepared: runtime.Weights
    fingerprint: Hashable = None
    # Weak references, whose callbacks drop this entry with the caller's weights.
    watchers: list[object] = dataclasses.field(default_factory=list)


def _fingerprint(value: Any, operand: Operand) -> Hashable:
    """Changes if the weight does, as far as can be told without waiting for a GPU."""
    parts = tuple(
        extent(part) if isinstance(part, DeviceArray) else runtime.digest(extent(part))
        for part in operand.parts
    )
    # PyTorch counts the writes to a tensor, but refuses to tell for one made in inference mode.
    versions = []
    for array in getattr(value, "parts", [value]):
        with contextlib.suppress(AttributeError, RuntimeError):
            versions.append(array._version)
    return operand.shape, parts, tuple(versions)


def _wait_if_other(device: runtime.Device, own: int, stream: int | None) -> None:
    if stream not in (own, _DLPACK_NO_STREAM):
        device.synchronize(own)


class Session:
    def __init__(
        self, place: runtime.Device | runtime.Group, code: runtime.Code, plan: dict[str, Any]
    ) -> None:
        self.device = place.device if isinstance(place, runtime.Group) else place
        self.program = runtime.Program(place, code)
        self._weight_positions = [i for i, t in enumerate(plan["arguments"]) if t.get("weight")]
        self._prepares = any(buffer["kind"] == "prepared" for buffer in plan["buffers"])
        self._weights: dict[tuple[int, ...], Weights] = {}
        self._staging: dict[Hashable, DeviceArray] = {}

    def allocate(self, shape: Shape, dtype: np.dtype, stream: int) -> DeviceArray:
        memory = self.device.allocate(math.prod(shape) * dtype.itemsize)
        gpu = int(self.device.name.removeprefix("hip:"))
        make_ready = functools.partial(_wait_if_other, self.device, stream)
        return DeviceArray(shape, dtype, memory.extent[0], gpu, memory, make_ready)

    def _stand_in(self, array: Array, key: Hashable, stream: int) -> Array:
        """Memory that the device can reach. With a key, later calls reuse it."""
        if self.device.uses_host_memory or isinstance(array, DeviceArray):
            return array
        if key is None:
            return self.allocate(array.shape, array.dtype, stream)
        if key not in self._staging or self._staging[key].nbytes < array.nbytes:
            self._staging.pop(key, None)
            self._staging[key] = self.allocate(array.shape, array.dtype, stream)
        return dataclasses.replace(self._staging[key], shape=array.shape)

    def _place(self, operand: Operand, key: Hashable, stream: int, upload: bool) -> Operand:
        placed = Operand(operand.shape, [])
        for i, part in enumerate(operand.parts):
            placed.parts.append(self._stand_in(part, key and (key, i), stream))
            if upload and placed.parts[-1] is not part and part.nbytes:
                self.device.upload(extent(placed.parts[-1])[0], extent(part), stream)
        return placed

    def prepare(self, arguments: Sequence[Operand], stream: int) -> Weights:
        self.program.check_shapes([(argument.shape, []) for argument in arguments])
        placed = {i: self._place(arguments[i], None, stream, True) for i in self._weight_positions}
        native = [placed.get(i, argument).native() for i, argument in enumerate(arguments)]
        # Only copies are kept: the caller's own arrays must be free to die.
        copies = {
            i: operand
            for i, operand in placed.items()
            if not set(map(id, operand.parts)) & set(map(id, arguments[i].parts))
        }
        return Weights(copies, self.program.prepare(native, stream))

    def find_weights(
        self, values: Sequence[Any], arguments: Sequence[Operand], stream: int
    ) -> Weights | None:
        """Prepares the weights, unless they are those of an earlier call and have not changed."""
        positions = self._weight_positions
        if not self._prepares and (self.device.uses_host_memory or not positions):
            return None
        key = tuple(id(values[i]) for i in positions)
        fingerprint = tuple(_fingerprint(values[i], arguments[i]) for i in positions)
        if key in self._weights and self._weights[key].fingerprint == fingerprint:
            return self._weights[key]

        self._weights.pop(key, None)
        weights = self.prepare(arguments, stream)
        weights.fingerprint = fingerprint
        session = weakref.ref(self)

        def forget(_: object) -> None:
            if alive := session():
                alive._weights.pop(key, None)

        # What cannot be watched, such as a list, is not kept.
        with contextlib.suppress(TypeError):
            weights.watchers = [weakref.ref(values[i], forget) for i in positions]
            self._weights[key] = weights
        return weights

    def forget_weights(self) -> None:
        self._weights.clear()

    @contextlib.contextmanager
    def placed(
        self,
        arguments: Sequence[Operand],
        results: Sequence[Operand],
        weights: Weights | None,
        stream: int,
    ) -> Iterator[tuple[Any, Any, runtime.Weights | None]]:
        """Yields a call as the runtime takes it, and then brings results for the host back."""
        kept = weights.operands if weights else {}
        inputs = [
            kept.get(i) or self._place(argument, ("argument", i), stream, True)
            for i, argument in enumerate(arguments)
        ]
        outputs = [self._place(r, ("result", i), stream, False) for i, r in enumerate(results)]
        prepared = weights.prepared if weights else None
        try:
            yield [x.native() for x in inputs], [y.native() for y in outputs], prepared
        except RuntimeError:
            # The launches before a failed one still use the arrays.
            with contextlib.suppress(RuntimeError):
                self.program.wait(stream)
            raise

        pairs = [
            pair
            for result, output in zip(results, outputs, strict=True)
            for pair in zip(result.parts, output.parts, strict=True)
        ]
        if self.device.uses_host_memory or any(part is not placed for part, placed in pairs):
            self.program.wait(stream)
        for part, placed in pairs:
            if part is not placed and part.nbytes:
                self.device.download(extent(part), extent(placed)[0], stream)

    def run(
        self,
        arguments: Sequence[Operand],
        results: Sequence[Operand],
        weights: Weights | None,
        stream: int,
    ) -> None:
        with self.placed(arguments, results, weights, stream) as call:
            self.program.run(*call, stream)

    def time(
        self,
        arguments: Sequence[Operand],
        results: Sequence[Operand],
        weights: Weights | None,
        repeats: int,
    ) -> float:
        with self.placed(arguments, results, weights, 0) as call:
            self.program.run(*call, 0)
            self.program.wait(0)
            return self.program.time(*call, repeats)
