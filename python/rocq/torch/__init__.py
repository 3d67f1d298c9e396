"""rocq's layers and ops in PyTorch, and its backend for `torch.compile`. See docs/pytorch.md."""

import torch._dynamo

from . import _attention_ops, _moe_ops  # noqa: F401  They define ops.
from ._compile import backend
from ._compile.report import Explanation, explain
from ._experts import Experts
from ._layer import Embedding, Linear
from ._swap import Swapped, swap_linears

__all__ = [
    "Embedding",
    "Experts",
    "Explanation",
    "Linear",
    "Swapped",
    "backend",
    "explain",
    "swap_linears",
]

# Pickles name a class by its module.
for _class in Embedding, Experts, Linear, Swapped:
    _class.__module__ = __name__

# An installed rocq has an entry point for this.
if "rocq" not in torch._dynamo.list_backends():
    torch._dynamo.register_backend(backend, "rocq")
