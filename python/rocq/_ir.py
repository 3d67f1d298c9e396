"""Builds the text of a function on tensors, op by op.

    f = Function("double")
    x = f.argument("x", Tensor((None, 64), "f16"))
    source = f.finish(f.op("arith.addf", [x, x], x.type))

Ops are written in MLIR's generic form, so nothing here knows the syntax of any of them.
"""

import ctypes
import itertools
import math
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

_DYNAMIC = -(2**63)


class Tensor(NamedTuple):
    """A tensor's type. None is a dynamic size, and `element` is a format if it is quantized."""

    shape: tuple[int | None, ...]
    element: str
    is_quantized: bool = False

    def __str__(self) -> str:
        sizes = ["?" if size is None else str(size) for size in self.shape]
        if self.is_quantized:
            return f"!rocq.tensor<{'x'.join(sizes)}, {self.element}>"
        return f"tensor<{'x'.join([*sizes, self.element])}>"


class Value(NamedTuple):
    name: str
    type: Tensor | str


# A number, or a value of the type `index`.
Size = int | Value


class Spelled(str):
    """An attribute in MLIR's own syntax."""


# True is a unit attribute. False and None leave the attribute out.
Attribute = bool | int | float | str | None


def f32(number: float) -> Spelled:
    """What is too large becomes an infinity."""
    return Spelled(f"0x{struct.pack('>f', ctypes.c_float(number).value).hex()} : f32")


def i32(number: int) -> Spelled:
    return Spelled(f"{number} : i32")


def _spell(attribute: Attribute) -> str:
    if isinstance(attribute, Spelled):
        return attribute
    if isinstance(attribute, str):
        plain = (
            c if c.isalnum() and c.isascii() else "\\" + c.encode().hex("\\") for c in attribute
        )
        return f'"{"".join(plain)}"'
    if isinstance(attribute, float):
        return f"0x{struct.pack('>d', attribute).hex()} : f64"
    return "unit" if attribute is True else str(attribute)


def _spell_all(attributes: dict[str, Attribute]) -> str:
    return ", ".join(
        f"{key} = {_spell(value)}"
        for key, value in attributes.items()
        if value is not None and value is not False
    )


def tensor_type(value: Value) -> Tensor:
    assert isinstance(value.type, Tensor)
    return value.type


def _split(sizes: Iterable[Size]) -> tuple[tuple[int | None, ...], list[Value]]:
    """The shape, and the values of its dynamic sizes."""
    sizes = list(sizes)
    shape = tuple(size if isinstance(size, int) else None for size in sizes)
    return shape, [size for size in sizes if isinstance(size, Value)]


def _spell_shape(shape: Sequence[int | None]) -> Spelled:
    return Spelled(f"array<i64: {', '.join(str(_DYNAMIC if n is None else n) for n in shape)}>")


def _spell_groups(groups: Sequence[Sequence[int]]) -> Spelled:
    return Spelled([list(group) for group in groups])


