"""The runtime's own kernels, on each chip and over all codes, against NumPy."""

import numpy as np
import plans
import pytest
import reference
from sources import CHIPS

import rocq
from rocq._arrays import DTYPES

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def checker(hip, chip, argument, **check):
    """A function that gives the error for an argument in a GPU's memory, or None."""
    hip.standInReset(chip.encode())
    launch = plans.launch("twice", 0, 1, n=0) | {"grid": [1, 1, 1]}
    data = argument.get("parts", [argument])[0]
    launch["arguments"][0]["bytes"] = int(np.prod(data["shape"])) * check.get("bits", 8) // 8
    plan = plans.plan([launch]) | {"version": 2, "arguments": [argument]}
    plan |= {"results": [{"dtype": "f32", "shape": [1]}], "checks": [{"buffer": 0, **check}]}
    program = rocq.Program(plans.hsaco(plan, chip))

    def call(value):
        try:
            program(rocq.prepare(value, device="hip:0"))
            program.wait()
        except ValueError as error:
            return str(error)
        return None

    return call


def test_every_pair_of_indices(hip, chip):
    call = checker(hip, chip, {"dtype": "i8", "shape": [2, 1]}, kind="indices", columns=8)
    for nibble in range(16):
        for byte in (0x40 | nibble, nibble << 4 | 4):
            error = call(np.uint8([[0x44], [byte]]))
            assert (error is None) == (nibble in (0x4, 0x8, 0x9, 0xC, 0xD, 0xE))


def test_every_mask_of_a_group(hip, chip):
    call = checker(hip, chip, {"dtype": "i8", "shape": [7]}, kind="mask", columns=7)
    for marks in range(16):
        group = np.uint8([(marks >> i & 1) << 2 * i + 1 for i in range(4)])
        assert (call(np.r_[group, np.uint8([1, 0, 1])]) is None) == (marks.bit_count() <= 2)
    assert "3 elements of row 0, group 1" in call(np.uint8([0, 0, 0, 0, 1, 1, 1]))


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_integers_of_each_width(hip, chip, bits):
    type, limits = {"dtype": f"i{bits}", "shape": [300]}, np.iinfo(f"i{bits // 8}")
    call = checker(hip, chip, type, kind="gather", columns=300, bits=bits, bound=100)
    ids = (np.arange(300) % 100).astype(limits.dtype)
    assert call(ids) is None
    for value in [-1, 100, limits.min, limits.max, 1 << bits - 2 | 100]:
        ids[[280, 290]] = value
        assert f"element 280 is {np.clip(value, -(2**31), 2**31 - 1)}" in call(ids)


@pytest.mark.parametrize(
    "format",
    ["f16", "fp8", "fp8_fnuz", "int8", "mxfp4", "mxfp6_e2m3", "uint4_g32", "q2_0"],
)
def test_compliance_counts_what_each_format_calls_zero(hip, chip, format):
    """The greatest claim that passes is the true share, with -0, NaN and zero points."""
    shape, rng = (2, 20, 70), np.random.default_rng(0)
    parts = list(reference.random_parts(rng, shape, format))
    bits = 8 * parts[0].view(np.uint8).shape[-1] // shape[-1]
    likely = [0, 0, 0, 1, 1 << bits - 1]
    codes = np.where(
        rng.random(shape) < 0.6, rng.choice(likely, shape), rng.integers(0, 1 << bits, shape)
    )
    parts[0] = reference.pack(codes, bits)
    if format == "uint4_g32":
        parts[2] %= 2
    groups = np.pad(reference.decode(parts, shape, format) != 0, [(0, 0), (0, 0), (0, 2)])
    share = np.mean(groups.reshape(-1, 4).sum(1) <= 2)
    assert 0.05 < share < 0.95

    w = rocq.QTensor.from_parts(format, shape, parts)
    names = {np.dtype(np.uint8): "i8"} | {v: k for k, v in DTYPES.items() if k != "ui8"}
    type = {"format": format, "sparse": False, "shape": shape}
    type["parts"] = [{"name": "", "dtype": names[p.dtype], "shape": p.shape} for p in w.parts]
    for claim, passes in [(share, True), (share + 0.001, False)]:
        error = checker(hip, chip, type, kind="compliance", columns=70, share=claim)(w)
        assert error is None if passes else "complies with 2:4 less" in error
