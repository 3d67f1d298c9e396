"""Which modules a rocq layer can stand in for, and how it takes their place."""

import copy
import fnmatch
import re
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.utils.prune

from ..prepared import Prepared
from ..tensor import QTensor
from ._layer import Linear

# What the packages that quantize a model keep on its layers, beside the weight.
_MAKERS_PREFIXES = ("weight_", "input_", "output_")
OPTIONS = ("activations", "target", "batch_invariant", "exact")
# Attributes that belong to the module that is replaced.
_LEFT_BEHIND = re.compile(
    r"weight|bias|forward|_old_forward|_hf_hook|_compiled_call_impl|quantization_.*"
)


def is_skipped(name: str, skip: str | Sequence[str]) -> bool:
    """`skip` is a shell-style pattern, or several."""
    patterns = [skip] if isinstance(skip, str) else skip
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _is_a(type: type, module: str, name: str) -> bool:
    """Without importing the module."""
    return (getattr(type, "__module__", None), type.__name__) == (module, name)


def is_conv1d(module: torch.nn.Module) -> bool:
    """The linear layer of GPT-2, whose weight is [K, N]."""
    return _is_a(type(module), "transformers.pytorch_utils", "Conv1D")


def shape_of(module: Any) -> tuple[int, int] | None:
    """N and K, if the module is a linear layer. A subclass may do more than multiply."""
    if type(module) is torch.nn.Linear:
        return module.out_features, module.in_features
    return (module.nf, module.nx) if is_conv1d(module) else None


def _device_hook(module: torch.nn.Module) -> Any:
    """The hook by which accelerate brings inputs to a layer's device, if `forward` runs that."""
    hook, wrapper = vars(module).get("_hf_hook"), getattr(module.forward, "func", None)
    is_accelerates = getattr(wrapper, "__module__", None) == "accelerate.hooks"
    is_plain = _is_a(type(hook), "accelerate.hooks", "AlignDevicesHook")
    return hook if is_accelerates and is_plain else None


def _has_own_forward(module: Any) -> bool:
    """compressed-tensors' patch only applies the quantization, as rocq's layer then does."""
    forward = module._old_forward if _device_hook(module) else module.forward
    function = getattr(forward, "__func__", None)
    if getattr(forward, "__self__", None) is not module:
        return True
    if getattr(function, "__globals__", {}).get("__name__", "").startswith("compressed_tensors."):
        return bool(
            getattr(getattr(module, "quantization_scheme", None), "output_activations", None)
        )
    return function is not getattr(type(module), "forward", None)


def obstacle(module: torch.nn.Module, from_checkpoint: bool) -> str | None:
    """Why a rocq layer might compute something else than this linear layer does."""
    if torch.nn.utils.prune.is_pruned(module):
        return "is pruned through a hook; call torch.nn.utils.prune.remove first"
    if any(value for name, value in vars(module).items() if name.endswith("_hooks")):
        return "has hooks; register them after the swap"
    if _has_own_forward(module):
        return "has a forward of its own"
    held = module._parameters | module._buffers | module._modules
    extras = [name for name in held if name not in ("weight", "bias")]
    if from_checkpoint or hasattr(module, "quantization_scheme"):
        extras = [name for name in extras if not name.startswith(_MAKERS_PREFIXES)]
    extras += [name for name in ("format", "sparse", *OPTIONS) if name in vars(module)]
    if extras:
        return f"also holds '{extras[0]}'"
    kind = type(getattr(module, "weight", None))
    if (
        not from_checkpoint
        and issubclass(kind, torch.Tensor)
        and kind not in (torch.Tensor, torch.nn.Parameter)
    ):
        return f"has a weight of the class {kind.__name__}"
    return None


def like(module: torch.nn.Module) -> torch.Tensor:
    """An empty tensor with the device of a module, and the type that it computes in."""
    tensors = [*module.parameters(), *module.buffers()]
    floats = (t.dtype for t in tensors if t.is_floating_point() and t.element_size() > 1)
    return tensors[0].new_empty(0, dtype=next(floats, torch.float32))


def replacement(module: Any, weight: QTensor | Prepared, **options: Any) -> Linear:
    layer = Linear(weight, **options).train(module.training)
    layer._hold(layer._prepared, like(module))
    layer.bias = None if module.bias is None else module.bias.detach().clone()
    layer._is_transposed = is_conv1d(module)
    # A parent may have put attributes of its own on the layer.
    for name, value in vars(module).items():
        if name not in vars(layer) and not _LEFT_BEHIND.fullmatch(name):
            setattr(layer, name, value)
    if hook := _device_hook(module):
        from accelerate.hooks import add_hook_to_module

        add_hook_to_module(layer, copy.copy(hook))
    return layer
