"""NVIDIA's ModelOpt, whose settings stand in hf_quant_config.json, config.json or both."""

from ...inputs import Inputs
from ...tensor import QTensor
from .._build import MX_BLOCK, build_bytes, build_nvfp4, build_packed
from .._settings import Settings
from .._weight import Weight
from .fp8 import coarse_block

# The weights' format in each quant_algo.
_FORMATS = {
    **dict.fromkeys(("fp8", "fp8_per_channel_per_token"), "e4m3"),
    **dict.fromkeys(("w8a16", "w8a8_sq_per_channel"), "int8"),
    **dict.fromkeys(("nvfp4", "w4a16_nvfp4", "nvfp4_awq"), "nvfp4"),
    **dict.fromkeys(("mxfp4", "w4a16_mxfp4", "w4a8_mxfp4_fp8"), "mxfp4"),
    "mxfp8": "mxfp8",
}
# The activations' format, where they are quantized.
_ACTIVATIONS = {
    **dict.fromkeys(("fp8", "w4a8_mxfp4_fp8"), "fp8_tensor"),
    **dict.fromkeys(("nvfp4", "nvfp4_awq"), "nvfp4"),
    "fp8_per_channel_per_token": "fp8",
    "w8a8_sq_per_channel": "<int8, scale = f32, block = ?x?>",
    "mxfp4": "mxfp4",
    "mxfp8": "mxfp8_e4m3",
}
_KV_CACHE = (
    *("kv_cache_quant_algo", "kv_cache_scheme", "kv_cache_quantized_layers"),
    *("kv_cache_schema_version", "kv_cache_deployment_supported"),
)
# What config_groups restates of quant_algo, for readers of compressed-tensors.
_RESTATED = ("type", "num_bits", "dynamic", "strategy", "group_size", "block_structure")


def _account_for_extras(settings: Settings) -> None:
    """The scales' shape shows the group size. Only some layers keep their pre_quant_scale."""
    settings.ignore("group_size", "pre_quant_scale")
    settings.choice("has_zero_point", among=[False], default=False)


def _algorithm(weight: Weight, settings: Settings) -> str:
    """In a mixed model, a layer has the entry of its own name or of a module that holds it."""
    steps = weight.layer.split(".")
    names = [".".join(steps[:length]) for length in range(len(steps), 0, -1)]
    groups = settings.table("config_groups")
    for name in groups:
        if {"Linear", *names}.intersection(groups.table(name).get("targets", default=[])):
            group = groups.section(name)
            group.ignore("targets", "input_activations")
            group.section("weights").ignore(*_RESTATED)
            _account_for_extras(group)

    _account_for_extras(settings)
    layers = settings.table("quantized_layers")
    if settings.get("quant_algo") == "mixed_precision":
        if (entry := next((name for name in names if name in layers), None)) is None:
            raise ValueError("quantized_layers has no entry for its layer")
        settings = layers.section(entry)
        _account_for_extras(settings)
    return str(settings.choice("quant_algo", among=_FORMATS))


def read(weight: Weight, settings: Settings) -> QTensor:
    if "pre_quant_scale" in weight:
        weight.inputs = Inputs(weight.get("pre_quant_scale"))
    settings.ignore("producer", "quant_library", *_KV_CACHE)
    algorithm = _algorithm(weight, settings)
    weight.quantizes_input(_ACTIVATIONS.get(algorithm), weight.find("input_scale"))
    format, scales = _FORMATS[algorithm], weight.get("weight_scale")
    if format == "nvfp4":
        return build_nvfp4(weight.matrix("weight", "uint8"), scales, weight.get("weight_scale_2"))
    if format == "mxfp4":
        return build_packed("e2m1", weight.matrix("weight", "uint8"), scales, MX_BLOCK)
    if format == "mxfp8":
        return build_bytes(weight, "e4m3", scales, MX_BLOCK)
    return build_bytes(weight, format, scales, coarse_block(weight, scales))
