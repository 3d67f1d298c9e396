"""Compiles MLIR to a program."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from ._files import read_within
from ._rocq import compiler as _compiler
from .program import Program

Source = str | bytes | os.PathLike[str]


@dataclass(frozen=True)
class Diagnostic:
    """A message of the compiler. `line` is 0 where it has no location."""

    severity: str
    message: str
    file: str
    line: int
    column: int
    text: str

    def __str__(self) -> str:
        return self.text.rstrip()


class CompileError(ValueError):
    """A program that was refused. `file`, `line` and `column` locate its first error."""

    def __init__(self, diagnostics: list[Diagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = diagnostics
        first = next(each for each in diagnostics if each.severity == "error")
        self.file, self.line, self.column = first.file, first.line, first.column

    def __str__(self) -> str:
        return "\n".join(str(each) for each in self.diagnostics if each.severity == "error")


class Report(dict[str, Any]):
    """The JSON of `rocq-compile --report=json`, which prints as the text of `--report`."""

    def __init__(self, entries: dict[str, Any], text: str) -> None:
        super().__init__(entries)
        self._text = text

    def __str__(self) -> str:
        return self._text


class Options(TypedDict, total=False):
    """Each means what the flag of `rocq-compile` with its name does."""

    entry: str | None
    device_libs: str | os.PathLike[str] | None
    allow_pruning: bool
    batch_invariant: bool
    join_launches: bool
    round_activations: str | None
    max_streams: int | None
    max_wavefronts: int | None
    occupancy_ceiling: float | None
    stagger: float | None


_DEFAULTS = {
    "entry": "",
    "device_libs": "",
    "allow_pruning": False,
    "batch_invariant": False,
    "join_launches": False,
    "round_activations": "",
    "max_streams": -1,
    "max_wavefronts": -1,
    "occupancy_ceiling": -1,
    "stagger": -1,
}


def _run(source: Source, target: str | None, stage: str, options: Options) -> dict[str, Any]:
    if unknown := sorted(options.keys() - _DEFAULTS.keys()):
        raise TypeError(f"unknown option '{unknown[0]}'; expected one of {', '.join(_DEFAULTS)}")
    settings = _DEFAULTS | {name: value for name, value in options.items() if value is not None}
    settings["device_libs"] = os.fsencode(options.get("device_libs") or "")

    name = b"<source>"
    if isinstance(source, os.PathLike):
        name, source = os.fsencode(source), read_within(Path(source), _compiler.MAX_SOURCE_BYTES)
    elif not isinstance(source, str | bytes):
        raise TypeError(f"the source must be text, bytes or a Path, not {type(source).__name__}")

    return _checked(_compiler.compile(source, name, target or "", stage, **settings))


def _checked(result: dict[str, Any]) -> dict[str, Any]:
    result["diagnostics"] = [Diagnostic(*fields) for fields in result["diagnostics"]]
    if not result["succeeded"]:
        raise CompileError(result["diagnostics"])
    return result


def _empty_module(target: str) -> str:
    return f"module attributes {{rocq.target = {json.dumps(target, ensure_ascii=False)}}} {{}}"


def _run_passes(source: str, pipeline: str) -> tuple[str, list[Diagnostic]]:
    """A module after some of rocq's passes, in generic form, and their remarks."""
    result = _checked(_compiler.run_passes(source, pipeline))
    return result["output"].decode(), result["diagnostics"]


def compile(
    source: Source, target: str | None = None, *, device: str = "auto", **options: Unpack[Options]
) -> Program:
    """Compiles MLIR text, bytecode or a file's `Path` for a chip or a device.

    With no `target`, the module must name its own. `device` is where the program runs. Remarks,
    such as that a route is not the native one, are in the program's `report["remarks"]`.
    """
    result = _run(source, target, "hsaco", options)
    report = Report(json.loads(result["report_json"]), result["report_text"])
    return Program(result["output"], device=device, report=report)


def emit(
    source: Source,
    stage: Literal["rocq", "block", "tile", "gpu", "llvm", "asm"],
    target: str | None = None,
    **options: Unpack[Options],
) -> str:
    """The text of a program at one stage of `compile`."""
    if stage == "hsaco":
        raise ValueError("an HSACO is not text; use rocq.compile(...).hsaco")
    return _run(source, target, stage, options)["output"].decode()
