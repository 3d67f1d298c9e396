"""Simulates a layer with dynamic M beside the same layer compiled for each M.

It also times that layer's compile, and simulates what batch invariance costs it. Cycles are the
profiler's, not a GPU's.
"""

import argparse
import dataclasses
import statistics
import sys
import time

import llama
from tables import print_header, print_row
from workloads import Matmul

import rocq

# Around the sizes at which a tile or a round of workgroups fills, and between them.
ROWS = [1, 2, 16, 17, 33, 64, 100, 129, 200, 257, 384, 513, 777, 1025, 1500, 2049, 4097, 16384]
FORMATS = ["bf16 x INT4, groups of 128", "W4A6", "Block FP8"]


def simulate(program: rocq.Program, matmul: Matmul) -> int:
    return sum(timing.cycles for timing in program.profile(*matmul.zeros()).launches)


def measure(layer: Matmul, rows: list[int], verbose: bool = False) -> list[str]:
    """The cells of one row of the table."""
    start = time.process_time()
    dynamic = rocq.compile(layer.source(dynamic_m=True), layer.chip)
    seconds = time.process_time() - start
    invariant = rocq.compile(layer.source(dynamic_m=True), layer.chip, batch_invariant=True)
    ratios, costs = {}, []
    for m in rows:
        matmul = dataclasses.replace(layer, m=m)
        cycles = simulate(dynamic, matmul)
        ratios[m] = cycles / simulate(rocq.compile(matmul.source(), layer.chip), matmul)
        if m in llama.ROWS:
            costs.append(f"{simulate(invariant, matmul) / cycles:.2f}")
        if verbose:
            print(f"{layer}, M = {m}: {cycles} cycles, {ratios[m]:.2f}", file=sys.stderr)
    worst = max(rows, key=ratios.__getitem__)
    kernels = sum(each["name"].startswith("matmul") for each in dynamic.report["kernels"])
    mean = statistics.geometric_mean(ratios.values())
    return [str(kernels), f"{seconds:.1f}", f"{mean:.2f}", f"{ratios[worst]:.2f} ({worst})", *costs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    chips = list(llama.BF16_RATES)
    parser.add_argument("--chips", nargs="+", choices=chips, default=chips)
    parser.add_argument("--formats", nargs="+", choices=llama.FORMATS, default=FORMATS)
    parser.add_argument("--rows", nargs="+", type=int, default=sorted({*ROWS, 128, 512}))
    parser.add_argument("--shape", nargs=2, type=int, default=[4096, 4096], metavar=("N", "K"))
    parser.add_argument("--verbose", action="store_true", help="also print each M")
    options = parser.parse_args()
    invariant = [f"Invariant, M = {m}" for m in options.rows if m in llama.ROWS]
    print_header(["Chip", "Formats", "Kernels", "Compile, s", "Mean", "Worst (M)", *invariant])
    n, k = options.shape
    for chip in options.chips:
        for name in options.formats:
            layer = dataclasses.replace(llama.layers(chip, name, 1)[0], n=n, k=k)
            print_row([chip, name, *measure(layer, options.rows, options.verbose)])


if __name__ == "__main__":
    main()
