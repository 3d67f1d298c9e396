"""The faults that random programs have found, each in its smallest form."""

import numpy as np
import products
import pytest
from graph import Graph
from sources import CHIPS

import rocq

pytestmark = pytest.mark.parametrize("chip", CHIPS)


@pytest.mark.parametrize("activations", ["f16", "fp8_g128"])
def test_a_sparse_run_of_three_bit_codes_ends_inside_a_byte(chip, activations):
    products.check(chip, activations, "<int3, scale = f16, block = 1x32>", 3, 16, 72, sparse=True)


@pytest.mark.parametrize("columns", [1, 8])
@pytest.mark.parametrize("quantizes", [False, True])
def test_a_product_rounded_to_f16_keeps_the_sign_of_zero(chip, columns, quantizes):
    g = Graph()
    a, b = (g.input(np.full((2, columns), value), "f32") for value in (-0.0, 3))
    y = g.apply("mulf", a, b)
    g.check(chip, g.quantize(y, "f16") if quantizes else g.convert(y, "f16"))


@pytest.mark.parametrize("block", ["1x?", "?x?"])
def test_a_scale_for_a_whole_row_rounds_no_weight(chip, block):
    format, g = f"<int8, scale = f16, block = {block}>", Graph()
    parts = np.full((1, 8), 127, np.uint8), np.full((1, 1), 1 + 2.0**-10, np.float16)
    x, w = g.input(np.ones((1, 8)), "f16"), g.quantized_input(parts, (1, 8), format)
    y = g.matmul(x, w, "f32", exact=True)
    assert g.check(chip, y).outputs[0] == 8 * 127 * (1 + 2.0**-10)
    g.check_reference_lowering(y)


@pytest.mark.parametrize(("activations", "weights"), [("mxint8", "mxint8"), ("bf16", "fp8_e5m2")])
def test_sums_without_their_scales_fit_as_far_as_promised(chip, activations, weights):
    g = Graph()
    x, w = g.input(np.full((1, 4096), 2.0**90), "bf16"), g.input(np.ones((1, 4096)), "f32")
    y = g.matmul(
        x if activations == "bf16" else g.quantize(x, activations), g.quantize(w, weights), "f32"
    )
    np.testing.assert_allclose(g.check(chip, y).outputs[0], 2.0**102, rtol=1e-5)


def test_a_row_that_shares_a_huge_scale_is_right_as_far_as_promised(chip):
    g, weights = Graph(), np.ones((2, 33))
    weights[0, 0] = 2.0**84
    x = g.quantize(g.input(np.full((1, 33), 64), "f32"), "<ternary, scale = f32, block = 1x32>")
    w = g.quantize(g.input(weights, "f32"), "<e2m3, scale = f32, block = 16x32>")
    y = g.check(chip, g.matmul(x, w, "f32")).outputs[0]
    np.testing.assert_allclose(y, [[2.0**90, 64]], rtol=1e-6)


@pytest.mark.parametrize(("activations", "weights"), [("bf16", "f16"), ("f16", "bf16")])
def test_an_infinity_survives_an_f16_that_is_split_in_two(chip, activations, weights):
    values = np.array([1, -1.5, 1 + 2.0**-10, 2.0**-24, 65504, 0, np.inf, -np.inf, np.nan])
    g = Graph()
    x, w = (g.input(values[:, None], element) for element in (activations, weights))
    y = g.check(chip, g.matmul(x, w, "f32", exact=True)).outputs[0]
    assert y[0, 6] == y[6, 0] == y[6, 6] == y[7, 7] == np.inf


def test_a_stored_infinity_in_e5m2_stays_one_or_becomes_nan(chip):
    parts = np.array([[0x7C], [0xFC], [0x3C]], np.uint8), np.ones((3, 1), np.float32)
    g = Graph()
    x = g.quantized_input(parts, (3, 1), "fp8_e5m2")
    program = rocq.compile(g.source(g.matmul(x, x, "f32")), chip, device="emulator")
    y = program(*(array for array, _ in g.arguments.values()))
    infinity = np.nan if chip == "gfx942" else np.inf
    for line in y[2], y[:, 2]:
        np.testing.assert_array_equal(line, [infinity, -infinity, 1])


@pytest.mark.parametrize(("shape", "dynamic"), [((0, 5), [1]), ((2, 0, 2**18), [0])])
def test_a_long_reduction_of_no_rows_is_not_split(chip, shape, dynamic):
    g = Graph()
    g.check(chip, g.reduce("addf", g.input(np.ones(shape), "f32", dynamic)))


def test_a_linalg_body_that_two_slices_read_is_computed_for_each(chip):
    source = """func.func @f(%x: tensor<5x32xf32>) -> tensor<5x16xf32> {
      %y = linalg.map { math.absf } ins(%x : tensor<5x32xf32>) outs(%x : tensor<5x32xf32>)
      %a = tensor.extract_slice %y[0, 0] [5, 16] [1, 1] : tensor<5x32xf32> to tensor<5x16xf32>
      %b = tensor.extract_slice %y[0, 16] [5, 16] [1, 1] : tensor<5x32xf32> to tensor<5x16xf32>
      %z = arith.subf %a, %b : tensor<5x16xf32>
      return %z : tensor<5x16xf32>
    }"""
    x = np.random.default_rng(0).standard_normal((5, 32), np.float32)
    np.testing.assert_array_equal(rocq.compile(source, chip)(x), abs(x[:, :16]) - abs(x[:, 16:]))
