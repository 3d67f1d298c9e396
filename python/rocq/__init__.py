"""A compiler for quantized LLM kernels on AMD GPUs."""

from . import emulator
from .checkpoint import Checkpoint, CheckpointError, load, save
from .cost import Estimate, estimate
from .emulator import EmulatorError
from .compiler import CompileError, compile, emit
from .program import Emulation, Group, Program
from .tensor import FORMATS, QTensor, compliance, quantize, sparsify

__all__ = [
    "FORMATS",
    "Checkpoint",
    "CheckpointError",
    "EmulatorError",
    "Estimate",
    "CompileError",
    "Emulation",
    "Group",
    "Program",
    "QTensor",
    "compile",
    "compliance",
    "emulator",
    "estimate",
    "emit",
    "load",
    "quantize",
    "save",
    "sparsify",
]
