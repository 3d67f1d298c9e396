from typing import Any

def compile(
    source: str | bytes, name: bytes, target: str, emit: str, **options: Any
) -> dict[str, Any]: ...
