"""Checks rocq's kernels on an AMD GPU, times them beside Triton's, and writes a report."""

import argparse
import dataclasses
import importlib.metadata
import importlib.util
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import streams
import tables
from hip_timer import Hip
from tqdm import tqdm
from workloads import LAYERS, PLAIN, PRODUCTS, Operands, Product

import rocq
from rocq._devices import open_device
from rocq._files import replacing

# M, N and K: one row, ragged in every axis, decode, and prefill.
SHAPES = [(1, 4, 96), (77, 130, 704), (16, 4096, 2880), (1024, 1024, 4096)]
MX = ["mxfp4", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp8_e4m3", "mxfp8_e5m2"]
SPARSE = [("f16", "f16"), ("bf16", "bf16"), ("fp8", "fp8"), ("int8", "int8"), ("bf16", "mxfp4")]


class WrongResult(RuntimeError):
    pass


def _check(product: Product, operands: Operands, y: np.ndarray) -> None:
    if not (error := operands.error(y)) <= product.tolerance:
        raise WrongResult(f"wrong by {error:.2g} of the largest result")


@dataclasses.dataclass
class Bench:
    device: str
    chip: str
    target: str
    repeats: int
    failures: list[str] = dataclasses.field(default_factory=list)

    def compile(self, source: str, **options: Any) -> rocq.Program:
        return rocq.compile(source, self.target, device=self.device, **options)

    def attempt(self, name: str, work: Callable[[], Any]) -> Any:
        """Notes a failure, and goes on."""
        try:
            return work()
        except (RuntimeError, ValueError) as error:
            self.failures.append(f"{name}: {' '.join(str(error).split())}")
            return None

    def check_product(self, product: Product) -> None:
        operands, program = product.operands(), self.compile(product.source())
        # A second call finds the weights prepared and the workspace used.
        for _ in range(2):
            _check(product, operands, program(operands.x, operands.b))

    def check_quantizer(self, format: str) -> None:
        x = np.random.default_rng(0).normal(size=(37, 1000)).astype(PLAIN["bf16"])
        x[0], x[1, 5], x[2, 7], x[3] = 0, np.nan, np.inf, 2.0**-126
        plain, quantized = "tensor<37x1000xbf16>", f"!rocq.tensor<37x1000, {format}>"
        program = self.compile(f"""func.func @quantize(%x: {plain}) -> {quantized} {{
          %q = rocq.quantize %x : {plain} -> {quantized}
          return %q : {quantized}
        }}""")
        expected = rocq.quantize(x, format).dequantize()
        if not np.array_equal(program(x).dequantize(), expected, equal_nan=True):
            raise WrongResult("differs from the host's quantizer")

    def check_streams(self, text: str, entry: str) -> None:
        """Streams must not change a single bit."""
        programs = [self.compile(text, entry=entry, max_streams=most) for most in (1, 8)]
        arguments = _random_arguments(programs[0])
        serial, concurrent = (np.concatenate([*each(*arguments)], None) for each in programs)
        if serial.tobytes() != concurrent.tobytes():
            raise WrongResult("differs between one stream and eight")

    def checks(self) -> dict[str, Callable[[], None]]:
        scaled = [format for format in rocq.FORMATS if format not in PLAIN]
        pairs = [(plain, format) for plain in PLAIN for format in [plain, *scaled]]
        pairs += [*itertools.product(MX, MX), *((format, format) for format in scaled)]
        kinds = [Product(self.chip, *pair) for pair in dict.fromkeys(pairs)]
        kinds += [Product(self.chip, *pair, sparse=True) for pair in SPARSE]
        found: dict[str, Callable[[], None]] = {}
        for format in scaled:
            found[f"quantize {format}"] = partial(self.check_quantizer, format)
        for kind, (m, n, k) in itertools.product(kinds, SHAPES):
            product = dataclasses.replace(kind, m=m, n=n, k=k)
            found[f"{kind} {m}x{n}x{k}"] = partial(self.check_product, product)
        for name, workload in streams.workloads().items():
            found[f"streams: {name}"] = partial(self.check_streams, *workload)
        return found

    def time_rocq(self, product: Product, operands: Operands) -> tuple[float, float]:
        """Timed and modelled microseconds, with the activations already quantized as Triton's."""
        program = self.compile(product.source(quantizes=False))
        _check(product, operands, program(operands.a, operands.b))
        return program.time(operands.a, operands.b, repeats=self.repeats), streams.latency(program)

    def time_triton(self, name: str, product: Product, operands: Operands) -> float | None:
        """The fastest configuration, of those whose whole tiles cover the product."""
        if not importlib.util.find_spec("triton"):
            return None
        import triton_peers

        if name not in triton_peers.CASES:
            return None
        times = []
        for peer in triton_peers.sweep(triton_peers.CASES[name], product):
            grid, arguments, y = peer.call(product, operands)
            launch = grid, peer.threads, peer.lds_bytes
            hip = Hip(self.device)
            times.append(hip.time(peer.hsaco, peer.code.name, launch, arguments, y, self.repeats))
            _check(product, operands, y)
        return min(times, default=None)

    def time_product(self, name: str, product: Product) -> list[object]:
        operands, shape = product.operands(), f"{product.m}x{product.n}x{product.k}"
        ours = self.attempt(f"{product} {shape}", partial(self.time_rocq, product, operands))
        theirs = self.attempt(
            f"Triton {product} {shape}", partial(self.time_triton, name, product, operands)
        )
        timed, modelled = ours or (None, None)
        return [product, shape, timed, modelled, timed and product.flops / timed / 1e6, theirs]

    def time_streams(self, text: str, entry: str) -> list[float]:
        programs = [self.compile(text, entry=entry, max_streams=most) for most in streams.STREAMS]
        arguments = _random_arguments(programs[0])
        return [program.time(*arguments, repeats=self.repeats) for program in programs]

    def products_to_time(self) -> Iterator[tuple[str, Product]]:
        for name, product in PRODUCTS.items():
            if product.chip == self.chip:
                yield name, product
                for n, k in LAYERS["Llama-3.1-8B"].values():
                    m = min(product.m, 512)
                    yield name, dataclasses.replace(product, m=m, n=n, k=k)


def _random_arguments(program: rocq.Program) -> list[Any]:
    random, arguments = np.random.default_rng(0), []
    for type in program.plan["arguments"]:
        value: Any = random.standard_normal(type["shape"], np.float32) / 16
        if "format" in type:
            value = rocq.quantize(value, type["format"])
            value = rocq.sparsify(value) if type["sparse"] else value
        arguments.append(
            value.astype(PLAIN[type["dtype"]]) if type.get("dtype") in PLAIN else value
        )
    return arguments


def _table(title: str, names: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    def show(cell: object) -> str:
        return "-" if cell is None else f"{cell:.1f}" if isinstance(cell, float) else str(cell)

    return ["", f"## {title}", tables.header(names), *(tables.row(map(show, row)) for row in rows)]


def report(bench: Bench, only: str) -> str:
    checks = {name: check for name, check in bench.checks().items() if only in name}
    for name, check in tqdm(checks.items(), "checking", disable=None):
        bench.attempt(name, check)
    passed = len(checks) - len(bench.failures)

    timed = [(name, p) for name, p in bench.products_to_time() if only in str(p)]
    products = [bench.time_product(*each) for each in tqdm(timed, "timing", disable=None)]
    schedules = [
        [name, *(bench.attempt(name, partial(bench.time_streams, *workload)) or [])]
        for name, workload in streams.workloads().items()
        if only in f"streams: {name}"
    ]

    peer = importlib.util.find_spec("triton") and importlib.metadata.version("triton")
    lines = [f"# rocq on {bench.device}, a {bench.chip}, compiled for {bench.target}", ""]
    lines += [f"{passed} of {len(checks)} checks passed. Triton: {peer or 'not installed'}."]
    lines += [f"Times are microseconds a call, from a HIP graph of {bench.repeats} calls."]
    if bench.failures:
        lines += ["", "## Failures", "", *(f"- {failure}" for failure in bench.failures)]
    columns = ["Product", "M, N, K", "rocq", "rocq, modelled", "rocq, TFLOP/s", "Triton"]
    lines += _table("Products", columns, products)
    lines += _table("Streams", ["Workload", *(f"At most {n}" for n in streams.STREAMS)], schedules)
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="hip:0")
    parser.add_argument("--target", help="the GPU's model, such as mi300a; by default its chip")
    parser.add_argument("--only", default="", metavar="TEXT", help="run what has this in its name")
    parser.add_argument("--repeats", type=int, default=50)
    parser.add_argument("--output", type=Path, default=Path("rocq-gpu-report.md"))
    options = parser.parse_args()
    try:
        device = open_device(options.device)
        if device.uses_host_memory:
            raise ValueError("this needs an AMD GPU, not the emulator")
        bench = Bench(device.name, device.chip, options.target or device.chip, options.repeats)
        with replacing(options.output) as draft:
            draft.write_text(text := report(bench, options.only))
    except (OSError, RuntimeError, ValueError) as error:
        raise SystemExit(f"error: {error}") from error
    print(f"{text}\nThe report is in {options.output}.")
    raise SystemExit(1 if bench.failures else 0)


if __name__ == "__main__":
    main()
