"""All ranks of a program in one process, on host arrays. Most programs have one rank."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._arrays import as_numpy
from ._operands import Operand
from ._rocq import runtime
from ._session import Session, Weights
from ._signature import Allocate, Signature, find_gpu
from .emulator import Counters
from .prepared import as_given
from .tensor import QTensor


def _split(value: Any, name: str, ranks: int) -> Sequence[Any]:
    if isinstance(value, list | tuple):
        if len(value) != ranks:
            raise ValueError(f"{name} lists {len(value)} values, but the program has {ranks} ranks")
        return value
    value = as_given(value)
    value = value if isinstance(value, QTensor) else as_numpy(value)
    if value.shape[:1] != (ranks,) or (isinstance(value, QTensor) and len(value.shape) < 2):
        raise ValueError(
            f"{name} has shape {list(value.shape)}, but needs a leading axis of {ranks} ranks"
        )
    if isinstance(value, np.ndarray):
        return list(value)
    values = []
    for rank in range(ranks):
        parts = value._parts_with_rows
        if any(len(array) != ranks for array in parts.values()):
            raise ValueError(f"the scales of {name} span its ranks; give a list, one for each rank")
        own = {part: array[rank] for part, array in parts.items()}
        values.append(dataclasses.replace(value, shape=value.shape[1:], **own))
    return values


def _stack(values: Sequence[Any]) -> Any:
    """With a leading axis of ranks if one tensor can hold them, and otherwise as a list."""
    first = values[0]
    if not all(hasattr(value, "shape") and value.shape == first.shape for value in values):
        return list(values)
    if not isinstance(first, QTensor):
        return np.stack(values)
    if first.factor is not None and any(value.factor != first.factor for value in values):
        return list(values)
    parts: dict[str, Any] = {
        name: np.stack([getattr(value, name) for value in values])
        for name in first._parts_with_rows
    }
    try:
        return dataclasses.replace(first, shape=(len(values), *first.shape), **parts)
    except ValueError:  # Vectors whose blocks would span the ranks.
        return list(values)


@dataclasses.dataclass
class _Share:
    """One rank's share of one call."""

    session: Session
    values: Sequence[Any]
    inputs: list[Operand]
    outputs: list[Operand]
    weights: Weights = dataclasses.field(init=False)


# By call and by rank. A rank that stays away has no share.
Batch = list[list[_Share | None]]


def _present(batch: Batch) -> list[_Share]:
    return [share for shares in batch for share in shares if share]


class Team:
    def __init__(
        self,
        devices: Sequence[runtime.Device],
        code: runtime.Code,
        plan: dict[str, Any],
        timeout: float,
    ) -> None:
        self.devices = devices
        self._signature = Signature(code, plan)
        places = runtime.create_groups(devices, timeout) if len(devices) > 1 else devices
        self.sessions = [Session(place, code) for place in places]
        self.is_broken = False

    def _share_out(self, arguments: Sequence[Any], allocate: Allocate) -> list[_Share | None]:
        self._signature.check_count(arguments, "argument")
        ranks = len(self.sessions)
        columns = [
            [value] * ranks
            if ranks == 1 or (self._signature.is_scalar(i) and np.ndim(value) == 0)
            else _split(value, f"argument {i}", ranks)
            for i, value in enumerate(arguments)
        ]
        shares: list[_Share | None] = []
        for rank, session in enumerate(self.sessions):
            values = [column[rank] for column in columns]
            if ranks > 1 and any(value is None for value in values):
                shares.append(None)
                continue
            inputs = self._signature.take(values, "argument")
            if find_gpu(inputs):
                raise ValueError("the emulator, and a call of all ranks, take only host arrays")
            outputs = self._signature.allocate_results(inputs, allocate)
            shares.append(_Share(session, values, inputs, outputs))
        return shares

    def prepare(self, calls: Sequence[Sequence[Any]], allocate: Allocate, anew: bool) -> Batch:
        """Checks the calls and prepares weights: all `anew`, or those that can be kept."""
        batch = [self._share_out(arguments, allocate) for arguments in calls]
        for share in _present(batch):
            if anew:
                share.weights = share.session.prepare_all(share.inputs)
            else:
                share.weights = share.session.find_weights(share.values, share.inputs, 0)
        return batch

    def run(self, batch: Batch) -> list[Counters]:
        """Issues every call before it waits for any. Emulated ranks give their counters."""
        counters: list[Counters] = []
        self.is_broken = len(self.sessions) > 1
        with contextlib.ExitStack() as copies:
            calls = [
                copies.enter_context(s.session.placed(s.inputs, s.outputs, s.weights, 0))
                for s in _present(batch)
            ]
            for share, call in zip(_present(batch), calls, strict=True):
                share.session.program.run(*call, 0)
            if len(self.devices) > 1 and self.devices[0].uses_host_memory:
                counters = runtime.synchronize_together(self.devices)
            for session in self.sessions:
                session.program.wait(0)
        self.is_broken = False
        return counters

    def give(self, batch: Batch, partial: bool = False) -> tuple[Any, ...]:
        """The results of all calls, in order."""
        results: list[Any] = []
        for shares in batch:
            given = [share and self._signature.give(share.outputs, partial) for share in shares]
            count = max(len(each or ()) for each in given)
            columns = [[each and each[i] for each in given] for i in range(count)]
            results += [
                column[0] if len(column) == 1 else column if partial else _stack(column)
                for column in columns
            ]
        return tuple(results)
