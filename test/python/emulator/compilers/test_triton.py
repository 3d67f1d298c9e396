"""Kernels from Triton, whose output is tested on real GPUs, must be right and have no finding."""

import math
import re

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from emulator.kernels import CDNA, CHIPS, GFX11, lanes
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.language.extra import libdevice

from rocq.emulator import launch

TYPES = {
    "fp64": np.float64,
    "fp32": np.float32,
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
    "fp8e4b8": ml_dtypes.float8_e4m3fnuz,
    "fp8e5b16": ml_dtypes.float8_e5m2fnuz,
    "i8": np.int8,
    "u8": np.uint8,
    "i32": np.int32,
}
NAMES = {np.dtype(dtype): name for name, dtype in TYPES.items()}


def run(kernel, chip, grid, args, constants, async_copy=False, ignore=(), **options):
    names = [name for name in kernel.arg_names if name not in constants]
    types = ["*" * isinstance(arg, np.ndarray) + NAMES[arg.dtype] for arg in args]
    signature = dict(zip(names, types, strict=True)) | dict.fromkeys(constants, "constexpr")
    hints = {
        (i,): [["tt.divisibility", 16], ["tt.pointer_range", 32]]
        for i, name in enumerate(types)
        if name.startswith("*")
    }
    with triton.knobs.amd.scope():
        triton.knobs.amd.use_async_copy = async_copy
        source = ASTSource(kernel, signature, constants, hints)
        compiled = triton.compile(source, GPUTarget("hip", chip, lanes(chip)), options)
    metadata = compiled.metadata
    block = metadata.num_warps * lanes(chip)
    args = [*args, None, None]
    hsaco = compiled.asm["hsaco"]
    return launch(hsaco, metadata.name, grid, block, args, metadata.shared, ignore=ignore)


def faulty_pairs(chip):
    """On gfx11, Triton's float arithmetic has VOPD pairs whose sources have one parity."""
    return ["erratum"] * (chip in GFX11)


@triton.jit
def tile(base, ROWS: tl.constexpr, COLUMNS: tl.constexpr, row_step, column_step):
    rows, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    return base + (rows * row_step + columns * column_step)


@triton.jit
def matmul(a, b, c, M: tl.constexpr, K: tl.constexpr, BK: tl.constexpr, B_IS_K_MAJOR: tl.constexpr):
    row = tl.program_id(0) * M
    total = tl.zeros((M, 64), c.dtype.element_ty)
    for k in range(0, K, BK):
        x = tl.load(tile(a + row * K + k, M, BK, K, 1))
        if B_IS_K_MAJOR:
            y = tl.load(tile(b + k * 64, BK, 64, 64, 1))
        else:
            y = tl.load(tile(b + k, BK, 64, 1, K))
        total = tl.dot(x, y, total, input_precision="ieee", out_dtype=c.dtype.element_ty)
    tl.store(tile(c + row * 64, M, 64, 64, 1), total)


def check_matmul(chip, a_type, b_type, bk, size, k_major=False, **options):
    rng, m, k = np.random.default_rng(0), 4 if size == 4 else 64, 4 * bk
    a = rng.integers(-4, 5, (2 * m, k)).astype(TYPES[a_type])
    b = rng.integers(-4, 5, (k, 64)).astype(TYPES[b_type])
    c = np.zeros((2 * m, 64), {"i8": np.int32, "fp64": np.float64}.get(a_type, np.float32))
    args = [a, b if k_major else b.T.copy(), c]
    constants = {"M": m, "K": k, "BK": bk, "B_IS_K_MAJOR": k_major}
    counters = run(
        matmul, chip, 2, args, constants, matrix_instr_nonkdim=size * (size > 4), **options
    )
    np.testing.assert_array_equal(c, a.astype(np.float64) @ b.astype(np.float64))
    return counters.opcodes


