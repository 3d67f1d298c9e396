"""The ways in which Triton and AITER can run attention."""

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import aiter_layers
import numpy as np
import triton_attention
import triton_peers
from aiter_kernels import BF16, CodeObject
from attention_problems import HEAD, Decode, Prefill
from llama_peers import COMPUTE_UNITS, Kernel, Step, Way
from triton_peers import Case, Config

from rocq.emulator import Launch, Memory

Problem = Prefill | Decode
# Makes a way for any problem of the same kind, so that a small one can check it.
Method = Callable[[Any], Way]


def _compile(problem: Problem, kernel: Any, pointers: str, config: Config) -> Kernel | None:
    fp8 = "fp8e4b8" if problem.chip == "gfx942" else "fp8e4nv"
    types = pointers.replace("cache", fp8 if problem.element == "fp8" else "bf16").split()
    try:
        compiled = triton_peers.compile(Case(kernel, problem.chip, types, []), config)
    except RuntimeError:  # One of its passes refused the configuration.
        return None
    metadata = compiled.metadata
    if metadata.shared > triton_peers.LDS_BYTES[problem.chip]:
        return None
    threads = metadata.num_warps * metadata.warp_size
    return Kernel(metadata.name, compiled.asm["hsaco"], threads, metadata.shared)


def _prefill(kernel: Kernel, config: Config, problem: Prefill) -> Way:
    out = np.zeros(problem.operands[0].shape, BF16)
    grid = problem.tokens // config.constants["BM"] * problem.heads
    return Way(str(config), [kernel.step(grid, *problem.operands, out, problem.tokens)], out)


def _decode(kernel: Kernel, config: Config, splits: int, problem: Decode) -> Way:
    q, k, v, table, *_ = problem.operands
    splits = min(splits, problem.tokens // config.constants["BN"])
    merging = Config({"SPLITS": splits}, {"num_warps": 1})
    merge = _compile(problem, triton_attention.merge, "fp32 fp32 bf16", merging)
    assert merge
    out, rows = np.zeros_like(q), problem.batch * problem.heads
    parts, lse = np.zeros((rows, splits, HEAD), np.float32), np.zeros((rows, splits), np.float32)
    grid = problem.batch * problem.kv_heads, splits
    steps = [
        kernel.step(grid, q, k, v, table, parts, lse, problem.tokens),
        merge.step(rows, parts, lse, out),
    ]
    return Way(f"{config}, {splits} splits", steps, out)


def triton_methods(problem: Problem) -> Iterator[Method]:
    heads = {"HEADS": problem.heads, "KV_HEADS": problem.kv_heads}
    is_cdna, copies = problem.chip != "gfx1201", problem.chip == "gfx950"
    if isinstance(problem, Prefill):
        tiles = (
            [(256, 64, 8), (128, 64, 4), (128, 32, 4)] if is_cdna else [(128, 32, 8), (64, 32, 4)]
        )
        for (bm, bn, warps), stages in itertools.product(tiles, [1, 2]):
            constants = heads | {"CAUSAL": problem.is_causal, "BM": bm, "BN": bn}
            options = {"num_warps": warps, "num_stages": stages, "waves_per_eu": 2 * is_cdna}
            config = Config(constants, options, copies)
            pointers = "cache cache cache bf16"
            if kernel := _compile(problem, triton_attention.prefill, pointers, config):
                yield functools.partial(_prefill, kernel, config)
        return
    for (bn, warps), waves in itertools.product([(32, 1), (64, 4), (128, 4)], [4, 8]):
        config = Config(heads | {"BN": bn}, {"num_warps": warps, "num_stages": 2}, copies)
        wanted = COMPUTE_UNITS[problem.chip] * waves // (warps * problem.batch * problem.kv_heads)
        pointers = "bf16 cache cache i32 fp32 fp32"
        if kernel := _compile(problem, triton_attention.decode, pointers, config):
            yield functools.partial(_decode, kernel, config, 1 << max(wanted - 1, 0).bit_length())


def find_aiter(folder: Path, problem: Problem) -> CodeObject | None:
    """Its bf16 prefill rounds to nearest even, as rocq does."""
    if problem.chip == "gfx1201":
        return None
    if isinstance(problem, Decode):
        family, kind = (
            "pa",
            "pertokenFp8_gqa8_2tg" if problem.element == "fp8" else "noquant_gqa8_1tg",
        )
        name = f"pa_bf16_{kind}_4w"
    else:
        family, name = "fmha_v3_fwd", f"fwd_hd128_{problem.element}{'_causal' * problem.is_causal}"
        name += "_rtne" * ((problem.chip, problem.element) == ("gfx942", "bf16"))
    codes = CodeObject.of_family(folder, problem.chip, family)
    return next(code for code in codes if code.path.stem == name)


def aiter_way(code: CodeObject, problem: Problem) -> Way:
    if isinstance(problem, Decode):
        call = aiter_layers.paged_attention(code, problem)
    else:
        call = aiter_layers.attention(code, problem)
    hsaco, memory = code.path.read_bytes(), Memory()
    launch = Launch(hsaco, code.row["knlname"], call.grid, call.block, call.pack(hsaco, memory))
    return Way(code.path.stem, [Step(launch, memory)], call.buffers["out"])
