"""What a program takes and gives."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _operands
from ._operands import Array, DeviceArray, Operand, Shape
from ._rocq import runtime
from .prepared import Argument, find_prepared

Allocate = Callable[[Shape, np.dtype], Array]


class Signature:
    def __init__(self, code: runtime.Code, plan: dict[str, Any]) -> None:
        self._code = code
        self._plan = plan
        self._arguments = [
            Argument(type, packing, packing.digest if packing else "")
            for type, packing in zip(plan["arguments"], code.packings(), strict=True)
        ]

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
        weights = [find_prepared(value) if role == "argument" else None for value in values]
        values = [
            weight._read_as(self._arguments[i], stream) if weight else value
            for i, (value, weight) in enumerate(zip(values, weights, strict=True))
        ]
        operands = [
            _operands.take(value, type, f"{role} {i}", stream, is_result=role == "result")
            for i, (value, type) in enumerate(zip(values, self._plan[f"{role}s"], strict=True))
        ]
        if role == "argument" and "checks" in self._plan:
            # The device checks the rest, but a GPU's refusal waits for `Program.wait`.
            self._code.run_checks(
                [
                    operand.native()
                    if all(isinstance(part, np.ndarray) for part in operand.parts)
                    and not operand.digest
                    else operand.outline()
                    for operand in operands
                ]
            )
        return operands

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
