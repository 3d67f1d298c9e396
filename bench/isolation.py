"""Runs work in another process, so that a crash or a hang costs only that work."""

import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Self


class Failed(Exception):
    pass


def _serve(connection: Connection) -> None:
    # Ctrl-C is for the parent, which then ends this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        try:
            connection.send((connection.recv()(), None))
        except EOFError:
            return
        except Exception as error:
            connection.send((None, " ".join(str(error).split()) or repr(error)))


class Worker:
    """One process serves until something fails, since HIP's errors outlast their cause."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._running: tuple[BaseProcess, Connection] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def run(self, work: Callable[[], Any]) -> Any:
        """`work` and its result must pickle."""
        process, connection = self._running = self._running or self._start()
        try:
            connection.send(work)
            if connection.poll(self._timeout):
                result, failure = connection.recv()
            else:
                failure = f"did not end within {self._timeout:g} seconds"
        except (EOFError, ConnectionError):
            process.join()
            code = process.exitcode or 0
            failure = f"crashed: {signal.strsignal(-code) if code < 0 else f'exit status {code}'}"
        if failure:
            self._stop()
            raise Failed(failure)
        return result

    def _start(self) -> tuple[BaseProcess, Connection]:
        # HIP does not survive a fork.
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=[theirs], daemon=True)
        with theirs:
            process.start()
        return process, ours

    def _stop(self) -> None:
        if self._running:
            process, connection = self._running
            self._running = None
            process.kill()
            process.join()
            connection.close()
