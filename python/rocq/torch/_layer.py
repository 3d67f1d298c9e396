"""The layers that have one quantized matrix."""

import torch

from .._embedding import check_table
from .._linear import Options
from ..prepared import Prepared
from ..tensor import QTensor
from . import _ops, _state
from ._quantized import Quantized, prepare_beside


@torch.compiler.assume_constant_result
def _as_constants(weight: Prepared) -> tuple[torch.Tensor, ...]:
    return tuple(_state.to_entries(weight.unprepare()).values())


class Linear(Quantized):
    """`torch.nn.Linear` with a quantized weight, which cannot change, for inference."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        # As an attribute, it would take a microsecond.
        buffers = self._buffers
        return self.multiply(x, buffers["bias"] if "bias" in buffers else self.bias)  # noqa: SIM401

    def multiply(self, x: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        """With this bias in place of the layer's own."""
        if torch.compiler.is_compiling():
            if torch.compiler.is_exporting():
                return self._forward_with_constants(x, bias)
            # It makes K a constant of the graph.
            torch._check(x.shape[-1] == self.in_features)
            return self._forward_as_op(x, bias)
        if self._followed() is not self._buffers["_handle"]:
            self._take_handle()
        if _ops.is_watched(x, bias):
            return self._forward_as_op(x, bias)
        options = Options(
            self.activations, None, self.target, "auto", self.batch_invariant, self.exact
        )
        return _ops.multiply(x, self._prepared, bias, options)

    def _forward_as_op(self, x: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        options = self.activations, self.target, self.batch_invariant, self.exact
        return _ops.prepared_linear(x, self._handle, self.out_features, bias, *options)

    def _forward_with_constants(self, x: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        """A graph that is stored must hold the weight itself."""
        parts = [entry.to(x.device) for entry in _as_constants(self._prepared)]
        inputs = self._prepared._inputs
        if inputs is None and parts[-1].dtype == torch.int64:
            torch._check(x.shape[-1] == self.in_features)
            x = x.index_select(-1, parts.pop())
        weight = parts, self.format, self.in_features, self.sparse
        options = self.activations, self.target, self.batch_invariant, self.exact
        return _ops.linear(x, *weight, bias, *options, inputs is not None)


class Embedding(Quantized):
    """`torch.nn.Embedding` with a quantized table. Only the rows that it looks up are decoded."""

    def _prepare(self, weight: QTensor | Prepared, like: torch.Tensor) -> Prepared:
        """Rows are read as they are stored, so it is never packed."""
        check_table(weight)
        return prepare_beside(weight, like.new_empty(0, dtype=torch.float32), None, self.target)

    @property
    def num_embeddings(self) -> int:
        return self.out_features

    @property
    def embedding_dim(self) -> int:
        return self.in_features

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return _ops.prepared_embedding(rows, self._take_handle(), self.in_features, self.target)
