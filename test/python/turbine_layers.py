"""Quantized layers as users write them in PyTorch, and their exports by iree-turbine."""

import torch
from iree.turbine import aot
from torch.nn.functional import linear, silu

N, K, GROUP = 48, 256, 64
FP8 = torch.float8_e4m3fn


class Layer(torch.nn.Module):
    """`formula` takes the input and this module, whose buffers are `parts`."""

    def __init__(self, formula, **parts):
        super().__init__()
        self.formula = formula
        for name, part in parts.items():
            self.register_buffer(name, part)

    def forward(self, x):
        return self.formula(x, self).float()


def _scales(*shape):
    return (2.0 ** torch.randint(-6, -3, shape)).half()


def _codes(*shape, dtype=torch.int8):
    return torch.randint(0, 256, shape).to(dtype)


def int8_per_row():
    def formula(x, w):
        return silu(linear(x, w.codes.to(x.dtype) * w.scales.to(x.dtype), w.bias.to(x.dtype)))

    return Layer(formula, codes=_codes(N, K), scales=_scales(N, 1) / 16, bias=torch.randn(N).half())


def int8_stored_as_k_by_n():
    return Layer(
        lambda x, w: x @ (w.codes.half() * w.scales), codes=_codes(K, N), scales=_scales(N)
    )


def _fp8_bytes():
    """turbine stores no FP8."""
    return torch.randn(N, K).to(FP8).view(torch.int8)


def fp8_per_tensor():
    codes = _fp8_bytes()
    return Layer(
        lambda x, w: linear(x, w.codes.view(FP8).half() * w.scale), codes=codes, scale=_scales()
    )


def _nibbles(words, axis=-1):
    return torch.stack([words & 15, (words >> 4) & 15], axis)


def uint4_with_zero_points():
    def formula(x, w):
        codes = _nibbles(w.bytes).reshape(N, -1, GROUP)
        return linear(x, ((codes.half() - w.zeros.half()) * w.scales).reshape(N, K))

    zeros, scales = _codes(N, K // GROUP, 1, dtype=torch.uint8) % 16, _scales(N, K // GROUP, 1)
    return Layer(formula, bytes=_codes(N, K // 2, dtype=torch.uint8), zeros=zeros, scales=scales)


def q4_1():
    """As in GGUF, the low nibbles are the first half of a block."""

    def formula(x, w):
        return linear(x, (_nibbles(w.bytes, -2).flatten(-2).half() * w.d + w.m).flatten(1))

    blocks = N, K // 32
    parts = {"d": _scales(*blocks, 1), "m": -4 * _scales(*blocks, 1)}
    return Layer(formula, bytes=_codes(*blocks, 16, dtype=torch.uint8), **parts)


def gptq_words():
    def formula(x, w):
        codes = (w.words[:, None].bitwise_right_shift(w.shifts[:, None]) & 15).reshape(-1, GROUP, N)
        return x @ ((codes - 8).half() * w.scales).reshape(K, N)

    words = torch.randint(-(2**31), 2**31, (K // 8, N), dtype=torch.int32)
    shifts = torch.arange(0, 32, 4, dtype=torch.int32)
    return Layer(formula, words=words, shifts=shifts, scales=_scales(K // GROUP, 1, N))


def w8a8_per_token():
    def formula(x, w):
        rows = x.flatten(0, -2).float()
        scale = rows.abs().amax(-1, keepdim=True) / 127
        codes = (rows / scale).round().clamp(-127, 127).to(torch.int8)
        return (codes.int() @ w.codes.int().T).float() * scale * w.scales

    return Layer(formula, codes=_codes(N, K), scales=_scales(N).float())


def fp8_with_a_static_scale():
    def formula(x, w):
        codes = (x.float() * 16).clamp(-448, 448).to(FP8)
        return linear(codes.half() * 0.0625, w.codes.view(FP8).half() * w.scales)

    return Layer(formula, codes=_fp8_bytes(), scales=_scales(N, 1))


def export(layer, **inputs):
    """With an entry point for each input. Axes of five are dynamic."""
    builder = aot.FxProgramsBuilder(layer)
    for name, x in inputs.items():
        axes = {axis: torch.export.Dim("tokens") for axis, size in enumerate(x.shape) if size == 5}
        builder.export_program(
            lambda layer, x: layer(x), args=(x,), dynamic_shapes=[axes], name=name
        )
    return str(aot.export(builder).mlir_module)
