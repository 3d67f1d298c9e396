"""Top-k, the sort by expert, and gathered rows, on the emulator and by their reference lowering."""

import mlir_runner
import moe_reference
import numpy as np
import pytest
import reference
from reference import BF16
from sources import CHIPS

import rocq

RNG = np.random.default_rng(0)
DEEPSEEK = {"scoring": "sigmoid", "groups": 8, "top_groups": 4, "scale": 2.5}


def on(machine, source, *arguments):
    if machine == "reference":
        return mlir_runner.run(source, *arguments)
    return rocq.compile(source, machine).emulate(*arguments).outputs


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    ("experts", "top_k", "has_bias", "options"),
    [
        (128, 8, False, {}),
        (8, 2, False, {"renormalize": False}),
        (256, 8, True, DEEPSEEK | {"shared_experts": 1}),
        (160, 6, False, {"groups": 8, "top_groups": 3, "renormalize": False}),
        (60, 4, True, DEEPSEEK | {"groups": 5, "top_groups": 2}),
        (2048, 3, False, {"scoring": "sigmoid"}),
        (1, 1, False, {}),
    ],
)
def test_routing(chip, experts, top_k, has_bias, options):
    rng = np.random.default_rng(experts)
    # Sixteen bits make ties.
    logits = rng.standard_normal((19, experts)).astype(BF16)
    if has_bias:
        options = options | {"bias": rng.standard_normal(experts).astype(np.float32) / 4}
    weights, chosen = rocq.route(logits, top_k, **options, target=chip)
    expected = moe_reference.route(logits, top_k, **options)
    np.testing.assert_array_equal(chosen, expected[1])
    np.testing.assert_allclose(weights, expected[0], rtol=1e-5)
    assert (weights.dtype, chosen.dtype) == (np.float32, np.int32)


def test_routing_is_one_launch_and_takes_no_tokens():
    weights, experts = rocq.route(np.zeros((0, 8), np.float32), 2)
    assert weights.shape == experts.shape == (0, 2)
    routing = rocq._route.Routing(8, "softmax", True, 8, 4, 2.5, 1)
    source = rocq._route._Router(256, "bf16", "f32", routing).source()
    assert len(rocq.compile(source, "gfx950").plan["launches"]) == 1


@pytest.mark.parametrize("machine", [*CHIPS, "reference"])
def test_ties_go_to_the_lower_column_and_nan_is_largest(machine):
    source = """func.func @f(%x: tensor<?x5xf32>) -> (tensor<?x4xf32>, tensor<?x4xi32>) {
      %v, %i = rocq.top_k %x : tensor<?x5xf32> -> tensor<?x4xf32>, tensor<?x4xi32>
      return %v, %i : tensor<?x4xf32>, tensor<?x4xi32>
    }"""
    inf, nan = np.inf, np.nan
    x = np.float32([[1] * 5, [-0.0, 0, -0.0, -1, 0], [inf, -nan, 3, nan, -inf], [-inf] * 5])
    values, indices = on(machine, source, x)
    np.testing.assert_array_equal(indices, [[0, 1, 2, 3], [0, 1, 2, 4], [1, 3, 0, 2], [0, 1, 2, 3]])
    np.testing.assert_array_equal(values, np.take_along_axis(x, indices, 1))


@pytest.mark.parametrize("machine", ["gfx950", "reference"])
def test_groups_keys_and_shared_columns(machine):
    source = """!t = tensor<?x12xf32>
    func.func @f(%x: !t, %keys: !t) -> (tensor<?x4xf32>, tensor<?x4xi32>) {
      %v, %i = rocq.top_k %x by %keys {groups = 4 : i32, kept_groups = 2 : i32, group_top = 2 : i32,
          normalize, scale = 2.5 : f32, always = 1 : i32}
          : !t, !t -> tensor<?x4xf32>, tensor<?x4xi32>
      return %v, %i : tensor<?x4xf32>, tensor<?x4xi32>
    }"""
    logits, bias = RNG.standard_normal((9, 12)), RNG.standard_normal(12)
    scores = moe_reference.sigmoid(logits)
    options = DEEPSEEK | {"groups": 4, "top_groups": 2, "shared_experts": 1, "bias": bias}
    results = on(machine, source, np.float32(scores), np.float32(scores + bias))
    for result, expected in zip(results, moe_reference.route(logits, 3, **options), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-6)


SORT = """!rows = tensor<?xi32>
!choices = tensor<?x3xi32>
func.func @f(%c: !choices, %w: tensor<?x3xf32>, %map: tensor<9xi32>)
    -> (tensor<5xi32>, !rows, !rows, !choices, tensor<?xf32>) {
  %r:5 = rocq.sort_by_expert %c weights %w map %map : (!choices, tensor<?x3xf32>, tensor<9xi32>)
      -> (tensor<5xi32>, !rows, !rows, !choices, tensor<?xf32>)
  return %r#0, %r#1, %r#2, %r#3, %r#4 : tensor<5xi32>, !rows, !rows, !choices, tensor<?xf32>
}"""
MAP = np.int32([4, -1, 0, 1, -1, 1, 3, -1, 0])


