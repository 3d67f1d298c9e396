"""Runs a rocq function on the CPU: --convert-rocq-to-linalg, upstream's passes, mlir-runner."""

import io
import math
import re
import subprocess

import ml_dtypes
import numpy as np
from environment import LLVM_BIN

DTYPES = {
    "i1": np.bool_,
    "i8": np.uint8,
    "i32": np.int32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
}
TO_LLVM = [
    "--convert-elementwise-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries"
    " function-boundary-type-conversion=identity-layout-map",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


# These instructions flush subnormals when they round to bf16, and LLVM uses them all the same.
WITHOUT_HOST_BF16 = "--mattr=-avx512bf16,-avxneconvert"


def _pipe(command, text):
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[:4000]
    return done.stdout


def _element(type):
    return re.search(r"(b?f16|f32|i\d+)>", type)[1]


def _argument(number, array, type):
    static = f"tensor<{'x'.join([*map(str, array.shape), _element(type)])}>"
    literal = f'"0x{array.tobytes().hex()}"' if array.size else ""
    return f"""
      %constant{number} = arith.constant dense<{literal}> : {static}
      %argument{number} = tensor.cast %constant{number} : {static} to {type}"""


def _write(name, tensor, type, count, itemsize):
    memref = type.replace("tensor", "memref")
    return f"""
      %buffer{name} = bufferization.to_buffer {tensor} read_only : {type} to {memref}
      %start{name} = memref.extract_aligned_pointer_as_index %buffer{name} : {memref} -> index
      %bytes{name} = affine.apply affine_map<()[n] -> (n * {itemsize})>()[{count}]
      call @write(%stdout, %start{name}, %bytes{name}) : (i32, index, index) -> index"""


def _result(n, type):
    """Writes a result's shape, then its bytes."""
    rank = type.count("x")
    text = f"\n%count{n}.0 = arith.constant 1 : index\n%rank{n} = arith.constant {rank} : index"
    for axis in range(rank):
        text += f"""
          %axis{n}.{axis} = arith.constant {axis} : index
          %size{n}.{axis} = tensor.dim %results#{n}, %axis{n}.{axis} : {type}
          %count{n}.{axis + 1} = arith.muli %count{n}.{axis}, %size{n}.{axis} : index"""
    sizes = ", ".join(f"%size{n}.{axis}" for axis in range(rank))
    text += f"\n%shape{n} = tensor.from_elements {sizes} : tensor<{rank}xindex>"
    text += _write(f"{n}.shape", f"%shape{n}", f"tensor<{rank}xindex>", f"%rank{n}", 8)
    itemsize = np.dtype(DTYPES[_element(type)]).itemsize
    return text + _write(n, f"%results#{n}", type, f"%count{n}.{rank}", itemsize)


def run(source, *parts, passes=()):
    """The parts of all results of the module's one function, from those of its arguments."""
    lowered = _pipe(["rocq-opt", *passes, "--convert-rocq-to-linalg"], source).decode()
    name, *signature = re.search(r"func.func (@\w+)\((.*)\) -> (.*) \{", lowered).groups()
    inputs, outputs = (re.findall(r"tensor<.*?>", types) for types in signature)
    arguments = ", ".join(f"%argument{n}" for n in range(len(parts)))
    main = f"""
      func.func private @write(i32, index, index) -> index
      func.func @harness() {{
        %stdout = arith.constant 1 : i32
        {"".join(_argument(n, *pair) for n, pair in enumerate(zip(parts, inputs, strict=True)))}
        %results:{len(outputs)} = call {name}({arguments})
          : ({", ".join(inputs)}) -> ({", ".join(outputs)})
        {"".join(_result(n, type) for n, type in enumerate(outputs))}
        return
      }}
    }}"""
    llvm = _pipe(["mlir-opt", *TO_LLVM], lowered.rstrip().removesuffix("}") + main).decode()
    folder = LLVM_BIN.parent / "lib"
    helpers = f"{folder}/libmlir_float16_utils.so,{folder}/libmlir_c_runner_utils.so"
    command = ["mlir-runner", "-e=harness", "--entry-point-result=void", f"--shared-libs={helpers}"]
    written = io.BytesIO(_pipe([*command, WITHOUT_HOST_BF16], llvm))

    def read(shape, dtype):
        size = math.prod(shape) * np.dtype(dtype).itemsize
        return np.frombuffer(written.read(size), dtype).reshape(shape)

    return [read(read([type.count("x")], np.int64), DTYPES[_element(type)]) for type in outputs]
