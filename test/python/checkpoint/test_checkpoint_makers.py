"""Checkpoints that their makers' own packages write and decode."""

import copy
import importlib.util
import json
import runpy
import sys

import numpy as np
import pytest
from checkpoints import FP8, awq_tensors, gptq_tensors, refusal, write
from numpy.testing import assert_allclose, assert_array_equal

import rocq

pytestmark = pytest.mark.flows

LAYERS = ("model.layers.0.self_attn.q_proj", "model.layers.0.mlp.down_proj")


def tiny_llama(inner=256):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=32,
        hidden_size=128,
        intermediate_size=inner,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    model = transformers.LlamaForCausalLM(config).eval().requires_grad_(False)
    for name in LAYERS:
        weight = model.get_submodule(name).weight
        weight *= 4 * torch.rand(len(weight), 1) * torch.linspace(0.2, 2, weight.shape[1])
        # Rows of one sign have the least and the greatest zero point.
        weight[2], weight[3] = weight[2].abs(), -weight[3].abs()
    return model


def assert_has_extreme_zero_points(weight):
    if weight.zero_points is not None:
        assert (weight.zero_points.min(), weight.zero_points.max()) == (0, 15)


def calibrate(module):
    """Sets the scales of a compressed-tensors layer from its weight's range."""
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    weight, arguments = module.weight, module.quantization_scheme.weights
    down, across = (*module.weight_scale.shape, 1)[:2]
    blocks = weight.reshape(down, len(weight) // down, across, -1)
    factor = None
    if hasattr(module, "weight_global_scale"):
        factor = generate_gparam(weight.min(), weight.max())
        module.weight_global_scale.data = factor
    scale, zero = calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), arguments, factor)
    module.weight_scale.data = scale.reshape(module.weight_scale.shape)
    if hasattr(module, "weight_zero_point"):
        module.weight_zero_point.data = zero.reshape(module.weight_zero_point.shape)


def write_compressed(folder, schemes, transforms=None):
    """Gives the model as the package decodes it. A second scheme is for the down projection."""
    from compressed_tensors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
    from compressed_tensors.transform import apply_transform_config

    model = tiny_llama()
    if transforms:
        apply_transform_config(model, transforms)
    targets = [["Linear"], ["re:.*down_proj"]]
    groups = dict(zip(schemes, targets, strict=False))
    apply_quantization_config(model, QuantizationConfig(config_groups=groups, ignore=["lm_head"]))
    for module in model.modules():
        if hasattr(module, "weight_scale"):
            calibrate(module)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder, max_shard_size="40KB")
    compressor.update_config(folder)
    compressor.decompress_model(model)
    return model


@pytest.mark.parametrize(
    ("schemes", "formats"),
    [
        (["W4A16"], ["<int4, scale = f32, block = 1x128>"]),
        (["W4A16_ASYM"], ["<uint4, scale = f32, block = 1x128, zero_points>"]),
        (["W8A16"], None),
        (["W8A8"], ["int8"]),
        (["FP8"], ["fp8_tensor"]),
        (["FP8_DYNAMIC"], ["fp8"]),
        (["FP8_BLOCK"], ["fp8_block128"]),
        (["MXFP4A16"], ["mxfp4"]),
        (["MXFP6A16"], ["mxfp6_e2m3"]),
        (["MXFP8A16"], ["mxfp8_e4m3"]),
        (["NVFP4A16"], ["nvfp4"]),
        (["FP8_DYNAMIC", "MXFP4A16"], ["fp8", "mxfp4"]),
    ],
    ids=str,
)
def test_compressed_tensors(tmp_path, schemes, formats):
    model = write_compressed(tmp_path, schemes)
    checkpoint = rocq.load(tmp_path)
    assert isinstance(checkpoint["lm_head.weight"], np.ndarray)
    for index, name in enumerate(LAYERS):
        weight = checkpoint[f"{name}.weight"]
        assert formats is None or weight.format == formats[index % len(formats)]
        expected = model.get_submodule(name).weight.detach().float().numpy()
        assert_has_extreme_zero_points(weight)
        # The package decodes FP4 in bf16, which rounds a product with NVFP4's factor.
        assert_allclose(weight.dequantize(), expected, rtol=2**-7 * (weight.format == "nvfp4"))


