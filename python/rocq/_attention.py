"""Attention, with no MLIR to write."""

import dataclasses
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from . import _heads, _ir
from ._arrays import DTYPES, half_name
from ._functions import check_flag, program_for
from ._heads import HALVES, Heads, Type
from ._operands import Array, Shape, as_array
from .tensor import element_name

_MOST_HEADS = 4096
MOST_HEAD_SIZE = 576


class Options(TypedDict, total=False):
    # It multiplies the scores, and defaults to `1 / sqrt(size)`.
    scale: float | None
    # How many keys a query sees, its own included. It implies a causal mask.
    window: int | None
    # A score s becomes `softcap * tanh(s / softcap)`.
    softcap: float | None
    # For each head, one more score that has no value.
    sinks: Any
    # A stored query times this is the query.
    q_scale: float
    # The result takes so many of the first columns of v.
    value_size: int | None
    # That of the result. It defaults to the 16-bit type of an operand, or else to bfloat16.
    dtype: DTypeLike | None
    # Also returns the logarithm of each query's sum of exponentials, as float32.
    lse: bool
    # These five are those of `rocq.linear`. With `lse`, `out` is a pair.
    batch_invariant: bool
    target: str | None
    device: str
    out: Any
    stream: int


class Scoring(NamedTuple):
    causal: bool
    scale: float | None
    window: int | None
    softcap: float | None


def build(
    f: _ir.Function,
    operands: Sequence[_ir.Value],
    sinks: _ir.Value | None,
    scales: Sequence[_ir.Value],
    result: _ir.Tensor,
    scoring: Scoring,
    has_lse: bool,
) -> list[_ir.Value]:
    """The operands are q, k and v, and any tables of pages. `scales` are none, or k's and v's."""
    lse = [_ir.Tensor(result.shape[:-1], "f32")] if has_lse else []
    optional = sinks and f.cast(sinks, "f32"), *(scales if scales else (None, None))
    return f.op_of_groups(
        "rocq.paged_attention" if len(operands) > 3 else "rocq.attention",
        [[operand] for operand in (*operands, *optional)],
        [result, *lse],
        causal=scoring.causal,
        scale=None if scoring.scale is None else _ir.f32(scoring.scale),
        window=scoring.window and _ir.i32(scoring.window),
        softcap=scoring.softcap and _ir.f32(scoring.softcap),
    )


@dataclasses.dataclass(frozen=True)
class _Attention:
    operands: tuple[Type, ...]
    result: _ir.Tensor
    is_paged: bool
    scoring: Scoring
    sinks: str | None
    is_scaled: bool
    has_lse: bool
    is_batch_invariant: bool

    def source(self) -> str:
        f = _ir.Function("paged_attention" if self.is_paged else "attention")
        operands = [f.argument("heads", type.tensor, stride=type.stride) for type in self.operands]
        if self.is_paged:
            for each, rank in ("table", 2), ("starts", 1), ("lengths", 1):
                operands.append(f.argument(each, _ir.Tensor((None,) * rank, "i32")))
        heads = self.result.shape[-2:-1]
        sinks = f.argument("sinks", _ir.Tensor(heads, self.sinks)) if self.sinks else None
        scales = [f.argument("scale", "f32") for _ in range(2 * self.is_scaled)]
        results = build(f, operands, sinks, scales, self.result, self.scoring, self.has_lse)
        return f.finish(*results, batch_invariant=self.is_batch_invariant)


def find_result_shape(
    q: Shape, k: Shape, v: Shape, is_paged: bool, value_size: int | None = None
) -> Shape:
    def refuse(need: str) -> ValueError:
        axes = "[batch, tokens, heads, size]"
        if is_paged:
            axes = "[tokens, heads, size] for q and [pages, page size, heads, size] for a cache"
        return ValueError(f"{need}, but q is {q}, k is {k} and v is {v}; the axes are {axes}")

    if not len(q) + is_paged == len(k) == len(v) == 4:
        raise refuse(
            "q must have three axes and a cache four"
            if is_paged
            else "q, k and v must have four axes"
        )
    if k[:3] != v[:3]:
        outer = "pages, page size" if is_paged else "batch, tokens"
        raise refuse(f"k and v must have the same {outer} and heads")
    if q[-1] != k[3] or not (is_paged or q[0] == k[0]):
        raise refuse(f"q and k must have the same {'' if is_paged else 'batch and '}head size")
    if not 0 < q[-2] <= _MOST_HEADS or k[2] == 0 or q[-2] % k[2]:
        raise refuse(f"q must have 1 to {_MOST_HEADS} heads, and a multiple of those of k")
    if not (0 < q[-1] <= MOST_HEAD_SIZE and 0 < v[3] <= MOST_HEAD_SIZE):
        raise refuse(f"a head size must be from 1 to {MOST_HEAD_SIZE}")
    if value_size is not None and not 0 < value_size <= v[3]:
        raise refuse(f"value_size is {value_size}, and must be from 1 to the head size of v")
    return (*q[:-1], value_size or v[3])


def _choose_result(types: Sequence[Type], dtype: DTypeLike | None) -> str:
    halves = [type.element for type in types if type.element in HALVES]
    result = next(iter(halves), "bf16") if dtype is None else half_name(np.dtype(dtype))
    if result is None:
        raise TypeError(f"dtype must be float16 or bfloat16, not {dtype}")
    if any(half != result for half in halves):
        q, k, v = (DTYPES.get(type.element, type.element) for type in types)
        raise TypeError(
            "those of q, k, v and the result that have 16 bits must all be float16 or all be "
            f"bfloat16, but they are {q}, {k}, {v} and {DTYPES[result]}"
        )
    return result


