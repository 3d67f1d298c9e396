import base64
import gc
import json
import pickle
import threading
import weakref

import numpy as np
import plans
import pytest
from plans import launch, plan, scratch

import rocq

X = np.arange(100, dtype=np.float32)
W = np.arange(100, dtype=np.float32)[::-1].copy()


def load(description, chip="gfx942"):
    return rocq.Program(plans.hsaco(description, chip), device="emulator")


@pytest.fixture(scope="module")
def twice():
    return load(plans.twice())


@pytest.fixture
def diamond():
    return load(plans.diamond())


@pytest.mark.parametrize("chip", ["gfx942", "gfx950", "gfx1201"])
def test_runs_streams_and_preparations(chip):
    program = load(plans.diamond(), chip)
    np.testing.assert_array_equal(program(X, W), 2 * X + 4 * W)


def test_follows_the_shapes_up_and_down(diamond):
    for n in [3, 100, 0, 65]:
        np.testing.assert_array_equal(diamond(X[:n], W[:n]), 2 * X[:n] + 4 * W[:n])


def test_counts_each_launch(diamond):
    emulation = diamond.emulate(X, W)
    assert [launch.kernel for launch in emulation.preparations] == ["twice"]
    assert [launch.kernel for launch in emulation.launches] == ["twice", "twice", "add"]
    assert emulation.launches[0].grid == (2, 1, 1)
    assert emulation.launches[0].counters.workgroups == 2


def test_any_order_that_the_plan_allows_is_right(diamond):
    firsts = set()
    for seed in range(16):
        emulation = diamond.emulate(X, W, seed=seed)
        np.testing.assert_array_equal(emulation.outputs[0], 2 * X + 4 * W)
        firsts.add("prepared 3" in emulation.launches[0].counters.regions)
    assert firsts == {False, True}


@pytest.mark.parametrize("waits", [[0], [1]])
def test_a_missing_event_shows_as_a_wrong_answer(waits):
    description = plans.diamond()
    description["launches"][2]["waits"] = waits
    program = load(description)
    np.testing.assert_array_equal(program(X, W), 2 * X + 4 * W)

    def outcomes():
        return [np.isnan(program.emulate(X, W, seed=s).outputs[0]).any() for s in range(24)]

    assert any(outcomes())
    assert outcomes() == outcomes()


def test_a_skipped_launch_passes_its_events_on():
    never = {"size": "s0", "min": 0, "max": 1}
    launches = [
        launch("twice", 0, 2),
        launch("clear", 2, stream=1, waits=[0], when=never),
        launch("twice", 2, 1, stream=2, waits=[1]),
    ]
    program = load(plan(launches, buffers=[scratch()]))
    for seed in range(16):
        np.testing.assert_array_equal(program.emulate(X, seed=seed).outputs[0], 4 * X)


@pytest.mark.parametrize(("n", "kernel"), [(16, "twice"), (17, "add")])
def test_runs_the_variant_for_the_size(n, kernel):
    small = launch("twice", 0, 1, when={"size": "s0", "min": 0, "max": 16})
    large = launch("add", 0, 0, 1, when={"size": "s0", "min": 17, "max": 2**40})
    emulation = load(plan([small, large])).emulate(X[:n])
    assert [launch.kernel for launch in emulation.launches] == [kernel]
    np.testing.assert_array_equal(emulation.outputs[0], 2 * X[:n])


def test_reads_constants():
    constant = {"kind": "constant", "data": base64.b64encode(W).decode()}
    np.testing.assert_array_equal(
        load(plan([launch("add", 0, 2, 1)], buffers=[constant]))(X), X + W
    )


def test_poisons_results_and_workspace_in_every_call():
    assert np.isnan(load(plan([]))(X, out=np.zeros_like(X))).all()
    program = load(plan([launch("twice", 2, 1), launch("twice", 0, 2)], buffers=[scratch()]))
    program(X)
    assert np.isnan(program(X)).all()


def test_zeroed_workspace_is_zeroed_again_after_a_failure():
    overrun = launch("clear", 1, when={"size": "s0", "min": 7, "max": 7})
    overrun["arguments"][0]["bytes"] = 4
    launches = [launch("accumulate", 0, 2), overrun, launch("twice", 2, 1), launch("clear", 2)]
    program = load(plan(launches, buffers=[scratch(zeroed=True)]))
    np.testing.assert_array_equal(program(X), 2 * X)
    with pytest.raises(rocq.EmulatorError, match="result 0"):
        program(X[:7])
    np.testing.assert_array_equal(program(X), 2 * X)


