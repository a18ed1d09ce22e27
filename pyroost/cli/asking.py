"""Put a command's question to the daemon if one runs, and otherwise answer it here."""

import argparse
import os
from contextlib import suppress

from pyroost._arguments import own_variables
from pyroost.cli.waiting import Waiting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def caller_params(arguments: argparse.Namespace) -> "dict[str, Any]":
    cwd = None
    with suppress(OSError):  # it may have been deleted
        cwd = os.getcwd()
    return {"variables": own_variables(), "cwd": cwd, "deadline": arguments.deadline}


def ask(method: str, params: "dict[str, Any]", arguments: argparse.Namespace) -> "Any":
    """The answer as plain values, as in JSON. Raises ``CommandError``."""
    params = caller_params(arguments) | params
    with Waiting() as waiting:
        from pyroost.cli.alone import answer_alone

        return answer_alone(method, params, waiting.on_outstanding)
