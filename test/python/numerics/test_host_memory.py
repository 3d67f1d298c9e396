"""The host codecs work piece by piece: on arrays as they lie, and in bounded memory."""

import json
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import reference
from numpy.testing import assert_array_equal

import rocq

PIECE = 2**16

# Prints by how many MiB each call's peak exceeds its result.
MEASURE = r"""
import json, re, ml_dtypes, numpy as np, rocq
from pathlib import Path

def status(field):
    return int(re.search(field + r":\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10

def excess(call):
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    result = call()
    return (status("VmHWM") - before - getattr(result, "nbytes", 0)) >> 20

x = np.tile(np.arange(4096).astype(ml_dtypes.bfloat16), (6144, 1))
row = rocq.quantize(x.reshape(-1), "mxfp4")
ordered = rocq.QTensor("bf16", x.shape, x.view("u1"), column_order=np.arange(4096)[::-1])
mask = np.broadcast_to(np.tile(np.int8([0, 1]), 2048), x.shape)
print(json.dumps({name: excess(call) for name, call in {
    "quantize": lambda: rocq.quantize(x, "mxfp4"),
    "one scale": lambda: rocq.quantize(x[::-1], "fp8_tensor"),
    "one row": lambda: rocq.quantize(x.reshape(-1), "nvfp4"),
    "dequantize": lambda: row.dequantize(np.int8),
    "dequantize in order": lambda: ordered.dequantize(ml_dtypes.bfloat16),
    "sparsify": lambda: rocq.sparsify(row),
    "sparsify by a mask": lambda: rocq.sparsify(ordered, mask),
    "sparsify a view": lambda: rocq.sparsify(x[::-1]),
    "compliance": lambda: rocq.compliance(x[::-1]),
}.items()}))
"""


def test_memory_goes_to_little_but_the_input_and_the_result():
    # ASan would hold on to freed memory.
    options = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
    environment = os.environ | {"ASAN_OPTIONS": options}
    excess = json.loads(subprocess.check_output([sys.executable, "-c", MEASURE], env=environment))
    # The input has 24 Mi elements, so a byte for each would show.
    assert max(excess.values()) < 20, excess


@pytest.mark.parametrize(
    "format", ["mxfp6_e2m3", "nvfp4", "uint4_g32", "fp8", "fp8_tensor", "fp8_block128", "f16"]
)
def test_rows_of_several_pieces(format):
    rng = np.random.default_rng(0)
    shape = (2, 2 * PIECE + 37)
    x = rng.standard_normal(shape) * np.linspace(1, 9, shape[1])
    parts = reference.encode(x, format)
    dense = rocq.quantize(x, format)
    mask = np.resize([0, 1, 0, 1, 1, 0, 0, 0, 0, 0, 1, 1], shape[1]) * np.ones((2, 1))
    for tensor, expected in [
        (dense, parts),
        (rocq.sparsify(dense), reference.sparsify(parts, shape, format)),
        (rocq.sparsify(dense, mask), reference.sparsify(parts, shape, format, mask != 0)),
    ]:
        for actual, part in zip(tensor.parts, expected, strict=True):
            assert_array_equal(actual.view(np.uint8), part.view(np.uint8))
        values = reference.decode(expected, shape, format, tensor.sparse)
        assert_array_equal(tensor.dequantize(), values.astype(np.float32))


@pytest.mark.parametrize(
    "dtype",
    [*"?bBhHeiIqQd", ">i2", ">f2", ">i4", ">f4", ">u8", ml_dtypes.float8_e5m2, reference.BF16],
)
def test_any_type_and_strides(dtype):
    x = (
        np.random.default_rng(0)
        .integers(-99, 99, (5, 40, 3))
        .astype(dtype)
        .transpose(2, 0, 1)[::-1]
    )
    expected = x.astype(np.float32).astype(reference.BF16)
    assert_array_equal(rocq.quantize(x, "bf16").dequantize(reference.BF16), expected)


def test_chunks_join_up(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.integers(-1, 2, (2, 3, 22, 7)).astype(np.float16).swapaxes(2, 3)
    mask = rocq.sparsify(x).dequantize() > 0
    ordered = rocq.QTensor("f16", x.shape, x.copy().view("u1"), column_order=rng.permutation(22))

    def results():
        yield from (rocq.sparsify(x, marks).dequantize() for marks in (None, mask))
        yield from (ordered.dequantize(), rocq.compliance(x), rocq.compliance(x.astype(float)))
        yield from map(rocq.tensor.pruning_error, (x, ordered))

    whole = list(results())
    monkeypatch.setattr(rocq.tensor, "_CHUNK_ELEMENTS", 50)
    for actual, expected in zip(results(), whole, strict=True):
        assert_array_equal(actual, expected)
    mask[1, 2, 6, :3] = True
    with pytest.raises(ValueError, match="of row 41, group 0"):
        rocq.sparsify(x, mask)