class Function:
    def __init__(self, name: str) -> None:
        self._name = name
        self._arguments: list[str] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def argument(self, name: str, type: Tensor | str, **attributes: Attribute) -> Value:
        """The attributes are the dialect's, such as `weight` for `rocq.weight`."""
        entries = _spell_all({f"rocq.{key}": value for key, value in attributes.items()})
        name = f"%{name}_{len(self._arguments)}"
        self._arguments.append(f"{name}: {type}" + f" {{{entries}}}" * bool(entries))
        return Value(name, type)

    def op(
        self, name: str, operands: Sequence[Value], type: Tensor | str, /, **attributes: Attribute
    ) -> Value:
        """Appends an op with one result."""
        return self._append(name, operands, [type], attributes)[0]

    def op_of_results(
        self,
        name: str,
        operands: Sequence[Value],
        types: Sequence[Tensor | str],
        /,
        **attributes: Attribute,
    ) -> list[Value]:
        return self._append(name, operands, types, attributes)

    def op_of_groups(
        self,
        name: str,
        groups: Sequence[Sequence[Value | None]],
        types: Sequence[Tensor | str],
        /,
        **attributes: Attribute,
    ) -> list[Value]:
        """Appends an op whose operands come in groups of any size, in which None is no operand."""
        present = [[value for value in group if value] for group in groups]
        sizes = Spelled(f"array<i32: {', '.join(str(len(group)) for group in present)}>")
        operands = list(itertools.chain(*present))
        return self._append(name, operands, types, attributes | {"operandSegmentSizes": sizes})

    def constant(self, number: float) -> Value:
        return self.op("arith.constant", [], "f32", value=f32(number))

    def dim(self, tensor: Value, axis: int) -> Value:
        index = self.op("arith.constant", [], "index", value=Spelled(f"{axis} : index"))
        return self.op("tensor.dim", [tensor, index], "index")

    def convert(self, number: Value, type: str) -> Value:
        """From f32 to a narrower float, or back."""
        if number.type == type:
            return number
        return self.op("arith.extf" if type == "f32" else "arith.truncf", [number], type)

    def loop(self, axis: int) -> Value:
        """The index of a loop, within a formula."""
        return self.op("linalg.index", [], "index", dim=axis)

    def sizes(self, tensor: Value) -> list[Size]:
        shape = tensor_type(tensor).shape
        return [self.dim(tensor, axis) if n is None else n for axis, n in enumerate(shape)]

    def empty(self, element: str, sizes: Iterable[Size]) -> Value:
        shape, dynamic = _split(sizes)
        return self.op("tensor.empty", dynamic, Tensor(shape, element))

    def slice(
        self, tensor: Value, offsets: Sequence[Size], sizes: Iterable[Size], steps: Sequence[int]
    ) -> Value:
        (starts, dynamic_starts), (shape, dynamic) = _split(offsets), _split(sizes)
        return self.op_of_groups(
            "tensor.extract_slice",
            [[tensor], dynamic_starts, dynamic, []],
            [tensor_type(tensor)._replace(shape=shape)],
            static_offsets=_spell_shape(starts),
            static_sizes=_spell_shape(shape),
            static_strides=_spell_shape(steps),
        )[0]

    def collapse(self, tensor: Value, groups: Sequence[Sequence[int]]) -> Value:
        type = tensor_type(tensor)
        parts = [[type.shape[axis] for axis in group] for group in groups]
        shape = tuple(None if None in part else math.prod(filter(None, part)) for part in parts)
        joined = type._replace(shape=shape)
        return self.op(
            "tensor.collapse_shape", [tensor], joined, reassociation=_spell_groups(groups)
        )

    def expand(
        self, tensor: Value, groups: Sequence[Sequence[int]], sizes: Iterable[Size]
    ) -> Value:
        shape, dynamic = _split(sizes)
        return self.op(
            "tensor.expand_shape",
            [tensor, *dynamic],
            tensor_type(tensor)._replace(shape=shape),
            reassociation=_spell_groups(groups),
            static_output_shape=_spell_shape(shape),
        )

    def generic(
        self,
        inputs: Sequence[tuple[Value, Sequence[int | None]]],
        output: Value,
        formula: Callable[..., Value],
        kept: Sequence[int] | None = None,
    ) -> Value:
        """A nest of loops. Each input comes with the loop of each of its axes; None stays at 0.

        With `kept`, the loops of the output's axes, the others reduce into it, and `formula` also
        gets the total so far.
        """
        own = range(len(tensor_type(output).shape)) if kept is None else kept
        operands, places = zip(*inputs, (output, own), strict=True)
        loops = range(1 + max(loop or 0 for loop in itertools.chain(*places)))

        def spell(axes: Sequence[int | None]) -> str:
            return ", ".join("0" if loop is None else f"d{loop}" for loop in axes)

        maps = (f"affine_map<({spell(loops)}) -> ({spell(each)})>" for each in places)
        kinds = ("parallel" if loop in own else "reduction" for loop in loops)
        iterators = (f"#linalg.iterator_type<{kind}>" for kind in kinds)
        attributes: dict[str, Attribute] = {
            "indexing_maps": Spelled(f"[{', '.join(maps)}]"),
            "iterator_types": Spelled(f"[{', '.join(iterators)}]"),
            "operandSegmentSizes": Spelled(f"array<i32: {len(inputs)}, 1>"),
        }
        elements = [self._new_value(tensor_type(operand).element) for operand in operands]
        outside, self._lines = self._lines, []
        result = formula(*(elements[:-1] if kept is None else elements))
        body, self._lines = self._lines, outside
        header = f"^bb0({', '.join(f'{value.name}: {value.type}' for value in elements)}):"
        lines = "\n    ".join([header, *body, f"linalg.yield {result.name} : {result.type}"])
        region = f" ({{\n  {lines}\n  }})"
        return self._append("linalg.generic", operands, [output.type], attributes, region)[0]

    def map(self, inputs: Sequence[Value], element: str, formula: Callable[..., Value]) -> Value:
        """A tensor like the first input, each element of which is `formula` of the inputs'.

        An input with fewer axes is broadcast, as in NumPy.
        """
        rank = len(tensor_type(inputs[0]).shape)
        placed = [(x, range(rank - len(tensor_type(x).shape), rank)) for x in inputs]
        return self.generic(placed, self.empty(element, self.sizes(inputs[0])), formula)

    def cast(self, tensor: Value, element: str) -> Value:
        """As `convert`, for each element."""
        if tensor_type(tensor).element == element:
            return tensor
        type = tensor_type(tensor)._replace(element=element)
        return self.op("arith.extf" if element == "f32" else "arith.truncf", [tensor], type)

    def finish(self, *results: Value, batch_invariant: bool = False) -> str:
        """The source of the function that returns `results`."""
        types = ", ".join(str(result.type) for result in results)
        names = ", ".join(result.name for result in results)
        body = "\n  ".join([*self._lines, f"return {names} : {types}"])
        signature = f"@{self._name}({', '.join(self._arguments)}) -> ({types})"
        function = f"func.func {signature} {{\n  {body}\n}}\n"
        if batch_invariant:
            return f"module attributes {{rocq.batch_invariant}} {{\n{function}}}\n"
        return function

    def _new_value(self, type: Tensor | str) -> Value:
        return Value(f"%{next(self._numbers)}", type)

    def _append(
        self,
        name: str,
        operands: Sequence[Value],
        types: Sequence[Tensor | str],
        attributes: dict[str, Attribute],
        region: str = "",
    ) -> list[Value]:
        results = [self._new_value(type) for type in types]
        self._lines.append(
            f'{", ".join(result.name for result in results)} = "{name}"'
            f"({', '.join(operand.name for operand in operands)}){region} "
            f"{{{_spell_all(attributes)}}} : "
            f"({', '.join(str(operand.type) for operand in operands)}) -> "
            f"({', '.join(map(str, types))})"
        )
        return results
