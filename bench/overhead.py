"""Counts what rocq's products execute, beside Triton's best. These are counts, not GPU times.

Every kernel is run on the emulator, with its checks on, and must give the right result.
"""

import argparse
import dataclasses
import math
import resource
import statistics
import timeit
from collections.abc import Callable, Iterable, Sequence

import hotloop
import numpy as np
import quantize
import triton
import triton_peers
from workloads import LAYERS, PLAIN, PRODUCTS, Operands, Product

import rocq
from rocq.emulator import Counters, launch

# Of larger products, only the first workgroup is run.
WHOLE_FLOPS = 2**32
COLUMNS = [
    "Overhead",
    "Whole kernel",
    "Registers",
    "Spills",
    "Accumulator copies",
    "Longest gap",
    "Full drains",
    "LDS read conflicts",
    "Instruction",
]


@dataclasses.dataclass(frozen=True)
class Measured:
    code: hotloop.Kernel
    counters: Counters
    # The FLOP of the product that fall to the workgroups that ran.
    flops: float

    def cells(self) -> list[object]:
        code, executed = self.code, self.counters.instructions
        others = sum(executed.values()) - executed["matrix"]
        return [
            code.overhead,
            f"{others * 2**20 / self.flops:.1f}",
            code.vgprs,
            code.spills,
            code.accumulator_copies,
            code.longest_gap,
            code.full_drains,
            self.counters.lds_read_conflicts,
            ", ".join(f"`{opcode}`" for opcode in code.matrix_opcodes),
        ]


def _check(who: str, product: Product, operands: Operands, y: np.ndarray) -> None:
    error = operands.error(y, partial=product.flops > WHOLE_FLOPS)
    if not error <= product.tolerance:
        raise SystemExit(f"{who} is wrong by {error:.2g} of the largest result on {product!r}")


def measure_rocq(product: Product, operands: Operands) -> Measured:
    program = rocq.compile(product.source(), product.chip)
    kernels = {code.name: code for code in hotloop.measure_bytes(program.hsaco) if code.flops}

    def choose(kernel: str, grid: tuple[int, int, int]) -> list[tuple[int, int, int]] | None:
        # The shares of a split K need not be neighbours, so such a product runs whole.
        is_sampled = kernel in kernels and product.flops > WHOLE_FLOPS and not splits
        return [(0, 0, 0)] if is_sampled else None

    splits = any(
        "split" in each.get("report", {}).get("tiling", "") for each in program.plan["launches"]
    )
    emulation = program.emulate(operands.x, operands.b, workgroups=choose)
    _check("rocq", product, operands, emulation.outputs[0])
    [ran] = (each for each in emulation.launches if each.kernel in kernels)
    share = ran.counters.workgroups / math.prod(ran.grid)
    return Measured(kernels[ran.kernel], ran.counters, product.flops * share)


def measure_triton(peer: triton_peers.Peer, product: Product, operands: Operands) -> Measured:
    grid, arguments, y = peer.call(product, operands)
    chosen = [0] if product.flops > WHOLE_FLOPS else None
    counters = launch(
        peer.hsaco, peer.code.name, grid, peer.threads, arguments, peer.lds_bytes, workgroups=chosen
    )
    _check("Triton", product, operands, y)
    return Measured(peer.code, counters, product.flops * counters.workgroups / grid)


def quantize_with_triton(peer: triton_peers.Peer) -> float:
    """Vector instructions for each value, as `quantize.instructions_per_value` counts them."""
    x = np.random.default_rng(0).standard_normal(quantize.SHAPE).astype(PLAIN["bf16"])
    expected = rocq.quantize(x, "mxfp4", rule="floor").parts
    parts = [np.zeros_like(part) for part in expected]
    grid = x.size // 32 // peer.config.constants["BLOCKS"]
    arguments = [x, *parts, *triton_peers.scratch()]
    counters = launch(peer.hsaco, peer.code.name, grid, peer.threads, arguments, peer.lds_bytes)
    if not all(map(np.array_equal, parts, expected)):
        raise SystemExit("Triton's quantized bytes are wrong")
    return counters.instructions["valu"] * (peer.threads * grid // counters.waves) / x.size


def _row(cells: Iterable[object]) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def _header(names: Sequence[str]) -> None:
    print()
    _row(names)
    print("|---" * len(names) + "|")


def print_products(names: Sequence[str], with_triton: bool) -> None:
    _header(["Product", "M", "Compiler", *COLUMNS])
    for name in names:
        product = PRODUCTS[name]
        operands = product.operands()
        _row([product, product.m, "rocq", *measure_rocq(product, operands).cells()])
        if with_triton and name in triton_peers.CASES:
            peer = triton_peers.tightest(triton_peers.CASES[name])
            cells = measure_triton(peer, product, operands).cells()
            _row(["", "", f"Triton {triton.__version__}", *cells])


def print_quantize() -> None:
    _header(["gfx950 bf16 to mxfp4", "Vector instructions a value"])
    _row(["rocq", f"{quantize.instructions_per_value():.2f}"])
    peer = triton_peers.tightest(triton_peers.QUANTIZE)
    _row([f"Triton {triton.__version__}", f"{quantize_with_triton(peer):.2f}"])


def print_layers(names: Sequence[str]) -> None:
    _header(["Product", "Model", "Layer", "M", "N", "K", *COLUMNS])
    for name in names:
        for model, layers in LAYERS.items():
            for layer, (n, k) in layers.items():
                for m in 1, 16, 512, 8192:
                    product = dataclasses.replace(PRODUCTS[name], m=m, n=n, k=k)
                    cells = measure_rocq(product, product.operands()).cells()
                    _row([product, model, layer, m, n, k, *cells])


def print_compile_times(names: Sequence[str]) -> None:
    """The best of three warm compiles. rocq goes first, so that the peak memory is its own."""
    names = [name for name in names if name in triton_peers.CASES]

    def seconds(compile: Callable[..., object], *arguments: object) -> float:
        return min(timeit.repeat(lambda: compile(*arguments), number=1, repeat=3))

    ours = [seconds(rocq.compile, PRODUCTS[name].source(), PRODUCTS[name].chip) for name in names]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    _header(["Product", "M", "rocq, seconds", "Triton, seconds"])
    ratios = []
    for name, own in zip(names, ours, strict=True):
        peer = triton_peers.tightest(triton_peers.CASES[name])
        theirs = seconds(triton_peers.compile, peer.case, peer.config, False)
        ratios.append(own / theirs)
        _row([PRODUCTS[name], PRODUCTS[name].m, f"{own:.2f}", f"{theirs:.2f}"])
    print(
        f"\nrocq takes {statistics.geometric_mean(ratios):.2f} of Triton's time (geometric mean)."
    )
    print(f"The process held at most {peak} MiB while rocq compiled.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PRODUCTS, help="the products to measure")
    parser.add_argument("--no-triton", action="store_true")
    table = parser.add_mutually_exclusive_group()
    table.add_argument("--layers", action="store_true", help="count the layers of real models")
    table.add_argument("--compile-time", action="store_true", help="time both compilers")
    options = parser.parse_args()
    if options.layers:
        print_layers(options.only or ["mxfp4"])
    elif options.compile_time:
        print_compile_times(options.only or list(PRODUCTS))
    else:
        print_products(options.only or list(PRODUCTS), not options.no_triton)
        if not options.only and not options.no_triton:
            print_quantize()


if __name__ == "__main__":
    main()
