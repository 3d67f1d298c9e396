"""Each scheme of safetensors, in layouts that are written here from their definitions."""

import json
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import reference
from checkpoints import (
    AWQ,
    AWQ_ORDER,
    DEEPSEEK,
    FP8,
    GPTQ,
    awq_tensors,
    deepseek_tensors,
    gptq_tensors,
    int4_layer,
    refusal,
    words,
    write,
)
from numpy.testing import assert_allclose, assert_array_equal
from reference import BF16

import rocq


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("version", "bias"), [("gptq", 1), ("gptq_v2", 0)])
@pytest.mark.parametrize("act_order", [False, True])
def test_gptq(tmp_path, rng, version, bias, act_order):
    groups = np.arange(112) // 32
    tensors, expected = gptq_tensors(rng, rng.permutation(groups) if act_order else groups, bias)
    config = GPTQ | {"checkpoint_format": version, "desc_act": act_order}
    checkpoint = rocq.load(write(tmp_path, tensors | {"bias": np.ones(16, "f2")}, config))
    assert list(checkpoint) == ["fc.bias", "fc.weight"]
    weight = checkpoint["fc.weight"]
    assert (weight.format, weight.column_order is not None) == ("uint4_g32", act_order)
    assert_array_equal(weight.dequantize(), expected)


