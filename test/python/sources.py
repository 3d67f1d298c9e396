"""Spells MLIR types and functions for the tests."""

import numpy as np
from reference import BF16

# One of each instruction set, and then the chips that share theirs.
CHIPS = ("gfx942", "gfx950", "gfx1100", "gfx1201")
OTHER_CHIPS = ("gfx1101", "gfx1150", "gfx1151", "gfx1200")
DTYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": BF16,
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
}


def tensor(shape, element):
    """A plain tensor's type. A size may be "?"."""
    return f"tensor<{'x'.join(map(str, [*shape, element]))}>"


def quantized(shape, format, sparse=False):
    return f"!rocq.tensor<{'x'.join(map(str, shape))}, {format}{', 2:4' * sparse}>"


def function(arguments, body, results):
    """`arguments` and `results` map names of values to their types; `body` is a list of ops."""
    signature = ", ".join(f"%{name}: {type}" for name, type in arguments.items())
    names, types = ", ".join(f"%{name}" for name in results), ", ".join(results.values())
    lines = [f"func.func @main({signature}) -> ({types}) {{", *body, f"return {names} : {types}"]
    return "\n  ".join(lines) + "\n}\n"
