"""A layer of transformers' cache whose keys and values lie in pages, and are written in place."""

import functools
from typing import Any, NamedTuple

import torch
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from ._masks import Runs

_PAGE = 16


class Step(NamedTuple):
    """Stands in for the cache in one call of a layer, and then for its keys and values."""

    k_cache: torch.Tensor
    v_cache: torch.Tensor
    slots: torch.Tensor
    table: torch.Tensor
    starts: torch.Tensor
    lengths: torch.Tensor
    window: int | None
    target: str | None

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> Any:
        k, v = (x.transpose(1, 2).flatten(0, 1) for x in (keys, values))
        torch.ops.rocq.write_cache(self.k_cache, self.v_cache, k, v, self.slots, target=self.target)
        return self, self

    def attend(self, q: torch.Tensor, **options: Any) -> torch.Tensor:
        pages = self.k_cache, self.v_cache, self.table, self.starts, self.lengths
        output = torch.ops.rocq.paged_attention(
            q.flatten(0, 1), *pages, window=self.window, **options
        )
        return output.unflatten(0, q.shape[:2])


class _Pages:
    """[pages, batch, page size, heads, size], so that growing moves no token to another slot."""

    def __init__(self, dense: torch.Tensor) -> None:
        batch, heads, tokens, size = dense.shape
        self.data, self.length = dense.new_zeros((0, batch, _PAGE, heads, size)), 0
        self.grow(tokens)
        places = torch.arange(tokens, device=dense.device)
        self.data[places // _PAGE, :, places % _PAGE] = dense.permute(2, 0, 1, 3)

    def grow(self, tokens: int) -> None:
        self.length += tokens
        if self.length >= len(self.data) * _PAGE:
            more = max(self.length // _PAGE // 2, self.length // _PAGE + 2 - len(self.data))
            self.data = torch.cat([self.data, self.data.new_zeros((more, *self.data.shape[1:]))])

    def read(self) -> torch.Tensor:
        return self.data.permute(1, 3, 0, 2, 4).flatten(2, 3)[:, :, : self.length]


def _find_slots(rows: torch.Tensor, tokens: torch.Tensor, batch: int) -> torch.Tensor:
    return ((tokens // _PAGE * batch + rows[:, None]) * _PAGE + tokens % _PAGE).int()


@functools.lru_cache(4)
def _make_tables(batch: int, old: int, new: int, device: torch.device) -> list[torch.Tensor]:
    """All layers of a call share them."""
    rows, pages = torch.arange(batch), torch.arange((old + new) // _PAGE + 2)
    slots = _find_slots(rows, torch.arange(old, old + new), batch).flatten()
    starts, lengths = torch.arange(batch + 1) * new, torch.full([batch], old + new)
    table = pages * batch + rows[:, None]
    return [each.to(device, torch.int32) for each in (slots, table, starts, lengths)]


def _paged(name: str) -> Any:
    """Keys or values as transformers has them, so that it can crop and reorder them."""

    def read(layer: "PagedLayer") -> Any:
        held = layer.held[name]
        return held.read() if isinstance(held, _Pages) else held

    def write(layer: "PagedLayer", dense: Any) -> None:
        layer.held[name] = _Pages(dense) if dense is not None and dense.dim() == 4 else dense

    return property(read, write)


class PagedLayer(DynamicLayer):
    """With a window, it still keeps every key."""

    keys, values = _paged("keys"), _paged("values")

    def __init__(self, window: int | None) -> None:
        self.held: dict[str, Any] = {}
        super().__init__()
        self.window, self.is_sliding = window, window is not None

    @classmethod
    def take_over(cls, layer: Any) -> "PagedLayer | None":
        """None for a layer of another kind, and for one that has let go of keys."""
        if type(layer) is DynamicSlidingWindowLayer and not layer.get_seq_length():
            return cls(layer.sliding_window)
        if type(layer) is not DynamicLayer:
            return layer if type(layer) is cls else None
        paged = cls(None)
        if layer.get_seq_length():
            paged.update(layer.keys, layer.values)
        return paged

    def get_seq_length(self) -> int:
        return getattr(self.held["keys"], "length", 0)

    def advance(self, like: torch.Tensor, runs: Runs | None, target: str | None) -> Step:
        """Makes room for new tokens. `like` is [batch, heads, tokens, size], and is not read."""
        (batch, _, new, _), old = like.shape, self.get_seq_length()
        if not old:
            self.lazy_initialization(like, like)
            self.keys = self.values = like[:, :, :0]
        if (held := self.held["keys"].data.shape[1]) != batch:
            raise ValueError(f"the cache has {held} sequences, but the input has {batch}")
        for pages in self.held.values():
            pages.grow(new)
        caches = [self.held[name].data.flatten(0, 1) for name in ("keys", "values")]
        slots, *tables = _make_tables(batch, old, new, like.device)
        if runs and not runs.is_causal:
            caches = [cache.flatten(0, 1).unsqueeze(1) for cache in caches]
            tables = [_find_slots(runs.rows, runs.keys, batch), runs.starts, runs.lengths]
        window = runs.window if runs else self.window
        return Step._make([*caches, slots, *tables, window, target])
