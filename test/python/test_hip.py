"""The HIP device, through a stand-in for libamdhip64 that runs on the emulator."""

import ctypes
import importlib.util
import os
import subprocess
from pathlib import Path

import numpy as np
import plans
import pytest

import rocq
from rocq._rocq import runtime

ROOT = Path(__file__).parents[2]
OUT_OF_MEMORY, LAUNCH_FAILURE = 2, 719

X = np.arange(100, dtype=np.float32)
W = X[::-1].copy()
Y = 2 * X + 4 * W


@pytest.fixture(scope="module")
def hsaco():
    return plans.hsaco(plans.diamond())


class GpuArray:
    """Another library's array on the GPU."""

    def __init__(self, array, offset=0):
        device = runtime.open_device("hip:1", "")
        self.memory, self.shape = device.allocate(array.nbytes + offset), array.shape
        self.address = self.memory.extent[0] + offset
        device.upload(self.address, (array.ctypes.data, array.nbytes), 0)

    def __dlpack_device__(self):
        return 10, 1

    def __dlpack__(self, stream=None):
        return runtime.make_capsule(self.memory, self.address, (10, 1), (2, 32), self.shape)


def download(array, stream=0):
    capsule = array.__dlpack__(stream=stream)
    address, dtype, shape, _ = runtime.describe_capsule(capsule)
    assert dtype == (2, 32)
    host = np.empty(shape, np.float32)
    runtime.open_device("hip:1", "").download((host.ctypes.data, host.nbytes), address, stream)
    return host


def count(hip, *functions):
    return [hip.standInCalls(function.encode()) for function in functions]


def test_picks_the_gpu_that_suits_the_program(hip, hsaco):
    program = rocq.Program(hsaco)
    assert program.device == "hip:1"
    for n in [7, 100, 0, 64]:
        np.testing.assert_array_equal(program(X[:n], W[:n]), Y[:n])


@pytest.mark.parametrize("chips", [b"", b"gfx950"])
def test_falls_back_to_the_emulator(hip, hsaco, chips):
    hip.standInReset(chips)
    assert rocq.Program(hsaco).device == "emulator"


def test_the_environment_chooses_for_auto(hip, hsaco, monkeypatch):
    monkeypatch.setenv("ROCQ_DEVICE", "emulator")
    assert rocq.Program(hsaco).device == "emulator"
    assert rocq.Program(hsaco, device="hip:1").device == "hip:1"


def test_names_a_wrong_chip(hip, hsaco):
    with pytest.raises(ValueError, match="compiled for gfx942, but hip:0 is a gfx1201"):
        rocq.Program(hsaco, device="hip:0")(X, W)


def test_names_a_missing_gpu(hip, hsaco):
    with pytest.raises(RuntimeError, match="there is no hip:2: HIP finds 2 GPUs"):
        rocq.Program(hsaco, device="hip:2")(X, W)


@pytest.mark.parametrize(
    ("library", "message"),
    [
        ("/absent/libamdhip64.so", "cannot load HIP .*absent"),
        ("libm.so.6", "needs ROCm 6 or later"),
    ],
)
def test_names_an_unusable_library(hsaco, monkeypatch, library, message):
    monkeypatch.setenv("ROCQ_HIP_LIBRARY", library)
    with pytest.raises(RuntimeError, match=message):
        rocq.Program(hsaco, device="hip:0")(X, W)


def test_arrays_on_the_gpu_stay_there(hip, hsaco):
    y = rocq.Program(hsaco)(GpuArray(X), W)
    assert y.__dlpack_device__() == (10, 1)
    np.testing.assert_array_equal(download(y), Y)


def test_refuses_arrays_that_a_kernel_cannot_read(hip, hsaco):
    with pytest.raises(ValueError, match="no multiple of 4"):
        rocq.Program(hsaco)(GpuArray(X, offset=2), W)
    with pytest.raises(ValueError, match="arrays are on hip:1, but the program is on emulator"):
        rocq.Program(hsaco, device="emulator")(GpuArray(X), W)


def test_a_steady_call_neither_allocates_nor_waits(hip, hsaco):
    program = rocq.Program(hsaco)
    x, y, layers = GpuArray(X), GpuArray(X), [GpuArray(X), W]
    for w in layers:
        program(x, w, out=y)
    slow = ["hipMalloc", "hipFree", "hipMemcpyWithStream", "hipStreamSynchronize"]
    slow += ["hipDeviceSynchronize", "hipStreamCreateWithFlags", "hipEventCreateWithFlags"]
    before, [launches] = count(hip, *slow), count(hip, "hipModuleLaunchKernel")
    for w in layers:
        program(x, w, out=y)
    assert count(hip, *slow) == before
    assert count(hip, "hipModuleLaunchKernel") == [launches + 2 * 3]
    np.testing.assert_array_equal(download(y), Y)


