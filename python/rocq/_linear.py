"""A linear layer, with no MLIR to write."""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from . import _input_steps, _ir
from ._arrays import DTYPES
from ._functions import Kind, Operand, check_flag, describe_operand, program_for, take_operand
from ._input_steps import Steps
from ._operands import Array, DeviceArray, Shape, allocate_result, as_array
from ._rocq import numerics
from ._session import Call
from .prepared import AsStored, Prepared, arrays_beside, as_given
from .tensor import QTensor, element_name


class Options(NamedTuple):
    """Those of `linear` that decide its program."""

    activations: str | None = None
    dtype: Any = None
    target: str | None = None
    device: str = "auto"
    batch_invariant: bool = False
    exact: bool = False


@dataclasses.dataclass(frozen=True)
class _Layer:
    outputs: int
    inputs: int
    x: Kind
    weight: Kind
    activations: str | None
    bias: str | None
    result: str
    steps: Steps
    is_batch_invariant: bool
    is_exact: bool

    def source(self) -> str:
        f = _ir.Function("linear")
        x = f.argument("x", _ir.Tensor((None, self.inputs), *self.x))
        w = f.argument("w", _ir.Tensor((self.outputs, self.inputs), *self.weight), weight=True)
        types = self.steps.list_arguments(self.inputs)
        given = {name: f.argument(name, type, weight=True) for name, type in types.items()}
        bias = f.argument("bias", _ir.Tensor((self.outputs,), self.bias)) if self.bias else None
        x = _input_steps.build(f, x, self.steps, given, self.activations)
        y = multiply(f, x, w, bias, self.result, self.is_exact)
        return f.finish(y, batch_invariant=self.is_batch_invariant)


def multiply(
    f: _ir.Function,
    x: _ir.Value,
    w: _ir.Value,
    bias: _ir.Value | None,
    element: str,
    is_exact: bool = False,
) -> _ir.Value:
    """The bias is added before the sums are rounded."""
    shape = *_ir.tensor_type(x).shape[:-1], _ir.tensor_type(w).shape[-2]
    type = _ir.Tensor(shape, "f32" if bias else element)
    sums = f.op("rocq.matmul", [x, w], type, **{"rocq.exact": is_exact})

    def add(sum: _ir.Value, term: _ir.Value) -> _ir.Value:
        return f.convert(f.op("arith.addf", [sum, f.convert(term, "f32")], "f32"), element)

    return f.map([sums, bias], element, add) if bias else sums


def _as_stored(w: Any) -> tuple[Sequence[Any], Steps]:
    """The weight and the arrays that go with it, and what is done with those."""
    if isinstance(w, Prepared):
        return [AsStored(w), *w._beside.values()], Steps.of(w)
    if isinstance(w, QTensor):
        return [w.as_stored(), *arrays_beside(w).values()], Steps.of(w)
    return [w], Steps()


def _reshape(array: Any, shape: Shape) -> Any:
    if isinstance(array, DeviceArray):
        return dataclasses.replace(array, shape=shape)
    return array.reshape(shape)


def check_weight_type(element: str, name: str) -> None:
    if element == "f32":
        raise TypeError(
            f'no matrix instruction takes a float32 {name}; use rocq.quantize({name}, "bf16")'
        )


def check_input_type(element: str, activations: str | None) -> None:
    if element == "f32" and activations is None:
        raise TypeError(
            "no matrix instruction takes a float32 x; say what to round it to, "
            'as in activations="bf16"'
        )


def _describe(x: Operand, w: Operand, bias: Any, options: Options, steps: Steps) -> _Layer:
    activations, dtype = options.activations, options.dtype
    if len(w.shape) != 2 or x.shape[-1:] != w.shape[1:]:
        raise ValueError(f"x must be [..., K] and w [N, K], but they are {x.shape} and {w.shape}")
    if bias is not None and bias.shape != w.shape[:1]:
        raise ValueError(f"bias must have the shape {w.shape[:1]}, not {bias.shape}")
    x_kind, w_kind = describe_operand(x, "x"), describe_operand(w, "w")
    check_weight_type(w_kind.element, "w")
    if activations is not None:
        activations = str(numerics.Format(activations))
    check_input_type(x_kind.element, activations)
    is_changed = steps.changes_values or activations not in (None, x_kind.element)
    if x_kind.is_quantized and (len(x.shape) != 2 or is_changed):
        raise ValueError(
            "a quantized x must be a matrix, and can be neither quantized again nor reordered "
            "or transformed for w"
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
        steps=steps,
        is_batch_invariant=check_flag(options.batch_invariant, "batch_invariant"),
        is_exact=check_flag(options.exact, "exact"),
    )


