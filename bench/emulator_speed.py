"""Times a checked MXFP4 matmul on the emulator beside NumPy's f32 matmul of the same shape."""

import argparse
import multiprocessing
import re
import sys
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from workloads import Matmul

import rocq

MIB = 2**20
SLOWDOWN_LIMIT = 100


def emulate(hsaco: bytes, a: Any, b: Any, checks: bool) -> tuple[np.ndarray, float, int]:
    """The result, the seconds, and the most memory that this process has held."""
    program = rocq.Program(hsaco, device="emulator")
    start = timeit.default_timer()
    [y] = program.emulate(a, b, checks=checks).outputs
    seconds = timeit.default_timer() - start
    # Unlike getrusage's peak, this one does not carry over from the parent process.
    [kib] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return y, seconds, 1024 * int(kib)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2048, help="M, N and K (default: 2048)")
    size = parser.parse_args().size

    matmul = Matmul("gfx950", "mxfp4", "mxfp4", size, size, size)
    operands = matmul.operands()
    hsaco = rocq.compile(matmul.source(quantizes=False), target=matmul.chip).hsaco
    x, w = operands.a.dequantize(), operands.b.dequantize()
    numpy_seconds = min(timeit.repeat(lambda: x @ w.T, number=1, repeat=5))
    print(f"NumPy, f32: {numpy_seconds:.3f} s")

    is_within_limits = True
    for checks in True, False:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            y, seconds, peak = fresh.submit(emulate, hsaco, operands.a, operands.b, checks).result()
        if not operands.error(y) <= matmul.tolerance:
            sys.exit(f"the matmul is wrong by {operands.error(y):.2%}")
        tensors = sum(part.nbytes for part in [*operands.a.parts, *operands.b.parts, y])
        slowdown, allowed = seconds / numpy_seconds, 3 * tensors + 256 * MIB
        print(
            f"emulator, checks {'on' if checks else 'off'}: {seconds:.2f} s, "
            f"{slowdown:.0f} times NumPy (limit {SLOWDOWN_LIMIT}); "
            f"peak memory {peak / MIB:.0f} MiB (limit {allowed / MIB:.0f})"
        )
        is_within_limits &= slowdown <= SLOWDOWN_LIMIT and peak <= allowed
    if not is_within_limits:
        sys.exit("a limit is exceeded")


if __name__ == "__main__":
    main()
