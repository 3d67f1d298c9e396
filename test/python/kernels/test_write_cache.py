"""Writing to a paged cache, and what shares that kernel."""

import copy

import ml_dtypes
import numpy as np
import pytest
from attention_reference import fp8_type, store
from sources import CHIPS

import rocq

pytestmark = pytest.mark.parametrize("chip", CHIPS)

SLOTS = np.array([37, -1, 0, 79, 16, 17, -1, 50], np.int32)
WRITTEN = SLOTS >= 0


def make(type, heads=2, sizes=(128, 128)):
    rng = np.random.default_rng(0)
    caches = [store(rng.standard_normal((5, 16, heads, size)), type) for size in sizes]
    new = [store(rng.standard_normal((len(SLOTS), heads, size)), "bf16") for size in sizes]
    return caches, new


def parts_of(tensor):
    return getattr(tensor, "parts", [tensor])


def assert_holds(cache, before, rows):
    """The rows at their slots, and elsewhere the bytes that it had."""
    for part, expected, new in zip(*map(parts_of, (cache, before, rows)), strict=True):
        expected = expected.reshape(80, -1).copy()
        expected[SLOTS[WRITTEN]] = new.reshape(len(SLOTS), -1)[WRITTEN]
        assert part.tobytes() == expected.tobytes()


@pytest.mark.parametrize("type", ["bf16", "f16", "fp8", "mxfp4", "mxfp6_e2m3", "uint4_g32"])
def test_any_cache(chip, type):
    type = fp8_type(chip) if type == "fp8" else type
    caches, new = make(type)
    before, scales = copy.deepcopy(caches), (0.3, 2)
    rocq.write_cache(*caches, *new, SLOTS, *scales, target=chip)
    for cache, old, rows, scale in zip(caches, before, new, scales, strict=True):
        assert_holds(cache, old, store(rows.astype(np.float32) / np.float32(scale), type))


@pytest.mark.parametrize("type", ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2"])
def test_fp8_saturates_and_keeps_nan(chip, type):
    type = getattr(ml_dtypes, type)
    values = np.arange(2**16, dtype=np.uint16).view(ml_dtypes.bfloat16).reshape(64, 8, 128)
    cache = np.zeros((4, 16, 8, 128), type)
    rocq.write_cache(cache, None, values, None, np.arange(64), target=chip)
    largest = float(ml_dtypes.finfo(type).max)
    with np.errstate(invalid="ignore"):
        expected = values.astype(np.float32).clip(-largest, largest).astype(type)
    np.testing.assert_array_equal(cache.astype(float).ravel(), expected.astype(float).ravel())


def test_sizes_that_differ_and_are_odd(chip):
    caches, new = make(fp8_type(chip), heads=3, sizes=(192, 5))
    before = copy.deepcopy(caches)
    rocq.write_cache(*caches, *new, SLOTS, target=chip)
    for cache, old, rows in zip(caches, before, new, strict=True):
        assert_holds(cache, old, rows.astype(cache.dtype))


def test_caches_that_interleave(chip):
    before, new = make("bf16")
    both = np.stack(before, axis=1)
    rocq.write_cache(both[:, 0], both[:, 1], *new, SLOTS, target=chip)
    for i in range(2):
        assert_holds(both[:, i], before[i], new[i])


@pytest.mark.parametrize("wrong", [80, -2, 2**31 - 1, -(2**31), 2**32 + 3])
def test_a_slot_outside_the_cache_writes_nothing_and_is_reported(chip, wrong):
    caches, new = make("bf16")
    before, slots = copy.deepcopy(caches), SLOTS.astype(np.int64 if wrong > 2**31 else np.int32)
    slots[1] = wrong
    with pytest.raises(ValueError, match="outside"):
        rocq.write_cache(*caches, *new, slots, target=chip)
    for cache, old, rows in zip(caches, before, new, strict=True):
        assert_holds(cache, old, rows)


@pytest.mark.parametrize("format", ["fp8", "mxfp4"])
def test_rope_and_quantizing_share_the_kernel(chip, format):
    type = fp8_type(chip) if format == "fp8" else format
    element = "f8E4M3FNUZ" if chip == "gfx942" else "f8E4M3FN"
    stored = f"tensor<{{}}x{element}>" if format == "fp8" else "!rocq.tensor<{}, mxfp4>"
    encode = "arith.truncf {} to !rows" if format == "fp8" else "rocq.quantize {} -> !rows"
    program = rocq.compile(
        f"""
        !new = tensor<?x2x128xbf16>
        !wide = tensor<?x2x128xf32>
        !angles = tensor<?x64xf32>
        !rows = {stored.format("?x2x128")}
        !cache = {stored.format("?x16x2x128")}
        func.func @write(%keys: !cache {{rocq.tied = 0}}, %values: !cache {{rocq.tied = 1}},
            %k: !new, %v: !new, %cos: !angles, %sin: !angles, %slots: tensor<?xi32>)
            -> (!cache, !cache) {{
          %c0 = arith.constant 0 : index
          %c64 = arith.constant 64 : index
          %tokens = tensor.dim %k, %c0 : !new
          %empty = tensor.empty(%tokens) : !wide
          %turned = linalg.generic {{
              indexing_maps = [affine_map<(t, h, d) -> (t, h, d)>,
                               affine_map<(t, h, d) -> (t, h, (d + 64) mod 128)>,
                               affine_map<(t, h, d) -> (t, d mod 64)>,
                               affine_map<(t, h, d) -> (t, d mod 64)>,
                               affine_map<(t, h, d) -> (t, h, d)>],
              iterator_types = ["parallel", "parallel", "parallel"]}}
              ins(%k, %k, %cos, %sin : !new, !new, !angles, !angles) outs(%empty : !wide) {{
          ^bb0(%own: bf16, %other: bf16, %c: f32, %s: f32, %_: f32):
            %d = linalg.index 2 : index
            %is_low = arith.cmpi ult, %d, %c64 : index
            %negated = arith.negf %s : f32
            %signed = arith.select %is_low, %negated, %s : f32
            %x = arith.extf %own : bf16 to f32
            %y = arith.extf %other : bf16 to f32
            %xc = arith.mulf %x, %c : f32
            %ys = arith.mulf %y, %signed : f32
            %sum = arith.addf %xc, %ys : f32
            linalg.yield %sum : f32
          }} -> !wide
          %kq = {encode.format("%turned : !wide")}
          %vq = {encode.format("%v : !new")}
          %new:2 = rocq.scatter %kq, %vq into %keys, %values at %slots skip
              by affine_map<(t, h, d, s) -> (s floordiv 16, s mod 16, h, d)>
              : !rows, !rows into !cache, !cache at tensor<?xi32>
          return %new#0, %new#1 : !cache, !cache
        }}""",
        chip,
    )
    assert len(program.plan["launches"]) == 1
    caches, (k, v) = make(type)
    before = copy.deepcopy(caches)
    angles = np.arange(8 * 64, dtype=np.float32).reshape(8, 64)
    results = program(*caches, k, v, np.cos(angles), np.sin(angles), SLOTS)
    assert all(result is cache for result, cache in zip(results, caches, strict=True))
    low, high = np.split(k.astype(np.float32), 2, axis=-1)
    cos, sin = np.cos(angles)[:, None], np.sin(angles)[:, None]
    turned = np.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)
    for cache, old, rows in zip(caches, before, (turned, v), strict=True):
        assert_holds(cache, old, store(rows, type))
