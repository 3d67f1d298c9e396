from typing import Any

MAX_SOURCE_BYTES: int

def compile(
    source: str | bytes, name: bytes, target: str, emit: str, **options: Any
) -> dict[str, Any]: ...
def run_passes(source: str, pipeline: str) -> dict[str, Any]: ...
