"""What attention's kernels issue and read, as bench/attention.py counts it."""

import attention
import pytest
from attention_problems import Decode, Prefill


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    ("chip", "element", "overhead", "ceiling"),
    [
        ("gfx950", "bf16", 250, 0.91),
        ("gfx950", "fp8", 180, 0.65),
        ("gfx942", "bf16", 500, 0.95),
        ("gfx942", "fp8", 260, 0.89),
        ("gfx1201", "bf16", 1000, 0.78),
    ],
)
def test_prefill(chip, element, overhead, ceiling, is_causal):
    program, _ = attention.compile(Prefill(chip, element, is_causal, 1, heads=32, kv_heads=8))
    code = attention.count(program, "attention")
    assert code.in_loop and code.spills == 0
    assert code.overhead <= overhead and code.ceiling_shared >= ceiling


@pytest.mark.parametrize("chip", ["gfx950", "gfx942"])
def test_fp8_decode(chip):
    problem = Decode(chip, "fp8", "fp8", batch=2, tokens=2048, heads=32, kv_heads=4)
    program, arguments = attention.compile(problem)
    assert attention.count(program, "decode").spills == 0
    assert attention.count_per_kib(program, "fp8") <= 21
    splits, _ = program.emulate(*arguments).launches
    regions = [each for each in splits.counters.regions.values() if each.read.bytes > 2**20]
    assert len(regions) == 2
    assert sum(region.read.bytes for region in regions) == problem.cache_bytes
