"""The process that applies plans, and how it is stopped.

It, and not the host, holds the locks and is the tools' parent. Its standard input is a
lifeline: when that closes, even because the host was killed, it ends the tool's tree, undoes
the plan in hand, and only then unlocks. If it is killed itself, the journal is left for the
next one, which settles that before anything else.
"""

import os
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from pyroost.actors.change.applier import Applier
from pyroost.actors.change.messages import Event, Order
from pyroost.supervision import wire
from pyroost.supervision.processes.tree import adopt_orphans, end_own_children

_KILL_TIMEOUT = 5.0


def main() -> NoReturn:
    """Read one order from standard input, carry it out, and tell of it on standard output."""
    line = sys.stdin.buffer.readline()
    if not line.endswith(b"\n"):
        os._exit(1)
    _fork_under_guard()
    cancelled = threading.Event()
    threading.Thread(target=_watch_lifeline, args=(cancelled,), daemon=True).start()
    # From a thread, as the handler may interrupt a wait that holds the event's own lock.
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=cancelled.set).start())
    adopt_orphans()
    Applier(wire.decode(line, Order), cancelled, _tell).run()
    os._exit(0)


def _fork_under_guard() -> None:
    """Leave a parent behind, to end the tools if this process is killed along with the host."""
    if sys.platform == "win32":
        return
    adopt_orphans()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if applier := os.fork():
        os.waitpid(applier, 0)
        end_own_children(_KILL_TIMEOUT)
        os._exit(0)


def _watch_lifeline(cancelled: threading.Event) -> None:
    with suppress(OSError):
        os.read(0, 1)
    cancelled.set()


def _tell(event: Event) -> None:
    with suppress(OSError):  # with nobody listening, there is still undoing to do
        sys.stdout.buffer.write(wire.encode(event) + b"\n")
        sys.stdout.buffer.flush()
