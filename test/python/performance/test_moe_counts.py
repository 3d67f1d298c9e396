"""What a block of experts launches and reads, as bench/moe.py finds it."""

import moe
import pytest
from moe_problems import Block

from rocq import _moe


@pytest.mark.parametrize("model", moe.MODELS)
def test_one_token_fills_the_device_and_reads_only_its_experts(model):
    block = Block("gfx950", "mxfp4", 1, **moe.MODELS[model])
    _, *products = moe.simulate(block)
    assert len(products) == 2
    assert all(each.workgroups >= 0.75 * each.units for each in products)
    assert sum(each.memory_bytes for each in products) < 1.1 * block.chosen_bytes
    program, _ = _moe.find_program(**block.arguments())
    assert all(check["kind"] == "flag" for check in program.plan["checks"])
