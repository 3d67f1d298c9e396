"""What the loader does not know refuses a weight, and what makers ordinarily write does not."""

import copy

import numpy as np
import pytest
from checkpoints import (
    AWQ,
    DEEPSEEK,
    FP8,
    GPTQ,
    gptq_tensors,
    refusal,
    words,
    write,
)
from numpy.testing import assert_array_equal
from reference import BF16

import rocq


@pytest.fixture
def rng():
    return np.random.default_rng(0)


INT4 = {"type": "int", "num_bits": 4, "symmetric": True, "strategy": "group", "group_size": 32}
COMPRESSED = {
    "quant_method": "compressed-tensors",
    "format": "pack-quantized",
    "quantization_status": "compressed",
    "config_groups": {"group_0": {"targets": ["Linear"], "weights": INT4}},
    "sparsity_config": {"format": "dense"},
}
QUARK = {
    "quant_method": "quark",
    "global_quant_config": {"weight": {"dtype": "fp8_e4m3", "qscheme": "per_tensor"}},
    "export": {"pack_method": "reorder"},
}
MODELOPT = {
    "quant_method": "modelopt",
    "quant_algo": "FP8",
    "config_groups": {"group_0": {"targets": ["Linear"], "weights": {"num_bits": 8}}},
}
CODES, SCALE = np.full((8, 32), 2, FP8), np.float32(0.5)
BYTES = {"weight": CODES, "weight_scale": SCALE}
NIBBLES, HALVES = words(np.full((8, 32), 9)), np.ones((1, 8), np.float16)
# The config and the tensors of a layer whose weights are all 1.
LAYERS = {
    "gptq": (GPTQ, {"qweight": NIBBLES.T, "qzeros": np.int32([[0x77777777]]), "scales": HALVES}),
    "awq": (
        AWQ,
        {"qweight": NIBBLES.reshape(32, 1), "qzeros": words(np.full((1, 8), 8)), "scales": HALVES},
    ),
    "fp8": (DEEPSEEK, {"weight": CODES, "weight_scale_inv": SCALE.reshape(1, 1)}),
    "mxfp4": (
        {"quant_method": "mxfp4"},
        {
            "weight_blocks": np.full((8, 1, 16), 0x22, "u1"),
            "weight_scales": np.full((8, 1), 127, "u1"),
        },
    ),
    "compressed-tensors": (
        COMPRESSED,
        {"weight_packed": NIBBLES, "weight_scale": HALVES.T, "weight_shape": np.array([8, 32])},
    ),
    "quark": (QUARK, BYTES),
    "modelopt": (MODELOPT, BYTES),
    "none": (None, BYTES),
}


def write_layer(folder, scheme, config=None, **tensors):
    """With a bias, and with these further keys and tensors."""
    own, parts = LAYERS[scheme]
    return write(folder, parts | {"bias": HALVES[0]} | tensors, own and own | (config or {}))


def assert_is_read(folder):
    assert_array_equal(rocq.load(folder)["fc.weight"].dequantize(), np.ones((8, 32)))


def objects_in(node):
    yield node
    for key, value in node.items():
        for child in value.values() if key == "config_groups" else [value]:
            if isinstance(child, dict):
                yield from objects_in(child)


@pytest.mark.parametrize("scheme", [name for name in LAYERS if name != "none"])
def test_an_unknown_key_at_any_depth_refuses_the_weight(tmp_path, scheme):
    config = copy.deepcopy(LAYERS[scheme][0])
    for holder in list(objects_in(config)):
        for value in True, False, 0, "on", {"size": 64}:
            holder["twist"] = value
            assert "twist' in config.json" in refusal(write_layer(tmp_path, scheme, config))
        assert_array_equal(rocq.load(tmp_path)["fc.bias"], HALVES[0])
        holder["twist"] = None
        assert_is_read(write_layer(tmp_path, scheme, config))


@pytest.mark.parametrize("scheme", LAYERS)
@pytest.mark.parametrize("role", ["twist", "weight_scale_3", "R4_input.weight", "input_scale"])
def test_an_unknown_tensor_refuses_the_weight(tmp_path, scheme, role):
    write_layer(tmp_path, scheme, **{role: np.ones(32, np.float32)})
    if role == "input_scale" and scheme in ("quark", "compressed-tensors"):
        assert_is_read(tmp_path)
    else:
        assert f"the tensor 'fc.{role}'" in refusal(tmp_path)
    assert_array_equal(rocq.load(tmp_path)[f"fc.{role}"], np.ones(32))
    assert_is_read(write_layer(tmp_path, scheme, input_scale=SCALE))


