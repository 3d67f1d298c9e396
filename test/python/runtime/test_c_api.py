"""What librocq_runtime refuses. test/Runtime/Inputs/call.c shows that it works from C."""

import ctypes
import os
from ctypes import POINTER, byref, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import plans
import products
import pytest

import rocq


class Span(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("bytes", c_uint64))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("shape", POINTER(c_int64)),
        ("rank", c_size_t),
        ("parts", POINTER(Span)),
        ("count", c_size_t),
    )


def tensors(values):
    def convert(value):
        spans = [Span(part.ctypes.data, part.nbytes) for part in getattr(value, "parts", [value])]
        shape = (c_int64 * len(value.shape))(*value.shape)
        return Tensor(shape, len(shape), (Span * len(spans))(*spans), len(spans))

    return (Tensor * len(values))(*map(convert, values)), c_size_t(len(values))


@pytest.fixture
def call():
    library = ctypes.CDLL(str(Path(os.environ["ROCQ_BUILD_DIR"], "lib", "librocq_runtime.so")))
    library.rocqErrorMessage.restype = ctypes.c_char_p

    def call(name, *arguments):
        function = getattr(library, name)
        function.restype = None if name.endswith("Destroy") else c_void_p
        if error := function(*arguments):
            message = library.rocqErrorMessage(c_void_p(error)).decode()
            call("rocqErrorDestroy", c_void_p(error))
            raise RuntimeError(message)

    return call


@pytest.fixture
def load(call):
    program = c_void_p()

    def load(hsaco):
        call("rocqProgramLoad", hsaco, c_size_t(len(hsaco)), b"emulator", byref(program))

        def run(arguments, results, wait=True):
            call("rocqProgramRun", program, *tensors(arguments), *tensors(results), None, None)
            if wait:
                call("rocqProgramWait", program, None)

        return run

    yield load
    call("rocqProgramDestroy", program)


def test_refuses_a_missing_kernel_or_a_small_buffer_on_loading(load):
    with pytest.raises(RuntimeError, match=r"the plan is invalid: .*absent"):
        load(plans.hsaco(plans.plan([plans.launch("absent", 0, 1)])))
    small = plans.plan([plans.launch("clear", 2, n=3)], buffers=[plans.scratch(bytes=11)])
    with pytest.raises(RuntimeError, match="uses 12 bytes of workspace 2, which has 11"):
        load(plans.hsaco(small))


def test_refuses_a_slice_past_the_end_and_a_mask_before_any_launch(load):
    x, mask, s = "tensor<?x8xf16>", "tensor<4x8xi8>", "!rocq.tensor<?x8, f16, 2:4>"
    m = "tensor<?x8xi8>"
    source = f"""func.func @f(%x: {x}, %masks: {mask}, %m: {m}) -> ({s}, {m}) {{
      %first = arith.constant 0 : index
      %rows = tensor.dim %x, %first : {x}
      %top = tensor.extract_slice %masks[0, 0] [%rows, 8] [1, 1] : {mask} to {m}
      %s = rocq.sparsify %x mask(%m : {m}) : {x} -> {s}
      return %s, %top : {s}, {m}
    }}"""
    run = load(rocq.compile(source, "gfx942").hsaco)
    for rows, message in [
        (6, "4:14: 'tensor.extract_slice' needs .* but 6 is more than 4"),
        (2, "5:12: 'rocq.sparsify': argument 2: the mask keeps 4 elements of row 0, group 0"),
    ]:
        ones, top = np.ones((rows, 8), np.float16), np.full((rows, 8), 7, np.int8)
        with pytest.raises(RuntimeError, match=message):
            run([ones, np.ones((4, 8), np.int8), ones.astype(np.int8)], [rocq.sparsify(ones), top])
        assert (top == 7).all()


def test_checks_the_indices_of_an_argument_once_they_are_written(load):
    dense, sparse = "tensor<2x8xf16>", "!rocq.tensor<2x8, f16, 2:4>"
    source = f"""func.func @f(%s: {sparse}) -> {sparse} {{
      %x = rocq.dequantize %s : {sparse} -> {dense}
      %y = arith.addf %x, %x : {dense}
      %t = rocq.sparsify %y : {dense} -> {sparse}
      return %t : {sparse}
    }}"""
    run = load(rocq.compile(source, "gfx942").hsaco)
    x = np.tile(np.float16([0, 1, 0, 2]), (2, 2))
    first, second, third = (rocq.sparsify(x) for _ in range(3))
    second.indices[:] = 0
    with pytest.raises(RuntimeError, match="argument 0: the 2:4 indices of row 0, group 0"):
        run([second], [third])
    run([first], [second], wait=False)
    run([second], [third])
    np.testing.assert_array_equal(third.dequantize(), 4 * x)


