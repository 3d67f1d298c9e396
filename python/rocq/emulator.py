"""Runs AMDGPU code objects on the CPU, checks them and counts what they do."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ._rocq import emulator as _native

__all__ = [
    "Counters",
    "EmulatorError",
    "Fault",
    "Finding",
    "Launch",
    "LaunchError",
    "Memory",
    "Parameter",
    "Timing",
    "chrome_trace",
    "launch",
    "launch_ranks",
    "parameters",
    "profile",
]

Counters = _native.Counters
Timing = _native.Timing
Argument = np.ndarray | np.generic | None
Arguments = Sequence[Argument] | bytes | bytearray | memoryview
Extent = int | Sequence[int]

_STEP_LIMIT = _native.Options().step_limit
_RESIDENT_WORKGROUPS = _native.Options().resident_workgroups


class EmulatorError(RuntimeError):
    """The emulator did not run a kernel to its end."""


class Fault(NamedTuple):
    """One fault of the instruction at `address`. Its message starts with its `kind`."""

    kind: str
    address: int
    message: str


class Finding(EmulatorError):
    """The kernel did something that hardware would punish, or that the emulator does not know."""

    def __init__(self, message: str, faults: Iterable[Fault] = ()) -> None:
        super().__init__(message)
        self.faults = list(faults)


class LaunchError(EmulatorError, ValueError):
    """The code object is not valid, or the launch does not fit its kernel."""


class Launch(NamedTuple):
    """The arguments of `launch`, for `launch_ranks`."""

    hsaco: bytes
    kernel: str
    grid: Extent
    block: Extent
    args: Arguments
    lds_bytes: int = 0


class Parameter(NamedTuple):
    """Where an argument lies among a kernel's packed arguments, in bytes."""

    is_pointer: bool
    offset: int
    size: int


class Memory:
    """The arrays that kernels may access. Use one to name arrays, or to learn their addresses."""

    def __init__(self) -> None:
        self._native = _native.Memory()
        self._mapped: dict[tuple[int, int, bool], tuple[int, np.ndarray]] = {}

    def map(self, array: np.ndarray, name: str) -> np.uint64:
        """Returns the device address of `array`, which keeps the name that it was first given."""
        if not array.flags.forc:
            raise LaunchError(f"{name} is not contiguous, so it cannot be changed in place")
        if array.dtype.hasobject or not array.dtype.isnative:
            raise LaunchError(f"{name} has dtype {array.dtype}, which a GPU cannot read")
        key = (array.ctypes.data, array.nbytes, array.flags.writeable)
        if key not in self._mapped:
            self._mapped[key] = self._native.map(name, *key), array
        return np.uint64(self._mapped[key][0])


def _bytes(hsaco: object) -> bytes:
    if not isinstance(hsaco, bytes | bytearray | memoryview):
        raise LaunchError(f"give the code object as bytes, not {type(hsaco).__name__}")
    return bytes(hsaco)


def _count(value: int, what: str, bits: int = 32) -> int:
    if not 0 <= operator.index(value) < 2**bits:
        raise LaunchError(f"{what} must be from 0 to 2^{bits} - 1, but is {value}")
    return int(value)


def _three(extent: Extent, what: str, fill: int) -> tuple[int, int, int]:
    sizes = [_count(size, what) for size in (extent if isinstance(extent, Iterable) else [extent])]
    if not 1 <= len(sizes) <= 3:
        raise LaunchError(f"{what} must have one to three axes, but has {len(sizes)}")
    x, y, z = sizes + [fill] * (3 - len(sizes))
    return x, y, z


def _encode(value: Argument, name: str, is_pointer: bool, size: int, memory: Memory) -> bytes:
    if is_pointer:
        if isinstance(value, np.ndarray):
            return memory.map(value, name).tobytes()
        if value is None:
            return bytes(size)
        if isinstance(value, np.integer) and value.nbytes == size:
            return value.tobytes()
        wanted = "a pointer: give a NumPy array, a numpy.uint64 address or None"
    elif isinstance(value, np.generic) and value.nbytes == size:
        return value.tobytes()
    else:
        wanted = f"a value of {size} bytes: give a NumPy scalar of that size"
    raise LaunchError(f"{name} is {wanted}, not {type(value).__name__}")


def _pack(call: Launch, module: _native.Module, memory: Memory, prefix: str) -> bytes:
    if isinstance(call.args, bytes | bytearray | memoryview):
        return bytes(call.args)
    slots = module.parameters(call.kernel)
    if len(call.args) != len(slots):
        raise LaunchError(
            f"kernel '{call.kernel}' takes {len(slots)} arguments, but {len(call.args)} were given"
        )
    packed = bytearray(max((offset + size for _, offset, size in slots), default=0))
    for index, (is_pointer, offset, size) in enumerate(slots):
        name = f"{prefix}argument {index}"
        packed[offset : offset + size] = _encode(call.args[index], name, is_pointer, size, memory)
    return bytes(packed)


def _prepare(
    call: Launch, memory: Memory, load: Callable[[bytes], _native.Module], prefix: str = ""
) -> _native.Launch:
    module = load(_bytes(call.hsaco))
    packed = _pack(call, module, memory, prefix)
    grid, block = _three(call.grid, "the grid", 1), _three(call.block, "the block", 1)
    lds_bytes = _count(call.lds_bytes, "lds_bytes")
    return _native.Launch(module, call.kernel, grid, block, packed, lds_bytes)


def _kinds(ignore: str | Iterable[str]) -> list[str]:
    return [ignore] if isinstance(ignore, str) else list(ignore)


