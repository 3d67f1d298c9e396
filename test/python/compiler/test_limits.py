"""Sources at and past the compiler's limits, under a cap on memory and processor time."""

import os
import resource
import subprocess

import pytest
from sources import function, tensor

ROW = "tensor<?xf32>"


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
    # ASan reserves terabytes of addresses.
    if "ASAN_OPTIONS" not in os.environ:
        resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))


def run(source, *command):
    command = command or ["rocq-compile", "--target", "gfx950", "-o", "-"]
    source = source.encode() if isinstance(source, str) else source
    done = subprocess.run(command, input=source, capture_output=True, preexec_fn=cap)
    return done.returncode, done.stderr.decode()[:2000]


def chain(first, step, count):
    """Lines that define number n from number p, the one before it."""
    return [first, *(step.replace("{n}", str(p + 1)).replace("{p}", str(p)) for p in range(count))]


def negation(shape):
    t = tensor(shape, "f32")
    return function({"x": t}, [f"%y = arith.negf %x : {t}"], {"y": t})


def with_attribute(text):
    return f"module attributes {{a.b = {text}}} {{}}"


def sized(*lines):
    """Returns a tensor of `%size` ones. `%s0` is the argument's size."""
    start = ["%zero = arith.constant 0 : index", f"%s0 = tensor.dim %x, %zero : {ROW}"]
    end = ["%one = arith.constant 1.0 : f32", f"%y = tensor.splat %one[%size] : {ROW}"]
    return function({"x": ROW}, [*start, *lines, *end], {"y": ROW})


def product(weights, type="tensor<8x64xf16>"):
    depth, result = type.split("x")[1], f"tensor<4x{type[7:].split('x')[0]}xf32>"
    x = f"tensor<4x{depth}xf16>"
    body = [f"%w = {weights} : {type}", f"%y = rocq.matmul %x, %w : {x}, {type} -> {result}"]
    return function({"x": x}, body, {"y": result})


NESTING = "more than 256 deep"
TEXT_PAST_A_LIMIT = {
    "brackets": (lambda: with_attribute("[" * 100_000), NESTING),
    "regions": (lambda: "module {" * 100_000, NESTING),
    "affine terms": (lambda: with_attribute(f"affine_map<(i) -> ({'i + ' * 10**5} i)>"), NESTING),
    "affine signs": (lambda: with_attribute(f"affine_map<(i) -> ({'- ' * 10**5} i)>"), NESTING),
    "affine values": (lambda: f"affine.load %m[{'%i + ' * 10**5} %i]", NESTING),
    "brackets between comparisons": (
        lambda: with_attribute("[affine_set<(i) : (i >= 0, i > = 0)>, " * 100_000),
        NESTING,
    ),
    "aliases": (lambda: "\n".join(chain("#a0 = 1", "#a{n} = [#a{p}]", 100_000)), NESTING),
    "aliases that double": (
        lambda: "\n".join(chain("!t0 = f32", "!t{n} = tuple<!t{p}, !t{p}>", 60)),
        "in one alias spelled out",
    ),
    "code": (lambda: f"%{'x' * 1000} " * 70_000, "more than 67108864 bytes"),
}
PROGRAMS_PAST_A_LIMIT = {
    "axes": (lambda: negation([1] * 10_000), "10000 axes: the limit is 32"),
    "columns": (lambda: negation([2**31]), "must each be below 2^31"),
    "rows": (lambda: negation([2**40, 2**40, 1]), "must each be below 2^31"),
    "elements": (lambda: negation([2**30, 2**30]), "at most 2^48"),
    "dynamic sizes": (
        lambda: function({f"x{n}": ROW for n in range(300)}, [], {"x0": ROW}),
        "256",
    ),
    "a computed size": (lambda: sized("%size = arith.constant 4000000000 : index"), "below 2^31"),
    "a negative size": (lambda: sized("%size = arith.constant -3 : index"), "-3"),
    "a size that squares": (
        lambda: sized(
            *chain("", "%s{n} = arith.muli %s{p}, %s{p} : index", 60),
            "%size = arith.addi %s60, %s0 : index",
        ),
        "does not follow from the arguments' shapes",
    ),
    "depth": (
        lambda: product("arith.constant dense<1.0>", f"tensor<8x{2**21}xf16>"),
        "may be at most 1048576x1048576",
    ),
    "constants": (
        lambda: function(
            {},
            [
                "%bytes = arith.constant dense<1> : tensor<1000000x1000000xi8>",
                "%q = rocq.assemble %bytes : tensor<1000000x1000000xi8>"
                " -> !rocq.tensor<1000000x500000, f16>",
            ],
            {"q": "!rocq.tensor<1000000x500000, f16>"},
        ),
        "pass large tensors as arguments",
    ),
    "ops": (
        lambda: function(
            {"v0": ROW}, chain("", f"%v{{n}} = arith.negf %v{{p}} : {ROW}", 100_001), {"v0": ROW}
        ),
        "more than 100000 ops",
    ),
    "ops through calls": (
        lambda: "\n".join(
            chain(
                "func.func private @f0() { return }",
                "func.func @f{n}() { call @f{p}() : () -> () call @f{p}() : () -> () return }",
                40,
            )
        ),
        "more than 100000 ops",
    ),
    "ops in regions through calls": (
        lambda: "\n".join(
            chain(
                "func.func private @f0() { scf.execute_region {"
                + "arith.constant 1 : i32\n" * 50_000
                + "scf.yield } return }",
                "func.func @f{n}() { call @f{p}() : () -> () call @f{p}() : () -> () return }",
                14,
            )
        ),
        "more than 100000 ops",
    ),
    "calls": (
        lambda: "\n".join(
            chain(
                "func.func private @f0() { return }",
                "func.func @f{n}() { call @f{p}() : () -> () return }",
                65,
            )
        ),
        "nest more than 64 deep",
    ),
}


