"""Fills a model from a checkpoint, one weight at a time.

A weight that rocq will hold is empty while transformers loads the rest.
"""

import collections
import contextlib
import contextvars
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import core_model_loading as conversions
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.quantizers import HfQuantizer, register_quantizer
from transformers.utils.logging import tqdm

from .._joining import concatenate, stack
from ..checkpoint import Checkpoint, CheckpointError
from ..checkpoint._base import Tensor
from ..tensor import QTensor, quantize
from . import _gguf, _modules, _saved
from ._compiling import compile_model
from ._config import LOADING


class _Reading(NamedTuple):
    checkpoint: Checkpoint
    is_gguf: bool
    # What transformers loads. It is filled once the model's modules are known.
    state: dict[str, Any]


_reading: contextvars.ContextVar[_Reading] = contextvars.ContextVar("reading")


@contextlib.contextmanager
def reading(checkpoint: Checkpoint, is_gguf: bool) -> Iterator[dict[str, Any]]:
    token = _reading.set(_Reading(checkpoint, is_gguf, {}))
    try:
        yield _reading.get().state
    finally:
        _reading.reset(token)


class _Lazy:
    """Like a slice of safetensors, it takes memory only when transformers gets to it."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __getitem__(self, _: Any) -> torch.Tensor:
        held = self._tensor
        array = np.array(held, order="C") if isinstance(held, np.ndarray) else held.dequantize()
        bits = torch.from_numpy(array.view(f"u{array.itemsize}"))
        return bits.view(getattr(torch, array.dtype.name))


class _Quantize(conversions.ConversionOps):
    def __init__(self, quantizer: "_Quantizer") -> None:
        self._quantizer = quantizer

    def convert(self, tensors: dict[str, Any], model: Any, **_: Any) -> dict[str, Any]:
        return {
            key: self._quantizer.quantize(model, key, each[0] if isinstance(each, list) else each)
            for key, each in tensors.items()
        }


def _join(converter: Any, sources: Mapping[Any, list[QTensor]]) -> QTensor:
    """rocq's reader has already put K last, so a transpose is nothing to do."""
    parts = [sources[pattern] for pattern in (converter.source_patterns if converter else [None])]
    for step in converter.operations if converter else []:
        if type(step) is conversions.MergeModulelist:
            parts = [[stack(each)] for each in parts]
        elif type(step) is conversions.Concatenate:
            parts = [[concatenate([tensor for each in parts for tensor in each], step.dim)]]
        elif type(step) is not conversions.Transpose:
            raise ValueError(f"transformers would apply {type(step).__name__} to its codes")
    return parts[0][0]


