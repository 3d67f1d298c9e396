"""The ways in which an MLP joins its gate and its up, as formulas on f32."""

import math
from collections.abc import Callable

from ._ir import Function, Spelled, Value

Gate = Callable[[Function, Value, Value], Value]


def _apply(f: Function, name: str, *operands: Value | float) -> Value:
    return f.op(name, [x if isinstance(x, Value) else f.constant(x) for x in operands], "f32")


def _times_sigmoid(f: Function, x: Value, argument: Value, slope: float) -> Value:
    """`x * sigmoid(slope * argument)`, by the chip's own power of two and reciprocal."""
    own = Spelled("#arith.fastmath<afn>")
    exponent = _apply(f, "arith.mulf", argument, -slope * math.log2(math.e))
    total = _apply(f, "arith.addf", f.op("math.exp2", [exponent], "f32", fastmath=own), 1)
    share = f.op("arith.divf", [f.constant(1), total], "f32", fastmath=own)
    return _apply(f, "arith.mulf", x, share)


def _silu(f: Function, gate: Value, up: Value) -> Value:
    return _apply(f, "arith.mulf", _times_sigmoid(f, gate, gate, 1), up)


def _gelu(f: Function, gate: Value, up: Value) -> Value:
    error = _apply(f, "math.erf", _apply(f, "arith.mulf", gate, math.sqrt(0.5)))
    share = _apply(f, "math.fma", error, 0.5, 0.5)
    return _apply(f, "arith.mulf", _apply(f, "arith.mulf", gate, share), up)


def _gelu_tanh(f: Function, gate: Value, up: Value) -> Value:
    factor = _apply(f, "math.fma", _apply(f, "arith.mulf", gate, gate), 0.044715, 1)
    cubic = _apply(f, "arith.mulf", gate, factor)
    return _apply(f, "arith.mulf", _times_sigmoid(f, gate, cubic, math.sqrt(8 / math.pi)), up)


def _swigluoai(f: Function, gate: Value, up: Value) -> Value:
    limit, slope = 7, 1.702
    gate = _apply(f, "arith.minimumf", gate, limit)
    up = _apply(f, "arith.maximumf", _apply(f, "arith.minimumf", up, limit), -limit)
    raised = _apply(f, "arith.addf", up, 1)
    return _apply(f, "arith.mulf", _times_sigmoid(f, gate, gate, slope), raised)


GATES: dict[str, Gate] = {
    "silu": _silu,
    "gelu": _gelu,
    "gelu_tanh": _gelu_tanh,
    "swigluoai": _swigluoai,
}


def check_activation(activation: str) -> None:
    if activation not in GATES:
        raise ValueError(f"activation must be one of {', '.join(GATES)}, not {activation!r}")
