"""`rocq.route` and `rocq.moe`: what they take, on a GPU, in PyTorch, and beside transformers."""

import numpy as np
import pytest
from moe_reference import Block
from reference import BF16
from stand_in import download, upload

import rocq


def test_a_graph_follows_the_routing_of_each_replay(caller):
    block, stream = Block("mxfp4", activations="mxfp4"), caller.stream()
    matrices = [rocq.prepare(matrix, device="hip:1") for matrix in block.matrices]
    x, logits = upload(block.draw(5)[0]), upload(np.zeros((5, 6), np.float32))
    choices, y = [upload(each) for each in block.draw(5)[1:]], upload(np.zeros((5, 128), BF16))

    def run():
        rocq.route(logits, 2, out=choices, stream=stream)
        rocq.moe(x, *matrices, *choices, **block.options, out=y, stream=stream)

    run()
    graph = caller.capture(stream, run)
    for _ in range(2):
        values = block.rng.standard_normal((5, 6), np.float32)
        caller.write(logits, values)
        caller.replay(graph, stream)
        result, experts = download(y, stream), download(choices[1])
        np.testing.assert_array_equal(experts, np.argsort(-values)[:, :2])
        block.assert_matches(result, download(x), download(choices[0]), experts)


def test_a_gpu_reports_a_wrong_expert_when_it_is_awaited(caller):
    block, stream = Block(), caller.stream()
    x, weights, experts = block.draw(3)
    experts[1, 0] = 6
    y = block(upload(x), upload(weights), upload(experts), stream=stream)
    with pytest.raises(ValueError, match="neither -1 nor in range"):
        rocq.wait(stream)
    block.assert_matches(download(y, stream), x, weights, experts)


BLOCK = Block()
X, WEIGHTS, EXPERTS = BLOCK.draw(3)
GATE_UP, DOWN = BLOCK.matrices


@pytest.mark.parametrize(
    ("wrong", "error", "message"),
    [
        ({"x": X[None]}, ValueError, r"x must be \[tokens, K\]"),
        ({"x": X.astype("f4")}, TypeError, "float32 x"),
        ({"gate_up": GATE_UP[:, 1:]}, ValueError, r"gate_up \[experts, 2 \* inner, K\]"),
        ({"down": DOWN.swapaxes(1, 2)}, ValueError, r"down must have the shape \(6, 128, 64\)"),
        ({"down": DOWN.astype("f4")}, TypeError, "float32 down"),
        ({"weights": WEIGHTS[:, :1]}, ValueError, r"weights must have the shape \(3, 2\)"),
        ({"experts": EXPERTS[:2]}, ValueError, "with the 3 tokens of x"),
        ({"experts": WEIGHTS}, TypeError, "experts must hold integers"),
        ({"experts": EXPERTS.astype("i8") + 2**32}, TypeError, "values that int32 does not have"),
        ({"activation": "relu"}, ValueError, "activation must be one of silu, gelu"),
        ({"down_bias": X}, ValueError, r"down_bias must have the shape \(6, 128\)"),
        ({"shared": GATE_UP[0]}, TypeError, "shared must be a pair"),
        ({"shared": (DOWN[0], DOWN[0])}, ValueError, "shared_gate_up must have the shape"),
        ({"bias": X}, TypeError, "moe has no option 'bias'"),
    ],
)
def test_wrong_arguments_of_moe(wrong, error, message):
    given = {"x": X, "gate_up": GATE_UP, "down": DOWN, "weights": WEIGHTS, "experts": EXPERTS}
    with pytest.raises(error, match=message):
        rocq.moe(**given | wrong)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"logits": np.zeros(8, "f4")}, r"logits must be \[tokens, experts\]"),
        ({"top_k": 9}, "top_k is 9, but must be from 1 to 8"),
        ({"scoring": "tanh"}, "scoring must be"),
        ({"groups": 3}, "8 experts do not make 3 equal groups"),
        ({"groups": 4}, "groups needs top_groups"),
        ({"groups": 8, "top_groups": 1}, "top_k is 2, but must be from 1 to 1"),
        ({"bias": np.zeros(7, "f4")}, "bias must have the shape"),
        ({"scale": np.nan}, "scale is nan"),
    ],
)
def test_wrong_arguments_of_route(wrong, message):
    with pytest.raises(ValueError, match=message):
        rocq.route(**{"logits": np.zeros((1, 8), "f4"), "top_k": 2} | wrong)


