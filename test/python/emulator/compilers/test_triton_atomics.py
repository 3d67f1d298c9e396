"""Triton's kernels whose workgroups share their results must be right and have no finding."""

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from emulator.compilers.test_triton import run, tile
from emulator.kernels import CDNA, CHIPS, GFX11

from rocq.emulator import Finding

on_every_chip = pytest.mark.parametrize("chip", CHIPS + GFX11[:1])
SPLITS = 4


@triton.jit
def partial_product(a, b):
    row, k = 32 * tl.program_id(0), 32 * tl.program_id(1)
    x = tl.load(tile(a + row * 128 + k, 32, 32, 128, 1))
    return tl.dot(x, tl.load(tile(b + k, 32, 32, 1, 128)))


@triton.jit
def split_k(a, b, parts, counters, c, SEM: tl.constexpr, SCOPE: tl.constexpr):
    block = tl.program_id(0)
    own = parts + 4 * 1024 * block
    tl.store(tile(own + 1024 * tl.program_id(1), 32, 32, 32, 1), partial_product(a, b))
    tl.debug_barrier()
    if tl.atomic_add(counters + block, 1, sem=SEM, scope=SCOPE) == 3:
        tl.debug_barrier()
        total = tl.zeros((32, 32), tl.float32)
        for split in range(4):
            total += tl.load(tile(own + 1024 * split, 32, 32, 32, 1))
        tl.store(tile(c + 1024 * block, 32, 32, 32, 1), total)
        tl.store(counters + block, 0)


@triton.jit
def add_up(a, b, c, SEM: tl.constexpr):
    total = partial_product(a, b).to(c.dtype.element_ty)
    tl.atomic_add(tile(c + 1024 * tl.program_id(0), 32, 32, 32, 1), total, sem=SEM)


@triton.jit
def add_under_lock(a, b, locks, c):
    total, lock = partial_product(a, b), locks + tl.program_id(0)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.debug_barrier()
    sums = tile(c + 1024 * tl.program_id(0), 32, 32, 32, 1)
    tl.store(sums, tl.load(sums) + total)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def check(kernel, chip, extra, constants, dtype=np.float32, ignore=()):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-1, 2, (rows, 128)).astype(np.float16) for rows in (64, 32))
    c = np.zeros((64, 32), dtype)
    run(kernel, chip, (2, SPLITS), [a, b, *extra, c], constants, ignore=ignore)
    np.testing.assert_array_equal(c.astype(np.float32), np.float32(a) @ np.float32(b).T)


def check_split_k(chip, sem, scope):
    extra = [np.zeros(2 * SPLITS * 1024, np.float32), np.zeros(2, np.int32)]
    check(split_k, chip, extra, {"SEM": sem, "SCOPE": scope})


@on_every_chip
def test_split_k_with_a_last_arriver(chip):
    check_split_k(chip, "acq_rel", "gpu")


@pytest.mark.parametrize(
    ("chip", "sem", "scope"),
    [
        *[(chip, "release", "gpu") for chip in CHIPS],
        *[(chip, "acq_rel", "cta") for chip in CHIPS],
        (CDNA[1], "acquire", "gpu"),
        (GFX11[0], "release", "gpu"),
    ],
)
def test_split_k_with_too_weak_a_counter(chip, sem, scope):
    with pytest.raises(Finding, match=r"^race in global memory"):
        check_split_k(chip, sem, scope)


@pytest.mark.parametrize(
    ("dtype", "sem"), [(np.float32, "acq_rel"), (ml_dtypes.bfloat16, "relaxed")]
)
@on_every_chip
def test_split_k_with_atomic_sums(chip, dtype, sem):
    if chip != "gfx1201":
        check(add_up, chip, [], {"SEM": sem}, dtype)
        return
    # Triton gives its buffer atomics no scope there.
    with pytest.raises(Finding, match=r"^erratum: .*#10378"):
        check(add_up, chip, [], {"SEM": sem}, dtype)
    check(add_up, chip, [], {"SEM": sem}, dtype, ignore="erratum")


@on_every_chip
def test_split_k_under_a_lock(chip):
    check(add_under_lock, chip, [np.zeros(2, np.int32)], {})
