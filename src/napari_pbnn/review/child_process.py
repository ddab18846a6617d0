"""Stepping through generators in another process, so that their work never holds up a window.

A thread would not do: importing torch holds Python's lock for a third of a second at a time.
`multiprocessing` would run the user's own script again, since it imports the main module.
"""

import itertools
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import IO, Any, Self

from napari_pbnn.errors import PbnnError
from napari_pbnn.runs.cache import SetupError

Steps = Generator[Any, None, Any]
_READY = b"napari-pbnn is ready\n"


class ChildProcess:
    """Calling it with a generator function and its arguments gives a generator that acts alike.

    The process starts at the first step, and works only while a step is being asked for. Whatever
    is given, yielded, returned or raised must be fit for `pickle`. One thread uses it at a time.

    The process's death fails one generator. Any that were paused in it begin again in a new one.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._numbers = itertools.count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if process := self._process:
            with suppress(OSError), process:  # It is between two steps, so nothing is half written.
                process.kill()
        self._process = None

    def __call__(self, make: Callable[..., Steps], *arguments: Any) -> Steps:
        process, number = self._running(), next(self._numbers)
        begin = ("begin", number, make, arguments)
        request: tuple[Any, ...] = begin
        while True:
            if process.returncode is not None:  # Another generator has found it dead.
                process, request = self._running(), begin
            assert process.stdin is not None and process.stdout is not None
            try:
                _send(process.stdin, request)
                kind, value = pickle.load(process.stdout)
            except (OSError, EOFError, ValueError, pickle.UnpicklingError):
                process.kill()
                raise PbnnError(
                    f"The process that works on the cases ended with status {process.wait()}, "
                    "perhaps for lack of memory. Close other programs, and retry."
                ) from None
            if kind == "raised":
                raise value
            if kind == "returned":
                return value
            try:
                yield value
            except GeneratorExit:
                with suppress(OSError, ValueError):
                    _send(process.stdin, ("close", number))
                raise
            request = ("next", number)

    def _running(self) -> "subprocess.Popen[bytes]":
        if self._process is None or self._process.poll() is not None:
            self.__exit__()
            self._process = _started()
        return self._process


def _started() -> "subprocess.Popen[bytes]":
    """A process that is ready for requests. One that cannot start is the fault of no case."""
    refusal = f"{sys.executable} could not be started to work on the cases"
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if sys.__stderr__ else subprocess.DEVNULL,  # A launcher may have none.
            env=os.environ | {"PYTHONPATH": os.pathsep.join(str(at) for at in sys.path if at)},
        )
    except OSError as error:
        raise SetupError(f"{refusal}: {error.strerror}.") from error
    # A site's start-up code may print before that.
    if not any(line.endswith(_READY) for line in process.stdout or ()):
        with process:
            raise SetupError(f"{refusal}: it ended with status {process.wait()}.")
    return process


def _send(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def _serve() -> None:
    """Answer until the parent has gone, however it went."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies, running = os.fdopen(os.dup(1), "wb"), dict[int, Steps]()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # What a library prints is no reply.
    with suppress(EOFError, OSError), replies:
        replies.write(_READY)
        replies.flush()
        while True:
            wanted, number, *call = pickle.load(sys.stdin.buffer)
            if wanted == "close":
                running.pop(number).close()
                continue
            if wanted == "begin":
                running[number] = call[0](*call[1])
            try:
                reply = "yielded", next(running[number])
            except StopIteration as end:
                reply = "returned", end.value
            except Exception as error:
                reply = "raised", error
            if reply[0] != "yielded":
                del running[number]
            _send(replies, reply)


if __name__ == "__main__":
    _serve()
