"""Each pass, run alone on the IR of every stage, succeeds or says what is wrong."""

import re
import subprocess

import pytest
from environment import ROOT

import rocq

PASSES = re.findall(r"^## `--([\w-]+)`", (ROOT / "docs" / "passes.md").read_text(), re.MULTILINE)
LAYER = """func.func @layer(%x: tensor<?x96xbf16>,
    %w: !rocq.tensor<20x96, mxfp4> {rocq.weight, rocq.compliance = 1.0}) -> tensor<?x20xf32> {
  %q = rocq.quantize %x : tensor<?x96xbf16> -> !rocq.tensor<?x96, mxfp6_e2m3>
  %p = rocq.matmul %q, %w
    : !rocq.tensor<?x96, mxfp6_e2m3>, !rocq.tensor<20x96, mxfp4> -> tensor<?x20xf32>
  %y = math.exp %p : tensor<?x20xf32>
  return %y : tensor<?x20xf32>
}"""
FOREIGN = """func.func private @declared(!rocq.tensor<?x?, fp8>) -> f32
func.func @branches(%m: memref<4x4xf16>, %u: tensor<*xf32>, %q: !rocq.tensor<?x?, fp8>) -> f32 {
  linalg.matmul ins(%m, %m : memref<4x4xf16>, memref<4x4xf16>) outs(%m : memref<4x4xf16>)
  cf.br ^next
^next:
  %r = func.call @declared(%q) : (!rocq.tensor<?x?, fp8>) -> f32
  return %r : f32
}"""


@pytest.fixture(scope="module")
def modules():
    stages = [rocq.emit(LAYER, stage, "gfx950") for stage in ("rocq", "block", "tile", "gpu")]
    targeted = [
        f'module attributes {{rocq.target = "gfx942"}} {{{body}}}' for body in ("", LAYER, FOREIGN)
    ]
    elsewhere = [re.sub(r'rocq.target = "\w+"', 'rocq.target = "gfx1201"', s) for s in stages[:3]]
    return "\n// -----\n".join(["", LAYER, *targeted, *stages, *elsewhere])


@pytest.mark.parametrize("name", PASSES)
def test_no_pass_crashes(name, modules):
    command = ["rocq-opt", "--split-input-file", "--mlir-print-op-on-diagnostic=false", f"--{name}"]
    done = subprocess.run(command, input=modules, text=True, capture_output=True)
    assert done.returncode == ("error: " in done.stderr), done.stderr[-3000:]
    assert "Unknown command line" not in done.stderr
