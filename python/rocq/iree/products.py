"""Finds the products in a module of IREE, and replaces them.

IREE's MLIR is not rocq's, so the module stays with IREE. Only a copy of each contraction, with the
ops around it, crosses as text.
"""

import dataclasses
import itertools
import json
import re
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import arith, flow, tensor, util
from iree.compiler.passmanager import PassManager

from ..compiler import CompileError, _empty_module, _run_passes, compile, emit
from ..program import Program
from . import dispatch, inputs
from .constants import Constants
from .outline import Outline, is_contraction, nested, outline


@dataclasses.dataclass(frozen=True)
class Rewritten:
    """A module for `iree-compile`, the programs inside it, and what became of each product."""

    module: ir.Module
    programs: list[Program]
    remarks: list[str]


class _Callee(NamedTuple):
    name: str
    program: Program
    # The function that packs its weights, which another program may have brought.
    packer: str | None
    remarks: list[str]


def _find_contractions(parent: ir.Operation) -> Iterator[ir.Operation]:
    """Leaves out what is already placed, in a dispatch or an executable."""
    for op in nested(parent):
        dialect, _, name = op.name.partition(".")
        if dialect == "scf" or name == "func":
            yield from _find_contractions(op)
        elif is_contraction(op):
            yield op


def _as_taken(value: ir.Value, argument: dict[str, Any]) -> ir.Value:
    """A number travels in a tensor, and narrow elements as their bytes."""
    if "scalar" in argument:
        return value
    type = ir.Type.parse(dispatch.spell(argument))
    if not isinstance(value.type, ir.RankedTensorType):
        return tensor.from_elements(type, [value])
    if value.type == type:
        return value
    axes = [axis for axis in range(value.type.rank) if value.type.is_dynamic_dim(axis)]
    sizes = [tensor.dim(value, arith.constant(ir.IndexType.get(), axis)) for axis in axes]
    if value.type.element_type == type.element_type:
        return tensor.cast(type, value)
    return flow.TensorBitCastOp(type, value, sizes, sizes).result


def _is_fixed(constants: Constants, value: ir.Value) -> bool:
    is_static = getattr(value.type, "has_static_shape", True) and value.type != ir.IndexType.get()
    return is_static and constants.identify(value) is not None


def _describe_packing(source: str, program: Program, **options: Any) -> Hashable:
    """Equal for programs whose preparations make the same bytes of the same weights."""
    kernels, plan = emit(source, "tile", **options), program.plan
    steps: list[Any] = []
    weights = dispatch.list_weights(plan)
    for launch in plan["preparations"]:
        kernel = rf"^( *)gpu\.func @{re.escape(launch['kernel'])}(\(.*?)^\1}}"
        code = re.search(kernel, kernels, re.MULTILINE | re.DOTALL)
        buffers = [
            plan["buffers"][each["buffer"]] for each in launch["arguments"] if "buffer" in each
        ]
        steps.append([code and code[2], launch["grid"], [{**each, "index": 0} for each in buffers]])
        steps.append(
            [weights.index(each["index"]) for each in buffers if each["kind"] == "argument"]
        )
    return json.dumps([steps, [dispatch.spell(plan["arguments"][index]) for index in weights]])


