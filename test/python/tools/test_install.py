"""The wheel, the CMake package, and sharing a process with other copies of LLVM."""

import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import products
import pytest
from environment import ROOT

import rocq

pytestmark = pytest.mark.flows

BUILD = Path(os.environ["ROCQ_BUILD_DIR"])
LINEAR = """func.func @linear(%x: tensor<4x64xbf16>, %w: !rocq.tensor<16x64, mxfp4>)
    -> tensor<4x16xf32> {
  %y = rocq.matmul %x, %w : tensor<4x64xbf16>, !rocq.tensor<16x64, mxfp4> -> tensor<4x16xf32>
  return %y : tensor<4x16xf32>
}"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_stands_alone(tmp_path):
    pip = [sys.executable, "-m", "pip"]
    prebuilt = f"--config-settings=cmake.source-dir={ROOT / 'test' / 'Inputs' / 'prebuilt'}"
    run(*pip, "wheel", ROOT, "--no-deps", "--no-build-isolation", prebuilt, "-w", tmp_path)
    (wheel,) = tmp_path.glob("rocq_mlir-*.whl")
    home = tmp_path / "fresh"
    venv.create(home)
    python = home / "bin" / "python"
    run(*pip, "--python", python, "install", "--no-deps", "--ignore-installed", wheel)

    # NumPy and the other dependencies come from here, not from the network.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    alone = {"cwd": tmp_path, "env": {"PATH": str(home / "bin"), "HOME": str(tmp_path)}}
    assert "v_mfma_scale" in run("python", "-m", "rocq.demo", **alone)
    run("rocq-compile", "--target", "gfx950", "-o", "a.hsaco", input=LINEAR, **alone)
    assert (tmp_path / "a.hsaco").read_bytes().startswith(b"\x7fELF")
    assert "linalg.generic" in run("rocq-opt", "--convert-rocq-to-linalg", input=LINEAR, **alone)
    for program in ("rocq-iree", "rocq-lsp-server", "rocq-run"):
        assert "--help" in run(program, "--help", **alone)

    package = packages / "rocq"
    assert (package / "py.typed").exists()
    assert (package / "_rocq" / "compiler.pyi").exists()
    for binary in (*package.glob("_rocq.*.so"), *(package / "bin").iterdir()):
        loaded = dict(re.findall(r"(\S+)\.so\S* => (\S+)", run("ldd", binary)))
        system = {name for name, path in loaded.items() if not path.startswith(str(package))}
        assert {"libLLVM", "libMLIR"} <= loaded.keys()
        assert system <= {"libc", "libgcc_s", "libm", "libstdc++", "libz"}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The build folder of examples/custom-pass. The installed package is beside it."""
    folder = tmp_path_factory.mktemp("example")
    prefix, build = folder / "prefix", folder / "build"
    run("cmake", "--install", BUILD, "--prefix", prefix)
    settings = f"-DCMAKE_PREFIX_PATH={prefix}", f"-DLIT={Path(sys.executable).with_name('lit')}"
    run("cmake", "-S", ROOT / "examples" / "custom-pass", "-B", build, "-G", "Ninja", *settings)
    run("cmake", "--build", build)
    return build


def test_the_installed_headers_include_only_each_other(example):
    include = example.parent / "prefix" / "include"
    assert (include / "rocq/Dialect/Block/IR/BlockOps.td").exists()
    for file in (*include.rglob("*.h"), *include.rglob("*.td")):
        for name in re.findall(r'^#?include "(?!mlir/|llvm/)(.*)"', file.read_text(), re.M):
            assert (include / name).exists(), f"{file} includes {name}"


def test_the_example_passes_its_lit_tests(example):
    assert "Passed: 2 (100" in run("cmake", "--build", example, "--target", "check")


@pytest.mark.parametrize("chip", ["gfx942", "gfx950", "gfx1201"])
@pytest.mark.parametrize(("rows", "streams"), [(3, True), (100, False)])
def test_the_example_s_block_pass_runs_on_the_emulator(example, chip, rows, streams):
    """Weights are streamed only where one tile of 16 rows covers the activations."""
    tiling = "tiling = #rocq.tiling<block = [16, 64, 128], waves = [1, 4], stages = 2>"
    source = products.source((rows, 512), (128, 512), "bf16", "mxfp4", attributes=tiling)
    options = f"--rocq-to-hsaco=target={chip} block-passes=stream-weights emit=tile"
    changed = run(example / "custom-opt", options, input=source)
    hinted = re.compile(r"buffer_load.* (nt|th:TH_LOAD_NT)\b")
    assert bool(hinted.search(rocq.emit(changed, "asm"))) == streams
    assert not hinted.search(rocq.emit(source, "asm", chip))

    rng = np.random.default_rng(0)
    w, exact_w = products.random_operand(rng, (128, 512), "mxfp4")
    x, exact_x = products.random_operand(rng, (rows, 512), "bf16")
    products.assert_close(rocq.compile(changed)(x, w), exact_x @ exact_w.T)


USE_ALL = f"""
import iree.compiler.ir as ir
from triton.backends.compiler import GPUTarget

assert rocq.compile({LINEAR!r}, "gfx950").hsaco.startswith(b"\\x7fELF")
assert ir.Module.parse("%0 = flow.tensor.empty : tensor<4xf32>", ir.Context()).operation.verify()
assert "s_endpgm" in triton.compile("kernel.ttir", GPUTarget("hip", "gfx950", 64)).asm["amdgcn"]
assert torch.ones(3).sum() == 3
"""


@pytest.mark.parametrize(
    "modules", ["rocq, triton, iree.compiler.ir, torch", "torch, iree.compiler.ir, triton, rocq"]
)
def test_rocq_shares_a_process_in_either_order(modules, tmp_path):
    (tmp_path / "kernel.ttir").write_text("module { tt.func public @nothing() { tt.return } }")
    environment = os.environ | {"TRITON_CACHE_DIR": str(tmp_path)}
    run(sys.executable, "-c", f"import {modules}{USE_ALL}", cwd=tmp_path, env=environment)
