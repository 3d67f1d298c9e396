"""Workgroups of one launch that hand data to each other, as clang compiles them."""

import numpy as np
import pytest
from emulator.kernels import CDNA, CHIPS, GFX11, compile_hip

from rocq.emulator import Finding, Launch, launch, launch_ranks

on_every_chip = pytest.mark.parametrize("chip", CHIPS + GFX11[:1])

SOURCE = """
#define ADD(at, value, order, scope) \\
  __scoped_atomic_fetch_add(at, value, __ATOMIC_##order, __MEMORY_SCOPE_##scope)
#define LOAD(at, order, scope) __scoped_atomic_load_n(at, __ATOMIC_##order, __MEMORY_SCOPE_##scope)
#define STORE(at, value, order, scope) \\
  __scoped_atomic_store_n(at, value, __ATOMIC_##order, __MEMORY_SCOPE_##scope)
#define FENCE(order, scope) __builtin_amdgcn_fence(__ATOMIC_##order, scope)
enum Fault { None, NoBarrier, NoRelease, NarrowRelease, NoAcquire, NarrowAcquire, EarlyAcquire };

// Whether this workgroup is the last to arrive.
DEVICE bool arrive(u32 *counter, int groups, int fault) {
  SHARED bool is_last;
  if (fault != NoBarrier) barrier();
  if (THREAD == 0) {
    if (fault == NarrowRelease) FENCE(RELEASE, "workgroup");
    else if (fault != NoRelease) RELEASE("agent");
    if (fault == EarlyAcquire) FENCE(ACQUIRE, "agent");
    is_last = ADD(counter, 1, RELAXED, DEVICE) == groups - 1;
    if (fault == NarrowAcquire) FENCE(ACQUIRE, "workgroup");
    else if (fault < NoAcquire) FENCE(ACQUIRE, "agent");
    if (is_last) *counter = 0;
  }
  barrier();
  return is_last;
}
KERNEL split(u32 *parts, u32 *counter, u32 *y, int groups, int fault) {
  parts[INDEX] = INDEX;
  if (!arrive(counter, groups, fault)) return;
  for (int group = 0; group < groups; ++group) y[THREAD] += parts[128 * group + THREAD];
}
KERNEL accumulate(u32 *sums, u32 *counter, u32 *y, int groups, int fault) {
  ADD(sums + THREAD, INDEX, RELAXED, DEVICE);
  if (arrive(counter, groups, fault)) y[THREAD] = sums[THREAD];
}
KERNEL swap_in(u32 *sums, u32 *counter, u32 *y, int groups, int fault) {
  u32 old = sums[THREAD];
  while (!__atomic_compare_exchange_n(sums + THREAD, &old, old + INDEX, false, 0, 0)) {}
  if (arrive(counter, groups, fault)) y[THREAD] = sums[THREAD];
}
KERNEL no_wait(u32 *x, u32 *flag, int waits) {
  if (GROUP == 1) {
    while (!LOAD(flag, ACQUIRE, DEVICE)) {}
    x[1] = x[0];
    return;
  }
  x[0] = 7;
#ifdef __GFX9__
  asm volatile("buffer_wbl2 sc1" ::: "memory");
  if (waits) asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
#elif defined(__GFX11__)
  asm volatile("" ::: "memory");
  if (waits) asm volatile("s_waitcnt_vscnt null, 0" ::: "memory");
#else
  asm volatile("" ::: "memory");
  if (waits) asm volatile("s_wait_storecnt 0" ::: "memory");
#endif
  STORE(flag, 1, RELAXED, DEVICE);
}
KERNEL overwrite(u32 *x, u32 *counter, u32 *y, int groups, int late) {
  if (GROUP != late) y[GROUP] = x[THREAD];
  if (arrive(counter, groups, None)) x[THREAD] = 1;
  else if (GROUP == late) y[GROUP] = x[THREAD];
}
KERNEL locked(u32 *lock, u32 *total, int releases) {
  while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE)) {}
  *total += GROUP;
  if (releases) RELEASE("agent");
  STORE(lock, 0, RELAXED, DEVICE);
}
KERNEL between_waves(u32 *x, u32 *flag, int in_lds, int waits) {
  SHARED u32 shared;
  shared = 0;
  barrier();
  u32 *ready = in_lds ? &shared : flag;
  if (THREAD == 0) {
    x[0] = 7;
    ADD(ready, 1, RELEASE, WRKGRP);
  } else if (THREAD == 64) {
    while (waits && __atomic_exchange_n(ready, 0, __ATOMIC_ACQUIRE) == 0) {}
    x[1] = x[0];
  }
}
KERNEL tickets(u32 *x, u32 *counter, u32 *y, int groups) {
  x[GROUP] = GROUP;
  if (arrive(counter, groups, None))
    for (int group = 0; group < groups; ++group) *y += x[group];
}
"""
UNORDERED = "no release and acquire at device scope"
STALE = "not invalidated at device scope"
NO_BARRIER, NO_RELEASE, NARROW_RELEASE, NO_ACQUIRE, NARROW_ACQUIRE, EARLY_ACQUIRE = range(1, 7)


