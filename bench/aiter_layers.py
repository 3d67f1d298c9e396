"""Launches of AITER's attention code objects, with real inputs."""

import math

import numpy as np
from aiter_kernels import BF16, Call, CodeObject, Slot, ceil_div
from attention_problems import HEAD, Decode, Prefill


def attention(code: CodeObject, problem: Prefill) -> Call:
    q, k, v = problem.operands
    out, (tokens, heads, _) = np.zeros(q.shape, BF16), q.shape

    def strides(array: np.ndarray) -> list[Slot]:
        """Of a token, a head and a sequence."""
        return [*array.strides[:2], array.nbytes]

    tile, order = code["tsqo"], 3 if problem.is_causal and heads % 8 else 5
    slots: list[Slot] = ["out", "q", "k", "v", None, HEAD**-0.5, tokens, q.strides[0]]
    slots += [tile * q.strides[0], *strides(q)[1:], heads // problem.kv_heads, *strides(k)]
    slots += [order, 0, tokens, HEAD, HEAD, heads, *strides(v), *strides(out), *[None] * 5]
    slots += ["scale" if problem.element == "fp8" else None] * 3 + [None] * 6
    buffers = {"out": out, "q": q, "k": k, "v": v, "scale": np.ones(1, np.float32)}
    # Under a causal mask, a workgroup takes a tile from each end.
    return Call(code, (ceil_div(tokens, tile << problem.is_causal), heads, 1), 512, slots, buffers)


def paged_attention(code: CodeObject, problem: Decode) -> Call:
    """The caches are shuffled as it wants them, and FP8 has a scale for each token."""
    q, k, v, table, _, lengths = problem.operands
    pages, page, heads, _ = k.shape
    run = 16 // k.itemsize
    k = np.ascontiguousarray(k.reshape(pages, page, heads, -1, run).transpose(0, 2, 3, 1, 4))
    v = np.ascontiguousarray(v.reshape(pages, -1, run, heads, HEAD).transpose(0, 3, 1, 4, 2))
    buffers = {"out": np.zeros_like(q), "q": q, "k": k, "v": v, "table": table, "lengths": lengths}
    buffers |= {f"{name} scales": np.ones((pages, heads, page), np.float32) for name in "kv"}
    slots: list[Slot] = [*buffers, math.log2(math.e) * HEAD**-0.5, table.shape[1], heads]
    slots += [q.strides[0], *k.strides[:2], 0, problem.heads // heads, None]
    return Call(code, (heads, problem.batch, 1), 256, slots, buffers)
