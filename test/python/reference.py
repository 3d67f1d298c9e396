"""docs/formats.md in float64 NumPy and ml_dtypes. It shares nothing with rocq.

A tensor is a tuple of parts in storage order, as `QTensor.parts` and `QTensor.from_parts` have it:

    parts = encode(x, "mxfp4")                     # or random_parts(rng, x.shape, "mxfp4")
    values = decode(parts, x.shape, "mxfp4")       # float64
    pruned = sparsify(parts, x.shape, "mxfp4")     # decode(..., sparse=True) reads these

Elements are rounded by searching a table of their values, and scale rules use logarithms, where
rocq works on the bits.
"""

import functools
import re
from typing import NamedTuple

import ml_dtypes
import numpy as np

BF16 = ml_dtypes.bfloat16
RULES = ("even", "floor", "ceil", "rceil")
FLOATS = {
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "f16": np.float16,
    "bf16": BF16,
}
INTEGER_BITS = {"int8": 8, "int6": 6, "int4": 4, "int3": 3, "uint4": 4, "mxint8": 8, "ternary": 2}
SCALES = {
    "e8m0": ml_dtypes.float8_e8m0fnu,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "f16": np.float16,
    "bf16": BF16,
    "f32": np.float32,
}
MOST_MAGNITUDE = float.fromhex("0x1.f8p127")
LEGAL_NIBBLES = (0x4, 0x8, 0x9, 0xC, 0xD, 0xE)


class Format(NamedTuple):
    element: str
    scale: str | None = None
    block_rows: int | None = None  # None is the whole axis.
    block_columns: int | None = None
    zero_points: bool = False
    factor: bool = False

    @property
    def bits(self):
        return INTEGER_BITS.get(self.element) or ml_dtypes.finfo(FLOATS[self.element]).bits


PRESETS = {
    "mxfp4": Format("e2m1", "e8m0", 1, 32),
    "mxfp6_e2m3": Format("e2m3", "e8m0", 1, 32),
    "mxfp6_e3m2": Format("e3m2", "e8m0", 1, 32),
    "mxfp8_e4m3": Format("e4m3", "e8m0", 1, 32),
    "mxfp8_e5m2": Format("e5m2", "e8m0", 1, 32),
    "mxint8": Format("mxint8", "e8m0", 1, 32),
    "fp8": Format("e4m3", "f32", 1),
    "fp8_e5m2": Format("e5m2", "f32", 1),
    "fp8_fnuz": Format("e4m3fnuz", "f32", 1),
    "int8": Format("int8", "f32", 1),
    "fp8_tensor": Format("e4m3", "f32"),
    "fp8_g128": Format("e4m3", "f32", 1, 128),
    "fp8_block128": Format("e4m3", "f32", 128, 128),
    **{f"int4_g{g}": Format("int4", "f16", 1, g) for g in (32, 64, 128)},
    **{f"uint4_g{g}": Format("uint4", "f16", 1, g, zero_points=True) for g in (32, 64, 128)},
    "q2_0": Format("ternary", "f16", 1, 64),
    "q2_0_g128": Format("ternary", "f16", 1, 128),
    "nvfp4": Format("e2m1", "e4m3", 1, 16, factor=True),
    "f16": Format("f16"),
    "bf16": Format("bf16"),
}


def parse(format):
    """The `Format` of a preset's name or of a spelled-out form."""
    if isinstance(format, Format):
        return format
    if format in PRESETS:
        return PRESETS[format]
    element, scale, rows, columns, zero_points, factor = re.fullmatch(
        r"<(\w+)(?:,scale=(\w+),block=(\d+|\?)x(\d+|\?))?(,zero_points)?(,factor)?>",
        format.replace(" ", ""),
    ).groups()
    block = (None if extent in (None, "?") else int(extent) for extent in (rows, columns))
    return Format(element, scale, *block, bool(zero_points), bool(factor))


