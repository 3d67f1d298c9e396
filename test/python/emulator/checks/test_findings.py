"""Each check has a planted fault, and a twin that differs only by the cure."""

from contextlib import nullcontext

import numpy as np
import plans
import pytest
from emulator.kernels import (
    CDNA,
    CHIPS,
    add,
    assemble,
    barrier,
    compile_hip,
    lanes,
    run_on_registers,
    wait_for_lds,
    wait_for_loads,
)

import rocq
from rocq.emulator import Finding, launch

on_every_chip = pytest.mark.parametrize("chip", CHIPS)
on_cdna = pytest.mark.parametrize("chip", CDNA)

KERNELS = """
KERNEL copy(const int *x, int *y, int shift) { y[INDEX] = x[INDEX + shift]; }
extern SHARED int lds[];
KERNEL rotate(int *y, int written, int by) {
  if (THREAD < written) lds[THREAD] = THREAD;
  barrier();
  y[THREAD] = lds[THREAD + by];
}
KERNEL masked(int *y, int written, int used) {
  if (THREAD < written) lds[THREAD] = THREAD;
  barrier();
  int value = lds[THREAD];
  asm volatile("" : "+v"(value));
  y[THREAD] = THREAD < used ? value : -1;
}
KERNEL branch_on_lds(int *y, int written) {
  if (THREAD < written) lds[THREAD] = 1;
  barrier();
  if (lds[THREAD] == 1) y[THREAD] = 1;
}
KERNEL exchange(int *y, int first, int second) {
  lds[THREAD] = THREAD;
  if (first) barrier();
  asm volatile("" ::: "memory");
  y[THREAD] = lds[127 - THREAD];
  if (second) barrier();
  asm volatile("" ::: "memory");
  lds[THREAD] = -1;
}
KERNEL same_place(int *y, int step) {
  lds[THREAD % 64] = THREAD / 64 * step;
  barrier();
  y[THREAD] = lds[THREAD % 64];
}
KERNEL count_down(u32 *y, u32 n) {
  for (; n != 0; n -= 2) asm volatile("");
  *y = 1;
}
KERNEL wait_for_all(u32 *arrived, u32 groups) {
  __atomic_fetch_add(arrived, 1, __ATOMIC_RELEASE);
  while (__atomic_load_n(arrived, __ATOMIC_ACQUIRE) < groups) {}
}
KERNEL stack(int *y, int at) {
  volatile int values[8];
  values[at] = 1;
  *y = values[at];
}
KERNEL aborts(int *y) { if (*y) __builtin_trap(); }
"""


def run(chip, kernel, block, *scalars, grid=1, lds=512, **options):
    y = np.zeros(128, np.int32)
    launch(compile_hip(KERNELS, chip), kernel, grid, block, [y, *np.int32(scalars)], lds, **options)
    return y


@on_every_chip
def test_global_read_out_of_bounds_names_its_place(chip):
    x, y = np.arange(256, dtype=np.int32), np.zeros(256, np.int32)
    launch(compile_hip(KERNELS, chip), "copy", 8, 32, [x, y, np.int32(0)])
    np.testing.assert_array_equal(x, y)
    with pytest.raises(rocq.EmulatorError) as error:
        launch(compile_hip(KERNELS, chip), "copy", 8, 32, [x, y, np.int32(70)])
    cause, place, instruction = str(error.value).splitlines()
    assert cause == (
        "out of bounds: a read of 4 bytes at byte 1024 of 'argument 0', which has 1024 bytes"
    )
    assert place == "  in kernel 'copy', workgroup (5, 0, 0), wave 0, lane 26"
    assert "global_load_" in instruction


def test_a_finding_of_a_program_lists_its_fault():
    description = plans.twice()
    description["launches"][0]["arguments"][1]["bytes"] = 4
    program = rocq.Program(plans.hsaco(description), device="emulator")
    for call in program, program.emulate:
        with pytest.raises(Finding) as finding:
            call(np.ones(100, np.float32))
        [fault] = finding.value.faults
        assert (fault.kind, fault.message) == ("out of bounds", str(finding.value))
        assert f"at {fault.address:#x}: " in fault.message


