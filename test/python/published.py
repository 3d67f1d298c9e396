"""The figures of the manual. It is their one source, so a test reads them there."""

import re

import pytest
from environment import ROOT

DOCS = ROOT / "docs"


def table(page, *columns):
    """The rows of the page's one table that has these columns, each by its columns' names."""
    found = []
    for text in re.findall(r"(?:^\|.*\n)+", (DOCS / page).read_text(), re.MULTILINE):
        names, _, *rows = (
            [cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()
        )
        if set(columns) <= set(names):
            found.append([dict(zip(names, row, strict=True)) for row in rows])
    [rows] = found
    return rows


def figure(page, pattern):
    """The first group of a pattern, in which a space is any white space."""
    [number] = re.findall(pattern.replace(" ", r"\s+"), (DOCS / page).read_text())
    return number


def near(text):
    """Equal to what lies within 2% of a figure, or rounds to it."""
    decimals = len(text.partition(".")[2])
    return pytest.approx(float(text), rel=0.02, abs=0.499 * 10**-decimals)
