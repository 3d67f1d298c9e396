"""Brings whatever `iree-compile` takes to linalg on tensors."""

import io

from iree.compiler import CompilerToolError, compile_str, ir
from iree.compiler.passmanager import PassManager

from .._rocq.compiler import check_text

_FRONT_ENDS = {"chlo", "stablehlo", "tm_tensor", "torch", "torch_c", "tosa", "vhlo"}
# Then a weight that a helper takes is seen to be a constant, and no size keeps an op alive.
_SIMPLIFYING = "builtin.module(inline,resolve-ranked-shaped-type-result-dims,cse)"


def _has_front_end(module: ir.Module) -> bool:
    dialects = set()

    def note(op: ir.Operation) -> ir.WalkResult:
        dialects.add(op.name.partition(".")[0])
        return ir.WalkResult.ADVANCE

    module.operation.walk(note)
    return not dialects.isdisjoint(_FRONT_ENDS)


def read(source: str | bytes) -> ir.Module:
    check_text(source)
    try:
        module = ir.Module.parse(source)
        if _has_front_end(module):
            bytecode = io.BytesIO()
            module.operation.write_bytecode(bytecode)
            flags = ["--compile-to=input", "--emit-mlir-bytecode"]
            module = ir.Module.parse(compile_str(bytecode.getvalue(), extra_args=flags))
        PassManager.parse(_SIMPLIFYING).run(module.operation)
    except (CompilerToolError, ir.MLIRError) as error:
        raise ValueError(str(error)) from None
    return module
