"""Draws profiler.png from the trace of a GEMM. It needs matplotlib."""

import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import ml_dtypes
import numpy as np
from matplotlib.patches import Patch

import rocq

SIZE, K = 4096, 2048
ZOOM_CYCLES = 640
# By the category of an instruction, or the name of a stall.
LEGEND = {
    "matrix instruction": ("#1f5fa8", ["matrix"]),
    "waits for the matrix core": ("#b9d3ee", ["stall: matrix"]),
    "LDS instruction": ("#1b7f4b", ["lds"]),
    "waits for LDS": ("#a9dcb9", ["stall: lds", "stall: lds_queue"]),
    "memory instruction": ("#b3361b", ["memory"]),
    "waits for memory": (
        "#f6b990",
        ["stall: memory", "stall: memory_queue", "stall: scalar_memory", "stall: drain"],
    ),
    "other instruction": ("#444444", ["vector", "scalar"]),
    "barrier": ("#c9a5dd", ["stall: barrier"]),
    "other stall": ("#dddddd", []),
}


def profile_gemm() -> rocq.emulator.Timing:
    x, y = f"tensor<{SIZE}x{K}xbf16>", f"tensor<{SIZE}x{SIZE}xbf16>"
    q = f"!rocq.tensor<{SIZE}x{K}, mxfp4>"
    source = f"""func.func @linear(%x: {x}, %w: {q} {{rocq.weight}}) -> {y} {{
      %a = rocq.quantize %x : {x} -> {q}
      %y = rocq.matmul %a, %w : {q}, {q} -> {y}
      return %y : {y}
    }}"""
    zeros = np.zeros((SIZE, K), ml_dtypes.bfloat16)
    program = rocq.compile(source, target="mi355x")
    return program.profile(zeros, rocq.quantize(zeros, "mxfp4")).launches[-1]


def paint(events: list[dict[str, Any]]) -> tuple[list[str], np.ndarray]:
    """The name of each wave, and its colour in each cycle."""
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    rows = {thread: row for row, thread in enumerate(sorted(names))}
    colours = {key: colour for colour, keys in LEGEND.values() for key in keys}
    slices = [event for event in events if event["ph"] == "X"]
    image = np.ones((len(rows), round(1000 * max(s["ts"] + s["dur"] for s in slices)), 3))
    for each in slices:
        key = each["name"] if each["cat"] == "stall" else each["cat"]
        colour = colours.get(key, LEGEND["other stall"][0])
        start, end = round(1000 * each["ts"]), round(1000 * (each["ts"] + each["dur"]))
        image[rows[each["tid"]], start:end] = np.frombuffer(bytes.fromhex(colour[1:]), "u1") / 255
    return [names[thread] for thread in rows], image


def main() -> None:
    timing = profile_gemm()
    names, image = paint(json.loads(timing.chrome_trace())["traceEvents"])
    cycles = image.shape[1]
    first = cycles // 2 // 100 * 100
    figure, (whole, zoom) = plt.subplots(2, figsize=(10, 5), layout="constrained")
    for axes, start, end in (whole, 0, cycles), (zoom, first, first + ZOOM_CYCLES):
        for row, colours in enumerate(image):
            place = start, end, row + 0.42, row - 0.42
            smoothing = "auto" if axes is whole else "nearest"
            axes.imshow(colours[None, start:end], extent=place, interpolation=smoothing)
        axes.set(aspect="auto", xlim=(start, end), ylim=(len(names) - 0.5, -0.5))
        axes.set_yticks(range(len(names)), names)
    whole.axvspan(first, first + ZOOM_CYCLES, fill=False, linewidth=1.5)
    whole.set_title(
        f"{timing.kernel} on one compute unit of an {timing.device.upper()}", loc="left"
    )
    zoom.set_title("The marked part of its K loop", loc="left")
    zoom.set_xlabel("simulated cycles")
    patches = [Patch(color=colour, label=label) for label, (colour, _) in LEGEND.items()]
    figure.legend(handles=patches, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(Path(__file__).with_name("profiler.png"), dpi=110)


if __name__ == "__main__":
    main()
