"""Every route to a matrix instruction, as HSACOs on the emulator."""

import itertools

import numpy as np
import products
import pytest
import reference
from sources import CHIPS

import rocq

MX = ["mxfp4", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp8_e4m3", "mxfp8_e5m2"]
RAGGED, DECODE = (70, 88, 420), (3, 136, 1100)


def run_rows(target, lhs, rhs, rows, n, k, sparse=False):
    """One program with dynamic M, at each of these rows."""
    text = products.source((None, k), (n, k), lhs, rhs, sparse=sparse)
    program = rocq.compile(text, target)
    rng = np.random.default_rng(0)
    w, exact_w = products.random_operand(rng, (n, k), rhs, sparse)
    for m in rows:
        x, exact_x = products.random_operand(rng, (m, k), lhs)
        call = program.emulate(x, w)
        [y] = call.outputs
        products.assert_close(y, products.expect(y, exact_x, exact_w, lhs, rhs))
        yield call


@pytest.mark.parametrize(("lhs", "rhs"), list(itertools.product(MX, MX)))
@pytest.mark.parametrize("shape", [(1, 4, 96), (130, 200, 2880)], ids=products.spell)
def test_mx_pairs_run_on_the_scaled_instruction(lhs, rhs, shape):
    call = products.check("gfx950", lhs, rhs, *shape)
    assert products.matrix_opcodes(call) == {"v_mfma_scale_f32_16x16x128_f8f6f4"}


def usual_activations(weights):
    """The quantized activations that checkpoints of this format come with."""
    if weights.startswith(("int4", "uint4", "q2_0")):
        return "int8"
    return {"fp8_block128": "fp8_g128", "f16": "fp8", "bf16": "mxfp4"}.get(weights, weights)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("weights", rocq.FORMATS)
@pytest.mark.parametrize("activations", ["f16", "bf16", "quantized"])
def test_every_preset_as_weights(chip, weights, activations):
    if activations == "quantized":
        activations = usual_activations(weights)
    for shape in (RAGGED, DECODE):
        products.check(chip, activations, weights, *shape)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    ("lhs", "rhs"),
    [
        ("mxfp6_e2m3", "mxfp4"),
        ("mxfp8_e4m3", "mxfp6_e3m2"),
        ("fp8", "mxfp4"),
        ("fp8_e5m2", "fp8"),
        ("fp8", "fp8_fnuz"),
        ("fp8", "int4_g128"),
        ("mxint8", "q2_0"),
        ("uint4_g32", "nvfp4"),
        ("q2_0", "mxfp8_e5m2"),
        ("fp8_block128", "fp8_g128"),
        ("<int8, scale = f16, block = 1x32>", "int4_g32"),
        ("bf16", "<int3, scale = bf16, block = 1x16>"),
        ("f16", "<int6, scale = f32, block = 16x256>"),
        ("bf16", "<uint4, scale = f32, block = 64x128, zero_points>"),
        ("f16", "<uint4, scale = f16, block = 1x?, zero_points>"),
    ],
)
def test_mixed_and_spelled_out_formats(chip, lhs, rhs):
    products.check(chip, lhs, rhs, *RAGGED)


@pytest.mark.parametrize(
    ("chip", "lhs", "rhs", "instruction"),
    [
        ("gfx942", "fp8", "fp8", "v_mfma_f32_16x16x32_fp8_fp8"),
        ("gfx950", "fp8_g128", "fp8_block128", "v_mfma_f32_16x16x128_f8f6f4"),
        ("gfx1201", "fp8", "fp8_tensor", "v_wmma_f32_16x16x16_fp8_fp8"),
        ("gfx942", "int8", "int8", "v_mfma_i32_16x16x32_i8"),
        ("gfx950", "int8", "int8", "v_mfma_i32_16x16x64_i8"),
        ("gfx1201", "f16", "q2_0", "v_wmma_f32_16x16x16_f16"),
        ("gfx1201", "int8", "q2_0_g128", "v_wmma_i32_16x16x16_iu8"),
    ],
)
def test_the_instruction_that_runs(chip, lhs, rhs, instruction):
    assert products.matrix_opcodes(products.check(chip, lhs, rhs, 20, 24, 256)) == {instruction}


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    ("lhs", "rhs"),
    [
        ("f16", "f16"),
        ("bf16", "bf16"),
        ("fp8", "fp8"),
        ("int8", "int8"),
        ("f16", "int4_g128"),
        ("f16", "uint4_g32"),
        ("bf16", "mxfp4"),
        ("fp8_g128", "fp8_block128"),
    ],
)
def test_sparse_weights_run_on_the_sparse_instruction(chip, lhs, rhs):
    for shape in ((70, 88, 422), DECODE):
        opcodes = products.matrix_opcodes(products.check(chip, lhs, rhs, *shape, sparse=True))
        assert {name.split("_")[1] for name in opcodes} == {
            {"gfx1100": "wmma", "gfx1201": "swmmac"}.get(chip, "smfmac")
        }


