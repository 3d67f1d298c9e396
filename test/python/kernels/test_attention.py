"""Attention's kernel on the emulator, against float64."""

import margins
import numpy as np
import pytest
from attention_reference import TYPES, assert_matches, fp8_type, operands, source, store
from sources import CHIPS

import rocq
from rocq._operands import lazy_zeros

pytestmark = pytest.mark.parametrize("chip", CHIPS)

# The element type, the heads of q and of k, and the head sizes of q and of v.
SMALL = ("f16", 2, 1, 64, 64)
# Batch, queries and keys.
LENGTHS = [
    (0, 3, 3),
    (1, 0, 3),
    (2, 3, 0),
    (1, 1, 1),
    (3, 1, 77),
    (1, 40, 1),
    (1, 128, 128),
    (2, 129, 129),
    (1, 35, 450),
    (1, 300, 70),
]


def compile(chip, heads, options="", may_spill=False):
    program = rocq.compile(source(*heads, options), chip)
    spills = any(k["vgpr_spills"] or k["sgpr_spills"] for k in program.report["kernels"])
    assert may_spill or not spills
    return program


@pytest.mark.parametrize("causal", [False, True])
def test_any_lengths(chip, causal):
    for lengths in LENGTHS:
        arrays = operands(*SMALL, *lengths)
        assert_matches(rocq.attention(*arrays, causal=causal, target=chip), *arrays, causal=causal)


@pytest.mark.parametrize(
    ("heads", "causal"),
    [
        (("bf16", 4, 2, 128, 128), True),
        (("f16", 1, 1, 128, 128), False),
        (("bf16", 6, 2, 80, 80), False),
        (("f16", 2, 2, 192, 128), True),
        (("bf16", 2, 1, 256, 256), True),
        (("f16", 3, 3, 5, 33), True),
    ],
    ids=str,
)
def test_any_heads(chip, heads, causal):
    program = compile(chip, heads, "causal" * causal)
    arrays = operands(*heads, 1, 45, 203)
    like = np.empty((1, 45, heads[1], heads[4]), arrays[0].dtype)
    [result] = margins.call(program, arrays, [like])
    assert_matches(result, *arrays, causal=causal)


@pytest.mark.parametrize("size", [96, 160, 192, 224])
def test_sizes_that_are_no_power_of_two(chip, size):
    arrays = operands("bf16", 1, 1, size, size, 1, 20, 70)
    program = compile(chip, ("bf16", 1, 1, size, size), "causal")
    assert_matches(program(*arrays), *arrays, causal=True)


def test_keys_that_are_the_values(chip):
    text = source("f16", 1, 1, 256, 256).replace("%q, %k, %v", "%q, %k, %k")
    program = rocq.compile(text, chip)
    assert not program.report["remarks"]
    q, k, v = operands("f16", 1, 1, 256, 256, 1, 20, 70)
    assert_matches(program(q, k, v), q, k, k)


@pytest.mark.parametrize(
    "tiling",
    [
        "block = [16, 32, 32], waves = [1, 1], stages = 2",
        "block = [64, 64, 64], waves = [4, 1], stages = 3",
        "block = [32, 96, 32], waves = [2, 1], stages = 4",
    ],
)
def test_a_pinned_tiling(chip, tiling):
    # gfx11 holds each operand twice, so four stages do not fit its registers.
    may_spill = chip == "gfx1100" and "stages = 4" in tiling
    program = compile(chip, SMALL, f"causal {{tiling = #rocq.tiling<{tiling}>}}", may_spill)
    assert program.report["kernels"][-1]["tiling"] == f"#rocq.tiling<{tiling}>"
    for keys in (31, 130, 250):
        arrays = operands(*SMALL, 1, 70, keys)
        assert_matches(program(*arrays), *arrays, causal=True)


def test_static_sizes(chip):
    program = rocq.compile(source(*SMALL, "causal").replace("?x?", "2x150"), chip)
    arrays = operands(*SMALL, 2, 150, 150)
    assert_matches(program(*arrays), *arrays, causal=True)


@pytest.mark.parametrize("scale", [0.0, -1.5])
def test_any_scale(chip, scale):
    arrays = operands(*SMALL, 1, 20, 90)
    result = rocq.attention(*arrays, causal=True, scale=scale, target=chip)
    assert_matches(result, *arrays, causal=True, scale=scale)


@pytest.mark.parametrize("sign", [1, -1])
def test_large_scores(chip, sign):
    """They reach 2^34, and the maximum rises or falls with each key."""
    q, k, v = operands(*SMALL, 1, 8, 200)
    q[:] = 60000 * sign
    k[:] = np.linspace(20000, 60000, 200)[:, None, None]
    assert_matches(rocq.attention(q, k, v, causal=True, target=chip), q, k, v, causal=True)


@pytest.mark.parametrize("is_fp8", [False, True])
@pytest.mark.parametrize("queries", [3, 40])
def test_scores_of_ten_thousand(chip, is_fp8, queries):
    """Equal scores of either sign stay equal, so the values are averaged."""
    _, k, v = operands(*SMALL, 1, 1, 300)
    k = np.sign(k[..., :1]).repeat(64, -1)
    q = np.resize([1, -1], (1, queries, 1, 1)) * np.ones((2, 64))
    arrays = [x.astype(fp8_type(chip) if is_fp8 else np.float16) for x in (q, k, v)]
    options = {"causal": True, "scale": 1e4 / 64}
    assert_matches(rocq.attention(*arrays, **options, target=chip), *arrays, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"window": 1},
        {"window": 100, "sinks": np.array([3, -np.inf], np.float32), "lse": True},
        {"softcap": 1.5, "causal": True, "lse": True},
        {"value_size": 40, "k_scale": 0.5, "v_scale": 3},
    ],
    ids=lambda options: next(iter(options)),
)
def test_options(chip, options):
    for lengths in (2, 2, 400), (1, 290, 420), (1, 40, 10), (1, 5, 2):
        arrays = operands(*SMALL, *lengths)
        assert_matches(rocq.attention(*arrays, **options, target=chip), *arrays, **options)


