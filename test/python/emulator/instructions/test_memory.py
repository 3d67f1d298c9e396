"""Loads, stores and atomics of single waves, against the ISA manuals."""

import ml_dtypes
import numpy as np
import pytest
from emulator.kernels import (
    CDNA,
    CHIPS,
    assemble,
    lanes,
    pack,
    run_on_registers,
    wait_for_lds,
    wait_for_loads,
)

from rocq.emulator import Finding, launch

LANE = np.arange(64)


def descriptor(chip, pointer, size):
    last = 0x27000 if chip in CDNA else 0x31027000
    return f"""
      s_mov_b64 s[8:9], {pointer}; s_mov_b32 s10, {size}; s_mov_b32 s11, {last}; s_mov_b32 s12, 0;
    """


@pytest.mark.parametrize("chip", CHIPS)
def test_buffer_checks_each_dword_against_its_range(chip):
    lane = np.arange(lanes(chip))
    body = descriptor(chip, "s[4:5]", 42) + "buffer_load_dwordx2 v[60:61], v1, s[8:11], s12 offen;"
    low, high = run_on_registers(body + wait_for_loads(chip), chip, [lane + 1], 2)
    np.testing.assert_array_equal([low, high], [(lane + 1) * (lane < 10), (lane + 2) * (lane < 9)])

    # The first row of the result is stored last, so this writes to the second.
    body = descriptor(chip, "s[6:7]", 4 * lanes(chip) + 42)
    body += f"""
      buffer_store_dword v10, v1, s[8:11], s12 offen offset:{4 * lanes(chip)}
      global_load_dword v61, v1, s[6:7] offset:{4 * lanes(chip)}; {wait_for_loads(chip)}
    """
    np.testing.assert_array_equal(run_on_registers(body, chip, [7], 2)[1], 7 * (lane < 10))


@pytest.mark.parametrize("chip", CHIPS)
def test_range_check_that_depends_on_the_scalar_offset_is_open(chip):
    access = (
        f"s_mov_b32 s12, 4; buffer_load_dword v60, v1, s[8:11], s12 offen; {wait_for_loads(chip)}"
    )
    size = 4 * lanes(chip)
    assert (
        run_on_registers(descriptor(chip, "s[4:5]", size + 4) + access, chip, [7, 7]) == 7
    ).all()
    with pytest.raises(Finding, match=r"open behaviour: .* scalar offset"):
        run_on_registers(descriptor(chip, "s[4:5]", size) + access, chip, [7, 7])


def test_load_to_lds_is_linear_and_fills_zeros_out_of_range():
    body = descriptor("gfx950", "s[4:5]", 256)
    body += """
      v_lshlrev_b32 v3, 4, v0; v_xor_b32 v4, 16, v3; s_mov_b32 m0, 32; s_nop 0
      buffer_load_dwordx4 v4, s[8:11], 0 offen lds; s_waitcnt vmcnt(0)
      ds_read_b32 v60, v3 offset:36; s_waitcnt lgkmcnt(0)
    """
    result = run_on_registers(body, "gfx950", [LANE], lds=2048)[0]
    np.testing.assert_array_equal(result, (4 * (LANE ^ 1) + 1) * (LANE < 16))


@pytest.mark.parametrize(
    ("chip", "load", "expected"),
    [
        ("gfx942", "global_load_sbyte", 0xFFFFFF80),
        ("gfx942", "global_load_ushort", 0x9280),
        ("gfx942", "global_load_short_d16_hi", 0x92800000),
        ("gfx1201", "global_load_d16_hi_b16", 0x9280AAAA),
        ("gfx1201", "global_load_d16_i8", 0xAAAAFF80),
    ],
)
def test_narrow_loads(chip, load, expected):
    body = f"v_mov_b32 v60, 0xAAAAAAAA; {load} v60, v1, s[4:5]; {wait_for_loads(chip)}"
    assert hex(run_on_registers(body, chip, [0x11119280])[0, 0]) == hex(expected)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    ("read", "on_cdna", "on_rdna"),
    [("ds_read_u16_d16", 0x9280, 0xAAAA9280), ("ds_read_u16_d16_hi", 0x92800000, 0x9280AAAA)],
)
def test_lds_read_into_one_half_clears_the_other_on_cdna(chip, read, on_cdna, on_rdna):
    body = f"v_mov_b32 v60, 0xAAAAAAAA; ds_write_b32 v1, v10; {read} v60, v1 offset:2;"
    result = run_on_registers(body + wait_for_lds(chip), chip, [0x92801111], lds=256)
    assert (result == (on_cdna if chip in CDNA else on_rdna)).all()


