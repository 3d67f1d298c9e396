"""The cost model's time of each kernel, held against the profiler's."""

import cost_model
import pytest

import rocq

CASES = {case.name: case for case in (*cost_model.example_cases(), *cost_model.other_cases())}


@pytest.mark.parametrize("name", CASES)
def test_every_kernel_is_priced_within_a_factor_of_two(name):
    prices = cost_model.compare(CASES[name], CASES[name].device)
    assert prices
    assert [price for price in prices if not 0.5 <= price.ratio <= 2] == []


def test_no_example_is_left_out():
    benchmark = (cost_model.EXAMPLES.parent / "bench" / "cost_model.py").read_text()
    # That one cannot be imported without Triton.
    names = {file.stem for file in cost_model.EXAMPLES.glob("*.py")} - {"triton_mlp"}
    assert all(f'example("{name}")' in benchmark for name in names)


def test_a_matmul_without_matrix_instructions_is_the_slower_by_far():
    [launch] = rocq.compile(CASES["i16 matmul into i32"].source, "mi355x").plan["launches"]
    matmul = rocq.estimate(1024, 1024, 1024, lhs="int8", rhs="int8", target="mi355x")
    assert launch["microseconds"] > 50 * matmul.microseconds
