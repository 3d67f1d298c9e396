"""Masks, indices, counts and compliance are checked wherever they are, and never on trust."""

import functools
import subprocess

import numpy as np
import pytest
from environment import ROOT
from sources import function
from stand_in import GPU, SLOW, count, download, upload

import rocq
from rocq._devices import open_gpu
from rocq._operands import DeviceQTensor

FIXTURES = ROOT / "test" / "Inputs" / "Fixtures"
W, MASK, SPARSE = "tensor<?x10xf16>", "tensor<?x10xi8>", "!rocq.tensor<?x10, f16, 2:4>"
VECTOR = "tensor<?xf32>"
ONES = np.ones((3, 10), np.float16)
MARKS = np.int8([[0, 1, 1, 0, 1, 0, 0, 1, 1, 1]] * 3)
TABLE = np.float32([10, 11, 12, 13, 14])


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


def masked(arguments, *body):
    body += (
        f"%s = rocq.sparsify %w mask(%m : {MASK}) : {W} -> {SPARSE}",
        f"%y = rocq.dequantize %s : {SPARSE} -> {W}",
    )
    return function({"w": W, **arguments}, body, {"y": W})


def gathered(element, *body, map="i"):
    """The body makes %y of %id, an element of the first argument, and the table %t."""
    ids = f"tensor<?x{element}>"
    loop = [
        "%c0 = arith.constant 0 : index",
        f"%n = tensor.dim %ids, %c0 : {ids}",
        f"%rows = tensor.dim %t, %c0 : {VECTOR}",
        f"%empty = tensor.empty(%n) : {VECTOR}",
        f"%r = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>, "
        f'affine_map<(i) -> ({map})>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}}',
        f"ins(%ids, %{'ids' if map == 'i' else 't'} : {ids}, {ids if map == 'i' else VECTOR})",
        f"outs(%empty : {VECTOR}) {{",
        f"^bb0(%id: {element}, %mapped: {element if map == 'i' else 'f32'}, %out: f32):",
        f"%index = arith.index_cast %id : {element} to index",
        *body,
        f"linalg.yield %y : f32 }} -> {VECTOR}",
    ]
    return function({"ids": ids, "t": VECTOR}, loop, {"r": VECTOR})


def counted(counts="%counts", *body):
    x, w, y = "tensor<?x32xf16>", "tensor<3x16x32xf16>", "tensor<?x16xf32>"
    body += (f"%y = rocq.grouped_matmul %x, %w, {counts} : {x}, {w}, tensor<3xi32> -> {y}",)
    return function({"x": x, "w": w, "counts": "tensor<3xi32>"}, body, {"y": y})


EXPERTS = [np.ones((5, 32), np.float16), np.float16([1, 2, 3]).repeat(16 * 32).reshape(3, 16, 32)]
BY_EXPERT = np.float32([32, 32, 96, 96, 0])[:, None].repeat(16, 1)
EXTRACT = f"%y = tensor.extract %t[%index] : {VECTOR}"
KEPT, INDICES = np.ones((3, 6), np.float16).view(np.uint8), np.uint8([[0xC9, 0xF4]] * 3)

