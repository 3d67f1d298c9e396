"""Files that are read within a limit, and written whole or not at all, at no other's cost."""

import contextlib
import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NoReturn

_CHUNK_BYTES = 1 << 22
_STANDARD_OUTPUT = 1


def fill(content: bytearray, file: BinaryIO, size: int) -> bytearray:
    """Reads on until `content` has `size` bytes. Memory goes only to bytes that do arrive."""
    while len(content) < size and (chunk := file.read(min(size - len(content), _CHUNK_BYTES))):
        content += chunk
    return content


def read_rest(file: BinaryIO, limit: int) -> bytes:
    if os.fstat(file.fileno()).st_size <= limit:
        content = fill(bytearray(), file, limit)
        if not file.read(1):
            return bytes(content)
    raise OSError(errno.EFBIG, f"the file is larger than the limit of {limit >> 20} MiB", file.name)


def read_within(path: Path, limit: int) -> bytes:
    with path.open("rb") as file:
        return read_rest(file, limit)


def is_standard_output(path: Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(_STANDARD_OUTPUT))
    except OSError:
        return False


def is_replaced(path: Path) -> bool:
    """Whether writing to `path` would discard what it holds."""
    return path.is_file() and path.stat().st_size > 0 and not is_standard_output(path)


def kind_of_tensors(path: Path) -> str | None:
    """By the contents, since a link or a download may have any name."""
    with path.open("rb") as file:
        head = file.read(9)
    if head.startswith(b"\x93NUMPY"):
        return ".npy"
    if head.startswith(b"GGUF"):
        return "GGUF"
    # The size of a header that is far below 4 GiB, and the start of its JSON.
    return "safetensors" if head[4:] == b"\0\0\0\0{" else None


def refuse_to_replace(path: Path, reason: str) -> NoReturn:
    raise FileExistsError(errno.EEXIST, f"{reason}; name another file", str(path))


def spare_tensors(path: Path, but: str | None = None) -> None:
    """Refuses an output that would replace tensors, `but` for those of one kind, or their index."""
    if not is_replaced(path):
        return
    if (kind := kind_of_tensors(path)) not in (None, but):
        refuse_to_replace(path, f"this is a {kind} file, whose tensors would be lost")
    if any(name.endswith(".index.json") for name in (path.name, path.resolve().name)):
        refuse_to_replace(path, "this is the index of a checkpoint")


def spare_others(path: Path, kind: str) -> None:
    """Refuses an output of tensors unless the file is of their kind, by its contents or name."""
    spare_tensors(path, but=kind)
    has_its_name = path.resolve().suffix.lower() == f".{kind.lstrip('.')}"
    if is_replaced(path) and not kind_of_tensors(path) and not has_its_name:
        refuse_to_replace(path, f"this is not a {kind} file, and its contents would be lost")


def spare_inputs(path: Path, inputs: Iterable[Path]) -> None:
    if path.is_file() and any(input.exists() and input.samefile(path) for input in inputs):
        refuse_to_replace(path, "this is an input, and would be lost")


@contextlib.contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """The user knows nothing of drafts."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


class _Draft:
    def __init__(self, target: Path, folders: contextlib.ExitStack) -> None:
        self.target = target
        self.mode = None
        with contextlib.suppress(FileNotFoundError):
            self.mode = target.stat().st_mode
        if self.mode and stat.S_ISDIR(self.mode):
            raise OSError(errno.EISDIR, "this is a folder")
        # A pipe or a device cannot be replaced, and gets a copy.
        is_stream = self.mode and (not stat.S_ISREG(self.mode) or is_standard_output(target))
        self.replaced = None if is_stream else target.resolve()
        home = self.replaced.parent if self.replaced else None
        if home and not home.is_dir():
            raise OSError(errno.ENOENT, "its folder does not exist")
        folder = folders.enter_context(tempfile.TemporaryDirectory(prefix=".rocq-", dir=home))
        self.path = Path(folder, target.name)
        self.path.touch()
        self.mode = self.mode or self.path.stat().st_mode

    def flush(self) -> None:
        with self.path.open("rb") as written:
            if self.replaced:
                os.fsync(written.fileno())
                os.chmod(written.fileno(), self.mode or 0)
                return
            is_shared = is_standard_output(self.target)
            with open(os.dup(_STANDARD_OUTPUT) if is_shared else self.target, "wb") as stream:
                shutil.copyfileobj(written, stream)


@contextlib.contextmanager
def replacing_all(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Gives paths to write to, which take the places of `paths` if the block succeeds."""
    with contextlib.ExitStack() as folders:
        drafts = []
        for path in paths:
            with _blaming(path):
                drafts.append(_Draft(path, folders))
        yield [draft.path for draft in drafts]
        # All that can run out of room comes before the first file is replaced.
        for draft in drafts:
            with _blaming(draft.target):
                draft.flush()
        for draft in drafts:
            if draft.replaced:
                with _blaming(draft.target):
                    draft.path.replace(draft.replaced)


@contextlib.contextmanager
def replacing(path: Path, tensors: str | None = None) -> Iterator[Path]:
    """As `replacing_all`, for one file. It replaces no tensors but those of the kind given."""
    spare_tensors(path, but=tensors)
    with replacing_all([path]) as [draft]:
        try:
            yield draft
        except OSError as error:
            if error.errno and error.filename in (None, str(draft)):
                error.filename = str(path)
            raise
