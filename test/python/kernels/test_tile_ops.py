"""Kernels written in rocq_tile, on the emulator, whose findings show any race."""

import functools
import re
import subprocess

import ml_dtypes
import numpy as np
import pytest
import reference
from environment import ROOT
from sources import CHIPS

import rocq

BYTES = 1 << 16


def kernel(name, buffers, body, threads=64, lds=0):
    """Each buffer is a descriptor of its name, and `%n` is the last argument."""
    pointers = "".join(f"%{each}_pointer: !llvm.ptr<1>, " for each in buffers)
    constants = [0, 1, 2, 3, 4, 8, 16, 64, 1024]
    lines = [
        f"gpu.func @{name}({pointers}%n: i32) kernel attributes {{",
        f"rocq_tile.lds_bytes = {lds}," * bool(lds),
        f"known_block_size = array<i32: {threads}, 1, 1>}} {{",
        f"%start = arith.constant 0 : i64  %size = arith.constant {BYTES} : i64",
        *(f"%c{each} = arith.constant {each} : i32" for each in constants),
        "%thread_id = gpu.thread_id x  %thread = arith.index_castui %thread_id : index to i32",
        "%block_id = gpu.block_id x  %block = arith.index_castui %block_id : index to i32",
        *(f"%{each} = rocq_tile.descriptor %{each}_pointer[%start] size %size" for each in buffers),
    ]
    return "\n".join([*lines, body, "gpu.return }"])


def assemble(text, chip):
    command = ["rocq-compile", "--target", chip, "-o", "-"]
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def module(*kernels):
    return "gpu.module @kernels {" + "\n".join(kernels) + "}"


