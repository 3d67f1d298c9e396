"""The ways in which Triton and AITER can run a linear layer on bf16 activations.

Each is a list of launches: one that quantizes the activations if need be, the GEMM, and one that
adds the parts of K if it was split.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import aiter_kernels
import numpy as np
import triton_kernels
import triton_linear
import triton_peers
from aiter_kernels import BF16, CodeObject, ceil_div, untouched
from counts import check
from triton_peers import Case, Config, Tile
from workloads import Matmul, Operands

import rocq
from rocq.emulator import Launch, Memory

COMPUTE_UNITS = {"gfx942": 304, "gfx950": 256, "gfx1201": 64}
# How many of AITER's code objects and splits are profiled for a shape.
AITER_CANDIDATES = 6

# BM, BN, BK for 8-bit operands, warps and stages. BK is halved for 16 bits, and doubled for 4.
# fmt: off
CDNA_TILES = [
    (16, 32, 512, 2, 2), (16, 64, 256, 4, 2), (16, 32, 512, 4, 3), (64, 64, 256, 4, 2),
    (128, 128, 128, 4, 2), (256, 128, 128, 8, 2), (256, 256, 128, 8, 2),
    (256, 256, 128, 4, 2)]
RDNA_TILES = [
    (16, 32, 512, 2, 2), (16, 64, 256, 4, 2), (64, 64, 128, 4, 2), (128, 128, 128, 8, 2),
    (256, 128, 128, 8, 1)]
# fmt: on


@dataclasses.dataclass
class Step:
    launch: Launch
    memory: Memory | None = None

    def run(self) -> None:
        rocq.emulator.launch(*self.launch, memory=self.memory, checks=False)

    @functools.cached_property
    def timing(self) -> rocq.emulator.Timing:
        return rocq.emulator.profile(*self.launch, memory=self.memory)


@dataclasses.dataclass(frozen=True)
class Way:
    name: str
    steps: list[Step]
    result: np.ndarray


@dataclasses.dataclass(frozen=True)
class Kernel:
    name: str
    hsaco: bytes
    threads: int
    lds_bytes: int

    def step(self, grid: int | tuple[int, int], *arguments: Any) -> Step:
        given: list[Any] = [np.int32(each) if isinstance(each, int) else each for each in arguments]
        given += [None, None]
        return Step(Launch(self.hsaco, self.name, grid, self.threads, given, self.lds_bytes))


@functools.cache
def _compile(
    kernel: Any, chip: str, pointers: str, tile: Tile | None = None, **constants: Any
) -> Kernel:
    config = Config(constants, {"num_warps": 4})
    if tile:
        options = {"num_warps": tile[3], "num_stages": tile[4]}
        options |= {} if chip == "gfx1201" else {"matrix_instr_nonkdim": 16}
        sizes = dict(zip(("BM", "BN", "BK"), tile, strict=False))
        config = Config(sizes | constants, options, async_copy=chip == "gfx950")
    compiled = triton_peers.compile(Case(kernel, chip, pointers.split(), []), config, ragged=["M"])
    metadata = compiled.metadata
    threads = metadata.num_warps * metadata.warp_size
    return Kernel(metadata.name, compiled.asm["hsaco"], threads, metadata.shared)


def _is_blocked(matmul: Matmul) -> bool:
    return matmul.is_fp8 and "128" in matmul.rhs


def _fp8_type(chip: str) -> str:
    return "fp8e4b8" if chip == "gfx942" else "fp8e4nv"


def quantize(matmul: Matmul, x: np.ndarray) -> tuple[Step, list[np.ndarray]]:
    """Triton's quantization, with the parts that it writes. Its scales are row-major."""
    chip, (m, k) = matmul.chip, x.shape
    if matmul.lhs == "mxfp4":
        blocks = 256 if m % 16 == 0 else 32
        constants = {"BLOCKS": blocks, "INLINE_ASM": chip == "gfx950"}
        kernel = _compile(triton_kernels.mxfp4_quantize, chip, "u32 u8 u8", **constants)
        parts = [untouched((m, k // 2), np.uint8), untouched((m, k // 32), np.uint8)]
        return kernel.step(x.size // 32 // blocks, x, *parts), parts
    width, rows = (128, 32 if m % 16 == 0 else 8) if _is_blocked(matmul) else (k, 1)
    constants = {"ROWS": rows, "WIDTH": width, "LARGEST": 240 if chip == "gfx942" else 448}
    kernel = _compile(triton_linear.fp8_quantize, chip, f"bf16 {_fp8_type(chip)} fp32", **constants)
    parts = [untouched((m, k), np.uint8), untouched((m, k // width), np.float32)]
    return kernel.step(x.size // width // rows, x, *parts), parts


@functools.lru_cache(1)
def _quantize_steps(matmul: Matmul) -> list[Step]:
    if matmul.lhs == "bf16":
        return []
    return [quantize(matmul, untouched((matmul.m, matmul.k), BF16))[0]]


@dataclasses.dataclass(frozen=True)
class Gemm:
    """A Triton kernel for one pair of formats, with one tile."""

    kernel: Any
    pointers: str
    tile: Tile
    constants: dict[str, Any]
    pack: Callable[[Operands], list[np.ndarray]]

    def compile(self, chip: str) -> Kernel:
        pointers = f"{self.pointers} fp32 bf16"
        return _compile(self.kernel, chip, pointers, self.tile, **self.constants)

    def way(self, matmul: Matmul, split: int, inputs: list[np.ndarray]) -> Way:
        chip, m, n, k = matmul.chip, matmul.m, matmul.n, matmul.k
        grid = ceil_div(m, self.tile[0]) * n // self.tile[1], split
        y = untouched((m, n), BF16)
        parts = untouched((split, m, n), np.float32)
        steps = [self.compile(chip).step(grid, *inputs, parts, y, m, n, k)]
        if split > 1:
            block = 1024 if y.size % 1024 == 0 else 256
            adder = _compile(triton_linear.add_parts, chip, "fp32 bf16", PARTS=split, BLOCK=block)
            steps.append(adder.step(y.size // block, parts, y, y.size))
        name = f"{self.tile} {self.constants}, K in {split}"
        return Way(name, _quantize_steps(matmul) + steps, y)


def _pack_integers(bits: int, operands: Operands) -> list[np.ndarray]:
    b, shifts = operands.b, np.arange(0, 16, bits, dtype=np.uint32)
    codes = b.data[..., None] >> shifts[: 8 // bits] & 2**bits - 1
    # In each word, the codes at even k fill the low half.
    halves = (codes.reshape(len(codes), -1, len(shifts), 2) << shifts[:, None]).sum(2)
    zeros = b.scales if b.zero_points is None else b.zero_points.astype(np.float16)
    return [operands.a, halves.astype(np.uint16), b.scales.T, zeros.T]


def _pack_mxfp4(shuffle_for: int, operands: Operands) -> list[np.ndarray]:
    def scales(tensor: rocq.QTensor) -> np.ndarray:
        padded = np.pad(tensor.parts[1], [(0, -tensor.shape[0] % 256), (0, 0)])
        return triton_peers.shuffle_scales(padded, shuffle_for)

    a, b = operands.a, operands.b
    if isinstance(a, np.ndarray):
        return [a, b.data, b.scales, b.scales]
    return [a.data, b.data, scales(a), scales(b)]


def _pack_fp8(operands: Operands) -> list[np.ndarray]:
    return [operands.a.data, operands.b.data, operands.a.scales.T, operands.b.scales.T]


def _gemms(matmul: Matmul) -> Iterator[Gemm]:
    chip = matmul.chip
    is_native = matmul.lhs == "mxfp4" and chip == "gfx950"
    for bm, bn, bk, warps, stages in RDNA_TILES if chip == "gfx1201" else CDNA_TILES:
        depth = bk if matmul.is_fp8 else min(2 * bk, 512) if is_native else bk // 2
        tile = bm, bn, depth, warps, stages
        if matmul.is_fp8:
            blocked, element = _is_blocked(matmul), _fp8_type(chip)
            tile = (bm, min(bn, 128), 128, warps, stages) if blocked else tile
            pointers = f"{element} {element} fp32 fp32"
            yield Gemm(triton_linear.fp8_linear, pointers, tile, {"BLOCKED": blocked}, _pack_fp8)
        elif matmul.rhs == "mxfp4" and matmul.lhs in ("bf16", "mxfp4"):
            shuffle_for = 16 if is_native and bm >= 32 else 0
            element, pointer = ("bf16", "bf16") if matmul.lhs == "bf16" else ("e2m1", "u8")
            constants: dict[str, Any] = {"A_FORMAT": element, "SHUFFLE_FOR": shuffle_for}
            pack = functools.partial(_pack_mxfp4, shuffle_for)
            yield Gemm(triton_linear.mxfp4_linear, f"{pointer} u8 u8 u8", tile, constants, pack)
        elif matmul.lhs == "bf16":
            bits, group = 4 if "int4" in matmul.rhs else 2, int(matmul.rhs.rpartition("_g")[2])
            pack = functools.partial(_pack_integers, bits)
            # Only gfx950 rounds to bf16 in one instruction.
            constants = {
                "BITS": bits,
                "GROUP": group,
                "ROUNDING": "rtne" if chip == "gfx950" else "rtz",
            }
            for late in [False, True] if group == 128 and bm <= 64 else [False]:
                own = (bm, bn, group, warps, stages) if late else tile
                yield Gemm(
                    triton_linear.integer_linear,
                    "bf16 u32 fp16 fp16",
                    own,
                    constants | {"SCALE_LATE": late},
                    pack,
                )


def _check_quantize(matmul: Matmul, operands: Operands) -> None:
    step, parts = quantize(matmul, operands.x)
    step.run()
    theirs = rocq.QTensor.from_parts(matmul.lhs, operands.x.shape, parts)
    x = operands.x.astype(np.float32)
    error, usual = (np.linalg.norm(each.dequantize() - x) for each in (theirs, operands.a))
    if not error <= 1.1 * usual:
        raise SystemExit(f"Triton's {matmul.lhs} has {error / usual:.2f} times the usual error")


@functools.cache
def _checked_gemms(formats: Matmul) -> list[Gemm]:
    """Those that fit in LDS. Each has given the right result on a small layer."""
    matmuls = [dataclasses.replace(formats, m=m, n=256, k=2048) for m in (21, 256)]
    gemms = [
        gemm
        for gemm in _gemms(formats)
        if gemm.compile(formats.chip).lds_bytes <= triton_peers.LDS_BYTES[formats.chip]
    ]
    for matmul in matmuls if gemms else []:
        operands = matmul.operands()
        if matmul.lhs != "bf16":
            _check_quantize(matmul, operands)
        for gemm in (each for each in gemms if (each.tile[0] == 16) == (matmul.m < 256)):
            inputs = [np.ascontiguousarray(each) for each in gemm.pack(operands)]
            for split in [1, 2] if gemm.tile[0] <= 128 else [1]:
                way = gemm.way(matmul, split, inputs)
                for step in way.steps:
                    step.run()
                check(f"Triton with {way.name}", matmul, operands, way.result)
    return gemms


def triton_ways(matmul: Matmul) -> Iterator[Way]:
    """The tiles that suit M, with K whole or split so that the grid about fills the device."""
    m, n, k, units = matmul.m, matmul.n, matmul.k, COMPUTE_UNITS[matmul.chip]
    # Larger than any operand. Zeros serve, as no branch or address depends on the data.
    inputs = [untouched((max(m, n), k), BF16) for _ in range(4)]
    for gemm in _checked_gemms(dataclasses.replace(matmul, m=0, n=0, k=0)):
        bm, bn, bk, *_ = gemm.tile
        if bm < min(m // 8, 128) or (bm > 16 and m % bm):
            continue
        tiles = ceil_div(m, bm) * n // bn
        for split in [1, 2, 4, 8] if bm <= 128 else [1]:
            fills = units // 3 < tiles * split and (split == 1 or tiles * split <= 4 * units)
            if fills and k // bk % split == 0 and k // bk >= 2 * split:
                yield gemm.way(matmul, split, inputs)


def aiter_ways(matmul: Matmul, folder: Path) -> Iterator[Way]:
    """Its code objects do not quantize, so Triton does. Clearing a split result is not counted."""
    m, n, k, units = matmul.m, matmul.n, matmul.k, COMPUTE_UNITS[matmul.chip]
    if matmul.lhs != "mxfp4" and not _is_blocked(matmul):
        return
    family = "f4gemm" if matmul.lhs == "mxfp4" else "fp8gemm_blockscale"

    def effort(candidate: tuple[CodeObject, int]) -> float:
        """A workgroup's arithmetic and loads, times the rounds of workgroups."""
        code, split = candidate
        bm, bn = code["tilem"], code["tilen"]
        rounds = ceil_div(ceil_div(m, bm) * n // bn * split, units)
        return rounds * (bm * bn / 128 + bm + bn) * (k / split + 512)

    codes = CodeObject.of_family(folder, matmul.chip, family)
    candidates = [
        (code, split)
        for code, split in itertools.product(codes, (1, 2, 4, 8))
        if code["bpreshuffle"] and n % code["tilen"] == 0 and (split == 1 or code["splitk"])
    ]
    for code, split in sorted(candidates, key=effort)[:AITER_CANDIDATES]:
        call = aiter_kernels.FAMILIES[family](code, m, n, k, split, False)
        hsaco, memory = code.path.read_bytes(), Memory()
        launch = Launch(hsaco, code.row["knlname"], call.grid, call.block, call.pack(hsaco, memory))
        steps = [*_quantize_steps(matmul), Step(launch, memory)]
        yield Way(f"{code.path.stem}, K in {split}", steps, call.buffers["out"])
