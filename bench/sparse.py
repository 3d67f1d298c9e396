"""rocq's 2:4 matmuls beside its own dense ones: counted on the emulator, and modelled."""

import argparse
import dataclasses
import itertools
import math
import re

from counts import Measured, measure_rocq
from tables import print_header, print_row
from workloads import Matmul

CHIPS = ("gfx942", "gfx950", "gfx1201")
PAIRS = {
    "fp8": ("fp8", "fp8"),
    "f16": ("f16", "f16"),
    "bf16": ("bf16", "bf16"),
    "int8": ("int8", "int8"),
    "int4": ("f16", "int4_g128"),
    "mxfp4": ("bf16", "mxfp4"),
}


def matrix_cycles(measured: Measured) -> float:
    return measured.over_grid(measured.counters.matrix_cycles)


def weight_bytes(measured: Measured) -> float:
    """What the grid reads of the weights, each byte counted once for each column of tiles."""
    weights = (
        traffic.read.distinct_bytes
        for name, traffic in measured.counters.regions.items()
        if name.startswith(("prepared", "argument 1"))
    )
    tile_rows = int(re.findall(r"\d+", measured.report["tiling"])[0])
    return measured.over_grid(sum(weights)) / math.ceil(measured.matmul.m / tile_rows)


def compare(dense: Matmul, verify: bool) -> tuple[Measured, Measured]:
    matmuls = dense, dataclasses.replace(dense, sparse=True)
    first, second = (measure_rocq(each, each.operands() if verify else None) for each in matmuls)
    return first, second


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PAIRS, default=list(PAIRS))
    parser.add_argument("--no-verify", action="store_true", help="count on zeros, which is quicker")
    options = parser.parse_args()
    columns = ["Matrix cycles", "Weight bytes", "Spills", "Modelled microseconds", "Instruction"]
    print_header(["Matmul", "M", *columns])
    for name, chip, m in itertools.product(options.only, CHIPS, (8192, 16)):
        dense, sparse = compare(Matmul(chip, *PAIRS[name], m=m), not options.no_verify)
        ratios = (f"{count(sparse) / count(dense):.3f}" for count in (matrix_cycles, weight_bytes))
        spills = f"{sparse.code.spills} ({dense.code.spills})"
        times = [each.report["modelled_microseconds"] for each in (sparse, dense)]
        modelled = "{:.1f} ({:.1f})".format(*times)
        print_row([dense.matmul, m, *ratios, spills, modelled, f"`{sparse.report['instruction']}`"])
    print("\nN = K = 8192. Cycles and bytes are 2:4 over dense; the dense figure is in brackets.")


if __name__ == "__main__":
    main()
