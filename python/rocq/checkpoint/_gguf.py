"""GGUF files, and the models that are split over several."""

import bisect
import dataclasses
import functools
import math
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np

from ..tensor import QTensor
from ._base import Checkpoint, CheckpointError, Tensor, check_is_present, numbered_siblings
from ._gguf_blocks import LAYOUTS, PLAIN, Layout, decode, scaled
from ._gguf_header import Entry, read_header
from ._gguf_keys import UnknownKeys
from ._prism import find_rotation
from ._weight import is_coded, starting_with


class _Stored(NamedTuple):
    """A tensor, the bytes up to the next one, and the layouts that the file leaves possible."""

    entry: Entry
    room: np.ndarray
    padding: float
    layouts: list[Layout]

    def size(self, values: int, size: int) -> int:
        return math.prod(self.entry.shape) // values * size

    def fits(self, values: int, size: int) -> bool:
        """Forks of llama.cpp give one number to different layouts, which differ in size."""
        size = self.size(values, size)
        return not size or 0 <= self.room.size - size < self.padding

    def _content(self, values: int, size: int) -> np.ndarray:
        if not self.fits(values, size):
            raise ValueError(
                f"the file is damaged, or has another layout of GGUF type {self.entry.type}: "
                f"the tensor takes {self.room.size} bytes, and not {self.size(values, size)}"
            )
        return self.room[: self.size(values, size)]

    def read(self) -> Tensor:
        _, shape, type, _ = self.entry
        if type in PLAIN:
            return self._content(1, np.dtype(PLAIN[type]).itemsize).view(PLAIN[type]).reshape(shape)
        if not self.layouts:
            names = {known.value: known.name for known in gguf.GGMLQuantizationType}
            raise ValueError(
                f"its GGUF type is {names.get(type, type)}; rocq reads the K-quants, IQ4_NL, "
                "IQ4_XS, Q1_0, Q2_0, PQ2_0, TQ1_0, TQ2_0, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, MXFP4, "
                "NVFP4 and the unquantized types"
            )
        layout = self.layouts[0]
        if not shape or shape[-1] % layout.values:
            raise ValueError(f"its shape {shape} does not hold whole blocks of {layout.values}")
        content = self._content(layout.values, layout.size)
        if len(self.layouts) > 1:
            raise ValueError("the file's Q2_0 tensors are too small to tell blocks of 64 from 128")
        return decode(content, shape, layout)


def _narrow_layouts(tensors: list[_Stored]) -> list[_Stored]:
    """A file has one layout for a type. The room that each tensor takes tells which."""
    possible = dict(LAYOUTS)
    for stored in tensors:
        _, shape, type, _ = stored.entry
        fitting = [
            layout
            for layout in possible.get(type, [])
            if shape and shape[-1] % layout.values == 0 and stored.fits(layout.values, layout.size)
        ]
        possible[type] = fitting or possible.get(type, [])
    return [stored._replace(layouts=possible[stored.entry.type]) for stored in tensors]


def _read_file(path: Path) -> tuple[dict[str, Any], list[_Stored]]:
    check_is_present(path)
    try:
        content = np.asarray(np.memmap(path, mode="r"))
        header = read_header(content)
    except ValueError as error:
        raise CheckpointError(
            f"the GGUF header of {path} is cut off, damaged or unsupported: {error}"
        ) from error
    data = content[header.data_start :]
    starts = sorted({entry.start for entry in header.entries} | {data.size})

    tensors = []
    for entry in header.entries:
        stop = starts[min(bisect.bisect_right(starts, entry.start), len(starts) - 1)]
        room, layouts = data[entry.start : stop], LAYOUTS.get(entry.type, [])
        # Anything may follow the last tensor, unless its size must tell its layout.
        is_open = stop == data.size and len(layouts) < 2
        tensors.append(_Stored(entry, room, math.inf if is_open else header.alignment, layouts))
    tensors = _narrow_layouts(tensors)

    for stored in tensors:
        name, _, type, start = stored.entry
        blocks = [each[:2] for each in stored.layouts] or [gguf.GGML_QUANT_SIZES.get(type, (1, 0))]
        if start + min(stored.size(*block) for block in blocks) > data.size:
            raise CheckpointError(f"{path} is cut off: it ends before the tensor '{name}' does")
    return header.metadata, tensors


