"""Compiles a model's programs as it is loaded, and makes each of its layers one program."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves
from transformers import DynamicCache
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.utils.logging import tqdm

from ..torch import Embedding, Linear, backend, explain
from ..torch._quantized import Quantized
from . import _masks
from ._cache import PagedLayer, Step

# One function serves every model, with a graph for each kind of layer, batch and mask. What differs
# between two models must stay constant in each.
_TRACING = {"recompile_limit": 256, "automatic_dynamic_shapes": False, "specialize_float": True}


@functools.cache
def _compile_forward(kind: Any, target: str | None) -> Callable[..., Any]:
    options = {"target": target} if target else None
    return torch.compile(kind.forward, backend=backend, options=options)


class _Compiled:
    """The `forward` of a module. Modules of one class share their graphs."""

    def __init__(self, module: torch.nn.Module, target: str | None) -> None:
        self.module, self.target = module, target

    def run_eagerly(self, *arguments: Any, **keywords: Any) -> Any:
        return type(self.module).forward(self.module, *arguments, **keywords)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_compiling():
            return self.run_eagerly(*arguments, **keywords)
        for x in tree_leaves((arguments, keywords)):
            if isinstance(x, torch.Tensor):
                for axis in _find_dynamic_axes(x, keywords.get("cache")):
                    torch._dynamo.maybe_mark_dynamic(x, axis)
        with torch._dynamo.config.patch(_TRACING):
            return _compile_forward(self.module.__class__, self.target)(
                self.module, *arguments, **keywords
            )


def _find_dynamic_axes(x: torch.Tensor, cache: Any) -> range:
    """Those of the batch, the tokens and the pages."""
    if isinstance(cache, Step) and (x is cache.k_cache or x is cache.v_cache):
        return range(1)
    return range(x.dim() - x.is_floating_point())


class _CompiledLayer(_Compiled):
    """It sees the cache as plain tensors, so that its graph does not depend on its number."""

    def __init__(self, module: torch.nn.Module, target: str | None, attention: Any) -> None:
        super().__init__(module, target)
        self.attention = attention

    def find_step(self, x: torch.Tensor, cache: Any, mask: Any) -> Step | None:
        index, config = self.attention.layer_idx, self.attention.config
        if (
            type(cache) is not DynamicCache
            or cache.offloading
            or config._attn_implementation != "rocq"
        ):
            return None
        while cache.layer_class_to_replicate and len(cache.layers) <= index:
            cache.layers.append(cache.layer_class_to_replicate())
        if (layer := PagedLayer.take_over(cache.layers[index])) is None:
            return None
        (batch, new), runs = x.shape[:2], None
        if mask is not None:
            runs = _masks.find_runs(mask, batch, new, layer.get_seq_length() + new, layer.window)
            if runs is None:
                return None
        heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        like = x.new_empty(()).expand(batch, heads, new, self.attention.head_dim)
        cache.layers[index] = layer
        return layer.advance(like, runs, self.target)

    def __call__(self, x: torch.Tensor, *arguments: Any, **keywords: Any) -> Any:
        cache = keywords.get("cache")
        if torch.compiler.is_compiling() or (arguments and cache is None):
            return self.run_eagerly(x, *arguments, **keywords)
        if cache is not None:
            step = None
            if self.attention is not None and not arguments:
                step = self.find_step(x, cache, keywords.get("attention_mask"))
            if step is None:
                return self.run_eagerly(x, *arguments, **keywords)
            keywords |= {"cache": step, "attention_mask": None}
        return super().__call__(x, **keywords)


def _find_attention(layer: torch.nn.Module) -> Any:
    """The one module that uses the cache, if it is a plain causal attention."""
    users = [each for each in layer.modules() if each is not layer and hasattr(each, "layer_idx")]
    if (
        len(users) != 1
        or not hasattr(users[0], "head_dim")
        or not getattr(users[0], "is_causal", False)
    ):
        return None
    config = getattr(users[0], "config", None)
    unusual = "kv_lora_rank", "num_kv_shared_layers", "v_head_dim", "global_head_dim"
    is_plain = config is not None and not any(getattr(config, key, None) for key in unusual)
    return users[0] if is_plain else None


def _fuse(module: Any, target: str | None) -> list[torch.nn.Module]:
    """Gives the modules that it compiled: the layers, and the leaves between them."""
    if isinstance(module, GradientCheckpointingLayer):
        module.forward = _CompiledLayer(module, target, _find_attention(module))
    elif not module._modules and not isinstance(module, torch.nn.Dropout | torch.nn.Identity):
        module.forward = _Compiled(module, target)
    else:
        return [each for child in module.children() for each in _fuse(child, target)]
    return [module]


def _rehearse(model: Any, modules: list[torch.nn.Module]) -> None:
    """A prompt and one more token, for which the programs are compiled but not run."""
    with tqdm(total=2 * len(modules), desc="Compiling") as bar, explain(dry=True):
        # What a hook returns would replace the module's output.
        hooks = [each.register_forward_hook(lambda *_: bar.update() and None) for each in modules]
        try:
            prompt = torch.zeros((1, 3), dtype=torch.int64, device=model.device)
            options = {
                "attention_mask": torch.ones_like(prompt),
                "do_sample": False,
                "num_beams": 1,
            }
            model.generate(prompt, min_new_tokens=2, max_new_tokens=2, pad_token_id=0, **options)
        finally:
            for hook in hooks:
                hook.remove()


def _call_with_no_rows(module: Any) -> None:
    rows = module._handle.new_empty((0, module.in_features))
    if isinstance(module, Linear):
        module(rows)
    else:
        module(rows[:, 0].long())


def compile_model(model: Any, fuses: bool) -> None:
    target = next((each.target for each in model.modules() if isinstance(each, Quantized)), None)
    for module in model.modules():
        if hasattr(module, "is_causal"):
            module._rocq_target = target
    model.requires_grad_(False)
    if not fuses:
        for module in tqdm(
            [m for m in model.modules() if isinstance(m, Linear | Embedding)], desc="Compiling"
        ):
            _call_with_no_rows(module)
        return
    modules = _fuse(model, target)
    if (
        model.can_generate()
        and not model.config.is_encoder_decoder
        and not model.config.sub_configs
    ):
        _rehearse(model, modules)