def test_frees_prepared_weights_with_the_weights(hip, hsaco):
    program = rocq.Program(hsaco)
    program(X, W)
    live = hip.standInLiveObjects()
    for _ in range(3):
        program(X, W.copy())
    assert hip.standInLiveObjects() == live
    program.forget_weights()
    assert hip.standInLiveObjects() == live - 2


class Capture:
    def __init__(self, hip):
        self.hip = hip
        self.stream, self.graph, self.executable = (ctypes.c_void_p() for _ in range(3))

    def __enter__(self):
        self.hip.hipSetDevice(1)
        self.hip.hipStreamCreateWithFlags(ctypes.byref(self.stream), 1)
        assert self.hip.hipStreamBeginCapture(self.stream, 0) == 0
        return self

    def end(self):
        assert self.hip.hipStreamEndCapture(self.stream, ctypes.byref(self.graph)) == 0
        self.hip.hipGraphInstantiateWithFlags(ctypes.byref(self.executable), self.graph, 0)

    def __exit__(self, *_):
        self.hip.hipGraphExecDestroy(self.executable)
        self.hip.hipGraphDestroy(self.graph)
        self.hip.hipStreamDestroy(self.stream)
        self.hip.hipSetDevice(0)


def test_a_graph_replays_after_the_workspace_has_grown(hip):
    description = plans.diamond()
    description["preparations"] = []
    description["buffers"][3] = plans.scratch()
    description["launches"][1]["arguments"][0]["buffer"] = 1
    program = rocq.Program(plans.hsaco(description))
    x, w, y = (GpuArray(a[:10]) for a in (X, W, X))
    program(x, w)
    with Capture(hip) as capture:
        program(x, w, out=y, stream=capture.stream.value)
        capture.end()
        np.testing.assert_array_equal(download(y), X[:10])
        program(X, W)
        assert hip.hipGraphLaunch(capture.executable, None) == 0
        np.testing.assert_array_equal(download(y), (2 * X + 2 * W)[:10])


def test_a_first_call_cannot_be_captured(hip, hsaco):
    program = rocq.Program(hsaco)
    x, w, y = map(GpuArray, (X, W, X))
    with Capture(hip) as capture:
        with pytest.raises(ValueError, match="call it once with these weights before"):
            program(x, w, out=y, stream=capture.stream.value)
        capture.end()


def test_times_a_graph_of_calls(hip, hsaco):
    # The stand-in's events are always a millisecond apart.
    assert rocq.Program(hsaco).time(X, W, repeats=4) == 250
    assert count(hip, "hipGraphLaunch", "hipModuleLaunchKernel") == [2, 1 + 3 + 4 * 3]


@pytest.mark.parametrize(
    ("function", "status", "message"),
    [
        ("hipMalloc", OUT_OF_MEMORY, "cannot allocate 400 bytes on hip:1: .*out of memory"),
        ("hipModuleLaunchKernel", LAUNCH_FAILURE, "cannot launch (twice|add): .*LaunchFailure"),
        ("hipStreamSynchronize", LAUNCH_FAILURE, "unspecified launch failure"),
        *(
            (function, OUT_OF_MEMORY, f"{function} failed")
            for function in [
                "hipModuleLoadData",
                "hipModuleGetFunction",
                "hipStreamCreateWithFlags",
                "hipEventCreateWithFlags",
                "hipEventRecord",
                "hipStreamWaitEvent",
                "hipMemcpyWithStream",
            ]
        ),
    ],
)
def test_each_failure_is_named_and_leaves_a_working_program(hip, hsaco, function, status, message):
    rocq.Program(hsaco)(X, W)
    [calls] = count(hip, function)
    assert calls > 0
    for nth in range(1, calls + 1):
        program = rocq.Program(hsaco)
        hip.standInFail(function.encode(), nth, status)
        with pytest.raises(RuntimeError, match=message):
            program(X, W)
        np.testing.assert_array_equal(program(X, W), Y)


def test_the_c_api_runs_a_program(hsaco, tmp_path):
    (tmp_path / "diamond.hsaco").write_bytes(hsaco)
    program = Path(os.environ["ROCQ_BUILD_DIR"], "test", "rocq_call_from_c")
    output = subprocess.check_output([program, "diamond.hsaco"], cwd=tmp_path, text=True)
    assert output.splitlines() == [
        "error: the weights of example must be prepared first",
        "error: result 0 has 8 bytes of data, but needs 12",
        "error: rocqProgramRun was given a null pointer",
        "emulator: 42 84 126",
    ]


def test_declarations_match_the_headers_of_hip():
    """Triton's AMD backend carries ROCm's headers unchanged."""
    triton = Path(importlib.util.find_spec("triton").origin).parent
    command = [
        "clang++",
        "-std=c++20",
        "-fsyntax-only",
        "-D__HIP_PLATFORM_AMD__",
        "-I",
        ROOT / "lib",
    ]
    command += ["-isystem", triton / "backends/amd/include"]
    subprocess.run([*command, "-xc++", ROOT / "test/Runtime/Inputs/HipApiCheck.h"], check=True)
