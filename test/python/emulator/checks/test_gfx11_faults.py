"""The faults that only gfx11 punishes, each beside a twin that differs only by the cure."""

import numpy as np
import pytest
from emulator.kernels import GFX11, assemble, compile_hip, run_on_registers

from rocq.emulator import Finding, Launch, launch, launch_ranks

LANE = np.arange(32)


def check(faulty, cured, message, chip="gfx1100", inputs=(7,)):
    result = run_on_registers(cured, chip, inputs, lds=256)
    with pytest.raises(Finding, match=message):
        run_on_registers(faulty, chip, inputs, lds=256)
    return result


ONES = 0x3C003C00
WMMA = "v_wmma_f32_16x16x16_f16 v[30:37], v[10:17], v[18:25], 0;"


@pytest.mark.parametrize(("name", "register"), [("A", 7), ("B", 8)])
def test_half_waves_must_repeat_the_factors(name, register):
    inputs = np.full((16, 32), ONES)
    body = WMMA + "v_mov_b32 v60, v32"
    inputs[register, [5, 21]] = 0
    result = run_on_registers(body, "gfx1100", inputs).view(np.float32)[0]
    # The third register has rows 4 and 5.
    np.testing.assert_array_equal(result == 14, LANE >= 16 if name == "A" else LANE % 16 == 5)
    inputs[register, 21] = ONES
    with pytest.raises(Finding, match=f"^open behaviour: .* lanes 16 to 31 of {name} that do not"):
        run_on_registers(body, "gfx1100", inputs)


def test_unequal_halves_matter_only_in_rows_that_are_stored():
    inputs = [np.where(LANE == 21, 0, ONES)] + [ONES] * 15
    faulty, cured = (f"{WMMA} v_mov_b32 v60, {row}" for row in ("v32", "v33"))
    assert (check(faulty, cured, "^open behaviour", inputs=inputs).view(np.float32) == 16).all()


def test_the_upper_half_may_not_be_undefined_alone():
    # Both halves get zeros, but the upper one from LDS that nothing wrote unless it is masked.
    body = """
      v_cmpx_gt_u32 16, v0; ds_store_b32 v1, v10; s_mov_b32 exec_lo, -1
      v_and_b32 v3, {}, v1; ds_load_b32 v10, v3; s_waitcnt lgkmcnt(0); v_and_b32 v10, 8, v10
    """
    body += WMMA + "v_mov_b32 v60, v30"
    check(body.format(127), body.format(63), "^open behaviour|^uninitialized", inputs=[0] * 16)


EXP, READ, OTHER = "v_exp_f32 v20, v10;", "v_mov_b32 v60, v20", "v_mov_b32 v21, v10;"
RCP = "v_rcp_f32 v21, v10;"


@pytest.mark.parametrize(
    ("too_little", "enough"),
    [
        (OTHER * 5, OTHER * 6),
        (RCP, RCP * 2),
        ("s_waitcnt_depctr 0x1fff;", "s_waitcnt_depctr 0x0fff;"),
        ("s_nop 15;", "ds_store_b32 v1, v10;"),
    ],
)
def test_transcendental_result(too_little, enough):
    check(EXP + too_little + READ, EXP + enough + READ, "^hazard: v20 is used .* `v_exp_f32")


def test_only_rdna3_has_the_transcendental_hazard():
    with pytest.raises(Finding, match=r"^hazard"):
        run_on_registers(EXP + READ, "gfx1101", [0])
    for chip in "gfx1150", "gfx1151", "gfx1200":
        assert (run_on_registers(EXP + READ, chip, [0]).view(np.float32) == 1).all()


def test_transcendental_into_half_of_a_register():
    body = "v_exp_f16 v20.h, v10.l; v_mov_b16 v20.l, 0; v_mov_b16 v60.l, v20.{}"
    check(body.format("h"), body.format("l"), "^hazard: v20")


@pytest.mark.parametrize(
    ("pair", "same", "other"),
    [
        ("add_f32 v60, v10, v11 :: v_dual_mul_f32 v61, v{}, v12", 12, 13),
        ("add_f32 v60, v10, v11 :: v_dual_mul_f32 v61, 2.0, v{}", 13, 12),
        ("mov_b32 v60, v10 :: v_dual_add_nc_u32 v61, v{}, v11", 12, 11),
        ("cndmask_b32 v60, 0, v11 :: v_dual_fmac_f32 v61, v10, v{}", 13, 12),
    ],
)
def test_dual_sources_of_one_parity(pair, same, other):
    faulty, cured = (f"v_dual_{pair.format(register)}" for register in (same, other))
    for chip in GFX11:
        check(faulty, cured, r"^erratum: .*#220348.*vopd=0", chip)
    run_on_registers(faulty, "gfx1200", [7])


@pytest.mark.parametrize(
    "pair",
    [
        "v_dual_mov_b32 v60, v10 :: v_dual_mov_b32 v61, v12",
        # That addend is a third source.
        "v_dual_fmamk_f32 v60, v10, 0x0, v12 :: v_dual_add_f32 v61, v11, v14",
    ],
)
def test_pairs_that_may_have_one_parity(pair):
    assert (run_on_registers(pair, "gfx1100", [7, 0, 7]) == 7).all()


