"""Row kernels on tensors past 2 and 4 GiB. Only the workgroups around a few rows are run."""

import numpy as np
import pytest
import reference
from reference import BF16
from sources import CHIPS, function, quantized, tensor

import rocq
from rocq._operands import lazy_zeros

ROWS, COLUMNS = 2**20 + 3, 4224
# Either side of where rows of one, two and four bytes an element pass 2 and 4 GiB, and the last.
CHOSEN = [*(2**power // COLUMNS + step for power in range(29, 33) for step in (0, 1)), ROWS - 1]
VALUES = np.random.default_rng(0).standard_normal((len(CHOSEN), COLUMNS))

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def large(rows):
    array = lazy_zeros((ROWS, rows.shape[1]), rows.dtype)
    array[CHOSEN] = rows
    return array


def around_chosen_rows(kernel, grid):
    near = (row * grid[0] // ROWS + step for row in CHOSEN for step in range(-40, 40))
    return [(x, 0, 0) for x in sorted(set(near)) if x < grid[0]]


def run(chip, source, *arguments):
    return rocq.compile(source, chip).emulate(*arguments, workgroups=around_chosen_rows).outputs[0]


@pytest.mark.parametrize(("rows", "format"), [("?", "mxfp8_e4m3"), (ROWS, "int8")])
def test_quantize(chip, rows, format):
    x, q = tensor((rows, COLUMNS), "bf16"), quantized((rows, COLUMNS), format)
    source = function({"x": x}, [f"%q = rocq.quantize %x : {x} -> {q}"], {"q": q})
    values = VALUES.astype(BF16)
    result = run(chip, source, large(values))
    for part, expected in zip(result.parts, reference.encode(values, format), strict=True):
        np.testing.assert_array_equal(part[CHOSEN], expected)


def test_dequantize(chip):
    q, x = quantized((ROWS, COLUMNS), "fp8_g128"), tensor((ROWS, COLUMNS), "f32")
    source = function({"q": q}, [f"%x = rocq.dequantize %q : {q} -> {x}"], {"x": x})
    parts = reference.encode(VALUES, "fp8_g128")
    result = run(chip, source, rocq.QTensor("fp8_g128", (ROWS, COLUMNS), *map(large, parts)))
    expected = reference.decode(parts, VALUES.shape, "fp8_g128")
    np.testing.assert_array_equal(result[CHOSEN], expected.astype(np.float32))


def test_a_slice_that_skips_rows_and_columns(chip):
    x, y = tensor((ROWS, COLUMNS), "f32"), tensor((ROWS - 1, 2000), "f32")
    body = [f"%y = tensor.extract_slice %x[1, 5] [{ROWS - 1}, 2000] [1, 2] : {x} to {y}"]
    values = VALUES.astype(np.float32)
    result = run(chip, function({"x": x}, body, {"y": y}), large(values))
    np.testing.assert_array_equal(result[np.subtract(CHOSEN, 1)], values[:, 5:4005:2])
