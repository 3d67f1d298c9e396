"""One compute unit gives the cycles that docs/profiler.md cites, and sees what counts do not."""

import numpy as np
import pytest
from emulator.kernels import CHIPS, add, assemble, barrier, lanes, wait_for_loads

from rocq.emulator import profile

DATA = np.zeros(1 << 22, np.uint8)


def time(body, chip, waves=1, grid=1):
    hsaco = assemble(body, chip, lds=32 << 10)
    return profile(hsaco, "test", grid, waves * lanes(chip), [DATA, DATA.copy()])


def repeat(body, count):
    return f".rept {count}; {body}; .endr"


def cycles_each(body, chip, waves=1, setup=""):
    """In the steady state."""
    short, long = (time(f"{setup}; {repeat(body, n)}", chip, waves).cycles for n in (64, 128))
    return (long - short) / 64


def lane_addresses(stride, offset=0):
    return f"v_and_b32 v1, 63, v0; v_mul_u32_u24 v1, {stride}, v1; v_or_b32 v1, {offset}, v1"


@pytest.mark.parametrize(
    ("stride", "offset", "one_wave", "four_waves"),
    [(16, 0, 8, 16), (32, 0, 8, 32), (64, 0, 16, 64), (128, 0, 32, 128), (16, 4, 64, 256)],
    ids=["no conflict", "2-way", "4-way", "8-way", "unaligned"],
)
def test_lds_conflicts(stride, offset, one_wave, four_waves):
    setup = lane_addresses(stride, offset)
    read = "ds_read_b128 v[4:7], v1"
    assert cycles_each(read, "gfx950", 1, setup) == one_wave
    assert cycles_each(read, "gfx950", 4, setup) == four_waves


def test_lds_data_shares_a_port_with_its_addresses():
    assert cycles_each("ds_write_b128 v1, v[4:7]", "gfx942", 1, lane_addresses(16)) == 20


def test_narrow_lds_reads_have_the_same_bandwidth():
    assert cycles_each("ds_read_b64 v[4:5], v1", "gfx950", 4, lane_addresses(8)) == 8


@pytest.mark.parametrize(("chip", "latency"), [("gfx942", 52), ("gfx950", 48)])
def test_lds_latency(chip, latency):
    read = "ds_read_b32 v4, v1; s_waitcnt lgkmcnt(0)"
    assert cycles_each(read, chip, 1, lane_addresses(4)) == latency + 4


def test_a_full_lds_queue_blocks_issue():
    def blocked(reads):
        body = f"{lane_addresses(128)}; {repeat('ds_read_b128 v[4:7], v1', reads)}"
        return time(body, "gfx950").stalls["lds_queue"]

    assert blocked(8) == 0
    assert blocked(9) > 0


F16_GFX942 = "v_mfma_f32_16x16x16_f16 a[0:3], v[8:9], v[10:11], a[0:3]"
F16 = "v_mfma_f32_16x16x32_f16 a[0:3], v[8:11], v[12:15], a[0:3]"
F16_LARGE = "v_mfma_f32_32x32x16_f16 a[0:15], v[8:11], v[12:15], a[0:15]"
F32 = "v_mfma_f32_16x16x4_f32 a[0:3], v8, v9, a[0:3]"
FP8 = "v_mfma_f32_16x16x128_f8f6f4 a[0:3], v[8:15], v[16:23], a[0:3]"
FP4 = "v_mfma_f32_16x16x128_f8f6f4 a[0:3], v[8:11], v[12:15], a[0:3] cbsz:4 blgp:4"
SCALED = FP4.replace("mfma", "mfma_scale").replace(" cbsz", ", v2, v3 cbsz")
WMMA = "v_wmma_f32_16x16x16_f16 v[16:23], v[8:11], v[12:15], v[16:23]"
WMMA_GFX11 = "v_wmma_f32_16x16x16_f16 v[16:23], v[8:15], v[8:15], v[16:23]"
IU8_GFX11 = "v_wmma_i32_16x16x16_iu8 v[16:23], v[8:11], v[12:15], v[16:23]"
IU4_GFX11 = "v_wmma_i32_16x16x16_iu4 v[16:23], v[8:9], v[12:13], v[16:23]"
VECTOR = "v_add_f32 v30, v31, v32"
PACKED = "v_pk_add_f32 v[30:31], v[32:33], v[34:35]"
READ = "ds_read_b32 v4, v1"


