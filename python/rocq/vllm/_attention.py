"""rocq's paged attention as the backend "CUSTOM"."""

from typing import Any, NamedTuple

import torch
from vllm.platforms import current_platform
from vllm.v1.attention.backend import (
    AttentionBackend,
    AttentionCGSupport,
    AttentionImpl,
    AttentionMetadataBuilder,
    AttentionType,
)
from vllm.v1.kv_cache_layout import KVCacheLayout

from .._attention import MOST_HEAD_SIZE
from ._settings import read_settings


class _Batch(NamedTuple):
    """Views of vLLM's own buffers, so that a captured graph sees each new batch."""

    tokens: int
    slots: torch.Tensor
    table: torch.Tensor
    starts: torch.Tensor
    lengths: torch.Tensor


class _Builder(AttentionMetadataBuilder):
    _cudagraph_support = AttentionCGSupport.UNIFORM_BATCH

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)

    def build(self, common_prefix_len: int, common_attn_metadata: Any, **_: Any) -> _Batch:
        given = common_attn_metadata
        if given.causal is not True:
            raise ValueError("rocq's paged attention is causal")
        tokens, sequences = given.num_actual_tokens, given.num_reqs
        pages = given.block_table_tensor[:sequences], given.query_start_loc[: sequences + 1]
        return _Batch(tokens, given.slot_mapping[:tokens], *pages, given.seq_lens[:sequences])


class _Attention(AttentionImpl):
    def __init__(
        self,
        num_heads: int,
        head_size: int,
        scale: float,
        num_kv_heads: int,
        alibi_slopes: list[float] | None,
        sliding_window: int | None,
        kv_cache_dtype: str,
        logits_soft_cap: float | None = None,
        attn_type: str = AttentionType.DECODER,
        kv_sharing_target_layer_name: str | None = None,
        sinks: torch.Tensor | None = None,
    ) -> None:
        if alibi_slopes is not None or attn_type != AttentionType.DECODER:
            raise ValueError("rocq's paged attention is a decoder's, and has no ALiBi")
        self.num_heads, self.head_size, self.num_kv_heads = num_heads, head_size, num_kv_heads
        self.scale, self.kv_cache_dtype, self.sinks = float(scale), kv_cache_dtype, sinks
        self.window, self.softcap = sliding_window, logits_soft_cap or None
        self.writes, self.settings = kv_sharing_target_layer_name is None, read_settings()

    def _split(self, cache: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """What is within a block is the backend's own affair: its keys, and then its values."""
        if self.kv_cache_dtype.startswith("fp8"):
            is_wide = self.kv_cache_dtype == "fp8_e5m2"
            cache = cache.view(torch.float8_e5m2 if is_wide else current_platform.fp8_dtype())
        blocks, heads, tokens, _ = cache.shape
        row = heads * self.head_size
        strides = cache.stride(0), tokens * row, row, self.head_size, 1
        return cache.as_strided((blocks, 2, tokens, heads, self.head_size), strides).unbind(1)

    def forward(
        self,
        layer: Any,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        kv_cache: torch.Tensor,
        attn_metadata: _Batch | None,
        output: torch.Tensor,
        **_: Any,
    ) -> torch.Tensor:
        if attn_metadata is None:  # vLLM is measuring its memory.
            return output.zero_()
        tokens, slots, *pages = attn_metadata
        caches, target = self._split(kv_cache), self.settings.target
        is_scaled = self.kv_cache_dtype.startswith("fp8")
        scales = (layer._k_scale_float, layer._v_scale_float) if is_scaled else (1.0, 1.0)
        if self.writes:
            torch.ops.rocq.write_cache(
                *caches, key[:tokens], value[:tokens], slots, *scales, target
            )
        output[:tokens] = torch.ops.rocq.paged_attention(
            *(query[:tokens], *caches, *pages, *scales, self.scale, target),
            *(self.window, self.softcap, self.sinks),
            batch_invariant=self.settings.batch_invariant,
        )
        return output


def _yes(_: type) -> bool:
    return True


class Backend(AttentionBackend):
    supported_kv_cache_dtypes = ("auto", "float16", "bfloat16", "fp8", "fp8_e4m3", "fp8_e5m2")
    supports_sink: Any = classmethod(_yes)
    supports_sliding_window: Any = classmethod(_yes)

    @staticmethod
    def get_name() -> str:
        return "CUSTOM"

    @staticmethod
    def get_impl_cls() -> type:
        return _Attention

    @staticmethod
    def get_builder_cls() -> type:
        return _Builder

    @classmethod
    def supports_head_size(cls, head_size: int) -> bool:
        return head_size <= MOST_HEAD_SIZE

    @classmethod
    def supports_kv_connector(cls) -> bool:
        return False

    @classmethod
    def supported_kv_cache_layouts(cls) -> tuple[KVCacheLayout, ...]:
        """Those in which a block is one piece."""
        return KVCacheLayout.LBNHC, KVCacheLayout.LBHNC, KVCacheLayout.BLNHC, KVCacheLayout.BLHNC
