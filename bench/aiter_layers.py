"""Launches of AITER's attention and mixture-of-experts code objects, with real inputs."""

import math

import ml_dtypes
import numpy as np
from aiter_kernels import BF16, FP8, Call, CodeObject, Slot, ceil_div, shuffle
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


def _sort(chosen: np.ndarray, weights: np.ndarray, block: int) -> dict[str, np.ndarray]:
    """Each expert's tokens, padded to whole blocks. An entry has the choice in its top byte."""
    tokens, choices = chosen.shape
    entries, factors, experts = [], [], []
    for expert in np.unique(chosen):
        token, choice = np.nonzero(chosen == expert)
        padding = -len(token) % block
        entries += [*(choice << 24 | token), *[choices << 24 | tokens] * padding]
        factors += [*weights[token, choice], *[0] * padding]
        experts += [expert] * ceil_div(len(token), block)
    return {
        "counts": np.array([len(entries), tokens], np.int32),
        "entries": np.array(entries, np.int32),
        "factors": np.array(factors, np.float32),
        "experts": np.array(experts, np.int32),
    }


def moe(code: CodeObject, tokens: int, width: int, inner: int, experts: int = 3) -> Call:
    """Two gated SiLU experts for each token, on FP8 with a scale for each row."""
    random = np.random.default_rng(0)
    element, buffers = FP8[code.chip], {"out": np.zeros((tokens, width), BF16)}

    def draw(name: str, *shape: int) -> np.ndarray:
        codes = random.normal(0, 32, shape).astype(element)
        scales = random.uniform(0.5, 2, shape[:-1]).astype(np.float32) / 32
        scales /= 1 if name == "x" else shape[-1] ** 0.5
        buffers[name], buffers[f"{name} scales"] = codes if name == "x" else shuffle(codes), scales
        return codes.astype(np.float64) * scales[..., None]

    x = draw("x", tokens, width)
    gate_up, down = draw("gate, up", experts, 2 * inner, width), draw("down", experts, width, inner)
    chosen = np.array([random.permutation(experts)[:2] for _ in range(tokens)])
    weights = random.uniform(0.2, 1, chosen.shape).astype(np.float32)
    buffers |= _sort(chosen, weights, code["subgum"])

    gate, up = np.split(x @ gate_up.swapaxes(1, 2), 2, axis=2)
    # A workgroup quantizes its part of the hidden values, with a scale for each token.
    parts = inner // code["subgun"]
    hidden = (gate / (1 + np.exp(-gate)) * up).reshape(experts, tokens, parts, -1)
    scales = np.abs(hidden).max(3, keepdims=True) / float(ml_dtypes.finfo(element).max)
    hidden = (hidden / scales).astype(element).astype(np.float64) * scales
    results = hidden.reshape(gate.shape) @ down.swapaxes(1, 2)
    expected = (results[chosen, np.arange(tokens)[:, None]] * weights[..., None]).sum(1)

    slots: list[Slot] = ["out", "x", "gate, up", "counts", "down", "x scales", "gate, up scales"]
    slots += ["down scales", None, "entries", "factors", "experts", width, inner, tokens, experts]
    slots += [width, width, inner, 2 * width, 2 * inner * width, inner * width]
    slots += [8 * inner, 4 * width, 4 * inner, 2, 0, parts]
    return Call(code, (parts, len(buffers["experts"]), 1), 256, slots, buffers, expected)