def test_a_write_that_the_plan_does_not_declare_is_a_finding():
    description = plans.twice()
    description["launches"][0]["arguments"][1]["access"] = "read"
    with pytest.raises(rocq.EmulatorError, match="result 0"):
        load(description)(X)


def test_notices_a_weight_that_changed_in_place(diamond):
    w = W.copy()
    diamond(X, w)
    w[5] = -1
    np.testing.assert_array_equal(diamond(X, w), 2 * X + 4 * w)


def test_does_not_keep_weights_alive(diamond):
    w = W.copy()
    diamond(X, w)
    watcher = weakref.ref(w)
    del w
    gc.collect()
    assert watcher() is None


def test_runs_chosen_workgroups_of_a_call_larger_than_its_memory(twice):
    x = np.zeros(2**30, np.float32)
    x[-1] = 21
    emulation = twice.emulate(x, workgroups=[(2**24 - 1,), (2**24,)])
    assert emulation.outputs[0][-1] == 42
    assert emulation.launches[0].counters.workgroups == 1


def test_chooses_workgroups_by_kernel(diamond):
    emulation = diamond.emulate(X, W, workgroups=lambda k, _: [(1, 0, 0)] if k == "add" else None)
    np.testing.assert_array_equal(emulation.outputs[0], np.where(X < 64, 0, 2 * X + 4 * W))
    with pytest.raises(ZeroDivisionError):
        diamond.emulate(X, W, workgroups=lambda *_: 1 / 0)


