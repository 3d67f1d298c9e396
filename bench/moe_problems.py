"""Mixture-of-experts blocks with uneven routing, for rocq and for its peers."""

import dataclasses
import functools
from typing import Any

import numpy as np
from aiter_kernels import BF16, untouched

import rocq
from rocq._rocq import numerics
from rocq.tensor import part_dtypes

# By the weights' format, that of the activations.
ACTIVATIONS = {"fp8": "fp8", "fp8_block128": "fp8_g128", "mxfp4": "mxfp4"}


@dataclasses.dataclass(frozen=True)
class Block:
    chip: str
    format: str
    tokens: int
    # These two count a shared expert, which is the last.
    experts: int
    top_k: int
    width: int
    inner: int
    has_shared: bool = False
    is_gpt_oss: bool = False
    # If not, all operands are zeros that take no memory.
    is_real: bool = False

    def spell(self, format: str) -> str:
        """With the FP8 that the chip has."""
        parsed = numerics.Format(format)
        if self.chip != "gfx942" or parsed.element != "e4m3":
            return format
        block = f"{parsed.block_rows}x{parsed.block_columns or '?'}"
        return f"<e4m3fnuz, scale = f32, block = {block}>"

    @property
    def activations(self) -> str:
        return self.spell("mxfp8_e4m3" if self.is_gpt_oss else ACTIVATIONS[self.format])

    def _tensor(self, format: str, *shape: int) -> rocq.QTensor:
        if self.is_real:
            random = np.random.default_rng(shape)
            sizes = random.uniform(0.5, 2, (*shape[:-1], 1)) / shape[-1] ** (0.5 * (len(shape) - 2))
            return rocq.quantize((random.standard_normal(shape) * sizes).astype(np.float32), format)
        parsed, (*outer, rows, columns) = numerics.Format(format), shape
        shapes = [(*outer, rows, columns * parsed.bits // 8)]
        shapes.append((*outer, parsed.scale_rows(rows), parsed.scale_columns(columns)))
        return rocq.QTensor.from_parts(
            format, shape, [*map(untouched, shapes, part_dtypes(format, False))]
        )

    @functools.cached_property
    def x(self) -> rocq.QTensor:
        return self._tensor(self.activations, self.tokens, self.width)

    @functools.cached_property
    def matrices(self) -> tuple[rocq.QTensor, rocq.QTensor]:
        format = self.spell(self.format)
        return (
            self._tensor(format, self.experts, 2 * self.inner, self.width),
            self._tensor(format, self.experts, self.width, self.inner),
        )

    @functools.cached_property
    def choices(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the experts. Popularity is log-normal, with a sigma of 0.5."""
        random = np.random.default_rng(0)
        routed, top_k = self.experts - self.has_shared, self.top_k - self.has_shared
        scores = random.normal(0, 0.5, routed) + random.gumbel(size=(self.tokens, routed))
        shared = np.full((self.tokens, int(self.has_shared)), routed)
        experts = np.hstack([np.argsort(-scores)[:, :top_k], shared]).astype(np.int32)
        return random.uniform(0.2, 1, experts.shape).astype(np.float32), experts

    @property
    def chosen_bytes(self) -> int:
        total = sum(part.nbytes for matrix in self.matrices for part in matrix.parts)
        return total // self.experts * len(np.unique(self.choices[1]))

    def arguments(self) -> dict[str, Any]:
        """Those of `rocq.moe`."""
        shape = self.tokens, self.width
        x = self.x.dequantize().astype(BF16) if self.is_real else untouched(shape, BF16)
        names = "x", "gate_up", "down", "weights", "experts"
        given: dict[str, Any] = dict(zip(names, [x, *self.matrices, *self.choices], strict=True))
        if self.is_gpt_oss:
            given |= {"activation": "swigluoai", "interleaved": True}
            for name, matrix in zip(["gate_up_bias", "down_bias"], self.matrices, strict=True):
                given[name] = np.zeros(matrix.shape[:2], BF16)
        return given | {"activations": self.activations, "target": self.chip}

    def expected(self, hidden_columns: int | None = None) -> np.ndarray:
        """With SiLU. The hidden values are quantized, if asked, in parts of so many columns."""
        x, gate_up, down = (
            each.dequantize().astype(np.float64) for each in (self.x, *self.matrices)
        )
        gate, up = np.split(x @ gate_up.swapaxes(1, 2), 2, axis=2)
        hidden = gate / (1 + np.exp(-gate)) * up
        if hidden_columns:
            parts = hidden.astype(np.float32).reshape(-1, hidden_columns)
            hidden = rocq.quantize(parts, self.activations).dequantize().reshape(gate.shape)
        weights, experts = self.choices
        rows = (hidden @ down.swapaxes(1, 2))[experts, np.arange(self.tokens)[:, None]]
        return np.asarray((rows * weights[..., None]).sum(1))
