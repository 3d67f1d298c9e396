"""A call whose shapes break what an op needs is refused before any launch, by that op."""

import json
import subprocess

import numpy as np
import plans
import pytest
from sources import function

import rocq

V, M, FOUR = "tensor<?xf32>", "tensor<?x?xf32>", "tensor<4xf32>"
# The ops of each case follow these, from line 7 on.
SIZES = [f"%c{n} = arith.constant {n} : index" for n in range(4)]


def count(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def source(arguments, body, result):
    return function(
        arguments, [*SIZES, f"%n = tensor.dim %x, %c0 : {arguments['x']}", *body], {"y": result}
    )


def generic(index):
    """%y[i] = %t[index], for each element i of %x."""
    return [
        f"%y = linalg.generic {{indexing_maps = [affine_map<(i) -> ({index})>, "
        f'affine_map<(i) -> (i)>], iterator_types = ["parallel"]}} ins(%t : {V}) outs(%x : {V}) {{',
        "^bb0(%a: f32, %b: f32):",
        "%c = arith.addf %a, %b : f32",
        f"linalg.yield %c : f32 }} -> {V}",
    ]


# The program, what it computes, shapes that suit it, and shapes that do not with their error.
CASES = {
    "rows of a table": (
        source(
            {"x": V, "t": FOUR}, [f"%y = tensor.extract_slice %t[0] [%n] [1] : {FOUR} to {V}"], V
        ),
        lambda x, t: t[: len(x)],
        [(4, 4), (0, 4)],
        {
            (6, 4): "7:8: 'tensor.extract_slice' needs a slice that lies within axis 0 of its "
            "source, but 6 is more than 4: dimension 0 of argument 0 is 6"
        },
    ),
    "four columns": (
        source(
            {"x": M},
            [f"%y = tensor.extract_slice %x[0, 0] [%n, 4] [1, 1] : {M} to tensor<?x4xf32>"],
            "tensor<?x4xf32>",
        ),
        lambda x: x[:, :4],
        [((2, 4),), ((3, 9),)],
        {((2, 3),): "within axis 1 of its source, but 4 is more than 3"},
    ),
    "the last three": (
        source(
            {"x": V},
            [
                "%first = arith.subi %n, %c3 : index",
                f"%y = tensor.extract_slice %x[%first] [3] [1] : {V} to tensor<3xf32>",
            ],
            "tensor<3xf32>",
        ),
        lambda x: x[-3:],
        [(3,), (7,)],
        {(2,): "8:8: .* within axis 0 of its source, but -1 is less than 0"},
    ),
    "every other": (
        source({"x": V, "t": V}, [f"%y = tensor.extract_slice %t[1] [%n] [2] : {V} to {V}"], V),
        lambda x, t: t[1::2][: len(x)],
        [(3, 6), (0, 0)],
        {(3, 5): "6 is more than 5: dimension 0 of argument 0 is 3, and .* argument 1 is 5"},
    ),
    "backwards": (
        source({"x": V, "t": V}, [f"%y = tensor.extract_slice %t[4] [%n] [-1] : {V} to {V}"], V),
        lambda x, t: t[4::-1][: len(x)],
        [(5, 5), (2, 9)],
        {(6, 9): "-1 is less than 0", (2, 4): "5 is more than 4"},
    ),
    "a negative size": (
        source(
            {"x": V},
            [
                "%rest = arith.subi %n, %c2 : index",
                f"%y = tensor.extract_slice %x[2] [%rest] [1] : {V} to {V}",
            ],
            V,
        ),
        lambda x: x[2:],
        [(2,), (5,)],
        {(1,): "needs a size that is not negative on axis 0, but -1 is less than 0"},
    ),
    "a negative dividend": (
        source(
            {"x": V},
            [
                "%less = arith.subi %n, %c3 : index",
                "%half = arith.divsi %less, %c2 : index",
                "%size = arith.addi %half, %c1 : index",
                f"%y = tensor.extract_slice %x[0] [%size] [1] : {V} to {V}",
            ],
            V,
        ),
        lambda x: x[: int((len(x) - 3) / 2) + 1],
        [(3,), (8,)],
        {(2,): "'arith.divsi' needs a dividend that is not negative, but -1 is less than 0"},
    ),
    "an expansion": (
        source(
            {"x": V},
            [
                "%rows = arith.divui %n, %c3 : index",
                f"%y = tensor.expand_shape %x [[0, 1]] output_shape [%rows, 3] : {V} "
                "into tensor<?x3xf32>",
            ],
            "tensor<?x3xf32>",
        ),
        lambda x: x.reshape(-1, 3),
        [(6,), (0,)],
        {(7,): "'tensor.expand_shape' needs sizes that divide axis 0 .* 7 is no multiple of 3"},
    ),
    "an expansion to another's size": (
        source(
            {"x": V, "t": V},
            [
                f"%y = tensor.expand_shape %t [[0, 1]] output_shape [%n, 3] : {V} "
                "into tensor<?x3xf32>"
            ],
            "tensor<?x3xf32>",
        ),
        lambda x, t: t.reshape(len(x), 3),
        [(4, 12)],
        {(5, 12): "needs sizes that multiply to axis 0 of its source, but 15 is not 12"},
    ),
    "an expansion that folds away": (
        source(
            {"x": V},
            [
                "%rows = arith.divui %n, %c3 : index",
                f"%e = tensor.expand_shape %x [[0, 1]] output_shape [%rows, 3] : {V} "
                "into tensor<?x3xf32>",
                f"%y = tensor.collapse_shape %e [[0, 1]] : tensor<?x3xf32> into {V}",
            ],
            V,
        ),
        lambda x: x,
        [(6,)],
        {(7,): "8:8: 'tensor.expand_shape' .* 7 is no multiple of 3"},
    ),
    "a cast": (
        source({"x": V}, [f"%y = tensor.cast %x : {V} to {FOUR}"], FOUR),
        lambda x: x,
        [(4,)],
        {(5,): "'tensor.cast' needs the size in its result's type on axis 0, but 5 is not 4"},
    ),
    "three operands": (
        source(
            {"x": V, "t": V, "u": V},
            [f"%s = arith.addf %x, %u : {V}", f"%y = arith.mulf %t, %s : {V}"],
            V,
        ),
        lambda x, t, u: t * (x + u),
        [(3, 3, 3)],
        {
            (4, 5, 5): "7:8: 'arith.addf' needs operands that agree on axis 0, but 4 is not 5",
            (4, 5, 4): "8:8: 'arith.mulf' needs operands that agree on axis 0, but 5 is not 4",
        },
    ),
    "a broadcast into a tensor that only gives its shape": (
        source(
            {"x": V, "t": M},
            [f"%y = linalg.broadcast ins(%x : {V}) outs(%t : {M}) dimensions = [1]"],
            M,
        ),
        lambda x, t: np.broadcast_to(x[:, None], t.shape),
        [(3, (3, 2))],
        {(1, (3, 2)): "'linalg.broadcast' needs operands that agree on loop 0, but 1 is not 3"},
    ),
    "a scale for each pair": (
        source({"x": V, "t": V}, generic("i floordiv 2"), V),
        lambda x, t: x + t.repeat(2)[: len(x)],
        [(5, 3), (0, 0)],
        {(5, 2): "'linalg.generic' needs to read within axis 0 .* but 3 is more than 2"},
    ),
    "the first element for all": (
        source({"x": V, "t": V}, generic("0"), V),
        lambda x, t: x + t[:1],
        [(5, 1), (0, 0)],
        {(5, 0): "1 is more than 0"},
    ),
    "the next element": (
        source(
            {"x": V, "t": V},
            [
                "%y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], "
                f'iterator_types = ["parallel"]}} outs(%x : {V}) {{ ^bb0(%a: f32):',
                "%i = linalg.index 0 : index",
                "%next = arith.addi %i, %c1 : index",
                f"%b = tensor.extract %t[%next] : {V}",
                f"linalg.yield %b : f32 }} -> {V}",
            ],
            V,
        ),
        lambda x, t: t[1:][: len(x)],
        [(3, 4)],
        {(3, 3): "10:8: 'tensor.extract' needs to read within axis 0 .* but 4 is more than 3"},
    ),
    "one element": (
        source(
            {"x": V},
            [f"%a = tensor.extract %x[%c2] : {V}", f"%y = tensor.splat %a : {FOUR}"],
            FOUR,
        ),
        lambda x: x[[2] * 4],
        [(3,)],
        {(2,): "'tensor.extract' needs to read within axis 0 .* but 3 is more than 2"},
    ),
}


def arrays(shapes):
    return [count(*np.atleast_1d(shape)) + i for i, shape in enumerate(shapes)]


@pytest.mark.parametrize("name", CASES)
def test_a_call_is_right_or_names_the_op(name, hip):
    text, expected, good, bad = CASES[name]
    program = rocq.compile(text, "gfx942")
    assert program.device == "hip:1"
    for shapes, message in bad.items():
        with pytest.raises(ValueError, match=message):
            program(*arrays(shapes))
    assert hip.standInCalls(b"hipModuleLaunchKernel") == 0
    for shapes in good:
        np.testing.assert_array_equal(program(*arrays(shapes)), expected(*arrays(shapes)))


def test_sizes_that_overflow_name_their_op():
    body = ["%e = tensor.empty(%n, %n) : tensor<?x?x2xf32>", "%one = arith.constant 1.0 : f32"]
    body += ["%y = linalg.fill ins(%one : f32) outs(%e : tensor<?x?x2xf32>) -> tensor<?x?x2xf32>"]
    program = rocq.compile(source({"x": "tensor<?x0xf32>"}, body, "tensor<?x?x2xf32>"), "gfx942")
    assert program(np.empty((3, 0), np.float32)).sum() == 18
    for rows, breach in [
        (2**16, "4294967296 is more than 2147483647"),
        (2**40, "a size overflows"),
    ]:
        with pytest.raises(ValueError, match=rf"'tensor.empty' needs .* 2\^31 rows, but {breach}"):
            program(np.empty((rows, 0), np.float32))


def test_an_imported_product_is_held_to_the_zeros_that_it_drops():
    x, w, y = "tensor<?x32xf16>", "tensor<32x16xf16>", "tensor<?x16xf32>"
    body = [
        "%zero = arith.constant 0.0 : f32",
        f"%zeros = linalg.fill ins(%zero : f32) outs(%like : {y}) -> {y}",
        f"%y = linalg.matmul ins(%x, %w : {x}, {w}) outs(%zeros : {y}) -> {y}",
    ]
    program = rocq.compile(source({"x": x, "w": w, "like": y}, body, y), "gfx942")
    operands = np.ones((3, 32), np.float16), np.ones((32, 16), np.float16)
    np.testing.assert_array_equal(program(*operands, count(3, 16)), np.full((3, 16), 32))
    with pytest.raises(ValueError, match=r"9:8: 'linalg.matmul' needs .* loop 0, but 3 is not 4"):
        program(*operands, count(4, 16))


def test_scales_must_suit_their_data():
    data, scales, q = "tensor<?x16xi8>", "tensor<?x1xi8>", "!rocq.tensor<?x32, mxfp4>"
    body = [f"%y = rocq.assemble %x, %s : {data}, {scales} -> {q}"]
    program = rocq.compile(source({"x": data, "s": scales}, body, q), "gfx942")
    with pytest.raises(ValueError, match=r"'rocq.assemble' needs scales .* but 2 is not 3"):
        program(np.zeros((3, 16), np.int8), np.zeros((2, 1), np.int8))


def test_what_no_check_could_make_right_does_not_compile():
    op = f"tensor.extract_slice %t[%c3] [%c2] [1] : {FOUR} to {V}"
    with pytest.raises(rocq.CompileError, match="but 5 is more than 4"):
        rocq.compile(source({"x": V, "t": FOUR}, [f"%y = {op}"], V), "gfx942")


@pytest.mark.parametrize("stage", ["rocq", "tile"])
def test_rules_last_through_a_printed_stage(stage):
    text = CASES["rows of a table"][0]
    resumed = rocq.compile(rocq.emit(text, stage, "gfx942"), "gfx942")
    assert resumed.hsaco == rocq.compile(text, "gfx942").hsaco


def test_rocq_run_names_the_file_and_writes_nothing(tmp_path):
    name = 'a {0} "%s".mlir'
    (tmp_path / name).write_text(CASES["rows of a table"][0])
    (tmp_path / "a.hsaco").write_bytes(rocq.compile(tmp_path / name, "gfx942").hsaco)
    np.save(tmp_path / "x.npy", count(6))
    np.save(tmp_path / "t.npy", count(4))
    command = ["rocq-run", "a.hsaco", "--input", "x.npy", "t.npy", "--output", "y.npy"]
    done = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)
    assert done.returncode == 1
    assert f" {name}:7:8: 'tensor.extract_slice' needs" in done.stderr
    assert not (tmp_path / "y.npy").exists()


def test_a_plan_has_a_version_that_the_first_release_refuses():
    assert rocq.compile(CASES["a cast"][0], "gfx942").plan["version"] == 3
    assert rocq.Program(plans.hsaco(plans.twice())).plan["version"] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dimensions": [{"argument": 0, "axis": 1}]}, "dimension 1 of argument 0, which the"),
        ({"dimensions": [{"argument": 1, "axis": 0}]}, "dimension 0 of argument 1, which the"),
        ({"unless_empty": ["s1"]}, "more symbols than dimensions"),
        ({"relation": "near"}, r"unknown kind at plan.requirements\[0\].relation"),
    ],
)
def test_a_malformed_requirement_is_refused(change, message):
    rule = {"rule": "", "dimensions": [{"argument": 0, "axis": 0}], "unless_empty": []}
    rule |= {"size": "s0", "relation": "at_most", "bound": 4, **change}
    text = json.dumps(plans.twice() | {"version": 2, "requirements": [rule]})
    with pytest.raises(ValueError, match=message):
        rocq.Program(plans.hsaco(text))
