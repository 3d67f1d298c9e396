"""Runs the examples of a page from top to bottom, in a folder that has only `build`.

`python` blocks share their variables. In a `console` block, a command follows `$ ` and its output
follows it, where `...` stands for anything. A block after "Save this as `NAME`:" becomes that file.
"""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from environment import BUILD, ROOT

DOCS = ROOT / "docs"
BLOCK = re.compile(r"^(?:Save this as `([^`]+)`:\n\n)?```(\w+)\n(.*?)^```$", re.M | re.S)
PAGES = [
    "../README.md",
    "attention.md",
    "checkpoints.md",
    "collectives.md",
    "compiling.md",
    "cost-model.md",
    "design.md",
    "emulator.md",
    "experts.md",
    "fusion.md",
    pytest.param("iree.md", marks=pytest.mark.flows),
    "mlir.md",
    pytest.param("pytorch.md", marks=pytest.mark.flows),
    pytest.param("tutorial.md", marks=pytest.mark.flows),
    "profiler.md",
    "runtime.md",
    "sparsity.md",
]


def run_console(block):
    for entry in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]:
        command, _, expected = entry.partition("\n")
        output = subprocess.check_output(command, shell=True, text=True)
        assert doctest.OutputChecker().check_output(expected, output, doctest.ELLIPSIS), output


@pytest.mark.parametrize("page", PAGES)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("build").symlink_to(BUILD)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    text, variables = (DOCS / page).read_text(), {}
    blocks = list(BLOCK.finditer(text))
    assert blocks
    for match in blocks:
        file, language, block = match.groups()
        if file:
            Path(file).write_text(block)
        elif language == "python":
            blank_lines = "\n" * text.count("\n", 0, match.start(3))
            exec(compile(blank_lines + block, DOCS / page, "exec"), variables)
        elif language == "console":
            run_console(block)
