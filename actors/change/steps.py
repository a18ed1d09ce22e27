"""How each step of a plan is taken, in the child. The journal already says how to undo it."""

import errno
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import IO, Any, NamedTuple, assert_never

from pyroost.actors.change import files
from pyroost.actors.change.journal import Transaction
from pyroost.actors.change.lock import Lock
from pyroost.actors.change.messages import OnEvent, Order, StepBegan, ToolOutput
from pyroost.actors.change.sharing import changed_among
from pyroost.actors.jobs import Errand
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.reader import active_reader
from pyroost.locators.model.credentials import scrubbed
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import (
    Call,
    Create,
    Delete,
    Empty,
    Link,
    Plan,
    PutBack,
    Register,
    Remove,
    Replace,
    Run,
    Step,
    Unregister,
    Update,
    Write,
)
from pyroost.locators.model.trash import Displaced, Stamp
from pyroost.locators.packages.files import listed_sizes
from pyroost.locators.search.registry import new_reader
from pyroost.supervision.processes.capture import capture_line
from pyroost.supervision.processes.tree import end_own_children
from pyroost.supervision.processes.windows import start_in_job

_POLL = 0.02
_HEARTBEAT = 1.0
_KILL_TIMEOUT = 5.0
_LAST_OUTPUT_TIMEOUT = 1.0
_MAX_LINE = 4096
_LINES_IN_A_REASON = 6
_MAX_COPIED = 1 << 20
_REWRITTEN_IN = ("site-packages", "bin", "Scripts")
"""Here lie path files and commands, and the modules that several packages bring."""


class CallScope(NamedTuple):
    """What the function of a ``Call`` may need of its change. It asks ``current_call``."""

    cancelled: threading.Event
    """A function that waits watches this, and raises ``Interrupted`` once it is set."""
    variables: Mapping[str, str]
    """All of the caller's. The context has only those that locators read."""
    asides: Mapping[str, str]
    """For each path that the plan replaces, where the old one lies."""
    tell: OnEvent


current_call: ContextVar[CallScope] = ContextVar("current_call")


class Interrupted(Exception):
    """The lifeline has closed."""


class ToolLives(Exception):
    """A tool was killed, but the kernel has not released it, so it may still write."""


def read_afresh() -> None:
    """Give this thread a reader that remembers nothing of the disk."""
    # Not in passes, as a scan is, since a pass may be run again.
    active_reader.set(new_reader(runner=capture_line))


