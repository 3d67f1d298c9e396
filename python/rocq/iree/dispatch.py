"""A rocq program as an executable of IREE, and functions that dispatch its launches."""

import base64
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from iree.compiler import ir

from ..program import Program

Size = int | str | list[Any]

_OPERATORS = {
    "add": "addi",
    "mul": "muli",
    "floordiv": "floordivsi",
    "ceildiv": "ceildivsi",
    "max": "maxsi",
}
_RELATIONS = {"equal": "eq", "at_most": "sle", "at_least": "sge", "multiple_of": "eq"}


class _Tensor(NamedTuple):
    value: str
    type: str
    dynamic_sizes: Sequence[str]

    @property
    def sizes(self) -> str:
        return f"{{{', '.join(self.dynamic_sizes)}}}" if self.dynamic_sizes else ""


def spell(part: dict[str, Any]) -> str:
    sizes = (str(size) if isinstance(size, int) else "?" for size in part["shape"])
    return f"tensor<{'x'.join([*sizes, part['dtype']])}>"


def _list_prepared(plan: dict[str, Any]) -> list[int]:
    """The buffers that the preparations write, in the order in which they do."""
    pointers = (each for launch in plan["preparations"] for each in _split(launch)[0])
    return list(dict.fromkeys(each["buffer"] for each in pointers if each["access"] == "write"))


