"""Every op of `arith` and `math`, on every type, run on the emulator against NumPy."""

import math
import operator
import re

import numpy as np
import pytest
from sources import CHIPS, DTYPES, function, tensor

import rocq

FLOATS = ("f16", "bf16", "f32", "f64")
INTEGERS = ("i1", "i8", "i16", "i32", "i64")
SPECIALS = (np.inf, -np.inf, np.nan)
every_chip = pytest.mark.parametrize("chip", CHIPS)
# One chip for each size of wave.
two_chips = pytest.mark.parametrize("chip", CHIPS[1:])


def run(chip, ops, **arrays):
    """`ops` maps the text of each op, in which T<f32> is a tensor, to its results' elements."""
    [shape] = {array.shape for array in arrays.values()}
    names = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
    types = {name: tensor(shape, names[array.dtype]) for name, array in arrays.items()}
    body, results = [], {}
    for text, elements in ops.items():
        own = {f"y{len(results) + i}": tensor(shape, each) for i, each in enumerate(elements)}
        spelled = re.sub(r"T<(\w+)>", lambda match: tensor(shape, match[1]), text)
        body.append(f"{', '.join(f'%{name}' for name in own)} = {spelled}")
        results |= own
    program = rocq.compile(function(types, body, results), chip)
    outputs = iter(program.emulate(*arrays.values()).outputs)
    return {text: [next(outputs) for _ in elements] for text, elements in ops.items()}


def assert_same(actual, expected, text):
    """To the bit, but for the payloads of NaNs."""
    actual, expected = actual.astype(np.float64), np.asarray(expected, np.float64)
    np.testing.assert_array_equal(actual, expected, text)
    np.testing.assert_array_equal(*(np.signbit(y[y == 0]) for y in (actual, expected)), text)


def float_pairs(element, specials):
    tiny = {"f16": 2.0**-24, "bf16": 2.0**-133, "f32": 2.0**-149, "f64": 2.0**-1074}[element]
    values = [0, -0.0, tiny, 0.3, -0.5, 0.75, 1, -1, 1.5, 2.5, -3, 7.25, 1000]
    values = np.array([*values, *specials]).astype(DTYPES[element])
    return [each.ravel() for each in np.meshgrid(values, values)]


