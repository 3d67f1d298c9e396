"""NumPy's .npy files, and the types that their arrays stand for."""

import io
import math
import os
import stat
import warnings
from typing import BinaryIO

import ml_dtypes
import numpy as np

from ._arrays import BFLOAT16
from ._files import fill

# NumPy takes no header above 10,000 bytes.
_HEAD_BYTES = 1 << 14


def _read_header(head: BinaryIO) -> tuple[tuple[int, ...], bool, np.dtype]:
    if head.read(2) == b"PK":
        raise ValueError("it is a zip archive, such as .npz or .pt")
    head.seek(0)
    version = np.lib.format.read_magic(head)
    if version == (1, 0):
        return np.lib.format.read_array_header_1_0(head)
    # Version 3 differs only in how it spells the names of fields.
    if version in ((2, 0), (3, 0)):
        return np.lib.format.read_array_header_2_0(head)
    raise ValueError(f"it has version {version[0]}.{version[1]}, and rocq reads 1 to 3")


def _check_size(available: int, size: int) -> None:
    if available < size:
        raise ValueError(
            f"the file is cut off: its array takes {size} bytes, and it has {available}"
        )


def read(file: BinaryIO) -> np.ndarray:
    """Unlike np.load, this reads pipes, and allocates nothing on the header's word."""
    head = io.BytesIO(file.read(_HEAD_BYTES))
    try:
        with warnings.catch_warnings(action="ignore"):
            shape, is_fortran, dtype = _read_header(head)
    except Exception as error:  # NumPy lets through whatever parsing the header raises.
        raise ValueError(f"not a readable .npy file: {error}") from error
    if dtype.hasobject:
        raise ValueError("not a readable .npy file: it holds pickled objects")
    if dtype.names or dtype.shape or not dtype.itemsize or dtype.kind not in "biufcV":
        raise ValueError(f"not a readable .npy file: it holds {dtype}, and not numbers")
    if min(shape, default=0) < 0:
        raise ValueError(f"not a readable .npy file: it has the shape {shape}")
    size = math.prod(shape) * dtype.itemsize
    content: bytearray | np.ndarray
    status = os.fstat(file.fileno())
    if stat.S_ISREG(status.st_mode):
        _check_size(status.st_size - head.tell(), size)
        # One allocation, which fails at once if there is no room for it.
        file.seek(head.tell())
        content = np.fromfile(file, np.uint8, size)
    else:
        content = fill(bytearray(head.read()), file, size)
    _check_size(len(content), size)
    return np.ndarray(shape, dtype, content, order="F" if is_fortran else "C")


def write(file: BinaryIO, array: np.ndarray) -> None:
    """Floats that NumPy does not know become f32. Unlike np.save, this says if the disk is full."""
    if _is_float(array.dtype) and array.dtype.type not in (np.float16, np.float64):
        array = array.astype(np.float32, copy=False)
    array = np.asarray(array, order="C")
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
    file.write(array.reshape(-1).data)


def _is_float(dtype: np.dtype) -> bool:
    try:
        return dtype.kind != "c" and bool(ml_dtypes.finfo(dtype.newbyteorder("=")))
    except ValueError:
        return False


def round_to(array: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    """Rounds floats once, to nearest even. Other arrays stay as they are."""
    # np.save forgets the type of a bfloat16 array.
    if dtype == BFLOAT16 and array.dtype == np.dtype("V2"):
        return array.view(BFLOAT16)
    if not _is_float(array.dtype):
        return array
    if not _is_float(dtype):
        raise ValueError(f"{name} takes integers ({dtype}), not {array.dtype}")
    with np.errstate(all="ignore"):
        if array.itemsize > 4 and dtype.itemsize < 4:
            # The cast goes through f32. Rounding to odd there keeps it from rounding twice.
            single = array.astype(np.float32)
            towards = np.where(array > single, np.float32(np.inf), np.float32(-np.inf))
            is_even = single.view(np.uint32) % 2 == 0
            array = np.where((array != single) & is_even, np.nextafter(single, towards), single)
        return array.astype(dtype, copy=False)
