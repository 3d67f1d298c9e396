"""The table of lowerings."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.fx import Node

from .builder import Builder
from .views import Unsupported

Rule = TypeVar("Rule", bound=Callable[..., Any])

aten = torch.ops.aten
_RULES: dict[Any, Callable[..., Any]] = {}
# Ops whose results share their operand's memory.
VIEWS: set[Any] = set()


def lowers(*ops: Any, is_view: bool = False) -> Callable[[Rule], Rule]:
    """Of overloads, or of all that an op has.

    A rule takes the builder and the op's arguments, with views for tensors. That of one of rocq's
    own ops takes a dict of all its arguments, with nodes for tensors.
    """

    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(ops, rule))
        VIEWS.update(ops if is_view else ())
        return rule

    return register


def packet(node: Node) -> Any:
    return getattr(node.target, "overloadpacket", node.target)


def is_own(node: Node) -> bool:
    return getattr(node.target, "namespace", None) == "rocq"


def name_arguments(node: Node) -> dict[str, Any]:
    defaults = {each.name: each.default_value for each in node.target._schema.arguments}
    return defaults | dict(zip(defaults, node.args, strict=False)) | dict(node.kwargs)


def find(node: Node) -> Callable[..., Any]:
    if rule := _RULES.get(node.target) or _RULES.get(packet(node)):
        return rule
    raise Unsupported("has no lowering")


def lower(b: Builder, node: Node) -> None:
    rule, b.result = find(node), node.meta.get("val")
    if is_own(node):
        b.lowered[node] = rule(b, name_arguments(node))
    else:
        arguments, keywords = torch.fx.map_arg((node.args, node.kwargs), b.get)
        b.lowered[node] = rule(b, *arguments, **keywords)
