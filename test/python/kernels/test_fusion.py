"""Fused kernels: how many launches they take, and what they compute on the emulator."""

import math
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import reference
from environment import ROOT
from graph import Graph
from sources import CHIPS, DTYPES, function, tensor

import rocq

every_chip = pytest.mark.parametrize("chip", CHIPS)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def small_integers(*shape):
    """Every format here holds these, and sums their products exactly."""
    return np.random.default_rng(shape).integers(-3, 4, shape) * 2.0 ** (np.arange(shape[-1]) % 2)


def weight(g, values, format):
    parts = reference.encode(values, format)
    return g.quantized_input(parts, values.shape, format, weight=True)


def kernels(emulation):
    return [launch.kernel for launch in emulation.launches]


def products(emulation):
    """Leaves out what prepares a product's activations, and what sums a split K."""
    return [launch for launch in emulation.launches if launch.counters.matrix_cycles]


@every_chip
@pytest.mark.parametrize(
    ("columns", "dynamic", "format"),
    [(4096, [0], "mxfp6_e2m3"), (2880, [], "fp8"), (100, [0], "mxfp4"), (16500, [], "int8")],
)
def test_rms_norm_and_quantize_are_one_kernel(chip, columns, dynamic, format):
    g = Graph()
    x = g.input(normal(3, columns), "bf16", dynamic)
    q = g.quantize(g.rms_norm(x, g.input(normal(columns), "bf16")), format)
    assert len(kernels(g.check(chip, q))) == 1


@every_chip
def test_a_residual_is_stored_by_the_norm_that_reads_it(chip):
    g = Graph()
    x, residual = (g.input(normal(2, 5, 512) * i, "f16", [1]) for i in (1, 3))
    total = g.apply("addf", x, residual)
    emulation = g.check(chip, total, g.rms_norm(total, g.input(normal(512), "f16")))
    (launch,) = emulation.launches
    assert launch.counters.regions["argument 0"].read.bytes == 2 * 5 * 512 * 2


@every_chip
@pytest.mark.parametrize(("shape", "dynamic"), [((7, 300), []), ((3, 2500), [0, 1])])
def test_softmax_is_one_kernel(chip, shape, dynamic):
    g = Graph()
    x = g.input(normal(*shape) * 5, "f32", dynamic)
    top = g.broadcast(g.reduce("maximumf", x), x.shape, [1])
    powers = g.apply("exp", g.apply("subf", x, top))
    y = g.apply("divf", powers, g.broadcast(g.reduce("addf", powers), x.shape, [1]))
    assert len(kernels(g.check(chip, y))) == 1


@every_chip
@pytest.mark.parametrize(("first", "step"), [(72, 1), (1, 2)], ids=["halves", "interleaved"])
def test_gating_reads_both_parts_of_one_tensor(chip, first, step):
    g = Graph()
    x = g.input(normal(5, 144), "bf16", [0])
    gate, up = g.columns(x, 0, 72, step), g.columns(x, first, 72, step)
    q = g.quantize(g.apply("mulf", g.silu(gate), up), "fp8_g128")
    assert len(kernels(g.check(chip, q))) == 1


@every_chip
def test_requantizing_keeps_both_roundings(chip):
    g = Graph()
    q = g.quantize(g.input(normal(9, 200), "f32"), "mxfp4")
    again = g.quantize(g.dequantize(q, "bf16"), "uint4_g64")
    assert len(kernels(g.check(chip, again, g.sparsify(again)))) <= 2


@every_chip
@pytest.mark.parametrize(("element", "format"), [("f16", "int4_g32"), ("bf16", "mxfp4")])
def test_a_negation_in_front_of_a_quantize(chip, element, format):
    g = Graph()
    g.check(chip, g.quantize(g.apply("negf", g.input(normal(4, 64), element)), format))


@every_chip
def test_moves_and_reduces_along_any_axis(chip):
    g = Graph()
    x = g.input(normal(3, 21, 48), "f32", [1])
    heads = g.split_columns(x, 16)
    per_head = g.join_columns(g.rms_norm(heads, g.input(normal(16), "f32")))
    turned = g.transpose(g.apply("addf", per_head, x), [2, 0, 1])
    g.check(chip, turned, g.reduce("addf", x, axis=0), g.reduce("maximumf", turned, axis=1))


def test_results_may_repeat_an_argument_or_be_a_number():
    g = Graph()
    x = g.input(normal(1001), "f16")
    g.check("gfx942", x, g.reduce("addf", g.convert(x, "f32")), g.fill(2.5, (3, 5), "bf16"))


def test_what_is_made_of_weights_alone_is_made_once():
    g = Graph()
    w = g.quantize(g.input(normal(8, 64), "bf16", weight=True), "nvfp4")
    emulation = g.check(
        "gfx942", g.apply("addf", g.dequantize(w, "f32"), g.input(normal(8, 64), "f32"))
    )
    assert emulation.preparations
    assert len(emulation.launches) == 1


def test_equal_kernels_are_compiled_once():
    g = Graph()
    inputs = [g.input(normal(4, 64) * i, "bf16") for i in range(1, 7)]
    emulation = g.check("gfx950", *(g.quantize(x, "mxfp4") for x in inputs))
    assert kernels(emulation) == ["quantize_mxfp4"] * 6


def test_a_long_chain_is_cut_into_equal_kernels():
    g = Graph()
    x = y = g.input(normal(2, 8), "f32")
    for _ in range(1280):
        y = g.apply("addf", y, x)
    names = kernels(g.check("gfx1201", y))
    assert len(names) == 10
    assert len(set(names)) <= 2


