"""Kernels from clang, against NumPy. Whatever instructions it selects must give these numbers."""

import ml_dtypes
import numpy as np
import pytest
from emulator.kernels import CHIPS, GFX11, compile_hip, lanes

from rocq.emulator import launch

pytestmark = pytest.mark.parametrize("chip", CHIPS + GFX11)

INTEGERS = {f"{s}{n}": np.dtype(f"{s}{n // 8}") for s in "iu" for n in (8, 16, 32, 64)}
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
COUNT = 512


def samples(dtype, seed):
    """Random bits, small numbers, and the corners of the type."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    values = rng.integers(0, 256, COUNT * dtype.itemsize, np.uint8).view(dtype)
    values[: COUNT // 2] = (rng.standard_normal(COUNT // 2) * 9).astype(
        np.int64 if dtype.kind in "iu" else np.float64
    )
    if dtype.kind in "iu":
        corners = [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max]
    else:
        info = ml_dtypes.finfo(dtype)
        corners = [0, -0.0, 1, np.inf, -np.inf, np.nan, info.max, info.tiny, info.tiny / 4]
        values[np.isnan(values)] = np.nan
    values[:96] = rng.choice(np.array(corners, dtype), 96)
    return values


def check_expressions(chip, name, dtype, cases, forms):
    """Evaluates each expression of a, b and c for each lane, in pairs, and in scalar registers."""
    body = "".join(f"y[{n} * step + i] = T({text});" for n, text in enumerate(cases))
    source = f"""
      template <typename T> DEVICE void evaluate(const T *x, T *y, int i, int step) {{
        T a = x[i], b = x[step + i], c = x[2 * step + i]; using E = {name};
        constexpr int bits = 8 * sizeof(E); {body}
      }}
      using E = {name};
      KERNEL each(const E *x, E *y) {{ evaluate(x, y, INDEX, {COUNT}); }}
      KERNEL uniform(const E *__restrict x, E *__restrict y) {{ evaluate(x, y, GROUP, {COUNT}); }}
    """
    if "pairs" in forms:
        source += f"""
          KERNEL pairs(vec<E, 2> *x, vec<E, 2> *y) {{ evaluate(x, y, INDEX, {COUNT // 2}); }}"""
    hsaco = compile_hip(source, chip, "-fwrapv", "-ffp-contract=off")
    x = np.stack([samples(dtype, seed) for seed in range(3)])
    shapes = {"each": (COUNT // 64, 64), "pairs": (COUNT // 128, 64), "uniform": (COUNT, 1)}
    for form in forms:
        y = np.zeros((len(cases), COUNT), dtype)
        launch(hsaco, form, *shapes[form], [x, y])
        for (text, reference), result in zip(cases.items(), y, strict=True):
            expected = np.asarray(reference(*x)).astype(dtype)
            if name in FLOATS:
                result, expected = result.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_array_equal(result, expected, f"{text} in form {form}")


def wide(operation):
    """Computes with Python's integers, then wraps."""

    def apply(*arrays):
        exact = [operation(*map(int, values)) for values in zip(*arrays, strict=True)]
        return np.array([value % 2**64 for value in exact], np.uint64)

    return apply


def truncating_division(a, b):
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


@pytest.mark.parametrize("name", INTEGERS)
def test_integer_arithmetic(chip, name):
    info = np.iinfo(INTEGERS[name])
    bits, top = info.bits, info.bits - 1
    low, high = "__builtin_elementwise_min", "__builtin_elementwise_max"

    def clip(value):
        return min(max(value, info.min), info.max)

    cases = {
        "a + b - c": lambda a, b, c: a + b - c,
        "a * b + c": lambda a, b, c: a * b + c,
        "(a & b) | ~c": lambda a, b, c: (a & b) | ~c,
        "(a ^ b) + c": lambda a, b, c: (a ^ b) + c,
        "(a & b) | (~a & c)": lambda a, b, c: (a & b) | (~a & c),
        "a << (b & E(bits - 1))": lambda a, b, c: a << (b & top),
        "a >> (b & E(bits - 1))": lambda a, b, c: a >> (b & top),
        "(a << 3) + b": lambda a, b, c: (a << 3) + b,
        "(a >> 3) & E(15)": lambda a, b, c: (a >> 3) & 15,
        "a < b ? c : a": lambda a, b, c: c if a < b else a,
        "a >= E(5) ? b : c": lambda a, b, c: b if a >= 5 else c,
        f"{low}({low}(a, b), c)": min,
        f"{high}({low}(a, b), c)": lambda a, b, c: max(min(a, b), c),
        f"{low}({high}(a, T(3)), T(99))": lambda a, b, c: min(max(a, 3), 99),
        "__builtin_elementwise_add_sat(a, b)": lambda a, b, c: clip(a + b),
        "__builtin_elementwise_sub_sat(a, b)": lambda a, b, c: clip(a - b),
        "__builtin_elementwise_popcount(a)": lambda a, b, c: (a % 2**bits).bit_count(),
        "__builtin_elementwise_bitreverse(a)": lambda a, b, c: int(
            f"{a % 2**bits:0{bits}b}"[::-1], 2
        ),
        "a / E(7)": lambda a, b, c: truncating_division(a, 7),
        "a / ((b & E(-4)) | E(2))": lambda a, b, c: truncating_division(a, (b & -4) | 2),
    }
    cases = {text: wide(operation) for text, operation in cases.items()}
    check_expressions(chip, name, INTEGERS[name], cases, ["each", "pairs", "uniform"])


def fused(a, b, c):
    """The 64 bits of a long double hold enough to round to 24."""
    exact = a.astype(np.longdouble) * b.astype(np.longdouble) + c.astype(np.longdouble)
    return exact.astype(np.float64 if a.dtype == np.float16 else a.dtype)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FLOATS)
def test_float_arithmetic(chip, name):
    prefix = "__builtin_elementwise_"
    cases = {
        "a + b": lambda a, b, c: a + b,
        "-a - c": lambda a, b, c: -a - c,
        "a * b": lambda a, b, c: a * b,
        "a * E(0.5)": lambda a, b, c: a * a.dtype.type(0.5),
        "a + E(100)": lambda a, b, c: a + a.dtype.type(100),
        "a / b": lambda a, b, c: a / b,
        f"{prefix}abs(a) * -b": lambda a, b, c: abs(a) * -b,
        f"{prefix}sqrt(a)": lambda a, b, c: np.sqrt(a),
        f"{prefix}floor(a)": lambda a, b, c: np.floor(a),
        f"{prefix}ceil(a)": lambda a, b, c: np.ceil(a),
        f"{prefix}trunc(a)": lambda a, b, c: np.trunc(a),
        f"{prefix}roundeven(a)": lambda a, b, c: np.rint(a),
        f"{prefix}copysign(a, b)": lambda a, b, c: np.copysign(a, b),
        f"{prefix}max({prefix}max(a, b), c)": lambda a, b, c: np.fmax(np.fmax(a, b), c),
        f"{prefix}max({prefix}min(a, b), c)": lambda a, b, c: np.fmax(np.fmin(a, b), c),
        f"{prefix}min({prefix}max(a * b, T(0)), T(1))": lambda a, b, c: np.fmin(
            np.fmax(a * b, 0), 1
        ),
        f"{prefix}maximum({prefix}minimum(a, b), c)": lambda a, b, c: np.maximum(
            np.minimum(a, b), c
        ),
        "a < b ? a : c": lambda a, b, c: np.where(a < b, a, c),
        "a != b ? b : -c": lambda a, b, c: np.where(a != b, b, -c),
    }
    if name in ("f16", "f32"):
        cases[f"{prefix}fma(a, b, c)"] = fused
    forms = ["each", "uniform"] + ["pairs"] * (name != "bf16")
    check_expressions(chip, name, FLOATS[name], cases, forms)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_conversions(chip):
    types = {**FLOATS, **INTEGERS}
    pairs = [(a, b) for a in types for b in types if a != b and (a in FLOATS or b in FLOATS)]
    # NumPy reaches bf16 through f32, so it rounds twice.
    pairs = [(a, b) for a, b in pairs if b != "bf16" or a in ("f32", "i16", "u8")]
    pairs.remove(("bf16", "f16"))
    source = "".join(
        f"KERNEL {a}_{b}({a} *x, {b} *y) {{ y[INDEX] = {b}(x[INDEX]); }}" for a, b in pairs
    )
    for a, b in pairs:
        x, y = samples(types[a], 0), np.zeros(COUNT, types[b])
        if b in INTEGERS:
            exact = x.astype(np.float64)
            x[~((exact > np.iinfo(y.dtype).min) & (exact < np.iinfo(y.dtype).max))] = 0
        launch(compile_hip(source, chip), f"{a}_{b}", COUNT // 64, 64, [x, y])
        expected = (x.astype(np.float32) if a == "bf16" else x).astype(y.dtype)
        np.testing.assert_array_equal(y.astype(np.float64), expected.astype(np.float64), (a, b))


PROGRAMS = """
KERNEL transcendentals(f32 *x, f32 *y) {
  f32 a = x[THREAD];
  f32 results[] = {__builtin_expf(a), __builtin_exp2f(a), __builtin_logf(a), __builtin_log2f(a),
                   __builtin_amdgcn_rsqf(a), __builtin_amdgcn_sinf(a), __builtin_amdgcn_cosf(a),
                   __builtin_ldexpf(a, THREAD - 9)};
  for (int i = 0; i < 8; ++i) y[64 * i + THREAD] = results[i];
}
KERNEL collatz(u32 *x) {
  u32 n = x[INDEX], steps = 0;
  for (; n != 1; ++steps) n = n % 2 ? 3 * n + 1 : n / 2;
  x[INDEX] = steps;
}
DEVICE __attribute__((noinline)) int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}
KERNEL recursion(int *x) { x[THREAD] = fibonacci(x[THREAD]); }
KERNEL private_array(int *x, int n) {
  int counts[100] = {};
  for (int i = 0; i < n; ++i) counts[x[i] * (THREAD + 1) % 100] += i;
  x[n + THREAD] = counts[THREAD];
}
KERNEL indexed_registers(vec<int, 16> *x, int *y, int from, int to) {
  vec<int, 16> v = x[THREAD];
  v[to] = 77;
  y[THREAD] = v[from] + v[to];
}
DEVICE __attribute__((noinline)) void bump(int *p, int n) { *p += n; }
KERNEL flat(int *x) {
  SHARED int lds[64];
  int own = 1;
  lds[THREAD] = 2;
  bump(THREAD % 3 == 0 ? &own : THREAD % 3 == 1 ? &lds[THREAD] : &x[THREAD], 10);
  x[THREAD] += 100 * own + 10000 * lds[THREAD];
}
KERNEL histogram(u8 *x, u32 *counts, f32 *sum, i64 *least, u32 *ticket) {
  SHARED u32 bins[256];
  bins[THREAD] = 0;
  barrier();
  __hip_atomic_fetch_add(&bins[x[INDEX]], 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
  barrier();
  __atomic_fetch_add(&counts[THREAD], bins[THREAD], __ATOMIC_RELAXED);
  __atomic_fetch_add(sum, f32(x[INDEX]), __ATOMIC_RELAXED);
  __atomic_fetch_min(least, i64(x[INDEX]) - INDEX, __ATOMIC_RELAXED);
  u32 old = *ticket;
  while (THREAD < 3 && !__atomic_compare_exchange_n(ticket, &old, old + 2, false, 0, 0)) {}
}
extern SHARED u16 dynamic[];
KERNEL reverse(u16 *x) {
  SHARED u16 fixed[3];
  int size = __builtin_amdgcn_workgroup_size_x();
  if (THREAD < 3) fixed[THREAD] = THREAD;
  dynamic[THREAD] = x[INDEX];
  barrier();
  x[INDEX] = dynamic[size - 1 - THREAD] + fixed[THREAD % 3];
}
#define AXES(f) __builtin_amdgcn_##f##_x(), __builtin_amdgcn_##f##_y(), __builtin_amdgcn_##f##_z()
KERNEL coordinates(u32 *y) {
  u32 v[] = {AXES(workitem_id), AXES(workgroup_id), AXES(workgroup_size), AXES(grid_size)};
  u32 at = 0;
  for (int i = 2; i >= 0; --i) at = at * v[9 + i] + v[3 + i] * v[6 + i] + v[i];
  for (int i = 0; i < 6; ++i) y[6 * at + i] = v[i];
}
DEVICE const int primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
KERNEL scalars(i8 a, f64 b, i16 c, f64 *y, f16 d, i64 e) {
  y[THREAD] = a + b + c + f64(d) + e + primes[THREAD % 8];
}
KERNEL scan(u32 *x, u32 *total, u32 *before) {
  before[THREAD] = __atomic_fetch_add(total, x[THREAD], __ATOMIC_RELAXED);
}
KERNEL grid_barrier(u32 *arrived, u32 *x, u32 groups) {
  x[GROUP] = GROUP;
  __atomic_fetch_add(arrived, 1, __ATOMIC_RELEASE);
  while (__atomic_load_n(arrived, __ATOMIC_ACQUIRE) < groups) {}
  x[groups + GROUP] = x[groups - 1 - GROUP];
}
"""


def test_transcendentals(chip):
    x, y = np.linspace(0.01, 9, 64, dtype=np.float32), np.zeros((8, 64), np.float32)
    launch(compile_hip(PROGRAMS, chip), "transcendentals", 1, 64, [x, y])
    a = x.astype(np.float64)
    turns = 2 * np.pi * a
    expected = [np.exp(a), 2**a, np.log(a), np.log2(a), a**-0.5, np.sin(turns), np.cos(turns)]
    np.testing.assert_allclose(y, [*expected, np.ldexp(a, np.arange(64) - 9)], 3e-7, 1e-12)


@pytest.mark.parametrize("flags", [(), ("-O0",), ("-mwavefrontsize64",)], ids=str)
def test_divergent_loop_in_a_partial_wave(chip, flags):
    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    x = np.arange(1, 201, dtype=np.uint32)
    launch(compile_hip(PROGRAMS, chip, *flags), "collatz", 2, 100, [x])
    assert list(x) == [steps(n) for n in range(1, 201)]


def test_recursion(chip):
    x = np.arange(10, dtype=np.int32)
    launch(compile_hip(PROGRAMS, chip), "recursion", 1, 10, [x])
    assert list(x) == [0, 1, 1, 2, 3, 5, 8, 13, 21, 34]


def test_scratch_memory(chip):
    keys = np.random.default_rng(0).integers(0, 100, 300, np.int32)
    x = np.concatenate([keys, np.zeros(64, np.int32)])
    counters = launch(compile_hip(PROGRAMS, chip), "private_array", 1, 64, [x, np.int32(300)])
    assert list(x[300:]) == [np.flatnonzero(keys * (t + 1) % 100 == t).sum() for t in range(64)]
    assert any(name.startswith("scratch_") for name in counters.opcodes)


def test_indexed_registers(chip):
    x, y = np.arange(64 * 16, dtype=np.int32).reshape(64, 16), np.zeros(64, np.int32)
    launch(compile_hip(PROGRAMS, chip), "indexed_registers", 1, 64, [x, y, *np.int32([13, 5])])
    np.testing.assert_array_equal(y, x[:, 13] + 77)


def test_flat_addresses_reach_all_three_memories(chip):
    x = np.zeros(63, np.int32)
    launch(compile_hip(PROGRAMS, chip), "flat", 1, 63, [x])
    assert list(x) == [21100, 120100, 20110] * 21


def test_atomics(chip):
    x = np.random.default_rng(0).integers(0, 256, 1024, np.uint8)
    counts, total = np.zeros(256, np.uint32), np.zeros(1, np.float32)
    least, ticket = np.zeros(1, np.int64), np.zeros(1, np.uint32)
    launch(compile_hip(PROGRAMS, chip), "histogram", 4, 256, [x, counts, total, least, ticket])
    np.testing.assert_array_equal(counts, np.bincount(x, minlength=256))
    assert (total[0], least[0], ticket[0]) == (x.sum(), (x - np.arange(1024)).min(), 24)


def test_static_and_dynamic_lds(chip):
    x = np.arange(400, dtype=np.uint16).reshape(2, 200)
    expected = x[:, ::-1] + np.arange(200) % 3
    launch(compile_hip(PROGRAMS, chip), "reverse", 2, 200, [x], lds_bytes=400)
    np.testing.assert_array_equal(x, expected)


def test_three_axes_and_hidden_arguments(chip):
    y = np.zeros((4 * 7, 3 * 2, 2 * 5, 6), np.uint32)
    launch(compile_hip(PROGRAMS, chip), "coordinates", (2, 3, 4), (5, 2, 7), [y])
    at = np.stack(np.indices(y.shape[:3])[::-1], axis=-1)
    np.testing.assert_array_equal(y, np.concatenate([at % (5, 2, 7), at // (5, 2, 7)], axis=-1))


@pytest.mark.parametrize("preloaded", [0, 6])
def test_scalar_arguments_and_constant_data(chip, preloaded):
    flags = ["-mllvm", f"-amdgpu-kernarg-preload-count={preloaded}"] * bool(preloaded)
    y = np.zeros(8)
    args = [np.int8(-3), np.float64(0.25), np.int16(-700), y, np.float16(1.5), np.int64(2**40)]
    launch(compile_hip(PROGRAMS, chip, *flags), "scalars", 1, 8, args)
    np.testing.assert_array_equal(y, 2**40 - 701.25 + np.array([2, 3, 5, 7, 11, 13, 17, 19]))


def test_scan_across_lanes(chip):
    """LLVM turns this atomic into a prefix sum by DPP."""
    count = lanes(chip) - 3
    x, total = np.arange(count, dtype=np.uint32) ** 2, np.zeros(1, np.uint32)
    before = np.zeros_like(x)
    hsaco = compile_hip(PROGRAMS, chip, "-mllvm", "-amdgpu-atomic-optimizer-strategy=DPP")
    counters = launch(hsaco, "scan", 1, count, [x, total, before])
    np.testing.assert_array_equal(before, np.cumsum(x) - x)
    assert counters.regions["argument 1"].written.bytes == 4


def test_workgroups_may_wait_for_each_other(chip):
    arrived, x = np.zeros(1, np.uint32), np.zeros((2, 40), np.uint32)
    launch(compile_hip(PROGRAMS, chip), "grid_barrier", 40, 1, [arrived, x, np.uint32(40)])
    np.testing.assert_array_equal(x[1], np.arange(40)[::-1])
