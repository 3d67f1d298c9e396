"""Times the host's share of a warm call on GPU arrays, beside a tiny `torch.nn.Linear` on the CPU.

HIP is the tests' stand-in, which here drops each launch and allocation, and PyTorch's tensors on
the CPU pass for those of its GPU. So a figure is the time of rocq and PyTorch, without a driver.
"""

import contextlib
import ctypes
import os
import timeit
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import ml_dtypes
import numpy as np
import torch
from tables import print_header, print_row

import rocq
import rocq.torch
from rocq import _operands, _tensors
from rocq._arrays import TO_DLPACK
from rocq._devices import open_gpu
from rocq._rocq import runtime

N = K = 1024


@contextlib.contextmanager
def torch_on_gpu(gpu: int, stream: Callable[[], int] = int) -> Iterator[None]:
    """Makes rocq take each tensor for one on that GPU, as a ROCm build of PyTorch would say."""

    def export(tensor: Any, **_: object) -> object:
        dtype = TO_DLPACK[np.dtype(str(tensor.dtype).removeprefix("torch."))]
        return runtime.make_capsule(tensor, tensor.data_ptr(), (10, gpu), dtype, tensor.shape)

    with (
        mock.patch.object(_tensors, "find_gpu", lambda tensor: gpu + tensor.get_device() + 1),
        mock.patch.object(_tensors, "get_stream", lambda _: stream()),
        mock.patch.object(torch.Tensor, "__dlpack_device__", lambda _: (10, gpu)),
        mock.patch.object(torch.Tensor, "__dlpack__", export),
        mock.patch.object(
            torch.cuda, "current_stream", lambda _: types.SimpleNamespace(cuda_stream=stream())
        ),
    ):
        yield


def time_together(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    """The least microseconds of each, in rounds that take them all in turn."""
    repeats = 2000
    rounds = [[timeit.timeit(call, number=repeats) for call in calls.values()] for _ in range(15)]
    return dict(zip(calls, np.min(rounds, axis=0) / repeats * 1e6, strict=True))


def main() -> None:
    build = os.environ.get("ROCQ_BUILD_DIR", Path(__file__).parents[1] / "build")
    stand_in = Path(build, "lib", "librocq_stand_in_hip.so")
    os.environ.update(ROCQ_HIP_LIBRARY=str(stand_in), ROCQ_STAND_IN_CHIPS="gfx950")
    os.environ.pop("ROCQ_DEVICE", None)
    hip = ctypes.CDLL(str(stand_in))
    hip.standInDropLaunches()
    torch.set_grad_enabled(False)

    tiny, row = torch.nn.Linear(8, 8), torch.ones(1, 8)
    calls: dict[str, Callable[[], object]] = {"`nn.Linear(8, 8)` on the CPU": lambda: tiny(row)}
    x, y = (_operands.upload(np.ones((1, n), ml_dtypes.bfloat16), open_gpu(0), 0) for n in (K, N))
    tensor, out = (torch.ones(1, n, dtype=torch.bfloat16) for n in (K, N))
    with torch_on_gpu(0):
        for format, activations in ("uint4_g128", "bf16"), ("mxfp4", "mxfp6_e2m3"):
            weight = rocq.quantize(np.ones((N, K), np.float32), format)
            w = rocq.prepare(weight, activations=activations, device="hip:0")
            layer = rocq.torch.Linear(weight, torch.ones(N), activations=activations).bfloat16()
            name = f"{activations} x {format}"
            calls |= {
                f"`rocq.linear` with `out`, {name}": lambda w=w: rocq.linear(x, w, out=y),
                f"`rocq.linear`, {name}": lambda w=w: rocq.linear(x, w),
                f"`rocq.linear` on tensors, {name}": lambda w=w: rocq.linear(tensor, w, out=out),
                f"`rocq.torch.Linear` with a bias, {name}": lambda layer=layer: layer(tensor),
            }
        for call in calls.values():
            call()
        hip.standInDropAllocations()
        times = time_together(calls)
    print_header(["Call", "Microseconds", "Ratio"])
    for name, time in times.items():
        print_row([name, f"{time:.1f}", f"{time / next(iter(times.values())):.1f}"])


if __name__ == "__main__":
    main()
