"""The choice of each token's experts, with no MLIR to write."""

import dataclasses
import math
import operator
from typing import Any

from . import _ir
from ._functions import check_flag, program_for
from ._operands import Shape, as_array
from .prepared import as_given
from .tensor import element_name

_MOST_EXPERTS = 2048


@dataclasses.dataclass(frozen=True)
class Routing:
    """The options of `route`, once they are checked."""

    top_k: int
    scoring: str
    renormalize: bool
    groups: int
    top_groups: int
    scale: float
    shared_experts: int

    def _score(self, f: _ir.Function, logits: _ir.Value) -> _ir.Value:
        def sigmoid(x: _ir.Value) -> _ir.Value:
            one = f.constant(1)
            power = f.op("math.exp", [f.op("arith.negf", [x], "f32")], "f32")
            return f.op("arith.divf", [one, f.op("arith.addf", [one, power], "f32")], "f32")

        if self.scoring == "sigmoid":
            return f.map([logits], "f32", sigmoid)
        empty = f.empty("f32", f.sizes(logits))
        return f.op("linalg.softmax", [logits, empty], logits.type, dimension=1)

    def build(self, f: _ir.Function, logits: _ir.Value, bias: _ir.Value | None) -> list[_ir.Value]:
        def add(score: _ir.Value, term: _ir.Value) -> _ir.Value:
            return f.op("arith.addf", [score, f.convert(term, "f32")], "f32")

        tokens, experts = _ir.tensor_type(logits).shape
        logits = f.cast(logits, "f32")
        scores = self._score(f, logits)
        # Logits that differ can round to one score.
        keys = f.map([scores, bias], "f32", add) if bias else logits
        chosen = _ir.Tensor((tokens, self.top_k + self.shared_experts), "f32")
        return f.op_of_results(
            "rocq.top_k",
            [scores, keys],
            [chosen, chosen._replace(element="i32")],
            groups=_ir.i32(self.groups),
            kept_groups=_ir.i32(self.top_groups),
            group_top=_ir.i32(min(2 if bias else 1, (experts or 0) // self.groups)),
            normalize=self.renormalize,
            scale=None if self.scale == 1 else _ir.f32(self.scale),
            always=_ir.i32(self.shared_experts),
        )


@dataclasses.dataclass(frozen=True)
class _Router:
    experts: int
    logits: str
    bias: str | None
    routing: Routing

    def source(self) -> str:
        f = _ir.Function("route")
        logits = f.argument("logits", _ir.Tensor((None, self.experts), self.logits))
        bias = f.argument("bias", _ir.Tensor((self.experts,), self.bias)) if self.bias else None
        return f.finish(*self.routing.build(f, logits, bias))


def _check_count(count: Any, name: str, least: int, most: int) -> int:
    if not least <= (number := operator.index(count)) <= most:
        raise ValueError(f"{name} is {number}, but must be from {least} to {most}")
    return number


def find_result_shape(logits: Shape, top_k: int, shared_experts: int) -> Shape:
    if len(logits) != 2 or not 0 < logits[1] <= _MOST_EXPERTS:
        raise ValueError(
            f"logits must be [tokens, experts] with 1 to {_MOST_EXPERTS} experts, but is {logits}"
        )
    top_k = _check_count(top_k, "top_k", 1, logits[1])
    most_shared = min(logits[1], _MOST_EXPERTS - top_k)
    return logits[0], top_k + _check_count(shared_experts, "shared_experts", 0, most_shared)


def describe(
    experts: int,
    top_k: int,
    scoring: str,
    renormalize: bool,
    groups: int,
    top_groups: int | None,
    scale: float,
    shared_experts: int,
) -> Routing:
    if scoring not in ("softmax", "sigmoid"):
        raise ValueError(f'scoring must be "softmax" or "sigmoid", not {scoring!r}')
    groups = _check_count(groups, "groups", 1, experts)
    if experts % groups:
        raise ValueError(f"{experts} experts do not make {groups} equal groups")
    if groups > 1 and top_groups is None:
        raise ValueError("groups needs top_groups, the number of them to choose from")
    top_groups = _check_count(1 if top_groups is None else top_groups, "top_groups", 1, groups)
    if not math.isfinite(scale := float(scale)) or abs(scale) > 2.0**127:
        raise ValueError(f"scale is {scale}, but must be at most 2^127 in magnitude")
    top_k = _check_count(top_k, "top_k", 1, experts // groups * top_groups)
    renormalize, shared = check_flag(renormalize, "renormalize"), operator.index(shared_experts)
    return Routing(top_k, scoring, renormalize, groups, top_groups, scale, shared)


def route(
    logits: Any,
    top_k: int = 8,
    scoring: str = "softmax",
    renormalize: bool = True,
    *,
    bias: Any = None,
    groups: int = 1,
    top_groups: int | None = None,
    scale: float = 1.0,
    shared_experts: int = 0,
    target: str | None = None,
    device: str = "auto",
    out: Any = None,
    stream: int = 0,
) -> Any:
    """Gives each token's weights and experts, as float32 and int32. See docs/experts.md.

    `logits` is [tokens, experts], and `scoring` is "softmax" or "sigmoid". The `top_k` best experts
    are chosen, the best first, and a tie goes to the lower one. `bias` is added to the scores only
    to choose. With `groups`, only the `top_groups` best groups of experts count. `renormalize`
    makes the weights add up to 1, and `scale` then multiplies them. `shared_experts` more experts,
    which follow the others, are always chosen with the weight 1. `out` is a pair.
    """
    logits = as_array(logits, "logits", stream)
    find_result_shape(logits.shape, top_k, shared_experts)
    experts = logits.shape[1]
    routing = describe(
        experts, top_k, scoring, renormalize, groups, top_groups, scale, shared_experts
    )
    arrays = [logits]
    if bias is not None:
        arrays.append(bias := as_array(as_given(bias, stream), "bias", stream))
        if bias.shape != (experts,):
            raise ValueError(f"bias must have the shape {(experts,)}, not {bias.shape}")
    bias_element = None if bias is None else element_name(bias.dtype, "bias")
    description = _Router(experts, element_name(logits.dtype, "logits"), bias_element, routing)
    if out is not None and not (isinstance(out, tuple | list) and len(out) == 2):
        raise TypeError("out must be a pair, for the weights and the experts")
    results = [as_array(each, "out", stream, is_result=True) for each in out or []]
    program = program_for(description, target, device, *arrays, *results)
    made = program(*arrays, out=results or None, stream=stream)
    return tuple(made if out is None else out)
