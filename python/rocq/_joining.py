"""Cuts and joins quantized tensors. No value changes, though a scale may be repeated."""

import dataclasses
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._rocq import numerics
from .inputs import Inputs
from .tensor import QTensor

_ROWS, _COLUMNS = -2, -1
_LEAST_BLOCK, _LARGEST_BLOCK = 16, 1 << 16


def _find_axis(axis: int, rank: int) -> int:
    """Counted from the end."""
    if not -rank <= (axis := operator.index(axis)) < rank:
        raise ValueError(f"there is no axis {axis} among {rank}")
    return axis % rank - rank


def _block(tensor: QTensor, axis: int, part: str = "scales") -> int:
    """How many rows or columns share a number of that part; 0 for all."""
    format = numerics.Format(tensor.format)
    if axis < _ROWS or format.scale == "none":
        return 1
    return format.block_rows if axis == _ROWS else format.parts(False)[part][1]


def _is_of_blocks(name: str) -> bool:
    return name not in ("data", "indices")


def _with_block(tensor: QTensor, axis: int, size: int) -> QTensor:
    """The same values, in smaller blocks."""
    own, format = _block(tensor, axis), numerics.Format(tensor.format)
    if size == own:
        return tensor
    extents = [format.block_rows, format.block_columns]
    extents[axis] = size
    sources = np.arange(0, tensor.shape[axis], size) // (own or max(tensor.shape[axis], 1))
    parts = {
        name: part.take(sources, axis) if _is_of_blocks(name) else part
        for name, part in tensor._parts_with_rows.items()
    }
    return dataclasses.replace(tensor, format=str(format.with_block(*extents)), **parts)


def _count_bytes(tensor: QTensor, name: str, columns: int) -> float:
    """Of so many columns of the codes or the indices."""
    if name == "indices":
        return columns / 8
    return columns * numerics.Format(tensor.format).bits / (16 if tensor.sparse else 8)


def _check_cut(tensor: QTensor, column: int) -> None:
    """That a tensor can be cut before this column."""
    if tensor.column_order is not None:
        raise ValueError("an act-order weight cannot be cut or joined along its columns")
    widest = numerics.Format(tensor.format).super_columns or _block(tensor, _COLUMNS)
    unit = math.lcm(widest or 1, tensor.inputs.block if tensor.inputs else 1)
    while any(
        _count_bytes(tensor, name, unit) % 1 for name in ("data", "indices")[: 1 + tensor.sparse]
    ):
        unit *= 2
    if column % unit:
        raise ValueError(
            f"the columns of {tensor.type} come in whole blocks of {unit}, "
            f"so there is no edge at {column}"
        )


