"""Starts the native programs that a wheel keeps inside the package."""

import os
import signal
import sys
from functools import partial
from pathlib import Path
from typing import NoReturn


def _start(name: str) -> NoReturn:
    # Python ignores this signal, and a program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("bin") / name, [name, *sys.argv[1:]])


compile = partial(_start, "rocq-compile")
lsp_server = partial(_start, "rocq-lsp-server")
opt = partial(_start, "rocq-opt")
