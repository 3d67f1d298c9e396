"""Fits the cost model's weights to measured MXFP4 GEMM times, and reports the held-out error.

The table has the columns M, N, K, tile_m, tile_n and microseconds. Each fold leaves out a fifth of
the (N, K) pairs, with all their rows.
"""

import argparse
import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rocq._rocq import target

TERMS = ("fixed", "loop", "feed", "write")
FOLDS = 5

Tile = tuple[int, int]


class Row(NamedTuple):
    m: int
    n: int
    k: int
    tile: Tile
    microseconds: float


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [
            Row(
                int(row["M"]),
                int(row["N"]),
                int(row["K"]),
                (int(row["tile_m"]), int(row["tile_n"])),
                float(row["microseconds"]),
            )
            for row in csv.DictReader(file)
        ]


def model(row: Row, tile: Tile, weights: Sequence[float] | None = None) -> dict[str, Any]:
    return target.estimate(row.m, row.n, row.k, "mxfp4", "mxfp4", "mi355x", False, tile, weights)


def fit(rows: Sequence[Row]) -> list[float]:
    """Least squares on the relative error."""
    shares = np.array([np.divide(model(row, row.tile)["terms"], row.microseconds) for row in rows])
    return np.linalg.lstsq(shares, np.ones(len(rows)))[0].tolist()


def judge(row: Row, tiles: set[Tile], weights: Sequence[float] | None) -> tuple[float, int]:
    """The relative error, and how many tiles the model ranks above the one that won."""
    times = {tile: model(row, tile, weights)["microseconds"] for tile in tiles}
    own = times[row.tile]
    return abs(own / row.microseconds - 1), sum(time < own for time in times.values())


def cross_validate(rows: Sequence[Row]) -> list[tuple[float, int]]:
    tiles = {row.tile for row in rows}
    pairs = sorted({(row.n, row.k) for row in rows})
    verdicts = []
    for fold in range(FOLDS):
        left_out = set(pairs[fold::FOLDS])
        weights = fit([row for row in rows if (row.n, row.k) not in left_out])
        verdicts += [judge(row, tiles, weights) for row in rows if (row.n, row.k) in left_out]
    return verdicts


def summarize(verdicts: Sequence[tuple[float, int]]) -> str:
    errors, ranks = np.transpose(verdicts)
    return (
        f"error {np.median(errors):.1%} at the median and {np.quantile(errors, 0.9):.1%} at the "
        f"90th percentile; the winning tile ranked first in {np.mean(ranks == 0):.0%} of rows, "
        f"first or second in {np.mean(ranks <= 1):.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    table = parser.parse_args().table
    try:
        rows = read_rows(table)
    except KeyError as error:
        raise SystemExit(f"error: {table} has no column {error}") from error
    except (OSError, TypeError, ValueError) as error:
        raise SystemExit(f"error: cannot read {table}: {error}") from error
    tiles = {row.tile for row in rows}
    print(f"{len(rows)} rows, {len({row[1:3] for row in rows})} (N, K) pairs, {len(tiles)} tiles")
    print("held out:", summarize(cross_validate(rows)))
    print("built-in weights:", summarize([judge(row, tiles, None) for row in rows]))
    weights = zip(TERMS, fit(rows), strict=True)
    print("fitted to all rows:", ", ".join(f".{name} = {value:.3f}" for name, value in weights))


if __name__ == "__main__":
    main()
