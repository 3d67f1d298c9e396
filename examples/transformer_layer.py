"""A whole Llama-style layer in FP8, as one program, with Q, K and V side by side on streams.

It takes a prompt in two chunks, so the second attends to keys that the first left in the cache.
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
PAGE = 16
PAGES = 4
# Of a result's norm. Attention rounds its weights to FP8, and elsewhere rounding to FP8 again
# magnifies the last bits of a sum.
TOLERANCES = {"attention": 0.04, "the rest": 0.01}
# The devices whose FP8 is the FNUZ kind.
FNUZ_TARGETS = ("gfx942", "mi30", "mi32")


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


def to_fp8_heads(name: str, tokens: int, columns: int, rotates: bool) -> str:
    """A function that parts a projection into heads, applies RoPE, and rounds to FP8."""
    shape = f"{tokens}x{columns // HEAD}x{HEAD}"
    rope = f"""
    %column = linalg.index 2 : index
    %half = arith.constant {HEAD // 2} : index
    %is_low = arith.cmpi ult, %column, %half : index
    %partner = arith.extf %other : bf16 to f32
    %negated = arith.negf %partner : f32
    %turned = arith.select %is_low, %negated, %partner : f32
    %along = arith.mulf %wide, %c : f32
    %across = arith.mulf %turned, %s : f32
    %rotated = arith.addf %along, %across : f32"""
    return f"""
func.func private @{name}(%x: tensor<{tokens}x{columns}xbf16>, %cos: !angles, %sin: !angles)
    -> tensor<{shape}x!fp8> {{
  %heads = tensor.expand_shape %x [[0], [1, 2]] output_shape [{shape.replace("x", ", ")}]
      : tensor<{tokens}x{columns}xbf16> into tensor<{shape}xbf16>
  %most = arith.constant 240.0 : f32
  %least = arith.constant -240.0 : f32
  %empty = tensor.empty() : tensor<{shape}x!fp8>
  %result = linalg.generic {{indexing_maps = [#own, #partner, #angle, #angle, #own],
                            iterator_types = ["parallel", "parallel", "parallel"]}}
      ins(%heads, %heads, %cos, %sin : tensor<{shape}xbf16>, tensor<{shape}xbf16>, !angles, !angles)
      outs(%empty : tensor<{shape}x!fp8>) {{
  ^bb0(%value: bf16, %other: bf16, %c: f32, %s: f32, %_: !fp8):
    %wide = arith.extf %value : bf16 to f32{rope if rotates else ""}
    %clamped = math.clampf {"%rotated" if rotates else "%wide"} to [%least, %most] : f32
    %rounded = arith.truncf %clamped : f32 to !fp8
    linalg.yield %rounded : !fp8
  }} -> tensor<{shape}x!fp8>
  return %result : tensor<{shape}x!fp8>
}}"""


def source(sizes: Sizes, sparse: bool = False, fnuz: bool = True) -> str:
    """A module with the entry `layer`, and its parts `qkv` and `mlp`."""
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
!fp8 = {"f8E4M3FNUZ" if fnuz else "f8E4M3FN"}
!queries = tensor<{tokens}x{hidden // HEAD}x{HEAD}x!fp8>
!new = tensor<{tokens}x{keys // HEAD}x{HEAD}x!fp8>
!cache = tensor<{PAGES}x{PAGE}x{keys // HEAD}x{HEAD}x!fp8>
!heads = tensor<{tokens}x{hidden // HEAD}x{HEAD}xbf16>
!angles = tensor<{tokens}x{HEAD // 2}xf32>
!slots = tensor<{tokens}xi32>
!table = tensor<1x2xi32>
!starts = tensor<2xi32>
!lengths = tensor<1xi32>
#own = affine_map<(t, h, d) -> (t, h, d)>
#partner = affine_map<(t, h, d) -> (t, h, (d + {HEAD // 2}) mod {HEAD})>
#angle = affine_map<(t, h, d) -> (t, d mod {HEAD // 2})>
#slot = affine_map<(t, h, d, slot) -> (slot floordiv {PAGE}, slot mod {PAGE}, h, d)>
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
{to_fp8_heads("queries", tokens, hidden, rotates=True)}
{to_fp8_heads("keys", tokens, keys, rotates=True)}
{to_fp8_heads("values", tokens, keys, rotates=False)}

func.func @layer(%x: !x, %keys: !cache {{rocq.tied = 2}}, %values: !cache {{rocq.tied = 3}},
                 %cos: !angles, %sin: !angles, %slots: !slots, %table: !table, %starts: !starts,
                 %lengths: !lengths, %gain: !gain, %wq: !wq {{rocq.weight}},
                 %wk: !wk {{rocq.weight}}, %wv: !wv {{rocq.weight}}, %wo: !wo {{rocq.weight}},
                 %wgate: !wgate {{rocq.weight}}, %wup: !wup {{rocq.weight}},
                 %wdown: !wdown {{rocq.weight}}) -> (!x, !x, !cache, !cache) {{
  %q, %k, %v = call @qkv(%x, %gain, %wq, %wk, %wv) : (!x, !gain, !wq, !wk, !wv) -> (!x, !kv, !kv)
  %q8 = call @queries(%q, %cos, %sin) : (!x, !angles, !angles) -> !queries
  %k8 = call @keys(%k, %cos, %sin) : (!kv, !angles, !angles) -> !new
  %v8 = call @values(%v, %cos, %sin) : (!kv, !angles, !angles) -> !new
  %caches:2 = rocq.scatter %k8, %v8 into %keys, %values at %slots skip by #slot
      : !new, !new into !cache, !cache at !slots
  %heads = rocq.paged_attention %q8, %caches#0, %caches#1
      pages(%table, %starts, %lengths : !table, !starts, !lengths)
      : !queries, !cache, !cache -> !heads
  %attended = tensor.collapse_shape %heads [[0], [1, 2]] : !heads into !x
  %y = call @mlp(%x, %attended, %gain, %wo, %wgate, %wup, %wdown)
      : (!x, !x, !gain, !wo, !wgate, !wup, !wdown) -> !x
  return %y, %attended, %caches#0, %caches#1 : !x, !x, !cache, !cache
}}
"""


def to_bf16(x: np.ndarray) -> np.ndarray:
    return x.astype(ml_dtypes.bfloat16)


@dataclasses.dataclass(frozen=True)
class Reference:
    """The same layer in NumPy, on the whole prompt."""

    gain: np.ndarray
    weights: dict[str, rocq.QTensor]

    def project(self, x: np.ndarray, name: str) -> np.ndarray:
        return rocq.quantize(x, "fp8").dequantize() @ self.weights[name].dequantize().T

    def rms_norm(self, x: np.ndarray) -> np.ndarray:
        x = x.astype(np.float32)
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON) * self.gain

    def attend(self, x: np.ndarray, angles: np.ndarray, fp8: type) -> np.ndarray:
        def heads(name: str) -> np.ndarray:
            rows = to_bf16(self.project(self.rms_norm(x), name)).astype(np.float32)
            low, high = np.split(rows.reshape(len(x), -1, HEAD).swapaxes(0, 1), 2, axis=-1)
            cos, sin = (1, 0) if name == "v" else (np.cos(angles), np.sin(angles))
            rotated = np.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)
            return rotated.astype(fp8).astype(np.float32)

        q, k, v = map(heads, "qkv")
        k, v = (np.repeat(each, len(q) // len(each), axis=0) for each in (k, v))
        scores = np.where(np.tri(len(x)), q @ k.swapaxes(1, 2) / HEAD**0.5, -np.inf)
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        return (shares / shares.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)

    def mlp(self, x: np.ndarray, attended: np.ndarray) -> np.ndarray:
        x = x + to_bf16(self.project(attended, "o"))
        gate, up = (self.project(self.rms_norm(x), name) for name in ("gate", "up"))
        return x + to_bf16(self.project(gate / (1 + np.exp(-gate)) * up, "down"))


def show(program: rocq.Program, views: Path | None) -> None:
    print(f"the launches for {program.plan['target']}, in modelled microseconds")
    for launch in program.plan["launches"]:
        start, end = launch["start"], launch["start"] + launch["microseconds"]
        print(f"  stream {launch['stream']}  {start:5.1f} to {end:5.1f}  {launch['kernel']}")
    if views:
        views.mkdir(parents=True, exist_ok=True)
        for suffix, view in (".json", program.chrome_trace()), (".dot", program.graphviz()):
            with replacing(views / f"layer{suffix}") as draft:
                draft.write_text(view)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="mi300a")
    parser.add_argument("--sparse", action="store_true", help="prune the weights to 2:4")
    parser.add_argument(
        "--views", type=Path, help="a folder for a Chrome trace and a Graphviz graph"
    )
    options = parser.parse_args()

    sizes, random = Sizes(), np.random.default_rng(0)
    x = to_bf16(random.normal(size=(2 * sizes.tokens, sizes.hidden)))
    gain = random.uniform(0.5, 1.5, sizes.hidden).astype(np.float32)
    weights = {}
    for name, (n, k) in sizes.weights().items():
        dense = rocq.quantize(random.normal(0, k**-0.5, (n, k)).astype(np.float32), "fp8")
        weights[name] = rocq.sparsify(dense) if options.sparse else dense

    fnuz = options.target.startswith(FNUZ_TARGETS)
    layer = rocq.compile(source(sizes, options.sparse, fnuz), options.target, entry="layer")
    show(layer, options.views)

    fp8 = ml_dtypes.float8_e4m3fnuz if fnuz else ml_dtypes.float8_e4m3fn
    caches = np.zeros((2, PAGES, PAGE, sizes.keys // HEAD, HEAD), fp8)
    table, positions = np.array([[3, 1]]), np.arange(len(x))
    slots = table[0, positions // PAGE] * PAGE + positions % PAGE
    angles = (positions[:, None] * 10000 ** -(np.arange(0, HEAD, 2) / HEAD)).astype(np.float32)
    chunks = []
    for new in np.split(positions, 2):
        rope = np.cos(angles[new]), np.sin(angles[new])
        pages = slots[new], table, [0, len(new)], [new[-1] + 1]
        chunks.append(layer(x[new], *caches, *rope, *pages, gain, *weights.values())[:2])
    y, attended = map(np.concatenate, zip(*chunks, strict=True))

    reference = Reference(gain, weights)
    for part, result, expected in [
        ("attention", attended, reference.attend(x, angles, fp8)),
        ("the rest", y, reference.mlp(x, attended).astype(np.float32)),
    ]:
        error = np.linalg.norm(result.astype(np.float32) - expected) / np.linalg.norm(expected)
        print(f"{part} ran on {layer.device}; relative error against NumPy: {error:.1e}")
        if not error <= TOLERANCES[part]:
            raise SystemExit(f"the error is above {TOLERANCES[part]}")


if __name__ == "__main__":
    main()
