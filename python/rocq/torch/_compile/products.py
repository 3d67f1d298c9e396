"""Matmuls, embeddings and experts: ATen's, and those on rocq's weights."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from ... import _input_steps, _ir, _linear, _moe, _route
from ..._functions import describe_operand
from ..._input_steps import Steps
from ..._rocq import numerics
from ...prepared import AsStored
from ...tensor import spell_format
from .. import _ops
from . import views
from .builder import Builder
from .frame import Frame
from .rules import aten, lowers
from .shapes import look_up
from .views import Unsupported, View

rocq = torch.ops.rocq
Given = dict[str, Any]


def _check_plain(x: View, w: View) -> None:
    if x.dtype not in (torch.float16, torch.bfloat16):
        raise Unsupported(f"multiplies {x.dtype}, which no matrix instruction takes")
    if not all(isinstance(size, int) for size in w.shape[-2:]):
        raise Unsupported("has a dynamic N or K")


def _multiply(b: Builder, x: View, w: View, bias: View | None = None) -> View:
    _check_plain(x, w)
    *batch, k, n = range(len(w.shape))
    operands = b.arrange(x), b.arrange(w, (*batch, n, k))
    value = _linear.multiply(b.f, *operands, bias and b.arrange(bias), views.element_of(x.dtype))
    return b.wrap(value, b.shape, x.dtype)


lowers(aten.mm.default, aten.bmm.default)(_multiply)


@lowers(aten.addmm.default)
def _(b: Builder, bias: View, x: View, w: View, beta: float = 1, alpha: float = 1) -> View:
    if (alpha, beta) != (1, 1) or bias.shape != w.shape[1:]:
        raise Unsupported("adds something other than a bias")
    return _multiply(b, x, w, bias)


def _take_prepared(
    b: Builder, handle: Node, as_stored: bool = False, is_weight: bool = True
) -> _ir.Value:
    """Unless it is taken `as_stored`, a call refuses a weight that is reordered or transformed."""

    def fetch(frame: Frame) -> Any:
        weight = _ops.find_weight(frame.tensors[handle])
        return AsStored(weight) if as_stored else weight

    traced = b.weights[handle]
    type = _ir.Tensor(traced.shape, *describe_operand(traced, "the weight"))
    return b.argument(type, fetch, weight=is_weight)


def _take_beside(b: Builder, handle: Node, name: str, type: _ir.Tensor) -> _ir.Value:
    return b.argument(
        type, lambda frame: _ops.find_weight(frame.tensors[handle])._beside[name], weight=True
    )


def take_parts(
    b: Builder, parts: Sequence[Node], format: str, shape: views.Shape, sparse: bool = False
) -> _ir.Value:
    if any(part in b.lowered for part in parts):
        raise Unsupported("takes a quantized tensor whose parts the graph also works on")

    def fetch(frame: Frame) -> Any:
        return _ops.as_weight([frame.tensors[p] for p in parts], format, frame.shape(shape), sparse)

    element = spell_format(format, sparse)
    return b.argument(views.type_of(shape, element)._replace(is_quantized=True), fetch)


def _linear_layer(
    b: Builder, given: Given, w: _ir.Value, steps: Steps, beside: dict[str, _ir.Value]
) -> View:
    x = b.get(given["x"])
    activations = given["activations"] and str(numerics.Format(given["activations"]))
    activations = activations or steps.format
    if x.dtype not in (torch.float16, torch.bfloat16) and activations is None:
        raise Unsupported(f"has {x.dtype} activations, and no format to round them to")
    last = len(x.shape) - 1
    if steps.changes_values or len(views.long_axes(x.shape[:-1])) > 2:
        x, last = b.rows(x), 1
    axes = (*(views.long_axes(x.shape[:-1]) or [None]), last)
    rows = _input_steps.build(b.f, b.arrange(x, axes), steps, beside, activations)
    bias = given["bias"] and b.arrange(b.get(given["bias"]))
    y = _linear.multiply(b.f, rows, w, bias, views.element_of(x.dtype), given["exact"])
    return b.reshape(b.wrap(y, (*x.shape[:-1], b.shape[-1]), x.dtype, axes), b.shape)


@lowers(rocq._prepared_linear)
def _(b: Builder, given: Given) -> View:
    handle = given["handle"]
    weight = b.weights[handle]
    steps = Steps.of(weight)
    types = steps.list_arguments(weight.shape[1])
    beside = {name: _take_beside(b, handle, name, type) for name, type in types.items()}
    return _linear_layer(b, given, _take_prepared(b, handle, as_stored=True), steps, beside)


@lowers(rocq.linear)
def _(b: Builder, given: Given) -> View:
    if given["has_inputs"]:
        raise Unsupported("has a transform of its input among its parts")
    shape = b.shape[-1], given["in_features"]
    w = take_parts(b, given["parts"], given["format"], shape, given["sparse"])
    return _linear_layer(b, given, w, Steps(), {})


@lowers(rocq._prepared_embedding)
def _(b: Builder, given: Given) -> View:
    handle = given["handle"]
    steps, factors = Steps.of(b.weights[handle]), None
    table = _take_prepared(b, handle, as_stored=True, is_weight=False)
    if steps.has_factors:
        factors = _take_beside(b, handle, "factors", _ir.Tensor(b.shape[-1:], "f32"))
    return look_up(b, table, b.get(given["rows"]), steps.hadamard, factors)


@lowers(rocq.route)
def _(b: Builder, given: Given) -> list[View]:
    logits, bias = b.get(given["logits"]), given["bias"] and b.get(given["bias"])
    if not isinstance(logits.shape[1], int):
        raise Unsupported("has a dynamic number of experts")
    options = {name: given[name] for name in _route.Routing.__annotations__}
    routing = _route.describe(logits.shape[1], **options)
    results = routing.build(b.f, b.arrange(logits), bias and b.arrange(bias))
    return [
        b.wrap(value, views.shape_of(like), like.dtype)
        for value, like in zip(results, b.result, strict=True)
    ]


def _experts(b: Builder, given: Given, gate_up: _ir.Value, down: _ir.Value) -> View:
    experts = b.get(given["experts"])

    def narrow(number: _ir.Value) -> _ir.Value:
        """As int32, a number far outside could pass for one inside."""
        for name, limit in ("arith.maxsi", -2), ("arith.minsi", 2**30):
            bound = b.f.op("arith.constant", [], "i64", value=limit)
            number = b.f.op(name, [number, bound], "i64")
        return b.f.op("arith.trunci", [number], "i32")

    if experts.dtype == torch.int64:
        experts = b.map([experts], experts.shape, torch.int32, narrow)
    tensors = {"experts": experts, "weights": b.cast(b.get(given["weights"]), torch.float32)}
    for name in "x", "gate_up_bias", "down_bias", "expert_map":
        if given[name] is not None:
            tensors[name] = b.get(given[name])
    if "expert_map" in tensors:
        tensors["expert_map"] = b.cast(tensors["expert_map"], torch.int32)
    values = {name: b.arrange(x) for name, x in tensors.items()}
    method = _moe.Method(
        given["activation"],
        given["activations"] and str(numerics.Format(given["activations"])),
        given["interleaved"],
        views.element_of(b.result.dtype),
        given.get("exact", False),
    )
    y = _moe.build(b.f, values | {"gate_up": gate_up, "down": down}, method)
    return b.wrap(y, b.shape, b.result.dtype)


@lowers(rocq._prepared_moe)
def _(b: Builder, given: Given) -> View:
    return _experts(b, given, _take_prepared(b, given["gate_up"]), _take_prepared(b, given["down"]))


@lowers(rocq.moe)
def _(b: Builder, given: Given) -> View:
    def take(parts: Sequence[Node], columns: int) -> _ir.Value:
        if given["format"] is None:
            return b.arrange(b.get(parts[0]))
        shape = *views.shape_of(parts[0].meta["val"])[:-1], columns
        return take_parts(b, parts, given["format"], shape)

    inner = views.shape_of(given["gate_up"][0].meta["val"])[1] // 2
    return _experts(b, given, take(given["gate_up"], b.shape[-1]), take(given["down"], inner))
