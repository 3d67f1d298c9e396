"""The fixtures that all tests share."""

import ctypes
import gc
import os
import signal

import pytest
from environment import BUILD

# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def _cache_of_this_run(tmp_path_factory):
    os.environ["ROCQ_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def hip(monkeypatch):
    """A stand-in for HIP with two GPUs, a gfx1201 and a gfx942. Nothing may be left on them."""
    stand_in = str(BUILD / "lib" / "librocq_stand_in_hip.so")
    monkeypatch.setenv("ROCQ_HIP_LIBRARY", stand_in)
    monkeypatch.setenv("ROCQ_STAND_IN_CHIPS", "gfx1201,gfx942")
    monkeypatch.delenv("ROCQ_DEVICE", raising=False)
    library = ctypes.CDLL(stand_in)
    library.standInReset(b"gfx1201,gfx942")
    yield library
    gc.collect()
    assert library.standInLiveObjects() == 0
    current = ctypes.c_int()
    library.hipGetDevice(ctypes.byref(current))
    assert current.value == 0
    assert library.hipGetLastError() == 0
