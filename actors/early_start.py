"""Start the fork server before Trio is imported, so that the two start-ups overlap."""

import _socket
import os
import sys
import threading
from contextlib import suppress

from pyroost.actors.jobs import Forecast
from pyroost.supervision import wire
from pyroost.supervision.processes import fork_server
from pyroost.supervision.processes.fork_server import ForkServer

FORK_ENTRY = "pyroost.actors.worker.main:serve_forks"
_SCOUT_ENTRY = "pyroost.actors.worker.lean_main:scout_and_serve_forks"
PIPE_ENTRY = "pyroost.actors.worker.main:serve_pipes"
SHARED_WORKERS = 2
ENOUGH_FOR_A_LISTING = SHARED_WORKERS + 3
"""The settings, the walk and PATH each have a worker of their own."""


def start_early(
    *, spares: int = 0, scouting: bool = False, lasting: bool = False
) -> ForkServer | None:
    """For a process that is ours alone. ``open_runtime`` owns the result, and reports any fault.

    ``spares`` workers are forked at once, while the server would otherwise be idle. With
    ``scouting`` it scouts instead, if this is Linux, where it can tell which mounts to avoid.
    Then ``brief_scout`` has to follow.
    """
    if sys.platform == "win32" or not hasattr(os, "fork"):
        return None
    scouting = scouting and sys.platform == "linux"
    # In a list of processes, a lasting host's workers should not pass for the host itself.
    by_forking = threading.active_count() == 1 and not lasting
    entry, spares = (_SCOUT_ENTRY, 0) if scouting else (FORK_ENTRY, spares)
    server = None
    with suppress(OSError):
        server = fork_server.start_fork_server(entry, spares=spares, by_forking=by_forking)
        server = fork_server.with_prelude(server) if scouting else server
    return server


def brief_scout(scout: _socket.socket, forecast: Forecast) -> None:
    """A forecast that does not fit in the socket is cut off, and the scout then does nothing."""
    with suppress(OSError):
        scout.send(wire.encode(forecast), getattr(_socket, "MSG_DONTWAIT", 0))
    with suppress(OSError):
        scout.shutdown(_socket.SHUT_WR)
