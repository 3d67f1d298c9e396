"""Simulates the linear layers of Llama-3.1-8B in the formats that people run, beside peers.

A cell is thousands of simulated cycles, the share of the roofline and the launches, all summed over
the four layers of a block. These are not times on a GPU.
"""

import argparse
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import llama_peers
from llama_peers import Way
from tables import print_header, print_row
from workloads import LAYERS, Matmul

import rocq
from rocq.emulator import Timing

ROWS = [1, 16, 128, 512, 8192]
SHAPES = list(LAYERS["Llama-3.1-8B"].values())
# Activations and weights.
FORMATS = {
    "bf16 x INT4, groups of 32": ("bf16", "uint4_g32"),
    "bf16 x INT4, groups of 128": ("bf16", "uint4_g128"),
    "bf16 x MXFP4": ("bf16", "mxfp4"),
    "bf16 x ternary": ("bf16", "q2_0_g128"),
    "W4A6": ("mxfp6_e2m3", "mxfp4"),
    "MXFP4": ("mxfp4", "mxfp4"),
    "FP8 per row": ("fp8", "fp8"),
    "Block FP8": ("fp8_g128", "fp8_block128"),
}
# What gfx942 runs in place of OCP's FP8.
FNUZ = {
    "fp8": "fp8_fnuz",
    "fp8_g128": "<e4m3fnuz, scale = f32, block = 1x128>",
    "fp8_block128": "<e4m3fnuz, scale = f32, block = 128x128>",
}
# FLOP in a cycle of a unit's matrix cores, on bf16.
BF16_RATES = {"gfx942": 2048, "gfx950": 4096, "gfx1201": 2048}


def layers(chip: str, name: str, m: int) -> list[Matmul]:
    lhs, rhs = (FNUZ.get(each, each) if chip == "gfx942" else each for each in FORMATS[name])
    return [Matmul(chip, lhs, rhs, m, n, k) for n, k in SHAPES]


def peak_rate(matmul: Matmul) -> int:
    """That of the fastest matrix instruction which takes both formats, or else that of bf16."""
    is_native_mx = matmul.chip == "gfx950" and matmul.lhs.startswith("mx")
    return BF16_RATES[matmul.chip] * (4 if is_native_mx else 2 if matmul.is_fp8 else 1)


@functools.cache
def weight_bytes(formats: Matmul) -> int:
    return formats.zeros()[1].nbytes


@dataclasses.dataclass(frozen=True)
class Cost:
    cycles: int = 0
    # The cycles of the arithmetic or of the memory traffic at the device's peak, if those are more.
    roofline: float = 0
    launches: int = 0

    @classmethod
    def of(cls, matmul: Matmul, timings: Sequence[Timing]) -> "Cost":
        main = max(timings, key=lambda timing: timing.cycles)
        traffic = weight_bytes(dataclasses.replace(matmul, m=0))
        traffic += 2 * matmul.m * (matmul.k + matmul.n)
        arithmetic = matmul.flops / peak_rate(matmul) / main.units
        roofline = max(arithmetic, traffic / main.peak_bytes_per_cycle)
        return cls(sum(timing.cycles for timing in timings), roofline, len(timings))

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.cycles + other.cycles,
            self.roofline + other.roofline,
            self.launches + other.launches,
        )

    def __str__(self) -> str:
        return f"{self.cycles / 1000:.0f} ({self.roofline / self.cycles:.0%}, {self.launches})"


@functools.lru_cache(len(SHAPES))
def _compile(source: str, chip: str) -> rocq.Program:
    return rocq.compile(source, chip)


def measure_rocq(matmul: Matmul) -> tuple[Cost, str]:
    """With what it ran."""
    program = _compile(matmul.source(dynamic_m=True), matmul.chip)
    timings = program.profile(*matmul.zeros()).launches
    return Cost.of(matmul, timings), ", ".join(timing.kernel for timing in timings)


def measure_best(matmul: Matmul, ways: Iterable[Way]) -> tuple[Cost, str] | None:
    costs = [(Cost.of(matmul, [step.timing for step in way.steps]), way.name) for way in ways]
    return min(costs, key=lambda each: each[0].cycles, default=None)


Measure = Callable[[Matmul], tuple[Cost, str] | None]


def total(measure: Measure, matmuls: Sequence[Matmul], verbose: bool = False) -> Cost | None:
    """None if the compiler cannot do the job."""
    summed = Cost()
    for matmul in matmuls:
        if not (measured := measure(matmul)):
            return None
        summed += measured[0]
        if verbose:
            print(f"{matmul}, {matmul.m}x{matmul.n}x{matmul.k}:", *measured, file=sys.stderr)
    return summed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aiter", type=Path, metavar="FOLDER", help="a checkout of ROCm/aiter")
    parser.add_argument("--no-triton", action="store_true")
    parser.add_argument("--chips", nargs="+", choices=BF16_RATES, default=list(BF16_RATES))
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument(
        "--rows", nargs="+", type=int, choices=ROWS, default=ROWS, help="values of M"
    )
    parser.add_argument("--layers", action="store_true", help="also print what each layer runs")
    options = parser.parse_args()
    if options.aiter and not (options.aiter / "hsa").is_dir():
        parser.error(f"{options.aiter} is no checkout of AITER: it has no folder hsa")

    compilers: dict[str, Measure] = {"rocq": measure_rocq}
    if not options.no_triton:
        compilers["Triton"] = lambda each: measure_best(each, llama_peers.triton_ways(each))
    if folder := options.aiter:
        compilers["AITER"] = lambda each: measure_best(each, llama_peers.aiter_ways(each, folder))
    print_header(["Chip", "Formats", "Kernels", *(f"M = {m}" for m in options.rows)])
    for chip in options.chips:
        for name in options.formats:
            for compiler, measure in compilers.items():
                costs = [
                    total(measure, layers(chip, name, m), options.layers) for m in options.rows
                ]
                if any(costs):
                    print_row(
                        [*([chip, name] if compiler == "rocq" else ["", ""]), compiler, *costs]
                    )


if __name__ == "__main__":
    main()
