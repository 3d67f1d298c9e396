"""rocq-iree, then the stock iree-compile, then what that compiled on the emulator."""

import subprocess

import numpy as np
import pytest
import reference
from linalg_products import ADD_PRODUCT, PRODUCTS, assert_close, maps, scaled_in_the_body

pytestmark = pytest.mark.flows

# IREE's own ops around an MXFP4 product of dynamic M, and a ReLU that joins its kernel.
LAYER = f"""util.func public @layer(%x: tensor<?x8x32xbf16>, %data: tensor<256x8x16xi8>,
    %bytes: tensor<256x8xi8>) -> tensor<?x256xf32> {{
  %w = iree_tensor_ext.bitcast %data : tensor<256x8x16xi8> -> tensor<256x8x32xf4E2M1FN>
  %scales = iree_tensor_ext.bitcast %bytes : tensor<256x8xi8> -> tensor<256x8xf8E8M0FNU>
  %first = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %first : tensor<?x8x32xbf16>
  %empty = tensor.empty(%m) : tensor<?x256xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x256xf32>) -> tensor<?x256xf32>
  %y = linalg.generic {maps("mnGK", "m, g, k", "n, g, k", "n, g", "m, n")}
      ins(%x, %w, %scales : tensor<?x8x32xbf16>, tensor<256x8x32xf4E2M1FN>, tensor<256x8xf8E8M0FNU>)
      outs(%zeros : tensor<?x256xf32>) {{
  ^bb0(%c: bf16, %d: f4E2M1FN, %scale: f8E8M0FNU, %sum: f32):
    %a = arith.extf %c : bf16 to f32
    %b = arith.scaling_extf %d, %scale : f4E2M1FN, f8E8M0FNU to f32
    {ADD_PRODUCT}
  }} -> tensor<?x256xf32>
  %relu = arith.maximumf %y, %zeros : tensor<?x256xf32>
  util.return %relu : tensor<?x256xf32>
}}"""


def rocq_iree(source, output, target="gfx950"):
    command = ["rocq-iree", "-", "--target", target, "-o", output]
    return subprocess.run(command, input=source, text=True, capture_output=True)


def test_a_layer_is_shared_between_rocq_and_iree(tmp_path):
    import iree_host

    done = rocq_iree(LAYER, tmp_path / "layer.mlirbc")
    assert "rocq multiplies tensor<?x256xbf16> by !rocq.tensor<256x256, mxfp4>" in done.stderr
    module = iree_host.Module((tmp_path / "layer.mlirbc").read_bytes(), "gfx950")

    rng = np.random.default_rng(0)
    data, scales = parts = reference.random_parts(rng, (256, 256), "mxfp4")
    variants = set()
    for rows in (3, 3000):
        x = rng.standard_normal((rows, 256)).astype(reference.BF16)
        y, ran = module.run(x.reshape(rows, 8, 32), data, scales)
        exact = x.astype(np.float64) @ reference.decode(parts, (256, 256), "mxfp4").T
        np.testing.assert_allclose(y, np.maximum(exact, 0), atol=1e-5 * exact.max())
        assert "matmul" in ran[-1]
        variants.add(tuple(ran))
    assert len(variants) == 2


@pytest.mark.parametrize(
    ("name", "chip"),
    [
        ("grouped int4", "gfx942"),
        ("float zero points", "gfx950"),
        ("vector", "gfx1201"),
        ("quant per tensor", "gfx950"),
    ],
)
def test_products_become_dispatches(name, chip):
    import iree_host

    import rocq.iree

    product = PRODUCTS[name](np.random.default_rng(0))
    rewritten = rocq.iree.rewrite(product.source, chip)
    (program,) = rewritten.programs
    module = iree_host.Module(str(rewritten.module).encode(), chip)
    assert program.hsaco in module.vmfb()
    y, ran = module.run(*product.arguments)
    assert_close(y, product)
    planned = [launch["kernel"] for launch in program.plan["launches"]]
    assert [kernel for kernel in ran if kernel in planned] == planned


