"""GPTQ, as AutoGPTQ, GPTQModel, AutoRound and transformers write it."""

import numpy as np

from ...tensor import QTensor
from .._build import act_order, build, build_int4, flip, split_fields, stated_group, take_columns
from .._settings import Settings
from .._weight import Weight
from .records import account_for_tools


def _by_row(words: np.ndarray, bits: int, rows: int) -> np.ndarray:
    return np.ascontiguousarray(split_fields(words, bits)[:, :rows].T)


def _version_1_zeros(words: np.ndarray, bits: int, rows: int, settings: Settings) -> np.ndarray:
    """Version 1 stores a zero point less one, and packers differ over what that makes of 0.

    GPTQModel and AutoRound subtract from the whole word, so the next field lends. AutoGPTQ sets
    all the later fields of the word to ones, and reads each field on its own.
    """
    makers, ones = str(settings.table("meta").get("quantizer")).lower(), 2**bits - 1
    if "gptqmodel" in makers or "autoround_version" in settings:
        return _by_row(words.view(np.uint32) + np.uint32(0xFFFFFFFF // ones), bits, rows)
    wraps = split_fields(words, bits).reshape(*words.shape, 32 // bits) == ones
    if "auto_gptq" not in makers and (wraps[..., :-1] & ~wraps[..., 1:]).any():
        raise ValueError(
            "it has a zero point of 0, which packers of GPTQ v1 store in different ways, and "
            "no meta.quantizer in its quantization_config names gptqmodel or auto_gptq"
        )
    return (_by_row(words, bits, rows) + 1) & ones


def _zeros(
    weight: Weight, settings: Settings, version: str, bits: int, groups: int, rows: int
) -> np.ndarray | None:
    is_symmetric = settings.flag("sym")
    if is_symmetric and "qzeros" not in weight:
        return None
    words = weight.get("qzeros", "int32", (groups, -(-rows * bits // 32)))
    if not is_symmetric and version == "gptq":
        return _version_1_zeros(words, bits, rows, settings)
    stored, centre = _by_row(words, bits, rows), 2 ** (bits - 1)
    if not is_symmetric:
        return stored
    # Published models have either, whichever version they state.
    if (stored == centre - 1).all() or (stored == centre).all():
        return None
    raise ValueError(
        f"{settings.cite('sym')} is true, but '{weight.key('qzeros')}' is not all {centre}"
    )


def read_version(weight: Weight, settings: Settings, version: str) -> QTensor:
    account_for_tools(weight.layer, settings)
    settings.ignore("backend")
    bits = settings.choice("bits", among=[4, 8])
    settings.choice("is_marlin_format", among=[False], default=False)
    block = stated_group(settings.need("group_size"))

    words = weight.get("qweight", "int32", (None, None))
    columns, rows = 32 // bits * words.shape[0], words.shape[1]
    scales = weight.get("scales", shape=(None, rows))
    has_groups = settings.flag("desc_act") or "g_idx" in weight
    order = act_order(weight.get("g_idx", shape=(columns,)) if has_groups else None, block)
    zeros = _zeros(weight, settings, version, bits, *scales.shape)
    if bits == 4:
        return build_int4(columns, words.T, scales.T, zeros, block, order)
    data = (
        np.ascontiguousarray(words.T).view(np.uint8)
        if order is None
        else take_columns(words.T, 8, order)
    )
    if zeros is None:
        return build("int8", data.shape, flip(data, 0x80), scales.T, block, column_order=order)
    return build("uint8", data.shape, data, scales.T, block, zero_points=zeros, column_order=order)


def read(weight: Weight, settings: Settings) -> QTensor:
    version = settings.choice(
        "checkpoint_format", "format", among=("gptq", "gptq_v2"), default="gptq"
    )
    return read_version(weight, settings, version)
