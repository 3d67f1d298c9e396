"""One rank of test_distributed.py: `distributed_worker.py SCENARIO FOLDER`, under torchrun."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import collective_reference as expected
import numpy as np
import pytest
import torch
import torch.distributed as dist
from collective_reference import assert_same, operands

import rocq
from rocq._devices import open_device
from rocq._operands import DeviceArray
from rocq.distributed import Communicator


def to_torch(array):
    dtype = torch.float16 if array.dtype == np.float16 else torch.bfloat16
    return torch.from_numpy(array.view(np.int16)).view(dtype)


def to_numpy(tensor):
    type = "f16" if tensor.dtype == torch.float16 else "bf16"
    return tensor.view(torch.int16).numpy().view(expected.TYPES[type])


def check_one_node(node):
    rank, ranks = node.local_rank, node.local_ranks
    assert (node.nodes, ranks) == (1, 2)
    for shape in (3, 5000), (0,), (7,), (2, 4, 32):
        x = operands(ranks, shape)
        y = node.all_reduce(to_torch(x[rank]), "int4")
        assert_same(to_numpy(y), expected.all_reduce(x, "int4")[rank])
    x = operands(ranks, (6, 50), "f16")
    own = to_torch(x[rank])
    assert_same(to_numpy(node.reduce_scatter(own)), expected.reduce_scatter(x)[rank])
    assert_same(to_numpy(node.all_gather(own.T)), expected.all_gather(x.swapaxes(1, 2))[rank])

    program = rocq.compile(expected.source(ranks, "6x50", "f16", "codec = fp4"), node.target)
    assert_same(node.join(program)(own), expected.all_reduce(x, "fp4")[rank])

    with pytest.raises(TypeError, match=r"float16 or bfloat16, not torch\.float32"):
        node.all_reduce(own.float())
    with pytest.raises(ValueError, match="unknown codec 'int5'"):
        node.all_reduce(own, "int5")
    with pytest.raises(ValueError, match="cannot divide 5 rows among 2 ranks"):
        node.reduce_scatter(own[:5])
    with pytest.raises(RuntimeError, match=f"with {50 * (rank + 1)} values, but rank {1 - rank}"):
        node.all_gather(own[: rank + 1])


def check_two_nodes(world):
    rank, ranks = world.rank, world.ranks
    assert (world.nodes, world.local_ranks) == (2, 2)
    # The sum within a node is past the range of f16, and the whole is not.
    x = np.random.default_rng(0).integers(-50, 50, (ranks, 12, 11)).astype(np.float16)
    x[:, 0, 0] = 60000, 60000, -60000, -60000
    own = to_torch(x[rank])
    assert_same(to_numpy(world.all_reduce(own[:3])), expected.all_reduce(x[:, :3])[rank])
    assert_same(to_numpy(world.reduce_scatter(own)), expected.reduce_scatter(x)[rank])
    assert_same(to_numpy(world.all_gather(own)), expected.all_gather(x)[rank])


def check_compression_across_nodes(world):
    x = operands(world.ranks, (64, 32))
    y = world.all_reduce(to_torch(x[world.rank]), "int8", max_error=0.01)
    exact = x.astype(np.float64)
    error = np.abs(to_numpy(y).astype(np.float64) - exact.sum(axis=0))
    assert (error <= (0.01 + 2**-7) * np.abs(exact).max(axis=2, keepdims=True).sum(axis=0)).all()
    results = [None] * world.ranks
    dist.all_gather_object(results, to_numpy(y).tobytes())
    assert len(set(results)) == 1


def two_nodes():
    world = Communicator(device="emulator")
    check_two_nodes(world)
    check_compression_across_nodes(world)
    # Nodes whose ranks are not consecutive.
    check_two_nodes(Communicator(device="emulator", node=world.rank % 2))
    with pytest.raises(ValueError, match=r"the nodes have \[1, 3\] ranks"):
        Communicator(device="emulator", node=world.rank > 0)
    groups = [dist.new_group([0, 1]), dist.new_group([2, 3])]
    check_one_node(Communicator(groups[world.rank // 2], device="emulator", target="gfx1201"))
    dist.destroy_process_group()


class Graph:
    """One call of an all-reduce, captured on the stand-in for HIP."""

    def __init__(self, node):
        self.hip = hip = ctypes.CDLL(os.environ["ROCQ_HIP_LIBRARY"])
        self.device = open_device(node.device)
        self.program = node.join(rocq.compile(expected.source(2, 64, "f16"), node.target))
        self.x, self.y = (
            DeviceArray((64,), np.dtype(np.float16), memory.extent[0], 0, memory)
            for memory in (self.device.allocate(128), self.device.allocate(128))
        )
        stream, graph, self.executable = (ctypes.c_void_p() for _ in range(3))
        hip.hipStreamCreateWithFlags(ctypes.byref(stream), 1)
        assert hip.hipStreamBeginCapture(stream, 0) == 0
        self.program(self.x, out=self.y, stream=stream.value)
        assert hip.hipStreamEndCapture(stream, ctypes.byref(graph)) == 0
        hip.hipGraphInstantiateWithFlags(ctypes.byref(self.executable), graph, 0)

    def replay(self, value):
        host = np.full(64, value, np.float16)
        self.device.upload(self.x.address, (host.ctypes.data, host.nbytes), 0)
        assert self.hip.hipGraphLaunch(self.executable, None) == 0
        self.device.download((host.ctypes.data, host.nbytes), self.y.address, 0)
        return host


def killed():
    node = Communicator(device="emulator", timeout=4)
    program = node.join(rocq.compile(expected.source(2, 64), node.target))
    on_gpu = Communicator(device="hip:0", timeout=4)
    graph = Graph(on_gpu)
    x = torch.ones(64, dtype=torch.bfloat16)
    # torchrun stops the others when one dies, and this one is to find out by itself.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    dist.barrier()
    assert (program(x) == 2).all()
    for value in 1, 2, 3:
        time.sleep(0.2 * node.rank)
        assert (graph.replay(value) == 2 * value).all()

    if node.rank == 1:
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGKILL)
    for message in "rank 1 did not arrive within 4 seconds", "make a new group":
        with pytest.raises(RuntimeError, match=message):
            program(x)
        assert np.isnan(graph.replay(4)).all()
    with pytest.raises(RuntimeError, match="rank 1 did not arrive within 4 seconds"):
        on_gpu.wait()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    done = Path(sys.argv[2]) / f"{dist.get_rank()}.done"
    {"two_nodes": two_nodes, "killed": killed}[sys.argv[1]]()
    done.touch()
