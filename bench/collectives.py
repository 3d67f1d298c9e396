"""All-reduce from 4 KiB to 1 GiB of f16, beside the figures that QuickReduce publishes.

Wire bytes, instructions and error are counted on the emulator. Times are modelled, and the model
was fitted to QuickReduce's f16 and int4 latencies: nothing here was timed on a GPU.
"""

import argparse
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import tables

import rocq

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
SIZES = (4 * KIB, 32 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB, 64 * MIB, GIB)
CODECS = ("none", "fp8", "int8", "int6", "int4", "int3", "mxfp4", "fp4")
COLUMNS = 2048
# Of a larger message, one workgroup is run.
LARGEST_WHOLE = 32 * KIB
FIRST_WORKGROUP_VALUES = 8192

# Microseconds on the MI300X by ranks and size, from the README of mk1-project/quickreduce.
PUBLISHED_COLUMNS = ("rccl", "none", "fp8", "int8", "int6", "int4")
PUBLISHED = {
    (2, 32 * KIB): (17.15, 8.47, 17.74, 20.45, 23.13, 20.21),
    (2, 256 * KIB): (20.73, 12.7, 18.88, 21.18, 22.77, 20.88),
    (2, 1 * MIB): (37.22, 28.78, 27.63, 28.46, 27.68, 24.01),
    (2, 4 * MIB): (105.1, 95.29, 62.6, 63.31, 54.28, 42.23),
    (2, 16 * MIB): (376.3, 377.52, 213.31, 217.37, 174.35, 131.06),
    (2, 64 * MIB): (1464.3, 1463.51, 825.55, 829.17, 650.92, 468.47),
    (4, 32 * KIB): (18.17, 10.59, 20.24, 23.29, 23.83, 23.23),
    (4, 256 * KIB): (29.98, 12.9, 20.78, 24.03, 24.47, 23.89),
    (4, 1 * MIB): (39.4, 21.92, 28.14, 28.76, 29.18, 29.08),
    (4, 4 * MIB): (70.61, 66.23, 64.03, 54.18, 43.84, 40.3),
    (4, 16 * MIB): (205.4, 239.45, 230.78, 222.71, 162.61, 113.67),
    (4, 64 * MIB): (761.2, 831.42, 664.54, 640.28, 488.78, 374.3),
    (8, 32 * KIB): (16.22, 14.81, 24.76, 27.51, 28.8, 25.79),
    (8, 256 * KIB): (18.01, 16.36, 24.95, 28.28, 29.0, 27.21),
    (8, 1 * MIB): (26.39, 20.01, 27.64, 32.68, 33.6, 31.89),
    (8, 4 * MIB): (52.13, 46.84, 43.85, 44.99, 46.98, 43.6),
    (8, 16 * MIB): (148.4, 147.05, 190.61, 157.56, 106.2, 82.84),
    (8, 64 * MIB): (426.0, 463.72, 489.94, 481.63, 372.07, 272.68),
}
# From the same tables: by ranks, the first power of two in MiB at which a codec beats f16.
PUBLISHED_CROSSOVERS = {
    "fp8": {2: 1, 4: 4, 8: 4},
    "int8": {2: 1, 4: 2, 8: 4},
    "int6": {2: 1, 4: 2, 8: 8},
    "int4": {2: 1, 4: 2, 8: 4},
}
# FP4 over RCCL at 1 GB on the MI355, from AMD's ROCm blog on QuickReduce.
PUBLISHED_FP4_GAINS = {2: 4.14, 4: 3.43, 8: 1.52}


@dataclasses.dataclass(frozen=True)
class Counts:
    link_bytes: float
    vector_instructions: float
    instructions: float
    error: float


