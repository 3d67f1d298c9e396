"""A compile that crashes or is interrupted leaves the process that called it as it was."""

import concurrent.futures
import ctypes
import os
import signal
import subprocess

import pytest
from environment import BUILD
from sources import function

import rocq

GOOD = function(
    {"x": "tensor<4xf32>"}, ["%y = arith.negf %x : tensor<4xf32>"], {"y": "tensor<4xf32>"}
)
FATAL = """gpu.module @kernels { gpu.func @sleep() kernel {
  rocdl.s.wait.dscnt 0
  gpu.return
} }"""
CRASHES = {
    "in LLVM": (FATAL, "LLVM failed: Cannot select"),
    "in the parser": ("module attributes {a.b = array<index: 1>} {}", "crashed on this input"),
    "in a builder": (
        """!t = tensor<1x1x1xcomplex<f32>>
        func.func @f(%a: !t, %c: tensor<1x1x1xf32>) {
          %y = linalg.batch_matmul ins(%a, %a : !t, !t) outs(%c : tensor<1x1x1xf32>)
            -> tensor<1x1x1xf32>
          return
        }""",
        "error",
    ),
}


@pytest.mark.parametrize("case", CRASHES)
def test_a_crash_is_an_error(case):
    source, message = CRASHES[case]
    clean = rocq.compile(GOOD, "gfx942").hsaco

    def attempt(_):
        with pytest.raises(rocq.CompileError, match=message):
            rocq.compile(source, "gfx942")
        return rocq.compile(GOOD, "gfx942").hsaco

    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        assert set(threads.map(attempt, range(6))) == {clean}


@pytest.mark.parametrize("case", CRASHES)
@pytest.mark.parametrize(
    "command",
    [["rocq-compile", "--target=gfx942", "-o", "-"], ["rocq-opt", "--rocq-to-hsaco=target=gfx942"]],
    ids=lambda command: command[0],
)
def test_a_crash_is_an_error_of_the_programs(case, command):
    source, message = CRASHES[case]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert (done.returncode, message in done.stderr) == (1, True), done.stderr


def test_the_handlers_of_signals_are_put_back():
    def handlers():
        # A `struct sigaction` starts with its handler.
        action = (ctypes.c_void_p * 32)()
        for number in signal.SIGSEGV, signal.SIGABRT:
            assert ctypes.CDLL(None).sigaction(number, None, action) == 0
            yield action[0]

    before = list(handlers())
    with pytest.raises(rocq.CompileError):
        rocq.compile(FATAL, "gfx942")
    assert list(handlers()) == before


def test_the_passes_leave_fatal_errors_to_their_host():
    plugin = BUILD / "lib" / "RocqPlugin.so"
    command = ["mlir-opt", f"--load-dialect-plugin={plugin}", f"--load-pass-plugin={plugin}"]
    command.append("--pass-pipeline=builtin.module(rocq-to-hsaco{target=gfx942})")
    environment = os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
    done = subprocess.run(command, input=FATAL, capture_output=True, text=True, env=environment)
    assert done.stderr.startswith("LLVM ERROR: Cannot select")


def layers(count):
    """Each has a kernel of its own."""
    x = "tensor<?x4096xf16>"
    weights = {f"w{n}": f"!rocq.tensor<{4096 + 256 * n}x4096, int4_g128>" for n in range(count)}
    results = {f"y{n}": f"tensor<?x{4096 + 256 * n}xf16>" for n in range(count)}
    body = [
        f"%{y} = rocq.matmul %x, %{w} : {x}, {weights[w]} -> {results[y]}"
        for w, y in zip(weights, results, strict=True)
    ]
    return function({"x": x} | weights, body, results)


def test_a_signal_stops_a_compile():
    """Its handler runs while the compile does, and the exception is the call's."""
    calls = []

    def interrupt(*_):
        calls.append(None)
        # Signals that wait for the call's end would reach the handler as one.
        if len(calls) == 3:
            raise KeyboardInterrupt

    earlier = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            rocq.compile(layers(20), "gfx942")
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)
    assert rocq.compile(GOOD, "gfx942").hsaco
