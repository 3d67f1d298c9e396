"""Tensors on an AMD GPU: their memory, and calls that cost the host little."""

import math
from collections.abc import Hashable

import numpy as np
import torch

from .. import _tensors
from .._forms import Place
from .._linear import Options, WarmLayer, find_warm_layer
from .._operands import DeviceArray, as_array
from ..prepared import Prepared


def place_on(like: torch.Tensor, gpu: int) -> Place:
    """In memory from PyTorch's allocator."""
    device = like.device

    def place(array: np.ndarray, stream: int) -> DeviceArray:
        raw = torch.from_numpy(array.reshape(-1).view(np.uint8)).to(device)
        return DeviceArray(array.shape, array.dtype, raw.data_ptr(), gpu, raw)

    return place


def _key(x: torch.Tensor, gpu: int, bias: torch.Tensor | None, options: Options) -> Hashable:
    if bias is None:
        return gpu, x.dtype, options
    return gpu, x.dtype, options, _tensors.find_gpu(bias), bias.dtype, bias.shape


def repeat_linear(
    x: torch.Tensor, gpu: int, weight: Prepared, bias: torch.Tensor | None, options: Options
) -> torch.Tensor | None:
    """The result, if `remember_linear` has seen such a call. The tensors are contiguous."""
    warm: WarmLayer | None = weight._calls.get(_key(x, gpu, bias, options))
    *leading, columns = x.shape or (None,)
    outputs, inputs = weight._type.shape
    if warm is None or columns != inputs or x.is_neg() or (bias is not None and bias.is_neg()):
        return None
    y = x.new_empty(*leading, outputs)
    address = None if bias is None else bias.data_ptr()
    warm.issue(math.prod(leading), x.data_ptr(), address, y.data_ptr(), _tensors.get_stream(gpu))
    return y


def remember_linear(
    x: torch.Tensor, gpu: int, weight: Prepared, bias: torch.Tensor | None, options: Options
) -> None:
    """After a call of `rocq.linear` with these."""
    if bias is None or _tensors.find_gpu(bias) == gpu:
        arrays = [t if t is None else as_array(t, "x", _tensors.get_stream(gpu)) for t in (x, bias)]
        warm = find_warm_layer(arrays[0], weight, arrays[1], options)
        weight._calls[_key(x, gpu, bias, options)] = warm
