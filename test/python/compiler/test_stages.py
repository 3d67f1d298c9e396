"""Stopping at a stage, going on from its text, and adding passes on the way."""

import re
import subprocess

import numpy as np
import products
import pytest

import rocq

FORK = """!x = tensor<?x256xf16> !w = !rocq.tensor<64x256, mxfp4> !y = tensor<?x64xf32>
func.func @fork(%x: !x, %z: !x, %w: !w {rocq.weight}) -> (!y, !y) {
  %a = rocq.matmul %x, %w : !x, !w -> !y
  %b = rocq.matmul %z, %w : !x, !w -> !y
  return %a, %b : !y, !y
}"""
COPIES = """!x = tensor<64xf32>
func.func @copies(%x: !x, %y: !x) -> (!x, !x) { return %y, %x : !x, !x }"""
SPILLER = {"lhs": "int8", "rhs": "mxint8"}


def to_hsaco(source, options):
    command = ["rocq-opt", f"--rocq-to-hsaco={options}", "--mlir-print-op-on-diagnostic=false"]
    return subprocess.run(command, input=source, text=True, capture_output=True)


def matmul_kernel(source, target=None):
    [kernel] = (k for k in rocq.compile(source, target).report["kernels"] if "tiling" in k)
    return kernel


@pytest.mark.parametrize("source", [FORK, COPIES], ids=["fork", "copies"])
def test_the_block_stage_is_scheduled_when_it_is_compiled(source):
    block = rocq.emit(source, "block", "gfx950")
    assert "rocq.unscheduled" in block
    assert "rocq.unscheduled" not in rocq.emit(block, "tile")
    for streams in (1, 2):
        whole = rocq.compile(source, "gfx950", max_streams=streams)
        assert rocq.compile(block, max_streams=streams).hsaco == whole.hsaco


@pytest.mark.parametrize("chip", ["gfx942", "gfx950", "gfx1201"])
def test_the_block_stage_compiles_to_the_right_values(chip):
    rng = np.random.default_rng(0)
    x, exact_x = products.random_operand(rng, (20, 128), "bf16")
    w, exact_w = products.random_operand(rng, (48, 128), "mxfp4")
    block = rocq.emit(products.source(x.shape, w.shape, "bf16", "mxfp4"), "block", chip)
    products.assert_close(rocq.compile(block)(x, w), exact_x @ exact_w.T)


def test_attention_compiles_from_the_block_stage():
    source = """!t = tensor<1x256x4x64xbf16>
    func.func @attend(%q: !t, %k: !t, %v: !t) -> !t {
      %y = rocq.attention %q, %k, %v : !t, !t, !t -> !t
      return %y : !t
    }"""
    block = rocq.emit(source, "block", "gfx942")
    assert rocq.compile(block).hsaco == rocq.compile(source, "gfx942").hsaco


def test_each_level_runs_its_own_passes():
    dump = 'print-ir{label="%s"}'
    levels = " ".join(f"{level}-passes={dump % level}" for level in ("rocq", "block", "tile"))
    done = to_hsaco(COPIES, f"target=gfx942 {levels}")
    assert done.returncode == 0, done.stderr
    _, *dumps = re.split(r"IR Dump (\w+)", done.stderr)
    assert dumps[::2] == ["rocq", "block", "tile"]
    assert ["gpu.module" in text for text in dumps[1::2]] == [False, True, True]

    resumed = to_hsaco(rocq.emit(COPIES, "tile", "gfx942"), levels)
    assert re.findall(r"IR Dump (\w+)", resumed.stderr) == ["tile"]


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ("block-passes=banana", "in block-passes: .*'banana' does not refer to a registered pass"),
        ("tile-passes=gpu.module(cse", "in tile-passes: .*unbalanced"),
        ("rocq-passes=affine-loop-tile", "in rocq-passes: .*did you intend to nest"),
    ],
)
def test_wrong_passes_are_refused(passes, message):
    done = to_hsaco(COPIES, f"target=gfx942 {passes}")
    assert done.returncode == 1
    assert re.search(message, done.stderr, re.S), done.stderr


def test_added_passes_keep_the_retry_after_a_spill():
    first = rocq.estimate(4096, 4096, 4096, **SPILLER, target="gfx942").tiling
    source = products.source((4096, 4096), (4096, 4096), **SPILLER, result="bf16")
    done = to_hsaco(source, "target=gfx942 block-passes=print-ir emit=tile")
    tried = re.findall(r"rocq.tiling = (#rocq.tiling<.*?>)", done.stderr)
    assert tried[0] == first != tried[-1]
    assert "warning" not in done.stderr
    kernel = matmul_kernel(done.stdout)
    assert (kernel["tiling"], kernel["vgpr_spills"]) == (tried[-1], 0)

    pinned = source.replace("%w {}", f"%w {{tiling = {first}}}")
    assert f"rocq.spilled_tilings = [{first}]" in to_hsaco(pinned, "target=gfx942").stdout
