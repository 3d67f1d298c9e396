"""Single instructions whose corners compilers' kernels do not reach, against the ISA manuals."""

import ml_dtypes
import numpy as np
import pytest
from emulator.kernels import CDNA, CHIPS, lanes, pack, run_on_registers, wait_for_loads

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


def descriptor(chip, pointer, size):
    last = 0x27000 if chip in CDNA else 0x31027000
    return f"""
      s_mov_b64 s[8:9], {pointer}; s_mov_b32 s10, {size}; s_mov_b32 s11, {last}; s_mov_b32 s12, 0;
    """


@pytest.mark.parametrize("chip", CHIPS)
def test_buffer_checks_each_dword_against_its_range(chip):
    lane = np.arange(lanes(chip))
    body = descriptor(chip, "s[4:5]", 42) + "buffer_load_dwordx2 v[60:61], v1, s[8:11], s12 offen;"
    low, high = run_on_registers(body + wait_for_loads(chip), chip, [lane + 1], 2)
    np.testing.assert_array_equal([low, high], [(lane + 1) * (lane < 10), (lane + 2) * (lane < 9)])

    # The first row of the result is stored last, so this writes to the second.
    body = descriptor(chip, "s[6:7]", 4 * lanes(chip) + 42)
    body += f"""
      buffer_store_dword v10, v1, s[8:11], s12 offen offset:{4 * lanes(chip)}
      global_load_dword v61, v1, s[6:7] offset:{4 * lanes(chip)}; {wait_for_loads(chip)}
    """
    np.testing.assert_array_equal(run_on_registers(body, chip, [7], 2)[1], 7 * (lane < 10))


@pytest.mark.parametrize("chip", CHIPS)
def test_range_check_that_depends_on_the_scalar_offset_is_open(chip):
    access = (
        f"s_mov_b32 s12, 4; buffer_load_dword v60, v1, s[8:11], s12 offen; {wait_for_loads(chip)}"
    )
    size = 4 * lanes(chip)
    assert (
        run_on_registers(descriptor(chip, "s[4:5]", size + 4) + access, chip, [7, 7]) == 7
    ).all()
    with pytest.raises(Finding, match=r"open behaviour: .* scalar offset"):
        run_on_registers(descriptor(chip, "s[4:5]", size) + access, chip, [7, 7])


def test_load_to_lds_is_linear_and_fills_zeros_out_of_range():
    body = descriptor("gfx950", "s[4:5]", 256)
    body += """
      v_lshlrev_b32 v3, 4, v0; v_xor_b32 v4, 16, v3; s_mov_b32 m0, 32; s_nop 0
      buffer_load_dwordx4 v4, s[8:11], 0 offen lds; s_waitcnt vmcnt(0)
      ds_read_b32 v60, v3 offset:36; s_waitcnt lgkmcnt(0)
    """
    result = run_on_registers(body, "gfx950", [LANE], lds=2048)[0]
    np.testing.assert_array_equal(result, (4 * (LANE ^ 1) + 1) * (LANE < 16))


@pytest.mark.parametrize(
    ("chip", "load", "expected"),
    [
        ("gfx942", "global_load_sbyte", 0xFFFFFF80),
        ("gfx942", "global_load_ushort", 0x9280),
        ("gfx942", "global_load_short_d16_hi", 0x92800000),
        ("gfx1201", "global_load_d16_hi_b16", 0x9280AAAA),
        ("gfx1201", "global_load_d16_i8", 0xAAAAFF80),
    ],
)
def test_narrow_loads(chip, load, expected):
    body = f"{load} v60, v1, s[4:5]; {wait_for_loads(chip)}"
    assert hex(evaluate(chip, body, 0x11119280)[0]) == hex(expected)
