"""The quantize, dequantize and sparsify kernels, run on the emulator against reference.py."""

import re

import numpy as np
import pytest
import reference
from reference import BF16, PRESETS, RULES
from sources import CHIPS, DTYPES, function, quantized, tensor

import rocq

SCALED = [name for name, format in PRESETS.items() if format.scale]
MX = [name for name, format in PRESETS.items() if format.scale == "e8m0"]
SPELLED_OUT = [
    "<int6, scale = bf16, block = 1x16>",
    "<int3, scale = f32, block = 1x256>",
    "<e4m3fnuz, scale = e8m0, block = 1x64>",
    "<e2m3, scale = f16, block = 16x16>",
    "<e2m1, scale = e8m0, block = 32x32>",
    "<uint4, scale = bf16, block = ?x32, zero_points>",
    "<uint4, scale = f32, block = 1x?, zero_points>",
    "<e2m1, scale = e4m3, block = 16x16, factor>",
    "<int8, scale = f32, block = 1x8192>",
]
every_chip = pytest.mark.parametrize("chip", CHIPS)


def run(chip, source, *arguments):
    return rocq.compile(source, chip).emulate(*arguments).outputs


def quantize_source(shape, element, format, rule="even"):
    x, q = tensor(shape, element), quantized(shape, format)
    return function({"x": x}, [f"%q = rocq.quantize %x rule = {rule} : {x} -> {q}"], {"q": q})


def dequantize_source(shape, format, element, sparse=False):
    q, x = quantized(shape, format, sparse), tensor(shape, element)
    return function({"q": q}, [f"%x = rocq.dequantize %q : {q} -> {x}"], {"x": x})


def sparsify_source(shape, format, mask=None):
    q, s = quantized(shape, format), quantized(shape, format, sparse=True)
    if not mask:
        return function({"q": q}, [f"%s = rocq.sparsify %q : {q} -> {s}"], {"s": s})
    m = tensor(shape, mask)
    return function(
        {"q": q, "m": m}, [f"%s = rocq.sparsify %q mask(%m : {m}) : {q} -> {s}"], {"s": s}
    )


def assert_same_bytes(actual, parts):
    for mine, theirs in zip(actual.parts, parts, strict=True):
        np.testing.assert_array_equal(mine.view(np.uint8), theirs.view(np.uint8), strict=True)


def assert_same_values(actual, expected):
    """Equal to the bit, but for the payloads of NaNs."""
    with np.errstate(all="ignore"):
        expected = expected.astype(np.float32).astype(actual.dtype).astype(np.float64)
        actual = actual.astype(np.float64)
    np.testing.assert_array_equal(actual, expected, strict=True)
    np.testing.assert_array_equal(
        np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0])
    )


def check_quantize(chip, x, element, format, rule="even", shape=None):
    with np.errstate(over="ignore"):
        x = x.astype(DTYPES[element])
    (q,) = run(chip, quantize_source(shape or x.shape, element, format, rule), x)
    assert_same_bytes(q, reference.encode(x, format, rule))
    # The host refuses the blocks that a kernel makes NaN for their size.
    if not reference.out_of_range(x, format).any():
        assert_same_bytes(q, rocq.quantize(x, format, rule=rule).parts)


