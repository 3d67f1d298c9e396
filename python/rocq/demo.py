"""Compiles a linear layer of MXFP4 weights and MXFP6 activations, runs it, and checks it."""

import argparse
import math
import os
import re
import sys
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import rocq
from rocq._arrays import BFLOAT16
from rocq._cli import Command

_WEIGHTS, _ACTIVATIONS = "mxfp4", "mxfp6_e2m3"
_TOKENS = 64
_TOLERANCE = 1e-5


class _Layer(NamedTuple):
    x: np.ndarray
    weight: np.ndarray
    about_x: str
    about_weight: str


class _Family(NamedTuple):
    """How the names end of the tensors from a model's embedding to its first projection."""

    embedding: str
    norm: str
    projection: str
    is_gpt2: bool = False


_FAMILIES = (
    _Family("embed_tokens", "layers.0.input_layernorm", "layers.0.self_attn.q_proj"),
    _Family("token_embd", "blk.0.attn_norm", "blk.0.attn_q"),
    _Family("wte", "h.0.ln_1", "h.0.attn.c_attn", is_gpt2=True),
)


def _values(tensor: np.ndarray | rocq.QTensor) -> np.ndarray:
    return tensor.dequantize() if isinstance(tensor, rocq.QTensor) else tensor


def _with_random_input(weight: np.ndarray, about_weight: str) -> _Layer:
    """Like an LLM's activations, these have a few channels that are far larger than the rest."""
    rng = np.random.default_rng(1)
    columns = weight.shape[1]
    x = rng.standard_normal((_TOKENS, columns)) * np.where(rng.random(columns) < 0.01, 10, 1)
    return _Layer(x, weight, "random, with outlier channels", about_weight)


def _built_in_layer() -> _Layer:
    weight = np.random.default_rng(0).normal(0, 0.02, (512, 1024))
    return _with_random_input(weight.astype(BFLOAT16), "random")


def _first_projection(checkpoint: rocq.Checkpoint, family: _Family, model: str) -> _Layer | None:
    """The first projection with its true input, which takes no more of the model than a norm."""
    names = [
        next((name for name in checkpoint if f".{name}".endswith(f".{ending}.weight")), "")
        for ending in (family.embedding, family.norm, family.projection)
    ]
    if not all(names):
        return None
    embedding, gain, weight = (checkpoint[name] for name in names)
    tokens = np.linspace(0, embedding.shape[0] - 1, _TOKENS).astype(int)
    x = _values(embedding)[tokens].astype(np.float64)
    if family.is_gpt2:
        x += _values(checkpoint[names[0].replace("wte", "wpe")])[:_TOKENS]
        x -= x.mean(axis=1, keepdims=True)
        weight = weight if isinstance(weight, rocq.QTensor) else weight.T
    x *= _values(gain) / np.sqrt(np.mean(x**2, axis=1, keepdims=True) + 1e-5)
    if family.is_gpt2:
        x += _values(checkpoint[names[1].removesuffix("weight") + "bias"])
    about_x = "the model's token embeddings, normalized"
    return _Layer(x, _values(weight), about_x, f"{names[2]} of {model}")


def _model_layer(model: str) -> _Layer:
    checkpoint = rocq.load(model)
    for family in _FAMILIES:
        if layer := _first_projection(checkpoint, family, model):
            return layer
    for name in checkpoint:
        if not re.search("emb|bias", name) and len((weight := checkpoint[name]).shape) == 2:
            return _with_random_input(_values(weight), f"{name} of {model}")
    raise ValueError(f"{model} has no weight matrix")


def _source(tokens: int, outputs: int, inputs: int) -> str:
    x, y = f"tensor<{tokens}x{inputs}xbf16>", f"tensor<{tokens}x{outputs}xf32>"
    q = f"!rocq.tensor<{tokens}x{inputs}, {_ACTIVATIONS}>"
    w = f"!rocq.tensor<{outputs}x{inputs}, {_WEIGHTS}>"
    return f"""\
func.func @linear(%x: {x}, %w: {w} {{rocq.weight}})
    -> {y} {{
  %q = rocq.quantize %x : {x} -> {q}
  %y = rocq.matmul %q, %w : {q}, {w}
      -> {y}
  return %y : {y}
}}"""


