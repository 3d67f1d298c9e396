"""What a layer does to its input before it multiplies."""

import dataclasses
import json
import math
import operator
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import safetensors.numpy

from ._arrays import as_real
from ._rocq import numerics

_LARGEST_BLOCK = 8192
# The ways to choose an E8M0 scale.
RULES = ("even", "floor", "ceil", "rceil")
_ARRAYS = ("factors", "matrix", "scale")


def rotate(rows: np.ndarray, block: int) -> np.ndarray:
    """Each `block` columns times Sylvester's matrix over `sqrt(block)`, as `rocq.hadamard` does."""
    sums = rows
    for step in range(block.bit_length() - 1):
        first, second = sums.reshape(-1, 2, 1 << step).swapaxes(0, 1)
        sums = np.stack([first + second, first - second], axis=1)
    return np.asarray(sums.reshape(rows.shape) * block**-0.5)


def takes_scale(format: str) -> bool:
    """Whether `rocq.quantize` can be given a static scale for it."""
    parsed = numerics.Format(format)
    has_one = (
        parsed.scale == "f32"
        and parsed.bits == 8
        and not (parsed.block_rows or parsed.block_columns)
    )
    return has_one or str(parsed) == "nvfp4"


def is_static_scale(scale: np.ndarray) -> bool:
    return scale.size == 1 and 2.0**-117 <= float(scale.flat[0]) <= 2.0**116


@dataclasses.dataclass(frozen=True, eq=False)
class Inputs:
    """What a weight expects of its input. The steps come in this order, and each may be None.

    `factors` multiply the columns, as signs or a smoothing scale do. `hadamard` is the size of the
    blocks of a Hadamard transform. `matrix` is square, and multiplies each block of its size from
    the right. `format` is what the result is quantized to unless a call names another, with `rule`
    for E8M0 scales, and with the static `scale` if there is one.
    """

    factors: np.ndarray | None = None
    hadamard: int | None = None
    matrix: np.ndarray | None = None
    format: str | None = None
    rule: str = "even"
    scale: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name, array in self.arrays.items():
            copy = np.array(as_real(array), np.float32, order="C", ndmin=1)
            if not np.isfinite(copy).all():
                raise ValueError(f"the {name} of its input must be finite")
            copy.flags.writeable = False
            object.__setattr__(self, name, copy.reshape(-1) if name == "scale" else copy)
        if self.format is not None:
            object.__setattr__(self, "format", str(numerics.Format(self.format)))
        if self.hadamard is not None:
            object.__setattr__(self, "hadamard", block := operator.index(self.hadamard))
            if not 2 <= block <= _LARGEST_BLOCK or block.bit_count() != 1:
                raise ValueError(
                    f"a Hadamard block is a power of two from 2 to {_LARGEST_BLOCK}, not {block}"
                )
        if self.rule not in RULES:
            raise ValueError(f"the rule must be one of {', '.join(RULES)}, not {self.rule!r}")
        if self.scale is not None:
            if self.format is None or not takes_scale(self.format):
                raise ValueError(f"{self.format} takes no static scale")
            if not is_static_scale(self.scale):
                raise ValueError(
                    f"a static scale is one number from 2^-117 to 2^116, not {self.scale}"
                )

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, columns: int, factors: Any = None) -> Self:
        """Takes signs and a Hadamard transform in place of a matrix that is one."""
        size = len(matrix)
        if matrix.shape != (size, size) or not 0 < size <= _LARGEST_BLOCK or columns % size:
            raise ValueError(
                f"its input's matrix is {matrix.shape}, but must be square, of at most "
                f"{_LARGEST_BLOCK} rows, and divide its {columns} columns"
            )
        signs = np.sign(matrix[:, 0]).astype(np.float32)
        if size > 1 and size.bit_count() == 1:
            unmixed = rotate(matrix.astype(np.float32), size)
            unmixed[np.diag_indices(size)] -= signs
            if signs.all() and np.abs(unmixed).max() < 2**-20:
                if (signs < 0).any():
                    factors = np.tile(signs, columns // size) * (1 if factors is None else factors)
                return cls(factors, hadamard=size)
        return cls(factors, matrix=matrix)

    @classmethod
    def from_stored(cls, settings: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        """The inverse of `settings` and `arrays`."""
        given = dict(settings)
        if missing := [name for name in given.pop("arrays") if arrays.get(name) is None]:
            raise ValueError(f"the {missing[0]} of its input is missing")
        return cls(**given, **{name: arrays[name] for name in settings["arrays"]})

    @classmethod
    def from_bytes(cls, content: np.ndarray) -> Self:
        try:
            arrays = safetensors.numpy.load(content.tobytes())
            return cls.from_stored(json.loads(arrays["settings"].tobytes()), arrays)
        except (KeyError, RecursionError, TypeError, safetensors.SafetensorError) as error:
            raise ValueError(f"what it stores of its input is damaged: {error!r}") from error

    def to_bytes(self) -> np.ndarray:
        """A safetensors file of the arrays, and of the bytes of the settings."""
        settings = np.frombuffer(json.dumps(self.settings).encode(), np.uint8)
        content = safetensors.numpy.save(self.arrays | {"settings": settings})
        return np.frombuffer(bytearray(content), np.uint8)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: each for name in _ARRAYS if (each := getattr(self, name)) is not None}

    @property
    def settings(self) -> dict[str, Any]:
        """All but the contents of its arrays, for JSON."""
        plain = {"hadamard": self.hadamard, "format": self.format, "rule": self.rule}
        return plain | {"arrays": list(self.arrays)}

    @property
    def transforms(self) -> bool:
        """Whether the stored weight is in another basis than the input."""
        return not (self.factors is None and self.hadamard is None and self.matrix is None)

    @property
    def block(self) -> int:
        """The columns that are mixed with each other."""
        return math.lcm(self.hadamard or 1, 1 if self.matrix is None else len(self.matrix))

    def check(self, columns: int) -> None:
        if self.factors is not None and self.factors.shape != (columns,):
            raise ValueError(f"its input has {self.factors.shape} factors for {columns} columns")
        if self.matrix is not None and self.matrix.shape != (len(self.matrix) or 1,) * 2:
            raise ValueError(f"its input's matrix must be square, but is {self.matrix.shape}")
        if columns % self.block:
            raise ValueError(f"its {columns} columns are not whole blocks of {self.block}")

    def fold(self, rows: np.ndarray) -> np.ndarray:
        """The rows of a weight that needs no transform, from those of one that does."""
        if self.matrix is not None:
            rows = (rows.reshape(-1, len(self.matrix)) @ self.matrix.T).reshape(rows.shape)
        rows = rotate(rows, self.hadamard) if self.hadamard else rows
        return rows if self.factors is None else rows * self.factors
