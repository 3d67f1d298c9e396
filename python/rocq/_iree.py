"""The program rocq-iree."""

import argparse
import importlib.util
import sys
from pathlib import Path

from ._files import replacing


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="rocq-iree",
        description="Replaces the quantized products of an IREE module by rocq's kernels.",
    )
    parser.add_argument("input", help="MLIR text or bytecode, or - for standard input")
    parser.add_argument("--target", required=True, help="a chip or a device, such as gfx950")
    parser.add_argument("-o", dest="output", required=True, help="text, or bytecode for .mlirbc")
    arguments = parser.parse_args()
    if importlib.util.find_spec("iree") is None:
        parser.exit(1, "rocq-iree: error: IREE is missing; pip install iree-base-compiler\n")
    from .iree import rewrite

    try:
        is_piped = arguments.input == "-"
        source = sys.stdin.buffer.read() if is_piped else Path(arguments.input).read_bytes()
        result = rewrite(source.removeprefix(b"\xef\xbb\xbf"), arguments.target)
        with replacing(Path(arguments.output)) as draft, draft.open("wb") as file:
            if draft.suffix == ".mlirbc":
                result.module.operation.write_bytecode(file)
            else:
                result.module.operation.print(file=file, binary=True)
    except (OSError, ValueError) as error:
        parser.exit(1, f"rocq-iree: error: {error}\n")
    for remark in result.remarks or ["the module has no quantized product"]:
        print(f"rocq-iree: {remark}", file=sys.stderr)
    return 0
