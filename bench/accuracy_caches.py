"""What the format of its KV cache costs a language model."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

import rocq

# "e4m3" and "e5m2" are plain FP8, with a scale of 1.
FORMATS = ["bf16", "e4m3", "e5m2", "mxfp8_e4m3", "mxfp6_e2m3", "mxfp4", "uint4_g32", "int4_g32"]
_PLAIN = {"bf16": torch.bfloat16, "e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}


def store(heads: torch.Tensor, format: str) -> torch.Tensor:
    """The values that a cache holds of these, as `rocq.write_cache` rounds them."""
    heads = heads.bfloat16()
    if format in _PLAIN:
        largest = torch.finfo(_PLAIN[format]).max
        return heads.clamp(-largest, largest).to(_PLAIN[format]).float()
    return torch.from_numpy(rocq.quantize(heads.contiguous(), format).dequantize())


def count_bits(format: str, size: int) -> float:
    """For each value, with the scales."""
    if format in _PLAIN:
        return torch.finfo(_PLAIN[format]).bits
    return sum(part.nbytes for part in rocq.quantize(torch.ones(size), format).parts) * 8 / size


@contextlib.contextmanager
def cached_as(model: Any, format: str) -> Iterator[list[tuple[torch.Tensor, torch.Tensor]]]:
    """Within this, the model attends to rounded keys and values.

    It gives the first call's exact and rounded result, for each layer.
    """
    results: list[tuple[torch.Tensor, torch.Tensor]] = []

    def attend(layer: Any, q: Any, k: Any, v: Any, *others: Any, **options: Any) -> Any:
        stored = store(k, format), store(v, format)
        rounded = sdpa_attention_forward(layer, q, *stored, *others, **options)
        if len(results) < model.config.num_hidden_layers:
            exact = sdpa_attention_forward(layer, q, k, v, *others, **options)
            results.append((exact[0], rounded[0]))
        return rounded

    AttentionInterface.register("rounded_cache", attend)
    AttentionMaskInterface.register("rounded_cache", sdpa_mask)
    usual = model.config._attn_implementation
    model.set_attn_implementation("rounded_cache")
    try:
        yield results
    finally:
        model.set_attn_implementation(usual)