EXACT_FLOAT_OPS = {
    "arith.addf %a, %b": np.add,
    "arith.subf %a, %b": np.subtract,
    "arith.mulf %a, %b": np.multiply,
    "arith.divf %a, %b": np.divide,
    "arith.remf %a, %b": np.fmod,
    "arith.negf %a": lambda a, b: -a,
    "math.absf %a": lambda a, b: abs(a),
    "math.ceil %a": lambda a, b: np.ceil(a),
    "math.floor %a": lambda a, b: np.floor(a),
    "math.trunc %a": lambda a, b: np.trunc(a),
    "math.round %a": lambda a, b: np.copysign(np.floor(abs(a) + 0.5), a),
    "math.roundeven %a": lambda a, b: np.rint(a),
    "math.sqrt %a": lambda a, b: np.sqrt(a),
    "math.copysign %a, %b": np.copysign,
    "math.isnan %a": lambda a, b: np.isnan(a),
    "math.isinf %a": lambda a, b: np.isinf(a),
    "math.isfinite %a": lambda a, b: np.isfinite(a),
    "math.isnormal %a": lambda a, b: np.isfinite(a) & (abs(a) > 0.1),
    "arith.cmpf ult, %a, %b": lambda a, b: ~(a >= b),
}
CLOSE_FLOAT_OPS = {
    "arith.maximumf %a, %b": np.maximum,
    "arith.minimumf %a, %b": np.minimum,
    "arith.maxnumf %a, %b": np.fmax,
    "arith.minnumf %a, %b": np.fmin,
    "math.clampf %a to [%low, %high]": lambda a, b: np.clip(a, -0.5, 2),
    "math.fma %a, %b, %high": lambda a, b: a * b + 2,
    "math.atan2 %a, %b": np.atan2,
    "math.powf %a, %b": np.pow,
    "math.rsqrt %a": lambda a, b: 1 / np.sqrt(a),
    "math.erf %a": lambda a, b: np.vectorize(math.erf)(a),
    "math.erfc %a": lambda a, b: np.vectorize(math.erfc)(a),
    "math.sincos %a": lambda a, b: (np.sin(a), np.cos(a)),
    **{
        f"math.{name} %a": lambda a, b, name=name: getattr(np, name)(a)
        for names in (
            ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh"),
            ("acosh", "atanh", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt"),
        )
        for name in names
    },
}


@np.errstate(all="ignore")
def check_float_ops(chip, element, table, check, specials=SPECIALS):
    a, b = float_pairs(element, specials)
    expected = {
        f"{op} : T<{element}>": np.atleast_2d(compute(a.astype("f8"), b.astype("f8")))
        for op, compute in table.items()
    }
    ops = {text: ["i1" if y.dtype == bool else element] * len(y) for text, y in expected.items()}
    results = run(chip, ops, a=a, b=b, low=np.full_like(a, -0.5), high=np.full_like(a, 2))
    for text, outputs in results.items():
        for y, right in zip(outputs, expected[text], strict=True):
            check(y, right.astype(y.dtype), text)


@two_chips
@pytest.mark.parametrize("element", FLOATS)
def test_exact_float_ops(chip, element):
    check_float_ops(chip, element, EXACT_FLOAT_OPS, assert_same)


@pytest.mark.parametrize(("chip", "element"), [*zip(CHIPS, FLOATS, strict=True)])
def test_other_float_ops(chip, element):
    tolerance = {"f16": 2.0**-9, "bf16": 2.0**-7, "f32": 2.0**-20, "f64": 2.0**-48}[element]
    least = {"f16": 2.0**-24, "bf16": 2.0**-126, "f32": 2.0**-126, "f64": 2.0**-1022}[element]

    def check(y, right, text):
        np.testing.assert_allclose(y.astype("f8"), right.astype("f8"), tolerance, least, True, text)

    # The emulator lacks the instruction with which an f64 sine reduces what is huge or NaN.
    check_float_ops(chip, element, CLOSE_FLOAT_OPS, check, () if element == "f64" else SPECIALS)


@pytest.mark.parametrize("element", FLOATS)
@pytest.mark.parametrize("integer", ["i8", "i32", "i64"])
def test_a_float_to_an_integer_power(element, integer):
    limits = np.iinfo(DTYPES[integer])
    bases = [0, -0.0, 0.5, 1, -1, -2, 3, np.inf, np.nan]
    powers = [0, 1, 2, 3, -1, -2, limits.max, limits.min, limits.max // 2 + 1]
    a, n = (each.ravel() for each in np.meshgrid(bases, powers))
    text = f"math.fpowi %a, %n : T<{element}>, T<{integer}>"
    arrays = {"a": a.astype(DTYPES[element]), "n": n.astype(DTYPES[integer])}
    [y] = run("gfx950", {text: [element]}, **arrays)[text]
    with np.errstate(all="ignore"):
        right = (abs(a) ** n * np.where(np.signbit(a) & (n % 2 == 1), -1, 1)).astype(y.dtype)
    np.testing.assert_allclose(y.astype("f8"), right.astype("f8"), rtol=1e-6, atol=2.0**-126)


def truncating_quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def integer_ops(bits):
    """Each takes Python's integers, which are signed unless the op's name has a "ui"."""
    ones = 2**bits - 1
    return {
        "arith.addi %a, %b": operator.add,
        "arith.subi %a, %b": operator.sub,
        "arith.muli %a, %b": operator.mul,
        "arith.andi %a, %b": operator.and_,
        "arith.ori %a, %b": operator.or_,
        "arith.xori %a, %b": operator.xor,
        "arith.maxsi %a, %b": max,
        "arith.maxui %a, %b": max,
        "arith.minsi %a, %b": min,
        "arith.minui %a, %b": min,
        "arith.divsi %a, %b": truncating_quotient,
        "arith.divui %a, %b": operator.floordiv,
        "arith.floordivsi %a, %b": operator.floordiv,
        "arith.ceildivsi %a, %b": lambda a, b: -(-a // b),
        "arith.ceildivui %a, %b": lambda a, b: -(-a // b),
        "arith.remsi %a, %b": lambda a, b: a - b * truncating_quotient(a, b),
        "arith.remui %a, %b": operator.mod,
        "arith.shli %a, %b": operator.lshift,
        "arith.shrsi %a, %b": operator.rshift,
        "arith.shrui %a, %b": operator.rshift,
        "arith.mulsi_extended %a, %b": lambda a, b: (a * b, a * b >> bits),
        "arith.mului_extended %a, %b": lambda a, b: (a * b, a * b >> bits),
        "arith.addui_extended %a, %b": lambda a, b: (a + b, a + b >> bits),
        "math.absi %a": lambda a, b: abs(a),
        "math.ctlz %a": lambda a, b: bits - (a & ones).bit_length(),
        "math.cttz %a": lambda a, b: (a & -a).bit_length() - 1 if a else bits,
        "math.ctpop %a": lambda a, b: (a & ones).bit_count(),
        "math.ipowi %a, %b": lambda a, b: pow(a, abs(b), 2**bits) if b >= 0 or abs(a) == 1 else 0,
    }


def is_defined(op, a, b, bits):
    if ".sh" in op:
        return 0 <= b < bits
    if "div" in op or "rem" in op:
        return b != 0 and (a, b) != (-(2 ** (bits - 1)), -1)
    return "ipowi" not in op or a != 0 or b >= 0


@two_chips
@pytest.mark.parametrize("element", INTEGERS)
def test_integer_ops(chip, element):
    bits = int(element[1:])
    half = 2 ** (bits - 1)
    values = {(n + half) % 2**bits - half for n in (0, 1, 2, 3, 7, 100, -1, -2, -7, half, half - 1)}
    pairs = [(a, b) for a in sorted(values) for b in sorted(values)]
    table, ops = integer_ops(bits), {}
    for op in table:
        carry = ["i1"] * ("addui" in op)
        types = ", ".join(f"T<{each}>" for each in [element, *carry])
        ops[f"{op} : {types}"] = [element, *(carry or [element] * ("extended" in op))]
    a, b = np.array(pairs).T.astype(DTYPES[element], order="C")
    results = run(chip, ops, a=a, b=b)

    for (op, compute), outputs in zip(table.items(), results.values(), strict=True):
        for pair, *ys in zip(pairs, *outputs, strict=True):
            operands = [n % 2**bits if "ui" in op else n for n in pair]
            if is_defined(op, *operands, bits):
                right = compute(*operands)
                right = right if isinstance(right, tuple) else [right]
                assert [int(y) % 2**bits for y in ys] == [n % 2**bits for n in right], (op, pair)


@two_chips
@pytest.mark.parametrize("integer", INTEGERS[1:])
def test_casts_of_integers(chip, integer):
    dtype, bits = np.dtype(DTYPES[integer]), int(integer[1:])
    a = np.array([0, 1, 5, 127, -1, -100, np.iinfo(dtype).max, np.iinfo(dtype).min], dtype)
    unsigned = a.view(f"u{dtype.itemsize}")
    fractions = np.array([0, 0.75, 1, 2.5, 3.5, 17.25, 100, 127])
    expected, arrays = {}, {"a": a}
    for other in INTEGERS:
        types = f"T<{integer}> to T<{other}>"
        if int(other[1:]) > bits:
            expected[f"arith.extsi %a : {types}"] = other, a
            expected[f"arith.extui %a : {types}"] = other, unsigned
        elif other != integer:
            expected[f"arith.trunci %a : {types}"] = other, a % 2 if other == "i1" else a
    for real in FLOATS:
        expected[f"arith.sitofp %a : T<{integer}> to T<{real}>"] = real, a
        expected[f"arith.uitofp %a : T<{integer}> to T<{real}>"] = real, unsigned
        for op, x in ("fptosi", -fractions), ("fptoui", fractions):
            arrays[op + real] = x.astype(DTYPES[real])
            expected[f"arith.{op} %{op}{real} : T<{real}> to T<{integer}>"] = integer, x
        if real.endswith(str(bits)):
            expected[f"arith.bitcast %a : T<{integer}> to T<{real}>"] = real, a.view(DTYPES[real])
    results = run(chip, {text: [each[0]] for text, each in expected.items()}, **arrays)
    with np.errstate(all="ignore"):
        for text, [y] in results.items():
            assert y.tobytes() == expected[text][1].astype(y.dtype).tobytes(), text


MODES = ("to_nearest_even", "to_nearest_away", "toward_zero", "upward", "downward")


@every_chip
@pytest.mark.parametrize(
    ("wide", "narrow"),
    [("f32", "f16"), ("f32", "bf16"), ("f64", "f16"), ("f64", "bf16"), ("f64", "f32")],
)
@np.errstate(all="ignore")
def test_truncf_rounds_by_its_mode(chip, wide, narrow):
    # Neighbours `low` and `high`: around zero, the least normal number, 1, and up to infinity.
    codes = f"u{np.dtype(DTYPES[narrow]).itemsize}"
    one, infinity = np.array([1, np.inf], DTYPES[narrow]).view(codes).tolist()
    normal = infinity & -infinity
    first = np.array([0, 1, normal - 1, normal, one - 1, one, one + 1, infinity - 1], codes)
    low, high = (each.view(DTYPES[narrow]).astype("f8") for each in (first, first + 1))
    before = (first - 1).view(DTYPES[narrow]).astype("f8")
    middle = (low + np.where(np.isinf(high), low - before, high - low) / 2).astype(DTYPES[wide])
    even = np.where(first % 2, high, low)
    # Each input, then what lies below it, above it, and nearest with ties to even and away.
    cases = [
        (low, low, low, low, low),
        (np.nextafter(low.astype(DTYPES[wide]), np.inf), low, high, low, low),
        (np.nextafter(middle, 0), low, high, low, low),
        (middle, low, high, even, high),
        (np.nextafter(middle, np.inf), low, high, high, high),
        ([np.finfo(DTYPES[wide]).max], low[-1:], high[-1:], high[-1:], high[-1:]),
        [[np.inf, np.nan]] * 5,
    ]
    x, down, up, to_even, away = (np.concatenate(each) for each in zip(*cases, strict=True))
    expected = [(to_even, to_even), (away, away), (down, down), (up, down), (down, up)]
    ops = {f"arith.truncf %x {mode} : T<{wide}> to T<{narrow}>": [narrow] for mode in MODES}
    results = run(chip, ops, x=np.concatenate([x, -x]).astype(DTYPES[wide]))
    for (text, [y]), (positive, negative) in zip(results.items(), expected, strict=True):
        assert_same(y, np.concatenate([positive, -negative]), text)


@pytest.mark.parametrize(
    ("op", "element"),
    [
        ("arith.scaling_extf %half, %half : T<f16>, T<f16> to T<f32>", "f32"),
        ("arith.scaling_truncf %x, %x : T<f32>, T<f32> to T<f16>", "f16"),
    ],
)
def test_the_ops_that_are_left_are_refused(op, element):
    with pytest.raises(
        rocq.CompileError, match=f"'{op.split()[0]}' op cannot be compiled"
    ) as error:
        run("gfx950", {op: [element]}, x=np.ones(8, "f4"), half=np.ones(8, "f2"))
    assert error.value.line == 2
