"""Each workaround of lib/Codegen/Errata, on a program that LLVM 22 alone gets wrong."""

import re
import subprocess

import numpy as np
import pytest
from graph import Graph
from integer_programs import Program
from sources import CHIPS

import rocq

WORDS = [0x80FF7F01 * n for n in range(128)]


def instructions(source, chip, mnemonic):
    found = re.findall(rf"^\s*({mnemonic}.*)$", rocq.emit(source, "asm", chip), re.MULTILINE)
    assert found, f"the program has no {mnemonic}"
    return found


@pytest.mark.parametrize("format", ["mxfp6_e2m3", "mxfp6_e3m2"])
def test_a_result_in_fp6_overlaps_no_source(format):
    g = Graph()
    q = g.quantize(g.input(np.random.default_rng(0).standard_normal((5, 256)), "f32"), format)
    for line in instructions(g.source(q), "gfx950", "v_cvt_scalef32_2xpk16"):
        operands = re.findall(r"\bv\[?(\d+)(?::(\d+))?", line)
        result, *sources = (range(int(a), int(b or a) + 1) for a, b in operands)
        assert set(result).isdisjoint(set().union(*sources)), line
    g.check("gfx950", q)


def test_no_low_sum_reads_a_high_half():
    kernels = """gpu.module @kernels { gpu.func @f(%p: !llvm.ptr<1>) kernel {
      %a = llvm.load volatile %p : !llvm.ptr<1> -> !pair
      %b = llvm.load volatile %p : !llvm.ptr<1> -> !pair
      %high = llvm.shufflevector %b, %b [1, 1] : !pair
      %sum = llvm.intr.fma(%a, %high, %b) : (!pair, !pair, !pair) -> !pair
      llvm.store volatile %sum, %p : !pair, !llvm.ptr<1>
      gpu.return
    } }""".replace("!pair", "vector<2xf32>")
    assert any("op_sel:" in line for line in instructions(kernels, "gfx942", "v_pk_fma"))
    assert not any("op_sel:" in line for line in instructions(kernels, "gfx950", "v_pk_fma"))
    command = ["rocq-compile", "--target", "gfx950", "-o", "-"]
    hsaco = subprocess.run(command, input=kernels.encode(), capture_output=True, check=True).stdout
    memory = np.float32([2, 3])
    rocq.emulator.launch(hsaco, "f", 1, 1, [memory])
    assert memory.tolist() == [8, 12]


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("element", ["f32", "f64"])
def test_a_sign_is_extended_no_further_than_asked(chip, element):
    p = Program((256,))
    short = p.resize(p.input(range(-128, 128), 8), 16, signed=True)
    y = p.to_float(short, element, signed=False)
    assert y.numbers[1] == 65409
    p.check(chip, y)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("amount", [8, 16, 24])
def test_a_permute_keeps_the_sign_bytes(chip, amount):
    p = Program((len(WORDS),))
    shifted = p.apply("shrsi", p.input(WORDS, 32), amount)
    p.check(chip, p.apply("ori", shifted, p.apply("shli", shifted, 32 - amount)))


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("width", [32, 64])
@pytest.mark.parametrize("bits", [22, 23, 24])
def test_narrow_operands_are_divided_exactly(chip, width, bits):
    """A float's quotient is too large just below a multiple of the divisor."""
    divisors = [int(each) | 1 for each in np.geomspace(3, 2 ** (bits - 1) - 1, 4096)]
    dividends = [(2**bits - 1) // each * each - 1 for each in divisors]
    p = Program((len(divisors),))
    a, b = (p.apply("andi", p.input(each, width), 2**bits - 1) for each in (dividends, divisors))
    p.check(chip, p.apply("divui", a, b))
    p.check(chip, p.apply("remui", a, b))


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("bits", "width"), [(8, 16), (8, 32), (16, 32), (16, 64), (32, 64)])
def test_the_least_narrow_value_over_minus_one_is_positive(chip, bits, width):
    least = -(2 ** (bits - 1))
    p = Program((2,))
    a, b = (p.resize(p.input(each, bits), width, signed=True) for each in ([least, 7], [-1, 2]))
    y = p.apply("divsi", a, b)
    assert y.numbers[0] == -least
    p.check(chip, y)


def test_logic_may_share_a_subexpression():
    p = Program((len(WORDS),))
    a, b, c = (p.input([word * factor >> 7 for word in WORDS], 32) for factor in (3, 77, 1001))
    t = p.apply("xori", b, c)
    y = p.apply("ori", p.apply("xori", t, p.apply("andi", t, c)), a)
    p.check("gfx950", y)
    # instcombine happens to rewrite this one, but not every one.
    assert "v_bitop3" not in rocq.emit(p.source(y), "asm", "gfx950")