@pytest.mark.parametrize(
    ("chip", "lhs", "rhs"),
    [("gfx950", "mxfp6_e2m3", "mxfp4"), ("gfx942", "fp8", "fp8"), ("gfx1201", "f16", "uint4_g128")],
)
def test_dynamic_rows_pick_a_variant(chip, lhs, rhs):
    """At both ends of each range, as far as those are quick to emulate."""
    plan = rocq.compile(products.source((None, 1024), (1000, 1024), lhs, rhs), chip).plan
    ranges = [(each["when"], each["kernel"]) for each in plan["launches"] if "when" in each]
    expected = {
        m: kernel
        for when, kernel in ranges
        for m in (max(when.get("min", 1), 1), when.get("max", 1 << 30))
        if m < 400 and "matmul" in kernel
    }
    assert len(set(expected.values())) > 1
    for call, kernel in zip(
        run_rows(chip, lhs, rhs, expected, 1000, 1024), expected.values(), strict=True
    ):
        assert [each.kernel for each in call.launches if "matmul" in each.kernel] == [kernel]


@pytest.mark.parametrize(
    ("chip", "lhs", "rhs", "tiling"),
    [
        ("gfx950", "mxfp4", "mxfp4", "block = [256, 256, 128], waves = [1, 4], stages = 3"),
        ("gfx950", "mxfp6_e2m3", "mxfp4", "block = [256, 256, 128], waves = [1, 4], stages = 3"),
        ("gfx950", "fp8", "fp8", "block = [128, 128, 128], waves = [2, 2], stages = 4"),
        ("gfx950", "mxfp4", "mxfp4", "block = [32, 64, 256], waves = [1, 4], stages = 2"),
        ("gfx950", "mxfp4", "mxfp4", "block = [16, 16, 128], waves = [1, 1], stages = 8"),
        ("gfx942", "fp8", "fp8", "block = [256, 256, 64], waves = [1, 4], stages = 2, band = 3"),
        ("gfx950", "mxfp4", "mxfp4", "block = [192, 64, 128], waves = [1, 4], stages = 3"),
        ("gfx942", "f16", "uint4_g128", "block = [224, 64, 64], waves = [2, 2], stages = 2"),
        ("gfx942", "f16", "uint4_g128", "block = [64, 128, 64], waves = [2, 4], stages = 3"),
        ("gfx1201", "f16", "q2_0", "block = [64, 128, 32], waves = [1, 4], stages = 2"),
        ("gfx1201", "int8", "q2_0", "block = [32, 64, 64], waves = [1, 2], stages = 4"),
    ],
)
@pytest.mark.parametrize("splits", [1, 3])
def test_pinned_tilings(chip, lhs, rhs, tiling, splits):
    tiling = tiling.replace(", band", f", split_k = {splits}, band")
    if "split_k" not in tiling:
        tiling += f", split_k = {splits}"
    products.check(chip, lhs, rhs, 270, 280, 2880, attributes=f"tiling = #rocq.tiling<{tiling}>")


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("result", ["f16", "bf16"])
def test_results_are_rounded_once(chip, result):
    program = rocq.compile(products.source((40, 96), (27, 96), "f16", "f16", result=result), chip)
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-20, 20, (rows, 96)).astype(np.float16) for rows in (40, 27))
    expected = (x.astype(np.float64) @ w.T.astype(np.float64)).astype(products.HALVES[result])
    np.testing.assert_array_equal(program(x, w), expected)


@pytest.mark.parametrize(
    ("chip", "lhs", "rhs"),
    [("gfx950", "mxfp4", "mxfp4"), ("gfx942", "bf16", "mxfp4"), ("gfx1201", "fp8", "fp8")],
)
@pytest.mark.parametrize("shared", [False, True])
def test_batched(chip, lhs, rhs, shared):
    rhs_shape = (40, 160) if shared else (3, 40, 160)
    program = rocq.compile(products.source((3, None, 160), rhs_shape, lhs, rhs), chip)
    rng = np.random.default_rng(0)
    w, exact_w = products.random_operand(rng, rhs_shape, rhs)
    for m in (5, 100):
        x, exact_x = products.random_operand(rng, (3, m, 160), lhs)
        products.assert_close(program(x, w), exact_x @ np.swapaxes(exact_w, -1, -2))


