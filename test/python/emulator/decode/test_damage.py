"""Code objects that are damaged, or past a limit. test/Fuzz looks for more."""

import struct

import numpy as np
import pytest
from emulator.kernels import CHIPS, GFX11, assemble, compile_hip

from rocq.emulator import EmulatorError, Finding, LaunchError, launch

GATHER = "KERNEL test(const int *x, int *y) { y[INDEX] = x[THREAD * 3]; }"
NOP = 0xBF800000
# A computed jump makes the emulator decode all of the code.
JUMP_TO_END = "s_getpc_b64 s[8:9]; s_add_u32 s8, s8, 8; s_setpc_b64 s[8:9]; s_endpgm"


def run(hsaco):
    return launch(bytes(hsaco), "test", 1, 64, list(np.zeros((2, 256), np.int32)), step_limit=1000)


def test_truncated_files():
    hsaco = compile_hip(GATHER, "gfx942")
    for size in range(64, len(hsaco), 97):
        with pytest.raises(LaunchError, match="truncated"):
            run(hsaco[:size])


@pytest.mark.parametrize("chip", CHIPS)
def test_damaged_files_run_or_raise(chip):
    rng, intact = np.random.default_rng(0), np.frombuffer(compile_hip(GATHER, chip), np.uint8)
    refused = 0
    for _ in range(400):
        damaged = intact.copy()
        damaged[rng.choice(np.flatnonzero(intact), 3)] = rng.integers(0, 256, 3)
        try:
            run(damaged)
        except EmulatorError:
            refused += 1
    assert 0 < refused < 400


def with_words(chip, words, before=""):
    room = max(len(words), 4)
    hsaco = assemble(f"{before}; .fill {room}, 4, {NOP}", chip)
    return hsaco.replace(struct.pack("<I", NOP) * len(words), np.array(words, "<u4").tobytes(), 1)


@pytest.mark.parametrize(
    ("chip", "words"),
    [
        pytest.param("gfx942", [0x2026E0F9, 0x07010500], id="reserved SDWA selector"),
        pytest.param("gfx942", [0x2026E0F9, 0x06061E00], id="reserved SDWA fill"),
        pytest.param("gfx942", [0xD1F08000, 0x010A00FF], id="literal in VOP3"),
        pytest.param("gfx942", [0xD05E00FF, 0x00020100], id="comparison into a literal"),
        pytest.param("gfx942", [0xE0500000, 0xFF000000], id="literal in MUBUF"),
        pytest.param("gfx950", [0xD3AC0000, 0x20100, 0xD3AD0B00, 0x21EE24], id="scalar factor"),
        pytest.param("gfx950", [0xD3AC0000, 0x20100, 0xD3AD0800, 0x3FE0100], id="literal addend"),
        pytest.param("gfx1201", [0xBEF150FF, 0], id="literal barrier"),
    ],
)
def test_encodings_that_crash_llvms_disassembler(chip, words):
    with pytest.raises(Finding, match=r"^illegal instruction"):
        run(with_words(chip, words))


@pytest.mark.parametrize("chip", CHIPS + GFX11)
def test_random_words_are_decoded(chip):
    words = np.random.default_rng(0).integers(0, 2**32, (6000, 8))
    words[::2, 1:] &= words[1::2, 1:]
    # Nothing branches, and each instruction ends before the next begins.
    words[words >> 23 == NOP >> 23] = NOP
    words[:, 3:] = NOP
    assert run(with_words(chip, words.ravel(), JUMP_TO_END)).workgroups == 1


def test_branch_out_of_the_file_in_code_that_only_a_computed_jump_reaches():
    assert run(assemble(f"{JUMP_TO_END}; s_branch 30000", "gfx942")).workgroups == 1
    with pytest.raises(Finding, match="execution left the code object"):
        run(assemble("s_branch 30000", "gfx942"))


def test_too_many_instructions():
    with pytest.raises(LaunchError, match="kernel 'test' has more than 500000 instructions"):
        run(assemble(f".fill 500000, 4, {NOP}", "gfx942"))


def test_too_much_memory():
    with pytest.raises(LaunchError, match=r"takes \d+ bytes of memory; the limit is 268435456"):
        run(assemble(".bss; .zero 1 << 28; .text", "gfx942"))
    with pytest.raises(LaunchError, match="more than 262144 bytes of scratch memory"):
        run(assemble("", "gfx942", scratch=262148))


def with_sections(kind, contents, count=1):
    """Adds `count` section headers that all point to `contents`."""
    hsaco = bytearray(assemble("", "gfx942"))
    (table,), (known,) = struct.unpack_from("<Q", hsaco, 40), struct.unpack_from("<H", hsaco, 60)
    start = table + 64 * (known + count)
    struct.pack_into("<H", hsaco, 60, known + count)
    header = struct.pack("<IIQQQQIIQQ", 0, kind, 0, 0, start, len(contents), 0, 0, 4, 0)
    return hsaco[: table + 64 * known] + header * count + contents


def with_metadata(blob):
    blob += bytes(-len(blob) % 4)
    return with_sections(7, struct.pack("<III8s", 7, len(blob), 32, b"AMDGPU") + blob)


def test_sections_that_would_take_quadratic_time():
    run(with_sections(1, bytes(100_000)))
    with pytest.raises(LaunchError, match="overlap"):
        run(with_sections(1, bytes(100_000), count=1000))


def text(name):
    return bytes([0xA0 + len(name)]) + name


KERNEL = b"\x81" + text(b"amdhsa.kernels") + b"\x91"
SEGMENT = text(b".kernarg_segment_size")
POINTER = text(b".args") + b"\x91\x81" + text(b".value_kind") + text(b"global_buffer")


@pytest.mark.parametrize(
    ("blob", "message"),
    [
        (b"\x81\x80\x00", "not valid MessagePack"),
        (b"\xdd\xff\xff\xff\xff", "not valid MessagePack"),
        (b"\xdd\x00\x40\x00\x00" + bytes(1 << 22), "more than 4194304 values"),
        (KERNEL + b"\xc0", "has no descriptor"),
        (KERNEL + b"\x81" + SEGMENT + b"\xce\xff\xff\xff\xff", "more than 1048576 bytes"),
        (KERNEL + b"\x81" + POINTER, "a pointer of 0 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_metadata(blob, message):
    with pytest.raises(LaunchError, match=message):
        run(with_metadata(blob))


def test_too_large_a_file():
    with pytest.raises(LaunchError, match="the limit is 1073741824"):
        run(bytes(2**30 + 1))