@pytest.mark.parametrize(
    ("chip", "matrix", "cycles", "other", "hidden"),
    [
        ("gfx942", F16_GFX942, 16, VECTOR, 3),
        ("gfx950", F16, 16, VECTOR, 2),
        ("gfx950", F16, 16, "v_pk_add_f16 v30, v31, v32", 2),
        ("gfx950", F16, 16, "v_exp_f32 v30, v31", 1),
        ("gfx950", F16, 16, "s_add_u32 s8, s9, s10", 3),
        ("gfx950", F16_LARGE, 32, VECTOR, 6),
        ("gfx950", FP8, 32, VECTOR, 5),
        ("gfx950", FP4, 16, READ, 2),
        ("gfx950", SCALED, 16, READ, 1),
        ("gfx1201", WMMA, 16, VECTOR, 0),
        ("gfx1200", WMMA, 16, VECTOR, 0),
        ("gfx1100", WMMA_GFX11, 32, VECTOR, 0),
        ("gfx1151", IU8_GFX11, 32, VECTOR, 0),
        ("gfx1150", IU4_GFX11, 16, VECTOR, 0),
    ],
)
def test_what_hides_behind_a_matrix_instruction(chip, matrix, cycles, other, hidden):
    def with_others(count):
        return cycles_each("; ".join([matrix, *[other] * count]), chip, 1, lane_addresses(4))

    assert with_others(0) == with_others(hidden) == cycles
    assert with_others(hidden + 1) > cycles


@pytest.mark.parametrize(
    ("chip", "matrix", "other", "slot"),
    [
        ("gfx942", F16_GFX942, PACKED, 4 + 2),
        ("gfx950", F16, PACKED, 4 + 3),
        ("gfx950", F16, "v_dot2_f32_f16 v30, v31, v32, v33", 4 + 3),
        ("gfx942", F32, VECTOR, 8 + 2),
    ],
)
def test_what_waits_for_all_passes(chip, matrix, other, slot):
    assert cycles_each(f"{matrix}; {other}", chip) == 4 * (slot + 1)


@pytest.mark.parametrize(
    ("chip", "matrix", "cycles"),
    [
        ("gfx942", "f32_32x32x8_f16 {0}, v[8:9], v[10:11], {0}", 32),
        ("gfx942", "f32_32x32x8_bf16 {0}, v[8:9], v[10:11], {0}", 32),
        ("gfx942", "i32_32x32x16_i8 {0}, v[8:9], v[10:11], {0}", 32),
        ("gfx942", "f32_32x32x16_fp8_fp8 {0}, v[8:9], v[10:11], {0}", 32),
        ("gfx950", "f32_32x32x16_fp8_bf8 {0}, v[8:9], v[10:11], {0}", 32),
        ("gfx950", "f32_32x32x16_bf16 {0}, v[8:11], v[12:15], {0}", 32),
        ("gfx950", "i32_32x32x32_i8 {0}, v[8:11], v[12:15], {0}", 32),
        (
            "gfx950",
            "scale_f32_32x32x64_f8f6f4 {0}, v[8:11], v[12:17], {0}, v2, v3 cbsz:4 blgp:2",
            32,
        ),
        ("gfx950", "scale_f32_32x32x64_f8f6f4 {0}, v[8:15], v[16:19], {0}, v2, v3 blgp:4", 64),
    ],
)
def test_32x32_products_take_the_cycles_of_the_manuals(chip, matrix, cycles):
    assert cycles_each("v_mfma_" + matrix.format("a[0:15]"), chip) == cycles


