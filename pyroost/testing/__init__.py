"""The compliance suite for managers. Call ``check_manager`` from a test.

The manager runs in a process of its own, so the suite ends and reports even one that spins
or crashes. ``_trial`` is that process.
"""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

import msgspec

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import Signature, signature
from pyroost.locators.model.record import Environment
from pyroost.supervision import wire
from pyroost.supervision.processes.fork_server import start_helper
from pyroost.supervision.processes.launchers import describe_exit
from pyroost.supervision.processes.tree import identity_of, kill_tree
from pyroost.supervision.rpc import NO_SIGPIPE
from pyroost.testing._trial import Broken, Message, Over, Records, Stage, TrialOrder

__all__ = ["NotCompliant", "check_manager"]

_ENTRY = "pyroost.testing._trial:main"
_MAX_FILES = 50_000
_START_TIMEOUT = 60.0


class NotCompliant(AssertionError):
    """``broken`` holds each rule that the manager broke, by name, with what it did."""

    def __init__(self, manager: str, broken: Mapping[str, str]) -> None:
        lines = (f"\n  {rule}: {what}" for rule, what in broken.items())
        super().__init__(f"{manager} is not compliant:{''.join(lines)}")
        self.broken = dict(broken)


def check_manager(
    manager: str, context: Context, *, time_limit: float = 10.0
) -> tuple[Environment, ...]:
    """Return what ``module:Class`` finds in ``context``, or raise ``NotCompliant``.

    The manager is run to its end, cancelled at every point, and run to its end again.
    ``context`` should describe a small fixture tree. ``time_limit`` is for each scan.
    """
    __tracebackhide__ = True
    if not isinstance(manager, str):
        raise TypeError(f"name the manager as 'package.module:Class', not {manager!r}")
    context = _with_plain_paths(context)
    before = _files_of(context)
    order = TrialOrder(manager, context, tuple(map(os.path.abspath, sys.path)))
    records, broken = _run_trial(order, time_limit)
    if changed := {path for path, _ in before.items() ^ _files_of(context).items()}:
        broken.setdefault("writes", f"it changed {max(changed)}")
    if broken:
        raise NotCompliant(manager, broken)
    return records


def _with_plain_paths(context: Context) -> Context:
    """A test's ``tmp_path`` is a ``Path``, and a struct's constructor checks no types."""
    if not isinstance(context, Context):
        raise TypeError(f"the context must be a pyroost.Context, not {context!r}")
    context = msgspec.convert(msgspec.to_builtins(context, enc_hook=os.fspath), Context)
    for path in (context.home, *context.path, *context.workspaces):
        if not os.path.isabs(path):
            raise ValueError(f"a context's paths must be absolute, and {path!r} is not")
    return context


def _run_trial(
    order: TrialOrder, time_limit: float
) -> tuple[tuple[Environment, ...], dict[str, str]]:
    records: tuple[Environment, ...] = ()
    broken: dict[str, str] = {}
    stage: Stage | None = None
    with _started(wire.encode(order) + b"\n") as process:
        assert process.stdout
        identity = identity_of(process.pid)
        lines: SimpleQueue[bytes | None] = SimpleQueue()
        answers = os.dup(process.stdout.fileno())  # the thread may outlive the block
        threading.Thread(target=_relay, args=(answers, lines), daemon=True).start()
        try:
            while line := lines.get(timeout=time_limit if stage else _START_TIMEOUT):
                message: Message = wire.decode(line, Message)
                match message:
                    case Stage():
                        stage = message
                    case Records():
                        records = message.records
                    case Broken(rule, what):
                        broken.setdefault(rule, what)
                    case Over():
                        return records, broken
            fate = None
        except Empty:
            fate = f"it was still running after {time_limit:g} s"
        finally:
            kill_tree(identity)
        fate = fate or f"its process {describe_exit(process.wait())}"
    if stage is None:
        raise RuntimeError(f"the compliance suite could not start: {fate}")
    return records, {stage.rule: f"{stage.when}, {fate}"} | broken


@contextmanager
def _started(order: bytes) -> Iterator["subprocess.Popen[bytes]"]:
    """The trial's process, given its order if it lived to take it. Its input stays open."""
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    if sys.platform == "win32":
        with start_helper(_ENTRY, None, pipe, pipe, nowhere) as process:
            assert process.stdin
            with suppress(OSError), open(process.stdin.fileno(), "wb", closefd=False) as orders:
                orders.write(order)
            yield process
    else:
        ours, theirs = socket.socketpair()  # a write to a pipe could raise SIGPIPE in the caller
        with ours, theirs:
            process = start_helper(_ENTRY, None, theirs.fileno(), pipe, nowhere)
            theirs.close()
            with process, ours:  # leaving waits for the process, which ends with its input
                with suppress(ConnectionError):
                    ours.sendall(order, NO_SIGPIPE)
                yield process


def _relay(descriptor: int, lines: SimpleQueue[bytes | None]) -> None:
    with open(descriptor, "rb") as buffered:
        for line in buffered:
            lines.put(line)
    lines.put(None)


def _files_of(context: Context) -> dict[str, Signature]:
    """A program that the manager starts can write too, and only the disk shows that."""
    files: dict[str, Signature] = {}
    for folder in filter(None, (context.home, context.root, *context.workspaces)):
        for path in _paths_under(folder):
            files[path] = signature(os.lstat(path))
            if len(files) > _MAX_FILES:
                raise ValueError(f"{folder} holds over {_MAX_FILES} files; use a fixture tree")
    return files


def _paths_under(top: str) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        yield folder
        yield from (os.path.join(folder, name) for name in (*folders, *files))
