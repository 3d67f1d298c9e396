"""rocq's ops under upstream's transform dialect."""

import subprocess

import numpy as np
import pytest

import rocq

LAYER = """
!a = !rocq.tensor<40x256, LHS>
!w = !rocq.tensor<256x256, RHS>
func.func @f(%x: tensor<40x256xf32>, %w: !w {rocq.weight}) -> tensor<40x256xf32> {
  %h = arith.addf %x, %x : tensor<40x256xf32>
  %a = rocq.quantize %h : tensor<40x256xf32> -> !a
  %y = rocq.matmul %a, %w : !a, !w -> tensor<40x256xf32>
  %z = linalg.abs ins(%y : tensor<40x256xf32>) outs(%x : tensor<40x256xf32>) -> tensor<40x256xf32>
  return %z : tensor<40x256xf32>
}"""
ROUND_TRIP = """
func.func @f(%x: tensor<32x256xf32>) -> tensor<32x256xf32> {
  %a = rocq.quantize %x : tensor<32x256xf32> -> !rocq.tensor<32x256, LHS>
  %y = rocq.dequantize %a : !rocq.tensor<32x256, LHS> -> tensor<32x256xf32>
  return %y : tensor<32x256xf32>
}"""
OP = "!transform.any_op"


def tile(sizes, kind="for"):
    loops = sum(size != 0 for size in sizes) if kind != "forall" else 1
    types = ", ".join([OP] * (1 + loops))
    op = "fuse" if kind == "fuse" else f"tile_using_{kind}"
    return f"%r:{1 + loops} = transform.structured.{op} %op tile_sizes {sizes} : ({OP})->({types})"


def transform(tmp_path, source, name, step):
    (tmp_path / "script.mlir").write_text(f"""module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @__transform_main(%root: {OP}) {{
        %op = transform.structured.match ops{{["{name}"]}} in %root : ({OP}) -> {OP}
        {step}
        transform.yield
      }}
    }}""")
    library = f"--transform-preload-library=transform-library-paths={tmp_path}/script.mlir"
    command = ["rocq-opt", library, "--transform-interpreter"]
    return subprocess.run(command, input=source, text=True, capture_output=True)


def assert_same(tmp_path, source, name, step, *arguments):
    done = transform(tmp_path, source, name, step)
    assert done.returncode == 0, done.stderr
    tiled, whole = (rocq.compile(each, "gfx950")(*arguments) for each in (done.stdout, source))
    np.testing.assert_allclose(tiled, whole, atol=1e-5 * abs(whole).max())
    return done.stdout[done.stdout.index("scf.for") :]


@pytest.mark.parametrize(
    ("lhs", "rhs", "name", "step"),
    [
        ("mxfp6_e2m3", "mxfp4", "rocq.matmul", tile([24, 128])),
        ("fp8_g128", "fp8_block128", "rocq.matmul", tile([20, 128], "forall")),
        ("fp8_tensor", "int8, 2:4", "rocq.matmul", tile([20, 0])),
        ("int8", "uint4_g32", "linalg.abs", tile([20, 128], "fuse")),
    ],
)
def test_a_tiled_layer_compiles_to_the_same_numbers(tmp_path, lhs, rhs, name, step):
    rng = np.random.default_rng(0)
    w = rocq.quantize(rng.standard_normal((256, 256)), rhs.removesuffix(", 2:4"))
    arguments = rng.standard_normal((40, 256), "f4"), rocq.sparsify(w) if "2:4" in rhs else w
    source = LAYER.replace("LHS", lhs).replace("RHS", rhs)
    loop = assert_same(tmp_path, source, name, step, *arguments)
    assert "rocq.matmul" in loop and ("rocq.quantize" in loop) == (lhs != "fp8_tensor")


@pytest.mark.parametrize("format", ["mxfp6_e3m2", "uint4_g128", "fp8", "nvfp4"])
def test_a_dequantize_is_tiled_along_its_columns(tmp_path, format):
    x = np.random.default_rng(0).standard_normal((32, 256), "f4")
    source = ROUND_TRIP.replace("LHS", format)
    assert "rocq.dequantize" in assert_same(tmp_path, source, "rocq.dequantize", tile([16, 128]), x)


@pytest.mark.parametrize(
    ("source", "name", "sizes", "message"),
    [
        (ROUND_TRIP, "rocq.dequantize", [0, 48], "would cut the blocks"),
        (ROUND_TRIP, "rocq.quantize", [16, 0], "tile the op that reads it"),
        (LAYER, "rocq.matmul", [0, 100], "N must stay static"),
    ],
    ids=["blocks", "quantize", "N"],
)
def test_a_tiling_that_cannot_be_is_refused(tmp_path, source, name, sizes, message):
    source = source.replace("LHS", "mxfp4").replace("RHS", "mxfp4")
    done = transform(tmp_path, source, name, tile(sizes))
    assert done.returncode == 1 and message in done.stderr
