"""GGUF files, as the gguf package writes and decodes them."""

import os
import struct

import gguf
import numpy as np
import pytest
import reference
from checkpoints import refusal
from gguf import GGMLQuantizationType as GGML
from gguf_files import HALVES, random_blocks, write_gguf
from numpy.testing import assert_allclose, assert_array_equal

import rocq


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def made_by_gguf(rng, type, shape=(2, 3, 512)):
    blocks = gguf.quantize(rng.standard_normal(shape, np.float32), type)
    return (blocks, shape, type), gguf.dequantize(blocks, type)


@pytest.mark.parametrize("name", ["Q4_0", "Q8_0", "TQ1_0", "TQ2_0", "MXFP4", "F32", "F16", "BF16"])
def test_gguf_types_that_the_package_encodes(tmp_path, rng, name):
    tensor, expected = made_by_gguf(rng, GGML[name])
    weight = rocq.load(write_gguf(tmp_path / "m.gguf", {"w": tensor}))["w"]
    assert_array_equal(weight if "F" in name[:2] else weight.dequantize(), expected)


@pytest.mark.parametrize("name", HALVES)
def test_gguf_types_that_the_package_decodes(tmp_path, rng, name):
    tensor, expected = random_blocks(rng, name, (2, 1100, 256))
    weight = rocq.load(write_gguf(tmp_path / "m.gguf", {"w": tensor}))["w"]
    assert weight.format == name.lower()
    assert_array_equal(weight.dequantize(), expected)
    rocq.save(tmp_path / "w.safetensors", {"w": weight})
    assert_array_equal(rocq.load(tmp_path / "w.safetensors")["w"].dequantize(), expected)


def test_gguf_nvfp4(tmp_path, rng):
    blocks = rng.integers(0, 256, (8, 36), np.uint8)
    blocks[:, :4] &= 0x7F
    blocks[0, :2] = 0, 0x7F
    weight = rocq.load(write_gguf(tmp_path / "m.gguf", {"w": (blocks, (4, 128), GGML.NVFP4)}))["w"]
    assert weight.format == "nvfp4"
    assert_array_equal(weight.dequantize(), gguf.dequantize(blocks, GGML.NVFP4).reshape(4, 128))


