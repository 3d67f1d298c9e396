"""Loading what `save_pretrained` wrote of a model with rocq's modules."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from ..tensor import QTensor
from ..torch import Embedding, Experts, _state
from ..torch._modules import OPTIONS, shape_of
from ..torch._pretrained import METHOD, MIXED, mark_swapped
from . import _modules
from ._compiling import compile_model

_PLACEHOLDERS = [key for key in _state.KEYS if key != _state.DESCRIPTION]


def describe(model: Any, compile: bool) -> None:
    """Puts in the config what no layer's state says."""
    mark_swapped(model)
    model.config.quantization_config |= {
        "others": [name for name, x in model.named_modules() if isinstance(x, Embedding | Experts)],
        "attention": model.config._attn_implementation == "rocq",
        "compile": compile,
    }


@register_quantization_config(METHOD)
class _Config(QuantizationConfigMixin):
    """`others` names rocq's modules that are not linear layers. It is None for a swapped model."""

    def __init__(
        self,
        quant_method: Any = METHOD,
        mixed: bool = False,
        others: Sequence[str] | None = None,
        attention: bool = False,
        compile: bool = False,
    ) -> None:
        if mixed:
            raise ValueError(MIXED)
        self.quant_method, self.others = quant_method, others
        self.attention, self.compile = attention, compile


def _split_experts(experts: Any) -> list[torch.nn.Module]:
    """Gives the module the children that rocq's has, to take their entries."""
    for name, own in _modules.STACKS.items():
        child = torch.nn.Module()
        child.weight = torch.nn.Parameter(experts._parameters[name].new_empty(0))
        child.bias = experts._parameters.pop(f"{name}_bias", None)
        experts.add_module(own, child)
        experts._parameters[name] = None
    experts._is_hf_initialized = True
    return [getattr(experts, own) for own in _modules.STACKS.values()]


def _read(holder: Any, shape: tuple[int, ...]) -> tuple[QTensor, dict[str, Any]] | None:
    """The weight and the options. None for a layer that was not quantized."""
    loaded = {key: holder._buffers.pop(key) for key in _PLACEHOLDERS}
    entries = {key: x for key, x in loaded.items() if x.dim() > 1 or len(x)}
    if not entries and holder.weight.dim() == 2:
        if (stored := _modules.orient(holder, holder.weight).shape) != shape:
            raise ValueError(f"the checkpoint has {tuple(stored)}, but the layer is {shape}")
        return None
    if holder.weight.is_meta:
        raise ValueError("rocq's layers cannot be offloaded")
    description = _state.Description.decode(holder.weight)
    if description.shape != shape:
        raise ValueError(f"the checkpoint has {description.type}, but the layer is {shape}")
    options = {name: getattr(description, name) for name in OPTIONS}
    return _state.from_entries(entries, description), options


def _restore(module: Any, shapes: dict[str, tuple[int, ...]]) -> torch.nn.Module:
    weights = {}
    for name, shape in shapes.items():
        holder = getattr(module, _modules.STACKS[name]) if name in _modules.STACKS else module
        if (found := _read(holder, shape)) is None:
            return module
        weights[name], options = found
        if holder is not module:
            setattr(module, f"{name}_bias", holder.bias)
    return _modules.replacement(module, weights, options)


@register_quantizer(METHOD)
class _Quantizer(HfQuantizer):
    """transformers loads each module's entries into the dense module, which is then replaced.

    So it does the renaming of keys, the shards and the devices.
    """

    requires_calibration = True
    is_trainable = False

    def is_serializable(self) -> bool:
        return True

    def update_attn_implementation(self, config: Any) -> Any:
        if self.quantization_config.attention and not config._attn_implementation:
            config._attn_implementation = "rocq"
        return config

    def _process_model_before_weight_loading(self, model: Any, **_: Any) -> None:
        others = self.quantization_config.others or ()
        self._shapes = {
            name: _modules.list_weights(module)
            for name, module in model.named_modules()
            if shape_of(module) or name in others
        }
        self._holders = []
        for module in map(model.get_submodule, self._shapes):
            self._holders += _split_experts(module) if _modules.is_experts(module) else [module]
        for holder in self._holders:
            for key in _PLACEHOLDERS:
                holder.register_buffer(key, torch.empty(0, dtype=torch.uint8, device="meta"))
        self._ignored = model._keys_to_ignore_on_load_missing
        model._keys_to_ignore_on_load_missing = {
            *(self._ignored or ()),
            *(rf"\.{key}$" for key in _PLACEHOLDERS),
        }

    def param_needs_quantization(self, model: Any, param_name: str, **_: Any) -> bool:
        """transformers leaves the shapes of these to the quantizer."""
        module, _dot, key = param_name.rpartition(".")
        return key in _state.KEYS and model.get_submodule(module) in self._holders

    def postprocess_model(self, model: Any, **_: Any) -> None:
        for name, shapes in self._shapes.items():
            module = model.get_submodule(name)
            try:
                layer = _restore(module, shapes)
            except ValueError as error:
                raise ValueError(f"cannot load '{name}': {error}") from error
            if layer is not module:
                has_bias = any(key.endswith("bias") for key, _ in layer.named_buffers())
                model.set_submodule(name, layer if has_bias else layer.to(model.config.dtype))
        # From here on it is a swapped model like any other, which may be cast and moved.
        model._keys_to_ignore_on_load_missing = self._ignored
        stored = self.quantization_config
        self.remove_quantization_config(model)
        mark_swapped(model)
        if stored.others is not None or stored.compile:
            describe(model, stored.compile)
            compile_model(model, stored.compile)