def test_act_order_weights_cannot_reach_a_kernel_unpermuted(tmp_path, rng):
    tensors, expected = gptq_tensors(rng, rng.permutation(np.arange(64) // 32))
    weight = rocq.load(write(tmp_path, tensors, GPTQ))["fc.weight"]
    assert_array_equal(weight.as_stored().dequantize(), expected[:, weight.column_order])
    with pytest.raises(ValueError, match="act-order"):
        _ = weight.parts


def test_gptq_with_one_group_and_its_own_config_file(tmp_path, rng):
    tensors, expected = gptq_tensors(rng, np.zeros(72, int))
    (tmp_path / "quantize_config.json").write_text('{"bits": 4, "group_size": -1, "sym": false}')
    assert_array_equal(rocq.load(write(tmp_path, tensors))["fc.weight"].dequantize(), expected)


@pytest.mark.parametrize("sym", [True, False])
def test_symmetric_gptq_v1_zeros_are_eight(tmp_path, sym):
    tensors = {
        "qweight": words(np.full((64, 256), 9)).T,
        "qzeros": np.full((2, 8), 0x77777777, np.int32),
        "scales": np.ones((2, 64), np.float16),
    }
    weight = rocq.load(write(tmp_path, tensors, GPTQ | {"group_size": 128, "sym": sym}))[
        "fc.weight"
    ]
    assert weight.format == ("int4_g128" if sym else "uint4_g128")
    assert_array_equal(weight.dequantize() @ np.ones(256), np.full(64, 256))
    assert_array_equal(rocq.linear(np.ones(256, np.float16), weight), np.full(64, 256))


@pytest.mark.parametrize(
    ("config", "order"),
    [({"version": "GEMM"}, AWQ_ORDER), ({"pack_method": "order"}, range(8))],
)
def test_awq(tmp_path, rng, config, order):
    assert words(np.arange(8)[None], AWQ_ORDER) == 0x75316420
    tensors, expected = awq_tensors(rng, order)
    weight = rocq.load(write(tmp_path, tensors, AWQ | config))["fc.weight"]
    assert_array_equal(weight.dequantize(), expected)


def test_symmetric_awq(tmp_path, rng):
    tensors = {"qweight": words(np.full((32, 8), 9)), "scales": np.ones((1, 8), np.float16)}

    def written(zero, **config):
        zeros = {"qzeros": words(np.full((1, 8), zero))}
        return write(tmp_path, tensors | zeros, AWQ | {"zero_point": False} | config)

    assert (rocq.load(written(8))["fc.weight"].dequantize() == 1).all()
    assert (rocq.load(written(0, pack_method="reorder"))["fc.weight"].dequantize() == -7).all()
    assert "'zero_point' in config.json is false" in refusal(written(0))


def version_1_zeros(zeros, packer):
    if packer == "borrows":
        return (words(zeros).view(np.uint32) - np.uint32(0x11111111)).view(np.int32)
    return words((zeros - 1) & 15)


@pytest.mark.parametrize(
    ("packer", "maker"),
    [
        ("borrows", {"meta": {"quantizer": ["optimum:2.0.0", "gptqmodel:7.7.0"]}}),
        ("borrows", {"meta": {"quantizer": "gptqmodel:0.9.0"}}),
        ("borrows", {"autoround_version": "0.5.1"}),
        ("wraps", {"meta": {"quantizer": ["optimum:1.24.0", "auto_gptq:0.7.1"]}}),
    ],
)
def test_a_gptq_v1_zero_point_of_0_is_read_as_its_maker_packed_it(tmp_path, rng, packer, maker):
    q, zeros, scales, expected = int4_layer(rng, np.arange(512) // 32, least_zero=0)
    tensors = {"qweight": words(q.T).T, "qzeros": version_1_zeros(zeros, packer), "scales": scales}
    weight = rocq.load(write(tmp_path, tensors, GPTQ | maker))["fc.weight"]
    assert_array_equal(weight.dequantize(), expected)
    assert "meta.quantizer" in refusal(write(tmp_path, tensors, GPTQ))


@pytest.mark.parametrize("stored", [7, 8])
def test_the_zeros_of_a_symmetric_gptq_model_are_checked(tmp_path, rng, stored):
    tensors, config = gptq_tensors(rng, np.arange(64) // 32)[0], GPTQ | {"sym": True}
    assert "'sym' in config.json is true" in refusal(write(tmp_path, tensors, config))
    tensors |= {"qweight": words(np.full((16, 64), 8)).T, "qzeros": words(np.full((2, 16), stored))}
    assert not rocq.load(write(tmp_path, tensors, config))["fc.weight"].dequantize().any()


@pytest.mark.parametrize(("method", "shape"), [("tensor", ()), ("row", (256,)), ("block", (2, 1))])
def test_gptqmodels_fp8_scales_divide(tmp_path, method, shape):
    config = {"quant_method": "fp8", "format": "float8_e4m3fn", "weight_scale_method": method}
    config["weight_scale_semantics"] = "inverse"
    config["weight_block_size"] = [128, 128] if method == "block" else None
    tensors = {
        "weight": np.full((256, 128), 448, FP8),
        "weight_scale_inv": np.full(shape, 896, "f4"),
    }
    assert (rocq.load(write(tmp_path, tensors, config))["fc.weight"].dequantize() == 0.5).all()


def test_deepseek_v4(tmp_path, rng):
    data, scales = reference.random_parts(rng, (4, 64), "mxfp4")
    e8m0 = ml_dtypes.float8_e8m0fnu
    tensors = {
        "w1.weight": data.view(np.int8),
        "w1.scale": scales.view(e8m0),
        "wq.weight": np.full((4, 256), 3, FP8),
        "wq.scale": np.array([[0.5, 4]], e8m0),
    }
    config = DEEPSEEK | {"scale_fmt": "ue8m0"}
    checkpoint = rocq.load(write(tmp_path, tensors, config, expert_dtype="fp4"))
    assert list(checkpoint) == ["fc.w1.weight", "fc.wq.weight"]
    expected = reference.decode((data, scales), (4, 64), "mxfp4")
    assert_array_equal(checkpoint["fc.w1.weight"].dequantize(), expected)
    assert_array_equal(checkpoint["fc.wq.weight"].dequantize(), [np.repeat([1.5, 12], 128)] * 4)
    assert "its codes are int8" in refusal(write(tmp_path, tensors, config), "fc.w1.weight")


@pytest.mark.parametrize("is_mixed", [False, True])
@pytest.mark.parametrize(
    ("algorithm", "format"),
    [
        ("NVFP4", "nvfp4"),
        ("W4A8_MXFP4_FP8", "mxfp4"),
        ("MXFP8", "mxfp8_e4m3"),
        ("FP8", "fp8_tensor"),
        ("FP8_PER_CHANNEL_PER_TOKEN", "fp8"),
        ("W8A16", "int8"),
    ],
)
def test_modelopt(tmp_path, rng, algorithm, format, is_mixed):
    data, scales, *factor = parts = reference.random_parts(rng, (4, 64), format)
    tensors = {
        "weight": data.view(FP8 if "fp8" in format else np.int8 if format == "int8" else np.uint8),
        "weight_scale": scales.view(FP8) if factor else scales,
        "input_scale": np.float32(2),
    } | ({"weight_scale_2": factor[0]} if factor else {})
    settings = {"quant_algo": algorithm}
    if is_mixed:
        settings = {"quant_algo": "MIXED_PRECISION", "quantized_layers": {"fc": settings}}
    settings |= {"kv_cache_quant_algo": "FP8", "exclude_modules": ["lm_head"]}
    text = json.dumps({"producer": {"name": "modelopt"}, "quantization": settings})
    (tmp_path / "hf_quant_config.json").write_text(text)
    weight = rocq.load(write(tmp_path, tensors))["fc.weight"]
    assert weight.format == format
    assert_allclose(weight.dequantize(), reference.decode(parts, (4, 64), format), rtol=2**-23)
    activations = {"W4A8_MXFP4_FP8": "fp8_tensor", "W8A16": None}.get(algorithm, format)
    assert weight.activations == activations
    is_static = activations in ("fp8_tensor", "nvfp4")
    assert (weight.inputs and weight.inputs.scale) == (2 if is_static else None)
    factors = np.arange(64, dtype="f2")
    smoothed = rocq.load(write(tmp_path, tensors | {"pre_quant_scale": factors}))["fc.weight"]
    assert_array_equal(smoothed.dequantize(), weight.dequantize() * factors)


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(
    ("inner", "names", "evidence"),
    [
        (128, ["gate_up_proj", "down_proj"], None),
        (256, ["gate_up_proj", "down_proj"], None),
        (384, ["gate_up_proj"], "size"),
        (384, ["down_proj"], "size"),
        (256, ["up_proj"], "family"),
    ],
)
def test_experts_come_as_e_n_k(tmp_path, rng, inner, names, evidence, is_transposed):
    shapes = {"gate_up_proj": (2 * inner, 256), "up_proj": (inner, 256), "down_proj": (256, inner)}
    tensors, expected = {}, {}
    for name in names:
        codes = rng.integers(-8, 9, (2, *shapes[name])).astype(FP8)
        scales = rng.uniform(0.5, 2, codes[:, ::128, ::128].shape).astype(np.float32)
        expected[name] = codes.astype(np.float32) * scales.repeat(128, 1).repeat(128, 2)
        for key, array in (name, codes), (f"{name}_scale_inv", scales):
            tensors[key] = array.mT if is_transposed else array
    # Shapes overrule the family, since transformers saves Qwen3-VL either way.
    family = "qwen3_5_moe" if evidence == "family" and not is_transposed else "qwen3_vl_moe"
    sizes = {"hidden_size": 256} if evidence else {}
    checkpoint = rocq.load(write(tmp_path, tensors, DEEPSEEK, model_type=family, text_config=sizes))
    for name in names:
        assert_array_equal(checkpoint[f"fc.{name}"].dequantize(), expected[name])


def test_latent_experts_are_not_judged_by_the_hidden_size(tmp_path):
    tensors = {"up_proj": np.ones((2, 64, 16), FP8), "up_proj_scale": np.ones(2, np.float32)}
    write(tmp_path, tensors, {"quant_method": "fp8"}, hidden_size=64, moe_latent_size=16)
    assert rocq.load(tmp_path)["fc.up_proj"].shape == (2, 64, 16)


def test_experts_that_are_packed_along_n_are_refused(tmp_path):
    tensors = {"up_proj": np.ones((2, 64, 16), "u1"), "up_proj_scale": np.ones((2, 64, 1), "u1")}
    write(tmp_path, tensors, {"quant_algo": "MXFP4"}, hidden_size=64)
    assert "is [E, K, N]" in refusal(tmp_path, "fc.up_proj")


def test_scales_by_column_are_not_taken_for_scales_by_row(tmp_path):
    tensors = {"weight": np.ones((8, 8), FP8), "weight_scale": np.ones((1, 8), np.float32)}
    assert "shape (1, 8)" in refusal(write(tmp_path, tensors, {"quant_method": "fp8"}))


def test_deepseek_blocks_are_mapped_not_copied(tmp_path, rng):
    tensors, expected = deepseek_tensors(rng)
    checkpoint = rocq.load(write(tmp_path, tensors, DEEPSEEK))
    weight = checkpoint["fc.weight"]
    assert weight.format == "fp8_block128"
    assert_array_equal(weight.dequantize(), expected)
    assert np.shares_memory(weight.data, checkpoint["fc.weight"].data)
    assert not weight.data.flags.writeable


@pytest.mark.parametrize(("name", "separator"), [("down_proj", "_"), ("mlp2_weight", ".")])
def test_gpt_oss(tmp_path, rng, name, separator):
    shape = (3, 4, 96)
    data, scales = reference.random_parts(rng, shape, "mxfp4")
    tensors = {"blocks": data.reshape(3, 4, 3, 16), "scales": scales}
    tensors = {name + separator + role: array for role, array in tensors.items()}
    config = {"quant_method": "mxfp4"} if separator == "_" else None
    weight = rocq.load(write(tmp_path, tensors, config))[f"fc.{name}"]
    assert_array_equal(weight.dequantize(), reference.decode((data, scales), shape, "mxfp4"))


def bitmask_checkpoint(rng, dtype):
    mask = rng.permuted(np.tile([True, True, False, False], (6, 5, 1)), axis=-1).reshape(6, 20)
    dense = (rng.integers(-8, 8, mask.shape) * mask).astype(dtype)
    tensors = {
        "compressed": dense[mask].reshape(6, 10),
        "bitmask": np.packbits(mask, axis=-1, bitorder="little"),
        "shape": np.array([[6], [20]]),
    }
    config = {
        "quant_method": "compressed-tensors",
        "sparsity_config": {"format": "sparse-24-bitmask"},
    }
    expected = dense.astype(np.float32)
    if dense.itemsize == 1:
        tensors["weight_scale"] = rng.uniform(0.5, 2, (6, 1)).astype(BF16)
        expected *= tensors["weight_scale"]
        weights = {"num_bits": 8, "strategy": "channel"}
        config["config_groups"] = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return tensors, config, expected


@pytest.mark.parametrize(
    ("dtype", "format"), [(np.float16, "f16"), (BF16, "bf16"), (FP8, "fp8"), (np.int8, "int8")]
)
def test_sparse_24_bitmask(tmp_path, rng, dtype, format):
    tensors, config, expected = bitmask_checkpoint(rng, dtype)
    checkpoint = rocq.load(write(tmp_path, tensors, config))
    assert list(checkpoint) == ["fc.weight"]
    assert checkpoint["fc.weight"].type == f"!rocq.tensor<6x20, {format}, 2:4>"
    assert_array_equal(checkpoint["fc.weight"].dequantize(), expected)


def test_a_bitmask_that_breaks_two_of_four_is_located(tmp_path, rng):
    tensors, config, _ = bitmask_checkpoint(rng, np.float16)
    tensors["bitmask"][4, 1] |= 0xF0
    with pytest.raises(rocq.CheckpointError, match=r"'fc\.weight'.* 4 elements of row 4, group 3"):
        rocq.load(write(tmp_path, tensors, config))["fc.weight"]


def test_compliance_by_layer(tmp_path):
    weight = np.zeros((25, 16), np.float16)
    weight[:7, :3] = 1
    tensors = {"a": weight, "b": rocq.quantize(np.ones((2, 8)), "fp8"), "bias": np.ones(4)}
    rocq.save(tmp_path / "w.safetensors", tensors)
    checkpoint = rocq.load(tmp_path)
    assert checkpoint.compliance() == {"a": 0.93, "b": 0}
    assert checkpoint.argument("a") == (
        "tensor<25x16xf16> {rocq.weight, rocq.compliance = 0.93 : f64, "
        f"rocq.pruning_error = {(1 / 3) ** 0.5} : f64}}"
    )
    source = f"func.func private @f({checkpoint.argument('a')}, {checkpoint.argument('b')})"
    subprocess.run(["rocq-opt"], input=source, text=True, check=True, capture_output=True)

    listing = subprocess.check_output(
        [sys.executable, "-m", "rocq.checkpoint", tmp_path], text=True
    )
    assert [line.split() for line in listing.splitlines()[1:]] == [
        ["a", "25x16", "93.00%", "float16"],
        ["b", "2x8", "0.00%", "fp8"],
    ]


@pytest.mark.parametrize(("spoiled", "family"), [(0, "v_smfmac_"), (1, "v_mfma_")])
def test_the_measured_compliance_decides_the_instruction(tmp_path, spoiled, family):
    weight = np.tile(np.float16([1, 0, 0, 2]), (1024, 256))
    weight[:spoiled, 1] = 3
    rocq.save(tmp_path / "w.safetensors", {"w": weight})
    x, w, y = "tensor<8192x1024xf16>", "tensor<1024x1024xf16>", "tensor<8192x1024xf32>"
    source = f"""func.func @f(%x: {x}, %w: {rocq.load(tmp_path).argument("w")}) -> {y} {{
      %y = rocq.matmul %x, %w : {x}, {w} -> {y}
      return %y : {y}
    }}"""
    assert f'instruction = "{family}' in rocq.compiler.emit(source, "rocq", "gfx942")


def test_rocq_run_reads_a_makers_checkpoint(tmp_path, rng):
    tensors, expected = gptq_tensors(rng, np.arange(64) // 32)
    write(tmp_path, tensors, GPTQ)
    source = """func.func @f(%w: !rocq.tensor<16x64, uint4_g32>) -> tensor<16x64xf32> {
      %y = rocq.dequantize %w : !rocq.tensor<16x64, uint4_g32> -> tensor<16x64xf32>
      return %y : tensor<16x64xf32>
    }"""
    (tmp_path / "f.hsaco").write_bytes(rocq.compile(source, "gfx942").hsaco)
    command = ["rocq-run", "f.hsaco", "--input", "model.safetensors:fc.weight", "--output", "y.npy"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "y.npy"), expected)


@pytest.mark.parametrize(
    ("changes", "config", "message"),
    [
        ({"scales": None}, GPTQ, r"'fc\.scales' is missing"),
        ({"qweight": None}, GPTQ, r"'fc\.qweight' is missing"),
        ({"g_idx": None}, GPTQ | {"desc_act": True}, r"'fc\.g_idx' is missing"),
        ({"g_idx": np.zeros(64, np.int32)}, GPTQ, "g_idx does not put 32 columns"),
        ({"qzeros": np.zeros((16, 1), np.int32)}, GPTQ, r"'fc\.qzeros' has the shape \(16, 1\)"),
        ({"g_idx": None}, GPTQ | {"group_size": 16}, r"scales .* of shape \(16, 4\)"),
        ({}, GPTQ | {"bits": 3}, "bits = 3"),
        ({}, GPTQ | {"dynamic": {"+:f.*": {"bits": 3}}}, "bits = 3"),
        ({}, GPTQ | {"checkpoint_format": "marlin"}, "'marlin'"),
        ({}, GPTQ | {"dynamic": ["fc"]}, "malformed"),
        ({}, {"quant_method": "gptq", "bits": 4}, "lacks 'group_size'"),
        ({}, {"quant_method": "awq", "bits": 4, "version": "gemv"}, "'gemv'"),
        ({}, {"quant_method": "bitsandbytes"}, "quant_method is 'bitsandbytes'"),
        ({}, None, r"no config\.json"),
    ],
)
def test_errors_name_the_tensor(tmp_path, rng, changes, config, message):
    tensors = gptq_tensors(rng, np.arange(64) // 32)[0] | changes
    write(tmp_path, {name: array for name, array in tensors.items() if array is not None}, config)
    with pytest.raises(rocq.CheckpointError, match=rf"cannot read 'fc\.weight'.*{message}"):
        rocq.load(tmp_path)["fc.weight"]


def test_fp8_without_its_scale_is_not_taken_for_plain(tmp_path, rng):
    write(tmp_path, {"weight": deepseek_tensors(rng)[0]["weight"]}, DEEPSEEK)
    with pytest.raises(rocq.CheckpointError, match=r"'fc\.weight_scale_inv' is missing"):
        rocq.load(tmp_path)["fc.weight"]


def test_layouts_that_need_no_config(tmp_path, rng):
    for format, shape in [("mxfp4", (4, 64)), ("fp8", (4, 9)), ("fp8_tensor", (4, 9))]:
        data, scales = parts = reference.random_parts(rng, shape, format)
        write(
            tmp_path,
            {"weight": data if format == "mxfp4" else data.view(FP8), "weight_scale": scales},
        )
        assert_array_equal(
            rocq.load(tmp_path)["fc.weight"].dequantize(),
            reference.decode(parts, shape, format).astype(np.float32),
        )


def test_a_config_with_values_of_other_types(tmp_path, rng):
    tensors, expected = gptq_tensors(rng, np.arange(64) // 32)
    write(tmp_path, tensors, GPTQ | {"bits": 4.0, "group_size": 32.0, "sym": 0})
    assert_array_equal(rocq.load(tmp_path)["fc.weight"].dequantize(), expected)
    with pytest.raises(rocq.CheckpointError, match="sym = 'false', and rocq reads True or False"):
        rocq.load(write(tmp_path, tensors, GPTQ | {"sym": "false"}))["fc.weight"]
    for size in 2**63, 0, "32":
        with pytest.raises(rocq.CheckpointError, match=f"group_size has {size!r}, which is no"):
            rocq.load(write(tmp_path, tensors, GPTQ | {"group_size": size}))["fc.weight"]
