"""What workers do for a finder: keep its program, and turn its records into ours. No Trio.

A *keeper* is a worker that starts one program for the host, and stays as its parent.
Starting a program can block on a dead mount, so the host never does it. The keeper is a
subreaper, which keeps the program's whole tree within reach of a kill, and it kills that
tree itself when the host goes.

The host's bytes are the program's input. Each message to the host starts with a tag.

The errands that adopt records read files, and run nothing.
"""

import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, NoReturn

import msgspec
from msgspec.structs import replace

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.globs import literal_base
from pyroost.locators.layouts.foreign import InvalidRecord, adopt, validate
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.probe import may_run
from pyroost.locators.model.record import Environment, Problem, Tool, is_within
from pyroost.locators.model.versions import pep440
from pyroost.supervision import wire
from pyroost.supervision.processes.capture import WITHOUT_VFORK
from pyroost.supervision.processes.fork_server import neutral_folder
from pyroost.supervision.processes.tree import kill_descendants
from pyroost.supervision.wire import frame

STARTED = b"s"
NOT_STARTED = b"n"
"""Followed by the reason."""
OUTPUT = b"o"
ENDED = b"e"
"""Followed by its status, if it has exited, and the last line of its standard error."""

_CHUNK = 1 << 16
_EXIT_TIMEOUT = 0.2


def keep(incoming: int, outgoing: int, argument: Any) -> NoReturn:
    """``argument`` holds the command, its variables, and whether it takes input."""
    keeper = _Keeper(outgoing)
    threading.Thread(target=keeper.run, args=argument, daemon=True).start()
    try:
        while data := os.read(incoming, _CHUNK):
            keeper.input.put(data)  # a program that does not read must not hide the host's death
    finally:
        kill_descendants(os.getpid())
        os._exit(0)


class _Keeper:
    """Runs the program, and passes on its input, its output and its end, each in a thread."""

    def __init__(self, outgoing: int) -> None:
        self.input: SimpleQueue[bytes] = SimpleQueue()
        self._host = os.fdopen(outgoing, "wb", closefd=False)
        self._status: int | None = None
        self._complaints = b""

    def run(self, command: list[str], variables: dict[str, str], takes_input: bool) -> None:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE if takes_input else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=neutral_folder(),
                env=variables,
                preexec_fn=WITHOUT_VFORK,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except (OSError, ValueError) as error:
            return self._tell(NOT_STARTED, wire.encode(getattr(error, "strerror", str(error))))
        assert process.stdout and process.stderr
        self._tell(STARTED)
        if process.stdin:
            threading.Thread(target=self._feed, args=(process.stdin,), daemon=True).start()
        helpers = [
            threading.Thread(target=self._reap, args=(process,), daemon=True),
            threading.Thread(target=self._hear_complaints, args=(process.stderr,), daemon=True),
        ]
        for helper in helpers:
            helper.start()
        while data := os.read(process.stdout.fileno(), _CHUNK):
            self._tell(OUTPUT, data)
        for helper in helpers:
            helper.join(_EXIT_TIMEOUT)
        last_line = self._complaints.strip().rpartition(b"\n")[2][-200:]
        self._tell(ENDED, wire.encode((self._status, last_line.decode(errors="replace"))))

    def _tell(self, tag: bytes, data: bytes = b"") -> None:
        self._host.write(frame(tag + data))
        self._host.flush()

    def _feed(self, pipe: IO[bytes]) -> None:
        with suppress(OSError):
            while True:
                pipe.write(self.input.get())
                pipe.flush()

    def _hear_complaints(self, pipe: IO[bytes]) -> None:
        while data := os.read(pipe.fileno(), _CHUNK):
            self._complaints = (self._complaints + data)[-1024:]

    def _reap(self, process: "subprocess.Popen[bytes]") -> None:
        if sys.platform == "win32":
            self._status = process.wait()
        else:
            while (ended := os.wait())[0] != process.pid:
                pass  # an orphan that was adopted
            self._status = os.waitstatus_to_exitcode(ended[1])
        kill_descendants(os.getpid())  # or one that holds the output open would hide the death


_KINDS = {
    "GlobalPaths": "system",
    "LinuxGlobal": "system",
    "MacCommandLineTools": "command-line-tools",
    "MacPythonOrg": "python-org",
    "MacXCode": "xcode",
    "PyenvVirtualEnv": "pyenv-virtualenv",
    "UvWorkspace": "uv",
    "VirtualEnv": "virtualenv",
    "VirtualEnvWrapper": "virtualenvwrapper",
    "WinPython": "winpython",
}
"""Any other kind goes from ``CamelCase`` to ``kebab-case``."""


class _ManagerRecord(msgspec.Struct):
    """The tool that a finder says manages an environment."""

    tool: str | None = None
    executable: str | None = None


class _Record(msgspec.Struct, rename="camel"):
    """``arch`` is left out: it gives only the width of a pointer."""

    display_name: str | None = None
    name: str | None = None
    executable: str | None = None
    kind: str | None = None
    version: str | None = None
    prefix: str | None = None
    manager: _ManagerRecord | None = None
    project: str | None = None
    symlinks: list[str] | None = None
    error: str | None = None


class Adopted(msgspec.Struct, frozen=True):
    """One of a finder's records turned into ours, or why it could not be."""

    environment: Environment | None = None
    fault: str | None = None
    """Why there is no environment."""
    to_resolve: str | None = None
    """The path to ask about, if the finder left out the version or prefix and may be asked."""


def adopt_records(context: Context, manager: str, records: list[Any]) -> list[Adopted]:
    return [_adopt(record, manager, context) for record in records]


def may_resolve(context: Context, path: str) -> bool:
    """A finder resolves by running, so it is asked only about what we would run ourselves."""
    ours = identify(path, context, run="never")
    related = (ours.prefix, ours.executable, ours.base_executable) if ours else ()
    return all(
        context.disk.kind(each) != "unknown" and may_run(each, "trusted", context)
        for each in (path, *filter(None, related))
    )


def _adopt(fields: Any, manager: str, context: Context) -> Adopted:
    try:
        given = validate(_translate(msgspec.convert(fields, _Record)))
    except msgspec.ValidationError as error:
        return Adopted(fault=f"it gave an invalid record: {error}")
    except InvalidRecord as error:
        return Adopted(fault=str(error))
    record = adopt(given, manager, context)
    project = record.project or _holder_in_workspace(record, context)
    record = replace(record, kind=given.kind or record.kind, project=project)
    wanting = not (given.version and given.prefix) and given.problem is None
    paths = filter(None, (given.executable, given.prefix))
    if wanting and given.executable and all(may_resolve(context, path) for path in paths):
        return Adopted(record, to_resolve=given.executable)
    return Adopted(record)


def _translate(record: _Record) -> Environment:
    kind, manager = record.kind or "", record.manager or _ManagerRecord()
    return Environment(
        kind=_KINDS.get(kind) or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", kind).lower(),
        name=record.name or None,
        display_name=record.display_name or "",
        prefix=record.prefix or None,
        executable=record.executable or None,
        aliases=tuple(sorted(set(record.symlinks or ()) - {record.executable})),
        version=pep440(record.version),
        project=record.project or None,
        tool=Tool(manager.tool.lower(), manager.executable or None) if manager.tool else None,
        problem=Problem("broken", record.error) if record.error else None,
    )


def _holder_in_workspace(record: Environment, context: Context) -> str | None:
    holder = os.path.dirname(record.prefix or "")
    roots = (context.disk.real(literal_base(each, context)) for each in context.workspaces)
    return holder if holder and any(is_within(holder, root) for root in roots) else None