def _qwen3(torch):
    from transformers.models.qwen3_moe import modeling_qwen3_moe as m

    config = m.Qwen3MoeConfig(
        hidden_size=64, moe_intermediate_size=64, num_experts=16, norm_topk_prob=True
    )

    def run(block, x):
        choices = torch.ops.rocq.route(x.float() @ block.gate.weight.T, 8)
        matrices = block.experts.gate_up_proj, block.experts.down_proj
        return torch.ops.rocq.moe(x, *([each.bfloat16()] for each in matrices), *choices)

    return m.Qwen3MoeSparseMoeBlock, config, run


def _gpt_oss(torch):
    from transformers.models.gpt_oss import modeling_gpt_oss as m

    def run(block, x):
        router, experts = block.router, block.experts
        matrices = experts.gate_up_proj, experts.down_proj
        return torch.ops.rocq.moe(
            x,
            *([each.mT.bfloat16()] for each in matrices),
            *torch.ops.rocq.route(x.float() @ router.weight.T + router.bias, 4),
            activation="swigluoai",
            interleaved=True,
            gate_up_bias=experts.gate_up_proj_bias,
            down_bias=experts.down_proj_bias,
        )

    config = m.GptOssConfig(hidden_size=64, intermediate_size=48, num_local_experts=16)
    return m.GptOssMLP, config, run


def _deepseek_v3(torch):
    from transformers.models.deepseek_v3 import modeling_deepseek_v3 as m

    def run(block, x):
        gate, experts, shared = block.gate, block.experts, block.shared_experts
        options = {"groups": 8, "top_groups": 4, "scale": 2.5, "shared_experts": 1}
        logits = x.float() @ gate.weight.T
        choices = torch.ops.rocq.route(
            logits, 8, "sigmoid", True, gate.e_score_correction_bias, **options
        )
        merged = torch.cat([shared.gate_proj.weight, shared.up_proj.weight])
        pairs = (experts.gate_up_proj, merged), (experts.down_proj, shared.down_proj.weight)
        matrices = [[torch.cat([routed, one[None]]).bfloat16()] for routed, one in pairs]
        return torch.ops.rocq.moe(x, *matrices, *choices)

    config = m.DeepseekV3Config(hidden_size=64, moe_intermediate_size=64, n_routed_experts=32)
    return m.DeepseekV3MoE, config, run


@pytest.mark.flows
@pytest.mark.parametrize("model", [_qwen3, _gpt_oss, _deepseek_v3])
def test_blocks_match_those_of_transformers(torch, model):
    import rocq.torch  # noqa: F401

    module, config, run = model(torch)
    config._experts_implementation = "eager"
    torch.manual_seed(0)
    block = module(config).requires_grad_(False)
    for tensor in block.state_dict().values():
        tensor.copy_((torch.randn_like(tensor) / 4).bfloat16())
    # One token leaves experts empty, and equal tokens all take the same ones.
    for x in torch.randn(1, 64), torch.randn(50, 64) * 2, torch.randn(64).repeat(40, 1):
        x = x.bfloat16()
        expected = block(x.float()[None])
        expected = (expected[0] if isinstance(expected, tuple) else expected)[0]
        errors = (run(block, x) - expected).norm(dim=1) / expected.norm(dim=1)
        assert errors.max() < 2**-7
    assert run(block, x[:0]).shape == (0, 64)


@pytest.mark.flows
def test_the_ops_compile_with_quantized_weights(torch):
    import rocq.torch  # noqa: F401

    block = Block("mxfp4")
    parts = [[torch.tensor(p.view(np.uint8)) for p in matrix.parts] for matrix in block.matrices]

    @torch.compile(backend="aot_eager", fullgraph=True, dynamic=True)
    def run(x, logits):
        weights, experts = torch.ops.rocq.route(logits, 2)
        return torch.ops.rocq.moe(x, *parts, weights, experts.long(), "mxfp4"), weights, experts

    for tokens in 3, 20:
        x = torch.randn(tokens, 128).bfloat16()
        y, weights, experts = run(x, torch.randn(tokens, 6))
        inputs = x.float().numpy(), weights.numpy(), experts.numpy()
        block.assert_matches(y.float().numpy(), *inputs)
