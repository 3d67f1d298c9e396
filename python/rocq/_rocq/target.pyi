from collections.abc import Sequence
from typing import Any

def estimate(
    m: int,
    n: int,
    k: int,
    lhs: str,
    rhs: str,
    target: str,
    sparse: bool,
    tile: tuple[int, int] | None,
    weights: Sequence[float] | None = None,
) -> dict[str, Any]: ...
def route(lhs: str, rhs: str, target: str, sparse: bool) -> dict[str, Any]: ...
def step(
    lhs: str, rhs: str, target: str, sparse: bool, tiling: Sequence[int]
) -> dict[str, Any]: ...
def instructions(target: str) -> list[dict[str, Any]]: ...
def layouts(mnemonic: str, a: str, b: str) -> tuple[list[list[tuple[int, int]]], ...]: ...
def devices() -> list[dict[str, Any]]: ...
