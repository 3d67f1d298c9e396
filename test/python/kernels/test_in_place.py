"""Tied results, scalar arguments, and the tensor ops that write a part, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from sources import CHIPS

import rocq

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def draw(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def stored_bytes(emulation):
    regions = (each for launch in emulation.launches for each in launch.counters.regions.values())
    return sum(region.written.bytes for region in regions)


APPEND = """
func.func @append(%cache: tensor<2x?x64xf16> ATTRIBUTES, %new: tensor<2x?x64xf16>, %at: index)
    -> tensor<2x?x64xf16> {
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %new, %c1 : tensor<2x?x64xf16>
  %result = tensor.insert_slice %new into %cache[0, %at, 0] [2, %rows, 64] [1, 1, 1]
      : tensor<2x?x64xf16> into tensor<2x?x64xf16>
  return %result : tensor<2x?x64xf16>
}"""


@pytest.mark.parametrize("is_tied", [False, True])
def test_insert_slice(chip, is_tied):
    program = rocq.compile(APPEND.replace("ATTRIBUTES", "{rocq.tied = 0}" * is_tied), chip)
    for rows, at in (3, 0), (1, 499), (0, 7), (70, 13):
        cache, new = draw(2, 500, 64, dtype=np.float16), draw(2, rows, 64, dtype=np.float16)
        before, expected = cache.copy(), cache.copy()
        expected[:, at : at + rows] = new
        emulation = program.emulate(cache, new, at)
        np.testing.assert_array_equal(emulation.outputs[0], expected)
        np.testing.assert_array_equal(cache, expected if is_tied else before)
        assert stored_bytes(emulation) == (new if is_tied else cache).nbytes
    with pytest.raises(ValueError, match=r"argument 2 is 431|outside"):
        program(cache, new, 431)
    np.testing.assert_array_equal(cache[0, :431], (expected if is_tied else before)[0, :431])


def test_any_result_can_be_tied(chip):
    """The second is the first argument as it was, and the third reads it at other places."""
    program = rocq.compile(
        """
        !t = tensor<96x96xf32>
        func.func @f(%x: !t {rocq.tied = 0}, %y: !t {rocq.tied = 1}, %z: !t {rocq.tied = 2},
                     %w: !t {rocq.tied = 3}) -> (!t, !t, !t, !t, !t) {
          %sum = arith.addf %x, %y : !t
          %empty = tensor.empty() : !t
          %turned = linalg.transpose ins(%z : !t) outs(%empty : !t) permutation = [1, 0]
          return %sum, %x, %turned, %w, %y : !t, !t, !t, !t, !t
        }""",
        chip,
    )
    for seed in range(3):
        x, y, z, w = arguments = list(draw(4, 96, 96))
        expected = [x + y, x.copy(), z.T.copy(), w.copy(), y.copy()]
        results = program.emulate(*arguments, seed=seed).outputs
        assert all(result is given for result, given in zip(results, arguments, strict=False))
        np.testing.assert_array_equal(results, expected)


def test_a_write_waits_for_what_reads_the_old_values(chip):
    program = rocq.compile(
        """
        !t = tensor<64x256xf16>
        !y = tensor<64x64xf32>
        func.func @f(%x: !t {rocq.tied = 0}, %w: !t, %row: tensor<256xf16>) -> (!t, !y, !y, !y) {
          %before = rocq.matmul %x, %w : !t, !t -> !y
          %new = tensor.insert_slice %row into %x[5, 0] [1, 256] [1, 1] : tensor<256xf16> into !t
          %after = rocq.matmul %new, %w : !t, !t -> !y
          %late = rocq.matmul %w, %x : !t, !t -> !y
          return %new, %before, %after, %late : !t, !y, !y, !y
        }""",
        chip,
    )
    for seed in range(4):
        x, w = draw(2, 64, 256).round().astype(np.float16)
        old, row = x.astype(float), np.full(256, 3, np.float16)
        _, before, after, late = program.emulate(x, w, row, seed=seed).outputs
        assert (x[5] == 3).all()
        np.testing.assert_array_equal([before, after, late.T], [old @ w.T, x @ w.T, old @ w.T])


def test_concat(chip):
    program = rocq.compile(
        """
        func.func @f(%a: tensor<?x40xf32>, %b: tensor<?x40xf32>, %c: tensor<?x3xf32>)
            -> tensor<?x43xf32> {
          %ab = tensor.concat dim(0) %a, %b
              : (tensor<?x40xf32>, tensor<?x40xf32>) -> tensor<?x40xf32>
          %abc = tensor.concat dim(1) %ab, %c
              : (tensor<?x40xf32>, tensor<?x3xf32>) -> tensor<?x43xf32>
          %squares = arith.mulf %abc, %abc : tensor<?x43xf32>
          return %squares : tensor<?x43xf32>
        }""",
        chip,
    )
    assert len(program.plan["launches"]) == 1
    for first, second in (5, 70), (0, 2), (3, 0):
        a, b, c = draw(first, 40), draw(second, 40), draw(first + second, 3)
        np.testing.assert_array_equal(program(a, b, c), np.hstack([np.vstack([a, b]), c]) ** 2)
    with pytest.raises(ValueError, match="argument"):
        program(a, b, draw(4, 3))


def test_pad(chip):
    program = rocq.compile(
        """
        func.func @f(%x: tensor<?x33xf32>, %low: index, %value: f32) -> tensor<?x40xf32> {
          %y = tensor.pad %x low[%low, 2] high[1, 5] {
          ^bb0(%i: index, %j: index):
            tensor.yield %value : f32
          } : tensor<?x33xf32> to tensor<?x40xf32>
          return %y : tensor<?x40xf32>
        }""",
        chip,
    )
    for rows, low in (9, 4), (0, 0), (50, 0):
        x = draw(rows, 33)
        expected = np.pad(x, [(low, 1), (2, 5)], constant_values=0.1)
        np.testing.assert_array_equal(program(x, low, 0.1), expected)


def test_scatter(chip):
    program = rocq.compile(
        """
        func.func @f(%x: tensor<7x9x20xf32>, %new: tensor<?x1x9x1xf32>, %at: tensor<?x2xi64>)
            -> tensor<7x9x20xf32> {
          %y = tensor.scatter %new into %x[%at] scatter_dims([0, 2]) unique
              : (tensor<?x1x9x1xf32>, tensor<7x9x20xf32>, tensor<?x2xi64>) -> tensor<7x9x20xf32>
          return %y : tensor<7x9x20xf32>
        }""",
        chip,
    )
    x, new, at = draw(7, 9, 20), draw(3, 1, 9, 1), np.array([[6, 0], [0, 19], [6, 7]])
    expected = x.copy()
    expected[at[:, 0], :, at[:, 1]] = new[:, 0, :, 0]
    np.testing.assert_array_equal(program(x, new, at), expected)
    np.testing.assert_array_equal(x, draw(7, 9, 20))
    for wrong in [0, 20], [-1, 0], [2**32, 0]:
        with pytest.raises(ValueError, match="outside"):
            program(x, new, [*at[:2], wrong])


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax(chip, axis):
    program = rocq.compile(
        f"""
        !t = tensor<37x1000xf32>
        func.func @f(%x: !t) -> !t {{
          %empty = tensor.empty() : !t
          %y = linalg.softmax dimension({axis}) ins(%x : !t) outs(%empty : !t) -> !t
          return %y : !t
        }}""",
        chip,
    )
    assert axis == 0 or len(program.plan["launches"]) == 1
    x = draw(37, 1000) * 3 - 1e4
    x[3, 5] = -np.inf
    weights = np.exp(x.astype(float) - x.max(axis, keepdims=True))
    np.testing.assert_allclose(program(x), weights / weights.sum(axis, keepdims=True), 1e-5)


def argmax(combiner, comparison, start):
    return f"""
        func.func @f(%x: tensor<5x?xf32>) -> (tensor<5xf32>, tensor<5xi64>) {{
          %start = arith.constant dense<{start}> : tensor<5xf32>
          %zeros = arith.constant dense<0> : tensor<5xi64>
          %r:2 = linalg.generic {{
              indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>,
                               affine_map<(i, j) -> (i)>],
              iterator_types = ["parallel", "reduction"]}}
              ins(%x : tensor<5x?xf32>) outs(%start, %zeros : tensor<5xf32>, tensor<5xi64>) {{
          ^bb0(%value: f32, %best: f32, %place: i64):
            %j = linalg.index 1 : index
            %index = arith.index_cast %j : index to i64
            %wins = arith.cmpf {comparison}, %value, %best : f32
            %next = {combiner} %value, %best : f32
            %where = arith.select %wins, %index, %place : i64
            linalg.yield %next, %where : f32, i64
          }} -> (tensor<5xf32>, tensor<5xi64>)
          return %r#0, %r#1 : tensor<5xf32>, tensor<5xi64>
        }}"""


@pytest.mark.parametrize(
    ("extreme", "comparison", "start", "reference"),
    [("maximumf", "ogt", "0xFF800000", np.argmax), ("minimumf", "olt", "0x7F800000", np.argmin)],
)
def test_argmax(chip, extreme, comparison, start, reference):
    """As torch-mlir writes it. Of equal elements, the first wins."""
    program = rocq.compile(argmax(f"arith.{extreme}", comparison, start), chip)
    for columns in 1, 300, 50000:
        x = draw(5, columns).round()
        x[1], x[2] = -np.inf, np.inf
        best, places = program(x)
        np.testing.assert_array_equal(places, reference(x, axis=1))
        np.testing.assert_array_equal(best, x[range(5), places])


@pytest.mark.parametrize(
    ("combiner", "comparison", "values", "places"),
    [
        ("arith.maxnumf", "ogt", [5, 7, 3, 4, np.nan], [1, 0, 0, 0, 0]),
        ("arith.maxnumf", "oge", [5, 7, 3, 4, np.nan], [1, 0, 0, 2, 0]),
        ("arith.select %wins,", "ogt", [np.nan] * 5, [0] * 5),
    ],
)
def test_no_element_beats_an_argmax_that_starts_from_nan(
    chip, combiner, comparison, values, places
):
    x = np.float32([[1, 5, 2], [7, 1, 2], [np.nan, 3, 1], [4, 1, 4], [np.nan] * 3])
    program = rocq.compile(argmax(combiner, comparison, "0x7FC00000"), chip)
    np.testing.assert_array_equal(program(x), [values, places])


@pytest.mark.parametrize(
    ("type", "dtype", "numbers"),
    [
        ("f32", np.float32, [0.1, -0.0, np.inf]),
        ("f64", np.float64, [0.1, -1e300]),
        ("bf16", ml_dtypes.bfloat16, [-2.5]),
        ("i64", np.int64, [-(2**63), 2**63 - 1, -1]),
        ("i8", np.int8, [-128, 127]),
        ("i1", np.bool_, [True, False]),
    ],
)
def test_scalar_arguments(chip, type, dtype, numbers):
    program = rocq.compile(
        f"""
        func.func @f(%count: index, %number: {type}) -> tensor<?x{type}> {{
          %empty = tensor.empty(%count) : tensor<?x{type}>
          %y = linalg.fill ins(%number : {type}) outs(%empty : tensor<?x{type}>) -> tensor<?x{type}>
          return %y : tensor<?x{type}>
        }}""",
        chip,
    )
    for number in numbers:
        assert program(70, number).tobytes() == np.full(70, number, dtype).tobytes()
