"""Faults that users of other AMD kernels have reported, with the right values."""

import numpy as np
import products
import pytest
import reference
from sources import CHIPS

import rocq


def ones(shape, format):
    """Each part is followed in memory by bytes that would be NaN."""
    parts = []
    for part in reference.encode(np.ones(shape), format):
        padded = np.full(part.nbytes + 4096, 0xFF, np.uint8)
        parts.append(padded[: part.nbytes].view(part.dtype).reshape(part.shape))
        parts[-1][...] = part
    return products.operand(parts, shape, format)[0]


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("m", "n", "k"), [(32, 32, 1664), (32, 4, 64), (8, 64, 704)])
def test_k_is_no_multiple_of_a_tile(chip, m, n, k):
    program = rocq.compile(products.source((m, k), (n, k), "mxfp4", "mxfp4"), chip)
    assert (program(ones((m, k), "mxfp4"), ones((n, k), "mxfp4")) == k).all()


@pytest.mark.parametrize("chip", CHIPS)
def test_a_product_smaller_than_one_instruction_with_varying_scales(chip):
    products.check(chip, "mxfp4", "mxfp4", 32, 4, 64)


@pytest.mark.parametrize("chip", CHIPS)
def test_experts_whose_depth_is_no_multiple_of_128(chip):
    program = rocq.compile(products.grouped_source((2, 64, 704), "bf16", "mxfp4"), chip)
    y = program(ones((5, 704), "bf16"), ones((2, 64, 704), "mxfp4"), np.array([2, 3], np.int32))
    assert (y == 704).all()


@pytest.mark.parametrize("activations", ["f16", "int8"])
def test_q4_0_on_rdna4(activations):
    text = products.source((512, 576), (576, 576), activations, "int4_g32")
    scales = np.ones((576, 18), np.float16)
    w = rocq.QTensor("int4_g32", (576, 576), np.full((576, 288), 0x11, np.uint8), scales)
    y = rocq.compile(text, "gfx1201")(ones((512, 576), activations), w)
    np.testing.assert_allclose(y, 576, rtol=1e-6)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("side", ["activations", "weights"])
def test_ocp_bytes_keep_their_values(chip, side):
    data = np.zeros((5, 16), np.uint8)
    data[:, 0] = [0x38, 0x7E, 0x80, 0x7F, 0xFF]
    special = rocq.QTensor("fp8", (5, 16), data, np.ones((5, 1), np.float32))
    one = rocq.QTensor("fp8", (5, 16), np.full_like(data, 0x38), special.scales)
    program = rocq.compile(products.source((5, 16), (5, 16), "fp8", "fp8"), chip)
    y = program(special, one)[:, 0] if side == "activations" else program(one, special)[0]
    np.testing.assert_array_equal(y, [1, 448, 0, np.nan, np.nan])


@pytest.mark.parametrize("chip", CHIPS)
def test_a_scale_that_is_no_power_of_two(chip):
    format = "<e2m1, scale = f32, block = 1x32>"
    codes = np.zeros((1, 16), np.uint8)
    codes[0, 0] = 4
    w = rocq.QTensor(format, (1, 32), codes, np.full((1, 1), 1.6, np.float32))
    program = rocq.compile(products.source((1, 32), (1, 32), "bf16", format), chip)
    assert program(ones((1, 32), "bf16"), w)[0, 0] == np.float32(3.2)


def test_an_expert_past_4_gib():
    experts, n, k = 384, 4096, 7168
    program = rocq.compile(products.grouped_source((experts, n, k), "mxfp4", "mxfp4"), "gfx950")
    # Untouched pages of zeros take no memory.
    data, scales = (np.zeros((experts, n, k // per), np.uint8) for per in (2, 32))
    data[-1, -64:], scales[-1, -64:] = 0x22, 127
    counts = np.zeros(experts, np.int32)
    counts[-1] = 1

    def choose(kernel, grid):
        if "pack_weights" in kernel:
            return [(x, 0, 0) for x in range(grid[0] - 2 * k // 128, grid[0])]
        return None

    w = rocq.QTensor("mxfp4", (experts, n, k), data, scales)
    (y,) = program.emulate(ones((1, k), "mxfp4"), w, counts, workgroups=choose).outputs
    assert (y[0, -64:] == k).all()
    assert not y[0, :-64].any()


@pytest.mark.parametrize("chip", CHIPS)
def test_a_result_past_4_gib(chip):
    m, n, k = 32768 + 1024, 32768, 128
    text = products.source((m, k), (n, k), "mxfp8_e4m3", "mxfp8_e4m3")

    def choose(kernel, grid):
        if "matmul" in kernel:
            return [(grid[0] - 1, y, 0) for y in range(grid[1])]
        if "pack" in kernel:
            return [(x, 0, 0) for x in range(grid[0] * 31 // 32, grid[0])]
        return None

    def filled(rows):
        data, scales = np.full((rows, k), 0x38, np.uint8), np.full((rows, k // 32), 127, np.uint8)
        return rocq.QTensor("mxfp8_e4m3", (rows, k), data, scales)

    (y,) = rocq.compile(text, chip).emulate(filled(m), filled(n), workgroups=choose).outputs
    assert (y[-16:, -16:] == k).all()
    # Where an offset that wrapped would have put them.
    assert not y[1024 - 16 : 1024].any()
