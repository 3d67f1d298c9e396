"""Attention, with no MLIR to write."""

import dataclasses
from typing import Any

from . import _ir
from ._arrays import half_name
from ._functions import check_flag, program_for
from ._operands import Array, as_array

_MOST_HEADS = 4096
_MOST_SIZE = 256


@dataclasses.dataclass(frozen=True)
class _Attention:
    element: str
    # The heads and the head size of q, k and v.
    heads: tuple[tuple[int, ...], ...]
    causal: bool
    scale: float | None

    def source(self) -> str:
        f = _ir.Function("attention")
        q, k, v = (_ir.Tensor((None, None, *sizes), self.element) for sizes in self.heads)
        result = f.op(
            "rocq.attention",
            [f.argument("q", q), f.argument("k", k), f.argument("v", v)],
            q._replace(shape=(*q.shape[:3], v.shape[3])),
            causal=self.causal,
            scale=None if self.scale is None else _ir.f32(self.scale),
        )
        return f.finish(result)


def check_shapes(q: tuple[int, ...], k: tuple[int, ...], v: tuple[int, ...]) -> None:
    def refuse(need: str) -> ValueError:
        return ValueError(
            f"{need}, but q is {q}, k is {k} and v is {v}; "
            "the axes are [batch, tokens, heads, size]"
        )

    if not len(q) == len(k) == len(v) == 4:
        raise refuse("q, k and v must have four axes")
    if k[:3] != v[:3]:
        raise refuse("k and v must have the same batch, tokens and heads")
    if q[0] != k[0] or q[3] != k[3]:
        raise refuse("q and k must have the same batch and head size")
    if not 0 < q[2] <= _MOST_HEADS or k[2] == 0 or q[2] % k[2]:
        raise refuse(f"q must have 1 to {_MOST_HEADS} heads, and a multiple of those of k")
    if not (0 < q[3] <= _MOST_SIZE and 0 < v[3] <= _MOST_SIZE):
        raise refuse(f"a head size must be from 1 to {_MOST_SIZE}")


def _describe(q: Array, k: Array, v: Array, causal: bool, scale: float | None) -> _Attention:
    check_shapes(q.shape, k.shape, v.shape)
    element = half_name(q.dtype)
    if element is None or not q.dtype == k.dtype == v.dtype:
        raise TypeError(
            "q, k and v must all be float16 or all be bfloat16, "
            f"but they are {q.dtype}, {k.dtype} and {v.dtype}"
        )
    causal = check_flag(causal, "causal")
    if scale is not None:
        scale = float(scale)
        if not abs(scale) <= 2.0**127:
            raise ValueError(f"scale is {scale}, but must be at most 2^127 in magnitude")
    return _Attention(element, (q.shape[2:], k.shape[2:], v.shape[2:]), causal, scale)


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool = False,
    scale: float | None = None,
    target: str | None = None,
    device: str = "auto",
    out: Any = None,
    stream: int = 0,
) -> Any:
    """Computes `softmax(scale * q @ k.T) @ v` for each head, in one kernel.

    q, k and v are [batch, tokens, heads, size], and all of float16 or all of bfloat16. k and v may
    have fewer heads than q and another number of tokens, and v may have another size. A causal
    mask lines up the last query with the last key. `scale` defaults to `1 / sqrt(size)`.
    `target`, `device`, `out` and `stream` are those of `rocq.linear`.

    It is compiled once for any batch and lengths, and kept on disk for later processes.
    """
    q, k, v = as_array(q, "q", stream), as_array(k, "k", stream), as_array(v, "v", stream)
    result = None if out is None else as_array(out, "out", stream, is_result=True)
    program = program_for(_describe(q, k, v, causal, scale), target, device, q, k, v, result)
    made = program(q, k, v, out=result, stream=stream)
    return made if out is None else out