@on_every_chip
def test_global_write_out_of_bounds_touches_nothing_else(chip):
    x, y = np.ones(64, np.int32), np.zeros(64, np.int32)
    hsaco = compile_hip(KERNELS, chip)
    with pytest.raises(Finding, match="out of bounds: a write of 4 bytes at byte 252"):
        launch(hsaco, "copy", 1, 64, [x, y[:63], np.int32(0)], checks=False)
    assert y[63] == 0
    with pytest.raises(Finding, match="byte -4 of 'argument 0'"):
        launch(hsaco, "copy", 1, 64, [x, y, np.int32(-1)])
    with pytest.raises(Finding, match="address 0x0, where nothing is mapped"):
        launch(hsaco, "copy", 1, 64, [None, y, np.int32(0)])
    y.flags.writeable = False
    with pytest.raises(Finding, match="read-only"):
        launch(hsaco, "copy", 1, 64, [x, y, np.int32(0)])


@on_every_chip
def test_lds_out_of_bounds(chip):
    assert list(run(chip, "rotate", 128, 128, 0)) == list(range(128))
    with pytest.raises(Finding, match=r"out of bounds: .* read LDS byte 512"):
        run(chip, "rotate", 128, 128, 1)
    with pytest.raises(Finding, match="out of bounds: a write of 4 bytes at LDS byte 508"):
        run(chip, "rotate", 128, 128, 0, lds=508)


@on_every_chip
def test_scratch_out_of_bounds(chip):
    assert run(chip, "stack", 1, 7)[0] == 1
    with pytest.raises(Finding, match=r"out of bounds: .* scratch"):
        run(chip, "stack", 1, 99)


@on_every_chip
def test_uninitialized_lds_counts_only_if_it_reaches_a_result(chip):
    assert list(run(chip, "masked", 128, 100, 100)) == list(range(100)) + [-1] * 28
    with pytest.raises(Finding, match=r"uninitialized: .* LDS byte 400.* is stored"):
        run(chip, "masked", 128, 100, 101)
    run(chip, "masked", 128, 100, 101, checks=False)


@on_every_chip
def test_uninitialized_lds_that_decides_control(chip):
    assert run(chip, "branch_on_lds", 128, 128).all()
    with pytest.raises(Finding, match=r"uninitialized: .* decides"):
        run(chip, "branch_on_lds", 128, 127)


@on_every_chip
def test_races_in_lds(chip):
    assert list(run(chip, "exchange", 128, 1, 1)) == list(range(127, -1, -1))
    for barriers in [(0, 1), (1, 0)]:
        with pytest.raises(Finding, match=r"^race: .* no barrier between them"):
            run(chip, "exchange", 128, *barriers)


@on_every_chip
def test_waves_may_store_the_same_value_but_not_different_ones(chip):
    assert not run(chip, "same_place", 128, 0).any()
    with pytest.raises(Finding, match=r"^race"):
        run(chip, "same_place", 128, 1)


@on_every_chip
def test_endless_loop(chip):
    assert run(chip, "count_down", 1, 1000, step_limit=100_000)[0] == 1
    with pytest.raises(Finding, match=r"^deadlock: .* endless loop"):
        run(chip, "count_down", 1, 1001, step_limit=100_000)


@on_every_chip
def test_deadlock(chip):
    options = {"step_limit": 100_000, "grid": 8}
    assert run(chip, "wait_for_all", 1, 8, resident_workgroups=8, **options)[0] == 8
    with pytest.raises(Finding, match="deadlock: the wave waits for memory"):
        run(chip, "wait_for_all", 1, 9, **options)
    with pytest.raises(Finding, match="deadlock: the wave waits for memory"):
        run(chip, "wait_for_all", 1, 8, resident_workgroups=7, **options)


def test_wait_for_a_barrier_that_nobody_signals():
    run_on_registers("s_barrier_signal -1; s_barrier_wait -1", "gfx1201", [])
    with pytest.raises(Finding, match=r"deadlock: .* barrier"):
        run_on_registers("s_barrier_wait -1", "gfx1201", [])


@on_every_chip
def test_step_limit_is_exact(chip):
    hsaco = assemble("s_nop 0", chip)
    steps = sum(launch(hsaco, "test", 1, 1, [None, None]).instructions.values())
    launch(hsaco, "test", 1, 1, [None, None], step_limit=steps)
    with pytest.raises(Finding, match=f"step limit of {steps - 1} instructions"):
        launch(hsaco, "test", 1, 1, [None, None], step_limit=steps - 1)


