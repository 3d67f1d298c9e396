"""`torch.compile(model, backend="rocq")`. See docs/pytorch.md.

`partition` cuts the graph of ATen ops into regions. A `Region` lowers its nodes by the `rules`,
through a `Builder`, to one program.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..._hosts import check_version


def backend(
    module: torch.fx.GraphModule, inputs: Sequence[Any], options: dict[str, Any] | None = None
) -> Callable[..., Any]:
    # Older releases of PyTorch, which the layers work with, lack what this imports.
    check_version("torch.compile", torch.__version__)
    from .compiling import compile_graph

    return compile_graph(module, inputs, options or {})