# The program, right arguments, their result, and wrong arguments by their error.
CASES = {
    "a mask": (
        masked({"m": MASK}),
        [ONES, MARKS],
        MARKS,
        {
            "2:8: 'rocq.sparsify': argument 1: the mask keeps 3 elements of row 2, group 1": [
                ONES,
                changed(MARKS, (2, 5), -128),
            ]
        },
    ),
    "a computed mask": (
        masked({"a": MASK, "b": MASK}, f"%m = arith.ori %a, %b : {MASK}"),
        [ONES, MARKS, 0 * MARKS],
        MARKS,
        {"'rocq.sparsify': the mask keeps 4 elements of row 0, group 0": [ONES, MARKS, 1 - MARKS]},
    ),
    "a mask that only a fused op holds": (
        function(
            {"w": W, "a": MASK},
            [
                f"%y = rocq.fused -> {W} {{ %m = arith.muli %a, %a : {MASK}",
                f"%s = rocq.sparsify %w mask(%m : {MASK}) : {W} -> {SPARSE}",
                f"%d = rocq.dequantize %s : {SPARSE} -> {W} rocq.yield %d : {W} }}",
            ],
            {"y": W},
        ),
        [ONES, MARKS],
        MARKS,
        {"the mask keeps 3 elements of row 1, group 0": [ONES, changed(MARKS, (1, 0), 1)]},
    ),
    "computed indices": (
        function(
            {"data": "tensor<?x12xi8>", "a": "tensor<?x2xi8>", "b": "tensor<?x2xi8>"},
            [
                "%twice = arith.addi %a, %a : tensor<?x2xi8>",
                "%once = arith.subi %twice, %b : tensor<?x2xi8>",
                f"%s = rocq.assemble %data, %once : tensor<?x12xi8>, tensor<?x2xi8> -> {SPARSE}",
                f"%y = rocq.dequantize %s : {SPARSE} -> {W}",
            ],
            {"y": W},
        ),
        [KEPT, INDICES, INDICES],
        MARKS,
        {
            "'rocq.assemble': the 2:4 indices of row 1, group 2 are 2 and 2": [
                KEPT,
                *[changed(INDICES, (1, 1), 0x4A)] * 2,
            ]
        },
    ),
    "counts": (
        counted(),
        [*EXPERTS, np.int32([2, 0, 2])],
        BY_EXPERT,
        {
            "argument 2: count 1 is -1, but none may be negative": [*EXPERTS, np.int32([2, -1, 2])],
            "matmul': argument 2: the counts add up to more rows": [*EXPERTS, np.int32([2, 2, 2])],
            "add up to more rows": [*EXPERTS, np.int32([2**31 - 1, 2**31 - 1, 2])],
        },
    ),
    "computed counts": (
        counted("%twice", "%twice = arith.addi %counts, %counts : tensor<3xi32>"),
        [*EXPERTS, np.int32([1, 0, 1])],
        BY_EXPERT,
        {"matmul': the counts add up to more rows": [*EXPERTS, np.int32([1, 1, 1])]},
    ),
    "a gather": (
        gathered("i64", EXTRACT),
        [np.int64([4, 0, 2]), TABLE],
        [14, 10, 12],
        {
            "'tensor.extract': argument 0: element 1 is 5, which is": [np.int64([4, 5]), TABLE],
            "element 0 is 2147483647 or beyond": [np.int64([2**32, 0]), TABLE],
        },
    ),
    "a gather by bytes": (
        gathered("i8", EXTRACT),
        [np.int8([4, 0, 2]), TABLE],
        [14, 10, 12],
        {"element 2 is -1,": [np.int8([0, 0, -1]), np.zeros(300, np.float32)]},
    ),
    "a computed gather": (
        gathered("i32", "%at = arith.muli %index, %index : index", EXTRACT.replace("index", "at")),
        [np.int32([-2, 0, 1]), TABLE],
        [14, 10, 11],
        {"extract': an index that the program computed is outside": [np.int32([1, 3]), TABLE]},
    ),
    "a gather of which a select drops one side": (
        gathered(
            "i32",
            f"%read = tensor.extract %t[%index] : {VECTOR}",
            "%square = arith.mulf %read, %read : f32",
            "%past = arith.cmpi sge, %index, %rows : index",
            "%filler = arith.constant 7.0 : f32",
            "%y = arith.select %past, %filler, %square : f32",
        ),
        [np.int32([5, 0, 99]), TABLE],
        [7, 100, 7],
        {"an index that the program computed is outside": [np.int32([5, -1]), TABLE]},
    ),
    "a map with no exact range": (
        gathered("i32", "%y = arith.negf %mapped : f32", map="(i * 2) mod 6"),
        [np.int32([0] * 4), TABLE],
        [-10, -12, -14, -10],
        {"'linalg.generic': an index that the program computed": [np.int32([0] * 3), TABLE[:4]]},
    ),
}


@functools.cache
def compiled(name):
    return rocq.compile(CASES[name][0], "gfx942", device="emulator").hsaco


@pytest.mark.parametrize("name", CASES)
def test_on_the_emulator(name):
    _, good, expected, bad = CASES[name]
    program = rocq.Program(compiled(name), device="emulator")
    for message, arguments in bad.items():
        with pytest.raises(ValueError, match=message):
            program(*arguments)
        np.testing.assert_array_equal(program(*good), expected)


@pytest.mark.parametrize("name", CASES)
def test_in_the_memory_of_a_gpu(name, hip):
    _, good, expected, bad = CASES[name]
    program = rocq.Program(compiled(name))
    for message, arguments in bad.items():
        arguments, others = list(map(upload, arguments)), list(map(upload, good))
        # The call after a wrong one is right, though no one has waited between them.
        wrong, right = program(*arguments), program(*others)
        assert np.isnan(download(wrong)).all()
        np.testing.assert_array_equal(download(right), expected)
        with pytest.raises(ValueError, match=message):
            program.wait()
        program.wait()


@pytest.mark.parametrize("stage", ["rocq", "tile"])
@pytest.mark.parametrize("name", ["a computed mask", "counts", "a computed gather"])
def test_a_printed_stage_compiles_to_the_same_checks(name, stage):
    resumed = rocq.compile(rocq.emit(CASES[name][0], stage, "gfx942"), "gfx942")
    assert resumed.hsaco == compiled(name)


def test_a_checked_call_neither_allocates_nor_waits_and_can_be_captured(hip, caller):
    program, stream = rocq.Program(compiled("a mask")), caller.stream()
    w, mask, y = upload(ONES), upload(MARKS), upload(ONES)
    program(w, mask, out=y, stream=stream)
    before = count(hip, *SLOW)
    program(w, mask, out=y, stream=stream)
    assert count(hip, *SLOW) == before
    program.wait(stream)

    graph = caller.capture(stream, lambda: program(w, mask, out=y, stream=stream))
    for marks, expected in [(MARKS | 1, np.full(ONES.shape, np.nan)), (MARKS, MARKS)]:
        open_gpu(GPU).upload(mask.address, (marks.ctypes.data, marks.nbytes), 0)
        caller.replay(graph)
        np.testing.assert_array_equal(download(y), expected)
    with pytest.raises(ValueError, match="the mask keeps 4 elements of row 0, group 0"):
        program.wait()


