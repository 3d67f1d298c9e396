"""What the config of a transformers model says once rocq's layers are in it."""

from typing import Any, NoReturn

import torch
from transformers import PreTrainedConfig

METHOD = "rocq"
MIXED = (
    "this model was loaded from another package's quantized checkpoint, and a config cannot "
    "describe both that and rocq's layers; load and swap that checkpoint again instead"
)


def _refuse_to_save(*_: Any, **__: Any) -> NoReturn:
    raise ValueError(MIXED)


def find_stored(config: PreTrainedConfig) -> dict[str, Any] | None:
    stored = getattr(config, "quantization_config", None)
    return stored if isinstance(stored, dict) and stored.get("quant_method") == METHOD else None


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
            own = find_stored(config) or {}
            config.quantization_config = own | {"quant_method": METHOD, "mixed": is_mixed}
