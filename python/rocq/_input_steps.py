"""The ops that take a layer's input to what its matmul reads."""

from typing import NamedTuple

from . import _ir
from .prepared import Prepared
from .tensor import QTensor


class Steps(NamedTuple):
    """All of `Inputs` and of a column order that a program depends on."""

    is_reordered: bool = False
    has_factors: bool = False
    hadamard: int | None = None
    matrix: int | None = None
    has_scale: bool = False
    # The two that say how the weight's maker quantizes.
    format: str | None = None
    rule: str = "even"

    @classmethod
    def of(cls, weight: QTensor | Prepared) -> "Steps":
        if isinstance(weight, Prepared):
            inputs, is_reordered = weight._inputs, "order" in weight._beside
        else:
            inputs, is_reordered = weight.inputs, weight.column_order is not None
        if inputs is None:
            return cls(is_reordered)
        return cls(
            is_reordered,
            has_factors=inputs.factors is not None,
            hadamard=inputs.hadamard,
            matrix=None if inputs.matrix is None else len(inputs.matrix),
            has_scale=inputs.scale is not None,
            format=inputs.format,
            rule=inputs.rule,
        )

    @property
    def transforms(self) -> bool:
        return bool(self.has_factors or self.hadamard or self.matrix)

    @property
    def changes_values(self) -> bool:
        return self.is_reordered or self.transforms

    def list_arguments(self, columns: int) -> dict[str, _ir.Tensor]:
        """In the order of `arrays_beside`."""
        types = {
            "order": self.is_reordered and _ir.Tensor((columns,), "i64"),
            "factors": self.has_factors and _ir.Tensor((columns,), "f32"),
            "matrix": self.matrix and _ir.Tensor((self.matrix, self.matrix), "f32"),
            "scale": self.has_scale and _ir.Tensor((1,), "f32"),
        }
        return {name: type for name, type in types.items() if isinstance(type, _ir.Tensor)}


def _multiply_blocks(f: _ir.Function, x: _ir.Value, matrix: _ir.Value) -> _ir.Value:
    """The matrix is the sum of two bf16 terms, which keeps 16 bits of it."""
    empty = f.empty("f32", f.sizes(matrix))
    weights = f.generic([(matrix, [1, 0])], empty, lambda element: element)
    high = f.cast(weights, "bf16")
    low = f.cast(f.op("arith.subf", [weights, f.cast(high, "f32")], weights.type), "bf16")
    columns, block = (_ir.tensor_type(each).shape[1] or 1 for each in (x, matrix))
    blocks = f.expand(x, [[0], [1, 2]], [f.sizes(x)[0], columns // block, block])
    type = _ir.tensor_type(blocks)._replace(element="f32")
    products = [f.op("rocq.matmul", [blocks, each], type) for each in (high, low)]
    return f.collapse(f.op("arith.addf", products, type), [[0], [1, 2]])


def apply_factors(f: _ir.Function, x: _ir.Value, factors: _ir.Value) -> _ir.Value:
    return f.map([x, factors], "f32", lambda a, b: f.op("arith.mulf", [a, b], "f32"))


def apply_hadamard(f: _ir.Function, x: _ir.Value, block: int) -> _ir.Value:
    return f.op("rocq.hadamard", [x], x.type, block_size=_ir.i32(block))


def _transform(
    f: _ir.Function, x: _ir.Value, steps: Steps, given: dict[str, _ir.Value], half: str
) -> _ir.Value:
    x = f.cast(x, "f32")
    if steps.has_factors:
        x = apply_factors(f, x, given["factors"])
    if steps.hadamard:
        x = apply_hadamard(f, x, steps.hadamard)
    return _multiply_blocks(f, f.cast(x, half), given["matrix"]) if steps.matrix else x


def _reorder(f: _ir.Function, x: _ir.Value, order: _ir.Value) -> _ir.Value:
    element = _ir.tensor_type(x).element

    def gather(column: _ir.Value) -> _ir.Value:
        index = f.op("arith.index_cast", [column], "index")
        return f.op("tensor.extract", [x, f.loop(0), index], element)

    return f.generic([(order, [1])], f.empty(element, f.sizes(x)), gather)


def build(
    f: _ir.Function,
    x: _ir.Value,
    steps: Steps,
    given: dict[str, _ir.Value],
    activations: str | None,
) -> _ir.Value:
    """`given` has the steps' arguments. What is transformed is rounded only at the end."""
    shape, own, _ = _ir.tensor_type(x)
    if steps.transforms:
        half = next((each for each in (own, activations) if each in ("f16", "bf16")), "bf16")
        x = _transform(f, x, steps, given, half)
        if activations in (None, own):
            x = f.cast(x, own)
    if steps.is_reordered:
        x = _reorder(f, x, given["order"])
    if activations is None or activations == own:
        return x
    is_as_made = activations == steps.format
    rule = _ir.Spelled(f"#rocq.rule<{steps.rule}>") if is_as_made and steps.rule != "even" else None
    scale = [given["scale"]] if is_as_made and steps.has_scale else []
    return f.op("rocq.quantize", [x, *scale], _ir.Tensor(shape, activations, True), rule=rule)
