# ruff: noqa: F821 (lit provides `config`)
import os
import shlex
import sys
from pathlib import Path

import lit.formats

build = Path(config.rocq_build_dir)

config.name = "rocq"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs", "python"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(build / "test")
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), config.llvm_tools_dir, config.environment["PATH"]]
)
config.environment["PYTHONPATH"] = str(build / "python")
config.substitutions += [
    ("%python", shlex.quote(sys.executable)),
    ("%rocq_lib", shlex.quote(str(build / "lib"))),
    ("%llvm_lib", shlex.quote(config.llvm_lib_dir)),
]
