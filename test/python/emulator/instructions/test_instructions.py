"""Single instructions whose corners compilers' kernels do not reach, against the ISA manuals."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from emulator.kernels import CHIPS, lanes, pack, run_on_registers

from rocq.emulator import Finding

INF, NAN = np.inf, np.nan
LANE = np.arange(64)
NARROW = {
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
    "fp6": ml_dtypes.float6_e2m3fn,
    "bf6": ml_dtypes.float6_e3m2fn,
    "fp4": ml_dtypes.float4_e2m1fn,
}
WIDE = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
SATURATE = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 1;"


def bits(value):
    return np.float32(value).view(np.uint32) if isinstance(value, float) else value


def evaluate(chip, body, *sources):
    """With the sources in v10 onwards and 0xAAAAAAAA in the result, v60."""
    body = f"v_mov_b32 v60, 0xAAAAAAAA; s_nop 1; {body}"
    return run_on_registers(body, chip, [bits(source) for source in sources])[0]


# fmt: off
CASES = [
    ("gfx942", "v_cvt_pk_fp8_f32 v60, v10, v11", [1.0, -240.0], 0xAAAAFF40),
    ("gfx942", "v_cvt_pk_fp8_f32 v60, v10, v11", [247.9, 248.0], 0xAAAA807F),
    ("gfx942", "v_cvt_pk_fp8_f32 v60, v10, v11", [-0.0, NAN], 0xAAAA8000),
    ("gfx950", "v_cvt_pk_fp8_f32 v60, v10, v11 op_sel:[0,0,1]", [1.0, 464.0], 0x7E38AAAA),
    ("gfx950", "v_cvt_pk_fp8_f32 v60, v10, v11", [464.1, -INF], 0xAAAAFF7F),
    ("gfx950", SATURATE + "v_cvt_pk_fp8_f32 v60, v10, v11", [1e9, -500.0], 0xAAAAFE7E),
    ("gfx950", "v_cvt_pk_bf8_f32 v60, v10, v11", [1e9, 57344.0], 0xAAAA7B7C),
    ("gfx1201", "v_cvt_pk_fp8_f32 v60.h, v10, -v11", [1.0, 464.0], 0xFE38AAAA),
    ("gfx942", "v_cvt_f32_fp8_sdwa v60, v10 src0_sel:BYTE_2", [0x400000], 1.0),
    ("gfx1201", "v_cvt_f32_bf8 v60, v10 byte_sel:1", [0xC000], -2.0),
    ("gfx950", "v_cvt_scalef32_pk_fp4_f32 v60, v10, v11, v12 op_sel:[0,0,0,1]",
     [5.0, -99.0, -3.5], 0xAAF4AAAA),
    ("gfx950", "v_cvt_scalef32_f32_fp8 v60, v10, 0 op_sel:[1,1,0]", [0x40000000], 2.0**-126),
    ("gfx950", "v_cvt_scalef32_f16_fp8 v60, v10, 2.0 op_sel:[1,0,1]", [0x3800], 0x4000AAAA),
    ("gfx950", "v_cvt_sr_fp8_f32 v60, v10, v11 op_sel:[0,0,1,0]", [1.0625, 0x7FFFFFFF], 0xAAAA38AA),
    ("gfx950", "v_cvt_sr_fp8_f32 v60, v10, v11", [1.0625, 0x80000000], 0xAAAAAA39),
    ("gfx950", "v_cvt_pk_bf16_f32 v60, v10, v11", [0x3F808000, 0x3F818000], 0x3F823F80),
    ("gfx942", "v_cvt_pkrtz_f16_f32 v60, v10, v11", [1.0009, 1e9], 0x7BFF3C00),
    ("gfx942", "v_cvt_f16_f32 v60, v10", [65520.0], 0x7C00),
    ("gfx942", SATURATE + "v_cvt_f16_f32 v60, v10", [65520.0], 0x7BFF),
    ("gfx942", SATURATE + "v_cvt_f16_f32 v60, v10", [INF], 0x7C00),
    ("gfx942", "v_cvt_i32_f32 v60, v10", [NAN], 0),
    ("gfx942", "v_cvt_u32_f32 v60, v10", [1e10], 0xFFFFFFFF),
    ("gfx942", "v_add_f16 v60, 1.0, v10", [0x3C00], 0x4000),
    ("gfx942", "v_fma_f16 v60, v10, v10, 1.0 op_sel:[1,0,0,0]", [0x40003C00], 0xAAAA4200),
    ("gfx942", "v_mad_legacy_u16 v60, v10, v10, 1", [0x10003], 10),
    ("gfx1201", "v_add_f16 v60.l, 1.0, v10.h", [0x3C000000], 0xAAAA4000),
    ("gfx1201", "v_fmaak_f16 v60.l, v10.l, v10.l, 0x00ff", [0], 0xAAAA00FF),
    ("gfx1201", "v_fmamk_f16 v60.l, v10.l, 0x0080, v11.l", [0x3C00, 0], 0xAAAA0080),
    ("gfx1201", "v_mov_b16 v60.h, v10.l", [0x1234], 0x1234AAAA),
    ("gfx942", "v_pk_add_f16 v60, v10, 1.0", [0x3C003C00], 0x3C004000),
    ("gfx942", "v_pk_mul_f16 v60, v10, v10 op_sel:[1,0] neg_hi:[1,0]", [0x40004200], 0xC4004600),
    ("gfx942", "v_pk_sub_u16 v60, v10, v11 clamp", [0x50001, 0x20002], 0x30000),
    ("gfx942", "v_pk_mov_b32 v[60:61], v[10:11], v[10:11] op_sel:[1,0]", [1, 2], 2),
    ("gfx942", "v_fma_mixhi_f16 v60, v10, v11, -v10 op_sel_hi:[1,0,1]", [0x4000, 3.0], 0x4400AAAA),
    ("gfx942", "v_add_u32_sdwa v60, sext(v10), v10 dst_sel:BYTE_1 dst_unused:UNUSED_PRESERVE "
     "src0_sel:BYTE_0 src1_sel:WORD_1", [0x500FE], 0xAAAA03AA),
    ("gfx942", "v_mov_b32_sdwa v60, v10 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT", [0x80], 0xFFFF8000),
    ("gfx942", "v_med3_f32 v60, v10, -1.0, 1.0", [NAN], -1.0),
    ("gfx942", "v_max_f32 v60, v10, v11", [0x7F800001, 1.0], 0x7FC00001),
    ("gfx1201", "v_max_num_f32 v60, v10, v11", [0x7F800001, 1.0], 1.0),
    ("gfx942", "v_min_f32 v60, v10, v11", [0.0, -0.0], -0.0),
    ("gfx942", "v_rcp_f32 v60, v10", [2.0**127], 0.0),
    ("gfx942", "v_log_f32 v60, v10", [2.0**-127], -INF),
    ("gfx942", "v_mul_f32 v60, 0.5, v10", [2.0**-126], 2.0**-127),
    ("gfx942", "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 0; v_mul_f32 v60, 0.5, v10",
     [2.0**-126], 0.0),
    ("gfx942", "v_perm_b32 v60, v10, v11, v12", [0x80000011, 0x2200, 0x0B0C0401], 0xFF001122),
    ("gfx950", "v_bitop3_b32 v60, v10, v11, v12 bitop3:0x6c", [0xF0, 0xCC, 0xAA], 0x6C),
    ("gfx950", "v_ashr_pk_i8_i32 v60, v10, v11, 1", [1000, 0xFFFFFFFC], 0xAAAAFE7F),
    ("gfx942", "v_dot4_i32_i8 v60, v10, v11, 1", [0xFF020304, 0x05010101], 5),
    ("gfx1201", "v_dot4_i32_iu8 v60, v10, v11, 0 neg_lo:[0,1,0]", [0xFF, 0xFF], 2**32 - 255),
    ("gfx950", "v_dot2_f32_bf16 v60, v10, v10, 1.0 neg_hi:[1,0,0]", [0x40004040], 6.0),
    ("gfx1201", "v_dual_mov_b32 v60, v11 :: v_dual_mov_b32 v11, v60", [1, 2], 2),
    ("gfx1201", "v_dual_mov_b32 v11, v60 :: v_dual_fmamk_f32 v60, v11, 2.0, v10", [1.0, 3.0], 7.0),
]
# fmt: on


@pytest.mark.parametrize(("chip", "body", "sources", "expected"), CASES)
def test_value(chip, body, sources, expected):
    assert hex(evaluate(chip, body, *sources)[0]) == hex(bits(expected))


@pytest.mark.parametrize(
    ("chip", "body", "settled", "unsettled"),
    [
        ("gfx950", "v_cvt_scalef32_pk_fp4_f32 v60, v10, v10, 1.0", INF, NAN),
        ("gfx950", "v_cvt_scalef32_pk_f16_fp4 v60, v0, v10", 2.0**127, INF),
        ("gfx1201", "v_cvt_pk_fp8_f32 v60.l, v10, v10", 464.0, 464.1),
    ],
)
def test_open_conversions_are_reported_if_they_matter(chip, body, settled, unsettled):
    evaluate(chip, body, settled)
    assert not evaluate(chip, body + "; v_and_b32 v60, 0, v60", unsettled).any()
    with pytest.raises(Finding, match="open behaviour"):
        evaluate(chip, body, unsettled)


def test_negation_of_packed_integers_is_open():
    assert evaluate("gfx942", "v_pk_max_i16 v60, v10, v11", 1, 2)[0] == 2
    with pytest.raises(Finding, match=r"open behaviour: .* negation"):
        evaluate("gfx942", "v_pk_max_i16 v60, v10, v11 neg_hi:[1,0]", 1, 2)


@pytest.mark.parametrize("wide", WIDE)
@pytest.mark.parametrize("narrow", NARROW)
def test_scaled_conversions(narrow, wide):
    width, wide_width = int(narrow[-1]), int(wide[-2:])
    count, form = (32, "pk32") if width == 6 else (2, "pk")
    rng = np.random.default_rng(0)
    scale = 2.0 ** rng.integers(-3, 3, (64, 1))
    # Sixteenths make ties common.
    x = (rng.integers(-130, 130, (64, count)) / 16 * scale).astype(WIDE[wide])
    codes = (x.astype(np.float64) / scale).astype(NARROW[narrow])
    small, large = -(-count * width // 32), count * wide_width // 32

    def span(first, size):
        return f"v[{first}:{first + size - 1}]"

    narrowing, sources, given = f"{form}_{narrow}_{wide}", span(10, large), x
    if wide == "f32":
        narrowing = narrowing.replace("pk32", "2xpk16")
        sources = f"{span(10, count // 2)}, {span(10 + count // 2, count // 2)}"
        given = np.concatenate([x[:, ::2], x[:, 1::2]], axis=1)
    scales = pack(scale.astype(np.float32), 32)
    body = (
        f"v_mov_b32 v60, 0; v_cvt_scalef32_{narrowing} {span(60, small)}, {sources}, v{10 + large}"
    )
    result = run_on_registers(body, "gfx950", [*pack(given, wide_width), *scales], small)
    np.testing.assert_array_equal(result, pack(codes, width))

    body = (
        f"v_cvt_scalef32_{form}_{wide}_{narrow} {span(60, large)}, {span(10, small)}, v{10 + small}"
    )
    result = run_on_registers(body, "gfx950", [*result, *scales], large)
    expected = (codes.astype(np.float64) * scale).astype(WIDE[wide])
    np.testing.assert_array_equal(result, pack(expected, wide_width))


OLD = 0xAAAAAAAA
WAIT = "; s_waitcnt lgkmcnt(0)"


@pytest.mark.parametrize(
    ("chip", "body", "expected"),
    [
        ("gfx942", "v_mov_b32_dpp v60, v0 quad_perm:[1,0,3,2]", LANE ^ 1),
        ("gfx942", "v_mov_b32_dpp v60, v0 row_shr:3", np.where(LANE % 16 < 3, OLD, LANE - 3)),
        ("gfx942", "v_mov_b32_dpp v60, v0 row_shl:3 bound_ctrl:1", (LANE % 16 < 13) * (LANE + 3)),
        ("gfx942", "v_mov_b32_dpp v60, v0 row_ror:1", LANE & 48 | (LANE - 1) % 16),
        (
            "gfx942",
            "v_mov_b32_dpp v60, v0 row_mirror bank_mask:1",
            np.where(LANE % 16 < 4, LANE ^ 15, OLD),
        ),
        (
            "gfx942",
            "v_mov_b32_dpp v60, v0 row_bcast:15 row_mask:0xa",
            np.repeat([OLD, 15, OLD, 47], 16),
        ),
        ("gfx942", "v_mov_b32_dpp v60, v0 row_bcast:31 row_mask:0xc", np.repeat([OLD, 31], 32)),
        ("gfx942", "v_mov_b32_dpp v60, v0 wave_ror:1", (LANE - 1) % 64),
        ("gfx942", "ds_swizzle_b32 v60, v0 offset:swizzle(SWAP,16)" + WAIT, LANE ^ 16),
        ("gfx942", "ds_swizzle_b32 v60, v0 offset:swizzle(BROADCAST,8,2)" + WAIT, LANE & 56 | 2),
        ("gfx942", "ds_bpermute_b32 v60, v1, v0 offset:12" + WAIT, (LANE + 3) % 64),
        ("gfx942", "ds_permute_b32 v60, v1, v0 offset:12" + WAIT, (LANE - 3) % 64),
        ("gfx950", "v_permlane32_swap_b32 v60, v0", np.where(LANE < 32, OLD, LANE - 32)),
        ("gfx950", "v_permlane16_swap_b32 v0, v60", np.where(LANE & 16, OLD, LANE + 16)),
        ("gfx950", "v_permlane32_swap_b32 v0, v60 fi:1", np.where(LANE < 32, LANE + 32, OLD)),
        (
            "gfx950",
            "v_permlane16_swap_b32 v60, v0 bound_ctrl:1",
            np.where(LANE & 16, LANE - 16, OLD),
        ),
        ("gfx1201", "v_mov_b32_dpp v60, v0 dpp8:[7,6,5,4,3,2,1,0]", LANE ^ 7),
        ("gfx1201", "v_mov_b32_dpp v60, v0 row_xmask:9", LANE ^ 9),
        ("gfx1201", "v_mov_b32_dpp v60, v0 row_share:2", LANE & 16 | 2),
        (
            "gfx1201",
            "s_mov_b32 s8, 0x76543210; v_permlanex16_b32 v60, v0, s8, 0xfedcba98",
            LANE ^ 16,
        ),
    ],
)
def test_cross_lane(chip, body, expected):
    np.testing.assert_array_equal(evaluate(chip, body), expected[: lanes(chip)])


def test_what_bound_ctrl_swaps_with_an_inactive_lane_is_open():
    body = "s_mov_b32 exec_lo, -2; v_permlane32_swap_b32 v60, v0 {}; s_mov_b32 exec_lo, -1"
    assert evaluate("gfx950", body.format("bound_ctrl:1 fi:1"))[32] == 0
    with pytest.raises(Finding, match=r"open behaviour: .* lane 32.* inactive lane"):
        evaluate("gfx950", body.format("bound_ctrl:1"))


def two_over_pi(places):
    """As an integer with that many binary places, from Machin's formula."""
    one = 1 << places + 64

    def arccot(n):
        return sum((-1) ** k * (one // n ** (2 * k + 1) // (2 * k + 1)) for k in range(places // 4))

    return (2 * one << places) // (16 * arccot(5) - 4 * arccot(239))


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("exponent", [1023, 1077, 1078, 1967, 1968, 2046])
def test_segments_of_two_over_pi(chip, exponent):
    body = "v_trig_preop_f64 v[60:61], v[10:11], v0"
    rows = run_on_registers(body, chip, [0, exponent << 20], outputs=2)
    digits = two_over_pi(1201)
    for lane, value in enumerate(rows.T.copy().view(np.float64).ravel()):
        end = 53 * (lane % 32 + 1) + max(exponent - 1077, 0)
        exact = Fraction((digits << end >> 1201) % 2**53, 2**end) * 2 ** (128 * (exponent >= 1968))
        assert Fraction(value) <= exact < Fraction(math.nextafter(value, 1))
