"""Builds a program op by op, runs it on the emulator, and checks it against NumPy.

    g = Graph()
    x = g.input(np.ones((3, 64)), "bf16", dynamic=[0])
    g.check("gfx950", g.quantize(g.apply("mulf", x, x), "mxfp4"))

Each plain value has a lower and an upper bound. They are equal, and the check is to the bit, the
sign of zero too, unless a sum or an approximated function lies before it. Where such a value is
quantized or multiplied, the program returns it too, and what follows is checked against the value
that came back.
"""

import dataclasses
import itertools
from collections.abc import Callable

import margins
import mlir_runner
import numpy as np
import products
import reference
from sources import DTYPES, function, quantized, tensor

import rocq


def _maximum(a, b):
    """Unlike NumPy's, it holds +0 above -0."""
    return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))


def _largest(array, axis, initial):
    top = np.max(array, axis, initial=initial)
    has_plus_zero = ((array == 0) & ~np.signbit(array)).any(axis)
    return np.where((top == 0) & has_plus_zero, 0.0, top)


EXACT = {
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    "divf": np.divide,
    "maximumf": _maximum,
    "minimumf": lambda a, b: -_maximum(-a, -b),
    "negf": np.negative,
}
APPROXIMATE = {"exp": np.exp, "rsqrt": lambda x: x**-0.5}
REDUCTIONS = {"addf": (np.sum, 0.0), "maximumf": (_largest, -1000.0)}


class Dynamic(int):
    """A size that types spell as `?`."""

    def __str__(self):
        return "?"


class Revealed(Dynamic):
    """A dynamic size, in the static form of a program."""

    def __str__(self):
        return repr(self)


@dataclasses.dataclass(eq=False)
class Node:
    name: str
    shape: tuple
    # An element type, or a format.
    kind: str
    # Takes the operands' values: bounds stacked along a new first axis, or quantized parts.
    compute: Callable
    operands: tuple = ()
    is_quantized: bool = False
    sparse: bool = False
    exact: bool = True

    @property
    def type(self):
        if self.is_quantized:
            return quantized(self.shape, self.kind, self.sparse)
        return tensor(self.shape, self.kind)

    def decode(self, value):
        if self.is_quantized:
            return reference.decode(value, self.shape, self.kind, self.sparse)
        return value[0]


def _rounded(bounds, element):
    return np.asarray(bounds).astype(np.float32).astype(DTYPES[element]).astype(np.float64)


def _exactly(values):
    return np.stack([values, values]).astype(np.float64)


def _is_unknown(bounds):
    """Bounds that are both infinite allow anything, NaN too."""
    return (bounds[0] == -np.inf) & (bounds[1] == np.inf)


def _around(lower, upper, error, unknown):
    error = np.where(np.isfinite(error), error, 0)
    # Adding 0 would lose the sign of a zero, where subtracting it does not.
    lower, upper = lower - error, -(-upper - error)
    return np.stack([np.where(unknown, -np.inf, lower), np.where(unknown, np.inf, upper)])


def _apply(operation, operands, tolerance, are_exact):
    corners = np.stack([operation(*corner) for corner in itertools.product(*operands)])
    unknown = np.isnan(corners).any(0) & ~np.isnan(corners).all(0)
    unknown |= np.any([_is_unknown(operand) for operand in operands], axis=0)
    if operation is np.divide and not are_exact:
        lower, upper = operands[1]
        unknown |= (lower <= 0) & (upper >= 0) & ((lower != upper) | (operands[0][0] != 0))
    error = tolerance * (np.abs(corners).max(0) + 2.0**-100)
    return _around(corners.min(0), corners.max(0), error, unknown)


