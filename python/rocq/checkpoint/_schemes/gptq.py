"""GPTQ, as AutoGPTQ, GPTQModel, AutoRound and transformers write it."""

import numpy as np

from ...tensor import QTensor
from .._build import act_order, build_int4, nibbles, nibbles_by_row, stated_group
from .._settings import Settings
from .._weight import Weight
from .records import account_for_tools


def _version_1_zeros(words: np.ndarray, rows: int, settings: Settings) -> np.ndarray:
    """Version 1 stores a zero point less one, and packers differ over what that makes of 0.

    GPTQModel and AutoRound subtract from the whole word, so the next nibble lends. AutoGPTQ sets
    all the later nibbles of the word to 15, and reads each nibble on its own.
    """
    makers = str(settings.table("meta").get("quantizer")).lower()
    if "gptqmodel" in makers or "autoround_version" in settings:
        return nibbles_by_row(words.view(np.uint32) + np.uint32(0x11111111), rows)
    wraps = nibbles(words).reshape(*words.shape, 8) == 15
    if "auto_gptq" not in makers and (wraps[..., :-1] & ~wraps[..., 1:]).any():
        raise ValueError(
            "it has a zero point of 0, which packers of GPTQ v1 store in different ways, and "
            "no meta.quantizer in its quantization_config names gptqmodel or auto_gptq"
        )
    return (nibbles_by_row(words, rows) + 1) & 15


def _zeros(weight: Weight, settings: Settings, groups: int, rows: int) -> np.ndarray | None:
    version = settings.choice(
        "checkpoint_format", "format", among=("gptq", "gptq_v2"), default="gptq"
    )
    is_symmetric = settings.flag("sym")
    if is_symmetric and "qzeros" not in weight:
        return None
    words = weight.get("qzeros", "int32", (groups, -(-rows // 8)))
    if not is_symmetric and version == "gptq":
        return _version_1_zeros(words, rows, settings)
    stored = nibbles_by_row(words, rows)
    if not is_symmetric:
        return stored
    # Published models have either, whichever version they state.
    if (stored == 7).all() or (stored == 8).all():
        return None
    raise ValueError(f"{settings.cite('sym')} is true, but '{weight.key('qzeros')}' is not all 8")


def read(weight: Weight, settings: Settings) -> QTensor:
    account_for_tools(weight.layer, settings)
    settings.ignore("backend")
    settings.choice("bits", among=[4])
    settings.choice("is_marlin_format", among=[False], default=False)
    block = stated_group(settings.need("group_size"))

    words = weight.get("qweight", "int32", (None, None))
    columns, rows = 8 * words.shape[0], words.shape[1]
    scales = weight.get("scales", shape=(None, rows))
    zeros = _zeros(weight, settings, *scales.shape)
    has_groups = settings.flag("desc_act") or "g_idx" in weight
    order = act_order(weight.get("g_idx", shape=(columns,)) if has_groups else None, block)
    data = np.ascontiguousarray(words.T).view(np.uint8)
    return build_int4(columns, data, scales.T, zeros, block, order)