def assert_layer_runs_as(weight, layer, tolerance):
    """`layer` is the maker's. Its activations are quantized if the weight's are."""
    import torch

    x = torch.randn(5, weight.shape[1]).half()
    expected = layer(x.float()).detach().numpy()
    y = rocq.linear(x.numpy(), weight, dtype=np.float32)
    assert np.linalg.norm(y - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize(
    "scheme",
    [
        {"type": "hadamard", "head_dim": 64},
        {"type": "hadamard", "randomize": True},
        {"type": "random-hadamard", "head_dim": 32},
        {"type": "random-matrix", "head_dim": 16},
    ],
    ids=str,
)
def test_compressed_tensors_with_rotations(tmp_path, scheme):
    from compressed_tensors.transform import TransformArgs, TransformConfig, TransformScheme

    places = [
        TransformArgs(targets=["re:.*down_proj"], location="input"),
        TransformArgs(targets=["re:.*(down|q)_proj"], location="weight_input", inverse=True),
    ]
    transforms = TransformConfig(config_groups={"R4": TransformScheme(**scheme, apply=places)})
    model = write_compressed(tmp_path, ["W4A16"], transforms)
    folded, online = (rocq.load(tmp_path)[f"{name}.weight"] for name in LAYERS)
    assert_array_equal(folded.dequantize(), model.get_submodule(LAYERS[0]).weight.detach())
    assert_layer_runs_as(online, model.get_submodule(LAYERS[1]), 3e-3)


def test_a_model_that_transformers_loaded_runs_on_its_checkpoints_weights(tmp_path):
    import torch
    import transformers

    import rocq.torch

    write_compressed(tmp_path, ["W4A16_ASYM"])
    ours, theirs = (transformers.AutoModelForCausalLM.from_pretrained(tmp_path) for _ in range(2))
    assert len(rocq.torch.swap_linears(ours, rocq.load(tmp_path), "f16")) == 7
    prompt = torch.arange(5)[None]
    torch.testing.assert_close(ours(prompt).logits, theirs(prompt).logits, atol=2e-3, rtol=0)


@pytest.mark.parametrize(
    ("scheme", "mode", "format"),
    [
        ("mxfp4", "quark", "mxfp4"),
        ("nvfp4", "quark", "nvfp4"),
        ("int4_wo_per_channel", "quark", "<int4, scale = f32, block = 1x?>"),
        ("uint4_wo_per_channel", "quark", "<uint4, scale = f32, block = 1x?, zero_points>"),
        ("mxfp6_e2m3", "quark", "mxfp6_e2m3"),
        ("mxfp6_e3m2", "quark", "mxfp6_e3m2"),
        ("fp8", "quark", "fp8_tensor"),
        ("fp8", "fp8", "fp8_tensor"),
        ("ptpc_fp8", "quark", "fp8"),
        ("int8", "quark", "<int8, scale = f32, block = ?x?>"),
        ("int4_wo_32", "quark", "<int4, scale = f32, block = 1x32>"),
        ("uint4_wo_32", "quark", "<uint4, scale = f32, block = 1x32, zero_points>"),
        ("uint4_wo_32", "awq", "<uint4, scale = f32, block = 1x32, zero_points>"),
        ("int4_wo_32", "awq", "<int4, scale = f32, block = 1x32>"),
        ("uint4_wo_32", "awq in order", "<uint4, scale = f32, block = 1x32, zero_points>"),
        ("uint4_wo_32", "quark in order", "<uint4, scale = f32, block = 1x32, zero_points>"),
    ],
)
def test_quark(tmp_path, monkeypatch, scheme, mode, format):
    monkeypatch.setenv("QUARK_DISABLE_COMPILE", "1")
    import torch
    from quark.torch import LLMTemplate, ModelQuantizer, export_safetensors
    from quark.torch.quantization.config.config import AWQConfig

    quantizer = ModelQuantizer(LLMTemplate.get("llama").get_config(scheme))
    prompts = torch.utils.data.DataLoader(torch.arange(8)[None])
    model = quantizer.quantize_model(tiny_llama(), prompts)
    layers = {name: model.get_submodule(name) for name in LAYERS}
    expected = {
        name: layer.get_quant_weight(layer.weight).clone() for name, layer in layers.items()
    }
    model = quantizer.freeze(model)
    mode, _, order = mode.partition(" in ")
    if mode == "awq":
        model.quant_config.algo_config = [AWQConfig()]
    export_safetensors(model, tmp_path, custom_mode=mode, pack_method=order or "reorder")

    assert (
        json.loads((tmp_path / "config.json").read_text())["quantization_config"]["quant_method"]
        == mode
    )
    checkpoint = rocq.load(tmp_path)
    for name in LAYERS:
        assert checkpoint[f"{name}.weight"].format == format
        assert_has_extreme_zero_points(checkpoint[f"{name}.weight"])
        # Quark applies NVFP4's two scales in the other order.
        tolerance = 2**-22 * (format == "nvfp4")
        assert_allclose(checkpoint[f"{name}.weight"].dequantize(), expected[name], rtol=tolerance)


@pytest.mark.parametrize(
    ("scheme", "inner", "size", "activations"),
    [
        ("mxfp4", 256, 32, "mxfp4"),
        ("mxfp4_mxfp6_e2m3", 256, None, "mxfp6_e2m3"),
        ("int4_wo_32", 384, None, None),
        ("fp8", 256, 64, "fp8_tensor"),
    ],
)
def test_quark_with_rotations_and_its_activations(
    tmp_path, monkeypatch, scheme, inner, size, activations
):
    monkeypatch.setenv("QUARK_DISABLE_COMPILE", "1")
    import torch
    from quark.torch import LLMTemplate, ModelQuantizer, export_safetensors
    from quark.torch.quantization.config.config import RotationConfig

    config = LLMTemplate.get("llama").get_config(scheme)
    first = {"prev_modules": ["model.embed_tokens"], "next_modules": [LAYERS[0]]}
    first["norm_module"] = "model.layers.0.input_layernorm"
    layers = {"first_layer": [first], "middle_layers": [], "last_layer": []}
    config.algo_config = [
        RotationConfig(scaling_layers=layers, r1=False, r2=False, r4=True, rotation_size=size)
    ]
    quantizer = ModelQuantizer(config)
    prompts = torch.utils.data.DataLoader(torch.arange(8)[None])
    model = quantizer.freeze(quantizer.quantize_model(tiny_llama(inner), prompts))
    layer = copy.deepcopy(model.get_submodule(LAYERS[1]))
    export_safetensors(model, tmp_path)
    weight = rocq.load(tmp_path)[f"{LAYERS[1]}.weight"]
    assert weight.inputs.transforms and weight.activations == activations
    assert_layer_runs_as(weight, layer, 2e-3)


def auto_gptq_layer(module, bits=4, **options):
    """Only the layer is loaded: the rest of the package needs an older transformers."""
    (package,) = importlib.util.find_spec("auto_gptq").submodule_search_locations
    return runpy.run_path(f"{package}/nn_modules/qlinear/{module}.py")["QuantLinear"](
        bits=bits, group_size=32, infeatures=256, outfeatures=64, bias=False, **options
    )


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="auto-gptq has no wheel")
def test_auto_gptq_with_zero_points_of_0_and_15(tmp_path):
    """Its packer spoils the zero points after a 0, so its own decoder is the reference."""
    import torch
    from safetensors.torch import save_file

    packed = auto_gptq_layer("qlinear_cuda_old", weight_dtype=torch.float32)
    torch.manual_seed(0)
    zeros = torch.randint(16, (64, 8))
    layer = torch.nn.Linear(256, 64, bias=False).requires_grad_(False)
    layer.weight.copy_(torch.randint(16, (64, 256)) - zeros.repeat_interleave(32, 1))
    packed.pack(layer, torch.ones(64, 8), zeros, None)
    save_file(packed.state_dict(prefix="fc."), tmp_path / "model.safetensors")
    (tmp_path / "quantize_config.json").write_text('{"bits": 4, "group_size": 32, "sym": false}')
    weight = rocq.load(tmp_path)["fc.weight"]
    assert_has_extreme_zero_points(weight)
    assert_array_equal(weight.dequantize(), packed(torch.eye(256)).T)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="auto-gptq has no wheel")
