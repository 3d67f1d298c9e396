"""Finds the products in a module of IREE, and replaces them.

IREE's MLIR is not rocq's, so the module stays with IREE. Only a copy of each contraction, with the
ops that dequantize its operands, crosses as text.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from iree.compiler import ir
from iree.compiler.dialects import arith, flow, func, tensor, util
from iree.compiler.passmanager import PassManager

from .. import _ir
from .._rocq.compiler import check_text
from ..compiler import _empty_module, _run_passes, compile
from ..program import Program
from .dispatch import embed

_CONTRACTIONS = {"batch_matmul", "contract", "generic", "matmul", "matvec", "vecmat"}
_DEQUANTIZING = {
    *(f"arith.{name}" for name in ("extf", "extsi", "extui", "sitofp", "truncf", "uitofp")),
    *(f"arith.{name}" for name in ("constant", "mulf", "scaling_extf", "subf", "subi")),
    *(f"linalg.{name}" for name in ("broadcast", "fill", "generic", "transpose", "yield")),
    *(f"tensor.{name}" for name in ("collapse_shape", "empty", "expand_shape", "splat")),
    *("quant.dcast", "quant.scast"),
}
# No spelling of a dequantization is a longer chain of ops.
_MAX_CHAIN = 12


@dataclasses.dataclass(frozen=True)
class Rewritten:
    """A module for `iree-compile`, the programs inside it, and what became of each product."""

    module: ir.Module
    programs: list[Program]
    remarks: list[str]


def _nested(op: ir.Operation) -> Iterator[ir.Operation]:
    for region in op.regions:
        for block in region:
            yield from (inner.operation for inner in block)


def _find_contractions(parent: ir.Operation) -> Iterator[ir.Operation]:
    """Leaves out what is already placed, in a dispatch or an executable."""
    for op in _nested(parent):
        dialect, _, name = op.name.partition(".")
        if dialect == "scf" or name == "func":
            yield from _find_contractions(op)
        elif dialect == "linalg" and name in _CONTRACTIONS and len(op.results) == 1:
            names = {inner.name for inner in _nested(op)}
            if {"arith.addf", "arith.mulf"} <= names and _is_reduction(op):
                yield op


def _is_reduction(op: ir.Operation) -> bool:
    return op.name != "linalg.generic" or "reduction" in str(op.attributes["iterator_types"])


def _may_dequantize(op: ir.Operation) -> bool:
    if op.name == "arith.constant":
        value = op.attributes["value"]
        return isinstance(value, ir.FloatAttr | ir.IntegerAttr) or getattr(value, "is_splat", False)
    return all(each.name in _DEQUANTIZING for each in (op, *_nested(op)))


def _outline(contraction: ir.Operation) -> tuple[str, list[ir.Value]]:
    """The text of a function that computes the contraction, and the values that it takes."""
    function = func.FuncOp("product", ([], []), ip=False)
    body = function.add_entry_block()
    copies: dict[ir.Value, ir.Value] = {}
    inputs: list[ir.Value] = []

    def copy_value(value: ir.Value, depth: int) -> ir.Value:
        if value not in copies:
            source = value.owner.operation if isinstance(value.owner, ir.OpView) else None
            if source is not None and depth < _MAX_CHAIN and _may_dequantize(source):
                copy_op(source, depth + 1)
            else:
                inputs.append(value)
                copies[value] = body.add_argument(value.type, ir.Location.current)
        return copies[value]

    def copy_op(op: ir.Operation, depth: int) -> None:
        clone = op.clone(ip=False).operation
        own = {value for inner in _nested(clone) for value in inner.results}
        own.update(value for region in clone.regions for value in region.blocks[0].arguments)
        for user in (clone, *_nested(clone)):
            for position, value in enumerate(user.operands):
                if value not in own:
                    user.operands[position] = copy_value(value, depth)
        body.append(clone)
        copies.update(zip(op.results, clone.results, strict=True))

    copy_op(contraction, 0)
    func.ReturnOp([copies[contraction.result]], ip=ir.InsertionPoint(body))
    type = ir.FunctionType.get([value.type for value in inputs], [contraction.result.type])
    function.attributes["function_type"] = ir.TypeAttr.get(type)
    text = function.operation.get_asm(use_local_scope=True)
    function.operation.erase()
    return text, inputs


def _replace(op: ir.Operation, value: ir.Value) -> None:
    op.result.replace_all_uses_with(value)
    op.erase()


def _replace_by_body(op: ir.Operation, body: ir.Block, operands: Sequence[ir.Value]) -> None:
    for argument, operand in zip(body.arguments, operands, strict=True):
        argument.replace_all_uses_with(operand)
    *ops, end = body
    for each in ops:
        each.move_before(op)
    (result,) = end.operands
    end.erase()
    _replace(op, result)


def _replace_by_bitcast(op: ir.Operation) -> None:
    (codes,) = op.operands
    with ir.InsertionPoint(op):
        axes = [axis for axis in range(codes.type.rank) if codes.type.is_dynamic_dim(axis)]
        sizes = [tensor.dim(codes, arith.constant(ir.IndexType.get(), axis)) for axis in axes]
        _replace(op, flow.TensorBitCastOp(op.result.type, codes, sizes, sizes).result)


class _Rewriter:
    def __init__(self, module: ir.Module, target: str) -> None:
        self.target = target
        self.result = Rewritten(module, [], [])
        self.symbols = ir.SymbolTable(module.operation)
        self.callees: dict[str, tuple[str, Program]] = {}

    def free_name(self) -> str:
        names = (f"rocq_matmul_{number}" for number in itertools.count())
        return next(
            n for n in names if n not in self.symbols and f"{n}_kernels" not in self.symbols
        )

    def dispatch(self, product: ir.Operation) -> list[str]:
        """Products of equal types share their kernels. Returns the remarks."""
        lhs, rhs, result = (str(value.type) for value in (*product.operands, product.result))
        f = _ir.Function("matmul")
        operands = [f.argument("x", lhs), f.argument("w", rhs, weight=True)]
        source = f.finish(f.op("rocq.matmul", operands, result))
        if source not in self.callees:
            name, program = self.free_name(), compile(source, self.target)
            self.callees[source] = name, program
            self.result.programs.append(program)
            embedded = ir.Module.parse(embed(program, name))
            for op in list(embedded.body):
                self.result.module.body.append(op)
                self.symbols.insert(op)
        name, program = self.callees[source]
        parts: list[ir.Value] = []
        for operand in product.operands:
            is_plain = isinstance(operand.type, ir.RankedTensorType)
            parts += [operand] if is_plain else operand.owner.operands
        with ir.InsertionPoint(product):
            _replace(product, util.CallOp([product.result.type], name, parts).result)
        return [
            f"rocq multiplies {lhs} by {rhs}",
            *program.report["remarks"],
            *["its weights are repacked in every call"] * bool(program.plan["preparations"]),
        ]

    def rewrite(self, contraction: ir.Operation) -> None:
        text, inputs = _outline(contraction)
        text, diagnostics = _run_passes(text, "convert-linalg-to-rocq{quantized-only}")
        imported = ir.Module.parse(text)
        (function,) = imported.body
        ops = list(_nested(function.operation))
        remarks = [diagnostic.message for diagnostic in diagnostics]
        location = contraction.location
        if any(op.name == "rocq.matmul" for op in ops):
            # The product goes first, and leaves its assembled operands unused.
            for op in reversed(ops):
                if op.name == "rocq.matmul":
                    remarks += self.dispatch(op)
                elif op.name == "rocq.to_bytes":
                    _replace_by_bitcast(op)
                elif op.name == "rocq.assemble":
                    op.erase()
            _replace_by_body(contraction, function.entry_block, inputs)
        self.result.remarks.extend(f"{location}: {remark}" for remark in remarks)


def rewrite(source: str | bytes, target: str) -> Rewritten:
    """Makes dispatches of rocq's kernels, for `target`, of the quantized products in a module.

    `source` is MLIR text or bytecode that `iree-compile` takes.
    """
    # A wrong target is an error even where there is nothing to compile.
    _run_passes(_empty_module(target), "")
    check_text(source)
    with ir.Context() as context, ir.Location.unknown():
        try:
            module = ir.Module.parse(source)
        except ir.MLIRError as error:
            raise ValueError(str(error)) from None
        context.allow_unregistered_dialects = True
        rewriter = _Rewriter(module, target)
        for contraction in list(_find_contractions(module.operation)):
            rewriter.rewrite(contraction)
        # This also erases what only the replaced contractions used.
        PassManager.parse("builtin.module(cse)").run(module.operation)
    return rewriter.result
