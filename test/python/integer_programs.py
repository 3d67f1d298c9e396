"""Programs of integer and bitwise ops, which LLVM merges into permutes, truth tables and SDWA.

The reference computes with Python's integers, and every result must be equal to the bit.
"""

import dataclasses
import operator
import random

import numpy as np
from sources import CHIPS, DTYPES, function, tensor

import rocq

WIDTHS = (1, 8, 16, 32, 64)


def _truncating_division(a, b):
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


# An op whose name ends in "si" reads its operands as signed.
LOGIC = {"andi": operator.and_, "ori": operator.or_, "xori": operator.xor}
SHIFTS = {"shli": operator.lshift, "shrui": operator.rshift, "shrsi": operator.rshift}
ARITHMETIC = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    **{f"{pick.__name__}{sign}i": pick for pick in (min, max) for sign in "su"},
}
DIVISIONS = {
    "divui": operator.floordiv,
    "remui": operator.mod,
    "ceildivui": lambda a, b: -(-a // b),
    "divsi": _truncating_division,
    "remsi": lambda a, b: a - b * _truncating_division(a, b),
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b),
}
COUNTS = {
    "absi": lambda a, width: min(a, 2**width - a),
    "ctpop": lambda a, width: a.bit_count(),
    "ctlz": lambda a, width: width - a.bit_length(),
    "cttz": lambda a, width: (a & -a).bit_length() - 1 if a else width,
}
COMPARISONS = ("eq", "ne", *(sign + test for sign in "su" for test in ("lt", "le", "gt", "ge")))


@dataclasses.dataclass(eq=False)
class Value:
    name: str
    element: str
    # Python's integers, as unsigned; or floats.
    numbers: np.ndarray

    @property
    def width(self):
        return int(self.element[1:])

    def read(self, signed):
        return self.numbers - signed * (self.numbers >> (self.width - 1) << self.width)

    def to_array(self):
        is_integer = self.element.startswith("i")
        return (self.read(signed=True) if is_integer else self.numbers).astype(DTYPES[self.element])


class Program:
    """Builds a program whose tensors all have one shape."""

    def __init__(self, shape):
        self.shape, self.body, self.arguments = shape, [], []

    def _type(self, element):
        return tensor(self.shape, element)

    def _emit(self, text, element, numbers):
        if element.startswith("i"):
            numbers = np.broadcast_to(np.asarray(numbers, object), self.shape)
            numbers = numbers % 2 ** int(element[1:])
        self.body.append(f"%v{len(self.body)} = {text}")
        return Value(f"v{len(self.body) - 1}", element, numbers)

    def input(self, numbers, width):
        """A scalar is broadcast, so that all lanes share it."""
        x = Value(f"x{len(self.arguments)}", f"i{width}", np.array(numbers, object, ndmin=1))
        x.numbers %= 2**width
        self.arguments.append(x)
        if x.numbers.shape == self.shape:
            return x
        zero = self._emit("arith.constant 0 : index", "i64", 0)
        one = tensor([1], x.element)
        scalar = self._emit(f"tensor.extract %{x.name}[%{zero.name}] : {one}", "i64", 0)
        text = f"tensor.splat %{scalar.name} : {self._type(x.element)}"
        return self._emit(text, x.element, x.numbers)

    def constant(self, number, width):
        text = f"arith.constant dense<{number % 2**width}> : {self._type(f'i{width}')}"
        return self._emit(text, f"i{width}", number)

    def apply(self, op, x, y):
        y = y if isinstance(y, Value) else self.constant(y, x.width)
        compute = np.frompyfunc((LOGIC | SHIFTS | ARITHMETIC | DIVISIONS)[op], 2, 1)
        signed = op.endswith("si")
        numbers = compute(x.read(signed), y.read(signed and op not in SHIFTS))
        text = f"arith.{op} %{x.name}, %{y.name} : {self._type(x.element)}"
        return self._emit(text, x.element, numbers)

    def count(self, op, x):
        numbers = np.frompyfunc(COUNTS[op], 2, 1)(x.numbers, x.width)
        return self._emit(f"math.{op} %{x.name} : {self._type(x.element)}", x.element, numbers)

    def compare(self, test, x, y):
        holds = getattr(operator, test[-2:])(x.read(test[0] == "s"), y.read(test[0] == "s"))
        text = f"arith.cmpi {test}, %{x.name}, %{y.name} : {self._type(x.element)}"
        return self._emit(text, "i1", holds.astype(int))

    def select(self, condition, x, y):
        types = f"{self._type('i1')}, {self._type(x.element)}"
        text = f"arith.select %{condition.name}, %{x.name}, %{y.name} : {types}"
        return self._emit(text, x.element, np.where(condition.numbers == 1, x.numbers, y.numbers))

    def _cast(self, op, x, element, numbers):
        text = f"arith.{op} %{x.name} : {self._type(x.element)} to {self._type(element)}"
        return self._emit(text, element, numbers)

    def resize(self, x, width, signed=False):
        if width == x.width:
            return x
        op = "trunci" if width < x.width else "extsi" if signed else "extui"
        return self._cast(op, x, f"i{width}", x.read(signed))

    def to_float(self, x, element, signed):
        exact = x.read(signed).astype(np.int64 if signed else np.uint64)
        with np.errstate(over="ignore"):
            numbers = exact.astype(DTYPES[element])
        return self._cast("sitofp" if signed else "uitofp", x, element, numbers)

    def source(self, *outputs):
        arguments = {x.name: tensor(x.numbers.shape, x.element) for x in self.arguments}
        return function(arguments, self.body, {y.name: self._type(y.element) for y in outputs})

    def check(self, chip, *outputs):
        program = rocq.compile(self.source(*outputs), chip)
        results = program.emulate(*(x.to_array() for x in self.arguments)).outputs
        for y, result in zip(outputs, results, strict=True):
            np.testing.assert_array_equal(result, y.to_array(), f"%{y.name} on {chip}")


