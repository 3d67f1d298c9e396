"""Looking up the rows of a quantized table."""

import dataclasses
from typing import Any

from . import _ir
from ._functions import describe_operand, program_for
from ._operands import as_array
from .prepared import AsStored, Prepared
from .tensor import element_name


def look_up(f: _ir.Function, table: _ir.Value, rows: _ir.Value, element: str) -> _ir.Value:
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


@dataclasses.dataclass(frozen=True)
class _Embedding:
    table: _ir.Tensor
    index: str
    result: str

    def source(self) -> str:
        f = _ir.Function("embedding")
        rows = f.argument("rows", _ir.Tensor((None,), self.index))
        return f.finish(look_up(f, f.argument("table", self.table), rows, self.result))


def embed(rows: Any, table: Prepared, out: Any, target: str | None, stream: int) -> None:
    """`rows` is a vector of int32 or int64."""
    rows, out = as_array(rows, "rows", stream), as_array(out, "out", stream, is_result=True)
    type = _ir.Tensor(table.shape, *describe_operand(table, "the table"))
    index, result = f"i{8 * rows.dtype.itemsize}", element_name(out.dtype, "the result")
    program = program_for(_Embedding(type, index, result), target, "auto", rows, table)
    program(rows, AsStored(table), out=out, stream=stream)
