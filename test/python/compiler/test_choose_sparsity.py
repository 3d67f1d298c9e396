"""A dense weight that the compiler makes 2:4 gives the answer that its remark promises."""

import re

import numpy as np
import pytest
import reference
from stand_in import count

import rocq

N, K = 512, 2048


def layer(weight, definition=""):
    x, w, y = f"tensor<3x{K}xf16>", f"tensor<{N}x{K}xf16>", f"tensor<3x{N}xf32>"
    return f"""func.func @f(%x: {x}{weight and f", %w: {w} {weight}"}) -> {y} {{
      {definition and f"%w = {definition} : {w}"}
      %y = rocq.matmul %x, %w : {x}, {w} -> {y}
      return %y : {y}
    }}"""


def make_weights(rng, complying):
    groups = rng.standard_normal((N * K // 4, 4)).astype(np.float16)
    kept = rng.permuted(np.tile([True, True, False, False], (len(groups), 1)), axis=1)
    return (groups * (kept | (rng.random((len(groups), 1)) >= complying))).reshape(N, K)


def prune(w):
    parts = reference.sparsify(reference.encode(w, "f16"), w.shape, "f16")
    return reference.decode(parts, w.shape, "f16", sparse=True)


@pytest.mark.parametrize(
    ("complying", "allow_pruning", "outcome"),
    [(1, False, "goes sparse"), (0.8, False, "stays dense"), (0.8, True, "is pruned")],
)
def test_an_argument_that_python_measured(complying, allow_pruning, outcome):
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((3, K)).astype(np.float16), make_weights(rng, complying)
    source = layer(f"{{rocq.weight, rocq.compliance = {rocq.compliance(w)}}}")
    program = rocq.compile(source, "r9700", device="emulator", allow_pruning=allow_pruning)
    assert f"the weight {outcome}" in program.report["remarks"][0]

    run = program.emulate(x, w)
    opcodes = [name for launch in run.launches for name in launch.counters.opcodes]
    assert any("swmmac" in name for name in opcodes) == (outcome != "stays dense")
    exact = x.astype(np.float64) @ (prune(w) if outcome == "is pruned" else w).T
    np.testing.assert_allclose(run.outputs[0], exact, atol=1e-5 * np.abs(exact).max())


@pytest.fixture(scope="module")
def claim():
    """A program that believes its weight complies, and an x, such a weight and a dense one."""
    rng = np.random.default_rng(0)
    program = rocq.compile(layer("{rocq.weight, rocq.compliance = 1.0}"), "r9700")
    assert "goes sparse" in program.report["remarks"][0]
    w = make_weights(rng, 1)
    spoiled = w.copy()
    spoiled[-1, -4:] = [1, 0, 2, 3]
    return program.hsaco, rng.standard_normal((3, K)).astype(np.float16), w, spoiled


FALSE_CLAIM = r"3:12: 'rocq.matmul': argument 1: .* rocq.compliance of 1.0+ .* 511, group 511 has 3"


@pytest.mark.parametrize("device", ["emulator", "hip:0"])
@pytest.mark.parametrize("keep", [np.asarray, rocq.prepare], ids=["plain", "prepared"])
def test_a_weight_that_complies_less_than_it_claims_is_refused(claim, device, keep, hip):
    hsaco, x, _, spoiled = claim
    with pytest.raises(ValueError, match=FALSE_CLAIM):
        rocq.Program(hsaco, device=device)(x, keep(spoiled))


def test_a_prepared_weight_is_checked_only_once(claim, hip):
    hsaco, x, w, _ = claim
    program, prepared = rocq.Program(hsaco, device="hip:0"), rocq.prepare(w)
    program(x, prepared)
    [before] = count(hip, "hipModuleLaunchKernel")
    y = program(x, prepared)
    assert count(hip, "hipModuleLaunchKernel") == [before + len(program.plan["launches"])]
    np.testing.assert_allclose(y, x.astype(np.float64) @ w.T, atol=1e-3)


def test_leave_to_prune_holds_only_for_the_share_that_was_claimed():
    source = layer("{rocq.weight, rocq.compliance = 0.8}")
    program = rocq.compile(source, "r9700", device="emulator", allow_pruning=True)
    with pytest.raises(ValueError, match=r"less than its rocq\.compliance of 0\.8"):
        program(np.ones((3, K), np.float16), make_weights(np.random.default_rng(0), 0.75))


def test_the_error_of_pruning_a_constant_is_measured():
    w = make_weights(np.random.default_rng(1), 0.75)
    source = layer("", f'arith.constant dense<"0x{w.tobytes().hex()}">')
    remark = rocq.compile(source, "r9700", allow_pruning=True).report["remarks"][0]
    error = np.linalg.norm(w - prune(w)) / np.linalg.norm(w.astype(np.float64))
    assert float(re.search(r"relative error of (\S+)", remark)[1]) == pytest.approx(error, abs=1e-4)
