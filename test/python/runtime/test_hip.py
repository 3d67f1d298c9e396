"""The HIP device, through a stand-in for libamdhip64 that runs on the emulator."""

import importlib.util
import os
import subprocess
from pathlib import Path

import numpy as np
import plans
import pytest
from environment import ROOT
from stand_in import SLOW, GpuArray, count, download, upload

import rocq
from rocq._operands import DeviceQTensor

OUT_OF_MEMORY, LAUNCH_FAILURE = 2, 719

X = np.arange(100, dtype=np.float32)
W = X[::-1].copy()
Y = 2 * X + 4 * W


@pytest.fixture(scope="module")
def hsaco():
    return plans.hsaco(plans.diamond())


def test_picks_the_gpu_that_suits_the_program(hip, hsaco):
    program = rocq.Program(hsaco)
    assert program.device == "hip:1"
    for n in [7, 100, 0, 64]:
        np.testing.assert_array_equal(program(X[:n], W[:n]), Y[:n])


def test_arrays_on_the_gpu_stay_there(hip, hsaco):
    y = rocq.Program(hsaco)(GpuArray(X), W)
    assert y.__dlpack_device__() == (10, 1)
    np.testing.assert_array_equal(download(y), Y)


def test_refuses_arrays_that_a_kernel_cannot_read(hip, hsaco):
    with pytest.raises(ValueError, match="no multiple of 4"):
        rocq.Program(hsaco)(GpuArray(X, offset=2), W)
    with pytest.raises(ValueError, match="arrays are on hip:1, but the program is on emulator"):
        rocq.Program(hsaco, device="emulator")(GpuArray(X), W)


def test_refuses_scales_on_a_gpu_that_are_transposed(hip):
    w = rocq.quantize(np.ones((8, 64)), "int4_g32")
    on_gpu = DeviceQTensor("int4_g32", w.shape, [upload(w.data), upload(w.scales.T.copy())])
    with pytest.raises(ValueError, match=r"scales of argument 1 .* \(8, 2\), not \(2, 8\)"):
        rocq.linear(np.ones((1, 64), np.float16), on_gpu)


def test_refuses_results_on_the_host_that_overlap(hip):
    description = plans.twice()
    description["results"] *= 2
    description["buffers"].append({"kind": "result", "index": 1, "part": 0})
    description["launches"].append(plans.launch("clear", 2))
    y = np.empty(150, np.float32)
    with pytest.raises(ValueError, match="overlaps"):
        rocq.Program(plans.hsaco(description))(X, out=(y[:100], y[50:]))


def test_a_steady_call_neither_allocates_nor_waits(hip, hsaco):
    program = rocq.Program(hsaco)
    x, y = GpuArray(X), GpuArray(X)
    layers = [GpuArray(X), rocq.prepare(X), rocq.prepare(GpuArray(W))]
    for w in layers:
        program(x, w, out=y)
    before, [launches] = count(hip, *SLOW), count(hip, "hipModuleLaunchKernel")
    for w in layers:
        program(x, w, out=y)
    assert count(hip, *SLOW) == before
    # Only the weight that could have changed is prepared again.
    assert count(hip, "hipModuleLaunchKernel") == [launches + 1 + 3 * 3]
    np.testing.assert_array_equal(download(y), Y)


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
                "hipStreamGetCaptureInfo_v2",
                "hipMemcpyWithStream",
            ]
        ),
    ],
)
@pytest.mark.parametrize("make", [np.asarray, rocq.prepare])
def test_each_failure_is_named_and_leaves_a_working_program(
    hip, hsaco, make, function, status, message
):
    rocq.Program(hsaco)(X, make(W))
    [calls] = count(hip, function)
    assert calls > 0
    for nth in range(1, calls + 1):
        program, w = rocq.Program(hsaco), make(W)
        hip.standInFail(function.encode(), nth, status)
        with pytest.raises(RuntimeError, match=message):
            program(X, w)
        np.testing.assert_array_equal(program(X, w), Y)


def test_the_c_api_runs_a_program(hsaco, tmp_path):
    (tmp_path / "diamond.hsaco").write_bytes(hsaco)
    program = Path(os.environ["ROCQ_BUILD_DIR"], "test", "rocq_call_from_c")
    output = subprocess.check_output([program, "diamond.hsaco"], cwd=tmp_path, text=True)
    assert output.splitlines() == [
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