def buffer(values=(), dtype=np.int32):
    array = np.zeros(BYTES // np.dtype(dtype).itemsize, dtype)
    array[: np.size(values)] = np.ravel(values)
    return array


# Matrix instructions.

BITS = {"fp4": 4, "fp6": 6, "fp8": 8, "bf8": 8, "i8": 8, "f16": 16, "bf16": 16}
TYPES = {"F16": "f16 f16", "BF16": "bf16 bf16", "I8": "i8 i8", "F8": "bf8 fp8", "F8F6F4": "fp4 fp6"}
FEATURES = {
    "gfx942": ["{Mfma}"],
    "gfx950": ["{Mfma}", "{WideMfma}"],
    "gfx1100": ["rdna3"],
    "gfx1201": ["rdna4"],
}
# A chip with no sparse instruction has rows for widened 2:4 weights, which repeat its dense ones.
ROWS = dict.fromkeys(
    re.findall(
        r'{"(v_\w+)", +({\w+}|rdna\d), *(\w+),',
        (ROOT / "lib/Target/MatrixInstruction.cpp").read_text(),
    )
)


def codes(values, type, chip):
    fnuz = "fnuz" * (chip == "gfx942")
    dtype = {
        "fp4": ml_dtypes.float4_e2m1fn,
        "fp6": ml_dtypes.float6_e2m3fn,
        "fp8": getattr(ml_dtypes, f"float8_e4m3{fnuz or 'fn'}"),
        "bf8": getattr(ml_dtypes, f"float8_e5m2{fnuz}"),
        "i8": np.int8,
        "f16": np.float16,
        "bf16": reference.BF16,
    }[type]
    return values.astype(dtype).view(f"u{np.dtype(dtype).itemsize}")


def gather(name, dwords):
    loads = "".join(
        f"""%{name}_at{i} = arith.constant {4 * i} : i32
            %{name}{i} = rocq_tile.load %{name}_data[%own + %{name}_at{i}] : i32\n"""
        for i in range(dwords)
    )
    elements = ", ".join(f"%{name}{i}" for i in range(dwords))
    return f"{loads}%{name} = vector.from_elements {elements} : vector<{dwords}xi32>"


@pytest.mark.parametrize("chip", CHIPS)
def test_every_matrix_instruction(chip):
    """Each row of A and of B is one number, so the test needs no map of lanes along K."""
    lanes, cases, kernels = 64 if chip.startswith("gfx9") else 32, [], []
    suffix, copies = ("_gfx11", 2) if chip == "gfx1100" else ("", 1)
    for mnemonic, _, inputs in (row for row in ROWS if row[1] in FEATURES[chip]):
        a, b = TYPES[inputs].split()
        mnemonic += f"_{a}_{b}" * (inputs == "F8")
        side, _, k = map(int, re.search(r"(\d+)x(\d+)x(\d+)", mnemonic).groups())
        is_sparse, is_scaled = mnemonic.startswith("v_s"), inputs == "F8F6F4"
        counts = copies * side * k // lanes >> is_sparse, copies * side * k // lanes
        dwords = [count * BITS[type] // 32 for count, type in zip(counts, (a, b), strict=True)]
        element = "i32" if a == "i8" else "f32"
        c = f"vector<{side * side // lanes}x{element}>"
        stores = "".join(
            f"""%at{i} = arith.constant {4 * i} : i32
                %d{i} = vector.extract %d[{i}] : {element} from {c}
                rocq_tile.store %d{i}, %out[%own + %at{i}] : {element}\n"""
            for i in range(side * side // lanes)
        )
        body = f"""%own = arith.muli %thread, %c64 : i32
            {gather("a", dwords[0])} {gather("b", dwords[1])}
            %c = arith.constant dense<{"1" if a == "i8" else "1.0"}> : {c}
            %d = rocq_tile.mma <{mnemonic}{suffix}, {a}, {b}>
                %a {"indices %n" * is_sparse} {"scale %n[1]" * is_scaled},
                %b {"scale %n[2]" * is_scaled}, %c
                : vector<{dwords[0]}xi32>, vector<{dwords[1]}xi32>, {c}
            {stores}"""
        kernels.append(kernel(f"run_{mnemonic}", ["a_data", "b_data", "out"], body, lanes))
        cases.append((mnemonic, (a, b), side, counts, (k >> is_sparse) * (8 if is_scaled else 1)))
    assert len(cases) >= (3 if chip == "gfx1100" else 8)
    hsaco = assemble(module(*kernels), chip)

    for mnemonic, types, side, counts, factor in cases:
        rows = np.random.default_rng(0).integers(-4, 5, (2, side))
        operands = np.zeros((2, BYTES // 64, 64), np.uint8)
        for operand, row, type, count in zip(operands, rows, types, counts, strict=True):
            values = np.repeat(np.tile(row, lanes // side)[:, None], count, 1)
            packed = reference.pack(codes(values, type, chip), BITS[type])
            operand[:lanes, : packed.shape[1]] = packed
        out = buffer(dtype=np.int32 if types[0] == "i8" else np.float32)
        # The first two of each four positions, or the scales 2 and 4.
        n = np.int32(0x44444444 if mnemonic.startswith("v_s") else 0x00818000)
        counters = rocq.emulator.launch(hsaco, f"run_{mnemonic}", 1, lanes, [*operands, out, n])
        assert counters.opcodes[mnemonic] == 1
        sums = out.reshape(-1, 16)[:lanes, : side * side // lanes]
        assert sorted(sums.ravel()) == sorted((1 + factor * np.outer(*rows)).ravel()), mnemonic


# Tokens.

STEP = """
    %slot{0} = arith.andi {step}, %c1 : i32
    %base{0} = arith.muli %slot{0}, %c1024 : i32
    %at{0} = arith.addi %base{0}, %own : i32
    rocq_tile.await {token}
    %x{0} = rocq_tile.lds_read [%at{0}] : i32
    %product{0} = arith.muli %x{0}, {weight} : i32
    %sum{0} = arith.addi {sum}, %product{0} : i32"""
LOADS = """
    %slot{0} = arith.andi {step}, %c1 : i32
    %base{0} = arith.muli %slot{0}, %c1024 : i32
    %from{0} = arith.muli {step}, %c1024 : i32
    %token{0} = rocq_tile.load_to_lds %x[%own + %from{0}] to %base{0} skip 0 : !rocq_tile.token
    rocq_tile.sched_barrier
    %w{0} = rocq_tile.load %w[%own + %from{0}] : i32
    rocq_tile.sched_barrier"""


def dot(weight):
    """n steps of x * w, each loaded a step ahead: n - 1 in a loop, and the last under a guard."""
    body = f"""%own = arith.muli %thread, %c16 : i32
        {LOADS.format("_first", step="%c0")}
        %steps = arith.maxsi %n, %c1 : i32
        %last = arith.subi %steps, %c1 : i32
        %end:3 = scf.for %k = %c0 to %last step %c1
            iter_args(%token = %token_first, %weight = %w_first, %sum = %c0)
            -> (!rocq_tile.token, i32, i32) : i32 {{
          %next = arith.addi %k, %c1 : i32
          {LOADS.format("_next", step="%next")}
          {STEP.format("_own", step="%k", token="%token", weight=weight or "%weight", sum="%sum")}
          rocq_tile.barrier
          scf.yield %token_next, %w_next, %sum_own : !rocq_tile.token, i32, i32
        }}
        %any = arith.cmpi sgt, %n, %c0 : i32
        scf.if %any {{
          {STEP.format("_", step="%last", token="%end#0", weight=weight or "%end#1", sum="%end#2")}
          rocq_tile.store %sum_, %out[%own] : i32
        }}
        rocq_tile.await %end#0"""
    return module(kernel("dot", ["x", "w", "out"], body, lds=2048))


def run_dot(hsaco, steps):
    x, w = np.random.default_rng(0).integers(-99, 99, (2, BYTES // 1024, 64, 4), np.int32)
    out = buffer()
    rocq.emulator.launch(hsaco, "dot", 1, 64, [x, w, out, np.int32(steps)])
    return x[:steps, :, 0], w[:steps, :, 0], out[:256:4]


def test_tokens_pass_through_a_loop_and_a_guarded_step():
    hsaco = assemble(dot(None), "gfx950")
    for steps in (0, 1, 2, 5):
        x, w, out = run_dot(hsaco, steps)
        np.testing.assert_array_equal(out, (x * w).sum(0))


def test_a_rewrite_that_leaves_a_load_dead_makes_no_race():
    x, _, out = run_dot(assemble(dot("%c3"), "gfx950"), 5)
    np.testing.assert_array_equal(out, 3 * x.sum(0))

    # To count the next copy and the dead load by hand would be one.
    text = rocq.emit(dot("%c3"), "gpu", "gfx950")
    stale = text.replace("memory_counter_wait load(1)", "memory_counter_wait load(2)")
    with pytest.raises(rocq.emulator.Finding, match="missing wait"):
        run_dot(assemble(stale, "gfx950"), 5)


# Atomics and fences.

UPDATES = {
    "add": np.add,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "smin": np.minimum,
    "smax": np.maximum,
    "umin": np.minimum,
    "umax": np.maximum,
}
KINDS = [*((kind, type) for kind in UPDATES for type in ("i32", "i64")), ("fadd", "f32")]


def update(kind, type):
    body = f"""%size_of = arith.constant {int(type[1:]) // 8} : i32
        %own = arith.muli %thread, %size_of : i32
        %row = arith.muli %block, %c1024 : i32
        %x = rocq_tile.load %values[%own + %row] : {type}
        rocq_tile.atomic_rmw {kind} %x, %totals[%own] relaxed device : {type}"""
    return kernel(f"{kind}_{type}", ["values", "totals"], body)


def last_sums(name, ordering, scope, before="", after=""):
    """Each workgroup stores a row, and the last to take its ticket adds them all up."""
    body = f"""%own = arith.muli %thread, %c4 : i32
        %row = arith.muli %block, %c1024 : i32
        %x = arith.muli %block, %thread : i32
        rocq_tile.store %x, %rows[%own + %row] : i32
        {before}
        %ticket = rocq_tile.atomic_rmw add %c1, %tickets[%own] {ordering} {scope} : i32
        {after}
        %taken = arith.addi %ticket, %c1 : i32
        %is_last = arith.cmpi eq, %taken, %n : i32
        scf.if %is_last {{
          %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %c0) -> i32 : i32 {{
            %other = arith.muli %i, %c1024 : i32
            %y = rocq_tile.load %rows[%own + %other] : i32
            %more = arith.addi %sum, %y : i32
            scf.yield %more : i32
          }}
          rocq_tile.store %total, %out[%own] : i32
        }}"""
    return kernel(name, ["rows", "tickets", "out"], body)


CLAIM = """%own = arith.muli %thread, %c4 : i32
    %row = arith.muli %block, %c1024 : i32
    %name = arith.addi %block, %c1 : i32
    %owner = rocq_tile.{} relaxed device : i32
    rocq_tile.store %owner, %seen[%own + %row] : i32"""


@functools.cache
def atomics(chip):
    fences = "rocq_tile.fence release device", "rocq_tile.fence acquire device"
    claims = {
        "cas": "atomic_cas %c0 to %name, %owners[%own]",
        "swap": "atomic_rmw swap %name, %owners[%own]",
    }
    kernels = [
        *(update(*each) for each in KINDS),
        *(kernel(name, ["owners", "seen"], CLAIM.format(op)) for name, op in claims.items()),
        *(last_sums(scope, "acq_rel", scope) for scope in ("workgroup", "device", "system")),
        *(last_sums(order, order, "device") for order in ("relaxed", "acquire", "release")),
        last_sums("fences", "relaxed", "device", *fences),
    ]
    return assemble(module(*kernels), chip)


@pytest.mark.parametrize("chip", CHIPS)
def test_every_kind_of_update(chip):
    for kind, type in KINDS:
        dtype = np.dtype(f"{'u' if kind[0] == 'u' else type[0]}{int(type[1:]) // 8}")
        most = 1000 if kind == "fadd" else 2 ** (8 * dtype.itemsize - 1)
        numbers = np.random.default_rng(0).integers(-most, most, (4, 1024 // dtype.itemsize))
        numbers = numbers.astype(dtype)
        totals = buffer(numbers[3], dtype)
        arguments = [buffer(numbers, dtype), totals, np.int32(0)]
        rocq.emulator.launch(atomics(chip), f"{kind}_{type}", 3, 64, arguments)
        expected = UPDATES.get(kind, np.add).reduce(numbers, dtype=dtype)
        np.testing.assert_array_equal(totals[:64], expected[:64], f"{kind} {type}")


@pytest.mark.parametrize("chip", CHIPS)
def test_one_workgroup_wins_a_swap(chip):
    def claim(name):
        owners, seen = buffer(), buffer()
        rocq.emulator.launch(atomics(chip), name, 4, 64, [owners, seen, np.int32(0)])
        return owners[:64], seen.reshape(-1, 256)[:4, :64]

    owners, seen = claim("cas")
    np.testing.assert_array_equal(seen, np.where(np.arange(1, 5)[:, None] == owners, 0, owners))
    assert owners.all()
    assert (np.sort(np.vstack(claim("swap")), 0) == np.arange(5)[:, None]).all()


def run_last_sums(chip, name):
    out = buffer()
    rocq.emulator.launch(atomics(chip), name, 6, 64, [buffer(), buffer(), out, np.int32(6)])
    return out[:64]


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("name", ["device", "system", "fences"])
def test_a_release_and_an_acquire_order_workgroups(chip, name):
    np.testing.assert_array_equal(run_last_sums(chip, name), 15 * np.arange(64))


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("name", ["relaxed", "acquire", "release", "workgroup"])
def test_anything_weaker_is_a_race(chip, name):
    with pytest.raises(rocq.emulator.Finding, match=r"race|scope"):
        run_last_sums(chip, name)