@pytest.mark.parametrize(("symmetric", "act_order"), [(True, False), (False, True)])
@pytest.mark.parametrize("bits", [4, 8])
def test_auto_gptq(tmp_path, symmetric, act_order, bits):
    import torch
    from safetensors.torch import save_file

    packed = auto_gptq_layer("qlinear_cuda", bits)
    torch.manual_seed(0)
    groups = (torch.randperm(256) if act_order else torch.arange(256)).int() // 32
    scales = (torch.rand(64, 8) + 0.5).half().float()
    zeros = torch.full((64, 8), 2**bits // 2) if symmetric else torch.randint(1, 2**bits, (64, 8))
    layer = torch.nn.Linear(256, 64, bias=False).requires_grad_(False)
    layer.weight.copy_((torch.randint(2**bits, (64, 256)) - zeros[:, groups]) * scales[:, groups])
    packed.pack(layer, scales, zeros, groups)
    save_file(packed.state_dict(prefix="fc."), tmp_path / "model.safetensors")
    config = {"bits": bits, "group_size": 32, "sym": symmetric, "desc_act": act_order}
    (tmp_path / "quantize_config.json").write_text(json.dumps(config))
    assert_array_equal(rocq.load(tmp_path)["fc.weight"].dequantize(), layer.weight)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(
    ("packing", "module"),
    [("auto_round", "qlinear_torch"), ("auto_round:auto_gptq", "qlinear_torch_zp")],
)
def test_auto_round(tmp_path, packing, module, bits):
    import torch

    torch.manual_seed(0)
    packed = importlib.import_module(f"auto_round_extension.torch.{module}").QuantLinear(
        bits, 32, 256, 64, False
    )
    scales, zeros = (torch.rand(64, 8) + 0.5).half().float(), torch.randint(1, 2**bits, (64, 8))
    layer = torch.nn.Linear(256, 64, bias=False).requires_grad_(False)
    codes = torch.randint(2**bits, (64, 8, 32))
    layer.weight.copy_(((codes - zeros[..., None]) * scales[..., None]).flatten(1))
    packed.device = "cpu"
    packed.pack(layer, scales, zeros, device="cpu")
    config = {
        "quant_method": "auto-round",
        "packing_format": packing,
        "autoround_version": "0.16.1",
    }
    config |= {"bits": 2, "group_size": 32, "sym": False, "data_type": "int", "iters": 200}
    write(tmp_path, packed.state_dict(), config | {"extra_config": {"fc": {"bits": bits}}})
    assert_array_equal(rocq.load(tmp_path)["fc.weight"].dequantize(), layer.weight)


def test_the_configs_that_transformers_writes(tmp_path):
    import transformers

    rng, sizes = np.random.default_rng(0), {"bits": 4, "group_size": 32}
    for config, (tensors, expected) in [
        (transformers.GPTQConfig(**sizes, sym=False), gptq_tensors(rng, np.arange(64) // 32)),
        (transformers.AwqConfig(**sizes), awq_tensors(rng)),
    ]:
        weight = rocq.load(write(tmp_path, tensors, config.to_dict()))["fc.weight"]
        assert_array_equal(weight.dequantize(), expected)


@pytest.mark.parametrize("experts", ["fp8", "fp4"])
def test_fp8_as_transformers_decodes_it(tmp_path, experts):
    import torch
    import transformers
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize

    codes = torch.arange(256 * 256).reshape(256, 256).to(torch.uint8)
    if experts == "fp8":
        scales = torch.tensor([[2.0**-126, -3], [0, 0.3]])
        ours, theirs = codes.numpy().view(FP8), codes.view(torch.float8_e4m3fn)
    else:
        scales = (torch.arange(256 * 16).reshape(256, 16) % 253).to(torch.uint8)
        ours, theirs = codes.numpy().view(np.int8), codes.view(torch.int8)
    config = transformers.FineGrainedFP8Config(expert_dtype=experts).to_dict()
    write(tmp_path, {"weight": ours, "weight_scale_inv": scales.numpy()}, config)
    expected = Fp8Dequantize(None)._dequantize_one(theirs, scales, torch.float32)
    assert_array_equal(rocq.load(tmp_path)["fc.weight"].dequantize(), expected)


def test_torchao_is_refused_and_not_taken_for_plain(tmp_path):
    import torch
    from safetensors.torch import save_file
    from torchao.prototype.safetensors.safetensors_support import flatten_tensor_state_dict
    from torchao.quantization import Float8WeightOnlyConfig, quantize_

    model = torch.nn.Sequential(torch.nn.Linear(32, 8))
    quantize_(model, Float8WeightOnlyConfig())
    tensors, metadata = flatten_tensor_state_dict(model.state_dict())
    save_file(tensors, tmp_path / "model.safetensors", metadata)
    assert "'0._weight_scale' beside it" in refusal(tmp_path, "0._weight_qdata")
    assert_array_equal(rocq.load(tmp_path)["0.bias"], model[0].bias.detach())


def test_gpt_oss_as_transformers_decodes_it(tmp_path):
    import torch
    from safetensors.torch import save_file
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    torch.manual_seed(0)
    blocks = torch.randint(0, 256, (2, 6, 3, 16), dtype=torch.uint8)
    scales = torch.randint(120, 134, (2, 6, 3), dtype=torch.uint8)
    scales[0, 0] = torch.tensor([0, 1, 252])
    save_file({"down_proj_blocks": blocks, "down_proj_scales": scales}, tmp_path / "m.safetensors")
    (tmp_path / "config.json").write_text('{"quantization_config": {"quant_method": "mxfp4"}}')
    expected = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).transpose(1, 2)
    assert_array_equal(rocq.load(tmp_path)["down_proj"].dequantize(), expected)


@pytest.mark.parametrize("rule", ["even", "floor", "ceil", "rceil"])
@pytest.mark.parametrize(
    "format", ["mxfp4", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp8_e4m3", "mxfp8_e5m2"]
)
def test_mx_quantizing_agrees_with_torchao(format, rule):
    import torch
    from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_dtype, to_mx

    element = {
        "mxfp4": torch.float4_e2m1fn_x2,
        "mxfp8_e4m3": torch.float8_e4m3fn,
        "mxfp8_e5m2": torch.float8_e5m2,
    }.get(format, format.removeprefix("mx"))
    torch.manual_seed(0)
    x = (torch.randn(512, 64) * 2.0 ** torch.randint(-40, 40, (512, 1))).bfloat16()
    scales, codes = to_mx(x, element, 32, ScaleCalculationMode(rule))
    ours = rocq.quantize(x, format, rule)
    assert_array_equal(ours.scales, scales.view(torch.uint8))
    assert_array_equal(ours.dequantize(), to_dtype(codes, scales, element, 32, torch.float32))
