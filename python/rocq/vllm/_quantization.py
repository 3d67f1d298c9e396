"""Linear layers and experts. vLLM loads and shards each in 16 bits, and rocq then quantizes it."""

from typing import Any

import torch
from vllm.model_executor.layers.fused_moe import FusedMoEMethodBase, RoutedExperts
from vllm.model_executor.layers.fused_moe.unquantized_fused_moe_method import (
    UnquantizedFusedMoEMethod,
)
from vllm.model_executor.layers.linear import (
    LinearBase,
    LinearMethodBase,
    UnquantizedLinearMethod,
    register_weight_loader_v2_supported_method,
)
from vllm.model_executor.layers.quantization import register_quantization_config
from vllm.model_executor.layers.quantization.base_config import QuantizationConfig
from vllm.model_executor.model_loader.reload.layerwise import initialize_online_processing
from vllm.model_executor.utils import replace_parameter

from .._gates import GATES
from ..tensor import QTensor, quantize
from ..torch import Experts, Linear
from ..torch._modules import OPTIONS, is_skipped
from ..torch._quantized import HALVES
from ._settings import Settings, read_settings


class _Method:
    """Weights start on the meta device, so only one layer at a time is there in 16 bits."""

    uses_meta_device = True
    settings: Settings

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self.settings, name) for name in OPTIONS}

    def take(self, layer: Any, name: str) -> QTensor:
        weight = getattr(layer, name).data
        replace_parameter(layer, name, weight.new_empty(0))
        return quantize(weight.cpu(), self.settings.weights or HALVES[weight.dtype])

    def hold(self, layer: Any, module: torch.nn.Module, like: torch.Tensor) -> None:
        """Not as a child, since vLLM's loaders take every tensor of a layer for their own."""
        vars(layer)["rocq"] = module.to(like)


@register_weight_loader_v2_supported_method
class RocqLinearMethod(_Method, LinearMethodBase):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def create_weights(self, layer: Any, *arguments: Any, **keywords: Any) -> None:
        with torch.device("meta"):
            UnquantizedLinearMethod.create_weights(self, layer, *arguments, **keywords)
        initialize_online_processing(layer)

    def process_weights_after_loading(self, layer: Any) -> None:
        if layer.weight.dim() == 2:
            self.hold(layer, Linear(self.take(layer, "weight"), **self.options), layer.weight)

    def apply(self, layer: Any, x: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        return layer.rocq.multiply(x, bias)

    def dequantize_weight(self, layer: Any) -> torch.Tensor:
        return layer.rocq.weight.clone()


class RocqExpertsMethod(_Method, FusedMoEMethodBase):
    def __init__(self, settings: Settings, layer: Any) -> None:
        super().__init__(layer.moe_config)
        self.settings, self.activation = settings, layer.activation.value
        is_oai = self.activation == "swigluoai"
        gate = layer.swiglu_limit, layer.swiglu_alpha, layer.swiglu_beta
        usual = (7, 1.702, 1) if is_oai else (None, None, None)
        if (
            self.activation not in GATES
            or layer.apply_router_weight_on_input
            or any(own not in (None, each) for own, each in zip(gate, usual, strict=True))
        ):
            raise ValueError(
                f"rocq has no kernel for the gate or the weighting of '{layer.layer_name}'; "
                "name it in `skip`"
            )

    def create_weights(self, layer: Any, *arguments: Any, **keywords: Any) -> None:
        with torch.device("meta"):
            UnquantizedFusedMoEMethod.create_weights(self, layer, *arguments, **keywords)
        initialize_online_processing(layer)

    def get_fused_moe_quant_config(self, layer: Any) -> None:
        return None

    def process_weights_after_loading(self, layer: Any) -> None:
        if layer.w13_weight.dim() != 3:
            return
        experts = Experts(
            self.take(layer, "w13_weight"),
            self.take(layer, "w2_weight"),
            self.activation,
            interleaved=self.activation == "swigluoai",
            gate_up_bias=getattr(layer, "w13_bias", None),
            down_bias=getattr(layer, "w2_bias", None),
            **self.options,
        )
        self.hold(layer, experts, layer.w2_weight)

    def apply(
        self,
        layer: Any,
        x: torch.Tensor,
        topk_weights: torch.Tensor,
        topk_ids: torch.Tensor,
        **_: Any,
    ) -> torch.Tensor:
        return layer.rocq(x, topk_ids, topk_weights, layer.expert_map)


@register_quantization_config("rocq")
class RocqConfig(QuantizationConfig):
    def get_name(self) -> str:
        return "rocq"

    def get_supported_act_dtypes(self) -> list[torch.dtype]:
        return list(HALVES)

    @classmethod
    def get_min_capability(cls) -> int:
        return 0

    @staticmethod
    def get_config_filenames() -> list[str]:
        return []

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "RocqConfig":
        raise ValueError(
            "vLLM cannot load a model that was saved with rocq's layers; give it the plain one"
        )

    def get_quant_method(self, layer: torch.nn.Module, prefix: str) -> Any:
        settings = read_settings()
        is_left = is_skipped(prefix, settings.skip)
        if isinstance(layer, LinearBase):
            return UnquantizedLinearMethod() if is_left else RocqLinearMethod(settings)
        is_experts = isinstance(layer, RoutedExperts)
        return RocqExpertsMethod(settings, layer) if is_experts and not is_left else None
