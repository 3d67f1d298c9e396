"""Attention over a paged cache on the emulator, against float64."""

import ml_dtypes
import numpy as np
import pytest
from attention_reference import Batch, fp8_type
from sources import CHIPS

import rocq
from rocq._operands import lazy_zeros

pytestmark = pytest.mark.parametrize("chip", CHIPS)

# Each sequence's queries and keys.
DECODE = [(1, 1), (1, 700), (0, 0), (1, 17), (0, 40), (3, 130), (2, 1)]
MIXED = [(1, 300), (70, 200), (0, 0), (16, 16), (17, 40), (30, 9)]
SMALL = (4, 2, 64, 64)


def check(chip, batch, **options):
    batch.assert_matches(rocq.paged_attention(*batch.arguments, **options, target=chip), **options)


def test_any_batch(chip):
    long_prompt, many = [(300, 300)], [(i % 2, i % 5) for i in range(270)]
    for sequences in (
        DECODE,
        MIXED,
        long_prompt,
        many,
        [],
        [(0, 5)],
        [(2, 0)],
        [(20, 90), *many[:9]],
    ):
        check(chip, Batch(sequences, SMALL))


@pytest.mark.parametrize(
    ("query", "cache"),
    [
        ("f16", "f16"),
        ("bf16", "fp8"),
        ("fp8", "fp8"),
        ("f16", ml_dtypes.float8_e5m2),
        ("bf16", "mxfp8_e4m3"),
        ("bf16", "mxfp6_e2m3"),
        ("bf16", "mxfp4"),
        ("f16", "uint4_g32"),
        ("bf16", "int4_g128"),
    ],
    ids=lambda type: getattr(type, "__name__", type),
)
def test_any_cache(chip, query, cache):
    query, cache = (fp8_type(chip) if type == "fp8" else type for type in (query, cache))
    check(chip, Batch(MIXED, (4, 1, 128, 128), query=query, cache=cache), k_scale=0.7, v_scale=2)


@pytest.mark.parametrize(
    ("heads", "page"),
    [
        *(((20, 1, 64, 64), 1), ((3, 3, 80, 80), 24), ((6, 2, 192, 128), 256)),
        *(((2, 1, 256, 256), 32), ((2, 1, 192, 192), 32)),
    ],
    ids=str,
)
def test_any_heads_and_pages(chip, heads, page):
    check(chip, Batch([(1, 300), (33, 50), (3, 20)], heads, page))


@pytest.mark.parametrize(
    "options",
    [
        {"window": 50, "sinks": np.array([1, 5, -2, 0], np.float32), "lse": True},
        {"softcap": 2.0, "scale": 0.3},
    ],
    ids=lambda options: next(iter(options)),
)
def test_options(chip, options):
    for sequences in DECODE, MIXED:
        check(chip, Batch(sequences, SMALL), **options)


def test_pages_before_the_window_may_be_gone(chip):
    batch = Batch([(1, 300), (40, 300)], SMALL)
    batch.table[0, :15] = batch.table[1, :13] = -1
    for slots, gone in zip(batch.slots, (250, 211), strict=True):
        batch.v.reshape(-1, 2, 64)[slots[:gone]] = np.nan
    result = rocq.paged_attention(*batch.arguments, window=50, target=chip)
    Batch([(1, 300), (40, 300)], SMALL).assert_matches(result, window=50)


@pytest.mark.parametrize("cache", ["bf16", "fp8"])
def test_mla(chip, cache):
    """One cache of 512 + 64 columns holds the keys, whose first 512 are the values."""
    cache = fp8_type(chip) if cache == "fp8" else cache
    batch = Batch([(1, 200), (2, 30)], (16, 1, 576, 576), cache=cache)
    batch.v = batch.k
    check(chip, batch, value_size=512)


def test_caches_that_interleave(chip):
    batch = Batch(MIXED, SMALL)
    both = np.stack([batch.k, batch.v], axis=1)
    batch.k, batch.v = both[:, 0], both[:, 1]
    check(chip, batch)


