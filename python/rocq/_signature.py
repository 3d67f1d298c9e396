"""What a program takes and gives."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _operands
from ._operands import Array, DeviceArray, Operand, Shape
from ._rocq import runtime
from .tensor import QTensor, sparsify

Allocate = Callable[[Shape, np.dtype], Array]


def _verify_mask(mask: np.ndarray) -> None:
    sparsify(np.zeros(mask.shape, np.float16), mask)


def _verify_indices(indices: np.ndarray, columns: int) -> None:
    *rows, row_bytes = indices.shape
    # Where the columns are dynamic, the last nibble of a row may be spare.
    columns = columns or max(8 * row_bytes - 4, 0)
    data = np.zeros((*rows, -(-columns // 4) * 4), np.uint8)
    QTensor("f16", (*rows, columns), data, indices=indices)


class Signature:
    def __init__(self, code: runtime.Code, plan: dict[str, Any]) -> None:
        self._code = code
        self._plan = plan
        reports = [each.get("report", {}) for each in [*plan["preparations"], *plan["launches"]]]
        self._masks = sorted({index for report in reports for index in report.get("masks", ())})
        self._indices = [entry for report in reports for entry in report.get("indices", ())]

    def check_count(self, values: Sequence[Any], role: str) -> None:
        count = len(self._plan[f"{role}s"])
        if len(values) != count:
            raise TypeError(
                f"{self._plan['name']} has {count} {role}{'s' * (count != 1)}, "
                f"but was given {len(values)}"
            )

    def take(self, values: Sequence[Any], role: str, stream: int = 0) -> list[Operand]:
        """Checks the types of the values for each "argument" or "result"."""
        self.check_count(values, role)
        operands = [
            _operands.take(value, type, f"{role} {i}", stream, is_result=role == "result")
            for i, (value, type) in enumerate(zip(values, self._plan[f"{role}s"], strict=True))
        ]
        if role == "argument":
            self._check_patterns(operands)
        return operands

    def _check_patterns(self, arguments: Sequence[Operand]) -> None:
        """A kernel cannot refuse what breaks 2:4. An array on a GPU is taken on trust."""

        def check(index: int, verify: Callable[..., None], *details: int) -> None:
            (array,) = arguments[index].parts
            if isinstance(array, np.ndarray):
                try:
                    verify(array, *details)
                except ValueError as error:
                    raise ValueError(f"argument {index}: {error}") from None

        for index in self._masks:
            check(index, _verify_mask)
        for index, columns in self._indices:
            check(index, _verify_indices, columns)

    def allocate_results(self, inputs: Sequence[Operand], allocate: Allocate) -> list[Operand]:
        layouts = self._code.infer_results([operand.shape for operand in inputs])
        return [
            Operand(
                tuple(shape), list(map(allocate, map(tuple, parts), _operands.part_dtypes(type)))
            )
            for (shape, parts), type in zip(layouts, self._plan["results"], strict=True)
        ]

    def give(self, outputs: Sequence[Operand], partial: bool = False) -> tuple[Any, ...]:
        """A 2:4 tensor that is partly written is no valid QTensor, and comes as its parts."""
        return tuple(
            tuple(output.parts) if partial and type.get("sparse") else _operands.give(output, type)
            for output, type in zip(outputs, self._plan["results"], strict=True)
        )


def find_gpu(operands: Sequence[Operand]) -> str | None:
    parts = (part for operand in operands for part in operand.parts)
    gpus = sorted({f"hip:{part.gpu}" for part in parts if isinstance(part, DeviceArray)})
    if len(gpus) > 1:
        raise ValueError(f"the arrays are on different GPUs: {', '.join(gpus)}")
    return gpus[0] if gpus else None
