"""rocq's codecs inside Triton kernels, and rocq's programs beside them. See docs/triton.md."""

import functools
import hashlib
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.runtime import driver

from ._files import replacing
from ._hosts import check_version
from ._rocq import numerics
from .compiler import _empty_module, _run_passes, emit
from .inputs import RULES
from .program import Program
from .tensor import FORMATS

__all__ = ["decode", "encode", "extern_libs", "launch", "library", "load", "store"]

check_version("Triton", triton.__version__)

# Triton 3.5 cannot pass a default that is a plain string.
_EVEN = tl.constexpr("even")


@functools.cache
def library(target: str) -> str:
    """The codecs for a chip or a device, as LLVM IR."""
    text = emit(_run_passes(_empty_module(target), "rocq-add-codec-library")[0], "llvm")
    # A hint that the LLVM of Triton 3.5 and 3.6 cannot parse.
    return text.replace(" nocreateundeforpoison", "")


def extern_libs(target: str | None = None) -> dict[str, str]:
    """What a kernel that uses the codecs takes as `extern_libs`; by default for Triton's GPU."""
    text = library(target or driver.active.get_current_target().arch).encode()
    path = Path(triton.knobs.cache.dir) / f"rocq-{hashlib.sha256(text).hexdigest()[:32]}.ll"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(text)
    return {"rocq": str(path)}


def launch(program: Program, *arguments: Any, out: Any = None) -> Any:
    """Calls `program` on the stream that a Triton kernel would now be launched on."""
    stream = driver.active.get_current_stream(driver.active.get_current_device())
    return program(*arguments, out=out, stream=stream)


@triton.constexpr_function
def _parse(format: str) -> numerics.Format:
    parsed = numerics.Format(format)
    blocked = parsed.block_rows == 1 and parsed.block_columns > 0 and not parsed.has_factor
    if not blocked or format not in FORMATS:
        raise ValueError(f"{format} has no codec for Triton; it takes presets such as mxfp4")
    return parsed


@triton.constexpr_function
def _block(format: str) -> int:
    return _parse(format).block_columns


@triton.constexpr_function
def _bits(format: str) -> int:
    return _parse(format).bits


@triton.constexpr_function
def _has_zero_points(format: str) -> bool:
    return _parse(format).has_zero_points


@triton.constexpr_function
def _scale_bits(format: str) -> Any:
    return {"e8m0": tl.uint8, "f16": tl.uint16, "f32": tl.uint32}[_parse(format).scale]


@triton.constexpr_function
def _scale_pointer(format: str, given: Any) -> Any:
    """Integers may carry any bits, but floats of another type are the scales of another format."""
    own = {"f16": tl.float16, "f32": tl.float32}.get(_parse(format).scale)
    if given.is_floating() and given.primitive_bitwidth > 8 and given != own:
        raise ValueError(f"the scales of {format} are {_parse(format).scale}, not {given}")
    return tl.pointer_type(_scale_bits(format))


@triton.constexpr_function
def _scale_function(format: str, rule: str) -> str:
    rules = RULES if _parse(format).scale == "e8m0" else ("even",)
    if rule not in rules:
        raise ValueError(f"{format} has no rule '{rule}'; expected {', '.join(rules)}")
    return f"scale_{rule}"


@tl.core.extern
def _call(format: Any, function: Any, result: Any, *arguments: Any, _semantic: Any = None) -> Any:
    format, function, result = map(tl.core._unwrap_if_constexpr, (format, function, result))
    values = [_semantic.to_tensor(argument) for argument in arguments]
    overloads = {tuple(value.dtype for value in values): (f"rocq_{format}_{function}", result)}
    return tl.core.extern_elementwise("rocq", "", values, overloads, True, _semantic=_semantic)


@triton.jit
def _largest(bits: tl.tensor) -> tl.tensor:
    """Floats that are not negative, and NaNs, order as their bits do."""
    return tl.max(tl.maximum(bits, 0), 1)


