"""What a matmul's kernel executes: in its hot loop, and as a whole on the emulator."""

import dataclasses
import math
from typing import Any

import hotloop
import numpy as np
from workloads import Matmul, Operands

import rocq
from rocq.emulator import Counters

# Of larger matmuls, only the first workgroup is run.
WHOLE_FLOPS = 2**32
COLUMNS = [
    "Overhead",
    "Whole kernel",
    "Registers",
    "Spills",
    "Accumulator copies",
    "Longest gap",
    "Full drains",
    "LDS read conflicts",
    "Instruction",
]


@dataclasses.dataclass(frozen=True)
class Measured:
    matmul: Matmul
    code: hotloop.Kernel
    # Of the workgroups that ran, and how many the grid has.
    counters: Counters
    workgroups: int
    # rocq's report on the kernel.
    report: dict[str, Any] = dataclasses.field(default_factory=dict)

    def over_grid(self, count: int) -> float:
        return count * self.workgroups / self.counters.workgroups

    @property
    def whole_overhead(self) -> float:
        """Like the hot loop's, but of all that runs, and per FLOP of the unpadded matmul."""
        executed = self.counters.instructions
        others = sum(executed.values()) - executed["matrix"]
        return self.over_grid(others) * 2**20 / self.matmul.flops

    def cells(self) -> list[object]:
        code = self.code
        return [
            code.overhead,
            f"{self.whole_overhead:.1f}",
            code.vgprs,
            code.spills,
            code.accumulator_copies,
            code.longest_gap,
            code.full_drains,
            self.counters.lds_read_conflicts,
            ", ".join(f"`{opcode}`" for opcode in code.matrix_opcodes),
        ]


def check(who: str, matmul: Matmul, operands: Operands, y: np.ndarray) -> None:
    error = operands.error(y, partial=matmul.flops > WHOLE_FLOPS)
    if not error <= matmul.tolerance:
        raise SystemExit(f"{who} is wrong by {error:.2g} of the largest result on {matmul!r}")


def measure_rocq(matmul: Matmul, operands: Operands | None, whole: bool = False) -> Measured:
    """Without operands, nothing is checked: one workgroup, or the `whole` grid, runs on zeros."""
    program = rocq.compile(matmul.source(), matmul.chip)
    [code] = (code for code in hotloop.measure_bytes(program.hsaco) if code.flops)
    [report] = (each for each in program.report["kernels"] if each["name"] == code.name)
    if operands:
        # The workgroups that share a K need not be neighbours.
        whole = matmul.flops <= WHOLE_FLOPS or "split_k" in report["tiling"]

    def choose(kernel: str, _: object) -> list[tuple[int, int, int]] | None:
        if kernel != code.name:
            return None if operands else []
        return None if whole else [(0, 0, 0)]

    arguments = [operands.x, operands.b] if operands else matmul.zeros()
    emulation = program.emulate(*arguments, workgroups=choose, checks=bool(operands))
    if operands:
        check("rocq", matmul, operands, emulation.outputs[0])
    [ran] = (each for each in emulation.launches if each.kernel == code.name)
    return Measured(matmul, code, ran.counters, math.prod(ran.grid), report)
