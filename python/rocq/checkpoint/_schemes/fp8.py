"""`quant_method = "fp8"`: DeepSeek, Qwen, Mistral, transformers, Quark, GPTQModel and AutoRound."""

import math

import numpy as np

from ...tensor import QTensor
from .._build import (
    MX_BLOCK,
    PER_ROW,
    PER_TENSOR,
    Block,
    build_bytes,
    build_packed,
    reciprocal,
    stated_block,
)
from .._settings import Settings
from .._weight import Weight
from . import quark
from .records import AUTO_ROUND, account_for_tools

_ACTIVATIONS = ("activation_scheme", "act_per_tensor", "kv_cache_scheme", "kv_cache_quant_targets")
# The types and shapes of the codes and scales say the same, and are checked.
_RESTATED = ("bits", "group_size", "sym", "desc_act", "weight_per_tensor", "packing_format")


def coarse_block(weight: Weight, scales: np.ndarray) -> Block:
    """One scale for each matrix, or else one for each row."""
    return PER_TENSOR if scales.size == math.prod(weight.matrix("weight").shape[:-2]) else PER_ROW


def _stated_type(settings: Settings) -> str:
    """Some say "e4m3", some "float8_e4m3fn", and some only "fp8"."""
    stated = settings.get("fmt") or "float8"
    stated = settings.get("format", "checkpoint_format", default=stated)
    return "float8" if stated == "fp8" else stated


def _note_activations(weight: Weight, settings: Settings, has_blocks: bool) -> None:
    """By itself, `dynamic` says only that there is no scale, and engines then choose by the GPU."""
    are_powers = settings.choice("scale_fmt", among=("float", "ue8m0"), default="float") == "ue8m0"
    scheme = settings.get("activation_scheme")
    if scheme == "static":
        weight.quantizes_input(
            "fp8_tensor", weight.find("input_scale", "activation_scale", "act_scale", "qscale_act")
        )
    elif scheme == "dynamic" and has_blocks and are_powers:
        weight.quantizes_input("<e4m3, scale = e8m0, block = 1x128>", rule="rceil")


def read_fbgemm(weight: Weight, settings: Settings) -> QTensor:
    """Its bound on the activations' scales is left out, so that no outlier is clipped."""
    settings.ignore("activation_scale_ub")
    weight.quantizes_input("fp8")
    return build_bytes(weight, "e4m3", weight.get("weight_scale"), PER_ROW)


def read_mx(weight: Weight, settings: Settings) -> QTensor:
    settings.ignore(*_ACTIVATIONS)
    settings.choice("weight_block_size", among=[[1, 32]], default=[1, 32])
    settings.choice("scale_fmt", among=["ue8m0"], default="ue8m0")
    scales = weight.get(weight.first_of("weight_scale_inv", "weight_scale"))
    if scales.itemsize != 1:
        raise ValueError(f"its scales are {scales.dtype}, and those of MXFP8 are bytes")
    weight.quantizes_input("mxfp8_e4m3")
    return build_bytes(weight, "e4m3", scales, MX_BLOCK)


def read(weight: Weight, settings: Settings) -> QTensor:
    account_for_tools(weight.layer, settings)
    settings.ignore(*_ACTIVATIONS, *_RESTATED, "is_checkpoint_fp8_serialized")
    settings.table("extra_config").section(weight.layer).ignore(*_RESTATED, *AUTO_ROUND)
    quark.account_for_export(settings)
    stated, size = _stated_type(settings), settings.get("weight_block_size")
    _note_activations(weight, settings, has_blocks=bool(size))

    # Despite its name, weight_scale_inv multiplies, unless GPTQModel wrote it.
    role = weight.first_of("weight_scale_inv", "weight_scale", "scale", "qscale_weight")
    scales = weight.get(role)
    by_gptqmodel = settings.choice("weight_scale_method", among=("tensor", "row", "block", None))
    if settings.choice("weight_scale_semantics", among=("inverse", None)) or by_gptqmodel:
        scales = reciprocal(weight.get("weight_scale_inv"))

    # DeepSeek-V4 packs its experts as MXFP4, in bytes that are typed as integers.
    experts = settings.choice("expert_dtype", among=("fp8", "fp4", None))
    has_fp4 = "fp4" in (experts, weight.model.config.of_model("expert_dtype"))
    if has_fp4 and weight.matrix("weight").dtype in (np.int8, np.uint8):
        return build_packed("e2m1", weight.matrix("weight"), scales, MX_BLOCK)
    block = stated_block("weight_block_size", size) if size else coarse_block(weight, scales)
    return build_bytes(weight, stated, scales, block)
