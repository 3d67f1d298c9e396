"""Other libraries' arrays on the host, seen as NumPy's."""

from typing import Any

import ml_dtypes
import numpy as np

from ._rocq import runtime

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
# By MLIR's name: the NumPy type, and DLPack's code for it.
_TYPES = {
    "i1": (np.bool_, 6),
    "i8": (np.int8, 0),
    "ui8": (np.uint8, 1),
    "i16": (np.int16, 0),
    "i32": (np.int32, 0),
    "i64": (np.int64, 0),
    "f16": (np.float16, 2),
    "f32": (np.float32, 2),
    "f64": (np.float64, 2),
    "bf16": (ml_dtypes.bfloat16, 4),
    "f8E4M3FN": (ml_dtypes.float8_e4m3fn, 10),
    "f8E4M3FNUZ": (ml_dtypes.float8_e4m3fnuz, 11),
    "f8E5M2": (ml_dtypes.float8_e5m2, 12),
    "f8E5M2FNUZ": (ml_dtypes.float8_e5m2fnuz, 13),
    "f8E8M0FNU": (ml_dtypes.float8_e8m0fnu, 14),
}
DTYPES = {name: np.dtype(type) for name, (type, _) in _TYPES.items()}
TO_DLPACK = {DTYPES[name]: (code, 8 * DTYPES[name].itemsize) for name, (_, code) in _TYPES.items()}
FROM_DLPACK = {code: dtype for dtype, code in TO_DLPACK.items()}
_DLPACK_CPU = 1
# With CUDA's and ROCm's pinned memory. PyTorch reports CUDA's on ROCm too.
_DLPACK_HOSTS = (_DLPACK_CPU, 3, 11)


class _Exported:
    """Hands NumPy a DLPack capsule that was made earlier."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0


class _Writable:
    """NumPy marks its view of a capsule as read-only, though only writable arrays export one."""

    def __init__(self, view: np.ndarray) -> None:
        self._view = view
        self.__array_interface__ = view.__array_interface__ | {"data": (view.ctypes.data, False)}


def is_on_host(array: Any) -> bool:
    return not hasattr(array, "__dlpack_device__") or array.__dlpack_device__()[0] in _DLPACK_HOSTS


def is_negated(array: Any) -> bool:
    """Whether this is a view of PyTorch's whose memory holds the negatives of its values."""
    return hasattr(array, "is_neg") and array.is_neg()


def resolve(array: Any) -> Any:
    """Without what DLPack cannot carry: a gradient, and a negation that is yet to be applied."""
    if getattr(array, "requires_grad", False):
        array = array.detach()
    return array.resolve_neg() if is_negated(array) else array


def as_numpy(array: Any) -> np.ndarray:
    """A view of a NumPy or DLPack array, bfloat16 and FP8 included, without a copy."""
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
        return np.asarray(array)
    if not is_on_host(array):
        raise ValueError("the array is in device memory; copy it to the host first")
    capsule = resolve(array).__dlpack__()
    dtype = FROM_DLPACK.get(runtime.describe_capsule(capsule)[1])
    is_foreign = dtype is not None and dtype.type.__module__ != "numpy"
    if is_foreign:
        runtime.relabel_unsigned(capsule)
    view = np.asarray(_Writable(np.from_dlpack(_Exported(capsule))))
    return view.view(dtype) if is_foreign else view


def as_real(array: Any) -> np.ndarray:
    """As `as_numpy`, for an array that must hold real numbers."""
    view = as_numpy(array)
    if not np.can_cast(view.dtype, np.float64):
        raise TypeError(f"expected an array of real numbers, not of {view.dtype}")
    return view


def half_name(dtype: np.dtype) -> str | None:
    """The format of a 16-bit float type, and None for any other type."""
    return {"float16": "f16", "bfloat16": "bf16"}.get(dtype.name)
