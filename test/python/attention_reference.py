"""Attention in float64, one head at a time, and how far a result may be from it."""

import ml_dtypes
import numpy as np

import rocq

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


def fp8_type(chip):
    return ml_dtypes.float8_e4m3fnuz if chip == "gfx942" else ml_dtypes.float8_e4m3fn


def values_of(operand, dtype):
    """As the op may round them."""
    if isinstance(operand, rocq.QTensor):
        operand = operand.dequantize().astype(dtype)
    return np.asarray(operand, np.float64)


def attend(q, k, v, causal=False, scale=None, window=None, softcap=None, sinks=None):
    """The result, and the logarithm of the sum of the exponentials."""
    q, k, v = (np.asarray(array, np.float64) for array in (q, k, v))
    (batch, queries, heads, size), (_, keys, key_heads, value_size) = q.shape, v.shape
    scale = size**-0.5 if scale is None else scale
    seen = np.tri(queries, keys, keys - queries if causal or window else keys, dtype=bool)
    if window:
        seen &= ~np.tri(queries, keys, keys - queries - window, dtype=bool)
    result = np.zeros((batch, queries, heads, value_size))
    lse = np.zeros(result.shape[:-1])
    for b, h in np.ndindex(batch, heads):
        shared = h * key_heads // heads
        scores = scale * (q[b, :, h] @ k[b, :, shared].T)
        scores = softcap * np.tanh(scores / softcap) if softcap else scores
        scores = np.where(seen, scores, -np.inf)
        sink = -np.inf if sinks is None else float(sinks[h])
        peak = scores.max(axis=1, keepdims=True, initial=max(sink, -1e300))
        weights = np.exp(scores - peak)
        total = weights.sum(axis=1, keepdims=True) + np.exp(sink - peak)
        result[b, :, h] = weights / np.where(total == 0, 1, total) @ v[b, :, shared]
        with np.errstate(divide="ignore"):
            lse[b, :, h] = (peak + np.log(total))[:, 0]
    return result, lse


def assert_matches(result, q, k, v, q_scale=1, k_scale=1, v_scale=1, value_size=None, **options):
    """Within the rounding of each weight and of the result, and a little for the f32 steps."""
    result, lse = result if options.pop("lse", False) else (result, None)
    narrow = [getattr(x, "itemsize", 0) for x in (q, v)]
    has_fp8_weights = narrow[0] < 2 and narrow[1] == 1
    q, k, v = (values_of(x, result.dtype) for x in (q, k, v))
    q, k, v = q * q_scale, k * k_scale, v[..., :value_size] * v_scale
    expected, expected_lse = attend(q, k, v, **options)
    magnitudes, _ = attend(q, k, abs(v), **options)
    assert result.shape == expected.shape
    info = ml_dtypes.finfo(result.dtype)
    bound = 0.55 * float(info.eps) * (magnitudes + abs(expected))
    bound += float(info.smallest_subnormal) * (magnitudes > 0)
    errors = abs(result - expected)
    if has_fp8_weights and errors.size:
        # That bound is wide, and rounding to nearest stays far below it on average.
        assert errors.mean() <= 2**-6 * magnitudes.mean()
        bound += 2**-4 * magnitudes + 2**-12 * abs(v).max(initial=0)
    np.testing.assert_array_equal(np.argwhere(~(errors <= bound)), np.empty((0, 4)))
    if lse is not None:
        np.testing.assert_allclose(lse, expected_lse, rtol=1e-5, atol=1e-4)


class Batch:
    """Sequences in a paged cache, whose unused parts hold NaN."""

    def __init__(self, sequences, heads=(4, 2, 128, 128), page=16, query="bf16", cache="bf16"):
        """Each sequence is its queries and its keys. A type is a name, a dtype or a format."""
        queries, keys = np.array(sequences, np.int32).reshape(-1, 2).T
        counts = -(-keys // page)
        rng = np.random.default_rng(keys.sum())
        pages = rng.permutation(counts.sum() + 2)
        self.table = np.full((len(keys), counts.max(initial=0) + 1), -7, np.int32)
        self.starts = np.concatenate([[0], np.cumsum(queries)]).astype(np.int32)
        self.lengths, self.slots = keys.copy(), []
        for row, end, count, length in zip(
            self.table, np.cumsum(counts), counts, keys, strict=True
        ):
            row[:count] = pages[end - count : end]
            self.slots.append((row[:count, None] * page + np.arange(page)).ravel()[:length])
        self.q = store(rng.standard_normal((queries.sum(), heads[0], heads[2])) * 2, query)
        used = np.zeros(len(pages) * page, bool)
        used[np.concatenate([np.zeros(0, int), *self.slots])] = True
        self.k, self.v = (
            store(
                rng.standard_normal((len(pages), page, heads[1], size)),
                cache,
                spoilt=~used.reshape(-1, page),
            )
            for size in heads[2:]
        )

    @property
    def arguments(self):
        return self.q, self.k, self.v, self.table, self.starts, self.lengths

    def assert_matches(self, result, **options):
        results = result if options.get("lse") else (result,)
        q, k, v = (
            x.dequantize().astype(results[0].dtype) if isinstance(x, rocq.QTensor) else x
            for x in (self.q, self.k, self.v)
        )
        for first, end, slots in zip(self.starts, self.starts[1:], self.slots, strict=False):
            own = [x[None, first:end] for x in results]
            keys, values = (x.reshape(-1, *x.shape[2:])[None, slots] for x in (k, v))
            own = own if options.get("lse") else own[0]
            assert_matches(own, q[None, first:end], keys, values, causal=True, **options)


def store(values, type, spoilt=None):
    """With NaN in the `spoilt` rows."""
    if type in TYPES or not isinstance(type, str):
        stored = values.astype(TYPES.get(type, type))
        if spoilt is not None:
            stored[spoilt] = np.nan
        return stored
    stored = rocq.quantize(values.astype(np.float32), type)
    if spoilt is not None:
        stored.scales[spoilt] = 255 if stored.scales.dtype == np.uint8 else np.nan
    return stored
