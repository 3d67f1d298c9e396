"""No program's output destroys an input, or tensors other than its earlier results."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import plans
import pytest
from safetensors.numpy import save_file
from streams import transformer_layer

import rocq
from rocq._run import main

X = np.arange(100, dtype=np.float32)
SOURCE = """func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.addf %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}"""
INDEX = "model/model.safetensors.index.json"
COMPILERS = {
    "rocq-compile": ["rocq-compile", "--target", "gfx950"],
    "rocq-opt": ["rocq-opt"],
    "rocq-iree": ["rocq-iree", "--target", "gfx950"],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROCQ_DEVICE", "emulator")
    Path("twice.hsaco").write_bytes(plans.hsaco(plans.twice()))
    Path("f.mlir").write_text(SOURCE)
    np.save("x.npy", X)
    os.mkdir("model")
    shards = {"x": "first.safetensors", "y": "second.safetensors"}
    for name, shard in shards.items():
        save_file({name: X}, f"model/{shard}")
    Path(INDEX).write_text(json.dumps({"weight_map": shards}))
    Path("model/config.json").write_text("{}")
    save_file({"y": X}, "lone-00001-of-00002.safetensors")
    save_file({"y": X, "z": X}, "other.safetensors")
    rocq.save("saved.safetensors", {"y": X, "q": rocq.quantize(X, "fp8")})
    Path("cut.safetensors").write_bytes(Path("other.safetensors").read_bytes()[:-4])
    Path("model.gguf").write_bytes(b"GGUF\3" + bytes(19))
    # The Hugging Face cache keeps its files under their hashes.
    shutil.copy("other.safetensors", "blob")
    links = {"blob.safetensors": "blob", "blob.npy": "blob", "hsaco.npy": "twice.hsaco"}
    links |= {"shard.safetensors": "model/second.safetensors", "source": "f.mlir", "index": INDEX}
    for link, target in links.items():
        os.symlink(target, link)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def run(input, output):
    return main(["twice.hsaco", "--input", input, "--output", output])


@pytest.mark.parametrize(
    ("input", "output", "message"),
    [
        ("x.npy", "./x.npy", "this is an input"),
        ("x.npy", "twice.hsaco", "this is an input"),
        ("x.npy", "hsaco.npy", "this is an input"),
        ("other.safetensors:y", "other.safetensors:y", "this is an input"),
        ("model/first.safetensors:x", "model/second.safetensors:y", "this is a shard"),
        ("model/first.safetensors:x", "shard.safetensors:y", "this is a shard"),
        ("model/first.safetensors:x", INDEX, "this is the index"),
        ("model/first.safetensors:x", "model/config.json", "this is not a .npy file"),
        ("x.npy", "lone-00001-of-00002.safetensors:y", "this is a shard"),
        ("x.npy", "other.safetensors:y", "its tensor 'z' would be lost"),
        ("x.npy", "saved.safetensors:y", "its tensor 'q' would be lost"),
        ("x.npy", "blob.safetensors:y", "its tensor 'z' would be lost"),
        ("x.npy", "cut.safetensors:y", "cannot be listed"),
        ("x.npy", "blob.npy", "this is a safetensors file"),
    ],
)
def test_rocq_run_refuses(capsys, input, output, message):
    before = contents()
    assert run(input, output) == 1
    assert message in capsys.readouterr().err
    assert contents() == before


def test_rocq_run_replaces_its_earlier_results():
    rocq.save("y.safetensors", {"y": rocq.quantize(X, "fp8")})
    for _ in range(2):
        assert run("x.npy", "y.safetensors:y") == run("x.npy", "no suffix") == 0
    np.testing.assert_array_equal(rocq.load("y.safetensors")["y"], 2 * X)
    np.testing.assert_array_equal(np.load("no suffix"), 2 * X)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("other.safetensors", "its tensor 'z' would be lost"),
        ("blob.safetensors", "its tensor 'z' would be lost"),
        ("model/second.safetensors", "this is a shard"),
        (INDEX, "this is the index"),
        ("model.gguf", "this is a GGUF file"),
        ("twice.hsaco", "this is not a safetensors file"),
    ],
)
def test_save_refuses(path, message):
    before = contents()
    with pytest.raises(FileExistsError, match=message):
        rocq.save(path, {"y": X})
    assert contents() == before


def test_save_replaces_a_file_that_loses_no_tensor():
    rocq.save("other.safetensors", {"y": -X, "z": X, "new": X})
    np.testing.assert_array_equal(rocq.load("other.safetensors")["y"], -X)


@pytest.mark.parametrize(
    "program", ["rocq-compile", "rocq-opt", pytest.param("rocq-iree", marks=pytest.mark.flows)]
)
@pytest.mark.parametrize(
    ("input", "output", "message"),
    [
        ("f.mlir", "source", "input"),
        ("-", "f.mlir", "input"),
        ("f.mlir", "blob", "tensors"),
        ("f.mlir", "index", "the index of a checkpoint"),
    ],
)
def test_compilers_refuse(program, input, output, message):
    before = contents()
    with open("f.mlir") as source:
        command = [*COMPILERS[program], input, "-o", output]
        done = subprocess.run(command, stdin=source, capture_output=True, text=True)
    assert done.returncode == 1
    assert message in done.stderr
    assert contents() == before


@pytest.mark.parametrize("victim", ["x.npy", "model.gguf"])
def test_rocq_compile_refuses_any_of_its_outputs(victim):
    before = contents()
    command = [*COMPILERS["rocq-compile"], "f.mlir", "-o", "f.hsaco", "--plan", victim]
    assert b"a file of tensors" in subprocess.run(command, capture_output=True).stderr
    assert contents() == before


def test_standard_output_by_name_is_appended_to():
    subprocess.run("echo earlier > log; rocq-opt f.mlir -o /dev/stdout >> log", shell=True)
    assert Path("log").read_text().startswith("earlier\nmodule")


def test_an_examples_views_spare_tensors(monkeypatch):
    os.symlink("blob", "layer.json")
    before = contents()
    monkeypatch.setattr(sys, "argv", ["example", "--views", "."])
    with pytest.raises(FileExistsError, match="tensors would be lost"):
        transformer_layer.main()
    assert contents() == before