@pytest.mark.parametrize("sizes", [(64, 64), (128, 128), (192, 128), (256, 256)], ids=str)
def test_fp8(chip, sizes):
    options = {"causal": True, "q_scale": 0.5, "k_scale": 1.5, "v_scale": 0.1}
    for lengths in (1, 70, 300), (2, 2, 300):
        arrays = [x.astype(fp8_type(chip)) for x in operands("bf16", 2, 1, *sizes, *lengths)]
        assert_matches(rocq.attention(*arrays, **options, target=chip), *arrays, **options)


@pytest.mark.parametrize(
    "types",
    [
        ("mxfp8_e4m3", "mxfp8_e4m3", "fp8"),
        ("mxfp6_e2m3", "mxfp6_e2m3", "bf16"),
        ("mxfp4", "mxfp4", "fp8"),
        ("mxfp8_e4m3", "mxfp4", "mxfp4"),
        ("bf16", "fp8", "fp8"),
    ],
    ids="-".join,
)
def test_quantized_operands(chip, types):
    for lengths in (1, 70, 200), (1, 2, 200):
        arrays = [
            store(x.astype(float), fp8_type(chip) if type == "fp8" else type)
            for x, type in zip(operands("bf16", 4, 2, 128, 128, *lengths), types, strict=True)
        ]
        assert_matches(rocq.attention(*arrays, causal=True, target=chip), *arrays, causal=True)


def test_workspace_does_not_grow_with_the_keys(chip):
    text = source("bf16", 32, 8, 128, 128, "causal")
    for tokens in "1x32768", "8x1":
        static = text.replace("?x?x32", f"{tokens}x32").replace("?x?x8", f"{tokens[0]}x32768x8")
        buffers = rocq.compile(static, chip).plan["buffers"]
        assert sum(each["bytes"] for each in buffers if each["kind"] == "workspace") < 2**25


def test_what_a_query_does_not_see(chip):
    """Neither the next head, which pads a tile, nor the next batch, nor a later key."""
    heads = ("bf16", 6, 2, 80, 80)
    q, k, v = operands(*heads, 2, 50, 40)
    expected = rocq.attention(q, k, v, causal=True, target=chip)
    q[1] = k[1] = v[1] = q[0, :, 3:] = k[0, :, 1] = v[0, :, 1] = np.nan
    k[0, 30, 0], k[0, 31, 0] = np.inf, np.nan
    result = rocq.attention(q, k, v, causal=True, target=chip).astype(float)
    np.testing.assert_array_equal(result[0, :40, :3], expected[0, :40, :3].astype(float))
    assert np.isnan(result[0, 41:]).all() and np.isnan(result[1, 10:]).all()
    assert not result[:, :10].any()


def test_scores_of_minus_infinity(chip):
    q, k, v = operands(*SMALL, 1, 100, 100)
    q, k[0, :70] = abs(q) + TYPES["f16"](1), -np.inf
    result = rocq.attention(q, k, v, causal=True, target=chip)
    assert not result[:, :70].any()
    assert_matches(result[:, 70:], q[:, 70:], k[:, 70:], v[:, 70:], causal=True)


def test_an_epilogue_that_dequantizes_blocks_wider_than_a_tile(chip):
    format = "<int8, scale = f32, block = 1x512>"
    text = f"""!k = tensor<1x20x2x32xf16>
        !v = tensor<1x20x2x512xf16>
        !y = tensor<1x20x1024xf16>
        !gate = !rocq.tensor<1x20x1024, {format}>
        func.func @f(%q: !k, %k: !k, %v: !v, %gate: !gate) -> (!v, !y) {{
          %o = rocq.attention %q, %k, %v : !k, !k, !v -> !v
          %merged = tensor.collapse_shape %o [[0], [1], [2, 3]] : !v into !y
          %g = rocq.dequantize %gate : !gate -> !y
          %y = arith.mulf %merged, %g : !y
          return %o, %y : !v, !y
        }}"""
    q, k, v = operands("f16", 2, 2, 32, 512, 1, 20, 20)
    gate = rocq.quantize(np.random.default_rng(0).standard_normal((1, 20, 1024)), format)
    result, gated = rocq.compile(text, chip).emulate(q, k, v, gate).outputs
    assert_matches(result, q, k, v)
    expected = result.reshape(gated.shape) * gate.dequantize().astype(np.float16)
    np.testing.assert_array_equal(gated, expected)


def test_one_batch_past_4_gib(chip):
    """Only one workgroup is run: that of the last queries of the last head of the second batch."""
    heads, tokens = 4096, 2**14 + 140
    program = rocq.compile(source("f16", heads, heads, 32, 32), chip, batch_invariant=True)
    for queries, keys in (tokens, 70), (3, tokens):
        small = operands("f16", 1, 1, 32, 32, 2, min(queries, 200), min(keys, 200))
        large = [lazy_zeros((2, n, heads, 32), small[0].dtype) for n in (queries, keys, keys)]
        for array, values in zip(large, small, strict=True):
            array[:, -200:, -1:] = values
        emulation = program.emulate(
            *large, workgroups=lambda _, grid: [(grid[0] // 2 + heads - 1, 0, 0)]
        )
        q, k, v = (array[1:, :, -1:] for array in large)
        assert_matches(emulation.outputs[0][1:, -3:, -1:], q[:, -3:], k, v)
