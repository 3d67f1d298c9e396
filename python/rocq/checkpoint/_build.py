"""The steps from codes and scales to a QTensor that the schemes share."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from ..tensor import QTensor
from ._experts import is_transposed
from ._weight import Weight

_FLOAT_SCALES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32"}
FP8_ELEMENTS = {"float8_e4m3fn": "e4m3", "float8_e4m3fnuz": "e4m3fnuz", "float8_e5m2": "e5m2"}
BYTE_ELEMENTS = FP8_ELEMENTS | {"int8": "int8"}
# The nibble of an AWQ word that holds each of its eight columns.
_AWQ_NIBBLES = [0, 4, 1, 5, 2, 6, 3, 7]


class Block(NamedTuple):
    """What one scale covers. None is a whole axis."""

    rows: int | None
    columns: int | None


PER_TENSOR = Block(None, None)
PER_ROW = Block(1, None)
MX_BLOCK = Block(1, 32)


def stated_block(key: str, extents: Any) -> Block:
    for extent in extents:
        if extent is not None and not (type(extent) is int and 0 < extent < 2**31):
            raise ValueError(f"its scheme's {key} has {extent!r}, which is no size of a block")
    return Block(*extents)


def stated_group(size: Any) -> Block:
    return PER_ROW if size == -1 else stated_block("group_size", (1, size))


def split_fields(packed: np.ndarray, bits: int) -> np.ndarray:
    """The fields of each row's bytes, lowest first."""
    data = np.ascontiguousarray(packed).view(np.uint8)
    fields = [(data >> shift) & (2**bits - 1) for shift in range(0, 8, bits)]
    return np.stack(fields, axis=-1).reshape(*data.shape[:-1], data.shape[-1] * len(fields))


def join_fields(fields: np.ndarray, bits: int) -> np.ndarray:
    """Each row as a little-endian bit stream."""
    count = 8 // math.gcd(bits, 8)
    size = count * bits // 8
    packed = np.zeros((*fields.shape[:-1], math.ceil(fields.shape[-1] / count) * size), np.uint8)
    for index in range(count):
        column, (byte, bit) = fields[..., index::count], divmod(bits * index, 8)
        packed[..., byte::size][..., : column.shape[-1]] |= column << bit
        if bit + bits > 8:
            packed[..., byte + 1 :: size][..., : column.shape[-1]] |= column >> (8 - bit)
    return packed[..., : math.ceil(fields.shape[-1] * bits / 8)]


def nibbles(words: np.ndarray, interleaved: bool = False) -> np.ndarray:
    """The nibbles of each row's words, which AWQ interleaves."""
    fields = split_fields(words, 4)
    if not interleaved:
        return fields
    return fields.reshape(*words.shape, 8)[..., _AWQ_NIBBLES].reshape(fields.shape)


def nibbles_by_row(words: np.ndarray, rows: int, interleaved: bool = False) -> np.ndarray:
    """[N, C] nibbles from words of the shape [C, N / 8]."""
    return np.ascontiguousarray(nibbles(words, interleaved)[:, :rows].T)


