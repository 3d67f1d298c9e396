"""seed_codeobject.py FOLDER: writes the code objects that rocq-fuzz-codeobject starts from."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))

import environment  # noqa: F401 (puts LLVM's programs in reach)
import opcode_kernels
from emulator.kernels import CHIPS, compile_hip

import rocq

PROGRAMS = [
    """
func.func @linear(%x: tensor<?x128xbf16>, %w: !rocq.tensor<16x128, mxfp4> {rocq.weight})
    -> tensor<?x16xbf16> {
  %y = rocq.matmul %x, %w {tiling = #rocq.tiling<block = [16, 16, 128], waves = [1, 1], stages = 2>}
      : tensor<?x128xbf16>, !rocq.tensor<16x128, mxfp4> -> tensor<?x16xbf16>
  return %y : tensor<?x16xbf16>
}""",
    """
func.func @quantize(%x: tensor<?x64xf16>) -> !rocq.tensor<?x64, fp8> {
  %q = rocq.quantize %x : tensor<?x64xf16> -> !rocq.tensor<?x64, fp8>
  return %q : !rocq.tensor<?x64, fp8>
}""",
]

KERNELS = [
    # Relocations, variables, calls, a stack and flat addresses.
    """
DEVICE int total, *where = &total;
DEVICE __attribute__((noinline)) int walk(int *p, int n) { return n ? walk(p, n - 1) ^ *p : 1; }
KERNEL k(int *y, int n) {
  SHARED int lds[128];
  int own = lds[THREAD] = n;
  y[THREAD] = walk(where, n) + walk(&own, n) + walk(lds + THREAD, n);
}""",
    # Races in LDS.
    """
KERNEL k(int *y, int n) {
  SHARED int lds[128];
  for (int i = 0; i < n; ++i) {
    lds[THREAD] = y[i];
    barrier();
    y[INDEX] += lds[THREAD ^ 64];
    if (i == 0) barrier();
  }
}""",
    # Release, acquire, polling and the clock.
    """
KERNEL k(u32 *lock, u32 *y) {
  if (THREAD) return;
  u64 start = __builtin_readsteadycounter();
  while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE))
    if (__builtin_readsteadycounter() - start > 1000000) return;
  y[THREAD + GROUP] += 1;
  __atomic_store_n(lock, 0, __ATOMIC_RELEASE);
}""",
    # A deadlock.
    "KERNEL k(u32 *flag) { while (!__atomic_load_n(flag, __ATOMIC_ACQUIRE)) {} }",
]


def with_choices(hsaco, choices):
    """Sets the byte by which FuzzCodeObject.cpp chooses how to launch."""
    return hsaco[:9] + bytes([choices]) + hsaco[10:]


def seeds(chip):
    yield from (rocq.compile(source, chip).hsaco for source in PROGRAMS)
    for source in KERNELS:
        yield from (with_choices(compile_hip(source, chip), choices) for choices in range(16))
    yield from opcode_kernels.kernels(chip)


folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for chip in CHIPS:
    for index, hsaco in enumerate(seeds(chip)):
        (folder / f"{chip}-{index}").write_bytes(hsaco)
