"""Replacing the linear layers of a model, and saying what was left."""

import collections
import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch

from ..prepared import Prepared
from ..tensor import QTensor, quantize
from . import _modules
from ._layer import Linear
from ._quantized import prepare_beside

_SKIPPED = "matches `skip`"
_EMBEDDING = "is an embedding"
_CONVOLUTION = "is a convolution"
_UNQUANTIZED = "has no quantized weight in the checkpoint"
# These surprise nobody.
_EXPECTED = (_SKIPPED, _EMBEDDING, _CONVOLUTION)

_Modules = dict[str, torch.nn.Module]


class Swapped(list[str]):
    """The names of the layers that were swapped.

    `left` says, for each other module that holds a matrix, why it was left alone.
    """

    left: dict[str, str]


def _matrices(module: torch.nn.Module) -> list[torch.Tensor]:
    if torch.nn.utils.parametrize.is_parametrized(module):
        return [p for p in module.parameters() if p.dim() > 1]
    return [p for p in module.parameters(recurse=False) if p.dim() > 1]


def _describe_other(module: torch.nn.Module) -> str:
    """Why a module with a matrix is not a layer that can be swapped."""
    if isinstance(module, torch.nn.Embedding | torch.nn.EmbeddingBag):
        return _EMBEDDING
    if isinstance(module, torch.nn.modules.conv._ConvNd):
        return _CONVOLUTION
    if torch.nn.utils.parametrize.is_parametrized(module):
        return "is parametrized; call torch.nn.utils.parametrize.remove_parametrizations first"
    if isinstance(module, torch.nn.Linear):
        return f"is a {type(module).__name__}, a subclass that may do more than multiply"
    if any(matrix.dim() == 3 and len(matrix) > 1 for matrix in _matrices(module)):
        return "holds stacks of matrices, such as a mixture's experts, and uses them itself"
    return "holds a matrix, and uses it itself"


def _leave_tied(modules: _Modules, chosen: _Modules, left: dict[str, str]) -> None:
    """What a layer shares with a module that stays would become two copies."""
    owners = collections.defaultdict(list)
    for name, module in modules.items():
        for parameter in module.parameters(recurse=False):
            owners[parameter].append(name)
    staying = [name for name in modules if name not in chosen]
    for other in staying:  # It grows, since a layer that stays holds back those tied to it.
        for parameter in modules[other].parameters(recurse=False):
            for name in owners[parameter]:
                if chosen.pop(name, None):
                    left[name] = f"is tied to '{other}', which stays; give it its own parameters"
                    staying.append(name)


def _check_same_model(model: torch.nn.Module, weights: Mapping[str, Any]) -> None:
    """Methods such as AWQ move part of a weight's scale into the norm or bias before it."""
    for name, parameter in model.named_parameters():
        if parameter.dim() != 1 or parameter.is_meta or not parameter.is_floating_point():
            continue
        stored = weights.get(name)
        if isinstance(stored, np.ndarray) and stored.shape == parameter.shape:
            values = parameter.detach().float().cpu().numpy()
            # The model may have been rounded to bf16 or f16.
            if not np.allclose(values, stored.astype(np.float32), 2**-7, 2**-24, equal_nan=True):
                raise ValueError(
                    f"'{name}' differs between the model and the checkpoint; "
                    "load the model from the checkpoint whose weights it is to take"
                )


def _take(name: str, module: torch.nn.Module, weights: Mapping[str, Any]) -> QTensor | None:
    stored = weights.get(f"{name}.weight")
    if not isinstance(stored, QTensor):
        return None
    if stored.shape != (shape := _modules.shape_of(module)):
        raise ValueError(f"'{name}.weight' is {stored.shape}, but the layer {shape}")
    if module.bias is None and f"{name}.bias" in weights and weights[f"{name}.bias"].any():
        raise ValueError(f"the checkpoint has '{name}.bias', but the layer has no bias")
    return stored


def _quantize(name: str, module: torch.nn.Module, format: str) -> QTensor:
    weight = getattr(module, "weight", None)
    if weight is None or not weight.is_floating_point() or weight.element_size() == 1:
        raise ValueError(f"'{name}' is quantized already; give its checkpoint in place of a format")
    try:
        return quantize((weight.T if _modules.is_conv1d(module) else weight).cpu(), format)
    except ValueError as error:
        raise ValueError(f"cannot quantize '{name}': {error}") from error


