"""The host library against the reference, and against values worked out from the definitions."""

import itertools

import numpy as np
import pytest
import reference
from numpy.testing import assert_array_equal
from reference import BF16, RULES

import rocq

SPELLED = [
    *(
        f"<{element}, scale = {scale}, block = 1x32>"
        for element in ("int8", "int6", "int3", "e2m1", "e4m3")
        for scale in ("f16", "bf16")
    ),
    "<int4, scale = bf16, block = 1x32>",
    "<ternary, scale = f32, block = ?x16>",
    "<uint4, scale = bf16, block = 16x?, zero_points>",
    "<uint4, scale = f32, block = 1x16, zero_points>",
    "<e4m3fnuz, scale = e8m0, block = 16x16>",
]
FORMATS = [*reference.PRESETS, *SPELLED]
SCALED = [format for format in FORMATS if reference.parse(format).scale]
QUANTIZERS = [
    (format, rule)
    for format in SCALED
    for rule in (RULES if reference.parse(format).scale == "e8m0" else ["even"])
]
SHAPES = [(1,), (77,), (3, 130), (2, 131, 37), (0, 32), (3, 0), (2, 0, 5)]
EVERY_HALF = np.arange(2**16, dtype=np.uint16)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_same_parts(tensor, parts):
    for actual, expected in zip(tensor.parts, parts, strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert_array_equal(actual.view(np.uint8), expected.view(np.uint8))


def assert_quantizes_as_the_reference(x, format, rule="even"):
    assert_same_parts(rocq.quantize(x, format, rule), reference.encode(x, format, rule))


def in_range(x, format):
    """Which matrices of a stack have no block that is out of range."""
    return ~reference.out_of_range(x, format).any((1, 2))


def test_the_reference_knows_every_preset():
    assert tuple(reference.PRESETS) == rocq.FORMATS


@pytest.mark.parametrize("format", FORMATS)
def test_every_code_decodes(format):
    bits = reference.parse(format).bits
    codes = np.tile(np.arange(2**bits), (3, 1))
    _, *others = reference.random_parts(np.random.default_rng(0), codes.shape, format)
    parts = (reference.pack(codes, bits), *others)
    actual = rocq.QTensor.from_parts(format, codes.shape, parts).dequantize()
    expected = reference.decode(parts, codes.shape, format).astype(np.float32)
    assert_array_equal(actual, expected)
    assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4", "int4_g32", SPELLED[1]])
def test_every_scale_decodes(format):
    spec = reference.parse(format)
    dtype = np.dtype(reference.SCALES[spec.scale])
    scales = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)[:, None]
    shape = (len(scales), 4)
    data, _, *others = reference.random_parts(np.random.default_rng(0), shape, format)
    parts = (data, scales, *others)
    assert_array_equal(
        rocq.QTensor.from_parts(format, shape, parts).dequantize(),
        reference.decode(parts, shape, format).astype(np.float32),
    )


@pytest.mark.parametrize(("format", "rule"), QUANTIZERS)
def test_every_bf16_as_the_largest_of_a_block(format, rule):
    x = EVERY_HALF.view(BF16).astype(np.float32)
    x = np.stack([x, x / -3], -1)[:, None]
    assert_quantizes_as_the_reference(x[in_range(x, format)], format, rule)


