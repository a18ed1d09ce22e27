"""Ctrl-C and the other signals that end a command, for a process that is ours alone.

One press asks the work to end, and the process exits by the end of the grace whether or not it
has. A second press exits at once. Neither leaves anything running, since every child watches
for the end of its connection to us.
"""

import _thread
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

INTERRUPTED = 130
EXIT_TIMEOUT = 0.9
_FATAL = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

_listeners: list[Callable[[], None]] = []


def take_over() -> None:
    """Handle Ctrl-C from now on, unless our parent has told us to ignore it."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _first_press)


class HandledBy:
    """In this block, the first press calls ``listener`` and raises no ``KeyboardInterrupt``.

    That exception can appear between any two lines, in the middle of clean-up too. The listener
    runs in the signal handler, so it may only do what is safe there.
    """

    def __init__(self, listener: Callable[[], None]) -> None:
        self._listener = listener

    def __enter__(self) -> None:
        _listeners.append(self._listener)

    def __exit__(self, *_: object) -> None:
        _listeners.remove(self._listener)


@contextmanager
def postponed(listener: Callable[[], None], *, fatal_too: bool) -> Iterator[list[int]]:
    """Have Ctrl-C call ``listener``, and raise ``KeyboardInterrupt`` only after the block.

    With ``fatal_too``, death by SIGTERM or SIGHUP waits likewise, unless a second one comes.
    The block is given the list of the signals that have come.
    """
    fatal = [each for each in _FATAL if fatal_too and signal.getsignal(each) == signal.SIG_DFL]
    received: list[int] = []

    def hear(number: int = signal.SIGINT, _: object = None) -> None:
        if number in fatal:
            signal.signal(number, signal.SIG_DFL)
        received.append(number)
        listener()

    for number in fatal:
        signal.signal(number, hear)
    try:
        with HandledBy(hear):
            yield received
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
        for number in set(received).intersection(fatal):
            signal.raise_signal(number)
        if received:  # even if the work was too far on to notice
            raise KeyboardInterrupt


def _first_press(*_: object) -> None:
    signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))
    # Python runs a handler only once the main thread wakes. A press that comes just before that
    # thread blocks, or that another thread takes, does not wake it. But it is written here.
    heard, told = socket.socketpair()
    told.setblocking(False)
    signal.set_wakeup_fd(told.detach())
    # Not threading.Thread, whose locks the code that we have interrupted may hold.
    _thread.start_new_thread(_exit_at_second_press, (heard, time.monotonic() + EXIT_TIMEOUT))
    if not _listeners:
        raise KeyboardInterrupt
    _listeners[-1]()


def _exit_at_second_press(signals: socket.socket, at_the_latest: float) -> NoReturn:
    with suppress(OSError):
        while (left := at_the_latest - time.monotonic()) > 0:
            signals.settimeout(left)
            if signal.SIGINT in signals.recv(64):
                break
    os._exit(INTERRUPTED)
