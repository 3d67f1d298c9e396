"""A boolean mask as causal sequences, which is what paged attention takes.

A run of queries is a sequence if each sees the keys of the one before and one more. Its table lists
those keys, as pages of one token. So padding and packed samples cost no work, and at worst each
query is a sequence.
"""

from typing import NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary


class Runs(NamedTuple):
    # For each run: its row of the batch, and the numbers of its keys.
    rows: torch.Tensor
    keys: torch.Tensor
    starts: torch.Tensor
    lengths: torch.Tensor
    window: int | None
    # Whether the mask is just the causal one of that window.
    is_causal: bool


def to_boolean(mask: torch.Tensor, batch: int, queries: int, keys: int) -> torch.Tensor | None:
    """[batch, queries, keys]. None for a mask that adds a bias, or differs from head to head."""
    if mask.dim() != 4 or mask.shape[1] != 1:
        return None
    mask = mask[:, 0, :, :keys].expand(batch, queries, keys)
    if mask.dtype == torch.bool:
        return mask
    is_seen = mask == 0
    return is_seen if (is_seen | (mask <= torch.finfo(mask.dtype).min / 2)).all() else None


def _is_causal(mask: torch.Tensor, window: int | None) -> bool:
    _, queries, keys = mask.shape
    causal = torch.ones_like(mask[0]).tril(keys - queries)
    return bool((mask == (causal.triu(keys - queries - window + 1) if window else causal)).all())


def _split(mask: torch.Tensor, window: int | None) -> Runs:
    queries, keys = mask.shape[1:]
    seen = mask.flatten(0, 1)
    counts, each = seen.sum(1), torch.arange(len(seen), device=mask.device)
    if window and counts.max() > window:
        window = None
    first, last = seen.byte().argmax(1), keys - 1 - seen.flip(1).byte().argmax(1)
    last = torch.where(counts > 0, last, -1)

    grown = seen[:-1].clone()
    if window:
        grown[each[:-1], first[:-1]] &= counts[:-1] < window
    grown[each[:-1], last[1:]] |= counts[1:] > 0
    advances = (last[1:] > last[:-1]) | (counts[1:] + counts[:-1] == 0)
    begins = each % queries == 0
    begins[1:] |= ~(advances & (grown == seen[1:]).all(1))

    starts, listed = each[begins], seen[begins]
    listed[(begins.cumsum(0) - 1)[counts > 0], last[counts > 0]] = True
    numbers = torch.argsort(~listed, dim=1, stable=True)
    bounds = torch.cat([starts, each[-1:] + 1]).int()
    return Runs(
        starts // queries, numbers, bounds, listed.sum(1).int(), window, _is_causal(mask, window)
    )


# All layers get one mask.
_known = WeakIdKeyDictionary()


def find_runs(
    mask: torch.Tensor, batch: int, queries: int, keys: int, window: int | None
) -> Runs | None:
    """With the layer's `window`, there are fewer runs."""
    if (seen := to_boolean(mask, batch, queries, keys)) is None:
        return None
    before, own_window, runs = _known.get(mask, (None, None, None))
    if before is None or own_window != window or not torch.equal(before, seen):
        runs = _split(seen, window)
        _known[mask] = seen.clone(), window, runs
    return runs
