"""Puts the build's package and programs, and LLVM's, in reach of the tests and their children."""

import os
import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.setdefault("ROCQ_BUILD_DIR", str(ROOT / "build")))
site_config = (BUILD / "test" / "lit.site.cfg.py").read_text()

LLVM_BIN = Path(re.search(r'llvm_tools_dir = "(.*)"', site_config)[1])

os.environ["LLVM_BIN"] = str(LLVM_BIN)
os.environ["PATH"] = os.pathsep.join(
    [str(BUILD / "bin"), os.environ["LLVM_BIN"], os.environ["PATH"]]
)
os.environ["PYTHONPATH"] = str(BUILD / "python")
sys.path.insert(0, str(BUILD / "python"))
