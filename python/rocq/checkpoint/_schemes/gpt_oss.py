"""gpt-oss's MXFP4 experts, under the original names or those of transformers."""

from ...tensor import QTensor
from .._build import MX_BLOCK, build_packed
from .._settings import Settings
from .._weight import Weight


def read(weight: Weight, settings: Settings) -> QTensor:
    settings.ignore("dequantize")
    role = weight.first_of("weight_blocks", "weight.blocks")
    blocks = weight.get(role, "uint8")
    if blocks.ndim < 3 or blocks.shape[-1] != 16:
        raise ValueError(f"its blocks have the shape {blocks.shape}, and not 16 bytes each")
    data = blocks.reshape(*blocks.shape[:-2], 16 * blocks.shape[-2])
    scales = weight.get(role.replace("blocks", "scales"), "uint8")
    return build_packed("e2m1", data, scales, MX_BLOCK)
