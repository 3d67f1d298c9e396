"""Undoes the copies by which AOTAutograd makes a write to a graph's input a pure op."""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch._higher_order_ops import auto_functionalize
from torch.fx import Node

from .rules import aten


def _readers(node: Node) -> Iterator[Node]:
    for user in node.users:
        yield user
        if getattr(user.target, "is_view", False) or user.target is operator.getitem:
            yield from _readers(user)


def _may_overwrite(base: Node, writer: Node) -> bool:
    """Whether the graph writes this input in the end, and reads its old values no more."""
    later = [node for node in _readers(base) if node > writer]
    is_written = [node.target is aten.copy_.default and node.args[0] is base for node in later]
    return base.op == "placeholder" and is_written == [True]


@torch.fx.node.has_side_effect
def write_in_place(op: Any, **arguments: Any) -> Any:
    return auto_functionalize.auto_functionalized_v2_dense(op, (), **arguments)


def _call_directly(node: Node) -> bool:
    """A region can then take the write, unless a cache is a view of its input."""
    op, given = node.args[0], dict(node.kwargs)
    if op is not torch.ops.rocq.write_cache.default or given.get("format"):
        return False
    bases = given.pop("_all_bases")
    names, types = auto_functionalize.get_mutable_args(op)
    found = auto_functionalize.read_view_information_from_args(names, types, given, bases)
    if not all(isinstance(x, auto_functionalize.NotView | None) for x in found.values()):
        return False
    given |= {name: view and bases[view.base_index] for name, view in found.items()}
    positional = tuple(given.pop(name) for name in ("k_cache", "v_cache", "k", "v", "slots"))
    node.target, node.args, node.kwargs, node.meta["val"] = op, positional, given, None
    return True


def restore_writes(graph: torch.fx.Graph) -> None:
    target = torch.ops.higher_order.auto_functionalized_v2
    for node in graph.find_nodes(op="call_function", target=target):
        bases = node.kwargs["_all_bases"]
        if not all(_may_overwrite(base, node) for base in bases):
            continue
        first = len(node.meta["val"]) - len(bases)
        for item in [user for user in node.users if user.args[1] >= first]:
            item.replace_all_uses_with(bases[item.args[1] - first])
            graph.erase_node(item)
        if not _call_directly(node):
            node.target = write_in_place
    for node in graph.find_nodes(op="call_function", target=aten.copy_.default):
        if node.args[0] is node.args[1]:
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)