@pytest.mark.parametrize("case", [*TEXT_PAST_A_LIMIT, *PROGRAMS_PAST_A_LIMIT])
def test_the_compiler_refuses(case):
    source, message = (TEXT_PAST_A_LIMIT | PROGRAMS_PAST_A_LIMIT)[case]
    status, errors = run(source())
    assert (status, message in errors) == (1, True), errors


@pytest.mark.parametrize("case", ["regions", "aliases that double"])
def test_rocq_opt_refuses_the_same_text(case):
    source, message = TEXT_PAST_A_LIMIT[case]
    status, errors = run(source(), "rocq-opt")
    assert (status, message in errors) == (1, True), errors


def to_bytecode(text):
    """mlir-opt has no limits but its stack."""
    command = ["bash", "-c", "ulimit -s hard; mlir-opt --mlir-disable-threading --emit-bytecode"]
    return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout


def nested(start, middle, end, depth=100_000):
    return start * depth + middle + end * depth


BYTECODE_PAST_A_LIMIT = {
    "regions": lambda: nested("module {", "", "}", 1000),
    "attributes": lambda: with_attribute(nested("[", "1", "]")),
    "types": lambda: f"func.func private @f({nested('tuple<', 'i1', '>')})",
    "locations": lambda: "module {} loc(" + nested('"a"(', "unknown", ")") + ")",
    "affine terms": lambda: with_attribute(
        f"affine_map<(i, j) -> ({nested('(', 'i', ' floordiv 3 + j)', 1000)})>"
    ),
    "types that double": lambda: "\n".join(
        [*chain("!t0 = f32", "!t{n} = tuple<!t{p}, !t{p}>", 27), "func.func private @f(!t27)"]
    ),
}


@pytest.mark.parametrize("case", BYTECODE_PAST_A_LIMIT)
def test_bytecode_is_refused(case):
    bytecode = to_bytecode(BYTECODE_PAST_A_LIMIT[case]())
    for status, errors in run(bytecode), run(bytecode, "rocq-opt"):
        assert (status, NESTING in errors) == (1, True), errors


@pytest.mark.parametrize(
    "text",
    [
        nested("module {", "", "}", 250),
        with_attribute(f"[{', '.join(nested('[', str(n), ']', 250) for n in range(100))}]"),
        f"func.func private @f({nested('tuple<', 'i1', '>', 250)})",
    ],
    ids=["regions", "attributes", "types"],
)
def test_bytecode_may_nest_nearly_to_the_limit(text):
    assert run(to_bytecode(text), "rocq-opt") == (0, "")


def test_a_huge_or_endless_file_is_refused(tmp_path):
    with (tmp_path / "huge.mlir").open("wb") as file:
        file.truncate(1 << 30)
    for path in tmp_path / "huge.mlir", "/dev/zero":
        status, errors = run("", "rocq-compile", path, "--target", "gfx950", "-o", "-")
        assert (status, "the limit of 536870912 bytes" in errors) == (1, True), errors


def shuffles(count):
    """Each op reads at a position that names its own twice."""
    t = "tensor<64xf32>"
    maps = "[affine_map<(i) -> (i floordiv 2 + i mod 2 * 32)>, affine_map<(i) -> (i)>]"
    step = (
        f'%v{{n}} = linalg.generic {{indexing_maps = {maps}, iterator_types = ["parallel"]}}'
        f" ins(%v{{p}} : {t}) outs(%v0 : {t}) {{ ^bb0(%a: f32, %b: f32):"
        f" %c = arith.mulf %a, %a : f32 linalg.yield %c : f32 }} -> {t}"
    )
    return function({"v0": t}, chain("", step, count), {f"v{count}": t})


AT_A_LIMIT = {
    "axes": lambda: negation([1] * 31 + [2]),
    "elements": lambda: negation([2**24, 2**16]),
    "brackets": lambda: f"#a = {'[' * 256}{']' * 256}\n" + negation([4]),
    "negative numbers": lambda: (
        f"#a = dense<{[-1e-30] * 500}> : tensor<500xf32>\n".replace("1e", "1.0e") + negation([4])
    ),
    "comparisons": lambda: f"#a = affine_set<(i) : ({'i <= 9, ' * 300} i >= 0)>\n" + negation([4]),
    "brackets in text": lambda: f'// {"(" * 300}\n#a = "{"[" * 300}"\n' + negation([4]),
    "a huge splat": lambda: product("arith.constant dense<1.0>", "tensor<100000x100000xf16>"),
    "positions that double": lambda: shuffles(40),
}


@pytest.mark.parametrize("case", AT_A_LIMIT)
def test_the_compiler_takes(case):
    status, errors = run(AT_A_LIMIT[case]())
    assert status == 0, errors
