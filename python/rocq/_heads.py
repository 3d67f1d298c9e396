"""The queries, keys and values that attention and its cache take."""

from typing import Any, NamedTuple

import numpy as np

from . import _ir
from ._arrays import DTYPES
from ._operands import Array, DeviceQTensor, as_array, stride_of
from .tensor import QTensor, spell_format

Heads = Array | QTensor | DeviceQTensor

HALVES = ("f16", "bf16")
# The largest value of each.
FP8 = {"f8E4M3FN": 448.0, "f8E4M3FNUZ": 240.0, "f8E5M2": 57344.0}
_NAMES = {DTYPES[name]: name for name in (*HALVES, *FP8)}
_STRIDE_UNIT = 16


class Type(NamedTuple):
    tensor: _ir.Tensor
    # That of a cache's pages, if they have gaps.
    stride: int | None = None

    @property
    def element(self) -> str:
        return self.tensor.element


def take_heads(value: Any, name: str, stream: int, is_cache: bool = False) -> Heads:
    if isinstance(value, QTensor | DeviceQTensor):
        return value
    return as_array(value, name, stream, has_gaps=is_cache)


def _name_element(value: Heads, name: str) -> str:
    if isinstance(value, QTensor | DeviceQTensor):
        return spell_format(value.format, value.sparse)
    if value.dtype not in _NAMES:
        raise TypeError(f"{name} must be float16, bfloat16, FP8 or quantized, but is {value.dtype}")
    return _NAMES[value.dtype]


def describe(value: Heads, name: str, static_axes: int) -> Type:
    """The last axes are static, and the others dynamic."""
    shape = (None,) * (len(value.shape) - static_axes) + tuple(value.shape[-static_axes:])
    is_quantized = isinstance(value, QTensor | DeviceQTensor)
    return Type(_ir.Tensor(shape, _name_element(value, name), is_quantized))


def describe_cache(cache: Heads, name: str) -> Type:
    if len(cache.shape) != 4:
        raise ValueError(f"{name} must be [pages, page size, heads, size], but is {cache.shape}")
    type = describe(cache, name, static_axes=3)
    if isinstance(cache, QTensor | DeviceQTensor):
        return type
    stride = stride_of(cache)
    if stride is None or stride % _STRIDE_UNIT:
        raise ValueError(
            f"{name} must be contiguous within a page, and its pages a multiple of "
            f"{_STRIDE_UNIT} elements apart"
        )
    return type._replace(stride=stride or None)


def take_integers(value: Any, name: str, axes: str, stream: int) -> Array:
    array = as_array(value, name, stream)
    if array.dtype.kind not in "iu" and 0 not in array.shape:
        raise TypeError(f"{name} must hold integers, but is {array.dtype}")
    if len(array.shape) != axes.count(",") + 1:
        raise ValueError(f"{name} must be [{axes}], but is {array.shape}")
    if array.dtype != np.int32 and not isinstance(array, np.ndarray):
        raise TypeError(f"{name} is on a GPU, so it must be int32, not {array.dtype}")
    return array


def check_scale(scale: Any, name: str) -> float:
    number = float(scale)
    if not 2.0**-126 <= number <= 2.0**127:
        raise ValueError(f"{name} is {number}, but must be positive, from 2^-126 to 2^127")
    return number
