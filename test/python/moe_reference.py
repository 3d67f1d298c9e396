"""Routing and mixtures of experts in float64."""

import math

import numpy as np
import reference
from reference import BF16

import rocq


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def _swigluoai(gate, up):
    gate = np.minimum(gate, 7)
    return gate * sigmoid(1.702 * gate) * (np.clip(up, -7, 7) + 1)


GATES = {
    "silu": lambda g, u: g * sigmoid(g) * u,
    "gelu": lambda g, u: g * (1 + np.vectorize(math.erf, "d")(g / 2**0.5)) / 2 * u,
    "gelu_tanh": lambda g, u: g * (1 + np.tanh((2 / np.pi) ** 0.5 * (g + 0.044715 * g**3))) / 2 * u,
    "swigluoai": _swigluoai,
}


def best(keys, count):
    """A tie goes to the lower column."""
    return np.argsort(-keys, axis=-1, kind="stable")[..., :count]


def route(logits, top_k, scoring="softmax", renormalize=True, **more):
    logits, groups = logits.astype(np.float64), more.get("groups", 1)
    scores = np.exp(logits - logits.max(1, keepdims=True))
    scores = scores / scores.sum(1, keepdims=True) if scoring == "softmax" else sigmoid(logits)
    keys = scores + more["bias"] if "bias" in more else logits
    grouped = keys.reshape(len(keys), groups, keys.shape[1] // groups)
    worth = np.sort(grouped)[..., -(2 if "bias" in more else 1) :].sum(-1)
    is_kept = np.zeros(worth.shape, bool)
    np.put_along_axis(is_kept, best(worth, more.get("top_groups", 1)), True, 1)
    experts = best(np.where(is_kept[..., None], grouped, np.nan).reshape(keys.shape), top_k)
    weights = np.take_along_axis(scores, experts, 1)
    if renormalize:
        weights = weights / weights.sum(1, keepdims=True)
    shared = np.arange(more.get("shared_experts", 0)) + np.full((len(keys), 1), keys.shape[1])
    weights = np.hstack([weights * more.get("scale", 1), np.ones(shared.shape)])
    return weights, np.hstack([experts, shared])


def weight(rng, shape, format):
    """As rocq takes it, and its values."""
    values = (rng.standard_normal(shape) / shape[-1] ** 0.5).astype(np.float32)
    if format == "bf16":
        return values.astype(BF16), values.astype(BF16).astype(np.float64)
    tensor = rocq.quantize(values, format.removesuffix(", 2:4"))
    tensor = rocq.sparsify(tensor) if format.endswith("2:4") else tensor
    return tensor, reference.decode(tensor.parts, shape, tensor.format, tensor.sparse)


class Block:
    """Random experts, and the options of `rocq.moe` that go with them."""

    def __init__(self, format="bf16", sizes=(6, 128, 64), biases=False, shared=0, **options):
        self.rng = np.random.default_rng(0)
        self.count, self.width, inner = sizes
        shapes = [(self.count, 2 * inner, self.width), (self.count, self.width, inner)]
        shapes += [(2 * shared, self.width), (self.width, shared)] * bool(shared)
        self.matrices, self.values = zip(
            *(weight(self.rng, s, format) for s in shapes), strict=True
        )
        self.options = options | ({"shared": self.matrices[2:]} if shared else {})
        for name, shape in zip(["gate_up_bias", "down_bias"][: 2 * biases], shapes, strict=False):
            self.options[name] = self.rng.standard_normal(shape[:2]).astype(BF16)

    def draw(self, tokens, top_k=2):
        """x, weights and experts. The routing is uneven."""
        x = self.rng.standard_normal((tokens, self.width)).astype(BF16)
        logits = self.rng.standard_normal((tokens, self.count)) + np.linspace(1, -1, self.count)
        weights, experts = route(logits, top_k)
        return x, weights.astype(np.float32), experts.astype(np.int32)

    def _mlp(self, x, gate_up, down, expert=None):
        def add_bias(name, sums):
            has_bias = name in self.options and expert is not None
            return sums + self.options[name][expert].astype(np.float64) if has_bias else sums

        merged = add_bias("gate_up_bias", x @ gate_up.T)
        parts = np.split(merged, 2, axis=1)
        if self.options.get("interleaved"):
            parts = merged[:, ::2], merged[:, 1::2]
        hidden = GATES[self.options.get("activation", "silu")](*parts).astype(np.float32)
        format = self.options.get("activations") or "bf16"
        in_blocks = {"fp8": "e4m3", "fp8_tensor": "e4m3", "fp8_fnuz": "e4m3fnuz", "int8": "int8"}
        if format in in_blocks:
            format = f"<{in_blocks[format]}, scale = f32, block = 1x128>"
        return add_bias("down_bias", reference.round_trip(hidden, format) @ down.T)

    def expected(self, x, weights, experts):
        x = reference.round_trip(x.astype(np.float32), self.options.get("activations") or "bf16")
        y = self._mlp(x, *self.values[2:]) if "shared" in self.options else np.zeros(x.shape)
        for expert in np.unique(experts[(experts >= 0) & (experts < self.count)]):
            tokens, ranks = np.nonzero(experts == expert)
            rows = self._mlp(x[tokens], self.values[0][expert], self.values[1][expert], expert)
            np.add.at(y, tokens, rows * weights[tokens, ranks, None])
        return y

    def __call__(self, x, weights, experts, **more):
        return rocq.moe(x, *self.matrices[:2], weights, experts, **self.options, **more)

    def assert_matches(self, y, *inputs, tolerance=2**-6):
        """Row by row, as a hidden value may round the other way."""
        expected = self.expected(*inputs)
        assert y.shape == expected.shape
        errors = np.linalg.norm(y.astype(np.float64) - expected, axis=1)
        assert (errors <= tolerance * np.linalg.norm(expected, axis=1)).all()

    def check(self, chip, *token_counts, top_k=2):
        for tokens in token_counts:
            inputs = self.draw(tokens, top_k)
            self.assert_matches(self(*inputs, target=chip), *inputs)
