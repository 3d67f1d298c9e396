"""From one unit to a launch: the survey of its workgroups, their rounds, and the reports."""

import functools
import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest
from emulator.compilers import test_triton
from emulator.kernels import CHIPS, assemble, compile_hip, lanes

from rocq.emulator import Finding, LaunchError, chrome_trace, launch, profile

SOURCE = """
DEVICE float spin(float x, int count) {
  _Pragma("nounroll") for (int i = 0; i < count; ++i) x = x * x + 1;
  return x;
}
KERNEL scale(vec<f32, 4> *x, vec<f32, 4> *y) { y[INDEX] = 2 * x[INDEX]; }
KERNEL reread(vec<f32, 4> *x, float *y) {
  vec<f32, 4> sum = 0;
  for (int i = 0; i < 64; ++i) sum += x[i * 256 + THREAD];
  y[INDEX] = sum.x + sum.y + sum.z + sum.w;
}
KERNEL serial(vec<f32, 4> *x, vec<f32, 4> *y, int count) {
  for (int i = THREAD; i < count; i += 256) y[i] = 2 * x[i];
}
KERNEL listed(int *counts, float *y) {
  if (counts[GROUP]) y[INDEX] = spin(THREAD, counts[GROUP]);
}
KERNEL ramp(float *y, int slope, int base) { y[INDEX] = spin(THREAD, base + slope * GROUP / 64); }

KERNEL byLoad(int *x, int *spare, float *y) { y[THREAD] = spin(THREAD, x[THREAD]); }
KERNEL byLds(int *x, int *spare, float *y) {
  SHARED int lds[32];
  lds[THREAD] = 2 * x[THREAD];
  barrier();
  y[THREAD] = spin(THREAD, lds[31 - THREAD]);
}
KERNEL byLdsBytes(int *x, int *spare, float *y) {
  SHARED int lds[32];
  ((u16 *)lds)[2 * THREAD + 1] = 0;
  barrier();
  ((u8 *)lds)[4 * THREAD + 1] = 1;
  barrier();
  ((u8 *)lds)[4 * THREAD] = x[THREAD];
  barrier();
  y[THREAD] = spin(THREAD, lds[31 - THREAD]);
}
KERNEL byLdsAtomic(int *x, int *spare, float *y) {
  SHARED int lds[32];
  lds[THREAD] = 7;
  barrier();
  __atomic_fetch_add(&lds[THREAD / 2], x[THREAD], __ATOMIC_RELAXED);
  barrier();
  y[THREAD] = spin(THREAD, lds[31 - THREAD]);
}
KERNEL besideData(int *count, int *data, float *y) {
  SHARED int lds[32];
  lds[THREAD] = 2 * data[THREAD];
  barrier();
  y[32 + THREAD] = lds[31 - THREAD];
  barrier();
  if (THREAD == 0) lds[0] = *count;
  barrier();
  y[THREAD] = spin(THREAD, lds[0]);
}
DEVICE int variable;
KERNEL toVariable(float *y) { variable = y[THREAD] = THREAD; }
KERNEL byStore(int *x, int *spare, float *y) {
  spare[THREAD] = 3 * x[THREAD];
  barrier();
  y[THREAD] = spin(THREAD, spare[31 - THREAD]);
}
KERNEL byScratch(int *x, int *spare, float *y) {
  volatile int table[64];
  for (int i = 0; i < 64; ++i) table[i] = x[i % 32];
  y[THREAD] = spin(THREAD, table[x[THREAD] % 64]);
}
KERNEL byEitherSide(int *x, int *spare, float *y) {
  int count;
  if (THREAD % 2) count = spin(x[THREAD] % 2, x[1] % 3) * 20;
  else count = ((volatile int *)x)[THREAD] % 5;
  y[THREAD] = spin(THREAD, count);
}
DEVICE __attribute__((noinline)) int twice(int x) { return 2 * x; }
KERNEL byCall(int *x, int *spare, float *y) {
  spare[THREAD] = 1;
  y[THREAD] = spin(THREAD, twice(x[THREAD]));
}

KERNEL chain(int *turn, float *y, int last) {
  while (__atomic_load_n(turn, __ATOMIC_ACQUIRE) != last - GROUP) {}
  y[INDEX] = 1;
  if (THREAD == 0) __atomic_store_n(turn, last - GROUP + 1, __ATOMIC_RELEASE);
}
KERNEL lastFinishes(int *arrived, float *y, int count) {
  if (THREAD == 0 && __atomic_fetch_add(arrived, 1, __ATOMIC_RELAXED) == count - 1)
    *y = spin(*y, 10000);
}
"""
UNITS = {"gfx942": 304, "gfx950": 256, "gfx1201": 32}