class _Rewriter:
    def __init__(self, module: ir.Module, file: str, **options: Any) -> None:
        self.file, self.options = file, options
        self.result = Rewritten(module, [], [])
        self.symbols = ir.SymbolTable(module.operation)
        self.constants = Constants(module, self.symbols)
        self.callees: dict[str, _Callee] = {}
        self.packers: dict[Hashable, str] = {}

    def spell(self, copy: Outline) -> str:
        weight = ir.DictAttr.get({"rocq.weight": ir.UnitAttr.get()})
        marks = [
            weight if _is_fixed(self.constants, value) else ir.DictAttr.get()
            for value in copy.inputs
        ]
        copy.function.attributes["arg_attrs"] = ir.ArrayAttr.get(marks)
        text = copy.function.operation.get_asm(use_local_scope=True)
        copy.function.operation.erase()
        return text

    def free_name(self) -> str:
        names = (f"rocq_matmul_{number}" for number in itertools.count())
        suffixes = "", "_kernels", "_pack"
        return next(n for n in names if not any(n + each in self.symbols for each in suffixes))

    def embed(self, source: str, operands: str) -> _Callee:
        program, name = compile(source, **self.options), self.free_name()
        if "checks" in program.plan:
            raise ValueError("its data would have to be checked")
        self.result.programs.append(program)
        # An op does not keep its module alive.
        embedded = ir.Module.parse(dispatch.embed(program, name))
        for op in list(embedded.body):
            self.result.module.body.append(op)
            self.symbols.insert(op)
        packer = None
        remarks = [each for each in program.report["remarks"] if "rocq.weight" not in each]
        if len(remarks) < len(program.report["remarks"]):
            remarks.append("its weights are packed in every call; make them immutable globals")
        if program.plan["preparations"]:
            packing = _describe_packing(source, program, **self.options)
            packer = self.packers.setdefault(packing, f"{name}_pack")
            remarks.append("its weights are packed once, when the module is loaded")
        return _Callee(name, program, packer, [f"rocq multiplies {operands}", *remarks])

    def call(self, callee: _Callee, copy: Outline) -> None:
        plan, last = callee.program.plan, copy.ops[-1]
        with ir.InsertionPoint(last):
            values = [_as_taken(*each) for each in zip(copy.inputs, plan["arguments"], strict=True)]
            if callee.packer:
                weights = [values[index] for index in dispatch.list_weights(plan)]
                values += self.constants.load_packed(callee.packer, weights)
            type = self.symbols[callee.name].attributes["function_type"].value.results[0]
            result = util.CallOp([type], callee.name, values).result
            if type != last.result.type:
                result = tensor.cast(last.result.type, result)
        last.result.replace_all_uses_with(result)
        for op in reversed(copy.ops):
            if not any(list(each.uses) for each in op.results):
                op.erase()

    def replace(self, contraction: ir.Operation) -> list[str]:
        """Gives the remarks. Products whose copies are equal share their kernels."""
        rounding = self.options["round_activations"] or '""'
        pipeline = f"convert-linalg-to-rocq{{quantized-only round-activations={rounding}}}"
        for is_wide in True, False:
            copy = outline(contraction, is_wide)
            source = self.spell(copy)
            if all(_is_fixed(self.constants, value) for value in copy.inputs[: copy.factors]):
                return ["the contraction is not imported: it is of constants, which IREE folds"]
            try:
                if source not in self.callees:
                    imported, diagnostics = _run_passes(source, pipeline)
                    types = re.search(r'"rocq\.matmul".* : \((.*?>), ([!t].*>)\) ->', imported)
                    if not types:
                        return [diagnostic.message for diagnostic in diagnostics]
                    self.callees[source] = self.embed(source, f"{types[1]} by {types[2]}")
            except ValueError as error:
                cause = (
                    next(d.message for d in error.diagnostics if d.severity == "error")
                    if isinstance(error, CompileError)
                    else error
                )
                continue
            self.call(self.callees[source], copy)
            return self.callees[source].remarks
        return [
            f"the contraction is not imported: {cause}; compute its operands in ops of their own"
        ]

    def rewrite(self, contraction: ir.Operation) -> None:
        place = re.search(r'"([^"]*)":(\d+):(\d+)', str(contraction.location))
        file, *numbers = place.groups() if place else ["-"]
        where = ":".join([self.file if file == "-" else file, *numbers])
        self.result.remarks.extend(f"{where}: {remark}" for remark in self.replace(contraction))


def rewrite(
    source: str | bytes,
    target: str,
    *,
    round_activations: str | None = None,
    file: str = "<source>",
) -> Rewritten:
    """Makes dispatches of rocq's kernels, for `target`, of the quantized products in a module.

    `source` is MLIR text or bytecode that `iree-compile` takes, and the remarks call it `file`.
    With `round_activations`, "bf16" or "f16", f32 activations are rounded to that type.
    """
    if round_activations not in (None, "bf16", "f16"):
        raise ValueError(f"activations are rounded to bf16 or f16, not to {round_activations!r}")
    # A wrong target is an error even where there is nothing to compile.
    _run_passes(_empty_module(target), "")
    with ir.Context() as context, ir.Location.unknown():
        module = inputs.read(source)
        context.allow_unregistered_dialects = True
        rewriter = _Rewriter(module, file, target=target, round_activations=round_activations)
        for contraction in list(_find_contractions(module.operation)):
            rewriter.rewrite(contraction)
        PassManager.parse("builtin.module(symbol-dce,cse)").run(module.operation)
    return rewriter.result
