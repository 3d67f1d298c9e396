"""The modelled latency of the stream examples with 1, 2, 4 and 8 streams. Nothing is run."""

import argparse
import sys
from pathlib import Path

from tables import print_header, print_row

import rocq

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import independent_requests
import transformer_layer

STREAMS = (1, 2, 4, 8)


def workloads() -> dict[str, tuple[str, str]]:
    """The source and entry of each, at the sizes of Llama-3.1-8B and Llama-3.2-1B."""
    found = {}
    for model, widths in {"8B": (4096, 1024, 14336), "1B": (2048, 512, 8192)}.items():
        for tokens in 16, 512:
            text = transformer_layer.source(transformer_layer.Sizes(tokens, *widths))
            found[f"Q, K and V, {model}, {tokens} tokens"] = text, "qkv"
    decode = transformer_layer.Sizes(16, 4096, 1024, 14336)
    found["Q, K and V, 8B, 16 tokens, 2:4"] = transformer_layer.source(decode, True), "qkv"
    found["O and MLP, 8B, 16 tokens"] = transformer_layer.source(decode), "mlp"
    for width in 1024, 4096:
        text = independent_requests.source([16] * 8, width)
        found[f"8 requests, width {width}, 16 tokens"] = text, "requests"
    return found


def latency(program: rocq.Program) -> float:
    return max(launch["start"] + launch["microseconds"] for launch in program.plan["launches"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", nargs="+", default=["mi300a", "mi355x"])
    options = parser.parse_args()
    print_header(["Device", "Workload", *(f"At most {n}" for n in STREAMS)])
    for target in options.target:
        for name, (text, entry) in workloads().items():
            cells = []
            for streams in STREAMS:
                program = rocq.compile(text, target, entry=entry, max_streams=streams)
                used = len({launch["stream"] for launch in program.plan["launches"]})
                cells.append(f"{latency(program):.1f} ({used})")
            print_row([target, name, *cells])
    print("\nModelled microseconds, and in brackets the streams that the schedule uses.")


if __name__ == "__main__":
    main()
