from collections.abc import Callable

_Dim3 = tuple[int, int, int]

class Traffic:
    bytes: int
    lines: int
    distinct_bytes: int
    distinct_lines: int

class RegionTraffic:
    read: Traffic
    written: Traffic

class TimingOptions:
    def __init__(self, device: str, only: bool = False) -> None: ...

class Calibration:
    launch_microseconds: float
    miss_nanoseconds: float
    queue_nanoseconds: float
    bandwidth_share: float
    loaded_gigahertz: float
    def __init__(self, *constants: float) -> None: ...

class InstructionTiming:
    address: int
    text: str
    executions: float
    cycles: float
    conflict_cycles: float
    stalls: dict[str, float]

class Timing:
    kernel: str
    device: str
    cycles: int
    issue_cycles: float
    stalls: dict[str, float]
    microseconds: float
    gigahertz: float
    matrix_use: float
    bandwidth_use: float
    device_use: float
    memory_bytes: int
    units: int
    peak_bytes_per_cycle: float
    workgroups: int
    surveyed_workgroups: int
    occupancy: int
    rounds: float
    instructions: list[InstructionTiming]
    steering_regions: set[str]
    written_regions: set[str]
    _calibration: Calibration
    def _recalibrate(self, calibration: Calibration) -> Timing: ...
    def to_json(self) -> str: ...
    def disassembly(self) -> str: ...
    def chrome_trace(self) -> str: ...

def chrome_trace(launches: list[Timing]) -> str: ...

class Counters:
    workgroups: int
    waves: int
    instructions: dict[str, int]
    opcodes: dict[str, int]
    matrix_cycles: int
    lds_read_conflicts: int
    lds_write_conflicts: int
    regions: dict[str, RegionTraffic]
    timing: Timing | None
    def to_json(self) -> str: ...
    def __add__(self, other: Counters) -> Counters: ...

class Module:
    def __init__(self, hsaco: bytes) -> None: ...
    def parameters(self, kernel: str) -> list[tuple[bool, int, int]]: ...

class Memory:
    def map(self, name: str, data: int, size: int, writable: bool) -> int: ...

class Launch:
    def __init__(
        self, module: Module, kernel: str, grid: _Dim3, block: _Dim3, arguments: bytes, lds: int
    ) -> None: ...

class Options:
    checks: bool
    keep_going: bool
    in_step: bool
    workgroups: list[_Dim3]
    step_limit: int
    resident_workgroups: int
    threads: int
    timing: TimingOptions | None
    seed: int
    def ignore(self, kind: str) -> None: ...

def run(
    ranks: list[list[Launch]],
    memory: Memory,
    options: Options,
    progress: Callable[[int, int], None],
) -> list[Counters]: ...
