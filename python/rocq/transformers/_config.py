"""What a user asks of `from_pretrained`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from transformers.utils.quantization_config import QuantizationConfigMixin

from .._functions import check_flag
from .._rocq import numerics
from ..torch._modules import OPTIONS, is_skipped

LOADING = "rocq_loading"


@dataclasses.dataclass
class RocqConfig(QuantizationConfigMixin):
    """Quantized weights of the checkpoint are taken bit for bit, whatever these say.

    `weights` is the format for its other linear layers and experts, except those whose names match
    a shell-style pattern in `skip`. With `compile`, each layer of the model becomes one program,
    and the cache is written in place. The other options are those of `rocq.linear`.
    """

    weights: str | None = None
    activations: str | None = None
    _: dataclasses.KW_ONLY
    skip: str | Sequence[str] = "*lm_head"
    compile: bool = False
    target: str | None = None
    batch_invariant: bool = False
    exact: bool = False
    quant_method: Any = dataclasses.field(default=LOADING, repr=False)

    def __post_init__(self) -> None:
        for format in filter(None, (self.weights, self.activations)):
            numerics.Format(format)
        for name in "compile", "batch_invariant", "exact":
            check_flag(getattr(self, name), name)

    @property
    def layer_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in OPTIONS}

    def quantizes(self, module: str) -> bool:
        return self.weights is not None and not is_skipped(module, self.skip)
