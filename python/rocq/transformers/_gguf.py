"""The tensors of a GGUF file, under the names and in the order of transformers."""

import dataclasses
from typing import Any

import gguf
import numpy as np

from .._joining import concatenate
from ..checkpoint import Checkpoint, CheckpointError
from ..checkpoint._base import Tensor
from ..tensor import QTensor
from ..torch._modules import is_conv1d

# For others, llama.cpp's converter also changes the values of norms, or joins tensors.
_ARCHITECTURES = ("gpt2", "llama", "qwen2", "qwen2moe", "qwen3", "qwen3moe")
_ROPE_FACTORS = "rope_freqs.weight"
_STACKS = {"gate_up_proj": ("gate", "up"), "down_proj": ("down",)}


def _find_architecture(checkpoint: Checkpoint) -> Any:
    name = checkpoint.metadata.get("general.architecture")
    if name not in _ARCHITECTURES:
        raise CheckpointError(
            f"{checkpoint.path} has the architecture {name!r}; rocq builds a model from GGUF files "
            f"of {', '.join(_ARCHITECTURES)}"
        )
    return next(number for number, each in gguf.MODEL_ARCH_NAMES.items() if each == name)


def complete_config(config: Any, checkpoint: Checkpoint) -> None:
    """Llama 3 keeps the scaling of its RoPE in a tensor, with a divisor for each frequency."""
    _find_architecture(checkpoint)
    if _ROPE_FACTORS in checkpoint:
        factors = np.asarray(checkpoint[_ROPE_FACTORS]).tolist()
        config.rope_parameters |= {
            "rope_type": "longrope",
            "short_factor": factors,
            "long_factor": factors,
            "factor": 1.0,
            "attention_factor": 1.0,
            "original_max_position_embeddings": config.max_position_embeddings,
        }


def _take_rows(tensor: Tensor, rows: np.ndarray) -> Tensor:
    """No GGUF type shares a scale between rows."""
    if not isinstance(tensor, QTensor):
        return tensor[rows]
    parts: dict[str, Any] = {name: part[rows] for name, part in tensor._parts_with_rows.items()}
    return dataclasses.replace(tensor, **parts)


def _unpair(tensor: Tensor, heads: int) -> Tensor:
    """llama.cpp's RoPE turns neighbours, where that of transformers turns the two halves."""
    rows = np.arange(tensor.shape[0]).reshape(heads, -1, 2).swapaxes(1, 2)
    return _take_rows(tensor, rows.ravel())


def rename(checkpoint: Checkpoint, model: Any) -> dict[str, Any]:
    """For each of the model's tensors that the file has, a function that reads it."""
    config, architecture = model.config, _find_architecture(checkpoint)
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)

    def find_sources(key: str) -> list[str]:
        module, _, own = key.rpartition(".")
        if own in _STACKS:
            layer = next(step for step in module.split(".") if step.isdigit())
            return [f"blk.{layer}.ffn_{part}_exps.weight" for part in _STACKS[own]]
        spellings = key, f"{model.base_model_prefix}.{key}"
        return [*filter(None, (names.get_name(x, (".weight", ".bias")) for x in spellings))][:1]

    def read(key: str) -> Tensor:
        parts: list[Any] = [checkpoint[name] for name in sources[key]]
        tensor, module = parts[0], key.rpartition(".")[0]
        if len(parts) > 1:
            tensor = (concatenate if isinstance(tensor, QTensor) else np.concatenate)(parts, 1)
        if architecture == gguf.MODEL_ARCH.LLAMA and module.endswith(("q_proj", "k_proj")):
            is_query = module.endswith("q_proj")
            return _unpair(
                tensor, config.num_attention_heads if is_query else config.num_key_value_heads
            )
        is_plain = isinstance(tensor, np.ndarray)
        if is_plain and module.endswith("shared_expert_gate"):
            return tensor.reshape(1, -1)
        return tensor.T if is_plain and is_conv1d(model.get_submodule(module)) else tensor

    found = {key: find_sources(key) for key in model.state_dict()}
    sources = {key: each for key, each in found.items() if each and each[0] in checkpoint}
    used = {name for each in sources.values() for name in each} | {_ROPE_FACTORS, "output.weight"}
    if unused := [name for name in checkpoint if name not in used]:
        raise CheckpointError(
            f"{type(model).__name__} has no place for '{unused[0]}' of {checkpoint.path}"
        )
    return {key: lambda key=key: read(key) for key in sources}
