"""Layers on a GPU: the stand-in's, which is lent the memory of PyTorch's tensors."""

import ctypes
import gc

import numpy as np
import pytest
from stand_in import GPU, SLOW, count

import rocq

pytestmark = pytest.mark.flows


@pytest.fixture
def streams(torch, hip, caller, monkeypatch):
    """The last of these is PyTorch's current one."""
    import host_time

    streams, lent, data_ptr = [0], {}, torch.Tensor.data_ptr

    def lend(tensor):
        storage = tensor.untyped_storage()
        lent[storage.data_ptr()] = storage
        hip.standInLend(ctypes.c_void_p(storage.data_ptr()), ctypes.c_size_t(storage.nbytes()), GPU)
        return data_ptr(tensor)

    monkeypatch.setattr(torch.Tensor, "data_ptr", lend)
    with host_time.torch_on_gpu(GPU, lambda: streams[-1]):
        yield streams
    gc.collect()
    for address in lent:
        hip.standInLend(ctypes.c_void_p(address), ctypes.c_size_t(0), GPU)


@pytest.fixture
def weight():
    return rocq.quantize(np.random.default_rng(0).standard_normal((64, 512)), "uint4_g128")


def assert_right(y, x, weight, bias):
    expected = x.float().numpy() @ weight.dequantize().T + bias
    np.testing.assert_allclose(y.float(), expected, atol=0.01 * np.abs(expected).max())


def test_a_layer_holds_one_copy_in_pytorchs_memory(torch, hip, caller, streams, weight):
    layer = rocq.torch.Linear(weight, torch.ones(64)).half()
    assert count(hip, "hipMalloc") == [0]
    for shape in (40, 512), (2, 3, 512), (512,):
        x, before = torch.randn(shape).half(), count(hip, *SLOW)
        y = layer(x)
        assert count(hip, *SLOW) == before or shape == (40, 512)
        caller.call("hipDeviceSynchronize")
        assert_right(y, x, weight, 1)
    assert layer._prepared.nbytes < 1.05 * weight.nbytes

    y = layer.bfloat16()(x.bfloat16())
    caller.call("hipDeviceSynchronize")
    assert_right(y, x, weight, 1)
    assert layer._prepared.nbytes < 1.05 * weight.nbytes
    assert layer.quantized_weight.data.tobytes() == weight.data.tobytes()


def test_a_layer_is_warmed_up_on_one_stream_and_captured_on_another(torch, caller, streams, weight):
    layer, x, results = rocq.torch.Linear(weight).half(), torch.randn(3, 512).half(), []
    streams.append(caller.stream())
    layer(x)
    caller.call("hipDeviceSynchronize")
    streams.append(caller.stream())
    graph = caller.capture(streams[-1], lambda: results.append(layer(x)))
    x.mul_(2)
    caller.replay(graph)
    caller.call("hipDeviceSynchronize")
    assert_right(results[0], x, weight, 0)


def test_a_warm_layer_sees_its_bias_change_and_refuses_a_wrong_shape(
    torch, caller, streams, weight
):
    layer, x = rocq.torch.Linear(weight, torch.zeros(64)).half(), torch.randn(3, 512).half()
    layer(x)
    layer.bias = torch.full((64,), 50.0)
    y = layer(x)
    caller.call("hipDeviceSynchronize")
    assert_right(y, x, weight, 50)
    with pytest.raises(ValueError, match="x must be"):
        layer(x[:, :256])


def test_a_compiled_graph_is_captured(torch, caller, streams, weight):
    layer, x, results = rocq.torch.Linear(weight).half(), torch.randn(3, 512).half(), []
    compiled = torch.compile(lambda x: layer(x * 2) + 1, backend="rocq", fullgraph=True)
    streams.append(caller.stream())
    compiled(x)
    caller.call("hipDeviceSynchronize")
    graph = caller.capture(streams[-1], lambda: results.append(compiled(x)))
    x.mul_(2)
    caller.replay(graph)
    caller.call("hipDeviceSynchronize")
    assert_right(results[0], 2 * x, weight, 1)
    torch.compiler.reset()
