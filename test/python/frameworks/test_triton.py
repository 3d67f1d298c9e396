"""Triton kernels that call rocq's codecs, compiled by the stock wheel and run on the emulator."""

import importlib
import re
import runpy
import subprocess
import sys
import types

import numpy as np
import pytest
import reference
from environment import ROOT

import rocq
from rocq import emulator

pytestmark = pytest.mark.flows

KERNELS = ROOT / "test" / "Inputs" / "triton_codecs.py"
POINTERS = {"float32": "*fp32", "float16": "*fp16", "bfloat16": "*bf16", "uint8": "*u8"}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton cache"))


def launch(function, chip, programs, arguments, **constants):
    """What `function[(programs,)](...)` does on a GPU. Returns the opcodes that ran."""
    import triton
    from triton.backends.compiler import GPUTarget

    import rocq.triton

    kinds = [POINTERS[a.dtype.name] if a.ndim else "i32" for a in arguments]
    signature = dict(zip(function.arg_names, kinds + ["constexpr"] * len(constants), strict=True))
    wave = 64 if chip.startswith("gfx9") else 32
    kernel = triton.compile(
        triton.compiler.ASTSource(function, signature, constants),
        GPUTarget("hip", chip, wave),
        {"extern_libs": rocq.triton.extern_libs(chip)},
    )
    info, scratch = kernel.metadata, [None, None]
    block = wave * info.num_warps
    return emulator.launch(
        kernel.asm["hsaco"], info.name, programs, block, [*arguments, *scratch], info.shared
    ).opcodes


