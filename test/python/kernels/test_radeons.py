"""What is particular to RDNA3, and a small run on each chip that shares another's instructions."""

import re
import subprocess

import attention_reference
import numpy as np
import products
import pytest
from environment import BUILD
from sources import OTHER_CHIPS

import rocq


@pytest.mark.parametrize("chip", OTHER_CHIPS)
def test_a_chip_that_shares_its_instructions(chip):
    products.check(chip, "bf16", "uint4_g128", 130, 136, 512)
    products.check(chip, "mxfp8_e4m3", "mxfp4", 3, 72, 1100)
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((1, 70, heads, 64)).astype(np.float16) for heads in (4, 2, 2))
    attention_reference.assert_matches(
        rocq.attention(q, k, v, causal=True, target=chip), q, k, v, causal=True
    )


@pytest.mark.parametrize(
    ("lhs", "rhs"),
    [
        ("f16", "f16"),
        ("f16", "uint4_g32"),
        ("bf16", "mxfp6_e2m3"),
        ("int8", "q2_0"),
        ("fp8_g128", "fp8_block128"),
    ],
)
@pytest.mark.parametrize("tiling", ["[64, 64, 64], waves = [2, 4]", "[64, 32, 64], waves = [4, 2]"])
def test_weights_that_waves_share_go_through_lds(lhs, rhs, tiling):
    pinned = f"tiling = #rocq.tiling<block = {tiling}, stages = 2>"
    call = products.check("gfx1100", lhs, rhs, 70, 136, 420, attributes=pinned)
    assert not any("permlane" in name for name in call.launches[-1].counters.opcodes)


def run_gate_and_up(lhs, rhs, rows, *, sparse=False, **options):
    """The sum of two matmuls that share a kernel, for each number of rows."""
    x, w = products.tensor_type((None, 256), lhs), products.tensor_type((72, 256), rhs, sparse)
    text = f"""!y = tensor<?x72xf32>
        func.func @f(%x: {x}, %gate: {w}, %up: {w}) -> !y {{
          %g = rocq.matmul %x, %gate : {x}, {w} -> !y
          %u = rocq.matmul %x, %up : {x}, {w} -> !y
          %y = arith.addf %g, %u : !y
          return %y : !y
        }}"""
    program = rocq.compile(text, "gfx1100", **options)
    rng = np.random.default_rng(0)
    gate, exact_gate = products.random_operand(rng, (72, 256), rhs, sparse)
    up, exact_up = products.random_operand(rng, (72, 256), rhs, sparse)
    inputs, exact = products.random_operand(rng, (max(rows), 256), lhs)
    results = []
    for m in rows:
        parts = [part[:m] for part in inputs.parts]
        [y] = program.emulate(rocq.QTensor.from_parts(lhs, (m, 256), parts), gate, up).outputs
        products.assert_close(y, exact[:m] @ (exact_gate + exact_up).T)
        results.append(y)
    return results


def test_matmuls_for_which_no_tiling_is_estimated_to_fit():
    run_gate_and_up("mxfp4", "<e2m3, scale = f32, block = 1x16>", [3, 40], sparse=True)


def test_batch_invariance_where_no_tiling_of_a_fixed_order_is_estimated_to_fit():
    few, many = run_gate_and_up("fp8_g128", "fp8_g128", [3, 40], batch_invariant=True)
    np.testing.assert_array_equal(few, many[:3])


def test_a_sparse_weight_is_widened_with_a_remark(tmp_path):
    source = tmp_path / "in.mlir"
    source.write_text(products.source((16, 256), (64, 256), "f16", "f16", sparse=True))
    command = [
        BUILD / "bin" / "rocq-opt",
        source,
        "--rocq-set-target=target=gfx1151",
        "--rocq-select-tiling",
    ]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "gfx1151 has no sparse matrix instruction; the 2:4 weights are widened" in said


def test_llvms_faulty_features_stay_off(tmp_path):
    source = tmp_path / "in.mlir"
    source.write_text(products.source((256, 256), (256, 256), "fp8_g128", "fp8_block128"))
    for chip, is_paired in ("gfx1100", False), ("gfx1151", False), ("gfx1200", True):
        command = [
            BUILD / "bin" / "rocq-compile",
            source,
            "--target",
            chip,
            "--emit",
            "asm",
            "-o",
            "-",
        ]
        code = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert ("v_dual_" in code) == is_paired
        assert not re.search(r"v\d+\.[lh]\b", code)


@pytest.mark.parametrize(
    ("target", "device"),
    [
        ("gfx1201:units=28", "r9700:units=28"),
        ("gfx942:sramecc+:units=80", "mi300x:units=80"),
        ("gfx942:units=228", "mi300a"),
        ("rx9070xt:units=32", "rx9070xt"),
    ],
)
def test_any_count_of_units(target, device):
    call = products.check(target, "f16", "f16", 40, 64, 128)
    program = rocq.compile(products.source((40, 128), (64, 128), "f16", "f16"), target)
    assert program.plan["target"] == device and call.launches
    assert program.profile(
        np.zeros((40, 128), "f2"), np.zeros((64, 128), "f2"), device=device
    ).cycles


def test_a_partition_is_tiled_for_its_own_units():
    source = products.source((1, 8192), (4096, 8192), "bf16", "uint4_g128")
    whole, part = (
        rocq.compile(source, name).plan["launches"][0]["wavefronts"]
        for name in ("gfx942", "gfx942:units=38")
    )
    assert part <= whole / 2


@pytest.mark.parametrize("suffix", ["units=0", "units=many", "units=5000"])
def test_a_wrong_count_is_refused(suffix):
    with pytest.raises(rocq.CompileError, match="must have from 1 to 1024 units"):
        rocq.compile(products.source((1, 64), (64, 64), "f16", "f16"), f"gfx1100:{suffix}")


def test_the_gpu_at_hand_gives_its_units(hip):
    hip.standInReset(b"gfx1201:units=28")
    x, w = np.ones((3, 64), np.float16), np.ones((16, 64), np.float16)
    assert (rocq.linear(x, w) == 64).all()
    assert [
        each.plan["target"] for each in rocq._functions._programs if each.device == "hip:0"
    ] == ["r9700:units=28"]
