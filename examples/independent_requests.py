"""Several requests on one GPU, each for a two-layer FP8 model of its own.

Nothing here names a stream: the compiler sees that the requests share no data.
"""

import argparse
from collections.abc import Sequence

import ml_dtypes
import numpy as np

import rocq

TOKENS = (1, 4, 16, 8)
WIDTH = 256
# Of a result's norm. Rounding to FP8 again magnifies the last bits of a sum.
TOLERANCE = 0.01


def source(tokens: Sequence[int], width: int) -> str:
    """A function that takes each request's input and two weights, and gives each one's output."""
    weight = f"!rocq.tensor<{width}x{width}, fp8>"
    arguments, body, types = [], [], []
    for i, rows in enumerate(tokens):
        plain, quantized = f"tensor<{rows}x{width}xbf16>", f"!rocq.tensor<{rows}x{width}, fp8>"
        arguments.append(f"%x{i}_0: {plain}")
        types.append(plain)
        for layer in range(2):
            x, w, q = (f"%{name}{i}_{layer}" for name in "xwq")
            arguments.append(f"{w}: {weight} {{rocq.weight}}")
            body += [
                f"{q} = rocq.quantize {x} : {plain} -> {quantized}",
                f"%x{i}_{layer + 1} = rocq.matmul {q}, {w} : {quantized}, {weight} -> {plain}",
            ]
    outputs = ", ".join(f"%x{i}_2" for i in range(len(tokens)))
    header = f"func.func @requests({', '.join(arguments)}) -> ({', '.join(types)}) {{"
    return "\n  ".join([header, *body, f"return {outputs} : {', '.join(types)}"]) + "\n}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="mi300a")
    parser.add_argument("--orders", type=int, default=4, help="random launch orders to try")
    options = parser.parse_args()

    program = rocq.compile(source(TOKENS, WIDTH), options.target)
    launches = program.plan["launches"]
    streams = len({launch["stream"] for launch in launches})
    events = sum(len(launch["waits"]) for launch in launches)
    end = max(launch["start"] + launch["microseconds"] for launch in launches)
    serial = sum(launch["microseconds"] for launch in launches)
    print(f"{len(launches)} launches on {streams} streams, with {events} waits between them")
    print(f"modelled: {end:.1f} microseconds, against {serial:.1f} on one stream")

    random = np.random.default_rng(0)
    arguments: list[np.ndarray | rocq.QTensor] = []
    expected = []
    for rows in TOKENS:
        x = random.normal(size=(rows, WIDTH)).astype(ml_dtypes.bfloat16)
        arguments.append(x)
        for _ in range(2):
            w = rocq.quantize(random.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)).astype("f4"), "fp8")
            arguments.append(w)
            x = (rocq.quantize(x, "fp8").dequantize() @ w.dequantize().T).astype(x.dtype)
        expected.append(x.astype(np.float32))

    for seed in range(options.orders):
        outputs = program.emulate(*arguments, seed=seed).outputs
        error = np.max(
            [
                np.linalg.norm(y.astype(np.float32) - right) / np.linalg.norm(right)
                for y, right in zip(outputs, expected, strict=True)
            ]
        )
        print(f"launch order {seed} on the emulator: relative error against NumPy {error:.1e}")
        if not error <= TOLERANCE:
            raise SystemExit(f"the error is above {TOLERANCE}")


if __name__ == "__main__":
    main()
