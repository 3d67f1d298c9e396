"""Safetensors files and their shards, as memory-mapped arrays."""

import json
import math
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors

from .._files import read_within
from ._base import CheckpointError, check_is_present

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
_MAX_JSON_BYTES = 128 << 20


def _number(text: str) -> int | float:
    """Some tools write a group size of 32 as 32.0."""
    return int(number) if (number := float(text)).is_integer() else number


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_within(path, _MAX_JSON_BYTES), parse_float=_number)
    except (ValueError, RecursionError) as error:
        raise CheckpointError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise CheckpointError(f"{path} does not hold a JSON object")
    return content


def _diagnose(path: Path, error: Exception) -> str:
    """The safetensors package does not say which tensor a cut runs through."""
    import huggingface_hub

    with path.open("rb") as file:
        header_bytes = int.from_bytes(file.read(8), "little")
    try:
        tensors = huggingface_hub.parse_local_safetensors_file_metadata(path).tensors
        available = path.stat().st_size - 8 - header_bytes
        ends = [(info.data_offsets[1], name) for name, info in tensors.items()]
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


def find_shards(path: Path) -> tuple[list[Path], dict[str, str]]:
    """The files of a checkpoint, and the file in which its index promises each tensor.

    A single shard brings those of its siblings that exist, since a layer may straddle two.
    """
    folder = path if path.is_dir() else path.parent
    indices = [_read_index(index) for index in sorted(folder.glob("*.safetensors.index.json"))]
    if not path.is_dir():
        names = next((set(i.values()) for i in indices if path.name in i.values()), {path.name})
        return [folder / name for name in sorted(names) if (folder / name).exists()], {}
    if not indices:
        return sorted(folder.glob("[!.]*.safetensors")), {}
    if len(indices) > 1:
        raise CheckpointError(f"{folder} holds several checkpoints; name a file of one")
    shards = [folder / name for name in sorted(set(indices[0].values()))]
    return [shard for shard in shards if shard.exists()], indices[0]
