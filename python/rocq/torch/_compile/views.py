"""PyTorch's tensors as values of a program.

Axes of one element, broadcasts and permutations are only noted, so they stand in no fusion's way.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ... import _ir
from ..._arrays import DTYPES

# An int, or a SymPy formula of the graph's symbols.
Size = Any
Shape = tuple[Size, ...]
# For each axis of a value, that of the tensor. None is an axis of one element.
Axes = tuple[int | None, ...]

_NAMES = (
    *("i1", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"),
    *("f8E4M3FN", "f8E4M3FNUZ", "f8E5M2"),
)
_ELEMENTS = {getattr(torch, DTYPES[name].name): name for name in _NAMES}


class Unsupported(Exception):
    """Says why an op is left to PyTorch, as the rest of a sentence that starts with its name."""


class View(NamedTuple):
    """Along an axis that `axes` lacks, the tensor repeats. Only the first of them may be None."""

    value: _ir.Value
    axes: Axes
    shape: Shape
    dtype: torch.dtype

    @property
    def is_number(self) -> bool:
        return isinstance(self.value.type, str)

    @property
    def leads(self) -> bool:
        """Whether the value starts with an axis of one element."""
        return self.axes[:1] == (None,)

    def relabel(self, new_axes: Sequence[int] | dict[int, int], shape: Shape) -> "View":
        axes = tuple(axis if axis is None else new_axes[axis] for axis in self.axes)
        return self._replace(axes=axes, shape=shape)

    def broadcast(self, shape: Shape) -> "View":
        return self.relabel(range(len(shape) - len(self.shape), len(shape)), shape)


def element_of(dtype: torch.dtype) -> str:
    if dtype not in _ELEMENTS:
        raise Unsupported(f"has a tensor of {dtype}")
    return _ELEMENTS[dtype]


def size_of(size: int | torch.SymInt) -> Size:
    if isinstance(size, int):
        return size
    return int(size.node.expr) if size.node.expr.is_number else size.node.expr


def shape_of(tensor: torch.Tensor) -> Shape:
    return tuple(map(size_of, tensor.shape))


def sizes_of(shape: Shape, axes: Axes) -> Shape:
    return tuple(1 if axis is None else shape[axis] for axis in axes)


def type_of(sizes: Shape, element: str) -> _ir.Tensor:
    return _ir.Tensor(tuple(size if isinstance(size, int) else None for size in sizes), element)


def long_axes(shape: Shape, axes: Axes | None = None) -> tuple[int, ...]:
    """Those of more than one element."""
    among = range(len(shape)) if axes is None else axes
    return tuple(axis for axis in among if axis is not None and shape[axis] != 1)


def layout_of(shape: Shape, axes: Axes | None = None, leads: bool = False) -> Axes:
    """The axes of the value. One token keeps an axis of rows, as matmuls and caches want it."""
    kept = long_axes(shape, axes)
    leads = leads or len(kept) < min(2, max(1, len(shape))) or shape[:2] == (1, 1)
    return (None,) * leads + kept


def memory_order(tensor: torch.Tensor) -> tuple[int, ...]:
    """The axes by falling stride. It adds no guard, as any order would be right."""
    strides = [each if isinstance(each, int) else each.node.hint for each in tensor.stride()]
    return tuple(sorted(range(len(strides)), key=lambda axis: -strides[axis]))


def find_groups(old: Shape, new: Shape) -> tuple[list[range], list[range]]:
    """The runs of axes that a reshape turns into each other."""
    cuts = [(0, 0)]
    for i in range(1, len(old)):
        later = range(cuts[-1][1] + 1, len(new))
        cuts += [(i, j) for j in later if math.prod(old[:i]) == math.prod(new[:j])][:1]
    pairs = list(itertools.pairwise([*cuts, (len(old), len(new))]))
    return [range(a[0], b[0]) for a, b in pairs], [range(a[1], b[1]) for a, b in pairs]
