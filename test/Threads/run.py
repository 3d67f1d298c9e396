"""run.py BUILD: runs a few programs on many threads, in a build that has the thread sanitizer."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import rocq

# Weights to prepare, and two products that can take a stream each.
BRANCHES = """
func.func @branches(%x: tensor<?x256xbf16>, %v: !rocq.tensor<256x256, mxfp4> {rocq.weight},
                    %w: !rocq.tensor<128x256, int4_g32> {rocq.weight})
    -> (tensor<?x256xf32>, tensor<?x128xbf16>) {
  %q = rocq.quantize %x : tensor<?x256xbf16> -> !rocq.tensor<?x256, mxfp4>
  %a = rocq.matmul %q, %v
      : !rocq.tensor<?x256, mxfp4>, !rocq.tensor<256x256, mxfp4> -> tensor<?x256xf32>
  %b = rocq.matmul %x, %w
      : tensor<?x256xbf16>, !rocq.tensor<128x256, int4_g32> -> tensor<?x128xbf16>
  return %a, %b : tensor<?x256xf32>, tensor<?x128xbf16>
}"""
# The workgroups of a tensor-wide scale combine their maxima.
QUANTIZE = """
func.func @quantize(%x: tensor<?x1000xf16>) -> !rocq.tensor<?x1000, fp8_tensor> {
  %q = rocq.quantize %x : tensor<?x1000xf16> -> !rocq.tensor<?x1000, fp8_tensor>
  return %q : !rocq.tensor<?x1000, fp8_tensor>
}"""
ALL_REDUCE = """
func.func @all_reduce(%x: tensor<?x512xbf16>) -> tensor<?x512xbf16> {
  %y = rocq.all_reduce %x ranks = 4 codec = fp4 : tensor<?x512xbf16>
  return %y : tensor<?x512xbf16>
}"""

with tempfile.TemporaryDirectory() as folder:
    names = []
    for chip in "gfx942", "gfx950", "gfx1201":
        for source in BRANCHES, QUANTIZE, ALL_REDUCE:
            program = rocq.compile(source, chip)
            names.append(f"{program.plan['name']}-{chip}.hsaco")
            Path(folder, names[-1]).write_bytes(program.hsaco)
    runner = Path(sys.argv[1], "bin", "rocq-run-on-threads").resolve()
    environment = {"TSAN_OPTIONS": "halt_on_error=1"} | dict(os.environ)
    sys.exit(subprocess.run([runner, *names], cwd=folder, env=environment).returncode)