def test_iree_refuses_operands_whose_batches_disagree():
    import iree_host

    import rocq.iree

    x, w, y = "tensor<?x4x64xf16>", "tensor<?x16x64xi8>", "tensor<?x4x16xf32>"
    scales = "tensor<?x16xf32>"
    source = f"""util.func public @f(%x: {x}, %w: {w}, %scales: {scales}) -> {y} {{
      %first = arith.constant 0 : index
      %zero = arith.constant 0.0 : f32
      %batch = tensor.dim %x, %first : {x}
      %empty = tensor.empty(%batch) : {y}
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : {y}) -> {y}
      %y = linalg.generic {maps("bmnK", "b, m, k", "b, n, k", "b, n", "b, m, n")}
          ins(%x, %w, %scales : {x}, {w}, {scales}) outs(%zeros : {y}) {{
      ^bb0(%c: f16, %d: i8, %scale: f32, %sum: f32):
        %a = arith.extf %c : f16 to f32
        %code = arith.sitofp %d : i8 to f32
        %b = arith.mulf %code, %scale : f32
        {ADD_PRODUCT}
      }} -> {y}
      util.return %y : {y}
    }}"""
    rewritten = rocq.iree.rewrite(source, "gfx942")
    module = iree_host.Module(str(rewritten.module).encode(), "gfx942")
    assert b"to suit the others" in module.vmfb()
    x, w = np.ones((3, 4, 64), np.float16), np.ones((3, 16, 64), np.int8)
    scales = np.full((3, 16), 2, np.float32)
    np.testing.assert_array_equal(module.run(x, w, scales)[0], np.full((3, 4, 16), 128))
    with pytest.raises(ValueError, match="its operand 1 to suit the others"):
        module.run(x, w[:2], scales)
    with pytest.raises(ValueError, match="its operand 2 to suit the others"):
        module.run(x, w, scales[:2])


def test_a_product_that_rocq_leaves_is_explained(tmp_path):
    source = LAYER.replace("bf16", "f32").replace(
        "arith.extf %c : f32 to f32", "arith.negf %c : f32"
    )
    done = rocq_iree(source, tmp_path / "out.mlir")
    assert done.returncode == 0
    assert "<stdin>:10:8: the contraction is not imported: the left operand" in done.stderr
    assert "--round-activations" in done.stderr
    assert "arith.scaling_extf" in (tmp_path / "out.mlir").read_text()
    assert "rocq" not in (tmp_path / "out.mlir").read_text()


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (LAYER[:300], "gfx950", ":4:"),
        (LAYER, "gfx90a", "gfx90a"),
        ("", "gfx90a", "gfx90a"),
        ("module {" * 100_000, "gfx950", "more than 256 deep"),
    ],
    ids=["cut off", "wrong chip", "wrong chip and no module", "deep"],
)
def test_a_failure_writes_nothing(source, target, message, tmp_path):
    done = rocq_iree(source, tmp_path / "out.mlir", target)
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("start", "size", "message"),
    [(LAYER.encode("utf-16"), None, "is UTF-16"), (b"", (32 << 30) + 1, "limit of 32768 MiB")],
    ids=["UTF-16", "too large"],
)
def test_a_file_is_refused_by_its_cause(start, size, message, tmp_path):
    with (tmp_path / "in.mlir").open("wb") as file:
        file.write(start)
        file.truncate(size)
    command = ["rocq-iree", "in.mlir", "--target", "gfx950", "-o", "out.mlir"]
    done = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)
    (tmp_path / "in.mlir").unlink()
    assert done.returncode == 1
    assert message in done.stderr
    assert not list(tmp_path.iterdir())


def test_products_of_equal_types_share_an_executable():
    import iree_host

    import rocq.iree

    rng = np.random.default_rng(0)
    names = ["grouped int4", "vector", "grouped int4", "plain batch"]
    functions = (PRODUCTS[name](rng).source.replace("@f", f"@f{n}") for n, name in enumerate(names))
    rewritten = rocq.iree.rewrite("\n".join(functions), "gfx942")
    assert "linalg.batch_matmul" in str(rewritten.module)
    vmfb = iree_host.compile(str(rewritten.module).encode(), "gfx942")
    assert [vmfb.count(program.hsaco) for program in rewritten.programs] == [1, 1]