class Foreign:
    """An array that offers DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize(
    "x", [X[::2], X.astype(">f4"), X.astype(np.float64), X.astype(np.int8), X.tolist()]
)
def test_takes_any_array_with_the_right_values(twice, x):
    np.testing.assert_array_equal(twice(x), 2 * np.asarray(x, np.float32))


def test_reads_and_writes_dlpack_arrays_in_place(twice):
    y = np.zeros_like(X)
    out = Foreign(y)
    assert twice(Foreign(X), out=out) is out
    np.testing.assert_array_equal(y, 2 * X)


@pytest.mark.parametrize(
    ("arguments", "out", "error", "message"),
    [
        ((X,), None, TypeError, "example has 2 arguments, but was given 1"),
        ((X / np.float64(3), W), None, TypeError, "argument 0 must be float32, but is float64"),
        ((np.full(100, 2**60 + 1), W), None, TypeError, "must be float32, but is int64"),
        (("text", W), None, TypeError, "argument 0 must be float32"),
        ((X, rocq.quantize(W, "mxfp4")), None, TypeError, "must be f32, but is a QTensor of mxfp4"),
        ((X.reshape(4, 25), W), None, ValueError, r"shape \[4, 25\], but the program takes \[\?\]"),
        ((X, W[:9]), None, ValueError, "argument 1 is 9, but must equal dimension 0 of argument 0"),
        ((X, W), np.zeros(9, np.float32), ValueError, r"result 0 has shape \[9\], .* \[100\]"),
        ((X, W), np.zeros(100), TypeError, "result 0 must be float32, but is float64"),
        ((X, W), np.zeros(200, np.float32)[::2], ValueError, "must be contiguous and writable"),
        ((X, W), X, ValueError, "result 0 overlaps argument 0"),
    ],
)
def test_refuses_a_wrong_call(diamond, arguments, out, error, message):
    with pytest.raises(error, match=message):
        diamond(*arguments, out=out)


def test_threads_may_share_a_program(diamond):
    results = {}
    threads = [
        threading.Thread(target=lambda i=i: results.update({i: diamond(X + i, W)}))
        for i in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for i in range(4):
        np.testing.assert_array_equal(results[i], 2 * (X + i) + 4 * W)


def test_pickles(twice):
    twice(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(twice))(X), 2 * X)


def edited(path, value):
    description = node = plans.diamond()
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in parents:
        node = node[key]
    node[last] = value
    return description


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("version", 4, "version 4, but this rocq reads versions 1 to 3"),
        ("launches", None, "expected array at plan.launches"),
        ("launches.0.kernel", "absent", "absent"),
        ("launches.0.kernel", "add", "argument 2 of kernel add is not an i32"),
        ("launches.0.arguments", [], "kernel twice takes 3 arguments, but is given 0"),
        ("launches.0.block", [128, 1, 1], "not compiled for a block of 128x1x1"),
        ("launches.0.block", [0, 1, 1], "empty block"),
        ("launches.0.grid", [1, 1], r"three dimensions at plan.launches\[0\].grid"),
        ("launches.0.grid.0", "s7", "uses a symbol that no argument defines"),
        ("launches.0.grid.0", ["pow", 2, 2], "expected add, mul"),
        ("launches.0.stream", 64, "the limit is 64 streams"),
        ("launches.0.stream", -1, "expected an integer from 0"),
        ("launches.1.waits", [1], "waits for launch 1, which does not come before it"),
        ("launches.0.arguments.0.buffer", 9, "uses buffer 9, but there are 6"),
        ("launches.0.arguments.0.access", "write", "may not write argument 0"),
        ("launches.1.arguments.0.access", "write", "may not write prepared 3"),
        ("preparations.0.arguments.0.buffer", 0, "may not read argument 0"),
        ("buffers.1.index", 0, "two buffers name argument 0"),
        ("buffers.1.part", 1, "which the signature does not have"),
        ("buffers.4", {"kind": "constant", "data": "?"}, "expected Base64"),
        ("arguments.0.dtype", "f13", "unknown element type 'f13'"),
        ("checks", [{"kind": "prime", "buffer": 0, "columns": 4}], r"kind at plan.checks\[0\]"),
        ("checks", [{"kind": "mask", "buffer": 9, "columns": 4}], "9, which holds no tensor"),
        ("checks", [{"kind": "counts", "buffer": 0, "columns": 4}], r"at plan.checks\[0\].bound"),
        ("checks", [{"kind": "counts", "buffer": 0, "columns": 4, "bound": "s1"}], "no argument"),
        ("checks", [{"kind": "compliance", "buffer": 4, "columns": 4, "share": 1}], "not the data"),
        ("checks", [{"kind": "compliance", "buffer": 0, "columns": 4, "share": 2}], "outside 0 to"),
        (
            "checks",
            [{"kind": "gather", "buffer": 0, "columns": 4, "bound": 1, "bits": 0}],
            "0 bits",
        ),
        ("launches.0.fill", 2**63 - 1, "a fill out of range"),
        ("launches.0.start", -1, "has a time, wavefronts or a fill out of range"),
        ("launches.0.grid.0", 2.0**63, "a number is too large"),
    ],
)
def test_refuses_a_faulty_plan(path, value, message):
    with pytest.raises(ValueError, match=message):
        load(edited(path, value))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("buffers.5.bytes", 399, "twice uses 400 bytes of workspace 5, which has 399"),
        ("launches.2.grid.0", ["floordiv", 1, 0], "too large or undefined"),
        ("launches.2.grid.0", 2**26, "needs 67108864 workgroups along axis 0"),
        ("launches.2.arguments.3.i32", 2**31, "add takes 2147483648 as an i32"),
        ("buffers.4.bytes", ["mul", "s0", 2**62], "too large"),
    ],
)
def test_refuses_sizes_before_any_launch(path, value, message):
    out = np.zeros_like(X)
    with pytest.raises(ValueError, match=message):
        load(edited(path, value))(X, W, out=out)
    assert not out.any()


def test_refuses_a_call_before_it_prepares_the_weights():
    launched = []
    with pytest.raises(ValueError, match="which has 399"):
        load(edited("buffers.5.bytes", 399)).emulate(
            X, W, workgroups=lambda kernel, _: launched.append(kernel)
        )
    assert not launched


def test_refuses_workspace_that_the_machine_cannot_hold():
    description = plan([launch("clear", 2)], buffers=[scratch(bytes=2**46)])
    description["launches"][0]["arguments"][0]["bytes"] = 2**46
    with pytest.raises(RuntimeError, match=f"cannot allocate {2**46} bytes"):
        load(description)(X)


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "malformed"), ("[" * 10**6, "nests more than 128 deep"), ("[1e999]", "too large")],
    ids=range(3),
)
def test_refuses_what_is_not_json(text, message):
    with pytest.raises(ValueError, match=message):
        load(text)


def test_refuses_a_code_object_without_a_plan():
    with pytest.raises(ValueError, match=r"no \.rocq\.plan section"):
        rocq.Program(plans.kernels())


def test_refuses_an_unknown_device(twice):
    with pytest.raises(ValueError, match="unknown device 'cuda'"):
        rocq.Program(twice.hsaco, device="cuda")(X)


def test_draws_the_schedule():
    description = plans.diamond()
    for entry, start in zip(description["launches"], [0, 1, 5], strict=True):
        entry.update(start=start, microseconds=4)
    program = load(description)
    events = json.loads(program.chrome_trace())["traceEvents"]
    slices = [(e["name"], e["tid"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"]
    assert slices == [("twice", 0, 0, 4), ("twice", 1, 1, 4), ("add", 2, 5, 4)]
    assert [e["tid"] for e in events if e["ph"] == "s"] == [0, 1]
    assert "n1 -> n2 [style=dashed]" in program.graphviz()
