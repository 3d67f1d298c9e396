"""A small kernel for each opcode that the emulator runs, in each of its encodings."""

import contextlib

import numpy as np
from emulator.kernels import CDNA, assemble, barrier, wait_for_lds, wait_for_loads

from rocq.emulator import Finding, launch

NOP = (0xBF800000).to_bytes(4, "little")
V0, SDWA, DPP, DPP8 = 0x100, 0xF9, 0xFA, 0xE9
ONE_SOURCE, TWO_SOURCES, THREE_SOURCES = V0, V0 | V0 << 9, V0 | V0 << 9 | V0 << 18
ROW_MIRROR = 0xFF014000

# The lowest bit of the opcode, its width, and the words around it. Their operands are the
# registers that `PROLOGUE` sets.
SCALAR = [(23, 7, [0x80080000]), (8, 8, [0xBE880000]), (16, 7, [0xBF000000]), (16, 7, [0xBF800000])]
SHORT_VECTOR = [(25, 6, 0), (9, 8, 0x7E000000), (17, 8, 0x7C000000)]
VECTOR = [(low, bits, [word | V0]) for low, bits, word in SHORT_VECTOR]
VECTOR += [(low, bits, [word | DPP, ROW_MIRROR]) for low, bits, word in SHORT_VECTOR]
SOURCES = [TWO_SOURCES, THREE_SOURCES, ONE_SOURCE]
CDNA_ENCODINGS = [
    *SCALAR,
    *VECTOR,
    (25, 6, [SDWA, 0x01051100]),
    (9, 8, [0x7E000000 | SDWA, 0x00011500]),
    *[(16, 10, [0xD0000000, sources]) for sources in SOURCES],
    (16, 7, [0xD3804000, TWO_SOURCES]),
    (0, 0, [0xD3AC0000, TWO_SOURCES, 0xD3AD0800, THREE_SOURCES]),
    (0, 0, [0xD3AC0800, TWO_SOURCES, 0xD3AE0C00, THREE_SOURCES]),
    (18, 8, [0xC0020200, 0]),
    (17, 8, [0xD8000000, 0]),
    (18, 7, [0xE0001000, 0x80000000]),
    (18, 7, [0xE0011000, 0x80000000]),
    (18, 7, [0xDC000000, 2]),
    (18, 7, [0xDC004000, 0x80000]),
    (18, 7, [0xDC018000, 0]),
]
RDNA_ENCODINGS = [
    *SCALAR,
    *VECTOR,
    (25, 6, [DPP8, 0x05397700]),
    *[(16, 10, [0xD4000000, sources]) for sources in SOURCES],
    *[(16, 7, [0xCC004000, sources | 3 << 27]) for sources in SOURCES[:2]],
    (17, 5, [0xC8000000 | V0, V0 | 1 | 1 << 9]),
    (13, 6, [0xF4000200, 0xF8000000]),
    (18, 8, [0xD8000000, 0]),
    (14, 8, [0xC400007C, 0x40800000, 0]),
    (14, 8, [0xEC00007C, 0, 2]),
    (14, 8, [0xED000008, 0, 0]),
    (14, 8, [0xEE000000, 0x1C0000, 0]),
]

# s[0:3] is a buffer and s[0:1] a pointer; v0 is an offset, v[2:3] an address, v4 undefined.
# The instruction comes first in the file, where the fuzzer mutates most.
PROLOGUE = """
  s_branch set_up
under_test:
  .fill 10, 4, 0xBF800000
  {wait_for_loads}; {wait_for_lds}; s_nop 15
  global_store_dwordx4 v9, v[0:3], s[6:7]
  s_endpgm
set_up:
  s_mov_b64 s[0:1], s[4:5]; s_mov_b32 s2, 4096; s_mov_b32 s3, {flags}
  s_mov_b32 s8, 0; s_mov_b32 m0, 0
  v_and_b32 v0, 127, v0; v_lshlrev_b32 v0, 4, v0; v_mov_b32 v9, v0
  v_mov_b32 v2, v0; v_mov_b32 v3, s5
  ds_write_b128 v0, v[0:3]; ds_read_b32 v4, v0 offset:2048; {wait_for_lds}; {barrier}
  s_branch under_test
"""


def kernels(chip):
    body = PROLOGUE.format(
        wait_for_loads=wait_for_loads(chip),
        wait_for_lds=wait_for_lds(chip),
        barrier=barrier(chip),
        flags=0x27000 if chip in CDNA else 0x31027000,
    )
    template, found = assemble(body, chip, lds=4096, scratch=64), {}
    for low, bits, (first, *rest) in CDNA_ENCODINGS if chip in CDNA else RDNA_ENCODINGS:
        for word in range(first, first + (1 << low + bits), 1 << low):
            if word in found:
                continue
            code = np.array([word, *rest], "<u4")
            hsaco = template.replace(NOP * len(code), code.tobytes(), 1)
            with contextlib.suppress(Finding):
                buffers = list(np.zeros((2, 4096), np.uint8))
                launch(hsaco, "test", 1, 64, buffers, checks=False, step_limit=200)
                found[word] = hsaco
    return found.values()
