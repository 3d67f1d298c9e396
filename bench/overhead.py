"""Counts what rocq's matmuls execute, beside Triton's best. These are counts, not GPU times.

Every kernel is run on the emulator, with its checks on, and must give the right result.
"""

import argparse
import dataclasses
import functools
import resource
import statistics
import time
import timeit
from collections.abc import Callable, Sequence

import numpy as np
import quantize
import triton
import triton_peers
from counts import COLUMNS, WHOLE_FLOPS, Measured, check, measure_rocq
from tables import print_header, print_row
from workloads import LAYERS, MATMULS, PLAIN, Matmul, Operands

import rocq

# Triton's code is counted as it comes, even where it has an erratum of the chip.
launch = functools.partial(rocq.emulator.launch, ignore="erratum")


def measure_triton(peer: triton_peers.Peer, matmul: Matmul, operands: Operands) -> Measured:
    grid, arguments, y = peer.call(matmul, operands)
    chosen = [0] if matmul.flops > WHOLE_FLOPS else None
    counters = launch(
        peer.hsaco, peer.code.name, grid, peer.threads, arguments, peer.lds_bytes, workgroups=chosen
    )
    check("Triton", matmul, operands, y)
    return Measured(matmul, peer.code, counters, grid)


def quantize_with_triton(peer: triton_peers.Peer) -> float:
    """Vector instructions for each value, as `quantize.instructions_per_value` counts them."""
    x = np.random.default_rng(0).standard_normal(quantize.SHAPE).astype(PLAIN["bf16"])
    expected = rocq.quantize(x, "mxfp4", rule="floor").parts
    parts = [np.zeros_like(part) for part in expected]
    grid = x.size // 32 // peer.config.constants["BLOCKS"]
    arguments = [x, *parts, *triton_peers.scratch()]
    counters = launch(peer.hsaco, peer.code.name, grid, peer.threads, arguments, peer.lds_bytes)
    if not all(map(np.array_equal, parts, expected)):
        raise SystemExit("Triton's quantized bytes are wrong")
    return counters.instructions["valu"] * (peer.threads * grid // counters.waves) / x.size


def print_matmuls(names: Sequence[str], with_triton: bool) -> None:
    print_header(["Matmul", "M", "Compiler", *COLUMNS])
    for name in names:
        matmul = MATMULS[name]
        operands = matmul.operands()
        print_row([matmul, matmul.m, "rocq", *measure_rocq(matmul, operands).cells()])
        if with_triton and name in triton_peers.CASES:
            peer = triton_peers.tightest(triton_peers.CASES[name])
            cells = measure_triton(peer, matmul, operands).cells()
            print_row(["", "", f"Triton {triton.__version__}", *cells])


def print_quantize() -> None:
    print_header(["gfx950 bf16 to mxfp4", "Vector instructions a value"])
    print_row(["rocq", f"{quantize.instructions_per_value():.2f}"])
    peer = triton_peers.tightest(triton_peers.QUANTIZE)
    print_row([f"Triton {triton.__version__}", f"{quantize_with_triton(peer):.2f}"])


def print_layers(names: Sequence[str], verify: bool) -> None:
    print_header(["Matmul", "Model", "Layer", "M", "N", "K", *COLUMNS])
    for name in names:
        for model, layers in LAYERS.items():
            for layer, (n, k) in layers.items():
                for m in 1, 16, 512, 8192:
                    matmul = dataclasses.replace(MATMULS[name], m=m, n=n, k=k)
                    cells = measure_rocq(matmul, matmul.operands() if verify else None).cells()
                    print_row([matmul, model, layer, m, n, k, *cells])


def chain(layers: int) -> str:
    """Linear layers one after another, whose kernels are all equal."""
    x, q, w = "tensor<64x512xbf16>", "!rocq.tensor<64x512, mxfp4>", "!rocq.tensor<512x512, mxfp4>"
    weights = ", ".join(f"%w{i}: {w} {{rocq.weight}}" for i in range(layers))
    body = "".join(
        f"%q{i} = rocq.quantize %x{i} : {x} -> {q}\n"
        f"%x{i + 1} = rocq.matmul %q{i}, %w{i} : {q}, {w} -> {x}\n"
        for i in range(layers)
    )
    return f"func.func @chain(%x0: {x}, {weights}) -> {x} {{\n{body}return %x{layers} : {x}\n}}"


def print_compile_times(names: Sequence[str]) -> None:
    """CPU time of the better of two compiles. rocq goes first, so the peak memory is its own."""
    names = [name for name in names if name in triton_peers.CASES]

    def seconds(compile: Callable[..., object], *arguments: object) -> float:
        return min(
            timeit.repeat(lambda: compile(*arguments), timer=time.process_time, number=1, repeat=2)
        )

    ours = [seconds(rocq.compile, MATMULS[name].source(), MATMULS[name].chip) for name in names]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print_header(["Matmul", "M", "rocq, seconds", "Triton, seconds"])
    ratios = []
    for name, own in zip(names, ours, strict=True):
        peer = triton_peers.tightest(triton_peers.CASES[name])
        theirs = seconds(triton_peers.compile, peer.case, peer.config, False)
        ratios.append(own / theirs)
        print_row([MATMULS[name], MATMULS[name].m, f"{own:.2f}", f"{theirs:.2f}"])
    print(
        f"\nrocq takes {statistics.geometric_mean(ratios):.2f} of Triton's time (geometric mean)."
    )
    print(f"The process held at most {peak} MiB while rocq compiled.")
    short, long = (seconds(rocq.compile, chain(count), "gfx950") for count in (100, 1000))
    print(f"A chain of 100 layers takes {short:.2f} seconds, and one of 1000 takes {long:.2f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MATMULS, help="the matmuls to measure")
    parser.add_argument("--no-triton", action="store_true")
    parser.add_argument("--no-verify", action="store_true", help="count the layers on zeros")
    table = parser.add_mutually_exclusive_group()
    table.add_argument("--layers", action="store_true", help="count the layers of real models")
    table.add_argument("--compile-time", action="store_true", help="time both compilers")
    options = parser.parse_args()
    if options.layers:
        print_layers(options.only or ["mxfp4"], not options.no_verify)
    elif options.compile_time:
        print_compile_times(options.only or list(MATMULS))
    else:
        print_matmuls(options.only or list(MATMULS), not options.no_triton)
        if not options.only and not options.no_triton:
            print_quantize()


if __name__ == "__main__":
    main()
