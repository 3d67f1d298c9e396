"""Matrix products from IREE, whose output is tested on real GPUs."""

import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from rocq.emulator import launch

TYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "i8": np.int8,
    "f32": np.float32,
    "i32": np.int32,
}

SOURCE = """
func.func @product(%a: {a}, %b: {b}) -> {c} {{
  %zeros = arith.constant dense<{zero}> : {c}
  %c = linalg.matmul {attributes} ins(%a, %b : {a}, {b}) outs(%zeros : {c}) -> {c}
  return %c : {c}
}}
"""
# For eight rows, IREE spreads each over two rows of a sparse instruction.
SKINNY = """{{compilation_info = #iree_codegen.compilation_info<
  lowering_config = #iree_gpu.lowering_config<{{
    mma_kind = #iree_gpu.virtual_mma_layout<{}>, promote_operands = [0, 1],
    reduction = [0, 0, 2], subgroup = [1, 2, 0], workgroup = [8, 64, 0]}}>,
  translation_info = #iree_codegen.translation_info<
    pipeline = #iree_gpu.pipeline<TileAndFuse> workgroup_size = [128, 1, 1] subgroup_size = 64>>}}
"""


def compile_product(folder, chip, source):
    """Returns the code object, and its kernel's name, grid and block."""
    command = [
        Path(sys.executable).with_name("iree-compile"),
        "-",
        "--iree-hal-target-device=hip",
        f"--iree-rocm-target={chip}",
        f"--iree-hal-dump-executable-binaries-to={folder}",
        "--mlir-print-ir-before=iree-hal-link-all-executables",
        f"-o={folder / 'product.vmfb'}",
    ]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    name, block = re.search(
        r"export public @(\w+).*workgroup_size = \[(.*?)]", done.stderr
    ).groups()
    grid = re.search(r"workgroups\(\[(.*?)]", done.stderr)[1]
    sizes = [list(map(int, re.findall(r"\bc?(\d+)", text))) for text in (grid, block)]
    return next(folder.glob("*.hsaco")).read_bytes(), name, *sizes


def check_product(folder, chip, element, m, n, k, attributes=""):
    result, zero = ("i32", "0") if element == "i8" else ("f32", "0.0")
    source = SOURCE.format(
        a=f"tensor<{m}x{k}x{element}>",
        b=f"tensor<{k}x{n}x{element}>",
        c=f"tensor<{m}x{n}x{result}>",
        zero=zero,
        attributes=attributes,
    )
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-4, 5, shape).astype(TYPES[element]) for shape in [(m, k), (k, n)])
    c = np.zeros((m, n), TYPES[result])
    counters = launch(*compile_product(folder, chip, source), [a, b, c])
    np.testing.assert_array_equal(c, a.astype(np.float64) @ b.astype(np.float64))
    return counters


@pytest.mark.parametrize(
    ("chip", "element", "m", "n", "k"),
    [
        ("gfx942", "f16", 256, 256, 512),
        ("gfx942", "f8E4M3FNUZ", 128, 256, 256),
        ("gfx950", "bf16", 200, 136, 328),
        ("gfx950", "f8E4M3FN", 256, 256, 512),
        ("gfx1201", "f16", 200, 136, 328),
        ("gfx1201", "i8", 256, 128, 256),
        ("gfx1100", "f16", 200, 136, 328),
        ("gfx1151", "i8", 256, 128, 256),
    ],
)
def test_matmul(tmp_path, chip, element, m, n, k):
    assert check_product(tmp_path, chip, element, m, n, k).instructions["matrix"] > 0


@pytest.mark.parametrize(
    ("chip", "element", "kind", "opcode"),
    [
        ("gfx942", "f16", "F32_8x16x64x2_F16", "v_smfmac_f32_16x16x32_f16"),
        ("gfx942", "f8E4M3FNUZ", "F32_8x16x128x2_F8E4M3FNUZ", "v_smfmac_f32_16x16x64_fp8_fp8"),
        ("gfx950", "bf16", "F32_8x16x64x2_BF16", "v_smfmac_f32_16x16x32_bf16"),
    ],
)
def test_sparse_instructions(tmp_path, chip, element, kind, opcode):
    counters = check_product(tmp_path, chip, element, 8, 128, 512, SKINNY.format(f"VDMFMA_{kind}"))
    assert opcode in counters.opcodes
