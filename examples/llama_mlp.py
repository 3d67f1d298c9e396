"""A Llama MLP block with MXFP4 weights and MXFP6 activations, in three launches.

The program is written op by op. The compiler makes one kernel of the norm and its quantize, one of
the gate and up matmuls, SiLU and the next quantize, and one of the down matmul and the residual.
"""

import argparse

import ml_dtypes
import numpy as np

import rocq

BF16 = ml_dtypes.bfloat16
# Of the result's norm. Rounding to FP6 again magnifies the last bits of a sum.
TOLERANCE = 0.005


def source(tokens: int, hidden: int, inner: int) -> str:
    return f"""
!x = tensor<{tokens}x{hidden}xbf16>
!wide = tensor<{tokens}x{hidden}xf32>
!row = tensor<{tokens}xf32>
!gain = tensor<{hidden}xbf16>
!inner = tensor<{tokens}x{inner}xf32>
!x6 = !rocq.tensor<{tokens}x{hidden}, mxfp6_e2m3>
!inner6 = !rocq.tensor<{tokens}x{inner}, mxfp6_e2m3>
!up = !rocq.tensor<{inner}x{hidden}, mxfp4>
!down = !rocq.tensor<{hidden}x{inner}, mxfp4>
#each = affine_map<(m, k) -> (m, k)>
#row = affine_map<(m, k) -> (m)>
#column = affine_map<(m, k) -> (k)>

func.func @mlp(%x: !x, %gain: !gain, %w_gate: !up {{rocq.weight}}, %w_up: !up {{rocq.weight}},
               %w_down: !down {{rocq.weight}}) -> !x {{
  %wide = arith.extf %x : !x to !wide
  %squares = arith.mulf %wide, %wide : !wide
  %zeros = arith.constant dense<0.0> : !row
  %sums = linalg.reduce {{ arith.addf }} ins(%squares : !wide) outs(%zeros : !row) dimensions = [1]
  %normal = linalg.generic {{indexing_maps = [#row, #column, #each],
                            iterator_types = ["parallel", "parallel"]}}
      ins(%sums, %gain : !row, !gain) outs(%wide : !wide) {{
  ^bb0(%sum: f32, %narrow_gain: bf16, %value: f32):
    %count = arith.constant {hidden}.0 : f32
    %epsilon = arith.constant 1.0e-5 : f32
    %mean = arith.divf %sum, %count : f32
    %padded = arith.addf %mean, %epsilon : f32
    %scale = math.rsqrt %padded : f32
    %scaled = arith.mulf %value, %scale : f32
    %wide_gain = arith.extf %narrow_gain : bf16 to f32
    %result = arith.mulf %scaled, %wide_gain : f32
    linalg.yield %result : f32
  }} -> !wide
  %q = rocq.quantize %normal : !wide -> !x6

  %gate = rocq.matmul %q, %w_gate : !x6, !up -> !inner
  %up = rocq.matmul %q, %w_up : !x6, !up -> !inner
  %ones = arith.constant dense<1.0> : !inner
  %negated = arith.negf %gate : !inner
  %power = math.exp %negated : !inner
  %divisor = arith.addf %power, %ones : !inner
  %silu = arith.divf %gate, %divisor : !inner
  %gated = arith.mulf %silu, %up : !inner
  %r = rocq.quantize %gated : !inner -> !inner6

  %down = rocq.matmul %r, %w_down : !inner6, !down -> !x
  %y = arith.addf %down, %x : !x
  return %y : !x
}}
"""


def on_the_host(x: np.ndarray, gain: np.ndarray, *weights: rocq.QTensor) -> np.ndarray:
    def to_fp6(values: np.ndarray) -> np.ndarray:
        return rocq.quantize(values, "mxfp6_e2m3").dequantize()

    w_gate, w_up, w_down = (weight.dequantize() for weight in weights)
    x, gain = x.astype(np.float32), gain.astype(np.float32)
    q = to_fp6(x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + 1e-5) * gain)
    gate, up = q @ w_gate.T, q @ w_up.T
    return x + to_fp6(gate / (1 + np.exp(-gate)) * up) @ w_down.T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="mi355x")
    parser.add_argument("--tokens", type=int, default=512)
    options = parser.parse_args()

    launches = rocq.compile(source(options.tokens, 4096, 14336), options.target).plan["launches"]
    print(f"Llama-3.1-8B at {options.tokens} tokens: {len(launches)} launches")
    for launch in launches:
        print(f"  {launch['kernel']}: {launch['microseconds']:.1f} microseconds, modelled")

    # Narrow enough for the emulator.
    hidden, inner = 128, 384
    random = np.random.default_rng(0)
    x = random.normal(size=(options.tokens, hidden)).astype(BF16)
    gain = random.uniform(0.5, 1.5, hidden).astype(BF16)
    weights = [
        rocq.quantize(random.normal(size=shape) / shape[1] ** 0.5, "mxfp4")
        for shape in [(inner, hidden), (inner, hidden), (hidden, inner)]
    ]
    program = rocq.compile(source(options.tokens, hidden, inner), options.target)
    y, expected = program(x, gain, *weights).astype(np.float32), on_the_host(x, gain, *weights)
    error = np.linalg.norm(y - expected) / np.linalg.norm(expected)
    print(f"a block of {hidden} x {inner} on {program.device}: {error:.1e} from NumPy")
    if not error < TOLERANCE:
        raise SystemExit(f"the error is not below {TOLERANCE}")


if __name__ == "__main__":
    main()
