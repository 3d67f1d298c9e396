"""What collectives compute, and what they send."""

import itertools
import re
import subprocess
import sys

import collective_reference as expected
import collectives as benchmark
import numpy as np
import pytest
import reference
from collective_reference import CHIPS, CODECS, RANKS, TYPES, assert_same, build, operands
from environment import ROOT

import rocq
from rocq._operands import lazy_zeros

# The values that a workgroup holds at once.
STEP = 8192
# Each codec once, while chips, ranks and types take turns.
SOME = [
    (codec, CHIPS[i % 3], RANKS[i // 3], ("f16", "bf16")[i % 2])
    for i, codec in enumerate(reversed(CODECS))
]


def kernels(program):
    return [launch["report"] for launch in program.plan["launches"]]


@pytest.mark.parametrize(("chip", "ranks", "codec"), list(itertools.product(CHIPS, RANKS, CODECS)))
def test_two_shots_match_the_reference(chip, ranks, codec):
    type = ("f16", "bf16")[(CHIPS.index(chip) + RANKS.index(ranks)) % 2]
    # Every rank owns some of it, and it ends within a block.
    length = (ranks - 1) * STEP + 1000
    x = operands(ranks, length, type)
    x[0, 100], x[-1, 200], x[1, 300:364] = np.nan, -np.inf, 0
    program = build(chip, ranks, length, type, f"codec = {codec} shots = 2")
    assert_same(program.emulate(x, seed=ranks).outputs[0], expected.all_reduce(x, codec))
    assert not program.report["kernels"][0]["scratch_bytes"]


@pytest.mark.parametrize(("codec", "chip", "ranks", "type"), SOME)
def test_one_shot_gives_the_bits_of_two(codec, chip, ranks, type):
    program = build(chip, ranks, "3x1001", type, f"codec = {codec}")
    assert [kernel["shots"] for kernel in kernels(program)] == [1]
    x = operands(ranks, (3, 1001), type)
    assert_same(program(x), expected.all_reduce(x, codec))


@pytest.mark.parametrize(("codec", "chip", "ranks", "type"), SOME)
def test_reduce_scatter_fills_up_the_first_axis(codec, chip, ranks, type):
    result = "f32" if codec in ("none", "int4") else type
    program = build(chip, ranks, "?x7", type, f"codec = {codec}", "reduce_scatter", f"?x7x{result}")
    for rows in 1, 8 * ranks, 1201 * ranks - 1:
        x = operands(ranks, (rows, 7), type)
        assert_same(program(x), expected.reduce_scatter(x, codec, TYPES[result]))


@pytest.mark.parametrize(("codec", "chip", "ranks", "type"), SOME)
def test_all_gather_joins_the_first_axis(codec, chip, ranks, type):
    program = build(chip, ranks, "?", type, f"codec = {codec}", "all_gather", f"?x{type}")
    for length in 1, 64, STEP + 3:
        x = operands(ranks, length, type)
        assert_same(program(x), expected.all_gather(x, codec))


@pytest.mark.parametrize("chip", CHIPS)
def test_any_length(chip):
    program = build(chip, 2, "?", "bf16", "codec = int4 shots = 2")
    for length in 0, 1, 2, 31, 33, STEP - 1, STEP, 2 * STEP, 2 * STEP + 9:
        x = operands(2, length)
        assert_same(program(x), expected.all_reduce(x, "int4"))


def test_a_message_of_more_tiles_than_workgroups():
    program = build("gfx1201", 2, "?", "bf16", "shots = 2")
    x = operands(2, 66 * 2 * STEP + 5)
    emulation = program.emulate(x, seed=1)
    assert emulation.ranks[0].workgroups == 23
    assert_same(emulation.outputs[0], expected.all_reduce(x))


@pytest.mark.parametrize(("target", "units"), [("mi300a", 228), ("mi355x", 256), ("r9700", 32)])
def test_all_workgroups_of_a_huge_message_are_resident(target, units):
    program = build(target, 2, f"{units * 1024}x65536", "bf16")
    (launch,) = program.plan["launches"]
    assert units * 0.9 < launch["grid"][0] <= units
    assert program.report["kernels"][0]["workgroups_per_unit"] >= 1
    assert {buffer["kind"] for buffer in program.plan["buffers"]} == {"argument", "result", "peer"}
    peers = {i for i, buffer in enumerate(program.plan["buffers"]) if buffer["kind"] == "peer"}
    assert max(a["bytes"] for a in launch["arguments"] if a.get("buffer") in peers) <= 64 << 20


@pytest.mark.parametrize("codec", CODECS)
def test_extreme_values(codec):
    """bf16 keeps its range, tiny values do not shrink, and sums are wider than the data."""
    for type, cases in [("bf16", [131072, 1e38, 1e-30]), ("f16", [2**-24, 1e-6, 1e-3, 20000])]:
        x = np.array([np.repeat(cases, 32)] * 2).astype(TYPES[type])
        x = np.pad(x, [(0, 0), (0, 128 - x.shape[1])])
        y = build("gfx950", 2, 128, type, f"codec = {codec}")(x)
        assert_same(y, expected.all_reduce(x, codec))
        total = x.astype(np.float64).sum(axis=0)
        # Only a power of two does not fit a block's largest value, or nearly.
        np.testing.assert_allclose(y[0].astype(np.float64), total, 0.2 if codec == "mxfp4" else 0.1)


def test_a_message_past_4_gib():
    rows, last = 2**18 + 1, 2**18 % 240
    x = lazy_zeros((rows, STEP), np.dtype(np.float16))
    x[-1] = 3
    program = build("gfx950", 2, f"?x{STEP}", "f16", "shots = 1")
    outputs = program.emulate([x, x], workgroups=[(last,)], checks=False).outputs[0]
    assert all((y[-1] == 6).all() and not y[0].any() for y in outputs)


def test_bf16_sums_past_the_range_of_f16():
    x = np.full((2, 128), 131072, reference.BF16)
    assert (build("gfx950", 2, 128, "bf16", "codec = none")(x) == 262144).all()


def test_a_sum_that_an_f16_scale_cannot_reach_is_nan():
    x = np.ones((4, 64), np.float16)
    x[:, 0] = 60000
    y = build("gfx950", 4, "?", "f16", "codec = int3")(x)
    assert np.isnan(y[:, :32]).all()
    np.testing.assert_allclose(y[:, 32:], 4, rtol=2**-8)


def test_sums_are_in_f32():
    x = np.array([[60000, 2048], [60000, 1], [-60000, 1], [-60000, 0]], np.float16)
    assert build("gfx942", 4, 2, "f16")(x).tolist() == [[0, 2050]] * 4


@pytest.mark.parametrize("codec", CODECS[1:])
def test_errors_keep_to_the_reported_bound(codec):
    bound = kernels(build("gfx950", 2, 128, "bf16", f"codec = {codec}"))[0]["error_bound"]
    x = np.random.default_rng(0).uniform(-1, 1, (2, 4096, 32)).astype(reference.BF16)
    exact = x.astype(np.float64)
    error = np.abs(expected.all_reduce(x, codec)[0].astype(np.float64) - exact.sum(axis=0))
    relative = error / np.abs(exact).max(axis=2, keepdims=True).sum(axis=0)
    assert bound / 2 < relative.max() <= bound + 2**-8


@pytest.mark.parametrize(
    ("codec", "bytes"),
    list(zip(CODECS, [2, 1.0625, 1.0625, 0.8125, 0.5625, 0.4375, 0.53125, 0.5625], strict=True)),
)
def test_wire_bytes(codec, bytes):
    length, flags = STEP + 1000, 2 * 8
    program = build("gfx950", 2, length, "bf16", f"codec = {codec} shots = 2")
    regions = program.emulate(operands(2, length)).ranks[0].regions
    assert regions["peer memory of rank 1"].written.bytes == -(-length // 32) * 32 * bytes + flags


@pytest.mark.parametrize("codec", ["fp4", "mxfp4"])
def test_gfx950_converts_fp4_in_hardware(codec):
    program = build("gfx950", 2, 128, "f16", f"codec = {codec}")
    opcodes = " ".join(program.emulate(operands(2, 128, "f16")).ranks[0].opcodes)
    assert re.search("v_cvt_scalef32_pk_fp4_f", opcodes)
    assert "v_cvt_scalef32_pk_f32_fp4" in opcodes


def choices(ranks, options):
    """The codec, shots and least size in bytes of each variant, without making machine code."""
    text = rocq.emit(expected.source(ranks, "?", "f16", options), "tile", "mi300x")
    found = re.findall(r'from (\d+) to .*codec = "(\w+)".*shots = (\d)', text)
    return [(codec, int(shots), 2 * int(values)) for values, codec, shots in found]


@pytest.mark.parametrize(
    ("bound", "codec"),
    [(0, "none"), (0.005, "none"), (0.01, "int8"), (0.1, "int6"), (0.2, "int4"), (0.5, "int3")],
)
def test_auto_takes_the_narrowest_codec_within_the_bound(bound, codec):
    variants = choices(2, f"codec = auto max_error = {bound}")
    assert variants[0] == ("none", 1, 0)
    assert variants[-1][:2] == (codec, 2)


@pytest.mark.parametrize("ranks", RANKS)
@pytest.mark.parametrize(
    ("codec", "bound", "slack"), [("int4", 0.2, 1), ("int6", 0.05, 2), ("int8", 0.01, 2)]
)
def test_auto_starts_to_compress_where_quickreduce_gains(ranks, codec, bound, slack):
    """Published sizes are powers of two. The model was fitted to int4, and not to the others."""
    published = benchmark.PUBLISHED_CROSSOVERS[codec][ranks] << 20
    variants = choices(ranks, f"codec = auto max_error = {bound}")
    crossover = min(size for name, _, size in variants if name == codec)
    assert published / 2 < crossover <= published * slack


def test_the_benchmark_counts_and_models():
    run = benchmark.AllReduce("mi300x", 2, "int4")
    for size in benchmark.SIZES:
        counts = run.count(size)
        assert counts.link_bytes == pytest.approx(0.5625, abs=0.005)
        assert counts.error == pytest.approx(0.137, abs=0.005)
        if published := benchmark.PUBLISHED.get((2, size)):
            assert run.microseconds(size) == pytest.approx(published[-1], rel=0.25)
    assert run.count(benchmark.GIB).vector_instructions < 16


def test_auto_runs_the_variant_for_the_size():
    program = build("gfx1201", 2, "?x4096", "bf16", "codec = auto max_error = 0.2")
    first = next(each for each in program.plan["launches"] if each["report"]["codec"] == "int4")
    rows = -(-first["when"]["min"] // 4096)
    for count, codec in (rows - 1, "none"), (rows, "int4"):
        x = operands(2, (count, 4096))
        assert_same(program(x), expected.all_reduce(x, codec))


def test_all_collectives_of_a_program_have_the_same_ranks():
    text = expected.source(2).replace(
        "return %y", "%z = rocq.all_reduce %y ranks = 4 : tensor<?xbf16>\n return %z"
    )
    with pytest.raises(rocq.CompileError, match=r"is over 4 ranks, but an earlier .* over 2"):
        rocq.compile(text, "gfx942")


def norm_source(collective, columns, format):
    x, wide = f"tensor<?x{columns}xbf16>", f"tensor<?x{columns}xf32>"
    q = f"!rocq.tensor<?x{columns}, {format}>"
    signature = x if "all_reduce" in collective else f"{x} -> {x}"
    return f"""
    #all = affine_map<(m, n) -> (m, n)>
    #row = affine_map<(m, n) -> (m)>
    func.func @f(%x: {x}, %residual: {x}) -> ({x}, {wide}, {q}) {{
      %y = rocq.{collective} : {signature}
      %stream = arith.addf %y, %residual : {x}
      %s = arith.extf %stream : {x} to {wide}
      %c0 = arith.constant 0 : index
      %rows = tensor.dim %y, %c0 : {x}
      %zero = arith.constant 0.0 : f32
      %zeros = tensor.splat %zero[%rows] : tensor<?xf32>
      %squares = linalg.generic {{indexing_maps = [#all, #row],
                                 iterator_types = ["parallel", "reduction"]}}
          ins(%s : {wide}) outs(%zeros : tensor<?xf32>) {{
      ^bb0(%a: f32, %total: f32):
        %square = arith.mulf %a, %a : f32
        %next = arith.addf %total, %square : f32
        linalg.yield %next : f32
      }} -> tensor<?xf32>
      %normed = linalg.generic {{indexing_maps = [#all, #row, #all],
                                iterator_types = ["parallel", "parallel"]}}
          ins(%s, %squares : {wide}, tensor<?xf32>) outs(%s : {wide}) {{
      ^bb0(%a: f32, %total: f32, %unused: f32):
        %count = arith.constant {columns}.0 : f32
        %mean = arith.divf %total, %count : f32
        %inverse = math.rsqrt %mean : f32
        %unit = arith.mulf %a, %inverse : f32
        linalg.yield %unit : f32
      }} -> {wide}
      %q = rocq.quantize %normed : {wide} -> {q}
      return %stream, %normed, %q : {x}, {wide}, {q}
    }}"""


@pytest.mark.parametrize(
    ("chip", "op", "ranks", "codec", "shots", "rows", "columns", "format", "launches"),
    [
        ("gfx950", "all_reduce", 4, "fp4", 2, 11, 4096, "mxfp4", 1),
        ("gfx942", "all_reduce", 2, "int6", 2, 5, 2880, "fp8", 1),
        ("gfx1201", "all_reduce", 8, "none", 2, 9, 7168, "fp8_g128", 1),
        ("gfx942", "all_reduce", 8, "int8", 1, 1, 16384, "mxfp8_e4m3", 1),
        ("gfx1201", "all_reduce", 2, "int3", 1, 130, 96, "int4_g32", 1),
        ("gfx950", "reduce_scatter", 2, "mxfp4", None, 10, 4096, "fp8", 1),
        ("gfx942", "all_gather", 4, "fp8", None, 3, 2048, "mxfp4", 1),
        # Rows that hold no whole blocks, that no slot holds, or that blocks of 16 divide.
        ("gfx950", "all_reduce", 2, "int4", 1, 3, 100, "fp8", 2),
        ("gfx950", "all_reduce", 8, "none", 1, 1, 16384, "fp8", 2),
        ("gfx950", "all_reduce", 2, "int4", 1, 3, 64, "<int4, scale = f16, block = 1x16>", 2),
    ],
)
def test_residual_norm_and_quantize_fuse(
    chip, op, ranks, codec, shots, rows, columns, format, launches
):
    collective = f"{op} %x ranks = {ranks} codec = {codec}" + f" shots = {shots}" * bool(shots)
    program = rocq.compile(norm_source(collective, columns, format), chip, device="emulator")
    assert len(program.plan["launches"]) == launches

    x = operands(ranks, (rows, columns))
    y = getattr(expected, op)(x, codec)
    residual = operands(ranks, y.shape[1:], seed=1)
    stream, normed, q = program.emulate(x, residual, seed=1).outputs
    assert_same(stream, y + residual)
    wide = stream.astype(np.float64)
    np.testing.assert_allclose(normed, wide / np.sqrt((wide**2).mean(-1, keepdims=True)), 1e-5)
    np.testing.assert_array_equal(
        q.dequantize(), reference.round_trip(normed, format).astype(np.float32)
    )


def test_collectives_overlap_a_product_and_keep_their_order():
    x, w = "tensor<64x256xbf16>", "tensor<256x256xbf16>"
    program = rocq.compile(
        f"""func.func @f(%a: {x}, %b: {x}, %w: {w}) -> ({x}, {x}, {x}) {{
          %first = rocq.all_reduce %a ranks = 2 : {x}
          %second = rocq.all_reduce %b ranks = 2 codec = int8 : {x}
          %product = rocq.matmul %a, %w : {x}, {w} -> {x}
          return %first, %second, %product : {x}, {x}, {x}
        }}""",
        "mi300x",
        device="emulator",
    )
    launches = program.plan["launches"]
    first, second = (launch for launch in launches if "reduce" in launch["kernel"])
    product, *_ = (launch for launch in launches if "reduce" not in launch["kernel"])
    # The second takes longer, so only the rule can have put it last.
    assert (first["report"]["codec"], second["report"]["codec"]) == ("none", "int8")
    assert second["start"] >= first["start"] + first["microseconds"]
    assert product["stream"] != first["stream"]
    assert product["start"] < first["start"] + first["microseconds"]

    a, b = operands(2, (64, 256)), operands(2, (64, 256), seed=1)
    identity = np.eye(256).astype(reference.BF16)
    for seed in range(3):
        outputs = program.emulate(a, b, [identity] * 2, seed=seed).outputs
        assert_same(outputs[0], expected.all_reduce(a))
        assert_same(outputs[1], expected.all_reduce(b, "int8"))
        assert_same(outputs[2], a)


def test_the_tensor_parallel_example_matches_one_device():
    example = ROOT / "examples" / "tensor_parallel_mlp.py"
    output = subprocess.check_output([sys.executable, example], text=True)
    assert re.findall(r"(\d) ranks, int6.*ranks agree", output) == ["2", "4", "8"]


@pytest.mark.parametrize("chip", CHIPS)
def test_a_collective_writes_the_packed_operand_of_a_product(chip):
    x, q, w = "tensor<?x160xbf16>", "!rocq.tensor<?x160, mxfp4>", "!rocq.tensor<64x160, mxfp4>"
    program = rocq.compile(
        f"""func.func @f(%x: {x}, %w: {w} {{rocq.weight}}) -> tensor<?x64xf32> {{
          %sum = rocq.all_reduce %x ranks = 2 codec = int8 shots = 2 : {x}
          %q = rocq.quantize %sum : {x} -> {q}
          %y = rocq.matmul %q, %w : {q}, {w} -> tensor<?x64xf32>
          return %y : tensor<?x64xf32>
        }}""",
        chip,
        device="emulator",
    )
    assert not any("quantize" in launch["kernel"] for launch in program.plan["launches"])
    values = operands(2, (37, 160))
    weight = rocq.quantize(operands(1, (64, 160), "f32")[0], "mxfp4")
    lhs = reference.round_trip(expected.all_reduce(values, "int8"), "mxfp4")
    y = program(values, [weight] * 2)
    np.testing.assert_allclose(y, lhs @ weight.dequantize().T, rtol=1e-5, atol=1e-2)


@pytest.mark.parametrize("shape", [(0, 64), (64,), (5, 64), (2, 3, 32)])
def test_two_collectives_meet_in_one_op(shape):
    x = f"tensor<{'x'.join(map(str, shape))}xf16>"
    program = rocq.compile(
        f"""func.func @f(%a: {x}, %b: {x} {{rocq.weight}}) -> ({x}, {x}) {{
          %square = arith.mulf %a, %a : {x}
          %first = rocq.all_reduce %square ranks = 2 : {x}
          %second = rocq.all_reduce %b ranks = 2 codec = fp8 : {x}
          %sum = arith.addf %first, %second : {x}
          %y = arith.subf %sum, %square : {x}
          return %y, %second : {x}, {x}
        }}""",
        "gfx950",
        device="emulator",
    )
    a, b = operands(2, shape, "f16"), operands(2, shape, "f16", seed=1)
    y, second = program(a, b)
    assert_same(second, expected.all_reduce(b, "fp8"))
    assert_same(y, expected.all_reduce(a * a) + second - a * a)
