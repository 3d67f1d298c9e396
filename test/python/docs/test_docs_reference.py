"""The dialect and pass reference is that of today's ODS files."""

import os
import runpy
from pathlib import Path

from environment import ROOT

GENERATOR = ROOT / "docs" / "generate_reference.py"


def test_the_reference_is_current():
    pages = runpy.run_path(str(GENERATOR))["generate"](Path(os.environ["LLVM_BIN"]).parent)
    stale = [page.name for page, text in pages.items() if page.read_text() != text]
    assert not stale, "run ./dev docs"
