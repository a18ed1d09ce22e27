"""The process in which the compliance suite tries a manager, as a worker would run it. No Trio.

A *point* is a read through the context, a checkpoint, or a record handed over. The scan is
cancelled just after each in turn, so that it has to find its own way to the next.
"""

import os
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn, TypeVar

from msgspec import Struct

from pyroost.actors.worker import plugins
from pyroost.actors.worker.plugins import StrayOutput
from pyroost.locators.disk.calls import CallKey, Calls, Cancelled
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.passes import CANCEL_TIMEOUT, Passes
from pyroost.locators.model.record import CLAIMED, Environment, merge
from pyroost.locators.search import scans
from pyroost.locators.search.registry import manager_names, new_reader
from pyroost.supervision import wire
from pyroost.supervision.errors import describe
from pyroost.supervision.processes import tree
from pyroost.supervision.processes.capture import capture_line
from pyroost.testing._observer import Observer

T = TypeVar("T")
MAX_CANCELLATIONS = 2000
"""A scan with more points is cancelled at evenly spaced ones."""
_TRIES = 5
"""A busy machine can make any scan slow to stop, but not time after time."""
_TIMEOUT = 1.0
_TURN = 0.01


class TrialOrder(Struct, frozen=True):
    """What the suite asks this process to try. The other structs are its answers."""

    manager: str
    """``module:Class``, or the name of a built-in manager."""
    context: Context
    import_path: tuple[str, ...]


class Stage(Struct, frozen=True, tag=True):
    """If the process now dies or falls silent, this is the rule that was broken."""

    rule: str
    when: str


class Broken(Struct, frozen=True, tag=True):
    """A rule that the manager broke, and what it did."""

    rule: str
    what: str


class Records(Struct, frozen=True, tag=True):
    """What a whole scan found."""

    records: tuple[Environment, ...]


class Over(Struct, frozen=True, tag=True):
    """The trial has reached its end."""


Message = Stage | Broken | Records | Over


