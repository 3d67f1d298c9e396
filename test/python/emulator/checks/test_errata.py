"""Each erratum of a chip has a planted fault, and a twin that differs only by the cure."""

import numpy as np
import pytest
from emulator.kernels import CDNA, assemble, run_on_registers

from rocq.emulator import Finding, launch


def nops(count):
    return ";" + "s_nop 0;" * count


def check(chip, faulty, cured, message, inputs=(0,), **options):
    run_on_registers(cured, chip, inputs, **options)
    with pytest.raises(Finding, match=message):
        run_on_registers(faulty, chip, inputs, **options)


@pytest.mark.parametrize(
    ("conversion", "overlapping"),
    [
        ("2xpk16_fp6_f32 v[{0}:{1}], v[10:25], v[26:41], v50", [10, 6, 40, 46]),
        ("2xpk16_bf6_f32 v[{0}:{1}], v[10:25], v[26:41], v50", [26]),
        ("pk32_fp6_f16 v[{0}:{1}], v[10:25], v50", [20]),
        ("sr_pk32_bf6_f32 v[{0}:{1}], v[10:41], v49, v50", [44]),
    ],
)
def test_conversion_of_32_values_overlaps_a_source(conversion, overlapping):
    def body(first):
        return "v_cvt_scalef32_" + conversion.format(first, first + 5)

    for first in overlapping:
        message = r"^erratum: the result overlaps .*#188809\); .* compile it again"
        check("gfx950", body(first), body(4), message, [0] * 41)


def test_packed_fma_that_broadcasts_a_high_half():
    fma = "v_pk_fma_f32 v[60:61], v[10:11], v[12:13], 0 op_sel_hi:[1,{},0]"
    faulty = fma.format(1).replace("op_sel_hi", "op_sel:[0,1,0] op_sel_hi")
    cured = "v_mov_b32 v12, v13;" + fma.format(0)
    inputs = np.float32([2, 3, 5, 7]).view(np.uint32)
    check("gfx950", faulty, cured, r"^erratum: .*rocMLIR#2459", inputs)
    for chip, body, ignore in [
        ("gfx950", cured, ()),
        ("gfx950", faulty, "erratum"),
        ("gfx942", faulty, ()),
    ]:
        y = run_on_registers(body, chip, inputs, outputs=2, ignore=ignore)
        assert list(y[:, 0].view(np.float32)) == [14, 21]


def test_result_of_16_passes_needs_20_wait_states():
    """LLVM 22 looks back only 19 instructions."""
    first = "v_mfma_f32_32x32x64_f8f6f4 v[20:35], v[10:17], v[10:17], 0"
    faulty, cured = (first + nops(count) + "v_mov_b32 v60, v35" for count in (19, 20))
    check("gfx950", faulty, cured, "^hazard: v35 is used 19 wait states .* needs 20")


@pytest.mark.parametrize("chip", CDNA)
def test_release_needs_a_wait_after_its_write_back(chip):
    body = """
      global_store_dword v1, v10, s[4:5]; s_waitcnt vmcnt(0)
      buffer_wbl2 sc1; {}; global_store_dword v1, v10, s[6:7] sc1; s_endpgm
    """
    check(chip, body.format(""), body.format("s_waitcnt vmcnt(0)"), "^erratum: .*#178316")


BUFFER = "s_mov_b64 s[8:9], s[6:7]; s_mov_b32 s10, 0; s_mov_b32 s11, 0x27000; s_mov_b32 s12, 0;"


@pytest.mark.parametrize(
    ("store", "needed", "message"),
    [
        ("buffer_store_dwordx4 v[10:13], v1, s[8:11], s12 offen", 1, "erratum: .*#197267"),
        ("buffer_store_dwordx3 v[10:12], v1, s[8:11], s12 offen", 1, "erratum: .*#197267"),
        ("buffer_store_dwordx4 v[10:13], v1, s[8:11], 0 offen", 2, "hazard: .* needs 2"),
        ("v_mov_b32 v2, 0; global_store_dwordx4 v2, v[10:13], s[6:7]", 2, "hazard: .* needs 2"),
    ],
)
@pytest.mark.parametrize("chip", CDNA)
def test_wide_store_reads_its_data_late(chip, store, needed, message):
    faulty, cured = (BUFFER + store + nops(n) + "v_mov_b32 v11, 0" for n in (needed - 1, needed))
    check(chip, faulty, cured, "^" + message.replace(": ", ": v11 is overwritten"))
    run_on_registers(BUFFER + store + "; v_mov_b32 v14, v11", chip, [0])


def test_narrow_store_reads_its_data_at_once():
    store = "buffer_store_dwordx2 v[10:11], v1, s[8:11], s12 offen"
    y = run_on_registers(f"{BUFFER} {store}; v_mov_b32 v11, 5; v_mov_b32 v60, v11", "gfx950", [0])
    assert (y == 5).all()


ONES, UNIT_SCALE = 0x22222222, 127
SCALED = """
  v_mfma_scale_f32_16x16x128_f8f6f4 v[60:63], v[10:13], v[10:13], 0, v14, v14 cbsz:4 blgp:4
"""


