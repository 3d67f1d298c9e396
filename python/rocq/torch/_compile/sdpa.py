"""Turns `scaled_dot_product_attention` into rocq's attention, before PyTorch takes it apart."""

from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ..._attention import find_result_shape

_NAMES = "query", "key", "value", "attn_mask", "dropout_p", "is_causal", "scale", "enable_gqa"


def _attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool, scale: Any) -> Any:
    heads = (x.transpose(1, 2) for x in (q, k, v))
    return torch.ops.rocq.attention(*heads, causal, scale).transpose(1, 2)


def _find_obstacle(given: dict[str, Any]) -> str | None:
    q, k, v = (given[name].meta["example_value"] for name in _NAMES[:3])
    if given.get("attn_mask") is not None:
        return "has a mask other than `is_causal`"
    if given.get("dropout_p") or any(isinstance(given.get(name), Node) for name in _NAMES[4:]):
        return "has dropout, or an option that is known only as it runs"
    if q.dtype not in (torch.float16, torch.bfloat16) or not q.dtype == k.dtype == v.dtype:
        return f"has operands of {q.dtype}, which no matrix instruction takes"
    if not q.dim() == k.dim() == v.dim() == 4:
        return "has operands of other than four axes"
    # PyTorch lines up the first query with the first key, and rocq the last with the last.
    if given.get("is_causal") and not statically_known_true(q.shape[2] == k.shape[2]):
        return "is causal, with other keys than queries"
    # Reading the heads and their size makes them constants of the graph.
    shapes = [(x.shape[0], x.shape[2], int(x.shape[1]), int(x.shape[3])) for x in (q, k, v)]
    try:
        find_result_shape(shapes[0], shapes[1], shapes[2], is_paged=False)
    except ValueError as error:
        return f"has shapes that rocq refuses: {error}"
    return None


def keep_whole(graph: torch.fx.Graph) -> None:
    """A call that stays gets the reason, which the ops that it becomes inherit."""
    target = torch.nn.functional.scaled_dot_product_attention
    for node in graph.find_nodes(op="call_function", target=target):
        given = dict(zip(_NAMES, node.args, strict=False)) | dict(node.kwargs)
        if reason := _find_obstacle(given):
            node.meta["custom"] = node.meta.get("custom", {}) | {"rocq": reason}
            continue
        operands = *(given[name] for name in _NAMES[:3]), given.get("is_causal", False)
        node.target, node.args, node.kwargs = _attend, (*operands, given.get("scale")), {}
