"""Vector instructions per value of the quantize kernels, counted on the emulator."""

import argparse

import ml_dtypes
import numpy as np
from tables import print_header, print_row

import rocq

CHIPS = ("gfx942", "gfx950", "gfx1201")
SHAPE = (16, 8192)


def source(format: str) -> str:
    x, q = f"tensor<?x{SHAPE[1]}xbf16>", f"!rocq.tensor<?x{SHAPE[1]}, {format}>"
    return f"""
    func.func @quantize(%x: {x}) -> {q} {{
      %q = rocq.quantize %x : {x} -> {q}
      return %q : {q}
    }}"""


def instructions_per_value(target: str = "gfx950", format: str = "mxfp4") -> float:
    """What a lane executes for each bf16 value: every vector ALU instruction of every launch."""
    x = np.random.default_rng(0).standard_normal(SHAPE).astype(ml_dtypes.bfloat16)
    program = rocq.compile(source(format), target)
    emulation = program.emulate(x)
    for part, expected in zip(
        emulation.outputs[0].parts, rocq.quantize(x, format).parts, strict=True
    ):
        np.testing.assert_array_equal(part, expected)

    lane_instructions = 0
    threads = {each["kernel"]: each["block"][0] for each in program.plan["launches"]}
    for launch in emulation.launches:
        counters = launch.counters
        wave_size = threads[launch.kernel] * counters.workgroups // counters.waves
        lane_instructions += counters.instructions["valu"] * wave_size
    return lane_instructions / x.size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=rocq.FORMATS)
    formats = parser.parse_args().formats
    print_header(["bf16 to", *CHIPS])
    for format in formats:
        counts = (f"{instructions_per_value(chip, format):.2f}" for chip in CHIPS)
        print_row([f"`{format}`", *counts])


if __name__ == "__main__":
    main()
