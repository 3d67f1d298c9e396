"""A compiler for quantized LLM kernels on AMD GPUs."""

from . import emulator
from .checkpoint import Checkpoint, CheckpointError, load, save
from .cost import Estimate, estimate
from .emulator import EmulatorError
from .tensor import FORMATS, QTensor, compliance, quantize, sparsify

__all__ = [
    "FORMATS",
    "Checkpoint",
    "CheckpointError",
    "EmulatorError",
    "Estimate",
    "QTensor",
    "compliance",
    "emulator",
    "estimate",
    "load",
    "quantize",
    "save",
    "sparsify",
]
