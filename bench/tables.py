"""Markdown tables, a line at a time."""

from collections.abc import Iterable, Sequence


def row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def header(names: Sequence[str]) -> str:
    return f"\n{row(names)}\n{'|---' * len(names)}|"


def print_row(cells: Iterable[object]) -> None:
    print(row(cells), flush=True)


def print_header(names: Sequence[str]) -> None:
    print(header(names))
