"""Counts the ceilings of the hot loops that checkpoints run, and simulates their decode.

A ceiling is `hotloop.py`'s, at the waves that the launch has on a SIMD, with N = K = 8192.
"""

import argparse
import dataclasses

import hotloop
from llama import BF16_RATES, FNUZ
from tables import print_header, print_row
from workloads import Matmul

import rocq
from rocq._rocq.target import devices

ROWS = [128, 256, 512, 1024, 2048, 4096, 8192]
PREFILL = [
    *(Matmul(chip, "bf16", "uint4_g128") for chip in BF16_RATES),
    Matmul("gfx950", "bf16", "int4_g32"),
    Matmul("gfx942", FNUZ["fp8_g128"], FNUZ["fp8_block128"]),
    Matmul("gfx950", "fp8_g128", "fp8_block128"),
    *(Matmul("gfx1201", lhs, rhs) for lhs in ("int8", "bf16") for rhs in ("q2_0_g128", "q2_0")),
    *(Matmul("gfx1201", lhs, rhs) for lhs in ("f16", "bf16") for rhs in ("q4_k", "q6_k")),
]
DECODE = ["uint4_g128", "int4_g32", "mxfp4", "q2_0_g128", "q4_k", "q6_k"]


def count(matmul: Matmul) -> tuple[float, hotloop.Kernel]:
    """The ceiling, and the kernel that has it."""
    program = rocq.compile(matmul.source(), matmul.chip)
    [code] = (code for code in hotloop.measure_bytes(program.hsaco) if code.flops)
    [report] = (each for each in program.report["kernels"] if each["name"] == code.name)
    [launch] = (each for each in program.plan["launches"] if each["kernel"] == code.name)
    simds = 4 * next(each for each in devices() if each["chip"] == matmul.chip)["compute_units"]
    is_alone = report["waves_per_simd"] == 1 or launch["wavefronts"] <= simds
    return (code.ceiling_alone if is_alone else code.ceiling_shared) or 0, code


def stream(matmul: Matmul) -> float:
    """The share of the peak bandwidth at which one token reads further weights.

    That is the steady state: under one tiling, the launch, the first loads and the epilogue cancel.
    """
    [kernel] = (
        each
        for each in rocq.compile(matmul.source(), matmul.chip).report["kernels"]
        if "tiling" in each
    )
    sizes, cycles = [], []
    for each in matmul, dataclasses.replace(matmul, k=2 * matmul.k):
        x, w = each.zeros()
        program = rocq.compile(each.source(tiling=kernel["tiling"]), each.chip)
        [timing] = program.profile(x, w).launches
        sizes.append(w.nbytes)
        cycles.append(timing.cycles)
    return float((sizes[1] - sizes[0]) / (cycles[1] - cycles[0]) / timing.peak_bytes_per_cycle)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print_header(["Matmul", *(f"M = {m}" for m in ROWS), f"Overhead at {ROWS[-1]}"])
    for matmul in PREFILL:
        counted = [count(dataclasses.replace(matmul, m=m)) for m in ROWS]
        name = str(matmul).replace(FNUZ["fp8_g128"], "fp8_g128")
        name = name.replace(FNUZ["fp8_block128"], "fp8_block128")
        print_row([name, *(f"{ceiling:.2f}" for ceiling, _ in counted), counted[-1][1].overhead])
    print_header(["Chip", *(f"bf16 x {format}" for format in DECODE)])
    for chip in (*BF16_RATES, "gfx1100", "gfx1151"):
        shares = (stream(Matmul(chip, "bf16", format, 1, 28672, 8192)) for format in DECODE)
        print_row([chip, *(f"{share:.0%}" for share in shares)])


if __name__ == "__main__":
    main()
