"""The mapping that every loader returns."""

import contextlib
import dataclasses
import difflib
import heapq
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ..tensor import QTensor, compliance, element_name, pruning_error

Tensor: TypeAlias = QTensor | np.ndarray
Readers: TypeAlias = dict[str, Callable[[], Tensor]]

# Shards have numbers of five digits or more, or else the name "model".
NUMBERED = re.compile(
    r"(?P<stem>^model-|.*-(?=\d{5}))(?P<number>\d+)(?P<rest>-of-0*(?P<count>\d{1,5})\..+)"
)


class CheckpointError(ValueError):
    """A checkpoint is damaged, or uses a scheme that rocq cannot read."""


def check_is_present(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(40).startswith(b"version https://git-lfs"):
            raise CheckpointError(f"{path} is a Git LFS pointer; run `git lfs pull`")


def numbered_siblings(path: Path) -> list[Path]:
    """The files that a name such as `model-00001-of-00003.gguf` promises, present or not."""
    if not (match := NUMBERED.match(path.name)):
        return [path]
    count, digits = int(match["count"]), match["number"]
    width = len(digits) if digits.startswith("0") else 1

    def sibling(number: int) -> Path:
        return path.with_name(f"{match['stem']}{number:0{width}}{match['rest']}")

    # Some makers count from 0, up to the count or one short of it.
    first = 0 if sibling(0).exists() else 1
    last = count if first or sibling(count).exists() else count - 1
    return sorted({path, *map(sibling, range(first, last + 1))})


def is_real_matrix(tensor: Tensor) -> bool:
    """Or a stack of them."""
    return len(tensor.shape) > 1 and (isinstance(tensor, QTensor) or tensor.dtype.kind != "c")


@dataclasses.dataclass(repr=False)
class _Absence:
    """A KeyError's message. Like names take long to find, so they wait until it is read."""

    name: str
    path: Path
    names: Collection[str]

    def __repr__(self) -> str:
        steps = set(self.name.split("."))
        likely = heapq.nlargest(500, self.names, lambda n: len(steps.intersection(n.split("."))))
        nearest = difflib.get_close_matches(self.name, likely, n=3, cutoff=0)
        return f"{self.path} has no tensor '{self.name}'; the nearest are {nearest}"


class Checkpoint(Mapping[str, Tensor]):
    """The tensors of a checkpoint by name, each read when it is asked for.

    A quantized one is a QTensor, and any other a read-only NumPy array.

    `files` are all that it was read from. `config` is the model's config.json, and
    `quantization_config` the settings from there and from the files beside it. `metadata` has the
    keys of a GGUF or safetensors header.
    """

    def __init__(
        self,
        path: Path,
        readers: Readers,
        *,
        files: Sequence[Path],
        metadata: dict[str, Any],
        config: dict[str, Any] | None = None,
        quantization_config: dict[str, Any] | None = None,
    ) -> None:
        self.path = path
        self.files = tuple(files)
        self.metadata = metadata
        self.config = config or {}
        self.quantization_config = quantization_config or {}
        self._readers = readers

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._readers:
            raise KeyError(_Absence(str(name), self.path, self._readers))
        try:
            return self._readers[name]()
        except ValueError as error:
            raise CheckpointError(f"cannot read '{name}' from {self.path}: {error}") from error

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)

    def __repr__(self) -> str:
        return f"<Checkpoint of {len(self)} tensors at {self.path}>"

    def compliance(self) -> dict[str, float]:
        """For each readable matrix, the share of its groups of four with at most two non-zeros."""
        shares = {}
        for name in self:
            with contextlib.suppress(CheckpointError):
                if is_real_matrix(tensor := self[name]):
                    shares[name] = compliance(tensor)
        return shares

    def argument(self, name: str) -> str:
        """The MLIR type of a weight argument, and the attributes that say how sparse it is."""
        tensor = self[name]
        if isinstance(tensor, QTensor):
            type = tensor.type
        else:
            element = element_name(tensor.dtype, f"the weight '{name}'")
            type = f"tensor<{''.join(f'{extent}x' for extent in tensor.shape)}{element}>"
        shares = {"compliance": compliance(tensor), "pruning_error": pruning_error(tensor)}
        attributes = [
            f"rocq.{key} = {np.format_float_positional(share, trim='0')} : f64"
            for key, share in shares.items()
            if np.isfinite(share)
        ]
        return f"{type} {{rocq.weight, {', '.join(attributes)}}}"
