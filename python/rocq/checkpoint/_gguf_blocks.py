"""GGUF's types. Their blocks hold a scale beside its codes; rocq keeps the two apart."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

from .._arrays import BFLOAT16
from .._rocq import numerics
from ..tensor import QTensor, part_dtypes
from . import _k_quants
from ._base import Tensor
from ._build import Block, build, join_fields, split_fields
from ._k_quants import fields

# The bytes that each block gives to each part, in storage order.
_Parts = tuple[np.ndarray, ...]
_SCALE_TYPES = {
    "e8m0": ml_dtypes.float8_e8m0fnu,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "f16": np.float16,
}


def _scale_first(blocks: np.ndarray) -> _Parts:
    return blocks[:, 2:], blocks[:, :2]


def _ordered_nibbles(codes: np.ndarray) -> np.ndarray:
    """The low nibbles are the first half of a block, and the high ones the second."""
    return join_fields(np.concatenate([codes & 15, codes >> 4], axis=1), 4)


def _q4_0(blocks: np.ndarray) -> _Parts:
    return _ordered_nibbles(blocks[:, 2:]) ^ 0x88, blocks[:, :2]


def _q4_1(blocks: np.ndarray) -> _Parts:
    return _ordered_nibbles(blocks[:, 4:]), blocks[:, :2], blocks[:, 2:4]


def _five_bits(blocks: np.ndarray) -> np.ndarray:
    """The fifth bits in order, and then the others."""
    return fields(blocks[:, 4:], 4, 16) | fields(blocks[:, :4], 1, 1) << 4


def _q5_0(blocks: np.ndarray) -> _Parts:
    return join_fields(_five_bits(blocks[:, 2:]) ^ 16, 5), blocks[:, :2]


def _q5_1(blocks: np.ndarray) -> _Parts:
    return join_fields(_five_bits(blocks[:, 4:]), 5), blocks[:, :2], blocks[:, 2:4]


def _iq4_nl(blocks: np.ndarray) -> _Parts:
    return _ordered_nibbles(blocks[:, 2:]), blocks[:, :2]


def _mxfp4(blocks: np.ndarray) -> _Parts:
    if (blocks[:, 0] == 255).any():
        raise ValueError("it has a scale of 255, which is 2^128 to llama.cpp and NaN in MXFP4")
    return _ordered_nibbles(blocks[:, 1:]), blocks[:, :1]


def _tq2_0(blocks: np.ndarray) -> _Parts:
    """Each run of 32 bytes holds 128 elements, 32 to a bit pair. The scale serves both runs."""
    codes = split_fields(blocks[:, :64], 2).reshape(-1, 2, 32, 4).swapaxes(2, 3)
    return join_fields(codes.reshape(-1, 256), 2), np.tile(blocks[:, 64:], 2)


def _tq1_0(blocks: np.ndarray) -> _Parts:
    """A byte is a fraction of five ternary digits, or in the last run of four."""
    digits = []
    for first, end, count in (0, 32, 5), (32, 48, 5), (48, 52, 4):
        for place in range(count):
            fraction = blocks[:, first:end] * np.uint8(3**place)
            digits.append((fraction > 85).view(np.uint8) + (fraction > 170))
    return join_fields(np.concatenate(digits, axis=1), 2), np.tile(blocks[:, 52:], 2)


def _nvfp4(blocks: np.ndarray) -> _Parts:
    """A scale has no sign, and the code that would be NaN is zero."""
    codes = _ordered_nibbles(blocks[:, 4:].reshape(-1, 8)).reshape(-1, 32)
    if (blocks[:, :4] == 0xFF).any():
        raise ValueError("it has a scale of 255, which is 480 to llama.cpp and NaN in NVFP4")
    return codes, np.where(blocks[:, :4] == 0x7F, 0, blocks[:, :4] & 0x7F)


class Layout(NamedTuple):
    values: int
    size: int
    format: str
    split: Callable[[np.ndarray], _Parts]


_Q2_0_G128 = Layout(128, 34, "q2_0_g128", _scale_first)
# By the type's number, the layouts that files have under it.
LAYOUTS = {
    2: [Layout(32, 18, "int4_g32", _q4_0)],
    3: [Layout(32, 20, "q4_1", _q4_1)],
    6: [Layout(32, 22, "q5_0", _q5_0)],
    7: [Layout(32, 24, "q5_1", _q5_1)],
    8: [Layout(32, 34, "<int8, scale = f16, block = 1x32>", _scale_first)],
    10: [Layout(256, 84, "q2_k", _k_quants.q2_k)],
    11: [Layout(256, 110, "q3_k", _k_quants.q3_k)],
    12: [Layout(256, 144, "q4_k", _k_quants.q4_k)],
    13: [Layout(256, 176, "q5_k", _k_quants.q5_k)],
    14: [Layout(256, 210, "q6_k", _k_quants.q6_k)],
    20: [Layout(32, 18, "iq4_nl", _iq4_nl)],
    23: [Layout(256, 136, "iq4_xs", _k_quants.iq4_xs)],
    34: [Layout(256, 54, "q2_0_g128", _tq1_0)],
    35: [Layout(256, 66, "q2_0_g128", _tq2_0)],
    39: [Layout(32, 17, "mxfp4", _mxfp4)],
    40: [Layout(64, 36, "nvfp4", _nvfp4)],
    41: [Layout(128, 18, "q1_0", _scale_first)],
    42: [Layout(64, 18, "q2_0", _scale_first), _Q2_0_G128],
    142: [_Q2_0_G128],
}
PLAIN = {0: "f4", 1: "f2", 24: "i1", 25: "i2", 26: "i4", 27: "i8", 28: "f8", 30: BFLOAT16}


def decode(content: np.ndarray, shape: tuple[int, ...], layout: Layout) -> QTensor:
    """Some blocks at a time, so that little but the result takes memory."""
    blocks, together = content.reshape(-1, layout.size), 1 << 10
    widths = [part.shape[1] for part in layout.split(np.zeros((1, layout.size), np.uint8))]
    parts = [np.empty((len(blocks), width), np.uint8) for width in widths]
    for first in range(0, len(blocks), together):
        for part, some in zip(parts, layout.split(blocks[first : first + together]), strict=True):
            part[first : first + together] = some
    parts = [
        part.reshape(*shape[:-1], shape[-1] // layout.values * part.shape[1]) for part in parts
    ]
    if layout.format == "nvfp4":
        parts.append(np.ones(1, np.float32).view(np.uint8))
    dtypes = part_dtypes(layout.format, sparse=False)
    return QTensor.from_parts(layout.format, shape, list(map(np.ndarray.view, parts, dtypes)))


def scaled(tensor: Tensor, factors: np.ndarray) -> Tensor:
    """The tensor times one f32 for each of its matrices, which goes into the blocks' scales."""
    factors = factors.reshape(*factors.shape[: len(tensor.shape) - 2], 1, 1)
    if not isinstance(tensor, QTensor):
        values = tensor.astype(np.float32) * factors
        values.flags.writeable = False
        return values
    format = numerics.Format(tensor.format)
    if format.has_factor and (factors == factors.flat[0]).all():
        return dataclasses.replace(tensor, factor=factors.reshape(-1)[:1])
    if format.has_minimums or format.super_columns:
        return _k_quants.scaled(tensor, factors)
    scale_type = _SCALE_TYPES[format.scale]
    assert tensor.scales is not None
    scales = tensor.scales.view(scale_type).astype(np.float32) * factors
    block = Block(1, format.block_columns)
    return build(format.element, tensor.shape, tensor.data, scales, block)
