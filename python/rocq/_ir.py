"""Builds the text of a function on tensors, op by op.

    f = Function("double")
    x = f.argument("x", Tensor((None, 64), "f16"))
    source = f.finish(f.op("arith.addf", [x, x], x.type))

Ops are written in MLIR's generic form, so nothing here knows the syntax of any of them.
"""

import itertools
import struct
from collections.abc import Callable, Sequence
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


class Spelled(str):
    """An attribute in MLIR's own syntax."""


# True is a unit attribute. False and None leave the attribute out.
Attribute = bool | int | float | str | None


def f32(number: float) -> Spelled:
    return Spelled(f"0x{struct.pack('>f', number).hex()} : f32")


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


class Function:
    def __init__(self, name: str) -> None:
        self._name = name
        self._arguments: list[str] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def argument(self, name: str, type: Tensor | str, **attributes: Attribute) -> Value:
        """The attributes are the dialect's, such as `weight` for `rocq.weight`."""
        entries = _spell_all({f"rocq.{key}": value for key, value in attributes.items()})
        self._arguments.append(f"%{name}: {type}" + f" {{{entries}}}" * bool(entries))
        return Value(f"%{name}", type)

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

    def empty(self, type: Tensor, like: Value) -> Value:
        sizes = [self.dim(like, axis) for axis, size in enumerate(type.shape) if size is None]
        return self.op("tensor.empty", sizes, type)

    def columns(self, matrix: Value, first: int, count: int, step: int) -> Value:
        """Some columns of a matrix whose rows are dynamic."""
        assert isinstance(matrix.type, Tensor)
        return self.op_of_groups(
            "tensor.extract_slice",
            [[matrix], [], [self.dim(matrix, 0)], []],
            [matrix.type._replace(shape=(None, count))],
            static_offsets=Spelled(f"array<i64: 0, {first}>"),
            static_sizes=Spelled(f"array<i64: {_DYNAMIC}, {count}>"),
            static_strides=Spelled(f"array<i64: 1, {step}>"),
        )[0]

    def split_columns(self, matrix: Value, block: int) -> Value:
        """[rows, blocks, block], of a matrix whose rows are dynamic."""
        assert isinstance(matrix.type, Tensor)
        blocks = (matrix.type.shape[1] or 0) // block
        return self.op(
            "tensor.expand_shape",
            [matrix, self.dim(matrix, 0)],
            matrix.type._replace(shape=(None, blocks, block)),
            reassociation=Spelled("[[0], [1, 2]]"),
            static_output_shape=Spelled(f"array<i64: {_DYNAMIC}, {blocks}, {block}>"),
        )

    def map(
        self,
        inputs: Sequence[Value],
        type: Tensor,
        like: Value,
        formula: Callable[..., Value],
        per_row: Value | None = None,
    ) -> Value:
        """A tensor with the sizes of `like`, each element of which is `formula` of the inputs'.

        An input with fewer axes is broadcast, as in NumPy. `per_row` is one more input, which has
        the first axis alone.
        """
        inputs = [*inputs, per_row] if per_row else inputs
        operands = [*inputs, self.empty(type, like)]
        tensors = [operand.type for operand in operands if isinstance(operand.type, Tensor)]
        loops = [f"d{axis}" for axis in range(len(type.shape))]
        axes = [loops[-len(tensor.shape) :] for tensor in tensors]
        if per_row:
            axes[-2] = loops[:1]
        maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>" for each in axes)
        iterators = ["#linalg.iterator_type<parallel>"] * len(loops)
        attributes: dict[str, Attribute] = {
            "indexing_maps": Spelled(f"[{', '.join(maps)}]"),
            "iterator_types": Spelled(f"[{', '.join(iterators)}]"),
            "operandSegmentSizes": Spelled(f"array<i32: {len(inputs)}, 1>"),
        }
        elements = [self._new_value(tensor.element) for tensor in tensors]
        outside, self._lines = self._lines, []
        result = formula(*elements[:-1])
        body, self._lines = self._lines, outside
        header = f"^bb0({', '.join(f'{value.name}: {value.type}' for value in elements)}):"
        lines = "\n    ".join([header, *body, f"linalg.yield {result.name} : {result.type}"])
        region = f" ({{\n  {lines}\n  }})"
        return self._append("linalg.generic", operands, [type], attributes, region)[0]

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
