"""Triton kernels over `count` blocks, sixteen to a program."""

import triton
import triton.language as tl

import rocq.triton as rt


@triton.jit
def quantize(
    x, data, scales, zeros, count, FORMAT: tl.constexpr, BLOCK: tl.constexpr, RULE: tl.constexpr
):
    blocks = tl.program_id(0) * 16 + tl.arange(0, 16)
    inside = blocks < count
    values = tl.load(x + blocks[:, None] * BLOCK + tl.arange(0, BLOCK), inside[:, None], 0)
    rt.store(values, (data, scales, zeros), blocks, inside, FORMAT, RULE)


@triton.jit
def dequantize(y, data, scales, zeros, count, FORMAT: tl.constexpr, BLOCK: tl.constexpr):
    blocks = tl.program_id(0) * 16 + tl.arange(0, 16)
    inside = blocks < count
    values = rt.load((data, scales, zeros), blocks, inside, FORMAT)
    tl.store(y + blocks[:, None] * BLOCK + tl.arange(0, BLOCK), values, inside[:, None])


@triton.jit
def decode_as_loaded(y, data, scales, zeros, count, FORMAT: tl.constexpr):
    """Wrong: it does not widen the scales."""
    rt.decode(tl.zeros((16, 4), tl.int64), tl.load(scales + tl.arange(0, 16)), FORMAT)
