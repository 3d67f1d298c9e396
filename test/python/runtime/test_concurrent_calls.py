"""One program on several streams, on several threads, and in graphs."""

import ctypes
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_void_p

import numpy as np
import plans
import pytest
from environment import BUILD
from plans import launch, scratch
from runtime.test_c_api import Span, Tensor
from stand_in import GpuArray, assert_holds, count, upload

import rocq
from rocq._devices import open_device
from rocq._operands import extent
from rocq._rocq import runtime

X = np.arange(100, dtype=np.float32)
W = X[::-1].copy()
PER_THREAD = 2


@pytest.fixture(scope="module")
def hsaco():
    return plans.hsaco(plans.diamond())


@pytest.mark.parametrize("place", [GpuArray, np.asarray], ids=["gpu", "host"])
def test_calls_on_two_streams_get_their_own_results(caller, hsaco, place):
    program, streams = rocq.Program(hsaco), [caller.stream(), caller.stream()]
    inputs = [(place(X + i), place(W * i)) for i in range(20)]
    outputs = [GpuArray(X) for _ in inputs]
    for i, y in enumerate(outputs):
        program(*inputs[i], out=y, stream=streams[i % 2])
    for i, y in enumerate(outputs):
        assert_holds(y, 2 * (X + i) + 4 * W * i, streams[i % 2])


def test_each_thread_has_its_own_default_stream(hip, hsaco):
    program, barrier = rocq.Program(hsaco), threading.Barrier(2, timeout=60)

    def work(first):
        inputs = [(GpuArray(X + i), GpuArray(W * i), GpuArray(X)) for i in range(first, 20, 2)]
        for x, w, y in inputs:
            barrier.wait()
            program(x, w, out=y, stream=PER_THREAD)
        barrier.wait()
        for i, (_, _, y) in zip(range(first, 20, 2), inputs, strict=True):
            assert_holds(y, 2 * (X + i) + 4 * W * i, PER_THREAD)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, range(2)))


@pytest.mark.parametrize("device", ["emulator", "hip:1"])
def test_threads_share_a_program_in_c(caller, hsaco, device):
    api, program = ctypes.CDLL(str(BUILD / "lib" / "librocq_runtime.so")), c_void_p()
    api.rocqProgramLoad.restype = api.rocqProgramRun.restype = c_void_p
    api.rocqProgramWait.restype = c_void_p
    assert not api.rocqProgramLoad(hsaco, c_size_t(len(hsaco)), device.encode(), byref(program))
    caller.callback(api.rocqProgramDestroy, program)
    place = np.array if device == "emulator" else upload
    barrier = threading.Barrier(3, timeout=60)

    def tensors(*arrays):
        spans = [ctypes.pointer(Span(*extent(array))) for array in arrays]
        shape = (ctypes.c_int64 * 1)(*arrays[0].shape)
        return (Tensor * len(arrays))(*(Tensor(shape, 1, s, 1) for s in spans)), len(arrays)

    def work(n, stream):
        calls = [(place(X[:n] + n + i), place(W[:n]), place(X[:n])) for i in range(10)]
        for x, w, y in calls:
            barrier.wait()
            assert not api.rocqProgramRun(
                program, *tensors(x, w), *tensors(y), None, c_void_p(stream)
            )
        barrier.wait()
        assert not api.rocqProgramWait(program, c_void_p(stream))
        for i, (_, _, y) in enumerate(calls):
            check = np.testing.assert_array_equal if device == "emulator" else assert_holds
            check(y, 2 * (X[:n] + n + i) + 4 * W[:n])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, [100, 70, 9], [caller.stream() for _ in range(3)]))


def test_a_failure_on_the_emulator_is_told_to_every_stream_that_loses_work():
    description = plans.twice()
    description["launches"][0]["arguments"][1]["bytes"] = 4
    code = runtime.Code(plans.hsaco(description))
    program, y = runtime.Program(open_device("emulator"), code), np.empty((2, 100), np.float32)
    for stream, n in (16, 100), (32, 1):
        x, out = ([((n,), [extent(array[:n])], "")] for array in (X, y[n % 2]))
        program.run(x, out, [], stream)
    with pytest.raises(rocq.emulator.Finding):
        program.wait(16)
    with pytest.raises(RuntimeError, match="a failure dropped this stream's work"):
        program.wait(32)
    program.wait(32)


