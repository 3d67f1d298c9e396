"""A linear layer, with no MLIR to write."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ._arrays import is_on_host
from ._cache import compile_once
from ._devices import default_target
from ._operands import Array, DeviceArray, DeviceQTensor, Shape, as_array
from ._rocq import numerics
from .prepared import Prepared, stored
from .program import Program
from .tensor import QTensor, element_name

_Operand = Array | QTensor | DeviceQTensor


class _Kind(NamedTuple):
    """A matrix's element type or format, as MLIR spells it."""

    element: str
    is_quantized: bool = False

    def type(self, rows: int | str, columns: int) -> str:
        if self.is_quantized:
            return f"!rocq.tensor<{rows}x{columns}, {self.element}>"
        return f"tensor<{rows}x{columns}x{self.element}>"


@dataclasses.dataclass(frozen=True)
class _Layer:
    """All that the program of a layer depends on."""

    outputs: int
    inputs: int
    x: _Kind
    weight: _Kind
    activations: str | None
    bias: str | None
    result: str
    is_reordered: bool

    def source(self) -> str:
        x, y = self.x.type("?", self.inputs), f"tensor<?x{self.outputs}x{self.result}>"
        weight = self.weight.type(self.outputs, self.inputs)
        arguments = [f"%x: {x}", f"%w: {weight} {{rocq.weight}}"]
        body, lhs = [], "%x"
        if self.is_reordered:
            arguments.append(f"%order: tensor<{self.inputs}xi64> {{rocq.weight}}")
            body.append(self._reorder(x))
            lhs = "%ordered"
        if self.activations not in (None, self.x.element):
            quantized = f"!rocq.tensor<?x{self.inputs}, {self.activations}>"
            body.append(f"%q = rocq.quantize {lhs} : {x} -> {quantized}")
            lhs, x = "%q", quantized
        if self.bias is None:
            body.append(f"%y = rocq.matmul {lhs}, %w : {x}, {weight} -> {y}")
        else:
            sums = f"tensor<?x{self.outputs}xf32>"
            arguments.append(f"%bias: tensor<{self.outputs}x{self.bias}>")
            body.append(f"%sums = rocq.matmul {lhs}, %w : {x}, {weight} -> {sums}")
            body.append(self._add_bias(sums, y))
        lines = "\n  ".join([*body, f"return %y : {y}"])
        return f"func.func @linear({', '.join(arguments)}) -> {y} {{\n  {lines}\n}}\n"

    def _reorder(self, type: str) -> str:
        return f"""%first = arith.constant 0 : index
  %tokens = tensor.dim %x, %first : {type}
  %blank = tensor.empty(%tokens) : {type}
  %ordered = linalg.generic {{
      indexing_maps = [affine_map<(m, k) -> (k)>, affine_map<(m, k) -> (m, k)>],
      iterator_types = ["parallel", "parallel"]}}
      ins(%order : tensor<{self.inputs}xi64>) outs(%blank : {type}) {{
  ^bb0(%stored: i64, %unused: {self.x.element}):
    %row = linalg.index 0 : index
    %column = arith.index_cast %stored : i64 to index
    %element = tensor.extract %x[%row, %column] : {type}
    linalg.yield %element : {self.x.element}
  }} -> {type}"""

    def _add_bias(self, sums: str, type: str) -> str:
        steps, term, total = [], "%b", "%total"
        if self.bias != "f32":
            steps.append(f"%term = arith.extf %b : {self.bias} to f32")
            term = "%term"
        steps.append(f"%total = arith.addf %sum, {term} : f32")
        if self.result != "f32":
            steps.append(f"%rounded = arith.truncf %total : f32 to {self.result}")
            total = "%rounded"
        lines = "\n    ".join([*steps, f"linalg.yield {total} : {self.result}"])
        return f"""%c0 = arith.constant 0 : index
  %rows = tensor.dim %sums, %c0 : {sums}
  %empty = tensor.empty(%rows) : {type}
  %y = linalg.generic {{
      indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (n)>,
                       affine_map<(m, n) -> (m, n)>],
      iterator_types = ["parallel", "parallel"]}}
      ins(%sums, %bias : {sums}, tensor<{self.outputs}x{self.bias}>) outs(%empty : {type}) {{
  ^bb0(%sum: f32, %b: {self.bias}, %unused: {self.result}):
    {lines}
  }} -> {type}"""


def _kind(operand: _Operand, name: str) -> _Kind:
    if isinstance(operand, QTensor | DeviceQTensor):
        return _Kind(str(numerics.Format(operand.format)) + ", 2:4" * operand.sparse, True)
    return _Kind(element_name(operand.dtype, name))


def _operand(value: Any, name: str, stream: int) -> _Operand:
    value = stored(value)
    return value if isinstance(value, QTensor | DeviceQTensor) else as_array(value, name, stream)


def _as_stored(w: Any) -> Sequence[Any]:
    """The weight, followed by the order of its columns if that is act-order."""
    if isinstance(w, Prepared):
        return w._act_order or [w]
    if isinstance(w, QTensor) and w.column_order is not None:
        return [w.as_stored(), w.column_order]
    return [w]


def _find_gpu(*operands: _Operand | None) -> str | None:
    for operand in operands:
        part = operand.parts[0] if isinstance(operand, DeviceQTensor) else operand
        if part is not None and not isinstance(part, QTensor) and not is_on_host(part):
            return f"hip:{part.__dlpack_device__()[1]}"
    return None


def _reshape(array: Any, shape: Shape) -> Any:
    if isinstance(array, DeviceArray):
        return dataclasses.replace(array, shape=shape)
    return array.reshape(shape)


_chip_of = functools.cache(default_target)


@functools.cache
def _program(layer: _Layer, target: str, device: str) -> Program:
    return Program(compile_once(layer.source(), target), device=device)


def _describe(
    x: _Operand,
    w: _Operand,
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
    if target is None:
        target = _chip_of(_find_gpu(x, matrix, vector, result) or device)
    program = _program(layer, target, device)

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
