"""Arrays with gaps between the entries of their first axis, as caches have.

Strides are in elements, and a stride of 0 stands for no gaps.
"""

import math
from collections.abc import Sequence

import numpy as np


def simplify(shape: Sequence[int], stride: int) -> int:
    has_gaps = len(shape) > 0 and shape[0] > 1 and 0 not in shape
    return stride if has_gaps and stride != math.prod(shape[1:]) else 0


def find_stride(shape: Sequence[int], strides: Sequence[float]) -> int | None:
    """That of the first axis. It is None unless the entries are dense, in order and apart."""
    if not strides or 0 in shape:
        return 0
    if any(shape[i] > 1 and strides[i] != math.prod(shape[i + 1 :]) for i in range(1, len(shape))):
        return None
    if shape[0] > 1 and (strides[0] < math.prod(shape[1:]) or strides[0] % 1):
        return None
    return simplify(shape, int(strides[0]))


def count_span(shape: Sequence[int], stride: int) -> int:
    return 0 if 0 in shape else (shape[0] - 1) * stride + math.prod(shape[1:])


def view(array: np.ndarray, shape: Sequence[int], strides: Sequence[int]) -> np.ndarray:
    # NumPy makes such a view only of its own types.
    bits = array.view(f"u{array.itemsize}")
    steps = [stride * array.itemsize for stride in strides]
    return np.lib.stride_tricks.as_strided(bits, shape, steps).view(array.dtype)


def fold(span: np.ndarray, shape: Sequence[int], stride: int) -> np.ndarray:
    """The array that lies in this flat memory."""
    return view(span, shape, [stride, *(math.prod(shape[i + 1 :]) for i in range(1, len(shape)))])


def copy(array: np.ndarray, stride: int) -> np.ndarray:
    if not simplify(array.shape, stride) or stride < math.prod(array.shape[1:]):
        return np.array(array, order="C")
    result = fold(np.zeros(count_span(array.shape, stride), array.dtype), array.shape, stride)
    result[...] = array
    return result
