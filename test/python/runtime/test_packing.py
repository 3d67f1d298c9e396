"""A prepared weight is the only copy: packed as kernels read it, shared, and lossless."""

import pickle

import numpy as np
import products
import pytest
import reference
from numpy.testing import assert_array_equal
from sources import CHIPS
from stand_in import SLOW, count, download, upload

import rocq

SPELLED = [
    "<int3, scale = bf16, block = 1x16>",
    "<int6, scale = f16, block = 1x32>",
    "<e4m3, scale = e8m0, block = 128x128>",
    "<uint4, scale = f32, block = ?x?, zero_points>",
    "<uint4, scale = f16, block = 16x64, zero_points>",
    "<e2m1, scale = e4m3, block = 1x?, factor>",
    "<e2m1, scale = e8m0, block = ?x256>",
]
FORMATS = [*rocq.FORMATS, *SPELLED]
ACTIVATIONS = ["f16", "bf16", "mxfp6_e2m3", "fp8", "int8"]


def any_bits(rng, shape, format, sparse):
    """With NaNs, both zeros, and spare bits that are set."""
    parts = reference.random_parts(rng, shape, format, sparse)
    noise = [rng.integers(0, 256, part.nbytes, np.uint8).view(part.dtype) for part in parts]
    noise = [bits.reshape(part.shape) for bits, part in zip(noise, parts, strict=True)]
    return rocq.QTensor.from_parts(
        format, shape, [*noise[:-1], parts[-1]] if sparse else noise, sparse
    )


def assert_same_bits(actual, expected):
    assert (actual.format, actual.shape) == (expected.format, expected.shape)
    for part, original in zip(actual.parts, expected.parts, strict=True):
        assert (part.dtype, part.tobytes()) == (original.dtype, original.tobytes())


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("format", FORMATS)
def test_every_bit_comes_back(chip, format):
    rng = np.random.default_rng(0)
    for shape, sparse in (
        ((2, 70, 333), False),
        ((130, 1030), True),
        ((0, 40), False),
        ((3, 0), False),
    ):
        w = any_bits(rng, shape, format, sparse and reference.parse(format).block_columns != 16)
        for activations in ACTIVATIONS:
            assert_same_bits(rocq.prepare(w, activations=activations, target=chip).unprepare(), w)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("format", FORMATS)
def test_the_host_packs_as_the_kernel_does(chip, format):
    """The program runs no preparation, and gives the bits that it gives with one."""
    rng = np.random.default_rng(FORMATS.index(format))
    for lhs in rng.choice(ACTIVATIONS, 2, replace=False):
        sparse = bool(rng.integers(2)) and reference.parse(format).block_columns != 16
        program = rocq.compile(
            products.source((5, 333), (70, 333), lhs, format, sparse=sparse), chip
        )
        x, exact_x = products.random_operand(rng, (5, 333), lhs)
        w, exact_w = products.random_operand(rng, (70, 333), format, sparse)
        call = program.emulate(x, rocq.prepare(w, activations=lhs, target=chip))
        assert not call.preparations
        [y] = call.outputs
        products.assert_close(y, products.expect(y, exact_x, exact_w, lhs, format))
        assert_array_equal(y, program(x, w))


@pytest.mark.parametrize("chip", CHIPS)
def test_a_nan_scale_reaches_its_own_results_alone(chip):
    w = rocq.quantize(np.ones((8, 128), np.float32), "mxfp4")
    w.scales[3, 2] = 255
    y = rocq.linear(np.ones((2, 128), reference.BF16), rocq.prepare(w), target=chip)
    assert_array_equal(y.astype(float), [[128] * 3 + [np.nan] + [128] * 4] * 2)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("format", rocq.FORMATS)
def test_a_packed_weight_is_hardly_larger(chip, format):
    w = rocq.quantize(np.random.default_rng(0).standard_normal((128, 4096), np.float32), format)
    for activations in ACTIVATIONS:
        packed = rocq.prepare(w, activations=activations, target=chip)
        assert w.nbytes <= packed.nbytes <= 1.05 * w.nbytes, activations


@pytest.fixture
def w():
    return rocq.quantize(np.random.default_rng(0).standard_normal((128, 512)), "uint4_g128")


def test_all_rows_programs_and_streams_share_one_copy(hip, caller, w):
    prepared = rocq.prepare(w, activations="bf16", device="hip:1")
    assert count(hip, "hipMalloc") == [1]
    size, rng = prepared.nbytes, np.random.default_rng(1)
    static = rocq.compile(products.source((40, 512), (128, 512), "bf16", "uint4_g128"), "gfx942")
    for m, stream in (1, 0), (40, caller.stream()), (300, caller.stream()):
        x, exact_x = products.random_operand(rng, (m, 512), "bf16")
        calls = [
            rocq.linear(upload(x), prepared, dtype="f4", exact=e, stream=stream)
            for e in (False, True)
        ]
        calls += [static(upload(x), prepared, stream=stream)] if m == 40 else []
        for y in (download(each, stream) for each in calls):
            products.assert_close(y, products.expect(y, exact_x, w.dequantize(), "bf16", w.format))
    assert prepared.nbytes == size < 1.05 * w.nbytes
    assert_same_bits(prepared.unprepare(), w)


