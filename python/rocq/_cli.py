"""How the programs that are written in Python fail: with a message, and exit status 1."""

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return f"out of memory. {error}".rstrip(". ")
    return str(error)


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """Each request to stop unwinds the stack, which removes unfinished outputs."""
    stops = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        stops.append(signal.SIGHUP)
    with contextlib.ExitStack() as restore:
        for stop in stops:
            restore.callback(signal.signal, stop, signal.signal(stop, signal.default_int_handler))
        yield


class Command(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(1, f"{self.format_usage()}{self.prog}: error: {message}\n")

    def run(self, work: Callable[[argparse.Namespace], None], argv: Sequence[str] | None) -> int:
        options = self.parse_args(argv)
        try:
            with _interruptible():
                work(options)
                print(end="", flush=True)
            return 0
        except (ValueError, TypeError, RuntimeError, OSError, MemoryError) as error:
            message = f"error: {describe(error)}"
        except KeyboardInterrupt:
            message = "interrupted"
        try:
            print(end="", flush=True)
        except OSError:  # Python would try again as it exits, and change the status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        print(f"{self.prog}: {message}", file=sys.stderr)
        return 1
