"""--convert-rocq-to-linalg under mlir-runner, against NumPy and against the emulator."""

import attention_reference
import mlir_runner
import numpy as np
import pytest
import reference
from gguf_files import random_weight

import rocq

FORMATS = [*reference.PRESETS, "<int3, scale = bf16, block = 16x16>"]


def awkward_values(shape):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape) * 2.0 ** rng.integers(-20, 12, (*shape[:-1], 1))
    x[0, 0] = 0
    x[0, 1] = 1e-40
    x[0, 2] = rng.integers(-12, 13, shape[-1]) / 2
    x[1, 3, 5], x[1, 4, 40] = np.nan, -np.inf
    return x.astype(np.float32)


def assert_same(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(a.astype(np.float64), b.astype(np.float64), strict=True)


@pytest.mark.parametrize("format", FORMATS)
def test_conversions_give_the_bytes_of_numpy(format):
    x = awkward_values((2, 18, 131))
    plain = "tensor<2x?x131xf32>"
    dense, sparse = (f"!rocq.tensor<2x?x131, {format}{suffix}>" for suffix in ("", ", 2:4"))
    parts = reference.encode(x, format)
    pruned = reference.sparsify(parts, x.shape, format)
    values = reference.decode(pruned, x.shape, format, sparse=True).astype(np.float32)
    results = mlir_runner.run(
        f"""func.func @f(%x: {plain}) -> ({dense}, {sparse}, {plain}) {{
          %q = rocq.quantize %x : {plain} -> {dense}
          %s = rocq.sparsify %q : {dense} -> {sparse}
          %y = rocq.dequantize %s : {sparse} -> {plain}
          return %q, %s, %y : {dense}, {sparse}, {plain}
        }}""",
        x,
    )
    assert_same(results, [*parts, *pruned, values])


@pytest.mark.parametrize("format", FORMATS)
def test_quantizes_every_bf16(format):
    x = np.arange(2**16, dtype=np.uint16).view(reference.BF16).reshape(512, 1, 128)
    plain, dense = "tensor<512x1x128xbf16>", f"!rocq.tensor<512x1x128, {format}>"
    source = f"""func.func @f(%x: {plain}) -> {dense} {{
      %q = rocq.quantize %x : {plain} -> {dense}
      return %q : {dense}
    }}"""
    both = mlir_runner.run(source, x), reference.encode(x, format)
    # An unscaled format may keep the payload of a NaN.
    np.testing.assert_array_equal(*(reference.decode(parts, x.shape, format) for parts in both))


@pytest.mark.parametrize("rule", ["floor", "ceil", "rceil"])
def test_scale_rules(rule):
    x = awkward_values((2, 5, 64)).astype(reference.BF16)
    source = f"""func.func @f(%x: tensor<2x5x64xbf16>) -> !rocq.tensor<2x5x64, mxfp4> {{
      %q = rocq.quantize %x rule = {rule} : tensor<2x5x64xbf16> -> !rocq.tensor<2x5x64, mxfp4>
      return %q : !rocq.tensor<2x5x64, mxfp4>
    }}"""
    assert_same(mlir_runner.run(source, x), reference.encode(x, "mxfp4", rule))


def test_a_mask_chooses_what_is_kept():
    rng = np.random.default_rng(1)
    parts = reference.random_parts(rng, (3, 38), "uint4_g32")
    mask = rng.permuted(np.tile([1, 1, 0, 0], (3, 10, 1)), axis=-1).reshape(3, 40)[:, :38]
    mask = (mask * rng.integers(0, 3, mask.shape)).astype(np.uint8)
    dense, sparse = "!rocq.tensor<3x38, uint4_g32>", "!rocq.tensor<3x38, uint4_g32, 2:4>"
    source = f"""func.func @f(%q: {dense}, %mask: tensor<3x38xi8>) -> {sparse} {{
      %s = rocq.sparsify %q mask(%mask : tensor<3x38xi8>) : {dense} -> {sparse}
      return %s : {sparse}
    }}"""
    expected = reference.sparsify(parts, (3, 38), "uint4_g32", mask)
    assert_same(mlir_runner.run(source, *parts, mask), expected)


def layer(activations, weights, dtype, rows="?"):
    x, y = f"tensor<{rows}x200x{dtype}>", f"tensor<{rows}x20xf32>"
    q = f"!rocq.tensor<{rows}x200, {activations}>" if activations else x
    return f"""func.func @layer(%x: {x}, %w: {weights} {{rocq.weight}}, %residual: {y}) -> {y} {{
      {f"%q = rocq.quantize %x : {x} -> {q}" if activations else ""}
      %p = rocq.matmul {"%q" if activations else "%x"}, %w : {q}, {weights} -> {y}
      %y = arith.addf %p, %residual : {y}
      return %y : {y}
    }}"""


@pytest.mark.parametrize(
    ("target", "dtype", "activations", "weights", "sparse"),
    [
        ("gfx950", "bf16", "mxfp6_e2m3", "mxfp4", False),
        ("gfx942", "bf16", "fp8", "fp8", True),
        ("gfx942", "f16", None, "uint4_g64", False),
        ("gfx1201", "bf16", None, "nvfp4", False),
    ],
)
def test_a_layer_agrees_with_the_emulator(target, dtype, activations, weights, sparse):
    rng = np.random.default_rng(2)
    x = rng.standard_normal((7, 200)).astype(mlir_runner.DTYPES[dtype])
    residual = rng.standard_normal((7, 20)).astype(np.float32)
    parts = reference.random_parts(rng, (20, 200), weights, sparse)
    w = rocq.QTensor.from_parts(weights, (20, 200), parts, sparse)
    source = layer(activations, w.type, dtype)

    (expected,) = mlir_runner.run(source, x, *parts, residual)
    actual = rocq.compile(source, target, device="emulator")(x, w, residual)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def test_no_rows():
    parts = reference.random_parts(np.random.default_rng(3), (20, 200), "fp8")
    source = layer("fp8", "!rocq.tensor<20x200, fp8>", "f32")
    x, residual = np.zeros((0, 200), np.float32), np.zeros((0, 20), np.float32)
    assert mlir_runner.run(source, x, *parts, residual)[0].shape == (0, 20)


def test_batched_and_grouped_products():
    rng = np.random.default_rng(4)
    x = rng.standard_normal((4, 3, 40)).astype(reference.BF16)
    parts = reference.random_parts(rng, (4, 5, 40), "mxfp4")
    w, exact = reference.decode(parts, (4, 5, 40), "mxfp4"), x.astype(np.float64)
    batched, grouped = mlir_runner.run(
        """!w = !rocq.tensor<4x5x40, mxfp4>
        func.func @f(%x: tensor<4x3x40xbf16>, %w: !w, %counts: tensor<4xi32>)
            -> (tensor<4x3x5xf32>, tensor<12x5xf32>) {
          %y = rocq.matmul %x, %w : tensor<4x3x40xbf16>, !w -> tensor<4x3x5xf32>
          %rows = tensor.collapse_shape %x [[0, 1], [2]]
            : tensor<4x3x40xbf16> into tensor<12x40xbf16>
          %z = rocq.grouped_matmul %rows, %w, %counts
            : tensor<12x40xbf16>, !w, tensor<4xi32> -> tensor<12x5xf32>
          return %y, %z : tensor<4x3x5xf32>, tensor<12x5xf32>
        }""",
        x,
        *parts,
        np.array([2, 0, 0, 8], np.int32),
    )
    np.testing.assert_allclose(batched, exact @ w.transpose(0, 2, 1), rtol=1e-6)
    rows = exact.reshape(12, 40)
    expected = np.concatenate([rows[:2] @ w[0].T, rows[2:10] @ w[3].T, np.zeros((2, 5))])
    np.testing.assert_allclose(grouped, expected, rtol=1e-6)


SPARSE = "!rocq.tensor<1x4, f16, 2:4>"
COUNTED = """%x = arith.constant dense<1.0> : tensor<3x4xf16>
  %w = arith.constant dense<1.0> : tensor<2x1x4xf16>
  %y = rocq.grouped_matmul %x, %w, %a
    : tensor<3x4xf16>, tensor<2x1x4xf16>, tensor<2xi32> -> tensor<3x1xf16>"""
MASKED = f"""%w = arith.constant dense<1.0> : tensor<1x4xf16>
  %s = rocq.sparsify %w mask(%a : tensor<1x4xi8>) : tensor<1x4xf16> -> {SPARSE}
  %y = rocq.dequantize %s : {SPARSE} -> tensor<1x4xf16>"""
ASSEMBLED = f"""%data = arith.constant dense<60> : tensor<1x4xi8>
  %s = rocq.assemble %data, %a : tensor<1x4xi8>, tensor<1x1xi8> -> {SPARSE}
  %y = rocq.dequantize %s : {SPARSE} -> tensor<1x4xf16>"""


@pytest.mark.parametrize(
    ("body", "type", "result", "good", "bad"),
    [
        (COUNTED, "2xi32", "3x1", np.int32([1, 2]), np.int32([2, 2])),
        (COUNTED, "2xi32", "3x1", np.int32([0, 1]), np.int32([-1, 1])),
        (MASKED, "1x4xi8", "1x4", np.uint8([[1, 0, 2, 0]]), np.uint8([[1, 0, 2, 1]])),
        (ASSEMBLED, "1x1xi8", "1x4", np.uint8([[0x0E]]), np.uint8([[0x0B]])),
    ],
    ids=["too many rows", "a negative count", "a mask", "indices"],
)
def test_wrong_data_stops_the_program(body, type, result, good, bad):
    y = f"tensor<{result}xf16>"
    source = f"func.func @f(%a: tensor<{type}>) -> {y} {{ {body}\n return %y : {y} }}"
    assert mlir_runner.run(source, good)[0].any()
    # The runner prints a stack dump when an assertion aborts it.
    with pytest.raises(AssertionError, match="Stack dump"):
        mlir_runner.run(source, bad)


@pytest.mark.parametrize(
    ("element", "spelling", "options", "queries", "keys"),
    [
        ("f16", "", {}, 5, 9),
        ("f16", "", {}, 3, 0),
        ("bf16", "causal", {"causal": True}, 5, 9),
        ("f16", "window = 3 softcap = 1.5", {"window": 3, "softcap": 1.5}, 4, 9),
        ("f16", "causal scale = -30.0", {"causal": True, "scale": -30}, 9, 5),
    ],
)
def test_attention(element, spelling, options, queries, keys):
    heads = (element, 6, 2, 24, 7)
    operands = attention_reference.operands(*heads, 2, queries, keys)
    [result] = mlir_runner.run(attention_reference.source(*heads, spelling), *operands)
    attention_reference.assert_matches(result, *operands, **options)


def test_a_paged_cache():
    source = """
    !q = tensor<?x4x8xf16>
    !new = tensor<?x2x8xf16>
    !cache = tensor<?x4x2x8xf16>
    !list = tensor<?xi32>
    func.func @f(%q: !q, %k: !cache, %v: !cache, %table: tensor<?x?xi32>, %starts: !list,
                 %lengths: !list, %new: !new, %slots: !list) -> !q {
      %keys = rocq.scatter %new into %k at %slots skip
          by affine_map<(t, h, d, s) -> (s floordiv 4, s mod 4, h, d)> : !new into !cache at !list
      %o = rocq.paged_attention %q, %keys, %v
          pages(%table, %starts, %lengths : tensor<?x?xi32>, !list, !list)
          : !q, !cache, !cache -> !q
      return %o : !q
    }"""
    batch = attention_reference.Batch([(1, 9), (0, 0), (3, 5)], (4, 2, 8, 8), 4, "f16", "f16")
    slots, new = np.int32([batch.slots[0][8], -1]), np.ones((2, 2, 8), np.float16)
    [result] = mlir_runner.run(source, *batch.arguments, new, slots)
    batch.k.reshape(-1, 2, 8)[slots[0]] = 1
    batch.assert_matches(result)


@pytest.mark.parametrize("format", rocq.READ_ONLY_FORMATS)
def test_read_only_formats(format):
    w, values = random_weight(np.random.default_rng(0), format, (2, 3, 512))
    source = f"""func.func @f(%w: {w.type}) -> tensor<2x3x512xf32> {{
      %y = rocq.dequantize %w : {w.type} -> tensor<2x3x512xf32>
      return %y : tensor<2x3x512xf32>
    }}"""
    assert_same(mlir_runner.run(source, *w.parts), [values])


def test_a_rotation_a_static_scale_and_an_embedding_agree_with_their_kernels():
    rng = np.random.default_rng(0)
    table = random_weight(rng, "q4_k", (9, 256))[0]
    rows, q = "tensor<3x256xf32>", "!rocq.tensor<3x256, fp8_tensor>"
    source = f"""func.func @f(%t: {table.type}, %ids: tensor<3xi32>, %s: tensor<1xf32>)
        -> ({rows}, {q}) {{
      %x = rocq.gather_rows %t[%ids] : {table.type}, tensor<3xi32> -> {rows}
      %h = rocq.hadamard %x block 64 : {rows}
      %q = rocq.quantize %x scale(%s : tensor<1xf32>) : {rows} -> {q}
      return %h, %q : {rows}, {q}
    }}"""
    others = np.int32([8, 0, 8]), np.float32([0.003])
    rotated, quantized = rocq.compile(source, "gfx950").emulate(table, *others).outputs
    expected, *parts = mlir_runner.run(source, *table.parts, *others)
    np.testing.assert_allclose(rotated, expected, atol=1e-5)
    assert_same(parts, quantized.parts)