def test_transposing_read_gives_each_lane_a_column():
    # Each 16 lanes fetch four rows of 16 values.
    tiles = np.arange(256, dtype=np.uint16).reshape(4, 4, 16)
    body = """
      v_lshlrev_b32 v3, 3, v0; ds_write_b64 v3, v[10:11] offset:64
      ds_read_b64_tr_b16 v[60:61], v3 offset:64; s_waitcnt lgkmcnt(0)
    """
    result = run_on_registers(body, "gfx950", pack(tiles.reshape(64, 4), 16), 2, lds=1024)
    np.testing.assert_array_equal(result, pack(tiles.transpose(0, 2, 1).reshape(64, 4), 16))


# The names on CDNA and on RDNA, the type, and the new value from the old one and the data.
INTEGER_ATOMICS = [
    ("swap", "swap_b", "u", lambda old, x: x),
    ("add", "add_u", "u", np.add),
    ("sub", "sub_u", "u", np.subtract),
    ("smin", "min_i", "i", np.minimum),
    ("umin", "min_u", "u", np.minimum),
    ("smax", "max_i", "i", np.maximum),
    ("umax", "max_u", "u", np.maximum),
    ("and", "and_b", "u", np.bitwise_and),
    ("or", "or_b", "u", np.bitwise_or),
    ("xor", "xor_b", "u", np.bitwise_xor),
    ("inc", "inc_u", "u", lambda old, x: np.where(old >= x, 0, old + 1)),
    ("dec", "dec_u", "u", lambda old, x: np.where((old == 0) | (old > x), x, old - 1)),
    ("cmpswap", "cmpswap_b", "u", lambda old, x: np.where(old == 2, x, old)),
]
ATOMICS = [
    *[
        (chip, name, f"{kind}{size}", update)
        for cdna, rdna, kind, update in INTEGER_ATOMICS
        for size in (4, 8)
        for chip, name in [("gfx942", cdna + "_x2" * (size == 8)), ("gfx1201", f"{rdna}{8 * size}")]
    ],
    *[(chip, "add_f32", "f4", np.add) for chip in CHIPS],
    *[(chip, "pk_add_f16", "f2", np.add) for chip in CHIPS],
    *[(chip, "pk_add_bf16", ml_dtypes.bfloat16, np.add) for chip in ("gfx950", "gfx1201")],
    ("gfx942", "add_f64", "f8", np.add),
    ("gfx942", "min_f64", "f8", np.minimum),
    ("gfx942", "max_f64", "f8", np.maximum),
    ("gfx1201", "min_num_f32", "f4", np.minimum),
    ("gfx1201", "max_num_f32", "f4", np.maximum),
]


@pytest.mark.parametrize(("chip", "name", "dtype", "update"), ATOMICS)
def test_buffer_atomic_returns_the_old_value_and_keeps_to_its_range(chip, name, dtype, update):
    size, inside = max(np.dtype(dtype).itemsize, 4), 25
    shape = 2, lanes(chip), size // np.dtype(dtype).itemsize
    old, data = np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)
    words = size // 4
    registers, width = f"v[10:{9 + words}]", "dword" + "x2" * (size == 8)
    given = f"v[10:{9 + 2 * words}]" if "cmpswap" in name else registers
    returns = "sc0" if chip in CDNA else "th:TH_ATOMIC_RETURN scope:SCOPE_DEV"
    body = f"""
      {descriptor(chip, "s[4:5]", inside * size)} v_mul_u32_u24 v1, {size}, v0
      v_mov_b32 v{10 + words}, 2; v_mov_b32 v{11 + words}, 0
      global_load_{width} {registers}, v1, s[6:7]; {wait_for_loads(chip)}
      buffer_atomic_{name} {given}, v1, s[8:11], s12 offen {returns}; {wait_for_loads(chip)}
      global_store_{width} v1, {registers}, s[6:7]
    """
    memory, returned = old.copy(), data.copy()
    launch(assemble(body, chip), "test", 1, lanes(chip), [memory, returned])
    np.testing.assert_array_equal(memory[:inside], update(old, data)[:inside])
    np.testing.assert_array_equal(memory[inside:], old[inside:])
    np.testing.assert_array_equal(returned[:inside], old[:inside])
    assert not returned[inside:].any()


@pytest.mark.parametrize("chip", CHIPS)
def test_buffer_atomic_of_all_lanes_on_one_place_keeps_its_data_unless_it_returns(chip):
    body = f"""
      {descriptor(chip, "s[4:5]", 4)} buffer_atomic_add_f32 v10, off, s[8:11], s12
      v_mov_b32 v60, v10; global_load_dword v61, v1, s[4:5]; {wait_for_loads(chip)}
    """
    data, after = run_on_registers(body, chip, [np.float32(1).view(np.uint32)], 2).view(np.float32)
    assert (data == 1).all() and after[0] == 1 + lanes(chip)
