"""Quantized products as other front ends spell them in linalg, each with inputs and its answer.

Arguments of narrow elements are given as their bytes, which is how IREE and rocq both take them.
"""

from typing import NamedTuple

import numpy as np
import reference

M, N, K = 5, 24, 128
ADD_PRODUCT = "%p = arith.mulf %a, %b : f32\n%s = arith.addf %sum, %p : f32\nlinalg.yield %s : f32"


class Product(NamedTuple):
    source: str
    arguments: list
    answer: np.ndarray
    format: str


def maps(loops, *results):
    kinds = ", ".join('"reduction"' if loop in "GK" else '"parallel"' for loop in loops)
    each = (f"affine_map<({', '.join(loops.lower())}) -> ({result})>" for result in results)
    return f"{{indexing_maps = [{', '.join(each)}], iterator_types = [{kinds}]}}"


def zeros(type):
    return f"""%zero = arith.constant 0.0 : f32
      %empty = tensor.empty() : {type}
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : {type}) -> {type}"""


def activations(rng, dtype, rows=M):
    return rng.standard_normal((rows, K)).astype(dtype)


def scaled_in_the_body(rng, lhs="mxfp6_e2m3", element="f6E2M3FN"):
    """IREE's form of an MX product."""
    x, w = reference.random_parts(rng, (M, K), lhs), reference.random_parts(rng, (N, K), "mxfp4")
    types = [f"tensor<{M}x4x32x{element}>", f"tensor<{M}x4xf8E8M0FNU>"]
    types += [f"tensor<{N}x4x32xf4E2M1FN>", f"tensor<{N}x4xf8E8M0FNU>"]
    y = f"tensor<{M}x{N}xf32>"
    source = f"""func.func @f(%x: {types[0]}, %xs: {types[1]},
        %w: {types[2]}, %ws: {types[3]}) -> {y} {{
      {zeros(y)}
      %y = linalg.generic {maps("mnGK", "m, g, k", "m, g", "n, g, k", "n, g", "m, n")}
          ins(%x, %xs, %w, %ws : {", ".join(types)}) outs(%zeros : {y}) {{
      ^bb0(%c: {element}, %cs: f8E8M0FNU, %d: f4E2M1FN, %ds: f8E8M0FNU, %sum: f32):
        %a = arith.scaling_extf %c, %cs : {element}, f8E8M0FNU to f32
        %b = arith.scaling_extf %d, %ds : f4E2M1FN, f8E8M0FNU to f32
        {ADD_PRODUCT}
      }} -> {y}
      return %y : {y}
    }}"""
    answer = reference.decode(x, (M, K), lhs) @ reference.decode(w, (N, K), "mxfp4").T
    arguments = [x[0].reshape(M, 4, -1), x[1], w[0].reshape(N, 4, -1), w[1]]
    return Product(source, arguments, answer, "mxfp4")


def scaled_tensor(rng):
    """A broadcast and a whole-tensor op before a named product, with dynamic M and a residual."""
    x, w = activations(rng, reference.BF16), reference.random_parts(rng, (N, K), "mxfp4")
    residual = rng.standard_normal((M, N)).astype(np.float32)
    a, y, blocks = f"tensor<?x{K}xbf16>", f"tensor<?x{N}xf32>", f"tensor<{N}x4x32x"
    scales = f"tensor<{N}x4xf8E8M0FNU>"
    source = f"""func.func @f(%x: {a}, %w: {blocks}f4E2M1FN>, %ws: {scales}, %r: {y}) -> {y} {{
      %empty = tensor.empty() : {blocks}f8E8M0FNU>
      %all = linalg.broadcast ins(%ws : {scales}) outs(%empty : {blocks}f8E8M0FNU>) dimensions = [2]
      %d = arith.scaling_extf %w, %all : {blocks}f4E2M1FN>, {blocks}f8E8M0FNU> to {blocks}bf16>
      %flat = tensor.collapse_shape %d [[0], [1, 2]] : {blocks}bf16> into tensor<{N}x{K}xbf16>
      %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
          affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
          ins(%x, %flat : {a}, tensor<{N}x{K}xbf16>) outs(%r : {y}) -> {y}
      return %y : {y}
    }}"""
    answer = x.astype(np.float64) @ reference.decode(w, (N, K), "mxfp4").T + residual
    return Product(source, [x, w[0].reshape(N, 4, 16), w[1], residual], answer, "mxfp4")


