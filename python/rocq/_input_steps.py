"""The ops that take a layer's input to what its matmul reads."""

from typing import NamedTuple

from . import _ir
from .inputs import Inputs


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
    def of(cls, inputs: Inputs | None, is_reordered: bool) -> "Steps":
        if inputs is None:
            return cls(is_reordered)
        matrix = None if inputs.matrix is None else len(inputs.matrix)
        has_factors, has_scale = inputs.factors is not None, inputs.scale is not None
        return cls(
            is_reordered,
            has_factors,
            inputs.hadamard,
            matrix,
            has_scale,
            inputs.format,
            inputs.rule,
        )

    @property
    def changes_values(self) -> bool:
        return any(self[:4])

    def list_arguments(self, columns: int) -> dict[str, _ir.Tensor]:
        """In the order of `arrays_beside`."""
        types = {
            "order": self.is_reordered and _ir.Tensor((columns,), "i64"),
            "factors": self.has_factors and _ir.Tensor((columns,), "f32"),
            "matrix": self.matrix and _ir.Tensor((self.matrix, self.matrix), "f32"),
            "scale": self.has_scale and _ir.Tensor((1,), "f32"),
        }
        return {name: type for name, type in types.items() if isinstance(type, _ir.Tensor)}


def _cast(f: _ir.Function, x: _ir.Value, element: str) -> _ir.Value:
    """From f32, or to it."""
    assert isinstance(x.type, _ir.Tensor)
    if x.type.element == element:
        return x
    return f.op(
        "arith.extf" if element == "f32" else "arith.truncf", [x], x.type._replace(element=element)
    )


def _multiply_blocks(f: _ir.Function, x: _ir.Value, matrix: _ir.Value) -> _ir.Value:
    """The matrix is the sum of two bf16 terms, which keeps 16 bits of it."""
    assert isinstance(x.type, _ir.Tensor) and isinstance(matrix.type, _ir.Tensor)

    def transpose() -> _ir.Value:
        column, row = (f.op("linalg.index", [], "index", dim=axis) for axis in range(2))
        return f.op("tensor.extract", [matrix, row, column], "f32")

    weights = f.map([], matrix.type, matrix, transpose)
    high = _cast(f, weights, "bf16")
    low = _cast(f, f.op("arith.subf", [weights, _cast(f, high, "f32")], weights.type), "bf16")
    blocks = f.split_columns(x, matrix.type.shape[0] or 1)
    assert isinstance(blocks.type, _ir.Tensor)
    type = blocks.type._replace(element="f32")
    sums = f.op(
        "arith.addf", [f.op("rocq.matmul", [blocks, each], type) for each in (high, low)], type
    )
    whole = x.type._replace(element="f32")
    return f.op("tensor.collapse_shape", [sums], whole, reassociation=_ir.Spelled("[[0], [1, 2]]"))


def _transform(
    f: _ir.Function, x: _ir.Value, steps: Steps, given: dict[str, _ir.Value], half: str
) -> _ir.Value:
    assert isinstance(x.type, _ir.Tensor)
    type = x.type._replace(element="f32")
    x = _cast(f, x, "f32")
    if steps.has_factors:
        x = f.map([x, given["factors"]], type, x, lambda a, b: f.op("arith.mulf", [a, b], "f32"))
    if steps.hadamard:
        x = f.op("rocq.hadamard", [x], type, block_size=_ir.i32(steps.hadamard))
    return _multiply_blocks(f, _cast(f, x, half), given["matrix"]) if steps.matrix else x


def _reorder(f: _ir.Function, x: _ir.Value, order: _ir.Value) -> _ir.Value:
    assert isinstance(x.type, _ir.Tensor)
    element = x.type.element

    def gather(column: _ir.Value) -> _ir.Value:
        row = f.op("linalg.index", [], "index", dim=0)
        index = f.op("arith.index_cast", [column], "index")
        return f.op("tensor.extract", [x, row, index], element)

    return f.map([order], x.type, x, gather)


def build(f: _ir.Function, x: _ir.Value, steps: Steps, activations: str | None) -> _ir.Value:
    """Adds the arguments that the steps take. What is transformed is rounded only at the end."""
    assert isinstance(x.type, _ir.Tensor)
    shape, own = x.type.shape, x.type.element
    types = steps.list_arguments(shape[1] or 0)
    given = {name: f.argument(name, type, weight=True) for name, type in types.items()}
    if steps.has_factors or steps.hadamard or steps.matrix:
        half = next((each for each in (own, activations) if each in ("f16", "bf16")), "bf16")
        x = _transform(f, x, steps, given, half)
        if activations in (None, own):
            x = _cast(f, x, own)
    if steps.is_reordered:
        x = _reorder(f, x, given["order"])
    if activations is None or activations == own:
        return x
    is_as_made = activations == steps.format
    rule = _ir.Spelled(f"#rocq.rule<{steps.rule}>") if is_as_made and steps.rule != "even" else None
    scale = [given["scale"]] if is_as_made and steps.has_scale else []
    return f.op("rocq.quantize", [x, *scale], _ir.Tensor(shape, activations, True), rule=rule)
