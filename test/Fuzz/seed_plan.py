"""seed_plan.py FOLDER: plans for the kernels that FuzzPlan.cpp puts them with, and others."""

import copy
import json
import sys
from pathlib import Path

import rocq

TESTS = Path(__file__).parents[1]
HSACO = TESTS / "python" / "data" / "reported-checks.hsaco"


def variations(plan):
    yield plan
    plan = copy.deepcopy(plan)
    dequantize, sparsify = plan["launches"]
    first = len(plan["buffers"])
    rows = ["mul", "s0", 16]
    plan["buffers"] += [
        {"kind": "prepared", "bytes": rows},
        {"kind": "workspace", "bytes": rows},
        {"kind": "workspace", "bytes": ["max", rows, 64], "zeroed": True},
        {"kind": "constant", "data": "AAEAAQABAAE="},
    ]
    for argument in plan["arguments"][:2]:
        argument["weight"] = True

    def using(*buffers, **fields):
        launch = copy.deepcopy(sparsify) | fields
        for pointer, buffer in zip(launch["arguments"], buffers, strict=False):
            pointer["buffer"] = buffer
        return launch

    plan["preparations"] = [using(0, 1, first, first, stream=0)]
    when = {"size": "s0", "min": 1, "max": 16}
    plan["launches"] = [
        dequantize,
        using(first, 1, first + 1, first + 2, when=when),
        using(first + 1, 1, 4, 5, stream=2, waits=[0, 1]),
    ]
    plan["stagger_microseconds"] = 1.5
    yield plan
    peers = [{"kind": "peer", "distance": distance} for distance in range(2)]
    yield plan | {"buffers": [*plan["buffers"], *peers]}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    content = HSACO.read_bytes()
    start = content.index(b'{"arguments"')
    stored, _ = json.JSONDecoder().raw_decode(content[start:].decode("latin-1"))
    linear = (TESTS / "Inputs" / "Fixtures" / "linear-0.1.0.hsaco").read_bytes()
    plans = [stored, *variations(rocq.Program(content).plan), rocq.Program(linear).plan]
    for number, plan in enumerate(plans):
        (folder / f"seed-{number}").write_text(json.dumps(plan, separators=(",", ":")))