def varied(shape, seed=0):
    """Magnitudes that differ from row to row, and along each row."""
    rng = np.random.default_rng(seed)
    rows = 2.0 ** rng.integers(-6, 7, (*shape[:-1], 1))
    return rng.standard_normal(shape) * rows * 2.0 ** (np.arange(shape[-1]) // 16 % 5)


def corner_rows(columns):
    tiny, huge = np.finfo(np.float32).smallest_subnormal, np.finfo(np.float32).max
    x = varied((16, columns))
    x[0], x[1], x[2], x[3] = 0, -0.0, 2.0**-126, tiny
    x[4] *= 2.0**-130
    x[5] *= 2.0**-24
    x[6, ::7], x[7, ::9] = huge, -huge
    x[8, 3], x[9, -1], x[10, 40] = np.nan, np.inf, -np.inf
    x[11], x[12] = np.abs(x[11]), -np.abs(x[12])
    x[13] = np.arange(columns) % 49 / 4 - 6
    return x


@every_chip
@pytest.mark.parametrize("format", [*PRESETS, *SPELLED_OUT])
def test_quantizes_ragged_rows_with_corner_blocks(chip, format):
    # Three matrices, so that formats with one scale for each meet finite ones too.
    corners = corner_rows(165) if reference.parse(format).scale else varied((16, 165))
    finite = np.nan_to_num(corners, posinf=1, neginf=-1)
    x = np.stack([corners, finite, varied(corners.shape)])
    check_quantize(chip, x, "f32", format, shape=(3, "?", 165))


@every_chip
@pytest.mark.parametrize(
    ("format", "reach"),
    [
        ("int4_g128", 7 * 65504),
        ("uint4_g32", 15 * 65504),
        ("q2_0", 65504),
        ("<int8, scale = f16, block = 1x?>", 127 * 65504),
        ("<e4m3, scale = f16, block = ?x?>", 448 * 65504),
        ("<uint4, scale = bf16, block = 1x32, zero_points>", 2.0**126),
    ],
)
def test_a_block_that_its_scale_cannot_reach_is_nan(chip, format, reach):
    past = np.nextafter(np.float32(reach), np.inf)
    x = np.zeros((5, 1, 32), np.float32)
    x[:, 0, 3] = reach, -reach, past, -past, 3e38
    (q,) = run(chip, quantize_source(x.shape, "f32", format), x)
    assert_same_bytes(q, reference.encode(x, format))
    y = reference.decode(q.parts, x.shape, format)
    np.testing.assert_allclose(y[:2], x[:2], rtol=2.0**-7)
    assert np.isnan(y[2:]).all()


@every_chip
@pytest.mark.parametrize("format", [*SCALED, *SPELLED_OUT[:3]])
def test_quantizes_every_bf16(chip, format):
    """Each value once among its neighbours, where it may set the scale, and once among others."""
    every = np.arange(2**16, dtype=np.uint16).view(BF16)
    binades = every.reshape(-1, 16, 128).transpose(0, 2, 1)
    x = np.concatenate([every.reshape(-1, 128), binades.reshape(-1, 128)])
    if reference.parse(format).block_rows != 1:
        x = x.reshape(-1, 8, 128)
    check_quantize(chip, x, "bf16", format)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("format", MX)
def test_every_bf16_gives_its_scale(format, rule):
    x = np.zeros((2**15, 16), np.uint16)
    x[:, 5] = np.arange(2**15)
    x = x.view(BF16)
    format = f"<{PRESETS[format].element}, scale = e8m0, block = 1x16>"
    (q,) = run("gfx950", quantize_source(x.shape, "bf16", format, rule), x)
    np.testing.assert_array_equal(q.scales, reference.encode(x[:, 5:6], format, rule)[1])
    assert_same_bytes(q, rocq.quantize(x, format, rule=rule).parts)


@every_chip
@pytest.mark.parametrize("format", ["mxfp4", "mxfp6_e3m2", "uint4_g32", "fp8"])
def test_quantizes_f16(chip, format):
    check_quantize(chip, corner_rows(96), "f16", format)


@pytest.mark.parametrize("chip", ["gfx950", "gfx1201"])
@pytest.mark.parametrize("format", ["mxfp6_e2m3", "int8", "fp8_block128", "nvfp4", "q2_0"])
def test_one_program_quantizes_any_shape(chip, format):
    program = rocq.compile(quantize_source(("?", "?"), "bf16", format), chip)
    for shape in [(1, 1), (3, 31), (130, 133), (2, 4099), (0, 64), (3, 0)]:
        x = varied(shape).astype(BF16)
        assert_same_bytes(program(x), rocq.quantize(x, format).parts)


@pytest.mark.parametrize("shape", [(70,), (2, 20000), (2, 4096), (300, 8), (200, 260)])
@pytest.mark.parametrize("format", ["mxfp4", "fp8", "fp8_tensor", "nvfp4"])
def test_quantizes_long_and_short_rows(format, shape):
    check_quantize("gfx942", varied(shape), "bf16", format)


@every_chip
@pytest.mark.parametrize("format", [*PRESETS, *SPELLED_OUT])
@pytest.mark.parametrize(("sparse", "element"), [(False, "f32"), (True, "bf16")])
def test_dequantizes_ragged_rows(chip, format, sparse, element):
    shape = (2, 19, 165)
    parts = reference.random_parts(np.random.default_rng(1), shape, format, sparse)
    q = rocq.QTensor.from_parts(format, shape, parts, sparse)
    (x,) = run(chip, dequantize_source((2, "?", 165), format, element, sparse), q)
    assert_same_values(x, reference.decode(parts, shape, format, sparse))


@every_chip
@pytest.mark.parametrize("element", [*list(reference.FLOATS)[:6], *reference.INTEGER_BITS])
def test_dequantizes_every_code(chip, element):
    """Under every E8M0 scale, or under f16 scales of every exponent."""
    is_mx = element in reference.FLOATS or element == "mxint8"
    extras = ", zero_points" * (element == "uint4")
    format = f"<{element}, scale = {'e8m0' if is_mx else 'f16'}, block = 1x256{extras}>"
    bits, shape = reference.parse(format).bits, (256, 256)
    rows = np.arange(256, dtype=np.uint8)[:, None]
    parts = [
        reference.pack(np.broadcast_to(np.arange(256) % 2**bits, shape), bits),
        rows if is_mx else (rows.astype(np.uint16) * 257).view(np.float16),
        *([rows % 16] if extras else []),
    ]
    q = rocq.QTensor.from_parts(format, shape, parts)
    (x,) = run(chip, dequantize_source(shape, format, "f32"), q)
    assert_same_values(x, reference.decode(parts, shape, format))


@every_chip
@pytest.mark.parametrize("format", [*PRESETS, *SPELLED_OUT[:2]])
def test_sparsifies_by_magnitude(chip, format):
    shape = (9, 165)
    parts = reference.random_parts(np.random.default_rng(2), shape, format)
    q = rocq.QTensor.from_parts(format, shape, parts)
    (s,) = run(chip, sparsify_source(("?", 165), format), q)
    assert_same_bytes(s, reference.sparsify(parts, shape, format))


def legal_mask(shape):
    """Each of the 11 patterns with at most two marks, in turn."""
    patterns = [code for code in range(16) if code.bit_count() <= 2]
    groups = np.resize(patterns, (shape[0], -(-shape[1] // 4), 1))
    return (groups >> np.arange(4) & 1).reshape(shape[0], -1)[:, : shape[1]]


@every_chip
@pytest.mark.parametrize(
    ("format", "element"), [("f16", "i1"), ("fp8", "i8"), ("uint4_g32", "i8"), ("q2_0", "i1")]
)
def test_sparsifies_by_a_mask(chip, format, element):
    shape = (5, 70)
    parts, mask = reference.random_parts(np.random.default_rng(3), shape, format), legal_mask(shape)
    q = rocq.QTensor.from_parts(format, shape, parts)
    (s,) = run(chip, sparsify_source(shape, format, element), q, mask.astype(DTYPES[element]))
    assert_same_bytes(s, reference.sparsify(parts, shape, format, mask))


def test_refuses_a_mask_that_breaks_the_pattern():
    q, mask = rocq.quantize(varied((3, 16)), "fp8"), np.zeros((3, 16), np.int8)
    mask[2, 5:8] = 1
    with pytest.raises(ValueError, match=r"argument 1: the mask keeps 3 .* row 2, group 1"):
        run("gfx942", sparsify_source((3, 16), "fp8", "i8"), q, mask)


def test_refuses_such_a_mask_when_it_is_reshaped_and_bound_for_a_gpu(hip):
    w, flat, s = tensor((2, 6), "f16"), tensor((12,), "i8"), quantized((2, 6), "f16", sparse=True)
    body = [
        f"%m = tensor.expand_shape %flat [[0, 1]] output_shape [2, 6] : {flat} into tensor<2x6xi8>",
        f"%s = rocq.sparsify %w mask(%m : tensor<2x6xi8>) : {w} -> {s}",
    ]
    program = rocq.compile(function({"w": w, "flat": flat}, body, {"s": s}), "gfx942")
    assert program.device == "hip:1"
    ones, mask = np.ones((2, 6), np.float16), np.int8([0, 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0])
    np.testing.assert_array_equal(program(ones, mask).dequantize().ravel(), mask)
    mask[8] = 1
    with pytest.raises(ValueError, match=r"argument 1: the mask keeps 3 .* row 1, group 0"):
        program(ones, mask)


def test_refuses_indices_that_are_out_of_order():
    shape = (3, 12)
    parts = {"data": tensor((3, 12), "i8"), "indices": tensor((3, 2), "i8")}
    t, s = tensor(shape, "f16"), quantized(shape, "f16", sparse=True)
    body = [
        f"%s = rocq.assemble %data, %indices : {', '.join(parts.values())} -> {s}",
        f"%y = rocq.dequantize %s : {s} -> {t}",
    ]
    program = rocq.compile(function(parts, body, {"y": t}), "gfx942")
    data = np.ones((3, 6), np.float16).view(np.uint8)
    # The last nibble of each row is spare.
    indices = np.array([[0x44, 0x04]] * 3, np.uint8)
    np.testing.assert_array_equal(program(data, indices), [[1, 1, 0, 0] * 3] * 3)
    indices[2, 0] = 0x14
    with pytest.raises(ValueError, match=r"argument 1: the 2:4 indices of row 2, group 1"):
        program(data, indices)


@every_chip
def test_what_complies_loses_nothing(chip):
    shape = (4, 88)
    x = np.where(legal_mask(shape), varied(shape), 0).astype(np.float16)
    x[0, 4] = np.nan
    t, s = tensor(shape, "f16"), quantized(shape, "f16", sparse=True)
    body = [f"%s = rocq.sparsify %x : {t} -> {s}", f"%y = rocq.dequantize %s : {s} -> {t}"]
    sparse, y = run(chip, function({"x": t}, body, {"s": s, "y": t}), x)
    assert_same_values(y, x)
    assert_same_values(sparse.dequantize(), x)


@pytest.mark.parametrize("format", ["mxfp4", "uint4_g32", "nvfp4", "fp8_block128"])
def test_takes_a_tensor_apart_and_puts_it_together(format):
    shape = (5, 70)
    x = varied(shape).astype(np.float32)
    parts = reference.sparsify(reference.encode(x, format), shape, format)
    names = {np.float16: "f16", np.float32: "f32", np.uint8: "i8"}
    stored = {f"p{i}": tensor(p.shape, names[p.dtype.type]) for i, p in enumerate(parts)}
    values, types = ", ".join(f"%{name}" for name in stored), ", ".join(stored.values())
    t, q, s = tensor(shape, "f32"), quantized(shape, format), quantized(shape, format, True)

    body = [
        f"%q = rocq.quantize %x : {t} -> {q}",
        f"%s = rocq.sparsify %q : {q} -> {s}",
        f"{values} = rocq.disassemble %s : {s} -> {types}",
    ]
    pieces = run("gfx942", function({"x": t}, body, stored), x)
    body = [f"%s = rocq.assemble {values} : {types} -> {s}"]
    (whole,) = run("gfx942", function(stored, body, {"s": s}), *pieces)
    assert_same_bytes(whole, parts)


@pytest.mark.parametrize("format", MX[:5])
def test_gfx950_scales_as_it_converts(format):
    x = varied((2, 64)).astype(BF16)
    program = rocq.compile(quantize_source(x.shape, "bf16", format), "gfx950")
    (launch,) = program.emulate(x).launches
    assert any(name.startswith("v_cvt_scalef32_") for name in launch.counters.opcodes)


@every_chip
@pytest.mark.parametrize(
    "source",
    [quantize_source((4, 256), "bf16", "mxfp4"), dequantize_source((4, 256), "int4_g32", "f16")],
    ids=["quantize", "dequantize"],
)
def test_data_moves_16_bytes_at_a_time(chip, source):
    """The one narrower access is that of the scale."""
    accesses = re.findall(r"\tbuffer_(?:load|store)_(\w+)", rocq.emit(source, "asm", chip))
    assert len(accesses) == 6
    assert accesses.count("dwordx4") + accesses.count("b128") == 5


# Faults that users of other kernels have met.


def dequantize_bytes(chip, format, data, scale):
    shape = (1, len(data) * 8 // reference.parse(format).bits)
    q = rocq.QTensor(format, shape, np.array([data], np.uint8), np.float32([[scale]]))
    return run(chip, dequantize_source(shape, format, "f32"), q)[0][0]


@every_chip
def test_a_float_scale_keeps_its_mantissa(chip):
    x = dequantize_bytes(chip, "<e2m1, scale = f32, block = 1x32>", [0x44] * 16, 1.6)
    np.testing.assert_array_equal(x, np.float32(3.2))


@every_chip
def test_fp8_bytes_mean_the_same_on_every_chip(chip):
    ocp = dequantize_bytes(chip, "fp8", [0x38, 0x7E, 0x80, 0x7F], 1)
    np.testing.assert_array_equal(ocp, [1, 448, 0, np.nan])
    fnuz = dequantize_bytes(chip, "fp8_fnuz", [0x80, 0x7F], 1)
    np.testing.assert_array_equal(fnuz, [np.nan, 240])


@every_chip
def test_tiny_and_zero_blocks_have_scale_zero(chip):
    x = np.float32([[2.0**-126] * 32, [0] * 32])
    (q,) = run(chip, quantize_source(x.shape, "f32", "mxfp8_e4m3"), x)
    assert q.scales.tolist() == [[0], [0]]
    assert q.data.tolist() == [[0x40] * 32, [0] * 32]
