"""Rotations, static scales and embeddings, as HSACOs on the emulator."""

import dataclasses

import ml_dtypes
import numpy as np
import products
import pytest
import reference
from gguf_files import random_weight
from numpy.testing import assert_allclose, assert_array_equal
from reference import rotate
from sources import CHIPS, function

import rocq

TYPES = {"f32": np.float32, **products.HALVES}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    ("block", "columns", "element"),
    [(2, 6, "f32"), (32, 96, "f16"), (128, 1152, "bf16"), (1024, 3072, "f32"), (4096, 4096, "f32")],
)
def test_hadamard(rng, chip, block, columns, element):
    type = f"tensor<?x{columns}x{element}>"
    text = function({"x": type}, [f"%y = rocq.hadamard %x block {block} : {type}"], {"y": type})
    x = rng.integers(-9, 9, (7, columns)).astype(TYPES[element])
    [y] = rocq.compile(text, chip).emulate(x).outputs
    assert_allclose(y.astype(float), rotate(x, block), rtol=float(ml_dtypes.finfo(x.dtype).eps))


@pytest.mark.parametrize("chip", CHIPS)
def test_a_norm_a_rotation_and_a_quantize_are_one_launch(rng, chip):
    x, sums, q = "tensor<?x2048xf32>", "tensor<?xf32>", "!rocq.tensor<?x2048, mxfp4>"
    maps = "affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (m)>"
    body = f"""%c0 = arith.constant 0 : index
        %zero = arith.constant 0.0 : f32
        %m = tensor.dim %x, %c0 : {x}
        %e = tensor.empty(%m) : {sums}
        %zeros = linalg.fill ins(%zero : f32) outs(%e : {sums}) -> {sums}
        %s = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "reduction"]}}
            ins(%x : {x}) outs(%zeros : {sums}) {{
          ^bb0(%a: f32, %sum: f32):
          %square = arith.mulf %a, %a : f32
          %next = arith.addf %square, %sum : f32
          linalg.yield %next : f32
        }} -> {sums}
        %n = linalg.generic {{indexing_maps = [{maps}, affine_map<(m, k) -> (m, k)>],
            iterator_types = ["parallel", "parallel"]}} ins(%x, %s : {x}, {sums}) outs(%x : {x}) {{
          ^bb0(%a: f32, %sum: f32, %out: f32):
          %r = math.rsqrt %sum : f32
          %scaled = arith.mulf %a, %r : f32
          linalg.yield %scaled : f32
        }} -> {x}
        %h = rocq.hadamard %n block 256 : {x}
        %q = rocq.quantize %h : {x} -> {q}"""
    values = rng.standard_normal((5, 2048), np.float32)
    call = rocq.compile(function({"x": x}, [body], {"q": q}), chip).emulate(values)
    assert len(call.launches) == 1
    rotated = rotate(values / np.linalg.norm(values, axis=1, keepdims=True), 256)
    expected = reference.decode(reference.encode(rotated, "mxfp4"), rotated.shape, "mxfp4")
    assert (call.outputs[0].dequantize() != expected).mean() < 1e-3


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("element", ["e4m3", "e5m2", "e4m3fnuz", "int8"])
def test_a_static_scale_saturates_and_nothing_is_measured(rng, chip, element):
    x, q = "tensor<?x300xf32>", f"!rocq.tensor<?x300, <{element}, scale = f32, block = ?x?>>"
    op = f"%q = rocq.quantize %x scale(%s : tensor<1xf32>) : {x} -> {q}"
    program = rocq.compile(function({"x": x, "s": "tensor<1xf32>"}, [op], {"q": q}), chip)
    largest = reference.largest(element)
    values = (rng.standard_normal((9, 300)) * largest / 8).astype(np.float32)
    values[0, 0] = -np.inf
    call = program.emulate(values, np.float32([0.25]))
    assert len([launch for launch in call.launches if launch.kernel != "copy"]) == 1
    steps = np.clip(values * 4, -largest, largest)
    steps = np.rint(steps) if element == "int8" else steps.astype(reference.FLOATS[element])
    assert_array_equal(call.outputs[0].dequantize(), steps.astype(np.float32) / 4)


@pytest.mark.parametrize("chip", CHIPS)
def test_nvfp4_takes_its_factor(rng, chip):
    x, q = "tensor<9x320xf32>", "!rocq.tensor<9x320, nvfp4>"
    op = f"%q = rocq.quantize %x scale(%s : tensor<1xf32>) : {x} -> {q}"
    program = rocq.compile(function({"x": x, "s": "tensor<1xf32>"}, [op], {"q": q}), chip)
    values = rng.standard_normal((9, 320), np.float32)
    parts = reference.encode(values, "nvfp4")
    [result] = program.emulate(values, parts[-1]).outputs
    for part, expected in zip(result.parts, parts, strict=True):
        assert_array_equal(part, expected)


def embedding(table):
    whole, rows = (f"tensor<{n}x{table.shape[1]}xf32>" for n in (table.shape[0], "?"))
    body = f"""%all = rocq.dequantize %table : {table.type} -> {whole}
        %c0 = arith.constant 0 : index
        %n = tensor.dim %ids, %c0 : tensor<?xi64>
        %empty = tensor.empty(%n) : {rows}
        %y = linalg.generic {{iterator_types = ["parallel", "parallel"],
            indexing_maps = [affine_map<(t, k) -> (t)>, affine_map<(t, k) -> (t, k)>]}}
            ins(%ids : tensor<?xi64>) outs(%empty : {rows}) {{
          ^bb0(%id: i64, %out: f32):
          %k = linalg.index 1 : index
          %row = arith.index_cast %id : i64 to index
          %value = tensor.extract %all[%row, %k] : {whole}
          linalg.yield %value : f32
        }} -> {rows}"""
    return function({"ids": "tensor<?xi64>", "table": table.type}, [body], {"y": rows})


