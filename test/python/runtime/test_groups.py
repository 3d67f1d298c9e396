"""Ranks and their shared memory, under kernels that do not wait for one another."""

import ctypes
import functools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plans
import pytest
from stand_in import GpuArray, assert_holds

import rocq

X = np.arange(200, dtype=np.float32).reshape(2, 100)
OWN, NEXT = 2, 3


@functools.cache
def compiled(name, chip="gfx942"):
    """A program of two ranks that has one launch."""
    launch = {
        "send": plans.launch("send", 0, NEXT),
        "keep": plans.launch("send", 0, OWN),
        "receive": plans.launch("receive", OWN, 1),
        "twice": plans.launch("twice", 0, 1),
    }[name]
    for pointer in launch["arguments"][:2]:
        if pointer["buffer"] in (OWN, NEXT):
            pointer["bytes"] = 2**21
    peers = [{"kind": "peer", "distance": distance} for distance in range(2)]
    return plans.hsaco(plans.plan([launch], buffers=peers), chip)


def on_each_rank(body):
    """Runs `body(rank, exchange)` on two threads."""
    barrier, messages = threading.Barrier(2, timeout=60), [None, None]

    def exchange(rank, message):
        messages[rank] = message
        barrier.wait()
        gathered = list(messages)
        barrier.wait()
        return gathered

    def run(rank):
        try:
            return body(rank, functools.partial(exchange, rank))
        except (RuntimeError, ValueError) as error:
            return str(error)

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(run, range(2)))


def swap(devices, chip, rank, exchange):
    group = rocq.Group(rank, 2, exchange, device=devices[rank])
    rocq.Program(compiled("send", chip)).join(group)(X[rank])
    exchange(b"")
    return rocq.Program(compiled("receive", chip)).join(group)(X[rank])


@pytest.mark.parametrize("devices", [["emulator"] * 2, ["hip:0", "hip:1"]], ids=["emulator", "hip"])
def test_programs_of_a_group_share_its_memory(hip, devices):
    hip.standInReset(b"gfx942,gfx942")
    outcomes = on_each_rank(functools.partial(swap, devices, "gfx942"))
    np.testing.assert_array_equal(outcomes, X[::-1])


@pytest.mark.parametrize("captures", [False, True])
def test_the_calls_of_a_group_take_turns_on_any_streams(hip, caller, captures):
    """The second call reads the shared memory that the first writes."""
    groups = on_each_rank(lambda rank, exchange: rocq.Group(rank, 2, exchange, device="hip:1"))
    keep, receive = (rocq.Program(compiled(name)).join(groups[0]) for name in ("keep", "receive"))
    x, y, first, second = GpuArray(X[0]), GpuArray(X[0]), caller.stream(), caller.stream()

    def work():
        caller.order(first, second)
        keep(x, out=unused, stream=first)
        receive(x, out=y, stream=second)
        caller.order(second, first)

    unused = GpuArray(X[0])
    graph = captures and caller.capture(first, work)
    for i in range(12):
        x.write(X[0] + i)
        caller.replay(graph, first) if captures else work()
        assert_holds(y, X[0] + i, first)


@pytest.mark.parametrize(
    ("chip", "version", "works"),
    [
        ("gfx1201", (7, 1), False),
        ("gfx1201", (7, 2), True),
        ("gfx1201", (10, 0), True),
        ("gfx942", (6, 2), True),
    ],
)
def test_rdna4_needs_a_hip_that_has_uncached_memory(hip, chip, version, works):
    hip.standInReset(f"{chip},{chip}".encode())
    hip.standInSetVersion(*version)
    outcomes = on_each_rank(functools.partial(swap, ["hip:0", "hip:1"], chip))
    if works:
        np.testing.assert_array_equal(outcomes, X[::-1])
    else:
        assert all("need ROCm 7.2 or later, and this is HIP 7.1" in str(e) for e in outcomes)


