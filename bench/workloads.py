"""The matmuls that the benchmarks measure, with operands and their exact results."""

import dataclasses
from typing import Any

import ml_dtypes
import numpy as np

import rocq
from rocq._rocq import numerics
from rocq.tensor import part_layouts

PLAIN = {"f16": np.dtype(np.float16), "bf16": np.dtype(ml_dtypes.bfloat16)}
# Rows repeat with this period, which keeps large operands cheap. No tile's side divides it.
PERIOD = 509
# Rows that share a scale cannot be repeated one by one.
_SCALES_SPAN_ROWS = ("fp8_tensor", "fp8_block128")


def _type(rows: int | str, columns: int, format: str) -> str:
    if format in PLAIN:
        return f"tensor<{rows}x{columns}x{format}>"
    return f"!rocq.tensor<{rows}x{columns}, {format}>"


def _values(tensor: Any) -> np.ndarray:
    return (tensor.dequantize() if isinstance(tensor, rocq.QTensor) else tensor).astype(np.float64)


def _repeat(tensor: Any, rows: int) -> Any:
    if rows == tensor.shape[0]:
        return tensor
    which = np.arange(rows) % tensor.shape[0]
    if isinstance(tensor, np.ndarray):
        return tensor[which]

    def repeat(part: np.ndarray) -> np.ndarray:
        share = -(-tensor.shape[0] // len(part))
        return part[which[::share] // share]

    parts = [repeat(part) if part.ndim == 2 else part for part in tensor.parts]
    return rocq.QTensor.from_parts(tensor.format, (rows, tensor.shape[1]), parts, tensor.sparse)


@dataclasses.dataclass(frozen=True)
class Operands:
    # The activations before and after they are quantized, and the weights.
    x: np.ndarray
    a: Any
    b: Any
    exact: np.ndarray

    def error(self, y: np.ndarray, partial: bool = False) -> float:
        """As a share of the largest result. With `partial`, of the rows and columns written."""
        written = y.view(f"u{y.itemsize}") != 0 if partial else np.ones((1, 1), bool)
        rows, columns = (
            np.flatnonzero(np.broadcast_to(written.any(1 - axis), y.shape[axis])) for axis in (0, 1)
        )
        if not rows.size:
            return np.inf
        expected = self.exact[np.ix_(rows % self.exact.shape[0], columns % self.exact.shape[1])]
        difference = y[np.ix_(rows, columns)].astype(np.float64) - expected
        return float(np.abs(difference).max() / (np.abs(expected).max() or 1))


@dataclasses.dataclass(frozen=True)
class Matmul:
    chip: str
    lhs: str
    rhs: str
    m: int = 8192
    n: int = 8192
    k: int = 8192
    sparse: bool = False

    def __str__(self) -> str:
        return f"{self.chip} {self.lhs} x {self.rhs}{' 2:4' * self.sparse}"

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    @property
    def element(self) -> str:
        """Of the result, and of the activations before they are quantized."""
        return self.lhs if self.lhs in PLAIN else "bf16"

    @property
    def is_fp8(self) -> bool:
        return self.lhs.startswith(("fp8", "<e4m3"))

    @property
    def tolerance(self) -> float:
        """Of `Operands.error`: the result is rounded to 16 bits, and some weights to f16."""
        return 2.0**-7

    def source(self, quantizes: bool = True, dynamic_m: bool = False, tiling: str = "") -> str:
        """Takes `x` and `b` of the operands, or `a` and `b` if it does not quantize."""
        m = "?" if dynamic_m else self.m
        a, y = _type(m, self.k, self.lhs), _type(m, self.n, self.element)
        b = _type(self.n, self.k, self.rhs + ", 2:4" * self.sparse)
        argument, first, pin = f"%a: {a}", "", tiling and f"{{tiling = {tiling}}} "
        if quantizes and self.lhs not in PLAIN:
            x = _type(m, self.k, self.element)
            argument, first = f"%x: {x}", f"%a = rocq.quantize %x : {x} -> {a}"
        return f"""func.func @linear({argument}, %b: {b} {{rocq.weight}}) -> {y} {{
          {first}
          %y = rocq.matmul %a, %b {pin}: {a}, {b} -> {y}
          return %y : {y}
        }}"""

    def zeros(self) -> list[Any]:
        """The arguments of `source`, all zeros."""
        plain = PLAIN.get(self.rhs, np.dtype(np.float32))
        # As many rows as share a scale.
        b: Any = np.zeros((min(self.n, 128), self.k), plain)
        if self.rhs not in PLAIN:
            parts = part_layouts(numerics.Format(self.rhs), b.shape, False).values()
            b = rocq.QTensor.from_parts(self.rhs, b.shape, [np.zeros(*part) for part in parts])
        b = rocq.sparsify(b) if self.sparse else b
        return [np.zeros((self.m, self.k), PLAIN[self.element]), _repeat(b, self.n)]

    def operands(self) -> Operands:
        random = np.random.default_rng(0)

        def draw(rows: int, format: str, dtype: np.dtype) -> np.ndarray:
            shape = rows if format in _SCALES_SPAN_ROWS else min(rows, PERIOD), self.k
            # Scales then differ from block to block.
            spread = np.repeat(2 ** random.uniform(-2, 2, (shape[0], -(-self.k // 32))), 32, 1)
            return (random.normal(size=shape) * spread[:, : self.k]).astype(dtype)

        x = draw(self.m, self.lhs, PLAIN[self.element])
        a = x if self.lhs in PLAIN else rocq.quantize(x, self.lhs)
        b: Any = draw(self.n, self.rhs, PLAIN.get(self.rhs, np.dtype(np.float32)))
        b = b if self.rhs in PLAIN else rocq.quantize(b, self.rhs)
        b = rocq.sparsify(b) if self.sparse else b
        exact = _values(a) @ _values(b).T
        return Operands(_repeat(x, self.m), _repeat(a, self.m), _repeat(b, self.n), exact)


# The rows of docs/performance.md.
MATMULS = {
    "mxfp4": Matmul("gfx950", "mxfp4", "mxfp4"),
    "mxfp6": Matmul("gfx950", "mxfp6_e2m3", "mxfp4"),
    "mxfp8": Matmul("gfx950", "mxfp8_e4m3", "mxfp4"),
    "fp8-gfx950": Matmul("gfx950", "fp8", "fp8"),
    "fp8-gfx942": Matmul("gfx942", "fp8_fnuz", "fp8_fnuz"),
    "uint4-gfx942": Matmul("gfx942", "f16", "uint4_g128"),
    "uint4-gfx1100": Matmul("gfx1100", "f16", "uint4_g128"),
    "uint4-gfx1201": Matmul("gfx1201", "f16", "uint4_g128"),
    "q2-gfx1201": Matmul("gfx1201", "f16", "q2_0_g128"),
    "decode-gfx942": Matmul("gfx942", "f16", "uint4_g128", m=16),
    "decode-gfx1201": Matmul("gfx1201", "f16", "uint4_g128", m=16),
}

# N and K of each model's linear layers. Of a mixture of experts, one expert's.
LAYERS = {
    "Llama-3.1-8B": {
        "qkv": (6144, 4096),
        "o": (4096, 4096),
        "gate, up": (28672, 4096),
        "down": (4096, 14336),
    },
    "Qwen3-30B-A3B": {
        "qkv": (5120, 2048),
        "o": (2048, 4096),
        "gate, up": (1536, 2048),
        "down": (2048, 768),
    },
    "gpt-oss": {
        "qkv": (5120, 2880),
        "o": (2880, 4096),
        "gate, up": (5760, 2880),
        "down": (2880, 2880),
    },
}
