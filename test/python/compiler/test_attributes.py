"""An attribute is honoured or refused, and a constant may be spelled as a resource."""

import re
import subprocess

import numpy as np
import pytest
from sources import DTYPES, function, tensor

import rocq

LAYER = """
module attributes {MODULE} {
  func.func private @negate(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
    %y = arith.negf %x {NEGF} : tensor<4x8xf32>
    return {RETURN} %y : tensor<4x8xf32>
  }
  func.func @main(%x: tensor<4x32xf16>, %w: tensor<8x32xf16> {ARGUMENT})
      -> (tensor<4x8xf32> {RESULT}) attributes {FUNCTION} {
    %p = rocq.matmul %x, %w {MATMUL} : tensor<4x32xf16>, tensor<8x32xf16> -> tensor<4x8xf32>
    %n = call @negate(%p) {CALL} : (tensor<4x8xf32>) -> tensor<4x8xf32>
    %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], GENERIC
        iterator_types = ["parallel", "parallel"]} outs(%n : tensor<4x8xf32>) {
    ^bb0(%value: f32):
      %twice = arith.addf %value, %value {ADDF} : f32
      linalg.yield %twice : f32
    } -> tensor<4x8xf32>
    return %y : tensor<4x8xf32>
  }
}"""


def layer(**attributes):
    return re.sub("[A-Z]{4,}", lambda place: attributes.get(place[0].lower(), ""), LAYER)


@pytest.mark.parametrize(
    ("place", "attribute", "message"),
    [
        ("module", 'rocq.taget = "gfx942"', "did you mean 'rocq.target'"),
        ("module", "rocq.allow_pruning", "'rocq.allow_pruning', which is unknown"),
        ("function", 'rocq.target = "gfx942"', "'rocq.target' belongs on a module"),
        ("function", 'rocq.llvm_attributes = {a = "b"}', "belongs on a kernel"),
        ("function", "fast", "'fast', which is unknown"),
        ("argument", "rocq.wieght", "'rocq.wieght' on argument 1 is unknown"),
        ("argument", "roqc.weight", "did you mean 'rocq.weight'"),
        ("result", "rocq.weight", "belongs on an argument"),
        ("matmul", 'instrution = "x"', "did you mean 'instruction'"),
        ("matmul", "rocq.split_k = 2", "'rocq.split_k', which is unknown"),
        ("matmul", "transpose_b", "'transpose_b', which is unknown"),
        ("call", "unroll", "'func.call' has the attribute 'unroll'"),
        ("return", "sorted", "'func.return' has the attribute 'sorted'"),
        ("negf", "other.saturate", "'other.saturate', which is unknown"),
        ("addf", "roundingmode = 3 : i32", "'roundingmode', which is unknown"),
        ("generic", 'library_call = "f",', "names a library_call"),
    ],
)
def test_what_nobody_understood_is_refused(place, attribute, message):
    with pytest.raises(rocq.CompileError, match=message):
        rocq.compile(layer(**{place: attribute}), "gfx950")


def test_notes_and_permissions_change_nothing():
    text = layer(
        module='torch.debug_module_name = "Net"',
        function="llvm.emit_c_interface",
        argument='mhlo.layout_mode = "default"',
        result='jax.result_info = ""',
        generic='doc = "Doubles",',
        addf="fastmath = #arith.fastmath<fast>",
    )
    y = rocq.compile(text, "gfx950")(np.ones((4, 32), "f2"), np.ones((8, 32), "f2"))
    np.testing.assert_array_equal(y, np.full((4, 8), -64))


def test_an_edited_kernel_is_checked_too():
    tile = rocq.emit(layer(), "tile", "gfx950")
    with pytest.raises(rocq.CompileError, match=r"did you mean 'rocq_tile\.lds_bytes'"):
        rocq.compile(tile.replace("lds_bytes", "lds_byte"), "gfx950")


def test_an_encoding_is_refused_even_where_it_would_fold_away():
    t, encoded = "tensor<2xf32>", 'tensor<2xf32, "reversed">'
    body = [
        f"%c = arith.constant dense<[1.0, 2.0]> : {encoded}",
        f"%y = tensor.cast %c : {encoded} to {t}",
    ]
    with pytest.raises(rocq.CompileError, match="its encoding would be ignored"):
        rocq.compile(function({}, body, {"y": t}), "gfx950")


