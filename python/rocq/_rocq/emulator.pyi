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

class Counters:
    workgroups: int
    waves: int
    instructions: dict[str, int]
    opcodes: dict[str, int]
    matrix_cycles: int
    lds_read_conflicts: int
    lds_write_conflicts: int
    regions: dict[str, RegionTraffic]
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
    seed: int
    def ignore(self, kind: str) -> None: ...

def run(
    ranks: list[list[Launch]],
    memory: Memory,
    options: Options,
    progress: Callable[[int, int], None],
) -> list[Counters]: ...
