"""Checkpoints as their makers write them. docs/checkpoints.md lists the schemes."""

import glob
import os
import re
from pathlib import Path

from ._base import NUMBERED, Checkpoint, CheckpointError
from ._safetensors import find_shards, read_safetensors
from ._saved import save

__all__ = ["Checkpoint", "CheckpointError", "load", "save"]


def any_shard(file: str) -> str:
    """A pattern for a file and those that are numbered like it."""
    return NUMBERED.sub(r"\g<stem>*\g<rest>", file)


def _snapshot(name: str, revision: str | None, files: list[str] | None) -> Path:
    import huggingface_hub

    try:
        folder = huggingface_hub.snapshot_download(
            name,
            revision=revision,
            allow_patterns=[*(files or ["*.safetensors"]), "*.json"],
            ignore_patterns=None if files else "*/*",
        )
    except Exception as error:  # Its HTTP client's errors have no common base.
        reason = str(error).strip().partition("\n")[0]
        raise FileNotFoundError(
            f"'{name}' is not a file or a folder, nor could the Hugging Face Hub give it: {reason}"
        ) from error
    return Path(folder)


def _download(name: str, file: str | None, revision: str | None) -> Path:
    folder = _snapshot(name, revision, [any_shard(file)] if file else None)
    if file and file.endswith(".safetensors") and (folder / file).is_file():
        # Only the index knows of shards that are not numbered.
        missing = [each for each in find_shards(folder / file).files if not each.exists()]
        if missing:
            _snapshot(name, revision, [glob.escape(os.path.relpath(m, folder)) for m in missing])
    return folder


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


def _is_gguf(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix == ".gguf" or file.read(4) == b"GGUF"


def _only_gguf(folder: Path) -> Path:
    models = {any_shard(file.name): file for file in sorted(folder.glob("[!.]*.gguf"))}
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
        if (shards := find_shards(path)).files:
            return read_safetensors(path, shards)
        path = _only_gguf(path)
    from ._gguf import read_gguf  # The gguf package is slow to import.

    return read_gguf(path)