def _reach(operand, value):
    """For each row, the largest finite magnitude in the rows that share its scales, or 1."""
    values = operand.decode(value)
    largest = np.abs(values).max(-1, keepdims=True, initial=1, where=np.isfinite(values))
    if operand.is_quantized and (format := reference.parse(operand.kind)).scale and values.size:
        rows = format.block_rows or values.shape[-2]
        for first in range(0, values.shape[-2], rows):
            block = largest[..., first : first + rows, :]
            block[...] = block.max(-2, keepdims=True)
    return largest


def _multiply(a, b, counts=None):
    if counts is None:
        # BLAS may skip zeros, and so lose a NaN.
        return np.einsum("...mk,...kn->...mn", a, b)
    product, ends = np.zeros((len(a), b.shape[-1])), np.cumsum(counts.clip(0), dtype=np.int64)
    for expert, (first, end) in zip(b, itertools.pairwise([0, *ends]), strict=True):
        product[first:end] = _multiply(a[first:end], expert)
    return product


class Graph:
    def __init__(self, dynamic=Dynamic, sums_in_f64=False):
        """linalg rounds a sum at every step, so a reference needs `sums_in_f64`."""
        self.dynamic, self.sums_in_f64 = dynamic, sums_in_f64
        self.nodes, self.body, self.arguments, self.observed = [], [], {}, []
        self._numbers = itertools.count()

    def _emit(self, text):
        name = f"v{next(self._numbers)}"
        self.body.append(f"%{name} = {text}")
        return name

    def _are_exact(self, nodes):
        return all(node.exact or node in self.observed for node in nodes)

    def _add(self, text, shape, kind, compute, *operands, exact=True, **properties):
        exact = exact and self._are_exact(operands)
        node = Node(self._emit(text), shape, kind, compute, operands, exact=exact, **properties)
        self.nodes.append(node)
        return node

    def _argument(self, argument, kind, value, dynamic, weight, **properties):
        shape = tuple(self.dynamic(n) if i in dynamic else n for i, n in enumerate(argument.shape))
        node = Node(f"v{next(self._numbers)}", shape, kind, lambda: value, **properties)
        self.nodes.append(node)
        self.arguments[node] = (argument, " {rocq.weight}" * weight)
        return node

    def _observe(self, node):
        if not node.exact and node not in self.observed:
            self.observed.append(node)

    def _size(self, size):
        for node in self.nodes:
            for axis, other in enumerate(node.shape):
                if other is size and not node.is_quantized:
                    index = self._emit(f"arith.constant {axis} : index")
                    return "%" + self._emit(f"tensor.dim %{node.name}, %{index} : {node.type}")
        raise AssertionError("no plain tensor has this size")

    def _sizes(self, shape):
        return ", ".join(self._size(n) if str(n) == "?" else str(n) for n in shape)

    def _empty(self, shape, element):
        sizes = self._sizes(n for n in shape if str(n) == "?")
        name = self._emit(f"tensor.empty({sizes}) : {tensor(shape, element)}")
        return f"outs(%{name} : {tensor(shape, element)})"

    def _move(self, text, x, shape, move):
        return self._add(text, shape, x.kind, lambda bounds: np.stack([*map(move, bounds)]), x)

    def input(self, array, element, dynamic=(), weight=False):
        with np.errstate(all="ignore"):
            array = np.asarray(array).astype(DTYPES[element])
            return self._argument(array, element, _exactly(array), dynamic, weight)

    def quantized_input(self, parts, shape, format, sparse=False, dynamic=(), weight=False):
        q = rocq.QTensor.from_parts(format, shape, parts, sparse)
        return self._argument(q, format, parts, dynamic, weight, is_quantized=True, sparse=sparse)

    def integers(self, array, element):
        array = np.asarray(array, DTYPES[element])
        return self._argument(array, element, array, (), weight=False)

    def constant(self, array, element):
        array = np.asarray(array).astype(DTYPES[element])
        text = f'arith.constant dense<"0x{array.tobytes().hex()}"> : {tensor(array.shape, element)}'
        return self._add(text, array.shape, element, lambda: _exactly(array))

    def fill(self, number, shape, element):
        scalar = self._emit(f"arith.constant {number:e} : {element}")
        value = _rounded(np.full((2, *shape), float(f"{number:e}")), element)
        text = f"linalg.fill ins(%{scalar} : {element}) {self._empty(shape, element)}"
        return self._add(f"{text} -> {tensor(shape, element)}", shape, element, lambda: value)

    def apply(self, op, x, *others):
        """An op of `EXACT` or `APPROXIMATE`. A number stands for a tensor of it."""
        operands = [
            x,
            *(o if isinstance(o, Node) else self.fill(o, x.shape, x.kind) for o in others),
        ]
        exact, names = op in EXACT, ", ".join(f"%{node.name}" for node in operands)
        tolerance = 0 if exact else 2.0**-20 if x.kind == "f32" else 2.0**-7
        operation, are_exact = (EXACT | APPROXIMATE)[op], self._are_exact(operands)
        return self._add(
            f"{'arith' if exact else 'math'}.{op} {names} : {x.type}",
            x.shape,
            x.kind,
            lambda *bounds: _rounded(_apply(operation, bounds, tolerance, are_exact), x.kind),
            *operands,
            exact=exact,
        )

    def convert(self, x, element):
        if x.kind == element:
            return x
        if "f32" not in (x.kind, element):
            x = self.convert(x, "f32")
        op = "extf" if element == "f32" else "truncf"
        text = f"arith.{op} %{x.name} : {x.type} to {tensor(x.shape, element)}"
        return self._add(text, x.shape, element, lambda bounds: _rounded(bounds, element), x)

    def broadcast(self, x, shape, axes):
        """Adds `axes` of `shape`."""
        outs = self._empty(shape, x.kind)
        text = f"linalg.broadcast ins(%{x.name} : {x.type}) {outs} dimensions = {list(axes)}"
        return self._move(
            text, x, shape, lambda a: np.broadcast_to(np.expand_dims(a, (*axes,)), shape)
        )

    def transpose(self, x, order):
        shape = tuple(x.shape[axis] for axis in order)
        outs = self._empty(shape, x.kind)
        text = f"linalg.transpose ins(%{x.name} : {x.type}) {outs} permutation = {list(order)}"
        return self._move(text, x, shape, lambda a: a.transpose(order))

    def columns(self, x, first, count, step=1):
        shape, leading = (*x.shape[:-1], count), len(x.shape) - 1
        ranges = f"{[0] * leading + [first]} [{self._sizes(shape)}] {[1] * leading + [step]}"
        text = f"tensor.extract_slice %{x.name}{ranges} : {x.type} to {tensor(shape, x.kind)}"
        return self._move(text, x, shape, lambda a: a[..., first::step][..., :count])

    def split_columns(self, x, width):
        shape, last = (*x.shape[:-1], x.shape[-1] // width, width), len(x.shape) - 1
        groups = [*([axis] for axis in range(last)), [last, last + 1]]
        text = (
            f"tensor.expand_shape %{x.name} {groups} output_shape [{self._sizes(shape)}]"
            f" : {x.type} into {tensor(shape, x.kind)}"
        )
        return self._move(text, x, shape, lambda a: a.reshape(shape))

    def join_columns(self, x):
        shape, last = (*x.shape[:-2], x.shape[-2] * x.shape[-1]), len(x.shape) - 2
        groups = [*([axis] for axis in range(last)), [last, last + 1]]
        text = f"tensor.collapse_shape %{x.name} {groups} : {x.type} into {tensor(shape, x.kind)}"
        return self._move(text, x, shape, lambda a: a.reshape(shape))

    def reduce(self, op, x, axis=-1):
        axis %= len(x.shape)
        (reduce, initial), shape = REDUCTIONS[op], x.shape[:axis] + x.shape[axis + 1 :]
        element = "f64" if op == "addf" and self.sums_in_f64 else x.kind
        start = self.fill(initial, shape, element)
        terms, type = x.name, tensor(x.shape, element)
        if element != x.kind:
            terms = self._emit(f"arith.extf %{x.name} : {x.type} to {type}")

        def compute(bounds):
            lower, upper = reduce(bounds, axis + 1, initial=initial)
            error = (op == "addf") * 2.0**-19 * np.abs(bounds).max(0).sum(axis)
            unknown = _is_unknown(bounds).any(axis) | (np.isnan(lower) != np.isnan(upper))
            unknown |= np.isfinite(error) & (error > 2.0**108)
            return _rounded(_around(lower, upper, error, unknown), x.kind)

        text = (
            f"linalg.reduce {{ arith.{op} }} ins(%{terms} : {type})"
            f" outs(%{start.name} : {start.type}) dimensions = [{axis}]"
        )
        if element != x.kind:
            text = f"arith.truncf %{self._emit(text)} : {start.type} to {tensor(shape, x.kind)}"
        return self._add(text, shape, x.kind, compute, x, exact=op != "addf")

    def quantize(self, x, format, rule="even"):
        self._observe(x)
        return self._add(
            f"rocq.quantize %{x.name} rule = {rule} : {x.type} -> {quantized(x.shape, format)}",
            x.shape,
            format,
            lambda bounds: reference.encode(bounds[0], format, rule),
            x,
            is_quantized=True,
        )

    def dequantize(self, q, element):
        def compute(parts):
            if not reference.parse(q.kind).factor:
                return _rounded(_exactly(q.decode(parts)), element)
            unscaled = q.decode((*parts[:2], np.ones(1), *parts[3:]))
            return _rounded(_exactly(unscaled * parts[2][0]), element)

        text = f"rocq.dequantize %{q.name} : {q.type} -> {tensor(q.shape, element)}"
        return self._add(text, q.shape, element, compute, q)

    def sparsify(self, q, mask=None):
        """`mask` is a node of `integers`."""
        by = f"mask(%{mask.name} : {mask.type})" if mask else ""
        return self._add(
            f"rocq.sparsify %{q.name} {by} : {q.type} -> {quantized(q.shape, q.kind, sparse=True)}",
            q.shape,
            q.kind,
            lambda parts, *marks: reference.sparsify(parts, q.shape, q.kind, *marks),
            *filter(None, [q, mask]),
            is_quantized=True,
            sparse=True,
        )

    def matmul(self, x, w, element, exact=False, attributes="", counts=None):
        """`exact` promises that no partial sum needs rounding. `counts` makes it grouped."""
        self._observe(x)
        self._observe(w)

        def compute(lhs, rhs, *rows):
            a, b = x.decode(lhs), w.decode(rhs).swapaxes(-1, -2)
            b = _rounded(b, "f16") if products.rounds_weights(x.kind, w.kind) else b
            product, magnitude = _multiply(a, b, *rows), _multiply(np.abs(a), np.abs(b), *rows)
            other = product
            if products.may_round_weights(x.kind, w.kind):
                other = _multiply(a, _rounded(b, "bf16"), *rows)
            error = 0 if exact else 2.0**-18 * magnitude + 2.0**-100
            reach = _multiply(_reach(x, lhs), _reach(w, rhs).swapaxes(-1, -2), *rows)
            unknown = reach > (2.0**90 if x.is_quantized or w.is_quantized else 2.0**110)
            # What a 2:4 weight does not keep meets no NaN.
            unknown |= np.isnan(magnitude) & w.sparse
            bounds = np.minimum(product, other), np.maximum(product, other)
            return _rounded(_around(*bounds, error, unknown), element)

        shape, operands = (*x.shape[:-1], w.shape[-2]), [*filter(None, [x, w, counts])]
        names = ", ".join(f"%{node.name}" for node in operands)
        types = f"{', '.join(node.type for node in operands)} -> {tensor(shape, element)}"
        text = f"rocq.{'grouped_' * bool(counts)}matmul {names} {attributes} : {types}"
        return self._add(text, shape, element, compute, *operands, exact=exact)

    def rms_norm(self, x, gain):
        last = len(x.shape) - 1
        wide = self.convert(x, "f32")
        mean = self.apply("divf", self.reduce("addf", self.apply("mulf", wide, wide)), x.shape[-1])
        scale = self.broadcast(self.apply("rsqrt", self.apply("addf", mean, 1e-5)), x.shape, [last])
        normal = self.convert(self.apply("mulf", wide, scale), x.kind)
        return self.apply("mulf", normal, self.broadcast(gain, x.shape, range(last)))

    def silu(self, x):
        return self.apply(
            "divf", x, self.apply("addf", self.apply("exp", self.apply("negf", x)), 1)
        )

    def _results(self, outputs):
        return list(dict.fromkeys([*outputs, *self.observed]))

    def source(self, *outputs):
        arguments = {node.name: node.type + mark for node, (_, mark) in self.arguments.items()}
        return function(arguments, self.body, {n.name: n.type for n in self._results(outputs)})

    def check(self, chip, *outputs, seed=None):
        """Returns the `Emulation`."""
        return self.check_program(rocq.compile(self.source(*outputs), chip), *outputs, seed=seed)

    def check_program(self, program, *outputs, seed=None):
        emulation = program.emulate(*(array for array, _ in self.arguments.values()), seed=seed)
        self._compare_all(outputs, [getattr(y, "parts", y) for y in emulation.outputs])
        return emulation

    def check_between_margins(self, program, earlier, *outputs):
        """Calls the program again, with its arguments and results amid poison."""
        results = margins.call(program, [array for array, _ in self.arguments.values()], earlier)
        self._compare_all(outputs, [getattr(y, "parts", y) for y in results])

    def check_reference_lowering(self, *outputs):
        """Holds --convert-rocq-to-linalg to the same bounds."""
        parts = [part for x, _ in self.arguments.values() for part in getattr(x, "parts", [x])]
        written = iter(mlir_runner.run(self.source(*outputs), *parts))

        def take(node):
            if not node.is_quantized:
                return next(written)
            format = reference.parse(node.kind)
            count = 1 + bool(format.scale) + format.zero_points + format.factor + node.sparse
            return tuple(itertools.islice(written, count))

        self._compare_all(outputs, [take(node) for node in self._results(outputs)])

    @np.errstate(all="ignore")
    def _compare_all(self, outputs, returned):
        results, values = dict(zip(self._results(outputs), returned, strict=True)), {}
        for node in self.nodes:
            values[node] = node.compute(*(values[operand] for operand in node.operands))
            if node in results:
                values[node] = _compare(node, results[node], values[node])


def _compare(node, actual, expected):
    """Returns the value that came back."""
    if node.is_quantized:
        # An unscaled format keeps the payloads of NaNs, so values are compared, and not bytes.
        _compare_values(node, node.decode(actual), _exactly(node.decode(expected)))
        return actual
    _compare_values(node, actual.astype(np.float64), expected)
    return _exactly(actual)


def _compare_values(node, actual, expected):
    assert actual.shape == node.shape
    lower, upper = expected
    fits = (lower <= actual) & (actual <= upper)
    if node.exact:
        fits &= np.signbit(actual) == np.signbit(lower)
    fits |= np.isnan(actual) & np.isnan(lower)
    wrong = np.argwhere(np.atleast_1d(~fits & ~_is_unknown(expected)))
    if len(wrong):
        at = tuple(wrong[0].tolist())[: actual.ndim]
        raise AssertionError(
            f"{len(wrong)} of {actual.size} elements of %{node.name} are wrong; "
            f"{at} is {actual[at]}, and not from {lower[at]} to {upper[at]}"
        )
