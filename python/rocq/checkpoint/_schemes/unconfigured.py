"""With no config: the layouts that their tensors' names, types and shapes settle."""

import numpy as np

from ...tensor import QTensor
from .._build import BYTE_ELEMENTS, MX_BLOCK, build_bytes, build_packed
from .._settings import Settings
from .._weight import Weight
from . import gpt_oss
from .fp8 import coarse_block


def read(weight: Weight, settings: Settings) -> QTensor:
    if "weight_blocks" in weight or "weight.blocks" in weight:
        return gpt_oss.read(weight, settings)
    codes_role = weight.first_of("weight", "weight_packed")
    if codes_role in weight:
        scales_role = weight.first_of("weight_scale", "weight_scale_inv")
        data, scales = weight.matrix(codes_role), weight.get(scales_role)
        if data.dtype == scales.dtype == np.uint8 and data.size == 16 * scales.size:
            return build_packed("e2m1", data, scales, MX_BLOCK)
        # A weight_scale_inv multiplies for some makers and divides for others.
        is_coarse = scales.size == 1 or scales.shape in (data.shape[:-1], (*data.shape[:-1], 1))
        if data.dtype.name in BYTE_ELEMENTS and is_coarse and scales_role == "weight_scale":
            return build_bytes(weight, data.dtype.name, scales, coarse_block(weight, scales))
    raise ValueError("it is quantized, but no config.json beside it has a quantization_config")
