"""Which keys of a GGUF file's metadata could change what its tensors mean."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import gguf

from . import _prism

# Records of the tokenizer, the files, the calibration and the publisher.
_RECORDS = (
    *("tokenizer.", "split.", "quantize.imatrix.", "imatrix.", "mradermacher."),
    *("general.quantization_version", "general.quantized_by"),
)
# Keys that describe the model. Each new architecture adds some, so they cannot be listed.
_DESCRIPTIONS = {"general", "adapter", "diffusion", "xielu", *gguf.MODEL_ARCH_NAMES.values()}
_ABOUT_STORAGE = re.compile(r"hadamard|rotat|transform(?!er)|permut|quant|smooth|awq", re.I)


def _is_harmless(key: str, architecture: str) -> bool:
    space, _, rest = key.partition(".")
    is_description = space in _DESCRIPTIONS or space == architecture
    return key.startswith(_RECORDS) or (is_description and not _ABOUT_STORAGE.search(rest))


def _mentions(key: str, value: Any) -> Iterator[str]:
    """All that could be a tensor's name: each ending of the key, and the texts in its value."""
    steps = key.rsplit(".", 16)
    yield from (".".join(steps[start:]) for start in range(1, len(steps)))
    yield from (text for text in (value if type(value) is list else [value]) if type(text) is str)


class UnknownKeys:
    """A key that names tensors refuses those. Any other refuses all that are quantized."""

    def __init__(self, metadata: dict[str, Any], tensors: Collection[str]) -> None:
        self._by_tensor: dict[str, str] = {}
        self._general: str | None = None
        architecture = str(metadata.get("general.architecture"))
        # Prism's keys describe the rotation of the tensors that it lists, which is read.
        is_rotated = type(metadata.get(f"{_prism.PREFIX}weight_names")) is list
        for key, value in metadata.items():
            if not (
                _is_harmless(key, architecture) or (is_rotated and key.startswith(_prism.PREFIX))
            ):
                named = {name: key for name in _mentions(key, value) if name in tensors}
                self._by_tensor |= named
                if not named and self._general is None:
                    self._general = key

    def check(self, name: str, is_quantized: bool) -> None:
        key = self._by_tensor.get(name, self._general if is_quantized else None)
        if key is not None:
            raise ValueError(f"rocq does not know what the key '{key}' does to its values")
