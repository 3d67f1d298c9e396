"""rocq-run: calls a compiled program on arrays in files."""

import argparse
import contextlib
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import ml_dtypes
import numpy as np

from . import _operands
from ._arrays import BFLOAT16
from ._files import replacing
from ._operands import TensorType
from .checkpoint import load, save
from .program import Emulation, Program

_NAMED_TENSOR = re.compile(r"(?P<path>.*?\.(?:safetensors|gguf)):(?P<name>.*)", re.I | re.S)
_STOPS = (signal.SIGINT, signal.SIGTERM)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(1, f"{self.format_usage()}{self.prog}: error: {message}\n")


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog="rocq-run",
        description="Calls a program that rocq-compile made, on a GPU or on the emulator.",
        allow_abbrev=False,
    )
    parser.add_argument("hsaco", type=Path)
    files: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "FILE"}
    parser.add_argument(
        "--input",
        help="the arguments, in order: FILE.npy, FILE.safetensors:NAME or FILE.gguf:NAME",
        **files,
    )
    parser.add_argument(
        "--output",
        help="the results, in order: FILE.npy, or FILE.safetensors:NAME for a quantized one",
        **files,
    )
    parser.add_argument("--device", default="auto", help="auto (the default), emulator or hip:N")
    parser.add_argument(
        "--stats", action="store_true", help="print the emulator's counters, or a GPU's time"
    )
    emulator = parser.add_argument_group("on the emulator")
    emulator.add_argument(
        "--seed", type=int, help="run the launches in a random order that the plan allows"
    )
    emulator.add_argument(
        "--no-checks", action="store_true", help="do not look for races and missing waits"
    )
    emulator.add_argument(
        "--step-limit", type=int, metavar="N", help="the instructions that one wave may execute"
    )
    return parser.parse_args(argv)


@contextlib.contextmanager
def _about(file: object) -> Iterator[None]:
    """Names the file in a failure."""
    try:
        yield
    except KeyError as error:
        raise ValueError(error.args[0]) from error
    except (OSError, ValueError, TypeError, MemoryError) as error:
        cause = getattr(error, "strerror", None) or str(error) or "out of memory"
        named = str(file).rsplit(":", 1)[0] in cause
        raise ValueError(cause if named else f"{file}: {cause}") from error


def _is_float(dtype: np.dtype) -> bool:
    try:
        return dtype.kind != "c" and bool(ml_dtypes.finfo(dtype.newbyteorder("=")))
    except ValueError:
        return False


