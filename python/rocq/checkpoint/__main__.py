"""Lists a checkpoint's matrices, with their formats and their 2:4 compliance."""

import argparse
import math
import sys
from collections.abc import Sequence

from .._cli import Command
from ..tensor import QTensor, compliance, spell_format
from . import CheckpointError, load
from ._base import is_real_matrix


def _list(options: argparse.Namespace) -> None:
    checkpoint = load(options.source, file=options.file)
    unread, width = 0, max(map(len, ["tensor", *checkpoint]))
    print(f"{'tensor':{width}}  {'shape':16}  {'2:4':>7}  format")
    for name in checkpoint:
        try:
            tensor = checkpoint[name]
        except CheckpointError as error:
            print(f"error: {error}", file=sys.stderr)
            unread += 1
            continue
        if not is_real_matrix(tensor):
            continue
        if isinstance(tensor, QTensor):
            format = spell_format(tensor.format, tensor.sparse)
        else:
            format = tensor.dtype.name
        # Rounded down, so that only a tensor that can be pruned without loss shows 100%.
        share = math.floor(compliance(tensor) * 1e4) / 1e4
        print(f"{name:{width}}  {'x'.join(map(str, tensor.shape)):16}  {share:7.2%}  {format}")
    if unread:
        raise CheckpointError(f"{unread} of {len(checkpoint)} tensors could not be read")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Command("python -m rocq.checkpoint", description=__doc__)
    parser.add_argument("source", help="a file, a folder, or a model on the Hugging Face Hub")
    parser.add_argument("--file", help="one file of that folder or model")
    return parser.run(_list, argv)


if __name__ == "__main__":
    sys.exit(main())
