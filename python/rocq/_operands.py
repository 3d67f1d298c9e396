"""The arguments and results of a program, as the runtime takes them."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from ._arrays import as_numpy, is_on_host
from ._rocq import runtime
from .tensor import QTensor

Shape = tuple[int, ...]
# An entry of a plan's `arguments` or `results`.
TensorType = dict[str, Any]

_DLPACK_ROCM = 10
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
_TO_DLPACK = {DTYPES[name]: (code, 8 * DTYPES[name].itemsize) for name, (_, code) in _TYPES.items()}
_FROM_DLPACK = {code: dtype for dtype, code in _TO_DLPACK.items()}
_BYTES = {DTYPES["i8"], DTYPES["ui8"]}


@dataclasses.dataclass(frozen=True, eq=False)
class DeviceArray:
    """A dense array in a GPU's memory. Hand it on through DLPack, as in `torch.from_dlpack`."""

    shape: Shape
    dtype: np.dtype
    address: int
    gpu: int
    _owner: object = dataclasses.field(repr=False)
    # Waits until the array can be used on a stream.
    _make_ready: Callable[[int | None], None] = dataclasses.field(
        default=lambda stream: None, repr=False
    )

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_ROCM, self.gpu

    def __dlpack__(self, *, stream: int | None = None, **_: object) -> object:
        self._make_ready(stream)
        device, dtype = self.__dlpack_device__(), _TO_DLPACK[self.dtype]
        return runtime.make_capsule(self._owner, self.address, device, dtype, self.shape)


Array = np.ndarray | DeviceArray


@dataclasses.dataclass(frozen=True, eq=False)
class DeviceQTensor:
    """A quantized tensor whose parts, in storage order, are DLPack arrays on a GPU."""

    format: str
    shape: Shape
    parts: Sequence[Any]
    sparse: bool = False


@dataclasses.dataclass
class Operand:
    shape: Shape
    parts: list[Array]

    def native(self) -> tuple[Shape, list[tuple[int, int]]]:
        return self.shape, [extent(part) for part in self.parts]


def extent(array: Array) -> tuple[int, int]:
    address = array.address if isinstance(array, DeviceArray) else array.ctypes.data
    return address, array.nbytes


def part_dtypes(type: TensorType) -> list[np.dtype]:
    return [DTYPES[part["dtype"]] for part in type.get("parts", [type])]


def describe(type: TensorType) -> str:
    return type.get("dtype") or _describe_format(type["format"], type["sparse"])


def _describe_format(format: str, sparse: bool) -> str:
    return f"a {'2:4 ' if sparse else ''}QTensor of {format}"


def import_from_gpu(value: Any, name: str, stream: int) -> DeviceArray:
    kind, gpu = value.__dlpack_device__()
    if kind != _DLPACK_ROCM:
        raise ValueError(f"{name} is neither on the host nor on an AMD GPU")
    if getattr(value, "requires_grad", False):
        value = value.detach()
    capsule = value.__dlpack__(stream=stream)
    address, code, shape, strides = runtime.describe_capsule(capsule)
    if code not in _FROM_DLPACK:
        raise TypeError(f"{name} has a type that rocq does not know: DLPack's {code}")
    is_dense = all(
        shape[axis] == 1 or stride == math.prod(shape[axis + 1 :])
        for axis, stride in enumerate(strides)
    )
    if not is_dense and 0 not in shape:
        raise ValueError(f"{name} is on a GPU, so it must be contiguous")
    return DeviceArray(tuple(shape), _FROM_DLPACK[code], address, gpu, capsule)


def _convert_exactly(array: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    if np.can_cast(array.dtype, np.float64):
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
            # The wide type shows a sign that wrapped, and the way back an i64 that was rounded.
            if np.array_equal(converted.astype(float), array.astype(float), equal_nan=True) and (
                array.dtype.kind not in "iu" or np.array_equal(converted.astype(array.dtype), array)
            ):
                return converted
    raise TypeError(
        f"{name} must be {dtype}, but is {array.dtype} with values that {dtype} does not have; "
        "convert it first"
    )


def _take_array(value: Any, dtype: np.dtype, name: str, stream: int, is_result: bool) -> Array:
    array = as_numpy(value) if is_on_host(value) else import_from_gpu(value, name, stream)
    has_type = array.dtype == dtype or {array.dtype, dtype} == _BYTES
    if isinstance(array, np.ndarray) and not is_result:
        return np.asarray(array if has_type else _convert_exactly(array, dtype, name), order="C")
    if not has_type:
        raise TypeError(f"{name} must be {dtype}, but is {array.dtype}")
    if isinstance(array, np.ndarray) and not (array.flags.c_contiguous and array.flags.writeable):
        raise ValueError(f"{name} must be contiguous and writable")
    return array


def take(value: Any, type: TensorType, name: str, stream: int, is_result: bool = False) -> Operand:
    """Checks the type of what a caller passed. The runtime checks its shape."""
    dtypes = part_dtypes(type)
    if not isinstance(value, QTensor | DeviceQTensor):
        if "format" in type:
            raise TypeError(f"{name} must be {describe(type)}; make one with rocq.quantize")
        if is_result and not hasattr(value, "__dlpack__"):
            raise TypeError(f"{name} must be an array")
        array = _take_array(value, dtypes[0], name, stream, is_result)
        return Operand(array.shape, [array])

    given = _describe_format(value.format, value.sparse)
    if given != describe(type):
        raise TypeError(f"{name} must be {describe(type)}, but is {given}")
    if len(value.parts) != len(dtypes):
        raise ValueError(f"{name} has {len(value.parts)} parts, but needs {len(dtypes)}")
    parts = zip(value.parts, dtypes, strict=True)
    arrays = [_take_array(part, dtype, name, stream, is_result) for part, dtype in parts]
    return Operand(tuple(value.shape), arrays)


def give(operand: Operand, type: TensorType) -> Any:
    """What a caller gets for a result."""
    if "format" not in type:
        return operand.parts[0]
    if isinstance(operand.parts[0], DeviceArray):
        return DeviceQTensor(type["format"], operand.shape, tuple(operand.parts), type["sparse"])
    return QTensor.from_parts(type["format"], operand.shape, operand.parts, type["sparse"])


def lazy_zeros(shape: Shape, dtype: np.dtype) -> np.ndarray:
    """Zeros that take no memory until they are written, however many they are."""
    memory: Any = runtime.allocate_lazily(math.prod(shape) * dtype.itemsize)
    return np.frombuffer(memory, dtype).reshape(shape)