def test_the_c_api_joins_a_group():
    api = ctypes.CDLL(f"{os.environ['ROCQ_BUILD_DIR']}/lib/librocq_runtime.so")
    pointer, hsaco = ctypes.c_void_p, compiled("twice")
    api.rocqGroupJoin.restype = api.rocqProgramLoadInGroup.restype = pointer
    api.rocqProgramLoad.restype = pointer
    api.rocqErrorMessage.restype = api.rocqProgramDevice.restype = ctypes.c_char_p
    code = hsaco, ctypes.c_size_t(len(hsaco))

    def join(rank, exchange):
        @ctypes.CFUNCTYPE(ctypes.c_int, pointer, ctypes.c_size_t, pointer, pointer)
        def gather(own, size, all, _):
            ctypes.memmove(all, b"".join(exchange(ctypes.string_at(own, size))), 2 * size)
            return 0

        group, program, timeout = pointer(), pointer(), ctypes.c_double(1)
        place = b"emulator", rank, 2, timeout
        assert not api.rocqGroupJoin(*place, gather, None, ctypes.byref(group))
        assert not api.rocqProgramLoadInGroup(*code, group, ctypes.byref(program))
        api.rocqGroupDestroy(group)
        device = api.rocqProgramDevice(program)
        api.rocqProgramDestroy(program)
        return device

    assert on_each_rank(join) == [b"emulator"] * 2
    error = pointer(api.rocqProgramLoad(*code, b"emulator", ctypes.byref(pointer())))
    assert (
        api.rocqErrorMessage(error) == b"example runs on 2 ranks, so it must be loaded in a group"
    )
    api.rocqErrorDestroy(error)


@pytest.mark.parametrize(
    "function", ["hipExtMallocWithFlags", "hipIpcGetMemHandle", "hipIpcOpenMemHandle"]
)
def test_a_rank_that_cannot_join_fails_all(hip, function):
    hip.standInFail(function.encode(), 1, 2)
    errors = on_each_rank(lambda rank, exchange: rocq.Group(rank, 2, exchange, device="hip:1"))
    assert sum(f"{function} failed: out of memory" in error for error in errors) == 1
    assert sum("could not join the group" in error for error in errors) == 1


def test_a_group_is_all_emulated_or_not_at_all(hip):
    devices = ["emulator", "hip:1"]
    errors = on_each_rank(lambda rank, send: rocq.Group(rank, 2, send, device=devices[rank]))
    assert all("only one is on the emulator" in error for error in errors)


def test_a_program_joins_only_a_group_of_its_size():
    def join(rank, exchange):
        group = rocq.Group(rank, 2, exchange, device="emulator")
        return rocq.Program(plans.hsaco(plans.twice())).join(group)

    assert on_each_rank(join) == ["example was compiled for 1 rank, but the group has 2"] * 2


@pytest.mark.parametrize(
    ("ranks", "exchange", "timeout", "error", "message"),
    [
        (3, lambda own: [own] * 3, 1, ValueError, "2, 4 or 8 ranks, not 3"),
        (2, lambda own: [own] * 2, 0, ValueError, "timeout must be above 0"),
        (2, lambda own: [own], 1, ValueError, "gave 1 messages for 2 ranks"),
        (2, lambda own: [own] * 2, 1, ValueError, "message of rank 0 came in place 1"),
        (2, lambda own: [own, b"?"], 1, ValueError, "rank 1 did not send what"),
        (2, lambda own: None, 1, TypeError, "must return a list of bytes"),
        (2, lambda own: 1 / 0, 1, ZeroDivisionError, "division"),
    ],
)
def test_refuses_a_faulty_group(ranks, exchange, timeout, error, message):
    with pytest.raises(error, match=message):
        rocq.Group(0, ranks, exchange, device="emulator", timeout=timeout)


def test_one_process_runs_every_rank():
    program = rocq.Program(compiled("twice"), device="emulator")
    assert program.ranks == 2
    np.testing.assert_array_equal(program(X), 2 * X)
    short, long = program([X[0, :3], X[1]])
    assert (short.tolist(), long.tolist()) == ([0, 2, 4], (2 * X[1]).tolist())

    emulation = program.emulate_calls([[X], [[X[0], None]]])
    np.testing.assert_array_equal(emulation.outputs[0], 2 * X)
    assert emulation.outputs[1][1] is None
    assert [counters.workgroups for counters in emulation.ranks] == [4, 2]


def test_one_process_runs_every_rank_on_gpus(hip):
    hip.standInReset(b"gfx1201,gfx942,gfx942")
    for kernel in ["send", "twice"]:
        y = rocq.Program(compiled(kernel))(X)
    np.testing.assert_array_equal(y, 2 * X)
    assert hip.standInCalls(b"hipModuleLaunchKernel") == 4
    with pytest.raises(RuntimeError, match="there is no hip:3"):
        rocq.Program(compiled("twice"), device="hip:2")(X)


@pytest.mark.parametrize(
    ("x", "message"),
    [(X[0], r"shape \[100\], but needs a leading axis of 2 ranks"), ([X[0]], "lists 1 values")],
)
def test_each_argument_needs_every_rank(x, message):
    with pytest.raises(ValueError, match=message):
        rocq.Program(compiled("twice"), device="emulator")(x)
