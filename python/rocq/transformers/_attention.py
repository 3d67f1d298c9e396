"""`attn_implementation="rocq"`."""

from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from . import _masks
from ._cache import Step


def _check_plain(softcap: float | None, sinks: torch.Tensor | None) -> None:
    if softcap is not None or sinks is not None:
        raise ValueError(
            "rocq's attention takes no bias, dropout or float32, and PyTorch's no soft cap or "
            'sinks; use attn_implementation="eager"'
        )


@torch.library.custom_op("rocq::_masked_attention", mutates_args=())
def _masked_attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    mask: torch.Tensor,
    scale: float | None,
    target: str | None,
    window: int | None,
    softcap: float | None,
    sinks: torch.Tensor | None,
) -> torch.Tensor:
    """The host reads the mask, so this is one op to a graph."""
    (batch, queries), keys = q.shape[:2], k.shape[1]
    runs = _masks.find_runs(mask, batch, queries, keys, window)
    if runs is None:
        _check_plain(softcap, sinks)
        heads = (x.transpose(1, 2) for x in (q, k, v))
        attend = torch.nn.functional.scaled_dot_product_attention
        output = attend(*heads, mask[..., :keys], scale=scale, enable_gqa=True)
        return output.transpose(1, 2).contiguous()
    options = {"scale": scale, "target": target, "softcap": softcap, "sinks": sinks}
    if runs.is_causal:
        return torch.ops.rocq.attention(q, k, v, True, window=runs.window, **options)
    caches = (x.contiguous().flatten(0, 1).unsqueeze(1) for x in (k, v))
    pages = (runs.rows[:, None] * keys + runs.keys).int(), runs.starts, runs.lengths
    output = torch.ops.rocq.paged_attention(
        q.flatten(0, 1), *caches, *pages, window=runs.window, **options
    )
    return output.unflatten(0, (batch, queries))


@_masked_attention.register_fake
def _(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *_: Any) -> torch.Tensor:
    return q.new_empty((*q.shape[:-1], v.shape[-1]))


def _attend(
    module: Any, query: torch.Tensor, key: Any, value: Any, attention_mask: Any, **given: Any
) -> tuple[torch.Tensor, None]:
    """The operands are [batch, heads, tokens, size], and the result has its tokens first."""
    q = query.transpose(1, 2)
    options = {
        "scale": given.get("scaling"),
        "target": getattr(module, "_rocq_target", None),
        "softcap": given.get("softcap"),
        "sinks": given.get("s_aux"),
    }
    is_biased = given.get("position_bias") is not None or given.get("dropout")
    if isinstance(key, Step) and not is_biased:
        return key.attend(q, **options), None
    if is_biased or q.dtype not in (torch.float16, torch.bfloat16):
        _check_plain(options["softcap"], options["sinks"])
        return sdpa_attention_forward(module, query, key, value, attention_mask, **given)
    k, v = key.transpose(1, 2), value.transpose(1, 2)
    if attention_mask is not None:
        window = given.get("sliding_window")
        return _masked_attention(q, k, v, attention_mask, window=window, **options), None
    causal = given.get("is_causal")
    causal = getattr(module, "is_causal", True) if causal is None else causal
    if causal and q.shape[1] > 1:
        # A static cache that is being filled has more keys than that.
        k, v = k[:, : q.shape[1]], v[:, : q.shape[1]]
    return torch.ops.rocq.attention(q, k, v, bool(causal), **options), None


AttentionInterface.register("rocq", _attend)
AttentionMaskInterface.register("rocq", sdpa_mask)
