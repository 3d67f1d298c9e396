"""Builds the program of a region from views."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node

from ... import _ir
from ...prepared import Prepared
from . import scalars, views
from .frame import Fetch, Frame
from .views import Axes, Shape, Size, Unsupported, View


class Builder:
    # The fake tensor, or tensors, of the node that is being lowered.
    result: Any

    def __init__(self, weights: Mapping[Node, Prepared]) -> None:
        self.f = _ir.Function("fused")
        # Those that the handles stand for, in the call that made the program.
        self.weights = weights
        self.fetches: list[Fetch] = []
        self.lowered: dict[Node, Any] = {}
        # The latest value of each input that is written in place. These are the first results.
        self.tied: dict[Node, _ir.Value] = {}
        self._indices: dict[Size, _ir.Value] = {}

    @property
    def shape(self) -> Shape:
        return views.shape_of(self.result)

    def argument(self, type: _ir.Tensor | str, fetch: Fetch, **attributes: Any) -> _ir.Value:
        self.fetches.append(fetch)
        return self.f.argument("x", type, **attributes)

    def number(self, size: Size) -> View:
        value = self.argument("i64", lambda frame: frame.size(size))
        return View(value, (), (), torch.int64)

    def index(self, size: Size) -> _ir.Size:
        if isinstance(size, int):
            return size
        if size not in self._indices:
            self._indices[size] = self.argument("index", lambda frame: frame.size(size))
        return self._indices[size]

    def get(self, node: Node) -> Any:
        """What a node was lowered to. A node outside the region becomes an argument."""
        if node not in self.lowered:
            self.lowered[node] = self._take(node)
        return self.lowered[node]

    def _take(self, node: Node) -> Any:
        fake = node.meta["val"]
        if isinstance(fake, int | torch.SymInt):
            return views.size_of(fake)
        if not isinstance(fake, torch.Tensor):
            raise Unsupported("takes a number that is known only as it runs")
        element, shape = views.element_of(fake.dtype), views.shape_of(fake)
        if not shape and fake.is_cpu and not element.startswith("f8"):
            value = self.argument(element, lambda frame: frame.tensors[node].item())
            return View(value, (), (), fake.dtype)
        order = views.memory_order(fake)
        axes = views.layout_of(shape, order)
        sizes = views.sizes_of(shape, axes)

        def fetch(frame: Frame) -> torch.Tensor:
            return frame.tensors[node].permute(order).contiguous().view(frame.shape(sizes))

        value = self.argument(views.type_of(sizes, element), fetch)
        for axis, size in enumerate(sizes):
            if not isinstance(size, int) and size not in self._indices:
                self._indices[size] = self.f.dim(value, axis)
        return View(value, axes, shape, fake.dtype)

    def _reshape(self, value: _ir.Value, old: Shape, new: Shape) -> _ir.Value:
        joined, split = views.find_groups(old, new)
        if len(joined) < len(old):
            value = self.f.collapse(value, joined)
        return self.f.expand(value, split, map(self.index, new)) if len(split) < len(new) else value

    def arrange(self, x: View, axes: Axes | None = None) -> _ir.Value:
        """A value with just these axes of the tensor, which by default are all, in order."""
        axes = tuple(range(len(x.shape))) if axes is None else axes
        wanted = views.long_axes(x.shape, axes)
        if x.is_number or views.long_axes(x.shape, x.axes) != wanted:
            layout = views.layout_of(x.shape, wanted, x.leads)
            x = self.map([x], x.shape, x.dtype, lambda element: element, layout)
        return self._reshape(x.value, *(views.sizes_of(x.shape, each) for each in (x.axes, axes)))

    def wrap(
        self,
        value: _ir.Value,
        shape: Shape,
        dtype: torch.dtype,
        axes: Axes | None = None,
        leads: bool = False,
    ) -> View:
        """The reverse of `arrange`."""
        axes = tuple(range(len(shape))) if axes is None else axes
        layout = views.layout_of(shape, axes, leads)
        sizes = (views.sizes_of(shape, each) for each in (axes, layout))
        return View(self._reshape(value, *sizes), layout, shape, dtype)

    def reshape(self, x: View, shape: Shape) -> View:
        old, new = views.long_axes(x.shape), views.long_axes(shape)
        if views.sizes_of(x.shape, old) == views.sizes_of(shape, new):
            return x.relabel(dict(zip(old, new, strict=True)), shape)
        source, target = (views.layout_of(each, leads=x.leads) for each in (x.shape, shape))
        sizes = views.sizes_of(x.shape, source), views.sizes_of(shape, target)
        return View(self._reshape(self.arrange(x, source), *sizes), target, shape, x.dtype)

    def rows(self, x: View) -> View:
        return self.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))

    def map(
        self,
        inputs: Sequence[View],
        shape: Shape,
        dtype: torch.dtype,
        formula: Callable[..., _ir.Value],
        axes: Axes | None = None,
    ) -> View:
        """A tensor whose elements are `formula` of those of the inputs, which are broadcast."""
        inputs = [x.broadcast(shape) for x in inputs]
        axes = axes or self.choose_layout(inputs, shape)

        def place(x: View) -> list[int | None]:
            return [axes.index(axis) if axis in axes else None for axis in x.axes]

        def body(*elements: _ir.Value) -> _ir.Value:
            loaded = iter(elements)
            return formula(*(x.value if x.is_number else next(loaded) for x in inputs))

        sizes = map(self.index, views.sizes_of(shape, axes))
        empty = self.f.empty(views.element_of(dtype), sizes)
        tensors = [(x.value, place(x)) for x in inputs if not x.is_number]
        return View(self.f.generic(tensors, empty, body), axes, shape, dtype)

    def choose_layout(self, inputs: Sequence[View], shape: Shape) -> Axes:
        """That of an input which repeats nothing, so that no transpose is needed."""
        whole = [x.axes for x in inputs if x.axes and set(views.long_axes(shape)) <= set(x.axes)]
        return max(whole, key=len, default=views.layout_of(shape))

    def cast(self, x: View, dtype: torch.dtype) -> View:
        if x.dtype == dtype:
            return x
        element = views.element_of(dtype)
        return self.map([x], x.shape, dtype, lambda each: scalars.cast(self.f, each, element))
