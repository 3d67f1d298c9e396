"""`torch.compile(backend="rocq")`, against PyTorch's own results."""

import dataclasses

import numpy as np
import pytest

import rocq

pytestmark = [pytest.mark.flows, pytest.mark.filterwarnings("error:rocq leaves")]


@pytest.fixture(autouse=True)
def _fresh_graphs(torch):
    torch.compiler.reset()


def compare(function, *arguments, left=(), tolerance=1e-5, **options):
    """Gives what the compiled call did. `left` are the ops that PyTorch must have run."""
    import torch

    compiled = torch.compile(function, backend="rocq", fullgraph=True, **options)
    with torch.no_grad():
        with rocq.torch.explain() as did:
            result = compiled(*arguments)
        expected = function(*arguments)
    assert [each.op for each in did.left] == list(left)
    torch.testing.assert_close(result, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    return did


# Of x, which is [2, 5, 12], and y, which is [5, 12]. Each is one program.
EXPRESSIONS = [
    "x + 2 * y, 1 - x, torch.sub(x, y, alpha=3), x / y, -x.abs(), x.reciprocal(), x**2, y**-0.5",
    "x.exp(), x.sigmoid(), x.tanh(), x.sin(), x.abs().log(), F.silu(x), F.gelu(x), F.softplus(x)",
    "x.clamp(-1, 1), x.clamp(max=0), x.relu(), x.maximum(y), x.floor(), F.leaky_relu(x), 2**x",
    "x > y, (x <= 0) & (y != 0), ~(x < 0), torch.where(x > 0, x, y), x.masked_fill(y < 0, -1e9)",
    "(9 * x).int(), (x > 0).float(), x.half().double(), x.bool(), (9 * x).long() * 3 - 1 >= 2",
    "x.half() == 0.1, (x > 0) + (y > 0), x.bfloat16() * y, (x > 0).logical_or(y), -(9 * x).int()",
    "x.sum(-1), x.mean((0, 2), True), x.amax(1), x.min(), x.sum(), (x > 0).sum(1), y.T.mean(0)",
    "x.softmax(-1), x.log_softmax(1), F.layer_norm(x, [12], y[0], y[1]), F.rms_norm(x, [12])",
    "x.transpose(0, 2) + 1, x.permute(1, 0, 2).reshape(5, -1) * 2, y.expand(3, 5, 12).clone()",
    "x[:, -1] + 1, x[..., 1::3] * 2, x[1, 2:4, None] + y[-2:], x[:, -99:1] + y, x[1, 2, 3] * y",
    "torch.cat([x[..., 6:], -x[..., :6]], -1), torch.stack([x[0], y], 1), torch.cat([x, y[None]])",
    "[each + 1 for each in x.split(5, -1)], x.view(10, 3, 4) + 1, x.flatten().unsqueeze(0) + 1",
    "torch.arange(x.shape[1]) * 2, torch.arange(1, 4, 0.5), torch.full_like(x, 3), x * x.shape[1]",
    "x[:, :, None].expand(-1, -1, 2, -1).reshape(2, -1, 12) + 1, x[..., :1] * y[:1], x.clone()",
    "F.embedding((x[..., 0] > 0).long() * 4, y)",
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_aten_ops(torch, expression, is_dynamic):
    function = eval(f"lambda x, y: ({expression})", {"torch": torch, "F": torch.nn.functional})
    x, y = torch.randn(2, 5, 12), torch.randn(12, 5).T
    x[0, 0, :2] = torch.tensor([0, 0.1])
    if is_dynamic:
        torch._dynamo.maybe_mark_dynamic(x, 1)
        torch._dynamo.maybe_mark_dynamic(y, 0)
    assert len(compare(function, x, y).calls) == 1


def test_results_have_pytorchs_strides_and_aliases(torch):
    def function(x):
        doubled = x.T * 2
        return doubled, doubled[1:], x[0]

    x = torch.randn(4, 6)
    doubled, part, row = torch.compile(function, backend="rocq")(x)
    assert doubled.stride() == function(x)[0].stride()
    part.zero_()
    row.fill_(7)
    assert not doubled[1:].any() and (x[0] == 7).all()


def test_what_is_left_is_named_with_its_reason_and_place(torch):
    def function(x, w):
        return ((x + 1).cumsum(0) @ w).relu()

    did = compare(
        function,
        torch.randn(3, 8),
        torch.randn(8, 4),
        left=["aten.cumsum.default", "aten.mm.default"],
    )
    assert [each.reason for each in did.left] == [
        "has no lowering",
        "multiplies torch.float32, which no matrix instruction takes",
    ]
    assert __file__ in did.left[0].place and "aten.cumsum.default has no lowering" in str(did)


def test_a_write_to_an_input_and_a_size_from_data(torch):
    def function(x):
        x.mul_(2)
        return x[x > 0] + 1

    x = torch.randn(9)
    copy = x.clone()
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        result = torch.compile(function, backend="rocq", fullgraph=True)(x)
    assert torch.equal(result, function(copy)) and torch.equal(x, copy)


def test_a_graph_with_gradients_is_left_whole(torch):
    layer = torch.nn.Linear(4, 4)
    with rocq.torch.explain() as did:
        torch.compile(layer, backend="rocq")(torch.ones(4)).sum().backward()
    assert (layer.weight.grad == 1).all() and "torch.no_grad()" in did.left[0].reason


def test_what_the_compiler_refuses_runs_in_pytorch(torch):
    x, w = torch.ones(1, 2**20 + 16).half(), torch.zeros(2**20 + 16, 2).half()
    with pytest.warns(UserWarning, match="rocq leaves"), rocq.torch.explain() as did:
        assert not torch.compile(lambda: x @ w, backend="rocq")().any()
    assert "that rocq refused" in did.left[0].reason


def test_plain_layers_with_every_size_dynamic(torch):
    model = torch.nn.Sequential(torch.nn.Linear(48, 64), torch.nn.SiLU(), torch.nn.Linear(64, 48))
    calls = [
        compare(model.half(), torch.randn(*rows, 48).half(), tolerance=2e-3, dynamic=True).calls
        for rows in [(2, 3), (4, 7)]
    ]
    assert [len(each) for each in calls] == [1, 1] and calls[0][0].program is calls[1][0].program


@pytest.mark.parametrize("causal", [False, True])
def test_attention_stays_whole(torch, causal):
    def function(q, k, v):
        attend = torch.nn.functional.scaled_dot_product_attention
        return attend(q, k, v, is_causal=causal, scale=0.2, enable_gqa=True)

    q, k, v = (torch.randn(2, heads, 19, 32).half() for heads in (4, 2, 2))
    did = compare(function, q, k, v, tolerance=3e-3, dynamic=True)
    assert any("attention" in each.kernel for each in did.profile().launches)


def test_attention_that_rocq_would_mask_in_another_way_is_left(torch):
    attend = torch.nn.functional.scaled_dot_product_attention
    q, k = torch.randn(1, 2, 3, 32).half(), torch.randn(1, 2, 5, 32).half()
    left = ["aten._scaled_dot_product_flash_attention_for_cpu.default"]
    did = compare(lambda: attend(q, k, k, is_causal=True), left=left)
    assert did.left[0].reason == "is causal, with other keys than queries"


def llama_layers(torch, count, weights="mxfp4", activations="mxfp6_e2m3"):
    from transformers.models.llama import modeling_llama as llama

    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "attn_implementation": "sdpa"}
    config = llama.LlamaConfig(hidden_size=256, intermediate_size=512, **heads)
    layers = torch.nn.ModuleList(llama.LlamaDecoderLayer(config, i) for i in range(count))
    rocq.torch.swap_linears(layers.bfloat16().eval(), weights, activations)
    return layers


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_a_w4a6_decoder_layer_is_at_most_ten_launches(torch, target):
    [layer] = llama_layers(torch, 1)
    x, angles = torch.randn(1, 1, 256).bfloat16(), torch.randn(2, 1, 1, 64).bfloat16().unbind()
    function = lambda x: layer(x, position_embeddings=angles)  # noqa: E731
    did = compare(function, x, tolerance=0.05, options={"target": target})
    assert len(did.calls) == 1 and len(did.profile().launches) <= 10


def test_equal_layers_are_one_program_which_the_disk_keeps(torch, monkeypatch):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = llama_layers(torch, 3, "int8", None)

        def forward(self, x, angles):
            for layer in self.layers:
                x = layer(x, position_embeddings=angles)
            return x

    model, x = Model(), torch.randn(1, 1, 256).bfloat16()
    angles = torch.randn(2, 1, 1, 64).bfloat16().unbind()
    did = compare(model, x, angles, tolerance=0.05)
    assert len(did.calls) == 3 and len({call.program for call in did.calls}) == 1
    torch.compiler.reset()
    rocq._functions._program.cache_clear()
    monkeypatch.setattr(rocq.compiler, "compile", lambda *_, **__: pytest.fail("it compiled"))
    compare(model, x, angles, tolerance=0.05)


def test_one_graph_serves_weights_of_any_format_and_input(torch):
    rng = np.random.default_rng(0)
    plain = rocq.quantize(rng.standard_normal((32, 64)), "int4_g32")
    changes = {"column_order": rng.permutation(64), "inputs": rocq.Inputs(hadamard=32)}
    x = torch.randn(2, 3, 64).half()
    for weight in (
        plain,
        rocq.QTensor(**vars(plain) | changes),
        rocq.quantize(plain.dequantize(), "fp8"),
    ):
        compare(rocq.torch.Linear(weight, torch.randn(32)).half(), x, tolerance=2e-3)


@pytest.mark.parametrize("is_joined", [False, True])
def test_a_cache_is_written_in_place(torch, is_joined):
    table, starts, lengths = (torch.tensor(x, dtype=torch.int32) for x in ([[2]], [0, 3], [3]))

    def step(caches, q, k):
        k_cache, v_cache = caches
        torch.ops.rocq.write_cache(k_cache, v_cache, k * 2, k, torch.arange(32, 35))
        return torch.ops.rocq.paged_attention(q, k_cache, v_cache, table, starts, lengths)

    def allocate():
        caches = torch.zeros(2, 4, 16, 1, 32).half()
        return caches if is_joined else [each.clone() for each in caches]

    ours, theirs, q, k = allocate(), allocate(), *(torch.randn(3, n, 32).half() for n in (2, 1))
    with rocq.torch.explain() as did:
        result = torch.compile(step, backend="rocq", fullgraph=True)(ours, q, k)
    assert torch.equal(result, step(theirs, q, k)) and ours[0].any()
    assert torch.equal(torch.stack([*ours]), torch.stack([*theirs]))
    assert [each.op for each in did.left] == ["write_in_place"] * is_joined


@pytest.mark.parametrize("tokens", [1, 7])
def test_routing_experts_and_an_embedding(torch, tokens):
    def quantize(*shape):
        return rocq.quantize(torch.randn(shape) / 8, "mxfp4")

    embedding = rocq.torch.Embedding(quantize(50, 64)).half()
    experts = rocq.torch.Experts(
        quantize(4, 128, 64), quantize(4, 64, 64), down_bias=torch.randn(4, 64)
    ).half()
    router, rows = torch.nn.Parameter(torch.randn(64, 4).half()), torch.randint(50, [tokens])
    assert torch.equal(embedding(rows), embedding.weight[rows])

    def block(rows):
        x = embedding(rows)
        weights, chosen = torch.ops.rocq.route(x @ router, 2)
        return x + experts(x, chosen.long(), weights)

    assert len(compare(block, rows, tolerance=2e-3, dynamic=True).calls) == 1


@pytest.mark.parametrize("format", ["f16", "bf16"])
def test_an_embedding_of_plain_values(torch, format):
    table, rows = rocq.quantize(torch.randn(50, 64), format), torch.tensor([49, 0, 7])
    embedding = rocq.torch.Embedding(table).half()
    assert torch.equal(embedding(rows), torch.from_numpy(table.dequantize()).half()[rows])
    assert len(compare(embedding, rows, tolerance=0).calls) == 1


@pytest.mark.parametrize(("has_signs", "block"), [(True, 64), (True, None), (False, 128)])
def test_an_embedding_turns_rotated_rows_back(torch, has_signs, block):
    inputs = rocq.Inputs(torch.randn(128).sign() if has_signs else None, block)
    table = dataclasses.replace(rocq.quantize(torch.randn(50, 128), "q2_0"), inputs=inputs)
    embedding, rows = rocq.torch.Embedding(table).half(), torch.tensor([[49, 0, 7]])
    expected = torch.from_numpy(table.dequantize()).half()[rows]
    torch.testing.assert_close(embedding(rows), expected)
    assert len(compare(embedding, rows, tolerance=0).calls) == 1


@pytest.mark.parametrize(
    "change", [{"column_order": np.arange(64)[::-1]}, {"inputs": rocq.Inputs(matrix=np.eye(8))}]
)
def test_an_embedding_refuses_columns_that_it_cannot_restore(torch, change):
    table = dataclasses.replace(rocq.quantize(torch.randn(50, 64), "int8"), **change)
    with pytest.raises(ValueError, match="neither an act-order table nor one with a matrix"):
        rocq.torch.Embedding(table)


def test_compiled_experts_refuse_a_weight_whose_input_is_rotated(torch):
    gate_up, down = (rocq.quantize(torch.randn(2, n, 64), "mxfp4") for n in (128, 64))
    rotated = dataclasses.replace(gate_up, inputs=rocq.Inputs(hadamard=32))
    experts = torch.compile(rocq.torch.Experts(rotated, down).half(), backend="rocq")
    with torch.no_grad(), pytest.raises(ValueError, match="needs its input transformed"):
        experts(torch.randn(2, 64).half(), torch.tensor([[0], [1]]), torch.ones(2, 1))


def test_ops_on_parts(torch):
    w = rocq.quantize(torch.randn(32, 64), "mxfp4")
    parts = [torch.from_numpy(each.view("u1").copy()) for each in w.parts]
    function = lambda x: torch.ops.rocq.linear(x, parts, "mxfp4", 64).relu()  # noqa: E731
    assert len(compare(function, torch.randn(3, 64).half()).profile().launches) <= 2


def test_an_unknown_option_and_an_old_pytorch_are_named(torch, monkeypatch):
    with pytest.raises(Exception, match="has the option 'target', but not 'chip'"):
        torch.compile(lambda x: x + 1, backend="rocq", options={"chip": 1})(torch.ones(2))
    monkeypatch.setattr(torch, "__version__", "2.10.0+rocm7.1")
    with pytest.raises(ImportError, match=r"needs torch>=2\.14,<3, but this is 2\.10\.0"):
        rocq.torch.backend(None, [])
