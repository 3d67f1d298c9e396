"""The entry point of `torch.compile(backend="rocq")`."""

from typing import Any


def backend(*arguments: Any, **keywords: Any) -> Any:
    # PyTorch registers what it loads here, which it refuses while `rocq.torch` does the same.
    from .torch import backend

    return backend(*arguments, **keywords)
