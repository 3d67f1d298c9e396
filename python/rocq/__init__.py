"""A compiler for quantized LLM kernels on AMD GPUs."""

from .checkpoint import Checkpoint, CheckpointError, load, save
from .cost import Estimate, estimate
from .tensor import FORMATS, QTensor, compliance, quantize, sparsify

__all__ = [
    "FORMATS",
    "Checkpoint",
    "CheckpointError",
    "Estimate",
    "QTensor",
    "compliance",
    "estimate",
    "load",
    "quantize",
    "save",
    "sparsify",
]
