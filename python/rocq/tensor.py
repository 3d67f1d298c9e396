"""Quantized tensors on the host. docs/formats.md gives their arithmetic and storage."""

import dataclasses
import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._arrays import DTYPES, as_numpy, as_real, half_name
from ._rocq import numerics
from .inputs import Inputs

FORMATS = tuple(name for name in numerics.presets() if not numerics.Format(name).is_read_only)
READ_ONLY_FORMATS = tuple(name for name in numerics.presets() if name not in FORMATS)
PART_NAMES = tuple(numerics.part_names())

TRANSFORMED = (
    "this weight needs its input transformed: use rocq.linear, or do what w.inputs says and "
    "multiply by w.as_stored()"
)

_BYTE = np.dtype(np.uint8)
# The parts that hold other numbers are bytes.
_NUMBERS = {name: DTYPES[name] for name in ("f16", "bf16", "f32", "i8")}
# What else may stand for a part's bytes.
_BYTE_TYPES = {"int8", "uint8"}
_FP8_TYPES = {
    "e4m3": "float8_e4m3fn",
    "e4m3fnuz": "float8_e4m3fnuz",
    "e5m2": "float8_e5m2",
    "e8m0": "float8_e8m0fnu",
}

# What is converted at a time, so that memory goes to little but the input and the result.
_CHUNK_ELEMENTS = 1 << 20

_Layout = dict[str, tuple[tuple[int, ...], np.dtype]]


def _check_shape(shape: tuple[int, ...]) -> None:
    *others, columns = (max(extent, 1) for extent in shape or (1,))
    if min(shape, default=0) < 0 or math.prod(others) * columns >= 2**48:
        raise ValueError(f"no tensor has the shape {shape}")
    # A file can claim any size for these at no cost, while the codecs still pay for each.
    if 0 in shape and max(math.prod(others), columns) > 2**24:
        raise ValueError(f"{shape} is empty, and may then have at most 2^24 rows and columns")


def spell_format(format: str, sparse: bool) -> str:
    """As it stands in a tensor's type in MLIR."""
    return f"{numerics.Format(format)}{', 2:4' if sparse else ''}"


