"""A rocq program as an executable of IREE, and a function that dispatches its launches."""

import base64
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..program import Program

Size = int | str | list[Any]

_OPERATORS = {
    "add": "addi",
    "mul": "muli",
    "floordiv": "floordivsi",
    "ceildiv": "ceildivsi",
    "max": "maxsi",
}


class _Tensor(NamedTuple):
    value: str
    type: str
    dynamic_sizes: Sequence[str]

    @property
    def sizes(self) -> str:
        return f"{{{', '.join(self.dynamic_sizes)}}}" if self.dynamic_sizes else ""


def _spell(part: dict[str, Any]) -> str:
    sizes = (str(size) if isinstance(size, int) else "?" for size in part["shape"])
    return f"tensor<{'x'.join([*sizes, part['dtype']])}>"


def _parts(tensor: dict[str, Any]) -> list[dict[str, Any]]:
    return tensor.get("parts", [tensor])


def _split(launch: dict[str, Any]) -> tuple[list[dict[str, Any]], list[Size]]:
    """The pointers of a launch, and its i32 values."""
    arguments = launch["arguments"]
    return [a for a in arguments if "buffer" in a], [a["i32"] for a in arguments if "i32" in a]


def _export(ordinal: int, launch: dict[str, Any]) -> str:
    """The host computes the grid, and passes it as the workload."""
    pointers, scalars = _split(launch)
    bindings = ", ".join(
        f"#hal.pipeline.binding<storage_buffer{', ReadOnly' * (pointer['access'] == 'read')}>"
        for pointer in pointers
    )
    return f"""
      "hal.executable.export"() <{{
        sym_name = "{launch["kernel"]}", ordinal = {ordinal} : index,
        layout = #hal.pipeline.layout<constants = {len(scalars)}, bindings = [{bindings}]>,
        workgroup_size = [{", ".join(f"{size} : index" for size in launch["block"])}]}}> ({{
      ^bb0(%device: !hal.device, %x: index, %y: index, %z: index):
        hal.return %x, %y, %z : index, index, index
      }}, {{}}) : () -> ()"""


