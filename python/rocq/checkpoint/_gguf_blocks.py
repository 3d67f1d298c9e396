"""GGUF's types. Their blocks hold a scale beside its codes; rocq keeps the two apart."""

from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

from .._arrays import BFLOAT16
from .._rocq import numerics
from ..tensor import QTensor
from ._base import Tensor
from ._build import Block, build, join_fields, split_fields

_Parts = tuple[np.ndarray, np.ndarray]


def _scale_first(blocks: np.ndarray) -> _Parts:
    return blocks[:, 2:], blocks[:, :2]


def _ordered_nibbles(codes: np.ndarray) -> np.ndarray:
    """Byte j holds the elements j and j + 16."""
    return join_fields(np.concatenate([codes & 15, codes >> 4], axis=1), 4)


def _q4_0(blocks: np.ndarray) -> _Parts:
    return _ordered_nibbles(blocks[:, 2:]) ^ 0x88, blocks[:, :2]


def _mxfp4(blocks: np.ndarray) -> _Parts:
    if (blocks[:, 0] == 255).any():
        raise ValueError("it has a scale of 255, which is 2^128 to llama.cpp and NaN in MXFP4")
    return _ordered_nibbles(blocks[:, 1:]), blocks[:, :1]


def _q1_0(blocks: np.ndarray) -> _Parts:
    signs = np.unpackbits(blocks[:, 2:], axis=1, bitorder="little")
    return join_fields(2 * signs, 2), blocks[:, :2]


def _tq2_0(blocks: np.ndarray) -> _Parts:
    """Each run of 32 bytes holds 128 elements, 32 to a bit pair. The scale serves both runs."""
    codes = split_fields(blocks[:, :64], 2).reshape(-1, 2, 32, 4).swapaxes(2, 3)
    return join_fields(codes.reshape(-1, 256), 2), np.tile(blocks[:, 64:], 2)


class Layout(NamedTuple):
    values: int
    size: int
    format: str
    split: Callable[[np.ndarray], _Parts]


_Q2_0_G128 = Layout(128, 34, "q2_0_g128", _scale_first)
# By the type's number, the layouts that files have under it.
LAYOUTS = {
    2: [Layout(32, 18, "int4_g32", _q4_0)],
    8: [Layout(32, 34, "<int8, scale = f16, block = 1x32>", _scale_first)],
    35: [Layout(256, 66, "q2_0_g128", _tq2_0)],
    39: [Layout(32, 17, "mxfp4", _mxfp4)],
    41: [Layout(128, 18, "q2_0_g128", _q1_0)],
    42: [Layout(64, 18, "q2_0", _scale_first), _Q2_0_G128],
    142: [_Q2_0_G128],
}
PLAIN = {0: "f4", 1: "f2", 24: "i1", 25: "i2", 26: "i4", 27: "i8", 28: "f8", 30: BFLOAT16}


def decode(content: np.ndarray, shape: tuple[int, ...], layout: Layout) -> QTensor:
    data, scales = (
        np.ascontiguousarray(part).reshape(*shape[:-1], shape[-1] // layout.values * part.shape[1])
        for part in layout.split(content.reshape(-1, layout.size))
    )
    scale_type = np.uint8 if layout.format == "mxfp4" else np.float16
    return QTensor(layout.format, shape, data, scales.view(scale_type))


def scaled(tensor: Tensor, factors: np.ndarray) -> Tensor:
    """The tensor times one f32 for each of its matrices, which goes into the blocks' scales."""
    factors = factors.reshape(*factors.shape[: len(tensor.shape) - 2], 1, 1)
    if not isinstance(tensor, QTensor):
        values = tensor.astype(np.float32) * factors
        values.flags.writeable = False
        return values
    format = numerics.Format(tensor.format)
    scale_type = ml_dtypes.float8_e8m0fnu if format.scale == "e8m0" else np.float16
    assert tensor.scales is not None
    scales = tensor.scales.view(scale_type).astype(np.float32) * factors
    block = Block(1, format.block_columns)
    return build(format.element, tensor.shape, tensor.data, scales, block)