class Generator:
    """Several expressions, each of a few kinds of step, so that LLVM's patterns match often."""

    def __init__(self, seed):
        self.choices = random.Random(seed)
        self.target = self.choices.choice(CHIPS)
        self.program = Program(self.choices.choice([(67,), (128,), (3, 40), (2, 64)]))
        self.outputs = list(dict.fromkeys(self.expression() for _ in range(12)))

    def number(self, width):
        """Each byte is an edge as often as not."""
        edges = (0, 0xFF, 0x7F, 0x80, 1)
        picks = (self.choices.choice([*edges, *self.choices.randbytes(5)]) for _ in range(8))
        return int.from_bytes(bytes(picks)) % 2**width

    def input(self, width):
        shape = self.program.shape if self.choices.random() < 0.85 else ()
        return self.program.input(
            np.frompyfunc(self.number, 1, 1)(np.full(shape, width, object)), width
        )

    def expression(self):
        pick = self.choices.choice
        width = pick([*WIDTHS, 16, 32, 32])
        self.values = [self.input(width) for _ in range(pick((1, 2, 3)))]
        shuffles = [
            self.join,
            self.join,
            self.shift_bytes,
            self.shift_bytes,
            self.mask,
            self.resize,
        ]
        others = [self.logic, self.arithmetic, self.shift, self.divide, self.count, self.choose]
        steps = pick([[self.logic], [self.resize], shuffles, shuffles, shuffles + others, others])
        for _ in range(pick((1, 2, 2, 3, 4, 6, 9))):
            self.values.append(pick(steps)(pick(self.values[-2:])))
        if self.choices.random() < (0.9 if steps == [self.resize] else 0.2):
            element, signed = pick(("f16", "f32", "f64")), pick((False, True))
            return self.program.to_float(self.values[-1], element, signed)
        return self.values[-1]

    def other(self, x):
        """An earlier value, as wide as `x`."""
        y = self.choices.choice([y for y in self.values if y is not x] or [x])
        return self.program.resize(y, x.width, self.choices.random() < 0.5)

    def logic(self, x):
        y = self.other(x) if self.choices.random() < 0.9 else -1
        return self.program.apply(self.choices.choice([*LOGIC]), x, y)

    def join(self, x):
        """Puts bytes of one or two values together."""
        y = self.choices.choice((x, self.other(x)))
        x = (
            self.choices.choice((self.shift_bytes, self.mask))(x)
            if self.choices.random() < 0.6
            else x
        )
        return self.program.apply("ori", x, self.shift_bytes(y))

    def shift_bytes(self, x):
        amount = self.choices.choice(range(8, x.width, 8) or range(x.width))
        return self.program.apply(self.choices.choice([*SHIFTS]), x, amount)

    def mask(self, x):
        kept = int.from_bytes(bytes(self.choices.choices((0, 0xFF), k=8)))
        return self.program.apply("andi", x, kept)

    def resize(self, x):
        width = self.choices.choice([*WIDTHS, *WIDTHS[1:]])
        return self.program.resize(x, width, self.choices.random() < 0.6)

    def arithmetic(self, x):
        y = self.other(x) if self.choices.random() < 0.7 else self.number(x.width)
        return self.program.apply(self.choices.choice([*ARITHMETIC]), x, y)

    def shift(self, x):
        amount = self.choices.randrange(x.width)
        if self.choices.random() < 0.3:
            amount = self.program.apply("andi", self.other(x), x.width - 1)
        return self.program.apply(self.choices.choice([*SHIFTS]), x, amount)

    def divide(self, x):
        """By a positive number, so that every quotient is defined."""
        if x.width == 1:
            return self.logic(x)
        divisor = self.choices.choice(
            [n for n in (3, 7, 16, 100, 256, 65536) if n < 2**x.width / 2]
        )
        if self.choices.random() < 0.4:
            divisor = self.program.apply("ori", self.program.apply("shrui", self.other(x), 1), 1)
        return self.program.apply(self.choices.choice([*DIVISIONS]), x, divisor)

    def count(self, x):
        return self.program.count(self.choices.choice([*COUNTS]), x)

    def choose(self, x):
        condition = self.program.compare(self.choices.choice(COMPARISONS), x, self.other(x))
        return self.program.select(condition, x, self.other(x))

    def source(self):
        return self.program.source(*self.outputs)

    def check(self):
        self.program.check(self.target, *self.outputs)
