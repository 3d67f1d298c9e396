"""Runs products on the emulator, and holds them against float64."""

import numpy as np
import reference

import rocq

HALVES = {"f16": np.float16, "bf16": reference.BF16}


def spell(shape):
    return "x".join("?" if extent is None else str(extent) for extent in shape)


def tensor_type(shape, format, sparse=False):
    if format in HALVES and not sparse:
        return f"tensor<{spell(shape)}x{format}>"
    return f"!rocq.tensor<{spell(shape)}, {format}{', 2:4' * sparse}>"


def source(lhs_shape, rhs_shape, lhs, rhs, *, sparse=False, result="f32", attributes=""):
    x, w = tensor_type(lhs_shape, lhs), tensor_type(rhs_shape, rhs, sparse)
    y = f"tensor<{spell((*lhs_shape[:-1], rhs_shape[-2]))}x{result}>"
    return f"""
        func.func @product(%x: {x}, %w: {w} {{rocq.weight}}) -> {y} {{
          %y = rocq.matmul %x, %w {{{attributes}}} : {x}, {w} -> {y}
          return %y : {y}
        }}"""


def grouped_source(rhs_shape, lhs, rhs):
    experts, n, k = rhs_shape
    x, w = tensor_type((None, k), lhs), tensor_type(rhs_shape, rhs)
    counts, y = f"tensor<{experts}xi32>", f"tensor<?x{n}xf32>"
    return f"""
        func.func @experts(%x: {x}, %w: {w} {{rocq.weight}}, %counts: {counts}) -> {y} {{
          %y = rocq.grouped_matmul %x, %w, %counts : {x}, {w}, {counts} -> {y}
          return %y : {y}
        }}"""


def operand(parts, shape, format, sparse=False):
    """The argument with these parts, and its exact values."""
    exact = reference.decode(parts, shape, format, sparse)
    if format in HALVES and not sparse:
        return parts[0].view(HALVES[format]), exact
    return rocq.QTensor.from_parts(format, shape, parts, sparse), exact


def random_operand(rng, shape, format, sparse=False):
    return operand(reference.random_parts(rng, shape, format, sparse), shape, format, sparse)


def rounds_weights(lhs, rhs):
    """The rounding to f16 that `rocq.matmul` documents."""
    format = reference.parse(rhs)
    is_integer = format.element not in reference.FLOATS
    return lhs == format.scale == "f16" and is_integer and format.block_columns is not None


def may_round_weights(lhs, rhs):
    """The rounding to bf16 that it allows."""
    format = reference.parse(rhs)
    is_narrow = format.element not in reference.FLOATS and format.bits <= 4
    has_blocks = format.scale in HALVES and format.block_columns is not None
    return lhs == "bf16" and is_narrow and has_blocks


def as_multiplied(weights, lhs, rhs):
    if rounds_weights(lhs, rhs):
        return weights.astype(np.float16).astype(np.float64)
    return weights


def expect(y, x, weights, lhs, rhs):
    """`x @ weights.T`, with the weights rounded as a whole if that is allowed and nearer to `y`."""
    readings = [as_multiplied(weights, lhs, rhs)]
    if may_round_weights(lhs, rhs):
        readings.append(weights.astype(np.float32).astype(reference.BF16).astype(np.float64))
    return min((x @ each.T for each in readings), key=lambda each: np.abs(each - y).sum())


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def check(target, lhs, rhs, m, n, k, *, sparse=False, attributes=""):
    """Returns the emulated call, whose result has been checked."""
    text = source((m, k), (n, k), lhs, rhs, sparse=sparse, attributes=attributes)
    program = rocq.compile(text, target)
    rng = np.random.default_rng([m, n, k])
    x, exact_x = random_operand(rng, (m, k), lhs)
    w, exact_w = random_operand(rng, (n, k), rhs, sparse)
    call = program.emulate(x, w)
    [y] = call.outputs
    assert_close(y, expect(y, exact_x, exact_w, lhs, rhs))
    return call


def matrix_opcodes(call):
    prefixes = ("v_mfma", "v_smfmac", "v_wmma", "v_swmmac")
    counted = (name for launch in call.launches for name in launch.counters.opcodes)
    return {name for name in counted if name.startswith(prefixes)}
