"""Every count of rocq that the manual gives is within 2% of what the kernel does, either way."""

import dataclasses
import re

import ceilings
import collectives
import counts
import pytest
import quantize
from published import figure, near, table
from workloads import LAYERS, MATMULS

LAYER_ROWS = table("performance.md", "Model", "N x K", "M = 1")
CEILING_ROWS = table("performance.md", "Matmul", "M = 128", "Overhead at 8192")
COLLECTIVE_ROWS = table("collectives.md", "Wire bytes, with flags")


@pytest.mark.parametrize("row", LAYER_ROWS, ids=lambda row: f"{row['Model']} {row['Layer']}")
def test_real_layers(row):
    n, k = LAYERS[row["Model"]][row["Layer"]]
    assert row["N x K"] == f"{n} x {k}"
    for column, cell in list(row.items())[3:]:
        m = int(column.removeprefix("M = "))
        kernel = counts.measure_rocq(dataclasses.replace(MATMULS["mxfp4"], m=m, n=n, k=k), None)
        code = kernel.code
        assert [code.overhead, kernel.whole_overhead] == [*map(near, re.findall(r"[\d.]+", cell))]
        assert code.spills == code.accumulator_copies == kernel.counters.lds_read_conflicts == 0


@pytest.mark.parametrize(
    ("matmul", "row"),
    list(zip(ceilings.PREFILL, CEILING_ROWS, strict=True)),
    ids=[row["Matmul"] for row in CEILING_ROWS],
)
def test_ceilings(matmul, row):
    for m in 128, 8192:
        ceiling, code = ceilings.count(dataclasses.replace(matmul, m=m))
        assert ceiling == near(row[f"M = {m}"])
    assert code.overhead == near(row["Overhead at 8192"])


def test_quantizing():
    published = figure("performance.md", r"takes ([\d.]+) vector instructions a value")
    assert quantize.instructions_per_value("gfx950", "mxfp4") == near(published)


@pytest.mark.parametrize("row", COLLECTIVE_ROWS, ids=lambda row: row["Codec"])
@pytest.mark.parametrize("chip", ["gfx942", "gfx950"])
def test_collectives(row, chip):
    counted = collectives.AllReduce(chip, 8, row["Codec"].strip("`")).count(collectives.GIB)
    [instructions] = (cell for column, cell in row.items() if column.endswith(chip))
    assert counted.link_bytes == near(row["Wire bytes, with flags"])
    assert counted.vector_instructions == near(instructions)


def test_the_readme_repeats_the_manual():
    rows = table("performance.md", "Compiler", "Overhead")
    pairs = [
        (ours["Overhead"], theirs["Overhead"] if theirs["Compiler"] == "Triton" else "")
        for ours, theirs in zip(rows, [*rows[1:], rows[0]], strict=True)
    ]
    by_name = {
        row["Matmul"]: pair for row, pair in zip(rows, pairs, strict=True) if row["M"] == "8192"
    }
    for row in table("../README.md", "Matmul", "rocq", "Triton 3.9, best configuration"):
        name, *cells = row.values()
        assert tuple(cell.replace("cannot compile", "") for cell in cells) == by_name[name]


@pytest.mark.parametrize(("measured", "is_near"), [(16.4, True), (16.5, False), (15.7, False)])
def test_the_tolerance_is_two_percent(measured, is_near):
    assert (measured == near("16.1")) == is_near
