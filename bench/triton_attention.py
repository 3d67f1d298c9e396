# mypy: allow-untyped-defs, allow-incomplete-defs
"""Plain Triton attention to compare rocq with. Heads have 128 columns, and tiles are whole."""

import triton
import triton.language as tl

HEAD = tl.constexpr(128)
PAGE = tl.constexpr(16)
# 1 / sqrt(128), in units of ln 2.
SCALE = tl.constexpr(0.12751743)


@triton.jit
def attend(scores, values, peak, total, sums):
    highest = tl.maximum(peak, tl.max(scores, 1) * SCALE)
    weights, decay = tl.exp2(scores * SCALE - highest[:, None]), tl.exp2(peak - highest)
    sums = tl.dot(weights.to(values.dtype), values, sums * decay[:, None])
    return highest, total * decay + tl.sum(weights, 1), sums


@triton.jit
def prefill(
    q,
    k,
    v,
    out,
    tokens,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    CAUSAL: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
):
    # The longest tiles go first, and a key head stays with one XCD.
    kv_head, rank = tl.program_id(0) % KV_HEADS, tl.program_id(0) // KV_HEADS
    head = kv_head * (HEADS // KV_HEADS) + rank % (HEADS // KV_HEADS)
    first = tokens - BM - tl.program_id(0) // HEADS * BM
    rows, keys, columns = first + tl.arange(0, BM), tl.arange(0, BN), tl.arange(0, HEAD)
    own = (rows[:, None] * HEADS + head) * HEAD + columns
    shared = (keys[:, None] * KV_HEADS + kv_head) * HEAD + columns
    queries = tl.load(q + own)
    peak = tl.full((BM,), -float("inf"), tl.float32)
    total, sums = tl.zeros((BM,), tl.float32), tl.zeros((BM, HEAD), tl.float32)
    for start in range(0, first if CAUSAL else tokens, BN):
        at = start * (KV_HEADS * HEAD) + shared
        scores = tl.dot(queries, tl.load(k + at).T)
        peak, total, sums = attend(scores, tl.load(v + at), peak, total, sums)
    if CAUSAL:
        for start in range(first, first + BM, BN):
            at = start * (KV_HEADS * HEAD) + shared
            scores = tl.dot(queries, tl.load(k + at).T)
            scores = tl.where(start + keys <= rows[:, None], scores, -float("inf"))
            peak, total, sums = attend(scores, tl.load(v + at), peak, total, sums)
    tl.store(out + own, (sums / total[:, None]).to(tl.bfloat16))


@triton.jit
def decode(
    q,
    k,
    v,
    table,
    parts,
    lse,
    tokens,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    BN: tl.constexpr,
):
    """One split of the keys of one key head of a sequence."""
    group: tl.constexpr = HEADS // KV_HEADS
    kv_head, sequence = tl.program_id(0) % KV_HEADS, tl.program_id(0) // KV_HEADS
    split, splits = tl.program_id(1), tl.num_programs(1)
    rows, keys, columns = tl.arange(0, 16), tl.arange(0, BN), tl.arange(0, HEAD)
    heads, is_head = sequence * HEADS + kv_head * group + rows, rows < group
    queries = tl.load(q + heads[:, None] * HEAD + columns, is_head[:, None], 0)
    peak = tl.full((16,), -float("inf"), tl.float32)
    total, sums = tl.zeros((16,), tl.float32), tl.zeros((16, HEAD), tl.float32)
    first = sequence * tokens + split * (tokens // splits)
    for start in range(first, first + tokens // splits, BN):
        slots = tl.load(table + (start + keys) // PAGE) * PAGE + keys % PAGE
        at = (slots[:, None] * KV_HEADS + kv_head) * HEAD + columns
        scores = tl.dot(queries, tl.load(k + at).to(tl.bfloat16).T)
        peak, total, sums = attend(scores, tl.load(v + at).to(tl.bfloat16), peak, total, sums)
    places = heads * splits + split
    tl.store(parts + places[:, None] * HEAD + columns, sums / total[:, None], is_head[:, None])
    tl.store(lse + places, peak + tl.log2(total), is_head)


@triton.jit
def merge(parts, lse, out, SPLITS: tl.constexpr):
    places, columns = tl.program_id(0) * SPLITS + tl.arange(0, SPLITS), tl.arange(0, HEAD)
    logs = tl.load(lse + places)
    shares = tl.exp2(logs - tl.max(logs))
    sums = tl.sum(tl.load(parts + places[:, None] * HEAD + columns) * shares[:, None], 0)
    tl.store(out + tl.program_id(0) * HEAD + columns, (sums / tl.sum(shares)).to(tl.bfloat16))
