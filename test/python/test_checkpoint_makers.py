"""Checkpoints that their makers' own packages write and decode."""

import importlib.util
import json
import runpy
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rocq

pytestmark = pytest.mark.flows

LAYERS = ("model.layers.0.self_attn.q_proj", "model.layers.0.mlp.down_proj")


def tiny_llama():
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=32,
        hidden_size=128,
        intermediate_size=256,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    model = transformers.LlamaForCausalLM(config).eval().requires_grad_(False)
    for name in LAYERS:
        weight = model.get_submodule(name).weight
        weight *= 4 * torch.rand(len(weight), 1) * torch.linspace(0.2, 2, weight.shape[1])
    return model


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


def write_compressed(folder, schemes):
    """Gives the model as the package decodes it. A second scheme is for the down projection."""
    from compressed_tensors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config

    model = tiny_llama()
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
        # The package decodes FP4 in bf16, which rounds a product with NVFP4's factor.
        assert_allclose(weight.dequantize(), expected, rtol=2**-7 * (weight.format == "nvfp4"))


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
    if mode == "awq":
        model.quant_config.algo_config = [AWQConfig()]
    export_safetensors(model, tmp_path, custom_mode=mode)

    assert (
        json.loads((tmp_path / "config.json").read_text())["quantization_config"]["quant_method"]
        == mode
    )
    checkpoint = rocq.load(tmp_path)
    for name in LAYERS:
        assert checkpoint[f"{name}.weight"].format == format
        # Quark applies NVFP4's two scales in the other order.
        tolerance = 2**-22 * (format == "nvfp4")
        assert_allclose(checkpoint[f"{name}.weight"].dequantize(), expected[name], rtol=tolerance)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="auto-gptq has no wheel")
@pytest.mark.parametrize(("symmetric", "act_order"), [(True, False), (False, True)])
def test_auto_gptq(tmp_path, symmetric, act_order):
    import torch
    from safetensors.torch import save_file

    # Only the packer is loaded: the rest of the package needs an older transformers.
    (package,) = importlib.util.find_spec("auto_gptq").submodule_search_locations
    packed = runpy.run_path(f"{package}/nn_modules/qlinear/qlinear_cuda.py")["QuantLinear"](
        bits=4, group_size=32, infeatures=256, outfeatures=64, bias=False
    )
    torch.manual_seed(0)
    groups = (torch.randperm(256) if act_order else torch.arange(256)).int() // 32
    scales = (torch.rand(64, 8) + 0.5).half().float()
    zeros = torch.full((64, 8), 8) if symmetric else torch.randint(1, 16, (64, 8))
    layer = torch.nn.Linear(256, 64, bias=False).requires_grad_(False)
    layer.weight.copy_((torch.randint(16, (64, 256)) - zeros[:, groups]) * scales[:, groups])
    packed.pack(layer, scales, zeros, groups)
    save_file(packed.state_dict(prefix="fc."), tmp_path / "model.safetensors")
    config = {"bits": 4, "group_size": 32, "sym": symmetric, "desc_act": act_order}
    (tmp_path / "quantize_config.json").write_text(json.dumps(config))
    assert_array_equal(rocq.load(tmp_path)["fc.weight"].dequantize(), layer.weight)


def test_gpt_oss_as_transformers_decodes_it(tmp_path):
    import torch
    from safetensors.torch import save_file
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    torch.manual_seed(0)
    blocks = torch.randint(0, 256, (2, 6, 3, 16), dtype=torch.uint8)
    scales = torch.randint(120, 134, (2, 6, 3), dtype=torch.uint8)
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
