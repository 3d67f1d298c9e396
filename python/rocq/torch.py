"""rocq's linear layer as a PyTorch op and module. See docs/pytorch.md."""

import fnmatch
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from . import _linear
from ._operands import DeviceQTensor
from ._rocq import numerics
from .tensor import QTensor, part_dtypes, quantize

__all__ = ["Linear", "swap_linears"]

# A program keeps a weight prepared while the object that it was given lives. These are those
# objects, by the tensor of their data. They hold aliases, so that the tensor itself can die.
_weights = WeakIdKeyDictionary()


def _as_weight(
    parts: Sequence[torch.Tensor], format: str, shape: tuple[int, int], sparse: bool
) -> QTensor | DeviceQTensor:
    dtypes = [getattr(torch, dtype.name) for dtype in part_dtypes(format, sparse)]
    if len(parts) != len(dtypes):
        raise ValueError(f"{format} has {len(dtypes)} parts, not {len(parts)}")
    aliases = [
        part.detach().view(dtype if part.dtype == torch.uint8 else part.dtype)
        for part, dtype in zip(parts, dtypes, strict=True)
    ]
    if parts[0].is_cpu:
        return QTensor.from_parts(format, shape, aliases, sparse)
    return DeviceQTensor(str(numerics.Format(format)), shape, aliases, sparse)


def _find_weight(parts: Sequence[torch.Tensor], *type: Any) -> QTensor | DeviceQTensor:
    state = type, [(part.data_ptr(), part.is_inference() or part._version) for part in parts]
    known, weight = _weights.get(parts[0], (None, None))
    if known != state:
        weight = _as_weight(parts, *type)
        _weights[parts[0]] = state, weight
    return weight


def _current_stream(x: torch.Tensor) -> int:
    if x.is_cpu:
        return 0
    if not x.is_cuda or torch.version.hip is None:
        raise ValueError(f"rocq runs on the CPU and on AMD GPUs, and x is on {x.device}")
    return torch.cuda.current_stream(x.device).cuda_stream


def _allocate_result(x: torch.Tensor, parts: Sequence[torch.Tensor], *_: Any) -> torch.Tensor:
    if not parts or parts[0].dim() != 2:
        raise ValueError("the first of the parts must be the data of a matrix")
    return x.new_empty((*x.shape[:-1], parts[0].shape[0]))


@torch.library.custom_op("rocq::linear", mutates_args=())
def _linear_op(
    x: torch.Tensor,
    parts: Sequence[torch.Tensor],
    format: str,
    in_features: int,
    sparse: bool = False,
    bias: torch.Tensor | None = None,
    activations: str | None = None,
    target: str | None = None,
) -> torch.Tensor:
    y = _allocate_result(x, parts)
    return _linear.linear(
        x.contiguous(),
        _find_weight(parts, format, (y.shape[-1], in_features), sparse),
        None if bias is None else bias.contiguous(),
        activations=activations,
        target=target,
        out=y,
        stream=_current_stream(x),
    )


_linear_op.register_fake(_allocate_result)


def _from_numpy(array: np.ndarray) -> torch.Tensor:
    """PyTorch has no read-only tensors, so a checkpoint's mapped arrays are copied."""
    return torch.from_numpy(np.require(array, requirements="W"))


