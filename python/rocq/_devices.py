"""Opens devices, with the HIP that belongs to this Python if it has one."""

import contextlib
import functools
import importlib.util
from pathlib import Path

from ._rocq import runtime

# What is compiled for where there is no GPU to ask.
_EMULATED_CHIP = "gfx950"


@functools.cache
def _find_libraries() -> list[str]:
    """PyTorch's own HIP comes first: a process that imports it later must not get a second one."""
    torch = importlib.util.find_spec("torch")
    folders = (torch and torch.submodule_search_locations) or []
    paths = [path for folder in folders for path in Path(folder, "lib").glob("libamdhip64.so*")]
    # ROCm from pip.
    with contextlib.suppress(ImportError, FileNotFoundError):
        paths += importlib.import_module("rocm_sdk").find_libraries("amdhip64")
    return list(map(str, paths))


def open_devices(name: str, chip: str, ranks: int) -> list[runtime.Device]:
    devices = runtime.open_devices(name, chip, ranks, _find_libraries())
    for device in devices:
        if isinstance(device, runtime.EmulatorDevice):
            device.configure()
    return devices


def open_device(name: str, chip: str = "") -> runtime.Device:
    return open_devices(name, chip, 1)[0]


@functools.cache
def open_gpu(ordinal: int) -> runtime.Device:
    return open_device(f"hip:{ordinal}")


def default_target(device: str) -> str:
    return open_device(device).target or _EMULATED_CHIP