def grouped_int4(rng, zero_point="i8", rows=M):
    """IREE's form of a grouped INT4 product; with no `rows`, of a vector."""
    x = activations(rng, np.float16, rows or 1)
    codes = rng.integers(0, 16, (N, 2, 64))
    scales = (2.0 ** rng.integers(-4, 0, (N, 2))).astype(np.float16)
    points = rng.integers(0, 16, (N, 2), np.uint8)
    centre = "%point = arith.uitofp %z : i8 to f16\n%centred = arith.subf %code, %point : f16"
    if zero_point == "f16":
        points = (points / 4 + 6).astype(np.float16)
        centre = "%centred = arith.subf %code, %z : f16"
    m, size = ("m, ", f"{rows}x") if rows else ("", "")
    a, y, w = f"tensor<{size}2x64xf16>", f"tensor<{size}{N}xf32>", f"tensor<{N}x2x64xf16>"
    types = [f"tensor<{N}x2x64xi4>", f"tensor<{N}x2xf16>", f"tensor<{N}x2x{zero_point}>"]
    source = f"""func.func @f(%x: {a}, %w: {types[0]}, %ws: {types[1]}, %wz: {types[2]}) -> {y} {{
      %into = tensor.empty() : {w}
      %d = linalg.generic {maps("ngk", "n, g, k", "n, g", "n, g", "n, g, k")}
          ins(%w, %ws, %wz : {", ".join(types)}) outs(%into : {w}) {{
      ^bb0(%c: i4, %scale: f16, %z: {zero_point}, %unused: f16):
        %wide = arith.extui %c : i4 to i32
        %code = arith.uitofp %wide : i32 to f16
        {centre}
        %value = arith.mulf %centred, %scale : f16
        linalg.yield %value : f16
      }} -> {w}
      {zeros(y)}
      %y = linalg.generic {maps(m[:1] + "nGK", m + "g, k", "n, g, k", m + "n")}
          ins(%x, %d : {a}, {w}) outs(%zeros : {y}) {{
      ^bb0(%c: f16, %e: f16, %sum: f32):
        %a = arith.extf %c : f16 to f32
        %b = arith.extf %e : f16 to f32
        {ADD_PRODUCT}
      }} -> {y}
      return %y : {y}
    }}"""
    weights = (codes - points[..., None].astype(np.float64)) * scales[..., None]
    answer = x.astype(np.float64) @ weights.reshape(N, K).T
    x = x.reshape(-1, 2, 64)
    arguments = [x if rows else x[0], reference.pack(codes, 4), scales, points]
    return Product(source, arguments, answer if rows else answer[0], "uint4_g64")


def quant_cast(rng, granularity):
    """quant.dcast of INT8 weights that are stored as [K, N]."""
    x, codes = activations(rng, np.float16), rng.integers(-127, 128, (K, N), np.int8)
    scales = 2.0 ** rng.integers(
        -8, -4, {"tensor": (1, 1), "axis": (1, N), "block": (4, N)}[granularity]
    )
    rows = ["{" + ", ".join(map(str, row)) + "}" for row in scales.tolist()]
    parameters, point, format = {
        "tensor": (f", {scales[0, 0]}:3", 3, "<int8, scale = f16, block = ?x?>"),
        "axis": (f":1, {rows[0]}", 0, "<int8, scale = f16, block = 1x?>"),
        "block": (f":{{0:32, 1:1}}, {{{', '.join(rows)}}}", 0, "<int8, scale = f16, block = 1x32>"),
    }[granularity]
    q = f"tensor<{K}x{N}x!quant.uniform<i8:f16{parameters}>>"
    a, y, w = f"tensor<{M}x{K}xf16>", f"tensor<{M}x{N}xf32>", f"tensor<{K}x{N}xf16>"
    argument, cast = f"%w: {q}", ""
    if granularity == "tensor":
        argument = f"%codes: tensor<{K}x{N}xi8>"
        cast = f"%w = quant.scast {argument} to {q}"
    source = f"""func.func @f(%x: {a}, {argument}) -> {y} {{
      {cast}
      %d = quant.dcast %w : {q} to {w}
      {zeros(y)}
      %y = linalg.matmul ins(%x, %d : {a}, {w}) outs(%zeros : {y}) -> {y}
      return %y : {y}
    }}"""
    weights = (codes - np.float64(point)) * scales.repeat(K // len(scales), 0)
    return Product(source, [x, codes], x.astype(np.float64) @ weights, format)


def plain_batch(rng):
    x = rng.standard_normal((3, M, K)).astype(np.float16)
    w = rng.standard_normal((3, K, N)).astype(np.float16)
    a, b, y = f"tensor<3x{M}x{K}xf16>", f"tensor<3x{K}x{N}xf16>", f"tensor<3x{M}x{N}xf32>"
    source = f"""func.func @f(%x: {a}, %w: {b}) -> {y} {{
      {zeros(y)}
      %y = linalg.batch_matmul ins(%x, %w : {a}, {b}) outs(%zeros : {y}) -> {y}
      return %y : {y}
    }}"""
    return Product(source, [x, w], x.astype(np.float64) @ w.astype(np.float64), f"3x{N}x{K}xf16")


PRODUCTS = {
    "scaled in the body": scaled_in_the_body,
    "scaled tensor": scaled_tensor,
    "grouped int4": grouped_int4,
    "float zero points": lambda rng: grouped_int4(rng, "f16"),
    "vector": lambda rng: grouped_int4(rng, rows=None),
    "quant per tensor": lambda rng: quant_cast(rng, "tensor"),
    "quant per axis": lambda rng: quant_cast(rng, "axis"),
    "quant per block": lambda rng: quant_cast(rng, "block"),
    "plain batch": plain_batch,
}


def assert_close(actual, product):
    tolerance = 1e-5 * np.abs(product.answer).max()
    np.testing.assert_allclose(actual, product.answer, rtol=0, atol=tolerance)
