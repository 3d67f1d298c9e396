"""The arguments and results of a program, as the runtime takes them."""

import dataclasses
import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _strides, _tensors
from ._arrays import DTYPES, FROM_DLPACK, TO_DLPACK, as_numpy, is_negated, is_on_host, resolve
from ._devices import open_gpu
from ._rocq import numerics, runtime
from .tensor import QTensor, part_layouts

Shape = tuple[int, ...]
# An entry of a plan's `arguments` or `results`.
TensorType = dict[str, Any]

_DLPACK_ROCM = 10
_DLPACK_NO_STREAM = -1
_BYTES = {DTYPES["i8"], DTYPES["ui8"]}


@dataclasses.dataclass
class _Writer:
    """The stream of the last call that wrote an array."""

    stream: int


@dataclasses.dataclass(frozen=True, eq=False)
class DeviceArray:
    """A dense array in a GPU's memory. Hand it on through DLPack, as in `torch.from_dlpack`."""

    shape: Shape
    dtype: np.dtype
    address: int
    gpu: int
    _owner: object = dataclasses.field(repr=False)
    # Only of a result that rocq allocated.
    _writer: _Writer | None = dataclasses.field(default=None, repr=False)
    # Only of a cache with gaps: the elements from one entry of its first axis to the next.
    _stride: int = dataclasses.field(default=0, repr=False)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_ROCM, self.gpu

    def __dlpack__(self, *, stream: int | None = None, **_: object) -> object:
        self._make_ready(stream)
        device, dtype = self.__dlpack_device__(), TO_DLPACK[self.dtype]
        return runtime.make_capsule(self._owner, self.address, device, dtype, self.shape)

    def _is_other(self, stream: int | None) -> bool:
        """Whether this is not the writer's stream. What a graph records does not run yet."""
        return (
            self._writer is not None
            and stream not in (self._writer.stream, _DLPACK_NO_STREAM)
            and not open_gpu(self.gpu).is_capturing(stream or 0)
        )

    def _make_ready(self, stream: int | None) -> None:
        if self._writer and self._is_other(stream):
            open_gpu(self.gpu).synchronize(self._writer.stream)

    def _written_on(self, stream: int) -> None:
        if self._writer and self._is_other(stream):
            self._writer.stream = stream


Array = np.ndarray | DeviceArray


@dataclasses.dataclass(frozen=True, eq=False)
class DeviceQTensor:
    """A quantized tensor whose parts, in storage order, are DLPack arrays on a GPU."""

    format: str
    shape: Shape
    parts: Sequence[Any]
    sparse: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Packed:
    """A weight as kernels read it. `format` is None for a plain array."""

    format: str | None
    shape: Shape
    sparse: bool
    packing: numerics.Packing
    digest: str
    arrays: Array
    # What else it takes to unpack it.
    remainder: np.ndarray


Native = tuple[Shape, list[tuple[int, int]], str]


@dataclasses.dataclass
class Operand:
    shape: Shape
    parts: list[Array]
    # That of its packing, if it is packed.
    digest: str = ""
    # What the caller gave, if a result is tied to it.
    given: Any = None
    # If it is not 0, the one part is flat, and has the gaps between the entries too.
    stride: int = 0

    def native(self) -> Native:
        """A scalar has no parts here, and an empty one in the plan."""
        return self.shape, [extent(part) for part in self.parts] or [(0, 0)], self.digest

    def without_gaps(self, part: np.ndarray) -> np.ndarray:
        return _strides.fold(part, self.shape, self.stride) if self.stride else part

    def outline(self) -> Native:
        """With nothing but its shape."""
        return self.shape, [], ""


def extent(array: Array) -> tuple[int, int]:
    address = array.address if isinstance(array, DeviceArray) else array.ctypes.data
    return address, array.nbytes


def refuse_capture(device: runtime.Device, stream: int) -> None:
    """HIP would record the copy, and replay it from memory that is long gone."""
    if device.is_capturing(stream):
        raise ValueError(
            "nothing can be copied to or from the host while a graph is captured; put every array "
            "on the GPU, or use rocq.prepare and call once before"
        )


def allocate(
    shape: Shape, dtype: np.dtype, device: runtime.Device, writer: int | None = None
) -> DeviceArray:
    memory = device.allocate(math.prod(shape) * dtype.itemsize)
    gpu = int(device.name.removeprefix("hip:"))
    written = None if writer is None else _Writer(writer)
    return DeviceArray(shape, dtype, memory.extent[0], gpu, memory, written)


