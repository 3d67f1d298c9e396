"""A Llama MLP block in which Triton kernels and rocq programs take turns on the same tensors.

Triton has the norm and the gate, and each of its kernels writes MXFP6 with rocq's codecs. rocq has
the matmuls, which read those bytes where they lie. With `--target`, all four run on the emulator.
"""

import argparse
from typing import Any

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

import rocq
import rocq.triton as rt
from rocq import emulator

TOKENS, HIDDEN, INNER = 20, 128, 256
# Of the result's norm. Rounding to FP6 again magnifies the last bits of a sum.
TOLERANCE = 0.005


@triton.jit
def find_row(WIDTH: tl.constexpr) -> tl.tensor:
    """The places of a row's values, as blocks of 32."""
    return tl.arange(0, WIDTH // 32)[:, None] * 32 + tl.arange(0, 32)


@triton.jit
def store_row(values: tl.tensor, data: tl.tensor, scales: tl.tensor, WIDTH: tl.constexpr) -> None:
    blocks = tl.program_id(0) * (WIDTH // 32) + tl.arange(0, WIDTH // 32)
    rt.store(values, (data, scales), blocks, blocks >= 0, "mxfp6_e2m3")


@triton.jit
def normalize(x: tl.tensor, data: tl.tensor, scales: tl.tensor, WIDTH: tl.constexpr) -> None:
    row = tl.load(x + tl.program_id(0) * WIDTH + find_row(WIDTH))
    store_row(row * tl.rsqrt(tl.sum(row * row) / WIDTH + 1e-5), data, scales, WIDTH)


@triton.jit
def gate(gate_up: tl.tensor, data: tl.tensor, scales: tl.tensor, WIDTH: tl.constexpr) -> None:
    places = gate_up + tl.program_id(0) * 2 * WIDTH + find_row(WIDTH)
    gates, ups = tl.load(places), tl.load(places + WIDTH)
    store_row(gates * tl.sigmoid(gates) * ups, data, scales, WIDTH)


def compile_matmul(weights: rocq.QTensor, target: str | None) -> rocq.Program:
    """Its activations are the two tensors that `store_row` writes."""
    n, k = weights.shape
    data, scales = f"tensor<?x{k * 6 // 8}xi8>", f"tensor<?x{k // 32}xi8>"
    source = f"""
    !a = !rocq.tensor<?x{k}, mxfp6_e2m3>
    !y = tensor<?x{n}xf32>
    func.func @matmul(%data: {data}, %scales: {scales}, %w: {weights.type} {{rocq.weight}}) -> !y {{
      %a = rocq.assemble %data, %scales : {data}, {scales} -> !a
      %y = rocq.matmul %a, %w : !a, {weights.type} -> !y
      return %y : !y
    }}"""
    return rocq.compile(source, target, device="emulator" if target else "auto")


class Gpu:
    """The tensors are PyTorch's, and all launches go to Triton's stream."""

    target = None

    def place(self, array: np.ndarray) -> Any:
        import torch

        return torch.from_numpy(array).cuda()

    def fetch(self, tensor: Any) -> np.ndarray:
        return tensor.cpu().numpy()

    def run_kernel(self, kernel: Any, *tensors: Any, width: int) -> None:
        kernel[(TOKENS,)](*tensors, width, extern_libs=rt.extern_libs())

    def run_program(self, program: rocq.Program, *tensors: Any) -> Any:
        return rt.launch(program, *tensors)


class Emulator:
    """The tensors are NumPy's."""

    place = fetch = staticmethod(np.asarray)

    def __init__(self, target: str) -> None:
        self.target, self.wave = target, 64 if target.startswith("gfx9") else 32

    def run_kernel(self, kernel: Any, *tensors: Any, width: int) -> None:
        signature = dict(zip(kernel.arg_names, ["*fp32", "*i8", "*i8", "constexpr"], strict=True))
        compiled = triton.compile(
            triton.compiler.ASTSource(kernel, signature, {"WIDTH": width}),
            GPUTarget("hip", self.target, self.wave),
            {"extern_libs": rt.extern_libs(self.target)},
        )
        info, scratch = compiled.metadata, [None, None]
        block = self.wave * info.num_warps
        emulator.launch(
            compiled.asm["hsaco"], info.name, TOKENS, block, [*tensors, *scratch], info.shared
        )

    def run_program(self, program: rocq.Program, *tensors: Any) -> Any:
        return program(*tensors)


def mlp(machine: Gpu | Emulator, x: np.ndarray, *weights: rocq.QTensor) -> np.ndarray:
    values = machine.place(x)
    for kernel, weight in zip((normalize, gate), weights, strict=True):
        width = weight.shape[1]
        data = machine.place(np.empty((TOKENS, width * 6 // 8), np.int8))
        scales = machine.place(np.empty((TOKENS, width // 32), np.int8))
        machine.run_kernel(kernel, values, data, scales, width=width)
        values = machine.run_program(compile_matmul(weight, machine.target), data, scales, weight)
    return machine.fetch(values)


def on_the_host(x: np.ndarray, gate_up: rocq.QTensor, down: rocq.QTensor) -> np.ndarray:
    def to_fp6(values: np.ndarray) -> np.ndarray:
        return rocq.quantize(values, "mxfp6_e2m3").dequantize()

    normal = to_fp6(x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + 1e-5))
    gates, ups = np.split(normal @ gate_up.dequantize().T, 2, axis=1)
    return to_fp6(gates / (1 + np.exp(-gates)) * ups) @ down.dequantize().T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", help="a chip to emulate, such as gfx950")
    target = parser.parse_args().target

    random = np.random.default_rng(0)
    x = random.standard_normal((TOKENS, HIDDEN), np.float32)
    weights = [
        rocq.quantize(random.normal(size=shape) / shape[1] ** 0.5, "mxfp4")
        for shape in [(2 * INNER, HIDDEN), (HIDDEN, INNER)]
    ]
    y, expected = mlp(Emulator(target) if target else Gpu(), x, *weights), on_the_host(x, *weights)
    error = np.linalg.norm(y - expected) / np.linalg.norm(expected)
    print(f"a block of {HIDDEN} x {INNER}: {error:.1e} from NumPy")
    if not error < TOLERANCE:
        raise SystemExit(f"the error is not below {TOLERANCE}")


if __name__ == "__main__":
    main()
