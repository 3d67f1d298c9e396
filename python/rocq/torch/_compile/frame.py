"""What one call of a compiled region was given."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from .views import Shape, Size


@functools.lru_cache(4096)
def _substitute(formula: Size, symbols: tuple[tuple[Size, int], ...]) -> int:
    return int(formula.subs(symbols))


class Frame(NamedTuple):
    tensors: dict[Node, torch.Tensor]
    symbols: tuple[tuple[Size, int], ...]

    def size(self, size: Size) -> int:
        return size if isinstance(size, int) else _substitute(size, self.symbols)

    def shape(self, shape: Shape) -> tuple[int, ...]:
        return tuple(map(self.size, shape))


# Gives an argument of the program.
Fetch = Callable[[Frame], Any]