def allocate_result(
    device: runtime.Device, stream: int, shape: Shape, dtype: np.dtype
) -> DeviceArray:
    if device.is_capturing(stream):
        raise ValueError("a call that is captured in a graph needs `out`, to which replays write")
    return allocate(shape, dtype, device, stream)


def upload(array: Array, device: runtime.Device, stream: int) -> DeviceArray:
    refuse_capture(device, stream)
    copy = allocate(array.shape, array.dtype, device)
    if array.nbytes:
        device.upload(copy.address, extent(array), stream)
    return copy


def download(array: DeviceArray, stream: int) -> np.ndarray:
    device, copy = open_gpu(array.gpu), np.empty(array.shape, array.dtype)
    refuse_capture(device, stream)
    if array.nbytes:
        device.download(extent(copy), array.address, stream)
    return copy


def part_dtypes(type: TensorType) -> list[np.dtype]:
    return [DTYPES[part["dtype"]] for part in type.get("parts", [type])]


def describe(type: TensorType) -> str:
    return type.get("dtype") or _describe_format(type["format"], type["sparse"])


def _describe_format(format: str | None, sparse: bool) -> str:
    return f"a {'2:4 ' if sparse else ''}QTensor of {format}"


def _export(value: Any, name: str, stream: int) -> object:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        # PyTorch does not know its own stream by the handle, and would make it wait for itself,
        # which crashes HIP in a capture (ROCm/rocm-systems#11517).
        if stream == torch.cuda.current_stream(value.device).cuda_stream:
            stream = _DLPACK_NO_STREAM
        elif is_negated(value):
            # PyTorch would reuse the memory of a copy while the other stream still reads it.
            raise ValueError(f"{name} has its negative bit set; pass its resolve_neg()")
    return resolve(value).__dlpack__(stream=stream)


def import_from_gpu(value: Any, name: str, stream: int, has_gaps: bool = False) -> DeviceArray:
    if isinstance(value, DeviceArray):
        value._make_ready(stream)
        return value
    kind, gpu = value.__dlpack_device__()
    if kind != _DLPACK_ROCM:
        raise ValueError(f"{name} is neither on the host nor on an AMD GPU")
    # Libraries export only what is on the current GPU.
    capsule = open_gpu(gpu).as_current(lambda: _export(value, name, stream))
    address, code, shape, strides = runtime.describe_capsule(capsule)
    if code not in FROM_DLPACK:
        raise TypeError(f"{name} has a type that rocq does not know: DLPack's {code}")
    stride = _strides.find_stride(shape, strides)
    if stride is None or (stride and not has_gaps):
        rest = " after its first axis" if has_gaps else ""
        raise ValueError(f"{name} is on a GPU, so it must be contiguous{rest}")
    return DeviceArray(tuple(shape), FROM_DLPACK[code], address, gpu, capsule, _stride=stride)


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


@functools.cache
def _convert_dtype(of_torch: object) -> np.dtype | None:
    name = str(of_torch).removeprefix("torch.")
    return next((dtype for dtype in DTYPES.values() if dtype.name == name), None)


def _view_tensor(tensor: Any, stream: int) -> DeviceArray | None:
    """A plain tensor on its own stream needs none of DLPack, which takes longer than a launch."""
    gpu = _tensors.find_gpu(tensor)
    if gpu is None or stream != _tensors.get_stream(gpu):
        return None
    dtype = _convert_dtype(tensor.dtype)
    if dtype is None or tensor.is_neg() or not tensor.is_contiguous():
        return None
    return DeviceArray(tuple(tensor.shape), dtype, tensor.data_ptr(), gpu, tensor)


def as_array(
    value: Any, name: str, stream: int, is_result: bool = False, has_gaps: bool = False
) -> Array:
    """With `has_gaps`, an array on a GPU may have any stride on its first axis."""
    if type(value) is DeviceArray:
        return import_from_gpu(value, name, stream)
    torch = sys.modules.get("torch")
    if torch and type(value) is torch.Tensor and (view := _view_tensor(value, stream)):
        return view
    if is_result and is_negated(value):
        raise ValueError(f"{name} has its negative bit set, so it cannot be written in place")
    return as_numpy(value) if is_on_host(value) else import_from_gpu(value, name, stream, has_gaps)


def stride_of(array: Array) -> int | None:
    """As `_strides.find_stride`."""
    if isinstance(array, DeviceArray):
        return array._stride
    return _strides.find_stride(array.shape, [step / array.itemsize for step in array.strides])


