"""What gfx11 spells or does in its own way. Its matrix instructions are in test_matrix.py."""

import numpy as np
import pytest
from emulator.kernels import GFX11, assemble, run_on_registers

from rocq.emulator import Finding, launch

LANE = np.arange(32)
ONE, TWO, SIGNALLING = 0x3F800000, 0x40000000, 0x7F800001
BUFFER = "s_mov_b64 s[8:9], s[4:5]; s_mov_b32 s10, 128; s_mov_b32 s11, 0x31027000;"


@pytest.mark.parametrize(
    ("body", "inputs", "expected"),
    [
        ("v_mov_b32 v60, 1.0; v_dot2acc_f32_f16 v60, v10, v10", [0x3C004000], 0x40C00000),
        (
            "v_mov_b32 v60, 1.0; v_dual_dot2acc_f32_bf16 v60, v10, v10 :: v_dual_mov_b32 v61, 0",
            [0x3F804000],
            0x40C00000,
        ),
        ("v_mov_b32 v60, v10; v_add_f16 v60.h, v10.l, v10.h", [0x3C004000], 0x42004000),
        # The descriptor turns IEEE mode on, which gfx12 does not have.
        ("v_max_f32 v60, v10, v11", [SIGNALLING, ONE], 0x7FC00001),
        ("s_mov_b32 s8, -1; v_permlanex16_b32 v60, v0, s8, s8", [], LANE & 16 ^ 31),
        (
            BUFFER + "buffer_load_b32 v60, v1, s[8:11], 0 offen offset:8 glc slc dlc",
            [LANE],
            np.where(LANE < 30, LANE + 2, 0),
        ),
        (
            "global_atomic_csub_u32 v20, v1, v0, s[4:5] glc; global_load_b32 v60, v1, s[4:5]",
            [9],
            np.maximum(9 - LANE, 0),
        ),
        ("global_atomic_add_u32 v60, v1, v0, s[4:5] glc", [9], 9),
    ],
)
def test_instruction(body, inputs, expected):
    result = run_on_registers(f"{body}; s_waitcnt vmcnt(0)", "gfx1100", inputs)[0]
    np.testing.assert_array_equal(result, np.broadcast_to(expected, 32))


def test_only_rdna35_has_scalar_floats():
    # The words are s_add_f32 s8, 1.0, 1.0.
    body = ".long 0xA008F2F2; v_mov_b32 v60, s8"
    for chip in "gfx1150", "gfx1151":
        assert (run_on_registers(body, chip, []) == TWO).all()
    for chip in "gfx1100", "gfx1101":
        with pytest.raises(Finding, match=r"^illegal instruction"):
            run_on_registers(body, chip, [])


@pytest.mark.parametrize(
    "words",
    [
        pytest.param("0xCC464014, 0x1A02150A", id="v_wmma_f32_16x16x16_fp8_fp8"),
        pytest.param("0x7E28D90A", id="v_cvt_f32_fp8"),
        pytest.param("0xD7660014, 0x0002150A", id="v_maximum_f32"),
        pytest.param("0xBFC00000", id="s_wait_loadcnt"),
    ],
)
def test_instructions_of_gfx12_are_refused(words):
    run_on_registers(f".long {words}", "gfx1200", [0, 0])
    for chip in GFX11:
        with pytest.raises(Finding, match=r"^illegal instruction"):
            run_on_registers(f".long {words}", chip, [0, 0])


@pytest.mark.parametrize(("chip", "conflicts"), [("gfx1100", 0), ("gfx1200", 4)])
def test_wide_reads_go_in_the_chips_own_phases(chip, conflicts):
    """Lanes l and l + 4 share banks, and so do no two lanes that gfx11 serves together."""
    slots = LANE % 4 + LANE // 16 * 4 + LANE % 16 // 4 * 8
    body = "global_load_b32 v1, v1, s[4:5]; s_wait_idle; ds_load_b128 v[4:7], v1"
    hsaco = assemble(f"v_lshlrev_b32 v1, 2, v0; {body}", chip, lds=512)
    counters = launch(hsaco, "test", 1, 32, [np.uint32(16 * slots), None])
    assert counters.lds_read_conflicts == conflicts