class Steps:
    """Takes one plan's steps. A step that fails raises ``OSError`` or ``BadInput``."""

    def __init__(
        self,
        plan: Plan,
        order: Order,
        transaction: Transaction,
        lock: Lock,
        cancelled: threading.Event,
        tell: OnEvent,
    ) -> None:
        self._plan = plan
        self._order = order
        self._transaction = transaction
        self._journal = transaction.journal
        self._lock = lock
        self._cancelled = cancelled
        self._tell = tell
        self._asides = {entry.path: entry.aside for entry in self._journal.entries}
        """Only the first step on a path finds its name here."""
        self._snapshots: list[Displaced] = []
        self.stamps: dict[str, Stamp] = {}
        """Of the files that the snapshots share, from before any tool ran."""

    def take_all(self) -> None:
        over = threading.Event()
        heart = threading.Thread(target=self._show_life, args=(over,), daemon=True)
        heart.start()
        try:
            for step in self._plan.steps:
                if self._cancelled.is_set():
                    raise Interrupted
                self._tell(StepBegan(self._plan.prefix, str(step)))
                self._take(step)
                self._transaction.show_life()
        finally:
            over.set()
            heart.join()

    def losses(self) -> list[str]:
        """A warning for each file that a tool rewrote in place, and so in its snapshot too."""
        snapshots = [each for each in self._snapshots if os.path.lexists(str(each.kept))]
        return [
            f"the tool rewrote {path} in place, so no old copy is left"
            for path in changed_among(self.stamps, snapshots)
        ]

    def _show_life(self, over: threading.Event) -> None:
        while not over.wait(_HEARTBEAT):
            with suppress(OSError):
                self._transaction.show_life()

    def _take(self, step: Step) -> None:
        match step:
            case Remove(path):
                self._clear(path)
            case Replace(path):
                self._clear(path)
                os.makedirs(os.path.dirname(path), exist_ok=True)
            case Create(path):
                if os.path.lexists(path):
                    raise FileExistsError(errno.EEXIST, "it exists already", path)
                os.makedirs(os.path.dirname(path), exist_ok=True)
            case Update(path):
                self._keep_copy(path)
            case Write(path, text, mode):
                self._write(path, text.encode("utf-8", "surrogateescape"), mode)
            case PutBack(path, source):
                self._clear(path)
                os.makedirs(os.path.dirname(path), exist_ok=True)
                files.move_or_copy(source, path, self._journal.scratch_beside(path))
            case Link(path, target):
                self._keep_copy(path)
                os.symlink(target, scratch := self._journal.scratch_beside(path))
                os.replace(scratch, path)
            case Run():
                self._run(step)
            case Call():
                self._call(step)
            case Unregister() | Register() | Empty() | Delete():
                pass  # it waits for the commit
            case _:
                assert_never(step)

    def _clear(self, path: str) -> None:
        if aside := self._asides.pop(path, None):
            files.move(path, aside, self._journal.scratch_beside(aside))
        else:  # it is new, or lies in what is already saved
            files.delete(path)

    def _keep_copy(self, path: str) -> None:
        if aside := self._asides.pop(path, None):
            # Under its final name, a copy must be whole.
            scratch = self._journal.scratch_beside(aside)
            if files.is_folder(path):
                read_afresh()
            self.stamps |= _take_snapshot(path, scratch, self._order.context)
            os.rename(scratch, aside)
            self._snapshots.append(Displaced(path, aside))
        else:
            os.makedirs(os.path.dirname(path), exist_ok=True)

    def _write(self, path: str, contents: bytes, mode: int | None) -> None:
        self._keep_copy(path)
        files.write_file(path, contents, self._journal.scratch_beside(path), mode)

    def _call(self, step: Call) -> None:
        function, arguments = Errand(step.function, step.arguments).load()
        read_afresh()
        asides = {each.path: each.aside for each in self._journal.entries if each.aside}
        current_call.set(CallScope(self._cancelled, self._order.variables, asides, self._tell))
        function(self._order.context, *arguments)

    def _run(self, step: Run) -> None:
        """However this ends, the tool's whole tree has ended."""
        variables = {**self._order.variables, **step.variables}
        try:
            process, end_tree = _start_tool(
                step.command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=step.folder,
                env={name: value for name, value in variables.items() if value is not None},
                pass_fds=self._lock.descriptors,  # a tool that outlives us keeps the lock
                errors="replace",
            )
        except OSError as error:
            message = f"cannot run {step.command[0]}: {error.strerror}"
            raise BadInput(message, "tool-missing") from None
        last_lines: deque[str] = deque(maxlen=_LINES_IN_A_REASON)
        relay = threading.Thread(target=self._relay, args=(process.stdout, last_lines), daemon=True)
        relay.start()
        name = os.path.basename(step.command[0])
        try:
            while (status := process.poll()) is None:
                if self._cancelled.wait(_POLL):
                    raise Interrupted
        finally:
            if not end_tree(_KILL_TIMEOUT):
                raise ToolLives(f"{name} was killed, but has not ended")
            relay.join(_LAST_OUTPUT_TIMEOUT)
        if status:
            how = f"exited with status {status}" if status > 0 else f"died of signal {-status}"
            said = f": {' '.join(last_lines)}" if last_lines else ""
            advice = f"; {step.advice}" if step.advice else ""
            raise BadInput(f"{name} {how}{said}{advice}", "tool-failed")

    def _relay(self, output: IO[str], last_lines: deque[str]) -> None:
        with output:
            while line := scrubbed(output.readline(_MAX_LINE)):
                if line.strip():
                    last_lines.append(line.strip())
                self._tell(ToolOutput(line.rstrip("\n")))


def _start_tool(
    command: Sequence[str], **options: Any
) -> tuple["subprocess.Popen[Any]", Callable[[float], bool]]:
    """The process, and the function that ends its whole tree."""
    if sys.platform == "win32":
        return start_in_job(command, **options)
    return subprocess.Popen(command, **options), end_own_children


def _take_snapshot(source: str, target: str, context: Context) -> dict[str, Stamp]:
    """Copy a file or folder that a tool is about to change. Returns the stamps of what is shared.

    The copy is made of hard links, which works because installers unlink a package's files before
    they write others. What they rewrite in place is small, and is copied.
    """
    is_folder = files.is_folder(source)
    listed = listed_sizes(source, context) if is_folder else {}
    stamps = {}

    def may_share(path: str, status: os.stat_result) -> bool:
        folder, name = os.path.split(path)
        parent, place = os.path.split(folder)
        if place == files.BYTECODE:
            return True
        is_rewritten = place in _REWRITTEN_IN or (
            name == "__init__.py" and parent.endswith("site-packages")
        )
        is_packages = listed.get(path) == status.st_size or (
            place == "conda-meta" and name.endswith(".json")
        )
        if status.st_size <= _MAX_COPIED and (is_rewritten or not is_packages):
            return False
        stamps[path] = Stamp.of(status)
        return True

    files.copy(source, target, lambda path, status: is_folder and may_share(path, status))
    return stamps
