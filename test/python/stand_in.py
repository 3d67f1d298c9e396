"""What a caller of rocq does with HIP itself, on the stand-in's second GPU."""

import contextlib
import ctypes
from ctypes import byref, c_void_p

import numpy as np

from rocq import _operands
from rocq._devices import open_gpu
from rocq._rocq import runtime

GPU = 1
SLOW = ["hipMalloc", "hipFree", "hipMemcpyWithStream", "hipStreamSynchronize"]
SLOW += ["hipDeviceSynchronize", "hipStreamCreateWithFlags", "hipEventCreateWithFlags"]


class GpuArray:
    """Another library's array of f32 on the GPU."""

    def __init__(self, array, offset=0):
        self.memory, self.shape = open_gpu(GPU).allocate(array.nbytes + offset), array.shape
        self.address = self.memory.extent[0] + offset
        self.write(array)

    def write(self, array):
        open_gpu(GPU).upload(self.address, _operands.extent(array), 0)

    def __dlpack_device__(self):
        return 10, GPU

    def __dlpack__(self, stream=None):
        return runtime.make_capsule(self.memory, self.address, (10, GPU), (2, 32), self.shape)


def upload(array):
    return _operands.upload(array, open_gpu(GPU), 0)


def download(array, stream=0):
    return _operands.download(_operands.import_from_gpu(array, "array", stream), stream)


def assert_holds(array, expected, stream=0):
    np.testing.assert_array_equal(download(array, stream), expected)


def count(hip, *functions):
    return [hip.standInCalls(function.encode()) for function in functions]


class Caller(contextlib.ExitStack):
    """Makes streams, events and graphs, and destroys them when it is closed."""

    def __init__(self, hip):
        super().__init__()
        self.hip = hip

    def call(self, function, *arguments, gpu=GPU):
        status = open_gpu(gpu).as_current(lambda: getattr(self.hip, function)(*arguments))
        if status:
            self.hip.hipGetLastError()
            raise RuntimeError(f"{function} gave {status}")

    def _create(self, make, destroy, *arguments, gpu=GPU):
        handle = c_void_p()
        self.call(make, byref(handle), *arguments, gpu=gpu)
        self.callback(self.call, destroy, handle, gpu=gpu)
        return handle

    def stream(self, gpu=GPU):
        return self._create("hipStreamCreateWithFlags", "hipStreamDestroy", 1, gpu=gpu).value

    def write(self, array, values):
        assert (array.shape, array.dtype) == (values.shape, values.dtype)
        open_gpu(GPU).upload(array.address, _operands.extent(values), 0)

    def order(self, first, second):
        """Makes the second stream wait for the first."""
        event = self._create("hipEventCreateWithFlags", "hipEventDestroy", 2)
        self.call("hipEventRecord", event, c_void_p(first))
        self.call("hipStreamWaitEvent", c_void_p(second), event, 0)

    def capture(self, stream, work):
        """An executable graph of what `work()` issues."""
        graph = c_void_p()
        self.call("hipStreamBeginCapture", c_void_p(stream), 0)
        try:
            work()
        finally:
            self.call("hipStreamEndCapture", c_void_p(stream), byref(graph))
            self.callback(self.call, "hipGraphDestroy", graph)
        flags = ctypes.c_ulonglong(0)
        return self._create("hipGraphInstantiateWithFlags", "hipGraphExecDestroy", graph, flags)

    def replay(self, graph, stream=0):
        self.call("hipGraphLaunch", graph, c_void_p(stream))
