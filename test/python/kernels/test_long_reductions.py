"""Reductions with few results use the whole device, and short ones take one launch."""

import numpy as np
import pytest
from graph import Graph
from reference import BF16
from sources import CHIPS, DTYPES, function, tensor

import rocq


def source(shape, axes, op="addf", element="f32"):
    """`op` over the squares of %x, starting from %start."""
    x = tensor(shape, element)
    y = tensor([size for axis, size in enumerate(shape) if axis not in axes], element)
    body = [
        f"%squares = arith.mul{'f' if 'f' in element else 'i'} %x, %x : {x}",
        f"%y = linalg.reduce {{ arith.{op} }} ins(%squares : {x}) outs(%start : {y})",
        f"  dimensions = {list(axes)}",
    ]
    return function({"x": x, "start": y}, body, {"y": y})


def check(program, shape, axes, reduce=np.add, element="f32"):
    rng = np.random.default_rng(0)
    x = rng.integers(-3, 4, shape).astype(DTYPES[element])
    total = reduce.reduce(x.astype(np.int64) ** 2, axes, initial=0)
    start = np.array(rng.integers(0, 5, total.shape), x.dtype)
    emulation = program.emulate(x, start)
    expected = reduce(total, start.astype(np.int64)).astype(x.dtype)
    np.testing.assert_array_equal(emulation.outputs[0], expected, strict=True)
    return [launch.counters.workgroups for launch in emulation.launches]


@pytest.mark.parametrize("chip", CHIPS)
def test_the_maximum_of_a_weight_takes_two_launches(chip):
    text = source((14336, 4096), (0, 1), "maximumf", "bf16")
    program = rocq.compile(text, chip)
    assert [launch["grid"][0] for launch in program.plan["launches"]] == [14336, 1]


@pytest.mark.parametrize(
    ("shape", "axes", "launches"),
    [
        ((96, 1024), (0, 1), 2),
        ((3, 5, 7, 1000), (0, 2, 3), 1),
        ((11, 3, 7, 1000), (0, 2, 3), 2),
        ((131072,), (0,), 2),
        ((2, 67 * 1024), (1,), 2),
        ((100003,), (0,), 3),
        ((2, 70001), (0, 1), 4),
        ((70001, 3), (0,), 3),
        ((40000, 3), (0, 1), 3),
        ((65536, 8), (0, 1), 3),
    ],
)
def test_static_sizes(shape, axes, launches):
    workgroups = check(rocq.compile(source(shape, axes), "gfx1201"), shape, axes)
    assert len(workgroups) == launches
    assert launches == 1 or max(workgroups) >= np.prod(shape) // 16384


@pytest.mark.parametrize("chip", CHIPS[1:])
@pytest.mark.parametrize(
    ("type", "axes", "shapes"),
    [
        (("?",), (0,), [(0,), (1,), (4095,), (4096,), (100003,)]),
        (("?", 1024), (0, 1), [(0, 1024), (97, 1024)]),
        (("?", 24), (0, 1), [(1, 24), (5000, 24)]),
        (("?", "?"), (0, 1), [(0, 5), (5, 0), (90, 1000), (1, 100003), (9, 9000)]),
        ((2, "?"), (1,), [(2, 7), (2, 50001)]),
        (("?", 2**18), (1,), [(1, 2**18)]),
    ],
)
def test_dynamic_sizes(chip, type, axes, shapes):
    program = rocq.compile(source(type, axes), chip)
    for shape in shapes:
        assert max(check(program, shape, axes)) >= np.prod(shape) // 16384


@pytest.mark.parametrize(
    ("op", "element", "reduce"),
    [
        ("addf", "bf16", np.add),
        ("maxnumf", "f16", np.maximum),
        ("maximumf", "f64", np.maximum),
        ("addi", "i8", np.add),
        ("maxsi", "i64", np.maximum),
        ("xori", "i32", np.bitwise_xor),
    ],
)
def test_partial_results_lose_nothing(op, element, reduce):
    program = rocq.compile(source((70001,), (0,), op, element), "gfx942")
    check(program, (70001,), (0,), reduce, element)


