"""What is kept of weights between calls: all that `rocq.prepare` made, and nothing else."""

import copy
import gc
import pickle

import numpy as np
import plans
import pytest
import reference
from numpy.testing import assert_array_equal
from plans import launch, scratch
from stand_in import SLOW, GpuArray, assert_holds, count, download, upload

import rocq
from rocq._operands import DeviceQTensor

X = np.arange(100, dtype=np.float32)
W = X[::-1].copy()


@pytest.fixture(scope="module")
def hsaco():
    return plans.hsaco(plans.diamond())


def launches(hip, work):
    [before] = count(hip, "hipModuleLaunchKernel")
    work()
    return count(hip, "hipModuleLaunchKernel")[0] - before


def test_a_change_to_a_weight_on_a_gpu_shows_at_the_next_call(hip, hsaco):
    diamond = rocq.Program(hsaco)
    x, w = GpuArray(X), GpuArray(W)
    assert_holds(diamond(x, w), 2 * X + 4 * W)
    w.write(2 * W)
    assert_holds(diamond(x, w), 2 * X + 8 * W)
    diamond.forget_weights()
    assert_holds(diamond(x, w), 2 * X + 8 * W)


def test_a_graph_sees_a_change_to_its_weight(caller, hsaco):
    diamond = rocq.Program(hsaco)
    x, w, y, stream = GpuArray(X), GpuArray(W), GpuArray(X), caller.stream()
    diamond(x, w, out=y)
    graph = caller.capture(stream, lambda: diamond(x, w, out=y, stream=stream))
    w.write(3 * W)
    caller.replay(graph)
    assert_holds(y, 2 * X + 12 * W)


@pytest.mark.parametrize("place", ["host", "gpu", "moved"])
def test_a_prepared_weight_is_a_copy_and_is_derived_from_once(hip, hsaco, place):
    diamond = rocq.Program(hsaco)
    source = GpuArray(W) if place == "gpu" else W.copy()
    w = rocq.prepare(source, device="hip:1" if place == "moved" else "auto")
    assert w.device == (None if place == "host" else "hip:1")
    source.write(X) if place == "gpu" else source.fill(7)
    w.unprepare().fill(7)

    x, y = GpuArray(X), GpuArray(X)
    assert launches(hip, lambda: diamond(x, w, out=y)) == 1 + 3
    before = count(hip, *SLOW)
    assert launches(hip, lambda: diamond(x, w, out=y)) == 3
    assert count(hip, *SLOW) == before
    assert_holds(y, 2 * X + 4 * W)


def test_what_was_derived_is_freed_with_the_weight_or_on_request(hip, hsaco):
    diamond = rocq.Program(hsaco)
    w = rocq.prepare(W)
    diamond(X, w)
    live = hip.standInLiveObjects()
    for i in range(3):
        assert_array_equal(diamond(X, rocq.prepare(W + i)), 2 * X + 4 * (W + i))
    gc.collect()
    assert hip.standInLiveObjects() == live
    diamond.forget_weights()
    assert hip.standInLiveObjects() == live - 1
    assert_array_equal(diamond(X, w), 2 * X + 4 * W)


def test_a_graph_keeps_what_it_uses_of_a_prepared_weight(hip, caller, hsaco):
    diamond = rocq.Program(hsaco)
    x, w, y, stream = GpuArray(X), rocq.prepare(W), GpuArray(X), caller.stream()
    diamond(x, w)
    graph = caller.capture(stream, lambda: diamond(x, w, out=y, stream=stream))
    assert hip.standInGraphDepth(graph) == 2
    live = hip.standInLiveObjects()
    diamond.forget_weights()
    assert hip.standInLiveObjects() == live
    caller.replay(graph)
    assert_holds(y, 2 * X + 4 * W)


def adapted():
    """x + 2 base + 2 adapter. The base is doubled alone, and then added to the doubled adapter."""
    preparations = [launch("twice", 1, 4), launch("twice", 2, 5), launch("add", 4, 5, 6)]
    buffers = [scratch("prepared")] * 3
    description = plans.plan(
        [launch("add", 0, 6, 3)],
        inputs=3,
        weights=[1, 2],
        buffers=buffers,
        preparations=preparations,
    )
    return rocq.Program(plans.hsaco(description))


@pytest.mark.parametrize(("make", "kept"), [(rocq.prepare, 2), (lambda array: array, 0)])
def test_a_base_is_kept_once_for_all_adapters(hip, make, kept):
    program, x, y, base = adapted(), GpuArray(X), GpuArray(X), rocq.prepare(W)
    adapters = [make(GpuArray(X + i)) for i in range(10)]
    assert launches(hip, lambda: program(x, base, adapters[0], out=y)) == 4
    live = hip.standInLiveObjects()
    for i, adapter in enumerate(adapters[1:], 1):
        assert launches(hip, lambda a=adapter: program(x, base, a, out=y)) == 3
        assert_holds(y, X + 2 * W + 2 * (X + i))
    assert hip.standInLiveObjects() == live + 9 * kept


