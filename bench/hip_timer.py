"""Times another compiler's kernel as `rocq.Program.time` does: from a HIP graph of many calls."""

import contextlib
import ctypes
import os
import re
from collections.abc import Sequence
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from rocq._devices import open_device

HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2


class Hip:
    """The HIP library that rocq loads, on one GPU."""

    def __init__(self, device: str) -> None:
        open_device(device)
        loaded = re.findall(r"/.*/libamdhip64[^/\n]*", Path("/proc/self/maps").read_text())
        self._library = ctypes.CDLL(os.environ.get("ROCQ_HIP_LIBRARY") or loaded[0])
        self._library.hipGetErrorString.restype = ctypes.c_char_p
        self._gpu = int(device.removeprefix("hip:"))

    def _call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._library, function)(*arguments):
            cause = self._library.hipGetErrorString(status).decode()
            raise RuntimeError(f"{function} failed: {cause}")

    def time(
        self,
        hsaco: bytes,
        name: str,
        launch: tuple[int, int, int],
        arguments: Sequence[Any],
        result: np.ndarray,
        repeats: int,
    ) -> float:
        """Microseconds a call. `launch` is the workgroups, their threads and their dynamic LDS."""
        workgroups, threads, lds_bytes = launch
        with contextlib.ExitStack() as owned:
            previous = ctypes.c_int()
            self._call("hipGetDevice", byref(previous))
            self._call("hipSetDevice", self._gpu)
            owned.callback(self._library.hipSetDevice, previous)

            def create(make: str, destroy: str, *more: Any) -> c_void_p:
                handle = c_void_p()
                self._call(make, byref(handle), *more)
                owned.callback(getattr(self._library, destroy), handle)
                return handle

            def copy(to: Any, source: Any, array: np.ndarray, kind: int) -> None:
                self._call("hipMemcpyWithStream", to, source, c_size_t(array.nbytes), kind, stream)

            stream = create("hipStreamCreateWithFlags", "hipStreamDestroy", 0)
            module, kernel = create("hipModuleLoadData", "hipModuleUnload", hsaco), c_void_p()
            self._call("hipModuleGetFunction", byref(kernel), module, name.encode())
            values: list[Any] = []
            for argument in arguments:
                if isinstance(argument, np.ndarray):
                    values.append(create("hipMalloc", "hipFree", c_size_t(argument.nbytes)))
                    copy(values[-1], argument.ctypes, argument, HOST_TO_DEVICE)
                else:
                    values.append(ctypes.c_int32(argument))
            addresses = (c_void_p * len(values))(*map(ctypes.addressof, values))

            graph = c_void_p()
            self._call("hipStreamBeginCapture", stream, 0)
            try:
                for _ in range(repeats):
                    sizes = workgroups, 1, 1, threads, 1, 1, lds_bytes
                    self._call("hipModuleLaunchKernel", kernel, *sizes, stream, addresses, None)
            finally:
                self._call("hipStreamEndCapture", stream, byref(graph))
                owned.callback(self._library.hipGraphDestroy, graph)
            flags = ctypes.c_ulonglong(0)
            replay = create("hipGraphInstantiateWithFlags", "hipGraphExecDestroy", graph, flags)

            # The first replay warms up, and the second lies between the marks.
            marks = [create("hipEventCreateWithFlags", "hipEventDestroy", 0) for _ in range(2)]
            for mark in marks:
                self._call("hipGraphLaunch", replay, stream)
                self._call("hipEventRecord", mark, stream)
            self._call("hipStreamSynchronize", stream)
            milliseconds = ctypes.c_float()
            self._call("hipEventElapsedTime", byref(milliseconds), *marks)
            [held] = (v for v, a in zip(values, arguments, strict=True) if a is result)
            copy(result.ctypes, held, result, DEVICE_TO_HOST)
        return milliseconds.value * 1000 / repeats
