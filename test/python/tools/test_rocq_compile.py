"""rocq-compile and rocq.compile, on files as people have them, and on wrong ones."""

import json
import math
import os
import resource
import shutil
import subprocess
import time
from pathlib import Path
from signal import SIGINT, SIGTERM

import numpy as np
import pytest
from environment import ROOT

import rocq

BYTECODE = ROOT / "test" / "Inputs" / "Fixtures" / "linear-0.1.0.mlirbc"
DEVICE_LIBS = Path(os.environ["ROCQ_BUILD_DIR"]) / "device-libs"
SOURCE = """// Quantizes [M, 64].
func.func @quantize(%x: tensor<?x64xf32>) -> !rocq.tensor<?x64, mxfp4> {
  %q = rocq.quantize %x rule = floor : tensor<?x64xf32> -> !rocq.tensor<?x64, mxfp4>
  return %q : !rocq.tensor<?x64, mxfp4>
}
"""
LINEAR = """func.func @linear(%x: tensor<512x4096xbf16>,
    %w: !rocq.tensor<4096x4096, mxfp4> {rocq.weight}) -> tensor<512x4096xbf16> {
  %y = rocq.matmul %x, %w
    : tensor<512x4096xbf16>, !rocq.tensor<4096x4096, mxfp4> -> tensor<512x4096xbf16>
  return %y : tensor<512x4096xbf16>
}
"""
ERF = """func.func @erf(%x: tensor<300xf32>) -> tensor<300xf32> {
  %y = math.erf %x : tensor<300xf32>
  return %y : tensor<300xf32>
}"""


def run(source, *flags, target="gfx950", **options):
    source = source.encode() if isinstance(source, str) else source
    command = ["rocq-compile", "--target", target, *flags]
    return subprocess.run(command, input=source, capture_output=True, **options)


def hsaco(source, *flags, **options):
    done = run(source, "-o", "-", *flags, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def refusal(source, *flags, **options):
    done = run(source, *(flags or ["-o", "-"]), **options)
    assert (done.returncode, done.stdout) == (1, b"")
    return done.stderr.decode(errors="replace")


@pytest.fixture(scope="module")
def clean():
    return rocq.compile(SOURCE, "gfx950").hsaco


@pytest.mark.parametrize(
    "source",
    [SOURCE, SOURCE.replace("\n", "\r\n"), "\ufeff" + SOURCE],
    ids=["plain", "crlf", "byte order mark"],
)
def test_ordinary_files_give_the_same_bytes(source, clean, tmp_path):
    path, output = tmp_path / "mes données.mlir", tmp_path / "résultat 1.hsaco"
    path.write_bytes(source.encode())
    assert run("", path, "-o", output).returncode == 0
    assert output.read_bytes() == hsaco(source) == rocq.compile(path, "gfx950").hsaco == clean


@pytest.mark.parametrize(
    ("spelling", "name"),
    [("MI355X", "gfx950"), ("gfx942:sramecc+:xnack-", "mi300x"), ("GFX1201", "r9700")],
)
def test_targets_as_rocm_prints_them(spelling, name):
    assert hsaco(SOURCE, target=spelling) == rocq.compile(SOURCE, name).hsaco


def test_bytecode_of_a_later_release_is_refused():
    one = b"\x07\x03\x03"  # A section of dialect versions, of one byte, that holds 1.
    assert BYTECODE.read_bytes().count(one) == 1
    later = BYTECODE.read_bytes().replace(one, b"\x07\x03\x07")
    assert "version 3 of the rocq dialect, but this release reads versions 1 to 2" in refusal(later)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (SOURCE.replace("%x rule", "%z rule"), "<stdin>:3:22: error: use of undeclared SSA value"),
        (SOURCE[:150], "<stdin>:3:"),
        (LINEAR.replace("4096x4096", "4096x2048"), "<stdin>:3:8: error: 'rocq.matmul' op operands"),
        ("", "the module has no function to compile"),
        (SOURCE.encode("utf-16"), "is UTF-16; save it as UTF-8"),
        (BYTECODE.read_bytes()[:60], "error"),
    ],
    ids=["name", "cut off", "mismatched K", "empty", "UTF-16", "cut bytecode"],
)
def test_a_wrong_program_is_located(source, message):
    assert message in refusal(source)


