"""What librocq_runtime refuses. test/Runtime/Inputs/call.c shows that it works from C."""

import ctypes
import os
from ctypes import POINTER, byref, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import plans
import pytest

import rocq

# Its plan has the checks in the reports of its launches. It sparsifies argument 0 by the mask 1,
# and dequantizes the data 2 with the indices 3.
REPORTED = Path(__file__).parent / "data" / "reported-checks.hsaco"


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


def test_checks_that_a_stored_plan_gives_in_its_reports(load):
    w, mask = np.ones((2, 8), np.float16), np.tile(np.int8([0, 1, 1, 0]), (2, 2))
    data, indices = np.ones((3, 6), np.float16).view(np.uint8), np.uint8([[0x44, 0x04]] * 3)
    s, y = rocq.sparsify(np.zeros_like(w)), np.zeros((3, 12), np.float16)
    from_c, from_python = load(REPORTED.read_bytes()), rocq.Program(REPORTED.read_bytes())
    from_c([w, mask, data, indices], [s, y])
    np.testing.assert_array_equal(s.dequantize(), mask)
    np.testing.assert_array_equal(y, [[1, 1, 0, 0] * 3] * 3)

    for spoiled, message in [
        (indices, "argument 3: the 2:4 indices of row 1, group 0 are 1 and 0"),
        (mask, "argument 1: the mask keeps 3 elements of row 1, group 0"),
    ]:
        kept, spoiled[1, 0], y[:] = spoiled[1, 0], 0x41, 7
        with pytest.raises(RuntimeError, match=message):
            from_c([w, mask, data, indices], [s, y])
        assert (y == 7).all()
        with pytest.raises(ValueError, match=message):
            from_python(w, mask, data, indices)
        spoiled[1, 0] = kept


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
