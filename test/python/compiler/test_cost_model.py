"""The cost model, and the choices that follow from it."""

import calibrate
import numpy as np
import products
import pytest

import rocq

MXFP4 = {"lhs": "mxfp4", "rhs": "mxfp4", "target": "mi355x"}


def product_kernel(text, target):
    [kernel] = (each for each in rocq.compile(text, target).report["kernels"] if "tiling" in each)
    return kernel


def test_a_large_product_runs_below_the_peak_rate():
    microseconds = rocq.estimate(8192, 8192, 8192, **MXFP4, tile=(256, 256)).microseconds
    # AMD publishes 5090 TFLOP/s for this shape; the peak is 10066.
    assert 2 * 8192**3 / microseconds / 1e6 == pytest.approx(5090, rel=0.2)


def test_the_last_round_of_workgroups_counts_in_full():
    def time(tiles):
        return rocq.estimate(256, 256 * tiles, 8192, **MXFP4, tile=(256, 256)).microseconds

    assert time(257) - time(256) > 20 * (time(256) - time(255))


@pytest.mark.parametrize(("target", "rate"), [("mi300x", 5.3), ("mi355x", 8), ("r9700", 0.64)])
def test_no_decode_beats_the_memory(target, rate):
    estimate = rocq.estimate(1, 65536, 16384, lhs="fp8", rhs="fp8", target=target)
    assert 1 < estimate.microseconds / (65536 * 16384 / rate / 1e6) < 3
    assert estimate.calibrated == (target == "mi355x")


@pytest.mark.parametrize(
    ("target", "lhs", "rhs", "m"),
    [
        ("mi355x", "mxfp4", "mxfp4", 512),
        ("mi300x", "fp8", "fp8", 16),
        ("r9700", "f16", "q2_0", 512),
    ],
)
def test_the_estimate_is_held_against_the_code(target, lhs, rhs, m):
    estimate = rocq.estimate(m, 4096, 4096, lhs=lhs, rhs=rhs, target=target)
    kernel = product_kernel(
        products.source((m, 4096), (4096, 4096), lhs, rhs, result="f16"), target
    )
    assert (kernel["tiling"], kernel["lds_bytes"]) == (estimate.tiling, estimate.lds_bytes)
    assert kernel["vgprs"] == pytest.approx(estimate.registers, rel=0.3)
    times = [each["modelled_microseconds"] for each in (kernel, *kernel["runners_up"])]
    assert len(times) == 4
    assert times[0] <= 1.11 * min(times)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"m": 0}, "m is 0"),
        ({"k": 2**70}, "k is"),
        ({"tile": (100, 128)}, "multiple of 16"),
        ({"lhs": "fp5"}, "fp5"),
        ({"target": "gfx90a"}, "unknown target"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(ValueError, match=message):
        rocq.estimate(**{"m": 1, "n": 1, "k": 1, **MXFP4, **changes})


def test_calibration_finds_the_weights_that_made_the_times():
    weights = [2.0, 1.1, 0.4, 1.5]
    rng = np.random.default_rng(0)
    rows = []
    for m, n, k in 2 ** rng.integers([0, 9, 9], 14, (60, 3)):
        row = calibrate.Row(int(m), int(n), int(k), (128, 256) if m > 64 else (32, 128), 0)
        time = calibrate.model(row, row.tile, weights)["microseconds"]
        rows.append(row._replace(microseconds=time))
    assert calibrate.fit(rows) == pytest.approx(weights)
    assert max(error for error, _ in calibrate.cross_validate(rows)) < 1e-6


def test_a_tiling_that_spills_gives_way_to_the_next():
    formats = {"lhs": "int8", "rhs": "mxint8"}
    first = rocq.estimate(4096, 4096, 4096, **formats, target="gfx942").tiling
    pinned, chosen = (
        product_kernel(
            products.source((4096, 4096), (4096, 4096), **formats, result="bf16", attributes=pin),
            "gfx942",
        )
        for pin in (f"tiling = {first}", "")
    )
    assert pinned["vgpr_spills"] > 0
    assert chosen["vgpr_spills"] == 0
    assert chosen["tiling"] != first
