"""The `mlir` examples in the descriptions of ops, types and attributes parse and verify."""

import re
import subprocess
import textwrap

import pytest
from environment import ROOT

EXAMPLE = re.compile(r"^ *```mlir\n(.*?)^ *```", re.M | re.S)
FILES = [
    file
    for dialect in ("Block", "Tile")
    for file in sorted((ROOT / "include/rocq/Dialect" / dialect / "IR").glob("*.td"))
    if EXAMPLE.search(file.read_text())
]


def find_error(example):
    """Values that the example does not define become arguments, of the types that it expects."""
    if example[0] in "#!":
        lines = re.split(r"\n(?=[#!])", example.strip())
        example = "".join(f"{line[0]}alias{i} = {line}\n" for i, line in enumerate(lines))
        return parse(example)

    defined = re.findall(r"%\w+", " ".join(re.findall(r"^ *(%[%\w, :]+) =", example, re.M)))
    types = {name: "none" for name in re.findall(r"%\w+", example) if name not in defined}
    while True:
        arguments = ", ".join(f"{name}: {type}" for name, type in types.items())
        error = parse(
            f"""gpu.module @kernels {{
              gpu.func @example({arguments}) attributes {{rocq_tile.lds_bytes = 65536}} {{
                {example}
                gpu.return
              }}
            }}"""
        )
        use = re.search(r"'(%\w+)' expects different type than prior uses: '(.*)' vs 'none'", error)
        if not use:
            return error
        types[use[1]] = use[2]


def parse(text):
    done = subprocess.run(["rocq-opt"], input=text, capture_output=True, text=True)
    return done.stderr if done.returncode else ""


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_examples_parse(file):
    errors = [find_error(textwrap.dedent(each)) for each in EXAMPLE.findall(file.read_text())]
    assert not "".join(errors)
