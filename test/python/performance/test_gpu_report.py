"""`./dev gpu` on the stand-in, whose graphs all take a millisecond."""

import dataclasses
import os
import sys
import time
from functools import partial

import gpu
import gpu_cases
import isolation
import numpy as np
import pytest
import triton_peers
import workloads

import rocq


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.md"


@pytest.fixture
def report(hip, monkeypatch, path):
    matmul = workloads.Matmul("gfx942", "f16", "uint4_g128", 16, 128, 512)
    monkeypatch.setattr(gpu_cases, "MATMULS", {"decode-gfx942": matmul})
    monkeypatch.setattr(gpu_cases, "LAYERS", {"Llama-3.1-8B": {}})
    for sizes in "SHAPES", "MLP_SHAPES", "MESSAGES":
        monkeypatch.setattr(gpu_cases, sizes, getattr(gpu_cases, sizes)[:1])
    requests = gpu.streams.independent_requests.source([2, 2], 64), "requests"
    monkeypatch.setattr(gpu.streams, "workloads", lambda: {"requests": requests})
    case = triton_peers.CASES["decode-gfx942"]
    case = dataclasses.replace(case, configs=case.configs[:1])
    monkeypatch.setitem(triton_peers.CASES, "decode-gfx942", case)

    def run(only, chips="gfx1036,gfx942"):
        hip.standInReset(chips.encode())
        monkeypatch.setenv("ROCQ_STAND_IN_CHIPS", chips)
        flags = ["--repeats", "2", "--only", only, "--output", str(path)]
        monkeypatch.setattr(sys, "argv", ["gpu", *flags])
        with pytest.raises(SystemExit) as exit:
            gpu.main()
        return exit.value.code, path.read_text()

    return run


def test_a_gpu_is_checked_and_timed_beside_triton(report):
    status, text = report("gfx942 f16 x uint4_g128")
    assert status == 0
    assert "1 of 1 checks passed" in text and "unfinished" not in text
    assert "The collectives were not run" in text
    [row] = (line.split(" | ") for line in text.splitlines() if "16x128x512" in line)
    assert (row[2], row[5]) == ("500.0", "500.0 |")


def test_a_gpu_runs_the_streams(report):
    status, text = report("streams")
    assert status == 0
    assert "| requests | 500.0 | 500.0 | 500.0 | 500.0 |" in text


@pytest.mark.parametrize(
    ("only", "checks"),
    [("f32 to mxfp6", 2), ("fused MLP", 1), ("fp8_g128 x fp8_block128", 1), ("2 ranks, int4", 3)],
)
def test_what_is_covered(report, only, checks):
    status, text = report(only, "gfx950,gfx950")
    assert f"{checks} of {checks} checks passed" in text
    assert status == 0


def test_failures_and_crashes_are_reported_as_they_come_and_the_rest_goes_on(
    report, monkeypatch, path
):
    earlier = path.with_name("earlier.md")
    checks = {
        "first": int,
        "wrong": partial(int, "x"),
        "fault": os.abort,
        "copy": partial(os.link, path, earlier),
    }
    monkeypatch.setattr(gpu_cases.Bench, "checks", lambda _: checks)
    monkeypatch.setattr(gpu_cases, "MATMULS", {})
    monkeypatch.setattr(gpu.streams, "workloads", dict)
    status, text = report("")
    assert status == 1
    assert "2 of 4 checks passed" in text
    for each in text, earlier.read_text():
        assert "- wrong: invalid literal" in each and "- fault: crashed: Aborted" in each
    assert "unfinished.** It was written before: copy." in earlier.read_text()


def test_a_case_that_hangs_is_ended():
    with isolation.Worker(0.1) as worker, pytest.raises(isolation.Failed, match="did not end"):
        worker.run(partial(time.sleep, 600))


@pytest.mark.parametrize("op", ["all_reduce", "reduce_scatter", "all_gather"])
def test_a_collective_that_repeats_its_last_result_is_caught(monkeypatch, op):
    call, results = rocq.Program.__call__, []
    monkeypatch.setattr(
        rocq.Program, "__call__", lambda *given: results.append(call(*given)) or results[0]
    )
    with pytest.raises(gpu_cases.WrongResult, match="bound"):
        gpu_cases.Bench("emulator", "gfx950", "gfx950", 1, 2).check_collective(op, 2, "int4", 64)


@pytest.mark.parametrize("format", ["fp8_tensor", "fp8_block128"])
def test_operands_whose_rows_share_scales_may_be_tall(format):
    operands = workloads.Matmul("gfx950", format, format, 600, 700, 128).operands()
    y = operands.a.dequantize() @ operands.b.dequantize().T
    assert operands.error(y) < 1e-5 < operands.error(np.roll(y, 1, 0))
