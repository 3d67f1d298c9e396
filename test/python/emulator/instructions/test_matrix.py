"""Matrix instructions on registers that are packed by the formulas of the ISA manuals."""

import re

import ml_dtypes
import numpy as np
import pytest
from emulator.kernels import is_gfx11, lanes, pack, run_on_registers

from rocq.emulator import Finding

MIXED = ["fp8", "bf8", "fp6", "bf6", "fp4"]
PAIRS = [(0, 1), (1, 3), (2, 3), (0, 2), (0, 3), (1, 2)]


def dtype_of(name, chip):
    fnuz = chip == "gfx942"
    return {
        "f32": np.float32,
        "i32": np.int32,
        "f16": np.float16,
        "bf16": ml_dtypes.bfloat16,
        "fp8": ml_dtypes.float8_e4m3fnuz if fnuz else ml_dtypes.float8_e4m3fn,
        "bf8": ml_dtypes.float8_e5m2fnuz if fnuz else ml_dtypes.float8_e5m2,
        "fp6": ml_dtypes.float6_e2m3fn,
        "bf6": ml_dtypes.float6_e3m2fn,
        "fp4": ml_dtypes.float4_e2m1fn,
        "i8": np.int8,
        "iu8": np.int8,
        "iu4": ml_dtypes.int4,
    }[name]


def width_of(name):
    return int(re.search(r"\d+", name)[0])


