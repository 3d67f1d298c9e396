"""The versions of other packages that rocq's plugins work with. They use private interfaces."""

import re

# By plugin: the package, the oldest version, and the first that is too new.
_RANGES = {
    "torch.compile": ("torch", "2.14", "3"),
    "transformers": ("transformers", "5.27", "6"),
    "Triton": ("triton", "3.5", "4"),
    "vLLM": ("vllm", "0.36", "0.37"),
}


def _parse(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def check_version(plugin: str, found: str) -> None:
    package, oldest, too_new = _RANGES[plugin]
    if not _parse(oldest) <= _parse(found) < _parse(too_new):
        raise ImportError(
            f"rocq's support for {plugin} needs {package}>={oldest},<{too_new}, but this is {found}"
        )
