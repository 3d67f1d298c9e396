"""A run of ops that is one program."""

import dataclasses
import warnings
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from ..._functions import program_for
from ..._input_steps import Steps
from ..._operands import as_array
from ...compiler import CompileError
from ...prepared import Prepared
from ...program import Program
from .. import _ops
from . import report, rules, views
from .builder import Builder
from .frame import Fetch, Frame
from .views import Unsupported

# By op: the arguments that stand for prepared weights.
HANDLES = {
    torch.ops.rocq._prepared_linear: ["handle"],
    torch.ops.rocq._prepared_embedding: ["handle"],
    torch.ops.rocq._prepared_moe: ["gate_up", "down"],
}


@dataclasses.dataclass(frozen=True)
class _Source:
    text: str

    def source(self) -> str:
        return self.text


class _Compiled(NamedTuple):
    program: Program
    fetches: Sequence[Fetch]
    tied: Sequence[Node]


class _Result(NamedTuple):
    """It is allocated with the strides that the ops after it were traced with."""

    shape: views.Shape
    dtype: torch.dtype
    order: tuple[int, ...]
    axes: views.Axes


def _describe(weight: Prepared) -> Hashable:
    return weight._type, Steps.of(weight)


class Region:
    """It is lowered when it is called, as one graph serves weights of different formats."""

    def __init__(
        self,
        nodes: Sequence[Node],
        outputs: Sequence[Node],
        device: torch.device,
        target: str | None,
    ) -> None:
        self._nodes, self._outputs, self._device = nodes, outputs, device
        used = dict.fromkeys(each for node in nodes for each in node.all_input_nodes)
        self.inputs = [
            node
            for node in used
            if node not in nodes and isinstance(node.meta["val"], torch.Tensor)
        ]
        own = [(node, rules.name_arguments(node)) for node in nodes if rules.is_own(node)]
        self._handles = [
            given[x] for node, given in own for x in HANDLES.get(rules.packet(node), [])
        ]
        self._target = next(filter(None, (given.get("target") for _, given in own)), target)
        self._is_batch_invariant = any(given.get("batch_invariant") for _, given in own)
        self._results = [self._describe_result(node.meta["val"]) for node in outputs]
        self._compiled: dict[Hashable, _Compiled | list[report.Left]] = {}

    @staticmethod
    def _describe_result(fake: torch.Tensor) -> _Result:
        shape, order = views.shape_of(fake), views.memory_order(fake)
        return _Result(shape, fake.dtype, order, views.layout_of(shape, order))

    def _compile(self, weights: dict[Node, Prepared], like: torch.Tensor) -> _Compiled:
        b = Builder(weights)
        for node in self._nodes:
            rules.lower(b, node)
        results = [
            b.arrange(b.get(node), result.axes)
            for node, result in zip(self._outputs, self._results, strict=True)
        ]
        text = b.f.finish(*b.tied.values(), *results, batch_invariant=self._is_batch_invariant)
        where = as_array(like, "x", _ops.current_stream(like))
        program = program_for(_Source(text), self._target, "auto", where, join_launches=True)
        return _Compiled(program, b.fetches, list(b.tied))

    def _find(self, frame: Frame) -> _Compiled | list[report.Left]:
        weights = {node: _ops.find_weight(frame.tensors[node]) for node in self._handles}
        key = tuple(map(_describe, weights.values()))
        if key not in self._compiled:
            try:
                self._compiled[key] = self._compile(weights, torch.empty(1, device=self._device))
            except (CompileError, Unsupported) as error:
                cause = str(error).partition("\n")[0]
                warnings.warn(
                    f"rocq leaves {len(self._nodes)} ops to PyTorch: {cause}", stacklevel=1
                )
                reason = f"is in a run of ops that rocq refused: {cause}"
                self._compiled[key] = [report.Left.of(node, reason) for node in self._nodes]
        return self._compiled[key]

    def _interpret(self, frame: Frame) -> list[torch.Tensor]:
        values = dict(frame.tensors)

        def get(node: Node) -> Any:
            return values[node] if node in values else frame.size(views.size_of(node.meta["val"]))

        for node in self._nodes:
            arguments, keywords = torch.fx.map_arg((node.args, node.kwargs), get)
            values[node] = node.target(*arguments, **keywords)
        return [values[node] for node in self._outputs]

    def run(self, frame: Frame) -> list[torch.Tensor]:
        compiled = self._find(frame)
        if isinstance(compiled, list):
            report.note(compiled)
            return self._interpret(frame)
        results, out = [], [frame.tensors[node] for node in compiled.tied]
        for shape, dtype, order, axes in self._results:
            sizes = frame.shape(shape)
            results.append(torch.empty_permuted(sizes, order, dtype=dtype, device=self._device))
            out.append(results[-1].permute(order).view(views.sizes_of(sizes, axes)))
        arguments = [fetch(frame) for fetch in compiled.fetches]
        if explanation := report.current.get():
            explanation.calls.append(report.Call(compiled.program, arguments))
            if explanation.is_dry:
                return [result.zero_() for result in results]
        compiled.program(*arguments, out=out, stream=_ops.current_stream(out[0]))
        return results
