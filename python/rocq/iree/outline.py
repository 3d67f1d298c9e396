"""Copies a contraction, and the ops around it that should share its kernels, into a function."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import func, tensor

_RESHAPES = {f"tensor.{name}" for name in ("cast", "collapse_shape", "expand_shape")}
# These compute nothing, so a copy of one costs nothing.
_MOVING = _RESHAPES | {
    *(f"linalg.{name}" for name in ("broadcast", "fill", "generic", "transpose", "yield")),
    *("arith.constant", "arith.extf", "tensor.empty", "tensor.splat", "quant.scast"),
}
_SLICING = {f"tensor.{name}" for name in ("concat", "extract_slice", "insert_slice")}
# No spelling of a dequantization is a longer chain of ops.
_MAX_CHAIN = 24
# A table of shifts has no more, and a weight has.
_MOST_COPIED_ELEMENTS = 16


class Outline(NamedTuple):
    """`inputs` are those of the function. The first `factors` of them lead to the contraction."""

    # It is in no module.
    function: func.FuncOp
    inputs: list[ir.Value]
    factors: int
    # In the order of the program. The function gives the result of the last.
    ops: list[ir.Operation]


def nested(op: ir.Operation) -> Iterator[ir.Operation]:
    for region in op.regions:
        for block in region:
            yield from (inner.operation for inner in block)


def maker(value: ir.Value) -> ir.Operation | None:
    return None if isinstance(value.owner, ir.Block) else value.owner.operation


def _find_outer_uses(op: ir.Operation) -> list[tuple[ir.Operation, int]]:
    own = {value for inner in nested(op) for value in inner.results}
    own.update(value for region in op.regions for value in region.blocks[0].arguments)
    users = op, *nested(op)
    return [
        (user, i) for user in users for i, value in enumerate(user.operands) if value not in own
    ]


def captured(op: ir.Operation) -> list[ir.Value]:
    """Its operands, and what its body uses from outside."""
    return [user.operands[position] for user, position in _find_outer_uses(op)]


def copy_with(op: ir.Operation, replace: Callable[[ir.Value], ir.Value]) -> ir.Operation:
    """The copy is in no block."""
    clone = op.clone(ip=False).operation
    for user, position in _find_outer_uses(clone):
        user.operands[position] = replace(user.operands[position])
    return clone


def is_reduction(op: ir.Operation) -> bool:
    if op.name == "linalg.generic":
        return "reduction" in str(op.attributes["iterator_types"])
    return any(
        word in op.name for word in ("matmul", "matvec", "vecmat", "contract", "reduce", "conv")
    )


def is_contraction(op: ir.Operation) -> bool:
    names = {inner.name for inner in nested(op)}
    is_product = {"arith.addf", "arith.mulf"} <= names or {"arith.addi", "arith.muli"} <= names
    return (
        op.name.startswith("linalg.") and len(op.results) == 1 and is_product and is_reduction(op)
    )


def _is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def _holds_codes(value: ir.Value) -> bool:
    element = value.type.element_type if _is_tensor(value) else None
    return isinstance(element, ir.IntegerType | ir.FloatType) and 1 < element.width <= 8


def _holds_integers(value: ir.Value) -> bool:
    return _is_tensor(value) and isinstance(value.type.element_type, ir.IntegerType)


def is_plain(op: ir.Operation) -> bool:
    """Whether it is arithmetic on tensors, or moves them, and reads nothing but its operands."""
    if op.name == "arith.constant":
        value = op.attributes["value"]
        is_small = not _is_tensor(op.result) or getattr(value, "is_splat", False)
        return is_small or (
            isinstance(value, ir.DenseElementsAttr) and len(value) <= _MOST_COPIED_ELEMENTS
        )
    dialect = op.name.partition(".")[0]
    if dialect == "linalg":
        inner = (each.name.partition(".")[0] for each in nested(op))
        return (
            bool(op.regions) and not is_contraction(op) and {*inner} <= {"arith", "linalg", "math"}
        )
    is_listed = op.name in _MOVING | _SLICING or op.name == "quant.dcast"
    return (is_listed or dialect in ("arith", "math")) and all(map(_is_tensor, op.results))


def _only_moves(op: ir.Operation) -> bool:
    return all(each.name in _MOVING for each in (op, *nested(op))) and not is_reduction(op)


def _users(value: ir.Value) -> set[ir.Operation]:
    return {use.owner.operation for use in value.uses}


def _find_epilogue(contraction: ir.Operation) -> list[ir.Operation]:
    """The most elementwise ops that leave one result. A quantize ends them, so that the next
    contraction sees its codes."""
    taken, best = [contraction], 1
    waiting = _users(contraction.result)
    while waiting and len(taken) < _MAX_CHAIN and not _holds_codes(taken[-1].result):
        if any(user.block != contraction.block for user in waiting):
            break
        user = functools.reduce(lambda a, b: a if a.is_before_in_block(b) else b, waiting)
        if (
            not is_plain(user)
            or is_reduction(user)
            or user.name in _SLICING
            or len(user.results) != 1
        ):
            break
        taken.append(user)
        waiting.remove(user)
        if not waiting and user.name not in _RESHAPES:
            best = len(taken)
        waiting |= _users(user.result)
    return taken[1:best]


def _find_dequantizing(contraction: ir.Operation) -> set[ir.Operation]:
    """What lies between codes and the contraction, with all that only prepares their scales."""

    @functools.cache
    def is_from_codes(value: ir.Value, depth: int) -> bool:
        op = maker(value)
        if _holds_codes(value) or _holds_integers(value):
            return True
        if op is None or depth == _MAX_CHAIN or not is_plain(op) or is_reduction(op):
            return False
        return any(is_from_codes(each, depth + 1) for each in op.operands)

    found: set[ir.Operation] = set()
    pending = [(value, 0) for value in contraction.operands]
    while pending:
        value, depth = pending.pop()
        op = maker(value)
        if op is None or op in found or depth == _MAX_CHAIN or not is_plain(op) or is_reduction(op):
            continue
        # Codes that come of floats are the result of a quantize.
        sources = [
            each
            for each in op.operands
            if (own := maker(each)) is None or own.name != "tensor.empty"
        ]
        is_unpacking = all(
            _holds_integers(x) or _holds_codes(x) or not _is_tensor(x) for x in sources
        )
        is_on_way = (
            is_unpacking
            if _holds_codes(value) or _holds_integers(value)
            else is_from_codes(value, depth)
        )
        if is_on_way or _only_moves(op):
            found.add(op)
            pending += [(each, depth + 1) for each in op.operands]
    return found


def _find_quantizing(taken: set[ir.Operation]) -> set[ir.Operation]:
    """The quantize of the activations, and its scales, as far as no other op needs them."""
    found: set[ir.Operation] = set()
    pending = [x for op in taken for x in op.operands if _holds_codes(x)]
    while pending and len(found) < 2 * _MAX_CHAIN:
        op = maker(pending.pop(0))
        if op is None or op in found or op in taken or not is_plain(op) or op.name in _SLICING:
            continue
        if all(_users(result) <= taken | found for result in op.results):
            found.add(op)
            pending += op.operands
    return found


class _Copier:
    def __init__(self, taken: set[ir.Operation]) -> None:
        self.function = func.FuncOp("product", ([], []), ip=False)
        self.body, self.taken = self.function.add_entry_block(), taken
        self.copies: dict[ir.Value, ir.Value] = {}
        self.inputs: list[ir.Value] = []
        self.ops: list[ir.Operation] = []

    def add_input(self, value: ir.Value) -> ir.Value:
        """A number other than a size comes as a tensor."""
        self.inputs.append(value)
        if _is_tensor(value) or isinstance(value.type, ir.IndexType):
            return self.body.add_argument(value.type, ir.Location.current)
        holder = self.body.add_argument(
            ir.RankedTensorType.get([], value.type), ir.Location.current
        )
        return tensor.extract(holder, [], ip=ir.InsertionPoint(self.body))

    def copy_value(self, value: ir.Value, depth: int) -> ir.Value:
        if value not in self.copies:
            op = maker(value)
            is_free = op is not None and depth < _MAX_CHAIN and is_plain(op) and _only_moves(op)
            if is_free or op in self.taken:
                self.copy_op(op, depth + 1)
            else:
                self.copies[value] = self.add_input(value)
        return self.copies[value]

    def copy_op(self, op: ir.Operation, depth: int = 0) -> None:
        clone = copy_with(op, lambda value: self.copy_value(value, depth))
        self.body.append(clone)
        self.ops.append(op)
        self.copies.update(zip(op.results, clone.results, strict=True))


def outline(contraction: ir.Operation, is_wide: bool) -> Outline:
    """A wide one also has the quantize of the activations, and the elementwise epilogue."""
    epilogue = _find_epilogue(contraction) if is_wide else []
    taken = _find_dequantizing(contraction) | {contraction, *epilogue}
    copier = _Copier(taken | _find_quantizing(taken) if is_wide else taken)
    copier.copy_op(contraction)
    factors = len(copier.inputs)
    for op in epilogue:
        copier.copy_op(op)
    result = copier.copies[copier.ops[-1].result]
    func.ReturnOp([result], ip=ir.InsertionPoint(copier.body))
    type = ir.FunctionType.get([each.type for each in copier.body.arguments], [result.type])
    copier.function.attributes["function_type"] = ir.TypeAttr.get(type)
    return Outline(copier.function, copier.inputs, factors, copier.ops)