OTHER_SIZES = ["gfx1101", "gfx1150", "gfx1200"]
# docs/emulator.md lists these instructions as confirmed.
MATMULS = [
    ("gfx942", "fp64", "fp64", 16, "v_mfma_f64_16x16x4_f64"),
    ("gfx942", "fp16", "fp16", 64, "v_mfma_f32_4x4x4_16b_f16"),
    ("gfx942", "fp32", "fp32", 16, "v_mfma_f32_16x16x4_f32"),
    ("gfx942", "fp32", "fp32", 16, "v_mfma_f32_32x32x2_f32"),
    ("gfx942", "fp16", "fp16", 32, "v_mfma_f32_16x16x16_f16"),
    ("gfx942", "fp16", "fp16", 32, "v_mfma_f32_32x32x8_f16"),
    ("gfx942", "bf16", "bf16", 32, "v_mfma_f32_16x16x16_bf16"),
    ("gfx942", "bf16", "bf16", 32, "v_mfma_f32_32x32x8_bf16"),
    ("gfx942", "fp8e4b8", "fp8e4b8", 64, "v_mfma_f32_16x16x32_fp8_fp8"),
    ("gfx942", "fp8e4b8", "fp8e5b16", 64, "v_mfma_f32_32x32x16_bf8_fp8"),
    ("gfx942", "i8", "i8", 64, "v_mfma_i32_16x16x32_i8"),
    ("gfx942", "i8", "i8", 64, "v_mfma_i32_32x32x16_i8"),
    ("gfx950", "fp16", "fp16", 64, "v_mfma_f32_16x16x32_f16"),
    ("gfx950", "fp16", "fp16", 64, "v_mfma_f32_32x32x16_f16"),
    ("gfx950", "bf16", "bf16", 64, "v_mfma_f32_16x16x32_bf16"),
    ("gfx950", "bf16", "bf16", 64, "v_mfma_f32_32x32x16_bf16"),
    ("gfx950", "fp8e4nv", "fp8e5", 32, "v_mfma_f32_16x16x32_bf8_fp8"),
    ("gfx950", "fp8e4nv", "fp8e5", 128, "v_mfma_f32_16x16x128_f8f6f4"),
    ("gfx950", "fp8e4nv", "fp8e4nv", 128, "v_mfma_f32_32x32x64_f8f6f4"),
    ("gfx950", "i8", "i8", 64, "v_mfma_i32_16x16x64_i8"),
    ("gfx950", "i8", "i8", 64, "v_mfma_i32_32x32x32_i8"),
    ("gfx1201", "fp16", "fp16", 32, "v_wmma_f32_16x16x16_f16"),
    ("gfx1201", "bf16", "bf16", 32, "v_wmma_f32_16x16x16_bf16"),
    ("gfx1201", "fp8e4nv", "fp8e4nv", 32, "v_wmma_f32_16x16x16_fp8_fp8"),
    ("gfx1201", "fp8e4nv", "fp8e5", 32, "v_wmma_f32_16x16x16_bf8_fp8"),
    ("gfx1201", "i8", "i8", 32, "v_wmma_i32_16x16x16_iu8"),
    ("gfx1100", "fp16", "fp16", 32, "v_wmma_f32_16x16x16_f16"),
    ("gfx1100", "i8", "i8", 32, "v_wmma_i32_16x16x16_iu8"),
    ("gfx1151", "bf16", "bf16", 32, "v_wmma_f32_16x16x16_bf16"),
    ("gfx1151", "fp8e4nv", "fp8e5", 32, "v_wmma_f32_16x16x16_f16"),
    *[(chip, "fp16", "fp16", 32, "v_wmma_f32_16x16x16_f16") for chip in OTHER_SIZES],
]


@pytest.mark.parametrize(("chip", "a", "b", "bk", "opcode"), MATMULS)
def test_matmul(chip, a, b, bk, opcode):
    size = 0 if chip not in CDNA else int(re.search(r"(\d+)x", opcode)[1])
    assert opcode in check_matmul(chip, a, b, bk, size)


@pytest.mark.parametrize(
    ("name", "opcode"), [("fp16", "ds_read_b64_tr_b16"), ("fp8e4nv", "ds_read_b64_tr_b8")]
)
def test_transposing_reads_after_loads_to_lds(name, opcode):
    assert opcode in check_matmul("gfx950", name, name, 128, 16, k_major=True, async_copy=True)