@pytest.mark.parametrize("stray", ["down_proj_twist", "down_proj.twist", "twist"])
def test_an_unknown_tensor_refuses_a_stack_of_experts(tmp_path, stray):
    tensors = {"up_proj": np.ones((2, 8, 8), BF16), "down_proj": np.ones((2, 8, 32), FP8)}
    tensors |= {"down_proj_scale_inv": np.ones((2, 1, 1), "f4"), "down_proj_bias": np.ones((2, 8))}
    assert rocq.load(write(tmp_path, tensors, DEEPSEEK))["fc.down_proj"].shape == (2, 8, 32)
    write(tmp_path, tensors | {stray: np.ones(32)}, DEEPSEEK)
    assert f"the tensor 'fc.{stray}'" in refusal(tmp_path, "fc.down_proj")


@pytest.mark.parametrize(
    "file",
    [
        "quantize_config.json",
        "quant_config.json",
        "hf_quant_config.json",
        "quantization_config.json",
    ],
)
def test_the_keys_of_every_file_count(tmp_path, file):
    write_layer(tmp_path, "gptq")
    (tmp_path / file).write_text('{"twist": 1}')
    assert f"'twist' in {file}" in refusal(tmp_path)
    (tmp_path / file).write_text('{"group_size": 64}')
    assert f"in config.json is 32, but 'group_size' in {file} is 64" in refusal(tmp_path)


