"""Each hazard is found one wait state short of the manuals' count, and not at it."""

import pytest
from emulator.kernels import CDNA, GFX11, run_on_registers

from rocq.emulator import Finding


def nops(count):
    return ";" + "s_nop 0;" * count


def check(chip, first, second, needed):
    run_on_registers(first + nops(needed) + second, chip, [0], lds=256)
    with pytest.raises(Finding, match=f"hazard: .* {needed - 1} wait states .* needs {needed}"):
        run_on_registers(first + nops(needed - 1) + second, chip, [0])


MFMA = "v_mfma_f32_16x16x16_f16 v[20:23], v[10:11], v[10:11], 0"
WIDE_MFMA = "v_mfma_f32_32x32x8_f16 v[20:35], v[10:11], v[10:11], 0"
MIXED_MFMA = "v_mfma_f32_16x16x128_f8f6f4 v[20:23], v[10:17], v[10:13], 0 blgp:4"
READ = "v_mov_b32 v60, v20"
WRITE = "v_mov_b32 v10, 0"
MASK = "v_cmpx_eq_u32 v0, v0"
EMPTY_BUFFER = "s_mov_b64 s[8:9], 0; s_mov_b64 s[10:11], 0"
STORE = "global_store_dword v1, v21, s[6:7]"


@pytest.mark.parametrize(
    ("chip", "first", "second", "needed"),
    [
        ("gfx942", MFMA, READ, 7),
        ("gfx950", MFMA, READ, 8),
        ("gfx942", WIDE_MFMA, READ, 11),
        ("gfx950", WIDE_MFMA, READ, 12),
        ("gfx950", MIXED_MFMA, READ, 12),
        ("gfx950", MFMA, "v_mov_b32 v23, 0", 8),
        ("gfx950", MFMA, STORE, 8),
        ("gfx950", MFMA, "v_mfma_f32_16x16x16_f16 v[24:27], v[20:21], v[10:11], 0", 8),
        ("gfx950", MFMA, "v_mfma_f32_16x16x16_f16 v[30:33], v[10:11], v[10:11], v[22:25]", 6),
        ("gfx950", WRITE, MFMA, 2),
        ("gfx950", WRITE, "v_mov_b32_dpp v60, v10 row_mirror", 2),
        ("gfx942", WRITE, "v_cvt_f32_fp8_dpp v60, v10 row_mirror", 2),
        ("gfx950", WRITE, "v_permlane32_swap_b32 v10, v11", 2),
        ("gfx950", WRITE, "v_permlane16_swap_b32 v11, v10", 2),
        ("gfx950", MASK, "v_permlane16_swap_b32 v10, v11", 4),
        ("gfx950", MASK, "v_permlane32_swap_b32 v10, v11", 4),
        ("gfx942", MASK, "v_readfirstlane_b32 s8, v10", 4),
        ("gfx942", MASK, "v_mov_b32_dpp v60, v10 row_mirror", 5),
        ("gfx942", f"{EMPTY_BUFFER}; buffer_atomic_cmpswap_x2 v[10:13], off, s[8:11], 0", WRITE, 2),
        ("gfx942", WRITE, "v_readlane_b32 s8, v10, 0", 1),
        ("gfx942", "v_mov_b32 v3, s6; s_nop 0; v_readfirstlane_b32 s6, v3", STORE, 5),
        ("gfx942", "s_mov_b32 m0, 0", "global_load_lds_dword v1, s[4:5]", 1),
        ("gfx942", "v_exp_f32 v20, v10", READ, 1),
        ("gfx942", "v_dot2_f32_f16 v20, v10, v10, 0", READ, 3),
        (
            "gfx950",
            "v_cvt_scalef32_pk_fp4_f32 v20, v10, v10, 1.0 op_sel:[0,0,1,0]",
            "v_cvt_scalef32_pk_fp4_f32 v20, v10, v10, 1.0 op_sel:[0,0,0,1]",
            1,
        ),
    ],
)
def test_hazard(chip, first, second, needed):
    check(chip, first, second, needed)


