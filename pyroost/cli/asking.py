"""Put a command's question to the daemon if one runs, and otherwise answer it here.

On the way to the daemon, nothing imports Trio or msgspec.
"""

import os
import time

from pyroost.cli.output import ERROR, INCOMPLETE, USAGE, CommandError
from pyroost.cli.waiting import Waiting
from pyroost.daemon import address
from pyroost.features.requests import own_variables
from pyroost.features.text import complain
from pyroost.locators.disk.context import HOOK_LAYER

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse
    from collections.abc import Callable
    from typing import Any

    from pyroost.actors.reports import Progress
    from pyroost.daemon.client import Client

NO_ANSWER = object()

_MAX_TIMEOUT = 5.0
_MIN_TIMEOUT = 0.05
_NEGLIGIBLE = 0.1


def caller_params(arguments: "argparse.Namespace") -> "dict[str, Any]":
    try:
        cwd = os.getcwd()
    except OSError:  # it may have been deleted
        cwd = None
    return {"variables": own_variables(), "cwd": cwd, "deadline": arguments.deadline}


def look_past_the_hook() -> None:
    """For a command that chooses an environment. In most shells this imports nothing."""
    if HOOK_LAYER in os.environ:
        from pyroost.features.hook.layer import take_off_own_layer

        take_off_own_layer()


def ask(method: str, params: "dict[str, Any]", arguments: "argparse.Namespace") -> "Any":
    """The method's result, or ``Fields`` that stand in for it. Raises ``CommandError``."""
    params = caller_params(arguments) | params
    began = time.monotonic()

    def with_time_left() -> "dict[str, Any]":
        spent = time.monotonic() - began
        left = max(params["deadline"] - spent, 0.001)
        return params if spent < _NEGLIGIBLE else params | {"deadline": left}

    answer = through_daemon(
        lambda client: _call(client, method, with_time_left(), arguments), arguments
    )
    if answer is not NO_ANSWER:
        return answer
    import gc

    gc.disable()  # importing makes many objects and no garbage
    from pyroost.cli.local import answer_locally

    return answer_locally(method, with_time_left())


def through_daemon(use: "Callable[[Client], Any]", arguments: "argparse.Namespace") -> "Any":
    """What ``use`` returns, or ``NO_ANSWER`` if the command must work alone."""
    if arguments.no_daemon or not address.HAS_SOCKETS:
        return NO_ANSWER
    try:
        path = address.socket_path()
    except OSError:  # it is relative to a directory that has gone
        return NO_ANSWER
    if not address.may_be_bound(path):
        _log(arguments, f"working alone: no daemon runs on {path}")
        return NO_ANSWER

    from pyroost.daemon import protocol
    from pyroost.daemon.client import Client, ErrorReply, Frozen, Unavailable

    statuses = {
        protocol.FAILED: ERROR,
        protocol.BAD_QUESTION: USAGE,
        protocol.OUT_OF_TIME: INCOMPLETE,
    }
    # Most of the time must be left for working alone.
    timeout = min(max(arguments.deadline / 5, _MIN_TIMEOUT), _MAX_TIMEOUT)
    try:
        with Client(path, timeout) as client:
            client.check_compatible()
            _log(arguments, f"asking the daemon on {path}")
            return use(client)
    except Frozen as error:
        complain(f"warning: {error}; working alone")
    except Unavailable as error:
        if isinstance(error, ErrorReply) and error.code in statuses and not _is_unwell(error.data):
            raise CommandError(str(error), statuses[error.code]) from None
        _log(arguments, f"working alone: {error}")
    return NO_ANSWER


def _call(
    client: "Client", method: str, params: "dict[str, Any]", arguments: "argparse.Namespace"
) -> "Any":
    def on_progress(_: str, news: "Any") -> None:
        progress: Progress = news.progress
        if waiting.on_progress:
            waiting.on_progress(progress)
        if manager := progress.settled:
            took = (
                f" in {manager.elapsed:.3f} s" if manager.status == "ok" else f": {manager.reason}"
            )
            _log(arguments, f"{manager.name}: {manager.status}{took}")

    with Waiting() as waiting:
        if waiting.on_progress or arguments.verbose:
            params = params | {"progress": "managers"}
        answer = client.call(method, params, within=params["deadline"], on_notification=on_progress)
    for manager in getattr(answer, "managers", ()):
        if _is_unwell(manager):
            _log(arguments, f"working alone: in the daemon, {manager.name}: {manager.reason}")
            return NO_ANSWER
    return answer


def _is_unwell(fault: object) -> bool:
    from pyroost.daemon.protocol import UNWELL

    return getattr(fault, "code", None) in UNWELL


def _log(arguments: "argparse.Namespace", message: str) -> None:
    if arguments.verbose:
        import logging

        logging.getLogger("pyroost").debug("%s", message)
