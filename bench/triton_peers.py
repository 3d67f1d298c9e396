"""Compiles the Triton kernels for AMD GPUs over a sweep of configurations. No GPU is needed."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import hotloop
import numpy as np
import triton
import triton_kernels as kernels
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from workloads import PLAIN, Matmul, Operands

# BM, BN, BK, warps, stages.
Tile = tuple[int, int, int, int, int]
LDS_BYTES = {"gfx942": 64 << 10, "gfx950": 160 << 10, "gfx1100": 64 << 10, "gfx1201": 64 << 10}


@dataclasses.dataclass(frozen=True)
class Config:
    constants: dict[str, Any]
    options: dict[str, int]
    async_copy: bool = False

    def __str__(self) -> str:
        settings = self.constants | self.options | {"async_copy": self.async_copy}
        return " ".join(f"{name}={value}" for name, value in settings.items())

    def covers(self, matmul: Matmul) -> bool:
        bm, bn, bk = (self.constants[name] for name in ("BM", "BN", "BK"))
        return matmul.m % bm == matmul.n % bn == matmul.k % bk == 0 and matmul.k >= 4 * bk


@dataclasses.dataclass(frozen=True)
class Case:
    kernel: Any
    chip: str
    pointers: Sequence[str]
    configs: Sequence[Config]
    # Gives a matmul's input arrays, and the integers that follow M, N and K.
    pack: Callable[[Operands, Config], tuple[list[np.ndarray], list[int]]] | None = None


@dataclasses.dataclass(frozen=True)
class Peer:
    case: Case
    config: Config
    hsaco: bytes
    threads: int
    lds_bytes: int
    code: hotloop.Kernel

    def call(self, matmul: Matmul, operands: Operands) -> tuple[int, list[Any], np.ndarray]:
        """The workgroups, the kernel's arguments, and the result among them."""
        assert self.case.pack
        inputs, strides = self.case.pack(operands, self.config)
        y = np.zeros((matmul.m, matmul.n), PLAIN[matmul.element])
        sizes = map(np.int32, [matmul.m, matmul.n, matmul.k, *strides])
        tiles = matmul.m // self.config.constants["BM"] * matmul.n // self.config.constants["BN"]
        return tiles, [*map(np.ascontiguousarray, inputs), y, *sizes, *scratch()], y


def scratch() -> list[np.ndarray]:
    """Triton's launcher appends two pointers, which these kernels do not use."""
    return [np.zeros(4, np.uint8), np.zeros(4, np.uint8)]


def shuffle_scales(scales: np.ndarray, mfma: int) -> np.ndarray:
    """The inverse of `triton_kernels.unshuffle_scales`."""
    if not mfma:
        return scales
    groups = len(scales) // 32
    shape, order = {
        16: ((groups, 2, 16, -1, 2, 4), (0, 5, 3, 1, 4, 2)),
        32: ((groups, 32, -1, 4, 2), (0, 3, 1, 4, 2)),
    }[mfma]
    return scales.reshape(shape).transpose(np.argsort(order)).reshape(groups, -1)


def _pack_mx(operands: Operands, config: Config) -> tuple[list[np.ndarray], list[int]]:
    a, b = operands.a, operands.b
    scales = [shuffle_scales(each.scales, config.constants["SHUFFLE_FOR"]) for each in (a, b)]
    return [a.data, b.data, *scales], [a.data.shape[1], b.data.shape[1], scales[0].shape[1]]


def _pack_fp8(operands: Operands, _: Config) -> tuple[list[np.ndarray], list[int]]:
    return [operands.a.data, operands.b.data, operands.a.scales, operands.b.scales], []


def _pack_uint4(operands: Operands, _: Config) -> tuple[list[np.ndarray], list[int]]:
    b = operands.b
    # In each word, the codes at even k fill the low half.
    words = b.data.reshape(len(b.data), -1, 2, 2)
    halves = [codes[..., 0] | codes[..., 1] << 4 for codes in (words & 15, words >> 4)]
    packed = np.concatenate(halves, axis=-1).reshape(len(words), -1).view(np.uint32)
    zeros = b.zero_points.T.astype(np.float16) + 1024
    return [operands.a, packed, b.scales.T, zeros], [packed.shape[1]]


def _configs(
    tiles: Sequence[Tile], mfmas: Sequence[int], copies: Sequence[bool], **constants: Any
) -> Iterator[Config]:
    for (bm, bn, bk, warps, stages), mfma, copy in itertools.product(tiles, mfmas, copies):
        options = {"num_warps": warps, "num_stages": stages, "matrix_instr_nonkdim": mfma}
        yield Config({"BM": bm, "BN": bn, "BK": bk, **constants}, options, copy)


def _mx(element: str, tiles: Sequence[Tile]) -> Case:
    configs: list[Config] = []
    for mfma in 16, 32:
        deep = [tile for tile in tiles if tile[2] % 256 == 0]
        configs += _configs(deep, [mfma], (False, True), A_FORMAT=element, SHUFFLE_FOR=mfma)
        large = [tile for tile in tiles if tile[:2] == (256, 256)]
        configs += _configs(large, [mfma], (False, True), A_FORMAT=element, SHUFFLE_FOR=0)
    return Case(kernels.mx_gemm, "gfx950", ["u8", "u8", "u8", "u8", "bf16"], configs, _pack_mx)


