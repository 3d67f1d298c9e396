"""rocq's attention, and the writes to its cache."""

from typing import Any

import torch
from torch.fx import Node

from ... import _attention, _heads, _ir, _kv_cache
from .._attention_ops import find_shape
from . import views
from .builder import Builder
from .products import Given, take_parts
from .rules import lowers
from .views import Unsupported, View

rocq = torch.ops.rocq


def _take_cache(b: Builder, node: Node, is_written: bool = False) -> _ir.Value:
    """As it lies in memory, since a copy would cost more than all the rest."""
    fake = node.meta["val"]
    if not fake.is_contiguous():
        raise Unsupported("has a cache with gaps, and so runs as a program of its own")
    if is_written and node not in b.tied:
        if node in b.lowered:
            raise Unsupported("writes a cache that the same program reads before")
        shape = views.shape_of(fake)
        type = views.type_of(shape, views.element_of(fake.dtype))
        value = b.argument(type, lambda frame: frame.tensors[node], tied=len(b.tied))
        b.tied[node] = value
        b.lowered[node] = b.wrap(value, shape, fake.dtype)
    return b.tied[node] if node in b.tied else b.arrange(b.get(node))


def _take_heads(b: Builder, given: Given, name: str, is_cache: bool) -> _ir.Value:
    node, static_axes = given[name], 3 if is_cache else 2
    shape = views.shape_of(node.meta["val"])
    if not all(isinstance(size, int) for size in shape[-static_axes:]):
        raise Unsupported("has a dynamic number or size of heads")
    if given["format"] and f"{name}_parts" in given:
        shape = (*shape[:-1], find_shape(node.meta["val"], given["format"])[-1])
        return take_parts(b, [node, *(given[f"{name}_parts"] or [])], given["format"], shape)
    return _take_cache(b, node) if is_cache else b.arrange(b.get(node))


@lowers(rocq.attention, rocq.attention_lse, rocq.paged_attention, rocq.paged_attention_lse)
def _(b: Builder, given: Given) -> Any:
    is_paged, has_lse = "block_table" in given, not isinstance(b.result, torch.Tensor)
    likes = b.result if has_lse else [b.result]
    operands = [_take_heads(b, given, name, is_paged and name != "q") for name in "qkv"]
    for name in ("block_table", "query_starts", "lengths") * is_paged:
        if b.get(given[name]).dtype != torch.int32:
            raise Unsupported(f"has {name} of another type than int32")
        operands.append(b.arrange(b.get(given[name])))
    sinks = given["sinks"] and b.arrange(b.get(given["sinks"]))
    scales = _attention.check_scales(given["q_scale"], given["k_scale"], given["v_scale"])
    result = views.type_of(views.shape_of(likes[0]), views.element_of(likes[0].dtype))
    scoring = _attention.check_scoring(given.get("causal", False), given)
    constants = [] if scales == [1, 1] else [b.f.constant(scale) for scale in scales]
    values = _attention.build(b.f, operands, sinks, constants, result, scoring, has_lse)
    results = [
        b.wrap(
            value, views.shape_of(like), like.dtype, leads=is_paged and views.shape_of(like)[0] == 1
        )
        for value, like in zip(values, likes, strict=True)
    ]
    return results if has_lse else results[0]


@lowers(rocq.write_cache)
def _(b: Builder, given: Given) -> None:
    if given["format"]:
        raise Unsupported("writes a quantized cache, and so runs as a program of its own")
    writes, nodes = [], []
    for name in "kv" if given["v"] else "k":
        nodes.append(given[f"{name}_cache"])
        new: View = b.get(given[name])
        if not all(isinstance(size, int) for size in views.shape_of(nodes[-1].meta["val"])[1:]):
            raise Unsupported("has a cache whose pages have a dynamic size")
        scale = _heads.check_scale(given[f"{name}_scale"], f"{name}_scale")
        writes.append(
            (_take_cache(b, nodes[-1], is_written=True), b.arrange(new), b.f.constant(scale))
        )
    for node, value in zip(
        nodes, _kv_cache.build(b.f, writes, b.arrange(b.get(given["slots"]))), strict=True
    ):
        b.tied[node] = value
        b.lowered[node] = b.wrap(value, views.shape_of(node.meta["val"]), node.meta["val"].dtype)
