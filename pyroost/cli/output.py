"""Exit statuses, and printing results."""

import os
import sys

from pyroost.features.text import literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

COMPLETE = 0
ERROR = 1
USAGE = 2
INCOMPLETE = 3
BROKEN_PIPE = 141


class CommandError(Exception):
    """Ends the command with one line on standard error."""

    def __init__(self, message: str, status: int = ERROR) -> None:
        super().__init__(message)
        self.status = status


def print_lines(lines: "list[str]") -> None:
    """For lines that are already ``literal``."""
    text = "".join(line + "\n" for line in lines)
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))


def print_paths(paths: "list[str]", end: str = "\n") -> None:
    """A program gets the exact bytes. A terminal gets them made visible."""
    shown = map(literal, paths) if sys.stdout.isatty() else paths
    sys.stdout.buffer.write(os.fsencode("".join(path + end for path in shown)))


def as_json(value: object, indent: int | None = None) -> str:
    """``value`` is made of structs, or of the plain values that the daemon sent for them."""
    import json

    return json.dumps(value, indent=indent, default=plain_values)


def plain_values(value: object) -> "Any":
    if isinstance(value, dict):
        return value
    import msgspec

    return msgspec.to_builtins(value)


def print_json(value: object) -> None:
    if sys.stdout.isatty():
        data = as_json(value, 2).encode()
    elif "msgspec" in sys.modules:
        from pyroost.supervision.wire import encode

        data = encode(value)
    else:  # so it holds no struct
        from pyroost.daemon.light_json import dumps

        data = dumps(value)
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.write(b"\n")


def exit_when_unread() -> None:
    """End the command once its reader has gone, though it may never have more to write."""
    if sys.platform == "win32" or sys.stdout.isatty():
        return
    import select
    import threading

    def watch_the_pipe() -> None:
        poll = select.poll()
        poll.register(sys.stdout, 0)  # errors and hang-ups are reported unasked
        poll.poll()
        os._exit(BROKEN_PIPE)  # our workers end when their connections do

    threading.Thread(target=watch_the_pipe, daemon=True).start()
