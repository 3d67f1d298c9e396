"""Plays IREE's runtime: follows iree-compile's host code, and emulates its dispatches.

Nothing here knows rocq's plan. Objects, workgroup sizes and counts, constants and bindings are all
what IREE compiled.
"""

import math
import operator
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from iree.compiler import ir

from rocq import emulator

ARITHMETIC = {
    "arith.addi": operator.add,
    "arith.andi": operator.and_,
    "arith.ceildivsi": lambda a, b: -(-a // b),
    "arith.ceildivui": lambda a, b: -(-a // b),
    "arith.divsi": lambda a, b: int(a / b),
    "arith.divui": operator.floordiv,
    "arith.extui": int,
    "arith.floordivsi": operator.floordiv,
    "arith.index_cast": int,
    "arith.index_castui": int,
    "arith.maxsi": max,
    "arith.maxui": max,
    "arith.minsi": min,
    "arith.minui": min,
    "arith.muli": operator.mul,
    "arith.ori": operator.or_,
    "arith.select": lambda condition, a, b: a if condition else b,
    "arith.shrui": operator.rshift,
    "arith.subi": operator.sub,
    "arith.trunci": lambda a: a & 0xFFFFFFFF,
    "util.align": lambda size, unit: -(-size // unit) * unit,
}
_FINDING_DEVICES = {"hal.device.query", "hal.devices.count", "hal.executable.create"}
COMPARISONS = [operator.eq, operator.ne, *[operator.lt, operator.le, operator.gt, operator.ge] * 2]


def compile(source, chip, *flags):
    program = Path(sys.executable).with_name("iree-compile")
    command = [program, "-", "--iree-hal-target-device=hip", f"--iree-rocm-target={chip}", *flags]
    done = subprocess.run(command, input=source, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[:4000]
    return done.stdout


def _walk(op):
    yield op
    for region in op.regions:
        for block in region:
            for inner in block:
                yield from _walk(inner.operation)


def _find(module, name):
    return [op for op in _walk(module.operation) if op.name == name]


def _object(binary):
    """The code object inside one of IREE's executable flatbuffers, with whatever follows it."""
    data = bytes(np.array(binary.attributes["data"]))
    return data[data.index(b"\x7fELF") :]


class Module:
    """Each stage of the compile starts from the one before."""

    def __init__(self, source, chip):
        direct = ["--iree-hal-memoization=false", "--iree-hal-indirect-command-buffers=false"]
        targets = compile(source, chip, "--compile-to=executable-targets")
        hal = compile(
            targets, chip, "--compile-from=executable-targets", "--compile-to=hal", *direct
        )
        self.vmfb = lambda: compile(hal, chip, "--compile-from=hal")
        with ir.Context():
            # An op does not keep its module alive.
            module = ir.Module.parse(targets)
            exports = [op.attributes for op in _find(module, "hal.executable.export")]
            self.blocks = {
                e["sym_name"].value: [n.value for n in e["workgroup_size"]] for e in exports
            }
        # A second resource of a name in one context would be renamed.
        self.hal = ir.Module.parse(hal, ir.Context())
        binaries = _find(self.hal, "hal.executable.binary")
        self.objects = {op.parent.attributes["sym_name"].value: _object(op) for op in binaries}
        self.resources = dict(re.findall(r'^ +(\S+): "0x\w{8}(\w*)"', hal.decode(), re.MULTILINE))
        self.functions = {f.attributes["sym_name"].value: f for f in _find(self.hal, "util.func")}
        self.globals, self.kernels = {}, []
        for initializer in _find(self.hal, "util.initializer"):
            if not _FINDING_DEVICES & {op.name for op in _walk(initializer)}:
                self.call(initializer, [])
        # Those that ran as the module was loaded.
        self.first_kernels = self.kernels

    def run(self, *arguments, entry=None):
        """The f32 result of a public function, and the kernels that ran."""
        stubs = (f for f in self.functions.values() if "iree.abi.stub" in f.attributes)
        (function,), self.kernels = [self.functions[entry]] if entry else stubs, []
        return self.call(function, arguments), self.kernels

    def call(self, function, arguments):
        block, values = function.regions[0].blocks[0], {}
        while True:
            values.update(zip(block.arguments, arguments, strict=True))
            for op in block:
                operands = [values.get(operand) for operand in op.operands]
                result = self.execute(op.operation, operands)
                values.update((value, result) for value in op.results)
            if not op.successors:
                return result
            # Its one branch asks whether constants could be mapped, and they can.
            block = op.successors[0]
            arguments = operands[op.name == "cf.cond_br" :][: len(block.arguments)]

    def read_constant(self, composite):
        parts = []
        for text in re.findall(r"dense.*? : (?:tensor|vector)<[^>]*>", str(composite)):
            if name := re.match(r"dense_resource<(.*?)>", text):
                parts.append(bytes.fromhex(self.resources[name[1]]))
            else:
                parts.append(np.array(ir.Attribute.parse(text, self.hal.context)).tobytes())
        return np.frombuffer(b"".join(parts), np.uint8).copy()

    def execute(self, op, operands):
        if op.name.startswith("arith.") or op.name in ARITHMETIC:
            if op.name == "arith.constant":
                return int(op.attributes["value"].value)
            if op.name == "arith.cmpi":
                return COMPARISONS[op.attributes["predicate"].value](*operands)
            return ARITHMETIC[op.name](*operands)
        match op.name:
            case "util.global.load":
                return self.globals.get(op.attributes["global"].value)
            case "util.global.store":
                self.globals[op.attributes["global"].value] = operands[0]
            case "util.call":
                return self.call(self.functions[op.attributes["callee"].value], operands)
            case "util.buffer.constant":
                return self.read_constant(op.attributes["value"])
            case "hal.allocator.import":
                return next(each for each in operands if isinstance(each, np.ndarray))
            case "hal.buffer.subspan":
                return operands[0][operands[1] :][: operands[2]]
            case "util.optimization_barrier" | "util.assume.int" | "util.return" if operands:
                return operands[0]
            case "hal.buffer_view.dim":
                return operands[0].shape[op.attributes["index"].value]
            case "hal.buffer_view.buffer":
                return np.ascontiguousarray(operands[0]).reshape(-1).view(np.uint8)
            case "hal.device.queue.alloca":
                return np.full(operands[-1], 0xFF, np.uint8)
            case "hal.command_buffer.fill_buffer":
                _, buffer, offset, length, pattern = operands
                buffer[offset : offset + length].view(f"i{op.operands[-1].type.width // 8}").fill(
                    pattern
                )
            case "hal.command_buffer.copy_buffer":
                _, source, start, target, offset, length = operands
                target[offset : offset + length] = source[start : start + length]
            case "hal.executable.lookup.function":
                return op.attributes["entry_point"].value
            case "hal.command_buffer.dispatch":
                self.dispatch(op, operands)
            case "hal.buffer_view.create":
                buffer, offset, _, _, _, *shape = operands
                return buffer[offset:][: 4 * math.prod(shape)].view(np.float32).reshape(shape)
            case "cf.assert" if not operands[0]:
                raise ValueError(op.attributes["msg"].value)
        return None

    def dispatch(self, op, operands):
        _, _, (executable, _, kernel), x, y, z, *rest = operands
        bindings = list(op.attributes["operandSegmentSizes"])[-1]
        count = len(rest) - 3 * bindings
        buffers, offsets, lengths = (rest[count + n * bindings :][:bindings] for n in range(3))
        pointers = [b[o : o + n] for b, o, n in zip(buffers, offsets, lengths, strict=True)]
        if (x, y, z) != (0, 0, 0):
            arguments = [*pointers, *map(np.uint32, rest[:count])]
            emulator.launch(
                self.objects[executable], kernel, (x, y, z), self.blocks[kernel], arguments
            )
            self.kernels.append(kernel)