def test_python_raises_with_the_location(tmp_path):
    path = tmp_path / "layer.mlir"
    path.write_text(LINEAR.replace("4096x4096", "4096x2048"))
    with pytest.raises(rocq.CompileError, match="the left has 4096 and the right 2048") as raised:
        rocq.compile(path, "gfx950")
    assert (raised.value.file, raised.value.line, raised.value.column) == (str(path), 3, 8)


def test_an_unknown_target_lists_the_known():
    message = refusal(SOURCE, target="gfx90a")
    assert all(name in message for name in ("gfx90a", "gfx942", "mi355x"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["missing.mlir", "-o", "-"], "'missing.mlir': No such file or directory"),
        ([".", "-o", "-"], "Is a directory"),
        (["--emit", "ptx"], "unknown stage 'ptx'"),
        (["--max-streams", "1"], "name the HSACO with -o"),
        (["--emit", "asm", "--report"], "do not go with --emit asm"),
        (["-o", "same", "--plan", "./same"], "two outputs would be written to"),
        (["-o", "/dev/full"], "No space left on device"),
    ],
)
def test_wrong_flags(flags, message, tmp_path):
    assert message in refusal(SOURCE, *flags, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))


@pytest.mark.parametrize(
    ("source", "flags", "before"),
    [
        (SOURCE[:150], [], None),
        (SOURCE, ["--plan", "missing/plan.json"], None),
        (SOURCE, ["--emit", "asm"], limit_file_size),
    ],
    ids=["wrong program", "second output fails", "write fails"],
)
def test_a_failure_leaves_the_earlier_output(source, flags, before, tmp_path):
    (tmp_path / "out").write_text("earlier")
    assert "error" in refusal(source, "-o", "out", *flags, cwd=tmp_path, preexec_fn=before)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "earlier"}


@pytest.mark.parametrize("program", [["rocq-compile", "--target", "gfx950"], ["rocq-opt"]])
def test_an_output_keeps_its_link_and_its_mode(program, tmp_path):
    (tmp_path / "out").touch(mode=0o600)
    (tmp_path / "link").symlink_to("out")
    subprocess.run([*program, "-o", "link"], input=SOURCE, text=True, cwd=tmp_path, check=True)
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o600
    assert b"quantize" in (tmp_path / "out").read_bytes()


@pytest.mark.parametrize(
    ("source", "before"), [(SOURCE[:150], None), (SOURCE, limit_file_size)], ids=["wrong", "full"]
)
def test_rocq_opt_leaves_the_earlier_output_too(source, before, tmp_path):
    (tmp_path / "out").write_text("earlier")
    command = ["rocq-opt", "-o", "out"]
    done = subprocess.run(
        command, input=source, text=True, capture_output=True, cwd=tmp_path, preexec_fn=before
    )
    assert (done.returncode, "error" in done.stderr) == (1, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "earlier"}


@pytest.mark.parametrize("signal", [SIGINT, SIGTERM])
def test_an_interrupt_leaves_the_earlier_output(signal, tmp_path):
    (tmp_path / "out").write_text("earlier")
    # Nothing reads the pipe, so the compiler waits with its first output drafted.
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "in.mlir").write_text(SOURCE)
    command = ["rocq-compile", "in.mlir", "--target", "gfx950", "-o", "out", "--plan", "pipe"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while not any(path.stat().st_size for path in tmp_path.glob("out.*")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.mlir", "out", "pipe"]
    assert (tmp_path / "out").read_text() == "earlier"


@pytest.mark.parametrize("stage", ["block", "tile", "gpu"])
def test_kernels_stay_with_their_chip(stage):
    kernels = rocq.emit(SOURCE, stage, "gfx950")
    assert "built for gfx950, not for gfx1201" in refusal(kernels, target="gfx1201")
    assert hsaco(kernels, target="mi350x")


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("tensor.concat dim(-1) %v, %v : (!v, !v) -> tensor<8xf32>", "has a negative axis"),
        ("linalg.broadcast ins(%v : !v) outs(%c : !c) dimensions = [1, 1]", "names an axis twice"),
        ("tensor.expand_shape %v [[]] output_shape [4, 1, 1] : !v into !c", "has an empty group"),
        ("tensor.collapse_shape %c [[]] : !c into !v", "has an empty group"),
        ('"tensor.concat"(%v) : (!v) -> !v', "requires attribute 'dim'"),
    ],
)
def test_wrong_axes_are_refused(op, message):
    source = f"""!v = tensor<4xf32> !c = tensor<4x1x1xf32>
      func.func @f(%v: !v, %c: !c) -> !v {{ %y = {op} return %v : !v }}"""
    assert message in refusal(source)


