"""The tensors of a module that never change, and globals for what is packed of them.

IREE would hoist the packing by itself, but once for each use. And for weights that lie in the
module it would try to run rocq's kernels on the CPU, as it compiles.
"""

import itertools
import re
from collections.abc import Hashable, Sequence

from iree.compiler import ir
from iree.compiler.dialects import util

from .outline import captured, copy_with, is_plain, maker

_SOURCES = ("arith.constant", "flow.tensor.constant")
_VIEWS = re.compile(r".*\.bitcast|flow\.tensor\.reshape|tensor\.(extract|from_elements)")
_MAX_DEPTH = 64


class Constants:
    def __init__(self, module: ir.Module, symbols: ir.SymbolTable) -> None:
        self._module, self._symbols = module, symbols
        self._globals: dict[Hashable, list[str]] = {}

    def identify(self, value: ir.Value, depth: int = _MAX_DEPTH) -> Hashable:
        """Equal for values that are computed alike from constants, and None for any other."""
        op = maker(value)
        if op is None or depth == 0:
            return None
        if op.name == "util.global.load":
            name = op.attributes["global"].value
            return None if "is_mutable" in self._symbols[name].attributes else name
        if op.name in _SOURCES:
            return op.attributes["value"], value.type
        if not (is_plain(op) or _VIEWS.fullmatch(op.name)):
            return None
        operands = []
        for each in captured(op):
            if (identity := self.identify(each, depth - 1)) is None:
                return None
            operands.append(identity)
        # The names of values differ from function to function.
        names: dict[str, str] = {}
        text = op.get_asm(use_local_scope=True)
        text = re.sub(r"%[\w.]+", lambda name: names.setdefault(name[0], str(len(names))), text)
        return text, ir.OpResult(value).result_number, *operands

    def _define(self, packer: str, weights: Sequence[ir.Value]) -> list[str]:
        types = self._symbols[packer].attributes["function_type"].value.results
        free = (
            name for n in itertools.count() if (name := f"rocq_packed_{n}") not in self._symbols
        )
        names = list(itertools.islice(free, len(types)))
        text = "".join(
            f"util.global private @{n} : {t}\n" for n, t in zip(names, types, strict=True)
        )
        holder = ir.Module.parse(text + "util.initializer { util.return }")
        *variables, initializer = holder.body
        for op in variables:
            # IREE's conversions must meet a global before its uses.
            op.move_before(self._module.body.operations[0])
            self._symbols.insert(op)
        self._module.body.append(initializer)

        copies: dict[ir.Value, ir.Value] = {}

        def copy(value: ir.Value) -> ir.Value:
            if value not in copies:
                clone = copy_with(value.owner.operation, copy)
                ir.InsertionPoint.current.insert(clone)
                copies.update(zip(value.owner.results, clone.results, strict=True))
            return copies[value]

        with ir.InsertionPoint.at_block_begin(initializer.regions[0].blocks[0]):
            hidden = [util.optimization_barrier([each.type], [copy(each)]) for each in weights]
            packed = util.CallOp(types, packer, hidden).results
            for name, value in zip(names, packed, strict=True):
                util.GlobalStoreOp(value, name)
        return names

    def load_packed(self, packer: str, weights: Sequence[ir.Value]) -> list[ir.Value]:
        """The results of a function of constants, which an initializer calls once."""
        key = packer, *map(self.identify, weights)
        if key not in self._globals:
            self._globals[key] = self._define(packer, weights)
        return [
            util.GlobalLoadOp(self._symbols[name].attributes["type"].value, name).result
            for name in self._globals[key]
        ]
