"""`rocq.attention` and its PyTorch op: what they take, and where they run."""

import numpy as np
import pytest
from attention_reference import assert_matches, operands, source
from stand_in import download, upload

import rocq
from rocq import _functions

HEADS = ("bf16", 4, 2, 32, 16)
Q, K, V = operands(*HEADS, 2, 3, 5)


def test_one_program_serves_all_lengths():
    rocq.attention(Q, K, V)
    programs = _functions._program.cache_info().currsize
    others = operands(*HEADS, 1, 7, 70)
    assert_matches(rocq.attention(*others), *others)
    assert _functions._program.cache_info().currsize == programs


def test_strided_operands_and_out():
    heads_first = [np.ascontiguousarray(array.swapaxes(1, 2)) for array in (Q, K, V)]
    out = np.empty((2, 3, 4, 16), Q.dtype)
    assert rocq.attention(*(array.swapaxes(1, 2) for array in heads_first), out=out) is out
    assert_matches(out, Q, K, V)


def test_on_a_gpu_the_kernel_goes_to_the_callers_stream(caller):
    q, k, v, out = map(upload, (Q, K, V, np.zeros((2, 3, 4, 16), Q.dtype)))
    stream = caller.stream()
    assert_matches(download(rocq.attention(q, k, v, stream=stream), stream), Q, K, V)

    graph = caller.capture(stream, lambda: rocq.attention(q, k, v, out=out, stream=stream))
    assert not download(out, stream).any()
    caller.replay(graph, stream)
    assert_matches(download(out, stream), Q, K, V)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((Q[0], K[0], V[0]), {}, ValueError, r"four axes, but q is \(3, 4, 32\)"),
        ((Q, K, V[:, :4]), {}, ValueError, "k and v must have the same batch, tokens and heads"),
        ((Q[:1], K, V), {}, ValueError, "q and k must have the same batch"),
        ((Q[..., :8], K, V), {}, ValueError, "q and k must have the same batch and head size"),
        ((Q[:, :, :3], K, V), {}, ValueError, "a multiple of those of k"),
        ((Q, K, V.repeat(37, 3)), {}, ValueError, "a head size must be from 1 to 576"),
        ((Q, K, V.astype("f2")), {}, TypeError, "bfloat16, bfloat16, float16 and bfloat16"),
        ([a.astype("f4") for a in (Q, K, V)], {}, TypeError, "q must be float16, bfloat16, FP8"),
        ((Q, K, V), {"causal": "no"}, TypeError, "causal must be True or False"),
        ((Q, K, V), {"scale": np.nan}, ValueError, "scale is nan"),
        ((Q, K, V), {"scale": 1e39}, ValueError, r"at most 2\^127"),
        ((Q, K, V), {"window": 0}, ValueError, "window is 0"),
        ((Q, K, V), {"softcap": -1}, ValueError, "softcap is -1"),
        ((Q, K, V), {"k_scale": 0}, ValueError, "k_scale is 0.0, but must be positive"),
        ((Q, K, V), {"sinks": np.ones(2)}, ValueError, r"sinks must have the shape \(4,\)"),
        ((Q, K, V), {"value_size": 17}, ValueError, "value_size is 17"),
        ((Q, K, V), {"widow": 3}, TypeError, "no option 'widow'"),
        ((Q, K, V), {"out": np.empty_like(Q)}, ValueError, "16"),
    ],
)
def test_errors(arguments, options, error, message):
    with pytest.raises(error, match=message):
        rocq.attention(*arguments, **options)


def test_a_compiled_program_holds_a_call_to_the_ops_needs():
    program = rocq.compile(source(*HEADS), "gfx950")
    with pytest.raises(ValueError, match="a key and a value with the same number of tokens"):
        program(Q, K, V[:, :4])
    with pytest.raises(ValueError, match="a query and a key with the same batch size"):
        program(Q[:1], K, V)


@pytest.mark.flows
@pytest.mark.parametrize("causal", [False, True])
def test_the_torch_op_matches_torchs_attention(torch, causal):
    def ours(q, k, v):
        return torch.ops.rocq.attention(*(t.transpose(1, 2) for t in (q, k, v)), causal, 0.3)

    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    for tokens in 9, 70:
        q, k, v = (torch.randn(2, heads, tokens, 32).half() for heads in (4, 2, 2))
        expected = torch.nn.functional.scaled_dot_product_attention(
            q.double(), k.double(), v.double(), is_causal=causal, scale=0.3, enable_gqa=True
        )
        result = ours(q, k, v)
        torch.testing.assert_close(result.transpose(1, 2).double(), expected, atol=3e-3, rtol=0)
        assert torch.equal(compiled(q, k, v), result)


@pytest.mark.flows
def test_the_torch_op_is_well_formed(torch):
    arguments = [torch.randn(array.shape).bfloat16() for array in (Q, K, V)]
    torch.library.opcheck(torch.ops.rocq.attention, tuple(arguments))
