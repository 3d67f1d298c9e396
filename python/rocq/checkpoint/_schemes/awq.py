"""AWQ's GEMM layout, as AutoAWQ, GPTQModel, AutoRound and Quark write it."""

from ...tensor import QTensor
from .._build import Int4, stated_group
from .._settings import Settings
from .._weight import Weight
from . import quark
from .records import account_for_tools


def read(weight: Weight, settings: Settings) -> QTensor:
    account_for_tools(weight.layer, settings)
    # These come along from GPTQ's config class. AWQ's own word is zero_point.
    settings.ignore("sym", "desc_act")
    settings.choice("bits", "w_bit", among=[4])
    settings.choice("version", "format", "checkpoint_format", among=["gemm"], default="gemm")
    if settings.get("backend") == "llm-awq":
        raise ValueError(f"{settings.cite('backend')} is 'llm-awq', which packs in another way")
    block = stated_group(settings.need("group_size", "q_group_size"))

    is_by_quark = "pack_method" in settings or "export" in settings
    interleaved = quark.is_interleaved(settings)
    codes = Int4.across_rows(weight, ("qweight", "scales", "qzeros"), interleaved)
    if settings.flag("zero_point", default=True) or (codes.zeros == 8).all():
        return codes.unsigned(block)
    # Quark's symmetric codes are two's complement, where the other tools add 8.
    if is_by_quark:
        return codes.signed(block)
    raise ValueError(
        f"{settings.cite('zero_point')} is false, but '{weight.key('qzeros')}' is not all 8"
    )
