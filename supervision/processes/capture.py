"""Run a program that may misbehave, for one line of its output. Blocking; no Trio."""

import errno
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import IO

from pyroost.supervision.processes.fork_server import neutral_folder
from pyroost.supervision.processes.tree import descendants_of, identity_of, kill_group, kill_tree

MAX_OUTPUT = 8 << 20
MAX_PROCESSES = 48
_KEPT_OUTPUT = 64 << 10
_TICK = 0.02
_LAST_OUTPUT_TIMEOUT = 1.0

WITHOUT_VFORK: Callable[[], object] | None = int if sys.platform == "linux" else None
"""A ``preexec_fn`` that does nothing. Giving one makes ``subprocess`` fork, on every Python.

With vfork, a program on a dead mount can freeze every thread of the one that starts it.
"""


class _OutputReader:
    """Reads in a thread, since a child left behind may keep the pipe open for ever."""

    def __init__(self, pipe: IO[bytes], mark: bytes) -> None:
        self.tail = b""
        self.size = 0
        self.line: bytes | None = None
        self.done = threading.Event()
        threading.Thread(target=self._listen, args=(pipe, mark), daemon=True).start()

    def _listen(self, pipe: IO[bytes], mark: bytes) -> None:
        with pipe:
            while self.size <= MAX_OUTPUT and (chunk := pipe.read(_KEPT_OUTPUT)):
                self.size += len(chunk)
                self.tail = self.tail[-_KEPT_OUTPUT:] + chunk
                line, newline, _ = self.tail.partition(mark)[2].partition(b"\n")
                if newline and self.line is None:
                    self.line = line
                    self.done.set()
        self.done.set()

    def last_words(self) -> str:
        line = self.tail.strip().rpartition(b"\n")[2][-200:].decode(errors="replace")
        return f": {line}" if line else ""


def capture_line(
    command: Sequence[str],
    variables: Mapping[str, str],
    *,
    mark: bytes,
    time_limit: float,
    cancelled: Callable[[], bool],
) -> bytes:
    """Return what follows ``mark`` on its line. The program has been ended by then.

    Raises ``TimeoutError``, or an ``OSError`` whose text says what the program did instead.
    """
    try:
        process = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=neutral_folder(),
            env=variables,
            start_new_session=True,
            preexec_fn=WITHOUT_VFORK,
        )
    except OSError as error:
        raise OSError(errno.ENOEXEC, f"could not be started: {error.strerror}") from None
    assert process.stdout is not None
    identity = identity_of(process.pid)
    try:
        listener = _OutputReader(process.stdout, mark)
        return _wait_for_line(process, listener, time.monotonic() + time_limit, cancelled)
    finally:
        kill_tree(identity)
        kill_group(identity)
        process.wait()


def _wait_for_line(
    process: "subprocess.Popen[bytes]",
    listener: _OutputReader,
    deadline: float,
    cancelled: Callable[[], bool],
) -> bytes:
    heard_out_at = float("inf")
    while True:
        if listener.done.is_set():
            time.sleep(_TICK / 4)
        listener.done.wait(_TICK)
        if process.poll() is not None:  # its last output may still be in the pipe
            heard_out_at = min(heard_out_at, time.monotonic() + _LAST_OUTPUT_TIMEOUT)
        exited = process.returncode is not None
        heard_out = exited and (listener.done.is_set() or time.monotonic() >= heard_out_at)
        if listener.line is not None:
            with suppress(subprocess.TimeoutExpired):  # let a wrapper tidy up
                process.wait(_TICK * 2)
            return listener.line
        if listener.size > MAX_OUTPUT:
            raise OSError(errno.EFBIG, f"wrote over {MAX_OUTPUT >> 20} MiB without answering")
        if heard_out:
            message = f"exited with status {process.returncode}{listener.last_words()}"
            raise OSError(errno.ENOEXEC, message)
        if cancelled() or time.monotonic() >= deadline:
            raise TimeoutError
        if any(islice(descendants_of(process.pid), MAX_PROCESSES, None)):
            raise OSError(errno.EAGAIN, f"started over {MAX_PROCESSES} processes")
