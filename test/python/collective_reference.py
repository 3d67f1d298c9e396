"""docs/collectives.md in NumPy, on top of `reference`. Operands have a leading axis of ranks."""

import functools

import numpy as np
import reference

import rocq

TYPES = {"f16": np.float16, "bf16": reference.BF16, "f32": np.float32}
ELEMENTS = {"fp8": "e4m3", "fp4": "e2m1", **{f"int{bits}": f"int{bits}" for bits in (8, 6, 4, 3)}}
CODECS = ("none", "fp8", "int8", "int6", "int4", "int3", "mxfp4", "fp4")
CHIPS = ("gfx942", "gfx950", "gfx1100", "gfx1201")
RANKS = (2, 4, 8)


def source(ranks, shape="?", type="bf16", options="", op="all_reduce", result=None):
    operand = f"tensor<{shape}x{type}>"
    result = f"tensor<{result}>" if result else operand
    signature = operand if op == "all_reduce" else f"{operand} -> {result}"
    return f"""func.func @f(%x: {operand}) -> {result} {{
      %y = rocq.{op} %x ranks = {ranks} {options} : {signature}
      return %y : {result}
    }}"""


@functools.cache
def build(target, *arguments, **options):
    return rocq.compile(source(*arguments, **options), target, device="emulator")


def operands(ranks, shape, type="bf16", seed=0):
    """Normal values, whose size changes from block to block and from rank to rank."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((ranks, int(np.prod(shape))))
    sizes = 2.0 ** rng.uniform(-3, 3, (ranks, x.shape[1] // 32 + 1))
    x *= sizes.repeat(32, axis=1)[:, : x.shape[1]]
    return x.reshape(ranks, *np.atleast_1d(shape)).astype(TYPES[type])


def _send(x, codec, dtype):
    """The f32 values that arrive for x."""
    if codec == "none" or x.size == 0:
        return x.astype(dtype).astype(np.float32)
    scale = "f16" if dtype == np.float16 else "bf16"
    format = "mxfp4" if codec == "mxfp4" else reference.Format(ELEMENTS[codec], scale, 1, 32)
    return reference.round_trip(x.reshape(1, -1), format).astype(np.float32).reshape(x.shape)


def _sum(operands, codec):
    return functools.reduce(np.add, (_send(x, codec, x.dtype) for x in operands))


@np.errstate(all="ignore")
def all_reduce(x, codec="none"):
    y = _send(_sum(x, codec), codec, x.dtype).astype(x.dtype)
    return np.stack([y] * len(x))


@np.errstate(all="ignore")
def reduce_scatter(x, codec="none", dtype=None):
    ranks = len(x)
    filler = np.zeros((ranks, -x.shape[1] % ranks, *x.shape[2:]), x.dtype)
    parts = np.split(np.concatenate([x, filler], axis=1), ranks, axis=1)
    return np.stack([_sum(part, codec) for part in parts]).astype(dtype or x.dtype)


@np.errstate(all="ignore")
def all_gather(x, codec="none"):
    y = np.concatenate([_send(part, codec, x.dtype) for part in x]).astype(x.dtype)
    return np.stack([y] * len(x))


def assert_same(actual, expected):
    """Bit for bit, except that any NaN is as good as another."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    wide = actual.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(*wide)
    np.testing.assert_array_equal(*(np.signbit(y) & ~np.isnan(y) for y in wide))
