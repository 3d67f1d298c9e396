"""A mixture of experts, with no MLIR to write."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from . import _ir
from ._functions import Operand, check_flag, describe_operand, program_for, take_operand
from ._gates import GATES, check_activation
from ._heads import HALVES, take_integers
from ._linear import check_input_type, check_weight_type
from ._operands import Shape, as_array
from ._rocq import numerics
from .prepared import as_given
from .program import Program
from .tensor import element_name

_MOST_EXPERTS = 4096
_MOST_CHOICES = 64
_MATRICES = "gate_up", "down", "shared_gate_up", "shared_down"


class Options(TypedDict, total=False):
    # Whether the rows of `gate_up` alternate, a gate first.
    interleaved: bool
    # [experts, 2 * inner] and [experts, K].
    gate_up_bias: Any
    down_bias: Any
    # For each number in `experts`, its place among these weights, or -1 if another rank has it.
    expert_map: Any
    # The `gate_up` and `down` of one more expert of any width, which every token goes through.
    shared: tuple[Any, Any] | None
    # These are those of `rocq.linear`.
    dtype: DTypeLike | None
    batch_invariant: bool
    exact: bool
    target: str | None
    device: str
    out: Any
    stream: int


class Method(NamedTuple):
    activation: str
    activations: str | None
    interleaved: bool
    result: str
    is_exact: bool = False


@dataclasses.dataclass(frozen=True)
class _Block:
    # The names and types of the arguments.
    arguments: tuple[tuple[str, _ir.Tensor], ...]
    method: Method
    is_batch_invariant: bool

    def source(self) -> str:
        f = _ir.Function("moe")
        given = {
            name: f.argument(name, type, weight=name in _MATRICES) for name, type in self.arguments
        }
        return f.finish(build(f, given, self.method), batch_invariant=self.is_batch_invariant)


def hidden_format(activations: str) -> str:
    """A scale for a whole row would need a launch of its own, so it is one for 128 columns."""
    format = numerics.Format(activations)
    if format.scale == "none" or format.block_columns != 0:
        return activations
    return str(format.with_block(1, 128))


class _Builder:
    def __init__(self, f: _ir.Function, given: dict[str, _ir.Value], method: Method) -> None:
        self.f, self.given, self.method = f, given, method
        self.types = {name: _ir.tensor_type(value) for name, value in given.items()}
        tokens, choices = self.types["experts"].shape
        # Those of the sorted tokens.
        self.rows = tokens and choices and tokens * choices

    def quantize(self, rows: _ir.Value, format: str | None) -> _ir.Value:
        shape, element, _ = _ir.tensor_type(rows)
        if format is None or format == element:
            return rows
        return self.f.op("rocq.quantize", [rows], _ir.Tensor(shape, format, is_quantized=True))

    def multiply(self, name: str, x: _ir.Value, *grouping: _ir.Value) -> _ir.Value:
        rows = self.rows if grouping else _ir.tensor_type(x).shape[0]
        return self.f.op(
            "rocq.grouped_matmul" if grouping else "rocq.matmul",
            [x, self.given[name], *grouping],
            _ir.Tensor((rows, self.types[name].shape[-2]), "f32"),
            **{"rocq.exact": self.method.is_exact},
        )

    def add_bias(self, name: str, sums: _ir.Value, experts: _ir.Value) -> _ir.Value:
        if name not in self.given:
            return sums
        bias = self.f.op("rocq.gather_rows", [self.given[name], experts], sums.type)
        return self.f.op("arith.addf", [sums, bias], sums.type)

    def activate(self, merged: _ir.Value) -> _ir.Value:
        f, method = self.f, self.method
        inner = (_ir.tensor_type(merged).shape[1] or 0) // 2
        offset, step = (1, 2) if method.interleaved else (inner, 1)
        sizes = f.sizes(merged)[0], inner
        parts = [f.slice(merged, [0, first], sizes, [1, step]) for first in (0, offset)]
        format = method.activations and hidden_format(method.activations)
        element = self.types["x"].element
        if format:
            element = format if format in HALVES else "f32"

        def join(gate: _ir.Value, up: _ir.Value) -> _ir.Value:
            return f.convert(GATES[method.activation](f, gate, up), element)

        return self.quantize(f.map(parts, element, join), format)

    def sort(self) -> list[_ir.Value]:
        rows = _ir.Tensor((self.rows,), "i32")
        counts = _ir.Tensor(self.types["gate_up"].shape[:1], "i32")
        return self.f.op_of_groups(
            "rocq.sort_by_expert",
            [[self.given.get(name)] for name in ("experts", "weights", "expert_map")],
            [counts, rows, rows, self.types["experts"], rows._replace(element="f32")],
        )

    def build(self) -> _ir.Value:
        f, result = self.f, _ir.Tensor(self.types["x"].shape, self.method.result)
        counts, tokens, experts, places, weights = self.sort()
        x = self.quantize(self.given["x"], self.method.activations)
        merged = self.multiply("gate_up", x, counts, tokens)
        hidden = self.activate(self.add_bias("gate_up_bias", merged, experts))
        sums = self.add_bias("down_bias", self.multiply("down", hidden, counts), experts)

        def weigh(sum: _ir.Value, weight: _ir.Value) -> _ir.Value:
            return f.convert(f.op("arith.mulf", [sum, weight], "f32"), result.element)

        def add(routed: _ir.Value, shared: _ir.Value) -> _ir.Value:
            return f.convert(f.op("arith.addf", [routed, shared], "f32"), result.element)

        empty = f.empty(result.element, f.sizes(sums))
        rows = f.generic([(sums, [0, 1]), (weights, [0])], empty, weigh)
        if "shared_down" not in self.given:
            return f.op("rocq.gather_rows", [rows, places], result)
        shared = self.multiply("shared_down", self.activate(self.multiply("shared_gate_up", x)))
        routed = f.op("rocq.gather_rows", [rows, places], shared.type)
        return f.map([routed, shared], result.element, add)


def build(f: _ir.Function, given: dict[str, _ir.Value], method: Method) -> _ir.Value:
    """`given` has the tensors of `moe`, by their names."""
    return _Builder(f, given, method).build()


def check_shapes(shapes: dict[str, Shape]) -> None:
    """Of the arguments that are given, by their names."""
    x, gate_up, experts = shapes["x"], shapes["gate_up"], shapes["experts"]
    if len(x) != 2 or len(gate_up) != 3 or gate_up[1] % 2 or gate_up[2] != x[1] or 0 in gate_up:
        raise ValueError(
            "x must be [tokens, K] and gate_up [experts, 2 * inner, K], "
            f"but they are {x} and {gate_up}"
        )
    if gate_up[0] > _MOST_EXPERTS:
        raise ValueError(f"there are {gate_up[0]} experts, but may be at most {_MOST_EXPERTS}")
    if len(experts) != 2 or experts[0] != x[0] or not 0 < experts[1] <= _MOST_CHOICES:
        raise ValueError(
            f"experts must be [tokens, top_k], with the {x[0]} tokens of x and a top_k from 1 to "
            f"{_MOST_CHOICES}, but is {experts}"
        )
    expected = {
        "down": (gate_up[0], x[1], gate_up[1] // 2),
        "weights": experts,
        "gate_up_bias": gate_up[:2],
        "down_bias": (gate_up[0], x[1]),
    }
    if "shared_down" in shapes:
        inner = max(shapes["shared_down"][-1:], default=1)
        expected |= {"shared_down": (x[1], inner), "shared_gate_up": (2 * inner, x[1])}
    for name, shape in expected.items():
        if shapes.get(name, shape) != shape:
            raise ValueError(f"{name} must have the shape {shape}, not {shapes[name]}")


def _take_arguments(
    x: Any, matrices: Sequence[Any], weights: Any, experts: Any, options: Options
) -> dict[str, Any]:
    stream, shared = options.get("stream", 0), options.get("shared")
    if shared is not None and not (isinstance(shared, tuple | list) and len(shared) == 2):
        raise TypeError("shared must be a pair, of a gate_up and a down")
    arguments: dict[str, Any] = {"x": as_array(x, "x", stream)}
    for name, matrix in zip(_MATRICES, [*matrices, *(shared or [])], strict=False):
        arguments[name] = take_operand(matrix, name, stream)
    arguments["weights"] = as_array(weights, "weights", stream)
    if isinstance(arguments["weights"], np.ndarray):
        arguments["weights"] = arguments["weights"].astype(np.float32, casting="same_kind")
    elif arguments["weights"].dtype != np.float32:
        raise TypeError(f"weights is on a GPU, so it must be float32, not {weights.dtype}")
    arguments["experts"] = take_integers(experts, "experts", "tokens, top_k", stream)
    for name in "gate_up_bias", "down_bias", "expert_map":
        if (value := options.get(name)) is None:
            continue
        if name == "expert_map":
            arguments[name] = take_integers(as_given(value, stream), name, "all experts", stream)
        else:
            arguments[name] = as_array(as_given(value, stream), name, stream)
    check_shapes({name: tuple(each.shape) for name, each in arguments.items()})
    return arguments


def _describe(name: str, operand: Operand) -> _ir.Tensor:
    shape: tuple[int | None, ...] = tuple(operand.shape)
    if name in ("x", "weights", "experts"):
        shape = (None, *shape[1:])
    if name in ("experts", "expert_map"):
        return _ir.Tensor(shape, "i32")
    type = _ir.Tensor(shape, *describe_operand(operand, name))
    if name in _MATRICES:
        check_weight_type(type.element, name)
    return type


def find_program(
    x: Any,
    gate_up: Any,
    down: Any,
    weights: Any,
    experts: Any,
    activation: str = "silu",
    activations: str | None = None,
    **options: Unpack[Options],
) -> tuple[Program, list[Any]]:
    """That of a call of `moe`, and its arguments."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"moe has no option {min(unknown)!r}")
    check_activation(activation)
    arguments = _take_arguments(x, [gate_up, down], weights, experts, options)
    target, dtype = options.get("target"), options.get("dtype")
    activations = activations or getattr(gate_up, "activations", None)
    target = target or getattr(gate_up, "target", None)
    types = {name: _describe(name, each) for name, each in arguments.items()}
    check_input_type(types["x"].element, activations)
    method = Method(
        activation,
        activations and str(numerics.Format(activations)),
        interleaved=check_flag(options.get("interleaved", False), "interleaved"),
        result=types["x"].element if dtype is None else element_name(np.dtype(dtype), "the result"),
        is_exact=check_flag(options.get("exact", False), "exact"),
    )
    is_batch_invariant = check_flag(options.get("batch_invariant", False), "batch_invariant")
    block = _Block(tuple(types.items()), method, is_batch_invariant)
    given, device = list(arguments.values()), options.get("device", "auto")
    return program_for(block, target, device, *given, options.get("out")), given


def moe(
    x: Any,
    gate_up: Any,
    down: Any,
    weights: Any,
    experts: Any,
    activation: str = "silu",
    activations: str | None = None,
    **options: Unpack[Options],
) -> Any:
    """Sends each row of x through its experts, and adds their weighted results.

    x is [tokens, K], `gate_up` [experts, 2 * inner, K] with the gates first, and `down`
    [experts, K, inner]. They are weights as `rocq.linear` takes them. `weights` and `experts` are
    what `rocq.route` gives. `activation` is "silu", "gelu", "gelu_tanh" or gpt-oss's "swigluoai".
    With `activations`, a format, the input of both products is quantized. See docs/experts.md.
    """
    out, stream = options.get("out"), options.get("stream", 0)
    y = options["out"] = None if out is None else as_array(out, "out", stream, is_result=True)
    program, given = find_program(
        x, gate_up, down, weights, experts, activation, activations, **options
    )
    made = program(*given, out=y, stream=stream)
    return made if out is None else out
