"""Compares the profiler with the times that AMD measured for AITER's GEMM code objects."""

import argparse
import csv
import dataclasses
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path

import aiter_kernels
import numpy as np
from tqdm import tqdm

from rocq._rocq.emulator import Calibration
from rocq.emulator import Timing

CONSTANTS = [
    "launch_microseconds",
    "miss_nanoseconds",
    "queue_nanoseconds",
    "bandwidth_share",
    "loaded_gigahertz",
]
# The tables give only a chip and its compute units.
DEVICES = {("gfx950", 256): "mi355x", ("gfx942", 304): "mi300x"}
FITTED, HELD_OUT = "MXFP4, fitted", "MXFP4, held out"
OTHER_FAMILIES = {"fp8gemm_blockscale": "FP8", "bf16gemm": "bf16", "i8gemm": "INT8"}
MEDIAN_LIMITS = {HELD_OUT: 0.08, "FP8": 0.15, "bf16": 0.15}


@dataclasses.dataclass(frozen=True)
class Row:
    code_object: str
    device: str
    shape: tuple[int, int, int]
    split: int
    microseconds: float

    @property
    def group(self) -> str:
        family = Path(self.code_object).parts[2]
        if family != "f4gemm":
            return OTHER_FAMILIES[family]
        # By shape, so that no shape is on both sides.
        return FITTED if zlib.crc32(repr(self.shape).encode()) % 3 == 0 else HELD_OUT

    def profile(self, folder: Path) -> Timing:
        call = aiter_kernels.gemm(folder, self.code_object, *self.shape, self.split)
        # Some read past the end of a buffer, which costs what any other read does.
        return call.profile(device=self.device, ignore="out of bounds")

    def error(self, timing: Timing) -> float:
        microseconds = timing.microseconds
        # AMD's time includes the launch that clears the result of these.
        if self.split > 1 and self.group in ("FP8", "INT8"):
            microseconds += timing._calibration.launch_microseconds
        return microseconds / self.microseconds - 1


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return [
            Row(
                row["code_object"],
                DEVICES[row["chip"], int(row["cu_num"])],
                (int(row["M"]), int(row["N"]), int(row["K"])),
                int(row["splitK"]),
                float(row["microseconds"]),
            )
            for row in csv.DictReader(file)
        ]


def fit(rows: Sequence[Row], timings: Sequence[Timing], steps: int) -> Calibration:
    """Gauss-Newton on the logarithms, with weights that make it least absolute error."""

    def residuals(logs: np.ndarray) -> np.ndarray:
        calibration = Calibration(*np.exp(logs))
        pairs = zip(rows, timings, strict=True)
        return np.log1p([row.error(timing._recalibrate(calibration)) for row, timing in pairs])

    logs = np.log([getattr(timings[0]._calibration, name) for name in CONSTANTS])
    nudge, noise, longest_step = 0.05, 0.02, 0.3
    for _ in tqdm(range(steps), "fitting", leave=False, disable=None):
        at = residuals(logs)
        slopes = np.array([residuals(logs + nudge * axis) - at for axis in np.eye(len(logs))]).T
        step = np.zeros_like(logs)
        for _ in range(20):
            weights = 1 / np.sqrt(np.maximum(np.abs(at + slopes @ step / nudge), noise))
            step = np.linalg.lstsq(slopes * weights[:, None] / nudge, -at * weights)[0]
        logs += np.clip(step, -longest_step, longest_step)
    return Calibration(*np.exp(logs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aiter", type=Path, help="a checkout of ROCm/aiter")
    parser.add_argument("times", type=Path, help="a CSV file, as docs/profiler.md describes it")
    parser.add_argument(
        "--fit", type=int, default=0, metavar="STEPS", help="fit the constants anew first"
    )
    parser.add_argument("--rows", action="store_true", help="print the error of each row")
    options = parser.parse_args()
    try:
        rows = read_rows(options.times)
    except KeyError as key:
        sys.exit(f"{options.times}: a missing column, or a device that is not known: {key}")

    calibration = None
    if options.fit:
        fitted = [row for row in rows if row.group == FITTED]
        calibration = fit(fitted, [row.profile(options.aiter) for row in fitted], options.fit)
        for name in CONSTANTS:
            print(f"{name} = {getattr(calibration, name):.3g}")

    errors: dict[tuple[str, str], list[float]] = {}
    for row in tqdm(rows, "profiling", leave=False, disable=None):
        timing = row.profile(options.aiter)
        if calibration and row.device == "mi355x":
            timing = timing._recalibrate(calibration)
        error = row.error(timing)
        errors.setdefault((row.group, row.device), []).append(error)
        if options.rows:
            name = Path(row.code_object).stem
            print(f"{name} {row.shape} / {row.split}: {row.microseconds:.1f} us, {error:+.1%}")

    print("| Rows | Device | Count | Median error | 90th percentile | Median signed error |")
    print("|---|---|--:|--:|--:|--:|")
    missed = []
    for (group, device), signed in sorted(errors.items()):
        median, high = np.percentile(np.abs(signed), [50, 90])
        figures = f"{median:.1%} | {high:.1%} | {np.median(signed):+.1%}"
        print(f"| {group} | {device} | {len(signed)} | {figures} |")
        if median > MEDIAN_LIMITS.get(group, np.inf):
            missed.append(f"{group} ({MEDIAN_LIMITS[group]:.0%})")
    if missed:
        sys.exit(f"the median error is past its limit for {', '.join(missed)}")


if __name__ == "__main__":
    main()
