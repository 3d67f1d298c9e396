"""The PyTorch op and module, on the CPU, where kernels run on the emulator."""

import copy
import gc
import io
import pickle
import subprocess
import sys
import types
import weakref

import numpy as np
import pytest
import reference

import rocq

pytestmark = pytest.mark.flows

W4A6 = ("mxfp4", "mxfp6_e2m3")


@pytest.fixture
def model(torch):
    nn = torch.nn
    return nn.Sequential(nn.Linear(96, 96), nn.ReLU(), nn.Linear(96, 96)).requires_grad_(False)


def expected_output(model, x):
    """That of the model of the fixture in W4A6, by the reference."""
    x = x.numpy()
    for layer in (model[0], model[2]):
        x = x if layer is model[0] else np.maximum(x, 0)
        weight = reference.round_trip(layer.weight.numpy(), W4A6[0])
        x = (reference.round_trip(x, W4A6[1]) @ weight.T + layer.bias.numpy()).astype(np.float32)
    return x


def test_a_swapped_model_runs_eagerly_and_as_one_compiled_graph(torch, model):
    original = copy.deepcopy(model)
    assert rocq.torch.swap_linears(model, *W4A6) == ["0", "2"]
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for shape in [(2, 3, 96), (3, 7, 96)]:
        x = torch.randn(shape)
        for function in (model, compiled):
            np.testing.assert_allclose(function(x), expected_output(original, x), atol=1e-5)


def test_the_op_passes_pytorchs_own_checks(torch):
    parts = [torch.from_numpy(part) for part in rocq.quantize(torch.randn(96, 96), "mxfp4").parts]
    arguments = (torch.randn(96, 5).T, parts, "mxfp4", 96, False, torch.randn(96), "mxfp6_e2m3")
    assert set(torch.library.opcheck(torch.ops.rocq.linear, arguments).values()) == {"SUCCESS"}


@pytest.fixture
def preparations(monkeypatch):
    """Grows with each weight that is packed to be kept."""
    pack, calls = rocq._rocq.numerics.Packing.pack, []
    monkeypatch.setattr(
        rocq._rocq.numerics.Packing, "pack", lambda *given: calls.append(1) or pack(*given)
    )
    return calls


def test_a_layer_packs_once_and_again_after_a_load(torch, model, preparations):
    other = copy.deepcopy(model)
    other[0].weight.neg_()
    x = torch.randn(2, 96)
    expected = expected_output(other, x)
    with torch.inference_mode():
        for each in (model, other):
            rocq.torch.swap_linears(each, *W4A6)
        graphs = []
        compiled = torch.compile(model, fullgraph=True, backend=lambda g, _: graphs.append(g) or g)
        assert torch.equal(model(x), compiled(x))
        assert len(preparations) == 2
        model.load_state_dict(other.state_dict())
        for function in (model, compiled):
            np.testing.assert_allclose(function(x), expected, atol=1e-5)
    assert (len(preparations), len(graphs)) == (4, 1)


def test_a_weight_dies_with_its_layer(torch, model):
    rocq.torch.swap_linears(model, *W4A6)
    model(torch.randn(2, 96))
    weight = weakref.ref(model[0]._prepared)
    del model[0]
    gc.collect()
    assert weight() is None


@pytest.mark.parametrize("mode", ["no_grad", "inference_mode"])
def test_the_op_sees_every_write_to_its_parts(torch, mode):
    with getattr(torch, mode)():
        parts = [torch.tensor(part) for part in rocq.quantize(np.ones((96, 96)), "mxfp4").parts]
        for value in (96, 192):
            y = torch.ops.rocq.linear(torch.ones(2, 96), parts, "mxfp4", 96, False, None, W4A6[1])
            assert (y == value).all()
            parts[1].data.add_(1)


def test_views_with_the_negative_bit(torch, model):
    original, x = copy.deepcopy(model), torch.randn(2, 96)
    model[0].weight.data = torch._neg_view(-model[0].weight)
    rocq.torch.swap_linears(model, *W4A6)
    model[0].bias = torch._neg_view(-model[0].bias)
    np.testing.assert_allclose(model(torch._neg_view(-x)), expected_output(original, x), atol=1e-5)


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_layer_holds_its_weight(torch, strict):
    parts = rocq.quantize(torch.randn(96, 96), "mxfp4").parts
    w = rocq.QTensor("mxfp4", (96, 96), *parts, column_order=np.arange(96)[::-1])
    layer, x = rocq.torch.Linear(w, torch.randn(96), activations=W4A6[1]), torch.randn(2, 96)
    file = io.BytesIO()
    torch.export.save(torch.export.export(layer, (x,), strict=strict), file)
    assert torch.equal(torch.export.load(file).module()(x), layer(x))


def test_layers_from_one_tensor_are_independent(torch):
    w, bias = rocq.quantize(np.ones((8, 32)), "fp8"), torch.ones(8)
    first, second = (rocq.torch.Linear(w, bias) for _ in range(2))
    first.load_state_dict(
        rocq.torch.Linear(rocq.quantize(-np.ones((8, 32)), "fp8"), -bias).state_dict()
    )
    assert (first.weight == -1).all() and (w.dequantize() == 1).all() and (bias == 1).all()
    w.data[:] = 0
    second.quantized_weight.data[:] = 0
    assert (second.weight == 1).all() and (second.bias == 1).all()


