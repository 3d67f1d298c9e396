"""The step that the planner describes and prices, against the loop that the passes make."""

import collections
import math
import re

import products
import pytest
from sources import CHIPS

import rocq
from rocq._rocq import target

# The activations' format, the weights', whether those are 2:4, and the tiling:
# m, n, k, the waves along M and N, and the stages.
CASES = [
    ("mxfp6_e2m3", "mxfp4", False, (64, 64, 128, 1, 4, 3)),
    ("bf16", "bf16", False, (96, 64, 64, 2, 2, 2)),
    ("f16", "uint4_g128", False, (16, 64, 256, 1, 4, 4)),
    ("f16", "bf16", False, (32, 64, 64, 1, 4, 2)),
    ("fp8_g128", "int4_g32", False, (32, 64, 128, 1, 4, 2)),
    ("int8", "int8", True, (64, 128, 256, 1, 4, 2)),
]


def get_k_loop(tile_ir):
    loops = re.findall(r"^( +)[^\n]*scf\.for [^\n]*\n(.*?)^\1}", tile_ir, re.MULTILINE | re.DOTALL)
    [body] = [body for _, body in loops if "rocq_tile.mma" in body]
    return body


def get_bytes(body, op):
    """What each such op moves for a lane."""
    types = re.findall(rf"rocq_tile\.{op} .* : (?:vector<(\d+)x)?\D+(\d+)>?$", body, re.MULTILINE)
    assert len(types) == body.count(f"rocq_tile.{op} ")
    return [int(count or 1) * int(bits) // 8 for count, bits in types]


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("lhs", "rhs", "sparse", "tiling"), CASES)
def test_the_loop_does_what_the_planner_counts(chip, lhs, rhs, sparse, tiling):
    step = target.step(lhs, rhs, chip, sparse, tiling)
    instructions, waits, registers = (collections.Counter() for _ in range(3))
    for each in step["activities"]:
        instructions[each["kind"]] += each["instructions"] * step["unrolled_steps"]
        waits[each["kind"]] += each["waits"] * step["unrolled_steps"]
        registers[each["kind"]] += each["registers"] * step["unrolled_steps"]

    m, n, k = tiling[:3]
    pinned = "block = [{}, {}, {}], waves = [{}, {}], stages = {}".format(*tiling)
    attributes = f"tiling = [#rocq.tiling<{pinned}>]"
    source = products.source(
        (m, 48 * k), (n, 48 * k), lhs, rhs, sparse=sparse, attributes=attributes
    )
    body = get_k_loop(rocq.emit(source, "tile", chip))

    assert body.count("rocq_tile.mma ") == instructions["mma"]
    assert body.count("rocq_tile.load_to_lds ") == instructions["copy to LDS"]
    assert sum(get_bytes(body, "lds_write")) == 16 * instructions["LDS write"]
    assert sum(get_bytes(body, "lds_read")) == 16 * instructions["LDS read"]
    assert body.count("rocq_tile.barrier") == step["unrolled_steps"]
    # A phase waits once for its reads.
    phases = [each for each in body.split("rocq_tile.sched_barrier") if "rocq_tile.mma" in each]
    assert len(phases) == waits["LDS read"]
    assert sum(math.ceil(size / 4) for size in get_bytes(body, "load")) == registers["load"]