@pytest.mark.parametrize(
    ("chip", "lhs", "rhs"),
    [
        ("gfx950", "mxfp8_e4m3", "mxfp4"),
        ("gfx942", "fp8_g128", "fp8_block128"),
        ("gfx1201", "f16", "uint4_g64"),
    ],
)
def test_experts(chip, lhs, rhs):
    shape = (6, 72, 704)
    program = rocq.compile(products.grouped_source(shape, lhs, rhs), chip)
    rng = np.random.default_rng(0)
    w, exact_w = products.random_operand(rng, shape, rhs)
    exact_w = products.as_multiplied(exact_w, lhs, rhs)
    for m, counts in [
        (1, [0, 0, 0, 0, 0, 1]),
        (200, [0, 70, 1, 0, 129, 0]),
        (90, [10, 0, 20, 0, 0, 7]),
        (50, [30, 20, 0, 0, 0, 0]),
    ]:
        x, exact_x = products.random_operand(rng, (m, shape[-1]), lhs)
        expected = np.zeros((m, shape[1]))
        ends = np.cumsum(counts)
        for expert, (first, end) in enumerate(itertools.pairwise([0, *ends])):
            expected[first:end] = exact_x[first:end] @ exact_w[expert].T
        products.assert_close(program(x, w, np.array(counts, np.int32)), expected)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("lhs", "rhs"), [("mxfp4", "mxfp4"), ("bf16", "mxfp6_e2m3")])
@pytest.mark.parametrize("k", [128, 160])
def test_a_nan_scale_reaches_its_own_results_alone(chip, lhs, rhs, k):
    rng = np.random.default_rng(0)
    x, exact_x = products.random_operand(rng, (20, k), lhs)
    data, scales = reference.random_parts(rng, (24, k), rhs)
    scales[7, 3] = 255
    w, exact_w = products.operand((data, scales), (24, k), rhs)
    y = rocq.compile(products.source((20, k), (24, k), lhs, rhs), chip)(x, w)
    assert np.isnan(y[:, 7]).all()
    products.assert_close(np.delete(y, 7, 1), exact_x @ np.delete(exact_w, 7, 0).T)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("lhs", ["f16", "bf16", "fp8"])
@pytest.mark.parametrize(
    "rhs", ["mxfp4", "mxfp6_e2m3", "mxfp6_e3m2", "fp8", "fp8_e5m2", "fp8_fnuz", "int8", "q2_0"]
)
def test_every_finite_code_of_a_weight(chip, lhs, rhs):
    """The activations are the identity, so each code is a result of its own."""
    format = reference.parse(rhs)
    table = reference.values(format.element)
    codes = np.resize(np.flatnonzero(np.isfinite(table)), (8, 32))
    scales = reference.random_parts(np.random.default_rng(0), (8, 32), rhs)[1]
    w, exact = products.operand((reference.pack(codes, format.bits), scales), (8, 32), rhs)
    x, identity = products.operand(reference.encode(np.eye(32), lhs), (32, 32), lhs)
    y = rocq.compile(products.source((32, 32), (8, 32), lhs, rhs), chip)(x, w)
    np.testing.assert_allclose(y, products.expect(y, identity, exact, lhs, rhs), rtol=1e-6)


def test_weights_that_are_not_marked_are_packed_at_every_call():
    text = products.source((8, 64), (16, 64), "f16", "int4_g32").replace("{rocq.weight}", "")
    program = rocq.compile(text, "gfx942")
    rng = np.random.default_rng(0)
    x, exact_x = products.random_operand(rng, (8, 64), "f16")
    for _ in range(2):
        w, exact_w = products.random_operand(rng, (16, 64), "int4_g32")
        expected = exact_x @ products.as_multiplied(exact_w, "f16", "int4_g32").T
        products.assert_close(program(x, w), expected)
    assert not program.plan["preparations"]
    assert "{rocq.weight}" in str(program.report["remarks"])


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("shape", [(0, 16, 64), (8, 0, 64), (8, 16, 0)], ids=products.spell)
def test_empty_products(chip, shape):
    m, n, k = shape
    program = rocq.compile(products.source((m, k), (n, k), "f16", "mxfp4"), chip)
    y = program(np.ones((m, k), np.float16), rocq.quantize(np.ones((n, k), np.float32), "mxfp4"))
    np.testing.assert_array_equal(y, np.zeros((m, n), np.float32), strict=True)