def test_what_is_derived_with_the_size_of_another_weight_depends_on_that_weight():
    """The first s1 values of the base are doubled, where s1 is the length of the adapter."""
    description = plans.plan(
        [launch("add", 3, 1, 2, n="s1")],
        inputs=2,
        weights=[0, 1],
        buffers=[scratch("prepared")],
        preparations=[launch("twice", 0, 3, n="s1")],
    )
    description["arguments"][1]["shape"] = description["results"][0]["shape"] = ["s1"]
    program, base = rocq.Program(plans.hsaco(description)), rocq.prepare(W)
    for n in 5, 90:
        assert_array_equal(program(base, rocq.prepare(X[:n])), 2 * W[:n] + X[:n])


def test_a_compiled_base_is_packed_once_for_adapters_of_any_kind(hip):
    x, y, w = "tensor<2x64xf16>", "tensor<2x32xf32>", "!rocq.tensor<32x64, int4_g32>"
    program = rocq.compile(
        f"""func.func @f(%x: {x}, %w: {w} {{rocq.weight}}, %d: tensor<32x64xf16> {{rocq.weight}})
            -> {y} {{
          %base = rocq.matmul %x, %w : {x}, {w} -> {y}
          %change = rocq.matmul %x, %d : {x}, tensor<32x64xf16> -> {y}
          %y = arith.addf %base, %change : {y}
          return %y : {y}
        }}""",
        "gfx942",
    )
    ones = np.ones((32, 64), np.float16)
    weight = rocq.quantize(7 * ones, "int4_g32")
    base, counts = rocq.prepare(weight), []
    for i, adapter in enumerate([rocq.prepare(0 * ones), rocq.prepare(ones), 2 * ones]):
        assert_array_equal(program(ones[:2], base, adapter), 64 * (7 + i))
        counts += count(hip, "hipModuleLaunchKernel")
    # Only an adapter that is not prepared takes a launch to pack it.
    counts = np.diff(counts, prepend=0)
    assert counts[0] == counts[1] == counts[2] - 1


@pytest.mark.parametrize("device", ["emulator", "hip:1"])
def test_a_prepared_weight_gives_back_its_bits(hip, device):
    rng = np.random.default_rng(0)
    sparse = rocq.sparsify(rocq.quantize(rng.normal(size=(4, 64)), "uint4_g32"))
    order = rng.permutation(64)
    w = rocq.QTensor("uint4_g32", (4, 64), *sparse.parts[:3], None, sparse.indices, order)
    prepared = rocq.prepare(w, device=device)
    assert (prepared.shape, prepared.format, prepared.sparse) == ((4, 64), "uint4_g32", True)
    assert (prepared.dtype, prepared.nbytes) == (None, w.nbytes)
    assert copy.deepcopy(prepared) is rocq.prepare(prepared) is prepared
    with pytest.raises(AttributeError):
        prepared.format = "int4_g32"
    loaded = pickle.loads(pickle.dumps(prepared))
    assert loaded.device == prepared.device
    for each in prepared, loaded, rocq.prepare(prepared, device="hip:0"):
        back = each.unprepare()
        assert_array_equal(back.column_order, order)
        for part, expected in zip(back.as_stored().parts, sparse.parts, strict=True):
            assert_array_equal(part, expected)


def test_prepare_checks_a_quantized_weight_on_a_gpu(hip):
    w = rocq.sparsify(np.ones((2, 8), np.float16))
    parts = [upload(w.data), upload(np.zeros_like(w.indices))]
    with pytest.raises(ValueError, match="2:4 indices of row 0"):
        rocq.prepare(DeviceQTensor("f16", (2, 8), parts, sparse=True))


@pytest.mark.parametrize("device", ["emulator", "hip:1"])
def test_linear_takes_prepared_weights_in_act_order(hip, device):
    rng = np.random.default_rng(0)
    stored, order = rocq.quantize(rng.normal(size=(8, 64)), "uint4_g32"), rng.permutation(64)
    w = rocq.QTensor("uint4_g32", (8, 64), *stored.parts, column_order=order)
    x, bias = rng.normal(size=(2, 64)).astype(reference.BF16), np.arange(8, dtype=np.float32)
    prepared = rocq.prepare(w, device=device)
    y = rocq.linear(x, prepared, rocq.prepare(bias), dtype="f4", exact=True, device=device)
    y = y if device == "emulator" else download(y)
    np.testing.assert_allclose(y, x.astype(float) @ w.dequantize().T + bias, atol=1e-4)
    with pytest.raises(ValueError, match="act-order"):
        rocq.Program(plans.hsaco(plans.twice()))(prepared)
