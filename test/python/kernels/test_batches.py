"""One token takes one launch, and with batch invariance a row's bits are its own."""

import re
import subprocess

import numpy as np
import products
import pytest
import reference
from numpy.testing import assert_array_equal
from sources import CHIPS
from workloads import Matmul

import rocq

PAIRS = [
    ("bf16", "uint4_g128"),
    ("bf16", "q2_0"),
    ("f16", "mxfp4"),
    ("mxfp6_e2m3", "mxfp4"),
    ("fp8_g128", "fp8_block128"),
    ("int8", "q2_0_g128"),
]


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("lhs", "rhs"), [*PAIRS[::3], ("fp8_tensor",) * 2, ("nvfp4",) * 2])
def test_one_token_takes_one_launch_and_one_to_quantize(chip, lhs, rhs):
    matmul = Matmul(chip, lhs, rhs, 1, 128, 8192)
    operands = matmul.operands()
    program = rocq.compile(matmul.source(dynamic_m=True), chip)
    calls = [program.emulate(operands.x, operands.b, seed=seed) for seed in range(3)]
    assert len(calls[0].launches) == 1 + (lhs != "bf16")
    assert calls[0].launches[-1].grid[1] > 1, "K is not split"
    assert operands.error(calls[0].outputs[0]) <= matmul.tolerance
    for call in calls[1:]:
        assert_array_equal(call.outputs[0], calls[0].outputs[0])


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    "format",
    [
        "fp8_tensor",
        "nvfp4",
        "<uint4, scale = f16, block = ?x?, zero_points>",
        "<e2m1, scale = e4m3, block = ?x?, factor>",
    ],
)
def test_few_rows_find_the_scales_that_many_do(chip, format):
    x, q = "tensor<?x4000xf32>", f"!rocq.tensor<?x4000, {format}>"
    body = f"%q = rocq.quantize %x : {x} -> {q}\nreturn %q : {q}"
    program = rocq.compile(f"func.func @f(%x: {x}) -> {q} {{ {body} }}", chip)
    for m in 0, 1, 16, 17:
        values = np.random.default_rng(m).standard_normal((m, 4000), np.float32)
        call = program.emulate(values)
        assert (len(call.launches) == 1) == (m <= 16)
        for part, expected in zip(
            call.outputs[0].parts, reference.encode(values, format), strict=True
        ):
            assert part.tobytes() == expected.tobytes()


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("lhs", "rhs"), PAIRS)
def test_a_rows_bits_do_not_depend_on_its_batch(chip, lhs, rhs):
    rng = np.random.default_rng(0)
    w = rocq.prepare(products.random_operand(rng, (64, 2048), rhs)[0])
    x = rng.standard_normal((150, 2048)).astype(products.HALVES.get(lhs, np.float16))
    options = {"activations": lhs, "dtype": np.float32, "target": chip}
    whole = rocq.linear(x, w, batch_invariant=True, **options)
    for rows in slice(7, 8), slice(100, 133):
        assert_array_equal(rocq.linear(x[rows], w, batch_invariant=True, **options), whole[rows])
    exact_x = reference.round_trip(x, lhs)
    products.assert_close(
        whole, products.expect(whole, exact_x, w.unprepare().dequantize(float), lhs, rhs)
    )


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("lhs", "rhs"), PAIRS)
def test_all_invariant_tilings_give_the_same_bits(chip, lhs, rhs):
    rng = np.random.default_rng(0)
    x, w = (products.random_operand(rng, (n, 1100), f)[0] for n, f in ((40, lhs), (130, rhs)))
    results = []
    alone = "16, 16, 128" if chip == "gfx1100" else "16, 16, 256"
    for block, waves in (alone, "1, 1"), ("64, 128, 128", "1, 8"), ("32, 32, 128", "2, 2"):
        pin = f"tiling = #rocq.tiling<block = [{block}], waves = [{waves}], stages = 2>"
        source = products.source((40, 1100), (130, 1100), lhs, rhs, attributes=pin)
        results.append(rocq.compile(source, chip, batch_invariant=True)(x, w))
    for other in results[1:]:
        assert_array_equal(other, results[0])


