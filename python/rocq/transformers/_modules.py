"""The modules of transformers whose weights rocq can hold, and what takes their place."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.nn import functional

from ..prepared import Prepared
from ..tensor import QTensor
from ..torch import Embedding, Experts, _modules

Shape = tuple[int, ...]
# The names of an experts' module for its weights, and those of rocq's.
STACKS = {"gate_up_proj": "gate_up", "down_proj": "down"}


def _swigluoai(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    gate = gate.clamp(max=7)
    return gate * torch.sigmoid(1.702 * gate) * (up.clamp(-7, 7) + 1)


_GATES: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "silu": lambda gate, up: functional.silu(gate) * up,
    "gelu": lambda gate, up: functional.gelu(gate) * up,
    "gelu_tanh": lambda gate, up: functional.gelu(gate, approximate="tanh") * up,
    "swigluoai": _swigluoai,
}


def is_experts(module: Any) -> bool:
    return hasattr(module, "_apply_gate") and all(name in module._parameters for name in STACKS)


def find_activation(experts: Any) -> str | None:
    """By what it computes, since each model spells its gate and its clamps in its own way."""
    if not experts.has_gate or experts.has_post_expert_norm:
        return None
    steps = torch.logspace(-1, 5, 32, dtype=torch.float64, device="cpu")
    gate = torch.cat([steps, -steps]).repeat(2, 1)
    up = gate * torch.tensor([[1], [-1]], device="cpu")
    both = torch.stack([gate, up], 1 if experts.is_concatenated else 2).flatten(1)
    given = experts._apply_gate(both)
    matches = (name for name, f in _GATES.items() if torch.allclose(f(gate, up), given, 1e-6, 1e-7))
    return next(matches, None)


def list_weights(module: Any) -> dict[str, Shape]:
    """Those that rocq can hold, with the shapes that it wants of them."""
    if shape := _modules.shape_of(module):
        return {"weight": shape}
    if type(module) is torch.nn.Embedding and module.max_norm is None:
        return {"weight": (module.num_embeddings, module.embedding_dim)}
    if is_experts(module) and find_activation(module):
        return {name: tuple(orient(module, getattr(module, name)).shape) for name in STACKS}
    return {}


def orient(module: Any, weight: torch.Tensor) -> torch.Tensor:
    """With K last."""
    is_transposed = _modules.is_conv1d(module) or (is_experts(module) and module.is_transposed)
    return weight.mT if is_transposed else weight


def replacement(
    module: Any, weights: Mapping[str, QTensor | Prepared], options: dict[str, Any]
) -> torch.nn.Module:
    if _modules.shape_of(module):
        return _modules.replacement(module, weights["weight"], **options)
    like = _modules.like(module)
    if not is_experts(module):
        return Embedding(weights["weight"], target=options["target"]).to(like).eval()
    gate_up, down = (weights[name] for name in STACKS)
    biases: dict[str, Any] = {
        f"{own}_bias": getattr(module, f"{name}_bias", None) for name, own in STACKS.items()
    }
    experts = Experts(
        gate_up,
        down,
        str(find_activation(module)),
        interleaved=not module.is_concatenated,
        **biases,
        **options,
    )
    return experts.to(like).eval()
