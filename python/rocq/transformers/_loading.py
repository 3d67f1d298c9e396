"""`from_pretrained` with a `RocqConfig`.

transformers would give a quantized checkpoint to its maker's package, and has no hook before that.
So its `from_pretrained` is wrapped, and gets a plain config and a state that rocq reads.
"""

import copy
import functools
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel

from .. import checkpoint
from ..torch._pretrained import find_stored
from . import _gguf, _quantizer
from ._config import RocqConfig

_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "revision", "token")
_HALVES = torch.float16, torch.bfloat16
_original = PreTrainedModel.from_pretrained.__func__


def _open(name: Any, file: str | None, options: dict[str, Any]) -> checkpoint.Checkpoint:
    folder, subfolder = Path(name), Path(options.get("subfolder") or "")
    if not folder.exists():
        files = [checkpoint.any_shard(file)] if file else ["*.safetensors", "*.json"]
        folder = Path(
            huggingface_hub.snapshot_download(
                str(name),
                allow_patterns=[str(subfolder / each) for each in files],
                ignore_patterns=None if file else str(subfolder / "*/*"),
                **{key: options[key] for key in _HUB_OPTIONS if options.get(key) is not None},
            )
        )
    return checkpoint.load(folder / subfolder, file=file)


def _read_config(cls: Any, name: Any, options: dict[str, Any]) -> PreTrainedConfig:
    """Takes the options that belong to the config out of `options`."""
    config = options.pop("config", None)
    if isinstance(config, PreTrainedConfig):
        return copy.deepcopy(config)
    place = {
        key: options[key] for key in (*_HUB_OPTIONS, "subfolder", "gguf_file") if key in options
    }
    config = cls.config_class.from_pretrained(config or name, **place)
    for key in [
        key for key in options if hasattr(config, key) and key not in ("dtype", "torch_dtype")
    ]:
        setattr(config, key, options.pop(key))
    return config


def _choose_dtype(config: PreTrainedConfig, wanted: RocqConfig, options: dict[str, Any]) -> Any:
    given = options.pop("dtype", None) or options.pop("torch_dtype", None) or "auto"
    if given == "auto":
        return config.dtype if config.dtype in _HALVES else torch.bfloat16
    dtype = getattr(torch, given) if isinstance(given, str) else given
    if dtype not in _HALVES and wanted.activations is None:
        raise ValueError(
            f"no matrix instruction takes {dtype}; use a dtype of 16 bits, or say what to round "
            'to, as in RocqConfig(activations="bf16")'
        )
    return dtype


def _load(cls: Any, name: Any, arguments: Any, wanted: RocqConfig, options: dict[str, Any]) -> Any:
    config = _read_config(cls, name, options)
    if stored := find_stored(config):
        config.quantization_config = stored | {"compile": wanted.compile}
        return _original(cls, name, *arguments, config=config, **options)
    file = options.pop("gguf_file", None)
    tensors = _open(name, file, options)
    if file:
        _gguf.complete_config(config, tensors)
    for each in config, config.get_text_config(decoder=True):
        vars(each).pop("quantization_config", None)
    dtype = _choose_dtype(config, wanted, options)
    if dtype in _HALVES and cls._supports_attention_backend and not config._attn_implementation:
        options.setdefault("attn_implementation", "rocq")
    generation = tensors.files[0].with_name("generation_config.json")
    if options.get("generation_config") is None and not file and generation.exists():
        options["generation_config"] = GenerationConfig.from_pretrained(generation.parent)
    options.setdefault("generation_config", GenerationConfig.from_model_config(config))

    with _quantizer.reading(tensors, is_gguf=bool(file)) as state:
        options |= {"config": config, "dtype": dtype, "quantization_config": wanted}
        loaded = _original(cls, None, *arguments, state_dict=state, **options)
    model = loaded[0] if isinstance(loaded, tuple) else loaded
    model.name_or_path = model.config.name_or_path = str(name)
    return loaded


@functools.wraps(_original)
def _from_pretrained(
    cls: Any, pretrained_model_name_or_path: Any, *arguments: Any, **options: Any
) -> Any:
    name = pretrained_model_name_or_path
    if not isinstance(options.get("quantization_config"), RocqConfig):
        return _original(cls, name, *arguments, **options)
    return _load(cls, name, arguments, options.pop("quantization_config"), options)


PreTrainedModel.from_pretrained = classmethod(_from_pretrained)