def test_the_flag_and_the_pass_option_leave_k_whole():
    source = products.source((1, 8192), (256, 8192), "bf16", "uint4_g128")

    def tiling(*command):
        text = subprocess.run(command, input=source, text=True, capture_output=True, check=True)
        return re.search(r"#rocq.tiling<.*?>", text.stdout)[0]

    assert "split_k" in tiling("rocq-compile", "--target", "gfx942", "--emit", "rocq")
    flag = tiling("rocq-compile", "--target", "gfx942", "--emit", "rocq", "--batch-invariant")
    assert "split_k" not in flag
    assert flag == tiling("rocq-opt", "--rocq-to-hsaco=target=gfx942 emit=rocq batch-invariant")


def test_activations_that_share_a_scale_cannot_be_invariant():
    x, w = np.ones((2, 64), np.float16), rocq.quantize(np.ones((16, 64)), "fp8_tensor")
    with pytest.raises(rocq.CompileError, match="fp8_tensor, whose rows share a scale"):
        rocq.linear(x, w, activations="fp8_tensor", batch_invariant=True)
    with pytest.raises(TypeError, match="batch_invariant must be True or False"):
        rocq.linear(x, w, batch_invariant="yes")


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("lhs", ["f16", "bf16"])
@pytest.mark.parametrize("rhs", ["int4_g32", "uint4_g128", "q2_0"])
def test_weights_are_rounded_once_unless_the_matmul_is_exact(chip, lhs, rhs):
    """Against the identity, each weight is a result of its own."""
    w, exact = products.random_operand(np.random.default_rng(0), (32, 128), rhs)
    x, half = np.eye(128, dtype=products.HALVES[lhs]), products.HALVES[lhs]
    for attributes, expected in ("", exact.astype(np.float32).astype(half)), ("rocq.exact", exact):
        source = products.source((128, 128), (32, 128), lhs, rhs, attributes=attributes)
        y = rocq.compile(source, chip, batch_invariant=True)(x, w)
        assert_array_equal(y.T, expected.astype(np.float32))


@pytest.mark.parametrize(
    ("chip", "lhs", "rhs", "tiling"),
    [
        ("gfx950", "mxfp4", "mxfp4", "block = [64, 128, 128], waves = [1, 4], stages = 4"),
        (
            "gfx950",
            "fp8_g128",
            "fp8_block128",
            "block = [64, 128, 128], waves = [1, 8], stages = 4",
        ),
        ("gfx942", "bf16", "uint4_g128", "block = [96, 128, 64], waves = [1, 4], stages = 2"),
        ("gfx1201", "fp8", "fp8", "block = [64, 64, 64], waves = [2, 2], stages = 4"),
    ],
)
@pytest.mark.parametrize("workgroups", [1, 4, 100])
def test_persistent_workgroups_take_the_tiles_in_turn(chip, lhs, rhs, tiling, workgroups):
    pin = f"tiling = #rocq.tiling<{tiling}, band = 2, workgroups = {workgroups}>"
    program = rocq.compile(
        products.source((None, 1000), (300, 1000), lhs, rhs, attributes=pin), chip
    )
    assert "loads nothing for the next trip" not in str(program.report["remarks"])
    rng = np.random.default_rng(0)
    x, exact_x = products.random_operand(rng, (200, 1000), lhs)
    w, exact_w = products.random_operand(rng, (300, 1000), rhs)
    call = program.emulate(x, w)
    [y] = call.outputs
    products.assert_close(y, products.expect(y, exact_x, exact_w, lhs, rhs))
    assert call.launches[-1].grid == (workgroups, 1, 1)
