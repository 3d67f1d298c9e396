"""ATen's reductions."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from ... import _ir
from . import scalars, views
from .builder import Builder
from .elementwise import apply
from .rules import aten, lowers
from .views import Unsupported, View

Dims = Sequence[int] | None
# The op for floats, and that for integers.
_SUM = "arith.addf", "arith.addi"
_MOST = "arith.maximumf", None
_LEAST = "arith.minimumf", None


def _widen(b: Builder, x: View, dtype: torch.dtype) -> View:
    is_narrow = dtype.is_floating_point and dtype != torch.float64
    return b.cast(b.cast(x, dtype), torch.float32 if is_narrow else dtype)


def _find_axes(x: View, dims: Dims) -> set[int]:
    return {dim % len(x.shape) for dim in dims} if dims and x.shape else set(range(len(x.shape)))


def _fold(b: Builder, x: View, dims: Dims, names: Sequence[str | None], identity: float) -> View:
    """The folded axes stay, with one element."""
    folded = _find_axes(x, dims)
    shape = tuple(1 if axis in folded else size for axis, size in enumerate(x.shape))
    axes = b.choose_layout([x], x.shape)
    if folded.issuperset(axes):
        axes = (None, *axes)
    kept = tuple(axis for axis in axes if axis not in folded)
    element = views.element_of(x.dtype)
    start = b.map([], shape, x.dtype, lambda: scalars.constant(b.f, identity, element), kept)
    value = b.f.generic(
        [(b.arrange(x, axes), range(len(axes)))],
        start.value,
        lambda term, total: apply(b.f, names, total, term),
        kept=[axes.index(axis) for axis in kept],
    )
    return View(value, kept, shape, x.dtype)


def _finish(b: Builder, x: View, like: torch.Tensor) -> View:
    return b.reshape(b.cast(x, like.dtype), views.shape_of(like))


def _divide(b: Builder, x: View, count: views.Size) -> View:
    element = views.element_of(x.dtype)

    def formula(total: _ir.Value, *dynamic: _ir.Value) -> _ir.Value:
        divisor = scalars.cast(b.f, dynamic[0], element) if dynamic else count
        return apply(b.f, ["arith.divf"], total, divisor)

    is_static = isinstance(count, int | float)
    return b.map([x] if is_static else [x, b.number(count)], x.shape, x.dtype, formula)


def _count(x: View, dims: Dims) -> views.Size:
    return math.prod(x.shape[axis] for axis in _find_axes(x, dims))


@lowers(aten.sum)
def _(b: Builder, x: View, dim: Dims = None, *_: Any, **__: Any) -> View:
    if b.result.dtype == torch.bool:
        raise Unsupported("adds booleans")
    return _finish(b, _fold(b, _widen(b, x, b.result.dtype), dim, _SUM, 0), b.result)


@lowers(aten.mean)
def _(b: Builder, x: View, dim: Dims = None, *_: Any, **__: Any) -> View:
    total = _fold(b, _widen(b, x, b.result.dtype), dim, _SUM, 0)
    return _finish(b, _divide(b, total, _count(x, dim)), b.result)


def _extreme(
    names: Sequence[str | None], identity: float, b: Builder, x: View, dim: Dims = None, *_: Any
) -> View:
    if not x.dtype.is_floating_point:
        raise Unsupported("has no lowering for integers")
    return _finish(b, _fold(b, _widen(b, x, x.dtype), dim, names, identity), b.result)


lowers(aten.amax, aten.max.default)(functools.partial(_extreme, _MOST, -math.inf))
lowers(aten.amin, aten.min.default)(functools.partial(_extreme, _LEAST, math.inf))


@lowers(aten.var_mean.correction)
def _(b: Builder, x: View, dim: Dims = None, correction: Any = None, **_: Any) -> list[View]:
    def square(term: _ir.Value, mean: _ir.Value) -> _ir.Value:
        deviation = apply(b.f, ["arith.subf"], term, mean)
        return apply(b.f, ["arith.mulf"], deviation, deviation)

    x, count = _widen(b, x, x.dtype), _count(x, dim)
    if not isinstance(count, int):
        raise Unsupported("has a dynamic number of terms")
    mean = _divide(b, _fold(b, x, dim, _SUM, 0), count)
    squares = _fold(b, b.map([x, mean], x.shape, x.dtype, square), dim, _SUM, 0)
    variance = _divide(b, squares, max(count - (1 if correction is None else correction), 0))
    return [_finish(b, *each) for each in zip((variance, mean), b.result, strict=True)]
