"""Counts rocq's attention kernels, and simulates them beside AITER's and Triton's.

The fastest way of each first runs a small problem on the emulator, against float64.
"""

import argparse
import dataclasses
import functools
from collections.abc import Iterable
from pathlib import Path

import attention_peers
import hotloop
import numpy as np
from attention_peers import Method, Problem
from attention_problems import HEAD, PAGE, Decode, Prefill
from tables import print_header, print_row

import rocq

CHIPS = ["gfx950", "gfx942", "gfx1201"]
# Batch and keys.
DECODE_SIZES = [(1, 8192), (8, 8192), (128, 4096)]
# Of the largest result. Some FP8 kernels also round the queries and the weights to FP8.
TOLERANCES = {"bf16": 2.0**-6, "fp8": 2.0**-3}


def compile(problem: Problem) -> tuple[rocq.Program, list[np.ndarray]]:
    """With dynamic lengths, as the Python functions have them. Also gives the arguments."""
    element = "f8E4M3FNUZ" if problem.chip == "gfx942" else "f8E4M3FN"
    element = element if problem.element == "fp8" else "bf16"
    heads, kv_heads = f"{problem.heads}x{HEAD}", f"{problem.kv_heads}x{HEAD}"
    if isinstance(problem, Prefill):
        q, kv, o = f"?x?x{heads}x{element}", f"?x?x{kv_heads}x{element}", f"?x?x{heads}xbf16"
        op, more = "rocq.attention %q, %k, %v" + " causal" * problem.is_causal, ""
        arguments = [operand[None] for operand in problem.operands]
    else:
        query = element if problem.query == "fp8" else "bf16"
        q, kv, o = f"?x{heads}x{query}", f"?x{PAGE}x{kv_heads}x{element}", f"?x{heads}xbf16"
        op = "rocq.paged_attention %q, %k, %v pages(%table, %starts, %lengths : !table, !row, !row)"
        more, arguments = ", %table: !table, %starts: !row, %lengths: !row", problem.operands
    source = f"""
        !q = tensor<{q}>
        !kv = tensor<{kv}>
        !o = tensor<{o}>
        !table = tensor<?x?xi32>
        !row = tensor<?xi32>
        func.func @attend(%q: !q, %k: !kv, %v: !kv{more}, %s: f32, %t: f32) -> !o {{
          %o = {op} key_scale = %s value_scale = %t : !q, !kv, !kv -> !o
          return %o : !o
        }}"""
    return rocq.compile(source, problem.chip), [*arguments, np.ones(()), np.ones(())]


def count(program: rocq.Program, prefix: str) -> hotloop.Kernel:
    return next(k for k in hotloop.measure_bytes(program.hsaco) if k.name.startswith(prefix))


def _shrink(problem: Problem) -> Problem:
    if isinstance(problem, Prefill):
        return dataclasses.replace(problem, tokens=256)
    return dataclasses.replace(problem, batch=1, tokens=512)


def _check(result: np.ndarray, problem: Problem, name: str) -> None:
    expected = problem.expected()
    error = abs(result.reshape(expected.shape) - expected).max() / abs(expected).max()
    if not error <= TOLERANCES[problem.element]:
        raise SystemExit(f"{name} is off by {error:.3f} of the largest result on {problem}")


def _simulate(methods: Iterable[Method], problem: Problem) -> str:
    """The cycles of the fastest."""
    timed = [(sum(s.timing.cycles for s in method(problem).steps), method) for method in methods]
    if not timed:
        return "-"
    cycles, method = min(timed, key=lambda each: each[0])
    way = method(_shrink(problem))
    for step in way.steps:
        rocq.emulator.launch(*step.launch, memory=step.memory, checks=False, in_step=True)
    _check(way.result, _shrink(problem), way.name)
    return f"{cycles:,}"


def _simulate_peers(options: argparse.Namespace, problem: Problem) -> list[str]:
    code = options.aiter and attention_peers.find_aiter(options.aiter, problem)
    aiter: list[Method] = [functools.partial(attention_peers.aiter_way, code)] if code else []
    triton = attention_peers.triton_methods(problem) if options.triton else []
    return [_simulate(aiter, problem), _simulate(triton, problem)]


def _profile(problem: Problem) -> tuple[rocq.Program, rocq.profiler.Profile]:
    program, arguments = compile(_shrink(problem))
    _check(program(*arguments), _shrink(problem), "rocq")
    program, arguments = compile(problem)
    return program, program.profile(*arguments)


def print_prefill(options: argparse.Namespace) -> None:
    print_header(["Prefill", "Overhead", "Ceiling", "Spills", "Cycles", "AITER", "Triton"])
    for chip in options.chips:
        for element in "bf16", "fp8":
            for is_causal in False, True:
                problem = Prefill(chip, element, is_causal, tokens=4096, heads=32, kv_heads=8)
                program, profile = _profile(problem)
                code = count(program, "attention")
                name = f"{chip} {element}{', causal' * is_causal}"
                counts = [f"{code.overhead:.0f}", f"{code.ceiling_shared:.2f}", code.spills]
                print_row(
                    [name, *counts, f"{profile.cycles:,}", *_simulate_peers(options, problem)]
                )


def count_per_kib(program: rocq.Program, element: str) -> float:
    """Each key is multiplied by 16 rows twice, which gives the bytes of a trip."""
    code = count(program, "decode")
    elements = code.flops / (2 * 16)
    return sum(code.mix.values()) * 1024 / (elements * (1 if element == "fp8" else 2))


def print_decode(options: argparse.Namespace) -> None:
    problems = ["Decode", "Cache", "Queries", "Batch x keys"]
    print_header([*problems, "For each KiB", "TB/s", "Cycles", "AITER", "Triton"])
    for chip in options.chips:
        for element, query in ("fp8", "fp8"), ("fp8", "bf16"), ("bf16", "bf16"):
            for batch, tokens in DECODE_SIZES:
                problem = Decode(chip, element, query, batch, tokens, heads=32, kv_heads=4)
                program, profile = _profile(problem)
                figures = [
                    f"{count_per_kib(program, element):.1f}",
                    f"{problem.cache_bytes / profile.microseconds / 1e6:.2f}",
                    f"{profile.cycles:,}",
                ]
                # The peers take bf16 queries.
                peers = _simulate_peers(options, problem) if query == "bf16" else ["", ""]
                print_row([chip, element, query, f"{batch} x {tokens}", *figures, *peers])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aiter", type=Path, help="a checkout of ROCm/aiter")
    parser.add_argument("--no-triton", dest="triton", action="store_false")
    parser.add_argument("--chips", nargs="+", choices=CHIPS, default=CHIPS)
    parser.add_argument("--only", choices=["prefill", "decode"])
    options = parser.parse_args()
    if options.only != "decode":
        print_prefill(options)
    if options.only != "prefill":
        print_decode(options)


if __name__ == "__main__":
    main()
