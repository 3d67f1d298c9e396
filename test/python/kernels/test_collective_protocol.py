"""How ranks meet: from call to call, when they disagree, and when the protocol is broken."""

import functools
import re

import collective_reference as expected
import numpy as np
import pytest
from collective_reference import CHIPS, assert_same, build, operands

import rocq
from rocq.emulator import Finding

STEP = 8192
SEEDS = range(4)


@pytest.mark.parametrize("shots", [1, 2])
def test_a_replay_takes_nothing_from_the_round_before(shots):
    program = build("gfx942", 2, 64, "f16", f"shots = {shots}")
    # Pointers are all that a launch gets, so a graph has no number to freeze.
    assert all("buffer" in argument for argument in program.plan["launches"][0]["arguments"])
    calls = [[np.full((2, 64), value, np.float16)] for value in (1, 2, 3, 4)]
    for seed in SEEDS:
        outputs = program.emulate_calls(calls, seed=seed).outputs
        assert [np.unique(y).tolist() for y in outputs] == [[2], [4], [6], [8]]


def test_the_round_number_wraps():
    program = build("gfx942", 2, 64, "f16", "shots = 2")
    calls = [[np.full((2, 64), value, np.float16)] for value in range(131)]
    outputs = program.emulate_calls(calls, seed=0).outputs
    assert [np.unique(y).tolist() for y in outputs] == [[2 * value] for value in range(131)]


@pytest.mark.parametrize("seed", SEEDS)
def test_sizes_and_collectives_change_from_call_to_call(seed):
    program = mixed()
    xs = [operands(4, n, seed=n) for n in (4 * STEP + 32, 8, 0, 2 * STEP, 40)]
    outputs = program.emulate_calls([[x] for x in xs], seed=seed).outputs
    for x, y in zip(xs, outputs, strict=True):
        parts = expected.reduce_scatter(expected.all_reduce(x, "mxfp4"))
        assert_same(y, expected.all_gather(parts, "fp8"))


@functools.cache
def mixed():
    x = "tensor<?xbf16>"
    source = f"""func.func @f(%x: {x}) -> {x} {{
      %sum = rocq.all_reduce %x ranks = 4 codec = mxfp4 shots = 2 : {x}
      %part = rocq.reduce_scatter %sum ranks = 4 : {x} -> {x}
      %whole = rocq.all_gather %part ranks = 4 codec = fp8 : {x} -> {x}
      return %whole : {x}
    }}"""
    return rocq.compile(source, "gfx950", device="emulator")


@pytest.mark.parametrize("chip", CHIPS)
def test_a_rank_that_never_arrives(chip):
    x = operands(2, 3 * STEP)
    program = build(chip, 2, "?", "bf16", "codec = int4 shots = 2")
    with pytest.raises(
        RuntimeError, match=r"rank 0 timed out: rank 1 did not arrive within 0\.5 s"
    ):
        program.emulate([x[0], None], timeout=0.5)


@pytest.mark.parametrize("lengths", [(100, 101), (0, 1), (5 * STEP, 100)])
def test_a_rank_that_comes_with_another_size(lengths):
    program = build("gfx950", 2, "?", "bf16", "codec = int4 shots = 2")
    message = "rank 0 came to a collective with {} values, but rank 1 with {}".format(*lengths)
    for seed in SEEDS:
        with pytest.raises(RuntimeError, match=message):
            program.emulate([operands(1, length)[0] for length in lengths], seed=seed)


def without_release(text):
    return re.subn(r"rocq_tile\.fence release system\n", "\n", text)


def without_acquire(text):
    return re.subn(r"rocq_tile\.fence acquire system\n", "\n", text)


def without_flag_wait(text):
    """Takes its own flag for that of the sender."""
    raised = r"(fence release system\n.*?llvm\.store (%\w+),.*?)llvm\.load [^\n]* atomic [^\n]*"
    return re.subn(raised, r"\1arith.ori \2, \2 : i64", text, flags=re.DOTALL)


@pytest.mark.parametrize(
    ("chip", "damage"),
    [
        (chip, damage)
        for chip in CHIPS
        for damage in (without_release, without_acquire, without_flag_wait)
        # There a release is a wait for stores, which the barrier before it has too.
        if (chip, damage) != ("gfx1100", without_release)
    ],
)
def test_the_emulator_catches_a_broken_protocol(chip, damage):
    text, edits = damage(rocq.emit(expected.source(2, 64, "f16", "shots = 1"), "tile", chip))
    assert edits == 1
    for seed in SEEDS:
        with pytest.raises(Finding, match="release"):
            rocq.compile(text, chip).emulate(operands(2, 64, "f16"), seed=seed)