@triton.jit
def encode(x: tl.tensor, format: tl.constexpr, rule: tl.constexpr = _EVEN) -> tl.tuple:
    """Quantizes [blocks, block size] floats to [blocks, block size / 8] words and [blocks] scales.

    A word is an int64 with eight codes at its low end. A scale is an int32 with the scale's bits,
    and any zero point from bit 16 on.
    """
    tl.static_assert(x.shape[1] == _block(format), "each row must be one block of the format")
    x = x.to(tl.float32)
    bits = x.to(tl.int32, bitcast=True)
    if _has_zero_points(format):
        above, below = _largest(bits), _largest(bits ^ -0x80000000)
        scales = _call(format, _scale_function(format, rule), tl.int32, above, below)
    else:
        scales = _call(format, _scale_function(format, rule), tl.int32, _largest(bits & 0x7FFFFFFF))
    even, odd = tl.split(tl.reshape(x, (x.shape[0], x.shape[1] // 8, 2, 2, 2)))
    x04, x26 = tl.split(even)
    x15, x37 = tl.split(odd)
    x0, x4 = tl.split(x04)
    x1, x5 = tl.split(x15)
    x2, x6 = tl.split(x26)
    x3, x7 = tl.split(x37)
    words = _call(format, "encode", tl.int64, x0, x1, x2, x3, x4, x5, x6, x7, scales[:, None])
    return words, scales


@triton.jit
def _decode_pair(
    words: tl.tensor, scales: tl.tensor, format: tl.constexpr, first: tl.constexpr
) -> tl.tensor:
    low = _call(format, "decode", tl.float32, words, scales[:, None], first)
    return tl.join(low, _call(format, "decode", tl.float32, words, scales[:, None], first + 4))


@triton.jit
def decode(words: tl.tensor, scales: tl.tensor, format: tl.constexpr) -> tl.tensor:
    """The [blocks, block size] float32 values of what `encode` gives."""
    tl.static_assert(
        words.shape[1] * 8 == _block(format), "each row must be one block of the format"
    )
    tl.static_assert(
        words.dtype.is_int() and words.dtype.primitive_bitwidth == 64, "words must be int64"
    )
    tl.static_assert(
        scales.dtype.is_int() and scales.dtype.primitive_bitwidth == 32, "scales must be int32"
    )
    even = tl.join(_decode_pair(words, scales, format, 0), _decode_pair(words, scales, format, 2))
    odd = tl.join(_decode_pair(words, scales, format, 1), _decode_pair(words, scales, format, 3))
    return tl.reshape(tl.join(even, odd), (words.shape[0], _block(format)))


@triton.constexpr_function
def _unit(format: str) -> Any:
    """The widest integer of which a word's codes fill a whole number."""
    return {2: tl.uint16, 4: tl.uint32, 6: tl.uint16, 8: tl.uint64}[_parse(format).bits]


@triton.jit
def _find_words(data: tl.tensor, blocks: tl.tensor, format: tl.constexpr) -> tl.tensor:
    words = blocks.to(tl.int64)[:, None] * (_block(format) // 8) + tl.arange(0, _block(format) // 8)
    return (data.to(tl.pointer_type(tl.uint8)) + words * _bits(format)).to(
        tl.pointer_type(_unit(format))
    )


@triton.jit
def _find_scales(scales: tl.tensor, format: tl.constexpr) -> tl.tensor:
    return scales.to(_scale_pointer(format, scales.dtype.element_ty))


@triton.jit
def store(
    x: tl.tensor,
    parts: tl.tuple,
    blocks: tl.tensor,
    mask: tl.tensor,
    format: tl.constexpr,
    rule: tl.constexpr = _EVEN,
) -> None:
    """Quantizes row i of `x` into block `blocks[i]` of a tensor, where `mask[i]` holds.

    `parts` are the pointers to its data, its scales and any zero points. Its rows are whole
    blocks, which are numbered in row-major order.
    """
    words, scales = encode(x, format, rule)
    units = _find_words(parts[0], blocks, format)
    width: tl.constexpr = _unit(format).primitive_bitwidth
    for unit in tl.static_range(8 * _bits(format) // width):
        tl.store(units + unit, (words >> unit * width).to(_unit(format)), mask[:, None])
    tl.store(_find_scales(parts[1], format) + blocks, scales, mask)
    if _has_zero_points(format):
        tl.store(parts[2].to(tl.pointer_type(tl.uint8)) + blocks, scales >> 16, mask)


@triton.jit
def load(parts: tl.tuple, blocks: tl.tensor, mask: tl.tensor, format: tl.constexpr) -> tl.tensor:
    """The float32 values of the blocks that `store` would write; zeros where `mask` is false."""
    units = _find_words(parts[0], blocks, format)
    width: tl.constexpr = _unit(format).primitive_bitwidth
    words = tl.zeros(units.shape, tl.int64)
    for unit in tl.static_range(8 * _bits(format) // width):
        words |= tl.load(units + unit, mask[:, None], 0).to(tl.int64) << unit * width
    scales = tl.load(_find_scales(parts[1], format) + blocks, mask, 0).to(tl.int32)
    if _has_zero_points(format):
        scales |= (
            tl.load(parts[2].to(tl.pointer_type(tl.uint8)) + blocks, mask, 0).to(tl.int32) << 16
        )
    return decode(words, scales, format)
