"""The entry "rocq" of vLLM's `additional_config`."""

import dataclasses
from collections.abc import Sequence

from vllm.config import get_current_vllm_config

from .._rocq import numerics


@dataclasses.dataclass(frozen=True)
class Settings:
    # By default, weights keep their 16 bits.
    weights: str | None = None
    activations: str | None = None
    # Shell-style patterns of layers that are left to vLLM.
    skip: str | Sequence[str] = ()
    # A codec of `rocq.all_reduce`, or None for vLLM's own all-reduce.
    all_reduce: str | None = "none"
    target: str | None = None
    batch_invariant: bool = False
    exact: bool = False


def read_settings() -> Settings:
    additional = get_current_vllm_config().additional_config
    given = additional.get("rocq", {}) if isinstance(additional, dict) else {}
    known = Settings.__annotations__
    if not isinstance(given, dict) or given.keys() - known.keys():
        raise ValueError(
            f"additional_config['rocq'] is {given!r}, but may only set {', '.join(known)}"
        )
    settings = Settings(**given)
    for format in filter(None, (settings.weights, settings.activations)):
        numerics.Format(format)
    return settings