@pytest.mark.parametrize(
    ("machine", "tokens"),
    [("reference", 11), *((chip, tokens) for chip in CHIPS for tokens in (0, 1, 3500))],
)
def test_the_sort_is_stable(machine, tokens):
    choices = RNG.integers(-1, 9, (tokens, 3), np.int32)
    weights = RNG.random(choices.shape, np.float32)
    local = np.where(choices < 0, -1, MAP[choices]).ravel()
    order = np.argsort(local.astype(np.uint32), kind="stable")
    places = np.where(local < 0, -1, np.argsort(order)).reshape(choices.shape)
    counts = np.bincount(local[local >= 0], minlength=5)
    expected = counts, order // 3, local[order], places, weights.ravel()[order]
    for result, wanted in zip(on(machine, SORT, choices, weights, MAP), expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


@pytest.mark.parametrize(("choice", "entry"), [(9, 0), (-2, 0), (2**31 - 1, 0), (0, 5), (0, -2)])
def test_a_wrong_choice_or_entry_is_reported(choice, entry):
    map = np.int32([entry, *MAP[1:]])
    with pytest.raises(ValueError, match=r"rocq\.sort_by_expert.*neither -1 nor in range"):
        on("gfx950", SORT, np.int32([[2, choice, 3]]), np.ones((1, 3), np.float32), map)


def gather_source(indices, columns):
    return f"""func.func @f(%t: tensor<?x{columns}xbf16>, %i: tensor<{indices}xi32>)
        -> tensor<?x{columns}xf32> {{
      %y = rocq.gather_rows %t[%i] : tensor<?x{columns}xbf16>, tensor<{indices}xi32>
          -> tensor<?x{columns}xf32>
      return %y : tensor<?x{columns}xf32>
    }}"""


@pytest.mark.parametrize("machine", [*CHIPS, "reference"])
@pytest.mark.parametrize(("terms", "columns"), [((), 72), ((3,), 72), ((2,), 5)])
def test_gathered_rows_and_their_sums(machine, terms, columns):
    table = RNG.standard_normal((7, columns)).astype(BF16)
    indices = RNG.integers(-1, 7, (45, *terms), np.int32)
    source = gather_source("x".join(["?", *map(str, terms)]), columns)
    rows = np.vstack([table, np.zeros(columns)]).astype(np.float32)[indices]
    [result] = on(machine, source, table, indices)
    np.testing.assert_array_equal(result, sum(rows.swapaxes(0, 1)) if terms else rows)


@pytest.mark.parametrize("index", [7, -2, -(2**31)])
def test_a_row_outside_the_table_is_reported(index):
    with pytest.raises(ValueError, match="neither -1 nor a row of the table"):
        on("gfx942", gather_source("?", 8), np.ones((7, 8), BF16), np.int32([0, index]))


def test_an_empty_table_gives_zeros_for_minus_one():
    [result] = on("gfx942", gather_source("?", 8), np.ones((0, 8), BF16), np.int32([-1]))
    np.testing.assert_array_equal(result, np.zeros((1, 8)))


GATHERING = """!x = !rocq.tensor<?x128, mxfp4>
!w = !rocq.tensor<3x48x128, mxfp4>
func.func @f(%x: !x, %w: !w, %counts: tensor<3xi32>, %rows: tensor<?xi32>) -> tensor<?x48xf32> {
  %y = rocq.grouped_matmul %x, %w, %counts rows(%rows : tensor<?xi32>)
      {tiling = #rocq.tiling<block = [32, 64, 128], waves = [1, 4], stages = 2>}
      : !x, !w, tensor<3xi32> -> tensor<?x48xf32>
  return %y : tensor<?x48xf32>
}"""


@pytest.mark.parametrize("machine", [*CHIPS, "reference"])
def test_a_grouped_matmul_gathers_its_rows(machine):
    x, w = (rocq.quantize(RNG.random(s, np.float32), "mxfp4") for s in [(9, 128), (3, 48, 128)])
    counts, rows = np.int32([35, 0, 4]), RNG.integers(0, 9, 42, np.int32)
    a, b = (reference.decode(each.parts, each.shape, "mxfp4") for each in (x, w))
    expected = np.vstack([a[rows[:35]] @ b[0].T, a[rows[35:39]] @ b[2].T, np.zeros((3, 48))])
    operands = [*x.parts, *w.parts] if machine == "reference" else [x, w]
    np.testing.assert_allclose(on(machine, GATHERING, *operands, counts, rows)[0], expected, 1e-6)
    if machine != "reference":
        with pytest.raises(ValueError, match=r"rocq\.grouped_matmul.* 9"):
            on(machine, GATHERING, x, w, counts, np.int32([9] * 42))
