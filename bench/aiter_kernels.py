"""Launches of the GEMM code objects that AITER (ROCm/aiter) ships, as its host code makes them."""

import csv
import dataclasses
import math
import mmap
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

import rocq
from rocq.emulator import Counters, Timing

BF16 = np.dtype(ml_dtypes.bfloat16)
FP8 = {"gfx942": np.dtype(ml_dtypes.float8_e4m3fnuz), "gfx950": np.dtype(ml_dtypes.float8_e4m3fn)}
# Linux's flag for memory that is not counted until it is touched.
MAP_NORESERVE = 0x4000
# Each argument has a slot of this many bytes.
SLOT = 16

Slot = str | int | float | None


@dataclasses.dataclass(frozen=True)
class CodeObject:
    path: Path
    chip: str
    family: str
    # Its row in AITER's table of the family, with the columns' names in lower case and no "_".
    row: dict[str, str]

    @classmethod
    def of_family(cls, folder: Path, chip: str, family: str) -> list["CodeObject"]:
        found = []
        for table in sorted(Path(folder, "hsa", chip, family).rglob("*.csv")):
            # Some families have another build for the MI308 beside that for the MI300.
            place = table.parent / "MI300" if (table.parent / "MI300").is_dir() else table.parent
            for row in csv.DictReader(table.read_text().splitlines()):
                columns = {key.lower().replace("_", ""): value for key, value in row.items()}
                found.append(cls(place / row["co_name"], chip, family, columns))
        return found

    @classmethod
    def find(cls, folder: Path, name: str) -> "CodeObject":
        """From a path within the checkout, such as "hsa/gfx950/f4gemm/NAME.co"."""
        _, chip, family, *_ = Path(name).parts
        for code in cls.of_family(folder, chip, family):
            if code.path == Path(folder, name):
                return code
        raise FileNotFoundError(f"no table of the AITER checkout in {folder} lists {name}")

    def __getitem__(self, column: str) -> int:
        return int(self.row[column])


@dataclasses.dataclass(frozen=True)
class Call:
    code: CodeObject
    grid: tuple[int, int, int]
    block: int
    # The arguments in order. A string is the address of that buffer, and None is unused.
    slots: Sequence[Slot]
    buffers: dict[str, np.ndarray]
    # What the first rows of the buffer "out" should hold, if the inputs are real.
    expected: np.ndarray | None = None

    def pack(self, hsaco: bytes, memory: rocq.emulator.Memory) -> bytes:
        def encode(slot: Slot) -> bytes:
            if isinstance(slot, str):
                return memory.map(self.buffers[slot], slot).tobytes()
            return struct.pack("<f" if isinstance(slot, float) else "<I", slot or 0)

        packed = b"".join(encode(slot).ljust(SLOT, b"\0") for slot in self.slots)
        # Older kernels of a family lack its last arguments.
        last = rocq.emulator.parameters(hsaco, self.code.row["knlname"])[-1]
        return packed[: last.offset + last.size]

    def launch(self, **options: Any) -> Counters:
        """Takes the options of `rocq.emulator.launch`."""
        return self._call(rocq.emulator.launch, options)

    def profile(self, **options: Any) -> Timing:
        """Takes the options of `rocq.emulator.profile`."""
        return self._call(rocq.emulator.profile, options)

    def _call(self, function: Callable[..., Any], options: dict[str, Any]) -> Any:
        hsaco, memory = self.code.path.read_bytes(), rocq.emulator.Memory()
        kernel, args = self.code.row["knlname"], self.pack(hsaco, memory)
        return function(hsaco, kernel, self.grid, self.block, args, memory=memory, **options)

    def error(self) -> float:
        """After a launch, as a share of the largest result."""
        assert self.expected is not None
        out = self.buffers["out"][: len(self.expected)].astype(np.float64)
        return float(np.abs(out - self.expected).max() / np.abs(self.expected).max())


