"""Importing this lets `from_pretrained` load a model that was saved with rocq's layers."""

from typing import Any, NoReturn

import torch
from transformers import PreTrainedConfig
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from .torch import _modules, _state

__all__: list[str] = []

_METHOD = "rocq"
_PLACEHOLDERS = [key for key in _state.KEYS if key != _state.DESCRIPTION]
_MIXED = (
    "this model was loaded from another package's quantized checkpoint, and a config cannot "
    "describe both that and rocq's layers; load and swap that checkpoint again instead"
)


def _refuse_to_save(*_: Any, **__: Any) -> NoReturn:
    raise ValueError(_MIXED)


def mark_swapped(model: torch.nn.Module) -> None:
    """Makes `save_pretrained` say that rocq loads the model. Each layer's state says the rest.

    The modules of a model share its config, so this reaches it from a part of it too.
    """
    if foreign := [module for module in model.modules() if vars(module).get("hf_quantizer")]:
        for module in foreign:
            vars(module)["save_pretrained"] = _refuse_to_save
        return
    for module in model.modules():
        if isinstance(config := vars(module).get("config"), PreTrainedConfig):
            is_mixed = getattr(config, "_is_quantized", False)
            config.quantization_config = {"quant_method": _METHOD, "mixed": is_mixed}


@register_quantization_config(_METHOD)
class _Config(QuantizationConfigMixin):
    def __init__(self, quant_method: Any = _METHOD, mixed: bool = False) -> None:
        if mixed:
            raise ValueError(_MIXED)
        self.quant_method = quant_method


def _restore(module: Any, entries: _state.Entries) -> torch.nn.Module:
    shape = _modules.shape_of(module)
    if not entries and module.weight.dim() == 2:
        stored = module.weight.T if _modules.is_conv1d(module) else module.weight
        if stored.shape != shape:
            raise ValueError(f"the checkpoint has {tuple(stored.shape)}, but the layer is {shape}")
        return module
    if module.weight.is_meta:
        raise ValueError("rocq's layers cannot be offloaded")
    description = _state.Description.decode(module.weight)
    if description.shape != shape:
        raise ValueError(f"the checkpoint has {description.type}, but the layer is {shape}")
    weight = _state.from_entries(entries, description)
    options = {name: getattr(description, name) for name in _modules.OPTIONS}
    return _modules.replacement(module, weight, **options)


@register_quantizer(_METHOD)
class _Quantizer(HfQuantizer):
    """transformers loads each layer's entries into the dense layer, which is then replaced.

    So it does the renaming of keys, the shards and the devices.
    """

    requires_calibration = True
    is_trainable = False

    def is_serializable(self) -> bool:
        return True

    def _process_model_before_weight_loading(self, model: Any, **_: Any) -> None:
        for module in filter(_modules.shape_of, model.modules()):
            for key in _PLACEHOLDERS:
                module.register_buffer(key, torch.empty(0, dtype=torch.uint8, device="meta"))
        self._ignored = model._keys_to_ignore_on_load_missing
        model._keys_to_ignore_on_load_missing = {
            *(self._ignored or ()),
            *(rf"\.{key}$" for key in _PLACEHOLDERS),
        }

    def param_needs_quantization(self, model: Any, param_name: str, **_: Any) -> bool:
        """transformers leaves the shapes of these to the quantizer."""
        layer, _dot, key = param_name.rpartition(".")
        return key in _state.KEYS and bool(_modules.shape_of(model.get_submodule(layer)))

    def postprocess_model(self, model: Any, **_: Any) -> None:
        for name, module in list(model.named_modules()):
            if not _modules.shape_of(module):
                continue
            loaded = {key: module._buffers.pop(key) for key in _PLACEHOLDERS}
            try:
                layer = _restore(
                    module, {key: x for key, x in loaded.items() if x.dim() > 1 or len(x)}
                )
            except ValueError as error:
                raise ValueError(f"cannot load '{name}': {error}") from error
            if layer is not module:
                model.set_submodule(name, layer.to(model.dtype) if module.bias is None else layer)
        # From here on it is a swapped model like any other, which may be cast and moved.
        model._keys_to_ignore_on_load_missing = self._ignored
        self.remove_quantization_config(model)
        mark_swapped(model)