def _round(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Rounds once, to nearest even."""
    with np.errstate(all="ignore"):
        if array.itemsize > 4 and dtype.itemsize < 4:
            # The cast goes through f32. Rounding to odd there keeps it from rounding twice.
            single = array.astype(np.float32)
            towards = np.where(array > single, np.float32(np.inf), np.float32(-np.inf))
            is_even = single.view(np.uint32) % 2 == 0
            array = np.where((array != single) & is_even, np.nextafter(single, towards), single)
        return array.astype(dtype, copy=False)


def _read_npy(path: str) -> np.ndarray:
    with open(path, "rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except OSError:
            raise
        except Exception as error:  # NumPy lets through whatever parsing the header raises.
            raise ValueError(f"not a readable .npy file: {error}") from error


def _read_input(source: str, type: TensorType, name: str) -> Any:
    if named := _NAMED_TENSOR.fullmatch(source):
        value = load(Path(named["path"]))[named["name"]]
    elif _NAMED_TENSOR.fullmatch(f"{source}:"):
        raise ValueError(f"name a tensor of the file, as in {Path(source).name}:NAME")
    elif "format" in type:
        raise ValueError(
            f"{name} is quantized ({type['format']}), "
            "so it comes from FILE.safetensors:NAME or FILE.gguf:NAME"
        )
    else:
        value = _read_npy(source)
    if isinstance(value, np.ndarray) and "dtype" in type:
        dtype = _operands.DTYPES[type["dtype"]]
        # np.save forgets the type of a bfloat16 array.
        if dtype == BFLOAT16 and value.dtype == np.dtype("V2"):
            value = value.view(BFLOAT16)
        if _is_float(value.dtype) and _is_float(dtype):
            value = _round(value, dtype)
        elif _is_float(value.dtype):
            raise ValueError(f"{name} takes integers ({type['dtype']}), not {value.dtype}")
    _operands.take(value, type, name, 0)
    return value


class _Output:
    """A file that appears whole, once `drafts` closes without a failure, or not at all."""

    def __init__(self, path: str, drafts: contextlib.ExitStack) -> None:
        self.path = Path(path)
        self.results: dict[str | None, int] = {}
        if self.path.is_dir():
            raise ValueError("this is a folder")
        is_special = self.path.exists() and not self.path.is_file()
        self._draft = self.path if is_special else drafts.enter_context(replacing(self.path))

    def write(self, results: Sequence[Any]) -> None:
        if any(isinstance(results[i], list) for i in self.results.values()):
            raise ValueError("the ranks' results differ in shape or factor, and do not stack")
        if None not in self.results:
            save(self._draft, {name: results[i] for name, i in self.results.items() if name})
            return
        array = results[self.results[None]]
        if _is_float(array.dtype) and array.dtype.type not in (np.float16, np.float64):
            array = array.astype(np.float32, copy=False)
        with open(self._draft, "wb") as file:
            # Unlike np.save, this names the cause when the disk is full.
            header = np.lib.format.header_data_from_array_1_0(array)
            np.lib.format.write_array_header_1_0(file, header)
            file.write(array.reshape(-1).data)


def _open_outputs(
    targets: Sequence[str], types: Sequence[TensorType], drafts: contextlib.ExitStack
) -> list[_Output]:
    outputs: dict[Path, _Output] = {}
    for i, (target, type) in enumerate(zip(targets, types, strict=True)):
        with _about(target):
            named = _NAMED_TENSOR.fullmatch(target)
            path, name = (named["path"], named["name"]) if named else (target, None)
            is_checkpoint = path.lower().endswith((".safetensors", ".gguf"))
            if ("format" in type or is_checkpoint) and (not name or path.lower().endswith("gguf")):
                choice = (
                    "is quantized, so it goes to" if "format" in type else "goes to FILE.npy or"
                )
                raise ValueError(f"result {i} {choice} FILE.safetensors:NAME")
            key = Path(path).resolve()
            if key not in outputs:
                outputs[key] = _Output(path, drafts)
            if name in outputs[key].results:
                raise ValueError("two results would go to the same place")
            outputs[key].results[name] = i
    return list(outputs.values())


def _check_count(given: Sequence[str], types: Sequence[TensorType], role: str, flag: str) -> None:
    if len(given) != len(types):
        raise ValueError(
            f"the program has {len(types)} {role}{'s' * (len(types) != 1)}, "
            f"but {flag} names {len(given)}"
        )


def _print_counters(emulation: Emulation) -> None:
    for role, launches in ("preparation", emulation.preparations), ("launch", emulation.launches):
        for launch in launches:
            print(f"\n{role} {launch.kernel}, grid {'x'.join(map(str, launch.grid))}")
            print(str(launch.counters).rstrip())
    for rank, counters in enumerate(emulation.ranks):
        print(f"\nrank {rank}, all launches\n{str(counters).rstrip()}")


def _run(options: argparse.Namespace) -> None:
    with _about(options.hsaco):
        program = Program(options.hsaco.read_bytes(), device=options.device)
    plan = program.plan
    _check_count(options.input, plan["arguments"], "argument", "--input")
    _check_count(options.output, plan["results"], "result", "--output")
    arguments = []
    for i, (source, type) in enumerate(zip(options.input, plan["arguments"], strict=True)):
        with _about(source):
            arguments.append(_read_input(source, type, f"argument {i}"))

    with contextlib.ExitStack() as drafts:
        outputs = _open_outputs(options.output, plan["results"], drafts)
        print(f"device: {program.device}", flush=True)
        if program.device == "emulator":
            emulation = program.emulate(
                *arguments,
                seed=options.seed,
                checks=not options.no_checks,
                step_limit=options.step_limit,
            )
            results = emulation.outputs
            if options.stats:
                _print_counters(emulation)
        else:
            returned = program(*arguments)
            results = returned if isinstance(returned, tuple) else (returned,)
            if options.stats and program.ranks == 1:
                print(f"{program.time(*arguments):.1f} microseconds a call")
        for output in outputs:
            with _about(output.path):
                output.write(results)


def main(argv: Sequence[str] | None = None) -> int:
    options = _parse(argv)
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in _STOPS}
    try:
        _run(options)
    except (ValueError, TypeError, RuntimeError, OSError, MemoryError) as error:
        print(f"rocq-run: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("rocq-run: interrupted", file=sys.stderr)
        return 1
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return 0