class _Model:
    """Reads a tensor together with all else in the file that bears on it."""

    def __init__(self, metadata: dict[str, Any], tensors: dict[str, _Stored]) -> None:
        self._tensors, self._names = tensors, sorted(tensors)
        self._metadata = metadata
        self._unknown_keys = UnknownKeys(metadata, tensors)

    def scale_of(self, name: str) -> str | None:
        """llama.cpp multiplies the result of `X.weight` by `X.scale`."""
        layer, _, role = name.rpartition(".")
        scale, shape = self._tensors.get(f"{layer}.scale"), self._tensors[name].entry.shape
        if role != "weight" or scale is None or len(shape) < 2:
            return None
        # That of Gemma 4's router is the gain of the norm before it.
        is_gain = layer.endswith(".ffn_gate_inp") and scale.entry.shape == shape[-1:]
        return None if is_gain else scale.entry.name

    def _check_siblings(self, name: str) -> None:
        prefix = name.removesuffix("weight") if name.endswith(".weight") else f"{name}."
        for other in starting_with(prefix, self._names):
            role = other.removeprefix(prefix)
            is_known = role in ("weight", "bias", "input_scale") or (
                role == "scale" and name.endswith(".weight")
            )
            # A classifier's second layer is named cls.output.
            if not is_known and not other.startswith("cls.output."):
                raise ValueError(f"rocq does not know what the tensor '{other}' does to its values")

    def read(self, name: str) -> Tensor:
        tensor = self._read_scaled(name)
        if (inputs := find_rotation(self._metadata, name, tensor.shape)) is None:
            return tensor
        if isinstance(tensor, QTensor):
            return dataclasses.replace(tensor, inputs=inputs)
        values = inputs.fold(tensor.astype(np.float32))
        values.flags.writeable = False
        return values

    def _read_scaled(self, name: str) -> Tensor:
        tensor = self._tensors[name].read()
        is_quantized = isinstance(tensor, QTensor) or is_coded(tensor)
        self._unknown_keys.check(name, is_quantized)
        if is_quantized:
            self._check_siblings(name)
        if (scale := self.scale_of(name)) is None:
            return tensor
        factors = self._tensors[scale].read()
        is_f32 = isinstance(factors, np.ndarray) and factors.dtype == np.float32
        if not is_f32 or factors.shape not in ((1,), tensor.shape[:-2]):
            raise ValueError(f"'{scale}' is not one f32 for each of its matrices")
        assert isinstance(factors, np.ndarray)
        return scaled(tensor, factors)


def read_gguf(path: Path) -> Checkpoint:
    files = numbered_siblings(path)
    metadata: dict[str, Any] = {}
    tensors: dict[str, _Stored] = {}
    for file in files:
        if not file.exists():
            raise CheckpointError(f"{file}, a part of {path.name}, is missing")
        own, stored = _read_file(file)
        metadata = own | metadata
        for each in stored:
            if tensors.setdefault(each.entry.name, each) is not each:
                raise CheckpointError(f"{path} has two tensors named '{each.entry.name}'")
    # A file that was merged from parts keeps these keys, with a count of 0.
    for key, found in ("split.count", len(files)), ("split.tensors.count", len(tensors)):
        if type(stated := metadata.get(key)) is int and stated > found:
            raise CheckpointError(
                f"{path} is a part of a model: its {key} is {stated}, but there are {found}. "
                "The parts must be named as in model-00001-of-00002.gguf"
            )

    model = _Model(metadata, tensors)
    scales = {model.scale_of(name) for name in tensors}
    readers = {name: functools.partial(model.read, name) for name in tensors if name not in scales}
    return Checkpoint(path, dict(readers), files=files, metadata=metadata)
