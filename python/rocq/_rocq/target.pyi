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
def devices() -> list[dict[str, Any]]: ...
