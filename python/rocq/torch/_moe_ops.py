"""Routing and experts in `torch.ops.rocq`.

A weight is a list: one plain tensor, or the parts of a tensor of `format`.
"""

from typing import Any, Unpack

import torch

from .. import _moe, _route
from ._ops import as_weight, current_stream, find_weight


def _dense(tensor: torch.Tensor | None) -> torch.Tensor | None:
    return None if tensor is None else tensor.contiguous()


def _allocate_choices(
    logits: torch.Tensor, top_k: int, shared_experts: int
) -> tuple[torch.Tensor, torch.Tensor]:
    shape = _route.find_result_shape(tuple(logits.shape), top_k, shared_experts)
    return logits.new_empty(shape, dtype=torch.float32), logits.new_empty(shape, dtype=torch.int32)


@torch.library.custom_op("rocq::route", mutates_args=())
def route(
    logits: torch.Tensor,
    top_k: int = 8,
    scoring: str = "softmax",
    renormalize: bool = True,
    bias: torch.Tensor | None = None,
    *,
    groups: int = 1,
    top_groups: int | None = None,
    scale: float = 1.0,
    shared_experts: int = 0,
    target: str | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    out = _allocate_choices(logits, top_k, shared_experts)
    _route.route(
        logits.contiguous(),
        top_k,
        scoring,
        renormalize,
        bias=_dense(bias),
        groups=groups,
        top_groups=top_groups,
        scale=scale,
        shared_experts=shared_experts,
        target=target,
        out=out,
        stream=current_stream(logits, "logits"),
    )
    return out


@route.register_fake
def _(
    logits: torch.Tensor, top_k: int = 8, *_: Any, shared_experts: int = 0, **__: Any
) -> tuple[torch.Tensor, torch.Tensor]:
    return _allocate_choices(logits, top_k, shared_experts)


def _join(parts: list[torch.Tensor], format: str | None, columns: int) -> Any:
    if format is not None and parts:
        return as_weight(parts, format, (*parts[0].shape[:-1], columns), sparse=False)
    if len(parts) != 1:
        raise ValueError(f"a weight with no format is one tensor, not {len(parts)}")
    return parts[0].contiguous()


def _mix(
    x: torch.Tensor,
    gate_up: Any,
    down: Any,
    weights: torch.Tensor,
    experts: torch.Tensor,
    activation: str,
    activations: str | None,
    **options: Unpack[_moe.Options],
) -> torch.Tensor:
    # As int32, a number far outside could pass for one inside.
    experts = experts.clamp(-2, 2**30).int() if experts.dtype == torch.int64 else experts
    choices = weights.float().contiguous(), experts.contiguous()
    for name in "gate_up_bias", "down_bias", "expert_map":
        options[name] = _dense(options[name])
    options["out"], options["stream"] = x.new_empty(x.shape), current_stream(x)
    return _moe.moe(x.contiguous(), gate_up, down, *choices, activation, activations, **options)


@torch.library.custom_op("rocq::moe", mutates_args=())
def moe(
    x: torch.Tensor,
    gate_up: list[torch.Tensor],
    down: list[torch.Tensor],
    weights: torch.Tensor,
    experts: torch.Tensor,
    format: str | None = None,
    activation: str = "silu",
    activations: str | None = None,
    interleaved: bool = False,
    gate_up_bias: torch.Tensor | None = None,
    down_bias: torch.Tensor | None = None,
    expert_map: torch.Tensor | None = None,
    batch_invariant: bool = False,
    target: str | None = None,
) -> torch.Tensor:
    first = _join(gate_up, format, x.shape[-1])
    matrices = first, _join(down, format, first.shape[-2] // 2)
    return _mix(
        x,
        *matrices,
        weights,
        experts,
        activation,
        activations,
        interleaved=interleaved,
        gate_up_bias=gate_up_bias,
        down_bias=down_bias,
        expert_map=expert_map,
        batch_invariant=batch_invariant,
        target=target,
    )


@torch.library.custom_op("rocq::_prepared_moe", mutates_args=())
def prepared_moe(
    x: torch.Tensor,
    gate_up: torch.Tensor,
    down: torch.Tensor,
    weights: torch.Tensor,
    experts: torch.Tensor,
    activation: str,
    activations: str | None,
    interleaved: bool,
    gate_up_bias: torch.Tensor | None,
    down_bias: torch.Tensor | None,
    expert_map: torch.Tensor | None,
    batch_invariant: bool,
    target: str | None,
    exact: bool,
) -> torch.Tensor:
    """`gate_up` and `down` are handles."""
    matrices = find_weight(gate_up), find_weight(down)
    return _mix(
        x,
        *matrices,
        weights,
        experts,
        activation,
        activations,
        interleaved=interleaved,
        gate_up_bias=gate_up_bias,
        down_bias=down_bias,
        expert_map=expert_map,
        batch_invariant=batch_invariant,
        target=target,
        exact=exact,
    )


@moe.register_fake
@prepared_moe.register_fake
def _(x: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
    return x.new_empty(x.shape)