@pytest.mark.parametrize(("cast", "value"), [("cast_signed", -1), ("cast_unsigned", 255)])
def test_the_cast_of_a_contraction(cast, value):
    t, y = "tensor<8x8xi8>", "tensor<8x8xf32>"
    body = [
        f"%zeros = arith.constant dense<0.0> : {y}",
        f"%y = linalg.matmul {{cast = #linalg.type_fn<{cast}>}}",
        f"  ins(%a, %b : {t}, {t}) outs(%zeros : {y}) -> {y}",
    ]
    program = rocq.compile(function({"a": t, "b": t}, body, {"y": y}), "gfx950")
    assert (program(np.full((8, 8), -1, "i1"), np.ones((8, 8), "i1")) == 8 * value).all()


@pytest.mark.parametrize(("mode", "weight"), [("toward_zero", 1), ("upward", 1 + 2.0**-7)])
def test_a_directed_rounding_of_weights_is_kept(mode, weight):
    x, codes, w, wide = (tensor((32, 32), each) for each in ("bf16", "i8", "bf16", "f32"))
    maps = ", ".join(f"affine_map<(m, n, k) -> ({axes})>" for axes in ("m, k", "n, k", "m, n"))
    body = [
        f"%scale = arith.constant dense<{1 + 2.0**-9}> : {wide}",
        f"%zeros = arith.constant dense<0.0> : {wide}",
        f"%values = arith.sitofp %codes : {codes} to {wide}",
        f"%scaled = arith.mulf %values, %scale : {wide}",
        f"%w = arith.truncf %scaled {mode} : {wide} to {w}",
        f"%y = linalg.matmul indexing_maps = [{maps}]",
        f"  ins(%x, %w : {x}, {w}) outs(%zeros : {wide}) -> {wide}",
    ]
    program = rocq.compile(function({"x": x, "codes": codes}, body, {"y": wide}), "gfx950")
    y = program(np.ones((32, 32), DTYPES["bf16"]), np.ones((32, 32), "i1"))
    np.testing.assert_array_equal(y, np.full((32, 32), 32 * weight))


def with_resource(text, array):
    # A blob starts with its alignment.
    blob = f"0x08000000{array.tobytes().hex()}"
    return f'{text}{{-# dialect_resources: {{builtin: {{blob: "{blob}"}}}} #-}}'


def returning(type, value="dense_resource<blob>"):
    return function({}, [f"%y = arith.constant {value} : {type}"], {"y": type})


@pytest.mark.parametrize("element", DTYPES)
def test_a_resource_is_a_constant(element):
    values = (np.arange(15).reshape(3, 5) % 4 - 1).astype(DTYPES[element])
    program = rocq.compile(with_resource(returning(tensor((3, 5), element)), values), "gfx942")
    np.testing.assert_array_equal(program(), values, strict=True)


def test_weights_in_a_resource_of_bytecode(tmp_path):
    codes = np.random.default_rng(0).integers(-8, 8, (16, 32), np.int8)
    x, w, y = "tensor<2x32xf16>", "tensor<16x32xi4>", "tensor<2x16xf32>"
    maps = ", ".join(f"affine_map<(m, n, k) -> ({axes})>" for axes in ("m, k", "n, k", "m, n"))
    body = [
        f"%w = arith.constant dense_resource<blob> : {w}",
        f"%zeros = arith.constant dense<0.0> : {y}",
        f"%y = linalg.contract indexing_maps = [{maps}]",
        f"  ins(%x, %w : {x}, {w}) outs(%zeros : {y}) -> {y}",
    ]
    text = with_resource(function({"x": x}, body, {"y": y}), codes)
    bytecode = subprocess.check_output(["rocq-opt", "--emit-bytecode"], input=text.encode())
    values = np.arange(64, dtype="f2").reshape(2, 32)
    np.testing.assert_array_equal(
        rocq.compile(bytecode, "gfx950")(values), values.astype("f4") @ codes.T
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (returning("tensor<4xf32>"), "'blob', whose data the source does not hold"),
        (
            with_resource(returning("tensor<4xf32>"), np.ones(1, "f4")),
            "has 4 bytes, not 4 for each",
        ),
        (returning("tensor<4xf32>", "sparse<[[1]], [2.0]>"), "dense or dense_resource"),
    ],
)
def test_a_constant_that_cannot_be_read(text, message):
    with pytest.raises(rocq.CompileError, match=message) as error:
        rocq.compile(text, "gfx950")
    assert error.value.line == 2
