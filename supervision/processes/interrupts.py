"""Ctrl-C, for a process that is ours alone. Light, and no Trio.

One press asks the work to end, and the process exits by the end of the grace whether or not it
has. A second press exits at once. Neither leaves anything running, since every child watches
for the end of its connection to us.
"""

import _thread
import os
import signal
import time
from collections.abc import Callable
from typing import NoReturn

INTERRUPTED = 130
EXIT_TIMEOUT = 0.9
_SHOW_CURSOR = b"\x1b[?25h"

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


def _first_press(*_: object) -> None:
    signal.signal(signal.SIGINT, lambda *_: _exit())
    # Not threading.Thread, whose locks the code that we have interrupted may hold.
    _thread.start_new_thread(_exit, (EXIT_TIMEOUT,))
    if not _listeners:
        raise KeyboardInterrupt
    _listeners[-1]()


def _exit(after: float = 0.0) -> NoReturn:
    time.sleep(after)
    try:
        if os.isatty(2):  # a spinner or a progress bar may have hidden it
            os.write(2, _SHOW_CURSOR)
    finally:
        os._exit(INTERRUPTED)
