"""A quantized weight as the entries of a `state_dict`. docs/pytorch.md gives their format."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from .._rocq import numerics
from ..inputs import Inputs
from ..tensor import FORMATS, PART_NAMES, QTensor, quantize
from ._ops import as_weight

Entries = Mapping[str, torch.Tensor]

# Under this key, a module that expects a dense weight fails on its shape. Under any other,
# `from_pretrained` and `strict=False` would keep that module's random values.
DESCRIPTION = "weight"
ORDER = "column_order"
PART_KEYS = tuple(f"weight_{name}" for name in PART_NAMES)
INPUTS = "inputs"
KEYS = (DESCRIPTION, *PART_KEYS, ORDER, INPUTS)
# The second is for a weight with `inputs`, which an older rocq would leave out.
_VERSIONS = (2, 3)
# Of a state with no description, this many rows are searched for signs of another format.
_SAMPLE_ROWS = 256


@dataclasses.dataclass(frozen=True)
class Description:
    format: str
    shape: tuple[int, ...]
    sparse: bool
    ordered: bool
    activations: str | None
    target: str | None
    batch_invariant: bool = False
    exact: bool = False
    has_inputs: bool = False

    @property
    def type(self) -> str:
        return f"{'x'.join(map(str, self.shape))} of {self.format}{' 2:4' * self.sparse}"

    def encode(self) -> torch.Tensor:
        fields = dataclasses.asdict(self)
        text = json.dumps({"rocq": _VERSIONS[fields.pop("has_inputs")]} | fields)
        return torch.tensor(list(text.encode()), dtype=torch.uint8, device="cpu")

    @classmethod
    def decode(cls, entry: torch.Tensor) -> "Description":
        if entry.dim() != 1:
            raise ValueError("the state has a dense weight; load it before the layer is swapped")
        try:
            fields = json.loads(bytes(entry.tolist()))
            version = fields.pop("rocq")
            if version in _VERSIONS:
                *stacked, rows, columns = fields["shape"]
                return cls(
                    **fields | {"shape": (*stacked, rows, columns)},
                    has_inputs=version == _VERSIONS[1],
                )
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise ValueError(f"the state's description is damaged: {error!r}") from error
        raise ValueError(f"the state has version {version}; this rocq reads up to {_VERSIONS[-1]}")


def to_entries(weight: QTensor) -> dict[str, torch.Tensor]:
    """The parts are bytes, which no cast of a model or of a file changes."""
    arrays = {f"weight_{name}": getattr(weight, name).view("u1") for name in weight.part_names}
    if weight.column_order is not None:
        arrays[ORDER] = weight.column_order
    if weight.inputs is not None:
        arrays[INPUTS] = weight.inputs.to_bytes()
    return {key: torch.from_numpy(array) for key, array in arrays.items()}


def part_keys(format: str, sparse: bool) -> list[str]:
    return [f"weight_{name}" for name in numerics.Format(format).parts(sparse)]


def expected_keys(description: Description) -> list[str]:
    beside = [ORDER] * description.ordered + [INPUTS] * description.has_inputs
    return part_keys(description.format, description.sparse) + beside


def from_entries(entries: Entries, description: Description) -> QTensor:
    expected, given = expected_keys(description), [key for key in KEYS[1:] if key in entries]
    if given != expected:
        raise ValueError(f"{description.type} is stored as {expected}, but the state has {given}")
    parts = [entries[key].cpu().contiguous() for key in expected if key in PART_KEYS]
    weight = as_weight(parts, description.format, description.shape, description.sparse)
    assert isinstance(weight, QTensor)
    order: Any = entries[ORDER].cpu() if description.ordered else None
    inputs = Inputs.from_bytes(entries[INPUTS].cpu().numpy()) if INPUTS in entries else None
    return dataclasses.replace(weight, column_order=order, inputs=inputs)


def _looks_quantized(entries: Entries, format: str, like: Description) -> bool:
    """Whether `quantize` gives these values in `format`, and they could be weights."""
    sample = {key: entries[key][:_SAMPLE_ROWS] for key in PART_KEYS if key in entries}
    shape = (min(like.shape[0], _SAMPLE_ROWS), like.shape[1])
    try:
        stored = from_entries(sample, Description(format, shape, like.sparse, False, None, None))
        values = stored.dequantize()
        again = quantize(values, format).dequantize()
    except (RuntimeError, ValueError):  # The format has another layout, or a smaller range.
        return False
    if not np.isfinite(values).all() or not np.allclose(again, values, rtol=1e-5, atol=0):
        return False
    # Scales of another type come out as wild as the bytes of their mantissas.
    sizes = np.abs(values[values != 0]).astype(float)
    if sizes.size and sizes.max() > 2**16 * np.quantile(sizes, 0.25):
        return False
    # Two's complement read as sign and magnitude, or the reverse, makes one side far larger.
    sides = [
        np.abs(side).mean(dtype=float)
        for side in (values[values > 0], values[values < 0])
        if side.size
    ]
    return max(sides, default=0) <= 2 * min(sides, default=0)


def check_undescribed(entries: Entries, description: Description) -> None:
    """A state of version 1 does not say its format, but its codes may betray another."""
    own = numerics.Format(description.format)
    if own.block_rows != 1 or _looks_quantized(entries, description.format, description):
        return
    for format in FORMATS:
        # Under one scale rule, an MX format's codes look like another's under the next.
        is_twin = own.scale == numerics.Format(format).scale == "e8m0"
        if not is_twin and _looks_quantized(entries, format, description):
            raise ValueError(
                f"the state does not say its format, and its codes are those of {format}, but the "
                f"layer is {description.format}. If it is {description.format} all the same, add "
                f"the '{DESCRIPTION}' entry of this layer's own state to it"
            )
