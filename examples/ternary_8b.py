"""Ternary Q2_0 weights on RDNA4, with the layer shapes of an 8B model, at 512 tokens and at 1.

With f16 activations the weights are decoded to f16 for WMMA. If the program quantizes its
activations to int8, they go to the int8 WMMA. Every layer is compiled, and the smallest is run.
"""

import argparse
import itertools

import numpy as np

import rocq

# N and K, as Qwen3-8B has them.
LAYERS = {
    "k, v": (1024, 4096),
    "q, o": (4096, 4096),
    "gate, up": (12288, 4096),
    "down": (4096, 12288),
}
# Of the largest result, which is rounded to f16.
TOLERANCE = 2**-10


def source(tokens: int, n: int, k: int, activations: str, weights: str) -> str:
    x, y = f"tensor<{tokens}x{k}xf16>", f"tensor<{tokens}x{n}xf16>"
    q, w = f"!rocq.tensor<{tokens}x{k}, {activations}>", f"!rocq.tensor<{n}x{k}, {weights}>"
    body = f"%y = rocq.matmul %x, %w : {x}, {w} -> {y}"
    if activations != "f16":
        body = f"%q = rocq.quantize %x : {x} -> {q}\n%y = rocq.matmul %q, %w : {q}, {w} -> {y}"
    header = f"func.func @linear(%x: {x}, %w: {w} {{rocq.weight}}) -> {y}"
    return f"{header} {{\n{body}\nreturn %y : {y}\n}}"


def error(program: rocq.Program, activations: str) -> float:
    """Runs the program, and holds it against the exact product of the quantized operands."""
    random = np.random.default_rng(0)
    inputs, weights = program.plan["arguments"]
    x = random.normal(size=inputs["shape"]).astype(np.float16)
    w = rocq.quantize(random.standard_normal(weights["shape"], np.float32), weights["format"])
    values = x if activations == "f16" else rocq.quantize(x, activations).dequantize()
    exact = values.astype(np.float64) @ w.dequantize().T
    return float(np.abs(program(x, w) - exact).max() / np.abs(exact).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="r9700")
    parser.add_argument("--tokens", type=int, nargs="+", default=[512, 1])
    parser.add_argument("--run-all", action="store_true", help="run every layer")
    options = parser.parse_args()

    print(
        "| Weights | Activations | Tokens | Layer | Instruction | Spills | Waves per SIMD", end=""
    )
    print(" | Modelled microseconds | Error |")
    print("|---" * 9 + "|")
    cases = itertools.product(["q2_0", "q2_0_g128"], ["f16", "int8"], options.tokens, LAYERS)
    for weights, activations, tokens, layer in cases:
        text = source(tokens, *LAYERS[layer], activations, weights)
        program = rocq.compile(text, options.target)
        [kernel] = (each for each in program.report["kernels"] if "instruction" in each)
        runs = options.run_all or layer == min(LAYERS, key=LAYERS.__getitem__)
        wrong_by = error(program, activations) if runs else None
        cells = [
            weights,
            activations,
            tokens,
            layer,
            kernel["instruction"],
            kernel["vgpr_spills"] + kernel["sgpr_spills"],
            f"{kernel['waves_per_simd']} ({kernel['occupancy_limit']})",
            f"{kernel['modelled_microseconds']:.1f}",
            "not run" if wrong_by is None else f"{wrong_by:.1e}",
        ]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
        if wrong_by is not None and not wrong_by <= TOLERANCE:
            raise SystemExit(f"the error is above {TOLERANCE:.1e}")


if __name__ == "__main__":
    main()
