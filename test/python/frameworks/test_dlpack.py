"""Arrays of other libraries, above all PyTorch's, with what DLPack does not say of them."""

import ctypes
import sys
import types

import numpy as np
import plans
import pytest
from numpy.testing import assert_array_equal
from stand_in import GPU, GpuArray, assert_holds, count

import rocq

X = np.arange(100, dtype=np.float32)


@pytest.fixture(scope="module")
def hsaco():
    return plans.hsaco(plans.twice())


@pytest.fixture
def torch_on_gpu(hip, caller, monkeypatch):
    """What `Tensor.__dlpack__` of a ROCm build of PyTorch does, on the stand-in."""
    torch = types.SimpleNamespace(stream=caller.stream())

    class Tensor(GpuArray):
        device, negated = GPU, False

        def is_neg(self):
            return self.negated

        def resolve_neg(self):
            return Tensor(-X)

        def __dlpack__(self, stream=None):
            current = ctypes.c_int()
            hip.hipGetDevice(ctypes.byref(current))
            if current.value != self.device:
                raise BufferError("the tensor is not on the current GPU")
            # A stream that is given by its handle never equals one of PyTorch's own.
            if stream != -1:
                caller.order(torch.stream, stream)
            return super().__dlpack__()

    torch.Tensor = Tensor
    torch.cuda = types.SimpleNamespace(
        current_stream=lambda device: types.SimpleNamespace(cuda_stream=torch.stream)
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    return torch


def test_a_tensor_runs_on_its_gpu_while_another_is_current(torch_on_gpu, hsaco):
    twice = rocq.Program(hsaco)
    assert_holds(twice(torch_on_gpu.Tensor(X)), 2 * X)


def test_pytorchs_stream_does_not_wait_for_itself(hip, caller, torch_on_gpu, hsaco):
    twice = rocq.Program(hsaco)
    x, y, origin = torch_on_gpu.Tensor(X), torch_on_gpu.Tensor(X), caller.stream()
    twice(x, stream=torch_on_gpu.stream)
    assert count(hip, "hipStreamWaitEvent") == [0]

    def on_a_fork():
        caller.order(origin, torch_on_gpu.stream)
        twice(x, out=y, stream=torch_on_gpu.stream)
        caller.order(torch_on_gpu.stream, origin)

    caller.replay(caller.capture(origin, on_a_fork))
    assert_holds(y, 2 * X)


def test_another_stream_waits_for_pytorchs(caller, torch_on_gpu, hsaco):
    twice = rocq.Program(hsaco)
    x, y, other = torch_on_gpu.Tensor(X), torch_on_gpu.Tensor(X), caller.stream()
    twice(x, out=y, stream=torch_on_gpu.stream)
    assert_holds(twice(y, stream=other), 4 * X, other)


def test_a_negated_view_on_a_gpu_gives_its_values(caller, torch_on_gpu, hsaco):
    twice = rocq.Program(hsaco)
    x = torch_on_gpu.Tensor(X)
    x.negated = True
    assert_holds(twice(x, stream=torch_on_gpu.stream), -2 * X)
    with pytest.raises(ValueError, match="resolve_neg"):
        twice(x, stream=caller.stream())


@pytest.mark.parametrize("kind", [3, 11], ids=["as PyTorch reports it", "ROCm's"])
def test_pinned_memory_is_the_hosts(hip, hsaco, kind):
    twice = rocq.Program(hsaco)

    def pinned(array):
        return types.SimpleNamespace(
            __dlpack__=array.__dlpack__, __dlpack_device__=lambda: (kind, 0)
        )

    y = np.zeros_like(X)
    twice(pinned(X), out=pinned(y))
    assert_array_equal(y, 2 * X)
    assert_array_equal(rocq.quantize(pinned(X), "f16").dequantize(), X)


@pytest.mark.flows
def test_a_negated_view_gives_its_values(hsaco):
    import torch

    twice = rocq.Program(hsaco)
    x = torch.complex(torch.zeros(100), torch.from_numpy(X)).conj().imag
    assert x.is_neg()
    assert_array_equal(twice(x), -2 * X)
    assert_array_equal(rocq.quantize(x, "f16").dequantize(), -X)
    assert_array_equal(rocq.prepare(x).unprepare(), -X)
    with pytest.raises(ValueError, match="result 0 has its negative bit set"):
        twice(X, out=torch._neg_view(torch.zeros(100)))
