"""Checks rocq's kernels on an AMD GPU, times them beside Triton's, and writes a report."""

import argparse
import contextlib
import dataclasses
import importlib.metadata
import importlib.util
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import streams
import tables
from gpu_cases import Bench, find_triton_configs
from isolation import Failed, Worker
from tqdm import tqdm

from rocq._devices import open_device
from rocq._files import is_standard_output, replacing


def _table(title: str, names: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    def show(cell: object) -> str:
        return "-" if cell is None else f"{cell:.1f}" if isinstance(cell, float) else str(cell)

    return ["", f"## {title}", tables.header(names), *(tables.row(map(show, row)) for row in rows)]


@dataclasses.dataclass
class Report:
    bench: Bench
    worker: Worker
    path: Path
    checks: int = 0
    passed: int = 0
    failures: list[str] = dataclasses.field(default_factory=list)
    matmuls: list[list[object]] = dataclasses.field(default_factory=list)
    schedules: list[list[object]] = dataclasses.field(default_factory=list)
    running: str | None = None

    def __str__(self) -> str:
        bench = self.bench
        peer = importlib.util.find_spec("triton") and importlib.metadata.version("triton")
        lines = [f"# rocq on {bench.device}, a {bench.chip}, compiled for {bench.target}", ""]
        if self.running:
            lines += [f"**This report is unfinished.** It was written before: {self.running}.", ""]
        lines += [
            f"{self.passed} of {self.checks} checks passed. Triton: {peer or 'not installed'}."
        ]
        if bench.gpus < 2:
            lines += ["The collectives were not run: they need two GPUs of this chip."]
        lines += [f"Times are microseconds a call, from a HIP graph of {bench.repeats} calls."]
        if self.failures:
            lines += ["", "## Failures", "", *(f"- {failure}" for failure in self.failures)]
        columns = ["Matmul", "M, N, K", "rocq", "rocq, modelled", "rocq, TFLOP/s", "Triton"]
        lines += _table("Matmuls", columns, self.matmuls)
        columns = ["Workload", *(f"At most {n}" for n in streams.STREAMS)]
        lines += _table("Streams", columns, self.schedules)
        return "\n".join(lines) + "\n"

    def save(self) -> None:
        with replacing(self.path) as draft:
            draft.write_text(str(self))

    def attempt(self, name: str, work: Callable[[], Any]) -> Any:
        """Notes a failure, and goes on. A case that takes the machine down stays named on disk."""
        self.running = name
        # A pipe would get one report after another.
        if (self.path.is_file() or not self.path.exists()) and not is_standard_output(self.path):
            self.save()
        try:
            return self.worker.run(work)
        except Failed as failure:
            self.failures.append(f"{name}: {failure}")
            return None

    def check(self, only: str) -> None:
        checks = {name: check for name, check in self.bench.checks().items() if only in name}
        self.checks = len(checks)
        for done, (name, check) in enumerate(tqdm(checks.items(), "checking", disable=None), 1):
            self.attempt(name, check)
            self.passed = done - len(self.failures)

    def time_matmuls(self, only: str) -> None:
        timed = [(name, p) for name, p in self.bench.matmuls_to_time() if only in str(p)]
        for name, matmul in tqdm(timed, "timing", disable=None):
            shape = f"{matmul.m}x{matmul.n}x{matmul.k}"
            ours = self.attempt(f"{matmul} {shape}", partial(self.bench.time_rocq, matmul))
            measured, modelled = ours or (None, None)
            rate = measured and matmul.flops / measured / 1e6
            self.matmuls.append([matmul, shape, measured, modelled, rate, None])
            if configs := find_triton_configs(name):
                theirs = partial(self.bench.time_triton, name, configs, matmul)
                self.matmuls[-1][-1] = self.attempt(f"Triton {matmul} {shape}", theirs)

    def time_streams(self, only: str) -> None:
        for name, workload in streams.workloads().items():
            if only in f"streams: {name}":
                times = self.attempt(name, partial(self.bench.time_streams, *workload))
                self.schedules.append([name, *(times or [None] * len(streams.STREAMS))])


def _count_gpus(first: str, chip: str) -> int:
    ordinal, count = int(first.removeprefix("hip:")), 1
    with contextlib.suppress(RuntimeError):
        while open_device(f"hip:{ordinal + count}").chip == chip:
            count += 1
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="hip:N; by default the first that suits")
    parser.add_argument("--target", help="the GPU's model, such as mi300a; by default its chip")
    parser.add_argument("--only", default="", metavar="TEXT", help="run what has this in its name")
    parser.add_argument("--repeats", type=int, default=50)
    parser.add_argument("--timeout", type=float, default=1800, help="seconds for each case")
    parser.add_argument("--output", type=Path, default=Path("rocq-gpu-report.md"))
    options = parser.parse_args()
    try:
        device = open_device(options.device)
        if device.uses_host_memory:
            raise ValueError("this needs an AMD GPU, not the emulator")
        gpus, target = _count_gpus(device.name, device.chip), options.target or device.chip
        bench = Bench(device.name, device.chip, target, options.repeats, gpus)
        with Worker(options.timeout) as worker:
            report = Report(bench, worker, options.output)
            report.check(options.only)
            report.time_matmuls(options.only)
            report.time_streams(options.only)
        if not report.running:
            raise ValueError(f"no case has {options.only!r} in its name")
        report.running = None
        report.save()
    except (OSError, RuntimeError, ValueError) as error:
        raise SystemExit(f"error: {error}") from error
    print(f"{report}\nThe report is in {options.output}.")
    raise SystemExit(1 if report.failures else 0)


if __name__ == "__main__":
    main()
