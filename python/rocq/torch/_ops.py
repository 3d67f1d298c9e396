"""The ops in `torch.ops.rocq`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from .. import _embedding, _linear, _tensors
from .._operands import DeviceQTensor
from .._rocq import numerics
from ..inputs import Inputs
from ..prepared import Prepared
from ..tensor import QTensor, part_dtypes
from . import _gpu

# An op takes only tensors and constants, and a constant would compile a graph for each layer. So
# a prepared weight travels as a handle: a tensor of one element, whose storage is its key here.
_prepared = WeakIdKeyDictionary()


def make_handle(weight: Prepared, like: torch.Tensor) -> torch.Tensor:
    """A tensor of the type and device of `like`, which stands for `weight` while it lives."""
    handle = like.new_zeros(1)
    _prepared[handle.untyped_storage()] = weight
    return handle


def is_handle(tensor: torch.Tensor) -> bool:
    return tensor.untyped_storage() in _prepared


def find_weight(handle: torch.Tensor) -> Prepared:
    if not is_handle(handle):
        raise ValueError(
            "this graph was traced from a rocq.torch.Linear, and has been parted from its weight; "
            "use torch.export for a graph that holds its weights"
        )
    return _prepared[handle.untyped_storage()]


def as_weight(
    parts: Sequence[torch.Tensor], format: str, shape: tuple[int, ...], sparse: bool
) -> QTensor | DeviceQTensor:
    """A view of the parts, each of which has its own type or is bytes."""
    dtypes = [getattr(torch, dtype.name) for dtype in part_dtypes(format, sparse)]
    if len(parts) != len(dtypes):
        raise ValueError(f"{format} has {len(dtypes)} parts, not {len(parts)}")
    views = [
        part.detach().view(dtype if part.dtype == torch.uint8 else part.dtype)
        for part, dtype in zip(parts, dtypes, strict=True)
    ]
    if parts[0].is_cpu:
        return QTensor.from_parts(format, shape, views, sparse)
    return DeviceQTensor(str(numerics.Format(format)), shape, views, sparse)


def current_stream(x: torch.Tensor, name: str = "x") -> int:
    if (gpu := _tensors.find_gpu(x)) is not None:
        return _tensors.get_stream(gpu)
    if not x.is_cpu:
        raise ValueError(f"rocq runs on the CPU and on AMD GPUs, and {name} is on {x.device}")
    return 0


def multiply(
    x: torch.Tensor, weight: Any, bias: torch.Tensor | None, options: _linear.Options
) -> torch.Tensor:
    x, bias = x.contiguous(), None if bias is None else bias.contiguous()
    gpu = _tensors.find_gpu(x) if type(weight) is Prepared else None
    if gpu is not None and (y := _gpu.repeat_linear(x, gpu, weight, bias, options)) is not None:
        return y
    y = x.new_empty((*x.shape[:-1], weight.shape[0]))
    _linear.linear(x, weight, bias, out=y, stream=current_stream(x), **options._asdict())
    if gpu is not None:
        _gpu.remember_linear(x, gpu, weight, bias, options)
    return y


def is_watched(x: torch.Tensor, bias: torch.Tensor | None) -> bool:
    """Whether anything of PyTorch's must see a call as an op, which costs more than a launch."""
    return (
        type(x) is not torch.Tensor
        or x.is_meta
        or x.is_nested
        or (torch.is_grad_enabled() and (x.requires_grad or getattr(bias, "requires_grad", False)))
        or torch.overrides.has_torch_function_variadic(x, bias)
        or torch._C._len_torch_dispatch_stack() != 0
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
        or torch._C._autograd._profiler_enabled()
    )


def _count_rows(parts: Sequence[torch.Tensor]) -> int:
    if not parts or parts[0].dim() != 2:
        raise ValueError("the first of the parts must be the data of a matrix")
    return parts[0].shape[0]


def _with_inputs(
    parts: Sequence[torch.Tensor], format: str, shape: tuple[int, int], sparse: bool
) -> Any:
    *own, inputs = (part.cpu() for part in parts)
    order: Any = own.pop() if own and own[-1].dtype == torch.int64 else None
    weight = as_weight(own, format, shape, sparse)
    assert isinstance(weight, QTensor)
    return dataclasses.replace(weight, column_order=order, inputs=Inputs.from_bytes(inputs.numpy()))


@torch.library.custom_op("rocq::linear", mutates_args=())
def linear(
    x: torch.Tensor,
    parts: Sequence[torch.Tensor],
    format: str,
    in_features: int,
    sparse: bool = False,
    bias: torch.Tensor | None = None,
    activations: str | None = None,
    target: str | None = None,
    batch_invariant: bool = False,
    exact: bool = False,
    has_inputs: bool = False,
) -> torch.Tensor:
    """With `has_inputs`, the parts end with any column order and the bytes of `Inputs`."""
    shape = _count_rows(parts), in_features
    weight = (
        _with_inputs(parts, format, shape, sparse)
        if has_inputs
        else as_weight(parts, format, shape, sparse)
    )
    options = _linear.Options(activations, None, target, "auto", batch_invariant, exact)
    return multiply(x, weight, bias, options)


@linear.register_fake
def _(x: torch.Tensor, parts: Sequence[torch.Tensor], *_: Any) -> torch.Tensor:
    return x.new_empty((*x.shape[:-1], _count_rows(parts)))


@torch.library.custom_op("rocq::_prepared_linear", mutates_args=())
def prepared_linear(
    x: torch.Tensor,
    handle: torch.Tensor,
    out_features: int,
    bias: torch.Tensor | None,
    activations: str | None,
    target: str | None,
    batch_invariant: bool,
    exact: bool,
) -> torch.Tensor:
    options = _linear.Options(activations, None, target, "auto", batch_invariant, exact)
    return multiply(x, find_weight(handle), bias, options)


@prepared_linear.register_fake
def _(x: torch.Tensor, handle: torch.Tensor, out_features: int, *_: Any) -> torch.Tensor:
    return x.new_empty((*x.shape[:-1], out_features))


@torch.library.custom_op("rocq::_prepared_embedding", mutates_args=())
def prepared_embedding(
    rows: torch.Tensor, handle: torch.Tensor, columns: int, target: str | None
) -> torch.Tensor:
    if rows.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"an embedding takes int32 or int64, not {rows.dtype}")
    y = handle.new_empty((*rows.shape, columns))
    flat, stream = rows.contiguous().view(-1), current_stream(rows, "the input")
    _embedding.embed(flat, find_weight(handle), y.view(-1, columns), target, stream)
    return y


@prepared_embedding.register_fake
def _(rows: torch.Tensor, handle: torch.Tensor, columns: int, *_: Any) -> torch.Tensor:
    return handle.new_empty((*rows.shape, columns))


@torch.library.custom_op("rocq::_dequantize", mutates_args=())
def dequantize(handle: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """The weight, in the type and on the device of its handle."""
    return torch.from_numpy(find_weight(handle).unprepare().dequantize()).to(handle)


@dequantize.register_fake
def _(handle: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    return handle.new_empty(shape)