@triton.jit
def scaled_matmul(
    a, b, a_scales, b_scales, c, A: tl.constexpr, B: tl.constexpr, PACKS_K: tl.constexpr
):
    K: tl.constexpr = 1024
    A_FOLD: tl.constexpr = 2 if A == "e2m1" else 1
    B_FOLD: tl.constexpr = 2 if B == "e2m1" else 1
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 256):
        x = tl.load(tile(a + k // A_FOLD, 64, 256 // A_FOLD, K // A_FOLD, 1))
        if PACKS_K:
            y = tl.load(tile(b + k // B_FOLD, 256 // B_FOLD, 64, 1, K // B_FOLD))
        else:
            y = tl.load(tile(b + k * 32, 256, 32, 32, 1))
        sx = tl.load(tile(a_scales + k // 32, 64, 8, K // 32, 1))
        sy = tl.load(tile(b_scales + k // 32, 64, 8, K // 32, 1))
        total = tl.dot_scaled(x, sx, A, y, sy, B, total, rhs_k_pack=PACKS_K)
    tl.store(tile(c, 64, 64, 64, 1), total)


def scaled_operand(rng, name, rows, k, transposes=False):
    """Each block has a scale of its own, so a wrong order along K cannot cancel out."""
    types = {"e2m1": ml_dtypes.float4_e2m1fn, "e4m3": TYPES["fp8e4nv"], "e5m2": TYPES["fp8e5"]}
    values = (rng.standard_normal((rows, k)) * 2).astype(types["e2m1"]).astype(types[name])
    scales = rng.integers(125, 130, (rows, k // 32), np.uint8)
    codes = values.view(np.uint8).T if transposes else values.view(np.uint8)
    data = codes[:, ::2] | codes[:, 1::2] << 4 if name == "e2m1" else codes
    factors = np.repeat(2.0 ** (scales - 127.0), 32, axis=1)
    return np.ascontiguousarray(data), scales, values.astype(np.float64) * factors


def check_scaled_matmul(chip, a_format, b_format, size, packs_k=True, **options):
    rng = np.random.default_rng(0)
    a, a_scales, x = scaled_operand(rng, a_format, 64, 1024)
    b, b_scales, y = scaled_operand(rng, b_format, 64, 1024, transposes=not packs_k)
    c = np.zeros((64, 64), np.float32)
    args, constants = [a, b, a_scales, b_scales, c], {"A": a_format, "B": b_format}
    constants["PACKS_K"] = packs_k
    counters = run(scaled_matmul, chip, 1, args, constants, matrix_instr_nonkdim=size, **options)
    np.testing.assert_array_equal(c, x @ y.T)
    return counters.opcodes


@pytest.mark.parametrize("shape", ["16x16x128", "32x32x64"])
@pytest.mark.parametrize(("a", "b"), [("e2m1", "e2m1"), ("e4m3", "e2m1"), ("e4m3", "e5m2")])
def test_scaled_matmul(a, b, shape):
    opcodes = check_scaled_matmul("gfx950", a, b, int(shape[:2]), async_copy=a == b)
    assert f"v_mfma_scale_f32_{shape}_f8f6f4" in opcodes


def test_transposing_read_of_fp4():
    assert "ds_read_b64_tr_b4" in check_scaled_matmul("gfx950", "e2m1", "e2m1", 16, packs_k=False)


@pytest.mark.parametrize("chip", ["gfx942", "gfx1201"])
def test_scaled_matmul_by_widening(chip):
    check_scaled_matmul(chip, "e4m3", "e2m1", 16 * (chip in CDNA), num_stages=1)


@triton.jit
def weight_only_matmul(a, b, scales, c, B: tl.constexpr, FOLD: tl.constexpr):
    x, y = tl.load(tile(a, 32, 128, 128, 1)), tl.load(tile(b, 128 // FOLD, 32, 1, 128 // FOLD))
    product = tl.dot_scaled(x, None, "bf16", y, tl.load(tile(scales, 32, 4, 4, 1)), B)
    tl.store(tile(c, 32, 32, 32, 1), product)


@pytest.mark.parametrize(("name", "element"), [("e2m1", "fp4"), ("e4m3", "fp8")])
def test_scaled_widening_conversions(name, element):
    rng, c = np.random.default_rng(0), np.zeros((32, 32), np.float32)
    a = rng.integers(-4, 5, (32, 128)).astype(TYPES["bf16"])
    b, scales, y = scaled_operand(rng, name, 32, 128)
    constants = {"B": name, "FOLD": 128 // b.shape[1]}
    counters = run(weight_only_matmul, "gfx950", 1, [a, b, scales, c], constants)
    np.testing.assert_array_equal(c, a.astype(np.float64) @ y.T)
    assert f"v_cvt_scalef32_pk_bf16_{element}" in counters.opcodes


@triton.jit
def softmax(x, y, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + columns
    row = tl.load(x + at, columns < n, -float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row))
    tl.store(y + at, weights / tl.sum(weights), columns < n)


@pytest.mark.parametrize("chip", CHIPS + GFX11)
def test_softmax(chip):
    x = (np.random.default_rng(0).standard_normal((5, 781)) * 3).astype(TYPES["bf16"])
    y = np.zeros(x.shape, np.float32)
    run(softmax, chip, 5, [x, y, np.int32(781)], {"BLOCK": 1024}, ignore=faulty_pairs(chip))
    weights = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(y, weights / weights.sum(1, keepdims=True), 3e-6)


@triton.jit
def reductions(x, sums, largest, running, ordered):
    values = tl.load(tile(x + tl.program_id(0) * 32 * 64, 32, 64, 64, 1))
    tl.atomic_add(sums + tl.arange(0, 64), tl.sum(values, 0))
    tl.store(largest + tl.program_id(0) * 32 + tl.arange(0, 32), tl.argmax(values, 1))
    tl.store(tile(running + tl.program_id(0) * 32 * 64, 32, 64, 64, 1), tl.cumsum(values, 1))
    tl.store(tile(ordered + tl.program_id(0) * 32 * 64, 32, 64, 64, 1), tl.sort(values, 1))


@pytest.mark.parametrize("chip", CHIPS + GFX11)
def test_reductions_scan_and_sort(chip):
    x = np.random.default_rng(0).integers(-999, 999, (96, 64)).astype(np.float32)
    results = [np.zeros(64, np.float32), np.zeros(96, np.int32), x * 0, x * 0]
    # On gfx1201, Triton gives its buffer atomics no scope.
    ignore = ["erratum"] * (chip == "gfx1201") + faulty_pairs(chip)
    run(reductions, chip, 3, [x, *results], {}, ignore=ignore)
    expected = [x.sum(0), x.argmax(1), x.cumsum(1), np.sort(x, 1)]
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


@triton.jit
def round_trip(x, codes, y):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    narrow = tl.load(x + at).to(codes.dtype.element_ty)
    tl.store(codes + at, narrow)
    tl.store(y + at, narrow.to(y.dtype.element_ty))


@pytest.mark.parametrize(
    ("chip", "narrow", "wide"),
    [
        ("gfx942", "fp8e4b8", "fp32"),
        ("gfx942", "fp8e5b16", "fp16"),
        ("gfx950", "fp8e4nv", "fp32"),
        ("gfx950", "fp8e4nv", "bf16"),
        ("gfx950", "fp8e5", "fp16"),
        ("gfx1201", "fp8e4nv", "fp32"),
    ],
)
def test_fp8_conversions(chip, narrow, wide):
    """Every f16 in range, which includes every tie."""
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x = np.where(abs(x) <= float(ml_dtypes.finfo(TYPES[narrow]).max), x, 0).astype(TYPES[wide])
    codes, y = np.zeros(x.shape, TYPES[narrow]), np.zeros_like(x)
    # Triton leaves no wait state after narrowing 16-bit values into a low half.
    ignore = ["erratum"] * (chip == "gfx950" and wide != "fp32")
    run(round_trip, chip, 64, [x, codes, y], {}, ignore=ignore)
    np.testing.assert_array_equal(codes.view(np.uint8), x.astype(codes.dtype).view(np.uint8))
    np.testing.assert_array_equal(y, codes.astype(y.dtype))


@triton.jit
def attention(q, k, v, out, n):
    first = tl.program_id(0) * 64
    queries = tl.load(tile(q + first * 64, 64, 64, 64, 1))
    largest = tl.full((64,), -float("inf"), tl.float32)
    weight, total = tl.zeros((64,), tl.float32), tl.zeros((64, 64), tl.float32)
    for start in range(0, first + 64, 32):
        keys = start + tl.arange(0, 32)
        scores = tl.dot(queries, tl.load(tile(k + start * 64, 64, 32, 1, 64), keys[None] < n, 0))
        is_visible = (keys[None] <= first + tl.arange(0, 64)[:, None]) & (keys[None] < n)
        scores = tl.where(is_visible, scores, -float("inf"))
        new_largest = tl.maximum(largest, tl.max(scores, 1))
        shares, decay = tl.exp2(scores - new_largest[:, None]), tl.exp2(largest - new_largest)
        values = tl.load(tile(v + start * 64, 32, 64, 64, 1), keys[:, None] < n, 0)
        total = tl.dot(shares.to(tl.float16), values, total * decay[:, None])
        largest, weight = new_largest, weight * decay + tl.sum(shares, 1)
    tl.store(tile(out + first * 64, 64, 64, 64, 1), total / weight[:, None])


@pytest.mark.parametrize("chip", CHIPS + GFX11)
def test_attention(chip):
    """One product feeds the next, which ties the layout of results to that of inputs."""
    rng = np.random.default_rng(0)
    q, k, v = ((rng.standard_normal((n, 64)) / 2).astype(np.float16) for n in (128, 101, 101))
    out = np.zeros((128, 64), np.float32)
    args = [q, k, v, out, np.int32(101)]
    run(attention, chip, 2, args, {}, async_copy=chip == "gfx950", ignore=faulty_pairs(chip))
    shares = np.tril(2 ** (q.astype(np.float64) @ k.T))
    np.testing.assert_allclose(out, shares / shares.sum(1, keepdims=True) @ v, atol=1e-3)


@triton.jit
def library_functions(x, y):
    at = tl.arange(0, 256)
    a = tl.load(x + at)
    tl.store(y + at, tl.erf(a))
    tl.store(y + 256 + at, libdevice.tanh(a))
    tl.store(y + 512 + at, tl.sin(a))
    tl.store(y + 768 + at, libdevice.pow(tl.abs(a), a))
    tl.store(y + 1024 + at, libdevice.log1p(a * a))


@pytest.mark.parametrize(
    ("chip", "name"), [("gfx942", "fp64"), ("gfx1201", "fp32"), ("gfx1100", "fp32")]
)
def test_device_libraries(chip, name):
    x = np.linspace(-9, 9, 256).astype(TYPES[name])
    y = np.zeros((5, 256), x.dtype)
    run(library_functions, chip, 1, [x, y], {}, ignore=faulty_pairs(chip))
    a = x.astype(np.float64)
    expected = [list(map(math.erf, a)), np.tanh(a), np.sin(a), abs(a) ** a, np.log1p(a * a)]
    # OpenCL allows erf and pow 16 units in the last place.
    np.testing.assert_allclose(y, expected, 16 * np.finfo(x.dtype).eps)


@triton.jit
def sine_and_cosine(x, y):
    at = tl.arange(0, 256)
    tl.store(y + at, libdevice.sin(tl.load(x + at)))
    tl.store(y + 256 + at, libdevice.cos(tl.load(x + at)))


@pytest.mark.parametrize("chip", ["gfx942", "gfx1201"])
def test_device_libraries_reduce_large_angles(chip):
    x, y = np.geomspace(1e9, 1e308, 256) * np.resize([1, -1], 256), np.zeros((2, 256))
    # Triton would fuse the library's products too, which spoils its sums of several doubles.
    counters = run(sine_and_cosine, chip, 1, [x, y], {}, enable_fp_fusion=False)
    assert counters.opcodes["v_trig_preop_f64"]
    np.testing.assert_allclose(y, [np.sin(x), np.cos(x)], 4 * np.finfo(x.dtype).eps)
