# mypy: allow-untyped-defs, allow-incomplete-defs
"""Plain Triton kernels to compare rocq with.

Every matmul is C[M, N] = A[M, K] x B[N, K]^T on whole tiles, without masks, and with at least four
steps along K. Weights and scales may be laid out offline as suits the kernel.
"""

import triton
import triton.language as tl


@triton.jit
def tile_origin(M, N, BM: tl.constexpr, BN: tl.constexpr):
    """First row and column of this program's tile, walking bands of four tile rows."""
    pid = tl.program_id(0)
    per_band = 4 * (N // BN)
    first = pid // per_band * 4
    height = tl.minimum(M // BM - first, 4)
    row = (first + pid % per_band % height) * BM
    col = pid % per_band // height * BN
    tl.assume(row >= 0)
    tl.assume(col >= 0)
    return row, col


@triton.jit
def tile_pointers(base, first_row, stride, ROWS: tl.constexpr, COLS: tl.constexpr):
    tl.assume(stride > 0)
    rows = first_row + tl.arange(0, ROWS)
    return base + (rows[:, None] * stride + tl.arange(0, COLS)[None, :])


@triton.jit
def transposed_pointers(base, first_row, stride, ROWS: tl.constexpr, COLS: tl.constexpr):
    """Built directly, since Triton cannot lower the transpose of a tensor of pointers."""
    tl.assume(stride > 0)
    rows = first_row + tl.arange(0, ROWS)
    return base + (tl.arange(0, COLS)[:, None] + rows[None, :] * stride)


@triton.jit
def store_tile(c, acc, row, col, N):
    pointers = tile_pointers(c + col, row, N, acc.shape[0], acc.shape[1])
    tl.store(pointers, acc.to(c.dtype.element_ty))


@triton.jit
def unshuffle_scales(raw, ROWS: tl.constexpr, BK: tl.constexpr, MFMA: tl.constexpr):
    """Undo an offline layout in which each lane's four scales share one dword."""
    if MFMA == 16:
        logical = raw.reshape(ROWS // 32, BK // 256, 4, 16, 2, 2).permute(0, 5, 3, 1, 4, 2)
    else:
        logical = raw.reshape(ROWS // 32, BK // 256, 2, 32, 4).permute(0, 3, 1, 4, 2)
    return logical.reshape(ROWS, BK // 32)


@triton.jit
def mx_gemm(
    a,
    b,
    a_scale,
    b_scale,
    c,
    M,
    N,
    K,
    lda,
    ldb,
    ld_scale,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    A_FORMAT: tl.constexpr,
    SHUFFLE_FOR: tl.constexpr,
):
    """MXFP4 or MXFP8 times MXFP4. SHUFFLE_FOR is the MFMA size, or 0 for row-major scales."""
    A_BYTES: tl.constexpr = BK // 2 if A_FORMAT == "e2m1" else BK
    FOLD: tl.constexpr = 32 if SHUFFLE_FOR else 1
    SCALE_BYTES: tl.constexpr = BK // 32 * FOLD
    row, col = tile_origin(M, N, BM, BN)
    pa = tile_pointers(a, row, lda, BM, A_BYTES)
    pb = transposed_pointers(b, col, ldb, BN, BK // 2)
    psa = tile_pointers(a_scale, row // FOLD, ld_scale, BM // FOLD, SCALE_BYTES)
    psb = tile_pointers(b_scale, col // FOLD, ld_scale, BN // FOLD, SCALE_BYTES)
    acc = tl.zeros((BM, BN), tl.float32)
    tl.assume(K // BK > 3)
    for _ in range(K // BK):
        sa = tl.load(psa)
        sb = tl.load(psb)
        if SHUFFLE_FOR:
            sa = unshuffle_scales(sa, BM, BK, SHUFFLE_FOR)
            sb = unshuffle_scales(sb, BN, BK, SHUFFLE_FOR)
        acc = tl.dot_scaled(tl.load(pa), sa, A_FORMAT, tl.load(pb), sb, "e2m1", acc)
        pa += A_BYTES
        pb += BK // 2
        psa += SCALE_BYTES
        psb += SCALE_BYTES
    store_tile(c, acc, row, col, N)


@triton.jit
def fp8_gemm(
    a, b, a_scale, b_scale, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """FP8 times FP8 with one scale per row of A and of B."""
    row, col = tile_origin(M, N, BM, BN)
    pa = tile_pointers(a, row, K, BM, BK)
    pb = transposed_pointers(b, col, K, BN, BK)
    acc = tl.zeros((BM, BN), tl.float32)
    tl.assume(K // BK > 3)
    for _ in range(K // BK):
        acc = tl.dot(tl.load(pa), tl.load(pb), acc)
        pa += BK
        pb += BK
    acc *= tl.load(a_scale + row + tl.arange(0, BM))[:, None]
    acc *= tl.load(b_scale + col + tl.arange(0, BN))[None, :]
    store_tile(c, acc, row, col, N)


@triton.jit
def biased_halves(words):
    """Eight UINT4 per dword (even k in the low half) to FP16 1024 + q, two at a time."""
    pairs = tl.join(tl.join(words, words >> 8), tl.join(words >> 4, words >> 12))
    pairs = (pairs & 0x000F000F) | 0x64006400
    halves = tl.join(pairs.to(tl.uint16), (pairs >> 16).to(tl.uint16))
    return halves.reshape(words.shape[0], 8 * words.shape[1]).to(tl.float16, bitcast=True)


@triton.jit
def w4a16_gemm(
    a,
    b,
    scales,
    biased_zeros,
    c,
    M,
    N,
    K,
    ldb,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    SCALE_LATE: tl.constexpr,
):
    """FP16 times UINT4 in groups of 128. SCALE_LATE scales the product, not the weights."""
    row, col = tile_origin(M, N, BM, BN)
    pa = tile_pointers(a, row, K, BM, BK)
    pb = tile_pointers(b, col, ldb, BN, BK // 8)
    acc = tl.zeros((BM, BN), tl.float32)
    tl.assume(K // BK > 3)
    for step in range(K // BK):
        group = step * BK // 128 * N + col + tl.arange(0, BN)
        scale = tl.load(scales + group)
        zero = tl.load(biased_zeros + group)
        weights = biased_halves(tl.load(pb)) - zero[:, None]
        if SCALE_LATE:
            acc += tl.dot(tl.load(pa), weights.T) * scale[None, :].to(tl.float32)
        else:
            acc = tl.dot(tl.load(pa), (weights * scale[:, None]).T, acc)
        pa += BK
        pb += BK // 8
    store_tile(c, acc, row, col, N)


@triton.jit
def encode_e2m1(x):
    """Round to nearest even and saturate, with float addition and integer arithmetic."""
    magnitude = tl.minimum(tl.abs(x), 6.0)
    bits = magnitude.to(tl.int32, bitcast=True)
    normal = ((bits + 0x1FFFFF + ((bits >> 22) & 1)) >> 22) - 252
    subnormal = (magnitude + 4194304.0).to(tl.int32, bitcast=True) & 3
    sign = (x.to(tl.int32, bitcast=True) >> 28) & 8
    return tl.where(magnitude < 1.0, subnormal, normal) | sign


@triton.jit
def mxfp4_quantize(x, codes, scales, BLOCKS: tl.constexpr, INLINE_ASM: tl.constexpr):
    """Finite BF16, read in pairs, to packed E2M1 with one E8M0 scale per 32 elements."""
    first = tl.program_id(0) * BLOCKS
    pairs = tl.load(tile_pointers(x, first, 16, BLOCKS, 16))
    even = (pairs << 16).to(tl.float32, bitcast=True)
    odd = (pairs >> 16 << 16).to(tl.float32, bitcast=True)
    largest = tl.max(tl.maximum(tl.abs(even), tl.abs(odd)), axis=1)
    exponent = tl.maximum((largest.to(tl.int32, bitcast=True) >> 23) - 2, 0)
    if INLINE_ASM:
        scale = (exponent << 23).to(tl.float32, bitcast=True)[:, None]
        packed = tl.inline_asm_elementwise(
            "v_cvt_scalef32_pk_fp4_f32 $0, $1, $2, $3",
            "=v,v,v,v",
            [even, odd, scale],
            tl.int32,
            is_pure=True,
            pack=1,
        )
    else:
        inverse = ((254 - exponent) << 23).to(tl.float32, bitcast=True)[:, None]
        packed = encode_e2m1(even * inverse) | (encode_e2m1(odd * inverse) << 4)
    tl.store(tile_pointers(codes, first, 16, BLOCKS, 16), packed.to(tl.uint8))
    tl.store(scales + first + tl.arange(0, BLOCKS), exponent.to(tl.uint8))
