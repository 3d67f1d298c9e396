"""seed_syntax.py FOLDER: each type, attribute and op of the lit tests, as a module of its own."""

import re
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
TYPE = r"!rocq[\w.]*(?:<(?:[^<>\n]|<[^<>\n]*>)*>)?"
ATTRIBUTE = TYPE.replace("!", "#")
# An op on one line, and the operands that it needs.
OP = r"^ *(?:%[\w, %]+ = )?(rocq[\w.]+ .* : (.*?)(?: -> .*)?)$"


def seeds(text):
    for type in re.findall(TYPE, text):
        yield f'%0 = "a.b"() : () -> {type}'
    for attribute in re.findall(ATTRIBUTE, text):
        yield f'"a.b"() {{a = {attribute}}} : () -> ()'
    for op, types in re.findall(OP, text, re.MULTILINE):
        operands = ", ".join(dict.fromkeys(re.findall(r"%\w+", op)))
        yield f'{operands} = "a.b"() : () -> ({types})\n{op}'
    yield from re.findall(r"^rocq_plan.program .*?^}", text, re.MULTILINE | re.DOTALL)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    text = "\n".join(path.read_text() for path in sorted(TESTS.rglob("*.mlir")))
    for number, seed in enumerate(dict.fromkeys(seeds(text))):
        (folder / f"seed-{number}").write_text(seed)
