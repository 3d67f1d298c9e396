"""The PyTorch op and module, on the CPU, where kernels run on the emulator."""

import copy
import gc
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
def torch():
    import torch

    import rocq.torch  # noqa: F401

    torch.manual_seed(0)
    return torch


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


def test_a_change_to_the_weights_shows(torch, model):
    other = copy.deepcopy(model)
    other[0].weight.neg_()
    x = torch.randn(2, 96)
    expected = expected_output(other, x)
    for each in (model, other):
        rocq.torch.swap_linears(each, *W4A6)
    with torch.inference_mode():
        assert torch.equal(model(x), model(x))
    model.load_state_dict(other.state_dict())
    np.testing.assert_allclose(model(x), expected, atol=1e-5)

    weight = weakref.ref(rocq.torch._weights[model[0].weight_data][1])
    del model[0]
    gc.collect()
    assert weight() is None


def test_casting_a_module_keeps_its_scales(torch):
    stored = rocq.quantize(torch.randn(24, 64), "uint4_g32")
    order = np.random.default_rng(0).permutation(64)
    w = rocq.QTensor("uint4_g32", (24, 64), *stored.parts, column_order=order)
    layer = rocq.torch.Linear(w, target="gfx1201").to(torch.bfloat16)
    values, x = torch.from_numpy(w.dequantize()), torch.randn(3, 64).bfloat16()
    torch.testing.assert_close(layer(x), (x.float() @ values.T).bfloat16())
    assert torch.equal(layer.weight, values.bfloat16())


def test_a_checkpoints_weights_are_taken_as_they_are(torch, model, tmp_path):
    w = rocq.sparsify(rocq.quantize(model[2].weight, "fp8"))
    rocq.save(tmp_path / "m.safetensors", {"0.weight": model[0].weight, "2.weight": w})
    assert rocq.torch.swap_linears(model, rocq.load(tmp_path), "fp8") == ["2"]
    x = torch.randn(2, 96)
    expected = reference.round_trip(x.numpy(), "fp8") @ w.dequantize().T + model[2].bias.numpy()
    np.testing.assert_allclose(model[2](x), expected, atol=1e-5)


def test_which_layers_are_swapped(torch):
    from transformers import Conv1D

    nn = torch.nn
    shared, transposed = nn.Linear(32, 8), Conv1D(8, 32)
    layers = {"a": shared, "b": shared, "c": transposed, "attention": nn.MultiheadAttention(8, 2)}
    model = nn.ModuleDict(layers | {"lm_head": nn.Linear(8, 8)})
    assert rocq.torch.swap_linears(model, "bf16") == ["a", "b", "c"]
    assert model.a is model.b
    assert torch.equal(model.c.weight, transposed.weight.T.bfloat16().float())


def test_a_failed_swap_changes_nothing(torch, model):
    weights = {f"{i}.weight": rocq.quantize(np.ones((96, k)), "fp8") for i, k in [(0, 96), (2, 8)]}
    with pytest.raises(ValueError, match=r"'2\.weight' is \(96, 8\), but the layer \(96, 96\)"):
        rocq.torch.swap_linears(model, weights)
    with pytest.raises(ValueError, match="mxfp5"):
        rocq.torch.swap_linears(model, "mxfp4", "mxfp5")
    with pytest.raises(ValueError, match="holds no linear layer"):
        rocq.torch.swap_linears(model, "mxfp4", skip="[02]")
    assert type(model[0]) is torch.nn.Linear


def test_the_stream_is_the_current_one_of_the_inputs_gpu(torch, monkeypatch):
    x = types.SimpleNamespace(is_cpu=False, is_cuda=True, device=torch.device("cuda:1"))
    streams = {x.device: types.SimpleNamespace(cuda_stream=0x5000)}
    monkeypatch.setattr(torch.cuda, "current_stream", streams.get)
    monkeypatch.setattr(torch.version, "hip", None)
    with pytest.raises(ValueError, match="AMD GPUs, and x is on cuda:1"):
        rocq.torch._current_stream(x)
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert rocq.torch._current_stream(x) == 0x5000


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