def untouched(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """Zeros that take memory only where they are written."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | MAP_NORESERVE)
    return np.frombuffer(pages, dtype).reshape(shape)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def shuffle(weights: np.ndarray) -> np.ndarray:
    """AITER's order for weights: 16 bytes of each of 16 rows lie together."""
    tiles = weights.reshape(
        -1, 16, weights.shape[-1] * weights.itemsize // 16, 16 // weights.itemsize
    )
    return np.ascontiguousarray(tiles.swapaxes(1, 2)).reshape(weights.shape)


def shuffle_scales(scales: np.ndarray) -> np.ndarray:
    """A word holds a lane's scales for two matrix tiles along the rows and two along K."""
    rows, blocks = scales.shape
    tiles = scales.reshape(rows // 32, 2, 16, blocks // 8, 2, 4)
    return tiles.transpose(0, 3, 5, 2, 4, 1).reshape(scales.shape)


def _tiles(code: CodeObject, m: int, n: int) -> tuple[int, int]:
    return ceil_div(n, code["tilen"]), ceil_div(m, code["tilem"])


def _mxfp4(code: CodeObject, m: int, n: int, k: int, split: int, real: bool) -> Call:
    blocks = ceil_div(k, 256) * 8
    buffers = {"out": untouched((ceil_div(m, 32) * 32, n), BF16)}
    random, values = np.random.default_rng(0), []
    for name, rows in ("a", m), ("b", n):
        codes = buffers[name] = untouched((rows, k // 2), np.uint8)
        scales = untouched((ceil_div(rows, 256) * 256, blocks), np.uint8)
        buffers[f"{name} scales"] = scales
        if real:
            nibbles = random.integers(16, size=(rows, k), dtype=np.uint8)
            scales[:] = random.integers(125, 130, scales.shape)
            factors = np.repeat(2.0 ** (scales[:rows].astype(int) - 127), 32, 1)[:, :k]
            values.append(nibbles.view(ml_dtypes.float4_e2m1fn).astype(np.float64) * factors)
            codes[:] = nibbles[:, ::2] | nibbles[:, 1::2] << 4
            scales[:] = shuffle_scales(scales)
    if real and code["bpreshuffle"]:
        buffers["b"] = shuffle(buffers["b"])
    slots: list[Slot] = ["out", None, "a", "b", 1.0, 0.0, None, None, n, None, k, None, k, None]
    slots += [m, n, k, "a scales", "b scales", blocks, None, blocks, None, split.bit_length() - 1]
    grid = *_tiles(code, m, n), ceil_div(k, ceil_div(k // split, 256) * 256)
    return Call(code, grid, 256, slots, buffers, values[0] @ values[1].T if real else None)


def _eight_bits(code: CodeObject, m: int, n: int, k: int, split: int, real: bool) -> Call:
    """INT8 with a scale for each row, or FP8 with one for each 1x128 of A and 128x128 of B."""
    is_fp8 = code.family == "fp8gemm_blockscale"
    element = FP8[code.chip] if is_fp8 else np.dtype(np.int8)
    rows_per_scale, blocks = (128, k // 128) if is_fp8 else (1, 1)
    buffers = {
        "out": untouched((m, n), BF16),
        "a": untouched((m, k), element),
        "b": untouched((n, k), element),
        "a scales": untouched((blocks, m), np.float32),
        "b scales": untouched((n // rows_per_scale, blocks), np.float32),
        "bias": untouched((n,), np.float32),
    }
    expected = None
    if real:
        random = np.random.default_rng(0)
        for name in "ab":
            buffers[name][:] = random.uniform(-127, 127, buffers[name].shape).astype(element)
            buffers[f"{name} scales"][:] = random.uniform(0.5, 2, buffers[f"{name} scales"].shape)
        a_scales = buffers["a scales"].T.repeat(k // blocks, 1)
        b_scales = buffers["b scales"].repeat(rows_per_scale, 0).repeat(k // blocks, 1)
        a, b = (buffers[name].astype(np.float64) for name in "ab")
        expected = (a * a_scales) @ (b * b_scales).T
        buffers["b"] = shuffle(buffers["b"])
    slots: list[Slot] = [*buffers, m, n, k, k, k, 2 * n, split]
    slots += [m, n // 128, blocks] if is_fp8 else [None] * 3
    columns, rows = _tiles(code, m, n)
    return Call(code, (columns * split, rows, 1), 256, slots, buffers, expected)


def _bf16(code: CodeObject, m: int, n: int, k: int, split: int, real: bool) -> Call:
    buffers = {
        "out": untouched((m, n), BF16),
        "a": untouched((m, k), BF16),
        "b": untouched((n, k), BF16),
        # The workgroups that share a tile wait for the first of them to clear it.
        "semaphores": untouched((1024,), np.uint32),
    }
    expected = None
    if real:
        random = np.random.default_rng(0)
        for name in "ab":
            buffers[name][:] = random.normal(size=buffers[name].shape).astype(BF16)
        expected = buffers["a"].astype(np.float64) @ buffers["b"].astype(np.float64).T
        if code["bpreshuffle"]:
            buffers["b"] = shuffle(buffers["b"])
    slots: list[Slot] = ["out", None, "a", "b", 1.0, 0.0, 2 * n, None, 2 * n, None]
    slots += [2 * k, None, 2 * k, None, m, n, k, split, 1, None, 0, "semaphores"]
    return Call(code, (*_tiles(code, m, n), split), 256, slots, buffers, expected)


FAMILIES: dict[str, Callable[[CodeObject, int, int, int, int, bool], Call]] = {
    "f4gemm": _mxfp4,
    "fp8gemm_blockscale": _eight_bits,
    "i8gemm": _eight_bits,
    "bf16gemm": _bf16,
}


def gemm(
    folder: Path, name: str, m: int, n: int, k: int, split: int = 1, real: bool = False
) -> Call:
    """The launch of code object `name` with K in `split` parts. Unless `real`, on zeros."""
    code = CodeObject.find(folder, name)
    return FAMILIES[code.family](code, m, n, k, split, real)
