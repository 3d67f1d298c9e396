"""What hand-written assembly uses, and compilers do not emit."""

import numpy as np
import pytest
from emulator.kernels import CDNA, assemble, run_on_registers

from rocq.emulator import Finding, launch

pytestmark = pytest.mark.parametrize("chip", CDNA)

WAIT = "s_waitcnt lgkmcnt(0)"
# A buffer over the first argument, with room for a number of bytes.
BUFFER = "s_mov_b64 s[12:13], s[4:5]; s_mov_b32 s14, {}; s_mov_b32 s15, 0x27000"


def run(body, chip, words, grid=1, **options):
    """Returns `words` after the kernel, and the 8 words of its second argument."""
    x, y = np.array(words, np.uint32), np.zeros(8, np.uint32)
    launch(assemble(body, chip), "test", grid, 64, [x, y], **options)
    return x.tolist(), y.tolist()


def test_only_a_global_load_to_lds_needs_a_wait_after_m0(chip):
    body = f"{BUFFER.format(256)}; s_mov_b32 m0, 0; {{}}; s_waitcnt vmcnt(0)"
    body += f"; ds_read_b32 v60, v1; {WAIT}"
    load = "buffer_load_dword v1, s[12:15], 0 offen lds"
    [row] = run_on_registers(body.format(load), chip, [np.arange(64)], lds=256)
    assert row.tolist() == list(range(64))
    with pytest.raises(Finding, match=r"^hazard: m0 is used 0 wait states after `s_mov_b32 m0"):
        run_on_registers(body.format("global_load_lds_dword v1, s[4:5]"), chip, [0], lds=256)


def test_registers_past_accum_offset_are_the_accumulation_registers(chip):
    # The kernels have 128 registers, of which a0 is v96.
    body = """
      v_mov_b32 v127, 7; v_accvgpr_read_b32 v60, a31
      v_accvgpr_write_b32 a0, 5; v_mov_b32 v61, v96
      global_load_dwordx4 v[94:97], v1, s[4:5]; s_waitcnt vmcnt(0); v_accvgpr_read_b32 v62, a1
    """
    rows = run_on_registers(body, chip, [np.arange(64), 64], outputs=3)
    assert rows[:, 0].tolist() == [7, 5, 3]
    for beyond in "v_mov_b32 v128, 0", "v_accvgpr_write_b32 a32, 0":
        with pytest.raises(Finding, match="does not allocate"):
            run_on_registers(beyond, chip, [0])


def test_a_load_is_followed_under_both_names_of_its_register(chip):
    with pytest.raises(Finding, match=r"^missing wait: a4 is read"):
        run_on_registers(
            "global_load_dword v100, v1, s[4:5]; v_accvgpr_read_b32 v60, a4", chip, [0]
        )


@pytest.mark.parametrize(("bit", "skips"), [(2, True), (1, False), (34, True)])
def test_setvskip_skips_vector_instructions_only(chip, bit, skips):
    body = f"""
      v_mov_b32 v60, 1; v_mov_b32 v61, 1; s_mov_b32 s8, 4; s_mov_b32 s9, 0; s_setvskip s8, {bit}
      v_mov_b32 v60, 2; global_load_dword v61, v1, s[4:5]; s_mov_b32 s9, 3
      s_setvskip 0, 0; s_waitcnt vmcnt(0); v_mov_b32 v62, s9
    """
    rows = run_on_registers(body, chip, [9], outputs=3)
    assert rows[:, 0].tolist() == ([1, 1, 3] if skips else [2, 9, 3])


def test_a_skipped_load_does_not_count_for_a_wait(chip):
    body = """
      global_load_dword v20, v1, s[4:5]; s_setvskip {}, 0; global_load_dword v21, v1, s[4:5]
      s_setvskip 0, 0; s_waitcnt vmcnt(1); v_mov_b32 v60, v20
    """
    assert run_on_registers(body.format(0), chip, [9])[0, 0] == 9
    with pytest.raises(Finding, match=r"^missing wait: v20"):
        run_on_registers(body.format(1), chip, [9])


