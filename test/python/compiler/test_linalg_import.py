"""Products written in linalg become rocq.matmul, and keep their values."""

import mlir_runner
import numpy as np
import pytest
from linalg_products import ADD_PRODUCT, PRODUCTS, assert_close, maps

import rocq


@pytest.fixture(params=PRODUCTS)
def product(request):
    return PRODUCTS[request.param](np.random.default_rng(0))


def test_on_the_cpu(product):
    passes = ["--convert-linalg-to-rocq=pack-arguments"]
    assert_close(mlir_runner.run(product.source, *product.arguments, passes=passes)[0], product)


def test_on_the_emulator(product):
    lines = rocq.emit(product.source, "rocq", "gfx950").splitlines()
    (matmul,) = (line for line in lines if "rocq.matmul" in line)
    assert product.format in matmul
    program = rocq.compile(product.source, "gfx950", device="emulator")
    assert_close(program(*product.arguments), product)


def contract(loops, sizes, x, w, y, body, types, element="f32"):
    """`x` and `y` name their loops, and so does each of `w`. `types` are those of the inputs."""

    def spell(axes, element):
        return f"tensor<{''.join(f'{sizes[axis]}x' for axis in axes)}{element}>"

    inputs = [spell(*each) for each in zip([x, *w], types, strict=True)]
    names, result = [f"%in{n}" for n in range(len(inputs))], spell(y, element)
    indexing = maps(loops, *(", ".join(each) for each in (x, *w, y)))
    elements = ", ".join(f"%e{n}: {type}" for n, type in enumerate([*types, element]))
    arguments = ", ".join(map(": ".join, zip(names, inputs, strict=True)))
    return f"""func.func @f({arguments}) -> {result} {{
      %zeros = arith.constant dense<{"0.0" if element == "f32" else 0}> : {result}
      %y = linalg.generic {indexing} ins({", ".join(names)} : {", ".join(inputs)})
          outs(%zeros : {result}) {{
      ^bb0({elements}):
        {body.replace("%sum", f"%e{len(types)}")}
      }} -> {result}
      return %y : {result}
    }}"""


SIZES = {"b": 2, "c": 3, "u": 1, "m": 5, "h": 2, "n": 8, "g": 2, "k": 32}
SCALED = f"""%a = arith.extf %e0 : f16 to f32
    %code = arith.sitofp %e1 : i8 to f32
    %b = arith.mulf %code, %e2 : f32
    {ADD_PRODUCT}"""


@pytest.mark.parametrize(
    ("x", "codes", "scales", "y"),
    [
        ("bcmgk", "ngk", "ng", "bcmn"),
        ("gkm", "gkn", "gn", "nm"),
        ("bumgk", "hngk", "hn", "buhmn"),
        ("mgk", "hngk", "h", "mhn"),
        ("bcmgk", "cbngk", "n", "cbmn"),
        ("bgk", "bngk", "bng", "bn"),
        ("gk", "hngk", "g", "nh"),
        ("mgk", "gk", "g", "m"),
    ],
)
def test_any_axes_in_any_order(x, codes, scales, y):
    rng = np.random.default_rng(0)
    arrays = [
        rng.integers(-9, 9, [SIZES[axis] for axis in axes]).astype(type)
        for axes, type in [(x, "f2"), (codes, "i1"), (scales, "f4")]
    ]
    source = contract(y + "GK", SIZES, x, [codes, scales], y, SCALED, ["f16", "i8", "f32"])
    assert "rocq.matmul" in rocq.emit(source, "rocq", "gfx950")
    expected = np.einsum(f"{x},{codes},{scales}->{y}", *(each.astype(float) for each in arrays))
    np.testing.assert_array_equal(rocq.compile(source, "gfx950")(*arrays), expected)


@pytest.mark.parametrize("is_signed", [False, True])
def test_nibbles_that_are_packed_along_n(is_signed):
    rng = np.random.default_rng(0)
    x, codes = rng.integers(-9, 9, (5, 2, 32)).astype("f2"), rng.integers(0, 16, (2, 32, 8))
    scales = rng.integers(1, 9, (2, 8)).astype("f4")
    body = SCALED.replace("i8", "i4").replace("sitofp", "sitofp" if is_signed else "uitofp")
    source = contract("mnGK", SIZES, "mgk", ["gkn", "gn"], "mn", body, ["f16", "i4", "f32"])
    packed = (codes[..., ::2] | codes[..., 1::2] << 4).astype("u1")
    values = (codes ^ 8) - 8 if is_signed else codes
    expected = np.einsum("mgk,gkn,gn->mn", x.astype(float), values, scales)
    np.testing.assert_array_equal(rocq.compile(source, "gfx950")(x, packed, scales), expected)


