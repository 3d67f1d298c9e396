from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

# Data, scales, zero points, factor and indices, as flat bytes. Absent ones are empty.
Parts: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray, float, np.ndarray]
# An array, the values of its bit patterns if it is narrow, and the order of its columns.
Source: TypeAlias = tuple[np.ndarray, np.ndarray | None, np.ndarray | None]

class Format:
    element: str
    scale: str
    bits: int
    # 0 for a whole axis.
    block_rows: int
    block_columns: int
    has_zero_points: bool
    has_factor: bool
    def __init__(self, text: str, /) -> None: ...
    def scale_rows(self, rows: int, /) -> int: ...
    def scale_columns(self, columns: int, /) -> int: ...

class HostType:
    row_bytes: int
    index_bytes: int
    def __init__(self, format: Format, shape: Sequence[int], sparse: bool, /) -> None: ...

class Tensor:
    def __init__(self, type: HostType, parts: Parts, /) -> None: ...
    def dequantize(self, first: int, end: int, /) -> np.ndarray: ...
    def sparsify(self, mask: Source | None, /) -> Parts: ...
    def compliance(self) -> float: ...

def presets() -> list[str]: ...
def quantize(type: HostType, values: Source, rule: str, /) -> Parts: ...
def verify_mask(type: HostType, mask: Source, /) -> None: ...
