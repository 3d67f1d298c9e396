"""The FP8 projections and MLP of a Llama-style layer, with Q, K and V side by side.

Attention is not rocq's job, so the layer is two programs, and NumPy attends between them.
"""

import argparse
import dataclasses
from pathlib import Path

import ml_dtypes
import numpy as np

import rocq
from rocq._files import replacing

EPSILON = 1e-5
HEAD = 64
# Of the result's norm. Rounding to FP8 again magnifies the last bits of a sum.
TOLERANCE = 0.01


@dataclasses.dataclass(frozen=True)
class Sizes:
    tokens: int = 16
    hidden: int = 256
    keys: int = 64
    inner: int = 704

    def weights(self) -> dict[str, tuple[int, int]]:
        hidden, keys, inner = self.hidden, self.keys, self.inner
        attention = {"q": (hidden, hidden), "k": (keys, hidden), "v": (keys, hidden)}
        mlp = {"gate": (inner, hidden), "up": (inner, hidden), "down": (hidden, inner)}
        return attention | {"o": (hidden, hidden)} | mlp


def source(sizes: Sizes, sparse: bool = False) -> str:
    """A module with the entries `qkv` and `mlp`. With `sparse`, the weights are 2:4."""
    tokens, hidden, keys, inner = dataclasses.astuple(sizes)
    aliases = "\n".join(
        f"!w{name} = !rocq.tensor<{n}x{k}, fp8{', 2:4' if sparse else ''}>"
        for name, (n, k) in sizes.weights().items()
    )
    return f"""
{aliases}
!x = tensor<{tokens}x{hidden}xbf16>
!x8 = !rocq.tensor<{tokens}x{hidden}, fp8>
!kv = tensor<{tokens}x{keys}xbf16>
!inner = tensor<{tokens}x{inner}xf32>
!inner8 = !rocq.tensor<{tokens}x{inner}, fp8>
!gain = tensor<{hidden}xf32>
!sums = tensor<{tokens}xf32>
!normal = tensor<{tokens}x{hidden}xf32>
#each = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>

func.func private @rms_norm(%x: !x, %gain: !gain) -> !x8 {{
  %zeros = arith.constant dense<0.0> : !sums
  %width = arith.constant {hidden}.0 : f32
  %epsilon = arith.constant {EPSILON:.1e} : f32
  %sums = linalg.generic {{indexing_maps = [#each, #row],
                          iterator_types = ["parallel", "reduction"]}}
      ins(%x : !x) outs(%zeros : !sums) {{
  ^bb0(%value: bf16, %sum: f32):
    %wide = arith.extf %value : bf16 to f32
    %square = arith.mulf %wide, %wide : f32
    %next = arith.addf %sum, %square : f32
    linalg.yield %next : f32
  }} -> !sums
  %empty = tensor.empty() : !normal
  %normal = linalg.generic {{indexing_maps = [#each, #row, #column, #each],
                            iterator_types = ["parallel", "parallel"]}}
      ins(%x, %sums, %gain : !x, !sums, !gain) outs(%empty : !normal) {{
  ^bb0(%value: bf16, %sum: f32, %weight: f32, %_: f32):
    %mean = arith.divf %sum, %width : f32
    %padded = arith.addf %mean, %epsilon : f32
    %factor = math.rsqrt %padded : f32
    %wide = arith.extf %value : bf16 to f32
    %unit = arith.mulf %wide, %factor : f32
    %result = arith.mulf %unit, %weight : f32
    linalg.yield %result : f32
  }} -> !normal
  %q = rocq.quantize %normal : !normal -> !x8
  return %q : !x8
}}

func.func @qkv(%x: !x, %gain: !gain, %wq: !wq {{rocq.weight}}, %wk: !wk {{rocq.weight}},
               %wv: !wv {{rocq.weight}}) -> (!x, !kv, !kv) {{
  %h = call @rms_norm(%x, %gain) : (!x, !gain) -> !x8
  %q = rocq.matmul %h, %wq : !x8, !wq -> !x
  %k = rocq.matmul %h, %wk : !x8, !wk -> !kv
  %v = rocq.matmul %h, %wv : !x8, !wv -> !kv
  return %q, %k, %v : !x, !kv, !kv
}}

func.func @mlp(%x: !x, %attended: !x, %gain: !gain, %wo: !wo {{rocq.weight}},
               %wgate: !wgate {{rocq.weight}}, %wup: !wup {{rocq.weight}},
               %wdown: !wdown {{rocq.weight}}) -> !x {{
  %a = rocq.quantize %attended : !x -> !x8
  %o = rocq.matmul %a, %wo : !x8, !wo -> !x
  %residual = arith.addf %x, %o : !x

  %h = call @rms_norm(%residual, %gain) : (!x, !gain) -> !x8
  %gate = rocq.matmul %h, %wgate : !x8, !wgate -> !inner
  %up = rocq.matmul %h, %wup : !x8, !wup -> !inner
  %one = arith.constant dense<1.0> : !inner
  %negated = arith.negf %gate : !inner
  %exp = math.exp %negated : !inner
  %divisor = arith.addf %one, %exp : !inner
  %silu = arith.divf %gate, %divisor : !inner
  %inner = arith.mulf %silu, %up : !inner

  %i = rocq.quantize %inner : !inner -> !inner8
  %down = rocq.matmul %i, %wdown : !inner8, !wdown -> !x
  %y = arith.addf %residual, %down : !x
  return %y : !x
}}
"""


