"""The scout: the fork server does a command's jobs while the command is still importing Trio.

No actor is there yet to keep its deadline. So it does only what cannot hang, and leaves no trace:

- It reads the kernel's own disks and no other mount, runs no program and no plug-in, and writes
  nothing. A job that would is given up, as is one that takes long.
- It only offers what it found. Each manager's actor commits that, or has the job done anew.
"""

import contextvars
import gc
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO, TypeVar

import msgspec
from msgspec.structs import replace

from pyroost.actors.jobs import (
    NO_CONTEXT,
    Batch,
    Errand,
    Finished,
    Forecast,
    Foreseen,
    Scan,
    Setup,
    Start,
    function_named,
)
from pyroost.actors.worker.main import Job
from pyroost.locators.disk.calls import CallKey, Calls, Cancelled
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.mounts import remote_mounts
from pyroost.locators.disk.reader import Reader
from pyroost.locators.model.record import MACHINE, WORKSPACE, Environment, merge
from pyroost.locators.search.registry import new_reader
from pyroost.supervision import wire
from pyroost.supervision.processes.fork_server import END_PRELUDE
from pyroost.supervision.wire import frame

assert sys.platform == "linux" or not TYPE_CHECKING

T = TypeVar("T")

PATIENCE = 3
"""A scan may take this many times the processor time in which the scout started, which measures
the machine. A longer one is left to a worker, so that the rest need not wait for it."""


def serve(host: int) -> None:
    """The forecast is all that ``host`` sends."""
    gc.disable()  # a scan makes many objects and next to no cycles
    with (
        suppress(OSError, msgspec.DecodeError, _Stopped),
        open(host, "rb", closefd=False) as incoming,
        open(host, "wb", closefd=False) as outgoing,
    ):
        scout = _Scout(outgoing)
        signal.signal(signal.SIGPROF, lambda *_: scout.give_up_job())
        signal.signal(END_PRELUDE, lambda *_: scout.stop())
        scout.follow(wire.decode(incoming.read(), Forecast))
    for number in (signal.SIGPROF, END_PRELUDE):
        signal.signal(number, signal.SIG_DFL)
    gc.freeze()
    gc.enable()


class _Stopped(Exception):
    pass


class _Scout:
    """Its jobs follow each other closely and have most paths in common, so they share a reader."""

    def __init__(self, host: BinaryIO) -> None:
        self._host = host
        self._avoided = frozenset(remote_mounts())
        self._reader = self._new_reader()
        self._sightings: dict[str, list[Environment]] = {}
        self._is_stopped = False
        self._scan_timeout = PATIENCE * time.process_time()

    def give_up_job(self) -> None:
        self._reader.calls.cancelled = True

    def stop(self) -> None:
        self._is_stopped = True
        self.give_up_job()

    def follow(self, forecast: Forecast) -> None:
        finished = self._do(forecast.setup, NO_CONTEXT)
        if finished is None:
            return
        setup: Setup = finished.value
        for errand in forecast.errands:
            self._do(errand, setup.context)
        searching = replace(setup.context, workspaces=setup.context.searched)
        endings = [self._do(scan, searching) for scan in _scans(setup) if forecast.scans]
        if forecast.follow_up and all(endings):
            records = map(merge, self._sightings.values())
            self._do(function_named(forecast.follow_up)(records), setup.context)

    def _do(self, task: Scan | Errand, context: Context) -> Finished | None:
        """Tell the host how the job ended, and return that unless it was given up."""
        if self._is_stopped:
            raise _Stopped
        batches: list[Batch] = []
        reader, key = self._reader, Foreseen.key_of(task, context)
        signal.setitimer(signal.ITIMER_PROF, self._scan_timeout if isinstance(task, Scan) else 0)
        finished = Job(Start(task, context), None, batches.append, reader).run(_run_here)
        signal.setitimer(signal.ITIMER_PROF, 0)
        if not finished.reusable:  # a later pass has a thread of its own, and that has not ended
            raise SystemExit
        is_whole = finished.how == "done" and not (finished.undecided or finished.wants_saving)
        is_whole = is_whole and not (reader.calls.skipped_places or reader.calls.cancelled)
        # What a reader has to say belongs to one job, and it says each thing only once.
        has_spoken = reader.notices or reader.has_gaps or reader.unsettled
        if has_spoken or not (is_whole and reader.fingerprint.reliable):
            self._reader = self._new_reader()
        if is_whole:
            news = Foreseen(key, tuple(batches), finished)
        else:
            news = Foreseen(key, is_too_many=finished.how == "too-many")
        self._host.write(frame(wire.encode(news)))
        self._host.flush()
        for record in (r for each in news.batches for rs in each.sightings.values() for r in rs):
            self._sightings.setdefault(record.id, []).append(record)
        return news.finished

    def _new_reader(self) -> Reader:
        return new_reader(_NothingAside(self._avoided), _never_run)


def _scans(setup: Setup) -> Iterator[Scan]:
    """The walk is first, since it is the likeliest to be given up."""
    if setup.context.searched:
        yield Scan(WORKSPACE, setup.context.searched)
    for spec in setup.managers:
        if spec.built_in and spec.has_places and spec.name != WORKSPACE:
            yield Scan(spec.name, (MACHINE,))


def _run_here(work: Callable[[], None]) -> None:
    """A process that is going to fork has no thread to spare."""
    contextvars.Context().run(work)


class _NothingAside(Calls):
    """Gives the job up as soon as it would start a program."""

    def in_background(self, key: CallKey, work: Callable[[], T]) -> T | None:
        self.cancelled = True
        raise Cancelled


def _never_run(*_: object, **__: object) -> bytes:
    """A reader with no runner at all would do without programs, and so give another answer."""
    raise NotImplementedError
