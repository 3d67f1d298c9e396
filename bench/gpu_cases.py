"""What `gpu.py` checks and times. Every case pickles, so that another process can run it."""

import dataclasses
import importlib.util
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import streams
from hip_timer import Hip
from workloads import LAYERS, MATMULS, PLAIN, Matmul, Operands

import rocq

# Importing `streams` has put the examples on the path.
llama_mlp = importlib.import_module("llama_mlp")

# M, N and K: one row, ragged in every axis, decode, and prefill.
SHAPES = [(1, 4, 96), (77, 130, 704), (16, 4096, 2880), (1024, 1024, 4096)]
MX = ["mxfp4", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp8_e4m3", "mxfp8_e5m2"]
# Scales that change along K, which a kernel applies within its loop, and what they meet.
BLOCK_SCALED = [
    *itertools.product(["fp8", "fp8_g128"], ["fp8", "fp8_g128", "fp8_block128", "int4_g128"]),
    *itertools.product(["int8"], ["int4_g32", "uint4_g128", "q2_0"]),
]
SPARSE = [("f16", "f16"), ("bf16", "bf16"), ("fp8", "fp8"), ("int8", "int8"), ("bf16", "mxfp4")]
FLOATS = {**PLAIN, "f32": np.dtype(np.float32)}
# Tokens, hidden and inner size: small, ragged, and Llama-3.1-8B's decode and prefill.
MLP_SHAPES = [(3, 128, 384), (77, 704, 1440), (16, 4096, 14336), (512, 4096, 14336)]
CODECS = ["none", "fp8", "int8", "int6", "int4", "int3", "mxfp4", "fp4"]
# The values of each rank: few enough for one shot, and enough for two and many rounds.
MESSAGES = [1280, 2**24]
CODEC_BLOCK = 32


class WrongResult(RuntimeError):
    pass


def _check(matmul: Matmul, operands: Operands, y: np.ndarray) -> None:
    if not (error := operands.error(y)) <= matmul.tolerance:
        raise WrongResult(f"wrong by {error:.2g} of the largest result")


@dataclasses.dataclass(frozen=True)
class Bench:
    device: str
    chip: str
    target: str
    repeats: int
    # Of this chip, from `device` up.
    gpus: int

    def compile(self, source: str, **options: Any) -> rocq.Program:
        return rocq.compile(source, self.target, device=self.device, **options)

    def check_matmul(self, matmul: Matmul) -> None:
        operands, program = matmul.operands(), self.compile(matmul.source())
        # The first call repacks the weight itself, and the last finds it kept.
        for weight in operands.b, *[rocq.prepare(operands.b)] * 2:
            _check(matmul, operands, program(operands.x, weight))

    def check_quantizer(self, element: str, format: str) -> None:
        x = np.random.default_rng(0).normal(size=(37, 1000)).astype(FLOATS[element])
        x[0], x[3] = 0, 2.0**-126
        # These would turn all of a tensor with one scale into NaN.
        if format != "fp8_tensor":
            x[1, 5], x[2, 7] = np.nan, np.inf
        plain, quantized = f"tensor<37x1000x{element}>", f"!rocq.tensor<37x1000, {format}>"
        program = self.compile(f"""func.func @quantize(%x: {plain}) -> {quantized} {{
          %q = rocq.quantize %x : {plain} -> {quantized}
          return %q : {quantized}
        }}""")
        expected = rocq.quantize(x, format).dequantize()
        if not np.array_equal(program(x).dequantize(), expected, equal_nan=True):
            raise WrongResult("differs from the host's quantizer")

    def check_mlp(self, tokens: int, hidden: int, inner: int) -> None:
        random = np.random.default_rng(0)
        x = random.normal(size=(tokens, hidden)).astype(PLAIN["bf16"])
        gain = random.uniform(0.5, 1.5, hidden).astype(PLAIN["bf16"])
        weights = [
            rocq.quantize(random.standard_normal(shape, np.float32) / shape[1] ** 0.5, "mxfp4")
            for shape in [(inner, hidden), (inner, hidden), (hidden, inner)]
        ]
        y = self.compile(llama_mlp.source(tokens, hidden, inner))(x, gain, *weights)
        expected = llama_mlp.on_the_host(x, gain, *weights)
        error = np.linalg.norm(y.astype(np.float32) - expected) / np.linalg.norm(expected)
        if not error < llama_mlp.TOLERANCE:
            raise WrongResult(f"wrong by {error:.2g} of the result's norm")

    def check_collective(self, op: str, ranks: int, codec: str, values: int) -> None:
        """Within the codec's bound. Each call has new values, so that stale memory shows."""
        operand = f"tensor<{values}xf16>"
        length = {"reduce_scatter": values // ranks, "all_gather": values * ranks}.get(op, values)
        result = f"tensor<{length}xf16>"
        types = operand if op == "all_reduce" else f"{operand} -> {result}"
        program = self.compile(f"""func.func @{op}(%x: {operand}) -> {result} {{
          %y = rocq.{op} %x ranks = {ranks} codec = {codec} : {types}
          return %y : {result}
        }}""")
        bound = max(kernel.get("error_bound", 0) for kernel in program.report["kernels"])
        combine = np.ravel if op == "all_gather" else partial(np.sum, axis=0, dtype=np.float32)
        random = np.random.default_rng(0)
        for _ in range(3):
            x = random.standard_normal((ranks, values), np.float32).astype(np.float16)
            y = program(x)
            if op != "reduce_scatter" and any(each.tobytes() != y[0].tobytes() for each in y):
                raise WrongResult("the ranks differ")
            y = y.ravel() if op == "reduce_scatter" else y[0]
            largest = np.abs(x).reshape(ranks, -1, CODEC_BLOCK).max(2).repeat(CODEC_BLOCK, 1)
            # The result is rounded to f16.
            allowed = (bound + 2.0**-10) * combine(largest).astype(np.float32)
            if not (np.abs(y.astype(np.float32) - combine(x)) <= allowed).all():
                raise WrongResult("further from the exact result than the codec's bound")

    def check_streams(self, text: str, entry: str) -> None:
        """Streams must not change a single bit."""
        programs = [self.compile(text, entry=entry, max_streams=most) for most in (1, 8)]
        arguments = _random_arguments(programs[0])
        serial, concurrent = (np.concatenate([*each(*arguments)], None) for each in programs)
        if serial.tobytes() != concurrent.tobytes():
            raise WrongResult("differs between one stream and eight")

    def checks(self) -> dict[str, Callable[[], None]]:
        scaled = [format for format in rocq.FORMATS if format not in PLAIN]
        pairs = [(plain, format) for plain in PLAIN for format in [plain, *scaled]]
        pairs += [*itertools.product(MX, MX), *((format, format) for format in scaled)]
        pairs += BLOCK_SCALED
        kinds = [Matmul(self.chip, *pair) for pair in dict.fromkeys(pairs)]
        kinds += [Matmul(self.chip, *pair, sparse=True) for pair in SPARSE]
        found: dict[str, Callable[[], None]] = {}
        for element, format in itertools.product(FLOATS, scaled):
            found[f"quantize {element} to {format}"] = partial(
                self.check_quantizer, element, format
            )
        for kind, (m, n, k) in itertools.product(kinds, SHAPES):
            matmul = dataclasses.replace(kind, m=m, n=n, k=k)
            found[f"{kind} {m}x{n}x{k}"] = partial(self.check_matmul, matmul)
        for shape in MLP_SHAPES:
            found["fused MLP {}x{}x{}".format(*shape)] = partial(self.check_mlp, *shape)
        ops = ["all_reduce", "reduce_scatter", "all_gather"]
        rank_counts = [ranks for ranks in (2, 4, 8) if ranks <= self.gpus]
        for case in itertools.product(ops, rank_counts, CODECS, MESSAGES):
            name = "collectives: {} on {} ranks, {}, {} values".format(*case)
            found[name] = partial(self.check_collective, *case)
        for name, workload in streams.workloads().items():
            found[f"streams: {name}"] = partial(self.check_streams, *workload)
        return found

    def time_rocq(self, matmul: Matmul) -> tuple[float, float]:
        """Timed and modelled microseconds, with the activations already quantized as Triton's."""
        operands = matmul.operands()
        program = self.compile(matmul.source(quantizes=False))
        _check(matmul, operands, program(operands.a, operands.b))
        return program.time(operands.a, operands.b, repeats=self.repeats), streams.latency(program)

    def time_triton(self, name: str, configs: Sequence[Any], matmul: Matmul) -> float | None:
        """The fastest configuration, of those whose whole tiles cover the matmul."""
        import triton_peers

        case = dataclasses.replace(triton_peers.CASES[name], configs=configs)
        operands, times = matmul.operands(), []
        for peer in triton_peers.sweep(case, matmul):
            grid, arguments, y = peer.call(matmul, operands)
            launch = grid, peer.threads, peer.lds_bytes
            hip = Hip(self.device)
            times.append(hip.time(peer.hsaco, peer.code.name, launch, arguments, y, self.repeats))
            _check(matmul, operands, y)
        return min(times, default=None)

    def time_streams(self, text: str, entry: str) -> list[float]:
        programs = [self.compile(text, entry=entry, max_streams=most) for most in streams.STREAMS]
        arguments = _random_arguments(programs[0])
        return [program.time(*arguments, repeats=self.repeats) for program in programs]

    def matmuls_to_time(self) -> Iterator[tuple[str, Matmul]]:
        for name, matmul in MATMULS.items():
            if matmul.chip == self.chip:
                yield name, matmul
                for n, k in LAYERS["Llama-3.1-8B"].values():
                    m = min(matmul.m, 512)
                    yield name, dataclasses.replace(matmul, m=m, n=n, k=k)


def find_triton_configs(name: str) -> Sequence[Any]:
    if not importlib.util.find_spec("triton"):
        return []
    import triton_peers

    return triton_peers.CASES[name].configs if name in triton_peers.CASES else []


def _random_arguments(program: rocq.Program) -> list[Any]:
    random, arguments = np.random.default_rng(0), []
    for type in program.plan["arguments"]:
        value: Any = random.standard_normal(type["shape"], np.float32) / 16
        if "format" in type:
            value = rocq.quantize(value, type["format"])
            value = rocq.sparsify(value) if type["sparse"] else value
        arguments.append(
            value.astype(PLAIN[type["dtype"]]) if type.get("dtype") in PLAIN else value
        )
    return arguments
