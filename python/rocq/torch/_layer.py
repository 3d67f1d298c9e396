"""A linear layer with a quantized weight."""

from collections.abc import Callable
from typing import Any, Self

import torch

from .._rocq import numerics
from ..prepared import Prepared, prepare
from ..tensor import QTensor
from . import _ops, _state
from ._read_only import ReadOnly, refuse_write
from ._state import Description


def place_for(device: torch.device) -> str:
    """Where a layer on `device` keeps its weight, as rocq names it."""
    return f"hip:{device.index}" if device.type == "cuda" and torch.version.hip else "emulator"


@torch.compiler.assume_constant_result
def _as_constants(weight: Prepared) -> tuple[torch.Tensor, ...]:
    """The parts, and then any column order."""
    return tuple(_state.to_entries(weight.unprepare()).values())


class Linear(torch.nn.Module):
    """`torch.nn.Linear` with a quantized weight, for inference.

    It keeps a copy of the weight that cannot change, so that kernels repack it only once. Loading
    a state and moving the layer put a new one in its place.
    """

    bias: torch.Tensor | None
    # Stands for the weight in graphs. As a buffer, it has the type and device of the model.
    _handle: torch.Tensor
    # Whether `weight` is [K, N], as that of the Conv1D which the layer replaced.
    _is_transposed = False

    def __init__(
        self,
        weight: QTensor | Prepared,
        bias: torch.Tensor | None = None,
        *,
        activations: str | None = None,
        target: str | None = None,
    ) -> None:
        super().__init__()
        format = weight.format if isinstance(weight, QTensor | Prepared) else None
        if format is None or len(weight.shape) != 2:
            raise TypeError("the weight must be a QTensor of [N, K]; make one with rocq.quantize")
        self.out_features, self.in_features = weight.shape
        self.format, self.sparse = format, weight.sparse
        self.activations = None if activations is None else str(numerics.Format(activations))
        self.target = target
        self.register_buffer("bias", None if bias is None else bias.detach().clone())
        gpu = getattr(weight, "device", None)
        like = torch.empty(0, device=gpu.replace("hip", "cuda") if gpu else "cpu")
        self._hold(weight, like)

    def _hold(self, weight: QTensor | Prepared, like: torch.Tensor) -> None:
        self._prepared = prepare(weight, device=place_for(like.device))
        self.register_buffer("_handle", _ops.make_handle(self._prepared, like), persistent=False)

    def _follow_handle(self) -> None:
        """A move or a cast replaces the handle, as it does any buffer."""
        if not _ops.is_handle(self._handle):
            self._hold(self._prepared, self._handle)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        self._follow_handle()
        return self

    @property
    def quantized_weight(self) -> QTensor:
        """A copy of the weight, bit for bit."""
        return self._prepared.unprepare()

    @property
    def weight(self) -> torch.Tensor:
        """The dequantized values, for modules that read the weight of a layer that they hold."""
        if torch.compiler.is_compiling() and not torch.compiler.is_exporting():
            values = _ops.dequantize(self._handle, self.out_features, self.in_features)
        else:
            values = torch.from_numpy(self.quantized_weight.dequantize()).to(self._handle)
        values = values.T if self._is_transposed else values
        # A write to this copy would be lost.
        return values if torch.compiler.is_compiling() else ReadOnly(values)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _state.KEYS:
            refuse_write()
        super().__setattr__(name, value)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if torch.compiler.is_exporting():
            return self._forward_with_constants(x)
        if not torch.compiler.is_compiling():
            self._follow_handle()  # accelerate moves buffers without `_apply`.
        return _ops.prepared_linear(
            x, self._handle, self.out_features, self.bias, self.activations, self.target
        )

    def _forward_with_constants(self, x: torch.Tensor) -> torch.Tensor:
        """A graph that is stored must hold the weight itself."""
        parts = [entry.to(x.device) for entry in _as_constants(self._prepared)]
        if parts[-1].dtype == torch.int64:
            torch._check(x.shape[-1] == self.in_features)
            x = x.index_select(-1, parts.pop())
        weight = parts, self.format, self.in_features, self.sparse
        return _ops.linear(x, *weight, self.bias, self.activations, self.target)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, weights={self.format}{' 2:4' * self.sparse}, "
            f"activations={self.activations}"
        )

    def _entries(self) -> dict[str, torch.Tensor]:
        return _state.to_entries(self.quantized_weight)

    def _describe(self, ordered: bool) -> Description:
        shape = self.out_features, self.in_features
        return Description(self.format, shape, self.sparse, ordered, self.activations, self.target)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        entries = self._entries()
        description = self._describe(_state.ORDER in entries).encode()
        for key, entry in ({_state.DESCRIPTION: description} | entries).items():
            destination[prefix + key] = ReadOnly(entry)
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _describe_own(self) -> Description:
        return self._describe(self.quantized_weight.column_order is not None)

    def _read(self, entries: _state.Entries) -> QTensor:
        if _state.DESCRIPTION not in entries:
            own = self._describe_own()
            weight = _state.from_entries(entries, own)
            _state.check_undescribed(entries, own)
            return weight
        stored = Description.decode(entries[_state.DESCRIPTION])
        if stored.type != (own_type := self._describe(stored.ordered).type):
            raise ValueError(f"the state is {stored.type}, but the layer is {own_type}")
        return _state.from_entries(entries, stored)

    def _load_from_state_dict(
        self,
        state_dict: Any,
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        entries = {
            key: state_dict[prefix + key] for key in _state.KEYS if prefix + key in state_dict
        }
        try:
            weight = self._read(entries) if entries else None
        except (RuntimeError, TypeError, ValueError) as error:
            error_msgs.append(f"cannot load '{prefix}weight': {error}")
            return
        if weight is None:
            missing_keys += [prefix + key for key in _state.expected_keys(self._describe_own())]
        elif self._handle.is_meta and local_metadata.get("assign_to_params_buffers"):
            self._hold(weight, self._handle.new_empty(0, device=entries["weight_data"].device))
        else:
            self._hold(weight, self._handle)
        rest = {key: v for key, v in state_dict.items() if key.removeprefix(prefix) not in entries}
        super()._load_from_state_dict(
            rest, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )

    def __getstate__(self) -> dict[str, Any]:
        """Holds nothing but tensors and plain values, so that `map_location` works."""
        state = super().__getstate__()
        del state["_prepared"]
        buffers = state["_buffers"] = state["_buffers"] | self._entries()
        buffers["_like"] = buffers.pop("_handle")
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        stored = {key: self._buffers.pop(key, None) for key in _state.KEYS}
        entries = {key: entry for key, entry in stored.items() if entry is not None}
        like = self._buffers.pop("_like")
        assert like is not None
        self._hold(_state.from_entries(entries, self._describe(_state.ORDER in entries)), like)
