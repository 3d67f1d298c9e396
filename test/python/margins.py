"""Calls with poison around every buffer, which do not rely on the emulator's bounds checks."""

import dataclasses

import numpy as np

import rocq

# A NaN in most float types and scales, so that a stray read shows in the results.
POISON = 0xFF
# A multiple of 4 and no more, which is all that a GPU's arguments promise.
MARGIN = 4100


def _place(value, blocks):
    """A copy of each of the value's arrays, in the middle of a new block."""
    if isinstance(value, rocq.QTensor):
        parts = {name: _place(getattr(value, name), blocks) for name in value.part_names}
        return dataclasses.replace(value, **parts)
    blocks.append(np.full(value.nbytes + 2 * MARGIN, POISON, np.uint8))
    middle = blocks[-1][MARGIN:-MARGIN].view(value.dtype).reshape(value.shape)
    middle[...] = value
    return middle


def call(program, arguments, like):
    """Returns the results, whose shapes and types are those of `like`."""
    read, written = [], []
    arguments = [_place(value, read) for value in arguments]
    results = [_place(value, written) for value in like]
    before = [block.tobytes() for block in read]
    for block in written:
        block[:] = POISON
    program(*arguments, out=results)
    assert [block.tobytes() for block in read] == before, "an argument or its margin changed"
    for block in written:
        assert (np.r_[block[:MARGIN], block[-MARGIN:]] == POISON).all(), "a margin was written"
    return results