def test_streams_that_come_and_go_leave_a_bounded_workspace(hip, caller, hsaco):
    program, x, w, y = rocq.Program(hsaco), *map(GpuArray, (X, W, X))
    live = []
    for stream in [caller.stream() for _ in range(40)]:
        program(x, w, out=y, stream=stream)
        assert_holds(y, 2 * X + 4 * W, stream)
        live.append(hip.standInLiveObjects())
    assert live[30] < live[31] == live[39]


def test_a_result_is_handed_on_after_the_stream_that_wrote_it_last(caller, hsaco):
    program, stream, w = rocq.Program(hsaco), caller.stream(), GpuArray(W)
    y = program(GpuArray(X), w)
    assert_holds(y, 2 * X + 4 * W)
    program(w, w, out=y, stream=stream)
    assert_holds(y, 6 * W)


def ring():
    """16x, in a chain of launches whose side streams wait for one another: 1, 2, 3 and 1 again."""
    chain = [0, 2, 3, 4, 1]
    launches = [
        launch("twice", *chain[i : i + 2], stream=1 + i % 3, waits=[i - 1] * (i > 0))
        for i in range(4)
    ]
    return plans.plan(launches, buffers=[scratch()] * 3)


def test_the_stand_in_refuses_a_cycle_of_side_streams(caller):
    streams = [caller.stream() for _ in range(4)]

    def wait_in_turn(*turns):
        for first, second in itertools.pairwise(turns):
            caller.order(streams[first], streams[second])

    caller.capture(streams[0], lambda: wait_in_turn(0, 1, 2, 3, 0, 1))
    for cycle in (0, 1, 2, 3, 1, 0), (0, 1, 1, 0):
        with pytest.raises(RuntimeError, match="hipStreamEndCapture"):
            caller.capture(streams[0], lambda cycle=cycle: wait_in_turn(*cycle))


def test_a_plan_whose_streams_wait_in_a_ring_can_be_captured(hip, caller):
    program, stream = rocq.Program(plans.hsaco(ring())), caller.stream()
    x, y, z = (GpuArray(X) for _ in range(3))
    assert_holds(program(x), 16 * X)

    def twice():
        program(x, out=y, stream=stream)
        program(y, out=z, stream=stream)

    graph = caller.capture(stream, twice)
    assert hip.standInGraphDepth(graph) == 8
    caller.replay(graph)
    assert_holds(z, 256 * X)
    assert program.time(X, repeats=4) == 250


def test_calls_on_forked_streams_of_one_capture_run_side_by_side(hip, caller, hsaco):
    program, origin, forks = rocq.Program(hsaco), caller.stream(), [caller.stream() for _ in "ab"]
    calls = [(GpuArray(X + i), GpuArray(W * i), GpuArray(X)) for i in range(4)]
    program(X, W)

    def work():
        for fork in forks:
            caller.order(origin, fork)
        for i, (x, w, y) in enumerate(calls):
            program(x, w, out=y, stream=forks[i % 2])
        for fork in forks:
            caller.order(fork, origin)

    graph = caller.capture(origin, work)
    # Two calls in a row, each of a preparation, two launches side by side, and their sum.
    assert hip.standInGraphDepth(graph) == 2 * 3
    for _ in range(5):
        caller.replay(graph)
        for i, (_, _, y) in enumerate(calls):
            assert_holds(y, 2 * (X + i) + 4 * W * i)


def test_a_graph_passes_on_the_order_of_a_skipped_launch(caller):
    never = {"size": "s0", "min": 0, "max": 1}
    launches = [
        launch("twice", 0, 2),
        launch("clear", 2, stream=1, waits=[0], when=never),
        launch("twice", 2, 1, stream=2, waits=[1]),
        launch("clear", 2, stream=3, when=never),
    ]
    program = rocq.Program(plans.hsaco(plans.plan(launches, buffers=[scratch()])))
    x, y, stream = GpuArray(X), GpuArray(X), caller.stream()
    program(x)
    graph = caller.capture(stream, lambda: program(x, out=y, stream=stream))
    for i in range(8):
        x.write(X + i)
        caller.replay(graph)
        assert_holds(y, 4 * (X + i))