@pytest.mark.parametrize(
    ("store", "expected"),
    [
        ("s_store_dword s16, s[4:5], 4", [0, 1, 0, 0, 0]),
        ("s_store_dwordx2 s[16:17], s[4:5], s19 glc", [0, 1, 2, 0, 0]),
        ("s_store_dwordx4 s[16:19], s[4:5], 4", [0, 1, 2, 3, 4]),
        # The buffer ends after three words.
        ("s_buffer_store_dwordx4 s[16:19], s[12:15], 4", [0, 1, 2, 0, 0]),
    ],
)
def test_scalar_stores(chip, store, expected):
    values = ";".join(f"s_mov_b32 s{16 + i}, {1 + i}" for i in range(4))
    assert run(f"{BUFFER.format(12)}; {values}; {store}; s_dcache_wb", chip, [0] * 5)[0] == expected


def test_a_scalar_store_is_held_to_its_array(chip):
    with pytest.raises(Finding, match=r"^out of bounds: a write of 8 bytes at byte 0"):
        run("s_store_dwordx2 s[4:5], s[4:5], 0", chip, [0])


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize(
    ("op", "old", "data", "new"),
    [
        ("inc", 4, [5], 5),
        ("inc", 5, [5], 0),
        ("dec", 5, [9], 4),
        ("dec", 0, [9], 9),
        ("add", -1, [3], 2),
        ("sub", 1, [3], -2),
        ("smin", 1, [-3], -3),
        ("umin", 1, [-3], 1),
        ("smax", -1, [3], 3),
        ("umax", -1, [3], -1),
        ("and", 6, [3], 2),
        ("or", 6, [3], 7),
        ("xor", 6, [3], 5),
        ("swap", 6, [3], 3),
        ("cmpswap", 6, [3, 6], 3),
        ("cmpswap", 6, [3, 7], 6),
    ],
)
def test_scalar_atomics(chip, bits, op, old, data, new):
    def words(*values):
        return np.array(values, f"i{bits // 8}").view(np.uint32).tolist()

    given = words(*data)
    registers = f"s[16:{15 + len(given)}]"
    body = ";".join(f"s_mov_b32 s{16 + i}, {word}" for i, word in enumerate(given))
    body += f"; s_atomic_{op}{'_x2' * (bits == 64)} {registers}, s[4:5], 0 glc; {WAIT}"
    x, y = run(body + "; s_store_dwordx2 s[16:17], s[6:7], 0", chip, words(old))
    assert x == words(new)
    assert y[: bits // 32] == words(old)


def test_a_scalar_atomic_returns_only_with_glc_and_after_a_wait(chip):
    body = BUFFER.format(4) + "; s_mov_b32 s16, 2; s_buffer_atomic_add s16, s[12:15], {}"
    body += "; s_store_dword s16, s[6:7], 0"
    assert run(body.format("0"), chip, [5, 5]) == ([7, 5], [2] + [0] * 7)
    assert run(body.format(f"4 glc; {WAIT}"), chip, [5, 5]) == ([5, 5], [0] * 8)
    with pytest.raises(Finding, match=r"^missing wait: s16"):
        run(body.format("0 glc"), chip, [5, 5])


def test_workgroups_meet_at_a_scalar_semaphore(chip):
    body = f"""
      s_mov_b32 s16, 99; s_atomic_inc s16, s[4:5], 0
      look:; s_load_dword s17, s[4:5], 0 glc; {WAIT}; s_cmp_eq_u32 s17, 3; s_cbranch_scc0 look
    """
    assert run(body, chip, [0], grid=3)[0] == [3]
    with pytest.raises(Finding, match=r"^deadlock: the wave waits for memory"):
        run(body, chip, [0], grid=2, step_limit=10_000)
