"""Devices that share memory."""

import numpy as np
import pytest
from emulator.kernels import CHIPS, GFX11, compile_hip

from rocq.emulator import Finding, Launch, Memory, launch_ranks

on_each_chip = pytest.mark.parametrize("chip", CHIPS + GFX11[:1])

# Each workgroup sends 128 values to the next rank, and then raises a flag there.
SOURCE = """
enum { Release = 1, Wait = 2, Acquire = 4, Barrier = 8, SystemScope = 16 };
KERNEL pass_on(u32 **inboxes, u32 *y, int rank, int ranks, int steps) {
  u32 *own = inboxes[rank] + 129 * GROUP, *next = inboxes[(rank + 1) % ranks] + 129 * GROUP;
  next[THREAD] = 1000 * rank + INDEX;
  if (steps & Barrier) barrier();
  if (THREAD == 0) {
    if (steps & Release) {
      if (steps & SystemScope) __builtin_amdgcn_fence(__ATOMIC_RELEASE, "");
      else __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
    }
    __atomic_store_n(next + 128, 1, __ATOMIC_RELAXED);
    while (!__atomic_load_n(own + 128, __ATOMIC_RELAXED) && steps & Wait) {}
    if (steps & Acquire) __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "");
  }
  barrier();
  y[INDEX] = own[THREAD];
}
KERNEL ticket(u32 *counter, u32 *y) { y[GROUP] = __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED); }
DEVICE u64 now() { return __builtin_readsteadycounter(); }
KERNEL wait(u32 *flag, u64 *waited, u64 ticks) {
  u64 start = now();
  while (!__atomic_load_n(flag, __ATOMIC_ACQUIRE))
    if (now() - start > ticks) { *waited = now() - start; return; }
}
KERNEL raise(u32 *flag) { __atomic_store_n(flag, 1, __ATOMIC_RELEASE); }
KERNEL copy(u32 *from, u32 *to) { to[INDEX] = from[INDEX]; }
"""
RELEASE, WAIT, ACQUIRE, BARRIER, SYSTEM_SCOPE, ALL = 1, 2, 4, 8, 16, 31


def pass_on(chip, steps, seed, ranks=3, present=3):
    memory = Memory()
    inboxes = np.zeros((ranks, 2 * 129), np.uint32)
    table = np.array([memory.map(inbox, "inbox") for inbox in inboxes])
    y = np.zeros((ranks, 256), np.uint32)
    hsaco = compile_hip(SOURCE, chip)
    launches = [
        [Launch(hsaco, "pass_on", 2, 128, [table, y[rank], *np.int32([rank, ranks, steps])])]
        for rank in range(present)
    ]
    counters = launch_ranks(launches, seed=seed, memory=memory, step_limit=100_000)
    np.testing.assert_array_equal(y, 1000 * np.roll(range(ranks), 1)[:, None] + range(256))
    return counters


@on_each_chip
def test_release_and_acquire_order_a_message(chip):
    for seed in range(20):
        counters = pass_on(chip, ALL, seed)
        assert [each.regions["inbox"].written.bytes for each in counters] == [2 * 129 * 4] * 3


@pytest.mark.parametrize(
    ("chip", "missing"),
    [
        *[(chip, step) for chip in CHIPS for step in (RELEASE, ACQUIRE, BARRIER, SYSTEM_SCOPE)],
        # On gfx11, the waits of the barrier are a release to the system.
        *[("gfx1100", steps) for steps in (ACQUIRE, BARRIER, BARRIER + RELEASE)],
    ],
)
def test_missing_ordering_is_found_in_every_interleaving(chip, missing):
    for seed in range(10):
        with pytest.raises(
            Finding, match=r"race between ranks: .*\n  in rank \d, kernel 'pass_on'"
        ):
            pass_on(chip, ALL - missing, seed)


@on_each_chip
def test_missing_wait_for_the_flag(chip):
    with pytest.raises(Finding, match="race between ranks"):
        pass_on(chip, ALL - WAIT, seed=0)


@on_each_chip
def test_absent_rank_is_a_deadlock(chip):
    with pytest.raises(Finding, match="deadlock"):
        pass_on(chip, ALL, seed=0, present=2)


@on_each_chip
def test_the_seed_chooses_the_interleaving(chip):
    def order(seed):
        counter, y = np.zeros(1, np.uint32), np.zeros((2, 4), np.uint32)
        hsaco = compile_hip(SOURCE, chip)
        launch_ranks([[Launch(hsaco, "ticket", 4, 1, [counter, row])] for row in y], seed=seed)
        assert sorted(y.flat) == list(range(8))
        return y.tobytes()

    assert order(1) == order(1)
    assert len({order(seed) for seed in range(20)}) > 5


@pytest.mark.parametrize("seconds", [0.001, 600])
@on_each_chip
def test_time_passes_only_while_everyone_waits(chip, seconds):
    hsaco, ticks = compile_hip(SOURCE, chip), np.uint64(seconds * 1e8)
    flag, waited = np.zeros(1, np.uint32), np.zeros(1, np.uint64)
    waiter = [Launch(hsaco, "wait", 1, 1, [flag, waited, ticks])]
    x = np.zeros(2**18, np.uint32)
    late = [Launch(hsaco, "copy", 1024, 256, [x, x]), Launch(hsaco, "raise", 1, 1, [flag])]
    launch_ranks([waiter, late])
    assert waited == 0
    flag[0] = 0
    launch_ranks([waiter, []])
    assert ticks < waited < 2 * ticks


@on_each_chip
def test_order_carries_over_the_ends_of_kernels(chip):
    hsaco = compile_hip(SOURCE, chip)
    x, (shared, y) = np.arange(256, dtype=np.uint32), np.zeros((2, 256), np.uint32)
    flag = np.zeros(1, np.uint32)
    sender = [Launch(hsaco, "copy", 4, 64, [x, shared]), Launch(hsaco, "raise", 1, 1, [flag])]
    wait = Launch(hsaco, "wait", 1, 1, [flag, None, np.uint64(2**40)])
    receive = Launch(hsaco, "copy", 4, 64, [shared, y])
    launch_ranks([sender, [wait, receive]])
    np.testing.assert_array_equal(y, x)
    with pytest.raises(Finding, match="race between ranks"):
        launch_ranks([sender, [receive, wait]])