@pytest.mark.parametrize(
    ("chip", "format", "rule", "instruction"),
    [
        ("gfx950", "mxfp4", "even", "v_cvt_scalef32_pk_fp4_f32"),
        ("gfx950", "mxfp6_e2m3", "floor", None),
        ("gfx950", "mxfp8_e4m3", "rceil", "v_cvt_scalef32_pk_fp8_f32"),
        ("gfx950", "int4_g128", "even", None),
        ("gfx950", "uint4_g32", "even", None),
        ("gfx942", "mxfp6_e3m2", "ceil", None),
        ("gfx942", "fp8_g128", "even", None),
        ("gfx1201", "q2_0", "even", None),
        ("gfx1201", "fp8_g128", "even", "v_cvt_pk_fp8_f32"),
        ("gfx1201", "mxfp8_e4m3", "even", None),
        ("gfx1201", "mxfp8_e5m2", "even", None),
    ],
)
def test_a_kernel_encodes_and_decodes(chip, format, rule, instruction):
    kernels, block = runpy.run_path(str(KERNELS)), reference.PRESETS[format].block_columns
    rng = np.random.default_rng(0)
    x = rng.standard_normal((11, 2 * block)) * 2.0 ** rng.integers(-9, 9, (11, 1))
    x[0], x[1, 3], x[2, 5] = 0, np.nan, -np.inf
    every = np.arange(2**16, dtype=np.uint16).view(reference.BF16).reshape(-1, 2 * block)
    x = np.concatenate([x.astype(reference.BF16), every])
    count, programs = np.int32(2 * len(x)), -(-len(x) // 8)
    expected = reference.encode(x, format, rule)
    parts = [np.full_like(part, 99) for part in expected]
    pointers = [*parts, parts[0]][:3]
    constants = {"FORMAT": format, "BLOCK": block}

    opcodes = launch(
        kernels["quantize"], chip, programs, [x, *pointers, count], **constants, RULE=rule
    )
    assert [part.tobytes() for part in parts] == [part.tobytes() for part in expected]
    assert not instruction or any(name.startswith(instruction) for name in opcodes)

    y = np.empty(x.shape, np.float32)
    launch(kernels["dequantize"], chip, programs, [y, *pointers, count], **constants)
    np.testing.assert_array_equal(y, reference.decode(parts, x.shape, format).astype(np.float32))


def test_the_manual_s_kernel_feeds_a_rocq_product(tmp_path):
    page = (ROOT / "docs" / "triton.md").read_text()
    (tmp_path / "example.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    quantize = runpy.run_path(str(tmp_path / "example.py"))["quantize"]
    rng = np.random.default_rng(1)
    x, w = rng.standard_normal((5, 128), np.float32), rng.standard_normal((16, 128))
    data, scales = np.empty((5, 96), np.uint8), np.empty((5, 4), np.uint8)
    launch(quantize, "gfx950", 1, [x, data, scales, np.int32(20)], FORMAT="mxfp6_e2m3")

    q, weights = rocq.QTensor("mxfp6_e2m3", x.shape, data, scales), rocq.quantize(w, "mxfp4")
    source = f"""func.func @f(%x: {q.type}, %w: {weights.type}) -> tensor<5x16xf32> {{
      %y = rocq.matmul %x, %w : {q.type}, {weights.type} -> tensor<5x16xf32>
      return %y : tensor<5x16xf32>
    }}"""
    exact = reference.round_trip(x, "mxfp6_e2m3") @ reference.round_trip(w, "mxfp4").T
    y = rocq.compile(source, "gfx950", device="emulator")(q, weights)
    np.testing.assert_allclose(y, exact, atol=1e-4)


@pytest.mark.parametrize("chip", ["gfx950", "gfx1201"])
def test_the_example_s_mlp_matches_numpy(chip):
    command = [sys.executable, ROOT / "examples" / "triton_mlp.py", "--target", chip]
    assert "from NumPy" in subprocess.check_output(command, text=True)


def test_an_older_triton_is_refused_with_the_range(monkeypatch):
    import triton

    monkeypatch.setattr(triton, "__version__", "3.4.0")
    monkeypatch.delitem(sys.modules, "rocq.triton", raising=False)
    with pytest.raises(ImportError, match=r"needs triton>=3\.5,<4, but this is 3\.4\.0"):
        importlib.import_module("rocq.triton")


def refusal(kernel, scales, **constants):
    import triton

    arguments = [np.zeros(1, dtype) for dtype in (np.float32, np.uint8, scales, np.uint8)]
    function = runpy.run_path(str(KERNELS))[kernel]
    with pytest.raises(triton.CompilationError) as raised:
        launch(function, "gfx950", 1, [*arguments, np.int32(0)], **constants)
    cause = raised.value
    while cause.__cause__:
        cause = cause.__cause__
    return str(cause)


@pytest.mark.parametrize(
    ("format", "block", "rule", "message"),
    [
        ("nvfp4", 16, "even", "nvfp4 has no codec for Triton"),
        ("int4_g32", 32, "floor", "int4_g32 has no rule 'floor'"),
        ("mxfp4", 64, "even", "each row must be one block of the format"),
    ],
)
def test_a_wrong_format_is_named(format, block, rule, message):
    assert message in refusal("quantize", np.uint8, FORMAT=format, BLOCK=block, RULE=rule)


def test_scales_of_another_type_are_refused():
    message = refusal("dequantize", reference.BF16, FORMAT="int4_g32", BLOCK=32)
    assert "the scales of int4_g32 are f16, not bf16" in message
    assert "scales must be int32" in refusal("decode_as_loaded", np.uint8, FORMAT="mxfp4")


def test_a_program_is_issued_to_triton_s_stream(hip, monkeypatch):
    """A stream that is being captured shows what was issued to it: nothing runs until its graph."""
    import triton
    from stand_in import Caller, GpuArray, assert_holds

    import rocq.triton

    source = """func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
      %y = arith.addf %x, %x : tensor<?xf32>
      return %y : tensor<?xf32>
    }"""
    program, values = rocq.compile(source, "gfx942"), np.arange(10, dtype=np.float32)
    x, y = GpuArray(values), GpuArray(values)
    program(x)
    with Caller(hip) as caller:
        stream = caller.stream()
        driver = types.SimpleNamespace(
            get_current_device=lambda: 1, get_current_stream={1: stream}.get
        )
        monkeypatch.setattr(triton.runtime.driver, "_active", driver)
        graph = caller.capture(stream, lambda: rocq.triton.launch(program, x, out=y))
        assert_holds(y, values)
        caller.replay(graph)
        assert_holds(y, 2 * values)
