"""Looking up the rows of a quantized table."""

import dataclasses
from typing import Any

from . import _ir
from ._functions import describe_operand, program_for
from ._input_steps import Steps, apply_factors, apply_hadamard
from ._operands import as_array
from .prepared import AsStored, Prepared
from .tensor import QTensor, element_name


def check_table(table: QTensor | Prepared) -> None:
    steps = Steps.of(table)
    if steps.is_reordered or steps.matrix:
        raise ValueError(
            "an embedding takes neither an act-order table nor one with a matrix among its inputs; "
            "use rocq.quantize(table.dequantize(), format)"
        )


def _gather(f: _ir.Function, table: _ir.Value, rows: _ir.Value, element: str) -> _ir.Value:
    """The compiler decodes only the rows that are looked up."""
    type = _ir.tensor_type(table)
    if type.is_quantized:
        type = _ir.Tensor(type.shape, element)
        table = f.op("rocq.dequantize", [table], type)

    def read(row: _ir.Value) -> _ir.Value:
        index = f.op("arith.index_cast", [row], "index")
        value = f.op("tensor.extract", [table, index, f.loop(1)], type.element)
        return value if type.element == element else f.convert(f.convert(value, "f32"), element)

    return f.generic([(rows, [0])], f.empty(element, [*f.sizes(rows), f.sizes(table)[1]]), read)


def look_up(
    f: _ir.Function,
    table: _ir.Value,
    rows: _ir.Value,
    element: str,
    hadamard: int | None = None,
    factors: _ir.Value | None = None,
) -> _ir.Value:
    """Rows that are stored in another basis are turned back, as `Inputs.fold` does."""
    if not (hadamard or factors):
        return _gather(f, table, rows, element)
    values = _gather(f, table, rows, "f32")
    if hadamard:
        values = apply_hadamard(f, values, hadamard)
    if factors:
        values = apply_factors(f, values, factors)
    return f.cast(values, element)


@dataclasses.dataclass(frozen=True)
class _Embedding:
    table: _ir.Tensor
    index: str
    result: str
    steps: Steps

    def source(self) -> str:
        f = _ir.Function("embedding")
        rows = f.argument("rows", _ir.Tensor((None,), self.index))
        table, factors = f.argument("table", self.table), None
        if self.steps.has_factors:
            factors = f.argument("factors", _ir.Tensor(self.table.shape[1:], "f32"), weight=True)
        return f.finish(look_up(f, table, rows, self.result, self.steps.hadamard, factors))


def embed(rows: Any, table: Prepared, out: Any, target: str | None, stream: int) -> None:
    """`rows` is a vector of int32 or int64, and `table` has passed `check_table`."""
    rows, out = as_array(rows, "rows", stream), as_array(out, "out", stream, is_result=True)
    type = _ir.Tensor(table.shape, *describe_operand(table, "the table"))
    index, result = f"i{8 * rows.dtype.itemsize}", element_name(out.dtype, "the result")
    steps = Steps.of(table)
    factors = [table._beside["factors"]] if steps.has_factors else []
    program = program_for(_Embedding(type, index, result, steps), target, "auto", rows, table)
    program(rows, AsStored(table), *factors, out=out, stream=stream)