def _in_pieces(rows: int, columns: int, make: Callable[[slice], np.ndarray]) -> np.ndarray:
    """Rows of bytes, made a few at a time so that little else takes memory."""
    made, step = np.empty((rows, columns), np.uint8), 8 * max(2**15 // max(columns, 1), 1)
    for first in range(0, rows, step):
        made[first : first + step] = make(slice(first, first + step))
    return made


def take_columns(data: np.ndarray, bits: int, order: np.ndarray) -> np.ndarray:
    """Reorders the fields of each row of a matrix of words or bytes, and gives bytes."""
    return _in_pieces(
        len(data),
        math.ceil(len(order) * bits / 8),
        lambda rows: join_fields(split_fields(data[rows], bits).take(order, -1), bits),
    )


def act_order(groups: np.ndarray | None, block: Block) -> np.ndarray | None:
    """The order that sorts the columns by their groups, if they need one."""
    if groups is None:
        return None
    expected = np.arange(len(groups)) // (block.columns or max(len(groups), 1))
    if not np.array_equal(np.sort(groups), expected):
        raise ValueError(f"its g_idx does not put {block.columns or 'all'} columns in every group")
    return None if np.array_equal(groups, expected) else np.argsort(groups, kind="stable")


def check_has_no_zero_points(weight: Weight) -> None:
    """Makers store zeros for a symmetric weight, too."""
    role = "weight_zero_point"
    if role in weight and (weight.get(role) != 0).any():
        raise ValueError(f"'{weight.key(role)}' is not zero, but only 4-bit integers can have one")


def flip(data: np.ndarray, bits: int) -> np.ndarray:
    """In place, unless the bytes are the file's, which cannot be written."""
    return np.bitwise_xor(data, bits, out=data if data.flags.writeable else None)


def build(
    element: str,
    shape: tuple[int, ...],
    data: np.ndarray,
    scales: np.ndarray,
    block: Block,
    **parts: Any,
) -> QTensor:
    """A tensor with float or E8M0 scales, in a preset format where one holds it exactly."""
    if scales.dtype.name in ("uint8", "float8_e8m0fnu"):
        scales, scale = scales.view(ml_dtypes.float8_e8m0fnu), "e8m0"
    elif (scale := _FLOAT_SCALES.get(scales.dtype.name, "")) == "":
        raise ValueError(f"its scales have the unsupported type {scales.dtype}")
    if element in BYTE_ELEMENTS.values() and (scale, block) != ("e8m0", MX_BLOCK):
        scales, scale = scales.astype(np.float32, copy=False), "f32"

    if block.columns is not None and block.columns >= shape[-1] and block.columns.bit_count() != 1:
        block = Block(block.rows, None)
    # A square matrix has as many columns as rows, so the count of its scales does not tell.
    is_per_column = scales.ndim == len(shape) and scales.shape[-1] == shape[-1] > 1
    if block in (PER_TENSOR, PER_ROW) and not is_per_column:
        blocks = (*shape[:-2], shape[-2] if block.rows else 1, 1)
        scales = scales.reshape(blocks) if scales.size == math.prod(blocks) else scales

    extents = "x".join("?" if extent is None else str(extent) for extent in block)
    flag = ", zero_points" if "zero_points" in parts else ""
    format = f"<{element}, scale = {scale}, block = {extents}{flag}>"
    return QTensor(format, shape, data, scales, **parts)


def build_int4(
    columns: int,
    data: np.ndarray,
    scales: np.ndarray,
    zeros: np.ndarray | None,
    block: Block,
    order: np.ndarray | None = None,
) -> QTensor:
    """From unsigned nibbles along each row, in bytes or words. No zeros means 8."""
    if order is not None:
        data = take_columns(data, 4, order)
    data = np.ascontiguousarray(data).view(np.uint8)
    shape, data = (*data.shape[:-1], columns), data[..., : (columns + 1) // 2]
    if zeros is None:
        return build("int4", shape, flip(data, 0x88), scales, block, column_order=order)
    return build("uint4", shape, data, scales, block, zero_points=zeros, column_order=order)


class Int4(NamedTuple):
    """Nibbles along each row, with a scale and a zero point for each group."""

    columns: int
    data: np.ndarray
    scales: np.ndarray
    zeros: np.ndarray

    @classmethod
    def across_rows(cls, weight: Weight, roles: tuple[str, str, str], interleaved: bool) -> "Int4":
        """From codes, scales and zeros, where each word holds eight rows of one column."""
        scales = weight.get(roles[1], shape=(None, None))
        groups, rows = scales.shape
        words = weight.get(roles[0], "int32", (None, -(-rows // 8)))
        zeros = weight.get(roles[2], "int32", (groups, words.shape[1]))

        def transpose(some: slice) -> np.ndarray:
            own = words[:, some.start // 8 : some.stop // 8]
            return join_fields(nibbles_by_row(own, rows - some.start, interleaved), 4)

        data = _in_pieces(rows, (len(words) + 1) // 2, transpose)
        return cls(len(words), data, scales.T, nibbles_by_row(zeros, rows, interleaved))

    def unsigned(self, block: Block) -> QTensor:
        return build_int4(*self, block)

    def signed(self, block: Block) -> QTensor:
        zeros = self.zeros ^ 8 if self.zeros.any() else None
        return build_int4(self.columns, flip(self.data, 0x88), self.scales, zeros, block)


def build_packed(element: str, data: np.ndarray, scales: np.ndarray, block: Block) -> QTensor:
    """From rows of FP4 or FP6 codes, which checkpoints pack as rocq does."""
    columns = data.shape[-1] * 8 // (4 if element == "e2m1" else 6)
    return build(element, (*data.shape[:-1], columns), data, scales, block)


def build_nvfp4(data: np.ndarray, scales: np.ndarray, factor: np.ndarray) -> QTensor:
    shape = (*data.shape[:-1], 2 * data.shape[-1])
    return QTensor("nvfp4", shape, data, scales, factor=factor.astype(np.float32).reshape(-1))


def reciprocal(divisors: np.ndarray) -> np.ndarray:
    """rocq's scales multiply."""
    if divisors.dtype.name not in _FLOAT_SCALES:
        raise ValueError(f"its scales divide, and have the unsupported type {divisors.dtype}")
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(1 / divisors.astype(np.float32))


def byte_element(data: np.ndarray, stated: str) -> str:
    """The element of FP8 or INT8 codes. `stated` is part of its type's name, such as "e4m3"."""
    if data.dtype.name not in BYTE_ELEMENTS or stated not in data.dtype.name:
        raise ValueError(f"its codes are {data.dtype}, where the scheme has {stated}")
    return BYTE_ELEMENTS[data.dtype.name]


def build_bytes(
    weight: Weight, stated: str, scales: np.ndarray, block: Block, order: np.ndarray | None = None
) -> QTensor:
    """From FP8 or INT8 under the weight's own name."""
    data = weight.matrix("weight")
    element = byte_element(data, stated)
    check_has_no_zero_points(weight)
    if is_transposed(weight):
        data, scales = data.mT, scales.mT if scales.ndim == 3 else scales
    if order is not None:
        data = np.take(data, order, axis=-1)
    return build(element, data.shape, data, scales, block, column_order=order)
