"""Writing keys and values to a paged cache."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _heads, _ir
from ._functions import program_for
from ._heads import FP8, Heads, Type
from ._operands import Array, as_array
from .tensor import element_name


def _encode(f: _ir.Function, new: _ir.Value, scale: _ir.Value, cache: _ir.Tensor) -> _ir.Value:
    """As the cache stores it. FP8 saturates, as an infinity would spoil every later token."""
    element = "f32" if cache.is_quantized else cache.element

    def divide(number: _ir.Value) -> _ir.Value:
        number = f.op("arith.divf", [f.convert(number, "f32"), scale], "f32")
        if element in FP8:
            number = f.op("arith.minimumf", [number, f.constant(FP8[element])], "f32")
            number = f.op("arith.maximumf", [number, f.constant(-FP8[element])], "f32")
        return f.convert(number, element)

    stored = f.map([new], element, divide)
    if cache.is_quantized:
        return f.op("rocq.quantize", [stored], cache._replace(shape=_ir.tensor_type(new).shape))
    return stored


def build(
    f: _ir.Function, writes: Sequence[tuple[_ir.Value, _ir.Value, _ir.Value]], slots: _ir.Value
) -> list[_ir.Value]:
    """Each write is a cache, its new tokens and its scale. Gives the caches afterwards."""
    # One scatter writes all that has one shape.
    alike: dict[tuple[int | None, ...], list[tuple[_ir.Value, _ir.Value]]] = {}
    for cache, new, scale in writes:
        type = _ir.tensor_type(cache)
        alike.setdefault(type.shape, []).append((_encode(f, new, scale, type), cache))
    results = []
    for (_, page, *_), pairs in alike.items():
        sources, caches = zip(*pairs, strict=True)
        place = f"slot floordiv {page}, slot mod {page}, head, column"
        results += f.op_of_groups(
            "rocq.scatter",
            [sources, caches, [slots]],
            [cache.type for cache in caches],
            map=_ir.Spelled(f"affine_map<(token, head, column, slot) -> ({place})>"),
            skip=True,
        )
    return results


@dataclasses.dataclass(frozen=True)
class _Write:
    caches: tuple[Type, ...]
    # The element types of the new keys and values.
    elements: tuple[str, ...]
    slot: str

    def source(self) -> str:
        f = _ir.Function("write_cache")
        slots = f.argument("slots", _ir.Tensor((None,), self.slot))
        writes = [
            (
                f.argument("cache", cache, tied=i, stride=stride),
                f.argument("new", _ir.Tensor((None, *cache.shape[2:]), self.elements[i])),
                f.argument("scale", "f32"),
            )
            for i, (cache, stride) in enumerate(self.caches)
        ]
        return f.finish(*build(f, writes, slots))


def _check_shapes(cache: Heads, new: Array, slots: Array, name: str) -> None:
    if new.shape != (*slots.shape, *cache.shape[2:]):
        raise ValueError(
            f"{name} must be [tokens, heads, size], with the tokens of slots {slots.shape} and the "
            f"heads and size of {name}_cache {cache.shape}, but is {new.shape}"
        )


def write_cache(
    k_cache: Any,
    v_cache: Any,
    k: Any,
    v: Any,
    slots: Any,
    k_scale: float = 1.0,
    v_scale: float = 1.0,
    *,
    target: str | None = None,
    device: str = "auto",
    stream: int = 0,
) -> None:
    """Writes `k / k_scale` and `v / v_scale` into their caches, in the caches' formats.

    A cache is [pages, page size, heads, size], and k and v are [tokens, heads, size]. `slots` has
    `page * page size + place` for each token, or -1 to skip it. With one cache for both, as MLA
    has, `v_cache` and `v` are None. `target`, `device` and `stream` are those of `rocq.linear`.
    """
    if (v_cache is None) != (v is None):
        raise ValueError("v_cache and v must both be given, or both be None")
    slots = as_array(slots, "slots", stream)
    slot = "i64" if slots.dtype == np.int64 and len(slots.shape) == 1 else "i32"
    if slot == "i32":
        slots = _heads.take_integers(slots, "slots", "tokens", stream)
    given = [("k", k_cache, k, k_scale), ("v", v_cache, v, v_scale)][: 1 if v is None else 2]
    types, elements, arrays, arguments = [], [], [slots], [slots]
    for name, cache, new, scale in given:
        viewed = _heads.take_heads(cache, f"{name}_cache", stream, is_cache=True)
        new = as_array(new, name, stream)
        types.append(_heads.describe_cache(viewed, f"{name}_cache"))
        elements.append(element_name(new.dtype, name))
        _check_shapes(viewed, new, slots, name)
        arrays += [viewed, new]
        arguments += [cache, new, _heads.check_scale(scale, f"{name}_scale")]
    if types[0].tensor.shape[1] != types[-1].tensor.shape[1]:
        raise ValueError("k_cache and v_cache must have the same page size")
    program = program_for(_Write(tuple(types), tuple(elements), slot), target, device, *arrays)
    program(*arguments, stream=stream)
