"""The tensors that store one quantized weight, and the steps that the schemes share."""

import dataclasses
import math
from typing import NamedTuple

import ml_dtypes
import numpy as np

from ..tensor import QTensor

# The companions of `layer.weight` are `layer.weight_scale` and the like, or `layer.qweight`.
_SUFFIXES = (
    "_packed",
    "_scale",
    "_scale_2",
    "_scale_inv",
    "_global_scale",
    "_zero_point",
    "_shape",
    "_g_idx",
    "_blocks",
    "_scales",
    ".blocks",
    ".scales",
)
_SIBLINGS = ("qweight", "qzeros", "scales", "g_idx", "compressed", "bitmask", "shape")
# Any of these shows that there is a quantized weight.
_SUFFIX_SIGNS = ("_packed", "_blocks", ".blocks")
_SIBLING_SIGNS = ("qweight", "qzeros", "compressed", "bitmask")

_FLOAT_SCALES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32"}
BYTE_ELEMENTS = {
    "float8_e4m3fn": "e4m3",
    "float8_e4m3fnuz": "e4m3fnuz",
    "float8_e5m2": "e5m2",
    "int8": "int8",
}


class Block(NamedTuple):
    """What one scale covers. None is a whole axis."""

    rows: int | None
    columns: int | None


PER_TENSOR = Block(None, None)
PER_ROW = Block(1, None)


@dataclasses.dataclass(frozen=True)
class Weight:
    """A weight's tensors, by their role: a suffix, a sibling's name, or "" for its own name."""

    name: str
    arrays: dict[str, np.ndarray]

    @property
    def layer(self) -> str:
        return self.name.removesuffix("weight").removesuffix(".")

    def key(self, role: str) -> str:
        return self.name.removesuffix("weight") + role if role in _SIBLINGS else self.name + role

    def stored_names(self) -> set[str]:
        roles = ("", *_SUFFIXES, *(_SIBLINGS if self.name.endswith("weight") else ()))
        return {self.key(role) for role in roles if role in self}

    def __contains__(self, role: str) -> bool:
        return self.key(role) in self.arrays

    def get(
        self, role: str, dtype: str | None = None, shape: tuple[int | None, ...] | None = None
    ) -> np.ndarray:
        """The tensor of a role, if it has this type and shape. None is any extent."""
        key = self.key(role)
        if key not in self.arrays:
            raise ValueError(f"the tensor '{key}' is missing")
        array = self.arrays[key]
        if dtype is not None and array.dtype.name != dtype:
            raise ValueError(f"'{key}' is {array.dtype}, and should be {dtype}")
        if shape is not None and not (
            array.ndim == len(shape)
            and all(want in (None, have) for want, have in zip(shape, array.shape, strict=True))
        ):
            expected = str(shape).replace("None", "any")
            raise ValueError(f"'{key}' has the shape {array.shape}, and should have {expected}")
        return array

    def matrix(self, role: str, dtype: str | None = None) -> np.ndarray:
        """A matrix, or a stack of them."""
        array = self.get(role, dtype)
        return array if array.ndim > 1 else self.get(role, dtype, (None, None))


def _is_coded(array: np.ndarray) -> bool:
    return array.ndim > 1 and (array.dtype.itemsize == 1 or array.dtype == np.int32)


def find_weights(arrays: dict[str, np.ndarray], configured: bool) -> list[Weight]:
    """The quantized weights among a checkpoint's tensors, complete or not.

    In a checkpoint that is `configured` as quantized, a weight of bytes is one even with no scale.
    """
    names = set()
    for key, array in arrays.items():
        head, dot, last = key.rpartition(".")
        if last in _SIBLING_SIGNS:
            names.add(f"{head}{dot}weight")
        for sign in _SUFFIX_SIGNS:
            if key.endswith(sign) and _is_coded(array):
                names.add(key.removesuffix(sign))
        for suffix in ("_scale", "_scale_inv"):
            name = key.removesuffix(suffix)
            has_codes = _is_coded(arrays[name]) if name in arrays else name.endswith(".weight")
            if name != key and has_codes:
                names.add(name)
        if configured and last == "weight" and _is_coded(array):
            names.add(key)
    return [Weight(name, arrays) for name in sorted(names)]


