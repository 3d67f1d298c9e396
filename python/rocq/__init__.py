"""A compiler for quantized LLM kernels on AMD GPUs."""

from . import emulator
from ._attention import attention, paged_attention
from ._functions import wait
from ._joining import concatenate, stack
from ._kv_cache import write_cache
from ._linear import linear
from ._moe import moe
from ._route import route
from .checkpoint import Checkpoint, CheckpointError, load, save
from .compiler import CompileError, compile, emit
from .cost import Estimate, estimate
from .emulator import EmulatorError
from .inputs import Inputs
from .prepared import Prepared, prepare
from .program import Emulation, Group, Program
from .tensor import FORMATS, READ_ONLY_FORMATS, QTensor, compliance, quantize, sparsify

__all__ = [
    "FORMATS",
    "READ_ONLY_FORMATS",
    "Checkpoint",
    "CheckpointError",
    "CompileError",
    "Emulation",
    "EmulatorError",
    "Estimate",
    "Group",
    "Inputs",
    "Prepared",
    "Program",
    "QTensor",
    "attention",
    "compile",
    "compliance",
    "concatenate",
    "emit",
    "emulator",
    "estimate",
    "linear",
    "load",
    "moe",
    "paged_attention",
    "prepare",
    "quantize",
    "route",
    "save",
    "sparsify",
    "stack",
    "wait",
    "write_cache",
]
