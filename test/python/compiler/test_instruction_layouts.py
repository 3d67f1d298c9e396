"""Each row of the instruction table on the emulator, with its operands placed by its layouts."""

import ml_dtypes
import numpy as np
import pytest
from emulator.kernels import pack, run_on_registers
from sources import CHIPS

from rocq._rocq import target

# In the order in which the block-scaled instruction numbers them.
TYPES = {
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
    "fp6": ml_dtypes.float6_e2m3fn,
    "bf6": ml_dtypes.float6_e3m2fn,
    "fp4": ml_dtypes.float4_e2m1fn,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i8": np.int8,
}
FNUZ = {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz}
PAIRS = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]


def cases():
    """Every type as A and as B, though not every pair."""
    for chip in CHIPS:
        for row in target.instructions(chip):
            if row["a"] == row["b"] or {row["a"], row["b"]} in ({"fp8", "fp4"}, {"bf8", "fp6"}):
                yield pytest.param(chip, row, id=f"{chip}-{row['mnemonic']}-{row['a']}-{row['b']}")


def to_registers(values, name, chip):
    dtype = (TYPES | FNUZ if chip == "gfx942" else TYPES)[name]
    return pack(values.astype(dtype), 8 if name == "i8" else ml_dtypes.finfo(dtype).bits)


def span(first, registers):
    last = first + len(registers) - 1
    return f"v[{first}:{last}]" if last > first else f"v{first}"


@pytest.mark.parametrize(("chip", "row"), list(cases()))
def test_an_instruction_multiplies_what_its_layouts_say(chip, row):
    numbers = np.random.default_rng(0)
    m, n, k = row["shape"]
    a, b = numbers.integers(-3, 4, (m, k)), numbers.integers(-3, 4, (n, k))
    c = numbers.integers(-9, 9, (n, m))
    # Each indexes a matrix, to give [lane, element].
    in_a, in_b, in_c = (
        tuple(np.moveaxis(layout, -1, 0))
        for layout in target.layouts(row["name"], row["a"], row["b"])
    )
    held_a, held_b, extras, modifiers = a[in_a], b[in_b], [], ""

    if row["sparse"]:
        kept = numbers.choice(PAIRS, (m, k // 4))
        is_kept = (kept[..., None] == range(4)).any(axis=2).reshape(m, k)
        a = a * is_kept
        held_a, indices = (x[is_kept[in_a]].reshape(len(x), -1) for x in (held_a, in_a[1] % 4))
        extras = list(pack(indices, 2))
    if "scale" in row["mnemonic"]:
        exponents = numbers.integers(-2, 3, (2, m, k // 32))
        a, b = (
            x * 2.0 ** each.repeat(32, axis=1) for x, each in zip((a, b), exponents, strict=True)
        )
        extras = [127 + each.T.ravel() for each in exponents]
        modifiers = f"cbsz:{list(TYPES).index(row['a'])} blgp:{list(TYPES).index(row['b'])}"
    if "iu8" in row["mnemonic"]:
        modifiers = "neg_lo:[1,1,0]"  # Both are signed.

    result = np.int32 if row["a"] == "i8" else np.float32
    a_registers = to_registers(held_a, row["a"], chip)
    b_registers = to_registers(held_b, row["b"], chip)
    c_registers = pack(c[in_c].astype(result), 32)
    inputs = np.zeros((34, len(held_a)), np.uint32)
    for first, registers in [(0, a_registers), (8, b_registers), (16, c_registers), (32, extras)]:
        for index, register in enumerate(registers):
            inputs[first + index] = register

    operands = [span(60, c_registers), span(10, a_registers), span(18, b_registers)]
    operands += [] if row["sparse"] else [span(60, c_registers)]
    operands += [f"v{42 + index}" for index in range(len(extras))]
    body = "".join(f"v_mov_b32 v{60 + i}, v{26 + i};" for i in range(len(c_registers)))
    body += f"s_nop 1; {row['mnemonic']} {', '.join(operands)} {modifiers}"
    d = run_on_registers(body, chip, inputs, len(c_registers))
    np.testing.assert_array_equal(d.view(result).T, (b @ a.T + c)[in_c])


@pytest.mark.parametrize("mnemonic", ["banana", "v_mfma_f32_16x16x32", "v_mfma_f32_16x16x16_f16_"])
def test_only_a_whole_mnemonic_is_found(mnemonic):
    with pytest.raises(ValueError, match=f"no {mnemonic} takes"):
        target.layouts(mnemonic, "f16", "f16")