def low_bit_blocks(rng, shape, type, bits, size):
    codes = rng.integers(0, 2**bits, (np.prod(shape) // size, size))
    scales = rng.uniform(0.5, 2, (len(codes), 1)).astype(np.float16)
    blocks = np.concatenate([scales.view(np.uint8), reference.pack(codes, bits)], axis=1)
    values = codes - 1 if bits == 2 else 2 * codes - 1
    return (blocks, shape, type), (values * scales).reshape(shape)


@pytest.mark.parametrize(
    ("type", "bits", "size"), [(41, 1, 128), (42, 2, 64), (42, 2, 128), (142, 2, 128)]
)
def test_gguf_ternary_and_binary_types(tmp_path, rng, type, bits, size):
    # The first tensor alone would fit both layouts of type 42.
    shapes = {"small": (1, 128), "large": (9, 256)}
    made = {name: low_bit_blocks(rng, shape, type, bits, size) for name, shape in shapes.items()}
    write_gguf(tmp_path / "m.gguf", {name: tensor for name, (tensor, _) in made.items()})
    for name, weight in rocq.load(tmp_path).items():
        assert weight.format == ("q1_0" if bits == 1 else {64: "q2_0", 128: "q2_0_g128"}[size])
        assert_array_equal(weight.dequantize(), made[name][1])


def test_ambiguous_q2_0_is_refused(tmp_path, rng):
    write_gguf(tmp_path / "m.gguf", {"w": low_bit_blocks(rng, (1, 128), 42, 2, 64)[0]})
    with pytest.raises(rocq.CheckpointError, match=r"'w'.*too small to tell"):
        rocq.load(tmp_path)["w"]


def test_split_gguf_with_a_type_that_rocq_lacks(tmp_path, rng):
    first, expected = made_by_gguf(rng, GGML.Q8_0)
    second = np.zeros((2, 66), np.uint8), (2, 256), GGML.IQ2_XXS
    write_gguf(tmp_path / "m.gguf", {"a": second, "b": first}, split_max_tensors=1)
    checkpoint = rocq.load(tmp_path / "m-00001-of-00002.gguf")
    assert_array_equal(checkpoint["b"].dequantize(), expected)
    with pytest.raises(rocq.CheckpointError, match=r"'a'.*GGUF type is IQ2_XXS"):
        checkpoint["a"]
    assert list(checkpoint.compliance()) == ["b"]
    assert checkpoint.files == tuple(sorted(tmp_path.iterdir()))
    (tmp_path / "m-00002-of-00002.gguf").unlink()
    with pytest.raises(rocq.CheckpointError, match=r"m-00002-of-00002\.gguf.* is missing"):
        rocq.load(tmp_path)
    (tmp_path / "m-00001-of-00002.gguf").rename(tmp_path / "m.gguf")
    with pytest.raises(rocq.CheckpointError, match=r"split\.count is 2, but there are 1"):
        rocq.load(tmp_path)


@pytest.mark.parametrize("type", [42, 142])
def test_gguf_cut_off_anywhere(tmp_path, rng, type):
    tensors = {name: low_bit_blocks(rng, (16, 128), type, 2, 128)[0] for name in "vw"}
    content = write_gguf(tmp_path / "m.gguf", tensors).read_bytes()
    for size in range(0, len(content), 7):
        (tmp_path / "m.gguf").write_bytes(content[:size])
        message = "cut off.*'w'" if size > len(content) - 16 * 34 else "cut off"
        with pytest.raises(rocq.CheckpointError, match=message):
            rocq.load(tmp_path)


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
def test_a_gguf_header_that_lies_in_a_large_file(tmp_path, counts, rest, message):
    (tmp_path / "m.gguf").write_bytes(b"GGUF" + struct.pack("<IQQ", 3, *counts) + rest)
    os.truncate(tmp_path / "m.gguf", 2**30)
    with pytest.raises(rocq.CheckpointError, match=message):
        rocq.load(tmp_path)


def f32(values):
    values = np.asarray(values, np.float32)
    return values, values.shape, GGML.F32


@pytest.mark.parametrize("name", ["Q4_0", "Q8_0", "TQ2_0", "MXFP4"])
def test_every_code_is_read_as_the_package_reads_it(tmp_path, name):
    """An encoder never writes some, such as Q8_0's -128 and TQ2_0's 3."""
    values, size = gguf.GGML_QUANT_SIZES[GGML[name]]
    blocks = (np.arange(256)[:, None] + 17 * np.arange(size)).astype(np.uint8)
    if name == "MXFP4":
        blocks[:, 0] = np.resize([0, 1, 2, 127, 252], 256)
    else:
        scales = np.resize(np.float16([0, -0.0, 2**-24, -1.5, 65504]), (256, 1)).view(np.uint8)
        blocks[:, slice(-2, None) if name == "TQ2_0" else slice(2)] = scales
    path = write_gguf(tmp_path / "m.gguf", {"w": (blocks, (256, values), GGML[name])})
    assert_array_equal(rocq.load(path)["w"].dequantize(), gguf.dequantize(blocks, GGML[name]))


def test_a_scale_that_is_nan_only_to_rocq_is_refused(tmp_path):
    blocks = np.full((1, 17), 255, np.uint8)
    path = write_gguf(tmp_path / "m.gguf", {"w": (blocks, (1, 32), GGML.MXFP4)})
    assert "scale of 255" in refusal(path, "w")


@pytest.mark.parametrize(("type", "bits", "size"), [(41, 1, 32), (42, 2, 32), (142, 2, 64)])
def test_another_layout_under_a_known_number_is_refused(tmp_path, rng, type, bits, size):
    tensors = {"w": low_bit_blocks(rng, (16, 256), type, bits, size)[0], "norm": f32([1, 2])}
    path = write_gguf(tmp_path / "m.gguf", tensors)
    assert f"another layout of GGUF type {type}" in refusal(path, "w")
    assert_array_equal(rocq.load(path)["norm"], [1, 2])


def test_the_metadata_is_what_the_package_reads(tmp_path, rng):
    keys = {
        "general.name": "modèle",
        "general.quantized_by": "someone",
        "general.quantization_version": 2,
        "llama.attention.head_count": 8,
        "llama.rope.freq_base": 0.5,
        "llama.use_parallel_residual": True,
        "llama.rope.dimension_sections": [1, -2, 3],
        "llama.a_key_of_next_year": 1,
        "quantize.imatrix.file": "imatrix.dat",
    }
    tensor, expected = made_by_gguf(rng, GGML.Q8_0)
    path = write_gguf(tmp_path / "m.gguf", {"w": tensor}, keys)
    checkpoint, fields = rocq.load(path), gguf.GGUFReader(path).fields
    assert list(checkpoint.metadata) == [key for key in fields if not key.startswith("GGUF.")]
    for key, value in checkpoint.metadata.items():
        assert_array_equal(value, fields[key].contents())
    assert checkpoint.metadata["tokenizer.ggml.tokens"] == ["a", "b"]
    assert_array_equal(checkpoint["w"].dequantize(), expected)


def test_a_big_endian_file_is_named(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", {}, endianess=gguf.GGUFEndian.BIG)
    with pytest.raises(rocq.CheckpointError, match="big-endian"):
        rocq.load(path)


PRISM = {
    "prism.hadamard.block_size": 512,
    "prism.hadamard.weight_names": ["up.weight"],
    "prism.hadamard.inverse_weight_names": ["token_embd.weight"],
}


@pytest.mark.parametrize(
    ("keys", "refused"),
    [
        (PRISM, dict.fromkeys(["up", "token_embd"], "'prism.hadamard.version' is None")),
        ({"prism.hadamard.version": 3}, dict.fromkeys(["up", "down"], "prism.hadamard.version")),
        ({"acme.twist": 1}, dict.fromkeys(["up", "down"], "acme.twist")),
        ({"llama.input_rotation": True}, dict.fromkeys(["up", "down"], "llama.input_rotation")),
        ({"comfy.gguf.orig_shape.down.weight": [6, 512]}, {"down": "orig_shape"}),
    ],
)
def test_an_unknown_key_refuses_the_tensors_that_it_could_change(tmp_path, rng, keys, refused):
    types = {"up": GGML.Q8_0, "down": GGML.Q4_0, "token_embd": GGML.F16, "norm": GGML.F32}
    tensors = {f"{name}.weight": made_by_gguf(rng, type)[0] for name, type in types.items()}
    path = write_gguf(tmp_path / "m.gguf", tensors, keys)
    for name, key in refused.items():
        assert key in refusal(path, f"{name}.weight")
    assert list(rocq.load(path).compliance()) == [f"{n}.weight" for n in types if n not in refused]


@pytest.mark.parametrize("factors", [[0.3], [0.3, -5]], ids=["shared", "by expert"])
@pytest.mark.parametrize("name", ["Q4_0", "Q8_0", "TQ2_0", "MXFP4", "F16"])
def test_a_sibling_scale_multiplies(tmp_path, rng, name, factors):
    tensor, values = made_by_gguf(rng, GGML[name])
    tensors = {"up.weight": tensor, "up.scale": f32(factors), "up.input_scale": f32([2])}
    checkpoint = rocq.load(write_gguf(tmp_path / "m.gguf", tensors))
    assert list(checkpoint) == ["up.weight", "up.input_scale"]
    weight = checkpoint["up.weight"]
    expected = values * np.reshape(factors, (-1, 1, 1))
    assert_allclose(weight if name == "F16" else weight.dequantize(), expected, rtol=2**-22)
    if name != "F16" and len(factors) == 2:
        y = rocq.linear(np.ones(512, np.float16), weight[1], dtype=np.float32)
        assert_allclose(y, expected[1].sum(-1), atol=2**-9 * np.linalg.norm(expected[1, 0]))


@pytest.mark.parametrize(
    ("sibling", "size"), [("up.scale", 512), ("up.signs", 512), ("up.r.weight", 1)]
)
def test_an_unknown_sibling_refuses_its_weight(tmp_path, rng, sibling, size):
    tensor, expected = made_by_gguf(rng, GGML.Q8_0, (4, 512))
    tensors = {"up.weight": tensor, sibling: f32(np.ones(size)), "up2.weight": tensor}
    tensors |= {"blk.0.ffn_gate_inp.weight": tensor, "blk.0.ffn_gate_inp.scale": f32(np.ones(512))}
    path = write_gguf(tmp_path / "m.gguf", tensors)
    assert f"'{sibling}'" in refusal(path, "up.weight")
    for name in "up2.weight", "blk.0.ffn_gate_inp.weight":
        assert_array_equal(rocq.load(path)[name].dequantize(), expected)