@register_quantizer(LOADING)
class _Quantizer(HfQuantizer):
    is_trainable = False

    def is_serializable(self) -> bool:
        return True

    def _process_model_before_weight_loading(self, model: Any, **_: Any) -> None:
        checkpoint, is_gguf, state = _reading.get()
        self._shapes = {
            f"{name}.{key}": shape
            for name, module in model.named_modules()
            for key, shape in _modules.list_weights(module).items()
        }
        self._weights: dict[str, QTensor] = {}
        readers: dict[str, Callable[[], Tensor]] = (
            _gguf.rename(checkpoint, model)
            if is_gguf
            else {key: functools.partial(checkpoint.__getitem__, key) for key in checkpoint}
        )
        plain = self._read(model, readers, state)
        self._untie(model, plain, state)
        for key, weight in self._weights.items():
            state[key] = self._vacate(model, key, len(weight.shape))
        if not self._weights and self.quantization_config.weights is None:
            raise ValueError(
                f"{checkpoint.path} has no quantized weights; name a format to quantize them to, "
                'as in RocqConfig("mxfp4")'
            )

    def _read(
        self, model: Any, readers: Mapping[str, Callable[[], Tensor]], state: dict[str, Any]
    ) -> dict[str, _Lazy]:
        """Takes the quantized weights, and gives the other tensors by their names in the model."""
        steps, own = get_model_conversion_mapping(model), model.state_dict()
        renamings = [step for step in steps if isinstance(step, conversions.WeightRenaming)]
        converters = [step for step in steps if isinstance(step, conversions.WeightConverter)]
        by_pattern = {pattern: each for each in converters for pattern in each.source_patterns}
        sources: dict[str, Any] = collections.defaultdict(lambda: collections.defaultdict(list))
        plain = {}
        for key in tqdm(sorted(readers, key=conversions.dot_natural_key), desc="Reading weights"):
            target, pattern = conversions.rename_source_key(
                key, renamings, converters, model.base_model_prefix, own
            )
            if target not in own and key in own:
                target, pattern = key, None
            tensor = readers[key]()
            if isinstance(tensor, QTensor) and target in self._shapes:
                sources[target][pattern].append(tensor)
                continue
            if isinstance(tensor, QTensor) and target in own:
                self._check_dequantizing(model, target, tensor)
            state[key] = plain[target] = _Lazy(tensor)
        for target in list(sources):
            parts = sources.pop(target)
            try:
                if target in plain:
                    raise ValueError("only some of its parts are quantized")
                self._weights[target] = _join(by_pattern.get(next(iter(parts))), parts)
                if (shape := self._weights[target].shape) != self._shapes[target]:
                    raise ValueError(f"it is {shape}, but the model has {self._shapes[target]}")
            except ValueError as error:
                raise CheckpointError(f"cannot load '{target}': {error}") from error
        return plain

    def _check_dequantizing(self, model: Any, target: str, tensor: QTensor) -> None:
        kind = type(model.get_submodule(target.rpartition(".")[0])).__name__
        if len(tensor.shape) > 2 or tensor.inputs is not None:
            raise CheckpointError(f"cannot load '{target}': rocq has no kernel for this {kind}")
        warnings.warn(
            f"rocq cannot stand in for a {kind}, so its weights are dequantized", stacklevel=1
        )

    def _untie(self, model: Any, plain: Mapping[str, _Lazy], state: dict[str, Any]) -> None:
        """A head and an embedding each get a module of their own, if rocq holds either."""
        for target, source in list(model.all_tied_weights_keys.items()):
            is_held = source in self._weights or target in self._weights
            if not (is_held or self.param_needs_quantization(model, target)):
                continue
            del model.all_tied_weights_keys[target]
            for config in model.config, model.config.get_text_config(decoder=True):
                config.tie_word_embeddings = False
            for lacking, other in (target, source), (source, target):
                if lacking in plain or lacking in self._weights:
                    continue
                if other in self._weights:
                    self._weights[lacking] = self._weights[other]
                elif other in plain:
                    state[lacking] = plain[other]

    def _vacate(self, model: Any, key: str, rank: int) -> torch.Tensor:
        name, _, own = key.rpartition(".")
        module = model.get_submodule(name)
        empty = getattr(module, own).new_empty([0] * rank)
        setattr(module, own, torch.nn.Parameter(empty, requires_grad=False))
        return torch.empty_like(empty, device="cpu")

    def param_needs_quantization(self, model: Any, param_name: str, **_: Any) -> bool:
        name = param_name.rpartition(".")[0]
        return (
            param_name in self._shapes
            and param_name not in self._weights
            and type(model.get_submodule(name)) is not torch.nn.Embedding
            and self.quantization_config.quantizes(name)
        )

    def get_quantize_ops(self) -> _Quantize:
        return _Quantize(self)

    def quantize(self, model: Any, key: str, tensor: torch.Tensor) -> torch.Tensor:
        weight = _modules.orient(model.get_submodule(key.rpartition(".")[0]), tensor)
        if weight.shape != self._shapes[key]:
            raise ValueError(
                f"'{key}' is {tuple(weight.shape)}, but the model has {self._shapes[key]}"
            )
        self._weights[key] = quantize(weight.cpu(), self.quantization_config.weights)
        return self._vacate(model, key, tensor.dim()).to(tensor.device)

    def postprocess_model(self, model: Any, **_: Any) -> None:
        wanted = self.quantization_config
        names = dict.fromkeys(key.rpartition(".")[0] for key in self._weights)
        for name in tqdm(names, desc="Packing weights"):
            module = model.get_submodule(name)
            keys = [key for key in self._shapes if key.rpartition(".")[0] == name]
            if lacking := [key for key in keys if key not in self._weights]:
                raise CheckpointError(
                    f"'{lacking[0]}' is not quantized, but the rest of its module is"
                )
            weights = {key.rpartition(".")[2]: self._weights.pop(key) for key in keys}
            model.set_submodule(name, _modules.replacement(module, weights, wanted.layer_options))
        self.remove_quantization_config(model)
        _saved.describe(model, wanted.compile)
        compile_model(model, wanted.compile)
