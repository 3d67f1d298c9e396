"""The header of a GGUF file.

The gguf package's reader refuses a whole file for one type that it does not know, believes the
counts that a damaged file gives, and takes seconds over a vocabulary.
"""

import struct
from typing import Any, NamedTuple

import numpy as np

_MAX_HEADER_BYTES = 64 << 20
_MAX_ENTRIES = 100_000
_MAX_AXES = 64
_MAX_NESTING = 16
_DEFAULT_ALIGNMENT = 32

# The types of values, in the letters that struct and NumPy share.
_SCALARS = {
    0: "B",
    1: "b",
    2: "H",
    3: "h",
    4: "I",
    5: "i",
    6: "f",
    7: "?",
    10: "Q",
    11: "q",
    12: "d",
}
_STRING, _ARRAY = 8, 9


class Entry(NamedTuple):
    """A tensor. `start` counts from the start of the data."""

    name: str
    shape: tuple[int, ...]
    type: int
    start: int


class Header(NamedTuple):
    metadata: dict[str, Any]
    entries: list[Entry]
    alignment: int
    data_start: int


class _Cursor:
    def __init__(self, content: np.ndarray) -> None:
        self._content, self.position = content.data, 0
        self._entries_left = _MAX_ENTRIES

    def _check_room(self, size: int) -> None:
        if self.position + size > _MAX_HEADER_BYTES:
            raise ValueError(f"it is longer than the limit of {_MAX_HEADER_BYTES >> 20} MiB")
        if self.position + size > len(self._content):
            raise ValueError("the file ends within it")

    def take(self, size: int) -> memoryview:
        self._check_room(size)
        self.position += size
        return self._content[self.position - size : self.position]

    def counted(self, count: int) -> range:
        self._entries_left -= count
        if self._entries_left < 0:
            raise ValueError(f"it has more than the limit of {_MAX_ENTRIES} entries")
        return range(count)

    def number(self, letter: str) -> Any:
        return struct.unpack(f"<{letter}", self.take(struct.calcsize(f"<{letter}")))[0]

    def string(self) -> str:
        # A vocabulary has tokens that are parts of characters.
        size = int.from_bytes(self.take(8), "little")
        return str(self.take(size), "utf-8", "surrogateescape")

    def value(self, type: int, depth: int = 0) -> Any:
        if type in _SCALARS:
            return self.number(_SCALARS[type])
        if type == _STRING:
            return self.string()
        if type != _ARRAY:
            raise ValueError(f"a value has the unknown type {type}")
        item, count = self.number("I"), self.number("Q")
        if item in _SCALARS:
            dtype = np.dtype(f"<{_SCALARS[item]}")
            return np.frombuffer(self.take(count * dtype.itemsize), dtype)
        if item == _STRING:
            self._check_room(8 * count)
            return [self.string() for _ in range(count)]
        if depth == _MAX_NESTING:
            raise ValueError(f"its arrays are nested more than {_MAX_NESTING} deep")
        return [self.value(item, depth + 1) for _ in self.counted(count)]

    def entry(self) -> Entry:
        name, axes = self.string(), self.number("I")
        if axes > _MAX_AXES:
            raise ValueError(f"'{name}' has more than {_MAX_AXES} axes")
        extents = [self.number("Q") for _ in range(axes)]
        return Entry(name, tuple(reversed(extents)), self.number("I"), self.number("Q"))


def read_header(content: np.ndarray) -> Header:
    """Of a file's bytes. Arrays of numbers in the metadata are views of them."""
    cursor = _Cursor(content)
    if bytes(cursor.take(4)) != b"GGUF":
        raise ValueError("it does not start with 'GGUF'")
    if (version := cursor.number("I")) in (2 << 24, 3 << 24):
        raise ValueError("it is big-endian; convert it with gguf-convert-endian")
    if version not in (2, 3):
        raise ValueError(f"it has version {version}, and rocq reads 2 and 3")
    tensors, keys = cursor.counted(cursor.number("Q")), cursor.counted(cursor.number("Q"))

    metadata: dict[str, Any] = {}
    for _ in keys:
        if (key := cursor.string()) in metadata:
            raise ValueError(f"it has the key '{key}' twice")
        metadata[key] = cursor.value(cursor.number("I"))
    entries = [cursor.entry() for _ in tensors]

    alignment = metadata.get("general.alignment", _DEFAULT_ALIGNMENT)
    if type(alignment) is not int or alignment < 1 or alignment.bit_count() != 1:
        raise ValueError("its general.alignment is not a power of two")
    return Header(metadata, entries, alignment, cursor.position + -cursor.position % alignment)
