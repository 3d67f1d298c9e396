"""Checkpoints as their makers write them. docs/checkpoints.md lists the schemes."""

import functools
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from ..tensor import QTensor
from ._base import Checkpoint, CheckpointError, Readers
from ._safetensors import find_shards, map_file, read_json
from ._saved import METADATA_KEY, save, take_saved
from ._schemes import SCHEMES, Config, unconfigured
from ._weight import Weight, find_weights

__all__ = ["Checkpoint", "CheckpointError", "load", "save"]

_SPLIT = re.compile(r"-\d{5}(?=-of-\d{5}\.)")


def _download(name: str, file: str | None, revision: str | None) -> Path:
    import huggingface_hub

    try:
        folder = huggingface_hub.snapshot_download(
            name,
            revision=revision,
            allow_patterns=[_SPLIT.sub("-*", file) if file else "*.safetensors", "*.json"],
            ignore_patterns=None if file else "*/*",
        )
    except Exception as error:  # Its HTTP client's errors have no common base.
        reason = str(error).strip().partition("\n")[0]
        raise FileNotFoundError(
            f"'{name}' is not a file or a folder, nor could the Hugging Face Hub give it: {reason}"
        ) from error
    return Path(folder)


def _locate(source: str | os.PathLike[str], file: str | None, revision: str | None) -> Path:
    path = Path(source).expanduser()
    may_be_remote = (
        isinstance(source, str)
        and re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", source) is not None
        and path.suffix not in (".gguf", ".safetensors")
    )
    if may_be_remote and not path.exists():
        path = _download(str(source), file, revision)
    path = path / file if file else path
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder {path}")
    if not (path.is_file() or path.is_dir()):
        raise CheckpointError(f"{path} is a pipe or a device, but a checkpoint must be a file")
    return path


def _read_config(folder: Path) -> Config | None:
    """The quantization settings, from config.json or from the files that older tools write."""
    config: Any = None
    if (folder / "config.json").exists():
        model = read_json(folder / "config.json")
        for holder in (model, model.get("text_config")):
            if config is None and isinstance(holder, dict):
                config = holder.get("quantization_config") or holder.get("compression_config")
    for name, method in [("quantize_config.json", "gptq"), ("quant_config.json", "awq")]:
        if config is None and (folder / name).exists():
            config = {"quant_method": method} | read_json(folder / name)
    if config is not None and not isinstance(config, dict):
        raise CheckpointError(f"the quantization_config in {folder} is not a JSON object")
    return config


def _read_weight(weight: Weight, config: Config | None) -> QTensor:
    scheme = unconfigured if config is None else SCHEMES[config["quant_method"]]
    try:
        return scheme(weight, config or {})
    except KeyError as error:
        raise ValueError(f"the quantization_config lacks {error}") from error
    except (AttributeError, TypeError, re.error) as error:
        raise ValueError(f"the quantization_config is malformed: {error}") from error


def _read_safetensors(path: Path, shards: list[Path], promised: dict[str, str]) -> Readers:
    readers: Readers = {}
    foreign: dict[str, np.ndarray] = {}
    plain: dict[str, np.ndarray] = {}
    seen: dict[str, Path] = {}
    for shard in shards:
        arrays, metadata = map_file(shard)
        for name in arrays:
            if seen.setdefault(name, shard) != shard:
                raise CheckpointError(f"'{name}' is in both {seen[name]} and {shard}; name a file")
        if METADATA_KEY in metadata:
            readers |= take_saved(shard, arrays, metadata[METADATA_KEY])
        else:
            foreign |= arrays
        plain |= arrays
    for name, file in promised.items():
        if name not in seen:
            cause = "does not have it" if (path / file).exists() else "is missing"
            raise CheckpointError(f"the index puts '{name}' in {path / file}, which {cause}")

    config = _read_config(path if path.is_dir() else path.parent) if foreign else None
    weights = find_weights(foreign, configured=config is not None)
    if config is not None and (method := str(config.get("quant_method"))) not in SCHEMES:
        raise CheckpointError(
            f"cannot read '{weights[0].name if weights else next(iter(foreign))}' from {path}: "
            f"its quant_method is '{method}', and rocq reads {', '.join(SCHEMES)}"
        )
    for weight in weights:
        readers[weight.name] = functools.partial(_read_weight, weight, config)
        for key in weight.stored_names():
            plain.pop(key, None)
    return readers | {name: array.view for name, array in plain.items()}


def _is_gguf(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix == ".gguf" or file.read(4) == b"GGUF"


def _only_gguf(folder: Path) -> Path:
    models = {_SPLIT.sub("", file.name): file for file in sorted(folder.glob("[!.]*.gguf"))}
    if len(models) != 1:
        found = ", ".join(file.name for file in models.values()) or "no GGUF file"
        raise CheckpointError(f"{folder} has no safetensors files, and {found}; name a file")
    return next(iter(models.values()))


def load(
    source: str | os.PathLike[str], *, file: str | None = None, revision: str | None = None
) -> Checkpoint:
    """Opens a safetensors or GGUF file, a folder of them, or a model on the Hugging Face Hub.

    `file` picks one file of a folder or model, and `revision` a model's branch or commit.
    """
    path = _locate(source, file, revision)
    if path.is_dir() or not _is_gguf(path):
        shards, promised = find_shards(path)
        if shards or promised:
            return Checkpoint(path, dict(sorted(_read_safetensors(path, shards, promised).items())))
        path = _only_gguf(path)
    from ._gguf import read_gguf  # The gguf package is slow to import.

    return Checkpoint(path, read_gguf(path))
