"""Compiled code objects on disk, shared by any number of processes."""

import contextlib
import fcntl
import functools
import hashlib
import mmap
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

from . import _rocq, compiler
from ._files import replacing

# An entry is the SHA-256 of its code object, and then the code object.
_VERSION = 1
_DIGEST_BYTES = hashlib.sha256().digest_size
# The compiler that is loaded, even if an upgrade has since replaced its file.
with open(_rocq.__file__, "rb") as _file:
    _COMPILER = mmap.mmap(_file.fileno(), 0, access=mmap.ACCESS_READ)


@functools.cache
def _identify_compiler() -> str:
    """By its contents: two builds can have one size, and images give all files one date."""
    return hashlib.sha256(_COMPILER).hexdigest()


def _folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = os.environ.get("ROCQ_CACHE_DIR") or os.path.join(caches, "rocq")
    return Path(os.path.expanduser(root), f"v{_VERSION}")


def _read(entry: Path) -> bytes | None:
    try:
        content = entry.read_bytes()
    except OSError:
        return None
    digest, hsaco = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return hsaco if hashlib.sha256(hsaco).digest() == digest else None


@contextlib.contextmanager
def _locked(entry: Path) -> Iterator[None]:
    """Only saves work: entries are whole without it. The lock ends with its process."""
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with entry.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def compile_once(source: str, target: str, join_launches: bool = False) -> bytes:
    """The HSACO of a program, which is compiled unless an earlier process has done that."""
    compile = functools.partial(compiler.compile, source, target, join_launches=join_launches)
    request = _identify_compiler(), target, source, join_launches
    key = hashlib.sha256(repr(request).encode()).hexdigest()
    entry = _folder() / f"{key}.entry"
    if hsaco := _read(entry):
        return hsaco
    try:
        with _locked(entry):
            if not (hsaco := _read(entry)):
                hsaco = compile().hsaco
                with replacing(entry) as draft:
                    draft.write_bytes(hashlib.sha256(hsaco).digest() + hsaco)
    except OSError as error:
        warnings.warn(
            f"rocq cannot keep compiled programs in {entry.parent} ({error.strerror}); "
            "set ROCQ_CACHE_DIR to another folder",
            stacklevel=2,
        )
    return hsaco or compile().hsaco