def test_a_version_may_stand_in_one_file_alone(tmp_path, rng):
    tensors, expected = gptq_tensors(rng, np.arange(64) // 32, bias=0)
    (tmp_path / "quantize_config.json").write_text('{"checkpoint_format": "gptq_v2"}')
    assert_array_equal(
        rocq.load(write(tmp_path, tensors, GPTQ))["fc.weight"].dequantize(), expected
    )
    assert "settings disagree" in refusal(write(tmp_path, tensors, GPTQ | {"format": "gptq"}))


def test_the_keys_of_the_language_model_count(tmp_path):
    write(tmp_path, LAYERS["gptq"][1], GPTQ, text_config={"quantization_config": {"twist": 1}})
    assert "'twist' in config.json" in refusal(tmp_path)


def transform(location, target="Linear", **place):
    places = [{"targets": [target], "location": location, "inverse": False} | place]
    return {"transform_config": {"config_groups": {"R4": {"type": "hadamard", "apply": places}}}}


def rotation(**keys):
    return {"algo_config": [{"name": "awq", "scaling_layers": [1]}, {"name": "rotation"} | keys]}


@pytest.mark.parametrize(
    ("scheme", "config", "cause"),
    [
        ("gptq", {"rotation": "hadamard"}, "'rotation' in config.json rotates"),
        ("gptq", {"meta": {"rotation": "random"}}, "'meta.rotation'"),
        ("gptq", {"adapter": {"name": "lora"}}, "'adapter'"),
        ("gptq", {"dynamic": {"+:f": {"twist": 1}}}, "'dynamic.+:f.twist'"),
        ("gptq", {"pack_dtype": "int16"}, "pack_dtype = 'int16'"),
        ("awq", {"backend": "llm-awq"}, "'backend'"),
        ("awq", {"rotation_config": {"block_size": 32}}, "'rotation_config'"),
        ("fp8", {"fmt": "e5m2"}, "where the scheme has e5m2"),
        ("fp8", {"weight_scale_semantics": "log"}, "weight_scale_semantics = 'log'"),
        ("compressed-tensors", transform("output", "re:f"), "transforms the layer's output"),
        ("compressed-tensors", {"format": "marlin-24"}, "format = 'marlin-24'"),
        ("quark", rotation(r4=True), "'algo_config.1.r4'"),
        ("quark", rotation(online_r1_rotation=True), "'algo_config.1.online_r1_rotation'"),
        ("quark", {"algo_config": [{"name": "svdquant"}]}, "name = 'svdquant'"),
        ("modelopt", {"quant_algo": "NVFP4_SVD"}, "quant_algo = 'nvfp4_svd'"),
    ],
)
def test_a_setting_that_rocq_cannot_honour_is_named(tmp_path, scheme, config, cause):
    assert cause in refusal(write_layer(tmp_path, scheme, config))


def test_a_transform_refuses_a_weight_that_is_not_quantized(tmp_path):
    write(tmp_path, {"weight": np.ones((8, 32), BF16)}, COMPRESSED | transform("input"))
    assert "transforms the layer's input" in refusal(tmp_path)
    table = {"embed_tokens.weight": np.ones((8, 32), BF16)}
    assert dict(rocq.load(write(tmp_path, table, COMPRESSED | transform("output"))))
    write(tmp_path, table, COMPRESSED | transform("output", "Embedding"))
    assert "transforms the layer's output" in refusal(tmp_path, "fc.embed_tokens.weight")


@pytest.mark.parametrize(
    ("config", "uncompressed"),
    [
        (COMPRESSED, {"format": "dense", "quantization_status": "frozen"}),
        (QUARK, {"export": {"weight_format": "fake_quantized"}}),
    ],
)
def test_floats_with_a_scale_are_values_only_if_the_config_says_so(tmp_path, config, uncompressed):
    tensors = {"weight": np.ones((8, 32), BF16), "weight_scale": SCALE}
    assert "'fc.weight_scale' beside it" in refusal(write(tmp_path, tensors, config))
    weight = rocq.load(write(tmp_path, tensors, config | uncompressed))["fc.weight"]
    assert_array_equal(weight, tensors["weight"], strict=True)


ORDINARY = {
    "capitals": ("gptq", {"quant_method": "GPTQ", "checkpoint_format": "GPTQ"}),
    "TheBloke's GPTQ": (
        "gptq",
        {"damp_percent": 0.1, "desc_act": False, "true_sequential": True, "static_groups": False}
        | {"sym": True, "model_name_or_path": None, "model_file_base_name": "model"},
    ),
    "TheBloke's AWQ": (
        "awq",
        {"zero_point": True, "q_group_size": 32, "w_bit": 4, "version": "GEMM"}
        | {"modules_to_not_convert": ["gate"]},
    ),
    "transformers 4's GPTQ": (
        "gptq",
        {"batch_size": 1, "cache_block_outputs": True, "exllama_config": {"version": 1}}
        | {"use_cuda_fp16": False, "use_exllama": True, "dataset": "c4", "model_seqlen": 2048},
    ),
    "transformers 4's AWQ": ("awq", {"backend": "autoawq", "do_fuse": False, "version": "gemm"}),
    "GPTQModel": (
        "gptq",
        {"method": "gptq", "format": "gptq", "checkpoint_format": "gptq", "lm_head": False}
        | {"pack_dtype": "int32", "meta": {"quantizer": ["gptqmodel:7.7.0"], "mse": 0.0}}
        | {"dynamic": {"-:.*attn": {}, "+:other": {"bits": 8}, "+:fc": {"mse": 2.4}}},
    ),
    "AutoRound": (
        "gptq",
        {"autoround_version": "0.16.1", "provider": "auto-round", "data_type": "int", "iters": 0}
        | {"enable_quanted_input": False, "block_name_to_quantize": "model.layers"},
    ),
    "DeepSeek-V3 and Kimi-K2": ("fp8", {"activation_scheme": "dynamic", "scale_fmt": "ue8m0"}),
    "Qwen's FP8": (
        "fp8",
        {
            "weight_per_tensor": False,
            "act_per_tensor": False,
            "modules_to_not_convert": ["lm_head"],
        },
    ),
    "MiniMax-M2": ("fp8", {"fmt": "float8_e4m3fn"}),
    "gpt-oss": ("mxfp4", {"modules_to_not_convert": ["model.layers.*.self_attn"]}),
    "Kimi-K2-Thinking": (
        "compressed-tensors",
        {"ignore": ["lm_head"], "kv_cache_scheme": None, "transform_config": {}, "version": "0.12"},
    ),
    "a transform in the weight": ("compressed-tensors", transform("weight_input")),
    "a transform of another layer": ("compressed-tensors", transform("input", "re:.*down_proj")),
    "a transform that skips it": ("compressed-tensors", transform("input", ignore=["fc"])),
    "a rotation in the weight": ("quark", rotation(r1=True, r2=True, r4=False)),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_settings_are_known(tmp_path, name):
    assert_is_read(write_layer(tmp_path, *ORDINARY[name]))


@pytest.mark.parametrize("zeros", [np.ones((8, 1), np.int8), np.full((1, 1), 0x1234, np.int32)])
def test_the_zero_points_of_a_symmetric_weight_are_checked(tmp_path, zeros):
    write_layer(tmp_path, "compressed-tensors", weight_zero_point=zeros)
    assert "'fc.weight_zero_point' is not zero" in refusal(tmp_path)
    zeros = np.zeros((8, 1), np.int8)
    assert_is_read(write_layer(tmp_path, "compressed-tensors", weight_zero_point=zeros))


def test_the_groups_of_eight_bit_weights_are_checked(tmp_path):
    groups = {
        "group_0": {"targets": ["Linear"], "weights": INT4 | {"num_bits": 8, "group_size": 16}}
    }
    tensors = {"weight": np.ones((1, 32), np.int8), "weight_scale": np.float32([[1, 2]])}
    config, order = COMPRESSED | {"config_groups": groups}, np.arange(32, dtype=np.int32) % 2
    weight = rocq.load(write(tmp_path, tensors | {"weight_g_idx": order}, config))["fc.weight"]
    assert_array_equal(weight.dequantize(), [1 + order])
    write(tmp_path, tensors | {"weight_g_idx": 0 * order}, config)
    assert "g_idx does not put 16 columns" in refusal(tmp_path)


@pytest.mark.parametrize("config", [None, {"quant_method": "acme"}, {"bits": 4}])
@pytest.mark.parametrize(
    ("name", "dtype", "other"),
    [
        ("weight", FP8, "scale"),
        ("weight", FP8, "scale_weight"),
        ("weight", FP8, "input_scale"),
        ("weight", np.int8, "SCB"),
        ("weight", np.uint8, "weight.absmax"),
        ("weight", BF16, "weight.absmax"),
        ("weight", BF16, "weight_scale_inv"),
        ("weight", BF16, "pre_quant_scale"),
        ("weight", np.uint32, "scales"),
        ("weight._data", np.int8, "weight._scale"),
        ("_weight_qdata", FP8, "_weight_scale"),
        ("W_q", np.uint8, "zero"),
        ("codes", np.int16, "codebooks"),
        ("w13", FP8, "w13_descale"),
    ],
)
def test_codes_are_never_taken_for_values(tmp_path, name, dtype, other, config):
    tensors = {f"fc.{name}": np.ones((8, 32), dtype), f"fc.{other}": np.ones(8, np.float32)}
    plain = {"norm.weight": np.ones(8, BF16), "head.weight": np.ones((4, 8), BF16)}
    write(tmp_path, tensors | plain, config, layer="")
    assert refusal(tmp_path, f"fc.{name}")
    assert list(rocq.load(tmp_path).compliance()) == ["head.weight"]
    for key, array in plain.items():
        assert_array_equal(rocq.load(tmp_path)[key], array, strict=True)


@pytest.mark.parametrize("config", [None, DEEPSEEK])
def test_plain_tensors_with_neighbours_stay_plain(tmp_path, config):
    tensors = {
        "attn.bias": np.ones((1, 1, 4, 4), np.uint8),
        "attn.masked_bias": np.float32(-1e4),
        "gate.weight": np.ones((4, 8), BF16),
        "gate.e_score_correction_bias": np.ones(4, np.float32),
        "gate.tid2eid": np.ones((16, 2), np.int32),
        "norm.weight": np.ones(8, FP8),
        "norm.bias": np.ones(8, FP8),
        "mask": np.ones((4, 4), np.uint8),
        "x": np.ones((4, 4), np.float16),
        "x_scale": np.float32(2),
    }
    if config is None:
        tensors |= {"cast.weight": CODES, "cast.bias": CODES[0]}
    checkpoint = rocq.load(write(tmp_path, tensors, config, layer=""))
    for name, array in tensors.items():
        assert_array_equal(checkpoint[name], array, strict=True)
