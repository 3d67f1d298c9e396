"""`quant_method = "auto-round"`, whose tensors are laid out as another maker's."""

import re

from ...tensor import QTensor
from .._build import MX_BLOCK, Int4, build_bytes, build_packed, stated_group
from .._settings import Settings
from .._weight import Weight
from . import gptq
from .records import AUTO_ROUND, account_for_tools

_AS_GPTQ = ("auto_round:auto_gptq", "auto_round:gptqmodel", "auto_round", "auto_round:exllamav2")
_MX_ELEMENTS = {4: "e2m1", 8: "e4m3"}


def _apply_own_settings(layer: str, settings: Settings) -> None:
    """A key of `extra_config` is a layer's name or a pattern."""
    layers = settings.table("extra_config")
    own = [key for key in layers if key == layer] or [k for k in layers if re.search(k, layer)]
    if own:
        settings.override(layers.section(own[0]))
    settings.ignore(*AUTO_ROUND)


def _read_mx(weight: Weight, settings: Settings) -> QTensor:
    account_for_tools(weight.layer, settings)
    settings.ignore("sym")
    settings.choice("data_type", among=("mx_fp", "mx_fp4", "mx_fp8"))
    settings.choice("group_size", among=[32])
    element = _MX_ELEMENTS[settings.choice("bits", among=_MX_ELEMENTS)]
    scales = weight.get("weight_scale")
    if element == "e4m3":
        return build_bytes(weight, element, scales, MX_BLOCK)
    return build_packed(element, weight.matrix("weight_packed", "uint8"), scales, MX_BLOCK)


def read(weight: Weight, settings: Settings) -> QTensor:
    _apply_own_settings(weight.layer, settings)
    others = "auto_round:auto_awq", "auto_round:llm_compressor"
    packing = settings.choice("packing_format", "backend", among=(*_AS_GPTQ, *others))
    if packing in _AS_GPTQ:
        # Only the layout that is named after AutoGPTQ stores a zero point less one.
        version = "gptq" if packing == "auto_round:auto_gptq" else "gptq_v2"
        return gptq.read_version(weight, settings, version)
    if packing == "auto_round:llm_compressor":
        return _read_mx(weight, settings)
    account_for_tools(weight.layer, settings)
    settings.ignore("sym")
    settings.choice("bits", among=[4])
    codes = Int4.across_rows(weight, ("qweight", "scales", "qzeros"), interleaved=True)
    return codes.unsigned(stated_group(settings.need("group_size")))
