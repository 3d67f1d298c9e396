"""The stream examples, and the schedules that the compiler gives them."""

import graphlib
import json
import re
import sys

import pytest
import streams
from streams import independent_requests, transformer_layer

import rocq


def run(example, monkeypatch, capsys, *arguments, bounds=None):
    monkeypatch.setattr(sys, "argv", ["example", *map(str, arguments)])
    example.main()
    output = capsys.readouterr().out
    errors = re.findall(r"against NumPy:? (\S+)", output)
    bounds = bounds or [0.01] * len(errors)
    assert errors and all(float(e) < bound for e, bound in zip(errors, bounds, strict=True))
    return output


@pytest.mark.parametrize("flags", [[], ["--sparse"], ["--target", "mi355x"]], ids=str)
def test_transformer_layer(monkeypatch, capsys, tmp_path, flags):
    run(transformer_layer, monkeypatch, capsys, "--views", tmp_path, *flags, bounds=[0.04, 0.01])
    events = json.loads((tmp_path / "layer.json").read_text())["traceEvents"]
    q, k, v = [event for event in events if event["ph"] == "X" and "matmul" in event["name"]][:3]
    assert len({q["tid"], k["tid"], v["tid"]}) == 3
    assert v["ts"] < q["ts"] + q["dur"]
    assert "style=dashed" in (tmp_path / "layer.dot").read_text()


@pytest.mark.parametrize("target", ["mi300a", "r9700"])
def test_independent_requests(monkeypatch, capsys, target):
    output = run(independent_requests, monkeypatch, capsys, "--target", target)
    assert "on 4 streams" in output


def test_more_streams_shorten_small_requests():
    source = independent_requests.source([16] * 8, 256)
    programs = [rocq.compile(source, "mi355x", max_streams=most) for most in streams.STREAMS]
    latencies = list(map(streams.latency, programs))
    assert latencies == pytest.approx([latencies[0] / most for most in streams.STREAMS], rel=0.1)


def test_products_that_fill_the_device_stay_on_one_stream():
    source = transformer_layer.source(transformer_layer.Sizes(8192, 4096, 4096, 4096))
    plan = rocq.compile(source, "mi300a", entry="qkv").plan
    assert {launch["stream"] for launch in plan["launches"]} == {0}


@pytest.mark.parametrize(("target", "width"), [("mi355x", 4096), ("r9700", 1024)])
def test_side_streams_wait_for_one_another_in_no_cycle(target, width):
    source = independent_requests.source([16] * 8, width)
    launches = rocq.compile(source, target).plan["launches"]
    order = graphlib.TopologicalSorter()
    for launch in launches:
        if launch["stream"]:
            order.add(launch["stream"], *(launches[i]["stream"] for i in launch["waits"]))
    assert len(set(order.static_order()) - {0}) > 1