def test_a_sum_is_the_same_in_any_order_of_workgroups():
    x = np.random.default_rng(0).standard_normal(100003, np.float32)
    program = rocq.compile(source(("?",), (0,)), "gfx950")
    sums = {float(program.emulate(x, np.zeros((), "f4"), seed=seed).outputs[0]) for seed in (1, 2)}
    assert list(sums) == [pytest.approx(np.sum(x.astype("f8") ** 2), rel=1e-6)]


@pytest.mark.parametrize("size", [100003, "?"])
def test_the_body_sees_the_indices_of_the_whole(size):
    x, y = tensor([size], "i1"), "tensor<i64>"
    body = [
        f"%zero = arith.constant dense<0> : {y}",
        "%sum, %last = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>,",
        '  affine_map<(i) -> ()>, affine_map<(i) -> ()>], iterator_types = ["reduction"]}',
        f"  ins(%x : {x}) outs(%zero, %zero : {y}, {y}) {{",
        "^bb0(%marked: i1, %total: i64, %largest: i64):",
        "  %i = linalg.index 0 : index",
        "  %position = arith.index_cast %i : index to i64",
        "  %none = arith.constant 0 : i64",
        "  %term = arith.select %marked, %position, %none : i64",
        "  %added = arith.addi %total, %term : i64",
        "  %larger = arith.maxsi %term, %largest : i64",
        "  linalg.yield %added, %larger : i64, i64",
        f"}} -> ({y}, {y})",
    ]
    marks = np.random.default_rng(0).random(100003) < 0.1
    program = rocq.compile(function({"x": x}, body, {"sum": y, "last": y}), "gfx950")
    assert list(program(marks)) == [np.flatnonzero(marks).sum(), np.flatnonzero(marks)[-1]]


def test_the_users_of_a_long_reduction():
    g = Graph()
    x = g.input(np.random.default_rng(0).standard_normal((2, 70001)), "bf16")
    g.check("gfx942", g.rms_norm(x, g.input(np.ones(70001), "bf16")))


@pytest.mark.parametrize("shape", [(1, 4096), (2, 3, 100), (5, 20000)])
def test_what_only_follows_a_reduction_shares_its_kernel(shape):
    g = Graph()
    x = g.input(np.random.default_rng(0).standard_normal(shape), "f32", dynamic=[0])
    mean = g.apply("divf", g.reduce("addf", g.apply("mulf", x, x)), shape[-1])
    assert len(g.check("gfx950", mean, g.convert(g.apply("rsqrt", mean), "f16")).launches) == 1


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("rows", [(1,), (3, 1)])
def test_a_sum_of_squares_at_one_token_is_one_launch(chip, rows):
    x, y, axes = tensor((*rows, 4096), "bf16"), tensor(rows, "f32"), ", ".join("bm"[-len(rows) :])
    iterators = ", ".join(['"parallel"'] * len(rows) + ['"reduction"'])
    body = [
        f"%zeros = arith.constant dense<0.0> : {y}",
        f"%y = linalg.generic {{indexing_maps = [affine_map<({axes}, k) -> ({axes}, k)>,",
        f"  affine_map<({axes}, k) -> ({axes})>], iterator_types = [{iterators}]}}",
        f"  ins(%x : {x}) outs(%zeros : {y}) {{",
        "^bb0(%value: bf16, %sum: f32):",
        "  %wide = arith.extf %value : bf16 to f32",
        "  %square = arith.mulf %wide, %wide : f32",
        "  %next = arith.addf %sum, %square : f32",
        "  linalg.yield %next : f32",
        f"}} -> {y}",
    ]
    values = np.random.default_rng(0).integers(-9, 10, (*rows, 4096))
    emulation = rocq.compile(function({"x": x}, body, {"y": y}), chip).emulate(values.astype(BF16))
    assert len(emulation.launches) == 1
    np.testing.assert_array_equal(emulation.outputs[0], (values**2).sum(-1))
