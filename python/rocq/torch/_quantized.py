"""What rocq's modules share: one quantized weight, and its state."""

import weakref
from collections.abc import Callable, Container, Hashable
from typing import Any, Self
from weakref import WeakKeyDictionary, WeakValueDictionary

import torch

from .. import _tensors
from .._functions import check_flag
from .._rocq import numerics
from ..prepared import Prepared, copy_weight
from ..tensor import QTensor
from . import _gpu, _ops, _state
from ._read_only import ReadOnly, Traced, refuse_write
from ._state import Description

HALVES = {torch.float16: "f16", torch.bfloat16: "bf16"}
# The copies that layers have moved their weights to, so that those which shared one still do.
_moved: WeakKeyDictionary[Prepared, WeakValueDictionary[Hashable, Prepared]] = WeakKeyDictionary()


def prepare_beside(
    weight: QTensor | Prepared, like: torch.Tensor, activations: str | None, target: str | None
) -> Prepared:
    """On the device of `like`, which has the type of the model.

    On a GPU it is packed now, since memory that a first call takes may belong to a graph.
    """
    gpu = _tensors.find_gpu(like)
    activations = activations or weight.activations or HALVES.get(like.dtype)
    if gpu is None:
        name, stream, place, packed_for = "emulator", 0, None, None
    else:
        name, stream = f"hip:{gpu}", _tensors.get_stream(gpu)
        place, packed_for = _gpu.place_on(like, gpu), activations
    if not isinstance(weight, Prepared):
        return copy_weight(weight, packed_for, target, name, stream, place)
    if (weight.device or "emulator") == name:
        if activations is None or (gpu is None and not weight._is_read):
            return weight
        if weight._repack(weight._find_packing(activations, target), stream):
            return weight
    copies = _moved.setdefault(weight, WeakValueDictionary())
    key = name, activations, target
    return copies.get(key) or copies.setdefault(
        key, copy_weight(weight, packed_for, target, name, stream, place)
    )


class Quantized(torch.nn.Module):
    """A quantized matrix or a stack of them, and a bias, for inference.

    It keeps one copy of the weight, which cannot change, in the layout that kernels read. Loading
    a state and moving the layer put a new one in its place.
    """

    _AXES: tuple[str, ...] = "N", "K"
    bias: torch.Tensor | None
    # Stands for the weight in graphs. As a buffer, it has the type and device of the model.
    _handle: torch.Tensor
    # Whether `weight` is [K, N], as that of the Conv1D which the layer replaced.
    _is_transposed = False
    batch_invariant = False
    exact = False

    def __init__(
        self,
        weight: QTensor | Prepared,
        bias: torch.Tensor | None = None,
        *,
        activations: str | None = None,
        target: str | None = None,
        batch_invariant: bool = False,
        exact: bool = False,
    ) -> None:
        super().__init__()
        format = weight.format if isinstance(weight, QTensor | Prepared) else None
        if format is None or len(weight.shape) != len(self._AXES):
            axes = ", ".join(self._AXES)
            raise TypeError(
                f"the weight must be a QTensor of [{axes}]; make one with rocq.quantize"
            )
        self.out_features, self.in_features = weight.shape[-2:]
        self.format, self.sparse = format, weight.sparse
        if isinstance(weight, Prepared):
            activations, target = (
                activations or weight._defaults.activations,
                target or weight.target,
            )
        self.batch_invariant = check_flag(batch_invariant, "batch_invariant")
        self.exact = check_flag(exact, "exact")
        self.activations = None if activations is None else str(numerics.Format(activations))
        self.target = target
        self.register_buffer("bias", None if bias is None else bias.detach().clone())
        gpu = getattr(weight, "device", None)
        like = torch.empty(0, device=gpu.replace("hip", "cuda") if gpu else "cpu")
        self._hold(weight, like)

    def _prepare(self, weight: QTensor | Prepared, like: torch.Tensor) -> Prepared:
        return prepare_beside(weight, like, self.activations, self.target)

    def _hold(self, weight: QTensor | Prepared, like: torch.Tensor) -> None:
        self._prepared = self._prepare(weight, like)
        self.register_buffer("_handle", _ops.make_handle(self._prepared, like), persistent=False)
        self._followed = weakref.ref(self._handle)

    def _follow_handle(self) -> None:
        """A move or a cast replaces the handle, as it does any buffer."""
        if not _ops.is_handle(self._handle):
            self._hold(self._prepared, self._handle)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        self._follow_handle()
        return self

    def _take_handle(self) -> torch.Tensor:
        if not torch.compiler.is_compiling() and self._followed() is not self._handle:
            self._follow_handle()  # accelerate moves buffers without `_apply`.
        return self._handle

    @property
    def _shape(self) -> tuple[int, ...]:
        return self.out_features, self.in_features

    @property
    def quantized_weight(self) -> QTensor:
        """A copy of the weight, bit for bit."""
        return self._prepared.unprepare()

    @property
    def weight(self) -> torch.Tensor:
        """The dequantized values, for modules that read the weight of a layer that they hold."""
        # It is a copy, so a write to it would be lost.
        values: torch.Tensor
        if torch.compiler.is_compiling() and not torch.compiler.is_exporting():
            values = Traced(_ops.dequantize(self._handle, self._shape))
        else:
            values = torch.from_numpy(self.quantized_weight.dequantize()).to(self._handle)
            values = values if torch.compiler.is_exporting() else ReadOnly(values)
        return values.T if self._is_transposed else values

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _state.KEYS:
            refuse_write()
        super().__setattr__(name, value)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, weights={self.format}{' 2:4' * self.sparse}, "
            f"activations={self.activations}"
            + ", batch_invariant=True" * self.batch_invariant
            + ", exact=True" * self.exact
        )

    def _entries(self) -> dict[str, torch.Tensor]:
        return _state.to_entries(self.quantized_weight)

    def _describe(self, keys: Container[str]) -> Description:
        options = self.activations, self.target, self.batch_invariant, self.exact
        ordered, has_inputs = _state.ORDER in keys, _state.INPUTS in keys
        return Description(self.format, self._shape, self.sparse, ordered, *options, has_inputs)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        entries = self._entries()
        description = self._describe(entries).encode()
        for key, entry in ({_state.DESCRIPTION: description} | entries).items():
            destination[prefix + key] = ReadOnly(entry)
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _describe_own(self) -> Description:
        is_ordered, inputs = "order" in self._prepared._beside, self._prepared._inputs
        return self._describe([_state.ORDER] * is_ordered + [_state.INPUTS] * bool(inputs))

    def _read(self, entries: _state.Entries) -> QTensor:
        if _state.DESCRIPTION not in entries:
            own = self._describe_own()
            weight = _state.from_entries(entries, own)
            _state.check_undescribed(entries, own)
            return weight
        stored = Description.decode(entries[_state.DESCRIPTION])
        if stored.type != (own_type := self._describe(()).type):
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
        del state["_prepared"], state["_followed"]
        buffers = state["_buffers"] = state["_buffers"] | self._entries()
        buffers["_like"] = buffers.pop("_handle")
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        stored = {key: self._buffers.pop(key, None) for key in _state.KEYS}
        entries = {key: entry for key, entry in stored.items() if entry is not None}
        like = self._buffers.pop("_like")
        assert like is not None
        self._hold(_state.from_entries(entries, self._describe(entries)), like)