def test_refuses_a_count_of_ranks_before_it_makes_room_for_them(call):
    exchange = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 1)
    timeout, group = ctypes.c_double(1), byref(c_void_p())
    with pytest.raises(RuntimeError, match="2, 4 or 8 ranks, not 4294967295"):
        call("rocqGroupJoin", b"emulator", 0, -1, timeout, exchange, None, group)


def test_a_prepared_weight_serves_several_programs_and_gives_back_its_bits(call):
    library = ctypes.CDLL(str(Path(os.environ["ROCQ_BUILD_DIR"], "lib", "librocq_runtime.so")))
    library.rocqPreparedTensor.restype, library.rocqPreparedBytes.restype = Tensor, c_uint64
    rng, format = np.random.default_rng(0), "uint4_g128"
    w, exact_w = products.random_operand(rng, (64, 512), format)
    programs, prepared = [c_void_p() for _ in range(3)], c_void_p()
    for program, (m, chip) in zip(
        programs, [(None, "gfx942"), (5, "gfx942"), (5, "gfx1201")], strict=True
    ):
        hsaco = rocq.compile(products.source((m, 512), (64, 512), "f16", format), chip).hsaco
        call("rocqProgramLoad", hsaco, c_size_t(len(hsaco)), b"emulator", byref(program))

    def prepare(argument, weight):
        call(
            "rocqPrepare",
            programs[0],
            c_size_t(argument),
            tensors([weight])[0],
            None,
            byref(prepared),
        )

    with pytest.raises(RuntimeError, match="cannot take argument 0 packed"):
        prepare(0, w)
    with pytest.raises(RuntimeError, match=r"must have the shape \[64, 512\], not \[32, 512\]"):
        prepare(1, products.random_operand(rng, (32, 512), format)[0])
    with pytest.raises(RuntimeError, match="as its 3 parts"):
        prepare(1, np.ones((64, 512), np.float16))
    prepare(1, w)
    assert w.nbytes <= library.rocqPreparedBytes(prepared) < 1.05 * w.nbytes

    x, exact_x = products.random_operand(rng, (5, 512), "f16")
    arguments, count = tensors([x, x])
    arguments[1] = library.rocqPreparedTensor(prepared)
    for program in programs[:2]:
        y = np.zeros((5, 64), np.float32)
        call("rocqProgramRun", program, arguments, count, *tensors([y]), None, None)
        call("rocqProgramWait", program, None)
        products.assert_close(y, products.expect(y, exact_x, exact_w, "f16", format))
    with pytest.raises(RuntimeError, match="argument 1 was prepared for another format, chip"):
        call("rocqProgramRun", programs[2], arguments, count, *tensors([y]), None, None)

    back = rocq.QTensor.from_parts(format, w.shape, list(map(np.zeros_like, w.parts)))
    call("rocqUnprepare", prepared, tensors([back])[0], None)
    assert [part.tobytes() for part in back.parts] == [part.tobytes() for part in w.parts]
    for program in programs:
        call("rocqProgramDestroy", program)
    call("rocqPreparedDestroy", prepared)


def test_a_scalar_and_a_tied_result(load):
    source = """func.func @f(%x: tensor<8xf32> {rocq.tied = 0}, %at: index, %value: f32)
        -> tensor<8xf32> {
      %empty = tensor.empty() : tensor<2xf32>
      %new = linalg.fill ins(%value : f32) outs(%empty : tensor<2xf32>) -> tensor<2xf32>
      %y = tensor.insert_slice %new into %x[%at] [2] [1] : tensor<2xf32> into tensor<8xf32>
      return %y : tensor<8xf32>
    }"""
    run, x = load(rocq.compile(source, "gfx942").hsaco), np.ones(8, np.float32)
    at, value = np.array(3, np.int64), np.array(0.1, np.float32)
    run([x, at, value], [x])
    np.testing.assert_array_equal(x, np.float32([1, 1, 1, 0.1, 0.1, 1, 1, 1]))
    with pytest.raises(RuntimeError, match="tied to argument 0, so it must be the same memory"):
        run([x, at, value], [x.copy()])
    with pytest.raises(RuntimeError, match="argument 2 must be the 4 bytes of one f32"):
        run([x, at, np.array(0.1)], [x])
