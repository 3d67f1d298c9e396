"""The faults that random programs have found, each in its smallest form."""

import numpy as np
import products
import pytest
from graph import Graph
from sources import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)


@pytest.mark.parametrize("activations", ["f16", "fp8_g128"])
def test_a_sparse_run_of_three_bit_codes_ends_inside_a_byte(chip, activations):
    products.check(chip, activations, "<int3, scale = f16, block = 1x32>", 3, 16, 72, sparse=True)


@pytest.mark.parametrize("columns", [1, 8])
@pytest.mark.parametrize("quantizes", [False, True])
def test_a_product_rounded_to_f16_keeps_the_sign_of_zero(chip, columns, quantizes):
    g = Graph()
    a, b = (g.input(np.full((2, columns), value), "f32") for value in (-0.0, 3))
    y = g.apply("mulf", a, b)
    g.check(chip, g.quantize(y, "f16") if quantizes else g.convert(y, "f16"))
