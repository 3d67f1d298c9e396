"""Safetensors files and their shards, as memory-mapped arrays."""

import json
import math
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
import safetensors

from ._base import Checkpoint, CheckpointError, Readers, check_is_present, numbered_siblings
from ._config import Config, read_config, read_json
from ._saved import METADATA_KEY, take_saved
from ._schemes import readers_of
from ._weight import Model

_DTYPES = {
    "BOOL": np.bool_,
    "U8": np.uint8,
    "I8": np.int8,
    "U16": np.uint16,
    "I16": np.int16,
    "U32": np.uint32,
    "I32": np.int32,
    "U64": np.uint64,
    "I64": np.int64,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F32": np.float32,
    "F64": np.float64,
    "C64": np.complex64,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}
# Tensors of these types come as rows of bytes.
_PACKED_BITS = {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6}
_MAX_HEADER_BYTES = 100_000_000


def _diagnose(path: Path, error: Exception) -> str:
    """The safetensors package does not say which tensor a cut runs through."""
    try:
        with path.open("rb") as file:
            header_bytes = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(min(header_bytes, _MAX_HEADER_BYTES)))
        header.pop("__metadata__", None)
        available = path.stat().st_size - 8 - header_bytes
        ends = [(info["data_offsets"][1], name) for name, info in header.items()]
        _, name = min(end for end in ends if end[0] > available)
    except Exception:  # The header itself is at fault.
        return f"{path} is not a complete safetensors file: {error}"
    return f"{path} is cut off: it ends before the tensor '{name}' does"


def map_file(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """A file's arrays, and its metadata."""
    check_is_present(path)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            slices = {name: file.get_slice(name) for name in file.offset_keys()}
            specs = {name: (part.get_dtype(), part.get_shape()) for name, part in slices.items()}
    except safetensors.SafetensorError as error:
        raise CheckpointError(_diagnose(path, error)) from error

    # The package would copy the arrays. It has checked that they tile the end of the file.
    content = np.asarray(np.memmap(path, mode="r"))
    end, arrays = content.size, {}
    for name, (code, shape) in reversed(specs.items()):
        if code in _PACKED_BITS and shape and shape[-1] * _PACKED_BITS[code] % 8 == 0:
            code, shape = "U8", [*shape[:-1], shape[-1] * _PACKED_BITS[code] // 8]
        if code not in _DTYPES:
            raise CheckpointError(f"'{name}' in {path} has the unsupported type {code}{shape}")
        dtype = np.dtype(_DTYPES[code])
        start = end - math.prod(shape) * dtype.itemsize
        try:
            arrays[name], end = content[start:end].view(dtype).reshape(shape), start
        except ValueError as error:
            raise CheckpointError(f"'{name}' in {path} has an impossible shape: {error}") from error
    return dict(sorted(arrays.items())), metadata


def _read_index(path: Path) -> dict[str, str]:
    shard_of = read_json(path).get("weight_map")
    if not isinstance(shard_of, dict) or not all(isinstance(s, str) for s in shard_of.values()):
        raise CheckpointError(f"{path} has no weight_map from tensors to files")
    return shard_of


class Shards(NamedTuple):
    """The files of a checkpoint, its index, and the file in which that promises each tensor."""

    files: list[Path]
    index_file: Path | None
    promised: dict[str, str]


def find_shards(path: Path) -> Shards:
    """The files that a folder's checkpoint, or the one that a shard is a part of, should have."""
    folder = path if path.is_dir() else path.parent
    indices = {i: _read_index(i) for i in sorted(folder.glob("[!.]*.safetensors.index.json"))}
    if not path.is_dir():
        indices = {i: shard_of for i, shard_of in indices.items() if path.name in shard_of.values()}
    elif len(indices) > 1:
        raise CheckpointError(f"{folder} holds several checkpoints; name a file of one")
    for index, shard_of in indices.items():
        return Shards([folder / name for name in sorted(set(shard_of.values()))], index, shard_of)
    files: set[Path] = set()
    for file in folder.glob("[!.]*.safetensors") if path.is_dir() else [path]:
        if file not in files:
            files.update(numbered_siblings(file))
    return Shards(sorted(files), None, {})


def _check_is_whole(shards: Shards, homes: dict[str, Path]) -> None:
    for name, file in shards.promised.items():
        if name not in homes and shards.index_file:
            shard = shards.index_file.parent / file
            cause = "does not have it" if shard.exists() else "is missing"
            raise CheckpointError(f"the index puts '{name}' in {shard}, which {cause}")
    for shard in shards.files:
        if not shard.exists():
            raise CheckpointError(f"{shard}, a shard of the checkpoint, is missing")


def read_safetensors(path: Path, shards: Shards) -> Checkpoint:
    readers: Readers = {}
    foreign: dict[str, np.ndarray] = {}
    homes: dict[str, Path] = {}
    all_metadata: dict[str, str] = {}
    for shard in filter(Path.exists, shards.files):
        arrays, metadata = map_file(shard)
        all_metadata = metadata | all_metadata
        for name in arrays:
            if homes.setdefault(name, shard) != shard:
                raise CheckpointError(f"'{name}' is in both {homes[name]} and {shard}; name a file")
        if METADATA_KEY in metadata:
            readers |= take_saved(shard, arrays, metadata[METADATA_KEY])
            readers |= {name: array.view for name, array in arrays.items()}
        else:
            foreign |= arrays
    _check_is_whole(shards, homes)

    # What rocq saved describes itself, whatever lies beside it.
    folder = path if path.is_dir() else path.parent
    config = read_config(folder) if foreign else Config({}, [], None, [])
    readers |= readers_of(Model(foreign, config))
    return Checkpoint(
        path,
        dict(sorted(readers.items())),
        files=[*shards.files, *filter(None, [shards.index_file]), *config.files],
        metadata=all_metadata,
        config=config.model,
        quantization_config=config.merged(),
    )
