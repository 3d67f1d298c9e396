"""A linear layer, with no MLIR to write."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from . import _ir
from ._functions import Operand, program_for
from ._operands import Array, DeviceArray, DeviceQTensor, Shape, as_array
from ._rocq import numerics
from .prepared import Prepared, stored
from .tensor import QTensor, element_name


class _Kind(NamedTuple):
    """A matrix's element type or format, as MLIR spells it."""

    element: str
    is_quantized: bool = False


@dataclasses.dataclass(frozen=True)
class _Layer:
    outputs: int
    inputs: int
    x: _Kind
    weight: _Kind
    activations: str | None
    bias: str | None
    result: str
    is_reordered: bool

    def source(self) -> str:
        f = _ir.Function("linear")
        x_type = _ir.Tensor((None, self.inputs), *self.x)
        y_type = _ir.Tensor((None, self.outputs), self.result)
        x = f.argument("x", x_type)
        w = f.argument("w", _ir.Tensor((self.outputs, self.inputs), *self.weight), is_weight=True)

        def gather(column: _ir.Value) -> _ir.Value:
            row = f.op("linalg.index", [], "index", dim=0)
            index = f.op("arith.index_cast", [column], "index")
            return f.op("tensor.extract", [x, row, index], self.x.element)

        def add(sum: _ir.Value, term: _ir.Value) -> _ir.Value:
            return f.convert(f.op("arith.addf", [sum, f.convert(term, "f32")], "f32"), self.result)

        if self.is_reordered:
            order = f.argument("order", _ir.Tensor((self.inputs,), "i64"), is_weight=True)
            x = f.map([order], x_type, x, gather)
        if self.activations and self.activations != self.x.element:
            x = f.op("rocq.quantize", [x], _ir.Tensor(x_type.shape, self.activations, True))
        if self.bias is None:
            return f.finish(f.op("rocq.matmul", [x, w], y_type))
        bias = f.argument("bias", _ir.Tensor((self.outputs,), self.bias))
        sums = f.op("rocq.matmul", [x, w], y_type._replace(element="f32"))
        return f.finish(f.map([sums, bias], y_type, sums, add))


def _kind(operand: Operand, name: str) -> _Kind:
    if isinstance(operand, QTensor | DeviceQTensor):
        return _Kind(str(numerics.Format(operand.format)) + ", 2:4" * operand.sparse, True)
    return _Kind(element_name(operand.dtype, name))


def _operand(value: Any, name: str, stream: int) -> Operand:
    value = stored(value)
    return value if isinstance(value, QTensor | DeviceQTensor) else as_array(value, name, stream)


def _as_stored(w: Any) -> Sequence[Any]:
    """The weight, followed by the order of its columns if that is act-order."""
    if isinstance(w, Prepared):
        return w._act_order or [w]
    if isinstance(w, QTensor) and w.column_order is not None:
        return [w.as_stored(), w.column_order]
    return [w]


def _reshape(array: Any, shape: Shape) -> Any:
    if isinstance(array, DeviceArray):
        return dataclasses.replace(array, shape=shape)
    return array.reshape(shape)


def _describe(
    x: Operand,
    w: Operand,
    bias: Array | None,
    activations: str | None,
    dtype: DTypeLike | None,
    is_reordered: bool,
) -> _Layer:
    if len(w.shape) != 2 or x.shape[-1:] != w.shape[1:]:
        raise ValueError(f"x must be [..., K] and w [N, K], but they are {x.shape} and {w.shape}")
    if bias is not None and bias.shape != w.shape[:1]:
        raise ValueError(f"bias must have the shape {w.shape[:1]}, not {bias.shape}")
    x_kind, w_kind = _kind(x, "x"), _kind(w, "w")
    if w_kind.element == "f32":
        raise TypeError('no matrix instruction takes a float32 w; use rocq.quantize(w, "bf16")')
    if activations is not None:
        activations = str(numerics.Format(activations))
    if x_kind.element == "f32" and activations is None:
        raise TypeError(
            "no matrix instruction takes a float32 x; say what to round it to, "
            'as in activations="bf16"'
        )
    is_changed = is_reordered or activations not in (None, x_kind.element)
    if x_kind.is_quantized and (len(x.shape) != 2 or is_changed):
        raise ValueError(
            "a quantized x must be a matrix, and can be neither quantized again nor reordered "
            "for an act-order w"
        )
    if dtype is None:
        dtype = getattr(x, "dtype", np.float32)
    return _Layer(
        outputs=w.shape[0],
        inputs=w.shape[1],
        x=x_kind,
        weight=w_kind,
        activations=activations,
        bias=None if bias is None else element_name(bias.dtype, "bias"),
        result=element_name(np.dtype(dtype), "the result"),
        is_reordered=is_reordered,
    )


def linear(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    activations: str | None = None,
    dtype: DTypeLike | None = None,
    target: str | None = None,
    device: str = "auto",
    out: Any = None,
    stream: int = 0,
) -> Any:
    """Computes `x @ w.T + bias` for x of the shape [..., K] and w of [N, K].

    `w` is a QTensor or an f16 or bf16 array, which is repacked at each call, or what `rocq.prepare`
    made of one, which is repacked once. With `activations`, a format, x is quantized on the way.
    The result has x's type unless `dtype` gives another. `target` defaults to the chip of the GPU,
    and to gfx950 on the emulator. `device`, `out` and `stream` are those of a `Program`.

    A layer is compiled once for any number of rows, and kept on disk for later processes.
    """
    x = _operand(x, "x", stream)
    weights = _as_stored(w)
    matrix = _operand(weights[0], "w", stream)
    vector = None if bias is None else as_array(stored(bias), "bias", stream)
    result = None if out is None else as_array(out, "out", stream, is_result=True)
    layer = _describe(x, matrix, vector, activations, dtype, is_reordered=len(weights) > 1)
    program = program_for(layer, target, device, x, matrix, vector, result)

    rows, shape = math.prod(x.shape[:-1]), (*x.shape[:-1], layer.outputs)
    if len(x.shape) != 2:
        x = _reshape(x, (rows, layer.inputs))
    arguments = (
        [x, *weights]
        if bias is None
        else [x, *weights, bias if isinstance(bias, Prepared) else vector]
    )
    if result is None:
        return _reshape(program(*arguments, stream=stream), shape)

    if result.shape != shape or (isinstance(result, np.ndarray) and not result.flags.c_contiguous):
        raise ValueError(f"out must be contiguous, and have the shape {shape}")
    program(*arguments, out=_reshape(result, (rows, layer.outputs)), stream=stream)
    return out