def list_weights(plan: dict[str, Any]) -> list[int]:
    """The arguments that the preparations read, likewise."""
    pointers = (each for launch in plan["preparations"] for each in _split(launch)[0])
    buffers = (plan["buffers"][each["buffer"]] for each in pointers)
    return list(dict.fromkeys(each["index"] for each in buffers if each["kind"] == "argument"))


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
    """Writes a function. Each launch updates its written buffers in place, as tied results."""

    def __init__(self, plan: dict[str, Any], executable: str, arguments: Sequence[int]) -> None:
        self.plan, self.executable = plan, executable
        self.lines: list[str] = []
        self.numbers = itertools.count()
        self.parameters: list[str] = []
        # Each keeps its own sizes: given the plan's, IREE would assume what is to be checked.
        self.shapes = {index: self.take(index) for index in arguments}
        self.symbols: dict[str, str] = {}
        for index, shape in self.shapes.items():
            for size, value in zip(plan["arguments"][index]["shape"], shape, strict=True):
                if isinstance(size, str):
                    self.symbols.setdefault(size, value)
        self.buffers: dict[int, _Tensor] = {}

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

    def take(self, index: int) -> list[str]:
        """Adds an argument of the plan to the function, and gives its sizes."""
        argument, name = self.plan["arguments"][index], f"%argument{index}"
        self.parameters.append(f"{name}: {argument.get('scalar') or spell(argument)}")

        def measure(axis: int, size: Size) -> str:
            if isinstance(size, int):
                return self.size(size)
            if "scalar" in argument:
                return name
            return self.emit(f"tensor.dim {name}, {self.size(axis)} : {spell(argument)}")

        return list(itertools.starmap(measure, enumerate(argument["shape"])))

    def compare(self, relation: str, a: str, b: str) -> str:
        return self.emit(f"arith.cmpi {relation}, {a}, {b} : index")

    def require(self, holds: str, need: str) -> None:
        self.lines.append(
            f"cf.assert {holds}, {ir.StringAttr.get(f'a matmul of rocq needs {need}')}"
        )

    def check_sizes(self) -> None:
        for index, shape in self.shapes.items():
            for axis, size in enumerate(self.plan["arguments"][index]["shape"]):
                if not isinstance(size, int):
                    holds = self.compare("eq", shape[axis], self.size(size))
                    self.require(holds, f"its operand {index} to suit the others on axis {axis}")
        symbols = self.symbols
        for rule in self.plan.get("requirements", []):
            sizes = (self.shapes[each["argument"]][each["axis"]] for each in rule["dimensions"])
            self.symbols = {f"s{number}": size for number, size in enumerate(sizes)}
            size, bound = self.size(rule["size"]), self.size(rule["bound"])
            if rule["relation"] == "multiple_of":
                size, bound = self.combine("mod", size, bound), self.size(0)
            holds = self.compare(_RELATIONS[rule["relation"]], size, bound)
            for each in rule.get("unless_empty", []):
                is_empty = self.compare("eq", self.size(each), self.size(0))
                holds = self.emit(f"arith.ori {holds}, {is_empty} : i1")
            self.require(holds, rule["rule"].partition(" needs ")[2])
        self.symbols = symbols

    def scalar(self, size: Size) -> str:
        value = self.size(size)
        self.require(self.compare("sle", value, self.size(2**31 - 1)), "fewer than 2^31 rows")
        return self.emit(f"arith.index_cast {value} : index to i32")

    def buffer(self, buffer: dict[str, Any]) -> _Tensor:
        kind = buffer["kind"]
        if kind == "constant":
            data = base64.b64decode(buffer["data"])
            type = f"tensor<{len(data)}xi8>"
            return _Tensor(self.emit(f'arith.constant dense<"0x{data.hex()}"> : {type}'), type, [])
        if kind == "argument":
            index = buffer["index"]
            sizes = zip(self.plan["arguments"][index]["shape"], self.shapes[index], strict=True)
            dynamic = [value for size, value in sizes if not isinstance(size, int)]
            return _Tensor(f"%argument{index}", spell(self.plan["arguments"][index]), dynamic)
        if kind == "result":
            part = self.plan["results"][buffer["index"]]
        else:
            part = {"shape": [buffer["bytes"]], "dtype": "i8"}
        dynamic = [self.size(size) for size in part["shape"] if not isinstance(size, int)]
        tensor = _Tensor("", spell(part), dynamic)
        # Two `flow.tensor.empty` of one type would be merged, and a launch may write both.
        make = "flow.tensor.alloca"
        # Splats are merged too, but a launch writes only one: the counters of a split K.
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
        holds = [self.compare("sle", low, high) for low, high in bounds]
        runs = functools.reduce(lambda a, b: self.emit(f"arith.andi {a}, {b} : i1"), holds)
        return [self.emit(f"arith.select {runs}, {n}, {self.size(0)} : index") for n in counts]

    def dispatch(self, launch: dict[str, Any]) -> None:
        pointers, scalars = _split(launch)
        for number in (each["buffer"] for each in pointers):
            if number not in self.buffers:
                self.buffers[number] = self.buffer(self.plan["buffers"][number])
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

    def finish(self, name: str, results: Sequence[int]) -> str:
        values, types, _ = zip(*(self.buffers[each] for each in results), strict=True)
        body = "\n".join([*self.lines, f"util.return {', '.join(values)} : {', '.join(types)}"])
        signature = f"({', '.join(self.parameters)}) -> ({', '.join(types)})"
        return f"util.func private @{name}{signature} {{\n{body}\n}}"


def _write_functions(plan: dict[str, Any], name: str, executable: str) -> Iterator[str]:
    caller = _Caller(plan, executable, range(len(plan["arguments"])))
    if prepared := _list_prepared(plan):
        packer = _Caller(plan, executable, list_weights(plan))
        for launch in plan["preparations"]:
            packer.dispatch(launch)
        yield packer.finish(f"{name}_pack", prepared)
        for number in prepared:
            caller.buffers[number] = packer.buffers[number]._replace(value=f"%prepared{number}")
            caller.parameters.append(f"%prepared{number}: {caller.buffers[number].type}")
    caller.check_sizes()
    for launch in plan["launches"]:
        caller.dispatch(launch)
    yield caller.finish(name, [n for n, x in enumerate(plan["buffers"]) if x["kind"] == "result"])


def embed(program: Program, name: str) -> str:
    """The MLIR of `@name`, which takes the arguments and then the results of any `@name_pack`."""
    launches = [*program.plan["preparations"], *program.plan["launches"]]
    executable = f"{name}_kernels"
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
    {"".join(_write_functions(program.plan, name, executable))}"""
