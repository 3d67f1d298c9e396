"""Slices and joins of quantized tensors change no value."""

import dataclasses

import numpy as np
import products
import pytest
from gguf_files import random_weight
from numpy.testing import assert_array_equal

import rocq

FORMATS = [*rocq.FORMATS, *rocq.READ_ONLY_FORMATS, "<int3, scale = bf16, block = 16x16>"]


def draw(format, shape, seed=0, sparse=False):
    rng = np.random.default_rng(seed)
    if format in rocq.READ_ONLY_FORMATS:
        return random_weight(rng, format, shape)[0]
    tensor = rocq.quantize(rng.standard_normal(shape), format)
    if tensor.factor is not None:
        tensor = dataclasses.replace(tensor, factor=np.float32([0.3]))
    return rocq.sparsify(tensor) if sparse else tensor


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "index",
    [np.s_[1], np.s_[:, 3:150], np.s_[:, 128:], np.s_[..., 256:512], np.s_[1:, :0, 256:]],
    ids=str,
)
def test_slices(format, index):
    tensor = draw(format, (2, 200, 768))
    assert_array_equal(tensor[index].dequantize(), tensor.dequantize()[index])


@pytest.mark.parametrize("format", ["f16", "mxfp6_e2m3", "uint4_g32"])
def test_slices_of_ragged_and_sparse_tensors(format):
    for sparse in False, True:
        tensor = draw(format, (9, 101), sparse=sparse)
        for index in np.s_[2:5, 32:], np.s_[:, :64]:
            assert_array_equal(tensor[index].dequantize(), tensor.dequantize()[index])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("axis", [0, 1, None])
def test_joins(format, axis):
    tensors = [draw(format, (40, 256), seed) for seed in range(3)]
    values = [tensor.dequantize() for tensor in tensors]
    if axis is None:
        assert_array_equal(rocq.stack(tensors).dequantize(), np.stack(values))
    else:
        assert_array_equal(
            rocq.concatenate(tensors, axis).dequantize(), np.concatenate(values, axis)
        )


def test_halves_of_the_columns_sum_to_the_whole_product():
    inputs = rocq.Inputs(np.resize([1, -1, -1], 512), hadamard=128)
    w = dataclasses.replace(draw("q4_k", (24, 512)), inputs=inputs)
    x = np.random.default_rng(1).standard_normal((3, 512)).astype(np.float16)
    halves = (rocq.linear(x[:, half], w[:, half], dtype=np.float32) for half in np.s_[:256, 256:])
    products.assert_close(sum(halves), rocq.linear(x, w, dtype=np.float32))


def test_what_would_change_a_value_is_refused():
    with pytest.raises(ValueError, match="whole blocks of 256, so there is no edge at 32"):
        draw("q4_k", (4, 512))[:, 32:]
    with pytest.raises(ValueError, match="step of 1"):
        draw("fp8", (4, 32))[::2]
    with pytest.raises(ValueError, match=r"cannot join .*fp8.* and .*int8"):
        rocq.concatenate([draw("fp8", (4, 32)), draw("int8", (4, 32))])
    with pytest.raises(ValueError, match="differ in their factor"):
        rocq.stack([draw("nvfp4", (4, 32)), rocq.quantize(np.ones((4, 32)), "nvfp4")])
    plain = draw("fp8", (4, 32))
    with pytest.raises(ValueError, match="in different ways"):
        rocq.concatenate([plain, dataclasses.replace(plain, inputs=rocq.Inputs(hadamard=32))])