def test_llvm_22_makes_such_pairs():
    source = """
      KERNEL test(f32 *x) {
        f32 a[12];
        for (int i = 0; i < 12; ++i) a[i] = x[32 * i + THREAD];
        for (int step = 5; step < 9; ++step)
          for (int i = 0; i < 12; ++i) a[i] += a[(i + step) % 12];
        for (int i = 0; i < 12; ++i) x[32 * i + THREAD] = a[i];
      }"""
    x, y = np.ones((2, 12, 32), np.float32)
    launch(compile_hip(source, "gfx1151"), "test", 1, 32, [y])
    hsaco = compile_hip(source, "gfx1151", "-mllvm", "-amdgpu-enable-vopd=1")
    with pytest.raises(Finding, match=r"^erratum: .*#220348"):
        launch(hsaco, "test", 1, 32, [x], keep_going=True)
    np.testing.assert_array_equal(x, y)


@pytest.mark.parametrize("use", ["v_mov_b16 v60.l, v10.l", "v_mov_b16 v10.l, 0"])
def test_load_into_the_other_half(use):
    body = f"global_load_d16_hi_b16 v10, v1, s[4:5]; {{}}; {use}"
    message = "^missing wait: half of v10 .*#157795"
    check(body.format(""), body.format("s_waitcnt vmcnt(0)"), message)


def test_loads_into_both_halves_land_in_order_only_from_one_memory():
    body = """
      ds_store_b32 v1, v10; global_load_d16_hi_b16 v60, v1, s[4:5]; {}
      s_waitcnt vmcnt(0) lgkmcnt(0)
    """
    faulty, cured = "ds_load_u16_d16 v60, v1", "global_load_d16_b16 v60, v1, s[4:5]"
    assert (check(body.format(faulty), body.format(cured), "^missing wait") == 0x70007).all()


LOADS = "global_load_b32 v20, v1, s[4:5]; global_load_b32 v21, v1, s[4:5];"
READS = "ds_store_b32 v1, v10; ds_load_b32 v20, v1; ds_load_b32 v21, v1;"
SCALAR = "s_load_b32 s8, s[4:5], 0;"


@pytest.mark.parametrize(
    ("before", "too_little", "enough"),
    [
        (LOADS, "s_waitcnt vmcnt(2) expcnt(0) lgkmcnt(0)", "s_waitcnt vmcnt(1)"),
        (LOADS, "s_waitcnt_vscnt null, 0", "s_waitcnt_vmcnt null, 1"),
        # Neither a store nor an invalidation counts with the loads.
        (
            LOADS + "global_store_b32 v1, v10, s[6:7]; buffer_gl0_inv;",
            "s_waitcnt vmcnt(2)",
            "s_waitcnt vmcnt(1)",
        ),
        (READS, "s_waitcnt vmcnt(0) lgkmcnt(2)", "s_waitcnt lgkmcnt(1)"),
        # A scalar load may overtake them.
        (READS + SCALAR, "s_waitcnt lgkmcnt(2)", "s_waitcnt_lgkmcnt null, 1"),
    ],
)
def test_waits(before, too_little, enough):
    faulty, cured = (f"{before} {wait}; {READ}" for wait in (too_little, enough))
    assert (check(faulty, cured, "^missing wait: v20") == 7).all()


def test_scalar_load_needs_an_empty_counter():
    body = SCALAR + READS + "s_waitcnt lgkmcnt({}); v_mov_b32 v60, s8"
    assert (check(body.format(1), body.format(0), "^missing wait: s8") == 7).all()


SEND = "v_mov_b32 v1, 1; global_store_b32 v0, v1, s[4:5]; {}; global_store_b32 v0, v1, s[6:7]"
RECEIVE = """
  poll: global_load_b32 v1, v0, s[6:7] {}; s_waitcnt vmcnt(0)
  v_cmp_eq_u32 vcc_lo, 0, v1; s_cbranch_vccnz poll
  {}; global_load_b32 v1, v0, s[4:5] {}; s_waitcnt vmcnt(0)
  global_store_b32 v0, v1, s[4:5] offset:4
"""


def hand_over(release="s_waitcnt_vscnt null, 0", poll="glc", acquire="gl1 gl0", load=""):
    fence = ";".join(f"buffer_{cache}_inv" for cache in acquire.split())
    args = [np.zeros(2, np.uint32), np.zeros(1, np.uint32)]
    bodies = SEND.format(release), RECEIVE.format(poll, fence, load)
    launch_ranks([[Launch(assemble(body, "gfx1100"), "test", 1, 1, args)] for body in bodies])
    return list(args[0])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"release": "s_waitcnt vmcnt(0)"}, "no release and acquire at system scope"),
        ({"poll": "slc dlc"}, "no release and acquire at system scope"),
        *[({"acquire": caches}, "not invalidated") for caches in ("gl0", "gl1", "gl0 gl1")],
    ],
    ids=str,
)
def test_release_and_acquire(fault, message):
    assert hand_over() == [1, 1]
    with pytest.raises(Finding, match=f"^race between ranks: .*{message}"):
        hand_over(**fault)


def test_a_load_past_the_caches_needs_no_invalidation():
    assert hand_over(acquire="", load="glc") == [1, 1]


def test_stores_race_unless_they_are_volatile():
    def store(bits):
        # The first load could observe a store, which makes every store a candidate for an atomic.
        body = f"""
          global_load_b32 v2, v0, s[4:5] glc; v_mov_b32 v1, s2
          global_store_b32 v0, v1, s[6:7] {bits}
        """
        launch(assemble(body, "gfx1100"), "test", 2, 1, list(np.zeros((2, 1), np.uint32)))

    store("dlc")
    for bits in "", "glc slc dlc":
        with pytest.raises(Finding, match=r"^race in global memory"):
            store(bits)