def _prepare_weights(
    chosen: _Modules, weights: str | Mapping[str, Any], activations: str | None, target: str | None
) -> dict[str, Prepared]:
    """Layers that share a weight go on sharing it, also if a checkpoint names it only once."""
    sharers = collections.defaultdict(list)
    for name, module in chosen.items():
        if any(tensor.is_meta for tensor in module.parameters()):
            raise ValueError(f"'{name}' is on the meta device; put the model on the CPU or a GPU")
        sharers[getattr(module, "weight", module), type(module)].append(name)
    prepared: dict[str, Prepared] = {}
    for names in sharers.values():
        if isinstance(weights, str):
            found = {names[0]: _quantize(names[0], chosen[names[0]], weights)}
        else:
            found = {name: w for name in names if (w := _take(name, chosen[name], weights))}
        like = _modules.like(chosen[names[0]])
        own = {name: prepare_beside(w, like, activations, target) for name, w in found.items()}
        prepared |= {name: own.get(name) or next(iter(own.values())) for name in names if own}
    return prepared


def _summarize(left: Mapping[str, str]) -> str:
    by_reason = collections.defaultdict(list)
    for name, reason in left.items():
        by_reason[reason].append(name)
    return "".join(
        f"\n  '{first}'{f' (and {len(others)} more)' * bool(others)} {reason}"
        for reason, (first, *others) in list(by_reason.items())[:10]
    )


def _count_weights(modules: Iterable[torch.nn.Module]) -> int:
    return sum(matrix.numel() for matrix in {m for module in modules for m in _matrices(module)})


def _warn(modules: _Modules, swapped: Swapped) -> None:
    surprises = {name: why for name, why in swapped.left.items() if why not in _EXPECTED}
    if not surprises:
        return
    left, done = (_count_weights(modules[name] for name in names) for names in (surprises, swapped))
    warnings.warn(
        f"swap_linears left {left / max(left + done, 1):.0%} of the weights alone; "
        f"the result's `left` names them all:{_summarize(surprises)}",
        stacklevel=3,
    )


def swap_linears(
    model: torch.nn.Module,
    weights: str | Mapping[str, Any],
    activations: str | None = None,
    *,
    skip: str | Iterable[str] = "*lm_head",
    target: str | None = None,
    batch_invariant: bool = False,
    exact: bool = False,
) -> Swapped:
    """Replaces the linear layers of a model by rocq's, and returns their names.

    `weights` is the format to quantize them to, or a checkpoint from `rocq.load`, whose quantized
    layers are taken as they are. `skip` holds shell-style patterns of layers to leave alone. Any
    layer that might then compute something else is left too, with a warning. After an error the
    model is unchanged.
    """
    patterns = skip if isinstance(skip, str) else list(skip)
    from_checkpoint = not isinstance(weights, str)
    modules = dict(model.named_modules(remove_duplicate=False))
    chosen, left = {}, {}
    for name, module in modules.items():
        is_layer = name and _modules.shape_of(module)
        is_inner = isinstance(module, torch.nn.utils.parametrize.ParametrizationList)
        if not is_layer and (is_inner or not _matrices(module)):
            continue
        if _modules.is_skipped(name, patterns):
            left[name] = _SKIPPED
        elif not is_layer:
            left[name] = _describe_other(module)
        elif reason := _modules.obstacle(module, from_checkpoint):
            left[name] = reason
        else:
            chosen[name] = module
    _leave_tied(modules, chosen, left)

    prepared = _prepare_weights(chosen, weights, activations, target)
    left |= {name: _UNQUANTIZED for name in chosen if name not in prepared}
    swapped = Swapped(name for name in chosen if name in prepared)
    swapped.left = {name: left[name] for name in modules if name in left}
    if not swapped and all(
        why in (_SKIPPED, _UNQUANTIZED) or not (name and _modules.shape_of(modules[name]))
        for name, why in left.items()
    ):
        lacking = " whose weight is quantized in the checkpoint" * from_checkpoint
        raise ValueError(
            f"the model holds no linear layer{lacking}, other than those in `skip`"
            f"{_summarize(swapped.left)}"
        )
    if not isinstance(weights, str):
        _check_same_model(model, weights)
    made: dict[torch.nn.Module, Linear] = {}
    for name in swapped:
        if (module := chosen[name]) not in made:
            made[module] = _modules.replacement(
                module,
                prepared[name],
                activations=activations,
                target=target,
                batch_invariant=batch_invariant,
                exact=exact,
            )

    _warn(modules, swapped)
    if swapped and "transformers.modeling_utils" in sys.modules:
        from ._pretrained import mark_swapped

        mark_swapped(model)
    for name in swapped:
        model.set_submodule(name, made[chosen[name]])
    return swapped
