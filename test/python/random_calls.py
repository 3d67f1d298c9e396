"""Random calls of rocq's Python functions and of collectives, each from a seed."""

import dataclasses
import random

import attention_reference as attention
import collective_reference as collectives
import gguf_files
import ml_dtypes
import moe_reference
import numpy as np
import products
import reference
from sources import CHIPS, OTHER_CHIPS

import rocq
from rocq._embedding import embed

CACHES = ("mxfp8_e4m3", "mxfp6_e2m3", "mxfp4", "uint4_g32", ml_dtypes.float8_e5m2)
EXPERTS = [
    *(("bf16", None), ("mxfp4", None), ("mxfp4", "mxfp4"), ("mxfp4", "mxfp8_e4m3")),
    *(("fp8", "fp8"), ("fp8_block128", "fp8_g128"), ("uint4_g32", None), ("q2_0", "int8")),
]


class Call:
    def __init__(self, seed):
        self.seed, self.choices = seed, random.Random(seed)
        self.numbers, self.pick = np.random.default_rng(seed), self.choices.choice
        self.chip = self.pick((*CHIPS, *CHIPS, *OTHER_CHIPS))

    def length(self, most):
        """Each magnitude is as likely as any other."""
        return int((most + 1) ** self.choices.random())

    def heads(self, sizes):
        key_heads, size = self.pick((1, 1, 2, 3)), self.pick(sizes)
        return key_heads * self.pick((1, 2, 4, 5)), key_heads, size, self.pick((size, size, 64))

    def score_options(self, heads):
        sinks = self.numbers.standard_normal(heads).astype(np.float32)
        options = {"window": self.length(200), "sinks": sinks, "softcap": 3.0, "scale": 0.1}
        return dict(self.choices.sample([*options.items(), ("lse", True)], self.pick((0, 1, 2))))

    def attention(self):
        heads = self.heads((32, 40, 64, 80, 96, 128, 192, 256))
        lengths = self.length(2), self.length(150), self.length(400)
        arrays = attention.operands(self.pick(("f16", "bf16")), *heads, *lengths)
        options = self.score_options(heads[0])
        options["causal"] = "window" in options or self.pick((False, True))
        result = rocq.attention(*arrays, **options, target=self.chip)
        attention.assert_matches(result, *arrays, **options)

    def paged_attention(self):
        heads, query = self.heads((32, 64, 96, 128, 192, 256)), self.pick(("f16", "bf16"))
        cache = self.pick((query, query, attention.fp8_type(self.chip), *CACHES))
        most = self.pick((1, 4, 60))
        sequences = [(self.length(most), self.length(400) - 1) for _ in range(self.length(6))]
        batch = attention.Batch(sequences, heads, self.pick((1, 8, 16, 24, 32, 128)), query, cache)
        options = self.score_options(heads[0])
        result = rocq.paged_attention(*batch.arguments, **options, target=self.chip)
        batch.assert_matches(result, **options)

    def write_cache(self):
        type, row = self.pick(("f16", "bf16", *CACHES)), (self.length(4), 32 * self.length(8))
        pages, page = self.length(9), self.length(40)
        slots = self.numbers.permutation(pages * page)[: self.length(50)].astype(np.int32)
        values = self.numbers.standard_normal((pages, page, *row)).astype(np.float32)
        new = attention.store(self.numbers.standard_normal((len(slots), *row)), "bf16")
        cache = attention.store(values, type)
        rocq.write_cache(cache, None, new, None, slots, target=self.chip)
        values.reshape(-1, *row)[slots] = new
        written, expected = (
            [part.tobytes() for part in getattr(each, "parts", [each])]
            for each in (cache, attention.store(values, type))
        )
        assert written == expected

    def experts(self):
        (format, activations), count = self.pick(EXPERTS), self.length(20)
        block = moe_reference.Block(
            format,
            (count, 64 * self.length(5), 64 * self.length(4)),
            biases=self.pick((False, True)),
            shared=self.pick((0, 0, 64)),
            activations=activations,
            activation=self.pick([*moe_reference.GATES]),
        )
        block.check(self.chip, self.length(150), top_k=self.length(min(count, 6)))

    def gguf_weights(self):
        """One input in each row picks out a weight, which is rounded at most once."""
        format, shape = self.pick(rocq.READ_ONLY_FORMATS), (self.length(200), 256 * self.length(4))
        weights, values = gguf_files.random_weight(self.numbers, format, shape)
        type = products.HALVES[self.pick(("f16", "bf16"))]
        columns = self.numbers.integers(shape[1], size=self.length(200))
        x = np.eye(shape[1], dtype=type)[columns]
        y, exact = rocq.linear(x, weights, target=self.chip, dtype=np.float32), values.T[columns]
        assert (y == exact).all() or (y == exact.astype(type).astype(np.float32)).all()

    def route(self):
        groups, size = self.pick((1, 1, 2, 5, 8)), 1 + self.length(255)
        options = {
            "scoring": self.pick(("softmax", "sigmoid")),
            "renormalize": self.pick((False, True)),
            "groups": groups,
            "top_groups": self.length(groups),
            "scale": self.pick((1, 2.5)),
            "shared_experts": self.pick((0, 0, 1, 2)),
        }
        if self.pick((False, True)):
            options["bias"] = self.numbers.standard_normal(groups * size, np.float32) / 4
        logits = self.numbers.standard_normal((self.length(100), groups * size))
        logits = logits.astype(self.pick((np.float32, *products.HALVES.values())))
        top_k = self.length(min(size * options["top_groups"], 16))
        weights, experts = rocq.route(logits, top_k, **options, target=self.chip)
        expected = moe_reference.route(logits, top_k, **options)
        np.testing.assert_array_equal(experts, expected[1])
        np.testing.assert_allclose(weights, expected[0], rtol=1e-5)

    def input_steps(self):
        """Signs and a rotation of small integers are exact, so the quantized input is known."""
        block = 4 ** self.length(5)
        shape = self.length(100), max(block, 32) * self.length(5)
        format = self.pick(("f16", "mxfp4", "mxfp6_e2m3", "int8", "fp8", "fp8_tensor"))
        scale = np.float32(2**-5) if format == "fp8_tensor" else None
        signs = self.numbers.choice((-1, 1), shape[1])
        inputs = rocq.Inputs(signs, block, format=format, scale=scale)
        weights, values = products.random_operand(self.numbers, shape, self.pick(("mxfp4", "fp8")))
        x = self.numbers.integers(-9, 10, (self.length(100), shape[1])).astype(np.float16)
        weights = dataclasses.replace(weights, inputs=inputs)
        y = rocq.linear(x, weights, target=self.chip, dtype=np.float32)
        x = reference.rotate(x * signs, block).astype(np.float32)
        if scale:
            x = (x / scale).clip(-448, 448).astype(ml_dtypes.float8_e4m3fn).astype(float) * scale
        products.assert_close(y, (x if scale else reference.round_trip(x, format)) @ values.T)

    def embedding(self):
        format, rows = self.pick((*rocq.FORMATS, *rocq.READ_ONLY_FORMATS)), self.length(300)
        if format in rocq.READ_ONLY_FORMATS:
            shape = rows, 256 * self.length(4)
            table, values = gguf_files.random_weight(self.numbers, format, shape)
        else:
            table, values = products.random_operand(self.numbers, (rows, self.length(900)), format)
        ids = self.numbers.integers(rows, size=self.length(50), dtype=self.pick(("i4", "i8")))
        y = np.empty((len(ids), values.shape[1]), np.float32)
        embed(ids, rocq.prepare(table, target=self.chip), y, self.chip, stream=0)
        np.testing.assert_array_equal(y, values[ids].astype(np.float32))

    def collective(self):
        op = self.pick(("all_reduce", "all_reduce", "reduce_scatter", "all_gather"))
        ranks, codec = self.pick(collectives.RANKS), self.pick(collectives.CODECS)
        type, columns = self.pick(("f16", "bf16")), self.length(700)
        shots = self.pick(("", "shots = 1", "shots = 2")) if op == "all_reduce" else ""
        shape, options = f"?x{columns}", f"codec = {codec} {shots}"
        source = collectives.source(ranks, shape, type, options, op, f"{shape}x{type}")
        x = collectives.operands(ranks, (self.length(60), columns), type, self.seed)
        [y] = rocq.compile(source, self.chip).emulate(x, seed=self.seed).outputs
        collectives.assert_same(y, getattr(collectives, op)(x, codec))


KINDS = (
    *(Call.attention, Call.paged_attention, Call.write_cache),
    *(Call.experts, Call.gguf_weights, Call.collective),
    *(Call.route, Call.input_steps, Call.embedding),
)


def check(seed):
    KINDS[seed % len(KINDS)](Call(seed))
