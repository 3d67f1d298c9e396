"""The attention that rocq and its peers are given, with random operands and float64 results."""

import dataclasses
import functools

import ml_dtypes
import numpy as np

HEAD = 128
PAGE = 16


def element_type(chip: str, element: str) -> np.dtype:
    fp8 = ml_dtypes.float8_e4m3fnuz if chip == "gfx942" else ml_dtypes.float8_e4m3fn
    return np.dtype(fp8 if element == "fp8" else ml_dtypes.bfloat16)


def _draw(seed: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """A large array repeats a few million numbers."""
    some = np.random.default_rng(seed).standard_normal(2**22 + 5, np.float32).astype(dtype)
    return np.resize(some, shape)


def _attend(q: np.ndarray, k: np.ndarray, v: np.ndarray, is_causal: bool) -> np.ndarray:
    group = q.shape[1] // k.shape[1]
    keys, values = (each.astype(np.float64).repeat(group, 1).swapaxes(0, 1) for each in (k, v))
    scores = q.astype(np.float64).swapaxes(0, 1) @ keys.swapaxes(1, 2) * HEAD**-0.5
    weights = np.exp(scores) * (np.tri(len(q)) if is_causal else 1)
    return (weights / weights.sum(2, keepdims=True) @ values).swapaxes(0, 1)


@dataclasses.dataclass(frozen=True)
class Prefill:
    """One sequence."""

    chip: str
    element: str
    is_causal: bool
    tokens: int
    heads: int
    kv_heads: int

    @functools.cached_property
    def operands(self) -> list[np.ndarray]:
        """q, k and v, as [tokens, heads, size]."""
        dtype = element_type(self.chip, self.element)
        counts = self.heads, self.kv_heads, self.kv_heads
        return [_draw(i, (self.tokens, count, HEAD), dtype) for i, count in enumerate(counts)]

    def expected(self) -> np.ndarray:
        q, k, v = self.operands
        return _attend(q, k, v, self.is_causal)


@dataclasses.dataclass(frozen=True)
class Decode:
    """One query for each sequence, whose pages lie in a random order."""

    chip: str
    element: str
    query: str
    batch: int
    tokens: int
    heads: int
    kv_heads: int

    @functools.cached_property
    def operands(self) -> list[np.ndarray]:
        """Those of `rocq.paged_attention`."""
        pages = self.batch * self.tokens // PAGE
        shape, dtype = (pages, PAGE, self.kv_heads, HEAD), element_type(self.chip, self.element)
        return [
            _draw(0, (self.batch, self.heads, HEAD), element_type(self.chip, self.query)),
            _draw(1, shape, dtype),
            _draw(2, shape, dtype),
            np.random.default_rng(0).permutation(pages).astype(np.int32).reshape(self.batch, -1),
            np.arange(self.batch + 1, dtype=np.int32),
            np.full(self.batch, self.tokens, np.int32),
        ]

    @property
    def cache_bytes(self) -> int:
        return self.operands[1].nbytes + self.operands[2].nbytes

    def expected(self) -> np.ndarray:
        q, k, v, table, *_ = self.operands
        shape = self.tokens, self.kv_heads, HEAD
        return np.concatenate(
            [
                _attend(query[None], k[pages].reshape(shape), v[pages].reshape(shape), False)
                for query, pages in zip(q, table, strict=True)
            ]
        )
