"""The benchmarks, on small products."""

import dataclasses
import sys

import gpu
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
    product = workloads.PRODUCTS[name]
    product = dataclasses.replace(product, **SMALL | {"m": min(product.m, 256)})
    operands = product.operands()
    peer = triton_peers.tightest(one_configuration(name, **constants))
    theirs = overhead.measure_triton(peer, product, operands)
    assert theirs.counters.instructions["matrix"] > 0
    assert overhead.measure_rocq(product, operands).counters.instructions["matrix"] > 0

    wrong = dataclasses.replace(operands, exact=operands.exact * 1.02)
    with pytest.raises(SystemExit, match="Triton is wrong by"):
        overhead.measure_triton(peer, product, wrong)


@pytest.fixture
def report(hip, monkeypatch, tmp_path):
    """Runs the command for a GPU's owner on the stand-in, whose graphs all take a millisecond."""
    product = workloads.Product("gfx942", "f16", "uint4_g128", 16, 128, 512)
    monkeypatch.setattr(gpu, "PRODUCTS", {"decode-gfx942": product})
    monkeypatch.setattr(gpu, "LAYERS", {"Llama-3.1-8B": {}})
    monkeypatch.setattr(gpu, "SHAPES", gpu.SHAPES[:1])
    requests = gpu.streams.independent_requests.source([2, 2], 64), "requests"
    monkeypatch.setattr(gpu.streams, "workloads", lambda: {"requests": requests})
    monkeypatch.setitem(triton_peers.CASES, "decode-gfx942", one_configuration("decode-gfx942"))

    def run(only):
        path = tmp_path / "report.md"
        flags = ["--device", "hip:1", "--repeats", "2", "--only", only, "--output", str(path)]
        monkeypatch.setattr(sys, "argv", ["gpu", *flags])
        with pytest.raises(SystemExit) as exit:
            gpu.main()
        return exit.value.code, path.read_text()

    return run


def test_a_gpu_is_checked_and_timed_beside_triton(report):
    status, text = report("gfx942 f16 x uint4_g128")
    assert status == 0
    assert "1 of 1 checks passed" in text
    [row] = (line.split(" | ") for line in text.splitlines() if "16x128x512" in line)
    assert (row[2], row[5]) == ("500.0", "500.0 |")


def test_a_gpu_runs_the_streams(report):
    status, text = report("streams")
    assert status == 0
    assert "| requests | 500.0 | 500.0 | 500.0 | 500.0 |" in text


def test_a_failure_on_a_gpu_is_reported_and_the_rest_goes_on(hip, report):
    hip.standInFail(b"hipModuleLaunchKernel", 1, 719)
    status, text = report("quantize mxfp6")
    assert status == 1
    assert "1 of 2 checks passed" in text
    assert "- quantize mxfp6_e2m3: cannot launch" in text
