"""Random valid programs, each from a seed.

The emulator with all its checks, and the linalg reference, must give what NumPy does. Every fourth
program is compiled again by another process, to equal bytes. Each seed also gives a program of
integer_programs.py, and a call of random_calls.py.
"""

import argparse
import collections
import math
import random
import subprocess

import integer_programs
import numpy as np
import random_calls
import reference
from graph import EXACT, REDUCTIONS, Dynamic, Graph, Revealed
from sources import CHIPS, OTHER_CHIPS

import rocq

FLOATS = ("f32", "f16", "bf16")
TARGETS = (*CHIPS, *CHIPS, *OTHER_CHIPS, "mi300a", "mi350x", "rx9070xt")
ROWS = (1, 1, 2, 3, 7, 16, 17, 33, 64, 130, 300, 0)
COLUMNS = (1, 3, 8, 20, 32, 33, 64, 96, 100, 128, 130, 192, 256, 300, 520)
# Deep enough for a K loop to reach its steady state, and for a row to leave the registers.
LONG_COLUMNS = (704, 1024, 1500, 2880, 4096, 17000)
SPECIAL_VALUES = (0.0, -0.0, np.nan, np.inf, -np.inf, 6e4, -3e38, 1e-7, 2.0**-126, 1e-40)
FEATURES = (
    "rocq.matmul",
    "grouped_matmul",
    "#rocq.tiling",
    "2:4",
    "scale =",
    "?x",
    "linalg.reduce",
)
# Bounds the emulator's time.
MAX_ELEMENTS = 80_000


def dynamic_axes(shape):
    return [axis for axis, size in enumerate(shape) if isinstance(size, Dynamic)]


def signature(node):
    return node.kind, node.is_quantized, node.shape, dynamic_axes(node.shape)


