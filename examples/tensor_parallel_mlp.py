"""A Llama MLP with MXFP4 weights, split over 2, 4 and 8 ranks and checked against one device.

Each rank holds some rows of the gate and up weights and the matching columns of the down weights,
so its matmul is a partial sum. One kernel then all-reduces these, adds the residual, applies
RMSNorm and quantizes for the next layer.
"""

import argparse
import sys

import ml_dtypes
import numpy as np

import rocq

BLOCK = 32
BF16_ROUNDING = 2.0**-8


def source(hidden: int, inner: int, ranks: int, codec: str) -> str:
    """One rank's program. It returns its partial sum only so that the bound can be worked out."""
    inner //= ranks
    x, x32 = f"tensor<?x{hidden}xbf16>", f"tensor<?x{hidden}xf32>"
    h, h32 = f"tensor<?x{inner}xbf16>", f"tensor<?x{inner}xf32>"
    wide, narrow = (f"!rocq.tensor<{a}x{b}, mxfp4>" for a, b in [(inner, hidden), (hidden, inner)])
    q = f"!rocq.tensor<?x{hidden}, mxfp8_e4m3>"
    reduce = f"%sum = rocq.all_reduce %partial ranks = {ranks} codec = {codec} : {x}"
    return f"""
#all = affine_map<(m, n) -> (m, n)>
#row = affine_map<(m, n) -> (m)>
#column = affine_map<(m, n) -> (n)>
func.func @mlp(%x: {x}, %residual: {x}, %gate: {wide} {{rocq.weight}}, %up: {wide} {{rocq.weight}},
               %down: {narrow} {{rocq.weight}}, %gamma: tensor<{hidden}xf32> {{rocq.weight}})
    -> ({x}, {q}, {x}) {{
  %g = rocq.matmul %x, %gate : {x}, {wide} -> {h32}
  %u = rocq.matmul %x, %up : {x}, {wide} -> {h32}
  %minus = arith.negf %g : {h32}
  %e = math.exp %minus : {h32}
  %one = arith.constant 1.0 : f32
  %gated = linalg.map ins(%g, %e, %u : {h32}, {h32}, {h32}) outs(%g : {h32})
      (%a: f32, %b: f32, %c: f32, %unused: f32) {{
    %d = arith.addf %one, %b : f32
    %silu = arith.divf %a, %d : f32
    %product = arith.mulf %silu, %c : f32
    linalg.yield %product : f32
  }}
  %h = arith.truncf %gated : {h32} to {h}
  %partial = rocq.matmul %h, %down : {h}, {narrow} -> {x}

  {reduce if ranks > 1 else ""}
  %stream = arith.addf {"%sum" if ranks > 1 else "%partial"}, %residual : {x}
  %s = arith.extf %stream : {x} to {x32}
  %c0 = arith.constant 0 : index
  %tokens = tensor.dim %x, %c0 : {x}
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%tokens] : tensor<?xf32>
  %squares = linalg.generic {{indexing_maps = [#all, #row],
                             iterator_types = ["parallel", "reduction"]}}
      ins(%s : {x32}) outs(%zeros : tensor<?xf32>) {{
  ^bb0(%a: f32, %total: f32):
    %square = arith.mulf %a, %a : f32
    %next = arith.addf %total, %square : f32
    linalg.yield %next : f32
  }} -> tensor<?xf32>
  %count = arith.constant {hidden}.0 : f32
  %epsilon = arith.constant 1.0e-5 : f32
  %normed = linalg.generic {{indexing_maps = [#all, #row, #column, #all],
                            iterator_types = ["parallel", "parallel"]}}
      ins(%s, %squares, %gamma : {x32}, tensor<?xf32>, tensor<{hidden}xf32>) outs(%s : {x32}) {{
  ^bb0(%a: f32, %total: f32, %weight: f32, %unused: f32):
    %mean = arith.divf %total, %count : f32
    %safe = arith.addf %mean, %epsilon : f32
    %inverse = math.rsqrt %safe : f32
    %unit = arith.mulf %a, %inverse : f32
    %scaled = arith.mulf %unit, %weight : f32
    linalg.yield %scaled : f32
  }} -> {x32}
  %q = rocq.quantize %normed : {x32} -> {q}
  return %stream, %q, %partial : {x}, {q}, {x}
}}"""


def find_bound(partials: np.ndarray, stream: np.ndarray, codec_bound: float) -> np.ndarray:
    """The codec's bound, and the roundings to bf16 of the partial sums, sums and streams."""
    blocks = np.abs(partials).reshape(len(partials), -1, BLOCK)
    magnitudes = blocks.max(axis=2).sum(axis=0).repeat(BLOCK).reshape(stream.shape)
    relative = codec_bound + 3 * BF16_ROUNDING * (1 + codec_bound)
    return relative * magnitudes + 2 * BF16_ROUNDING * np.abs(stream)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="gfx950")
    parser.add_argument("--codec", default="int6")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4, 8], choices=[2, 4, 8])
    options = parser.parse_args()
    tokens, hidden, inner = 8, 256, 1024

    rng = np.random.default_rng(0)
    x, residual = rng.standard_normal((2, tokens, hidden)).astype(ml_dtypes.bfloat16)
    gate, up = rng.standard_normal((2, inner, hidden), np.float32) / hidden**0.5
    down = rng.standard_normal((hidden, inner), np.float32) / inner**0.5
    gamma = rng.uniform(0.5, 1.5, hidden).astype(np.float32)

    single = rocq.compile(source(hidden, inner, 1, "none"), options.target)
    weights = (rocq.quantize(weight, "mxfp4") for weight in (gate, up, down))
    expected = single(x, residual, *weights, gamma)[0].astype(np.float64)
    print(f"device: {single.device}")

    matches = True
    for ranks in options.ranks:
        try:
            program = rocq.compile(source(hidden, inner, ranks, options.codec), options.target)
        except rocq.CompileError as refusal:
            parser.error(str(refusal))
        shards = (
            [rocq.quantize(shard, "mxfp4") for shard in np.split(weight, ranks, axis)]
            for weight, axis in [(gate, 0), (up, 0), (down, 1)]
        )
        streams, _, partials = program([x] * ranks, [residual] * ranks, *shards, [gamma] * ranks)
        codec_bound = max(kernel.get("error_bound", 0) for kernel in program.report["kernels"])
        bound = find_bound(partials.astype(np.float64), expected, codec_bound)
        error = np.abs(streams.astype(np.float64) - expected)
        agree = all(stream.tobytes() == streams[0].tobytes() for stream in streams)
        matches &= agree and bool((error <= bound).all())
        print(
            f"{ranks} ranks, {options.codec}: largest error {error.max():.4f}, "
            f"{(error / bound).max():.0%} of the bound; ranks {'agree' if agree else 'differ'}"
        )
    return 0 if matches else 1


if __name__ == "__main__":
    sys.exit(main())
