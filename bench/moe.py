"""Simulates whole mixture-of-experts blocks, beside AITER's `fmoe` code objects.

The fastest of those first runs a small block on the emulator, against float64.
"""

import argparse
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import aiter_moe
from moe_problems import Block
from tables import print_header, print_row

import rocq
from rocq import _moe
from rocq.emulator import Timing

CHIPS = ["gfx950", "gfx942", "gfx1201"]
TOKENS = [1, 128, 8192]
# DeepSeek-V3 is as one of eight ranks holds it.
MODELS = {
    "Qwen3-30B-A3B": {"experts": 128, "top_k": 8, "width": 2048, "inner": 768},
    "DeepSeek-V3": {"experts": 257, "top_k": 9, "width": 7168, "inner": 256, "has_shared": True},
    "gpt-oss-120b": {"experts": 128, "top_k": 4, "width": 2880, "inner": 2880, "is_gpt_oss": True},
}
# Of the largest result. AITER rounds its hidden values to four bits by another rule.
TOLERANCES = {"fp8": 2.0**-5, "fp8_block128": 2.0**-5, "mxfp4": 2.0**-2}


def simulate(block: Block) -> list[Timing]:
    """Of each launch. Only the sort's workgroups run, as addresses depend on nothing else."""
    program, arguments = _moe.find_program(**block.arguments())
    most_sorters = 8 * (block.experts + 1)

    def choose(name: str, grid: Sequence[int]) -> list[tuple[int, int, int]]:
        return [(x, 0, 0) for x in range(min(grid[0], most_sorters) * name.startswith("sort"))]

    call = program.emulate(
        *arguments,
        workgroups=choose,
        checks=False,
        timing=True,
    )
    return list(call.profile.launches)


def simulate_aiter(folder: Path, block: Block) -> int | None:
    codes = aiter_moe.find(folder, block)
    if not codes:
        return None
    cycles, code = min(
        ((aiter_moe.call(code, block).profile().cycles, code) for code in codes),
        key=lambda each: each[0],
    )
    small = Block(block.chip, block.format, 20, 3, 2, 1024, 2 * code["subgun"], is_real=True)
    call = aiter_moe.call(code, small)
    call.launch(checks=False, in_step=True)
    if not call.error() <= TOLERANCES[block.format]:
        raise SystemExit(f"{code.path.stem} is off by {call.error():.3f} of the largest result")
    return cycles


def list_blocks(options: argparse.Namespace) -> Iterator[tuple[str, Block]]:
    for chip in options.chips:
        for name in options.models:
            for format in options.formats:
                block = Block(chip, format, 0, **MODELS[name])  # type: ignore[arg-type]
                if format == "mxfp4" or not block.is_gpt_oss:
                    yield from (
                        (name, dataclasses.replace(block, tokens=n)) for n in options.tokens
                    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aiter", type=Path, help="a checkout of ROCm/aiter")
    parser.add_argument("--chips", nargs="+", choices=CHIPS, default=CHIPS[:2])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--formats", nargs="+", choices=TOLERANCES, default=list(TOLERANCES))
    parser.add_argument("--tokens", nargs="+", type=int, default=TOKENS)
    parser.add_argument("--stalls", action="store_true", help="describe each launch")
    options = parser.parse_args()
    figures = ["Launches", "Units", "Bytes", "Sort", "Experts", "AITER"]
    print_header(["Block", "Weights", "Tokens", *figures])
    for name, block in list_blocks(options):
        sort, *others = simulate(block)
        products = [each for each in others if each.kernel.startswith("matmul")]
        aiter = options.aiter and simulate_aiter(options.aiter, block)
        print_row(
            [
                f"{block.chip} {name}",
                block.format,
                block.tokens,
                1 + len(others),
                f"{min(each.device_use for each in products):.0%}",
                f"{sum(each.memory_bytes for each in products) / block.chosen_bytes:.2f}",
                f"{sort.cycles:,}",
                f"{sum(each.cycles for each in others):,}",
                f"{aiter:,}" if aiter else "-",
            ]
        )
        if options.stalls:
            print(rocq.profiler.Profile([], [sort, *others]))


if __name__ == "__main__":
    main()