def check_scoring(causal: bool, options: Mapping[str, Any]) -> Scoring:
    scale, window, softcap = options.get("scale"), options.get("window"), options.get("softcap")
    if scale is not None and not abs(scale := float(scale)) <= 2.0**127:
        raise ValueError(f"scale is {scale}, but must be at most 2^127 in magnitude")
    if window is not None and not 0 < (window := operator.index(window)) < 2**31:
        raise ValueError(f"window is {window}, but must be from 1 to 2^31 - 1, or None")
    if softcap is not None and not 2.0**-10 <= (softcap := float(softcap)) <= 2.0**10:
        raise ValueError(f"softcap is {softcap}, but must be from 2^-10 to 2^10, or None")
    return Scoring(check_flag(causal, "causal"), scale, window, softcap)


def check_scales(q_scale: float, k_scale: float, v_scale: float) -> list[float]:
    """Those that the op takes: of the keys, and of the values."""
    both = _heads.check_scale(q_scale, "q_scale") * _heads.check_scale(k_scale, "k_scale")
    return [_heads.check_scale(both, "q_scale * k_scale"), _heads.check_scale(v_scale, "v_scale")]


def _attend(
    heads: Sequence[Heads],
    pages: Sequence[Array],
    causal: bool,
    k_scale: float,
    v_scale: float,
    options: Options,
) -> Any:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"attention has no option {min(unknown)!r}")
    (q, k, v), stream = heads, options.get("stream", 0)
    value_size = options.get("value_size")
    value_size = None if value_size is None else operator.index(value_size)
    shape = find_result_shape(q.shape, k.shape, v.shape, bool(pages), value_size)
    types = [_heads.describe(q, "q", static_axes=2)] + [
        _heads.describe_cache(each, f"{name}_cache") if pages else _heads.describe(each, name, 2)
        for each, name in [(k, "k"), (v, "v")]
    ]
    arrays = [*heads, *pages]
    sinks = options.get("sinks")
    if sinks is not None:
        sinks = as_array(sinks, "sinks", stream)
        if sinks.shape != shape[-2:-1]:
            raise ValueError(f"sinks must have the shape {shape[-2:-1]}, not {sinks.shape}")
        if isinstance(sinks, np.ndarray) and sinks.dtype == np.float64:
            sinks = sinks.astype(np.float32)
        arrays.append(sinks)
    scales = check_scales(options.get("q_scale", 1), k_scale, v_scale)
    description = _Attention(
        tuple(types),
        _ir.Tensor(
            (*types[0].tensor.shape[:-1], shape[-1]), _choose_result(types, options.get("dtype"))
        ),
        is_paged=bool(pages),
        scoring=check_scoring(causal, options),
        sinks=None if sinks is None else element_name(sinks.dtype, "sinks"),
        is_scaled=scales != [1, 1] or any(type.element in _heads.FP8 for type in types),
        has_lse=check_flag(options.get("lse", False), "lse"),
        is_batch_invariant=check_flag(options.get("batch_invariant", False), "batch_invariant"),
    )
    out = options.get("out")
    given = [] if out is None else out if isinstance(out, tuple | list) else [out]
    results = [as_array(each, "out", stream, is_result=True) for each in given]
    target, device = options.get("target"), options.get("device", "auto")
    program = program_for(description, target, device, *arrays, *results)
    numbers = scales if description.is_scaled else []
    made = program(*arrays, *numbers, out=results or None, stream=stream)
    return made if out is None else out


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool = False,
    k_scale: float = 1.0,
    v_scale: float = 1.0,
    **options: Unpack[Options],
) -> Any:
    """Computes `softmax(scale * q @ k.T) @ v` for each head. See docs/attention.md.

    q, k and v are [batch, tokens, heads, size], of float16, bfloat16 or FP8, or QTensors. k and v
    may have fewer heads than q and another number of tokens, and v may have another size. A causal
    mask lines up the last query with the last key. A stored key times `k_scale` is the key, and
    likewise for the values.

    It is compiled once for any batch and lengths, and kept on disk for later processes.
    """
    stream = options.get("stream", 0)
    heads = [_heads.take_heads(*each, stream) for each in zip((q, k, v), "qkv", strict=True)]
    return _attend(heads, [], causal, k_scale, v_scale, options)


def paged_attention(
    q: Any,
    k_cache: Any,
    v_cache: Any,
    block_table: Any,
    query_starts: Any,
    lengths: Any,
    k_scale: float = 1.0,
    v_scale: float = 1.0,
    **options: Unpack[Options],
) -> Any:
    """Causal attention of many sequences over caches that already hold their new tokens.

    q is [tokens, heads, size], and a cache is [pages, page size, heads, size]. `block_table` is
    [sequences, most pages]. `query_starts` has each sequence's first token and then the end of
    the last, and `lengths` each sequence's keys. See docs/attention.md.
    """
    stream = options.get("stream", 0)
    heads = [
        _heads.take_heads(q, "q", stream),
        _heads.take_heads(k_cache, "k_cache", stream, is_cache=True),
        _heads.take_heads(v_cache, "v_cache", stream, is_cache=True),
    ]
    table, starts, lengths = pages = [
        _heads.take_integers(block_table, "block_table", "sequences, most pages", stream),
        _heads.take_integers(query_starts, "query_starts", "sequences + 1", stream),
        _heads.take_integers(lengths, "lengths", "sequences", stream),
    ]
    if not table.shape[0] == starts.shape[0] - 1 == lengths.shape[0]:
        raise ValueError(
            "block_table must have a row for each of the lengths, and query_starts one entry more, "
            f"but they are {table.shape}, {lengths.shape} and {starts.shape}"
        )
    return _attend(heads, pages, False, k_scale, v_scale, options)