def schedules(chip, kernel, grid, block, make_args):
    """Yields a function for each of several interleavings, which returns the arguments."""
    hsaco = compile_hip(SOURCE, chip)

    def run(seed):
        args = make_args()
        if seed is None:
            launch(hsaco, kernel, grid, block, args)
        else:
            launch_ranks([[Launch(hsaco, kernel, grid, block, args)], []], seed=seed)
        return args

    for seed in [None, *range(8)]:
        yield lambda seed=seed: run(seed)


def always_found(runs, message=""):
    for run in runs:
        with pytest.raises(Finding, match=f"^race in global memory: .*{message}"):
            run()


def arguments(sizes, *scalars):
    return lambda: [*(np.zeros(size, np.uint32) for size in sizes), *np.int32(scalars)]


def reduction(chip, kernel, fault):
    return schedules(chip, kernel, 5, 128, arguments([5 * 128, 1, 128], 5, fault))


@pytest.mark.parametrize("kernel", ["split", "accumulate", "swap_in"])
@on_every_chip
def test_the_last_to_arrive_reads_what_the_others_left(chip, kernel):
    for run in reduction(chip, kernel, 0):
        _, counter, y, *_ = run()
        np.testing.assert_array_equal(y, np.arange(5 * 128).reshape(5, 128).sum(0))
        assert counter == 0


@pytest.mark.parametrize("kernel", ["split", "accumulate", "swap_in"])
@pytest.mark.parametrize("fault", [NO_BARRIER, NO_ACQUIRE, NARROW_ACQUIRE])
@on_every_chip
def test_missing_piece(chip, kernel, fault):
    always_found(reduction(chip, kernel, fault))


@pytest.mark.parametrize("fault", [NO_RELEASE, NARROW_RELEASE])
def test_each_xcd_has_its_own_cache(fault):
    for chip in CDNA:
        always_found(reduction(chip, "split", fault), UNORDERED)
    # With one L2, the waits of the workgroup's own release are all that it takes.
    for run in reduction("gfx1201", "split", fault):
        run()


@on_every_chip
def test_the_invalidation_must_follow_the_counter(chip):
    always_found(reduction(chip, "split", NO_ACQUIRE), STALE)
    always_found(reduction(chip, "split", EARLY_ACQUIRE))


@on_every_chip
def test_release_needs_its_wait(chip):
    for run in schedules(chip, "no_wait", 2, 1, arguments([2, 1], 1)):
        assert list(run()[0]) == [7, 7]
    always_found(schedules(chip, "no_wait", 2, 1, arguments([2, 1], 0)), UNORDERED)


@on_every_chip
def test_one_late_reader_among_many(chip):
    for run in schedules(chip, "overwrite", 20, 1, arguments([1, 1, 20], 20, -1)):
        assert run()[0] == 1
    always_found(schedules(chip, "overwrite", 20, 1, arguments([1, 1, 20], 20, 3)), UNORDERED)


@on_every_chip
def test_lock(chip):
    for run in schedules(chip, "locked", 6, 1, arguments([1, 1], 1)):
        assert run()[1] == 15
    always_found(schedules(chip, "locked", 6, 1, arguments([1, 1], 0)), UNORDERED)


@pytest.mark.parametrize("in_lds", [0, 1])
@on_every_chip
def test_atomics_order_the_waves_of_a_workgroup(chip, in_lds):
    for run in schedules(chip, "between_waves", 1, 128, arguments([2, 1], in_lds, 1)):
        assert list(run()[0]) == [7, 7]
    runs = schedules(chip, "between_waves", 1, 128, arguments([2, 1], in_lds, 0))
    always_found(runs, "no barrier")


def test_a_counter_that_very_many_workgroups_pass_on():
    groups = 30_000
    args = arguments([groups, 1, 1], groups)()
    launch(compile_hip(SOURCE, "gfx950"), "tickets", groups, 1, args)
    assert args[2] == groups * (groups - 1) // 2
