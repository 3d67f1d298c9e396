"""A mixture's experts, with quantized weights."""

from typing import Any

import torch

from .._gates import check_activation
from .._moe import hidden_format
from ..prepared import Prepared
from ..tensor import QTensor
from . import _moe_ops
from ._quantized import Quantized, prepare_beside


class Stack(Quantized):
    """A matrix for each expert."""

    _AXES = "experts", "N", "K"

    def __init__(
        self, weight: QTensor | Prepared, bias: torch.Tensor | None = None, **options: Any
    ) -> None:
        super().__init__(weight, bias, **options)
        self.experts = weight.shape[0]

    @property
    def _shape(self) -> tuple[int, ...]:
        return self.experts, self.out_features, self.in_features


class _Down(Stack):
    def _prepare(self, weight: QTensor | Prepared, like: torch.Tensor) -> Prepared:
        activations = self.activations or weight.activations
        return prepare_beside(weight, like, activations and hidden_format(activations), self.target)


class Experts(torch.nn.Module):
    """`rocq.moe` as a module. It takes that function's weights, and the options of `Linear`."""

    def __init__(
        self,
        gate_up: QTensor | Prepared,
        down: QTensor | Prepared,
        activation: str = "silu",
        *,
        interleaved: bool = False,
        gate_up_bias: torch.Tensor | None = None,
        down_bias: torch.Tensor | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        check_activation(activation)
        options["activations"] = options.get("activations") or gate_up.activations
        self.gate_up = Stack(gate_up, gate_up_bias, **options)
        self.down = _Down(down, down_bias, **options)
        self.activation, self.interleaved = activation, interleaved

    def forward(
        self,
        x: torch.Tensor,
        experts: torch.Tensor,
        weights: torch.Tensor,
        expert_map: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """x is [tokens, K], and `experts` and `weights` are [tokens, top_k]."""
        first, second = self.gate_up, self.down
        return _moe_ops.prepared_moe(
            *(x, first._take_handle(), second._take_handle(), weights, experts),
            *(self.activation, first.activations, self.interleaved, first.bias, second.bias),
            *(expert_map, first.batch_invariant, first.target, first.exact),
        )
