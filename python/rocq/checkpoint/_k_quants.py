"""GGUF's super-blocks of 256 values. Each function gives their bytes as rocq's parts."""

import numpy as np

from .._rocq import numerics
from ..tensor import QTensor
from ._build import join_fields, split_fields

_Parts = tuple[np.ndarray, ...]


def fields(blocks: np.ndarray, bits: int, run: int) -> np.ndarray:
    """Each run of bytes gives the lowest field of every byte, then the next, and so on."""
    split = split_fields(blocks, bits).reshape(len(blocks), -1, run, 8 // bits)
    return split.swapaxes(2, 3).reshape(len(blocks), -1)


def _negated(halves: np.ndarray) -> np.ndarray:
    """GGUF subtracts its minimums, and rocq adds them."""
    return halves ^ np.array([0, 0x80], np.uint8)


def _six_bit_pairs(packed: np.ndarray) -> _Parts:
    """Eight scales and eight minimums. The last four of each lend their top bits to the first."""
    scales, minimums, rest = np.hsplit(packed, 3)
    return tuple(
        np.hstack([first & 63, low | (first >> 6 << 4)])
        for first, low in ((scales, rest & 15), (minimums, rest >> 4))
    )


def q2_k(blocks: np.ndarray) -> _Parts:
    scales, codes, scale, minimum = np.hsplit(blocks, [16, 80, 82])
    return join_fields(fields(codes, 2, 32), 2), scales, scale, _negated(minimum)


def q3_k(blocks: np.ndarray) -> _Parts:
    high, low, low_scales, high_scales, scale = np.hsplit(blocks, [32, 96, 104, 108])
    codes = fields(low, 2, 32) | fields(high, 1, 32) << 2
    scales = fields(low_scales, 4, 8) | fields(high_scales, 2, 4) << 4
    return join_fields(codes ^ 4, 3), scales - 32, scale


def q4_k(blocks: np.ndarray) -> _Parts:
    scale, minimum, pairs, codes = np.hsplit(blocks, [2, 4, 16])
    return join_fields(fields(codes, 4, 32), 4), *_six_bit_pairs(pairs), scale, _negated(minimum)


def q5_k(blocks: np.ndarray) -> _Parts:
    scale, minimum, pairs, high, low = np.hsplit(blocks, [2, 4, 16, 48])
    codes = fields(low, 4, 32) | fields(high, 1, 32) << 4
    return join_fields(codes, 5), *_six_bit_pairs(pairs), scale, _negated(minimum)


def q6_k(blocks: np.ndarray) -> _Parts:
    low, high, scales, scale = np.hsplit(blocks, [128, 192, 208])
    codes = fields(low, 4, 64) | fields(high, 2, 32) << 4
    return join_fields(codes ^ 32, 6), scales, scale


def iq4_xs(blocks: np.ndarray) -> _Parts:
    scale, high_scales, low_scales, codes = np.hsplit(blocks, [2, 4, 8])
    scales = fields(low_scales, 4, 1) | fields(high_scales, 2, 1) << 4
    return join_fields(fields(codes, 4, 16), 4), scales - 32, scale


def scaled(tensor: QTensor, factors: np.ndarray) -> QTensor:
    """The tensor times `factors`, with an f32 for each block's scale and for its minimum."""
    format = numerics.Format(tensor.format)
    scales, minimums = tensor.scales, tensor.minimums
    assert scales is not None
    if format.scale == "u4":
        scales, minimums = scales & 15, scales >> 4
    parts = [tensor.data]
    for own, shared in (scales, tensor.super_scales), (minimums, tensor.super_minimums):
        if own is not None:
            values = own.astype(np.float32)
            if shared is not None:
                values *= shared.repeat(format.super_columns // format.block_columns, -1)
            parts.append(values * factors)
    rest = f"block = 1x{format.block_columns}{', minimums' * format.has_minimums}"
    return QTensor.from_parts(f"<{format.element}, scale = f32, {rest}>", tensor.shape, parts)