def time(kernel, grid, block, *args, chip="gfx950", **options):
    args = [np.int32(arg) if isinstance(arg, int) else arg for arg in args]
    return profile(compile_hip(SOURCE, chip), kernel, grid, block, args, **options)


def floats(count):
    return np.zeros(count, np.float32)


def running(timing):
    return timing.cycles - timing.stalls["launch"]


@pytest.mark.parametrize("chip", CHIPS)
def test_timing_runs_the_whole_launch_and_a_profile_changes_nothing(chip):
    x, y = np.arange(1 << 21, dtype=np.float32), floats(1 << 21)
    call = compile_hip(SOURCE, chip), "scale", 2048, 256, [x, y]
    sampled = profile(*call)
    assert not y.any() and sampled.surveyed_workgroups < sampled.workgroups == 2048
    counters = launch(*call, timing=chip, checks=False)
    assert (y == 2 * x).all() and counters.timing.surveyed_workgroups == 2048
    assert counters.timing.cycles == sampled.cycles
    assert sampled.issue_cycles + sum(sampled.stalls.values()) == pytest.approx(sampled.cycles)
    assert json.loads(counters.to_json())["timing"]["cycles"] == sampled.cycles
    assert launch(*call, workgroups=[5], timing=True).timing.cycles == sampled.cycles
    assert launch(*call, workgroups=[5]).timing is None and (counters + counters).timing is None


def test_every_supported_device_has_a_row():
    support = (Path(__file__).parents[4] / "docs/support.md").read_text()
    rows = re.findall(r"^\| (\w+) \| (gfx\d+) \| (\d+) \| \d+ \| (\S+) \| (\S+) \|", support, re.M)
    assert len(rows) >= 7
    for device, chip, units, gigahertz, terabytes in rows:
        timing = time("scale", 1, 64, floats(256), floats(256), chip=chip, device=device)
        assert (timing.device, timing.units) == (device, int(units))
        assert timing.gigahertz == float(gigahertz)
        assert timing.peak_bytes_per_cycle * timing.gigahertz == pytest.approx(
            1e3 * float(terabytes)
        )
    for chip, usual in zip(CHIPS, ["mi300x", "mi355x", "r9700"], strict=True):
        assert time("scale", 1, 64, floats(256), floats(256), chip=chip).device == usual


@pytest.mark.parametrize(
    ("device", "message"),
    [
        (
            "mi400",
            "no device 'mi400'; the code object is for gfx950, whose devices are mi355x, mi3",
        ),
        ("mi300x", "mi300x is a gfx942; the code object is for gfx950"),
        ("", "name the device or the chip"),
        (3, "name the device or the chip"),
    ],
)
def test_a_wrong_device_is_refused_before_anything_runs(device, message):
    x, y = floats(256) + 1, floats(256)
    with pytest.raises(LaunchError, match=message):
        launch(compile_hip(SOURCE, "gfx950"), "scale", 1, 64, [x, y], timing=device)
    assert not y.any()