def test_an_embedding_may_select_away_rows_that_do_not_exist(rng):
    table, values = products.random_operand(rng, (9, 64), "mxfp4")
    guard = """%rows = arith.constant 9 : i64
        %exists = arith.cmpi ult, %id, %rows : i64
        %zero = arith.constant 0.0 : f32
        %kept = arith.select %exists, %value, %zero : f32
        linalg.yield %kept"""
    program = rocq.compile(embedding(table).replace("linalg.yield %value", guard), "gfx942")
    assert_array_equal(program(np.array([8, 20, -5]), table), values[8] * [[1], [0], [0]])


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    "format", ["q6_k", "q5_1", "q2_0_g128", "uint4_g32", "nvfp4", "fp8_block128", "int8"]
)
def test_an_embedding_reads_only_its_rows(rng, chip, format):
    shape = (3000, 768)
    make = (
        random_weight
        if format in rocq.READ_ONLY_FORMATS
        else lambda r, f, s: products.random_operand(r, s, f)
    )
    table, values = make(rng, format, shape)
    program, ids = rocq.compile(embedding(table), chip), np.array([2999, 0, 130, 130, 7])
    call = program.emulate(ids, table)
    assert_array_equal(call.outputs[0], values[ids].astype(np.float32))
    assert (
        sum(
            each.read.distinct_bytes
            for launch in call.launches
            for each in launch.counters.regions.values()
        )
        < table.nbytes / 50
    )
    for wrong in 3000, -1, 2**32:
        with pytest.raises(ValueError, match="outside the axis that it indexes"):
            program.emulate(np.array([wrong]), table)


def with_inputs(rng, **steps):
    w = rocq.quantize(rng.standard_normal((24, 256)), "int8")
    return dataclasses.replace(w, inputs=rocq.Inputs(**steps))


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("steps", ["factors", "hadamard", "matrix", "factors hadamard matrix"])
def test_a_weight_transforms_its_input(rng, tmp_path, chip, steps):
    all = {
        "factors": rng.uniform(-2, 2, 256),
        "hadamard": 64,
        "matrix": rng.standard_normal((32, 32)),
    }
    w = with_inputs(rng, **{step: all[step] for step in steps.split()})
    x = turned = rng.standard_normal((5, 256)).astype(np.float16)
    if "factors" in steps:
        turned = turned * all["factors"]
    if "hadamard" in steps:
        turned = rotate(turned, 64)
    if "matrix" in steps:
        turned = (turned.reshape(-1, 32) @ all["matrix"]).reshape(x.shape)
    expected = turned @ w.as_stored().dequantize().T
    products.assert_close(x.astype(float) @ w.dequantize().T, expected)
    y = rocq.linear(x, w, target=chip, dtype=np.float32)
    assert_allclose(y, expected, atol=1e-3 * np.abs(expected).max())
    rocq.save(tmp_path / "w.safetensors", {"w": rocq.prepare(w, target=chip).unprepare()})
    again = rocq.prepare(rocq.load(tmp_path / "w.safetensors")["w"], target=chip)
    assert_array_equal(rocq.linear(x, again, dtype=np.float32), y)


def test_the_makers_activations_are_the_default(rng):
    w = with_inputs(rng, format="fp8_tensor", scale=np.float32(2**-8))
    x = rng.standard_normal((5, 256)).astype(np.float16)
    clipped = np.clip(x.astype(np.float32) * 256, -448, 448).astype(ml_dtypes.float8_e4m3fn)
    values = w.dequantize().astype(float)
    for weight in w, rocq.prepare(w):
        products.assert_close(
            rocq.linear(x, weight, dtype=np.float32), clipped.astype(float) / 256 @ values.T
        )
        products.assert_close(
            rocq.linear(x, weight, activations="f16", dtype=np.float32), x @ values.T
        )


def test_a_program_of_ones_own_is_not_given_a_rotated_weight(rng):
    w = with_inputs(rng, hadamard=64)
    program = rocq.compile(products.source((1, 256), w.shape, "f16", "int8"), "gfx950")
    for weight in w, rocq.prepare(w):
        with pytest.raises(ValueError, match="needs its input transformed"):
            program(np.ones((1, 256), np.float16), weight)


@pytest.mark.flows
def test_a_torch_layer_keeps_its_inputs(rng, torch):
    w = with_inputs(
        rng,
        factors=rng.uniform(-2, 2, 256),
        hadamard=64,
        format="fp8_tensor",
        scale=np.float32(0.02),
    )
    x = torch.randn(5, 256).half()
    expected = torch.from_numpy(rocq.linear(x.numpy(), w))
    layer, other = rocq.torch.Linear(w), rocq.torch.Linear(w.as_stored())
    other.load_state_dict(layer.state_dict())
    exported = torch.export.export(layer, (x,)).module()
    for each in layer, other, exported:
        assert torch.equal(each(x), expected)
