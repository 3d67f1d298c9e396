"""seed.py plan|codeobject FOLDER: writes the inputs that a fuzzer starts from."""

import json
import sys
from pathlib import Path

import rocq

LINEAR = """
func.func @linear(%x: tensor<?x128xbf16>, %w: !rocq.tensor<16x128, mxfp4> {rocq.weight})
    -> tensor<?x16xbf16> {
  %y = rocq.matmul %x, %w {tiling = #rocq.tiling<block = [16, 16, 128], waves = [1, 1], stages = 2>}
      : tensor<?x128xbf16>, !rocq.tensor<16x128, mxfp4> -> tensor<?x16xbf16>
  return %y : tensor<?x16xbf16>
}"""
QUANTIZE = """
func.func @quantize(%x: tensor<?x64xf16>) -> (!rocq.tensor<?x64, fp8>, !rocq.tensor<?x64, nvfp4>) {
  %a = rocq.quantize %x : tensor<?x64xf16> -> !rocq.tensor<?x64, fp8>
  %b = rocq.quantize %x : tensor<?x64xf16> -> !rocq.tensor<?x64, nvfp4>
  return %a, %b : !rocq.tensor<?x64, fp8>, !rocq.tensor<?x64, nvfp4>
}"""

subject, folder = sys.argv[1], Path(sys.argv[2])
folder.mkdir(parents=True, exist_ok=True)
for chip in "gfx942", "gfx950", "gfx1201":
    for source in LINEAR, QUANTIZE:
        program = rocq.compile(source, chip)
        data = json.dumps(program.plan).encode() if subject == "plan" else program.hsaco
        (folder / f"{program.plan['name']}-{chip}").write_bytes(data)