def take_range(tensor: QTensor, axis: int, span: slice) -> QTensor:
    extent = tensor.shape[axis]
    start, stop, step = span.indices(extent)
    stop = max(start, stop)
    if step != 1:
        raise ValueError("a QTensor is sliced with a step of 1")
    if (start, stop) == (0, extent):
        return tensor
    if axis == _ROWS and start % (_block(tensor, axis) or 1):
        tensor = _with_block(tensor, axis, 1)
    changes: dict[str, Any] = {}
    if axis == _COLUMNS:
        for edge in start, stop:
            _check_cut(tensor, edge % extent)
        if tensor.inputs and tensor.inputs.factors is not None:
            factors = tensor.inputs.factors[start:stop]
            changes["inputs"] = dataclasses.replace(tensor.inputs, factors=factors)
    shape = list(tensor.shape)
    shape[axis] = stop - start
    for name, part in tensor._parts_with_rows.items():
        if _is_of_blocks(name):
            block = _block(tensor, axis, name)
            first, count = (start // block, -(-shape[axis] // block)) if block else (0, 1)
        elif axis == _COLUMNS:
            first, count = (math.ceil(_count_bytes(tensor, name, n)) for n in (start, stop - start))
            count = min(part.shape[-1] - first, part.shape[-1] if stop == extent else count)
        else:
            first, count = start, stop - start
        changes[name] = part[(..., slice(first, first + count), *[slice(None)] * (-1 - axis))]
    return dataclasses.replace(tensor, shape=tuple(shape), **changes)


def _are_equal(arrays: Sequence[Any]) -> bool:
    return all(np.array_equal(arrays[0], each) for each in arrays[1:])


def _join_inputs(tensors: Sequence[QTensor], along_columns: bool) -> Inputs | None:
    """The largest static scale clips no input that another would not."""
    if all(tensor.inputs is None for tensor in tensors):
        return None
    each = [tensor.inputs or Inputs() for tensor in tensors]
    arrays = {name: [one.arrays.get(name) for one in each] for name in each[0].arrays}
    joined = {name: own[0] for name, own in arrays.items()}
    if any(one.settings != each[0].settings for one in each):
        raise ValueError("the tensors transform or quantize their inputs in different ways")
    for name, own in arrays.items():
        if name == "scale":
            joined[name] = np.max(np.array(own))
        elif name == "factors" and along_columns:
            joined[name] = np.concatenate([np.asarray(part) for part in own])
        elif not _are_equal(own):
            raise ValueError(f"the tensors differ in the {name} of their inputs")
    return Inputs.from_stored(each[0].settings, joined)


def _check_alike(tensors: Sequence[QTensor], axis: int | None) -> None:
    if not tensors or not all(isinstance(tensor, QTensor) for tensor in tensors):
        raise TypeError("it takes one or more QTensors")

    def describe(tensor: QTensor) -> Any:
        others = np.delete(tensor.shape, [] if axis is None else axis).tolist()
        return tensor.format, tensor.sparse, others

    for tensor in tensors:
        if len(tensor.shape) != len(tensors[0].shape) or describe(tensor) != describe(tensors[0]):
            raise ValueError(f"cannot join {tensors[0].type} and {tensor.type}")
    for name in "factor", "column_order":
        if not _are_equal([getattr(tensor, name) for tensor in tensors]):
            raise ValueError(
                f"the tensors differ in their {name}, of which the result has only one"
            )


def concatenate(tensors: Sequence[QTensor], axis: int = 0) -> QTensor:
    """Joins QTensors of one format along an axis.

    Where a scale would span the seam, the result has smaller blocks: `fp8_tensor` weights become
    one of `fp8`, which has a scale for each row.
    """
    tensors = list(tensors)
    _check_alike(tensors[:1], None)
    axis = _find_axis(axis, len(tensors[0].shape))
    _check_alike(tensors, axis)
    seams = [tensor.shape[axis] for tensor in tensors[:-1]]
    block = _block(tensors[0], axis)
    shared = [name for name in tensors[0]._parts_with_rows if _is_of_blocks(name) and not block]
    if not all(_are_equal([getattr(tensor, name) for tensor in tensors]) for name in shared):
        block, shared = math.gcd(_LARGEST_BLOCK, *seams) if axis == _COLUMNS else 1, []
        if axis == _COLUMNS and block < _LEAST_BLOCK:
            raise ValueError(
                f"their scales differ, so each needs a multiple of {_LEAST_BLOCK} columns"
            )
    elif axis == _ROWS and any(seam % (block or 1) for seam in seams):
        block = 1
    tensors = [_with_block(tensor, axis, block) for tensor in tensors]
    for tensor in tensors[:-1] if axis == _COLUMNS else ():
        _check_cut(tensor, tensor.shape[axis])
    parts: dict[str, Any] = {
        name: part if name in shared else np.concatenate([getattr(t, name) for t in tensors], axis)
        for name, part in tensors[0]._parts_with_rows.items()
    }
    shape = list(tensors[0].shape)
    shape[axis] = sum(tensor.shape[axis] for tensor in tensors)
    inputs = _join_inputs(tensors, axis == _COLUMNS)
    return dataclasses.replace(tensors[0], shape=tuple(shape), inputs=inputs, **parts)


def stack(tensors: Sequence[QTensor]) -> QTensor:
    """Joins matrices of one format and shape along a new first axis, as experts are."""
    tensors = list(tensors)
    _check_alike(tensors, None)
    if len(tensors[0].shape) < 2:
        raise ValueError(f"only matrices can be stacked, and this is {tensors[0].type}")
    parts: dict[str, Any] = {
        name: np.stack([getattr(t, name) for t in tensors]) for name in tensors[0]._parts_with_rows
    }
    shape, inputs = (len(tensors), *tensors[0].shape), _join_inputs(tensors, False)
    return dataclasses.replace(tensors[0], shape=shape, inputs=inputs, **parts)