def _take_array(
    value: Any, dtype: np.dtype, name: str, stream: int, is_result: bool, stride: int = 0
) -> Array:
    """With a stride, the array still has its gaps."""
    array = as_array(value, name, stream, is_result, has_gaps=bool(stride))
    has_type = array.dtype == dtype or {array.dtype, dtype} == _BYTES
    has_layout = stride_of(array) == _strides.simplify(array.shape, stride)
    if isinstance(array, np.ndarray) and not is_result:
        array = array if has_type else _convert_exactly(array, dtype, name)
        return array if has_type and has_layout else _strides.copy(array, stride)
    if not has_type:
        raise TypeError(f"{name} must be {dtype}, but is {array.dtype}")
    if not has_layout and isinstance(array, DeviceArray) and not stride:
        raise ValueError(f"{name} is on a GPU, so it must be contiguous")
    if stride and not has_layout:
        raise ValueError(
            f"{name} must have a stride of {stride} elements on its first axis, and be "
            "contiguous after it"
        )
    if isinstance(array, np.ndarray) and not (has_layout and array.flags.writeable):
        raise ValueError(f"{name} must be {'' if stride else 'contiguous and '}writable")
    return array


def _flatten(array: Array, stride: int) -> Array:
    """All its memory, from its first element to its last."""
    shape = (_strides.count_span(array.shape, stride),)
    if isinstance(array, DeviceArray):
        return dataclasses.replace(array, shape=shape, _stride=0)
    return _strides.view(array, shape, (1,))


@functools.lru_cache(1024)
def _check_parts(
    name: str, format: str, shape: Shape, sparse: bool, shapes: tuple[Shape, ...]
) -> None:
    """The runtime counts only bytes, of which transposed scales have as many."""
    layout = part_layouts(numerics.Format(format), shape, sparse)
    for (part, (expected, _)), given in zip(layout.items(), shapes, strict=True):
        if given != expected:
            raise ValueError(f"the {part} of {name} must have the shape {expected}, not {given}")


def take(value: Any, type: TensorType, name: str, stream: int, is_result: bool = False) -> Operand:
    """Checks the type of what a caller passed. The runtime checks its shape."""
    dtypes = part_dtypes(type)
    is_plain = isinstance(value, Packed) and value.format is None
    if is_plain or not isinstance(value, QTensor | DeviceQTensor | Packed):
        if "format" in type:
            raise TypeError(f"{name} must be {describe(type)}; make one with rocq.quantize")
        if is_plain:
            return Operand(value.shape, [value.arrays], value.digest)
        if is_result and not hasattr(value, "__dlpack__"):
            raise TypeError(f"{name} must be an array")
        stride = type.get("stride", 0)
        array = _take_array(value, dtypes[0], name, stream, is_result, stride)
        return Operand(array.shape, [_flatten(array, stride) if stride else array], stride=stride)

    given = _describe_format(value.format, value.sparse)
    if given != describe(type):
        raise TypeError(f"{name} must be {describe(type)}, but is {given}")
    if isinstance(value, Packed):
        return Operand(value.shape, [value.arrays], value.digest)
    if len(value.parts) != len(dtypes):
        raise ValueError(f"{name} has {len(value.parts)} parts, but needs {len(dtypes)}")
    parts = zip(value.parts, dtypes, strict=True)
    arrays = [_take_array(part, dtype, name, stream, is_result) for part, dtype in parts]
    if isinstance(value, DeviceQTensor):
        shapes = tuple(array.shape for array in arrays)
        _check_parts(name, value.format, tuple(value.shape), value.sparse, shapes)
    return Operand(tuple(value.shape), arrays)


def give(operand: Operand, type: TensorType) -> Any:
    """What a caller gets for a result."""
    if operand.given is not None:
        return operand.given
    if "format" not in type:
        return operand.parts[0]
    if isinstance(operand.parts[0], DeviceArray):
        return DeviceQTensor(type["format"], operand.shape, tuple(operand.parts), type["sparse"])
    return QTensor.from_parts(type["format"], operand.shape, operand.parts, type["sparse"])


def lazy_zeros(shape: Shape, dtype: np.dtype) -> np.ndarray:
    """Zeros that take no memory until they are written, however many they are."""
    memory: Any = runtime.allocate_lazily(math.prod(shape) * dtype.itemsize)
    return np.frombuffer(memory, dtype).reshape(shape)