def _fp8(chip: str, element: str, tiles: Sequence[Tile]) -> Case:
    configs = list(_configs(tiles, (16, 32), (False, True) if chip == "gfx950" else (False,)))
    pointers = [element, element, "fp32", "fp32", "bf16"]
    return Case(kernels.fp8_gemm, chip, pointers, configs, _pack_fp8)


def _uint4(chip: str, tiles: Sequence[Tile]) -> Case:
    decodes = tiles[0][0] == 16
    mfmas = [0] if chip.startswith("gfx1") else [16] if decodes else [16, 32]
    configs = [
        config
        for late in ((0, 1) if decodes else (0,))
        for config in _configs(tiles, mfmas, (False,), SCALE_LATE=late)
    ]
    pointers = ["fp16", "u32", "fp16", "fp16", "fp16"]
    return Case(kernels.w4a16_gemm, chip, pointers, configs, _pack_uint4)


_DECODE_TILES = [(16, 64, 128, 4, 2), (16, 128, 128, 4, 2), (16, 128, 128, 2, 2)]
_RDNA_TILES = [
    *((128, 128, 64, 8, 2), (128, 128, 64, 4, 2), (256, 128, 64, 8, 1)),
    *((256, 128, 64, 8, 2), (256, 128, 32, 8, 2), (128, 128, 32, 4, 2)),
]
# By the names of `workloads.MATMULS`. Triton cannot compile MXFP6.
# fmt: off
CASES = {
    "mxfp4": _mx("e2m1", [
        (256, 256, 256, 8, 2), (256, 256, 256, 4, 2), (128, 256, 256, 4, 2),
        (128, 128, 256, 4, 3)]),
    "mxfp8": _mx("e4m3", [
        (256, 256, 128, 8, 2), (256, 256, 256, 8, 2), (128, 256, 256, 4, 2),
        (128, 256, 256, 8, 2)]),
    "fp8-gfx950": _fp8("gfx950", "fp8e4nv", [
        (256, 256, 128, 8, 2), (256, 256, 128, 4, 2), (256, 128, 128, 8, 3)]),
    "fp8-gfx942": _fp8("gfx942", "fp8e4b8", [
        (256, 256, 128, 8, 2), (256, 256, 128, 4, 2), (256, 256, 64, 8, 2), (256, 128, 128, 8, 2)]),
    "uint4-gfx942": _uint4("gfx942", [
        (256, 256, 64, 8, 2), (256, 128, 64, 4, 2), (128, 128, 128, 4, 2), (128, 256, 64, 4, 2),
        (256, 128, 64, 8, 2)]),
    "uint4-gfx1100": _uint4("gfx1100", _RDNA_TILES),
    "uint4-gfx1201": _uint4("gfx1201", _RDNA_TILES),
    "decode-gfx942": _uint4("gfx942", _DECODE_TILES),
    "decode-gfx1201": _uint4("gfx1201", _DECODE_TILES),
}
# fmt: on
QUANTIZE = Case(
    kernels.mxfp4_quantize,
    "gfx950",
    ["u32", "u8", "u8"],
    [
        Config({"BLOCKS": blocks, "INLINE_ASM": assembly}, {"num_warps": 4})
        for assembly in (False, True)
        for blocks in (64, 256, 512)
    ],
)


def compile(case: Case, config: Config, cached: bool = True, ragged: Sequence[str] = ()) -> Any:
    """With the hints that Triton's JIT derives for aligned tensors under 2 GiB.

    The integers named in `ragged` need not be multiples of 16.
    """
    names = [name for name in case.kernel.arg_names if name not in config.constants]
    types = [f"*{element}" for element in case.pointers]
    types += ["i32"] * (len(names) - len(types))
    signature = dict(zip(names, types, strict=True)) | dict.fromkeys(config.constants, "constexpr")
    aligned, small = ["tt.divisibility", 16], ["tt.pointer_range", 32]
    hints = {(i,): [aligned] if type == "i32" else [aligned, small] for i, type in enumerate(types)}
    hints = {at: hint for at, hint in hints.items() if names[at[0]] not in ragged}
    target = GPUTarget("hip", case.chip, 32 if case.chip.startswith("gfx1") else 64)
    with triton.knobs.compilation.scope(), triton.knobs.amd.scope():
        triton.knobs.compilation.always_compile = not cached
        triton.knobs.amd.use_async_copy = config.async_copy
        source = ASTSource(case.kernel, signature, config.constants, hints)
        return triton.compile(source, target, config.options)


def sweep(case: Case, matmul: Matmul | None = None) -> Iterator[Peer]:
    """Each configuration that Triton compiles, that fits in LDS, and that can do `matmul`."""
    for config in case.configs:
        if matmul and not config.covers(matmul):
            continue
        try:
            compiled = compile(case, config)
        except RuntimeError:  # One of its passes refused the configuration.
            continue
        hsaco, metadata = compiled.asm["hsaco"], compiled.metadata
        if metadata.shared <= LDS_BYTES[case.chip]:
            threads = metadata.num_warps * metadata.warp_size
            yield Peer(
                case, config, hsaco, threads, metadata.shared, hotloop.measure_bytes(hsaco)[0]
            )


def tightest(case: Case) -> Peer:
    """No spills if possible, and then the fewest other instructions for its work."""

    def rank(peer: Peer) -> tuple[bool, float]:
        work = peer.code.flops or peer.config.constants["BLOCKS"]
        return peer.code.spills > 0, peer.code.others / work

    return min(sweep(case), key=rank)
