"""Times the profile of GEMMs of 8192 cubed, with the preparation of their weights."""

import argparse
import sys
import timeit

from workloads import Matmul

import rocq

LIMIT_SECONDS = 10
MATMULS = [
    ("gfx950", "mxfp4", "mxfp4"),
    ("gfx950", "bf16", "bf16"),
    ("gfx942", "bf16", "mxfp4"),
    ("gfx1201", "f16", "f16"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=8192, help="M, N and K (default: 8192)")
    size = parser.parse_args().size

    print("| GEMM | Launches | Simulated cycles | Seconds to profile |\n|---|--:|--:|--:|")
    slowest = 0.0
    for chip, lhs, rhs in MATMULS:
        matmul = Matmul(chip, lhs, rhs, size, size, size)
        program, arguments = rocq.compile(matmul.source(), target=chip), matmul.zeros()
        start = timeit.default_timer()
        profile = program.profile(*arguments)
        seconds = timeit.default_timer() - start
        print(f"| {matmul} | {len(profile.launches)} | {profile.cycles:,} | {seconds:.2f} |")
        slowest = max(slowest, seconds)
    if slowest > LIMIT_SECONDS:
        sys.exit(f"a profile took more than {LIMIT_SECONDS} seconds")


if __name__ == "__main__":
    main()