@pytest.mark.parametrize("chip", CHIPS)
def test_a_stream_is_bound_by_bandwidth(chip):
    size = 1 << 26
    timing = time("scale", size // 1024, 256, floats(size), floats(size), chip=chip)
    assert timing.memory_bytes == pytest.approx(8 * size, 0.001)
    assert 0.7 < timing.bandwidth_use < 0.97 and timing.matrix_use == 0


def test_what_all_workgroups_read_comes_from_memory_once():
    timing = time("reread", 16384, 256, floats(1 << 16), floats(1 << 22))
    assert timing.memory_bytes == pytest.approx(4 * ((1 << 16) + (1 << 22)), 0.001)


def test_one_workgroup_cannot_use_the_device():
    x, y = floats(1 << 22), floats(1 << 22)
    serial, parallel = time("serial", 1, 256, x, y, 1 << 20), time("scale", 4096, 256, x, y)
    assert serial.memory_bytes == parallel.memory_bytes
    assert serial.cycles > 100 * parallel.cycles
    assert serial.device_use == 1 / 256 and serial.bandwidth_use < 0.01


def test_an_empty_grid_costs_a_launch():
    assert running(time("scale", 0, 64, floats(1), floats(1))) == 0


@pytest.mark.parametrize("chip", CHIPS)
def test_rounds(chip):
    """Two of these fit on a unit of gfx1201, and one on the others."""
    lds = 100 << 10 if chip == "gfx950" else 64 << 10
    full = UNITS[chip] * (2 if chip == "gfx1201" else 1)

    def rounds(grid):
        return time("ramp", grid, 32, floats(32 * grid), 0, 2000, chip=chip, lds_bytes=lds)

    one = running(rounds(1))
    for grid, count in (full, 1), (full + 1, 2), (3 * full, 3), (500 * full, 500):
        assert running(rounds(grid)) / one == pytest.approx(count, 0.03)
    assert rounds(3 * full).rounds == 3


def test_registers_limit_occupancy():
    timing = profile(assemble("", "gfx950"), "test", 1, 128, [None, None])
    assert timing.occupancy == 4 * (512 // 128) // 2


def test_one_long_workgroup_among_those_that_exit_early():
    def cycles(*long):
        counts = np.zeros(3000, np.int32)
        counts[list(long)] = 5000
        return running(time("listed", 3000, 64, counts, floats(3000 * 64)))

    assert cycles(1234) == pytest.approx(cycles(*range(256)), 0.03)
    assert cycles(1234) > 20 * cycles()


def test_unequal_work_takes_as_long_as_its_mean_and_a_tail():
    def cycles(slope, base):
        return running(time("ramp", 8192, 64, floats(1 << 19), slope, base, lds_bytes=100 << 10))

    even = cycles(0, 1280)
    assert cycles(-20, 2560) == pytest.approx(even, 0.05)
    assert cycles(20, 0) == pytest.approx(even, 0.07)


@pytest.mark.parametrize("chip", ["gfx950", "gfx1201"])
@pytest.mark.parametrize(
    "kernel",
    [
        "byLoad",
        "byLds",
        "byLdsBytes",
        "byLdsAtomic",
        "byStore",
        "byScratch",
        "byEitherSide",
        "byCall",
    ],
)
def test_data_steers_the_profile_as_it_does_a_run(kernel, chip):
    x, spare = np.arange(100, 132, dtype=np.int32), np.zeros(32, np.int32)
    call = compile_hip(SOURCE, chip), kernel, 1, 32, [x, spare, floats(32)]
    timing = profile(*call)
    assert not spare.any() and "argument 0" in timing.steering_regions
    steps = sum(line.executions for line in timing.instructions)
    assert steps == sum(launch(*call).instructions.values()) > 200


@pytest.mark.parametrize("chip", ["gfx950", "gfx1100", "gfx1201"])
def test_data_that_shares_lds_with_a_count_is_not_computed(chip):
    count, data = np.full(1, 77, np.int32), np.zeros(32, np.int32)
    timing = time("besideData", 1, 32, count, data, floats(64), chip=chip)
    assert max(line.executions for line in timing.instructions) == 77
    assert timing.steering_regions == {"argument 0"}


def test_the_written_regions_are_arrays():
    assert time("toVariable", 1, 1, floats(1)).written_regions == {"argument 0"}


def test_a_matrix_result_can_steer():
    body = """v_mov_b32 v1, 2.0; s_nop 4; v_mfma_f32_16x16x4_f32 v[4:7], v1, v1, 0; s_nop 15
        v_cvt_u32_f32 v4, v4; s_nop 4; v_readfirstlane_b32 s8, v4
        again: s_sub_u32 s8, s8, 1; s_cmp_lg_u32 s8, 0; s_cbranch_scc1 again"""
    timing = profile(assemble(body, "gfx950"), "test", 1, 64, [None, None])
    assert max(line.executions for line in timing.instructions) == 16


@pytest.mark.parametrize(
    "partial",
    ["v_writelane_b32 v1, 3, 5", "v_mov_b32_dpp v1, v0 row_shr:1 row_mask:2 bank_mask:15"],
)
def test_a_write_of_some_lanes_leaves_the_others_steering(partial):
    body = f"""v_mov_b32 v1, 16; s_nop 4; {partial}; s_nop 4; v_readfirstlane_b32 s8, v1
        again: s_add_i32 s8, s8, -1; s_cmp_gt_i32 s8, 0; s_cbranch_scc1 again"""
    timing = profile(assemble(body, "gfx950"), "test", 1, 64, [None, None])
    assert max(line.executions for line in timing.instructions) == 16


def test_workgroups_that_wait_for_each_other():
    turn, y = np.zeros(1, np.int32), floats(64 * 40)
    chained, alone = time("chain", 40, 64, turn, y, 39), time("chain", 1, 64, turn, y, 0)
    assert not turn.any() and not y.any()
    assert alone.cycles <= chained.cycles < 2 * alone.cycles
    with pytest.raises(Finding, match="deadlock"):
        time("chain", 40, 64, turn, y, 41, step_limit=10_000)


def test_the_workgroup_that_arrives_last_is_found():
    arrived = np.zeros(1, np.int32)
    assert running(time("lastFinishes", 5000, 64, arrived, floats(1), 5000)) > 10000 * 16
    assert arrived[0] == 0


def test_faults():
    with pytest.raises(Finding, match="step limit of 1000 "):
        time("ramp", 1, 64, floats(64), 0, 10**9, step_limit=1000)
    with pytest.raises(Finding, match="out of bounds"):
        time("listed", 8, 64, np.ones(4, np.int32), floats(512))
    with pytest.raises(Finding, match="missing wait"):
        body = "v_mov_b32 v1, 0; global_load_dword v2, v1, s[4:5]; v_mov_b32 v3, v2; s_trap 2"
        launch(assemble(body, "gfx950"), "test", 1, 64, [floats(1), None], timing=True)


def test_power_lowers_the_clock():
    body = ".rept 4000; v_mfma_f32_16x16x32_f16 a[0:3], v[8:11], v[12:15], a[0:3]; .endr"
    few, many = (profile(assemble(body, "gfx950"), "test", n, 256, [None, None]) for n in (8, 256))
    assert few.gigahertz == 2.4 and 1.2 < many.gigahertz < 1.6
    assert many.cycles == pytest.approx(few.cycles, 0.02)
    assert many.microseconds > 1.4 * few.microseconds


@pytest.mark.parametrize("chip", ["gfx950", "gfx1201"])
def test_causal_attention_of_another_compiler(chip, monkeypatch):
    monkeypatch.setattr(test_triton, "launch", functools.partial(profile, device=chip))

    def attend(tokens):
        q, out = np.zeros((tokens, 64), np.float16), np.zeros((tokens, 64), np.float32)
        arguments = [q, q.copy(), q.copy(), out, np.int32(tokens)]
        return test_triton.run(
            test_triton.attention, chip, tokens // 64, arguments, {}, async_copy=chip == "gfx950"
        )

    # Each workgroup has a unit to itself, and the last one sees all keys.
    short, long = attend(1024), attend(2048)
    assert running(long) / running(short) == pytest.approx(2, 0.1)
    assert 0 < long.matrix_use < 0.5


def test_the_disassembly_shows_cycles_and_conflicts():
    body = (
        "v_lshlrev_b32 v1, 5, v0; ds_read_b128 v[4:7], v1; s_nop 9; s_branch over; s_nop 3; over:"
    )
    timing = profile(assemble(body, "gfx950", lds=4096), "test", 1, 64, [None, None])
    assert re.search(r"0x\w+ +1\.0 +40 +\S+% +40\.0 +nop +s_nop 9\n", timing.disassembly())
    assert "ds_read_b128 v[4:7], v1 ; bank conflicts: 4.0 cycles each" in timing.disassembly()
    assert re.search(r"stall: nop +40 ", str(timing))


@pytest.mark.parametrize("chip", CHIPS)
def test_the_trace_covers_each_wave_without_overlap(chip):
    timing = time("reread", 1, 4 * lanes(chip), floats(1 << 16), floats(256), chip=chip)
    events = json.loads(chrome_trace([timing, timing]))["traceEvents"]
    threads = [(e["pid"], e["tid"]) for e in events if e["name"] == "thread_name"]
    assert len(threads) == 8
    for thread in threads:
        slices = [e for e in events if e["ph"] == "X" and (e["pid"], e["tid"]) == thread]
        for this, following in itertools.pairwise(slices):
            assert round(1000 * (this["ts"] + this["dur"])) == round(1000 * following["ts"])
        assert {"stall: memory", "s_endpgm"} <= {each["name"] for each in slices}
    end = max(e["ts"] + e["dur"] for e in events if e["ph"] == "X")
    assert round(1000 * end) == 2 * running(timing)