class _Caller:
    """Writes the function. Each launch updates its written buffers in place, as tied results."""

    def __init__(self, plan: dict[str, Any], executable: str) -> None:
        self.plan, self.executable = plan, executable
        self.lines: list[str] = []
        self.numbers = itertools.count()
        self.symbols: dict[str, str] = {}
        for index, argument in enumerate(plan["arguments"]):
            for axis, size in enumerate(argument["shape"]):
                if isinstance(size, str) and size not in self.symbols:
                    data = f"%argument{index}.0, {self.size(axis)} : {_spell(_parts(argument)[0])}"
                    self.symbols[size] = self.emit(f"tensor.dim {data}")
        self.buffers = [self.buffer(buffer) for buffer in plan["buffers"]]

    def emit(self, text: str, results: int = 1) -> str:
        name = f"%{next(self.numbers)}"
        self.lines.append(f"{name}:{results} = {text}")
        return name

    def combine(self, operator: str, a: str, b: str) -> str:
        if operator == "mod":
            whole = self.combine("mul", self.combine("floordiv", a, b), b)
            return self.emit(f"arith.subi {a}, {whole} : index")
        return self.emit(f"arith.{_OPERATORS[operator]} {a}, {b} : index")

    def size(self, size: Size) -> str:
        if isinstance(size, int):
            return self.emit(f"arith.constant {size} : index")
        if isinstance(size, str):
            return self.symbols[size]
        return functools.reduce(functools.partial(self.combine, size[0]), map(self.size, size[1:]))

    def require(self, relation: str, a: str, b: str, message: str) -> None:
        """A matmul's only requirements are that sizes agree and fit, and it has no checks."""
        holds = self.emit(f"arith.cmpi {relation}, {a}, {b} : index")
        self.lines.append(f'cf.assert {holds}, "a matmul of rocq needs {message}"')

    def argument(self, index: int, number: int) -> _Tensor:
        """It keeps its own sizes: given the plan's, IREE would assume what is to be checked."""
        part = _parts(self.plan["arguments"][index])[number]
        name = f"the {part.get('name', 'data')} of its {('left', 'right')[index]} operand"
        value, sizes = f"%argument{index}.{number}", []
        for axis, size in enumerate(part["shape"]):
            if not isinstance(size, int):
                sizes.append(self.emit(f"tensor.dim {value}, {self.size(axis)} : {_spell(part)}"))
                need = f"{name} to suit the others on axis {axis}"
                self.require("eq", sizes[-1], self.size(size), need)
        return _Tensor(value, _spell(part), sizes)

    def scalar(self, size: Size) -> str:
        value = self.size(size)
        self.require("sle", value, self.size(2**31 - 1), "fewer than 2^31 rows")
        return self.emit(f"arith.index_cast {value} : index to i32")

    def buffer(self, buffer: dict[str, Any]) -> _Tensor:
        kind = buffer["kind"]
        if kind == "constant":
            data = base64.b64decode(buffer["data"])
            type = f"tensor<{len(data)}xi8>"
            return _Tensor(self.emit(f'arith.constant dense<"0x{data.hex()}"> : {type}'), type, [])
        if kind == "argument":
            return self.argument(buffer["index"], buffer["part"])
        if kind == "result":
            part = _parts(self.plan["results"][buffer["index"]])[buffer["part"]]
        else:
            part = {"shape": [buffer["bytes"]], "dtype": "i8"}
        sizes = [self.size(size) for size in part["shape"] if not isinstance(size, int)]
        tensor = _Tensor("", _spell(part), sizes)
        make = "flow.tensor.empty"
        if buffer.get("zeroed"):
            make = f"flow.tensor.splat {self.emit('arith.constant 0 : i8')}"
        return tensor._replace(value=self.emit(f"{make} : {tensor.type}{tensor.sizes}"))

    def grid(self, launch: dict[str, Any]) -> list[str]:
        """IREE skips a dispatch whose three counts are all zero, and only that."""
        counts = [self.size(count) for count in launch["grid"]]
        bounds = [(self.size(1), count) for count in counts]
        if when := launch.get("when"):
            size = self.size(when["size"])
            # IREE's indices may have 32 bits, as the kernels' sizes do.
            most = min(when["max"], 2**31 - 1)
            bounds += [(self.size(when["min"]), size), (size, self.size(most))]
        holds = [self.emit(f"arith.cmpi sle, {low}, {high} : index") for low, high in bounds]
        runs = functools.reduce(lambda a, b: self.emit(f"arith.andi {a}, {b} : i1"), holds)
        return [self.emit(f"arith.select {runs}, {n}, {self.size(0)} : index") for n in counts]

    def dispatch(self, launch: dict[str, Any]) -> None:
        pointers, scalars = _split(launch)
        tensors = [self.buffers[pointer["buffer"]] for pointer in pointers]
        written = [pointer["buffer"] for pointer in pointers if pointer["access"] == "write"]
        constants = list(map(self.scalar, scalars))
        operands = [*constants, *(tensor.value for tensor in tensors)]
        types = ["i32"] * len(constants) + [tensor.type + tensor.sizes for tensor in tensors]
        tied = [self.buffers[buffer].value + self.buffers[buffer].sizes for buffer in written]
        results = self.emit(
            f'flow.dispatch @{self.executable}::@"{launch["kernel"]}"'
            f"[{', '.join(self.grid(launch))}]({', '.join(operands)})"
            f" : ({', '.join(types)}) -> ({', '.join(tied)})",
            len(written),
        )
        for number, buffer in enumerate(written):
            self.buffers[buffer] = self.buffers[buffer]._replace(value=f"{results}#{number}")

    def finish(self, name: str) -> str:
        parameters = ", ".join(
            f"%argument{index}.{number}: {_spell(part)}"
            for index, argument in enumerate(self.plan["arguments"])
            for number, part in enumerate(_parts(argument))
        )
        buffers = zip(self.plan["buffers"], self.buffers, strict=True)
        (result,) = (tensor for buffer, tensor in buffers if buffer["kind"] == "result")
        body = "\n".join([*self.lines, f"util.return {result.value} : {result.type}"])
        return f"util.func private @{name}({parameters}) -> {result.type} {{\n{body}\n}}"


def embed(program: Program, name: str) -> str:
    """The MLIR of `@name`, a function from the parts of the arguments to the result."""
    launches = [*program.plan["preparations"], *program.plan["launches"]]
    executable = f"{name}_kernels"
    caller = _Caller(program.plan, executable)
    for launch in launches:
        caller.dispatch(launch)
    kernels = {launch["kernel"]: launch for launch in launches}
    return f"""
    "hal.executable.source"() <{{
      sym_name = "{executable}", sym_visibility = "private",
      objects = #hal.executable.objects<{{#hal.executable.target<"rocm", "rocm-hsaco-fb"> = [
        #hal.executable.object<{{
          path = "{name}.hsaco",
          data = dense<"0x{program.hsaco.hex()}"> : vector<{len(program.hsaco)}xi8>}}>]}}>}}> ({{
      {"".join(itertools.starmap(_export, enumerate(kernels.values())))}
      "hal.executable.source_end"() : () -> ()
    }}) : () -> ()
    {caller.finish(name)}"""