def split_fields(packed: np.ndarray, bits: int) -> np.ndarray:
    """The fields of each row's bytes, lowest first."""
    data = np.ascontiguousarray(packed).view(np.uint8)
    fields = [(data >> shift) & (2**bits - 1) for shift in range(0, 8, bits)]
    return np.stack(fields, axis=-1).reshape(*data.shape[:-1], data.shape[-1] * len(fields))


def join_fields(fields: np.ndarray, bits: int) -> np.ndarray:
    count = 8 // bits
    packed = np.zeros((*fields.shape[:-1], math.ceil(fields.shape[-1] / count)), np.uint8)
    for index in range(count):
        column = fields[..., index::count]
        packed[..., : column.shape[-1]] |= column << (bits * index)
    return packed


def build(
    element: str,
    shape: tuple[int, ...],
    data: np.ndarray,
    scales: np.ndarray,
    block: Block,
    **parts: np.ndarray | None,
) -> QTensor:
    """A tensor with float or E8M0 scales, in a preset format where one holds it exactly."""
    if scales.dtype.name in ("uint8", "float8_e8m0fnu"):
        scales, scale = scales.view(ml_dtypes.float8_e8m0fnu), "e8m0"
    elif (scale := _FLOAT_SCALES.get(scales.dtype.name, "")) == "":
        raise ValueError(f"its scales have the unsupported type {scales.dtype}")
    if element in BYTE_ELEMENTS.values() and (scale, block) != ("e8m0", Block(1, 32)):
        scales, scale = scales.astype(np.float32, copy=False), "f32"

    if block.columns is not None and block.columns >= shape[-1] and block.columns.bit_count() != 1:
        block = Block(block.rows, None)
    if block in (PER_TENSOR, PER_ROW):
        blocks = (*shape[:-2], shape[-2] if block.rows else 1, 1)
        scales = scales.reshape(blocks) if scales.size == math.prod(blocks) else scales

    extents = "x".join("?" if extent is None else str(extent) for extent in block)
    flag = ", zero_points" if element == "uint4" else ""
    format = f"<{element}, scale = {scale}, block = {extents}{flag}>"
    return QTensor(format, shape, data, scales, **parts)


def build_int4(
    columns: int,
    data: np.ndarray,
    scales: np.ndarray,
    zeros: np.ndarray | None,
    block: Block,
    groups: np.ndarray | None = None,
) -> QTensor:
    """From unsigned nibbles along each row. No zeros means 8; `groups` gives each column's."""
    order = None
    if groups is not None:
        expected = np.arange(columns) // (block.columns or max(columns, 1))
        if not np.array_equal(np.sort(groups), expected):
            raise ValueError(f"its g_idx does not put {block.columns} columns in every group")
        if not np.array_equal(groups, expected):
            order = np.argsort(groups, kind="stable")
            data = join_fields(np.take(split_fields(data, 4), order, axis=-1), 4)
    shape, data = (*data.shape[:-1], columns), data[..., : (columns + 1) // 2]
    if zeros is None:
        return build("int4", shape, data ^ 0x88, scales, block, column_order=order)
    return build("uint4", shape, data, scales, block, zero_points=zeros, column_order=order)


def build_packed(element: str, data: np.ndarray, scales: np.ndarray, block: Block) -> QTensor:
    """From rows of FP4 or FP6 codes, which checkpoints pack as rocq does."""
    columns = data.shape[-1] * 8 // (4 if element == "e2m1" else 6)
    return build(element, (*data.shape[:-1], columns), data, scales, block)


def byte_element(weight: Weight, data: np.ndarray) -> str:
    if data.dtype.name not in BYTE_ELEMENTS:
        raise ValueError(f"its codes are {data.dtype}, where the scheme has FP8 or INT8")
    if "_zero_point" in weight and weight.get("_zero_point").astype(np.float32).any():
        raise ValueError("8-bit weights with zero points are not supported")
    return BYTE_ELEMENTS[data.dtype.name]


def build_bytes(weight: Weight, scales: np.ndarray, block: Block) -> QTensor:
    """From a matrix of FP8 or INT8 under the weight's own name."""
    data = weight.matrix("")
    return build(byte_element(weight, data), data.shape, data, scales, block)
