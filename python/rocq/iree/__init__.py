"""Hands the quantized products of an IREE module to rocq. See docs/iree.md."""

from .products import Rewritten, rewrite

__all__ = ["Rewritten", "rewrite"]