def to_bf16(x: np.ndarray) -> np.ndarray:
    return x.astype(ml_dtypes.bfloat16)


def attend(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Causal attention, with several query heads for each head of keys."""
    q, k, v = (x.astype(np.float32).reshape(len(x), -1, HEAD).swapaxes(0, 1) for x in (q, k, v))
    k, v = (np.repeat(x, len(q) // len(x), axis=0) for x in (k, v))
    scores = np.where(np.tri(q.shape[1]), q @ k.swapaxes(1, 2) / HEAD**0.5, -np.inf)
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    heads = shares / shares.sum(-1, keepdims=True) @ v
    return to_bf16(heads.swapaxes(0, 1).reshape(q.shape[1], -1))


def reference(x: np.ndarray, gain: np.ndarray, weights: dict[str, rocq.QTensor]) -> np.ndarray:
    """The same layer in NumPy."""

    def project(x: np.ndarray, name: str) -> np.ndarray:
        return rocq.quantize(x, "fp8").dequantize() @ weights[name].dequantize().T

    def rms_norm(x: np.ndarray) -> np.ndarray:
        x = x.astype(np.float32)
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON) * gain

    attended = attend(*(to_bf16(project(rms_norm(x), name)) for name in "qkv"))
    x = x + to_bf16(project(attended, "o"))
    gate, up = project(rms_norm(x), "gate"), project(rms_norm(x), "up")
    return x + to_bf16(project(gate / (1 + np.exp(-gate)) * up, "down"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="mi300a")
    parser.add_argument("--sparse", action="store_true", help="prune the weights to 2:4")
    parser.add_argument("--views", type=Path, help="a folder for Chrome traces and Graphviz graphs")
    options = parser.parse_args()

    sizes, random = Sizes(), np.random.default_rng(0)
    x = to_bf16(random.normal(size=(sizes.tokens, sizes.hidden)))
    gain = random.uniform(0.5, 1.5, sizes.hidden).astype(np.float32)
    weights = {}
    for name, (n, k) in sizes.weights().items():
        dense = rocq.quantize(random.normal(0, k**-0.5, (n, k)).astype(np.float32), "fp8")
        weights[name] = rocq.sparsify(dense) if options.sparse else dense

    text = source(sizes, options.sparse)
    qkv, mlp = (rocq.compile(text, options.target, entry=entry) for entry in ("qkv", "mlp"))
    for program in qkv, mlp:
        print(f"{program.plan['name']} for {program.plan['target']}, in modelled microseconds")
        for launch in program.plan["launches"]:
            start, end = launch["start"], launch["start"] + launch["microseconds"]
            print(f"  stream {launch['stream']}  {start:5.1f} to {end:5.1f}  {launch['kernel']}")
        if options.views:
            options.views.mkdir(parents=True, exist_ok=True)
            for suffix, view in (".json", program.chrome_trace()), (".dot", program.graphviz()):
                with replacing(options.views / (program.plan["name"] + suffix)) as draft:
                    draft.write_text(view)

    attended = attend(*qkv(x, gain, *(weights[name] for name in "qkv")))
    y = mlp(x, attended, gain, *(weights[name] for name in ("o", "gate", "up", "down")))
    expected = reference(x, gain, weights).astype(np.float32)
    error = np.linalg.norm(y.astype(np.float32) - expected) / np.linalg.norm(expected)
    print(f"ran on {mlp.device}; relative error against NumPy: {error:.1e}")
    if not error <= TOLERANCE:
        raise SystemExit(f"the error is above {TOLERANCE}")


if __name__ == "__main__":
    main()
