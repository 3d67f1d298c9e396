"""GGUF files. Their blocks hold a scale beside its codes; rocq keeps the two apart."""

import functools
import math
import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np

from .._arrays import BFLOAT16
from ..tensor import QTensor
from ._base import CheckpointError, Readers, Tensor, check_is_present
from ._weight import join_fields, split_fields

_Parts = tuple[np.ndarray, np.ndarray]


def _scale_first(blocks: np.ndarray) -> _Parts:
    return blocks[:, 2:], blocks[:, :2]


def _ordered_nibbles(codes: np.ndarray) -> np.ndarray:
    """Byte j holds the elements j and j + 16."""
    return join_fields(np.concatenate([codes & 15, codes >> 4], axis=1), 4)


def _q4_0(blocks: np.ndarray) -> _Parts:
    return _ordered_nibbles(blocks[:, 2:]) ^ 0x88, blocks[:, :2]


def _mxfp4(blocks: np.ndarray) -> _Parts:
    return _ordered_nibbles(blocks[:, 1:]), blocks[:, :1]


def _q1_0(blocks: np.ndarray) -> _Parts:
    signs = np.unpackbits(blocks[:, 2:], axis=1, bitorder="little")
    return join_fields(2 * signs, 2), blocks[:, :2]


def _tq2_0(blocks: np.ndarray) -> _Parts:
    """Each run of 32 bytes holds 128 elements, 32 to a bit pair. The scale serves both runs."""
    codes = split_fields(blocks[:, :64], 2).reshape(-1, 2, 32, 4).swapaxes(2, 3)
    return join_fields(codes.reshape(-1, 256), 2), np.tile(blocks[:, 64:], 2)


class _Layout(NamedTuple):
    values: int
    size: int
    format: str
    split: Callable[[np.ndarray], _Parts]


_Q2_0 = 42
_Q2_0_LAYOUTS = (_Layout(64, 18, "q2_0", _scale_first), _Layout(128, 34, "q2_0_g128", _scale_first))
_LAYOUTS = {
    2: _Layout(32, 18, "int4_g32", _q4_0),
    8: _Layout(32, 34, "<int8, scale = f16, block = 1x32>", _scale_first),
    35: _Layout(256, 66, "q2_0_g128", _tq2_0),
    39: _Layout(32, 17, "mxfp4", _mxfp4),
    41: _Layout(128, 18, "q2_0_g128", _q1_0),
    142: _Q2_0_LAYOUTS[1],
}
_PLAIN = {0: "f4", 1: "f2", 24: "i1", 25: "i2", 26: "i4", 27: "i8", 28: "f8", 30: BFLOAT16}
# Limits on a header, which the package turns into objects of many times its size.
_MAX_HEADER_BYTES = 64 << 20
_MAX_ENTRIES = 100_000
_MAX_AXES = 64


class _Entry(NamedTuple):
    start: int
    name: str
    type: int
    shape: tuple[int, ...]

    def size(self, values: int, size: int) -> int:
        return math.prod(self.shape) // values * size


class _Header(gguf.GGUFReader):
    """Stops at the table of tensors, since the package rejects the types that it does not know."""

    _entries_left = _MAX_ENTRIES

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        # Unlike the base class, this fails past the end of the file.
        dtype = np.dtype(dtype).newbyteorder(override_order or self.byte_order)
        if int(offset) + int(count) * dtype.itemsize > _MAX_HEADER_BYTES:
            raise ValueError(f"it is longer than the limit of {_MAX_HEADER_BYTES >> 20} MiB")
        return np.frombuffer(self.data, dtype, int(count), int(offset))

    def _get_field_parts(self, offset: int, type: int) -> Any:
        """Steps over arrays, such as the vocabulary."""
        if type != gguf.GGUFValueType.ARRAY:
            return super()._get_field_parts(offset, type)
        [item], [count] = self._get(offset, np.uint32), self._get(offset + 4, np.uint64).tolist()
        end = offset + 12
        if item in self.gguf_scalar_to_np:
            end += self._get(end, self.gguf_scalar_to_np[item], count).nbytes
        elif item == gguf.GGUFValueType.STRING:
            length = struct.Struct("<Q" if self.endianess == gguf.GGUFEndian.LITTLE else ">Q")
            header = self.data[:_MAX_HEADER_BYTES].data
            self._get(end, np.uint64, count)
            for _ in range(count):
                end += length.size + length.unpack_from(header, end)[0]
        else:
            for _ in range(self._counted(count)):
                end += self._get_field_parts(end, item)[0]
        return end - offset, [], [], [gguf.GGUFValueType.ARRAY]

    def _counted(self, count: int) -> int:
        self._entries_left -= int(count)
        if self._entries_left < 0:
            raise ValueError(f"it has more than the limit of {_MAX_ENTRIES} entries")
        return count

    def _build_fields(self, offset: int, count: int) -> Any:
        return super()._build_fields(offset, self._counted(count))

    def _build_tensor_info(self, offset: int, count: int) -> Any:
        return super()._build_tensor_info(offset, self._counted(count))

    def _build_tensors(self, start: int, fields: list[Any]) -> None:
        self.entries = []
        for field in fields:
            if len(field.parts[-3]) > _MAX_AXES:
                raise ValueError(f"'{field.name}' has more than {_MAX_AXES} axes")
            extents, type, offset = (part.tolist() for part in field.parts[-3:])
            shape = tuple(reversed(extents))
            self.entries.append(_Entry(int(start) + offset[0], field.name, type[0], shape))


