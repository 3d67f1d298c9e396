"""Races in global memory on one device, between plain accesses."""

import numpy as np
import pytest
from emulator.kernels import CHIPS, GFX11, assemble, barrier, compile_hip, lanes

from rocq.emulator import Finding, Launch, launch, launch_ranks

on_every_chip = pytest.mark.parametrize("chip", CHIPS + GFX11[:1])

SOURCE = """
KERNEL tiles(u8 *y, int step, int value) { y[GROUP * step + THREAD] = 1 + GROUP * value; }
KERNEL shift(u32 *x, u32 *y, int by) { y[INDEX] = x[INDEX + by] + 1; }
KERNEL one_writer(u32 *x, u32 *y, int writer, int at) {
  y[INDEX] = x[THREAD];
  if (GROUP == writer && THREAD == 0) x[at] = 1;
}
KERNEL twice(u32 *y, int first, int group) {
  if (GROUP == group) *y = first;
  asm volatile("" ::: "memory");
  *y = 2;
}
KERNEL reverse(u32 *x, u32 *y, int first, int second) {
  x[INDEX] = THREAD;
  if (first) barrier();
  asm volatile("" ::: "memory");
  y[INDEX] = x[INDEX ^ 127];
  if (second) barrier();
  asm volatile("" ::: "memory");
  x[INDEX] = 1000;
}
KERNEL count(u32 *x, u32 *done) { x[INDEX] += INDEX; *done = 1; }
"""


def run(chip, kernel, grid, block, arrays, *scalars, flags=(), **options):
    args = [*arrays, *np.int32(scalars)]
    return launch(compile_hip(SOURCE, chip, *flags), kernel, grid, block, args, **options)


def finding(*args, **options):
    with pytest.raises(Finding, match=r"^race in global memory") as error:
        run(*args, **options)
    return str(error.value)


@on_every_chip
def test_tiles_that_overlap_by_a_byte(chip):
    y = np.zeros(200 * 31, np.uint8)
    run(chip, "tiles", 200, 31, [y], 31, 1)
    np.testing.assert_array_equal(y, np.repeat(range(1, 201), 31))
    cause, place, _ = finding(chip, "tiles", 200, 31, [y], 30, 1).splitlines()
    assert cause.startswith("race in global memory: this writes byte 30 of 'argument 0', which `")
    assert cause.endswith(
        "(kernel 'tiles', workgroup (0, 0, 0), wave 0) writes, "
        "and no release and acquire at device scope order the two"
    )
    assert place == "  in kernel 'tiles', workgroup (1, 0, 0), wave 0, lane 0"


@on_every_chip
def test_workgroups_may_store_the_same_value(chip):
    y = np.zeros(64, np.uint8)
    run(chip, "tiles", 20, 32, [y], 1, 0)
    assert list(y) == [1] * 51 + [0] * 13
    y = np.zeros(1, np.uint32)
    for group in 0, 3:
        run(chip, "twice", 4, 1, [y], 2, group)
        finding(chip, "twice", 4, 1, [y], 1, group)


@pytest.mark.parametrize("by", [-32, 32])
@on_every_chip
def test_two_arguments_that_are_the_same_memory(chip, by):
    x = np.zeros(32 * 10, np.uint32)
    run(chip, "shift", 8, 32, [x, x[32:]], 32)
    assert x.sum() == 32 * 8
    source = x.view()
    source.flags.writeable = False
    finding(chip, "shift", 8, 32, [source, x[32:]], 32 + by)


@pytest.mark.parametrize("writer", [0, 150, 299])
@on_every_chip
def test_the_finding_and_the_memory_do_not_depend_on_the_threads(chip, writer):
    def outcome(threads):
        x, y = np.full(33, 7, np.uint32), np.zeros((300, 32), np.uint32)
        run(chip, "one_writer", 300, 32, [x, y], writer, 32, threads=threads)
        y[:] = 0
        message = finding(chip, "one_writer", 300, 32, [x, y], writer, 5, threads=threads)
        return message, x.tobytes(), y.tobytes()

    assert len({outcome(threads) for threads in [1, 2, 3, 8, 8, 8]}) == 1


