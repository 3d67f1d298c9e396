"""ATen's elementwise ops. As in PyTorch, each computes in at least f32, and rounds its result."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ... import _ir
from . import scalars, views
from .builder import Builder
from .rules import aten, lowers
from .views import Unsupported, View

prims = torch.ops.prims
Formula = Callable[..., _ir.Value]

# The op for floats, and that for integers.
_PLAIN = {
    aten.abs: ("math.absf", "math.absi"),
    aten.bitwise_and: (None, "arith.andi"),
    aten.bitwise_or: (None, "arith.ori"),
    aten.bitwise_xor: (None, "arith.xori"),
    aten.ceil: ("math.ceil", None),
    aten.cos: ("math.cos", None),
    aten.erf: ("math.erf", None),
    aten.exp: ("math.exp", None),
    aten.exp2: ("math.exp2", None),
    aten.expm1: ("math.expm1", None),
    aten.floor: ("math.floor", None),
    aten.log: ("math.log", None),
    aten.log1p: ("math.log1p", None),
    aten.log2: ("math.log2", None),
    aten.maximum: ("arith.maximumf", "arith.maxsi"),
    aten.minimum: ("arith.minimumf", "arith.minsi"),
    aten.mul: ("arith.mulf", "arith.muli"),
    aten.round.default: ("math.roundeven", None),
    aten.rsqrt: ("math.rsqrt", None),
    aten.sin: ("math.sin", None),
    aten.sqrt: ("math.sqrt", None),
    aten.tanh: ("math.tanh", None),
    aten.div.Tensor: ("arith.divf", None),
    aten.div.Scalar: ("arith.divf", None),
}


def apply(f: _ir.Function, names: Sequence[str | None], *operands: _ir.Value | float) -> _ir.Value:
    element = next(str(x.type) for x in operands if isinstance(x, _ir.Value))
    if (name := names[not scalars.is_float(element)]) is None:
        raise Unsupported(f"has no lowering for {element}")
    values = [x if isinstance(x, _ir.Value) else scalars.constant(f, x, element) for x in operands]
    return f.op(name, values, element)


def widen(dtype: torch.dtype) -> str:
    """The type in which tensors of this one are computed. That of booleans counts from 0 to 1."""
    if dtype == torch.bool:
        return "i32"
    return "f32" if dtype.is_floating_point and dtype != torch.float64 else views.element_of(dtype)


def compute(
    b: Builder, operands: Sequence[Any], formula: Formula, common: torch.dtype | None = None
) -> View:
    """The node's result. `formula` gets the operands in the type in which `common` is computed."""
    common = common or b.result.dtype
    wide, own = widen(common), views.element_of(common)
    operands = [x if isinstance(x, View | int | float) else b.number(x) for x in operands]

    def body(*elements: _ir.Value) -> _ir.Value:
        loaded = iter(elements)

        def load(x: Any) -> _ir.Value:
            if not isinstance(x, View):
                return scalars.constant(b.f, x, wide)
            element = next(loaded)
            return scalars.cast(b.f, scalars.cast(b.f, element, own) if x.shape else element, wide)

        return scalars.cast(b.f, formula(*map(load, operands)), views.element_of(b.result.dtype))

    return b.map([x for x in operands if isinstance(x, View)], b.shape, b.result.dtype, body)


def _plain(names: Sequence[str | None], b: Builder, *operands: Any) -> View:
    return compute(b, operands, functools.partial(apply, b.f, names))


for _op, _names in _PLAIN.items():
    lowers(_op)(functools.partial(_plain, _names))

_MULTIPLY, _DIVIDE = _PLAIN[aten.mul], _PLAIN[aten.div.Tensor]
_ADD, _SUBTRACT = ("arith.addf", "arith.addi"), ("arith.subf", "arith.subi")


def _sum(names: Sequence[str], b: Builder, x: Any, y: Any, alpha: Any = 1) -> View:
    if alpha == 1:
        return _plain(names, b, x, y)
    return compute(b, [x, y, alpha], lambda x, *y: apply(b.f, names, x, apply(b.f, _MULTIPLY, *y)))


lowers(aten.add)(functools.partial(_sum, _ADD))
lowers(aten.sub)(functools.partial(_sum, _SUBTRACT))


@lowers(aten.rsub)
def _(b: Builder, x: View, y: Any, alpha: Any = 1) -> View:
    return _sum(_SUBTRACT, b, y, x, alpha)


@lowers(aten.neg)
def _(b: Builder, x: View) -> View:
    return _plain(["arith.negf"], b, x) if x.dtype.is_floating_point else _sum(_SUBTRACT, b, 0, x)


@lowers(aten.reciprocal)
def _(b: Builder, x: View) -> View:
    return _plain(_DIVIDE, b, 1, x)


@lowers(aten.relu)
def _(b: Builder, x: View) -> View:
    return _plain(_PLAIN[aten.maximum], b, x, 0)


@lowers(aten.sigmoid)
def _(b: Builder, x: View) -> View:
    def formula(x: _ir.Value) -> _ir.Value:
        power = apply(b.f, ["math.exp"], apply(b.f, ["arith.negf"], x))
        return apply(b.f, _DIVIDE, 1, apply(b.f, _ADD, power, 1))

    return compute(b, [x], formula)