@functools.cache
def values(element):
    """The value of every code of an element."""
    bits = Format(element).bits
    codes = np.arange(2**bits)
    if element in FLOATS:
        with np.errstate(invalid="ignore"):
            return codes.astype(f"u{(bits + 7) // 8}").view(FLOATS[element]).astype(np.float64)
    signed = np.where(codes < 2 ** (bits - 1), codes, codes - 2.0**bits)
    return {"uint4": codes * 1.0, "ternary": codes - 1.0, "mxint8": signed / 64}.get(
        element, signed
    )


def largest(element):
    """The largest value that quantizing gives."""
    table = values(element)
    return 1.0 if element == "ternary" else table[np.isfinite(table)].max()


def pack(codes, bits):
    """Each row of codes as a little-endian bit stream."""
    stream = (codes.astype(np.uint16)[..., None] >> np.arange(bits, dtype=np.uint16)) & 1
    stream = stream.astype(np.uint8).reshape(*codes.shape[:-1], codes.shape[-1] * bits)
    return np.packbits(stream, axis=-1, bitorder="little")


def unpack(data, bits, count):
    stream = np.unpackbits(data.view(np.uint8), axis=-1, count=count * bits, bitorder="little")
    return stream.reshape(*data.shape[:-1], count, bits) @ (1 << np.arange(bits))


