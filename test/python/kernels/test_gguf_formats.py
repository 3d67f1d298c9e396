"""The formats that rocq only reads, in kernels, against the gguf package."""

import gguf
import numpy as np
import products
import pytest
import reference
from gguf_files import random_weight
from numpy.testing import assert_array_equal
from sources import CHIPS, function

import rocq

COMPOUND = [name for name in rocq.READ_ONLY_FORMATS if name not in ("q1_0", "q5_0", "iq4_nl")]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def readings(values, lhs, rhs):
    """What the contract of `rocq.matmul` lets the weights be."""
    rounded = values.astype(np.float16 if lhs == "f16" else reference.BF16)
    if rhs in COMPOUND or lhs == "f16":
        return [rounded]
    return [values, rounded] if lhs == "bf16" else [values]


def assert_product(y, x, values, lhs, rhs):
    allowed = [x @ each.astype(np.float64).T for each in readings(values, lhs, rhs)]
    products.assert_close(y, min(allowed, key=lambda each: np.abs(each - y).sum()))


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("rhs", rocq.READ_ONLY_FORMATS)
@pytest.mark.parametrize(("lhs", "m"), [("f16", 3), ("bf16", 70), ("int8", 20)])
def test_weights_are_decoded_in_the_gemm(rng, chip, lhs, rhs, m):
    n, k = 88, 768
    w, values = random_weight(rng, rhs, (n, k))
    x, exact = products.random_operand(rng, (m, k), lhs)
    [y] = rocq.compile(products.source((m, k), (n, k), lhs, rhs), chip).emulate(x, w).outputs
    assert_product(y, exact, values, lhs, rhs)


@pytest.mark.parametrize("rhs", rocq.READ_ONLY_FORMATS)
@pytest.mark.parametrize("lhs", ["f16", "bf16"])
@pytest.mark.parametrize("steps", [2, 4])
def test_the_waits_hold_where_the_steps_are_not_a_loop(rng, lhs, rhs, steps):
    """There, LLVM may move the load of a signed scale to its use."""
    depth = 32 if "q4" in rhs else 128
    m, n, k = 3, 40, 8 * depth
    tiling = f"block = [16, 32, {depth}], waves = [1, 2], stages = {steps}, split_k = {8 // steps}"
    w, values = random_weight(rng, rhs, (n, k))
    x, exact = products.random_operand(rng, (m, k), lhs)
    pin = f"tiling = #rocq.tiling<{tiling}>"
    source = products.source((m, k), (n, k), lhs, rhs, attributes=pin)
    [y] = rocq.compile(source, "gfx950").emulate(x, w).outputs
    assert_product(y, exact, values, lhs, rhs)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("rhs", ["q2_k", "q5_k", "q6_k", "iq4_xs"])
@pytest.mark.parametrize("lhs", ["f16", "bf16"])
def test_each_weight_is_rounded_once_to_nearest(rng, chip, lhs, rhs):
    w, values = random_weight(rng, rhs, (64, 256))
    y = rocq.linear(np.eye(256, dtype=products.HALVES[lhs]), w, target=chip, dtype=np.float32)
    assert_array_equal(y.T, values.astype(products.HALVES[lhs]).astype(np.float32))


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("format", rocq.READ_ONLY_FORMATS)
def test_dequantize_gives_the_values_of_the_package(rng, chip, format):
    w, values = random_weight(rng, format, (5, 768))
    assert_array_equal(w.dequantize(), values)
    result = "tensor<5x768xf32>"
    text = function(
        {"w": w.type}, [f"%y = rocq.dequantize %w : {w.type} -> {result}"], {"y": result}
    )
    assert_array_equal(rocq.compile(text, chip).emulate(w).outputs[0], values)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("format", rocq.READ_ONLY_FORMATS)
def test_a_prepared_weight_is_as_small_as_its_file_and_comes_back_whole(rng, chip, format):
    w, _ = random_weight(rng, format, (128, 2048))
    values, size = (
        (128, 18)
        if format == "q1_0"
        else gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[format.upper()]]
    )
    prepared = rocq.prepare(w, activations="bf16", target=chip)
    assert prepared.nbytes <= 1.05 * 128 * 2048 // values * size
    for back, part in zip(prepared.unprepare().parts, w.parts, strict=True):
        assert_array_equal(back.view(np.uint8), part.view(np.uint8))


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    ("format", "k"),
    [
        ("q5_1", 97),
        ("q3_k", 300),
        ("q1_0", 43),
        ("<uint5, scale = f32, block = 1x64, minimums>", 200),
        ("<int8, scale = i8, block = 1x16, super = 64>", 200),
        ("<uint8, scale = bf16, block = 1x128, zero_points>", 200),
    ],
)
def test_ragged_and_spelled_out_formats(rng, chip, format, k):
    layout = rocq.tensor.part_layouts(rocq._rocq.numerics.Format(format), (24, k), False)
    parts = [
        rng.integers(0, 256, shape, np.uint8).view(dtype)
        if dtype.itemsize == 1
        else rng.uniform(-0.01, 0.01, shape).astype(dtype)
        for shape, dtype in layout.values()
    ]
    w = rocq.QTensor.from_parts(format, (24, k), parts)
    y = rocq.linear(np.eye(k, dtype=reference.BF16), w, target=chip, dtype=np.float32)
    np.testing.assert_allclose(y.T, w.dequantize(), rtol=2**-8, atol=0)


@pytest.mark.parametrize("chip", CHIPS)
def test_experts(rng, chip):
    w, values = random_weight(rng, "q6_k", (3, 40, 256))
    x, exact = products.random_operand(rng, (12, 256), "bf16")
    program = rocq.compile(products.grouped_source(w.shape, "bf16", "q6_k"), chip)
    [y] = program.emulate(x, w, np.array([5, 0, 7], np.int32)).outputs
    assert_product(y[:5], exact[:5], values[0], "bf16", "q6_k")
    assert_product(y[5:], exact[5:], values[2], "bf16", "q6_k")


def test_what_cannot_be_done_with_them_is_refused_by_name(rng):
    w, values = random_weight(rng, "q4_k", (16, 256))
    x = np.ones((1, 256), np.float16)
    with pytest.raises(ValueError, match="cannot quantize to q4_k: rocq only reads"):
        rocq.quantize(values, "q4_k")
    with pytest.raises(ValueError, match="cannot make 2:4 of q4_k"):
        rocq.sparsify(w)
    with pytest.raises(rocq.CompileError, match="cannot quantize to q5_0"):
        rocq.linear(x, w, activations="q5_0")
    with pytest.raises(rocq.CompileError, match="no exact route for q4_k"):
        rocq.linear(x, w, exact=True)
    assert rocq.compliance(w) == rocq.compliance(values)
