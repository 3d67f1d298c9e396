"""Where PyTorch's tensors are, without importing PyTorch and in less time than a launch takes."""

import sys
from typing import Any


def find_gpu(tensor: Any) -> int | None:
    """None unless it is on an AMD GPU."""
    is_on_gpu = getattr(tensor, "is_cuda", False) and sys.modules["torch"].version.hip
    return tensor.get_device() if is_on_gpu else None


def get_stream(gpu: int) -> int:
    """PyTorch's current one. Triton and Inductor read it in the same way."""
    return sys.modules["torch"]._C._cuda_getCurrentRawStream(gpu)