@pytest.mark.parametrize("mode", ["enable_grad", "inference_mode"])
@pytest.mark.parametrize(
    "write",
    [
        "layer.weight.data += 1",
        "layer.weight.data = torch.zeros(8, 32)",
        "layer.weight = torch.nn.Parameter(torch.zeros(8, 32))",
        "layer.weight[0] = 0",
        "torch.func.functional_call(layer, {'weight_data': torch.ones(8, 32)}, torch.ones(32))",
        "layer.weight.T[3].zero_()",
        "layer.weight.float().detach().view(-1).mul_(2)",
        "layer.weight.chunk(2)[1].copy_(torch.zeros(4, 32))",
        "torch.nn.init.normal_(layer.weight)",
        "torch.neg(torch.ones(8, 32), out=layer.weight)",
        "torch._foreach_mul_([layer.weight], 2)",
        "layer.weight.numpy()[0] = 0",
        "layer.state_dict()['weight_data'].zero_()",
    ],
)
def test_a_write_to_the_weight_is_refused(torch, write, mode):
    layer = rocq.torch.Linear(rocq.quantize(np.ones((8, 32)), "fp8"))
    with (
        getattr(torch, mode)(),
        pytest.raises((RuntimeError, ValueError), match=r"written|read-only"),
    ):
        exec(write, {"layer": layer, "torch": torch})


@pytest.mark.parametrize(
    "write",
    [
        "layer.weight.data += 1",
        "layer.weight.data = torch.zeros(8, 32)",
        "layer.weight.T[3].zero_()",
        "torch.neg(torch.ones(8, 32), out=layer.weight)",
    ],
)
def test_a_write_in_a_compiled_function_is_refused(torch, write):
    layer = rocq.torch.Linear(rocq.quantize(np.ones((8, 32)), "fp8"))
    names = {"__name__": __name__, "layer": layer, "torch": torch}
    exec(f"def write(): {write}", names)
    with pytest.raises(RuntimeError, match="cannot be written"):
        torch.compile(names["write"], backend="aot_eager")()


def test_a_weight_that_leaves_a_compiled_function_is_read_only(torch):
    layer = rocq.torch.Linear(rocq.quantize(np.ones((8, 32)), "fp8"))
    weight = torch.compile(lambda: layer.weight, fullgraph=True, backend="aot_eager")()
    assert torch.equal(weight, layer.weight)
    with pytest.raises(RuntimeError, match="cannot be written"):
        weight.zero_()


def test_the_weight_reads_as_any_tensor(torch):
    stored = rocq.quantize(torch.randn(8, 32), "fp8")
    layer, values = rocq.torch.Linear(stored), torch.from_numpy(stored.dequantize())
    dense = torch.nn.Linear(32, 8)
    dense.weight.data = layer.weight
    for read in (
        dense.weight.detach(),
        layer.weight.clone().mul_(1),
        torch.zeros(8, 32).add_(layer.weight),
        torch.tensor(layer.weight.tolist()),
        torch.from_dlpack(layer.weight),
        torch.cat([layer.weight[:3], layer.weight.T[:, 3:].T]),
        copy.deepcopy(layer.weight),
        pickle.loads(pickle.dumps(layer.weight)),
        torch.compile(lambda: layer.weight + 0, fullgraph=True, backend="aot_eager")(),
    ):
        assert type(read) is torch.Tensor and torch.equal(read, values)
    np.testing.assert_array_equal(rocq.quantize(layer.weight, "fp8").data, stored.data)
    assert (layer.half().weight.dtype, layer.weight.shape) == (torch.half, (8, 32))


def test_casting_a_module_keeps_its_scales(torch):
    stored = rocq.quantize(torch.randn(24, 64), "uint4_g32")
    order = np.random.default_rng(0).permutation(64)
    w = rocq.QTensor("uint4_g32", (24, 64), *stored.parts, column_order=order)
    layer = rocq.torch.Linear(w, target="gfx1201").to(torch.bfloat16)
    values, x = torch.from_numpy(w.dequantize()), torch.randn(3, 64).bfloat16()
    torch.testing.assert_close(layer(x), (x.float() @ values.T).bfloat16())
    assert torch.equal(layer.weight, values.bfloat16())


def test_a_gpu_keeps_a_layers_weight_until_it_is_replaced(torch, hip, preparations):
    def make(value):
        weight = rocq.quantize(np.full((8, 32), value), "mxfp4")
        return rocq.torch.Linear(weight, activations="bf16")

    layer, x = make(1), torch.ones(2, 32)
    assert all((layer(x) == 32).all() for _ in range(2)) and hip.standInLiveObjects()
    layer.load_state_dict(make(2).state_dict())
    assert (layer(x) == 64).all() and len(preparations) == 2


def test_the_stream_is_the_current_one_of_the_inputs_gpu(torch, monkeypatch):
    device = torch.device("cuda:1")
    x = types.SimpleNamespace(is_cpu=False, is_cuda=True, device=device, get_device=lambda: 1)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", {1: 0x5000}.get, raising=False)
    monkeypatch.setattr(torch.version, "hip", None)
    with pytest.raises(ValueError, match="AMD GPUs, and x is on cuda:1"):
        rocq.torch._ops.current_stream(x)
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert rocq.torch._ops.current_stream(x) == 0x5000


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_tensors_cross_without_a_copy(torch, dtype):
    tensor = torch.randn(3, 4, dtype=getattr(torch, dtype), requires_grad=True).T
    view = rocq._arrays.as_numpy(tensor)
    assert (view.ctypes.data, view.dtype.name) == (tensor.data_ptr(), dtype)
    assert view.tolist() == tensor.tolist()
    view[1, 2] = 7
    assert tensor[1, 2] == 7
    assert rocq._arrays.as_numpy(tensor[:0]).shape == (0, 3)


def test_importing_rocq_leaves_pytorch_alone():
    subprocess.run(
        [sys.executable, "-c", "import sys, rocq; exit('torch' in sys.modules)"], check=True
    )
