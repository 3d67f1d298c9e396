"""Attention and its cache in `torch.ops.rocq`.

A quantized operand is its data, with `format` and its other parts beside it. In `attention`,
`format` is that of q and k, and in the others that of the caches.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _attention, _kv_cache
from .._arrays import DTYPES
from .._operands import Shape
from .._rocq import numerics
from ._ops import as_weight, current_stream

_OPTIONS = (
    "float? scale=None, str? target=None, int? window=None, float? softcap=None, "
    "Tensor? sinks=None, float q_scale=1., int? value_size=None, ScalarType? dtype=None, "
    "bool batch_invariant=False, str? format=None"
)
_SCALES = "float k_scale=1., float v_scale=1."
# By name: the operands that may be quantized, and the signature.
_SCHEMAS = {
    "attention": (
        ("q", "k"),
        f"Tensor q, Tensor k, Tensor v, bool causal=False, {_OPTIONS}, {_SCALES}",
    ),
    "paged_attention": (
        ("k", "v"),
        "Tensor q, Tensor k, Tensor v, Tensor block_table, Tensor query_starts, Tensor lengths, "
        f"{_SCALES}, {_OPTIONS}",
    ),
}
_HALVES = {torch.float16: DTYPES["f16"], torch.bfloat16: DTYPES["bf16"]}


def find_shape(data: torch.Tensor, format: str | None) -> Shape:
    if format is None:
        return tuple(data.shape)
    return (*data.shape[:-1], data.shape[-1] * 8 // numerics.Format(format).bits)


def _join(data: torch.Tensor, parts: Sequence[torch.Tensor] | None, format: str | None) -> Any:
    if format is None:
        return data
    return as_weight([data, *(parts or [])], format, find_shape(data, format), sparse=False)


def _define_attention(name: str, has_lse: bool) -> None:
    quantized, signature = _SCHEMAS[name]
    parts = ", ".join(f"Tensor[]? {operand}_parts=None" for operand in quantized)
    schema = f"({signature}, {parts}) -> {'(Tensor, Tensor)' if has_lse else 'Tensor'}"
    parameters = torch._C.parse_schema(name + schema).arguments
    function: Callable[..., Any] = getattr(_attention, name)
    is_paged = name == "paged_attention"

    def bind(values: Sequence[Any]) -> dict[str, Any]:
        """The dispatcher leaves out the last arguments if they have their defaults."""
        given = {each.name: each.default_value for each in parameters}
        return given | dict(zip(given, values, strict=False))

    def allocate(*values: Any) -> Any:
        given = bind(values)
        shapes = [find_shape(given[x], given["format"] if x in quantized else None) for x in "qkv"]
        q, k, v = shapes
        shape = _attention.find_result_shape(q, k, v, is_paged, given["value_size"])
        halves = (given[x].dtype for x in "qkv" if given[x].dtype in _HALVES)
        output = given["q"].new_empty(shape, dtype=given["dtype"] or next(halves, torch.bfloat16))
        return (output, output.new_empty(shape[:-1], dtype=torch.float32)) if has_lse else output

    def run(*values: Any) -> Any:
        given, out = bind(values), allocate(*values)
        stream, format = current_stream(given["q"], "q"), given.pop("format")
        for key, value in given.items():
            if isinstance(value, torch.Tensor) and not (is_paged and key in ("k", "v")):
                given[key] = value.contiguous()
        for operand in quantized:
            given[operand] = _join(given[operand], given.pop(f"{operand}_parts"), format)
        given["dtype"] = _HALVES.get(given["dtype"], given["dtype"])
        heads = [given.pop(operand) for operand in "qkv"]
        return function(*heads, **given, lse=has_lse, out=out, stream=stream)

    op = torch.library.custom_op(
        f"rocq::{name}{'_lse' * has_lse}", run, mutates_args=(), schema=schema
    )
    op.register_fake(allocate)


for _name in _SCHEMAS:
    _define_attention(_name, has_lse=False)
    _define_attention(_name, has_lse=True)


@torch.library.custom_op(
    "rocq::write_cache",
    mutates_args=("k_cache", "v_cache", "k_parts", "v_parts"),
    # PyTorch 2.14 infers none for an optional list.
    schema="(Tensor(a!) k_cache, Tensor(b!)? v_cache, Tensor k, Tensor? v, Tensor slots, "
    f"{_SCALES}, str? target=None, str? format=None, Tensor(c!)[]? k_parts=None, "
    "Tensor(d!)[]? v_parts=None) -> ()",
)
def write_cache(
    k_cache: torch.Tensor,
    v_cache: torch.Tensor | None,
    k: torch.Tensor,
    v: torch.Tensor | None,
    slots: torch.Tensor,
    k_scale: float = 1.0,
    v_scale: float = 1.0,
    target: str | None = None,
    format: str | None = None,
    k_parts: list[torch.Tensor] | None = None,
    v_parts: list[torch.Tensor] | None = None,
) -> None:
    _kv_cache.write_cache(
        _join(k_cache, k_parts, format),
        None if v_cache is None else _join(v_cache, v_parts, format),
        k.contiguous(),
        None if v is None else v.contiguous(),
        slots.contiguous(),
        k_scale,
        v_scale,
        target=target,
        stream=current_stream(k, "k"),
    )
