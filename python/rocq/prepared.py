"""Weights that cannot change, so that programs can keep what they derive from them."""

import dataclasses
import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from ._arrays import as_real, is_on_host
from ._devices import open_device
from ._operands import (
    DeviceArray,
    DeviceQTensor,
    Operand,
    Shape,
    download,
    import_from_gpu,
    upload,
)
from ._rocq import runtime
from .tensor import QTensor


class Prepared:
    """A private copy of a weight, which nothing can change. `rocq.prepare` makes one."""

    __slots__ = ("__weakref__", "_act_order", "_stored", "_uploads")

    def __init__(
        self,
        *,
        _stored: np.ndarray | QTensor | DeviceArray | DeviceQTensor,
        _act_order: tuple["Prepared", "Prepared"] | None = None,
    ) -> None:
        self._stored = _stored
        # The weight with its columns as they are stored, and their order.
        self._act_order = _act_order
        # The copies that GPUs have of a weight on the host. All programs share them.
        self._uploads: dict[Hashable, Operand] = {}

    @property
    def shape(self) -> Shape:
        return self._stored.shape

    @property
    def format(self) -> str | None:
        """None for a plain array."""
        return getattr(self._stored, "format", None)

    @property
    def sparse(self) -> bool:
        return getattr(self._stored, "sparse", False)

    @property
    def dtype(self) -> np.dtype | None:
        """None for a quantized tensor."""
        return getattr(self._stored, "dtype", None)

    @property
    def device(self) -> str | None:
        """The GPU that holds it, as "hip:N", or None for the host."""
        first = self._parts[0]
        return f"hip:{first.gpu}" if isinstance(first, DeviceArray) else None

    @property
    def nbytes(self) -> int:
        """Of the weight itself, without what programs have derived from it."""
        return sum(part.nbytes for part in self._parts)

    def unprepare(self) -> Any:
        """A new QTensor or NumPy array with the weight's bits."""
        weight, _ = _copy_to_host(self._stored, 0)
        if self._act_order is None:
            return weight
        return dataclasses.replace(weight, column_order=self._act_order[1].unprepare())

    def __repr__(self) -> str:
        type = f"{self.format or self.dtype}{', 2:4' * self.sparse}"
        return f"<rocq.Prepared {list(self.shape)} of {type} on {self.device or 'the host'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(prepare, device=self.device or "auto"), (self.unprepare(),)

    def __copy__(self) -> "Prepared":
        return self

    def __deepcopy__(self, _: object) -> "Prepared":
        return self

    @property
    def _parts(self) -> Any:
        return getattr(self._stored, "parts", [self._stored])


def stored(value: Any) -> Any:
    """The tensor that a call reads for an argument."""
    if not isinstance(value, Prepared):
        return value
    if value._act_order is not None:
        raise ValueError(
            "this is an act-order weight: use rocq.linear, or multiply "
            "x[..., w.column_order] by rocq.prepare(w.as_stored())"
        )
    return value._stored


def _copy_array(array: Any, stream: int) -> tuple[np.ndarray, str | None]:
    if is_on_host(array):
        return np.array(as_real(array), order="C"), None
    on_gpu = import_from_gpu(array, "the weight", stream)
    return download(on_gpu, stream), f"hip:{on_gpu.gpu}"


def _copy_to_host(weight: Any, stream: int) -> tuple[Any, str | None]:
    """Also gives the GPU that the weight was on. A QTensor checks itself as it is made."""
    if not isinstance(weight, QTensor | DeviceQTensor):
        return _copy_array(weight, stream)
    source = weight.as_stored() if isinstance(weight, QTensor) else weight
    parts, gpus = zip(*(_copy_array(part, stream) for part in source.parts), strict=True)
    copy = QTensor.from_parts(weight.format, weight.shape, parts, weight.sparse)
    if (order := getattr(weight, "column_order", None)) is not None:
        copy = dataclasses.replace(copy, column_order=order.copy())
    return copy, next(filter(None, gpus), None)


def _take_over(weight: np.ndarray | QTensor, device: runtime.Device, stream: int) -> Prepared:
    if isinstance(weight, QTensor) and weight.column_order is not None:
        columns = _take_over(weight.as_stored(), device, stream)
        order = _take_over(weight.column_order, device, stream)
        return Prepared(_stored=columns._stored, _act_order=(columns, order))
    if device.uses_host_memory:
        return Prepared(_stored=weight)
    if isinstance(weight, np.ndarray):
        return Prepared(_stored=upload(weight, device, stream))
    parts = tuple(upload(part, device, stream) for part in weight.parts)
    return Prepared(_stored=DeviceQTensor(weight.format, weight.shape, parts, weight.sparse))


def prepare(weight: Any, *, device: str = "auto", stream: int = 0) -> Prepared:
    """A copy of a weight that cannot change, so that a program repacks it only once.

    `weight` is a QTensor, or a NumPy or DLPack array on the host or a GPU. The copy stays where the
    weight is, unless `device` names a GPU, or "emulator" for the host. It is made after the earlier
    work of `stream`, and is complete when this returns.
    """
    if isinstance(weight, Prepared):
        if device in ("auto", weight.device or "emulator"):
            return weight
        return _take_over(weight.unprepare(), open_device(device), 0)
    copy, gpu = _copy_to_host(weight, stream)
    place = open_device((gpu or "emulator") if device == "auto" else device)
    # A stream belongs to one GPU.
    return _take_over(copy, place, stream if gpu in (None, place.name) else 0)
