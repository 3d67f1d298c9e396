"""Files that earlier releases wrote must keep opening."""

from pathlib import Path

import numpy as np
import pytest

import rocq

FIXTURES = Path(__file__).parents[1] / "Inputs" / "Fixtures"
# Both are exact in their formats, and the weight's scale differs from row to row.
X = (np.arange(4 * 128).reshape(4, 128) % 7 - 3).astype(np.float32)
WEIGHT = (np.arange(16 * 128).reshape(16, 128) % 9 - 4) * 2.0 ** np.arange(-8, 8)[:, None]


@pytest.fixture
def weight():
    return rocq.load(FIXTURES / "weight-0.1.0.safetensors")["w"]


def test_a_saved_tensor_keeps_its_values(weight):
    assert weight.format == "mxfp4"
    np.testing.assert_array_equal(weight.dequantize(), WEIGHT)


def test_an_hsaco_runs(weight):
    program = rocq.Program((FIXTURES / "linear-0.1.0.hsaco").read_bytes())
    np.testing.assert_array_equal(program(X, weight), X @ WEIGHT.T)


def test_bytecode_compiles(weight):
    program = rocq.compile(FIXTURES / "linear-0.1.0.mlirbc", "gfx942")
    np.testing.assert_array_equal(program(X, weight), X @ WEIGHT.T)