class Linear(torch.nn.Module):
    """`torch.nn.Linear` with a quantized weight, for inference.

    The parts of the weight are buffers of bytes, which casting the module leaves as they are.
    """

    def __init__(
        self,
        weight: QTensor,
        bias: torch.Tensor | None = None,
        *,
        activations: str | None = None,
        target: str | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(weight, QTensor) or len(weight.shape) != 2:
            raise TypeError("the weight must be a QTensor of [N, K]; make one with rocq.quantize")
        self.out_features, self.in_features = weight.shape
        self.format, self.sparse = weight.format, weight.sparse
        self.activations = None if activations is None else str(numerics.Format(activations))
        self.target = target
        self._part_names = weight.part_names
        for name in self._part_names:
            self.register_buffer(f"weight_{name}", _from_numpy(getattr(weight, name).view("u1")))
        order = weight.column_order
        self.register_buffer("column_order", None if order is None else _from_numpy(order))
        self.register_buffer("bias", None if bias is None else bias.detach())
        # Follows the module's casts, so that `weight` has the type that its owner expects.
        self.register_buffer("_like", torch.empty(0), persistent=False)

    def _parts(self) -> list[torch.Tensor]:
        return [getattr(self, f"weight_{name}") for name in self._part_names]

    @property
    def weight(self) -> torch.Tensor:
        """A dequantized copy, for modules that read the weight of a layer that they hold."""
        parts, shape = [part.cpu() for part in self._parts()], (self.out_features, self.in_features)
        stored = _as_weight(parts, self.format, shape, self.sparse)
        assert isinstance(stored, QTensor)
        values = torch.from_numpy(stored.dequantize()).to(self._like)
        return values if self.column_order is None else values[:, self.column_order.argsort()]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.column_order is not None and x.shape[-1] == self.in_features:
            x = x.index_select(-1, self.column_order)
        return torch.ops.rocq.linear(
            x,
            self._parts(),
            self.format,
            self.in_features,
            self.sparse,
            self.bias,
            self.activations,
            self.target,
        )

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, weights={self.format}{' 2:4' * self.sparse}, "
            f"activations={self.activations}"
        )


def _shape_of(module: torch.nn.Module) -> tuple[int, int] | None:
    """N and K, if the module is a linear layer. A subclass may do more than multiply."""
    if type(module) is torch.nn.Linear:
        return module.out_features, module.in_features
    if (type(module).__module__, type(module).__name__) == ("transformers.pytorch_utils", "Conv1D"):
        return module.nf, module.nx
    return None


def _choose_weight(
    name: str, module: torch.nn.Module, weights: str | Mapping[str, Any]
) -> QTensor | None:
    if any(tensor.is_meta for tensor in module.parameters()):
        raise ValueError(f"'{name}' is on the meta device; put the model on the CPU or a GPU")
    if not isinstance(weights, str):
        stored = weights.get(f"{name}.weight")
        if not isinstance(stored, QTensor):
            return None
        if stored.shape != _shape_of(module):
            raise ValueError(
                f"'{name}.weight' is {stored.shape}, but the layer {_shape_of(module)}"
            )
        return stored
    weight = getattr(module, "weight", None)
    if weight is None or not weight.is_floating_point() or weight.element_size() == 1:
        raise ValueError(f"'{name}' is quantized already; give its checkpoint in place of a format")
    return quantize((weight if type(module) is torch.nn.Linear else weight.T).cpu(), weights)


def _replacement(module: torch.nn.Module, weight: QTensor, **options: str | None) -> Linear:
    layer = Linear(weight, module.bias, **options).train(module.training)
    own = list(module.parameters())
    floats = (p.dtype for p in own if p.is_floating_point() and p.element_size() > 1)
    layer._like = torch.empty(0, dtype=next(floats, None))
    return layer.to(own[0].device)


def swap_linears(
    model: torch.nn.Module,
    weights: str | Mapping[str, Any],
    activations: str | None = None,
    *,
    skip: str | Iterable[str] = "*lm_head",
    target: str | None = None,
) -> list[str]:
    """Replaces the linear layers of a model by rocq's, and returns their names.

    `weights` is the format to quantize them to, or a checkpoint from `rocq.load`, whose quantized
    layers are taken as they are. `skip` holds shell-style patterns of layers to leave alone. After
    an error the model is unchanged.
    """
    patterns = [skip] if isinstance(skip, str) else list(skip)
    made: dict[torch.nn.Module, Linear] = {}
    swaps = {}
    for name, module in model.named_modules(remove_duplicate=False):
        if not name or not _shape_of(module) or any(fnmatch.fnmatchcase(name, p) for p in patterns):
            continue
        if module not in made:
            if (weight := _choose_weight(name, module, weights)) is None:
                continue
            made[module] = _replacement(module, weight, activations=activations, target=target)
        swaps[name] = made[module]
    if not swaps:
        lacking = "" if isinstance(weights, str) else " whose weight is quantized in the checkpoint"
        raise ValueError(f"the model holds no linear layer{lacking}, other than those in `skip`")
    for name, layer in swaps.items():
        model.set_submodule(name, layer)
    return list(swaps)