def test_a_failure_belongs_to_its_stream(caller):
    program, first, second = rocq.Program(compiled("a mask")), caller.stream(), caller.stream()
    w, wrong, right = upload(ONES), upload(MARKS | 1), upload(MARKS)
    results = program(w, wrong, stream=first), program(w, right, stream=second)
    program.wait(second)
    with pytest.raises(ValueError, match="the mask keeps"):
        program.wait(first)
    assert np.isnan(download(results[0], first)).all()
    np.testing.assert_array_equal(download(results[1], second), MARKS)


def test_a_plan_of_version_1_is_checked_on_a_gpu_too(hip):
    program = rocq.Program((FIXTURES / "sparse-0.1.0.hsaco").read_bytes())
    x, dense = upload(np.ones((4, 128), np.float16)), np.ones((16, 128), np.float16)
    mask, w = np.resize(np.int8([1, 0]), dense.shape), rocq.sparsify(dense)

    def on_gpu(marks, indices):
        stored = DeviceQTensor("f16", w.shape, (upload(w.data), upload(indices)), sparse=True)
        return x, upload(dense), upload(marks), stored

    y, pruned = program(*on_gpu(changed(mask, (9, 127), 1), w.indices))
    with pytest.raises(ValueError, match=r"^argument 2: the mask keeps 3 .* row 9, group 31"):
        program.wait()
    assert np.isnan(download(y)).all()
    assert np.isnan(download(pruned.parts[0]).view(np.float16)).all()
    # Timing prepares the weights as they lie, as `rocqProgramPrepare` does.
    with pytest.raises(ValueError, match=r"^argument 3: .* row 15, group 3 are 1 and 0"):
        program.time(*on_gpu(mask, changed(w.indices, (15, 1), 0x14)))


def test_constant_counts_are_held_to_the_rows():
    source = counted("%known", "%known = arith.constant dense<[2, 0, 2]> : tensor<3xi32>")
    program, unused = rocq.compile(source, "gfx942"), np.zeros(3, np.int32)
    np.testing.assert_array_equal(program(*EXPERTS, unused), BY_EXPERT)
    with pytest.raises(ValueError, match="add up to at most its rows, but 4 is more than 3"):
        program(EXPERTS[0][:3], EXPERTS[1], unused)
    with pytest.raises(rocq.CompileError, match="not negative, but -2 is less than 0"):
        rocq.compile(source.replace("[2, 0", "[-2, 0"), "gfx942")


def test_wrong_indices_that_reach_a_sparse_instruction(hip):
    hip.standInAllowOpenBehaviour()
    types = {"x": "tensor<4x128xf16>", "w": "!rocq.tensor<16x128, f16, 2:4>"}
    body = [f"%y = rocq.matmul %x, %w : {', '.join(types.values())} -> tensor<4x16xf32>"]
    program = rocq.compile(function(types, body, {"y": "tensor<4x16xf32>"}), "gfx942")
    w = rocq.sparsify(np.ones((16, 128), np.float16))
    parts = upload(w.data), upload(changed(w.indices, (3, 0), 0x41))
    y = program(
        upload(np.ones((4, 128), np.float16)), DeviceQTensor("f16", w.shape, parts, sparse=True)
    )
    with pytest.raises(ValueError, match="indices of row 3, group 0"):
        program.wait()
    assert np.isnan(download(y)).all()


def test_a_mask_needs_a_code_for_zero():
    dense, sparse = "!rocq.tensor<2x32, uint4_g32>", "!rocq.tensor<2x32, uint4_g32, 2:4>"
    body = [f"%y = rocq.sparsify %w mask(%m : tensor<2x32xi8>) : {dense} -> {sparse}"]
    source = function({"w": dense, "m": "tensor<2x32xi8>"}, body, {"y": sparse})
    program, mask = rocq.compile(source, "gfx942"), np.resize(np.int8([1, 0, 0, 0]), (2, 32))
    assert rocq.compile(rocq.emit(source, "rocq", "gfx942")).hsaco == program.hsaco
    w = rocq.quantize(-np.ones((2, 32)), "uint4_g32")
    for prune in program, rocq.sparsify:
        w.zero_points[1] = 15
        np.testing.assert_array_equal(prune(w, mask).dequantize(), w.dequantize() * mask)
        w.zero_points[1] = 16
        with pytest.raises(ValueError, match="with a mask needs zero points from 0 to 15"):
            prune(w, mask)


def test_a_pipeline_of_one_s_own_has_the_checks():
    source, _, _, bad = CASES["a mask"]
    passes = [
        "--rocq-set-target=target=gfx942",
        "--rocq-fuse",
        "--convert-rocq-to-tile",
        "--rocq-assign-buffers",
    ]
    program = rocq.compile(subprocess.check_output(["rocq-opt", *passes], input=source.encode()))
    for message, arguments in bad.items():
        with pytest.raises(ValueError, match=message):
            program(*arguments)