@pytest.mark.parametrize("format", SCALED)
def test_every_bf16_and_f16_as_an_element(format):
    # A block's first value sets its scale to about 1, so that the others meet the element's ties.
    top = reference.largest(reference.parse(format).element)
    x = np.concatenate([EVERY_HALF.view(dtype).astype(np.float32) for dtype in (BF16, np.float16)])
    x = x[np.abs(x) <= top]
    x = np.resize(x, (len(x) // 15 + 1, 15))
    assert_quantizes_as_the_reference(np.insert(x, 0, top, axis=1), format)


@pytest.mark.parametrize(("format", "dtype"), [("f16", np.float16), ("bf16", BF16)])
def test_unscaled_formats_round_as_ieee(format, dtype):
    high = EVERY_HALF.astype(np.uint32)[:, None] << 16
    low = np.array([0, 1, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xEFFF, 0xF000], "u4")
    x = (high | low).view(np.float32)
    assert_array_equal(rocq.quantize(x, format).dequantize(), x.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("format", FORMATS)
def test_any_shape_dense_and_sparse(format):
    rng = np.random.default_rng(1)
    for shape in SHAPES:
        x = rng.standard_normal(shape) * 4.0 ** rng.integers(-4, 4, (*shape[:-1], 1))
        assert_quantizes_as_the_reference(x, format)

        for sparse in (True, False):
            parts = reference.random_parts(rng, shape, format, sparse)
            tensor = rocq.QTensor.from_parts(format, shape, parts, sparse)
            expected = reference.decode(parts, shape, format, sparse)
            assert_array_equal(tensor.dequantize(), expected.astype(np.float32))

        assert_same_parts(rocq.sparsify(tensor), reference.sparsify(parts, shape, format))
        pruned = reference.decode(reference.sparsify(parts, shape, format), shape, format, True)
        mask = (pruned != 0) & (rng.random(shape) < 0.7)
        masked = rocq.sparsify(tensor, mask)
        assert_same_parts(masked, reference.sparsify(parts, shape, format, mask))
        assert_array_equal(masked.dequantize(), np.where(mask, tensor.dequantize(), 0))


def test_bit_order():
    assert rocq.quantize([0.5, 1, 6], "mxfp4").data.tolist() == [0x21, 0x07]
    fp6 = rocq.quantize([0.125, 0.25, 0.375, 0.5, 7.5], "mxfp6_e2m3")
    assert fp6.data.tolist() == [0x81, 0x30, 0x10, 0x1F]
    assert rocq.sparsify(np.float16([0, 1, 0, 2, 3, 0, 4, 0])).indices.tolist() == [0x8D]


def test_fp4_ties_go_to_even():
    x = [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 6]
    assert rocq.quantize(x, "mxfp4").dequantize().tolist() == [0, 1, 1, 2, 2, 4, 4, 6]


def test_scale_rules():
    x = [[5.0], [6.5], [7.0]]
    assert {rule: rocq.quantize(x, "mxfp4", rule).scales.ravel().tolist() for rule in RULES} == {
        "even": [127, 127, 128],
        "floor": [127, 127, 127],
        "ceil": [128, 128, 128],
        "rceil": [127, 128, 128],
    }


@pytest.mark.parametrize("rule", RULES)
def test_tiny_and_zero_mx_blocks(rule):
    tensor = rocq.quantize([[2.0**-126] * 32, [0] * 32], "mxfp8_e4m3", rule)
    assert tensor.scales.tolist() == [[0], [0]]
    assert tensor.data.tolist() == [[0x40] * 32, [0] * 32]
    assert tensor.dequantize()[:, 0].tolist() == [2.0**-126, 0]


def test_the_two_fp8_dialects():
    def decode(format, codes):
        return rocq.QTensor(format, (3,), np.uint8(codes), np.float32([1])).dequantize()

    assert_array_equal(decode("fp8", [0x38, 0x7E, 0x80]), [1, 448, 0])
    assert_array_equal(decode("fp8_fnuz", [0x38, 0x7F, 0x80]), [0.5, 240, np.nan])


@pytest.mark.parametrize("format", SCALED)
def test_nan_and_infinity_spoil_their_block_alone(format):
    x = np.ones((4, 1, 16), np.float32)
    x[:3, 0, 5] = np.nan, np.inf, -np.inf
    y = rocq.quantize(x, format).dequantize()
    assert np.isnan(y[:3]).all()
    np.testing.assert_allclose(y[3], 1, rtol=0.01)


@pytest.mark.parametrize(("format", "rule"), QUANTIZERS)
def test_finite_values_stay_finite(format, rule):
    x = np.finfo(np.float32).max * np.float32([[1, -1], [-1, 0], [1, 0], [0.9, -0.3]])
    x = np.concatenate([x * 2.0**-shift for shift in (0, 2, 112)])[:, None]
    x = x[in_range(x, format)]
    assert len(x) and np.isfinite(rocq.quantize(x, format, rule).dequantize(BF16)).all()


@pytest.mark.parametrize(
    ("format", "block", "advice"),
    [
        ("int4_g128", [7 * 65504], "<int4, scale = bf16, block = 1x128>"),
        ("q2_0", [-65504], "<ternary, scale = bf16, block = 1x64>"),
        ("uint4_g32", [-7 * 65504, 8 * 65504], "<uint4, scale = bf16, block = 1x32, zero_points>"),
        ("<e4m3, scale = f16, block = 1x32>", [448 * 65504], "<e4m3, scale = bf16, block = 1x32>"),
        ("<uint4, scale = f32, block = 1x16, zero_points>", [-(2.0**126)], "zero points reach"),
    ],
)
def test_a_block_past_the_largest_scale_is_located(format, block, advice):
    x = np.zeros((3, 256), np.float32)
    x[2, 128 : 128 + len(block)] = block
    np.testing.assert_allclose(rocq.quantize(x, format).dequantize(), x, rtol=1e-6)
    x *= 1 + 2**-20
    with pytest.raises(ValueError, match=rf"row 2, column 128 .* out of range .*{advice}"):
        rocq.quantize(x, format)
    x[2, 130] = np.inf
    assert np.isnan(rocq.quantize(x, format).dequantize()[2, 128])


@pytest.mark.parametrize("scale", ["f16", "bf16"])
@pytest.mark.parametrize("element", ["int8", "int6", "int4", "int3"])
def test_no_magnitude_of_the_scales_own_type_is_clipped(element, scale):
    x = reference.values(scale)
    x = x[(np.abs(x) >= 2.0**-119) & (np.abs(x) < 2.0**127), None]
    tensor = rocq.quantize(x, f"<{element}, scale = {scale}, block = 1x32>")
    assert (np.abs(tensor.dequantize() - x) <= tensor.scales.astype(np.float64) / 2).all()


@pytest.mark.parametrize("format", ["f16", "bf16", "fp8", "int8", "uint4_g32", "mxfp4", "q2_0"])
def test_compliant_input_loses_nothing(format):
    patterns = [p for p in itertools.product([0, 1], repeat=4) if sum(p) <= 2]
    assert len(patterns) == 11
    dense = rocq.quantize(np.array(patterns) * [3.0, -4, -3, 4], format)
    assert rocq.compliance(dense) == 1
    assert_array_equal(rocq.sparsify(dense).dequantize(), dense.dequantize())


def test_pruning_keeps_nan_and_breaks_ties_downward():
    x = np.float16([[1, 1, 1, 1], [np.inf, 2, np.nan, -np.nan], [0, -3, 2, 3]])
    expected = [[1, 1, 0, 0], [0, 0, np.nan, np.nan], [0, -3, 0, 3]]
    assert_array_equal(rocq.sparsify(x).dequantize(), expected)


def test_pruned_elements_are_zero_under_a_nan_scale():
    tensor = rocq.sparsify(rocq.quantize([np.nan, 1, 1, 1], "mxfp4"))
    assert_array_equal(tensor.dequantize(), [np.nan, np.nan, 0, 0])


@pytest.mark.parametrize("dtype", [np.float16, BF16, np.float32, np.float64, np.int8])
def test_compliance(dtype):
    x = np.array([[1, 1, 1, 0, 1, 0, 0, 1, 1, 1], [0, -0.0, -0.0, 1, 1, 1, 1, 1, 0, 0]], dtype)
    assert rocq.compliance(x) == 4 / 6
    assert rocq.compliance(rocq.quantize(x, "uint4_g32")) == 4 / 6


def test_a_mask_that_breaks_two_of_four_is_located():
    mask = np.zeros((3, 12), bool)
    mask[2, 4:7] = True
    with pytest.raises(ValueError, match=r"3 elements of row 2, group 1 \(columns 4 to 7\)"):
        rocq.sparsify(np.ones((3, 12), np.float16), mask)


@pytest.mark.parametrize("nibble", sorted(set(range(16)) - set(reference.LEGAL_NIBBLES)))
def test_indices_out_of_order_are_located(nibble):
    data, indices = rocq.sparsify(np.ones((3, 16), np.float16)).parts
    indices[1, 1] = nibble << 4 | 0x4
    with pytest.raises(ValueError, match="row 1, group 3"):
        rocq.QTensor("f16", (3, 16), data, indices=indices)


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("<e2m1,scale=e8m0,block=1x32>", "mxfp4"),
        (" < e4m3 , scale = f32 , block = ? x ? > ", "fp8_tensor"),
        ("<bf16>", "bf16"),
        *zip(SPELLED, SPELLED, strict=True),
    ],
)
def test_spelling(text, canonical):
    assert rocq.quantize([1.0], text).format == canonical


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mxfp5", "unknown format 'mxfp5'; expected one of mxfp4"),
        ("<>", "unknown element ''"),
        ("<e2m1, scale = f8, block = 1x32>", "unknown scale type 'f8'"),
        ("<e2m1>", "need a scale"),
        ("<e2m1, scale = e8m0>", "malformed"),
        ("<e2m1, scale = e8m0, block = 0x32>", "malformed"),
        ("<e2m1, scale = e8m0, block = 1x99999999999>", "malformed"),
        ("<e2m1, scale = e8m0, block = 1x32, sparse>", "malformed"),
        ("<e2m1, scale = e8m0, block = 1x48>", "48 columns"),
        ("<e2m1, scale = e8m0, block = 2x32>", "2 rows"),
        ("<f16, scale = f32, block = 1x32>", "take no scale"),
        ("<int4, scale = e8m0, block = 1x32>", "needs float or mxint8"),
        ("<mxint8, scale = f32, block = 1x32>", "need an e8m0 scale"),
        ("<int4, scale = f16, block = 1x32, zero_points>", "needs uint4"),
        ("<uint4, scale = f16, block = 1x32>", "need either 'zero_points' or 'minimums'"),
        ("<int4, scale = f16, block = 1x32, minimums>", "needs unsigned elements"),
        ("<int4, scale = i8, block = 1x32>", "an integer scale needs 'super'"),
        ("<int4, scale = f16, block = 1x32, super = 256>", "needs an i8 or a u4 scale"),
        ("<int4, scale = i8, block = 1x32, super = 32>", "a super-block has 32 columns"),
        ("<uint4, scale = f16, block = 16x32, minimums>", "need blocks of one row"),
        ("<e2m1, scale = e4m3, block = 1x16>", "needs 'factor'"),
        ("<e2m3, scale = e4m3, block = 1x16, factor>", "needs e2m1"),
        ("<e2m1, scale = f16, block = 1x16, factor>", "needs an e4m3 scale"),
    ],
)
def test_bad_formats(text, message):
    with pytest.raises(ValueError, match=message):
        rocq.quantize([1.0], text)