def main() -> None:
    """Take an order on standard input, and answer on standard output."""
    order: TrialOrder = wire.decode(sys.stdin.buffer.readline(), TrialOrder)
    threading.Thread(target=_exit_with_the_suite, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.path += [folder for folder in order.import_path if folder not in sys.path]
    sys.dont_write_bytecode = True
    tree.adopt_orphans()
    trial = _Trial(order)
    trial.run()
    trial.send(Over())
    threading.Event().wait()  # the suite kills the whole tree, and needs its root for that


class _CountedCalls(Calls):
    """Counts a scan's points, and cancels it after the given one."""

    def __init__(self, watch: Observer, cancel_after: int | None) -> None:
        super().__init__()
        self.points = 0
        self.interrupted = threading.local()
        self._watch = watch
        self._cancel_after = cancel_after

    def pass_point(self) -> None:
        if self.points == self._cancel_after:
            self.cancelled = True
            self.events.put(None)
        self.points += 1

    def checkpoint(self) -> None:
        if threading.current_thread() is threading.main_thread():
            return super().checkpoint()
        self._at_point(super().checkpoint)

    def make(self, operation: Callable[[str], T], path: str) -> T:
        with self._watch.looking_away():
            return self._at_point(partial(super().make, operation, path))

    def _at_point(self, function: Callable[[], T]) -> T:
        try:
            return function()
        except Cancelled:
            self.interrupted.value = True
            raise
        finally:
            self.pass_point()

    def _run_aside(self, key: CallKey, work: Callable[[], object]) -> None:
        with self._watch.looking_away():
            super()._run_aside(key, work)


class _Trial:
    """Runs one manager through every stage, and reports each broken rule once."""

    def __init__(self, order: TrialOrder) -> None:
        self._target, self._context = order.manager, order.context
        self._built_in = order.manager in manager_names(order.context.platform)
        self._outgoing = os.fdopen(os.dup(1), "wb")
        self._broken: set[str] = set()
        self._output = StrayOutput()
        self._watch = Observer(self.report)
        self._points = 0

    def send(self, message: Message) -> None:
        self._outgoing.write(wire.encode(message) + b"\n")
        self._outgoing.flush()

    def report(self, rule: str, what: str) -> None:
        if rule not in self._broken:
            self._broken.add(rule)
            self.send(Broken(rule, what))

    def run(self) -> None:
        if not self._built_in:
            loading = Stage("loads", "while it was being loaded")
            if self._complete(loading, lambda: [plugins.load(self._target)]) is None:
                return
        if (first := self._records(Stage("finishes", "in a whole scan"))) is None:
            return
        self.send(Records(first))
        if not first:
            self.report("finds", "it found nothing in this context, so little could be checked")
        step = -(-self._points // MAX_CANCELLATIONS)
        if all(map(self._stops_promptly, range(0, self._points, step))):
            last = self._records(Stage("repeats", "in a scan after the cancelled ones"))
            if last is not None and last != first:
                self.report("repeats", "a later scan of the same tree gave other records")

    def _scan(self) -> Iterable[Environment]:
        context = self._context
        if self._built_in:
            return (record for _, record in scans.scan(self._target, context.workspaces, context))
        return self._use_plugin()

    def _use_plugin(self) -> Iterator[Environment]:
        manager, context = plugins.load(self._target), self._context
        found: dict[str, Environment] = {}
        for shelf, record in plugins.sightings(manager, context):
            if shelf == CLAIMED or not hasattr(manager, "claim"):
                found.pop(record.id, None)
                yield record
            else:
                found[record.id] = record  # its claim may yet replace it
        yield from found.values()
        for workspace in context.workspaces:
            plugins.preferences(manager, workspace, context)

    def _records(self, stage: Stage) -> tuple[Environment, ...] | None:
        if (records := self._complete(stage, self._scan)) is None:
            return None
        by_id: dict[str, list[Environment]] = {}
        for record in records:
            by_id.setdefault(record.id, []).append(record)
        merged = map(merge, by_id.values())
        return tuple(sorted(merged, key=lambda each: (each.prefix or "", each.id)))

    def _complete(self, stage: Stage, scan: Callable[[], Iterable[T]]) -> list[T] | None:
        threads = threading.active_count()
        passes, calls = self._prepare(stage, scan, None)
        try:
            return passes.run()
        except BaseException as error:
            invalid = isinstance(error, plugins.RecordRefused)
            what = f"{stage.when}: {describe(error)}{self._origin_of(error)}"
            self.report("records" if invalid else stage.rule, what)
            return None
        finally:
            self._points = calls.points
            self._inspect_remains(stage, threads)

    def _origin_of(self, error: BaseException) -> str:
        """The last line of the manager's own package on the way to the error."""
        package = re.split("[.:]", self._target)[0]
        places = [
            f" ({frame.f_code.co_filename}, line {line})"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").partition(".")[0] == package
        ]
        return places[-1] if places else ""

    def _stops_promptly(self, point: int) -> bool:
        stage = Stage("stops", f"when cancelled after point {point} of {self._points}")
        for _ in range(_TRIES):
            threads = threading.active_count()
            passes, _calls = self._prepare(stage, self._scan, point)
            try:
                with suppress(Cancelled):
                    passes.run()
            except BaseException as error:
                self.report(
                    "stops", f"{stage.when}, it raised {describe(error)}{self._origin_of(error)}"
                )
            if passes.ended:
                self._inspect_remains(stage, threads)
                return True
            if not _soon(lambda: threading.active_count() <= threads):  # noqa: B023
                break
        self.report("stops", f"{stage.when}, it ran on for over {CANCEL_TIMEOUT} s")
        return False

    def _prepare(
        self, stage: Stage, scan: Callable[[], Iterable[T]], cancel_after: int | None
    ) -> tuple[Passes[T], _CountedCalls]:
        calls = _CountedCalls(self._watch, cancel_after)

        def check_not_swallowed() -> None:
            if getattr(calls.interrupted, "value", False):
                self.report("stops", f"{stage.when}, it caught Cancelled and went on")

        def watched() -> Iterator[Any]:
            calls.pass_point()
            for item in scan():
                check_not_swallowed()
                yield item
            check_not_swallowed()

        self.send(stage)
        return Passes(watched, new_reader(calls, capture_line)), calls

    def _inspect_remains(self, stage: Stage, threads: int) -> None:
        if "threads" not in self._broken and not _soon(lambda: threading.active_count() <= threads):
            self.report("threads", f"{stage.when}, it left a thread running")
        if "processes" not in self._broken and not _soon(_has_no_children):
            self.report("processes", f"{stage.when}, it left a process running")
        tree.end_own_children(_TIMEOUT)
        if printed := self._output.sample():
            self.report("silence", f"{stage.when}, it printed {printed!r}")


def _has_no_children() -> bool:
    return not any(tree.is_running(tree.identity_of(p)) for p in tree.descendants_of(os.getpid()))


def _soon(condition: Callable[[], bool]) -> bool:
    """Turns are counted, not seconds, so time in which nothing could run is not held against it."""
    for _ in range(round(_TIMEOUT / _TURN)):
        if condition():
            return True
        time.sleep(_TURN)
    return False


def _exit_with_the_suite(lifeline: int) -> NoReturn:
    os.read(lifeline, 1)
    tree.kill_descendants(os.getpid())
    os._exit(0)
