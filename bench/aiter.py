"""Runs AMD's own kernels, the code objects of an AITER checkout, on the emulator against NumPy.

It fails if a kernel cannot run to its end, or if a result is wrong and the kernel was not seen to
store memory that nothing wrote.
"""

import argparse
import collections
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import aiter_layers
import aiter_moe
from aiter_kernels import FAMILIES, Call, CodeObject
from attention_problems import Prefill
from moe_problems import Block
from tables import print_header, print_row

from rocq.emulator import Fault, Finding

CHIPS = ["gfx942", "gfx950"]
# Of the largest result. Results are bf16, and parts of K or experts are summed in bf16.
TOLERANCE = 2.0**-6
FATAL = {"deadlock", "trap", "illegal instruction", "unknown instruction"}


def _gemms(code: CodeObject) -> Iterator[Call]:
    """Two tiles each way, of which the lower ones are partial; whole and with K split."""
    m, n = code["tilem"] + 7, 2 * code["tilen"]
    for split in [1, 2] if code["splitk"] else [1]:
        if split > 1 or not code.path.stem.endswith("_clean"):
            yield FAMILIES[code.family](code, m, n, 1024, split, True)


def _attention(code: CodeObject) -> Iterator[Call]:
    problem = Prefill(code.chip, "bf16", code["mask"] != 0, tokens=300, heads=2, kv_heads=1)
    yield dataclasses.replace(aiter_layers.attention(code, problem), expected=problem.expected())


def _moe(code: CodeObject) -> Iterator[Call]:
    yield aiter_moe.call(
        code, Block(code.chip, "fp8", 20, 3, 2, 1024, 2 * code["subgun"], is_real=True)
    )


@dataclasses.dataclass(frozen=True)
class Group:
    title: str
    family: str
    calls: Callable[[CodeObject], Iterator[Call]]
    # Matches the names of its code objects.
    pattern: str = ".*"


GROUPS = [
    Group("MXFP4 GEMM", "f4gemm", _gemms),
    Group("Block FP8 GEMM", "fp8gemm_blockscale", _gemms),
    Group("INT8 GEMM", "i8gemm", _gemms),
    Group("bf16 GEMM", "bf16gemm", _gemms),
    Group("bf16 attention", "fmha_v3_fwd", _attention, r"fwd_hd128_bf16(_causal)?(_rt[a-z]+)?"),
    Group("FP8 MoE", "fmoe", _moe, r"fmoe_bf16_pertokenFp8_g1u1_vs_silu_1tg_32x\d+"),
]


def run(call: Call) -> list[Fault]:
    """In step, since some of the kernels count on the timing of their waves."""
    try:
        call.launch(keep_going=True, in_step=True)
    except Finding as finding:
        return finding.faults
    return []


def measure(group: Group, codes: list[CodeObject], verbose: bool) -> tuple[list[object], list[str]]:
    """The cells of a row, and the code objects that failed."""
    errors, failed, launches, clean = [], [], 0, 0
    kinds = collections.Counter[str]()
    for code in codes:
        for call in group.calls(code):
            faults = run(call)
            launches += 1
            first = {fault.kind: fault for fault in reversed(faults)}
            kinds.update(first.keys())
            clean += not faults
            error, has_ended = call.error(), FATAL.isdisjoint(first)
            if has_ended and error <= TOLERANCE:
                errors.append(error)
            elif not has_ended or "uninitialized" not in first:
                failed.append(f"{code.path}: error {error:.2g}, findings {sorted(first)}")
            if verbose:
                print(*(f"{fault.message}\n" for fault in first.values()), sep="", end="")
    found = ", ".join(f"{kind} {count}" for kind, count in sorted(kinds.items()))
    return [launches, len(errors), f"{max(errors, default=0):.4f}", clean, found], failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a checkout of ROCm/aiter")
    parser.add_argument(
        "--findings", action="store_true", help="print each launch's first of a kind"
    )
    options = parser.parse_args()
    if not (options.folder / "hsa").is_dir():
        parser.error(f"{options.folder} is no checkout of AITER: it has no folder hsa")
    columns = [
        "Launches",
        "Right",
        "Their largest error",
        "With no finding",
        "Launches with a finding",
    ]
    print_header(["Kernels", "Chip", *columns])
    failed = []
    for group in GROUPS:
        codes = [
            code
            for chip in CHIPS
            for code in CodeObject.of_family(options.folder, chip, group.family)
            if re.fullmatch(group.pattern, code.path.stem)
        ]
        if not codes:
            failed.append(f"the checkout has no {group.title}")
        for chip, own in itertools.groupby(codes, lambda code: code.chip):
            cells, wrong = measure(group, list(own), options.findings)
            print_row([group.title, chip, *cells])
            failed += wrong
    if failed:
        raise SystemExit("\n".join(["\nFailed:", *failed]))


if __name__ == "__main__":
    main()
