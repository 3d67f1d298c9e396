"""rocq.linear, and its cache of compiled programs."""

import functools
import gc
import os
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
import reference
from numpy.testing import assert_array_equal
from reference import BF16
from stand_in import download, upload

import rocq
from rocq import _cache, _functions
from rocq._operands import DeviceQTensor
from rocq._rocq import numerics

N, K = 40, 160


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_close(y, expected, tolerance=1e-5):
    assert y.shape == expected.shape
    assert np.abs(y.astype(float) - expected).max() <= tolerance * np.abs(expected).max()


def random_weight(rng, format, sparse=False):
    parts = reference.encode(rng.standard_normal((N, K), np.float32), format)
    if sparse:
        parts = reference.sparsify(parts, (N, K), format)
    weight = rocq.QTensor.from_parts(format, (N, K), parts, sparse)
    return weight, reference.decode(parts, (N, K), format, sparse)


@pytest.mark.parametrize(
    ("weights", "sparse", "activations", "type", "target"),
    [
        ("mxfp4", False, "mxfp6_e2m3", BF16, None),
        ("fp8", True, "fp8", np.float16, "gfx942"),
        ("uint4_g32", False, None, BF16, "gfx1201"),
        ("<int8, scale = f16, block = 1x32>", False, None, BF16, "gfx1201"),
        ("<int4, scale = bf16, block = 1x?>", False, "fp8", BF16, "gfx950"),
        ("bf16", False, "bf16", np.float32, "mi300x"),
    ],
)
def test_formats(rng, weights, sparse, activations, type, target):
    w, values = random_weight(rng, weights, sparse)
    x = rng.standard_normal((5, K)).astype(type)
    y = rocq.linear(x, w, activations=activations, dtype=np.float32, target=target)
    assert_close(y, reference.round_trip(x, activations or "bf16") @ values.T)


def test_one_program_serves_any_leading_axes(rng):
    w, values = random_weight(rng, "mxfp4")
    bias = rng.standard_normal(N).astype(np.float16)
    programs = _functions._program.cache_info().currsize
    for shape in [(K,), (2, 35, K), (3, K)]:
        x = rng.standard_normal(shape).astype(BF16)
        y = rocq.linear(x, w, bias, activations="mxfp4")
        assert y.dtype == BF16
        assert_close(y, reference.round_trip(x, "mxfp4") @ values.T + bias, 2**-8)
    assert rocq.linear(np.ones((2, 0, K), BF16), w, bias, activations="mxfp4").shape == (2, 0, N)
    assert _functions._program.cache_info().currsize == programs + 1


def test_plain_weights_a_quantized_input_and_out(rng):
    x, w = (rng.standard_normal(shape).astype(np.float16) for shape in [(1, 3, K), (N, K)])
    out = np.empty((1, 3, N), np.float32)
    assert rocq.linear(x, w, dtype=np.float32, out=out) is out
    assert_close(out, x.astype(float) @ w.T)

    w, values = random_weight(rng, "mxfp4")
    y = rocq.linear(rocq.quantize(x[0], "mxfp4"), w)
    assert_close(y, reference.round_trip(x[0], "mxfp4") @ values.T)


def test_an_act_order_weight_meets_reordered_activations(rng):
    stored, values = random_weight(rng, "uint4_g32")
    order = rng.permutation(K)
    w = rocq.QTensor("uint4_g32", (N, K), *stored.parts, column_order=order)
    x = rng.standard_normal((3, K)).astype(BF16)
    assert_close(
        rocq.linear(x, w, dtype=np.float32, exact=True), x[:, order].astype(float) @ values.T
    )


def test_a_weight_is_neither_kept_alive_nor_used_stale(rng):
    x, w = np.ones((1, K), np.float16), np.ones((N, K), np.float16)
    assert_array_equal(rocq.linear(x, w, dtype=np.float32), np.full((1, N), K))
    w *= 2
    assert_array_equal(rocq.linear(x, w, dtype=np.float32), np.full((1, N), 2 * K))
    watcher = weakref.ref(w)
    del w
    gc.collect()
    assert watcher() is None


def test_on_a_gpu_the_kernels_go_to_the_callers_stream(caller, rng):
    """A graph that is captured from that stream must hold the whole layer."""
    weight, values = random_weight(rng, "mxfp4")
    w = DeviceQTensor("mxfp4", (N, K), [upload(part) for part in weight.parts])
    host, stream = rng.standard_normal((2, 3, K)).astype(BF16), caller.stream()
    x, y, expected = upload(host), upload(np.zeros((2, 3, N), "f4")), host.astype(float) @ values.T
    assert_close(download(rocq.linear(x, w, dtype="f4", stream=stream)), expected)
    # The weight's GPU decides the chip if x is on the host.
    assert_close(download(rocq.linear(host, w, dtype="f4")), expected)

    graph = caller.capture(stream, lambda: rocq.linear(x, w, dtype="f4", out=y, stream=stream))
    assert not download(y, stream).any()
    caller.replay(graph, stream)
    assert_close(download(y, stream), expected)


