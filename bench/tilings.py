"""Simulates the tilings that the cost model ranks first, to see what its choice loses.

The constants of lib/Planning/CostModel.cpp are fitted to such times. They are not a GPU's.
"""

import argparse
import dataclasses
import statistics
from collections.abc import Iterator

import llama
from tables import print_header, print_row
from workloads import Matmul

import rocq
from rocq._rocq import target

FORMATS = ["bf16 x INT4, groups of 128", "W4A6", "Block FP8"]
# M, N and K. None is among those that the constants were fitted to.
SHAPES = [
    (1, 5120, 2880),
    (24, 2048, 4096),
    (150, 5760, 2880),
    (700, 5120, 2048),
    (3000, 2880, 4096),
]


def simulate(matmul: Matmul, tries: int) -> Iterator[float]:
    """The microseconds of the first tilings that do not spill."""
    ranking = target.rank(matmul.m, matmul.n, matmul.k, matmul.lhs, matmul.rhs, matmul.chip)
    for tiling, _ in ranking[:tries]:
        program = rocq.compile(matmul.source(tiling=tiling), matmul.chip)
        if not any(kernel["vgpr_spills"] for kernel in program.report["kernels"]):
            yield sum(each.microseconds for each in program.profile(*matmul.zeros()).launches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=6, help="the tilings of each matmul")
    tries = parser.parse_args().tries
    print_header(["Chip", "Matmuls", "Mean", "Worst"])
    for chip in llama.BF16_RATES:
        losses = []
        for name in FORMATS:
            for m, n, k in SHAPES:
                matmul = dataclasses.replace(llama.layers(chip, name, m)[0], n=n, k=k)
                times = list(simulate(matmul, tries))
                losses.append(times[0] / min(times))
        print_row([chip, len(losses), f"{statistics.mean(losses):.2f}", f"{max(losses):.2f}"])


if __name__ == "__main__":
    main()