class AllReduce:
    def __init__(self, target: str, ranks: int, codec: str) -> None:
        type = f"tensor<?x{COLUMNS}xf16>"
        source = f"""func.func @f(%x: {type}) -> {type} {{
          %y = rocq.all_reduce %x ranks = {ranks} codec = {codec} : {type}
          return %y : {type}
        }}"""
        self.program = rocq.compile(source, target, device="emulator")
        self.ranks = ranks
        self._counts: dict[int, Counts] = {}

    def launch(self, size: int) -> dict[str, Any]:
        return next(
            launch
            for launch in self.program.plan["launches"]
            if launch["when"]["min"] <= size // 2 <= launch["when"]["max"]
        )

    def microseconds(self, size: int) -> float:
        model = self.launch(size)["report"]
        return model["fixed_microseconds"] + size / 2 / model["values_per_microsecond"]

    def count(self, size: int) -> Counts:
        """A kernel does the same for each tile, so its smallest message stands for all large."""
        sampled = size > LARGEST_WHOLE
        values = size // 2
        if sampled:
            values = max(self.launch(size)["when"]["min"], LARGEST_WHOLE)
        rows = -(-values // COLUMNS)
        if rows not in self._counts:
            self._counts[rows] = self._emulate(rows, sampled)
        return self._counts[rows]

    def _emulate(self, rows: int, sampled: bool) -> Counts:
        rng = np.random.default_rng(0)
        x = rng.standard_normal((self.ranks, rows, COLUMNS), np.float32).astype(np.float16)
        emulation = self.program.emulate(x, workgroups=[(0,)] if sampled else None)
        exact = x.reshape(self.ranks, -1)[:, :FIRST_WORKGROUP_VALUES].sum(0, dtype=np.float64)
        error = emulation.outputs[0][0].ravel()[:FIRST_WORKGROUP_VALUES] - exact

        counters = emulation.ranks[0]
        written = {name: region.written.bytes for name, region in counters.regions.items()}
        values = sum(count for name, count in written.items() if "result" in name) / 2
        shots = self.launch(2 * rows * COLUMNS)["report"]["shots"]
        on_link = values * (2 / self.ranks if shots == 2 else 1)
        lanes = self.program.plan["launches"][0]["block"][0] * counters.workgroups / counters.waves
        return Counts(
            written["peer memory of rank 1"] / on_link,
            counters.instructions["valu"] * lanes / values,
            sum(counters.instructions.values()) * lanes / values,
            float(np.linalg.norm(error) / np.linalg.norm(exact)),
        )


def spell(size: int) -> str:
    units = [(GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")]
    return next(f"{size // unit} {name}" for unit, name in units if size >= unit)


def table(target: str, runs: dict[tuple[int, str], AllReduce]) -> Iterator[str]:
    names = ["Ranks", "Codec", "Size", "Shots", "Wire bytes", "Vector instructions"]
    names += ["All instructions", "Error", "Modelled us", "QuickReduce us", "RCCL us"]
    yield tables.header(names)
    for (ranks, codec), run in runs.items():
        for size in SIZES:
            counts, mark = run.count(size), "*" * (size > LARGEST_WHOLE)
            times = PUBLISHED.get((ranks, size), ()) if target == "mi300x" else ()
            published = dict(zip(PUBLISHED_COLUMNS, times, strict=False))
            cells = [ranks, codec, spell(size) + mark, run.launch(size)["report"]["shots"]]
            cells += [f"{counts.link_bytes:.4f}", f"{counts.vector_instructions:.1f}"]
            cells += [f"{counts.instructions:.1f}", f"{counts.error:.2e}"]
            cells += [f"{run.microseconds(size):.1f}", published.get(codec, "")]
            yield tables.row([*cells, published.get("rccl", "")])
    yield (
        "\nWire bytes are for each value that crosses a link, flags included. Instructions are a "
        "lane's, for each value of the message. Error is the relative RMS on normal values. "
        "*: extrapolated from one sampled workgroup.\n"
    )


def comparisons(target: str, runs: dict[tuple[int, str], AllReduce]) -> Iterator[str]:
    for (ranks, codec), run in runs.items():
        plain = runs.get((ranks, "none"))
        if plain and target == "mi300x" and codec in PUBLISHED_CROSSOVERS:
            sizes = (KIB << power for power in range(2, 21))
            first = next(s for s in sizes if run.microseconds(s) < plain.microseconds(s))
            yield (
                f"- {ranks} ranks: {codec} beats none from {spell(first)} modelled, "
                f"{PUBLISHED_CROSSOVERS[codec][ranks]} MiB published."
            )
        if plain and target == "mi355x" and codec == "fp4":
            gain = plain.microseconds(GIB) / run.microseconds(GIB)
            yield (
                f"- {ranks} ranks, 1 GiB: fp4 is {gain:.2f}x "
                f"over none modelled; QuickReduce's is {PUBLISHED_FP4_GAINS[ranks]}x over RCCL."
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="mi300x", help="figures exist for mi300x and mi355x")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4, 8], choices=[2, 4, 8])
    parser.add_argument("--codecs", nargs="+", default=CODECS, choices=CODECS)
    options = parser.parse_args()
    try:
        runs = {
            (ranks, codec): AllReduce(options.target, ranks, codec)
            for ranks in options.ranks
            for codec in options.codecs
        }
    except rocq.CompileError as error:
        parser.error(str(error))
    device = next(iter(runs.values())).program.plan["target"]
    print(f"{device}: counted on the emulator, and modelled")
    for section in table, comparisons:
        for line in section(device, runs):
            print(line, flush=True)


if __name__ == "__main__":
    main()
