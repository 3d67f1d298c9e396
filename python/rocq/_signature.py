"""What a program takes and gives."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _operands
from ._arrays import DTYPES, as_numpy, is_on_host
from ._operands import Array, DeviceArray, Operand, Shape
from ._rocq import runtime
from .prepared import Argument, find_prepared

Allocate = Callable[[Shape, np.dtype], Array]


def _as_number(value: Any, type: str, name: str) -> np.ndarray:
    """A float is rounded to its type. An integer must have a value that its type has."""
    dtype = DTYPES["i64" if type == "index" else type]
    given = as_numpy(value) if is_on_host(value) else None
    if given is None or given.size != 1 or not np.can_cast(given.dtype, np.float64):
        raise TypeError(f"{name} must be one number on the host, of {type}")
    with np.errstate(all="ignore"):
        number = given.astype(dtype)
    is_exact = number.item() == given.item()
    if not is_exact and (dtype.kind in "biu" or np.isfinite(given) != np.isfinite(number)):
        raise ValueError(f"{name} is {given.item()}, which {type} does not have")
    return number


class Signature:
    def __init__(self, code: runtime.Code, plan: dict[str, Any]) -> None:
        self._code = code
        self._plan = plan
        self._arguments = [
            Argument(type, packing, packing.digest if packing else "")
            for type, packing in zip(plan["arguments"], code.packings(), strict=True)
        ]
        self._tied = {type["tied"] for type in plan["results"] if "tied" in type}

    def is_scalar(self, argument: int) -> bool:
        return "scalar" in self._plan["arguments"][argument]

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
        if tied := [i for i in self._tied if role == "argument" and weights[i]]:
            raise TypeError(f"argument {tied[0]} is written in place, so it cannot be prepared")
        values = [
            weight._read_as(self._arguments[i], stream) if weight else value
            for i, (value, weight) in enumerate(zip(values, weights, strict=True))
        ]
        operands = [self._take_one(value, role, i, stream) for i, value in enumerate(values)]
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

    def _take_one(self, value: Any, role: str, index: int, stream: int) -> Operand:
        type, name = self._plan[f"{role}s"][index], f"{role} {index}"
        if "scalar" in type:
            number = _as_number(value, type["scalar"], name)
            return Operand(tuple(self._code.carry_scalar(index, number.tobytes())), [])
        is_tied = role == "argument" and index in self._tied
        operand = _operands.take(value, type, name, stream, is_result=is_tied or role == "result")
        operand.given = value if is_tied else None
        return operand

    def spare(self, arguments: Sequence[Any]) -> list[Any]:
        """With copies of the host's arrays that a call would write."""
        self.check_count(arguments, "argument")
        spared = list(arguments)
        for i in self._tied:
            type = self._plan["arguments"][i]
            operand = self._take_one(arguments[i], "argument", i, 0)
            parts = [part.copy() for part in operand.parts if isinstance(part, np.ndarray)]
            if parts:
                copy = Operand(operand.shape, [operand.without_gaps(part) for part in parts])
                spared[i] = _operands.give(copy, type)
        return spared

    def allocate_results(self, inputs: Sequence[Operand], allocate: Allocate) -> list[Operand]:
        layouts = self._code.infer_results([operand.shape for operand in inputs])
        return [
            inputs[type["tied"]]
            if "tied" in type
            else Operand(
                tuple(shape), list(map(allocate, map(tuple, parts), _operands.part_dtypes(type)))
            )
            for (shape, parts), type in zip(layouts, self._plan["results"], strict=True)
        ]

    def tie(self, inputs: Sequence[Operand], outputs: Sequence[Operand]) -> list[Operand]:
        """The outputs that a caller gave, of which the tied ones become their arguments."""
        tied = []
        for i, (output, type) in enumerate(zip(outputs, self._plan["results"], strict=True)):
            tied.append(inputs[type["tied"]] if "tied" in type else output)
            if tied[-1].native() != output.native():
                raise ValueError(
                    f"result {i} is tied to argument {type['tied']}, so it must be the same memory"
                )
        return tied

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
