"""What checkpoints say of their layers' inputs, from the definitions of their layouts."""

import tracemalloc

import gguf
import numpy as np
import pytest
import reference
from checkpoints import DEEPSEEK, FP8, deepseek_tensors, refusal, write
from gguf_files import random_blocks, write_gguf
from numpy.testing import assert_allclose, assert_array_equal

import rocq

PRISM = {
    "version": 1,
    "block_size": 128,
    "transform": "normalized-sylvester-walsh-hadamard",
    "axis": "input-last-dimension",
    "sign_mode": "explicit",
    "sign_widths": [128, 256],
    "sign_values": [1] * 128 + [1, -1, -1, 1] * 64,
    "weight_names": ["up"],
    "inverse_weight_names": ["embedding"],
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_prisms_rotation(tmp_path, rng):
    tensor, stored = random_blocks(rng, "Q4_1", (8, 256))
    keys = {f"prism.hadamard.{key}": value for key, value in PRISM.items()}
    tensors = dict.fromkeys(["up", "embedding", "other"], tensor)
    checkpoint = rocq.load(write_gguf(tmp_path / "m.gguf", tensors, keys))
    matrix = (-1.0) ** np.bitwise_count(np.arange(128)[:, None] & np.arange(128)) / np.sqrt(128)
    expected = (stored.reshape(-1, 128) @ matrix).reshape(8, 256) * PRISM["sign_values"][128:]
    for name in "up", "embedding":
        assert_allclose(checkpoint[name].dequantize(), expected, atol=1e-5)
    assert checkpoint["other"].inputs is None


@pytest.mark.parametrize(
    ("config", "activations"),
    [
        ({"activation_scheme": "dynamic"}, None),
        (
            {"activation_scheme": "dynamic", "scale_fmt": "ue8m0"},
            "<e4m3, scale = e8m0, block = 1x128>",
        ),
        ({"activation_scheme": "static"}, "fp8_tensor"),
    ],
)
def test_the_activations_of_fp8(tmp_path, rng, config, activations):
    tensors = deepseek_tensors(rng)[0] | {"input_scale": np.float32(0.5)}
    weight = rocq.load(write(tmp_path, tensors, DEEPSEEK | config))["fc.weight"]
    assert weight.activations == activations
    assert activations != "fp8_tensor" or weight.inputs.scale == 0.5


@pytest.mark.parametrize("scale", [0, np.nan, 1e-43])
def test_a_scale_that_was_never_calibrated_is_measured(tmp_path, rng, scale):
    tensors = deepseek_tensors(rng)[0] | {"input_scale": np.float32(scale)}
    weight = rocq.load(write(tmp_path, tensors, DEEPSEEK | {"activation_scheme": "static"}))[
        "fc.weight"
    ]
    assert (weight.activations, weight.inputs.scale) == ("fp8_tensor", None)


@pytest.mark.parametrize(
    ("config", "role", "format"),
    [
        ({"quant_method": "fbgemm_fp8", "activation_scale_ub": 1200.0}, "weight_scale", "fp8"),
        ({"quant_method": "mxfp8", "weight_block_size": [1, 32]}, "weight_scale_inv", "mxfp8_e4m3"),
    ],
)
def test_fp8_under_other_names(tmp_path, rng, config, role, format):
    data, scales = parts = reference.random_parts(rng, (4, 64), format)
    weight = rocq.load(write(tmp_path, {"weight": data.view(FP8), role: scales}, config))[
        "fc.weight"
    ]
    assert weight.format == weight.activations == format
    assert_allclose(weight.dequantize(), reference.decode(parts, (4, 64), format), rtol=2**-23)


def test_a_rotation_that_quarks_layers_share(tmp_path, rng):
    data, scales = reference.random_parts(rng, (4, 64), "fp8")
    stage = {"dtype": "fp8_e4m3", "qscheme": "per_channel", "ch_axis": 0}
    online = {"shared_parallel": True, "online_rotation_layers": ["fc"]}
    rotation = {"name": "rotation", "r4": True, "rotation_size": 2, "online_config": online}
    config = {
        "quant_method": "quark",
        "global_quant_config": {"weight": stage},
        "algo_config": [rotation],
    }
    tensors = {"fc.weight": data.view(FP8), "fc.weight_scale": scales[:, 0]}
    assert "there is no shared_input_rotation_2" in refusal(write(tmp_path, tensors, config, ""))
    tensors["shared_input_rotation_2"] = np.int8([[1, 1], [-1, 1]])
    inputs = rocq.load(write(tmp_path, tensors, config, ""))["fc.weight"].inputs
    assert inputs.hadamard == 2
    assert_array_equal(inputs.factors, [1, -1] * 32)


@pytest.mark.parametrize(
    "kind", ["Q3_K", "Q6_K", "Q5_1", "TQ1_0", "gptq", "act-order", "awq", "compressed-tensors"]
)
def test_loading_takes_at_most_twice_the_weight(tmp_path, rng, kind):
    n = k = 4096

    def words(*shape):
        return rng.integers(0, 2**31, shape, np.int32)

    scales, groups = np.ones((k // 128, n), np.float16), np.arange(k, dtype=np.int32) // 128
    if kind in gguf.GGMLQuantizationType.__members__:
        type = gguf.GGMLQuantizationType[kind]
        values, size = gguf.GGML_QUANT_SIZES[type]
        write_gguf(
            tmp_path / "m.gguf",
            {"fc.weight": (np.zeros((n * k // values, size), "u1"), (n, k), type)},
        )
    elif kind == "compressed-tensors":
        weights = {
            "num_bits": 4,
            "type": "int",
            "strategy": "group",
            "group_size": 128,
            "symmetric": True,
        }
        config = {
            "format": "pack-quantized",
            "config_groups": {"0": {"targets": ["Linear"], "weights": weights}},
        }
        tensors = {
            "weight_packed": words(n, k // 8),
            "weight_scale": scales.T,
            "weight_shape": np.array([n, k]),
        }
        write(tmp_path, tensors, config | {"quant_method": kind})
    else:
        tensors = {"qzeros": words(k // 128, n // 8), "scales": scales}
        config = {"quant_method": "awq", "bits": 4, "group_size": 128}
        tensors["qweight"] = words(k, n // 8) if kind == "awq" else words(k // 8, n)
        if kind != "awq":
            tensors["g_idx"] = rng.permutation(groups) if kind == "act-order" else groups
            config |= {"quant_method": "gptq", "sym": True}
            del tensors["qzeros"]
        write(tmp_path, tensors, config)
    checkpoint = rocq.load(tmp_path)
    tracemalloc.start()
    try:
        size, peak = checkpoint["fc.weight"].nbytes, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= 2 * size
