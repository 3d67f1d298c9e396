"""rocq's linear layer as a PyTorch op and module. See docs/pytorch.md."""

from . import _attention_ops, _moe_ops  # noqa: F401  They define ops.
from ._layer import Linear
from ._swap import Swapped, swap_linears

__all__ = ["Linear", "Swapped", "swap_linears"]

# Pickles name a class by its module.
Linear.__module__ = Swapped.__module__ = __name__