@lowers(aten.pow)
def _(b: Builder, x: Any, exponent: Any) -> View:
    if isinstance(exponent, int | float) and exponent in (1, 2, 3):
        product = functools.partial(apply, b.f, _MULTIPLY)
        return compute(b, [x], lambda x: functools.reduce(product, [x] * int(exponent)))
    if isinstance(exponent, float) and abs(exponent) == 0.5:
        return _plain(_PLAIN[aten.sqrt if exponent > 0 else aten.rsqrt], b, x)
    return _plain(("math.powf", None), b, x, exponent)


@lowers(aten.clamp, aten.clamp_min)
def _clamp(b: Builder, x: View, min: Any = None, max: Any = None) -> View:
    limits = {
        op: each for op, each in [(aten.maximum, min), (aten.minimum, max)] if each is not None
    }

    def formula(x: _ir.Value, *values: _ir.Value) -> _ir.Value:
        for op, value in zip(limits, values, strict=True):
            x = apply(b.f, _PLAIN[op], x, value)
        return x

    return compute(b, [x, *limits.values()], formula)


@lowers(aten.clamp_max)
def _(b: Builder, x: View, max: Any) -> View:
    return _clamp(b, x, None, max)


def _compare(name: str, b: Builder, x: View, y: Any) -> View:
    def stand_in(x: Any) -> Any:
        if isinstance(x, View):
            return torch.empty([1] * len(x.shape), dtype=x.dtype, device="meta")
        return x if isinstance(x, float) else 0

    common = torch.result_type(stand_in(x), stand_in(y))
    own = views.element_of(common)
    if not common.is_floating_point:
        common = torch.int64

    def formula(*pair: _ir.Value) -> _ir.Value:
        if common.is_floating_point:  # A number is rounded as the tensor was.
            rounded = (scalars.cast(b.f, each, own) for each in pair)
            pair = tuple(scalars.cast(b.f, each, widen(common)) for each in rounded)
        return scalars.compare(b.f, name, *pair)

    return compute(b, [x, y], formula, common)


for _name in "eq", "ne", "lt", "le", "gt", "ge":
    lowers(getattr(aten, _name))(functools.partial(_compare, _name))


@lowers(aten.logical_and)
def _(b: Builder, x: View, y: View) -> View:
    return _plain(_PLAIN[aten.bitwise_and], b, b.cast(x, torch.bool), b.cast(y, torch.bool))


@lowers(aten.logical_or)
def _(b: Builder, x: View, y: View) -> View:
    return _plain(_PLAIN[aten.bitwise_or], b, b.cast(x, torch.bool), b.cast(y, torch.bool))


@lowers(aten.logical_not)
def _(b: Builder, x: View) -> View:
    return _compare("eq", b, x, 0)


@lowers(aten.bitwise_not)
def _(b: Builder, x: View) -> View:
    return _plain(_PLAIN[aten.bitwise_xor], b, x, 1 if x.dtype == torch.bool else -1)


@lowers(aten.where.self)
def _where(b: Builder, condition: View, x: Any, y: Any) -> View:
    def formula(flag: _ir.Value, x: _ir.Value, y: _ir.Value) -> _ir.Value:
        return b.f.op("arith.select", [scalars.cast(b.f, flag, "i1"), x, y], x.type)

    return compute(b, [condition, x, y], formula)


@lowers(aten.masked_fill)
def _(b: Builder, x: View, mask: View, value: Any) -> View:
    return _where(b, mask, value, x)


@lowers(aten._to_copy, aten.clone, aten.lift_fresh_copy, prims.convert_element_type)
def _(b: Builder, x: View, *_: Any, **__: Any) -> View:
    return b.cast(x, b.result.dtype)


def _fill(b: Builder, number: Any) -> View:
    if isinstance(number, float) and not (
        b.result.dtype.is_floating_point or math.isfinite(number)
    ):
        raise Unsupported(f"fills integers with {number}")
    return compute(b, [number], lambda x: x)


lowers(aten.full, aten.full_like)(lambda b, _, fill_value, **__: _fill(b, fill_value))
lowers(aten.scalar_tensor)(lambda b, number, **_: _fill(b, number))
lowers(aten.zeros, aten.zeros_like, aten.new_zeros)(lambda b, *_, **__: _fill(b, 0))
lowers(aten.ones, aten.ones_like, aten.new_ones)(lambda b, *_, **__: _fill(b, 1))


@lowers(aten.arange)
def _(b: Builder, *bounds: Any, **_: Any) -> View:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1

    def formula(start: _ir.Value, step: _ir.Value) -> _ir.Value:
        count = b.f.op("arith.index_cast", [b.f.loop(0)], "i64")
        steps = apply(b.f, _MULTIPLY, scalars.cast(b.f, count, str(step.type)), step)
        return apply(b.f, _ADD, start, steps)

    wide = torch.float64 if b.result.dtype.is_floating_point else torch.int64
    return compute(b, [start, step], formula, wide)
