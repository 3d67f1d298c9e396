"""How each maker's tensors and settings become a QTensor.

A scheme asks its `Weight` and its `Settings` for all that it uses, and tells them what it knows to
be harmless. Whatever is then left in either refuses the weight.
"""

import contextlib
import dataclasses
import functools
import math
import re
from collections.abc import Callable, Iterator

import numpy as np

from ...tensor import QTensor
from .._base import Readers
from .._experts import check_orientation
from .._plain import check_codes, check_floats
from .._settings import Settings
from .._weight import Model, Weight, is_coded, is_named_weight
from . import auto_round, awq, compressed_tensors, fp8, gpt_oss, gptq, modelopt, quark, unconfigured
from .records import LAYER_LISTS

_SCHEMES: dict[str, Callable[[Weight, Settings], QTensor]] = {
    "auto-round": auto_round.read,
    "awq": awq.read,
    "compressed-tensors": compressed_tensors.read,
    "fbgemm_fp8": fp8.read_fbgemm,
    "fp8": fp8.read,
    "gptq": gptq.read,
    "modelopt": modelopt.read,
    "mxfp4": gpt_oss.read,
    "mxfp8": fp8.read_mx,
    "quark": quark.read,
}
# The schemes that have something to say about a weight that is stored as floats.
_FLOAT_CHECKS = {"compressed-tensors": compressed_tensors.check_floats, "quark": quark.check_floats}
_MAX_CITED = 4


@contextlib.contextmanager
def _reading(model: Model) -> Iterator[Settings]:
    try:
        yield Settings(model.config.sources)
    except (AttributeError, TypeError, re.error) as error:
        raise ValueError(f"the quantization_config is malformed: {error}") from error


def _method(model: Model, settings: Settings) -> str:
    implied = "modelopt" if "quant_algo" in settings else model.config.implied_method
    return str(settings.get("quant_method", "method", default=implied))


def _read_weight(name: str, model: Model) -> QTensor:
    weight = Weight(name, model)
    with _reading(model) as settings:
        settings.ignore(*LAYER_LISTS)
        if not model.is_configured:
            tensor = unconfigured.read(weight, settings)
        elif (method := _method(model, settings)) in _SCHEMES:
            tensor = _SCHEMES[method](weight, settings)
        else:
            raise ValueError(
                f"its quant_method is '{method}', and rocq reads {', '.join(_SCHEMES)}"
            )
    check_orientation(weight, tensor.shape)
    weight.ignore_activations(math.prod(tensor.shape[:-2]))
    unknown = [f"the setting {place}" for place in settings.unexplained()]
    unknown += [f"the tensor '{key}'" for key in weight.unexplained()]
    if unknown:
        cited, more = ", ".join(unknown[:_MAX_CITED]), len(unknown[_MAX_CITED:])
        cited += f" and {more} more" if more else ""
        raise ValueError(f"rocq does not know what these do to its values: {cited}")
    return dataclasses.replace(tensor, inputs=weight.inputs) if weight.inputs else tensor


def _read_array(name: str, model: Model) -> np.ndarray:
    array = model.arrays[name]
    is_stack = model.is_configured and array.ndim == 3
    if is_coded(array):
        check_codes(name, model)
    elif is_stack or (array.ndim > 1 and is_named_weight(name)):
        weight, method = Weight(name, model), None
        weight.ignore("weight")
        weight.ignore_activations(1)
        with _reading(model) as settings:
            # Where the files name two methods, neither is known to apply.
            with contextlib.suppress(ValueError):
                method = _method(model, settings)
            if method in _FLOAT_CHECKS:
                _FLOAT_CHECKS[method](weight, settings)
        check_floats(weight, is_stack or not model.is_configured or method in _SCHEMES)
    return array.view()


def readers_of(model: Model) -> Readers:
    weights = model.find_weights()
    parts = {key for name in weights for key in Weight(name, model).parts()}
    arrays = {name: _read_array for name in model.arrays if name not in parts}
    reads = arrays | dict.fromkeys(weights, _read_weight)
    return {name: functools.partial(read, name, model) for name, read in reads.items()}