def _section(title: str, rows: dict[str, object]) -> None:
    print(f"\n{title}")
    for key, value in rows.items():
        print(f"  {key:<13} {value}", flush=True)


def _describe_kernels(program: rocq.Program) -> dict[str, object]:
    kernel: dict[str, Any] = next(k for k in program.report["kernels"] if "instruction" in k)
    spills = kernel["vgpr_spills"] + kernel["sgpr_spills"]
    steps = {"once": program.plan["preparations"], "each call": program.plan["launches"]}
    return {
        **{when: ", ".join(step["kernel"] for step in steps[when]) for when in steps},
        "instruction": kernel["instruction"],
        "tile": kernel["tiling"],
        "registers": f"{kernel['vgprs']} vector, {kernel['sgprs']} scalar, {spills} spilled",
        "LDS": f"{kernel['lds_bytes']} bytes",
        "occupancy": f"{kernel['waves_per_simd']} waves per SIMD, "
        f"limited by {kernel['occupancy_limit']}",
    }


def _run(layer: _Layer, target: str) -> bool:
    x, original = layer.x.astype(BFLOAT16), layer.weight.astype(np.float64)
    if not (np.isfinite(original).all() and original.any()):
        raise ValueError(f"{layer.about_weight} is all zeros, or holds a NaN or an infinity")
    w = rocq.quantize(original, _WEIGHTS)
    source = _source(len(x), *w.shape)
    program = rocq.compile(source, target, device=os.environ.get("ROCQ_DEVICE") or "emulator")

    print("A linear layer with 4-bit weights and 6-bit activations (W4A6):\n")
    print(textwrap.indent(source, "  "))
    size = f"{w.nbytes:,} bytes ({2 * original.size:,} in bf16)"
    _section("Data", {"weights": f"{layer.about_weight}; {size}", "activations": layer.about_x})
    _section(
        f"Compiled for {program.plan['target']}: an HSACO of {len(program.hsaco):,} bytes",
        _describe_kernels(program),
    )
    for remark in program.report["remarks"]:
        print(f"  remark: {remark}")

    y = program(x, w).astype(np.float64)
    exact = rocq.quantize(x, _ACTIVATIONS).dequantize(np.float64) @ w.dequantize(np.float64).T
    unquantized = x.astype(np.float64) @ original.T
    error = np.abs(y - exact).max() / np.abs(exact).max()
    noise = np.linalg.norm(y - unquantized) / np.linalg.norm(unquantized)
    decibels = -20 * math.log10(noise) if noise else math.inf
    _section(
        "Ran that machine code on "
        + ("the emulator, not on a GPU" if program.device == "emulator" else program.device),
        {
            "kernel error": f"{error:.1e} of the largest output, against the exact product of "
            "the quantized operands",
            "quantization": f"{noise:.1%} RMS error ({decibels:.1f} dB) against the original layer",
        },
    )
    return bool(error <= _TOLERANCE)


def _demonstrate(options: argparse.Namespace) -> None:
    layer = _built_in_layer() if options.model is None else _model_layer(options.model)
    try:
        is_right = _run(layer, options.target)
    except rocq.CompileError as error:  # Its location is in a source that the user did not write.
        raise ValueError(str(error).rpartition("error: ")[2]) from error
    if not is_right:
        raise RuntimeError(f"the kernel error is over {_TOLERANCE:.0e}")
    print(f"\nVerified: the kernel error is within {_TOLERANCE:.0e}.")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Command("python -m rocq.demo", description=__doc__)
    parser.add_argument(
        "--model",
        metavar="NAME_OR_FOLDER",
        help="use a projection of this model: a Hugging Face name, a folder or a file",
    )
    parser.add_argument("--target", default="gfx950", help="a chip or a device (default: gfx950)")
    return parser.run(_demonstrate, argv)


if __name__ == "__main__":
    sys.exit(main())
