"""The forms in which a weight is held: as given or packed, on the host or on a GPU."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._arrays import DTYPES, as_real, half_name, is_on_host
from ._operands import (
    Array,
    DeviceArray,
    DeviceQTensor,
    Packed,
    download,
    import_from_gpu,
)
from ._rocq import numerics
from .tensor import QTensor, _from_native, _wrap_halves, element_name

HostWeight = np.ndarray | QTensor
Form = HostWeight | DeviceArray | DeviceQTensor | Packed
# Takes over an array of the host's, and gives it in the memory of a device, after a stream's work.
Place = Callable[[np.ndarray, int], Array]


def count_bytes(form: Form) -> int:
    if isinstance(form, Packed):
        return form.arrays.nbytes + form.remainder.nbytes
    return sum(part.nbytes for part in getattr(form, "parts", [form]))


def _copy_array(array: Any, stream: int) -> tuple[np.ndarray, str | None]:
    if is_on_host(array):
        return np.array(as_real(array), order="C"), None
    on_gpu = import_from_gpu(array, "the weight", stream)
    return download(on_gpu, stream), f"hip:{on_gpu.gpu}"


def copy_to_host(weight: Any, stream: int) -> tuple[Any, str | None]:
    """Also gives the GPU that the weight was on. A QTensor checks itself as it is made."""
    if not isinstance(weight, QTensor | DeviceQTensor):
        return _copy_array(weight, stream)
    source = weight.as_stored() if isinstance(weight, QTensor) else weight
    parts, gpus = zip(*(_copy_array(part, stream) for part in source.parts), strict=True)
    copy = QTensor.from_parts(weight.format, weight.shape, parts, weight.sparse)
    if isinstance(weight, QTensor):
        order = None if weight.column_order is None else weight.column_order.copy()
        copy = dataclasses.replace(copy, column_order=order, inputs=weight.inputs)
    return copy, next(filter(None, gpus), None)


def read_back(form: Form, dtype: np.dtype | None, stream: int) -> HostWeight:
    """A new copy on the host of the weight as it was given."""
    if not isinstance(form, Packed):
        return copy_to_host(form, stream)[0]
    arrays = download(form.arrays, stream) if isinstance(form.arrays, DeviceArray) else form.arrays
    parts = form.packing.unpack(math.prod(form.shape[:-2]), arrays, form.remainder)
    if form.format is None:
        assert dtype is not None
        return parts[0].view(dtype).reshape(form.shape)
    return _from_native(form.format, form.shape, form.sparse, parts)


def element_format(dtype: np.dtype) -> str | None:
    """The format of an array whose bytes a packing can take as they are."""
    name = half_name(dtype)
    return name if name and DTYPES[name] == dtype else None


def make_form(
    weight: HostWeight, packing: numerics.Packing | None, place: Place, stream: int
) -> Form:
    """`weight` is not used again."""
    if packing is not None:
        if isinstance(weight, QTensor):
            format, tensor = weight.format, weight
        else:
            format, tensor = None, _wrap_halves(weight, element_name(weight.dtype, "the weight"))
        arrays, remainder = packing.pack(tensor._native())
        type = format, tensor.shape, tensor.sparse
        return Packed(*type, packing, packing.digest, place(arrays, stream), remainder)
    if isinstance(weight, np.ndarray):
        return place(weight, stream)
    parts = tuple(place(part, stream) for part in weight.parts)
    if isinstance(parts[0], np.ndarray):
        return weight
    return DeviceQTensor(weight.format, weight.shape, parts, weight.sparse)