@pytest.mark.parametrize("chip", ["gfx942", "gfx950", "gfx1201"])
@pytest.mark.parametrize(
    ("intrinsic", "owners"),
    [
        ('cvt.scalef32.f32.fp8"(%zero, %x, %zero) : (i32, f32, i32)', ["gfx950"]),
        ('interp.inreg.p2"(%x, %x, %x) : (f32, f32, f32)', ["gfx1201"]),
        ('interp.mov"(%zero, %zero, %zero, %zero) : (i32, i32, i32, i32)', []),
        ('frexp.mant"(%x) : (f32)', ["gfx942", "gfx950", "gfx1201"]),
    ],
)
def test_an_intrinsic_that_the_chip_lacks_is_refused(chip, intrinsic, owners):
    kernels = f"""gpu.module @kernels {{ gpu.func @f(%to: !llvm.ptr<1>, %x: f32) kernel {{
      %zero = arith.constant 0 : i32
      %y = llvm.call_intrinsic "llvm.amdgcn.{intrinsic} -> f32
      llvm.store %y, %to : f32, !llvm.ptr<1>
      gpu.return
    }} }}"""
    if chip in owners:
        assert hsaco(kernels, target=chip)
    else:
        assert "llvm.amdgcn." + intrinsic.partition('"')[0] in refusal(kernels, target=chip)


@pytest.mark.parametrize("stage", ["rocq", "block", "tile", "gpu"])
def test_a_compile_resumes_from_its_own_text(stage, clean):
    assert hsaco(run(SOURCE, "--emit", stage).stdout) == clean


def test_the_report_says_what_was_chosen(tmp_path):
    done = run(LINEAR, "--report=json", "-o", "a.hsaco", "--plan", "plan.json", cwd=tmp_path)
    report = json.loads(done.stdout)
    program = rocq.compile(LINEAR, "gfx950")
    assert report == program.report
    assert run(LINEAR, "--report").stdout.decode() == str(program.report)
    assert json.loads((tmp_path / "plan.json").read_text()) == program.plan

    (product,) = (kernel for kernel in report["kernels"] if "instruction" in kernel)
    assert product["instruction"] in rocq.emit(LINEAR, "asm", "gfx950")
    assert product["occupancy_limit"] in ("registers", "LDS", "wave slots")
    assert all(kernel["modelled_microseconds"] > 0 for kernel in report["kernels"])
    assert product["runners_up"]
    notes = subprocess.check_output(["llvm-readelf", "--notes", tmp_path / "a.hsaco"], text=True)
    assert f".vgpr_count: {product['vgprs']} " in " ".join(notes.split())


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "gfx1201"])
def test_erf_comes_from_the_device_libs(target):
    x = np.linspace(-5, 5, 300, dtype=np.float32)
    y = rocq.compile(ERF, target, device="emulator")(x)
    np.testing.assert_allclose(y, [math.erf(value) for value in x], rtol=1e-6)


@pytest.mark.parametrize(
    ("variable", "inner"), [("ROCM_PATH", "amdgcn/bitcode"), ("CONDA_PREFIX", "lib/amdgcn/bitcode")]
)
def test_the_environment_names_the_device_libs(variable, inner, tmp_path):
    library = tmp_path / inner / "ocml.bc"
    library.parent.mkdir(parents=True)
    library.write_text("damaged")
    environment = {"PATH": os.environ["PATH"], variable: str(tmp_path)}
    if variable == "ROCM_PATH" or not Path("/opt/rocm").exists():
        assert f"cannot read {library}" in refusal(ERF, env=environment)
    assert hsaco(ERF, "--device-libs", DEVICE_LIBS, env=environment)
    shutil.copy(next(DEVICE_LIBS.rglob("ocml.bc")), library)
    assert hsaco(ERF, env=environment)


def test_only_programs_that_need_the_device_libs_ask(tmp_path, clean):
    message = refusal(ERF, "-o", "-", "--device-libs", tmp_path)
    assert "'__ocml_erf_f32' needs the ROCm device libs" in message
    assert hsaco(SOURCE, "--device-libs", tmp_path) == clean
