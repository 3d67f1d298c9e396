"""The fixtures that all tests share."""

import ctypes
import gc
import os
import signal

import pytest
from environment import BUILD
from stand_in import Caller

from rocq import _functions

# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The tests compile for every chip, whichever the machine has.
os.environ["ROCQ_DEVICE"] = "emulator"


@pytest.fixture(autouse=True, scope="session")
def _cache_of_this_run(tmp_path_factory):
    os.environ["ROCQ_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


def _forget_layers():
    _functions._program.cache_clear()
    _functions._chip_of.cache_clear()


@pytest.fixture
def hip(monkeypatch):
    """A stand-in for HIP with two GPUs, a gfx1201 and a gfx942. Nothing may be left on them."""
    stand_in = str(BUILD / "lib" / "librocq_stand_in_hip.so")
    monkeypatch.setenv("ROCQ_HIP_LIBRARY", stand_in)
    monkeypatch.setenv("ROCQ_STAND_IN_CHIPS", "gfx1201,gfx942")
    monkeypatch.delenv("ROCQ_DEVICE", raising=False)
    library = ctypes.CDLL(stand_in)
    library.standInReset(b"gfx1201,gfx942")
    _forget_layers()
    yield library
    _forget_layers()
    gc.collect()
    assert library.standInLiveObjects() == 0
    current = ctypes.c_int()
    library.hipGetDevice(ctypes.byref(current))
    assert current.value == 0
    assert library.hipGetLastError() == 0


@pytest.fixture
def caller(hip):
    with Caller(hip) as caller:
        yield caller


@pytest.fixture
def torch():
    """For the tests marked `flows`; the others run where PyTorch is not installed."""
    import torch

    import rocq.torch  # noqa: F401

    torch.manual_seed(0)
    return torch


@pytest.fixture
def transformers(torch):
    import transformers

    import rocq.transformers  # noqa: F401

    return transformers