def test_graphs_of_one_stream_replay_beside_one_another_and_beside_calls(caller, hsaco):
    program, streams = rocq.Program(hsaco), [caller.stream() for _ in range(3)]
    calls = [(GpuArray(X + i), GpuArray(W * i), GpuArray(X)) for i in range(3)]

    def call(i):
        program(*calls[i][:2], out=calls[i][2], stream=streams[0])

    call(0)
    graphs = {i: caller.capture(streams[0], lambda i=i: call(i)) for i in (1, 2)}
    for _ in range(8):
        call(0)
        for i, graph in graphs.items():
            caller.replay(graph, streams[i])
        for i, (_, _, y) in enumerate(calls):
            assert_holds(y, 2 * (X + i) + 4 * W * i, streams[i])


def test_a_graph_replays_after_its_workspace_has_grown(caller, hsaco):
    program, stream = rocq.Program(hsaco), caller.stream()
    calls = [[GpuArray(a[:n]) for a in (X, W, X)] for n in (10, 100)]
    program(X, W)
    graph = caller.capture(
        stream, lambda: [program(x, w, out=y, stream=stream) for x, w, y in calls]
    )
    assert_holds(calls[0][2], X[:10])
    caller.replay(graph)
    for _, _, y in calls:
        assert_holds(y, (2 * X + 4 * W)[: y.shape[0]])


def test_a_graph_starts_from_zeroed_workspace(caller):
    launches = [launch("accumulate", 0, 2), launch("twice", 2, 1), launch("clear", 2)]
    program = rocq.Program(plans.hsaco(plans.plan(launches, buffers=[scratch(zeroed=True)])))
    x, y, stream = GpuArray(X), GpuArray(X), caller.stream()
    program(x)
    caller.replay(caller.capture(stream, lambda: program(x, out=y, stream=stream)))
    assert_holds(y, 2 * X)


def test_a_capture_survives_calls_on_other_streams_and_freed_results(caller, hsaco):
    program, x, w, y = rocq.Program(hsaco), *map(GpuArray, (X, W, X))
    stream, other, earlier = caller.stream(), caller.stream(), [program(x, w)]

    def work():
        program(earlier[0], w, out=y, stream=stream)
        program(x, w, stream=other)

    caller.replay(caller.capture(stream, work))
    assert_holds(y, 4 * X + 12 * W)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: {"x": X}, "nothing can be copied to or from the host"),
        (lambda: {"out": X.copy()}, "nothing can be copied to or from the host"),
        (lambda: {"w": rocq.prepare(W)}, "nothing can be copied to or from the host"),
        (lambda: {"w": rocq.prepare(W, device="hip:1")}, "call it once with these weights"),
        (lambda: {"out": None}, "needs `out`"),
    ],
)
def test_refuses_to_capture_what_a_replay_could_not_repeat(caller, hsaco, change, message):
    program, stream = rocq.Program(hsaco), caller.stream()
    program(X, W)
    x, w, out = ({"x": GpuArray(X), "w": GpuArray(W), "out": GpuArray(X)} | change()).values()
    with pytest.raises(ValueError, match=message):
        caller.capture(stream, lambda: program(x, w, out=out, stream=stream))


def test_a_program_is_not_loaded_in_a_capture(caller, hsaco):
    x, w, y, stream = GpuArray(X), GpuArray(W), GpuArray(X), caller.stream()
    with pytest.raises(ValueError, match="call it once before"):
        caller.capture(stream, lambda: rocq.Program(hsaco)(x, w, out=y, stream=stream))


def test_timing_leaves_no_workspace_behind(hip, hsaco):
    program = rocq.Program(hsaco)
    # The stand-in's events are always a millisecond apart.
    assert program.time(X, W, repeats=4) == 250
    assert count(hip, "hipGraphLaunch", "hipModuleLaunchKernel") == [2, 1 + 3 + 4 * 3]
    live = hip.standInLiveObjects()
    program.time(X, W, repeats=4)
    assert hip.standInLiveObjects() == live
