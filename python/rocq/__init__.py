"""A compiler for quantized LLM kernels on AMD GPUs."""

from .tensor import FORMATS, QTensor, compliance, quantize, sparsify

__all__ = [
    "FORMATS",
    "QTensor",
    "compliance",
    "quantize",
    "sparsify",
]
