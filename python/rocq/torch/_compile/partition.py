"""Cuts a graph into regions for rocq, and ops that are left to PyTorch."""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils._pytree import tree_leaves

from . import report, rules, views
from .builder import Builder
from .frame import Frame
from .region import HANDLES, Region
from .views import Unsupported

# The path of a module up to its place in a list, such as that of a decoder's layers.
_LAYER = re.compile(r".*?(\.\d+|\[\d+\]|\['\d+'\])")


def _tensors(node: Node) -> list[torch.Tensor]:
    return [x for x in tree_leaves(node.meta.get("val")) if isinstance(x, torch.Tensor)]


def _find_layer(node: Node) -> str | None:
    """Regions end with their layer, so that equal layers are one program."""
    for path, kind in node.meta.get("nn_module_stack", {}).values():
        # The steps of a Sequential are too small to stand alone.
        if (match := _LAYER.fullmatch(path)) and not kind.__module__.startswith(
            ("torch.", "rocq.")
        ):
            return match[0]
    return None


class _Partition:
    def __init__(self, module: torch.fx.GraphModule, target: str | None) -> None:
        self.old, self.new, self.target = module.graph, torch.fx.Graph(), target
        devices = {x.device for node in self.old.nodes for x in _tensors(node)}
        self.device = min(devices, key=lambda each: (each.type == "cpu", str(each)), default=None)
        inputs = self.old.find_nodes(op="placeholder")
        sizes = {
            n: views.size_of(v) for n in inputs if isinstance(v := n.meta.get("val"), torch.SymInt)
        }
        self.symbols = {size: n for n, size in sizes.items() if getattr(size, "is_Symbol", False)}
        self.left: list[report.Left] = []
        self.copies: dict[Node, Node] = {}
        # Views that rocq can lower. They are in each region that reads them, and are no results.
        self.views: set[Node] = set()
        # The open region, and the inputs that it writes in place.
        self.members: list[Node] = []
        self.written: set[Node] = set()

    def check(self, node: Node) -> None:
        if reason := node.meta.get("custom", {}).get("rocq"):
            raise Unsupported(reason)
        rules.find(node)
        tensors = [x for each in (node, *node.all_input_nodes) for x in _tensors(each)]
        if any(x.device != self.device for x in _tensors(node)) or any(
            x.device != self.device and (x.dim() or not x.is_cpu) for x in tensors
        ):
            raise Unsupported(f"has a tensor that is not on {self.device}")
        if all(x.is_cpu and not x.dim() for x in tensors):
            raise Unsupported("works on single numbers of the host's")
        if any(0 in views.shape_of(x) or x.layout != torch.strided for x in tensors):
            raise Unsupported("has an empty or a sparse tensor")
        values = [each.meta.get("val") for each in (node, *node.all_input_nodes)]
        if not free_symbols([x for x in values if x is not None]) <= self.symbols.keys():
            raise Unsupported("has a size or a number that depends on data")
        if rules.packet(node) not in HANDLES:
            rules.lower(Builder({}), node)

    def sources(self, node: Node) -> Iterator[Node]:
        """Its operands, and what those are views of."""
        for each in node.all_input_nodes:
            yield each
            if each in self.views:
                yield from self.sources(each)

    def escapes(self, node: Node, members: set[Node]) -> bool:
        return any(
            self.escapes(user, members) if user in self.views else user not in members
            for user in node.users
        )

    def copy(self, node: Node) -> Node:
        if node not in self.copies:
            self.copies[node] = self.new.node_copy(node, self.copy)
        return self.copies[node]

    def close(self) -> None:
        members = set(self.members)
        outputs = [node for node in self.members if self.escapes(node, members)]
        if outputs or self.written:
            taken = members | {x for node in members for x in self.sources(node) if x in self.views}
            region = Region(sorted(taken), outputs, self.device, self.target)
            operands = [self.copy(node) for node in (*self.symbols.values(), *region.inputs)]
            call = self.new.call_function(_bind(region, list(self.symbols)), tuple(operands))
            for i, node in enumerate(outputs):
                self.copies[node] = self.new.call_function(operator.getitem, (call, i))
        self.members, self.written = [], set()

    def take(self, node: Node) -> None:
        if node.target in rules.VIEWS or rules.packet(node) in rules.VIEWS:
            self.views.add(node)
            return
        if self.members and _find_layer(node) != _find_layer(self.members[-1]):
            self.close()
        self.members.append(node)
        if node.target is torch.ops.rocq.write_cache.default:
            self.written |= {x for x in node.args[:2] if x}

    def leave(self, node: Node) -> None:
        """An op that does not need the open region goes before it."""
        is_needed = not {*self.members, *self.written}.isdisjoint(self.sources(node))
        if node.op == "output" or is_needed or (node.op == "call_function" and node.is_impure()):
            self.close()
        self.copy(node)

    def visit(self, node: Node) -> None:
        if node.target is operator.getitem and node.args[0] in self.views:
            self.views.add(node)
        elif node.target is operator.getitem and node.args[0] in self.members:
            self.members.append(node)
        elif (
            node.op != "call_function"
            or node.target is operator.getitem
            or not any(map(_tensors, (node, *node.all_input_nodes)))
            or _is_size(node)
        ):
            self.leave(node)
        else:
            try:
                self.check(node)
            except Unsupported as reason:
                if not getattr(node.target, "is_view", False):
                    self.left.append(report.Left.of(node, str(reason)))
                self.leave(node)
            else:
                self.take(node)


def _is_size(node: Node) -> bool:
    return rules.packet(node) in (rules.aten.sym_size, rules.aten.sym_stride, rules.aten.sym_numel)


def _bind(region: Region, symbols: Sequence[views.Size]) -> Callable[..., list[torch.Tensor]]:
    def rocq_region(*values: Any) -> list[torch.Tensor]:
        tensors = dict(zip(region.inputs, values[len(symbols) :], strict=True))
        return region.run(Frame(tensors, tuple(zip(symbols, values, strict=False))))

    return rocq_region


def partition(module: torch.fx.GraphModule, target: str | None) -> Callable[..., Any]:
    cut = _Partition(module, target)
    for node in module.graph.nodes:
        cut.visit(node)
    forward = torch.fx.GraphModule(module, cut.new).forward

    def run(*arguments: Any) -> Any:
        report.note(cut.left)
        return forward(*arguments)

    return run
