"""Random valid programs, each from a seed, checked on the emulator against NumPy.

python test/python/random_programs.py FIRST COUNT     checks these seeds, and lists the failures
python test/python/random_programs.py SEED --show     prints one program
"""

import argparse
import math
import random

import numpy as np
import reference
from graph import EXACT, REDUCTIONS, Dynamic, Graph
from sources import CHIPS

import rocq

FLOATS = ("f32", "f16", "bf16")
FORMATS = tuple(reference.PRESETS)
ROWS = (1, 1, 2, 3, 7, 16, 17, 33, 64, 130)
COLUMNS = (1, 3, 8, 20, 32, 33, 64, 96, 100, 128, 130, 192, 256, 300, 520)
SPECIAL_VALUES = (0.0, -0.0, np.nan, np.inf, -np.inf, 6e4, -3e38, 1e-7, 2.0**-126, 1e-40)
# Bounds the emulator's time.
MAX_ELEMENTS = 40_000


class Generator:
    """Each step picks a recent value, and adds the ops of one kind to it."""

    def __init__(self, seed, pinned=True):
        self.pinned = pinned
        self.choices, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.chip = self.choices.choice(CHIPS)
        self.has_special_values = self.chance(0.25)
        self.graph = Graph()

        pick = self.choices.choice
        leading = pick([(), *[(pick(ROWS),)] * 5, (pick((2, 3)), pick(ROWS[:7]))])
        columns = pick(COLUMNS) if math.prod(leading) > 7 else pick((*COLUMNS, 2880, 17000))
        shape = tuple(Dynamic(n) if self.chance(0.4) else n for n in leading)
        shape += (Dynamic(columns) if self.chance(0.15) else columns,)
        self.values = [self.plain_input(shape, pick(FLOATS))]

        steps = [self.arithmetic, self.function, self.convert, self.normalize, self.move]
        steps += [self.quantize] * 2 + [self.product] * 3
        for _ in range(self.choices.randint(1, 6)):
            x = pick(self.values[-2:])
            step = pick(steps)
            if x.is_quantized and step != self.product:
                x = self.graph.dequantize(x, pick(FLOATS))
            self.values.append(step(x) or x)
        self.outputs = [self.values[-1], *(x for x in self.values[1:-1] if self.chance(0.25))]

    def chance(self, probability):
        return self.choices.random() < probability

    def plain_input(self, shape, element, weight=False):
        values = self.numbers.standard_normal(shape) * 2.0 ** self.numbers.integers(-2, 3, shape)
        values = np.array(values)
        if self.has_special_values and not weight:
            for index in self.numbers.integers(0, values.size, 3):
                values.flat[index] = self.choices.choice(SPECIAL_VALUES)
        dynamic = [axis for axis, size in enumerate(shape) if isinstance(size, Dynamic)]
        return self.graph.input(values, element, dynamic, weight)

    def arithmetic(self, x):
        kept = [axis for axis in range(len(x.shape)) if self.chance(0.7)]
        added = [axis for axis in range(len(x.shape)) if axis not in kept]
        alike = [y for y in self.values if y.type == x.type and y.shape == x.shape]
        if alike and self.chance(0.3):
            other = self.choices.choice(alike)
        elif self.chance(0.15):
            other = self.choices.choice((0.5, -3, 1.25))
        else:
            other = self.plain_input([x.shape[axis] for axis in kept], x.kind)
            other = self.graph.broadcast(other, x.shape, added) if added else other
        return self.graph.apply(self.choices.choice(sorted(EXACT.keys() - {"negf"})), x, other)

    def function(self, x):
        return self.graph.silu(x) if self.chance(0.7) else self.graph.apply("negf", x)

    def convert(self, x):
        return self.graph.convert(x, self.choices.choice(FLOATS))

    def normalize(self, x):
        if self.chance(0.4):
            return self.graph.rms_norm(x, self.plain_input(x.shape[-1:], x.kind))
        axis = self.choices.choice([*range(len(x.shape)), len(x.shape) - 1])
        total = self.graph.reduce(self.choices.choice([*REDUCTIONS]), x, axis)
        if total.shape and self.chance(0.3):
            self.values.append(total)
        return self.graph.apply("subf", x, self.graph.broadcast(total, x.shape, [axis]))

    def move(self, x):
        rank, columns = len(x.shape), x.shape[-1]
        if rank > 1 and self.chance(0.3):
            return self.graph.transpose(x, self.choices.sample(range(rank), rank))
        if isinstance(columns, Dynamic):
            return None
        if rank > 1 and not isinstance(x.shape[-2], Dynamic) and self.chance(0.3):
            return self.graph.join_columns(x)
        widths = [width for width in (2, 10, 16, 64) if columns % width == 0]
        if widths and rank < 3 and self.chance(0.4):
            return self.graph.split_columns(x, self.choices.choice(widths))
        first, step = self.choices.randrange(columns // 2 + 1), self.choices.choice((1, 1, 2))
        return self.graph.columns(x, first, len(range(first, columns, step)), step)

    def quantize(self, x, may_prune=True):
        format = self.choices.choice(FORMATS)
        is_mx = reference.PRESETS[format].scale == "e8m0"
        q = self.graph.quantize(
            x, format, self.choices.choice(reference.RULES) if is_mx else "even"
        )
        return self.graph.sparsify(q) if may_prune and self.chance(0.25) else q

    def weight(self, shape, format, sparse):
        is_marked = self.chance(0.7)
        if format in FLOATS and not sparse:
            return self.plain_input(shape, format, is_marked)
        parts = reference.random_parts(self.numbers, shape, format, sparse)
        return self.graph.quantized_input(parts, shape, format, sparse, weight=is_marked)

    def tiling(self):
        pick = self.choices.choice
        waves = [pick((1, 2)), pick((1, 2, 4))]
        block = [*(16 * count * pick((1, 2, 4)) for count in waves), pick((64, 128, 128, 256))]
        rest = f"stages = {pick((2, 3, 4))}, split_k = {pick((1, 1, 2, 3))}, band = {pick((0, 2))}"
        pin = f"{{tiling = #rocq.tiling<block = {block}, waves = {waves}, {rest}>}}"
        return pin if self.chance(0.4) and self.pinned else ""

    def product(self, x):
        columns = self.choices.choice(COLUMNS)
        if len(x.shape) < 2 or isinstance(x.shape[-1], Dynamic) or x.sparse:
            return None
        if max(math.prod(x.shape[:-1]), x.shape[-1] // 4) * columns > MAX_ELEMENTS:
            return None
        if not x.is_quantized and self.chance(0.6):
            x = self.quantize(x, may_prune=False)
        elif x.kind == "f32":
            x = self.graph.convert(x, self.choices.choice(FLOATS[1:]))

        is_batched = len(x.shape) == 3 and not isinstance(x.shape[0], Dynamic) and self.chance(0.5)
        shape = (*x.shape[:is_batched], columns, x.shape[-1])
        kind = shape, self.choices.choice(FORMATS), self.chance(0.2)
        element, tiling = self.choices.choice(FLOATS), self.tiling()
        y = self.graph.matmul(x, self.weight(*kind), element, attributes=tiling)
        if self.chance(0.25):
            up = self.graph.matmul(x, self.weight(*kind), element, attributes=tiling)
            return self.graph.apply("mulf", self.graph.silu(y), up)
        return y


def check(seed, pinned=True):
    generator = Generator(seed, pinned)
    try:
        generator.graph.check(generator.chip, *generator.outputs, seed=seed)
    except rocq.CompileError as error:
        # A random tiling may be refused, with one that would do.
        if not any("would fit" in each.text for each in error.diagnostics) or not pinned:
            raise
        check(seed, pinned=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int, nargs="?", default=1)
    parser.add_argument("--show", action="store_true")
    options = parser.parse_args()

    failures = 0
    for seed in range(options.first, options.first + options.count):
        if options.show:
            generator = Generator(seed)
            print(f"// {generator.chip}\n{generator.graph.source(*generator.outputs)}")
            continue
        try:
            check(seed)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {' '.join(str(error).split())[:300]}", flush=True)
    raise SystemExit(f"{failures} of {options.count} programs failed" if failures else 0)


if __name__ == "__main__":
    main()
