"""A compiler for quantized LLM kernels on AMD GPUs."""

from .checkpoint import Checkpoint, CheckpointError, load, save
from .tensor import FORMATS, QTensor, compliance, quantize, sparsify

__all__ = [
    "FORMATS",
    "Checkpoint",
    "CheckpointError",
    "QTensor",
    "compliance",
    "load",
    "quantize",
    "save",
    "sparsify",
]
