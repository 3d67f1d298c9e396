"""Kernels written in rocq_block, on the emulator, whose findings show any race."""

import subprocess

import numpy as np
import pytest
from sources import CHIPS

import rocq

pytestmark = pytest.mark.parametrize("chip", CHIPS)

LANES = {"gfx942": 64, "gfx950": 64, "gfx1100": 32, "gfx1201": 32}
ELEMENTS = {4: "f4E2M1FN", 6: "f6E2M3FN", 8: "i8", 16: "bf16", 32: "f32"}
# The fewest elements that fill whole bytes, and the fewest that LDS moves together.
WHOLE_BYTES = {4: 2, 6: 4, 8: 1, 16: 1, 32: 1}
LDS_GROUP = WHOLE_BYTES | {6: 32}


class Kernels:
    """Compiles many kernels at once. Each takes pointers, and then `%n`, which is also `s0`."""

    def __init__(self, chip):
        self.chip, self.texts = chip, []

    def add(self, pointers, body, waves):
        """Returns a function that launches one workgroup, once all are compiled."""
        name, threads = f"kernel{len(self.texts)}", waves * LANES[self.chip]
        arguments = "".join(f"%{each}: !llvm.ptr<1>, " for each in pointers.split())
        self.texts.append(f"""
            gpu.func @{name}({arguments}%n: i32 {{rocq_plan.size = #rocq_plan<size[s0]>}}) kernel
                attributes {{known_block_size = array<i32: {threads}, 1, 1>}} {{
              %c0 = arith.constant 0 : i32
              {body}
              gpu.return
            }}""")
        return lambda *arrays, n=0: rocq.emulator.launch(
            self.hsaco, name, 1, threads, [*arrays, np.int32(n)]
        )

    def compile(self):
        text = "gpu.module @kernels {" + "".join(self.texts) + "}"
        command = ["rocq-compile", "--target", self.chip, "-o", "-"]
        done = subprocess.run(command, input=text.encode(), capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        assert not done.stderr, "a remark says that a pass declined"
        self.hsaco = done.stdout


def bases(rows, columns):
    """Those of the columns, and then of the rows, of the part that a layout covers."""
    down, across = ((side & -side).bit_length() - 1 for side in (rows, columns))
    return [[0, 1 << bit] for bit in range(across)] + [[1 << bit, 0] for bit in range(down)]


def shuffled(rng, items, keep=0):
    return items[:keep] + [items[keep + i] for i in rng.permutation(len(items) - keep)]


def random_layout(rng, shape, chip, waves, vector=1):
    """A lane holds at least `vector` neighbours. One lane or wave bit may repeat the data."""
    lane_bits, wave_bits, kept = (each.bit_length() - 1 for each in (LANES[chip], waves, vector))
    order = shuffled(rng, bases(*shape), kept)
    count = min(lane_bits + wave_bits - int(rng.integers(2)), len(order) - kept)
    registers, spread = order[: len(order) - count], order[len(order) - count :]
    spread = shuffled(rng, spread + [[0, 0]] * (lane_bits + wave_bits - count))
    lanes, rest = spread[:lane_bits], spread[lane_bits:]
    return f"#rocq_block.layout<register = {registers}, lane = {lanes}, wave = {rest}>"


def tile(shape, element, layout=None):
    return f"tensor<{shape[0]}x{shape[1]}x{element}{f', {layout}' if layout else ''}>"


def random_codes(rng, shape, bits):
    return rng.integers(0, 1 << bits, shape, dtype=np.uint64)


def pack(codes, bits):
    """Each row as a little-endian bit stream that starts at a whole byte."""
    stream = (codes[..., None] >> np.arange(bits, dtype=np.uint64)).astype(np.uint8) & 1
    return np.packbits(stream.reshape(len(codes), -1), axis=1, bitorder="little")


def pack_panels(codes, bits, order):
    """`order` has the row and the column that each bit of an offset stands for."""
    offsets = np.arange(1 << len(order))[:, None] >> np.arange(len(order)) & 1
    rows, columns = (offsets @ np.array(order)).T
    height, width = rows.max() + 1, columns.max() + 1
    panels = codes.reshape(len(codes) // height, height, -1, width).swapaxes(1, 2)
    stream = pack(panels[:, :, rows, columns].reshape(len(panels), -1), bits)
    if bits != 6:
        return stream
    groups = stream.reshape(len(stream), -1, 24)
    return np.hstack([part.reshape(len(stream), -1) for part in np.split(groups, [16], axis=2)])


def copy(source, target, loaded, stored=None, origin="0, 0", bounds=""):
    """From the view `source` of `%x` to the view `target` of `%y`."""
    return f"""
        %from = rocq_block.view %x[{origin}] : {source}
        %to = rocq_block.view %y[{origin}] {bounds} : {target}
        %a = rocq_block.load %from[0, 0] : {source} -> {loaded}
        %b = rocq_block.convert_layout %a : {loaded} -> {stored or loaded}
        rocq_block.store %b, %to[0, 0] : {stored or loaded} -> {target}"""


def test_a_tile_keeps_its_elements_from_one_layout_to_another(chip):
    rng, kernels, cases = np.random.default_rng(CHIPS.index(chip)), Kernels(chip), []
    for bits, element in ELEMENTS.items():
        for shape, waves in [((16, 64), 1), ((32, 64), 4), ((24, 64), 2)]:
            view = f"<{list(shape)}, {element}>"
            layouts = [random_layout(rng, shape, chip, waves, LDS_GROUP[bits]) for _ in range(2)]
            body = copy(view, view, *(tile(shape, element, each) for each in layouts))
            cases.append((kernels.add("x y", body, waves), bits, shape, body))
    kernels.compile()

    for launch, bits, shape, body in cases:
        x = pack(random_codes(rng, shape, bits), bits)
        y = ~x
        launch(x, y)
        np.testing.assert_array_equal(y, x, body)


def test_lds_keeps_a_tile_under_any_swizzle(chip):
    """The lower half of the tile is written, and the right half of that is read."""
    rng, kernels, cases = np.random.default_rng(10 + CHIPS.index(chip)), Kernels(chip), []
    for bits in (4, 8, 16, 32):
        element, vector = ELEMENTS[bits], WHOLE_BYTES[bits]
        kept = vector.bit_length() - 1
        order = shuffled(rng, bases(16, 64), kept)
        for high in rng.integers(kept + 1, len(order), 3):
            order[high] = np.bitwise_xor(order[high], order[rng.integers(kept, high)]).tolist()
        lds = f"<16x64x{element}, #rocq_block.layout<offset = {order}>>"
        whole = tile((32, 64), element, random_layout(rng, (32, 64), chip, 2, vector))
        part = tile((16, 32), element, random_layout(rng, (16, 32), chip, 2, vector))
        body = f"""
            %from = rocq_block.view %x[0, 0] : <[32, 64], {element}>
            %to = rocq_block.view %y[0, 0] : <[16, 32], {element}>
            %buffer = rocq_block.alloc : {lds}
            %a = rocq_block.load %from[0, 0] : <[32, 64], {element}> -> {whole}
            rocq_block.write %a[16, 0] to %buffer : {whole} -> {lds}
            rocq_block.barrier
            %b = rocq_block.read %buffer[0, 32] : {lds} -> {part}
            rocq_block.store %b, %to[0, 0] : {part} -> <[16, 32], {element}>"""
        cases.append((kernels.add("x y", body, 2), bits, body))
    kernels.compile()

    for launch, bits, body in cases:
        x = random_codes(rng, (32, 64), bits)
        expected = pack(x[16:, 32:], bits)
        y = ~expected
        launch(pack(x, bits), y)
        np.testing.assert_array_equal(y, expected, body)


def test_panels_are_written_and_read_in_their_order(chip):
    rng, kernels, cases = np.random.default_rng(20 + CHIPS.index(chip)), Kernels(chip), []
    shape = (16, 128)
    for bits, element in ELEMENTS.items():
        vector = LDS_GROUP[bits]
        order = shuffled(rng, bases(8, 64), vector.bit_length() - 1)
        plain = f"<{list(shape)}, {element}>"
        panels = f"<{list(shape)}, {element}, panel = #rocq_block.layout<offset = {order}>>"
        for views in [(plain, panels), (panels, plain)]:
            body = copy(*views, tile(shape, element, random_layout(rng, shape, chip, 2, vector)))
            cases.append((kernels.add("x y", body, 2), bits, order, views[0] == plain, body))
    kernels.compile()

    for launch, bits, order, writes_panels, body in cases:
        codes = random_codes(rng, shape, bits)
        forms = [pack(codes, bits), pack_panels(codes, bits, order)]
        x, expected = forms if writes_panels else reversed(forms)
        y = ~expected
        launch(x, y)
        np.testing.assert_array_equal(y, expected, body)


@pytest.mark.parametrize("columns", [45, 56])
def test_what_lies_outside_a_view_reads_as_zero_and_is_not_written(chip, columns):
    """The tile starts at row 16 and column 32, and hangs over both edges of the matrix."""
    rng, kernels, cases = np.random.default_rng(columns + CHIPS.index(chip)), Kernels(chip), []
    for bits, element in ELEMENTS.items():
        ragged, whole = f"<[s0, {columns}], {element}>", f"<[32, 64], {element}>"
        held = tile((16, 32), element, random_layout(rng, (16, 32), chip, 2, WHOLE_BYTES[bits]))
        load = kernels.add("x y", copy(ragged, whole, held, origin="16, 32"), 2)
        store = kernels.add("x y", copy(whole, ragged, held, origin="16, 32"), 2)
        cases.append((load, store, bits, held))
    kernels.compile()

    for load, store, bits, held in cases:
        for rows in (5, 16, 21, 32):
            x, before = random_codes(rng, (2, 32, 64), bits)
            inside = np.s_[16:rows, 32:columns]

            y, expected = pack(before, bits), before.copy()
            expected[16:, 32:] = 0
            expected[inside] = x[inside]
            load(pack(x[:rows, :columns], bits), y, n=rows)
            np.testing.assert_array_equal(y, pack(expected, bits), f"{rows} rows, {held}")

            y, expected = pack(before[:, :columns], bits), before[:, :columns].copy()
            expected[inside] = x[inside]
            store(pack(x, bits), y, n=rows)
            np.testing.assert_array_equal(y, pack(expected, bits), f"{rows} rows, {held}")


def test_a_store_keeps_to_the_rows_of_its_view(chip):
    rng, kernels, view = np.random.default_rng(30), Kernels(chip), "<[32, 16], i16>"
    held = tile((32, 16), "i16", random_layout(rng, (32, 16), chip, 2))
    first = "%first = arith.constant 3 : i32"
    body = first + copy(view, view, held, bounds="from %first to %n")
    launch = kernels.add("x y", body, 2)
    kernels.compile()

    x = rng.integers(1, 1000, (32, 16), dtype=np.int16)
    for end in (0, 3, 4, 19, 32, 40):
        y, expected = np.zeros_like(x), np.zeros_like(x)
        expected[3:end] = x[3:end]
        launch(x, y, n=end)
        np.testing.assert_array_equal(y, expected)


REDUCTIONS = [
    # The kind, the element, NumPy's two, and the shape of the result of 16 x 64.
    ("add", "f32", np.add, np.float32, (16, 1)),
    ("add", "i64", np.add, np.int64, (1, 1)),
    ("maxnumf", "f16", np.maximum, np.float16, (16, 4)),
    ("minimumf", "f32", np.minimum, np.float32, (1, 64)),
    ("minsi", "i8", np.minimum, np.int8, (4, 8)),
    ("maxui", "i16", np.maximum, np.uint16, (8, 2)),
    ("xor", "i32", np.bitwise_xor, np.int32, (2, 1)),
]


def test_reductions_cross_registers_lanes_and_waves(chip):
    rng, kernels, launches = np.random.default_rng(40 + CHIPS.index(chip)), Kernels(chip), []
    for kind, element, _, _, shape in REDUCTIONS:
        held = tile((16, 64), element, random_layout(rng, (16, 64), chip, 4))
        body = f"""
            %from = rocq_block.view %x[0, 0] : <[16, 64], {element}>
            %to = rocq_block.view %y[0, 0] : <{list(shape)}, {element}>
            %a = rocq_block.load %from[0, 0] : <[16, 64], {element}> -> {held}
            %b = rocq_block.reduce <{kind}> %a : {held} -> {tile(shape, element)}
            rocq_block.store %b, %to[0, 0] : {tile(shape, element)} -> <{list(shape)}, {element}>"""
        launches.append((kernels.add("x y", body, 4), body))
    kernels.compile()

    for (launch, body), (_, _, function, dtype, shape) in zip(launches, REDUCTIONS, strict=True):
        # Sums of such integers are exact in any order.
        x, y = rng.integers(-128, 128, (16, 64)).astype(dtype), np.zeros(shape, dtype)
        launch(x, y)
        blocks = x.reshape(shape[0], -1, shape[1], 64 // shape[1])
        np.testing.assert_array_equal(y, function.reduce(blocks, axis=(1, 3)), body)


def test_a_gather_reads_rows_blocks_or_elements(chip):
    """Each block is masked where its offset is negative."""
    rng, kernels, cases = np.random.default_rng(50 + CHIPS.index(chip)), Kernels(chip), []
    for bits, blocks, width in [(16, 1, 32), (8, 4, 32), (32, 32, 32), (16, 2, 64), (64, 32, 64)]:
        offsets, mask = tile((16, blocks), f"i{width}"), tile((16, blocks), "i1")
        held = tile((16, 32), f"i{bits}", random_layout(rng, (16, 32), chip, 2))
        body = f"""
            %first = arith.constant 64 : i64
            %size = arith.constant 1024 : i64
            %table = rocq_block.view %where[0, 0] : <[16, {blocks}], i{width}>
            %offsets = rocq_block.load %table[0, 0] : <[16, {blocks}], i{width}> -> {offsets}
            %zeros = arith.constant dense<0> : {offsets}
            %mask = arith.cmpi sge, %offsets, %zeros : {offsets}
            %a = rocq_block.gather %x[%offsets] from %first of %size mask(%mask : {mask})
                : {offsets} -> {held}
            %to = rocq_block.view %y[0, 0] : <[16, 32], i{bits}>
            rocq_block.store %a, %to[0, 0] : {held} -> <[16, 32], i{bits}>"""
        cases.append((kernels.add("x where y", body, 2), bits, blocks, width, body))
    kernels.compile()

    for launch, bits, blocks, width, body in cases:
        x, length = rng.integers(1, 128, 1024).astype(f"i{bits // 8}"), 32 // blocks
        where = rng.integers(-200 // length, 960 // length, (16, blocks)) * length
        y = np.full((16, 32), -1, x.dtype)
        launch(x, where.astype(f"i{width // 8}"), y)
        starts = np.repeat(where, length, axis=1)
        expected = np.where(starts >= 0, x[64 + starts + np.arange(32) % length], 0)
        np.testing.assert_array_equal(y, expected, body)


def matmul(chip, attributes, steps=None):
    """32 x 32 of `x * transpose(w)`, in steps of 64 columns; `%n` counts them by default."""
    instruction = f"v_{'mfma' if LANES[chip] == 64 else 'wmma'}_f32_16x16x16_f16"
    instruction += "_gfx11" * (chip == "gfx1100")
    operand, sums = tile((32, 64), "f16"), tile((32, 32), "f32")
    end = "arith.muli %n, %c64" if steps is None else f"arith.constant {64 * steps}"
    return f"""
        %c64 = arith.constant 64 : i32
        %end = {end} : i32
        %lhs = rocq_block.view %x[0, 0] : <[32, 512], f16>
        %rhs = rocq_block.view %w[0, 0] : <[32, 512], f16>
        %ones = arith.constant dense<1.0> : {sums}
        %sums = scf.for %k = %c0 to %end step %c64 iter_args(%c = %ones) -> {sums} : i32 {{
          %a = rocq_block.load %lhs[0, %k] in_bounds : <[32, 512], f16> -> {operand}
          %b = rocq_block.load %rhs[0, %k] in_bounds : <[32, 512], f16> -> {operand}
          %d = rocq_block.mma %a, %b, %c by <"{instruction}", waves = [1, 2], phase = [32, 32, 32]>
              : {operand}, {operand} -> {sums}
          scf.yield %d : {sums}
        }} {{{attributes}}}
        %to = rocq_block.view %y[0, 0] : <[32, 32], f32>
        rocq_block.store %sums, %to[0, 0] : {sums} -> <[32, 32], f32>"""


def assert_multiplies(launch, steps):
    x, w = np.random.default_rng(steps).integers(-4, 5, (2, 32, 512))
    y = np.zeros((32, 32), np.float32)
    launch(x.astype(np.float16), w.astype(np.float16), y, n=steps)
    np.testing.assert_array_equal(y, 1 + x[:, : 64 * steps] @ w[:, : 64 * steps].T, f"{steps=}")


@pytest.mark.parametrize("stages", [2, 3, 4])
def test_a_pipelined_loop_takes_any_trip_count_at_run_time(chip, stages):
    """On gfx950, four stages also end in branches over which LLVM miscounts wait states."""
    kernels = Kernels(chip)
    launch = kernels.add("x w y", matmul(chip, f"rocq_block.stages = {stages}"), 2)
    kernels.compile()
    for steps in range(8):
        assert_multiplies(launch, steps)


@pytest.mark.parametrize("peel", ["", ", rocq_block.peel"])
def test_a_pipelined_loop_takes_a_constant_trip_count(chip, peel):
    kernels = Kernels(chip)
    launches = {
        steps: kernels.add("x w y", matmul(chip, f"rocq_block.stages = 2{peel}", steps), 2)
        for steps in (0, 1, 4, 7)
    }
    kernels.compile()
    for steps, launch in launches.items():
        assert_multiplies(launch, steps)
