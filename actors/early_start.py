"""Start the fork server before the event loop, while this process can still be forked."""

import os
import sys
import threading

from pyroost.supervision.processes import fork_server

FORK_ENTRY = "pyroost.actors.worker.main:serve_forks"
PIPE_ENTRY = "pyroost.actors.worker.main:serve_pipes"


def start_early(*, lasting: bool = False) -> fork_server.ForkServer | None:
    """For a process that is ours alone. ``open_runtime`` owns the result, and reports any fault."""
    if sys.platform == "win32" or not hasattr(os, "fork"):
        return None
    # In a list of processes, a lasting host's workers should not pass for the host itself.
    by_forking = threading.active_count() == 1 and not lasting
    try:
        return fork_server.start_fork_server(FORK_ENTRY, by_forking=by_forking)
    except OSError:
        return None
