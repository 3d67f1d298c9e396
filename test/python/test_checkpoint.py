"""Checkpoints in layouts that are written here from their definitions, and by the gguf package."""

import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
import reference
from gguf import GGMLQuantizationType as GGML
from numpy.testing import assert_array_equal
from reference import BF16
from safetensors.numpy import save_file

import rocq
from rocq.checkpoint.__main__ import main

FP8 = ml_dtypes.float8_e4m3fn
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 32, "sym": False}
DEEPSEEK = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}
FIXTURE = Path(__file__).parent / "data" / "saved-v1.safetensors"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "mon modèle [4 bits]"
    path.mkdir()
    return path


def write(folder, tensors, config=None):
    """A checkpoint of one layer, named `fc`."""
    arrays = {f"fc.{name}": np.asarray(array, order="C") for name, array in tensors.items()}
    save_file(arrays, folder / "model.safetensors")
    if config is not None:
        (folder / "config.json").write_text(json.dumps({"quantization_config": config}))
    return folder


def words(nibbles, order=range(8)):
    """Eight nibbles of each row to a word, lowest first."""
    runs = nibbles.reshape(len(nibbles), -1, 8)[..., list(order)].astype(np.uint32)
    return (runs << np.arange(0, 32, 4, dtype=np.uint32)).sum(-1, dtype=np.uint32).view(np.int32)


def int4_layer(rng, groups, n=16):
    """Codes [K, N], zeros and scales [G, N], and the weight [N, K] that they stand for."""
    q = rng.integers(0, 16, (len(groups), n))
    zeros = rng.integers(1, 16, (groups.max() + 1, n))
    scales = rng.uniform(0.5, 2, zeros.shape).astype(np.float16)
    return q, zeros, scales, ((q - zeros[groups]) * scales[groups].astype(float)).T


def gptq_tensors(rng, groups, bias=1):
    q, zeros, scales, expected = int4_layer(rng, groups)
    packed = {"qweight": words(q.T).T, "qzeros": words(zeros - bias), "scales": scales}
    return packed | {"g_idx": groups.astype(np.int32)}, expected


@pytest.mark.parametrize(("version", "bias"), [("gptq", 1), ("gptq_v2", 0)])
@pytest.mark.parametrize("act_order", [False, True])
def test_gptq(folder, rng, version, bias, act_order):
    groups = np.arange(112) // 32
    tensors, expected = gptq_tensors(rng, rng.permutation(groups) if act_order else groups, bias)
    config = GPTQ | {"checkpoint_format": version, "desc_act": act_order}
    checkpoint = rocq.load(write(folder, tensors | {"bias": np.ones(16, "f2")}, config))
    assert list(checkpoint) == ["fc.bias", "fc.weight"]
    weight = checkpoint["fc.weight"]
    assert (weight.format, weight.column_order is not None) == ("uint4_g32", act_order)
    assert_array_equal(weight.dequantize(), expected)


