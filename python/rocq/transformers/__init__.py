"""Importing this lets `from_pretrained` load models onto rocq. See docs/transformers.md."""

import transformers

from .._hosts import check_version

check_version("transformers", transformers.__version__)

from . import _attention, _loading, _saved  # noqa: E402, F401  They register themselves.
from ._config import RocqConfig  # noqa: E402

__all__ = ["RocqConfig"]