X, W = np.ones((2, K), BF16), np.ones((N, K), BF16)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((X, W.T), {}, ValueError, r"\[N, K\], but they are \(2, 160\) and \(160, 40\)"),
        ((X[0, 0], W), {}, ValueError, r"they are \(\) and"),
        ((X.astype("f4"), W), {}, TypeError, 'activations="bf16"'),
        ((X.astype("f8"), W), {}, TypeError, "x must be .* not float64"),
        ((X, W.astype("f4")), {}, TypeError, "float32 w"),
        ((X, W, np.ones(K, "f4")), {}, ValueError, r"bias must have the shape \(40,\)"),
        ((X, W), {"activations": "fp8> } //"}, ValueError, "format"),
        ((X, W), {"dtype": np.int8}, TypeError, "the result must be"),
        ((X, W), {"target": "gfx90a"}, rocq.CompileError, "gfx90a"),
        ((X, W), {"out": np.empty((N, 2), BF16).T}, ValueError, "out must be contiguous"),
        ((rocq.quantize(X, "fp8"), W), {"activations": "int8"}, ValueError, "quantized again"),
    ],
)
def test_refusals(arguments, options, error, message):
    with pytest.raises(error, match=message):
        rocq.linear(*arguments, **options)


SOURCE = """func.func @f(%x: tensor<1x32xf32>) -> !rocq.tensor<1x32, mxfp4> {
  %q = rocq.quantize %x : tensor<1x32xf32> -> !rocq.tensor<1x32, mxfp4>
  return %q : !rocq.tensor<1x32, mxfp4>
}"""


ROW = np.ones(2**18, np.float32)
ROW_TYPE = numerics.HostType(numerics.Format("mxfp4"), ROW.shape, False)
ROW_SOURCE = rocq.tensor._source(ROW, np.float32)


@pytest.mark.parametrize(
    ("work", "releases"),
    [
        (lambda: rocq.compiler.emit(SOURCE, "rocq", "gfx950"), True),
        (lambda: numerics.quantize(ROW_TYPE, ROW_SOURCE, "even"), True),
        (lambda: sum(range(10_000)), False),
    ],
    ids=["compile", "quantize", "plain Python"],
)
def test_other_threads_run_during_work(request, work, releases):
    """With no switching by time, this thread can only resume where the other gives up the GIL."""
    request.addfinalizer(functools.partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1000)
    remaining = list(range(500))

    def repeat():
        while remaining:
            remaining.pop()
            work()

    thread = threading.Thread(target=repeat)
    thread.start()
    was_interrupted = bool(remaining)
    remaining.clear()
    thread.join()
    assert was_interrupted == releases


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    """The targets that the compiler has been called for, with an empty cache."""
    monkeypatch.setenv("ROCQ_CACHE_DIR", str(tmp_path / "cache"))
    targets = []

    def compile(source, target, **options):
        targets.append(target)
        return rocq.compile(source, target, **options)

    monkeypatch.setattr(rocq.compiler, "compile", compile)
    return targets


def test_an_entry_belongs_to_its_target_and_its_compiler(compiled, monkeypatch):
    hsacos = [_cache.compile_once(SOURCE, chip) for chip in ("gfx950", "gfx942", "gfx950")]
    assert hsacos[0] == hsacos[2] != hsacos[1]
    monkeypatch.setattr(_cache, "_identify_compiler", lambda: "another build")
    _cache.compile_once(SOURCE, "gfx942")
    assert compiled == ["gfx950", "gfx942", "gfx942"]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_a_damaged_entry_is_replaced(compiled, tmp_path, damage):
    hsaco = _cache.compile_once(SOURCE, "gfx950")
    (entry,) = tmp_path.rglob("*.entry")
    entry.write_bytes(damage(entry.read_bytes()))
    assert _cache.compile_once(SOURCE, "gfx950") == _cache.compile_once(SOURCE, "gfx950") == hsaco
    assert len(compiled) == 2


def test_a_cache_that_cannot_be_written_is_only_a_warning(compiled, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.warns(UserWarning, match="Not a directory.*ROCQ_CACHE_DIR"):
        assert _cache.compile_once(SOURCE, "gfx950").startswith(b"\x7fELF")


def test_concurrent_processes_compile_once(tmp_path):
    script = """if True:
        import sys, numpy as np, rocq
        rocq.compiler.compile = lambda *a, **k: print("compiled") or rocq.compile(*a, **k)
        ones = np.ones((1, 32), np.float16)
        print("ready", flush=True)
        sys.stdin.read()
        print(rocq.linear(ones, ones).item())
    """
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"ROCQ_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", script]
    children = [subprocess.Popen(command, env=environment, **options) for _ in range(3)]
    assert [child.stdout.readline() for child in children] == ["ready\n"] * 3
    for child in children:
        child.stdin.close()
    lines = [line for child in children for line in child.stdout.read().split()]
    assert [child.wait() for child in children] == [0] * 3
    assert sorted(lines) == ["32.0", "32.0", "32.0", "compiled"]