@on_every_chip
def test_a_launch_that_runs_again_leaves_no_trace_of_the_first_try(chip):
    """The stores to `done` overlap harmlessly, which only a run on one thread can tell."""
    for threads in 1, 4:
        x, done = np.full(100 * 96, 5, np.uint32), np.zeros(1, np.uint32)
        counters = run(chip, "count", 100, 96, [x, done], threads=threads)
        np.testing.assert_array_equal(x, 5 + np.arange(len(x)))
        assert counters.workgroups == 100
        assert counters.regions["argument 0"].written.distinct_bytes == x.nbytes


@pytest.mark.parametrize(
    ("chip", "flags"),
    [
        *[(chip, ()) for chip in CHIPS + GFX11[:1]],
        ("gfx942", ("-mtgsplit",)),
        ("gfx1201", ("-mcumode",)),
        ("gfx1100", ("-mcumode",)),
    ],
)
def test_waves_need_barriers(chip, flags):
    x, y = np.zeros((2, 3 * 128), np.uint32)
    run(chip, "reverse", 3, 128, [x, y], 1, 1, flags=flags)
    assert list(y) == list(range(127, -1, -1)) * 3
    for barriers in [(0, 1), (1, 0)]:
        for in_step in False, True:
            message = finding(
                chip, "reverse", 3, 128, [x, y], *barriers, flags=flags, in_step=in_step
            )
            assert "no barrier" in message


def exchange(chip, wait, invalidate):
    x, y = np.zeros((2, 2 * lanes(chip)), np.uint32)
    body = f"""
      v_lshlrev_b32 v1, 2, v0; global_store_dword v1, v0, s[4:5]
      {wait}; {barrier(chip)}; {invalidate}
      v_xor_b32 v2, {4 * lanes(chip)}, v1; global_load_dword v3, v2, s[4:5]
      {"s_wait_loadcnt 0" if chip == "gfx1201" else "s_waitcnt vmcnt(0)"}
      global_store_dword v1, v3, s[6:7]
    """
    launch(assemble(body, chip), "test", 1, len(x), [x, y])
    np.testing.assert_array_equal(y, np.arange(len(x)) ^ lanes(chip))


@pytest.mark.parametrize(
    ("chip", "wait", "invalidate"),
    [
        ("gfx1201", "s_wait_storecnt 0", "global_inv scope:SCOPE_SE"),
        ("gfx1100", "s_waitcnt_vscnt null, 0", "buffer_gl0_inv"),
    ],
)
def test_waves_on_two_compute_units_need_a_wait_and_an_invalidation(chip, wait, invalidate):
    exchange("gfx942", "", "")
    exchange(chip, wait, invalidate)
    with pytest.raises(Finding, match="no barrier with a workgroup fence"):
        exchange(chip, "", invalidate)
    with pytest.raises(Finding, match="not invalidated at workgroup scope"):
        exchange(chip, wait, "")


def test_the_kind_can_be_ignored_or_listed():
    y = np.zeros(64, np.uint8)
    run("gfx950", "tiles", 3, 32, [y], 16, 1, ignore="race in global memory", threads=1)
    assert list(y) == [1] * 16 + [2] * 16 + [3] * 32
    y[:] = 0
    assert len(finding("gfx950", "tiles", 3, 32, [y], 16, 1, keep_going=True).splitlines()) == 3
    assert list(y) == [1] * 16 + [2] * 16 + [3] * 32


def test_the_end_of_a_kernel_orders_its_workgroups():
    hsaco, x = compile_hip(SOURCE, "gfx942"), np.zeros((3, 96), np.uint32)
    first = Launch(hsaco, "shift", 3, 32, [x[0], x[1], np.int32(0)])
    second = Launch(hsaco, "shift", 2, 32, [x[1], x[0], np.int32(32)])
    launch_ranks([[first, second]])
    assert list(x[0]) == [2] * 64 + [0] * 32