def test_the_first_call_packs_a_weight_in_place_of_the_given_one(hip, w):
    x, y = (upload(np.ones((1, n), np.float16)) for n in (512, 128))
    rocq.linear(x, rocq.prepare(w, device="hip:1"), out=y)
    before = hip.standInLiveObjects()
    prepared = rocq.prepare(w, device="hip:1")
    assert hip.standInLiveObjects() == before + len(w.parts)
    rocq.linear(x, prepared, out=y)
    assert hip.standInLiveObjects() == before + 1
    assert_same_bits(prepared.unprepare(), w)


def test_a_weight_is_warmed_up_on_one_stream_and_captured_on_another(hip, caller, w):
    prepared, ones = rocq.prepare(w, device="hip:1"), np.ones((3, 512), np.float16)
    x, y = upload(ones), upload(np.zeros((3, 128), np.float16))
    warm, captured = caller.stream(), caller.stream()
    expected = download(rocq.linear(x, prepared, stream=warm), warm)
    graph = caller.capture(captured, lambda: rocq.linear(x, prepared, out=y, stream=captured))
    assert hip.standInGraphDepth(graph) == 1
    caller.replay(graph)
    assert_array_equal(download(y), expected)


def test_after_the_most_rows_no_call_allocates(hip):
    w = rocq.quantize(np.ones((64, 4096), np.float32), "int4_g128")
    prepared, x = rocq.prepare(w, device="hip:1"), np.ones((700, 4096), np.float16)
    calls = [(upload(x[:m]), upload(x[:m, :64].copy())) for m in (700, 1, 17, 130)]
    hip.standInDropLaunches()
    for x, y in calls:
        before = count(hip, *SLOW)
        rocq.linear(x, prepared, out=y)
        assert (count(hip, *SLOW) == before) == (x.shape[0] < 700)


def test_a_layout_that_a_call_has_read_stays_beside_another():
    w, x = rocq.quantize(np.ones((64, 256), np.float32), "mxfp4"), np.ones((2, 256), np.float16)
    prepared = rocq.prepare(w, activations="mxfp6_e2m3", target="gfx950")
    assert (prepared.activations, prepared.target) == ("mxfp6_e2m3", "gfx950")
    size = prepared.nbytes
    assert_array_equal(rocq.linear(1.01 * x, prepared), 256)
    assert_array_equal(rocq.linear(x, prepared, activations="f16", target="gfx1201"), 256)
    assert prepared.nbytes > 2 * w.nbytes >= 2 * size
    assert pickle.loads(pickle.dumps(prepared)).nbytes == size


def test_a_program_that_reads_the_weight_itself_gets_it_as_given(w):
    q, y = "!rocq.tensor<128x512, uint4_g128>", "tensor<128x512xf32>"
    program = rocq.compile(
        f"""func.func @f(%w: {q} {{rocq.weight}}) -> {y} {{
          %y = rocq.dequantize %w : {q} -> {y}
          return %y : {y}
        }}""",
        "gfx942",
    )
    assert_array_equal(program(rocq.prepare(w, activations="f16")), w.dequantize())


def test_a_wrong_call_leaves_no_second_copy(w):
    prepared = rocq.prepare(w, activations="f16", target="gfx942")
    size, x = prepared.nbytes, np.ones((1, 512), np.float16)
    rocq.linear(x, prepared)
    for shape, format, error in ((64, 512), w.format, ValueError), ((128, 512), "mxfp4", TypeError):
        program = rocq.compile(products.source((1, 512), shape, "f16", format), "gfx942")
        with pytest.raises(error, match="argument 1"):
            program(x, prepared)
    assert prepared.nbytes == size


@pytest.mark.parametrize(
    ("weight", "options", "error", "message"),
    [
        (
            np.ones((4, 4), np.float32),
            {"activations": "f16"},
            TypeError,
            "only a QTensor or an f16",
        ),
        (np.ones(4, np.float16), {"activations": "f16"}, TypeError, "two axes or more"),
        (np.ones((4, 4), np.float16), {"activations": "f17"}, ValueError, "f17"),
        (np.ones((4, 4), np.float16), {"activations": "f16", "target": "gfx1"}, ValueError, "gfx1"),
    ],
)
def test_what_cannot_be_packed_is_refused(weight, options, error, message):
    with pytest.raises(error, match=message):
        rocq.prepare(weight, **options)


def test_a_warm_call_is_checked_like_the_first(hip, w):
    prepared, x = rocq.prepare(w, device="hip:1"), upload(np.ones((2, 512), np.float16))
    rocq.linear(x, prepared)
    with pytest.raises(ValueError, match=r"x must be \[..., K\]"):
        rocq.linear(upload(np.ones((2, 256), np.float16)), prepared)
    with pytest.raises(ValueError, match="out must be"):
        rocq.linear(x, prepared, out=upload(np.ones((3, 128), np.float16)))
    with pytest.raises(TypeError, match="must be float16"):
        rocq.linear(x, prepared, out=upload(np.ones((2, 128), np.float32)))
    with pytest.raises(ValueError, match="overlaps"):
        rocq.linear(x, prepared, out=type(x)((2, 128), x.dtype, x.address, x.gpu, x))
    assert rocq.linear(upload(np.ones((2, 0, 512), np.float16)), prepared).shape == (2, 0, 128)