class Product:
    """Small integers, so that every sum is exact, and the registers that hold them."""

    def __init__(self, chip, opcode, formats=None):
        self.chip, self.opcode, self.rng = chip, opcode, np.random.default_rng(0)
        family, self.result, tile, depth, types = re.fullmatch(
            r"v_(\w+?)_(?:scale_)?(\w+)_(\d+)x\d+x(\d+)_(\w+)", opcode
        ).groups()
        self.tile, self.depth, self.is_sparse = int(tile), int(depth), family.startswith("s")
        self.types = formats or (types.split("_") * 2)[:2]
        self.x, self.g = (each[:, None] for each in np.divmod(range(lanes(chip)), self.tile)[::-1])
        self.n = self.depth * self.tile // lanes(chip)
        self.a, self.b = self.rng.integers(-3, 4, (2, self.tile, self.depth))
        self.c = self.rng.integers(-9, 9, (self.tile, self.tile))
        self.kept = self.rng.choice(PAIRS, (self.tile, self.depth // 4))
        if self.is_sparse:
            self.a *= (self.kept[..., None] == range(4)).any(axis=2).reshape(self.a.shape)

    def k(self, name, is_a):
        g, e, width = self.g, np.arange(self.n), width_of(name)
        if is_gfx11(self.chip):
            return 0 * g + np.arange(16)
        if self.chip == "gfx1201" and width == 16:
            return 8 * g + e % 8 + 16 * (e // 8) if self.is_sparse else 4 * g + e % 4 + 8 * (e // 4)
        if self.n * width == 256 and not (self.is_sparse and is_a):
            run = self.n // 2
            return run * g + e % run + self.depth // 2 * (e // run)
        return self.n * g + e

    def rows(self):
        r = np.arange(self.tile**2 // lanes(self.chip))
        if is_gfx11(self.chip):
            return 2 * r + self.g
        return 8 * self.g + r if self.chip == "gfx1201" else 8 * (r // 4) + 4 * self.g + r % 4

    def registers(self, values, name):
        return pack(values.astype(dtype_of(name, self.chip)), width_of(name))

    def run(self, modifiers="", extra=(), index_set=0):
        k = self.k(self.types[0], is_a=True)
        if self.is_sparse:
            kept = self.kept[self.x, k[:, ::4] // 4]
            k = (k[:, ::4, None] + kept).reshape(len(k), -1)
            extra = pack(kept.reshape(len(k), -1), 2) << index_set * self.n
        a = self.registers(self.a[self.x, k], self.types[0])
        b = self.registers(self.b[self.x, self.k(self.types[1], is_a=False)], self.types[1])
        c = self.registers(self.c[self.rows(), self.x], self.result)
        inputs = np.zeros((34, lanes(self.chip)), np.uint32)
        for first, rows in [(0, a), (8, b), (16, c), (32, extra)]:
            for offset, row in enumerate(rows):
                inputs[first + offset] = row

        def span(first, rows):
            return f"v[{first}:{first + len(rows) - 1}]"

        operands = [span(60, c), span(10, a), span(18, b)] + [span(26, c)] * (not self.is_sparse)
        operands += [f"v{42 + index}" for index in range(len(extra))]
        body = "".join(f"v_mov_b32 v{60 + i}, v{26 + i};" for i in range(len(c)))
        body += f"s_nop 1; {self.opcode} {', '.join(operands)} {modifiers}"
        is_open = self.is_sparse and self.types[0] == "iu4"
        ignore = ["open behaviour"] * is_open
        return run_on_registers(body, self.chip, inputs, len(c), ignore=ignore)

    def check(self, *args, exact=None, **options):
        expected = (self.a @ self.b.T if exact is None else exact) + self.c
        np.testing.assert_array_equal(
            self.run(*args, **options), self.registers(expected[self.rows(), self.x], self.result)
        )


def family(chip, prefix, shapes, types):
    return [
        (chip, f"v_{prefix}_{'i32' if name[0] == 'i' else 'f32'}_{shape}_{name}")
        for shape in shapes.split()
        for name in types.split()
    ]


EIGHT_BITS = "fp8_fp8 fp8_bf8 bf8_fp8 bf8_bf8"
INSTRUCTIONS = [
    *family("gfx942", "mfma", "16x16x4 32x32x2", "f32"),
    *family("gfx942", "mfma", "16x16x16 32x32x8", "f16 bf16"),
    *family("gfx942", "mfma", "16x16x32 32x32x16", f"i8 {EIGHT_BITS}"),
    *family("gfx950", "mfma", "32x32x8", "f16 bf16"),
    *family("gfx950", "mfma", "16x16x32 32x32x16", f"f16 bf16 i8 {EIGHT_BITS}"),
    *family("gfx950", "mfma", "16x16x64 32x32x32", "i8"),
    *family("gfx942", "smfmac", "16x16x32 32x32x16", "f16 bf16"),
    *family("gfx942", "smfmac", "16x16x64 32x32x32", f"i8 {EIGHT_BITS}"),
    *family("gfx950", "smfmac", "16x16x64 32x32x32", "f16 bf16"),
    *family("gfx950", "smfmac", "16x16x128 32x32x64", f"i8 {EIGHT_BITS}"),
    *family("gfx1201", "wmma", "16x16x16", f"f16 bf16 iu8 iu4 {EIGHT_BITS}"),
    *family("gfx1201", "wmma", "16x16x32", "iu4"),
    *family("gfx1201", "swmmac", "16x16x32", f"f16 bf16 iu8 iu4 {EIGHT_BITS}"),
    *family("gfx1201", "swmmac", "16x16x64", "iu4"),
    *family("gfx1100", "wmma", "16x16x16", "f16 bf16 iu8 iu4"),
    ("gfx1201", "v_wmma_f16_16x16x16_f16"),
    ("gfx1201", "v_wmma_bf16_16x16x16_bf16"),
    ("gfx1201", "v_swmmac_f16_16x16x32_f16"),
]


@pytest.mark.parametrize(("chip", "opcode"), INSTRUCTIONS)
def test_layout(chip, opcode):
    Product(chip, opcode).check("neg_lo:[1,1,0]" * ("iu" in opcode))


@pytest.mark.parametrize("half", [0, 1])
@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_gfx11_puts_each_16_bit_result_in_half_of_a_register(name, half):
    product = Product("gfx1151", f"v_wmma_{name}_16x16x16_{name}")

    def in_halves(matrix, other):
        pairs = np.full((32, 8, 2), other)
        pairs[..., half] = matrix[product.rows(), product.x]
        return product.registers(pairs.reshape(32, 16), name)

    a, b = (product.registers(matrix[product.x[:, 0]], name) for matrix in (product.a, product.b))
    body = "".join(f"v_mov_b32 v{60 + r}, v{34 + r};" for r in range(8))
    body += f"{product.opcode} v[60:67], v[10:17], v[18:25], v[26:33] op_sel:[0,0,{half}]"
    inputs = [*a, *b, *in_halves(product.c, 5), *in_halves(0 * product.c, 7)]
    result = run_on_registers(body, product.chip, inputs, 8)
    np.testing.assert_array_equal(result, in_halves(product.a @ product.b.T + product.c, 7))


@pytest.mark.parametrize("chip", ["gfx1201", "gfx1100"])
def test_unsigned_operand(chip):
    product = Product(chip, "v_wmma_i32_16x16x16_iu8")
    product.check("neg_lo:[0,1,0]", exact=product.a % 256 @ product.b.T)


@pytest.mark.parametrize(
    ("chip", "opcode", "modifier", "index_set"),
    [
        ("gfx942", "v_smfmac_f32_16x16x32_f16", "abid:3", 3),
        ("gfx942", "v_smfmac_f32_16x16x32_f16", "cbsz:1 abid:3", 0),
        ("gfx950", "v_smfmac_f32_16x16x64_f16", "abid:1", 1),
        ("gfx1201", "v_swmmac_f32_16x16x32_f16", "index_key:1", 1),
    ],
)
def test_index_sets(chip, opcode, modifier, index_set):
    Product(chip, opcode).check(modifier, index_set=index_set)


@pytest.mark.parametrize("shape", ["16x16x128", "32x32x64"])
@pytest.mark.parametrize(("a", "b"), [(0, 0), (0, 4), (1, 3), (2, 4), (3, 2), (4, 0), (4, 4)])
def test_mixed_formats(shape, a, b):
    formats, modifiers = (MIXED[a], MIXED[b]), f"cbsz:{a} blgp:{b}"
    Product("gfx950", f"v_mfma_f32_{shape}_f8f6f4", formats).check(modifiers)

    product = Product("gfx950", f"v_mfma_scale_f32_{shape}_f8f6f4", formats)
    scales = product.rng.integers(125, 130, (2, product.tile, product.depth // 32))
    x, y = [product.a, product.b] * np.repeat(2.0 ** (scales - 127), 32, axis=2)
    registers = [
        scales[0][product.x, product.g][:, 0] << 8,
        scales[1][product.x, product.g][:, 0] << 16,
    ]
    product.check(f"op_sel:[1,0,0] op_sel_hi:[0,1,0] {modifiers}", registers, exact=x @ y.T)


def test_scales_at_the_ends_of_their_range():
    product = Product("gfx950", "v_mfma_scale_f32_16x16x128_f8f6f4", ("fp4", "fp4"))
    product.check("cbsz:4 blgp:4", [254, 0])
    assert np.isnan(product.run("cbsz:4 blgp:4", [255, 127]).view(np.float32)).all()


def test_illegal_indices_matter_only_in_rows_that_are_stored():
    # Row 5 is in the second register of lanes 16 to 31.
    indices = np.where(np.arange(64) % 16 == 5, 0, 0x44)
    body = """
      v_mov_b64 v[20:21], 0; v_mov_b64 v[22:23], 0; s_nop 1
      v_smfmac_f32_16x16x32_f16 v[20:23], v[10:11], v[12:15], v16; s_nop 7; v_mov_b32 v60, {}
    """
    inputs = [0x3C003C00] * 6 + [indices]
    assert (run_on_registers(body.format("v20"), "gfx942", inputs).view(np.float32) == 16).all()
    with pytest.raises(Finding, match=r"open behaviour: .* sparse indices(.|\n)* lane 16"):
        run_on_registers(body.format("v21"), "gfx942", inputs)


def test_uninitialized_rows_stay_in_their_rows():
    body = """
      v_and_b32 v3, 15, v0; v_lshlrev_b32 v4, 3, v0
      v_cmpx_ne_u32 5, v3; ds_write_b64 v4, v[10:11]; s_mov_b64 exec, -1
      ds_read_b64 v[12:13], v4; s_waitcnt lgkmcnt(0)
      v_mfma_f32_16x16x16_f16 v[20:23], v[12:13], v[10:11], 0; s_nop 7; v_mov_b32 v60, {}
    """
    inputs = [0x3C003C00] * 2
    result = run_on_registers(body.format("v20"), "gfx942", inputs, lds=512)
    assert (result.view(np.float32) == 16).all()
    with pytest.raises(Finding, match="uninitialized"):
        run_on_registers(body.format("v21"), "gfx942", inputs, lds=512)


@pytest.mark.parametrize(("tile", "blocks"), [(32, 2), (16, 4), (4, 16)])
def test_blocks(tile, blocks):
    """Each lane holds one value of A and of B, and each block is their outer product."""
    a, b = np.random.default_rng(0).integers(-9, 9, (2, blocks, tile)).astype(np.float32)
    count = tile * tile * blocks // 64
    body = f"v_mfma_f32_{tile}x{tile}x1_{blocks}b_f32 v[60:{59 + count}], v10, v11, 1.0"
    inputs = [a.ravel().view(np.uint32), b.ravel().view(np.uint32)]
    result = run_on_registers(body, "gfx942", inputs, count).view(np.float32)
    r, lane = np.indices(result.shape)
    g, j = np.divmod(lane, tile)
    block, i = {32: (r // 16, r // 4 % 4 * 8 + 4 * g), 16: (r // 4, 4 * g), 4: (g, 0)}[tile]
    np.testing.assert_array_equal(result, a[block, i + r % 4] * b[block, j] + 1)


def test_xf32_drops_low_bits():
    inputs = np.float32([1 + 2**-10 + 2**-11] * 2 + [1] * 2).view(np.uint32)
    body = "v_mfma_f32_16x16x8_xf32 v[60:63], v[10:11], v[12:13], 0"
    assert (run_on_registers(body, "gfx942", inputs).view(np.float32) == 8 + 2**-7).all()
