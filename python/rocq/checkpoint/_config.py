"""The JSON files beside a checkpoint."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from .._files import read_within
from ._base import CheckpointError
from ._settings import Source

_MAX_JSON_BYTES = 128 << 20
# Where a multimodal config.json describes its language model.
_LANGUAGE_MODELS = ("text_config", "llm_config", "language_config")
# The files of single tools, and the method that each implies where none is stated.
_TOOL_FILES = {
    "quantize_config.json": "gptq",
    "quant_config.json": "awq",
    "hf_quant_config.json": "modelopt",
    "quantization_config.json": None,
}


class Config(NamedTuple):
    """A model's config.json, and every statement of its quantization settings."""

    model: dict[str, Any]
    sources: list[Source]
    implied_method: str | None
    files: list[Path]

    def of_model(self, key: str) -> Any:
        """A property of the language model, such as its hidden_size."""
        return next((each[key] for each in reversed(_holders(self.model)) if key in each), None)

    def merged(self) -> dict[str, Any]:
        """The settings in one dictionary, where the first file to state a key has its way."""
        return {k: v for source in reversed(self.sources) for k, v in source.values.items()}


def _number(text: str) -> int | float:
    """Some tools write a group size of 32 as 32.0."""
    return int(number) if (number := float(text)).is_integer() else number


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_within(path, _MAX_JSON_BYTES), parse_float=_number)
    except (ValueError, RecursionError) as error:
        raise CheckpointError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise CheckpointError(f"{path} does not hold a JSON object")
    return content


def _holders(model: dict[str, Any]) -> list[dict[str, Any]]:
    return [model, *(model[key] for key in _LANGUAGE_MODELS if isinstance(model.get(key), dict))]


def read_config(folder: Path) -> Config:
    names = [name for name in ("config.json", *_TOOL_FILES) if (folder / name).exists()]
    contents = {name: read_json(folder / name) for name in names}
    model = contents.pop("config.json", {})
    sources = [
        Source("config.json", holder[key])
        for holder in _holders(model)
        for key in ("quantization_config", "compression_config")
        if holder.get(key)
    ]
    for name, content in contents.items():
        if name == "hf_quant_config.json":
            sources.append(Source(name, content.pop("quantization", {})))
        sources.append(Source(name, content))
    for source in sources:
        if not isinstance(source.values, dict):
            raise CheckpointError(
                f"the quantization_config in {folder / source.file} is not a JSON object"
            )
    implied = next((_TOOL_FILES[name] for name in contents), None)
    return Config(model, sources, implied, [folder / name for name in names])
