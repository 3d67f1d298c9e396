"""GGUF files and weights, with the values that the gguf package gives them."""

import tempfile
from pathlib import Path

import gguf
import numpy as np

import rocq

# Where each type's blocks have their f16 numbers, and a size that brings the values near 1.
HALVES = {
    "Q4_1": ([0, 2], 2**-3),
    "Q5_0": ([0], 2**-4),
    "Q5_1": ([0, 2], 2**-4),
    "Q2_K": ([80, 82], 2**-4),
    "Q3_K": ([108], 2**-6),
    "Q4_K": ([0, 2], 2**-8),
    "Q5_K": ([0, 2], 2**-9),
    "Q6_K": ([208], 2**-11),
    "IQ4_NL": ([0], 2**-7),
    "IQ4_XS": ([0], 2**-11),
}


def write_gguf(path, tensors, keys=None, **options):
    """`tensors` maps a name to its bytes, its shape and its type's number."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_token_list(["a", "b"])
    for key, value in (keys or {}).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, (blocks, shape, type) in tensors.items():
        # With this dtype, the writer takes the shape as it is, and needs no table of types.
        writer.add_tensor(name, blocks.view(np.int8), raw_shape=shape, raw_dtype=type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def random_blocks(rng, name, shape):
    """Any codes and integer scales. The package cannot quantize to most of these types."""
    type = gguf.GGMLQuantizationType[name]
    values, size = gguf.GGML_QUANT_SIZES[type]
    blocks = rng.integers(0, 256, (np.prod(shape) // values, size), np.uint8)
    places, unit = HALVES[name]
    for place in places:
        numbers = rng.uniform(-unit, unit, (len(blocks), 1)).astype(np.float16)
        blocks[:, place : place + 2] = numbers.view(np.uint8)
    return (blocks, shape, type), gguf.dequantize(blocks, type).reshape(shape)


def random_weight(rng, format, shape):
    """A QTensor in one of rocq's read-only formats, and its values."""
    if format == "q1_0":
        bits = rng.integers(0, 2, shape, np.uint8)
        scales = rng.uniform(-1, 1, (*shape[:-1], shape[-1] // 128)).astype(np.float16)
        weight = rocq.QTensor(format, shape, np.packbits(bits, -1, "little"), scales)
        return weight, (2.0 * bits - 1).astype(np.float32) * scales.repeat(128, -1)
    tensor, values = random_blocks(rng, format.upper(), shape)
    with tempfile.TemporaryDirectory() as folder:
        return rocq.load(write_gguf(Path(folder) / "m.gguf", {"w": tensor}))["w"], values
