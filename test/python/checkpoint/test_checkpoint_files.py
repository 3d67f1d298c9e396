"""The files of a checkpoint: shards, indices and configs, damaged ones, and rocq's own."""

import difflib
import functools
import json
import os
import shutil
import struct

import huggingface_hub
import numpy as np
import pytest
import reference
from checkpoints import (
    DEEPSEEK,
    GPTQ,
    deepseek_tensors,
    write,
)
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file

import rocq
from rocq.checkpoint.__main__ import main
from rocq.checkpoint._safetensors import _DTYPES


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "mon modèle [4 bits]"
    path.mkdir()
    return path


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
    for source in (folder, folder / "part-0.safetensors"):
        with pytest.raises(rocq.CheckpointError, match=r"weight_scale_inv'.*part-1.* is missing"):
            rocq.load(source)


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


def test_the_listing_goes_on_past_what_it_cannot_read(folder, capsys):
    tensors = {"a": np.ones((1, 4), np.complex64), "qweight": np.ones((1, 1), np.int32)}
    assert main([str(write(folder, tensors | {"z": np.zeros((1, 4))}))]) == 1
    output, errors = capsys.readouterr()
    assert output.splitlines()[1].split() == ["fc.z", "1x4", "100.00%", "float64"]
    assert "cannot read 'fc.weight'" in errors and "1 of 3 tensors could not be read" in errors


def write_shards(folder, names):
    for number, name in enumerate(names):
        save_file({f"w{number}": np.ones(1)}, folder / name)
    return {"weight_map": {f"w{number}": name for number, name in enumerate(names)}}


@pytest.mark.parametrize(
    "names",
    [
        [f"model-{n:05}-of-00003.safetensors" for n in (1, 2, 3)],
        [f"model-{n:05}-of-000003.safetensors" for n in (1, 2, 3)],
        [f"model-{n:05}-of-00002.safetensors" for n in (0, 1, 2)],
        [f"model-{n:05}-of-00003.safetensors" for n in (0, 1, 2)],
        [f"model.safetensors-{n:05}-of-00003.safetensors" for n in (1, 2, 3)],
        [f"model-{n}-of-11.safetensors" for n in range(1, 12)],
    ],
    ids=lambda names: names[0],
)
@pytest.mark.parametrize("has_index", [False, True])
def test_a_missing_shard_is_named(folder, names, has_index):
    index = write_shards(folder, names)
    if has_index:
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    sources = folder, folder / names[0], folder / names[-1]
    for source in sources:
        assert set(rocq.load(source)) == set(index["weight_map"])
    (folder / names[1]).unlink()
    for source in sources:
        with pytest.raises(rocq.CheckpointError, match=f"{names[1]}.* is missing"):
            rocq.load(source)


def test_not_every_numbered_file_is_a_shard(folder):
    write_shards(folder, ["epoch-3-of-10.safetensors"])
    assert list(rocq.load(folder)) == ["w0"]


def test_what_macos_leaves_beside_the_files_is_passed_over(folder):
    names = ["a.safetensors", "b.safetensors", "model.safetensors.index.json", "config.json"]
    (folder / names[2]).write_text(json.dumps(write_shards(folder, names[:2])))
    (folder / names[3]).write_text("{}")
    for name in names:
        (folder / f"._{name}").write_bytes(b"\0\5\x16\7\0\2\0\0Mac OS X")
    for source in folder, folder / names[0]:
        assert list(rocq.load(source)) == ["w0", "w1"]
        assert rocq.load(source).files == tuple(folder / name for name in names)


def test_the_config_and_the_metadata_are_exposed(folder, rng):
    write(folder, {}, {"quant_method": "gptq", "bits": 4}, hidden_size=64)
    save_file({"w": np.ones(1)}, folder / "model.safetensors", {"format": "pt"})
    (folder / "quantize_config.json").write_text('{"group_size": 32}')
    checkpoint = rocq.load(folder)
    assert checkpoint.config["hidden_size"] == 64
    assert checkpoint.quantization_config == {"quant_method": "gptq", "bits": 4, "group_size": 32}
    assert checkpoint.metadata == {"format": "pt"}


def test_like_names_are_sought_only_for_a_message(folder, monkeypatch):
    names = [f"layers.{n // 40}.experts.{n % 40}.weight" for n in range(2000)]
    checkpoint = rocq.load(write(folder, dict.fromkeys(names, np.ones(1))))
    with monkeypatch.context() as patch:
        patch.delattr(difflib, "get_close_matches")
        assert checkpoint.get("absent", 5) == 5
    with pytest.raises(KeyError, match=r"nearest are \['fc\.layers\.49\.experts\.39\.weight'"):
        checkpoint["fc.layers.49.experts.39.wieght"]


def test_a_model_of_the_hub_comes_from_its_cache(tmp_path, monkeypatch):
    """The Hub's own client finds it there, and asks no server."""
    model, commit = tmp_path / "models--owner--model", "0" * 40
    for name in "refs", f"snapshots/{commit}":
        (model / name).mkdir(parents=True)
    (model / "refs" / "main").write_text(commit)
    write_shards(model / "snapshots" / commit, ["model.safetensors"])
    offline = functools.partial(
        huggingface_hub.snapshot_download, cache_dir=tmp_path, local_files_only=True
    )
    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    assert list(rocq.load("owner/model")) == ["w0"]
    with pytest.raises(FileNotFoundError, match="nor could the Hugging Face Hub give it"):
        rocq.load("owner/other")


@pytest.mark.parametrize("name", ["model-0000{}-of-000002.safetensors", "layers-{}.safetensors"])
def test_a_shard_of_the_hub_brings_its_siblings(tmp_path, monkeypatch, name):
    remote, local = tmp_path / "remote", tmp_path / "local"
    remote.mkdir(), local.mkdir()
    index = write_shards(remote, [name.format(1), name.format(2)])
    (remote / "model.safetensors.index.json").write_text(json.dumps(index))
    (remote / "other.safetensors").touch()

    def download(repository, allow_patterns, **options):
        for pattern in allow_patterns:
            for file in remote.glob(pattern):
                shutil.copy(file, local)
        return local

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert list(rocq.load("owner/model", file=name.format(1))) == ["w0", "w1"]
    assert not (local / "other.safetensors").exists()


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


@pytest.mark.parametrize("dtype", _DTYPES.values(), ids=list(_DTYPES))
def test_save_keeps_every_type(folder, dtype):
    rocq.save(folder / "w.safetensors", {"w": np.ones((2, 3), dtype)})
    assert_array_equal(rocq.load(folder)["w"], np.ones((2, 3), dtype), strict=True)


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


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ('{"version": 3}', "has version 3"),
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
