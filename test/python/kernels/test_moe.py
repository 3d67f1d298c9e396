"""Whole mixture-of-experts blocks, against float64."""

import numpy as np
import pytest
import reference
from moe_reference import GATES, Block, weight
from reference import BF16
from sources import CHIPS

import rocq

every_chip = pytest.mark.parametrize("chip", CHIPS)


@pytest.fixture
def calls(monkeypatch):
    """What the emulator saw of each call."""
    seen = []

    def emulate(program, *arguments, out, stream):
        seen.append(program.emulate(*arguments))
        return seen[-1].outputs[0]

    monkeypatch.setattr(rocq.Program, "__call__", emulate)
    return seen


@every_chip
@pytest.mark.parametrize(
    ("format", "activations"),
    [
        ("bf16", None),
        ("mxfp4", "mxfp4"),
        ("mxfp4", "mxfp6_e2m3"),
        ("fp8", "fp8"),
        ("fp8_block128", "fp8_g128"),
        ("uint4_g32", None),
        ("q2_0", "int8"),
        ("fp8, 2:4", "fp8_tensor"),
    ],
)
def test_formats_take_three_launches_for_few_tokens_and_else_four(chip, format, activations, calls):
    block = Block(format, (6, 256, 192), activations=activations)
    block.check(chip, 1, 16, 17, 150)
    # The scale of a whole tensor takes launches of its own.
    if activations != "fp8_tensor":
        assert [len(call.launches) for call in calls] == [3, 3, 4, 4]


@every_chip
@pytest.mark.parametrize("activations", [None, "mxfp4", "mxfp6_e2m3", "mxfp8_e4m3"])
def test_gpt_oss(chip, activations, calls):
    options = {"activation": "swigluoai", "interleaved": True, "activations": activations}
    Block("mxfp4", (5, 96, 160), biases=True, **options).check(chip, 3, 70, top_k=4)
    assert [len(call.launches) for call in calls] == [3, 4]


@pytest.mark.parametrize("activation", ["gelu", "gelu_tanh"])
def test_gelu(activation):
    Block(activation=activation).check("gfx942", 20)


@pytest.mark.parametrize("sizes", [(3, 2880, 704), (300, 64, 64), (2, 72, 40), (1, 30, 7)])
def test_odd_sizes(sizes):
    Block("mxfp4", sizes, biases=True, activations="mxfp8_e4m3").check("gfx950", 2, 33, top_k=1)


@every_chip
def test_empty_experts_one_expert_and_no_tokens(chip):
    block = Block()
    for tokens in 0, 5, 300:
        x, weights, experts = block.draw(tokens)
        experts[:] = 4
        block.assert_matches(block(x, weights, experts, target=chip), x, weights, experts)


@every_chip
@pytest.mark.parametrize("tokens", [4, 40])
def test_minus_one_is_skipped_and_other_numbers_are_reported(chip, tokens):
    block = Block()
    x, weights, experts = block.draw(tokens)
    experts[::2, 0] = experts[2] = -1
    weights[experts < 0] = np.nan
    block.assert_matches(block(x, weights, experts, target=chip), x, weights, experts)
    assert not block(x, weights, np.full_like(experts, -1), target=chip).any()
    for experts[1, 1] in 6, -2, 2**31 - 1:
        with pytest.raises(ValueError, match="an expert's number is neither -1 nor in range"):
            block(x, weights, experts, target=chip)


@every_chip
def test_a_shared_expert(chip):
    Block("fp8", shared=128, activations="fp8").check(chip, 1, 40)


@pytest.mark.parametrize("tokens", [3, 60])
def test_the_results_of_ranks_add_up(tokens):
    block = Block()
    inputs, total = block.draw(tokens), 0
    for own in [4, 0, 1], [2, 5, 3]:
        map = np.full(6, -1, np.int32)
        map[own] = range(3)
        x, *choices = inputs
        matrices = [matrix[own] for matrix in block.matrices]
        total += rocq.moe(x, *matrices, *choices, expert_map=map, dtype=np.float32)
    block.assert_matches(total, *inputs)


def test_only_the_chosen_experts_are_read(calls):
    block = Block(sizes=(64, 256, 128))
    block.check("gfx950", 1)
    read = sum(
        traffic.read.bytes
        for launch in calls[0].launches
        for traffic in launch.counters.regions.values()
    )
    assert read < 1.5 * 2 * (3 * 256 * 128 * 2)


def test_a_row_does_not_depend_on_the_batch_or_on_the_order_of_workgroups():
    block = Block("mxfp4", activations="mxfp4", batch_invariant=True)
    inputs = block.draw(70)
    whole = block(*inputs)
    for first, end in (0, 1), (30, 46):
        assert block(*(each[first:end] for each in inputs)).tobytes() == whole[first:end].tobytes()


@every_chip
@pytest.mark.parametrize(("offset", "step"), [(64, 1), (1, 2)])
def test_a_dense_merged_weight_is_one_kernel(chip, offset, step):
    source = f"""!wide = tensor<40x128xf32>
    !half = tensor<40x64xf32>
    !w = !rocq.tensor<128x96, fp8>
    func.func @f(%x: tensor<40x96xbf16>, %w: !w {{rocq.weight}}, %b: tensor<128xf32>)
        -> !rocq.tensor<40x64, mxfp8_e4m3> {{
      %p = rocq.matmul %x, %w : tensor<40x96xbf16>, !w -> !wide
      %e = tensor.empty() : !wide
      %bias = linalg.broadcast ins(%b : tensor<128xf32>) outs(%e : !wide) dimensions = [0]
      %s = arith.addf %p, %bias : !wide
      %g = tensor.extract_slice %s[0, 0] [40, 64] [1, {step}] : !wide to !half
      %u = tensor.extract_slice %s[0, {offset}] [40, 64] [1, {step}] : !wide to !half
      %t = math.tanh %g : !half
      %h = arith.mulf %t, %u : !half
      %q = rocq.quantize %h : !half -> !rocq.tensor<40x64, mxfp8_e4m3>
      return %q : !rocq.tensor<40x64, mxfp8_e4m3>
    }}"""
    rng = np.random.default_rng(0)
    x, bias = rng.standard_normal((40, 96)).astype(BF16), rng.standard_normal(128, np.float32)
    w, values = weight(rng, (128, 96), "fp8")
    call = rocq.compile(source, chip).emulate(x, w, bias)
    sums = x.astype(np.float64) @ values.T + bias
    hidden = np.tanh(sums[:, : 64 * step : step]) * sums[:, offset::step]
    actual = reference.decode(call.outputs[0].parts, (40, 64), "mxfp8_e4m3")
    np.testing.assert_allclose(actual, hidden, rtol=2**-3, atol=1e-4)
    assert len(call.launches) == 1


def test_the_gates_keep_nan_and_saturate():
    gate = np.float32([[np.nan, -1e4, 1e4, 0.5]])
    matrices = np.zeros((1, 8, 8), BF16), np.eye(8, 4, dtype=BF16)[None]
    for name, formula in GATES.items():
        for first in 0, 1:
            gate[0, 0] = [np.nan, 1][first]
            bias = np.hstack([gate, np.full((1, 4), 2, np.float32)])
            x = np.zeros((1, 8), BF16)
            y = rocq.moe(x, *matrices, [[1.0]], [[0]], name, gate_up_bias=bias).astype(np.float32)
            expected = formula(gate.astype(np.float64), 2) @ np.eye(4, 8)
            np.testing.assert_allclose(y, expected, rtol=2**-7, atol=1e-30)
