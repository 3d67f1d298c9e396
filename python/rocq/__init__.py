"""A compiler for quantized LLM kernels on AMD GPUs."""
