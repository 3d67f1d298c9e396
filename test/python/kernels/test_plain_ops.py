"""Ops that stand alone, on the less usual types and shapes."""

import numpy as np
import pytest
from sources import CHIPS, DTYPES, function, tensor

import rocq

pytestmark = pytest.mark.parametrize("chip", CHIPS[1:])


def integers(shape, element):
    return np.random.default_rng(0).integers(-9, 10, shape).astype(DTYPES[element])


def run(chip, body, result, **arrays):
    """The body defines %y."""
    names = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
    types = {name: tensor(array.shape, names[array.dtype]) for name, array in arrays.items()}
    return rocq.compile(function(types, body, {"y": result}), chip)(*arrays.values())


@pytest.mark.parametrize(
    ("op", "element", "reduce"),
    [
        ("addi", "i64", np.add),
        ("addi", "i8", np.add),
        ("minsi", "i16", np.minimum),
        ("xori", "i32", np.bitwise_xor),
        ("andi", "i1", np.logical_and),
        ("addf", "f64", np.add),
        ("addf", "bf16", np.add),
        ("maxnumf", "f16", np.fmax),
        ("minimumf", "f32", np.minimum),
    ],
)
@pytest.mark.parametrize("columns", [1, 700])
def test_reductions(chip, op, element, reduce, columns):
    x, start = integers((5, columns), element), integers(5, element)
    t, row = tensor(x.shape, element), tensor([5], element)
    operands = f"ins(%x : {t}) outs(%start : {row}) dimensions = [1]"
    y = run(chip, [f"%y = linalg.reduce {{ arith.{op} }} {operands}"], row, x=x, start=start)
    terms = np.column_stack([x, start]).astype(np.float64 if "f" in element else x.dtype)
    np.testing.assert_array_equal(y, reduce.reduce(terms, 1).astype(x.dtype))


@pytest.mark.parametrize("shape", [(), (1,), (0, 8), (3, 0), (7, 1), (2, 3, 4, 5)])
@pytest.mark.parametrize("element", ["i8", "i64"])
def test_selects_in_any_shape(chip, shape, element):
    a = np.array(integers(shape, element))
    b, t = np.array(3 - a), tensor(shape, element)
    body = [
        f"%less = arith.cmpi slt, %a, %b : {t}",
        f"%product = arith.muli %a, %b : {t}",
        f"%y = arith.select %less, %product, %a : {tensor(shape, 'i1')}, {t}",
    ]
    np.testing.assert_array_equal(run(chip, body, t, a=a, b=b), np.where(a < b, a * b, a))


def test_an_f32_contraction_is_a_reduction(chip):
    a, b, c = (integers(shape, "f32") for shape in [(5, 37), (37, 6), (5, 6)])
    ins, t = "ins(%a, %b : tensor<5x37xf32>, tensor<37x6xf32>)", "tensor<5x6xf32>"
    y = run(chip, [f"%y = linalg.matmul {ins} outs(%c : {t}) -> {t}"], t, a=a, b=b, c=c)
    np.testing.assert_array_equal(y, a @ b + c)


def test_constants_and_reversal(chip):
    x, t = integers((2, 3), "i32"), "tensor<2x3xi32>"
    maps = "[affine_map<(i, j) -> (i, 2 - j)>, affine_map<(i, j) -> (i, j)>]"
    body = [
        f"%table = arith.constant dense<[[1, 2, 3], [-4, 5, 6]]> : {t}",
        f"%y = linalg.generic {{indexing_maps = {maps},",
        f'  iterator_types = ["parallel", "parallel"]}} ins(%x : {t}) outs(%table : {t}) {{',
        "^bb0(%value: i32, %divisor: i32):",
        "  %quotient = arith.floordivsi %value, %divisor : i32",
        "  linalg.yield %quotient : i32",
        f"}} -> {t}",
    ]
    np.testing.assert_array_equal(run(chip, body, t, x=x), x[:, ::-1] // [[1, 2, 3], [-4, 5, 6]])
