"""Whether a tensor that no scheme reads holds values, and may be handed out as an array."""

import re

from ._weight import Model, Weight, is_coded, is_named_weight

# Beside a float weight, these say that the layer is more than a matmul with that weight.
_SIGNS = (
    *("weight_scale", "weight_scale_inv", "weight_global_scale", "weight_zero_point"),
    *("weight.absmax", "scale_weight", "qscale_weight"),
    *("pre_quant_scale", "input_prescale", "input_rotation", "forward_hadamard_matrix"),
)
_CONFIGURED_SIGNS = ("scale", "scales")


def _refuse(name: str, model: Model, other: str) -> ValueError:
    dtype = model.arrays[name].dtype
    return ValueError(
        f"it is {dtype}, and rocq does not know what '{other}' beside it does to its values"
    )


def check_codes(name: str, model: Model) -> None:
    """FP8, bytes and packed words are values only if nothing beside them could be their scale."""
    array, module = model.arrays[name], name.rpartition(".")[0]
    others = model.named_after(name)
    if is_named_weight(name):
        others += Weight(name, model).unexplained()
    elif array.ndim > 1:
        others += model.beside(name) if module else model.under("scale")
    if array.dtype.itemsize > 1 and not is_named_weight(name):
        # Wider integers are also indices, such as a router's table beside its weight.
        own = model.arrays.get(f"{module}.weight")
        if array.ndim < 2 or (own is not None and not is_coded(own)):
            others = model.named_after(name)
        if not model.is_configured:
            others = [other for other in others if re.search("scale|zero|codebook", other)]
    for other in others:
        if other != name and not other.endswith("bias"):
            raise _refuse(name, model, other)
    if model.is_configured and array.ndim > 1 and array.dtype.name.startswith("float8"):
        raise ValueError(f"it is {array.dtype} in a quantized checkpoint, but it has no scale")


def check_floats(weight: Weight, is_known_method: bool) -> None:
    """Models keep parameters of their own beside a weight, so only some tensors refuse it."""
    roles = _SIGNS + _CONFIGURED_SIGNS if weight.model.is_configured else _SIGNS
    signs = set(map(weight.key, roles))
    for other in weight.unexplained():
        if other in signs or not (is_known_method or other.endswith("bias")):
            raise _refuse(weight.name, weight.model, other)