class Generator:
    """Each step picks a recent value, and adds the ops of one kind to it."""

    def __init__(self, seed, pinned=True, **spelling):
        self.pinned = pinned
        self.choices, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.target = self.choices.choice(TARGETS)
        self.has_special_values = self.chance(0.25)
        self.graph = Graph(**spelling)

        pick = self.choices.choice
        leading = pick([(), *[(pick(ROWS),)] * 5, (pick((2, 3)), pick(ROWS[:8]))])
        widths = LONG_COLUMNS if self.chance(0.25) else COLUMNS
        columns = pick([n for n in widths if n * math.prod(leading) <= MAX_ELEMENTS] or COLUMNS)
        shape = tuple(Dynamic(n) if self.chance(0.4) else n for n in leading)
        shape += (Dynamic(columns) if self.chance(0.15) else columns,)
        self.values = [self.plain_input(shape, pick(FLOATS))]
        if len(shape) > 1 and self.chance(0.2):
            stored = self.stored(shape, self.format(), sparse=False, weight=False)
            self.values.append(self.product(stored) or self.values[0])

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
        if self.has_special_values and values.size:
            for index in self.numbers.integers(0, values.size, 1 if weight else 3):
                values.flat[index] = self.choices.choice(SPECIAL_VALUES)
        return self.graph.input(values, element, dynamic_axes(shape), weight)

    def stored(self, shape, format, sparse, weight):
        """An argument that comes quantized."""
        parts = reference.random_parts(self.numbers, shape, format, sparse)
        if self.has_special_values and self.chance(0.3):
            values = np.zeros(shape)
            values.flat[-1:] = np.nan
            spoilt = reference.encode(
                reference.decode(parts, shape, format, sparse) + values, format
            )
            parts = reference.sparsify(spoilt, shape, format) if sparse else spoilt
        return self.graph.quantized_input(parts, shape, format, sparse, dynamic_axes(shape), weight)

    def format(self):
        pick = self.choices.choice
        if self.chance(0.6):
            return pick([*reference.PRESETS])
        element = pick([*list(reference.FLOATS)[:6], *reference.INTEGER_BITS])
        scales = ["f16", "bf16", "f32"] if element != "mxint8" else []
        scales += ["e8m0"] * 2 * (element in reference.FLOATS or element == "mxint8")
        scale = pick(scales + ["e4m3"] * (element == "e2m1"))
        block = f"{pick((1, 1, 1, 16, 64, '?'))}x{pick((16, 32, 64, 128, 256, 8192, '?'))}"
        flags = ", zero_points" * (element == "uint4") + ", factor" * (scale == "e4m3")
        return f"<{element}, scale = {scale}, block = {block}{flags}>"

    def arithmetic(self, x):
        kept = [axis for axis in range(len(x.shape)) if self.chance(0.7)]
        added = [axis for axis in range(len(x.shape)) if axis not in kept]
        alike = [y for y in self.values if signature(y) == signature(x)]
        if alike and self.chance(0.3):
            other = self.choices.choice(alike)
        elif self.chance(0.1):
            other = self.graph.constant(self.numbers.standard_normal(()), x.kind)
            other = self.graph.broadcast(other, x.shape, range(len(x.shape)))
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
        if isinstance(columns, Dynamic) or 0 in x.shape:
            return None
        if rank > 1 and not isinstance(x.shape[-2], Dynamic) and self.chance(0.3):
            return self.graph.join_columns(x)
        widths = [width for width in (2, 10, 16, 64) if columns % width == 0]
        if widths and rank < 3 and self.chance(0.4):
            return self.graph.split_columns(x, self.choices.choice(widths))
        first, step = self.choices.randrange(columns // 2 + 1), self.choices.choice((1, 1, 2))
        return self.graph.columns(x, first, len(range(first, columns, step)), step)

    def quantize(self, x, may_prune=True):
        format = self.format()
        is_mx = reference.parse(format).scale == "e8m0"
        q = self.graph.quantize(
            x, format, self.choices.choice(reference.RULES) if is_mx else "even"
        )
        if not may_prune or self.chance(0.75):
            return q
        if dynamic_axes(x.shape) or self.chance(0.6):
            return self.graph.sparsify(q)
        places = self.numbers.random((*x.shape[:-1], -(-x.shape[-1] // 4), 4)).argsort()
        marks = (places < 2).reshape(*x.shape[:-1], 4 * places.shape[-2])[..., : x.shape[-1]]
        mask = self.graph.integers(marks & (self.numbers.random(x.shape) < 0.9), "i8")
        return self.graph.sparsify(q, mask)

    def weight(self, shape, format, sparse):
        is_marked = self.chance(0.7)
        if format in FLOATS and not sparse:
            return self.plain_input(shape, format, is_marked)
        if self.chance(0.85):
            return self.stored(shape, format, sparse, is_marked)
        q = self.graph.quantize(self.plain_input(shape, "bf16", is_marked), format)
        return self.graph.sparsify(q) if sparse else q

    def tiling(self, max_rows):
        pick = self.choices.choice
        waves = [pick((1, 1, 2)), pick((1, 2, 4, 8))]
        rows, columns = 16 * waves[0] * pick((1, 2, 3, 4, 8)), 16 * waves[1] * pick((1, 1, 2, 4))
        return (
            f"#rocq.tiling<block = {[rows, columns, pick((32, 64, 128, 128, 128, 256))]},"
            f" waves = {waves}, stages = {pick((2, 2, 3, 4, 5))}, split_k = {pick((1, 1, 2, 3))},"
            f" band = {pick((0, 2, 3))}, max_rows = {max_rows}>"
        )

    def pins(self):
        variants = ", ".join(map(self.tiling, self.choices.choice([[0], [0], [0], [16, 0]])))
        return f"{{tiling = [{variants}]}}" if self.chance(0.6) and self.pinned else ""

    def product(self, x):
        if len(x.shape) < 2 or isinstance(x.shape[-1], Dynamic) or x.sparse:
            return None
        rows, depth = math.prod(x.shape[:-1]), x.shape[-1]
        columns = self.choices.choice(
            [n for n in COLUMNS if max(rows, depth // 4, 1) * n <= MAX_ELEMENTS]
        )
        if not x.is_quantized and self.chance(0.6):
            x = self.quantize(x, may_prune=False)
        elif x.kind == "f32":
            x = self.graph.convert(x, self.choices.choice(FLOATS[1:]))

        groups, counts = x.shape[: len(x.shape) == 3 and self.chance(0.5)], None
        if len(x.shape) == 2 and self.chance(0.2):
            groups = (self.choices.choice((1, 2, 5)),)
            counts = self.numbers.integers(-1, 2 * rows // groups[0] + 2, groups)
            counts = np.diff(np.minimum(np.cumsum(counts.clip(0)), x.shape[0]), prepend=0)
            counts = self.graph.integers(counts, "i32")
        format = self.format()
        # No sparse instruction stays within blocks of 16.
        is_narrow = any(reference.parse(f).block_columns == 16 for f in (format, x.kind))
        kind = (*groups, columns, depth), format, self.chance(0.3) and not is_narrow
        options = {"element": self.choices.choice(FLOATS), "attributes": self.pins()}
        y = self.graph.matmul(x, self.weight(*kind), counts=counts, **options)
        if self.chance(0.25):
            up = self.graph.matmul(x, self.weight(*kind), counts=counts, **options)
            return self.graph.apply("mulf", self.graph.silu(y), up)
        return y

    def source(self):
        return self.graph.source(*self.outputs)

    def compile(self):
        return rocq.compile(self.source(), self.target, device="emulator")


def compile_seed(seed):
    generator = Generator(seed)
    try:
        return generator, generator.compile()
    except rocq.CompileError as error:
        # A random tiling may be refused, with one that would do.
        if not any("would fit" in each.text for each in error.diagnostics):
            raise
    generator = Generator(seed, pinned=False)
    return generator, generator.compile()


def check(seed):
    """Returns the program's text."""
    generator, program = compile_seed(seed)
    source = generator.source()
    emulation = generator.graph.check_program(program, *generator.outputs, seed=seed)
    generator.graph.check_between_margins(program, emulation.outputs, *generator.outputs)

    if seed % 4 == 0:
        command = ["rocq-compile", "--target", generator.target, "-o", "-"]
        again = subprocess.run(command, input=source.encode(), capture_output=True, check=True)
        assert again.stdout == program.hsaco, "another process compiled other bytes"

    # The reference lowering needs to know how long a quantized row is.
    is_open = any(x.is_quantized and str(x.shape[-1]) == "?" for x in generator.graph.nodes)
    generator = Generator(seed, dynamic=Revealed if is_open else Dynamic, sums_in_f64=True)
    generator.graph.check_reference_lowering(*generator.outputs)
    return source


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1)
    parser.add_argument("--show", action="store_true", help="print the programs, and run none")
    parser.add_argument("--integers", action="store_true", help="only the integer programs")
    parser.add_argument("--calls", action="store_true", help="only the calls")
    options = parser.parse_args()

    failures, features = 0, collections.Counter()
    for seed in range(options.first, options.first + options.count):
        if options.show:
            generator = (integer_programs.Generator if options.integers else Generator)(seed)
            print(f"// {generator.target}\n{generator.source()}")
            continue
        try:
            if not options.calls:
                integer_programs.Generator(seed).check()
            if not options.integers:
                random_calls.check(seed)
            source = "" if options.integers or options.calls else check(seed)
            features.update(feature for feature in FEATURES if feature in source)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {' '.join(str(error).split())[:300]}", flush=True)
    if not options.show:
        print(f"{options.count - failures} of {options.count} seeds passed", dict(features) or "")
    raise SystemExit(failures > 0)


if __name__ == "__main__":
    main()