BYTES = np.zeros((2, 16), np.uint8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rocq.quantize(1.0, "fp8"), "at least one axis"),
        (lambda: rocq.quantize([1j], "fp8"), "real numbers"),
        (lambda: rocq.quantize(["1"], "fp8"), "real numbers"),
        (lambda: rocq.quantize([1.0], "mxfp4", "up"), "unknown scale rule 'up'"),
        (lambda: rocq.quantize([1.0], "fp8", "floor"), "fp8 has none"),
        (lambda: rocq.sparsify(np.ones(4)), "choose a format"),
        (lambda: rocq.sparsify(rocq.sparsify(np.ones(4, BF16))), "2:4 already"),
        (lambda: rocq.sparsify(np.ones(4, BF16), [1, 0]), r"mask has the shape \(2,\)"),
        (lambda: rocq.QTensor("mxfp4", (2, 32), BYTES), "needs scales"),
        (lambda: rocq.QTensor("f16", (2, 8), BYTES, BYTES), "has no scales"),
        (lambda: rocq.QTensor("mxfp4", (2, 32), BYTES, BYTES), r"uint8 of shape \(2, 1\)"),
        (lambda: rocq.QTensor("fp8", (2, 16), BYTES, np.ones((2, 1))), "not float64"),
        (lambda: rocq.QTensor("f16", (2, -8), BYTES), "no tensor has the shape"),
        (lambda: rocq.QTensor("f16", (2, 8), BYTES, column_order=[0] * 8), "not a permutation"),
        (lambda: rocq.QTensor.from_parts("nvfp4", (2, 32), [BYTES]), "3 parts"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_layout_and_byte_order_of_the_input_do_not_matter():
    x = np.random.default_rng(2).standard_normal((40, 70)).astype(np.float16)
    for variant in (np.asfortranarray(x), x.astype(">f2"), np.repeat(x, 2, axis=1)[:, ::2]):
        assert_same_parts(rocq.quantize(variant, "mxfp4"), rocq.quantize(x, "mxfp4").parts)
        assert_same_parts(rocq.sparsify(variant), rocq.sparsify(x).parts)


def test_an_entry_of_a_stack_is_a_view():
    stack = rocq.quantize(np.random.default_rng(3).standard_normal((3, 5, 40)), "nvfp4")
    assert_array_equal(stack[2].dequantize(), stack.dequantize()[2])
    assert np.shares_memory(stack[2].data, stack.data)
