"""The paged cache from Python and PyTorch: what the calls take, and how they run on a GPU."""

import dataclasses

import ml_dtypes
import numpy as np
import pytest
from attention_reference import Batch, store
from stand_in import download, upload

import rocq

HEADS = (4, 2, 32, 32)
FP8 = ml_dtypes.float8_e4m3fn


def test_a_graph_follows_the_lengths_and_tables_of_each_replay(caller):
    first, second = Batch([(1, 40), (2, 9)], HEADS), Batch([(2, 30), (1, 33)], HEADS)
    first.k, first.v = (np.resize(x, second.k.shape) for x in (first.k, first.v))
    arrays, out = [upload(x) for x in first.arguments], upload(np.zeros_like(first.q))
    stream = caller.stream()
    rocq.paged_attention(*arrays, stream=stream)
    graph = caller.capture(stream, lambda: rocq.paged_attention(*arrays, out=out, stream=stream))
    for batch in first, second:
        for array, values in zip(arrays, batch.arguments, strict=True):
            caller.write(array, values)
        caller.replay(graph, stream)
        batch.assert_matches(download(out, stream))


def test_a_gpu_writes_in_place_and_reports_a_wrong_slot_when_it_is_awaited(caller):
    cache, new = upload(np.zeros((2, 16, 2, 32), FP8)), upload(np.full((2, 2, 32), 6, np.float16))
    stream = caller.stream()
    for slot, wrong in (5, 32), (17, -1):
        slots = upload(np.array([wrong, slot], np.int32))
        rocq.write_cache(cache, None, new, None, slots, 2.0, stream=stream)
        if wrong > 0:
            with pytest.raises(ValueError, match="outside"):
                rocq.wait(stream)
    rocq.wait(stream)
    expected = np.isin(np.arange(32), [5, 17]).repeat(64) * 3
    np.testing.assert_array_equal(download(cache, stream).ravel(), expected)


@pytest.mark.parametrize("is_on_gpu", [False, True])
def test_a_gpu_takes_caches_that_interleave(caller, is_on_gpu):
    both = np.zeros((3, 2, 16, 2, 32), np.float16)
    caches = both[:, 0], both[:, 1]
    if is_on_gpu:
        whole = upload(both)
        caches = [
            dataclasses.replace(whole, shape=(3, 16, 2, 32), address=address, _stride=2048)
            for address in (whole.address, whole.address + 2048)
        ]
    k, v = np.ones((2, 1, 2, 32), np.float16) * np.float16([3, 5]).reshape(2, 1, 1, 1)
    rocq.write_cache(*caches, k, v, [33], device="hip:1")
    result = rocq.paged_attention(k, *caches, [[2]], [0, 1], [2], scale=0, device="hip:1")
    assert ((download(result) if is_on_gpu else result) == 2.5).all()
    both = download(whole) if is_on_gpu else both
    assert both.sum() == 8 * 64 and (both[2, 0, 1] == 3).all() and (both[2, 1, 1] == 5).all()


BATCH = Batch([(1, 20), (2, 9)], HEADS)


@pytest.mark.parametrize(
    ("position", "wrong", "error", "message"),
    [
        (0, BATCH.q[None], ValueError, "q must have three axes and a cache four"),
        (1, BATCH.k[:, :8], ValueError, "k and v must have the same pages, page size and heads"),
        (1, BATCH.k[..., ::-1], ValueError, "k_cache must be contiguous within a page"),
        (2, BATCH.v.astype("f4"), TypeError, "v_cache must be float16, bfloat16, FP8 or"),
        (3, BATCH.table[0], ValueError, r"block_table must be \[sequences, most pages\]"),
        (3, BATCH.table * 1.0, TypeError, "block_table must hold integers"),
        (4, BATCH.starts[1:], ValueError, "query_starts one entry more"),
        (5, [2**32, 1], TypeError, "values that int32 does not have"),
    ],
)
def test_errors_of_paged_attention(position, wrong, error, message):
    arguments = list(BATCH.arguments)
    arguments[position] = wrong
    with pytest.raises(error, match=message):
        rocq.paged_attention(*arguments)


def test_errors_of_write_cache():
    cache, new = np.zeros((2, 16, 2, 32), np.float16), np.ones((1, 2, 32), np.float16)
    frozen = np.broadcast_to(cache, cache.shape)
    for arguments, error, message in [
        ((cache, None, new, new, [0]), ValueError, "both be given"),
        ((cache, None, new, None, [0, 1]), ValueError, "with the tokens of slots"),
        ((cache, None, new[:, :1], None, [0]), ValueError, "heads and size of k_cache"),
        ((cache, cache, new, new, [0]), ValueError, "overlaps"),
        ((frozen, None, new, None, [0]), ValueError, "writable"),
        ((cache, None, new, None, [0], -1), ValueError, "k_scale is -1"),
    ]:
        with pytest.raises(error, match=message):
            rocq.write_cache(*arguments)
    assert not cache.any()


def as_torch(torch, array):
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


@pytest.mark.flows
@pytest.mark.parametrize("type", [FP8, "mxfp4"], ids=["fp8", "mxfp4"])
def test_the_torch_ops_write_and_attend_in_a_compiled_function(torch, type):
    batch = Batch([(3, 3), (2, 2)], HEADS, cache=type)
    k, v = (store(np.random.default_rng(i).normal(size=(5, 2, 32)), "bf16") for i in range(2))
    slots = np.concatenate(batch.slots).astype(np.int32)
    q, *others = (as_torch(torch, x) for x in (batch.q, k, v, slots, *batch.arguments[3:]))
    keys, values = (
        [as_torch(torch, part.copy()) for part in getattr(cache, "parts", [cache])]
        for cache in (batch.k, batch.v)
    )
    options = {} if type is FP8 else {"format": type, "k_parts": keys[1:], "v_parts": values[1:]}

    def step(k_cache, v_cache):
        torch.ops.rocq.write_cache(k_cache, v_cache, *others[:3], 0.5, **options)
        return torch.ops.rocq.paged_attention_lse(q, k_cache, v_cache, *others[3:], 0.5, **options)

    result, lse = torch.compile(step, fullgraph=True, backend="aot_eager")(keys[0], values[0])
    rocq.write_cache(batch.k, batch.v, k, v, slots, 0.5)
    assert (
        keys[0].view(torch.uint8).numpy().tobytes()
        == getattr(batch.k, "parts", [batch.k])[0].tobytes()
    )
    output = result.float().numpy().astype(ml_dtypes.bfloat16)
    batch.assert_matches((output, lse.numpy()), k_scale=0.5, lse=True)
