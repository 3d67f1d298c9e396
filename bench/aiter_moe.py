"""Launches of AITER's `fmoe` code objects, which do both products of a block of SiLU experts."""

import re
from pathlib import Path

import numpy as np
from aiter_kernels import BF16, Call, CodeObject, Slot, ceil_div, shuffle, shuffle_scales, untouched
from moe_problems import Block

_KINDS = {"fp8": "pertokenFp8", "fp8_block128": "blockscaleFp8", "mxfp4": "pertokenMXfp4"}
_COMPUTE_UNITS = {"gfx942": 304, "gfx950": 256}


def find(folder: Path, block: Block) -> list[CodeObject]:
    """Those that take quantized rows, sorted beforehand, and the block's sizes."""
    if block.is_gpt_oss or block.chip not in _COMPUTE_UNITS:
        return []
    name = rf"fmoe_bf16_{_KINDS[block.format]}_g1u1_vs_silu_(\dtg_)?(ps_|pf2_)?\d+x\d+"
    return [
        code
        for code in CodeObject.of_family(folder, block.chip, "fmoe")
        if re.fullmatch(name, code.path.stem) and block.inner % code["subgun"] == 0
    ]


def _sort(weights: np.ndarray, chosen: np.ndarray, rows: int) -> dict[str, np.ndarray]:
    """Each expert's tokens, padded to whole tiles. An entry has the choice in its top byte."""
    tokens, choices = chosen.shape
    entries, factors, experts = [], [], []
    for expert in np.unique(chosen):
        token, choice = np.nonzero(chosen == expert)
        padding = -len(token) % rows
        entries += [*(choice << 24 | token), *[choices << 24 | tokens] * padding]
        factors += [*weights[token, choice], *[0] * padding]
        experts += [expert] * ceil_div(len(token), rows)
    # Some kernels read past their tile.
    spare = 0, 256
    return {
        "counts": np.array([len(entries), tokens], np.int32),
        "entries": np.pad(np.array(entries, np.int32), spare, constant_values=tokens),
        "factors": np.pad(np.array(factors, np.float32), spare),
        "experts": np.array(experts, np.int32),
    }


def call(code: CodeObject, block: Block) -> Call:
    buffers = _sort(*block.choices, code["subgum"])
    buffers["out"] = untouched((block.tokens, block.width), BF16)
    for name, matrix in zip(["gate, up", "down"], block.matrices, strict=True):
        codes, scales = matrix.parts
        if block.is_real and block.format == "mxfp4":
            scales = shuffle_scales(scales.reshape(-1, scales.shape[-1])).reshape(scales.shape)
        buffers[name], buffers[f"{name} scales"] = (
            shuffle(codes) if block.is_real else codes,
            scales,
        )
    buffers["x"], scales = block.x.parts
    if block.format == "mxfp4":
        scales = shuffle_scales(scales[np.minimum(buffers["entries"] & 0xFFFFFF, block.tokens - 1)])
    buffers["x scales"] = np.ascontiguousarray(scales if block.format == "mxfp4" else scales.T)

    parts = block.inner // code["subgun"]
    resident = code["ps"] * code["tgnumpercu"] * _COMPUTE_UNITS[block.chip]
    slots: list[Slot] = ["out", "x", "gate, up", "counts", "down", "x scales", "gate, up scales"]
    slots += ["down scales", None, "entries", "factors", "experts"]
    slots += [block.width, block.inner, block.tokens, block.experts]
    slots += [buffers[name].strides[-2] for name in ("x", "gate, up", "down", "out")]
    per_expert = "gate, up", "down", "gate, up scales", "down scales"
    slots += [buffers[name].nbytes // block.experts for name in per_expert]
    slots += [4 * block.inner, block.top_k, resident // parts * parts, parts, None, None]
    grid = (resident, 1, 1) if resident else (parts, len(buffers["experts"]), 1)
    # A workgroup quantizes its own part of the hidden values.
    expected = block.expected(code["subgun"]) if block.is_real else None
    return Call(code, grid, 256, slots, buffers, expected)
