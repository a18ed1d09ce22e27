"""What a command knows of the process that was started for it, and how it ends."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

STDIN, STDOUT, STDERR = 0, 1, 2

Write = Callable[[int, bytes], Awaitable[None]]
"""Sends bytes to one of the user's descriptors."""


class CommandLine(Struct, frozen=True, kw_only=True):
    """All that a command may know of the user's process, since the daemon may run it instead."""

    words: tuple[str, ...]
    """The arguments, without the program's name."""
    variables: dict[str, str]
    cwd: str | None
    """``None`` if the folder is gone."""
    parent: int
    """The pid of the process that started it, which may be a shell."""
    terminals: tuple[bool, bool, bool]
    """Whether standard input, output and error are terminals."""
    columns: int
    """The width of the first of those that is one, or 0."""
    encoding: str
    """That of standard output."""
    path_encoding: str = "utf-8"
    """That of file names, in which the words, the variables and the folder were decoded."""


class Exit(Struct, frozen=True, tag="exit"):
    """The command is over."""

    status: int


class Exec(Struct, frozen=True, tag="exec"):
    """The user's process is to become this program, which is looked for on the variables' PATH."""

    command: tuple[str, ...]
    variables: dict[str, str]
    missing: str
    """The line for standard error if that fails with ENOENT, and then ``missing_status``."""
    missing_status: int
    failed: str
    """The same for any other error, whose ``strerror`` is to be added to it."""
    failed_status: int = 126


class Alone(Struct, frozen=True, tag="alone"):
    """The command has to run in the user's own process. It has printed nothing."""

    reason: str