def part_layouts(format: numerics.Format, shape: tuple[int, ...], sparse: bool) -> _Layout:
    """The shape and type of each part that the tensor has, in storage order."""
    host = numerics.HostType(format, shape, sparse)
    rows = tuple(format.scale_rows(extent) for extent in shape[-2:-1])
    shapes = {
        "data": (*shape[:-1], host.row_bytes),
        "factor": (1,),
        "indices": (*shape[:-1], host.index_bytes),
    }
    layout: _Layout = {}
    for name, (number, width) in format.parts(sparse).items():
        blocks = (*shape[:-2], *rows, -(-shape[-1] // width) if width else 1)
        layout[name] = shapes.get(name, blocks), _NUMBERS.get(number, _BYTE)
    return layout


def part_dtypes(format: str, sparse: bool) -> list[np.dtype]:
    return [dtype for _, dtype in part_layouts(numerics.Format(format), (1, 1), sparse).values()]


@functools.cache
def _value_table(dtype: np.dtype, target: type) -> np.ndarray:
    """What every bit pattern of a type of one or two bytes is worth."""
    with np.errstate(all="ignore"):
        return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype).astype(target)


def _source(array: np.ndarray, target: type, order: np.ndarray | None = None) -> "numerics.Source":
    """An array as the codecs read it, where it lies."""
    return array, _value_table(array.dtype, target) if array.itemsize <= 2 else None, order


def _slabs(shape: tuple[int, ...]) -> Iterator[tuple[int | slice, ...]]:
    """Indices that cut an array into chunks of whole rows."""
    if len(shape) < 2 or math.prod(shape) <= _CHUNK_ELEMENTS:
        yield ()
    elif len(shape) > 2 and math.prod(shape[1:]) > _CHUNK_ELEMENTS:
        yield from ((i, *rest) for i in range(shape[0]) for rest in _slabs(shape[1:]))
    else:
        step = max(_CHUNK_ELEMENTS // math.prod(shape[1:]), 1)
        yield from ((slice(first, first + step),) for first in range(0, shape[0], step))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class QTensor:
    """A quantized tensor: its format, its logical shape, and the arrays that store it.

    The arrays are checked against the format and are not copied if they are contiguous. A part
    that the format does not have is None. With `indices` the tensor is 2:4.

    `column_order` is set for act-order weights, whose columns are stored sorted by scale group:
    stored column j is column `column_order[j]` of the tensor. `inputs` says what a layer
    does to its input before that, and how it quantizes it.
    """

    format: str
    shape: tuple[int, ...]
    data: np.ndarray
    scales: np.ndarray | None = None
    zero_points: np.ndarray | None = None
    factor: np.ndarray | None = None
    indices: np.ndarray | None = None
    column_order: np.ndarray | None = None
    minimums: np.ndarray | None = None
    super_scales: np.ndarray | None = None
    super_minimums: np.ndarray | None = None
    inputs: Inputs | None = None

    def __post_init__(self) -> None:
        format = numerics.Format(self.format)
        shape = tuple(map(operator.index, self.shape))
        _check_shape(shape)
        object.__setattr__(self, "format", str(format))
        object.__setattr__(self, "shape", shape)

        layout = part_layouts(format, shape, self.sparse)
        aliases = {"data": _FP8_TYPES.get(format.element), "scales": _FP8_TYPES.get(format.scale)}
        for name in PART_NAMES:
            part = getattr(self, name)
            if (part is None) == (name in layout):
                raise ValueError(f"{self.format} {'needs' if part is None else 'has no'} {name}")
            if part is not None:
                part = self._checked(name, as_numpy(part), *layout[name], aliases.get(name))
                object.__setattr__(self, name, part)
        self._native()  # Checks the indices.

        if self.column_order is not None:
            order = as_numpy(self.column_order)
            if not np.array_equal(np.sort(order, axis=-1), np.arange(shape[-1])):
                raise ValueError(f"column_order is not a permutation of {shape[-1]} columns")
            object.__setattr__(self, "column_order", order.astype(np.int64, copy=False))
        if self.inputs is not None:
            self.inputs.check(shape[-1])

    def _checked(
        self, name: str, part: np.ndarray, shape: tuple[int, ...], dtype: np.dtype, fp8: str | None
    ) -> np.ndarray:
        if dtype == _BYTE and part.dtype.name in {*_BYTE_TYPES, fp8}:
            part = part.view(_BYTE)
        if part.dtype.name != dtype.name or part.shape != shape:
            raise ValueError(
                f"the {name} of {self.type} must be {dtype} of shape {shape}, "
                f"not {part.dtype} of shape {part.shape}"
            )
        return np.ascontiguousarray(part, dtype)

    @classmethod
    def from_parts(
        cls, format: str, shape: Sequence[int], parts: Sequence[Any], sparse: bool = False
    ) -> "QTensor":
        """The inverse of `parts`."""
        names = part_layouts(numerics.Format(format), tuple(shape), sparse)
        if len(parts) != len(names):
            raise ValueError(
                f"{format} has {len(names)} parts ({', '.join(names)}), not {len(parts)}"
            )
        return cls(format, tuple(shape), **dict(zip(names, parts, strict=True)))

    @property
    def parts(self) -> tuple[np.ndarray, ...]:
        """The arrays that a kernel reads, in storage order."""
        if self.column_order is not None:
            raise ValueError(
                "this is an act-order weight: use rocq.linear, or multiply "
                "x[..., w.column_order] by w.as_stored()"
            )
        if self.inputs and self.inputs.transforms:
            raise ValueError(TRANSFORMED)
        return tuple(getattr(self, name) for name in self.part_names)

    @property
    def activations(self) -> str | None:
        """The default of `rocq.linear`, if the weight's maker gave one."""
        return self.inputs.format if self.inputs else None

    @property
    def part_names(self) -> tuple[str, ...]:
        return tuple(name for name in PART_NAMES if getattr(self, name) is not None)

    @property
    def _parts_with_rows(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.part_names if name != "factor"}

    @property
    def sparse(self) -> bool:
        return self.indices is not None

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.as_stored().parts)

    @property
    def type(self) -> str:
        """The tensor's type in MLIR."""
        shape = "x".join(map(str, self.shape))
        return f"!rocq.tensor<{shape}, {spell_format(self.format, self.sparse)}>"

    def as_stored(self) -> "QTensor":
        """The tensor with its columns in the order and the basis in which they are stored."""
        if self.column_order is None and self.inputs is None:
            return self
        return dataclasses.replace(self, column_order=None, inputs=None)

    def dequantize(self, dtype: DTypeLike = np.float32) -> np.ndarray:
        """The values that multiply the layer's own input, in whatever basis they are stored."""
        inputs = self.inputs if self.inputs and self.inputs.transforms else None
        is_plain = self.column_order is None and inputs is None
        if is_plain and np.dtype(dtype) == np.float32:
            return self._native().dequantize(0, math.prod(self.shape)).reshape(self.shape)
        chunks = self._chunks(_CHUNK_ELEMENTS) if is_plain else self._rows()
        if self.column_order is not None:
            stored_at = np.argsort(self.column_order)
            chunks = (rows.take(stored_at, 1) for rows in chunks)
        values, first = np.empty(math.prod(self.shape), dtype), 0
        for chunk in map(inputs.fold, chunks) if inputs else chunks:
            values[first : first + chunk.size] = chunk.reshape(-1)
            first += chunk.size
        return values.reshape(self.shape)

    def _chunks(self, size: int) -> Iterator[np.ndarray]:
        """The values in the order in which they are stored, `size` at a time."""
        native, end = self._native(), math.prod(self.shape)
        return (native.dequantize(first, min(first + size, end)) for first in range(0, end, size))

    def _rows(self) -> Iterator[np.ndarray]:
        columns = max(self.shape[-1], 1)
        chunks = self._chunks(max(_CHUNK_ELEMENTS // columns, 1) * columns)
        return (chunk.reshape(-1, columns) for chunk in chunks)

    def __getitem__(self, index: Any) -> "QTensor":
        """Takes slices of any axes, and one matrix of a stack. Columns go in whole blocks."""
        from ._joining import take_range

        indices = list(index) if isinstance(index, tuple) else [index]
        if ... in indices:
            gap = indices.index(...)
            indices[gap : gap + 1] = [slice(None)] * (len(self.shape) - len(indices) + 1)
        if len(indices) > len(self.shape):
            raise IndexError(f"{self.type} has only {len(self.shape)} axes")
        tensor = self
        for axis, each in enumerate(indices, -len(self.shape)):
            if isinstance(each, slice):
                tensor = take_range(tensor, axis, each)
                continue
            if axis >= -2:
                raise TypeError(
                    f"only a stack of matrices can be indexed, and this is {tensor.type}; "
                    "take a slice of its rows or columns"
                )
            at = (..., operator.index(each), *[slice(None)] * (-1 - axis))
            entries = {name: part[at] for name, part in tensor._parts_with_rows.items()}
            shape = (*tensor.shape[:axis], *tensor.shape[axis + 1 :])
            tensor = dataclasses.replace(tensor, shape=shape, **entries)
        return tensor

    def __repr__(self) -> str:
        return f"QTensor({self.type})"

    def _native(self) -> numerics.Tensor:
        host = numerics.HostType(numerics.Format(self.format), self.shape, self.sparse)
        parts = [getattr(self, name).reshape(-1).view(_BYTE) for name in self.part_names]
        return numerics.Tensor(host, parts)


def _from_native(
    format: str, shape: tuple[int, ...], sparse: bool, native: "numerics.Parts"
) -> QTensor:
    layout = part_layouts(numerics.Format(format), shape, sparse).values()
    parts = [
        flat.view(dtype).reshape(size) for flat, (size, dtype) in zip(native, layout, strict=True)
    ]
    return QTensor.from_parts(format, shape, parts, sparse)


def _wrap_halves(array: np.ndarray, format: str) -> QTensor:
    halves = np.asarray(array, DTYPES[format], order="C")
    return QTensor(format, array.shape, np.atleast_1d(halves).view(_BYTE))


def quantize(array: Any, format: str, rule: str = "even") -> QTensor:
    """Quantizes a NumPy or DLPack array along its last axis.

    `format` is one of `FORMATS`, or is spelled out. `rule` chooses E8M0 scales: "even", "floor",
    "ceil" or "rceil". An array that is wider than f32 is rounded to f32 first. A finite block that
    no scale of the format reaches is an error.
    """
    values = as_real(array)
    _check_shape(values.shape)
    host = numerics.HostType(numerics.Format(format), values.shape, False)
    native = numerics.quantize(host, _source(values, np.float32), rule)
    return _from_native(format, values.shape, False, native)


def _sparsify(tensor: QTensor, mask: np.ndarray | None) -> QTensor:
    marks = None if mask is None else _source(mask, bool, tensor.column_order)
    result = _from_native(tensor.format, tensor.shape, True, tensor._native().sparsify(marks))
    return dataclasses.replace(result, column_order=tensor.column_order, inputs=tensor.inputs)


def _sparsify_strided(array: np.ndarray, format: str, mask: np.ndarray | None) -> QTensor:
    """The codec reads contiguous data, and so gets a few rows at a time."""
    parsed = numerics.Format(format)
    if mask is not None:
        numerics.verify_mask(numerics.HostType(parsed, array.shape, False), _source(mask, bool))
    data, indices = (np.empty(*part) for part in part_layouts(parsed, array.shape, True).values())
    for slab in _slabs(array.shape):
        rows = _sparsify(_wrap_halves(array[slab], format), None if mask is None else mask[slab])
        data[slab], indices[slab] = rows.parts
    return QTensor(format, array.shape, data, indices=indices)


def sparsify(tensor: Any, mask: Any = None) -> QTensor:
    """Keeps two elements of every four in a QTensor, or in an f16 or bf16 array.

    Those are the larger two, or the ones that `mask` marks.
    """
    tensor = tensor if isinstance(tensor, QTensor) else as_numpy(tensor)
    if mask is not None:
        mask = as_real(mask)
        if mask.shape != tensor.shape:
            raise ValueError(f"the mask has the shape {mask.shape}, and the tensor {tensor.shape}")
    if isinstance(tensor, QTensor):
        return _sparsify(tensor, mask)
    format = half_name(tensor.dtype)
    if format is None:
        raise TypeError(
            f"cannot store {tensor.dtype} as 2:4; choose a format first, "
            'as in sparsify(quantize(array, "f16"))'
        )
    if tensor.flags.c_contiguous and tensor.dtype.isnative:
        return _sparsify(_wrap_halves(tensor, format), mask)
    return _sparsify_strided(tensor, format, mask)


def compliance(tensor: Any) -> float:
    """The share of the groups of four, along the last axis, that have at most two non-zeros."""
    if isinstance(tensor, QTensor) and numerics.Format(tensor.format).is_read_only:
        shares = [(compliance(rows), len(rows)) for rows in tensor._rows()] or [(1.0, 1)]
        return sum(share * rows for share, rows in shares) / sum(rows for _, rows in shares)
    if isinstance(tensor, QTensor):
        return tensor._native().compliance()
    array = as_real(tensor)
    if not array.size:
        return 1.0
    compliant = total = 0
    for slab in _slabs(array.shape):
        rows, format = array[slab], half_name(array.dtype)
        halves = _wrap_halves(rows if format else rows != 0, format or "f16")
        groups = math.prod(rows.shape[:-1]) * math.ceil(rows.shape[-1] / 4)
        compliant += round(compliance(halves) * groups)
        total += groups
    return compliant / total


def pruning_error(tensor: QTensor | np.ndarray) -> float:
    """The norm of what pruning by magnitude to 2:4 would remove, over the tensor's own norm."""
    lost = total = 0.0
    slabs = _slabs(tensor.shape)
    for rows in tensor._rows() if isinstance(tensor, QTensor) else (tensor[i] for i in slabs):
        padding = [(0, 0)] * (rows.ndim - 1) + [(0, -rows.shape[-1] % 4)]
        energy = np.pad(rows.astype(np.float64) ** 2, padding)
        lost += np.sort(energy.reshape(-1, 4))[:, :2].sum()
        total += energy.sum()
    return math.sqrt(lost / total) if lost else 0.0


def element_name(dtype: np.dtype, role: str) -> str:
    """MLIR's name for a float type that kernels take."""
    name = half_name(dtype) or {"float32": "f32"}.get(dtype.name)
    if name is None:
        raise TypeError(f"{role} must be float16, bfloat16 or float32, not {dtype}")
    return name