def test_scaled_mfma_under_a_mask():
    body = "s_mov_b32 exec_hi, {}; s_nop 4" + SCALED + "s_mov_b64 exec, -1"
    check("gfx950", body.format(0), body.format(-1), "^erratum: .* under a mask.*#178627")


def test_scale_in_a_scalar_is_an_exponent_field():
    def product(scale, value, **options):
        # This is SCALED as words, since LLVM's assembler takes only vector registers.
        second = 0x21C00 | {"s8": 8, "64": 192, "4.0": 246, "v14": 270}[scale]
        body = f"s_mov_b32 s8, {value}; .long 0xD3AC0000, {second}, 0xD3AD0C3C, 0x8202150A"
        y = run_on_registers(body, "gfx950", [ONES] * 4 + [UNIT_SCALE], **options)
        return set(y.view(np.float32).flat)

    assert product("v14", 0) == {128}
    assert product("s8", (UNIT_SCALE + 2) << 23) == product("4.0", 0) == {512}
    for scale in "s8", "64":
        with pytest.raises(Finding, match=r"^erratum: .* bits 30:23.*#158117"):
            product(scale, UNIT_SCALE)
    assert product("s8", UNIT_SCALE, ignore="erratum") == {2.0**-120}


def test_different_mfmas_on_one_accumulator():
    first = "v_mfma_f32_16x16x32_f16 v[20:23], v[10:13], v[10:13], v[20:23]"
    second = "v_mfma_f32_16x16x16_f16 v[20:23], v[10:11], v[10:11], v[20:23]"
    message = r"^erratum: v20 is used 5 wait states .* needs 6 .*#218363"
    check("gfx950", first + nops(5) + second, first + nops(6) + second, message)
    run_on_registers(f"{first}; {first}", "gfx950", [0])


@pytest.mark.parametrize("types", ["fp8_f16", "fp8_bf16", "bf8_f16", "bf8_bf16"])
def test_scaled_narrowing_to_a_low_half_is_not_forwarded(types):
    first, second = f"v_cvt_scalef32_pk_{types} v20, v10, 1.0", "v_mov_b32 v60, v20"
    check("gfx950", first + nops(0) + second, first + nops(1) + second, "^erratum: .*#140218")


@pytest.mark.parametrize("chip", CDNA)
def test_global_load_to_lds_does_not_count_with_lds(chip):
    """LLVM 22 counts it in lgkmcnt, and so leaves one operation too many outstanding."""
    body = """
      ds_write_b32 v1, v10; ds_read_b32 v20, v1; s_mov_b32 m0, 256; s_nop 0
      global_load_lds_dword v1, s[4:5]; s_waitcnt lgkmcnt({}); v_mov_b32 v60, v20
    """
    check(chip, body.format(1), body.format(0), "^missing wait: v20", lds=512)


def test_buffer_atomic_without_a_scope_stays_in_its_workgroup():
    def count(workgroups, scope):
        body = f"""
          s_mov_b64 s[8:9], s[6:7]; s_mov_b32 s10, 4; s_mov_b32 s11, 0x31027000; v_mov_b32 v1, 1
          buffer_atomic_add_u32 v1, off, s[8:11], null {scope}
        """
        total = np.zeros(1, np.uint32)
        launch(assemble(body, "gfx1201"), "test", workgroups, 64, [None, total])
        return total[0]

    assert (count(1, ""), count(3, "scope:SCOPE_DEV")) == (64, 192)
    with pytest.raises(Finding, match=r"^erratum: .* only in its compute unit .*#10378"):
        count(3, "")


def test_dot_product_into_bf16_truncates():
    faulty = "v_mov_b32 v60, 0; v_dot2_bf16_bf16 v60.l, v10, v11, 0"
    cured = "v_dot2_f32_bf16 v60, v10, v11, 0"
    # 1.5 * (1 + 2^-7) lies halfway between 0x3FC1 and the even 0x3FC2.
    inputs = [0x3FC0, 0x3F81]
    check("gfx1201", faulty, cured, "^erratum: .* truncated.*#11227", inputs)
    assert (run_on_registers(cured, "gfx1201", inputs) == 0x3FC18000).all()
    assert (run_on_registers(faulty, "gfx1201", inputs, ignore="erratum") == 0x3FC1).all()


def test_expert_scheduling_mode():
    body = "s_setreg_imm32_b32 hwreg(26, 0, 2), {}"
    check("gfx1201", body.format(2), body.format(0), "^erratum: in expert scheduling mode")


@pytest.mark.parametrize(
    "product",
    ["16x16x32_iu4 v[60:67], v10, v[10:11]", "16x16x64_iu4 v[60:67], v[10:11], v[10:13]"],
)
def test_4_bit_swmmac_is_open(product):
    body = "v_swmmac_i32_{}, v14"
    cured = body.format("16x16x32_iu8 v[60:67], v[10:11], v[10:13]")
    message = "^open behaviour: .* which 4-bit value"
    check("gfx1201", body.format(product), cured, message, [1] * 4 + [0x44444444])