def test_tokens_past_the_last_sequence_give_zeros(chip):
    for padding in 2, 50:
        batch = Batch(DECODE, SMALL)
        tokens = len(batch.q)
        batch.q = np.concatenate([batch.q, np.full((padding, 4, 64), np.nan, batch.q.dtype)])
        result = rocq.paged_attention(*batch.arguments, target=chip)
        batch.assert_matches(result)
        assert not result[tokens:].any()


def test_a_sequence_has_the_same_bits_in_any_batch(chip):
    batch = Batch(MIXED, SMALL)
    together = rocq.paged_attention(*batch.arguments, batch_invariant=True, target=chip)
    batch.assert_matches(together)
    # The last token of a prompt, decoded alone.
    alone = batch.q[70:71], batch.k, batch.v, batch.table[1:2], [0, 1], batch.lengths[1:2]
    result = rocq.paged_attention(*alone, batch_invariant=True, target=chip)
    assert result.tobytes() == together[70].tobytes()


@pytest.mark.parametrize("format", ["mxfp4", "mxfp6_e2m3", "fp8_g128"])
def test_the_next_quantize_joins_the_last_kernel(chip, format):
    program = rocq.compile(
        f"""
        !q = tensor<?x4x128xbf16>
        !cache = tensor<?x16x2x128xbf16>
        !list = tensor<?xi32>
        !rows = !rocq.tensor<?x512, {format}>
        func.func @f(%q: !q, %k: !cache, %v: !cache, %table: tensor<?x?xi32>, %starts: !list,
                     %lengths: !list) -> (!q, !rows) {{
          %o = rocq.paged_attention %q, %k, %v
              pages(%table, %starts, %lengths : tensor<?x?xi32>, !list, !list)
              : !q, !cache, !cache -> !q
          %merged = tensor.collapse_shape %o [[0], [1, 2]] : !q into tensor<?x512xbf16>
          %rows = rocq.quantize %merged : tensor<?x512xbf16> -> !rows
          return %o, %rows : !q, !rows
        }}""",
        chip,
    )
    for sequences, launches in (DECODE, 2), (MIXED, 3):
        batch = Batch(sequences)
        emulation = program.emulate(*batch.arguments)
        result, rows = emulation.outputs
        assert len(emulation.launches) == launches
        batch.assert_matches(result)
        expected = rocq.quantize(result.reshape(-1, 512), format)
        np.testing.assert_array_equal(rows.dequantize(), expected.dequantize())


def test_a_cache_past_4_gib(chip):
    batch = Batch(MIXED, SMALL)
    expected = rocq.paged_attention(*batch.arguments, target=chip)
    first = 2**20 + 5
    caches = [lazy_zeros((first + len(batch.k), 16, 2, 64), batch.k.dtype) for _ in "kv"]
    caches[0][first:], caches[1][first:] = batch.k, batch.v
    pages = batch.table + first, batch.starts, batch.lengths
    assert (
        rocq.paged_attention(batch.q, *caches, *pages, target=chip).tobytes() == expected.tobytes()
    )


@pytest.mark.parametrize("sequence", [0, 1])
def test_wrong_numbers_touch_no_other_memory_and_are_reported(chip, sequence):
    """The emulator would report a stray access first."""
    page, starts = "names a page outside the cache", "the starts must ascend"
    for part, place, wrong, message in [
        ("table", (sequence, 3), -1, page),
        ("table", (sequence, 0), 2**31 - 1, page),
        ("table", (sequence, 12), len(Batch(MIXED, SMALL).k), page),
        ("lengths", sequence, 2**31 - 1, starts),
        ("lengths", sequence, -1, starts),
        ("starts", sequence, 10**9, starts),
        ("starts", sequence + 1, -3, starts),
        ("starts", -1, 135, starts),
    ]:
        batch = Batch(MIXED, SMALL)
        if part == "lengths":
            batch.table[batch.table < 0] = 0
        getattr(batch, part)[place] = wrong
        with pytest.raises(ValueError, match=message):
            rocq.paged_attention(*batch.arguments, target=chip)
    check(chip, Batch(MIXED, SMALL))