def test_both_operands_in_mxfp4_with_dynamic_rows():
    import iree_host

    import rocq.iree

    product = scaled_in_the_body(np.random.default_rng(0), "mxfp4", "f4E2M1FN")
    # IREE takes no FP4 from its caller, so the bytes are cast inside.
    source = f"""{product.source.replace("func.func @f", "func.func private @f")}
      func.func @main(%x: tensor<?x4x16xi8>, %xs: tensor<?x4xi8>, %w: tensor<24x4x16xi8>,
          %ws: tensor<24x4xi8>) -> tensor<?x24xf32> {{
        %first = arith.constant 0 : index
        %m = tensor.dim %x, %first : tensor<?x4x16xi8>
        %a = flow.tensor.bitcast %x : tensor<?x4x16xi8>{{%m}} -> tensor<?x4x32xf4E2M1FN>{{%m}}
        %b = flow.tensor.bitcast %xs : tensor<?x4xi8>{{%m}} -> tensor<?x4xf8E8M0FNU>{{%m}}
        %c = flow.tensor.bitcast %w : tensor<24x4x16xi8> -> tensor<24x4x32xf4E2M1FN>
        %d = flow.tensor.bitcast %ws : tensor<24x4xi8> -> tensor<24x4xf8E8M0FNU>
        %y = call @f(%a, %b, %c, %d) : (tensor<?x4x32xf4E2M1FN>, tensor<?x4xf8E8M0FNU>,
          tensor<24x4x32xf4E2M1FN>, tensor<24x4xf8E8M0FNU>) -> tensor<?x24xf32>
        return %y : tensor<?x24xf32>
      }}""".replace("<5x", "<?x").replace(
        "%empty = tensor.empty()",
        """%first = arith.constant 0 : index
        %m = tensor.dim %xs, %first : tensor<?x4xf8E8M0FNU>
        %empty = tensor.empty(%m)""",
    )
    rewritten = rocq.iree.rewrite(source, "gfx950")
    assert "!rocq.tensor<?x128, mxfp4> by !rocq.tensor<24x128, mxfp4>" in rewritten.remarks[0]
    module = iree_host.Module(str(rewritten.module).encode(), "gfx950")
    assert_close(module.run(*product.arguments)[0], product)


@pytest.mark.parametrize(
    "name",
    [
        *("int8_per_row", "int8_stored_as_k_by_n", "fp8_per_tensor", "uint4_with_zero_points"),
        *("q4_1", "gptq_words", "w8a8_per_token", "fp8_with_a_static_scale"),
    ],
)
def test_an_export_of_iree_turbine(torch, name):
    import iree_host
    import turbine_layers

    import rocq.iree

    layer = getattr(turbine_layers, name)()
    inputs = {"prefill": torch.randn(2, 5, 256).half(), "decode": torch.randn(1, 256).half()}
    rewritten = rocq.iree.rewrite(turbine_layers.export(layer, **inputs), "gfx950")
    assert sum("rocq multiplies" in each for each in rewritten.remarks) == 2
    module = iree_host.Module(str(rewritten.module).encode(), "gfx950")
    assert module.first_kernels.count("pack_weights") == 1
    for entry, x in (inputs | {"prefill": torch.randn(2, 7, 256).half()}).items():
        y, ran = module.run(x.numpy(), entry=entry)
        expected = layer(x).numpy()
        np.testing.assert_allclose(y, expected, atol=3e-3 * abs(expected).max())
        # The quantize and the epilogue are rocq's too.
        assert not [each for each in ran if "dispatch" in each or each == "pack_weights"]


def test_f32_activations_are_rounded_only_if_asked(torch):
    import iree_host
    import turbine_layers

    import rocq.iree

    layer, x = turbine_layers.int8_per_row(), torch.randn(3, 256)
    source = turbine_layers.export(layer, main=x)
    [remark] = rocq.iree.rewrite(source, "gfx942", file="model.mlir").remarks
    assert remark.startswith("model.mlir:") and "--round-activations" in remark
    rewritten = rocq.iree.rewrite(source, "gfx942", round_activations="bf16")
    y, _ = iree_host.Module(str(rewritten.module).encode(), "gfx942").run(x.numpy(), entry="main")
    np.testing.assert_allclose(y, layer(x.bfloat16().float()), atol=1e-4)
