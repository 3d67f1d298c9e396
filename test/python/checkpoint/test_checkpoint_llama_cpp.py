"""Files that llama.cpp makes from the first layers of a real model."""

import gguf
import llama_cpp
import numpy as np
import products
import pytest
from numpy.testing import assert_array_equal

import rocq

pytestmark = pytest.mark.flows


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    return llama_cpp.convert(tmp_path_factory.mktemp("llama") / "f16.gguf", layers=2)


@pytest.mark.parametrize(
    ("kind", "types"),
    [
        ("Q4_1", {"Q4_1"}),
        ("Q2_K", {"Q3_K"}),
        ("Q4_K_M", {"Q4_K", "Q5_0", "Q6_K"}),
        ("Q5_K_M", {"Q5_K", "Q5_1"}),
        ("IQ4_XS", {"IQ4_XS", "IQ4_NL"}),
        ("TQ1_0", {"TQ1_0"}),
        ("--tensor-type ffn_down=q2_k Q4_K_M", {"Q2_K"}),
    ],
)
def test_every_tensor_has_the_values_of_the_package_and_runs(tmp_path, halves, kind, types):
    path = llama_cpp.quantize(halves, tmp_path / "m.gguf", kind)
    checkpoint, one_of_each = rocq.load(path), {}
    for tensor in gguf.GGUFReader(path).tensors:
        weight, values = checkpoint[tensor.name], gguf.dequantize(tensor.data, tensor.tensor_type)
        assert_array_equal(weight if weight.shape[1:] == () else weight.dequantize(), values)
        one_of_each[tensor.tensor_type.name] = weight, values
    for name in types:
        weight, values = one_of_each[name]
        x = np.random.default_rng(0).standard_normal((2, weight.shape[1])).astype(np.float16)
        y = rocq.linear(x, weight, target="gfx1201", dtype=np.float32)
        products.assert_close(y, x.astype(float) @ values.astype(np.float16).astype(float).T)
