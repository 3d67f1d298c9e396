"""The cost model of matmuls. See docs/cost-model.md."""

import operator
from dataclasses import dataclass

from ._rocq import target as _target

_MOST = {"m": 2**31 - 1, "n": 2**20, "k": 2**20}
_LARGEST_TILE = 4096


@dataclass(frozen=True)
class Estimate:
    """Modelled figures. Only those of a `calibrated` device were fitted to measured times."""

    microseconds: float
    instruction: str
    tiling: str
    workgroups: int
    registers: int
    lds_bytes: int
    waves_per_simd: int
    occupancy_limit: str
    calibrated: bool


def estimate(
    m: int,
    n: int,
    k: int,
    *,
    lhs: str,
    rhs: str,
    target: str,
    tile: tuple[int, int] | None = None,
    sparse: bool = False,
) -> Estimate:
    """Models [m, k] activations in format `lhs` times [n, k] weights in format `rhs`.

    With no `tile`, this is the tiling that the model ranks first. A `tile` of rows and columns
    is modelled with K unsplit, whether or not rocq could build it. `sparse` weights are 2:4.
    """
    for (name, most), extent in zip(_MOST.items(), (m, n, k), strict=True):
        if not 1 <= operator.index(extent) <= most:
            raise ValueError(f"{name} is {extent}, but must be from 1 to {most}")
    if tile is not None and (
        len(tile) != 2 or any(side % 16 or not 0 < side <= _LARGEST_TILE for side in tile)
    ):
        raise ValueError(
            f"the tile is {tile}, but must be rows and columns, "
            f"each a multiple of 16 up to {_LARGEST_TILE}"
        )
    figures = _target.estimate(m, n, k, lhs, rhs, target, sparse, tile)
    del figures["terms"]
    return Estimate(**figures)