@every_chip
def test_indices_integers_and_gathers(chip):
    source = """
    #each = affine_map<(i, j) -> (i, j)>
    func.func @embed(%ids: tensor<?xi32>, %table: tensor<11x20xf16>, %step: tensor<f32>)
        -> (tensor<?x20xf32>, tensor<?x20xi1>) {
      %c0 = arith.constant 0 : index
      %rows = tensor.dim %ids, %c0 : tensor<?xi32>
      %scale = tensor.extract %step[] : tensor<f32>
      %values = tensor.empty(%rows) : tensor<?x20xf32>
      %marks = tensor.empty(%rows) : tensor<?x20xi1>
      %y:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, #each, #each],
                             iterator_types = ["parallel", "parallel"]}
          ins(%ids : tensor<?xi32>) outs(%values, %marks : tensor<?x20xf32>, tensor<?x20xi1>) {
      ^bb0(%id: i32, %_: f32, %__: i1):
        %i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %row = arith.index_cast %id : i32 to index
        %half = tensor.extract %table[%row, %j] : tensor<11x20xf16>
        %wide = arith.extf %half : f16 to f32
        %value = arith.mulf %wide, %scale : f32
        %causal = arith.cmpi ule, %j, %i : index
        linalg.yield %value, %causal : f32, i1
      } -> (tensor<?x20xf32>, tensor<?x20xi1>)
      return %y#0, %y#1 : tensor<?x20xf32>, tensor<?x20xi1>
    }"""
    ids, table = np.int32([10, 0, 3, 3, 7]), normal(11, 20).astype(np.float16)
    values, marks = rocq.compile(source, chip)(ids, table, np.array(1.5, np.float32))
    np.testing.assert_array_equal(values, table[ids].astype(np.float32) * 1.5)
    np.testing.assert_array_equal(marks, np.tri(5, 20, dtype=bool))


@every_chip
@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
def test_math_functions(chip, element):
    functions = {
        "absf": np.abs,
        "ceil": np.ceil,
        "cos": np.cos,
        "erf": np.vectorize(math.erf),
        "exp": np.exp,
        "exp2": np.exp2,
        "floor": np.floor,
        "log": np.log,
        "log2": np.log2,
        "log10": np.log10,
        "log1p": np.log1p,
        "round": lambda x: np.floor(x + 0.5),
        "roundeven": np.rint,
        "rsqrt": lambda x: x**-0.5,
        "sqrt": np.sqrt,
        "tanh": np.tanh,
    }
    x, type = np.linspace(0.05, 5.5, 61).astype(DTYPES[element]), tensor([61], element)
    body = [f"%{name} = math.{name} %x : {type}" for name in functions]
    results = rocq.compile(function({"x": type}, body, dict.fromkeys(functions, type)), chip)(x)
    tolerance = 4 * float(ml_dtypes.finfo(x.dtype).eps)
    for (name, exact), y in zip(functions.items(), results, strict=True):
        np.testing.assert_allclose(
            y.astype(np.float64), exact(x.astype(np.float64)), tolerance, 0, err_msg=name
        )


# Epilogues.


@every_chip
@pytest.mark.parametrize("rows", [3, 150])
def test_bias_and_residual_join_the_product(chip, rows):
    g = Graph()
    x = g.input(normal(rows, 160), "f16", [0])
    y = g.matmul(x, weight(g, normal(77, 160), "uint4_g32"), "f32")
    y = g.apply("addf", y, g.broadcast(g.input(normal(77), "f32"), y.shape, [0]))
    y = g.apply("mulf", y, g.broadcast(g.input(normal(rows), "f32", [0]), y.shape, [1]))
    y = g.apply("addf", g.convert(y, "f16"), g.input(normal(rows, 77), "f16", [0]))
    assert "elementwise" not in kernels(g.check(chip, y))


@every_chip
@pytest.mark.parametrize("rows", [2, 70])
def test_gate_and_up_share_a_kernel(chip, rows):
    g = Graph()
    x = g.quantize(g.input(normal(rows, 256), "bf16", [0]), "mxfp6_e2m3")
    gate, up = (g.matmul(x, weight(g, normal(96, 256) / i, "mxfp4"), "f32") for i in (16, 9))
    emulation = g.check(chip, g.convert(g.apply("mulf", g.silu(gate), up), "bf16"))
    assert len(products(emulation)) == 1
    assert "elementwise" not in kernels(emulation)


@every_chip
@pytest.mark.parametrize("format", ["mxfp4", "mxfp6_e2m3", "fp8_g128", "uint4_g64"])
def test_the_next_quantize_joins_the_product(chip, format):
    g = Graph()
    x = g.input(small_integers(40, 128), "bf16")
    y = g.matmul(x, weight(g, small_integers(200, 128), "mxfp4"), "f32", exact=True)
    emulation = g.check(chip, g.quantize(g.apply("maximumf", y, -20), format))
    assert not any(name.startswith("quantize") for name in kernels(emulation))


@every_chip
@pytest.mark.parametrize("format", ["mxfp8_e4m3", "fp8", "nvfp4"])
def test_a_product_feeds_the_next_through_a_quantize(chip, format):
    g = Graph()
    x = g.input(small_integers(37, 64), "bf16", [0])
    y = g.matmul(x, weight(g, small_integers(168, 64), "mxfp4"), "bf16", exact=True)
    hidden = g.quantize(g.apply("addf", y, 0.5), format)
    g.check(chip, g.matmul(hidden, weight(g, normal(24, 168), format), "f32"))


@every_chip
def test_the_llama_mlp_example(chip):
    example = ROOT / "examples" / "llama_mlp.py"
    output = subprocess.check_output([sys.executable, example, "--target", chip], text=True)
    assert "from NumPy" in output
    if chip == "gfx950":
        assert "at 512 tokens: 3 launches" in output