def _choose_q2_0(path: Path, entries: list[_Entry], end: int, alignment: int) -> list[_Layout]:
    """Two layouts share this type. The room that each tensor takes tells which the file has."""
    layouts = list(_Q2_0_LAYOUTS)
    entries = sorted(entries)
    for entry, stop in zip(entries, [*(entry.start for entry in entries[1:]), end], strict=True):
        if entry.type != _Q2_0 or not entry.shape:
            continue
        room = stop - entry.start
        fitting = [
            layout
            for layout in layouts
            if entry.shape[-1] % layout.values == 0
            and 0 <= room - entry.size(layout.values, layout.size) < alignment
        ]
        if not fitting:
            raise CheckpointError(
                f"{path} is cut off or damaged: the Q2_0 tensor '{entry.name}' has {room} bytes, "
                "which fits neither blocks of 64 nor blocks of 128"
            )
        layouts = fitting
    return layouts


def _read(entry: _Entry, content: np.ndarray, layouts: list[_Layout]) -> Tensor:
    if entry.type in _PLAIN:
        return content.view(_PLAIN[entry.type]).reshape(entry.shape)
    if not layouts:
        names = {known.value: known.name for known in gguf.GGMLQuantizationType}
        raise ValueError(
            f"its GGUF type is {names.get(entry.type, entry.type)}; rocq reads Q1_0, Q2_0, PQ2_0, "
            "TQ2_0, Q4_0, Q8_0, MXFP4 and the unquantized types"
        )
    if len(layouts) > 1:
        raise ValueError("the file's Q2_0 tensors are too small to tell blocks of 64 from 128")
    layout = layouts[0]
    if not entry.shape or entry.shape[-1] % layout.values:
        raise ValueError(f"its shape {entry.shape} does not hold whole blocks of {layout.values}")
    data, scales = (
        np.ascontiguousarray(part).reshape(
            *entry.shape[:-1], entry.shape[-1] // layout.values * part.shape[1]
        )
        for part in layout.split(content.reshape(-1, layout.size))
    )
    scale_type = np.uint8 if layout.format == "mxfp4" else np.float16
    return QTensor(layout.format, entry.shape, data, scales.view(scale_type))


def _read_file(path: Path) -> Readers:
    check_is_present(path)
    try:
        header = _Header(path)
    except (IndexError, KeyError, OverflowError, RecursionError, ValueError, struct.error) as error:
        raise CheckpointError(
            f"the GGUF header of {path} is cut off or damaged: {error}"
        ) from error
    if header.endianess != gguf.GGUFEndian.LITTLE:
        raise CheckpointError(f"{path} is big-endian; convert it with gguf-convert-endian")
    content = np.asarray(header.data)
    if not header.entries:
        return {}
    q2_0 = _choose_q2_0(path, header.entries, content.size, int(header.alignment))

    readers: Readers = {}
    for entry in header.entries:
        layouts = [_LAYOUTS[entry.type]] if entry.type in _LAYOUTS else []
        layouts = q2_0 if entry.type == _Q2_0 else layouts
        block = layouts[-1][:2] if layouts else gguf.GGML_QUANT_SIZES.get(entry.type, (1, 0))
        stop = entry.start + entry.size(*block)
        if stop > content.size:
            raise CheckpointError(
                f"{path} is cut off: it ends before the tensor '{entry.name}' does"
            )
        if entry.name in readers:
            raise CheckpointError(f"{path} has two tensors named '{entry.name}'")
        readers[entry.name] = functools.partial(_read, entry, content[entry.start : stop], layouts)
    return readers


def splits_of(path: Path) -> list[Path]:
    """All the files of the model that this one is a part of."""
    match = re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", path.name)
    if not match:
        return [path]
    stem, count = match.groups()
    return [path.with_name(f"{stem}-{i + 1:05}-of-{count}.gguf") for i in range(int(count))]


def read_gguf(path: Path) -> Readers:
    readers: Readers = {}
    for split in splits_of(path):
        if not split.exists():
            raise CheckpointError(f"{split}, a part of {path.name}, is missing")
        own = _read_file(split)
        if shared := own.keys() & readers.keys():
            raise CheckpointError(f"two parts of {path.name} have a tensor named '{min(shared)}'")
        readers |= own
    return readers
