"""seed_plan.py FOLDER: plans for the kernels that FuzzPlan.cpp puts them with, and others."""

import copy
import json
import sys
from pathlib import Path

import rocq

FIXTURES = Path(__file__).parents[1] / "Inputs" / "Fixtures"


def variations(stored):
    """Plans of any number of rows, around the stored plan's kernel that sparsifies by a mask."""
    (sparsify,) = (each for each in stored["launches"] if each["kernel"].startswith("sparsify"))
    rows = ["mul", "s0", 16]

    def using(*buffers, **fields):
        launch = copy.deepcopy(sparsify) | {"stream": 0, "waits": []} | fields
        for pointer, buffer in zip(launch["arguments"], buffers, strict=True):
            pointer.update(buffer=buffer, bytes=rows)
        return launch

    parts = [("data", "i8", 16), ("scales", "f16", 1), ("zero_points", "i8", 1)]
    weight = {"format": "uint4_g32", "sparse": False, "shape": ["s0", 32], "weight": True}
    weight["parts"] = [{"name": n, "dtype": t, "shape": ["s0", size]} for n, t, size in parts]
    plain = {"dtype": "i8", "shape": ["s0", 16]}
    plan = stored | {
        "version": 2,
        "arguments": [weight, plain | {"weight": True}, plain],
        "results": [plain],
        "buffers": [
            *({"kind": "argument", "index": i, "part": 0} for i in range(3)),
            {"kind": "result", "index": 0, "part": 0},
            {"kind": "prepared", "bytes": rows},
            {"kind": "workspace", "bytes": rows},
            {"kind": "workspace", "bytes": ["max", rows, 64], "zeroed": True},
            {"kind": "constant", "data": "AAEAAQABAAE="},
        ],
        "requirements": [
            {
                "rule": "a rule",
                "dimensions": [{"argument": 2, "axis": 0}, {"argument": 1, "axis": 1}],
                "size": "s0",
                "relation": "at_most",
                "bound": ["mul", "s1", 10],
                "unless_empty": ["s0"],
            }
        ],
        "checks": [
            {"kind": "compliance", "buffer": 0, "columns": 32, "share": 0.5},
            {"kind": "mask", "buffer": 1, "columns": 16, "origin": "an op"},
            {"kind": "counts", "buffer": 2, "columns": 4, "bound": "s0"},
            {"kind": "indices", "buffer": 4, "columns": 128},
            {"kind": "gather", "buffer": 5, "columns": 2, "bits": 64, "bound": "s0"},
        ],
        "preparations": [using(0, 1, 4, 4)],
        "launches": [
            using(4, 2, 5, 6, when={"size": "s0", "min": 1, "max": 16}),
            using(5, 1, 3, 6, stream=2, waits=[0]),
        ],
        "stagger_microseconds": 1.5,
    }
    yield plan
    peers = [{"kind": "peer", "distance": distance} for distance in range(2)]
    yield plan | {"buffers": [*plan["buffers"], *peers]}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    sparse, linear = (
        rocq.Program((FIXTURES / f"{name}-0.1.0.hsaco").read_bytes()).plan
        for name in ("sparse", "linear")
    )
    for number, plan in enumerate([sparse, *variations(sparse), linear]):
        (folder / f"seed-{number}").write_text(json.dumps(plan, separators=(",", ":")))
