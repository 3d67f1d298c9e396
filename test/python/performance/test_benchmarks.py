"""The benchmarks, on small matmuls."""

import dataclasses

import overhead
import pytest
import triton_peers
import workloads

SMALL = {"m": 256, "n": 256, "k": 1024}


def one_configuration(name, **constants):
    case = triton_peers.CASES[name]
    fitting = (each for each in case.configs if constants.items() <= each.constants.items())
    return dataclasses.replace(case, configs=[next(fitting)])


@pytest.mark.parametrize(
    ("name", "constants"),
    [("mxfp4", {"BM": 128, "SHUFFLE_FOR": 16}), ("decode-gfx942", {"SCALE_LATE": 1})],
)
def test_both_compilers_are_counted_and_checked(name, constants):
    matmul = workloads.MATMULS[name]
    matmul = dataclasses.replace(matmul, **SMALL | {"m": min(matmul.m, 256)})
    operands = matmul.operands()
    peer = triton_peers.tightest(one_configuration(name, **constants))
    theirs = overhead.measure_triton(peer, matmul, operands)
    assert theirs.counters.instructions["matrix"] > 0
    assert overhead.measure_rocq(matmul, operands).counters.instructions["matrix"] > 0

    wrong = dataclasses.replace(operands, exact=operands.exact * 1.02)
    with pytest.raises(SystemExit, match="Triton is wrong by"):
        overhead.measure_triton(peer, matmul, wrong)
