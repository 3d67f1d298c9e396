"""The program rocq-iree."""

import argparse
import codecs
import importlib.util
import sys
from pathlib import Path

from ._cli import Command
from ._files import read_rest, read_within, replacing, spare_inputs, spare_tensors

# A module may hold a whole model's weights.
_MAX_MODULE_BYTES = 32 << 30


def _run(options: argparse.Namespace) -> None:
    if importlib.util.find_spec("iree") is None:
        raise RuntimeError("IREE is missing; pip install iree-base-compiler")
    from .iree import rewrite

    output = Path("/dev/stdout" if options.output == "-" else options.output)
    spare_inputs(output, [Path("/dev/stdin" if options.input == "-" else options.input)])
    spare_tensors(output)
    if options.input == "-":
        source = read_rest(sys.stdin.buffer, _MAX_MODULE_BYTES)
    else:
        source = read_within(Path(options.input), _MAX_MODULE_BYTES)
    result = rewrite(
        source.removeprefix(codecs.BOM_UTF8),
        options.target,
        round_activations=options.round_activations,
        file="<stdin>" if options.input == "-" else options.input,
    )
    with replacing(output) as draft, draft.open("wb") as file:
        if output.suffix == ".mlirbc":
            result.module.operation.write_bytecode(file)
        else:
            result.module.operation.print(file=file, binary=True)
    for remark in result.remarks or ["the module has no matmul in linalg's ops"]:
        print(f"rocq-iree: {remark}", file=sys.stderr)


def main() -> int:
    parser = Command(
        prog="rocq-iree",
        description="Replaces the quantized matmuls of an IREE module by rocq's kernels.",
    )
    parser.add_argument("input", help="MLIR text or bytecode, or - for standard input")
    parser.add_argument("--target", required=True, help="a chip or a device, such as gfx950")
    parser.add_argument(
        "--round-activations", choices=["bf16", "f16"], help="round f32 activations to this type"
    )
    parser.add_argument(
        "-o",
        dest="output",
        required=True,
        help="text, bytecode for .mlirbc, or - for standard output",
    )
    return parser.run(_run, None)