@pytest.mark.parametrize(
    ("chip", "instruction", "like", "stride"),
    [
        ("gfx950", "v_permlane16_swap_b32 v30, v31", VECTOR, 4),
        ("gfx950", "v_permlane32_swap_b32 v30, v31", VECTOR, 4),
        ("gfx1201", "v_permlanex16_b32 v30, v31, s4, s5", VECTOR, 4),
        ("gfx950", "ds_read_b64_tr_b16 v[4:5], v1", "ds_read_b64 v[4:5], v1", 8),
        ("gfx950", "ds_read_b64_tr_b16 v[4:5], v1", "ds_read_b64 v[4:5], v1", 64),
        ("gfx942", "ds_read_u16_d16 v4, v1", READ, 4),
        ("gfx1201", "ds_read_u16_d16_hi v4, v1", READ, 64),
    ],
)
def test_what_is_timed_like_a_plainer_instruction(chip, instruction, like, stride):
    setup = lane_addresses(stride)
    assert cycles_each(instruction, chip, 4, setup) == cycles_each(like, chip, 4, setup)


@pytest.mark.parametrize("chip", CHIPS)
def test_a_buffer_atomic_is_timed_like_a_global_one(chip):
    setup = f"{lane_addresses(4)}; s_mov_b32 s6, 256; s_mov_b32 s7, 0x31027000; s_mov_b32 s8, 0"
    buffer = cycles_each("buffer_atomic_add_f32 v4, v1, s[4:7], s8 offen", chip, 1, setup)
    assert buffer == cycles_each("global_atomic_add_f32 v1, v4, s[4:5]", chip, 1, setup) > 0


def test_scales_take_a_slot_before_an_idle_pipe():
    assert time(SCALED, "gfx950").cycles == time(FP4, "gfx950").cycles + 4


@pytest.mark.parametrize(("chip", "cycles"), [("gfx942", 16), ("gfx950", 8)])
def test_transcendentals(chip, cycles):
    assert cycles_each("v_exp_f32 v30, v31", chip) == cycles


def test_waves_of_a_simd_share_each_pipe_but_use_two_at_once():
    scalar = "s_add_u32 s8, s9, s10"
    assert cycles_each(VECTOR, "gfx950", waves=4) == 4
    assert cycles_each(VECTOR, "gfx950", waves=8) == 8
    assert cycles_each(f"{VECTOR}; {scalar}", "gfx950", waves=8) == 8
    assert cycles_each(F16, "gfx950", waves=8) == 32


def test_rdna_waits_for_a_result():
    assert cycles_each(VECTOR, "gfx1201") == 1
    assert cycles_each("v_add_f32 v30, v30, v32", "gfx1201") == 5


def test_matrix_use():
    assert time(repeat(F16, 4000), "gfx950", waves=4).matrix_use == pytest.approx(1, abs=0.03)
    idling = time(repeat(f"{F16}; s_nop 6", 2000), "gfx950", waves=4)
    assert idling.matrix_use == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(("chip", "slot"), [("gfx942", 4), ("gfx950", 4), ("gfx1201", 1)])
def test_a_nop_is_seen(chip, slot):
    plain, padded = time(VECTOR, chip), time(f"s_nop 7; {VECTOR}", chip)
    assert padded.cycles - plain.cycles == padded.stalls["nop"] == 8 * slot
    [nop] = (line for line in padded.instructions if line.text == "s_nop 7")
    assert (nop.executions, nop.cycles) == (1, 8 * slot)


@pytest.mark.parametrize("chip", CHIPS)
def test_a_late_load_is_seen(chip):
    load = "v_lshlrev_b32 v1, 2, v0; global_load_dword v4, v1, s[4:5]"
    work, wait = repeat(VECTOR, 2000), wait_for_loads(chip)
    early, late = time(f"{load}; {work}; {wait}", chip), time(f"{work}; {load}; {wait}", chip)
    assert early.stalls["memory"] == 0
    assert late.cycles - early.cycles == late.stalls["memory"] > 700


def test_a_wait_leaves_later_loads_in_flight():
    first = "v_lshlrev_b32 v1, 2, v0; global_load_dword v4, v1, s[4:5]"
    body = f"{first}; {repeat(VECTOR, 1000)}; global_load_dword v5, v1, s[6:7]"
    assert time(f"{body}; s_waitcnt vmcnt(1)", "gfx950").stalls["memory"] == 0
    assert time(f"{body}; s_waitcnt vmcnt(0)", "gfx950").stalls["memory"] > 700


