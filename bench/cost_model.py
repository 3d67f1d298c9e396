"""Holds the cost model's time of each kernel against the profiler's. Neither is a GPU's."""

import argparse
import itertools
import runpy
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tables import print_header, print_row

import rocq
from rocq._operands import part_dtypes

EXAMPLES = Path(__file__).parents[1] / "examples"
# The size at which a dynamic dimension is modelled, but for a launch that has a range.
USUAL_SIZE = 512
UNBOUNDED = 2**63 - 1


class Case(NamedTuple):
    name: str
    source: str
    # The example's own.
    device: str
    entry: str | None = None


class Price(NamedTuple):
    kernel: str
    modelled: float
    simulated: float

    @property
    def ratio(self) -> float:
        return self.modelled / self.simulated


def example(name: str) -> dict[str, Any]:
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def example_cases() -> Iterator[Case]:
    """Every program that the examples compile by default, less the all-reduce."""
    requests = example("independent_requests")
    yield Case("requests", requests["source"](requests["TOKENS"], requests["WIDTH"]), "mi300a")

    for hidden, inner in (4096, 14336), (128, 384):
        source = example("llama_mlp")["source"](512, hidden, inner)
        yield Case(f"Llama MLP {hidden}", source, "mi355x")

    for ranks in 1, 2, 4, 8:
        source = example("tensor_parallel_mlp")["source"](256, 1024 // ranks, 1, "none")
        yield Case(f"MLP shard 1/{ranks}", source, "mi355x")

    layer = example("transformer_layer")
    for sparse, entry in itertools.product([False, True], ["qkv", "mlp"]):
        source = layer["source"](layer["Sizes"](), sparse)
        yield Case(f"layer {entry}{' 2:4' * sparse}", source, "mi300a", entry)

    ternary = example("ternary_8b")
    for weights, activations, tokens, (name, shape) in itertools.product(
        ["q2_0", "q2_0_g128"], ["f16", "int8"], [512, 1], ternary["LAYERS"].items()
    ):
        source = ternary["source"](tokens, *shape, activations, weights)
        yield Case(f"{activations} x {weights} {name} at {tokens}", source, "r9700")


def single_op(name: str, op: str, result: str, **arguments: str) -> Case:
    """In `op`, {x} stands for the type of %x, and {y} for the result's."""
    signature = ", ".join(f"%{each}: {type}" for each, type in arguments.items())
    body = f"%y = {op.format(y=result, **arguments)}\nreturn %y : {result}"
    return Case(name, f"func.func @f({signature}) -> {result} {{\n{body}\n}}", "mi355x")


def other_cases() -> Iterator[Case]:
    """Kernels whose time is not that of the bytes that they move."""
    codes, sums = "tensor<1024x1024xi16>", "tensor<1024x1024xi32>"
    matmul = "linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {y}"
    yield single_op("i16 matmul into i32", matmul, sums, a=codes, b=codes, c=sums)

    grouped = "rocq.grouped_matmul %x, %w, %counts : {x}, {w}, {counts} -> {y}"
    x, w, counts = "tensor<512x256xf16>", "!rocq.tensor<256x64x256, int4_g32>", "tensor<256xi32>"
    yield single_op("256 experts", grouped, "tensor<512x64xf16>", x=x, w=w, counts=counts)

    x, row = "tensor<4096x4096xbf16>", "tensor<4096xbf16>"
    yield single_op("erf", "math.erf %x : {x}", x, x=x)
    transpose = "linalg.transpose ins(%x : {x}) outs(%x : {x}) permutation = [1, 0]"
    yield single_op("transpose", transpose, x, x=x)
    reduce = "linalg.reduce {{ arith.addf }} ins(%x : {x}) outs(%start : {y}) dimensions = "
    yield single_op("column sums", reduce + "[0]", row, x=x, start=row)
    yield single_op("sum", reduce + "[0, 1]", "tensor<bf16>", x=x, start="tensor<bf16>")
    for format in "mxfp4", "uint4_g32", "fp8_block128", "nvfp4":
        q = f"!rocq.tensor<4096x4096, {format}>"
        yield single_op(f"to {format}", "rocq.quantize %x : {x} -> {y}", q, x=x)
    q, pruned = "!rocq.tensor<4096x4096, fp8>", "!rocq.tensor<4096x4096, fp8, 2:4>"
    yield single_op("sparsify", "rocq.sparsify %x : {x} -> {y}", pruned, x=q)


def make_argument(type: dict[str, Any], size: int) -> Any:
    """Zeros, but for what a program would refuse or skip: 2:4 indices, and experts' rows."""

    def fill(shape: list[Any], dtype: np.dtype, value: int) -> np.ndarray:
        extents = [extent if isinstance(extent, int) else size for extent in shape]
        return np.full(extents, value, dtype) if value else np.zeros(extents, dtype)

    dtypes = part_dtypes(type)
    if "format" not in type:
        is_counts = dtypes[0] == np.int32 and len(type["shape"]) == 1
        return fill(type["shape"], dtypes[0], 2 * is_counts)
    parts = [
        fill(part["shape"], dtype, 0x44 * (part["name"] == "indices"))
        for part, dtype in zip(type["parts"], dtypes, strict=True)
    ]
    return rocq.QTensor.from_parts(type["format"], type["shape"], parts, type["sparse"])


def holds(launch: dict[str, Any], size: int) -> bool:
    when = launch.get("when", {})
    return bool(when.get("min", 0) <= size <= when.get("max", size))


def modelled_size(launch: dict[str, Any]) -> int:
    when = launch.get("when", {"min": 0, "max": UNBOUNDED})
    usual = max(USUAL_SIZE, when["min"]) if when["max"] == UNBOUNDED else when["max"]
    return int(launch.get("report", {}).get("modelled_rows", usual))


def compare(case: Case, device: str) -> list[Price]:
    """Each kernel, at the size for which its first launch is modelled."""
    program = rocq.compile(case.source, device, entry=case.entry, device="emulator")
    plan = program.plan
    is_dynamic = any("s0" in type["shape"] for type in plan["arguments"])
    prices = []
    firsts = {each["kernel"]: modelled_size(each) for each in reversed(plan["launches"])}
    for size in sorted({USUAL_SIZE, *firsts.values()}) if is_dynamic else [USUAL_SIZE]:
        arguments = (make_argument(type, size) for type in plan["arguments"])
        profile = program.profile(*arguments, device=device)
        launches = [each for each in plan["preparations"] + plan["launches"] if holds(each, size)]
        for launch, timing in zip(launches, profile.preparations + profile.launches, strict=True):
            assert launch["kernel"] == timing.kernel
            if not is_dynamic or modelled_size(launch) == size:
                prices.append(Price(timing.kernel, launch["microseconds"], timing.microseconds))
    return list(dict.fromkeys(prices))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="in place of each example's own")
    parser.add_argument("--only", default="", help="the programs whose names contain this")
    options = parser.parse_args()

    summary = []
    print_header(["Program", "Device", "Kernel", "Modelled µs", "Simulated µs", "Ratio"])
    for title, cases in ("examples", example_cases()), ("others", other_cases()):
        ratios = []
        for case in (each for each in cases if options.only in each.name):
            device = options.device or case.device
            for price in compare(case, device):
                times = (f"{time:.1f}" for time in price[1:])
                print_row([case.name, device, price.kernel, *times, f"{price.ratio:.2f}"])
                ratios.append(price.ratio)
        if ratios:
            figures = min(ratios), statistics.median(ratios), max(ratios)
            summary.append([title, len(ratios), *(f"{figure:.2f}" for figure in figures)])
    print_header(["Programs", "Kernels", "Least ratio", "Median", "Greatest"])
    for row in summary:
        print_row(row)


if __name__ == "__main__":
    main()
