"""rocq's own checkpoints: safetensors, with the formats and shapes in the file's metadata."""

import functools
import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from .._arrays import as_numpy
from .._files import is_replaced, kind_of_tensors, refuse_to_replace, replacing, spare_others
from ..inputs import Inputs
from ..tensor import PART_NAMES, QTensor
from ._base import CheckpointError, Readers
from ._config import read_json

METADATA_KEY = "rocq"
# The second is for a file with `inputs`, which an older rocq would leave out.
_VERSIONS = (1, 2)
_FIELDS = (*PART_NAMES, "column_order", "inputs")
_PART_SUFFIX = re.compile(rf"\.({'|'.join(_FIELDS)})$")


def save(path: str | os.PathLike[str], tensors: Mapping[str, Any]) -> None:
    """Writes QTensors and arrays to one safetensors file, whole or not at all."""
    if not isinstance(tensors, Mapping) or not all(isinstance(name, str) for name in tensors):
        raise TypeError("save takes a path, then a mapping from names to tensors")
    file = Path(path).expanduser()
    spare_other_tensors(file, tensors, unless_saved=True)
    with replacing(file, "safetensors") as draft:
        try:
            write_tensors(draft, tensors)
        except ValueError as error:
            raise CheckpointError(f"cannot write {path}: {error}") from error


def _is_shard(path: Path) -> bool:
    if re.search(r"-\d+-of-\d+\.safetensors$", path.name):
        return True
    maps = (read_json(i).get("weight_map") for i in path.parent.glob("[!.]*.index.json"))
    return any(isinstance(shards, dict) and path.name in shards.values() for shards in maps)


def spare_other_tensors(path: Path, names: Collection[str], unless_saved: bool = False) -> None:
    """Refuses to replace a shard, or a file that has other tensors than `names`.

    With `unless_saved`, any file that rocq wrote may go.
    """
    spare_others(path, "safetensors")
    if not is_replaced(path) or not kind_of_tensors(path):
        return
    try:
        with safetensors.safe_open(path, "numpy") as file:
            keys, is_saved = set(file.keys()), METADATA_KEY in (file.metadata() or {})
    except safetensors.SafetensorError as error:
        refuse_to_replace(path, f"its tensors would be lost, and cannot be listed ({error})")
    if is_saved and unless_saved:
        return
    if _is_shard(path) or _is_shard(path.resolve()):
        refuse_to_replace(path, "this is a shard of a checkpoint")
    if is_saved:
        keys = {key if key in names else _PART_SUFFIX.sub("", key) for key in keys}
    if lost := sorted(keys - set(names)):
        refuse_to_replace(path, f"its tensor '{lost[0]}' would be lost")


def write_tensors(path: Path, tensors: Mapping[str, Any]) -> None:
    arrays: dict[str, np.ndarray] = {}
    described = {}
    for name, tensor in tensors.items():
        if isinstance(tensor, QTensor):
            fields = [field for field in _FIELDS if getattr(tensor, field) is not None]
            described[name] = {"format": tensor.format, "shape": tensor.shape, "parts": fields}
            parts = {f"{name}.{field}": getattr(tensor, field) for field in fields}
        else:
            parts = {name: as_numpy(tensor)}
        for key, part in parts.items():
            part = part.to_bytes() if isinstance(part, Inputs) else part
            if key in arrays:
                raise ValueError(f"'{key}' names both a tensor and a part of a QTensor")
            if key == "__metadata__":
                raise ValueError(f"safetensors keeps the name '{key}' for itself")
            arrays[key] = np.asarray(part, order="C")

    version = _VERSIONS[any("inputs" in entry["parts"] for entry in described.values())]
    metadata = {METADATA_KEY: json.dumps({"version": version, "tensors": described})}
    try:
        safetensors.numpy.save_file(arrays, path, metadata)
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)) from error


def _assemble(format: str, shape: tuple[int, ...], parts: dict[str, Any]) -> QTensor:
    if missing := [field for field, part in parts.items() if part is None]:
        raise ValueError(f"the tensor of its {missing[0]} is missing")
    if "inputs" in parts:
        parts = parts | {"inputs": Inputs.from_bytes(parts["inputs"])}
    return QTensor(format, shape, **parts)


def take_saved(path: Path, arrays: dict[str, np.ndarray], metadata: str) -> Readers:
    """Readers of the QTensors that a file describes. Their parts leave `arrays`."""
    readers: Readers = {}
    try:
        content = json.loads(metadata)
        version = content["version"]
        for name, entry in content["tensors"].items() if version in _VERSIONS else ():
            fields = [field for field in _FIELDS if field == "data" or field in entry["parts"]]
            parts = {field: arrays.pop(f"{name}.{field}", None) for field in fields}
            format, shape = str(entry["format"]), tuple(map(int, entry["shape"]))
            readers[name] = functools.partial(_assemble, format, shape, parts)
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError) as e:
        raise CheckpointError(f"rocq's metadata in {path} is damaged: {e!r}") from e
    if version not in _VERSIONS:
        raise CheckpointError(
            f"{path} has version {version}; this rocq reads up to {_VERSIONS[-1]}"
        )
    return readers
