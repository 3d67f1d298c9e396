"""The profiler on whole programs: from Python, from rocq-run, and in its benchmarks."""

import dataclasses
import json
import sys
from pathlib import Path

import numpy as np
import plans
import profiler_accuracy
import profiler_speed
import pytest
from emulator.kernels import compile_hip
from workloads import Matmul

import rocq
from rocq._run import main

X = np.arange(1000, dtype=np.float32)


@pytest.fixture(scope="module")
def diamond():
    return rocq.Program(plans.hsaco(plans.diamond()), device="emulator")


def test_emulate_times_each_launch_and_gives_whole_results(diamond):
    run = diamond.emulate(X, X, timing=True)
    assert (run.outputs[0] == 6 * X).all()
    timings = [launch.counters.timing for launch in run.launches]
    assert [(t.kernel, t.device) for t in timings] == [
        (k, "mi300x") for k in ("twice", "twice", "add")
    ]
    profile = diamond.profile(X, X)
    assert len(profile.preparations) == 1
    assert profile.cycles == run.profile.cycles == sum(timing.cycles for timing in timings)
    assert diamond.profile(X, X, device="mi325x").launches[0].device == "mi325x"
    assert (diamond(X, X) == 6 * X).all()


def test_a_call_is_timed_only_on_request(diamond):
    run = diamond.emulate(X, X)
    assert run.launches[0].counters.timing is None
    with pytest.raises(ValueError, match="timing=True"):
        _ = run.profile


def test_collectives_are_refused():
    peers = [{"kind": "peer", "distance": distance} for distance in range(2)]
    program = rocq.Program(plans.hsaco(plans.plan([plans.launch("twice", 0, 1)], buffers=peers)))
    with pytest.raises(ValueError, match="collectives"):
        program.profile([X, X])


def test_a_launch_runs_if_a_later_one_steers_by_its_result(monkeypatch):
    source = """
    KERNEL twice(float *x, float *y, int n) { y[INDEX] = 2 * x[INDEX]; }
    KERNEL spin(float *x, float *y, int n) {
      float value = THREAD;
      _Pragma("nounroll") for (int i = 0; i < x[GROUP]; ++i) value = value * value + 1;
      y[INDEX] = value;
    }"""
    monkeypatch.setattr(plans, "kernels", lambda chip: compile_hip(source, chip))
    launches = [plans.launch("twice", 0, 2), plans.launch("spin", 2, 1)]
    program = rocq.Program(plans.hsaco(plans.plan(launches, buffers=[plans.scratch()])))
    spin = program.profile(np.full(64, 300, np.float32)).launches[1]
    assert max(line.executions for line in spin.instructions) == 600


@pytest.mark.parametrize(
    ("chip", "element"), [("gfx950", "mxfp4"), ("gfx942", "bf16"), ("gfx1201", "f16")]
)
def test_a_large_gemm_is_profiled_without_its_data(chip, element):
    product = Matmul(chip, element, element, 4096, 4096, 2048)
    gemm = rocq.compile(product.source(), target=chip).profile(*product.zeros()).launches[-1]
    assert not gemm.steering_regions and gemm.surveyed_workgroups < gemm.workgroups
    assert 0.25 < gemm.matrix_use <= 1


@pytest.fixture
def run(diamond, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROCQ_DEVICE", "emulator")
    Path("p.hsaco").write_bytes(diamond.hsaco)
    np.save("x.npy", X)
    return lambda flags: main(["p.hsaco", "--input", "x.npy", "x.npy", *flags.split()])


@pytest.mark.parametrize("flags", ["", "--stats", "--output y.npy"])
def test_rocq_run_profiles(run, diamond, flags, capsys):
    assert run(f"--profile {flags}") == 0
    assert str(diamond.profile(X, X)) in capsys.readouterr().out
    assert "y.npy" not in flags or (np.load("y.npy") == 6 * X).all()


def test_rocq_run_gives_the_disassembly_and_the_trace(run, capsys):
    assert run("--disassembly --trace waves.json --profile-on mi300a") == 0
    printed = capsys.readouterr().out
    assert "simulated on mi300a" in printed and "global_store_dword" in printed
    events = json.loads(Path("waves.json").read_text())["traceEvents"]
    assert {event["pid"] for event in events} == {1, 2, 3}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--trace x.npy", "this is an input"),
        ("--trace p.hsaco", "this is an input"),
        ("--trace old.npy", "whose tensors would be lost"),
        ("--trace y.npy --output y.npy", "the same place"),
        ("--trace waves.json --profile-on r9700", "r9700 is a gfx1201"),
    ],
)
def test_rocq_run_refuses_and_loses_nothing(run, flags, message, capsys):
    np.save("old.npy", X)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(flags) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_speed_benchmark_runs(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["profiler_speed", "--size", "256"])
    monkeypatch.setattr(profiler_speed, "MATMULS", profiler_speed.MATMULS[:1])
    monkeypatch.setattr(profiler_speed, "LIMIT_SECONDS", 0)
    with pytest.raises(SystemExit, match="more than 0 seconds"):
        profiler_speed.main()
    assert "| gfx950 mxfp4 x mxfp4 |" in capsys.readouterr().out


def test_the_fit_finds_the_constants_that_made_the_times():
    timings = []
    for shape in (16, 256, 512), (16, 1024, 8192), (16, 32768, 4096), (4096, 4096, 2048):
        product = Matmul("gfx950", "bf16", "bf16", *shape)
        program = rocq.compile(product.source(), target="gfx950")
        timings += program.profile(*product.zeros()).launches
    constants = [getattr(timings[0]._calibration, name) for name in profiler_accuracy.CONSTANTS]
    other = profiler_accuracy.Calibration(*np.multiply(constants, [1.3, 1.15, 1, 0.8, 0.85]))
    row = profiler_accuracy.Row("hsa/gfx950/f4gemm/any.co", "mi355x", (1, 1, 1), 1, 0)
    rows = [
        dataclasses.replace(row, microseconds=t._recalibrate(other).microseconds) for t in timings
    ]
    assert max(abs(row.error(t)) for row, t in zip(rows, timings, strict=True)) > 0.1
    found = profiler_accuracy.fit(rows, timings, steps=4)
    for row, timing in zip(rows, timings, strict=True):
        assert abs(row.error(timing._recalibrate(found))) < 0.02
