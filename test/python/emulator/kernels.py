"""Builds small code objects with clang and LLVM's assembler."""

import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from rocq.emulator import launch

CHIPS = ["gfx942", "gfx950", "gfx1201"]
CDNA = CHIPS[:2]
# One of RDNA3 and one of RDNA 3.5. The others differ from these only in size.
GFX11 = ["gfx1100", "gfx1151"]


def lanes(chip):
    return 64 if chip in CDNA else 32


def is_gfx11(chip):
    return chip.startswith("gfx11")


def is_gfx12(chip):
    return chip.startswith("gfx12")


def _tool(*command, source):
    with tempfile.TemporaryDirectory() as folder:
        given, output = Path(folder, "source"), Path(folder, "output")
        given.write_bytes(source)
        done = subprocess.run([*command, given, "-o", output], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return output.read_bytes()


PRELUDE = """
#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))
#define SHARED __attribute__((shared))
#define THREAD int(__builtin_amdgcn_workitem_id_x())
#define GROUP int(__builtin_amdgcn_workgroup_id_x())
#define INDEX (GROUP * int(__builtin_amdgcn_workgroup_size_x()) + THREAD)
using u8 = unsigned char; using u16 = unsigned short; using u32 = unsigned;
using u64 = unsigned long; using i8 = signed char; using i16 = short; using i32 = int;
using i64 = long; using f16 = _Float16; using bf16 = __bf16; using f32 = float; using f64 = double;
template <typename T, int N> using vec = T __attribute__((ext_vector_type(N)));
// LLVM 22 may drop the wait after the write-back of a release.
#ifdef __GFX9__
#define RELEASE(scope) \\
  ({ __builtin_amdgcn_fence(__ATOMIC_RELEASE, scope); asm volatile("s_waitcnt vmcnt(0)"); })
#else
#define RELEASE(scope) __builtin_amdgcn_fence(__ATOMIC_RELEASE, scope)
#endif
DEVICE inline void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
"""


@functools.cache
def compile_hip(source, chip, *flags):
    """HIP, without its headers and libraries."""
    if is_gfx11(chip):
        # LLVM 22 makes pairs that gfx11 gets wrong, as test_gfx11_faults.py shows.
        flags = ("-mllvm", "-amdgpu-enable-vopd=0", *flags)
    return _tool(
        *f"clang -x hip -c -O2 --offload-arch={chip} --offload-device-only -std=c++20".split(),
        *["-nogpulib", "-nogpuinc", "--no-gpu-bundle-output", *flags],
        source=(PRELUDE + source).encode(),
    )


WRAPPER = """
.text
.globl test
.p2align 8
.type test,@function
test:
  s_load_dwordx4 s[4:7], s[0:1], 0
  {wait}
{body}
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel test
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_group_segment_fixed_size {lds}
  .amdhsa_private_segment_fixed_size {scratch}
  .amdhsa_next_free_vgpr {vgprs}
  .amdhsa_next_free_sgpr 32
  .amdhsa_float_denorm_mode_32 3
  {directive}
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: test, .symbol: test.kd, .kernarg_segment_size: 16, .kernarg_segment_align: 8,
     .group_segment_fixed_size: {lds}, .private_segment_fixed_size: {scratch}, .sgpr_count: 32,
     .vgpr_count: {vgprs}, .wavefront_size: {lanes}, .max_flat_workgroup_size: 1024,
     .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer}},
             {{.offset: 8, .size: 8, .value_kind: global_buffer}}]}}
.end_amdgpu_metadata
"""


@functools.cache
def assemble(body, chip, lds=0, scratch=0):
    """The kernel "test". Its two pointers are in s[4:5] and s[6:7], and the thread is in v0."""
    is_cdna = chip in CDNA
    source = WRAPPER.format(
        body=body.replace(";", "\n"),
        lds=lds,
        scratch=scratch,
        vgprs=128,
        lanes=lanes(chip),
        wait="s_wait_kmcnt 0" if is_gfx12(chip) else "s_waitcnt lgkmcnt(0)",
        directive=".amdhsa_accum_offset 96" if is_cdna else ".amdhsa_wavefront_size32 1",
    )
    features = [] if is_cdna else ["-mattr=+real-true16"]
    command = f"llvm-mc -triple=amdgcn-amd-amdhsa -mcpu={chip} -filetype=obj".split()
    return _tool("ld.lld", "-shared", source=_tool(*command, *features, source=source.encode()))


def run_on_registers(body, chip, inputs, outputs=1, lds=0, **options):
    """Runs one wave with the rows of `inputs` in v10 onwards, and returns the rows from v60 on."""
    width = lanes(chip)
    rows = np.array([np.broadcast_to(row, width) for row in inputs], np.uint32).reshape(-1, width)
    results = np.zeros((outputs, width), np.uint32)
    lines = ["v_lshlrev_b32 v1, 2, v0"]
    for row in range(len(rows)):
        lines += [f"{add(chip)} v2, {4 * width * row}, v1"]
        lines += [f"global_load_dword v{10 + row}, v2, s[4:5]"]
    lines += [wait_for_loads(chip), body, "s_nop 15", "s_nop 15"]
    for row in range(outputs):
        lines += [f"{add(chip)} v2, {4 * width * row}, v1"]
        lines += [f"global_store_dword v2, v{60 + row}, s[6:7]"]
    launch(assemble("\n".join(lines), chip, lds), "test", 1, width, [rows, results], **options)
    return results


def add(chip):
    return "v_add_u32" if chip in CDNA else "v_add_nc_u32"


def wait_for_loads(chip, left=0):
    return f"s_wait_loadcnt {left}" if is_gfx12(chip) else f"s_waitcnt vmcnt({left})"


def wait_for_lds(chip, left=0):
    return f"s_wait_dscnt {left}" if is_gfx12(chip) else f"s_waitcnt lgkmcnt({left})"


def barrier(chip):
    return "s_barrier_signal -1; s_barrier_wait -1" if is_gfx12(chip) else "s_barrier"


def pack(values, width):
    """The registers that hold each lane's row of `values` as a string of `width`-bit fields."""
    codes = np.ascontiguousarray(values).view(f"u{values.itemsize}").astype(np.uint64)
    bits = (codes[..., None] >> np.arange(width, dtype=np.uint64) & 1).reshape(len(codes), -1)
    bits = np.pad(bits, [(0, 0), (0, -bits.shape[1] % 32)]).astype(np.uint8)
    return np.packbits(bits, axis=1, bitorder="little").view(np.uint32).T