@pytest.mark.parametrize(("chip", "last"), [("gfx1201", 3), ("gfx1100", 7), ("gfx1151", 7)])
def test_hazard_between_wmmas(chip, last):
    def product(result, a, b, c):
        factors = ", ".join(f"v[{first}:{first + last}]" for first in (a, b))
        return f"v_wmma_f32_16x16x16_f16 v[{result}:{result + 7}], {factors}, {c}"

    first = product(20, 10, 10, 0)
    run_on_registers(f"{first}; {product(30, 10, 10, 'v[20:27]')}", chip, [0])
    for second in product(30, 20, 10, 0), product(30, 10, 20, 0):
        run_on_registers(f"{first}; v_nop; {second}", chip, [0])
        with pytest.raises(Finding, match="hazard"):
            run_on_registers(f"{first}; s_nop 3; {second}", chip, [0])


@pytest.mark.parametrize(
    ("chip", "opcode", "rest", "passes"),
    [
        *[(chip, "f32_32x32x8_f16", "v[10:11], v[12:13], {}", 8) for chip in CDNA],
        *[(chip, "f32_32x32x8_bf16", "v[10:11], v[12:13], {}", 8) for chip in CDNA],
        *[(chip, "i32_32x32x16_i8", "v[10:11], v[12:13], {}", 8) for chip in CDNA],
        *[(chip, "f32_32x32x16_fp8_fp8", "v[10:11], v[12:13], {}", 8) for chip in CDNA],
        ("gfx950", "f32_32x32x16_f16", "v[10:13], v[14:17], {}", 8),
        ("gfx950", "f32_32x32x16_bf16", "v[10:13], v[14:17], {}", 8),
        ("gfx950", "i32_32x32x32_i8", "v[10:13], v[14:17], {}", 8),
        ("gfx950", "scale_f32_32x32x64_f8f6f4", "v[10:13], v[14:17], {}, v2, v3 cbsz:4 blgp:4", 8),
        ("gfx950", "scale_f32_32x32x64_f8f6f4", "v[10:17], v[14:17], {}, v2, v3 blgp:4", 16),
    ],
)
def test_hazards_of_32x32_products(chip, opcode, rest, passes):
    def product(result, accumulator):
        def tile(first):
            return f"v[{first}:{first + 15}]"

        return f"v_mfma_{opcode} {tile(result)}, {rest.format(tile(accumulator))}"

    first, extra = product(20, 40), chip == "gfx950"
    check(chip, WRITE, first, 2)
    check(chip, MASK, first, 4)
    check(chip, first, "v_mov_b32 v60, v35", passes + 3 + extra)
    check(chip, first, product(64, 24), passes + 1 + extra)
    check(chip, first, "v_mov_b32 v55, 0", passes - 1)
    for at_once in product(20, 20), product(40, 64):
        run_on_registers(f"{first}; {at_once}", chip, [0])


def test_only_a_narrow_product_reads_its_accumulator_late():
    wide = "v_mfma_f32_16x16x4_f32 v[20:23], v10, v10, v[24:27]"
    run_on_registers(f"{wide}; v_mov_b32 v24, 0", "gfx942", [0])
    narrow = "v_mfma_f32_16x16x16_f16 v[20:23], v[10:11], v[10:11], v[24:27]"
    check("gfx942", narrow, "v_mov_b32 v24, 0", 3)


@pytest.mark.parametrize("chip", ["gfx1201", *GFX11])
def test_rdna_needs_a_vector_instruction_between_a_new_mask_and_a_permlane(chip):
    permlane = "v_permlanex16_b32 v60, v10, s4, s5"
    run_on_registers(f"{MASK}; v_mov_b32 v11, v11; {permlane}", chip, [0])
    for too_little in "s_nop 3", "v_nop":
        with pytest.raises(Finding, match=r"^hazard: exec is used"):
            run_on_registers(f"{MASK}; {too_little}; {permlane}", chip, [0])
