"""rocq-run: calls a compiled program on arrays in files."""

import argparse
import contextlib
import copy
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import _npy, _operands
from ._arrays import DTYPES
from ._cli import Command, describe
from ._files import (
    is_standard_output,
    read_within,
    replacing_all,
    spare_inputs,
    spare_others,
    spare_tensors,
)
from ._operands import TensorType
from .checkpoint import CheckpointError, load
from .checkpoint._saved import spare_other_tensors, write_tensors
from .profiler import Profile
from .program import Emulation, Program

_NAMED_TENSOR = re.compile(r"(?P<path>.*?\.(?:safetensors|gguf)):(?P<name>.*)", re.I | re.S)
_MAX_HSACO_BYTES = 1 << 30

# The number of the result that goes under each name of a file. A .npy has only the name None.
_Contents = dict[str | None, int]


def _command() -> Command:
    parser = Command(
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
        "--ignore", action="append", default=[], metavar="KIND", help="turn off one kind of finding"
    )
    emulator.add_argument(
        "--step-limit", type=int, metavar="N", help="the instructions that one wave may execute"
    )
    profiler = parser.add_argument_group("the profiler, which each of these turns on")
    profiler.add_argument(
        "--profile",
        action="store_true",
        help="print where each launch's simulated cycles go; with no --output, compute no result",
    )
    profiler.add_argument(
        "--profile-on", metavar="NAME", help="the device, such as mi325x, if not the usual one"
    )
    profiler.add_argument(
        "--disassembly", action="store_true", help="print the cycles of each instruction"
    )
    profiler.add_argument("--trace", type=Path, metavar="FILE", help="write the waves for Perfetto")
    return parser


@contextlib.contextmanager
def _about(file: object) -> Iterator[None]:
    """Names the file in a failure."""
    try:
        yield
    except KeyError as error:
        raise ValueError(error.args[0]) from error
    except CheckpointError:
        raise
    except (OSError, ValueError, TypeError, MemoryError) as error:
        if getattr(error, "filename", None):
            raise
        raise ValueError(f"{file}: {describe(error)}") from error


def _split(source: str) -> tuple[Path, str | None]:
    named = _NAMED_TENSOR.fullmatch(source)
    return (Path(named["path"]), named["name"]) if named else (Path(source), None)


def _is_checkpoint(path: Path) -> bool:
    return path.name.lower().endswith((".safetensors", ".gguf"))


def _read_input(source: str, type: TensorType, name: str, is_written: bool) -> Any:
    """What a call writes is a copy, as a checkpoint's tensors are mapped from its file."""
    path, tensor = _split(source)
    if tensor is not None:
        value = load(path)[tensor]
    elif _is_checkpoint(path):
        raise ValueError(f"name a tensor of the file, as in {path.name}:NAME")
    elif "format" in type:
        raise ValueError(
            f"{name} is quantized ({type['format']}), "
            "so it comes from FILE.safetensors:NAME or FILE.gguf:NAME"
        )
    else:
        with path.open("rb") as file:
            value = _npy.read(file)
    if "scalar" in type:
        return value
    if isinstance(value, np.ndarray) and "dtype" in type:
        value = _npy.round_to(value, DTYPES[type["dtype"]], name)
    operand = _operands.take(value, type, name, 0)
    if "format" in type:
        return copy.deepcopy(value) if is_written else value
    array = operand.parts[0]
    assert isinstance(array, np.ndarray)
    return operand.without_gaps(array.copy() if is_written else array)


def _place_results(targets: Sequence[str], types: Sequence[TensorType]) -> dict[Path, _Contents]:
    files: dict[Path, _Contents] = {}
    spellings: dict[str, Path] = {}
    for i, (target, type) in enumerate(zip(targets, types, strict=True)):
        path, name = _split(target)
        is_safetensors = name and path.name.lower().endswith(".safetensors")
        if ("format" in type or _is_checkpoint(path)) and not is_safetensors:
            choice = "is quantized, so it goes to" if "format" in type else "goes to FILE.npy or"
            raise ValueError(f"{target}: result {i} {choice} FILE.safetensors:NAME")
        contents = files.setdefault(spellings.setdefault(os.path.realpath(path), path), {})
        if contents and (name in contents or None in (name, *contents)):
            raise ValueError(f"{target}: two results would go to the same place")
        contents[name] = i
    return files


