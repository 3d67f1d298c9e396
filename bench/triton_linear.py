# mypy: allow-untyped-defs, allow-incomplete-defs
"""Triton kernels for linear layers whose number of rows is known only at launch.

Tiles of 16 rows wrap their loads around past the last row, and mask their stores. Taller ones
must divide M, and so pay for neither. The grid's second axis splits K, whose parts are then stored
for `add_parts`.
"""

import triton
import triton.language as tl
from triton_kernels import tile_origin, tile_pointers, transposed_pointers, unshuffle_scales


@triton.jit
def locate(M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """The tile's first row and column, its first step along K, and its number of steps."""
    row, col = tile_origin(tl.cdiv(M, BM) * BM, N, BM, BN)
    steps = K // BK // tl.num_programs(1)
    first = tl.program_id(1) * steps
    tl.assume(first >= 0)
    tl.assume(steps > (3 if BM > 128 else 1))
    return row, col, first, steps


@triton.jit
def tile_rows(row, M, BM: tl.constexpr):
    rows = row + tl.arange(0, BM)
    return rows % M if BM == 16 else rows


@triton.jit
def row_pointers(base, row, M, stride, BM: tl.constexpr, COLS: tl.constexpr):
    tl.assume(stride > 0)
    rows = tile_rows(row, M, BM)
    return base + (rows[:, None] * stride + tl.arange(0, COLS)[None, :])


@triton.jit
def store_rows(parts, c, acc, row, col, M, N):
    BM: tl.constexpr = acc.shape[0]
    BN: tl.constexpr = acc.shape[1]
    mask = (row + tl.arange(0, BM) < M)[:, None] if BM == 16 else None
    # Tall tiles are never split, which spares them the registers of a second epilogue.
    if BM <= 128 and tl.num_programs(1) > 1:
        tl.store(tile_pointers(parts + col, tl.program_id(1) * M + row, N, BM, BN), acc, mask)
    else:
        tl.store(tile_pointers(c + col, row, N, BM, BN), acc.to(tl.bfloat16), mask)


@triton.jit
def biased_bf16(words, BITS: tl.constexpr):
    """Codes of 4 or 2 bits (even k in a word's low half) to BF16 128 + q, two at a time."""
    pairs = tl.join(tl.join(words, words >> 8), tl.join(words >> 4, words >> 12))
    if BITS == 2:
        pairs = tl.join(pairs, pairs >> 2)
    pairs = (pairs & (0x10001 * (2**BITS - 1))) | 0x43004300
    halves = tl.join(pairs.to(tl.uint16), (pairs >> 16).to(tl.uint16))
    return halves.reshape(words.shape[0], 32 // BITS * words.shape[1]).to(tl.bfloat16, bitcast=True)


@triton.jit
def integer_linear(
    a,
    b,
    scales,
    zeros,
    parts,
    c,
    M,
    N,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BITS: tl.constexpr,
    GROUP: tl.constexpr,
    SCALE_LATE: tl.constexpr,
    ROUNDING: tl.constexpr,
):
    """BF16 times UINT4 with zero points, or times ternary codes.

    It rounds the scaled weights to BF16, or with SCALE_LATE scales each group's accumulators.
    """
    WORDS: tl.constexpr = BK * BITS // 32
    GROUPS: tl.constexpr = (BK + GROUP - 1) // GROUP
    row, col, first, steps = locate(M, N, K, BM, BN, BK)
    pa = row_pointers(a + first * BK, row, M, K, BM, BK)
    pb = tile_pointers(b + first * WORDS, col, tl.multiple_of(K // (32 // BITS), 16), BN, WORDS)
    groups = col + tl.arange(0, BN)[:, None] + tl.arange(0, GROUPS)[None, :] * N
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(first, first + steps):
        at = step * BK // GROUP * N + groups
        scale = tl.load(scales + at).to(tl.float32)
        zero = tl.load(zeros + at).to(tl.float32) + 128 if BITS == 4 else 129.0
        x, codes = tl.load(pa), biased_bf16(tl.load(pb), BITS)
        if SCALE_LATE:
            sums = tl.sum(x.to(tl.float32), 1)[:, None]
            acc += tl.dot(x, codes.T) * scale.T - sums * (zero * scale).T
        else:
            values = codes.to(tl.float32).reshape(BN, GROUPS, BK // GROUPS)
            values = values * scale[:, :, None] - (zero * scale)[:, :, None]
            weights = values.reshape(BN, BK).to(tl.bfloat16, fp_downcast_rounding=ROUNDING)
            acc = tl.dot(x, weights.T, acc)
        pa += BK
        pb += WORDS
    store_rows(parts, c, acc, row, col, M, N)


@triton.jit
def mxfp4_linear(
    a,
    b,
    a_scale,
    b_scale,
    parts,
    c,
    M,
    N,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    A_FORMAT: tl.constexpr,
    SHUFFLE_FOR: tl.constexpr,
):
    """BF16 or MXFP4 times MXFP4. SHUFFLE_FOR is the MFMA size, or 0 for row-major scales."""
    PACKED: tl.constexpr = 2 if A_FORMAT == "e2m1" else 1
    FOLD: tl.constexpr = 32 if SHUFFLE_FOR else 1
    SCALES: tl.constexpr = BK // 32 * FOLD
    row, col, first, steps = locate(M, N, K, BM, BN, BK)
    lda, ldb = tl.multiple_of(K // PACKED, 16), tl.multiple_of(K // 2, 16)
    ld_scale = tl.multiple_of(K // 32 * FOLD, 16)
    pa = row_pointers(a + first * (BK // PACKED), row, M, lda, BM, BK // PACKED)
    pb = transposed_pointers(b + first * (BK // 2), col, ldb, BN, BK // 2)
    psa = tile_pointers(a_scale + first * SCALES, row // FOLD, ld_scale, BM // FOLD, SCALES)
    psb = tile_pointers(b_scale + first * SCALES, col // FOLD, ld_scale, BN // FOLD, SCALES)
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(steps):
        sa, sb = tl.load(psa) if A_FORMAT == "e2m1" else None, tl.load(psb)
        if SHUFFLE_FOR:
            sa = unshuffle_scales(sa, BM, BK, SHUFFLE_FOR)
            sb = unshuffle_scales(sb, BN, BK, SHUFFLE_FOR)
        acc = tl.dot_scaled(tl.load(pa), sa, A_FORMAT, tl.load(pb), sb, "e2m1", acc, fast_math=True)
        pa += BK // PACKED
        pb += BK // 2
        psa += SCALES
        psb += SCALES
    store_rows(parts, c, acc, row, col, M, N)


@triton.jit
def fp8_linear(
    a,
    b,
    a_scale,
    b_scale,
    parts,
    c,
    M,
    N,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BLOCKED: tl.constexpr,
):
    """FP8 with a scale for each row, or for each 1x128 of A and 128x128 of B. K's are outermost."""
    row, col, first, steps = locate(M, N, K, BM, BN, BK)
    pa = row_pointers(a + first * BK, row, M, K, BM, BK)
    pb = transposed_pointers(b + first * BK, col, K, BN, BK)
    rows, cols = tile_rows(row, M, BM), col + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(first, first + steps):
        if BLOCKED:
            tl.static_assert(BK == 128 and BN <= 128)
            scale = tl.load(a_scale + step * M + rows) * tl.load(b_scale + (step * N + col) // 128)
            acc += tl.dot(tl.load(pa), tl.load(pb)) * scale[:, None]
        else:
            acc = tl.dot(tl.load(pa), tl.load(pb), acc)
        pa += BK
        pb += BK
    if not BLOCKED:
        acc *= tl.load(a_scale + rows)[:, None] * tl.load(b_scale + cols)[None, :]
    store_rows(parts, c, acc, row, col, M, N)


@triton.jit
def add_parts(parts, c, size, PARTS: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.load(parts + at)
    for part in tl.static_range(1, PARTS):
        total += tl.load(parts + part * size + at)
    tl.store(c + at, total.to(c.dtype.element_ty))


@triton.jit
def fp8_quantize(x, codes, scales, ROWS: tl.constexpr, WIDTH: tl.constexpr, LARGEST: tl.constexpr):
    """One scale for each WIDTH values."""
    PADDED: tl.constexpr = triton.next_power_of_2(WIDTH)
    first, mask = tl.program_id(0) * ROWS, (tl.arange(0, PADDED) < WIDTH)[None, :]
    values = tl.load(tile_pointers(x, first, WIDTH, ROWS, PADDED), mask, 0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(values), 1), 1e-10) * (1 / LARGEST)
    values = tl.clamp(values * (1 / scale)[:, None], -LARGEST, LARGEST)
    tl.store(tile_pointers(codes, first, WIDTH, ROWS, PADDED), values, mask)
    tl.store(scales + first + tl.arange(0, ROWS), scale)
