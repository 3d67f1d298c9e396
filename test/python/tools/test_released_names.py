"""The passes, flags and stages that the manual of 0.1.0 showed.

test/Pipelines/ReleasedNames.cpp has its C++ names.
"""

import subprocess

import pytest

SOURCE = """func.func @f(%x: tensor<4x64xbf16>, %w: !rocq.tensor<16x64, mxfp4> {rocq.weight})
    -> tensor<4x16xf32> {
  %y = rocq.matmul %x, %w : tensor<4x64xbf16>, !rocq.tensor<16x64, mxfp4> -> tensor<4x16xf32>
  return %y : tensor<4x16xf32>
}"""
STREAMS = ["max-streams=2", "max-wavefronts=0", "occupancy-ceiling=0.5", "stagger=1"]
COMPILE = ["target=gfx950", "entry=f", "device-libs=.", "allow-pruning", *STREAMS]
ONE_BY_ONE = [
    "--rocq-select-entry=entry=f",
    "--convert-linalg-to-rocq=quantized-only pack-arguments",
    "--rocq-set-target=target=gfx950",
    "--rocq-choose-sparsity=allow-pruning threshold=0.9",
    "--rocq-fuse",
    "--rocq-select-tiling=preferred-tiles=0",
    "--convert-rocq-to-tile",
    f"--rocq-schedule-streams={' '.join(STREAMS)}",
    "--rocq-assign-buffers",
    "--rocq-verify-schedule",
    "--rocq-tile-interleave",
    "--convert-tile-to-gpu",
    "--rocq-lower-kernels",
    "--rocq-emit-hsaco=emit=asm device-libs=.",
]


def run(*command, **options):
    done = subprocess.run(command, input=SOURCE, text=True, capture_output=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("passes", "expected"),
    [
        (ONE_BY_ONE, "v_mfma"),
        ([f"--rocq-to-hsaco={' '.join(COMPILE)} emit=asm"], "v_mfma"),
        (["--convert-rocq-to-linalg"], "linalg.generic"),
        (["--rocq-set-target=target=gfx950", "--rocq-add-codec-library"], "@rocq_mxfp4_encode"),
    ],
)
def test_passes(passes, expected):
    assert expected in run("rocq-opt", *passes)


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        ("rocq", "rocq.fused"),
        ("tile", "rocq_tile.mma"),
        ("gpu", "mfma"),
        ("llvm", "define amdgpu_kernel"),
        ("asm", "v_mfma"),
    ],
)
def test_stages(stage, expected):
    assert expected in run("rocq-compile", "--target=gfx950", "--emit", stage)


def test_flags(tmp_path):
    flags = [*COMPILE, "report=json", "plan=plan", "trace=trace", "graph=graph"]
    report = run("rocq-compile", *(f"--{flag}" for flag in flags), "-o", "hsaco", cwd=tmp_path)
    assert '"tiling": "#rocq.tiling<' in report
    assert '"tiling":"#rocq.tiling<' in (tmp_path / "plan").read_text()
    assert {path.name for path in tmp_path.iterdir()} == {"hsaco", "plan", "trace", "graph"}


def test_the_flags_of_the_python_programs():
    flags = ("input", "output", "device", "stats", "seed", "no-checks", "step-limit")
    assert {f"--{flag}" for flag in flags} <= set(run("rocq-run", "--help").split())
    assert "--target" in run("rocq-iree", "--help")