def test_act_order_weights_cannot_reach_a_kernel_unpermuted(folder, rng):
    tensors, expected = gptq_tensors(rng, rng.permutation(np.arange(64) // 32))
    weight = rocq.load(write(folder, tensors, GPTQ))["fc.weight"]
    assert_array_equal(weight.as_stored().dequantize(), expected[:, weight.column_order])
    with pytest.raises(ValueError, match="act-order"):
        _ = weight.parts


def test_gptq_with_one_group_and_its_own_config_file(folder, rng):
    tensors, expected = gptq_tensors(rng, np.zeros(72, int))
    (folder / "quantize_config.json").write_text('{"bits": 4, "group_size": -1, "sym": false}')
    assert_array_equal(rocq.load(write(folder, tensors))["fc.weight"].dequantize(), expected)


@pytest.mark.parametrize("sym", [True, False])
def test_symmetric_gptq_v1_zeros_are_eight(folder, sym):
    tensors = {
        "qweight": words(np.full((64, 256), 9)).T,
        "qzeros": np.full((2, 8), 0x77777777, np.int32),
        "scales": np.ones((2, 64), np.float16),
    }
    weight = rocq.load(write(folder, tensors, GPTQ | {"group_size": 128, "sym": sym}))["fc.weight"]
    assert weight.format == ("int4_g128" if sym else "uint4_g128")
    assert_array_equal(weight.dequantize() @ np.ones(256), np.full(64, 256))
    assert_array_equal(rocq.linear(np.ones(256, np.float16), weight), np.full(64, 256))


def test_awq(folder, rng):
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    assert words(np.arange(8)[None], order) == 0x75316420
    q, zeros, scales, expected = int4_layer(rng, np.arange(128) // 64)
    tensors = {"qweight": words(q, order), "qzeros": words(zeros, order), "scales": scales}
    config = {"quant_method": "awq", "bits": 4, "group_size": 64, "version": "GEMM"}
    assert_array_equal(
        rocq.load(write(folder, tensors, config))["fc.weight"].dequantize(), expected
    )


def deepseek_tensors(rng):
    codes = rng.standard_normal((130, 300)).astype(FP8)
    scales = rng.uniform(0.5, 2, (2, 3)).astype(np.float32)
    expected = codes.astype(np.float32) * scales.repeat(128, 0).repeat(128, 1)[:130, :300]
    return {"weight": codes, "weight_scale_inv": scales}, expected


def test_deepseek_blocks_are_mapped_not_copied(folder, rng):
    tensors, expected = deepseek_tensors(rng)
    checkpoint = rocq.load(write(folder, tensors, DEEPSEEK))
    weight = checkpoint["fc.weight"]
    assert weight.format == "fp8_block128"
    assert_array_equal(weight.dequantize(), expected)
    assert np.shares_memory(weight.data, checkpoint["fc.weight"].data)
    assert not weight.data.flags.writeable


@pytest.mark.parametrize(("name", "separator"), [("down_proj", "_"), ("mlp2_weight", ".")])
def test_gpt_oss(folder, rng, name, separator):
    shape = (3, 4, 96)
    data, scales = reference.random_parts(rng, shape, "mxfp4")
    tensors = {"blocks": data.reshape(3, 4, 3, 16), "scales": scales}
    tensors = {name + separator + role: array for role, array in tensors.items()}
    config = {"quant_method": "mxfp4"} if separator == "_" else None
    weight = rocq.load(write(folder, tensors, config))[f"fc.{name}"]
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
def test_sparse_24_bitmask(folder, rng, dtype, format):
    tensors, config, expected = bitmask_checkpoint(rng, dtype)
    checkpoint = rocq.load(write(folder, tensors, config))
    assert list(checkpoint) == ["fc.weight"]
    assert checkpoint["fc.weight"].type == f"!rocq.tensor<6x20, {format}, 2:4>"
    assert_array_equal(checkpoint["fc.weight"].dequantize(), expected)


def test_a_bitmask_that_breaks_two_of_four_is_located(folder, rng):
    tensors, config, _ = bitmask_checkpoint(rng, np.float16)
    tensors["bitmask"][4, 1] |= 0xF0
    with pytest.raises(rocq.CheckpointError, match=r"'fc\.weight'.* 4 elements of row 4, group 3"):
        rocq.load(write(folder, tensors, config))["fc.weight"]


def test_compliance_by_layer(folder):
    weight = np.zeros((25, 16), np.float16)
    weight[:7, :3] = 1
    tensors = {"a": weight, "b": rocq.quantize(np.ones((2, 8)), "fp8"), "bias": np.ones(4)}
    rocq.save(folder / "w.safetensors", tensors)
    checkpoint = rocq.load(folder)
    assert checkpoint.compliance() == {"a": 0.93, "b": 0}
    assert checkpoint.argument("a") == (
        "tensor<25x16xf16> {rocq.weight, rocq.compliance = 0.93 : f64, "
        f"rocq.pruning_error = {(1 / 3) ** 0.5} : f64}}"
    )
    source = f"func.func private @f({checkpoint.argument('a')}, {checkpoint.argument('b')})"
    subprocess.run(["rocq-opt"], input=source, text=True, check=True, capture_output=True)

    listing = subprocess.check_output([sys.executable, "-m", "rocq.checkpoint", folder], text=True)
    assert [line.split() for line in listing.splitlines()[1:]] == [
        ["a", "25x16", "93.00%", "float16"],
        ["b", "2x8", "0.00%", "fp8"],
    ]


@pytest.mark.parametrize(("spoiled", "family"), [(0, "v_smfmac_"), (1, "v_mfma_")])
def test_the_measured_compliance_decides_the_instruction(folder, spoiled, family):
    weight = np.tile(np.float16([1, 0, 0, 2]), (1024, 256))
    weight[:spoiled, 1] = 3
    rocq.save(folder / "w.safetensors", {"w": weight})
    x, w, y = "tensor<8192x1024xf16>", "tensor<1024x1024xf16>", "tensor<8192x1024xf32>"
    source = f"""func.func @f(%x: {x}, %w: {rocq.load(folder).argument("w")}) -> {y} {{
      %y = rocq.matmul %x, %w : {x}, {w} -> {y}
      return %y : {y}
    }}"""
    assert f'instruction = "{family}' in rocq.compiler.emit(source, "rocq", "gfx942")


def test_rocq_run_reads_a_makers_checkpoint(folder, rng):
    tensors, expected = gptq_tensors(rng, np.arange(64) // 32)
    write(folder, tensors, GPTQ)
    source = """func.func @f(%w: !rocq.tensor<16x64, uint4_g32>) -> tensor<16x64xf32> {
      %y = rocq.dequantize %w : !rocq.tensor<16x64, uint4_g32> -> tensor<16x64xf32>
      return %y : tensor<16x64xf32>
    }"""
    (folder / "f.hsaco").write_bytes(rocq.compile(source, "gfx942").hsaco)
    command = ["rocq-run", "f.hsaco", "--input", "model.safetensors:fc.weight", "--output", "y.npy"]
    subprocess.run(command, cwd=folder, check=True)
    assert_array_equal(np.load(folder / "y.npy"), expected)


def test_a_layer_may_straddle_shards(folder, rng):
    tensors, expected = deepseek_tensors(rng)
    shard_of = {f"fc.{name}": f"part-{i}.safetensors" for i, name in enumerate(tensors)}
    for (name, shard), array in zip(shard_of.items(), tensors.values(), strict=True):
        save_file({name: array}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    config = json.dumps({"text_config": {"quantization_config": DEEPSEEK}})
    (folder / "config.json").write_text(config, encoding="utf-8-sig")
    for source in (folder, str(folder / "part-0.safetensors")):
        assert_array_equal(rocq.load(source)["fc.weight"].dequantize(), expected)

    (folder / "part-1.safetensors").unlink()
    with pytest.raises(rocq.CheckpointError, match=r"'fc\.weight_scale_inv'.*part-1.* is missing"):
        rocq.load(folder)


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
        ({}, GPTQ | {"dynamic": {"+:f.*": {"bits": 8}}}, "bits = 8"),
        ({}, GPTQ | {"checkpoint_format": "marlin"}, "'marlin'"),
        ({}, GPTQ | {"dynamic": ["fc"]}, "malformed"),
        ({}, {"quant_method": "gptq", "bits": 4}, "lacks 'group_size'"),
        ({}, {"quant_method": "awq", "bits": 4, "version": "gemv"}, "'gemv'"),
        ({}, {"quant_method": "bitsandbytes"}, "quant_method is 'bitsandbytes'"),
        ({}, None, r"no config\.json"),
    ],
)
def test_errors_name_the_tensor(folder, rng, changes, config, message):
    tensors = gptq_tensors(rng, np.arange(64) // 32)[0] | changes
    write(folder, {name: array for name, array in tensors.items() if array is not None}, config)
    with pytest.raises(rocq.CheckpointError, match=rf"cannot read 'fc\.weight'.*{message}"):
        rocq.load(folder)["fc.weight"]


def test_fp8_without_its_scale_is_not_taken_for_plain(folder, rng):
    write(folder, {"weight": deepseek_tensors(rng)[0]["weight"]}, DEEPSEEK)
    with pytest.raises(rocq.CheckpointError, match=r"'fc\.weight_scale_inv' is missing"):
        rocq.load(folder)["fc.weight"]


def test_layouts_that_need_no_config(folder, rng):
    for format, shape in [("mxfp4", (4, 64)), ("fp8", (4, 9)), ("fp8_tensor", (4, 9))]:
        data, scales = parts = reference.random_parts(rng, shape, format)
        write(
            folder,
            {"weight": data if format == "mxfp4" else data.view(FP8), "weight_scale": scales},
        )
        assert_array_equal(
            rocq.load(folder)["fc.weight"].dequantize(),
            reference.decode(parts, shape, format).astype(np.float32),
        )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-1], r"cut off: it ends before the tensor 'fc\.weight' does"),
        (lambda content: content[:20], "not a complete safetensors file"),
        (lambda content: b"", "not a complete safetensors file"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_damaged_safetensors(folder, rng, damage, message):
    path = write(folder, deepseek_tensors(rng)[0], DEEPSEEK) / "model.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(rocq.CheckpointError, match=message):
        rocq.load(folder)


def test_missing_things(folder):
    with pytest.raises(FileNotFoundError, match=r"w\.gguf"):
        rocq.load("models/w.gguf")
    with pytest.raises(rocq.CheckpointError, match="no safetensors files, and no GGUF file"):
        rocq.load(folder)
    with pytest.raises(KeyError, match=r"no tensor 'fc'; the nearest are \['fc\.weight'\]"):
        rocq.load(write(folder, {"weight": np.ones(2)}))["fc"]
    (folder / "config.json").write_text("{")
    with pytest.raises(rocq.CheckpointError, match=r"config\.json is not valid JSON"):
        rocq.load(folder)


def write_gguf(path, tensors, **options):
    """`tensors` maps a name to its bytes, its shape and its type's number."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_token_list(["a", "b"])
    for name, (blocks, shape, type) in tensors.items():
        # With this dtype, the writer takes the shape as it is, and needs no table of types.
        writer.add_tensor(name, blocks.view(np.int8), raw_shape=shape, raw_dtype=type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def made_by_gguf(rng, type, shape=(2, 3, 512)):
    blocks = gguf.quantize(rng.standard_normal(shape, np.float32), type)
    return (blocks, shape, type), gguf.dequantize(blocks, type)


@pytest.mark.parametrize("name", ["Q4_0", "Q8_0", "TQ2_0", "MXFP4", "F32", "F16", "BF16"])
def test_gguf_types_that_the_package_encodes(folder, rng, name):
    tensor, expected = made_by_gguf(rng, GGML[name])
    weight = rocq.load(write_gguf(folder / "m.gguf", {"w": tensor}))["w"]
    assert_array_equal(weight if "F" in name[:2] else weight.dequantize(), expected)


def low_bit_blocks(rng, shape, type, bits, size):
    codes = rng.integers(0, 2**bits, (np.prod(shape) // size, size))
    scales = rng.uniform(0.5, 2, (len(codes), 1)).astype(np.float16)
    blocks = np.concatenate([scales.view(np.uint8), reference.pack(codes, bits)], axis=1)
    values = codes - 1 if bits == 2 else 2 * codes - 1
    return (blocks, shape, type), (values * scales).reshape(shape)


@pytest.mark.parametrize(
    ("type", "bits", "size"), [(41, 1, 128), (42, 2, 64), (42, 2, 128), (142, 2, 128)]
)
def test_gguf_ternary_and_binary_types(folder, rng, type, bits, size):
    # The first tensor alone would fit both layouts of type 42.
    shapes = {"small": (1, 128), "large": (9, 256)}
    made = {name: low_bit_blocks(rng, shape, type, bits, size) for name, shape in shapes.items()}
    write_gguf(folder / "m.gguf", {name: tensor for name, (tensor, _) in made.items()})
    for name, weight in rocq.load(folder).items():
        assert weight.format == {64: "q2_0", 128: "q2_0_g128"}[size]
        assert_array_equal(weight.dequantize(), made[name][1])


def test_ambiguous_q2_0_is_refused(folder, rng):
    write_gguf(folder / "m.gguf", {"w": low_bit_blocks(rng, (1, 128), 42, 2, 64)[0]})
    with pytest.raises(rocq.CheckpointError, match=r"'w'.*too small to tell"):
        rocq.load(folder)["w"]


def test_split_gguf_with_a_type_that_rocq_lacks(folder, rng):
    (first, expected), (second, _) = (made_by_gguf(rng, type) for type in (GGML.Q8_0, GGML.Q5_1))
    write_gguf(folder / "m.gguf", {"a": second, "b": first}, split_max_tensors=1)
    checkpoint = rocq.load(folder / "m-00001-of-00002.gguf")
    assert_array_equal(checkpoint["b"].dequantize(), expected)
    with pytest.raises(rocq.CheckpointError, match=r"'a'.*GGUF type is Q5_1"):
        checkpoint["a"]
    (folder / "m-00002-of-00002.gguf").unlink()
    with pytest.raises(rocq.CheckpointError, match=r"m-00002-of-00002\.gguf.* is missing"):
        rocq.load(folder)


@pytest.mark.parametrize("type", [42, 142])
def test_gguf_cut_off_anywhere(folder, rng, type):
    tensors = {name: low_bit_blocks(rng, (16, 128), type, 2, 128)[0] for name in "vw"}
    content = write_gguf(folder / "m.gguf", tensors).read_bytes()
    for size in range(0, len(content), 7):
        (folder / "m.gguf").write_bytes(content[:size])
        message = "cut off.*'w'" if size > len(content) - 16 * 34 else "cut off"
        with pytest.raises(rocq.CheckpointError, match=message):
            rocq.load(folder)


@pytest.mark.parametrize(
    ("counts", "rest", "message"),
    [
        ((2**30, 0), b"", "more than the limit of 100000 entries"),
        ((0, 1), struct.pack("<Q", 2**29), "longer than the limit of 64 MiB"),
        ((0, 1), struct.pack("<QIIQ", 0, 9, 0, 2**29), "longer than the limit of 64 MiB"),
        ((0, 1), struct.pack("<QIIQ", 0, 9, 8, 2**26), "longer than the limit of 64 MiB"),
        ((0, 1), struct.pack("<QIIQ", 0, 9, 9, 2**26), "more than the limit of 100000 entries"),
        ((1, 0), struct.pack("<QI", 0, 2**20), "more than 64 axes"),
    ],
    ids=["tensors", "key", "numbers", "strings", "arrays", "axes"],
)
def test_a_gguf_header_that_lies_in_a_large_file(folder, counts, rest, message):
    (folder / "m.gguf").write_bytes(b"GGUF" + struct.pack("<IQQ", 3, *counts) + rest)
    os.truncate(folder / "m.gguf", 2**30)
    with pytest.raises(rocq.CheckpointError, match=message):
        rocq.load(folder)


def test_empty_tensors_of_vast_shapes(folder):
    def load(shape):
        header = json.dumps({"w": {"dtype": "F16", "shape": shape, "data_offsets": [0, 0]}})
        (folder / "m.safetensors").write_bytes(struct.pack("<Q", len(header)) + header.encode())
        return rocq.load(folder)

    with pytest.raises(rocq.CheckpointError, match=r"'w' in .* has an impossible shape"):
        load([2**63, 0])
    for shape in [2**40, 0], [0, 2**40]:
        assert load(shape).compliance() == {"w": 1}
        with pytest.raises(ValueError, match=r"at most 2\^24 rows and columns"):
            rocq.quantize(load(shape)["w"], "mxfp4")


def test_what_stands_in_for_a_file(folder):
    (folder / "m.gguf").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(rocq.CheckpointError, match="git lfs pull"):
        rocq.load(folder)
    os.mkfifo(folder / "pipe")
    with pytest.raises(rocq.CheckpointError, match="is a pipe or a device"):
        rocq.load(folder / "pipe")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_that_windows_saved(folder, rng, encoding):
    tensors, expected = deepseek_tensors(rng)
    text = json.dumps({"name": "modèle", "quantization_config": DEEPSEEK}, indent=2)
    (write(folder, tensors) / "config.json").write_text(text, encoding, newline="\r\n")
    assert_array_equal(rocq.load(folder)["fc.weight"].dequantize(), expected)


def test_a_config_with_values_of_other_types(folder, rng):
    tensors, expected = gptq_tensors(rng, np.arange(64) // 32)
    write(folder, tensors, GPTQ | {"bits": 4.0, "group_size": 32.0, "sym": 0})
    assert_array_equal(rocq.load(folder)["fc.weight"].dequantize(), expected)
    with pytest.raises(rocq.CheckpointError, match="sym = 'false', and rocq reads True or False"):
        rocq.load(write(folder, tensors, GPTQ | {"sym": "false"}))["fc.weight"]
    for size in 2**63, 0, "32":
        with pytest.raises(rocq.CheckpointError, match=f"group_size has {size!r}, which is no"):
            rocq.load(write(folder, tensors, GPTQ | {"group_size": size}))["fc.weight"]


def test_the_listing_goes_on_past_what_it_cannot_read(folder, capsys):
    tensors = {"a": np.ones((1, 4), np.complex64), "qweight": np.ones((1, 1), np.int32)}
    assert main([str(write(folder, tensors | {"z": np.zeros((1, 4))}))]) == 1
    output, errors = capsys.readouterr()
    assert output.splitlines()[1].split() == ["fc.z", "1x4", "100.00%", "float64"]
    assert "cannot read 'fc.weight'" in errors and "1 of 3 tensors could not be read" in errors


def test_save_keeps_every_format(folder, rng):
    tensors = {
        "plain.weight": np.arange(6, dtype=np.uint8).reshape(2, 3).T,
        "none": np.ones((0, 3)),
    }
    for format in reference.PRESETS:
        for sparse in (False, True):
            parts = reference.random_parts(rng, (2, 3, 45), format, sparse)
            tensors[f'"{format}" é {sparse}'] = rocq.QTensor.from_parts(
                format, (2, 3, 45), parts, sparse
            )
    data = np.float16([[1, 2, 3]]).view(np.uint8)
    tensors["ordered"] = rocq.QTensor("f16", (1, 3), data, column_order=[2, 0, 1])
    (folder / "config.json").write_text(json.dumps({"quantization_config": GPTQ}))
    rocq.save(folder / "w.safetensors", tensors)

    checkpoint = rocq.load(folder / "w.safetensors")
    assert set(checkpoint) == set(tensors)
    for name, tensor in tensors.items():
        if isinstance(tensor, rocq.QTensor):
            assert checkpoint[name].type == tensor.type
            assert_array_equal(checkpoint[name].dequantize(), tensor.dequantize())
        else:
            assert_array_equal(checkpoint[name], tensor, strict=True)


def test_save_replaces_a_file_whole_or_not_at_all(folder):
    path = folder / "w.safetensors"
    rocq.save(path, {"w": rocq.quantize(np.full((2, 32), 3), "mxfp4")})
    mapped = rocq.load(path)
    with pytest.raises(rocq.CheckpointError, match="cannot write"):
        rocq.save(path, {"w": np.array(["text"])})
    with pytest.raises(ValueError, match=r"'w\.data' names both"):
        rocq.save(path, {"w": mapped["w"], "w.data": np.ones(1)})
    assert [file.name for file in folder.iterdir()] == [path.name]

    rocq.save(path, {"renamed": mapped["w"]})
    assert_array_equal(rocq.load(path)["renamed"].dequantize(), np.full((2, 32), 3))
    assert_array_equal(mapped["w"].dequantize(), np.full((2, 32), 3))


def test_a_file_of_version_1_still_opens():
    checkpoint = rocq.load(FIXTURE)
    assert checkpoint["dense"].type == "!rocq.tensor<1x4, mxfp4>"
    assert checkpoint["dense"].dequantize().tolist() == [[1, -2, 3, 6]]
    assert checkpoint["sparse"].dequantize().tolist() == [[0, -5, 0, 10]]


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ('{"version": 2}', "has version 2"),
        ("[", "metadata .* is damaged"),
        ('{"version": 1, "tensors": {"w": {}}}', "metadata .* is damaged"),
        (
            '{"version": 1, "tensors": {"w": {"format": "f16", "shape": [1], "parts": []}}}',
            "'w'.*its data is missing",
        ),
    ],
)
def test_bad_metadata(folder, metadata, message):
    save_file({"x": np.ones(1)}, folder / "w.safetensors", {"rocq": metadata})
    with pytest.raises(rocq.CheckpointError, match=message):
        rocq.load(folder)["w"]