def _check_losses(path: Path, contents: _Contents, inputs: Sequence[Path]) -> None:
    """An output replaces its whole file, so that must be no more than an earlier result."""
    spare_inputs(path, inputs)
    if None in contents:
        spare_others(path, ".npy")
    else:
        spare_other_tensors(path, [name for name in contents if name])


def _write(path: Path, results: dict[str | None, Any]) -> None:
    if any(isinstance(result, list) for result in results.values()):
        raise ValueError("the ranks' results differ in shape or factor, and do not stack")
    if None in results:
        with path.open("wb") as file:
            _npy.write(file, results[None])
    else:
        write_tensors(path, {name: result for name, result in results.items() if name})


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


def _check_trace(trace: Path, outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    if os.path.realpath(trace) in map(os.path.realpath, outputs):
        raise ValueError(f"{trace}: a result and the trace would go to the same place")
    spare_inputs(trace, inputs)
    spare_tensors(trace)


def _call(
    program: Program, arguments: Sequence[Any], options: argparse.Namespace
) -> tuple[Sequence[Any], Profile | None]:
    """The results, if they are wanted, and the profile, if that is."""
    profile = None
    if options.profile and (options.only_profiles or program.device != "emulator"):
        profile = program.profile(
            *arguments, device=options.profile_on, step_limit=options.step_limit
        )
    if options.only_profiles:
        return (), profile
    print(f"device: {program.device}", flush=True)
    if program.device == "emulator":
        emulation = program.emulate(
            *arguments,
            seed=options.seed,
            checks=not options.no_checks,
            ignore=options.ignore,
            step_limit=options.step_limit,
            timing=options.profile if options.profile_on is None else options.profile_on,
        )
        if options.stats:
            _print_counters(emulation)
        return emulation.outputs, emulation.profile if options.profile else None
    returned = program(*arguments)
    if options.stats and program.ranks == 1:
        print(f"{program.time(*arguments):.1f} microseconds a call")
    return returned if isinstance(returned, tuple) else (returned,), profile


def _run(options: argparse.Namespace) -> None:
    with _about(options.hsaco):
        program = Program(read_within(options.hsaco, _MAX_HSACO_BYTES), device=options.device)
    plan = program.plan
    _check_count(options.input, plan["arguments"], "argument", "--input")
    options.profile |= options.disassembly or (options.profile_on, options.trace) != (None, None)
    options.only_profiles = options.profile and not options.output and not options.stats
    wanted = [] if options.profile and not options.output else plan["results"]
    _check_count(options.output, wanted, "result", "--output")
    arguments = []
    for i, (source, type) in enumerate(zip(options.input, plan["arguments"], strict=True)):
        with _about(source):
            is_written = any(result.get("tied") == i for result in plan["results"])
            arguments.append(_read_input(source, type, f"argument {i}", is_written))
    files = _place_results(options.output, wanted)
    inputs = [options.hsaco, *(path for path, _ in map(_split, options.input))]
    for path, contents in files.items():
        _check_losses(path, contents, inputs)
    paths = list(files)
    if options.trace:
        _check_trace(options.trace, paths, inputs)
        paths.append(options.trace)

    messages = sys.stderr if any(map(is_standard_output, paths)) else sys.stdout
    with replacing_all(paths) as drafts, contextlib.redirect_stdout(messages):
        results, profile = _call(program, arguments, options)
        if profile:
            print(profile.describe(options.disassembly))
            if options.trace:
                with _about(options.trace):
                    drafts[-1].write_text(profile.chrome_trace(), encoding="utf-8")
        print(end="", flush=True)
        for draft, (path, contents) in zip(drafts, files.items(), strict=False):
            with _about(path):
                _write(draft, {name: results[i] for name, i in contents.items()})


def main(argv: Sequence[str] | None = None) -> int:
    return _command().run(_run, argv)
