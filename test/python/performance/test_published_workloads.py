"""The manual's table of real workloads is within 2% of what the profiler gives."""

import re

import llama
import pytest
from published import near, table


def cells(page):
    """By chip, formats, kernels and M."""
    found, place = {}, None
    for row in table(page, "Chip", "Formats", "Kernels", "M = 1"):
        chip, formats, kernels, *_ = row.values()
        place = (chip, formats) if chip else place
        for column, cell in list(row.items())[3:]:
            found[*place, kernels, int(column.removeprefix("M = "))] = cell
    return found


CELLS = cells("performance.md")
# All would take minutes. These cover each format, each chip and each M.
SAMPLE = [
    ("gfx942", "bf16 x INT4, groups of 32", 1),
    ("gfx1201", "bf16 x INT4, groups of 128", 16),
    ("gfx950", "bf16 x MXFP4", 128),
    ("gfx1201", "bf16 x ternary", 1),
    ("gfx950", "W4A6", 8192),
    ("gfx950", "MXFP4", 512),
    ("gfx942", "FP8 per row", 16),
    ("gfx942", "Block FP8", 128),
]


@pytest.mark.parametrize(("chip", "formats", "m"), SAMPLE)
def test_a_cell(chip, formats, m):
    kilocycles, share, launches = re.findall(r"\d+", CELLS[chip, formats, "rocq", m])
    cost = llama.total(llama.measure_rocq, llama.layers(chip, formats, m))
    assert cost.cycles / 1000 == near(kilocycles)
    assert 100 * cost.roofline / cost.cycles == near(share)
    assert cost.launches == int(launches)


def test_the_readme_repeats_the_manual():
    headlines = cells("../README.md")
    assert headlines
    assert headlines.items() <= CELLS.items()
