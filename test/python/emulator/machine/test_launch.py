"""Counters, large launches, and launches that are refused."""

import _thread
import io
import json
import mmap
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
from emulator.kernels import CHIPS, assemble, compile_hip, lanes

from rocq.emulator import Counters, Finding, LaunchError, Memory, launch

SOURCE = """
KERNEL gather(const int *x, int *y, int step) { y[INDEX] = x[THREAD * step]; }
DEVICE int calls = 5;
KERNEL count(int *y) { *y = ++calls; }
KERNEL far(u8 *x) { x[(u64(GROUP) << 20) + THREAD] += GROUP % 251; }
KERNEL __attribute__((amdgpu_flat_work_group_size(1, 64))) forever(int *y) {
  for (;;) asm volatile("");
}
"""
X, Y = np.zeros(2048, np.int32), np.zeros(2048, np.int32)


@pytest.fixture
def hsaco():
    return compile_hip(SOURCE, "gfx942")


def test_instructions_by_class():
    body = """
      s_mov_b32 s8, 3
      again: v_mfma_f32_32x32x8_f16 v[16:31], v[2:3], v[2:3], v[16:31]
      s_sub_u32 s8, s8, 1; s_cmp_eq_u32 s8, 0; s_cbranch_scc0 again
      v_mov_b32 v1, 0; s_nop 0; s_barrier
    """
    counters = launch(assemble(body, "gfx942"), "test", 5, 128, [None, None])
    assert (counters.workgroups, counters.waves, counters.matrix_cycles) == (5, 10, 10 * 3 * 32)
    each = {name: count // 10 for name, count in counters.instructions.items() if count}
    assert each == {"matrix": 3, "salu": 12, "valu": 1, "nop": 1, "barrier": 1, "wait": 1}
    assert counters.opcodes["v_mov_b32"] == 10
    assert json.loads((counters + counters).to_json())["matrix_cycles"] == 1920
    assert "matrix-core cycles" in str(counters)
    assert counters + Counters() == counters


@pytest.mark.parametrize(
    ("chip", "width", "step", "conflicts"),
    [
        *[(chip, width, width // 8, 0) for chip in CHIPS for width in (32, 64, 128)],
        *[(chip, 32, 0, 0) for chip in CHIPS],
        ("gfx942", 32, 128, 2 * 31),
        ("gfx950", 32, 128, 31),
        ("gfx1201", 32, 128, 31),
        ("gfx942", 64, 16, 4 * 1),
        ("gfx942", 128, 128, 8 * 7),
        ("gfx950", 128, 128, 4 * 7),
        ("gfx1201", 128, 32, 4 * 1),
    ],
)
def test_bank_conflicts_of_reads(chip, width, step, conflicts):
    body = f"v_mul_u32_u24 v1, {step}, v0; ds_read_b{width} v[4:{3 + width // 32}], v1"
    counters = launch(assemble(body, chip, 8192), "test", 1, lanes(chip), [None, None])
    assert (counters.lds_read_conflicts, counters.lds_write_conflicts) == (conflicts, 0)


def test_bank_conflicts_of_writes():
    body = "v_lshlrev_b32 v1, 5, v0; ds_write_b128 v1, v[4:7]"
    counters = launch(assemble(body, "gfx942", 8192), "test", 1, 64, [None, None])
    assert (counters.lds_read_conflicts, counters.lds_write_conflicts) == (0, 8)


@pytest.mark.parametrize(("step", "distinct", "lines"), [(0, 4, 1), (1, 256, 2), (16, 256, 32)])
def test_traffic_of_each_region(hsaco, step, distinct, lines):
    memory = Memory()
    memory.map(X, "x")
    regions = launch(hsaco, "gather", 3, 64, [X, Y, np.int32(step)], memory=memory).regions
    read, written = regions["x"].read, regions["argument 1"].written
    assert (read.bytes, read.lines) == (3 * 256, 3 * lines)
    assert (read.distinct_bytes, read.distinct_lines) == (distinct, lines)
    assert (written.bytes, written.distinct_bytes, written.distinct_lines) == (768, 768, 6)
    assert regions["x"].written.bytes == 0


def test_results_do_not_depend_on_threads(hsaco):
    args = [X, Y, np.int32(3)]
    assert launch(hsaco, "gather", 32, 64, args, threads=1) == launch(
        hsaco, "gather", 32, 64, args, threads=5
    )
    for _ in range(10):
        with pytest.raises(Finding, match=r"workgroup \(32, 0, 0\)"):
            launch(hsaco, "gather", 999, 64, args, threads=5)


def test_any_number_of_threads_may_be_asked_for():
    counters = launch(assemble("", "gfx942"), "test", 100_000, 1, [None, None], threads=2**32 - 1)
    assert counters.workgroups == 100_000


def test_much_scratch_memory_leaves_room_for_few_workgroups():
    body = """
      v_mov_b32 v1, 0; v_mov_b32 v2, 1; global_atomic_add v1, v2, s[4:5]
      again: global_load_dword v3, v1, s[4:5] sc1; s_waitcnt vmcnt(0)
      v_cmp_gt_u32 vcc, {}, v3; s_cbranch_vccnz again
    """

    def meet(groups):
        hsaco = assemble(body.format(groups * 1024), "gfx942", scratch=128 << 10)
        launch(hsaco, "test", groups, 1024, [np.zeros(1, np.int32), None], step_limit=1000)

    meet(8)
    with pytest.raises(Finding, match="deadlock"):
        meet(9)


def test_chosen_workgroups_over_a_tensor_past_4_gib(hsaco):
    x = np.frombuffer(mmap.mmap(-1, 5 << 30), np.uint8).reshape(-1, 1 << 20)
    counters = launch(hsaco, "far", len(x), 64, [x], workgroups=[3, (5000, 0, 0)])
    assert list(x[[2, 3, 5000 - 4096, 5000], 63]) == [0, 3, 0, 5000 % 251]
    assert (counters.workgroups, counters.regions["argument 0"].read.distinct_bytes) == (2, 128)


def test_a_tensor_larger_than_the_hosts_memory(hsaco):
    with tempfile.TemporaryFile() as sparse:
        x = np.memmap(sparse, np.uint8, "w+", shape=(300_000, 1 << 20))
    counters = launch(hsaco, "far", len(x), 64, [x], workgroups=[299_999])
    assert x[-1, 0] == 299_999 % 251
    assert counters.regions["argument 0"].written.distinct_lines == 1


def test_each_launch_starts_with_fresh_variables(hsaco):
    y = np.zeros(1, np.int32)
    for _ in range(2):
        launch(hsaco, "count", 1, 1, [y])
        assert y == 6


def test_an_empty_launch_does_nothing(hsaco):
    empty = np.zeros(0, np.int32)
    assert launch(hsaco, "gather", 0, 64, [empty, empty, np.int32(1)]).workgroups == 0
    with pytest.raises(Finding, match="which has 0 bytes"):
        launch(hsaco, "gather", 1, 64, [empty, Y, np.int32(1)])


def test_ctrl_c_stops_a_launch(hsaco):
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        launch(hsaco, "forever", 100, 64, [Y], step_limit=2**63)


def test_a_long_launch_shows_progress_on_a_terminal(hsaco, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if "0/100" in text:
                raise KeyboardInterrupt

    monkeypatch.setattr("sys.stderr", Terminal())
    with pytest.raises(KeyboardInterrupt):
        launch(hsaco, "forever", 100, 64, [Y], step_limit=2 * 10**9)


ONE = np.int32(1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kernel": "scatter"}, "scatter.*gather"),
        ({"args": [X, Y]}, "takes 3 arguments, but 2 were given"),
        ({"args": [X, Y, 1]}, "argument 2 is a value of 4 bytes.* not int"),
        ({"args": [X, Y, np.int64(1)]}, "argument 2 is a value of 4 bytes.* not int64"),
        ({"args": [X, Y, Y]}, "argument 2 is a value"),
        ({"args": [ONE, Y, ONE]}, "argument 0 is a pointer"),
        ({"args": [X[::2], Y, ONE]}, "argument 0 is not contiguous"),
        ({"args": [X.astype(">i4"), Y, ONE]}, "argument 0 has dtype >i4"),
        ({"block": 0}, "1 to 1024 work-items"),
        ({"block": (32, 33)}, "1 to 1024 work-items"),
        ({"kernel": "forever", "block": 65, "args": [Y]}, "1 to 64 work-items"),
        ({"grid": -1}, "the grid must be from 0"),
        ({"grid": (1, 1, 1, 1)}, "one to three axes"),
        ({"grid": 2**31}, "too large"),
        ({"grid": (1, 65537)}, "too large"),
        ({"lds_bytes": 65537}, "65537 bytes of LDS, but gfx942 has 65536"),
        ({"workgroups": [1]}, "outside the grid"),
        ({"workgroups": []}, "is empty"),
        ({"hsaco": "kernel.hsaco"}, "as bytes"),
        ({"hsaco": b""}, "ELF"),
        ({"hsaco": b"#!/bin/sh\n" * 20}, "ELF"),
        ({"hsaco": Path("/bin/sh").read_bytes()}, "AMD"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_launch(hsaco, changes, message):
    call = {"hsaco": hsaco, "kernel": "gather", "grid": 1, "block": 64, "args": [X, Y, ONE]}
    with pytest.raises(LaunchError, match=message):
        launch(**call | changes)


def test_another_chip():
    with pytest.raises(LaunchError, match="for gfx90a, but the emulator runs gfx942"):
        launch(compile_hip(SOURCE, "gfx90a"), "gather", 1, 64, [X, Y, ONE])
