"""ATen's ops that move elements, or only look at them anew."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import sympy

from ... import _embedding, _ir
from . import views
from .builder import Builder
from .rules import aten, lowers
from .views import Size, Unsupported, View

lowers(operator.getitem)(lambda _, results, index: results[index])
lowers(aten.alias, aten.detach, is_view=True)(lambda _, x: x)
lowers(aten.expand, is_view=True)(lambda b, x, *_, **__: x.broadcast(b.shape))


@lowers(aten.view.default, aten._unsafe_view, aten.squeeze, aten.unsqueeze, is_view=True)
def _(b: Builder, x: View, *_: Any) -> View:
    return b.reshape(x, b.shape)


@lowers(aten.permute, is_view=True)
def _permute(b: Builder, x: View, order: Sequence[int]) -> View:
    return x.relabel({axis % len(order): new for new, axis in enumerate(order)}, b.shape)


@lowers(aten.transpose.int, aten.t, is_view=True)
def _(b: Builder, x: View, first: int = 0, second: int = -1) -> View:
    order = list(range(len(x.shape)))
    if order:
        order[first], order[second] = order[second], order[first]
    return _permute(b, x, order)


def _slice(b: Builder, x: View, axis: int, start: Size, count: Size, step: Size = 1) -> View:
    axis %= len(x.shape)
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    if axis not in x.axes or shape == x.shape:
        return x._replace(shape=shape)
    if not isinstance(step, int):
        raise Unsupported("has a dynamic step")
    if isinstance(start, int) and start < 0:
        start += x.shape[axis]
    elif not isinstance(start, int):
        start = sympy.Piecewise((start + x.shape[axis], start < 0), (start, True))
    start = max(start, 0) if isinstance(start, int) else sympy.Max(start, 0)
    # The value of a tensor that repeats has fewer axes than its shape.
    sizes = views.sizes_of(shape, x.axes)
    offsets = [b.index(start) if each == axis else 0 for each in x.axes]
    steps = [step if each == axis else 1 for each in x.axes]
    value = b.f.slice(x.value, offsets, map(b.index, sizes), steps)
    return b.wrap(value, shape, x.dtype, x.axes, x.leads)


@lowers(aten.slice.Tensor, is_view=True)
def _(b: Builder, x: View, dim: int = 0, start: Size = 0, end: Size = None, step: Size = 1) -> View:
    return _slice(b, x, dim, start or 0, b.shape[dim], step)


@lowers(aten.select.int, is_view=True)
def _(b: Builder, x: View, axis: int, index: Size) -> View:
    return b.reshape(_slice(b, x, axis, index, 1), b.shape)


@lowers(aten.split.Tensor, aten.split_with_sizes, is_view=True)
def _(b: Builder, x: View, _: Any, dim: int = 0) -> list[View]:
    counts = [views.shape_of(part)[dim] for part in b.result]
    starts = itertools.accumulate(counts, initial=0)
    return [_slice(b, x, dim, *each) for each in zip(starts, counts, strict=False)]


@lowers(aten.cat)
def _(b: Builder, parts: Sequence[View], dim: int = 0) -> View:
    shape, dtype, axis = b.shape, b.result.dtype, dim % len(b.shape)
    if len(parts) == 1:
        return b.cast(parts[0], dtype)
    axes = b.choose_layout(parts, shape)
    values = [b.arrange(b.cast(part, dtype), axes) for part in parts]
    type = views.type_of(views.sizes_of(shape, axes), views.element_of(dtype))
    return View(b.f.op("tensor.concat", values, type, dim=axes.index(axis)), axes, shape, dtype)


def look_up(
    b: Builder,
    table: _ir.Value,
    rows: View,
    hadamard: int | None = None,
    factors: _ir.Value | None = None,
) -> View:
    """The node's result, which has a row of the matrix `table` for each of `rows`."""
    flat = b.reshape(rows, (math.prod(rows.shape),))
    element = views.element_of(b.result.dtype)
    value = _embedding.look_up(b.f, table, b.arrange(flat), element, hadamard, factors)
    return b.reshape(b.wrap(value, (*flat.shape, b.shape[-1]), b.result.dtype), b.shape)


@lowers(aten.embedding)
def _(b: Builder, table: View, rows: View, *_: Any) -> View:
    if not isinstance(table.shape[1], int):
        raise Unsupported("has a table of dynamic width")
    return look_up(b, b.arrange(table), rows)