def _options(
    checks: bool,
    ignore: str | Iterable[str],
    keep_going: bool,
    in_step: bool,
    step_limit: int,
    resident_workgroups: int,
) -> _native.Options:
    options = _native.Options()
    options.checks, options.keep_going, options.in_step = checks, keep_going, in_step
    for kind in _kinds(ignore):
        options.ignore(kind)
    options.step_limit = _count(step_limit, "step_limit", 64)
    options.resident_workgroups = _count(resident_workgroups, "resident_workgroups")
    return options


def _timing(timing: bool | str | None, only: bool = False) -> _native.TimingOptions | None:
    if timing is None or timing is False:
        return None
    if timing is not True and not (isinstance(timing, str) and timing):
        raise LaunchError(f"name the device or the chip to time, such as 'mi355x', not {timing!r}")
    return _native.TimingOptions("" if timing is True else timing, only)


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    with tqdm(desc="emulating", unit=" workgroups", delay=1, leave=False, disable=None) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


def _run(
    ranks: list[list[_native.Launch]], memory: Memory, options: _native.Options
) -> list[Counters]:
    with _progress() as show:
        return _native.run(ranks, memory._native, options, show)


def parameters(hsaco: bytes, kernel: str) -> list[Parameter]:
    """The explicit arguments of `kernel`, as its metadata gives them."""
    return [Parameter(*each) for each in _native.Module(_bytes(hsaco)).parameters(kernel)]


def launch(
    hsaco: bytes,
    kernel: str,
    grid: Extent,
    block: Extent,
    args: Arguments,
    lds_bytes: int = 0,
    *,
    checks: bool = True,
    ignore: str | Iterable[str] = (),
    keep_going: bool = False,
    in_step: bool = False,
    workgroups: Iterable[Extent] | None = None,
    memory: Memory | None = None,
    threads: int = 0,
    timing: bool | str | None = None,
    step_limit: int = _STEP_LIMIT,
    resident_workgroups: int = _RESIDENT_WORKGROUPS,
) -> Counters:
    """Runs `kernel` over `grid` workgroups of `block` work-items, and returns what it did.

    `args` are NumPy arrays, which are changed in place, and NumPy scalars; or else the packed
    bytes of all arguments, with addresses from `memory`. `lds_bytes` is the dynamic LDS.
    `workgroups` limits the run to those positions in the grid. `step_limit` is the instructions
    that one wave may execute. `in_step` runs a workgroup's waves by turns of one instruction.
    `timing` names a device, or is True for the chip's usual one, on which the launch is also timed.

    Raises `Finding` for a fault of the kernel, unless its kind is in `ignore`. With `keep_going`,
    it does so at the end, and lists every fault.
    """
    memory = memory or Memory()
    options = _options(checks, ignore, keep_going, in_step, step_limit, resident_workgroups)
    options.threads = _count(threads, "threads")
    options.timing = _timing(timing)
    if workgroups is not None:
        options.workgroups = sorted({_three(each, "a workgroup", 0) for each in workgroups})
        if not options.workgroups:
            raise LaunchError("`workgroups` is empty; leave it out to run them all")
    prepared = _prepare(Launch(hsaco, kernel, grid, block, args, lds_bytes), memory, _native.Module)
    return _run([[prepared]], memory, options)[0]


def profile(
    hsaco: bytes,
    kernel: str,
    grid: Extent,
    block: Extent,
    args: Arguments,
    lds_bytes: int = 0,
    *,
    device: str | None = None,
    ignore: str | Iterable[str] = (),
    memory: Memory | None = None,
    step_limit: int = _STEP_LIMIT,
    resident_workgroups: int = _RESIDENT_WORKGROUPS,
) -> Timing:
    """Times what `launch` would run, from a sample of its workgroups. The arrays do not change.

    `device` is by default the usual one of the code object's chip.
    """
    memory = memory or Memory()
    options = _options(False, ignore, False, False, step_limit, resident_workgroups)
    options.timing = _timing(True if device is None else device, only=True)
    prepared = _prepare(Launch(hsaco, kernel, grid, block, args, lds_bytes), memory, _native.Module)
    timing = _run([[prepared]], memory, options)[0].timing
    assert timing
    return timing


def chrome_trace(timings: Iterable[Timing]) -> str:
    """The waves of these launches, one launch after the other, as JSON for Perfetto."""
    return _native.chrome_trace(list(timings))


def launch_ranks(
    ranks: Sequence[Sequence[Launch]],
    *,
    seed: int = 0,
    checks: bool = True,
    ignore: str | Iterable[str] = (),
    keep_going: bool = False,
    in_step: bool = False,
    memory: Memory | None = None,
    step_limit: int = _STEP_LIMIT,
    resident_workgroups: int = _RESIDENT_WORKGROUPS,
) -> list[Counters]:
    """Runs each rank's launches in order, on devices that run side by side and share memory.

    `seed` chooses the interleaving. An access to a peer's data that no release and acquire
    ordered is a `Finding`. Returns the counters of each rank.
    """
    memory = memory or Memory()
    options = _options(checks, ignore, keep_going, in_step, step_limit, resident_workgroups)
    options.seed = _count(seed, "seed", 64)
    prepared = []
    for rank, calls in enumerate(ranks):
        # Each device has its own copy of a code object's variables.
        load = functools.cache(_native.Module)
        prepared.append([_prepare(Launch(*call), memory, load, f"rank {rank} ") for call in calls])
    return _run(prepared, memory, options)
