"""What the functions that need no MLIR share: the choice of a chip, and their programs."""

import functools
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

import numpy as np

from ._arrays import is_on_host
from ._cache import compile_once
from ._devices import default_target
from ._operands import Array, DeviceQTensor, as_array
from .prepared import Prepared
from .program import Program
from .tensor import QTensor, element_name, spell_format

Operand = Array | QTensor | DeviceQTensor | Prepared


class Description(Hashable, Protocol):
    """All that a program depends on."""

    def source(self) -> str: ...


def _find_gpu(*operands: Operand | None) -> str | None:
    for operand in operands:
        if isinstance(operand, Prepared):
            if operand.device:
                return operand.device
            continue
        part = operand.parts[0] if isinstance(operand, DeviceQTensor) else operand
        if part is not None and not isinstance(part, QTensor) and not is_on_host(part):
            return f"hip:{part.__dlpack_device__()[1]}"
    return None


class Kind(NamedTuple):
    """A matrix's element type or format, as MLIR spells it."""

    element: str
    is_quantized: bool = False


def take_operand(value: Any, name: str, stream: int) -> Operand:
    if isinstance(value, QTensor | DeviceQTensor | Prepared):
        return value
    return as_array(value, name, stream)


def describe_operand(operand: Any, name: str) -> Kind:
    if getattr(operand, "format", None):
        return Kind(spell_format(operand.format, operand.sparse), is_quantized=True)
    return Kind(element_name(operand.dtype, name))


def check_flag(flag: object, name: str) -> bool:
    if not isinstance(flag, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {flag!r}")
    return bool(flag)


_chip_of = functools.cache(default_target)


_programs: weakref.WeakSet[Program] = weakref.WeakSet()


@functools.cache
def _program(description: Description, target: str, device: str, join_launches: bool) -> Program:
    program = Program(compile_once(description.source(), target, join_launches), device=device)
    _programs.add(program)
    return program


def wait(stream: int = 0) -> None:
    """Waits for the calls of `rocq.linear`, `rocq.paged_attention` and the like on a GPU's stream.

    It raises what their kernels found wrong, such as a page outside a cache.
    """
    for program in list(_programs):
        program.wait(stream)


def program_for(
    description: Description,
    target: str | None,
    device: str,
    *operands: Operand | None,
    join_launches: bool = False,
) -> Program:
    """Compiled once. With no target, it is for the GPU that holds the operands, or for `device`."""
    if target is None:
        target = _chip_of(_find_gpu(*operands) or device)
    return _program(description, target, device, join_launches)
