"""Products written in linalg become rocq.matmul, and keep their values."""

import mlir_runner
import numpy as np
import pytest
from linalg_products import PRODUCTS, assert_close

import rocq


@pytest.fixture(params=PRODUCTS)
def product(request):
    return PRODUCTS[request.param](np.random.default_rng(0))


def test_on_the_cpu(product):
    passes = ["--convert-linalg-to-rocq=pack-arguments"]
    assert_close(mlir_runner.run(product.source, *product.arguments, passes=passes)[0], product)


def test_on_the_emulator(product):
    lines = rocq.emit(product.source, "rocq", "gfx950").splitlines()
    (matmul,) = (line for line in lines if "rocq.matmul" in line)
    assert product.format in matmul
    program = rocq.compile(product.source, "gfx950", device="emulator")
    assert_close(program(*product.arguments), product)