@pytest.mark.parametrize("chip", CHIPS)
def test_only_a_program_s_own_zero_clears_the_sign(chip):
    source = """func.func @f(%a: !s, %b: !s) -> (!h, !h) {
      %zero = arith.constant dense<0.0> : !s
      %product = arith.mulf %a, %b : !s
      %sum = math.fma %a, %b, %zero : !s
      %y = arith.truncf %product : !s to !h
      %z = arith.truncf %sum : !s to !h
      return %y, %z : !h, !h
    }""".replace("!s", "tensor<3xf32>").replace("!h", "tensor<3xf16>")
    y, z = rocq.compile(source, chip).emulate(*np.float32([[-0.0] * 3, [3] * 3])).outputs
    assert np.signbit(y).all() and not np.signbit(z).any()


@pytest.mark.parametrize("chip", CHIPS[:2])
def test_a_release_waits_for_its_write_back(chip):
    kernels = """gpu.module @kernels { gpu.func @f(%flag: !llvm.ptr<1>, %x: i32) kernel {
      %old = llvm.load %flag atomic monotonic {alignment = 4} : !llvm.ptr<1> -> i32
      rocdl.s.waitcnt 0
      llvm.fence release
      llvm.store %x, %flag atomic monotonic {alignment = 4} : i32, !llvm.ptr<1>
      gpu.return
    } }"""
    assert re.search(r"buffer_wbl2.*\n\s*s_waitcnt vmcnt\(0\)", rocq.emit(kernels, "asm", chip))


@pytest.mark.parametrize("gap", [18, 19, 20])
def test_the_result_of_16_passes_is_awaited_in_full(gap):
    kernels = f"""gpu.module @kernels {{ gpu.func @f(%p: !llvm.ptr<1>) kernel {{
      %c0 = llvm.mlir.constant(0 : i32) : i32
      %c = llvm.mlir.zero : !c
      %a = llvm.load volatile %p : !llvm.ptr<1> -> !a
      %d = llvm.call_intrinsic "llvm.amdgcn.mfma.scale.f32.32x32x64.f8f6f4"
          (%a, %a, %c, %c0, %c0, %c0, %c0, %c0, %c0)
          : (!a, !a, !c, i32, i32, i32, i32, i32, i32) -> !c
      rocdl.sched.barrier 0
      rocdl.s.nop 15
      rocdl.s.nop {gap - 17}
      rocdl.sched.barrier 0
      llvm.store volatile %d, %p : !c, !llvm.ptr<1>
      gpu.return
    }} }}""".replace("!a", "vector<8xi32>").replace("!c", "vector<16xf32>")
    command = ["rocq-compile", "--target", "gfx950", "-o", "-"]
    hsaco = subprocess.run(command, input=kernels.encode(), capture_output=True, check=True).stdout
    memory = np.full(64, 0x38, np.uint8)  # Ones, in FP8.
    rocq.emulator.launch(hsaco, "f", 1, 64, [memory])
    assert (memory.view(np.float32) == 64).all()


@pytest.mark.parametrize("format", ["fp8", "fp8_e5m2"])
def test_fp8_is_widened_by_the_long_encoding(format):
    g = Graph()
    x = g.input(np.random.default_rng(0).standard_normal((3, 64)), "f32")
    y = g.dequantize(g.quantize(x, format), "f32")
    assert not any("_e32" in line for line in instructions(g.source(y), "gfx1201", "v_cvt_pk_f32_"))
    g.check("gfx1201", y)


def spills(program):
    return sum(each["vgpr_spills"] + each["sgpr_spills"] for each in program.report["kernels"])


def test_pruning_does_not_spill():
    g = Graph()
    x = g.input(np.random.default_rng(0).standard_normal((7, 130)), "f32", dynamic=[0])
    q = g.sparsify(g.quantize(x, "mxfp8_e4m3"))
    program = rocq.compile(g.source(q), "gfx950")
    assert spills(program) == 0
    g.check_program(program, q)


def test_a_spill_that_remains_is_named():
    kernels = """gpu.module @kernels { gpu.func @wide(%p: !llvm.ptr<1>) kernel
        attributes {known_block_size = array<i32: 1024, 1, 1>} {
      %thread = rocdl.workitem.id.x : i32
      %own = llvm.getelementptr %p[%thread] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, vector<256xf32>
      %all = llvm.load volatile %own : !llvm.ptr<1> -> vector<256xf32>
      llvm.store volatile %all, %own : vector<256xf32>, !llvm.ptr<1>
      gpu.return
    } }"""
    command = ["rocq-compile", "--target", "gfx942", "-o", "-"]
    done = subprocess.run(command, input=kernels.encode(), capture_output=True, check=True)
    assert b"warning: kernel 'wide' spills" in done.stderr
