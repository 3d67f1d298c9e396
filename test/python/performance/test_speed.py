"""What docs/performance.md and docs/sparsity.md count. The kernels here run on zeros."""

import re
import runpy
import sys

import counts
import pytest
import sparse
from environment import ROOT
from published import near, table
from workloads import MATMULS, Matmul

from rocq._rocq import target

DECODE = [name for name, matmul in MATMULS.items() if matmul.m == 16]
PREFILL = [name for name in MATMULS if name not in DECODE]


def published_row(page, column, matmul):
    key = str(matmul), str(matmul.m)
    [row] = (
        row for row in table(page, "Matmul", column, "Spills") if (row["Matmul"], row["M"]) == key
    )
    return row


@pytest.mark.parametrize("name", MATMULS)
def test_the_hot_loop_is_tight(name):
    kernel = counts.measure_rocq(MATMULS[name], None, whole=name in DECODE)
    code = kernel.code
    # A share of a split K can be short enough to unroll whole.
    assert code.in_loop or name in DECODE
    row = published_row("performance.md", "Overhead", kernel.matmul)
    for column, cell in zip(counts.COLUMNS[:-1], kernel.cells(), strict=False):
        assert float(cell) == near(row[column]), column
    assert (code.spills, code.accumulator_copies, kernel.counters.lds_read_conflicts) == (0, 0, 0)
    assert all("_16x16x" in opcode for opcode in code.matrix_opcodes)
    if name in PREFILL and kernel.matmul.chip == "gfx950":
        assert code.full_drains == 0
    if name in PREFILL and kernel.report["waves_per_simd"] == 1:
        assert code.longest_gap <= 4
    if name in PREFILL:
        stores = [op for op in kernel.counters.opcodes if re.match("(buffer|global)_store", op)]
        assert stores and all(op.endswith(("dwordx4", "b128")) for op in stores)
    if name in DECODE:
        assert_streams_its_weights(kernel)


def assert_streams_its_weights(kernel):
    """Each byte once, on most units. Waves take whole cache lines, or pairs of narrow ones do."""
    regions = kernel.counters.regions.items()
    reads = [each.read for name, each in regions if name.startswith(("prepared", "argument 1"))]
    codes = max(reads, key=lambda read: read.bytes)
    assert codes.bytes == codes.distinct_bytes >= kernel.matmul.n * kernel.matmul.k // 2
    columns, waves = re.search(r"\[\d+, (\d+), .*\[\d+, (\d+)\]", kernel.report["tiling"]).groups()
    sharers = 2 if int(columns) == 16 * int(waves) and kernel.matmul.chip == "gfx942" else 1
    assert codes.lines * 128 == sharers * codes.bytes
    device = next(each for each in target.devices() if each["chip"] == kernel.matmul.chip)
    assert kernel.workgroups >= 0.8 * device["compute_units"]


@pytest.mark.parametrize("chip", sparse.CHIPS)
@pytest.mark.parametrize("m", [8192, 16])
def test_sparsity_halves_the_cycles_and_saves_bytes(chip, m):
    dense, pruned = sparse.compare(Matmul(chip, "fp8", "fp8", m=m), verify=False)
    row = published_row("sparsity.md", "Matrix cycles", dense.matmul)
    assert sparse.matrix_cycles(pruned) / sparse.matrix_cycles(dense) == near(row["Matrix cycles"])
    assert sparse.weight_bytes(pruned) / sparse.weight_bytes(dense) == near(row["Weight bytes"])
    assert pruned.code.spills == dense.code.spills == 0


def test_the_ternary_example_takes_both_routes(monkeypatch, capsys):
    example = runpy.run_path(str(ROOT / "examples" / "ternary_8b.py"))
    example["LAYERS"].clear()
    example["LAYERS"]["small"] = 128, 512
    monkeypatch.setattr(sys, "argv", ["example", "--tokens", "64"])
    example["main"]()
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    assert [row[4] for row in rows] == ["v_wmma_f32_16x16x16_f16", "v_wmma_i32_16x16x16_iu8"] * 2
    assert all(row[5] == "0" and float(row[8].rstrip(" |")) < 1e-3 for row in rows)


def test_the_support_table_is_current():
    generator = runpy.run_path(str(ROOT / "docs" / "generate_support.py"))
    assert generator["PAGE"].read_text() == generator["generate"](), "run ./dev docs"
