"""Attention in float64, one head at a time, and how far a result may be from it."""

import ml_dtypes
import numpy as np

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}


def source(element, heads, key_heads, size, value_size, options=""):
    q, k, v, o = (
        f"tensor<?x?x{count}x{columns}x{element}>"
        for count, columns in [
            (heads, size),
            (key_heads, size),
            (key_heads, value_size),
            (heads, value_size),
        ]
    )
    return f"""func.func @attention(%q: {q}, %k: {k}, %v: {v}) -> {o} {{
      %o = rocq.attention %q, %k, %v {options} : {q}, {k}, {v} -> {o}
      return %o : {o}
    }}"""


def operands(element, heads, key_heads, size, value_size, batch, queries, keys):
    """Scores have a deviation of 2, so that each query singles out a few keys."""
    rng = np.random.default_rng([batch, queries, keys])
    q = rng.standard_normal((batch, queries, heads, size)) * 2
    k = rng.standard_normal((batch, keys, key_heads, size))
    v = rng.standard_normal((batch, keys, key_heads, value_size))
    return [array.astype(TYPES[element]) for array in (q, k, v)]


def attend(q, k, v, causal=False, scale=None):
    q, k, v = (np.asarray(array, np.float64) for array in (q, k, v))
    (batch, queries, heads, size), (_, keys, key_heads, value_size) = q.shape, v.shape
    scale = size**-0.5 if scale is None else scale
    seen = np.tri(queries, keys, keys - queries if causal else keys, dtype=bool)
    rows = seen.any(axis=1)
    result = np.zeros((batch, queries, heads, value_size))
    for b, h in np.ndindex(batch if rows.any() else 0, heads):
        shared = h * key_heads // heads
        scores = np.where(seen, scale * (q[b, :, h] @ k[b, :, shared].T), -np.inf)[rows]
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        result[b, rows, h] = weights / weights.sum(axis=1, keepdims=True) @ v[b, :, shared]
    return result


def assert_matches(result, q, k, v, **options):
    """Within the rounding of each weight and of the result, and a little for the f32 steps."""
    expected, magnitudes = attend(q, k, v, **options), attend(q, k, abs(v), **options)
    assert result.dtype == q.dtype and result.shape == expected.shape
    info = ml_dtypes.finfo(q.dtype)
    bound = 0.55 * float(info.eps) * (magnitudes + abs(expected))
    bound += float(info.smallest_subnormal) * (magnitudes > 0)
    np.testing.assert_array_equal(np.argwhere(~(abs(result - expected) <= bound)), np.empty((0, 4)))