@pytest.mark.parametrize(
    ("chip", "access", "aligned", "message"),
    [
        ("gfx942", "global_atomic_add v1, v10, s[6:7]", 4, "atomic of 4 bytes at address"),
        ("gfx1201", "global_atomic_add_u64 v1, v[10:11], s[6:7]", 8, "atomic of 8 bytes"),
        ("gfx1201", "ds_add_u32 v1, v10", 4, "atomic of 4 bytes at LDS byte 2"),
        ("gfx950", "ds_read_b64_tr_b16 v[20:21], v1", 8, "transposing read .* multiples of 8"),
    ],
)
def test_misaligned(chip, access, aligned, message):
    body = f"v_mov_b32 v1, 0; {access} offset:{{}}"
    run_on_registers(body.format(aligned), chip, [1, 0], lds=256)
    with pytest.raises(Finding, match=f"^misaligned: an? {message}"):
        run_on_registers(body.format(aligned // 2), chip, [1, 0], lds=256)


@pytest.mark.parametrize(
    ("chip", "instruction", "message"),
    [
        ("gfx950", "ds_read_b64_tr_b8 v[20:21], v[10]", "transposing read"),
        ("gfx1201", "v_wmma_f32_16x16x16_f16 v[20:27], v[10:13], v[10:13], 0", "matrix"),
    ],
)
def test_inactive_lanes(chip, instruction, message):
    body = f"s_mov_b32 exec_lo, {{}}; {instruction}"
    run_on_registers(body.format(-1), chip, [0], lds=256)
    with pytest.raises(Finding, match=f"^inactive lanes: a {message}"):
        run_on_registers(body.format(-2), chip, [0], lds=256)


def test_uninitialized_value_that_an_atomic_compares():
    body = f"""
      ds_write_b32 v1, v10; ds_read_b32 v20, v1 offset:{{}}; {wait_for_lds("gfx1201")}
      ds_cmpstore_b32 v1, v0, v20; ds_read_b32 v60, v1; {wait_for_lds("gfx1201")}
    """
    assert list(run_on_registers(body.format(0), "gfx1201", [7], lds=256)[0]) == list(range(32))
    with pytest.raises(Finding, match="uninitialized"):
        run_on_registers(body.format(128), "gfx1201", [7], lds=256)


def test_indexed_register_stays_in_its_file():
    body = "s_set_gpr_idx_on {}, gpr_idx(SRC0); v_mov_b32 v60, v10; s_set_gpr_idx_off"
    assert (run_on_registers(body.format(1), "gfx942", [5, 6]) == 6).all()
    with pytest.raises(Finding, match="out of bounds: register index 246"):
        run_on_registers(body.format(246), "gfx942", [5, 6])


@on_every_chip
def test_trap(chip):
    run(chip, "aborts", 1)
    with pytest.raises(Finding, match="trap"):
        launch(compile_hip(KERNELS, chip), "aborts", 1, 1, [np.ones(1, np.int32)])


@on_every_chip
def test_register_used_before_its_wait(chip):
    loads = "global_load_dword v20, v1, s[4:5]; global_load_dword v21, v1, s[4:5];"
    body = loads + wait_for_loads(chip, 1) + "; v_mov_b32 v60, {}"
    assert (run_on_registers(body.format("v20"), chip, [7]) == 7).all()
    with pytest.raises(Finding, match="missing wait: v21 is read"):
        run_on_registers(body.format("v21"), chip, [7])
    with pytest.raises(Finding, match="missing wait: v20 is overwritten"):
        run_on_registers(loads + "v_mov_b32 v20, 0", chip, [7])


@on_cdna
@pytest.mark.parametrize(
    ("load", "capacity"), [("global_load_dword {}, v1, s[4:5];", 63), ("ds_read_b32 {}, v1;", 15)]
)
def test_a_full_counter_is_a_wait(chip, load, capacity):
    def use_after(later):
        body = "ds_write_b32 v1, v10;" + load.format("v20") + load.format("v21") * later
        return run_on_registers(body + "v_mov_b32 v60, v20", chip, [7], lds=256)

    assert (use_after(capacity) == 7).all()
    with pytest.raises(Finding, match="missing wait: v20 is read"):
        use_after(capacity - 1)


@on_every_chip
def test_lds_and_scalar_loads_need_their_own_waits(chip):
    body = "ds_write_b32 v1, v10; ds_read_b32 v20, v1; {}; v_mov_b32 v60, v20"
    assert (run_on_registers(body.format(wait_for_lds(chip)), chip, [7], lds=256) == 7).all()
    with pytest.raises(Finding, match="missing wait: v20"):
        run_on_registers(body.format(wait_for_loads(chip)), chip, [7], lds=256)

    # Scalar loads return in any order, so only a wait for all of them counts.
    wait = "s_waitcnt lgkmcnt({})" if chip in CDNA else "s_wait_kmcnt {}"
    body = f"s_load_dword s8, s[4:5], 0; s_load_dword s9, s[4:5], 4; {wait}; v_mov_b32 v60, s8"
    assert (run_on_registers(body.format(0), chip, [7]) == 7).all()
    with pytest.raises(Finding, match="missing wait: s8"):
        run_on_registers(body.format(1), chip, [7])


def exchange_between_waves(chip, write, wait):
    """Each of two waves fills its half of LDS, and reads the other's."""
    x = np.arange(2 * lanes(chip), dtype=np.uint32)
    y = np.zeros_like(x)
    body = f"""
      v_lshlrev_b32 v1, 2, v0; {write}; {wait}; {barrier(chip)}
      v_xor_b32 v2, {4 * lanes(chip)}, v1; ds_read_b32 v3, v2; {wait_for_lds(chip)}
      global_store_dword v1, v3, s[6:7]
    """
    launch(assemble(body, chip, 1024), "test", 1, len(x), [x, y])
    np.testing.assert_array_equal(y, x ^ lanes(chip))


@on_every_chip
def test_barrier_does_not_wait_for_an_lds_write(chip):
    exchange_between_waves(chip, "ds_write_b32 v1, v0", wait_for_lds(chip))
    with pytest.raises(Finding, match=r"missing wait: .* LDS byte"):
        exchange_between_waves(chip, "ds_write_b32 v1, v0", "")


@on_cdna
def test_load_to_lds_needs_a_wait_that_covers_it(chip):
    loads = """
      s_nop 0; v_readfirstlane_b32 s8, v1; s_mov_b32 m0, s8; s_nop 0
      global_load_lds_dword v1, s[4:5]
      s_add_u32 m0, s8, 512; s_nop 0; global_load_lds_dword v1, s[4:5]
    """
    exchange_between_waves(chip, loads, "s_waitcnt vmcnt(1)")
    with pytest.raises(Finding, match=r"missing wait: .* `global_load_lds_dword"):
        exchange_between_waves(chip, loads, "s_waitcnt vmcnt(2) lgkmcnt(0)")


@on_every_chip
def test_lds_read_that_is_never_used_may_be_anything(chip):
    body = f"{add(chip)} v2, 4096, v1; ds_read_b32 v20, v2; ds_read_b32 v21, v1;"
    body += wait_for_lds(chip) + "; v_and_b32 v60, {}, v21"
    assert not run_on_registers(body.format(0), chip, [], lds=256).any()
    with pytest.raises(Finding, match="uninitialized"):
        run_on_registers(body.format(1), chip, [], lds=256)


def test_race_is_remembered_among_thousands_that_do_not_matter():
    body = """
      v_readfirstlane_b32 s8, v0; s_mov_b64 exec, 1; v_mov_b32 v1, 0
      s_cmp_eq_u32 s8, 0; s_cbranch_scc0 writer
      ds_write_b32 v1, v0; ds_read_b32 v20, v1
      read: v_add_u32 v1, 4, v1; ds_read_b32 v21, v1
      v_cmp_gt_u32 vcc, 16000, v1; s_cbranch_vccnz read
      s_barrier; s_waitcnt lgkmcnt(0); v_mov_b32 v2, {}; s_endpgm
      writer: ds_write_b32 v1, v0; v_add_u32 v1, 4, v1
      v_cmp_gt_u32 vcc, 16000, v1; s_cbranch_vccnz writer
    """
    launch(assemble(body.format(0), "gfx942", 16384), "test", 1, 128, [None, None])
    with pytest.raises(Finding, match=r"^race: .* LDS byte 0.* the value is used here"):
        launch(assemble(body.format("v20"), "gfx942", 16384), "test", 1, 128, [None, None])


@on_every_chip
def test_a_load_into_one_half_leaves_the_other_free_only_on_rdna(chip):
    body = f"ds_write_b32 v1, v10; ds_read_u16_d16_hi v10, v1; {{}}; {wait_for_lds(chip)}"
    use = "ds_write_b16 v1, v10"
    run_on_registers(body.format(f"{wait_for_lds(chip)}; {use}"), chip, [7], lds=256)
    with pytest.raises(Finding, match="missing wait: v10") if chip in CDNA else nullcontext():
        run_on_registers(body.format(use), chip, [7], lds=256)


def test_instructions_that_cannot_run():
    for body, message in [
        ("v_cubeid_f32 v60, v10, v10, v10", "unknown instruction.*\n.*\n.* v_cubeid_f32"),
        (".long 0xffffffff", "illegal instruction"),
        ("v_mov_b32 v200, 0", "out of bounds: the kernel descriptor does not allocate"),
    ]:
        run_on_registers(f"s_branch done; {body}; done:", "gfx942", [0])
        with pytest.raises(Finding, match=message):
            run_on_registers(body, "gfx942", [0])