def test_a_line_is_read_again_from_l1():
    load = "global_load_dword v4, v1, s[4:5]; s_waitcnt vmcnt(0)"
    assert cycles_each(load, "gfx950", 1, "v_lshlrev_b32 v1, 2, v0") == pytest.approx(112, abs=8)


def test_a_unit_has_44_kilobytes_of_loads_in_flight():
    def blocked(loads):
        load = "global_load_dwordx4 v[4:7], v1, s[4:5]; v_add_u32 v1, 1024, v1; s_nop 1"
        body = f"v_lshlrev_b32 v1, 4, v0; {repeat(load, loads)}"
        return time(body, "gfx950").stalls["memory_queue"]

    assert blocked(44) == 0
    assert blocked(45) > 300


def test_an_exposed_epilogue_is_seen():
    store = "global_store_dwordx4 v1, v[4:7], s[6:7]; v_add_u32 v1, 4096, v1"
    setup, work = "v_lshlrev_b32 v1, 4, v0", repeat(F16, 16)
    spread = time(f"{setup}; {repeat(f'{store}; {work}', 32)}", "gfx950", waves=4)
    exposed = time(f"{setup}; {repeat(work, 32)}; {repeat(store, 32)}", "gfx950", waves=4)
    assert exposed.cycles > 1.3 * spread.cycles
    assert exposed.stalls["memory_queue"] > 2000 and spread.stalls["memory_queue"] == 0


@pytest.mark.parametrize("chip", CHIPS)
def test_a_barrier_waits_for_the_slowest_wave(chip):
    def one_wave_works(wave, label):
        test = f"s_cmp_eq_u32 s8, {wave * lanes(chip)}; s_cbranch_scc0 {label}"
        return f"{test}; {repeat(f'{add(chip)} v30, v31, v32', 4000)}; {label}:"

    first = f"v_readfirstlane_b32 s8, v0; {one_wave_works(0, 'first')}"
    second = one_wave_works(1, "second")
    together = time(f"{first}; {second}", chip, waves=2)
    in_turn = time(f"{first}; {barrier(chip)}; {second}", chip, waves=2)
    assert in_turn.cycles - together.cycles == pytest.approx(4000 * cycles_each(VECTOR, chip), 0.02)
    assert in_turn.stalls["barrier"] > 1000 and together.stalls["barrier"] == 0


@pytest.mark.parametrize(
    ("chip", "device", "is_usual", "compute_units", "gigabytes", "occupancy"),
    [
        ("gfx1100", "rx7900xtx", True, 96, 960, 10),
        ("gfx1100", "w7900", False, 96, 864, 10),
        ("gfx1101", "rx7800xt", True, 60, 620, 10),
        ("gfx1150", "radeon890m", True, 16, 120, 8),
        ("gfx1151", "radeon8060s", True, 40, 256, 10),
        ("gfx1200", "rx9060xt", True, 32, 320, 10),
    ],
)
def test_sizes_of_radeons(chip, device, is_usual, compute_units, gigabytes, occupancy):
    """The kernel has 128 registers, and a workgroup has one wave for each SIMD."""
    call = assemble("", chip), "test", 1, 128, [None, None]
    timing = profile(*call, device=device)
    assert (2 * timing.units, timing.occupancy) == (compute_units, occupancy)
    assert timing.peak_bytes_per_cycle * timing.gigahertz == pytest.approx(gigabytes)
    assert (profile(*call).device == device) == is_usual


def test_gfx11_waits_for_stores_by_their_own_counter():
    def stall(wait):
        store = "v_lshlrev_b32 v1, 2, v0; global_store_b32 v1, v0, s[4:5]"
        return time(f"{store}; {wait}; buffer_gl1_inv; buffer_gl0_inv", "gfx1100").stalls["memory"]

    assert stall("s_waitcnt vmcnt(0)") == 0 < stall("s_waitcnt_vscnt null, 0")