class WarmLayer:
    """Repeats a call on a GPU with other rows, and does none of what the first one settled."""

    def __init__(self, call: Call, layer: _Layer, x_dtype: np.dtype) -> None:
        self.device, self.dtype = call.device, DTYPES[layer.result]
        self._call, self._inputs, self._outputs = call, layer.inputs, layer.outputs
        self._x_bytes = layer.inputs * x_dtype.itemsize
        self._y_bytes = layer.outputs * self.dtype.itemsize
        self._weights = call.arguments[1 : 2 + len(layer.steps.list_arguments(layer.inputs))]
        self._bias_bytes = layer.outputs * DTYPES[layer.bias].itemsize if layer.bias else 0

    def issue(self, rows: int, x: int, bias: int | None, y: int, stream: int) -> None:
        """Takes the addresses of dense arrays that have the types of the first call's."""
        arguments = [((rows, self._inputs), [(x, rows * self._x_bytes)], ""), *self._weights]
        if bias is not None:
            arguments.append(((self._outputs,), [(bias, self._bias_bytes)], ""))
        result = (rows, self._outputs), [(y, rows * self._y_bytes)], ""
        self._call.issue(arguments, [result], stream)

    def __call__(
        self, x: DeviceArray, bias: DeviceArray | None, y: DeviceArray | None, stream: int
    ) -> DeviceArray | None:
        """None for a call that is wrong, and is left to the code that can say why."""
        leading = x.shape[:-1]
        shape = (*leading, self._outputs)
        if x.shape[-1:] != (self._inputs,):
            return None
        if y is None:
            y = allocate_result(self.device, stream, shape, self.dtype)
        elif y.shape != shape or y.gpu != x.gpu or y.dtype != self.dtype:
            return None
        address = None if bias is None else bias.address
        self.issue(math.prod(leading), x.address, address, y.address, stream)
        y._written_on(stream)
        return y


def _warm_key(x: Any, bias: Any, options: Options) -> Hashable:
    """None unless the call is on one GPU."""
    if type(x) is not DeviceArray:
        return None
    if bias is None:
        return x.gpu, x.dtype, options
    if type(bias) is not DeviceArray:
        return None
    return x.gpu, x.dtype, options, bias.gpu, bias.dtype, bias.shape


def find_warm_layer(x: Any, w: Prepared, bias: Any, options: Options) -> WarmLayer | None:
    """That of an earlier call with such arrays."""
    return w._calls.get(_warm_key(x, bias, options))


def _call_anew(x: Any, w: Any, bias: Any, y: Array | None, options: Options, stream: int) -> Any:
    weights, steps = _as_stored(w)
    matrix = w if isinstance(w, Prepared) else take_operand(weights[0], "w", stream)
    key, chosen = _warm_key(x, bias, options), options
    if isinstance(w, Prepared):
        chosen = options._replace(
            activations=options.activations or w._defaults.activations,
            target=options.target or w.target,
        )
    if chosen.activations is None and not getattr(x, "format", None):
        chosen = chosen._replace(activations=steps.format)
    layer = _describe(x, matrix, bias, chosen, steps)
    program = program_for(layer, chosen.target, chosen.device, x, matrix, bias, y)

    rows, shape = math.prod(x.shape[:-1]), (*x.shape[:-1], layer.outputs)
    if len(x.shape) != 2:
        x = _reshape(x, (rows, layer.inputs))
    arguments = [x, *weights] if bias is None else [x, *weights, bias]
    if y is None:
        y = _reshape(program(*arguments, stream=stream), shape)
    elif y.shape != shape or (isinstance(y, np.ndarray) and not y.flags.c_contiguous):
        raise ValueError(f"out must be contiguous, and have the shape {shape}")
    else:
        program(*arguments, out=_reshape(y, (rows, layer.outputs)), stream=stream)
    if isinstance(w, Prepared) and key is not None:
        w._calls[key] = WarmLayer(program._bind(arguments, x.gpu, stream), layer, x.dtype)
    return y


def linear(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    activations: str | None = None,
    dtype: DTypeLike | None = None,
    batch_invariant: bool = False,
    exact: bool = False,
    target: str | None = None,
    device: str = "auto",
    out: Any = None,
    stream: int = 0,
) -> Any:
    """Computes `x @ w.T + bias` for x of the shape [..., K] and w of [N, K].

    `w` is a QTensor or an f16 or bf16 array, which is packed at each call, or what `rocq.prepare`
    made of one. With `activations`, a format, x is quantized on the way; a weight from a checkpoint
    brings its maker's, and any transform of x. The result has x's type unless `dtype` gives
    another. With `batch_invariant`, a row's bits do not depend on the other rows. With `exact`,
    scaled weights are not rounded to x's type. `target` defaults to the chip of the GPU, and to
    gfx950 on the emulator. `device`, `out` and `stream` are those of a `Program`.

    A layer is compiled once for any number of rows, and kept on disk for later processes.
    """
    dtype = None if dtype is None else np.dtype(dtype)
    options = Options(activations, dtype, target, device, batch_invariant, exact)
    x = take_operand(as_given(x, stream) if type(x) is Prepared else x, "x", stream)
    if bias is not None:
        # On the host, a prepared bias has copies on GPUs, which its program finds.
        is_kept = type(bias) is Prepared and bias.device is None and bias.format is None
        bias = bias if is_kept else as_array(as_given(bias, stream), "bias", stream)
    y = None if out is None else as_array(out, "out", stream, is_result=True)
    warm = find_warm_layer(x, w, bias, options) if type(w) is Prepared else None
    result = None
    if warm and (y is None or type(y) is DeviceArray):
        result = warm(x, bias, y, stream)
    if result is None:
        result = _call_anew(x, w, bias, y, options, stream)
    return result if out is None else out