def scale_shape(shape, format):
    format = parse(format)
    block = (format.block_rows, format.block_columns)[-len(shape) :]
    counts = (-(-n // size) if size else 1 for n, size in zip(shape[-2:], block, strict=True))
    return (*shape[:-2], *counts)


def _block_of(shape, format):
    """For every element, the flat number of its block."""
    blocks = scale_shape(shape, format)
    numbers = np.arange(np.prod(blocks)).reshape(blocks)
    for axis, size in [(-1, format.block_columns), (-2, format.block_rows)][: len(shape)]:
        numbers = numbers.take(np.arange(shape[axis]) // (size or 2**62), axis)
    return numbers


def _f32(x):
    """Rounding a float64 product, sum or quotient of two f32 values gives the f32 result."""
    return np.asarray(x, np.float64).astype(np.float32).astype(np.float64)


def _nearest(y, element):
    """The code nearest to y, with saturation and ties to even."""
    table, top = values(element), largest(element)
    y = np.clip(y, -top, top)
    if element not in FLOATS:
        steps = np.rint(y * (64 if element == "mxint8" else 1)).astype(np.int64)
        return (steps + (element == "ternary")) % len(table)
    sign = len(table) // 2
    magnitudes = table[:sign][np.isfinite(table[:sign])]
    high = np.searchsorted(magnitudes, np.abs(y)).clip(1)
    middle = (magnitudes[high - 1] + magnitudes[high]) / 2
    code = high - ((np.abs(y) < middle) | ((np.abs(y) == middle) & (high % 2 == 1)))
    return code + sign * (np.signbit(y) & ((code != 0) | (element != "e4m3fnuz")))


def _power_of_two(amax, element, rule):
    """The exponent of each block's E8M0 scale."""
    emax = np.floor(np.log2(largest(element)))
    if rule == "even":
        precision = 6 if element == "mxint8" else ml_dtypes.finfo(FLOATS[element]).nmant
        fraction, power = np.frexp(amax)
        rounded = np.ldexp(np.floor(fraction * 2 ** (precision + 1) + 0.5), power - precision - 1)
        exponent = np.floor(np.log2(rounded)) - emax
    else:
        exponent = {
            "floor": np.floor(np.log2(amax)) - emax,
            "ceil": np.ceil(np.log2(amax)) - emax,
            "rceil": np.ceil(np.log2(amax / largest(element))),
        }[rule]
    return np.where(amax < 2.0**-126, -127, np.clip(exponent, -127, 127 - emax))


def _round_up(step, scale):
    if scale == "f32":
        return np.maximum(step, 2.0**-126)
    table = values(scale)
    table = table[np.isfinite(table) & (table >= 2.0**-126)]
    return table[np.searchsorted(table, step).clip(max=len(table) - 1)]


def _store_scales(scales, format):
    stored = scales.astype(np.float32).astype(SCALES[format.scale])
    return stored.view(np.uint8) if stored.itemsize == 1 else stored


def _block_max(array, format):
    """The largest element of each block, or 0."""
    result = np.zeros(np.prod(scale_shape(array.shape, format)))
    np.maximum.at(result, _block_of(array.shape, format).ravel(), array.ravel().astype(np.float64))
    return result


def _steps(x, format):
    """What the f16, bf16 or f32 scale of each block is rounded up from."""
    if format.zero_points:
        return _f32(_f32(_block_max(x, format) + _block_max(-x, format)) / 15)
    return _f32(np.minimum(_block_max(np.abs(x), format), MOST_MAGNITUDE) / largest(format.element))


@np.errstate(all="ignore")
def out_of_range(x, format):
    """Marks the elements of the finite blocks that their scale cannot reach."""
    format, x = parse(format), _f32(x)
    if format.scale != "f16" and not format.zero_points:
        return np.zeros(x.shape, bool)
    amax = _block_max(np.abs(x), format)
    beyond = (format.scale == "f16") & (_steps(x, format) > 65504)
    beyond |= format.zero_points & (amax > 2.0**126)
    return (beyond & np.isfinite(amax))[_block_of(x.shape, format)]


@np.errstate(all="ignore")
def encode(x, format, rule="even"):
    """The parts of x, quantized."""
    format, x = parse(format), _f32(x)
    if not format.scale:
        halves = np.ascontiguousarray(x.astype(np.float32).astype(FLOATS[format.element]))
        return (halves.view(np.uint8),)

    block, blocks = _block_of(x.shape, format), scale_shape(x.shape, format)
    spoilt = _block_max(~np.isfinite(x) | out_of_range(x, format), format) > 0
    x = np.where(np.isfinite(x), x, 0)
    amax = _block_max(np.abs(x), format)
    factor, extras = 1.0, []

    if format.scale == "e8m0":
        scales = 2.0 ** _power_of_two(amax, format.element, rule)
    elif format.factor:
        factor = max(_f32(min(amax.max(initial=0), MOST_MAGNITUDE) / (6 * 448)), 2.0**-117)
        step = np.clip(_f32(amax / _f32(6 * factor)), 2.0**-9, 448)
        nearest = values("e4m3")[_nearest(step, "e4m3")]
        scales = np.where(step < 2.0**-6, np.ceil(step * 512) / 512, nearest)
        extras = [np.array([factor], np.float32)]
    else:
        scales = _round_up(_steps(x, format), format.scale)

    reciprocal = _f32(1 / _f32(scales * factor))
    y = _f32(x * reciprocal[block])
    if format.zero_points:
        zero = np.minimum(np.rint(_f32(_block_max(-x, format) * reciprocal)), 15)
        codes = np.clip(np.rint(y) + zero[block], 0, 15).astype(np.int64)
        extras = [np.where(spoilt, 0, zero).astype(np.uint8).reshape(blocks)]
    else:
        codes = _nearest(y, format.element)
    data = pack(np.where(spoilt[block], 0, codes), format.bits)
    return (data, _store_scales(np.where(spoilt, np.nan, scales), format).reshape(blocks), *extras)


def _zero_points(parts, shape, format):
    if not format.zero_points:
        return np.zeros(shape, np.int64)
    return parts[2].view(np.uint8).ravel()[_block_of(shape, format)].astype(np.int64)


def _groups(array, fill=0):
    padding = [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % 4)]
    array = np.pad(array, padding, constant_values=fill)
    return array.reshape(*array.shape[:-1], array.shape[-1] // 4, 4)


@np.errstate(all="ignore")
def decode(parts, shape, format, sparse=False):
    """The exact values of a tensor, in float64."""
    format, shape = parse(format), tuple(shape)
    if sparse:
        count = -(-shape[-1] // 4) * 2
        columns = unpack(parts[-1], 2, count) + np.arange(count) // 2 * 4
        codes = np.full((*shape[:-1], 2 * count), -1)
        np.put_along_axis(codes, columns, unpack(parts[0], format.bits, count), -1)
        codes = codes[..., : shape[-1]]
    else:
        codes = unpack(parts[0], format.bits, shape[-1])

    result = values(format.element)[codes] - _zero_points(parts, shape, format)
    if format.scale:
        scales = parts[1].view(SCALES[format.scale]).astype(np.float64)
        result = result * scales.ravel()[_block_of(shape, format)]
    if format.factor:
        result = result * np.float64(parts[2][0])
    return np.where(codes < 0, 0.0, result)


def round_trip(x, format, rule="even"):
    """x as it is after quantizing, in float64."""
    return decode(encode(x, format, rule), np.shape(x), format)


@np.errstate(all="ignore")
def rotate(x, block):
    """Each `block` columns times Sylvester's matrix, over its norm."""
    matrix = functools.reduce(np.kron, [np.float32([[1, 1], [1, -1]])] * (block.bit_length() - 1))
    return (x.astype(float).reshape(-1, block) @ matrix).reshape(x.shape) / np.sqrt(block)


def sparsify(parts, shape, format, mask=None):
    """The 2:4 parts of a dense tensor, by magnitude or by a mask."""
    format, shape = parse(format), tuple(shape)
    codes = unpack(parts[0], format.bits, shape[-1])
    zero_points = _zero_points(parts, shape, format)
    if mask is None:
        magnitudes = np.abs(values(format.element)[codes] - zero_points)
        ranks, kept = np.nan_to_num(magnitudes, nan=2e300, posinf=1e300), np.ones(shape, bool)
    else:
        kept = np.asarray(mask, bool)
        ranks = kept.astype(np.float64)
        assert (_groups(kept).sum(-1) <= 2).all()

    zero_codes = _groups(zero_points)[..., :1] % 16 + (format.element == "ternary")
    codes = np.where(_groups(kept), _groups(codes), zero_codes)
    positions = np.sort(np.argsort(-_groups(ranks), axis=-1, kind="stable")[..., :2], axis=-1)
    stored = (*shape[:-1], 2 * positions.shape[-2])
    data = pack(np.take_along_axis(codes, positions, -1).reshape(stored), format.bits)
    return (data, *parts[1:], pack(positions.reshape(stored), 2))


def _with_random_spare_bits(rng, codes, bits):
    data = pack(codes, bits)
    if used := codes.shape[-1] * bits % 8:
        data[..., -1] |= (rng.integers(0, 256, data.shape[:-1]) >> used << used).astype(np.uint8)
    return data


def random_parts(rng, shape, format, sparse=False):
    """Random finite codes, with scales and zero points that vary along every axis.

    Values are of the order of 1 in every format. Spare bits are random too.
    """
    format, shape = parse(format), tuple(shape)
    groups = -(-shape[-1] // 4)
    stored = (*shape[:-1], 2 * groups if sparse else shape[-1])
    if format.scale:
        codes = rng.choice(np.flatnonzero(np.isfinite(values(format.element))), stored)
    else:
        codes = rng.standard_normal(stored).astype(FLOATS[format.element]).view(np.uint16)
    parts = [_with_random_spare_bits(rng, codes, format.bits)]

    if format.scale:
        blocks = scale_shape(shape, format)
        unit = 2.0 ** -np.floor(np.log2(largest(format.element)))
        scales = unit * 2.0 ** rng.integers(-2, 3, blocks)
        if format.scale != "e8m0":
            scales *= rng.uniform(1, 2, blocks)
        parts.append(_store_scales(scales, format))
    if format.zero_points:
        parts.append(rng.integers(0, 16, blocks, np.uint8))
    if format.factor:
        parts.append(rng.uniform(0.5, 1.5, 1).astype(np.float32))
    if sparse:
        nibbles = rng.choice(LEGAL_NIBBLES, (*shape[:-1], groups))
        parts.append(_with_random_spare_bits(rng, nibbles, 4))
    return tuple(parts)
