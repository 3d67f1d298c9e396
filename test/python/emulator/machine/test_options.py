"""The options of a launch that are meant for kernel authors."""

import pickle
import struct

import numpy as np
import pytest
from emulator.kernels import CHIPS, assemble, compile_hip

from rocq.emulator import Finding, Launch, LaunchError, Memory, launch, launch_ranks, parameters

SCALE = (
    "KERNEL scale(float factor, float *x, int count) { if (THREAD < count) x[THREAD] *= factor; }"
)

# Each stores 7 for a lane, in spite of its fault.
FAULTS = {
    "hazard": "v_mov_b32 v2, 7; v_readlane_b32 s8, v2, 0",
    "missing wait": "global_load_dword v3, v1, s[4:5]; v_mov_b32 v4, v3; s_waitcnt vmcnt(0)",
    "out of bounds": "global_store_dword v1, v1, s[4:5] offset:2048",
    "uninitialized": "ds_read_b32 v5, v1; s_waitcnt lgkmcnt(0); v_cmp_eq_u32 vcc, 0, v5; s_nop 4"
    "; s_cbranch_vccz 0",
}


def faulty(*faults):
    body = ";".join(["v_lshlrev_b32 v1, 2, v0", *faults, "v_mov_b32 v9, 7"])
    return assemble(body + "; global_atomic_umax v1, v9, s[6:7]", "gfx942", lds=256)


def run(hsaco, grid=1, **options):
    """The kinds of the faults that were listed, and whether the kernel got to its end."""
    y = np.zeros(64, np.uint32)
    try:
        launch(hsaco, "test", grid, 64, [np.zeros(64, np.uint32), y], **options)
    except Finding as finding:
        return [fault.kind for fault in finding.faults], bool((y == 7).all())
    return [], bool((y == 7).all())


@pytest.mark.parametrize("chip", CHIPS)
def test_packed_arguments(chip):
    hsaco, memory, x = compile_hip(SCALE, chip), Memory(), np.ones(4, np.float32)
    assert parameters(hsaco, "scale") == [(False, 0, 4), (True, 8, 8), (False, 16, 4)]
    packed = struct.pack("fQi", 2.5, memory.map(x, "x"), 3)
    counters = launch(hsaco, "scale", 1, 32, packed, memory=memory)
    assert x.tolist() == [2.5, 2.5, 2.5, 1]
    assert counters.regions["x"].written.bytes == 12
    with pytest.raises(LaunchError, match="arguments take 20 bytes, but 16 were given"):
        launch(hsaco, "scale", 1, 32, packed[:16], memory=memory)
    with pytest.raises(Finding, match="where nothing is mapped"):
        launch(hsaco, "scale", 1, 32, packed)


@pytest.mark.parametrize("kind", FAULTS)
def test_one_kind_is_turned_off(kind):
    hsaco, others = faulty(FAULTS[kind]), [other for other in FAULTS if other != kind]
    assert run(hsaco, ignore=kind) == ([], True)
    assert run(hsaco, ignore=others) == ([kind], False)


@pytest.mark.parametrize("kind", ["hazards", "deadlock", "unknown instruction"])
def test_a_kind_that_cannot_be_turned_off_is_refused(kind):
    with pytest.raises(LaunchError, match=f"'{kind}' is no kind .* 'missing wait'"):
        run(faulty(), ignore=[kind])


def test_an_ignored_access_out_of_bounds_is_left_out():
    hsaco = compile_hip(
        "KERNEL copy(const int *x, int *y) { y[THREAD] = x[63 - THREAD]; }", "gfx942"
    )
    x, y = np.arange(64, dtype=np.int32), np.full(64, -1, np.int32)
    launch(hsaco, "copy", 1, 64, [x[:60], y[:62]], ignore="out of bounds")
    assert y.tolist() == [0] * 4 + list(range(59, 1, -1)) + [-1] * 2


def test_going_on_lists_each_fault_once():
    hsaco = faulty(*FAULTS.values(), FAULTS["hazard"])
    assert run(hsaco, grid=5) == (["hazard"], False)
    assert run(hsaco, grid=5, keep_going=True) == ([*FAULTS, "hazard"], True)
    assert run(hsaco, keep_going=True, ignore="hazard") == ([*FAULTS][1:], True)
    assert run(faulty(), keep_going=True) == ([], True)


def test_a_fault_that_no_wave_can_pass_ends_the_list():
    hsaco = faulty(FAULTS["hazard"], "s_trap 2")
    assert run(hsaco, keep_going=True) == (["hazard", "trap"], False)


def test_the_list_does_not_depend_on_the_threads():
    source = """KERNEL test(int *x) {
      if (GROUP % 7 == 5) x[100 + GROUP] = 1;
      if (GROUP % 7 == 3) x[0] = x[200 + GROUP];
      if (GROUP == 40) __builtin_trap();
      if (GROUP > 40) *(long *)(x + 300) = 1;
    }"""
    hsaco = compile_hip(source, "gfx942")
    for threads in 1, 2, 8:
        with pytest.raises(Finding) as caught:
            launch(hsaco, "test", 64, 1, [np.zeros(1, np.int32)], keep_going=True, threads=threads)
        faults = pickle.loads(pickle.dumps(caught.value)).faults
        faults = [fault for fault in faults if not fault.kind.startswith("race")]
        for fault, group in zip(faults, [3, 5, 40], strict=True):
            assert f"workgroup ({group}, 0, 0)" in fault.message
            assert f"at {fault.address:#x}:" in fault.message
            assert fault.message in str(caught.value)


def test_ranks_go_on_too():
    def rank():
        arrays = [np.zeros(64, np.uint32), np.zeros(64, np.uint32)]
        return [Launch(faulty(*FAULTS.values()), "test", 1, 64, arrays)]

    with pytest.raises(Finding) as caught:
        launch_ranks([rank(), rank()], keep_going=True, ignore="hazard", in_step=True)
    assert sorted(fault.kind for fault in caught.value.faults) == sorted([*FAULTS][1:] * 2)


def test_waves_in_step_get_through_a_race_but_it_is_still_found():
    body = """
      v_lshlrev_b32 v1, 2, v0; ds_write_b32 v1, v0; v_sub_u32 v2, 508, v1; s_waitcnt lgkmcnt(0)
      ds_read_b32 v3, v2; s_waitcnt lgkmcnt(0); global_store_dword v1, v3, s[6:7]
    """
    hsaco, y = assemble(body, "gfx942", lds=512), np.zeros(128, np.uint32)
    for in_step in False, True:
        launch(hsaco, "test", 1, 128, [None, y], ignore=["race", "uninitialized"], in_step=in_step)
        assert (y.tolist() == list(range(127, -1, -1))) == in_step
    with pytest.raises(Finding, match=r"^race"):
        launch(hsaco, "test", 1, 128, [None, y], in_step=True)