def test_a_minimum_of_another_type_is_subtracted():
    rng = np.random.default_rng(0)
    x, codes = rng.integers(-9, 9, (5, 2, 32)).astype("f2"), rng.integers(0, 16, (8, 2, 32))
    scales, minimums = rng.integers(1, 9, (8, 2)).astype("f4"), rng.integers(9, size=8).astype("f2")
    body = SCALED.replace("sitofp %e1 : i8", "uitofp %e1 : i4").replace(
        "%b = arith.mulf %code, %e2 : f32",
        """%scaled = arith.mulf %code, %e2 : f32
        %least = arith.extf %e3 : f16 to f32
        %b = arith.subf %scaled, %least : f32""",
    )
    source = contract(
        "mnGK", SIZES, "mgk", ["ngk", "ng", "n"], "mn", body, ["f16", "i4", "f32", "f16"]
    )
    assert "minimums" in rocq.emit(source, "rocq", "gfx950")
    packed = (codes[..., ::2] | codes[..., 1::2] << 4).astype("u1")
    expected = np.einsum(
        "mgk,ngk->mn", x.astype(float), codes * scales[..., None] - minimums[:, None, None]
    )
    np.testing.assert_array_equal(
        rocq.compile(source, "gfx950")(x, packed, scales, minimums), expected
    )


@pytest.mark.parametrize("k", [1024, 2048])
def test_sums_of_i32_are_exact_or_get_a_remark(k):
    body = """%a = arith.extsi %e0 : i8 to i32
        %b = arith.extsi %e1 : i8 to i32
        %p = arith.muli %a, %b : i32
        %s = arith.addi %sum, %p : i32
        linalg.yield %s : i32"""
    source = contract("mnK", SIZES | {"k": k}, "mk", ["nk"], "mn", body, ["i8", "i8"], "i32")
    x, w = (np.random.default_rng(n).integers(110, 128, (n, k), np.int8) for n in (5, 8))
    program = rocq.compile(source, "gfx942")
    np.testing.assert_array_equal(program(x, w), x.astype(int) @ w.T)
    is_left = any("f32 would round its integer sums" in each for each in program.report["remarks"])
    assert is_left == (k == 2048) != ("v_mfma_i32" in str(program.report))


EXPORTED = """func.func @f(%x: tensor<?x8xf32>, %rows: tensor<?xi64>) -> tensor<?xf32> {
  %first = arith.constant 0 : index
  %none = arith.constant 0 : i64
  %least = arith.constant 0xFF800000 : f32
  %m = tensor.dim %x, %first : tensor<?x8xf32>
  %n = tensor.dim %rows, %first : tensor<?xi64>
  %wide = arith.index_cast %m : index to i64
  %count = arith.index_cast %n : index to i64
  %fits = arith.cmpi sle, %count, %wide : i64
  cf.assert %fits, "too many rows"
  %floats = tensor.empty(%m) : tensor<?xf32>
  %integers = tensor.empty(%m) : tensor<?xi64>
  %a = linalg.fill ins(%least : f32) outs(%floats : tensor<?xf32>) -> tensor<?xf32>
  %b = linalg.fill ins(%none : i64) outs(%integers : tensor<?xi64>) -> tensor<?xi64>
  %most:2 = linalg.generic MAXIMUM
      ins(%x : tensor<?x8xf32>) outs(%a, %b : tensor<?xf32>, tensor<?xi64>) {
  ^bb0(%v: f32, %best: f32, %at: i64):
    %column = linalg.index 1 : index
    %here = arith.index_cast %column : index to i64
    %larger = arith.maximumf %v, %best : f32
    %wins = arith.cmpf ogt, %v, %best : f32
    %place = arith.select %wins, %here, %at : i64
    linalg.yield %larger, %place : f32, i64
  } -> (tensor<?xf32>, tensor<?xi64>)
  %empty = tensor.empty(%n) : tensor<?xf32>
  %y = linalg.generic LOOKUP ins(%rows : tensor<?xi64>) outs(%empty : tensor<?xf32>) {
  ^bb0(%row: i64, %unused: f32):
    %index = arith.index_cast %row : i64 to index
    %below = arith.cmpi slt, %index, %m : index
    cf.assert %below, "index must be smaller than dim size"
    %above = arith.cmpi sge, %row, %none : i64
    cf.assert %above, "index must be larger or equal to 0"
    %value = tensor.extract %most#0[%index] : tensor<?xf32>
    linalg.yield %value : f32
  } -> tensor<?xf32>
  return %y : tensor<?xf32>
}""".replace("MAXIMUM", maps("mK", "m, k", "m", "m")).replace("LOOKUP", maps("m", "m", "m"))


def test_an_exporters_assertions_still_hold_and_its_unused_argmax_goes():
    program, x = rocq.compile(EXPORTED, "gfx950"), np.arange(24, dtype="f4").reshape(3, 8)
    np.testing.assert_array_equal(program(x, np.array([2, 0])), [23, 7])
    with pytest.raises(ValueError, match="too many rows"):
        program(x, np.zeros(4, int))
    with pytest.raises(ValueError, match=r"tensor\.extract"):
        program(x, np.array([3]))
    with pytest.raises(rocq.CompileError, match="it must compare sizes"):
        rocq.compile(EXPORTED.replace("sge, %row", "sgt, %row"), "gfx950")
