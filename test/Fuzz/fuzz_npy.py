"""Any bytes as an input of rocq-run: it must refuse them, or read what NumPy reads.

A small matrix also goes through a program, and so through the runtime and the emulator.
"""

import io
import os
import sys
import warnings

import atheris

with atheris.instrument_imports(include=["rocq", "numpy.lib"]):
    import numpy as np

    import rocq
    from rocq._arrays import DTYPES
    from rocq._run import _read_input

WIDEN = """func.func @widen(%x: tensor<?x?xbf16>) -> tensor<?x?xf32> {
  %y = arith.extf %x : tensor<?x?xbf16> to tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}"""
PIPE_BYTES = 4096
program = rocq.compile(WIDEN, "gfx942", device="emulator")
file = os.memfd_create("input")


def assert_nearest(rounded, exact):
    """No neighbour of a finite bf16 is nearer, and a tie has gone to the even one."""
    bits = rounded.view(np.uint16)
    error = abs(rounded.astype(np.longdouble) - exact)
    for neighbour in bits + np.uint16(1), bits - np.uint16(1):
        other = abs(neighbour.view(rounded.dtype).astype(np.longdouble) - exact)
        assert not (
            np.isfinite(rounded) & ((other < error) | (other == error) & (bits % 2 == 1))
        ).any()
    assert np.array_equal(np.isnan(rounded), np.isnan(exact))
    assert (abs(exact[np.isinf(rounded)]) >= 2.0**128 - 2.0**119).all()


def check(data, source, type):
    try:
        array = _read_input(f"/dev/fd/{source}", {"dtype": type}, "argument 0")
    except (TypeError, ValueError):
        return
    assert array.flags.c_contiguous and array.itemsize == DTYPES[type].itemsize
    assert array.size <= len(data)
    # NumPy's own reader is stricter only about how version 3 spells its header.
    expected = np.load(io.BytesIO(data[:6] + min(data[6:7], b"\2") + data[7:]))
    assert array.shape == expected.shape
    if not array.size:
        return
    if expected.dtype.type is np.void:
        assert array.tobytes() == expected.tobytes()
    elif type == "bf16":
        assert_nearest(array.ravel(), expected.ravel().astype(np.longdouble))
    else:
        assert array.tolist() == expected.tolist()
    if type == "bf16" and array.ndim == 2 and array.size <= 64:
        assert np.array_equal(program(array), array.astype(np.float32), equal_nan=True)


def test_one_input(data):
    os.ftruncate(file, 0)
    os.pwrite(file, data, 0)
    check(data, file, "bf16")
    reader, writer = os.pipe()
    os.write(writer, data[:PIPE_BYTES])
    os.close(writer)
    check(data[:PIPE_BYTES], reader, "i8")
    os.close(reader)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    atheris.Setup([sys.argv[0], "-malloc_limit_mb=64", *sys.argv[1:]], test_one_input)
    atheris.Fuzz()
