"""The mapping that every loader returns."""

import difflib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ..tensor import QTensor, compliance, element_name, pruning_error

Tensor: TypeAlias = QTensor | np.ndarray
Readers: TypeAlias = dict[str, Callable[[], Tensor]]


class CheckpointError(ValueError):
    """A checkpoint is damaged, or uses a scheme that rocq cannot read."""


def check_is_present(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(40).startswith(b"version https://git-lfs"):
            raise CheckpointError(f"{path} is a Git LFS pointer; run `git lfs pull`")


def is_real_matrix(tensor: Tensor) -> bool:
    """Or a stack of them."""
    return len(tensor.shape) > 1 and (isinstance(tensor, QTensor) or tensor.dtype.kind != "c")


class Checkpoint(Mapping[str, Tensor]):
    """The tensors of a checkpoint by name, each read when it is asked for.

    A quantized one is a QTensor, and any other a read-only NumPy array.
    """

    def __init__(self, path: Path, readers: Readers) -> None:
        self.path = path
        self._readers = readers

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._readers:
            nearest = difflib.get_close_matches(str(name), self._readers, n=3, cutoff=0)
            raise KeyError(f"{self.path} has no tensor '{name}'; the nearest are {nearest}")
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
        """For each matrix, the share of its groups of four that have at most two non-zeros."""
        return {name: compliance(tensor) for name, tensor in self.items() if is_real_matrix(tensor)}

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
