"""One job, inside a worker: run it in passes, stream what it finds, and sum it up. No Trio."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.jobs import (
    Batch,
    DeadPath,
    Errand,
    Finished,
    Scan,
    Start,
)
from pyroost.actors.worker import plugins
from pyroost.locators.disk.calls import Calls, Cancelled
from pyroost.locators.disk.fingerprint import Fingerprint, Signatures
from pyroost.locators.disk.globs import literal_base
from pyroost.locators.disk.mounts import mount_of, mounts_checksum
from pyroost.locators.disk.passes import Passes, StartWork
from pyroost.locators.disk.pieces import Pieces, kept_pieces
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import Environment, merge
from pyroost.locators.search.registry import new_reader
from pyroost.locators.search.scans import Sighting, scan
from pyroost.supervision.errors import Explained, describe
from pyroost.supervision.processes.capture import capture_line
from pyroost.supervision.processes.tree import (
    end_own_children,
    identity_of,
)

if TYPE_CHECKING:
    from pyroost.actors.worker.proofs import Proofs

BATCH_SIZE = 2000
INCOMPLETE_LIFETIME = 20.0
"""How long polls may repeat an answer that could be otherwise, though no file has changed."""
_CHILD_TIMEOUT = 0.1


class Memory(Struct, frozen=True):
    """What lets a worker say that a job's last answer still holds."""

    fingerprint: Fingerprint
    complete: bool
    sent: bool = False
    """The host has the fingerprint too, in order to watch or check it."""

    def could_answer(self, start: Start) -> bool:
        same_trust = self.fingerprint.workspaces in (None, start.context.workspaces)
        is_errand = isinstance(start.task, Errand)  # whose key holds its whole context
        return (same_trust or is_errand) and (self.complete or start.polling)


class Job:
    """One scan or errand in a worker, from the order to the summary for the host.

    ``run`` never raises: a failure is one of the ways to finish. Records are sent as they are
    found, and the summary withdraws those that the last pass did not find. If the fingerprint
    of the last answer still holds, nothing is scanned. It writes no file.
    """

    def __init__(
        self,
        start: Start,
        memory: Memory | None,
        send: Callable[[Batch], None],
        pieces: Pieces | None = None,
    ) -> None:
        dead = frozenset(each.path for each in start.dead if mount_of(each.path)[1] == each.mount)
        self.start = start
        self.reader = new_reader(Calls(dead), capture_line)
        self.reader.programs.time_allowed = start.time_allowed
        self.passes: Passes[Any] = Passes(
            self._work, self.reader, self._stream, follow_renames=True
        )
        self.memory: Memory | None = None
        self._earlier = memory if memory and memory.could_answer(start) else None
        self._dead = dead
        self._mounts = mounts_checksum()  # before the scan, so that no change falls between
        self._pieces = pieces if start.in_pieces else None
        if self._pieces:
            self._pieces.note_mounts(self._mounts)
        self._send = send
        self._sent: dict[tuple[str, str], Environment] = {}
        self._unchanged = False
        self._name: str | None = None
        self._real_workspaces: dict[str, str] = {}

    def run(self, start: StartWork | None = None) -> Finished:
        threads_before = threading.active_count()
        summary: dict[str, Any]
        try:
            summary = self._conclude(self.passes.run(start))
        except Cancelled:
            summary = {"how": "stopped"}
        except BadInput as error:
            summary = {
                "how": "failed",
                "error": describe(Explained(error)),
                "error_code": error.code,
            }
        except BaseException as error:  # a plug-in may even call sys.exit
            summary = {"how": "failed", "error": describe(error), "error_code": "internal-error"}
        stalled = self.passes.stalled_places
        reusable = self.passes.ended and end_own_children(_CHILD_TIMEOUT)
        if self.start.plugin:
            reusable = reusable and threading.active_count() <= threads_before
        is_scan = isinstance(self.start.task, Scan)
        holder = identity_of(os.getpid()) if stalled else None
        return Finished(
            **summary,
            reusable=reusable,
            undecided=self._undecided(stalled),
            stalled=tuple(DeadPath(p, mount_of(p)[1], holder) for p in stalled if holder),
            notices=tuple(self.reader.notes.notices),
            real_workspaces=self._real_workspaces,
            projects=tuple(self.reader.notes.projects) if is_scan else (),
            unsettled=self.reader.notes.unsettled,
            wants_saving=bool(self.reader.notes.pending_writes or stalled),
            name=self._name,
            consulted=self._fingerprint_to_send(),
            repeatable=bool(self.memory and self.memory.complete),
            for_any_workspaces=bool(self.memory and self.memory.fingerprint.workspaces is None),
        )

    def _fingerprint_to_send(self) -> Signatures | None:
        memory = self.memory
        if memory is None or memory.sent or not memory.fingerprint.reliable:
            return None
        if len(memory.fingerprint.signatures) > self.start.paths_wanted and not self.start.polling:
            return None
        self.memory = replace(memory, sent=True)
        return memory.fingerprint.signatures

    def release(self) -> None:
        """Break the cycle with ``passes``, so that a large scan's memory is freed at once."""
        del self.passes

    def _work(self) -> Iterable[Any]:
        task, context = self.start.task, self.start.context
        earlier, self._earlier = self._earlier, None  # a later pass means that the check stalled
        if self._has_much_to_check(earlier) and (proofs := open_proofs()):
            proofs.catch_up()
            self.reader.sift = partial(proofs.sift_kept, reads=self.reader.reads)
        if earlier and not self._dead and self.reader.finds_unchanged(earlier.fingerprint):
            self._unchanged, self.memory = True, earlier
            return ()
        if isinstance(task, Errand):
            function, arguments = task.load()
            kept_pieces.set(self._pieces)
            return [function(context, *arguments)]
        plugin = self.start.plugin
        return self._plugin_sightings(plugin) if plugin else self._sightings(task)

    def _has_much_to_check(self, earlier: Memory | None) -> bool:
        """A user has few inotify instances, and the checker's serves all that is small."""
        if self._pieces is None:
            return False
        paths = max(self._pieces.size(), len(earlier.fingerprint.signatures) if earlier else 0)
        return paths > self.start.paths_wanted

    def _sightings(self, task: Scan) -> Iterator[Sighting]:
        context = self.start.context
        for workspace in filter(None, task.workspaces):
            self._real_workspaces[workspace] = context.disk.real(literal_base(workspace, context))
        return scan(task.manager, task.workspaces, context, self._pieces)

    def _plugin_sightings(self, target: str) -> Iterator[Sighting]:
        manager = plugins.load(target)
        self._name = manager.name
        return plugins.sightings(manager, self.start.context)

    def _conclude(self, items: list[Any]) -> dict[str, Any]:
        if self._unchanged:
            return {"how": "unchanged"}
        task, reader = self.start.task, self.reader
        reader.programs.give_up()
        repeatable = self.start.plugin is None and (isinstance(task, Scan) or task.cached)
        # What was skipped or cut short is not in the fingerprint, so nothing could vouch for it.
        cut_short = (
            reader.calls.closing and reader.notes.undecided and not reader.fingerprint.provisional
        )
        if repeatable and not (reader.calls.skipped_places or cut_short):
            complete = not (reader.notes.undecided or reader.fingerprint.provisional)
            reader.fingerprint.saw_mounts(self._mounts)
            if not complete:
                reader.fingerprint.expire_after(INCOMPLETE_LIFETIME)
            self.memory = Memory(reader.fingerprint, complete)
        if isinstance(task, Errand):
            return {"how": "done", "value": items[-1]}
        final: dict[tuple[str, str], Environment] = {}
        for workspace, record in items:
            earlier = final.setdefault((workspace, record.id), record)
            if earlier is not record:
                final[workspace, record.id] = merge([earlier, record])
        self._post((key, each) for key, each in final.items() if self._sent.get(key) is not each)
        withdrawn = tuple(self._sent.keys() - final.keys())
        return {"how": "done", "withdrawn": withdrawn}

    def _stream(self, sightings: list[Sighting]) -> None:
        if isinstance(self.start.task, Scan):
            keyed = (((workspace, record.id), record) for workspace, record in sightings)
            self._post((k, r) for k, r in keyed if k not in self._sent and not _is_in_doubt(r))

    def _post(self, records: Iterable[tuple[tuple[str, str], Environment]]) -> None:
        batch: dict[str, list[Environment]] = {}
        for number, (key, record) in enumerate(records, 1):
            self._sent[key] = record
            batch.setdefault(key[0], []).append(record)
            if number % BATCH_SIZE == 0:
                self._send(Batch(batch))
                batch = {}
        if batch:
            self._send(Batch(batch))

    def _undecided(self, stalled: list[str]) -> dict[str, str]:
        silent = {*self.reader.calls.skipped_places, *stalled}
        return {place: f"no answer from {place}" for place in silent} | dict(
            self.reader.notes.undecided
        )


@cache
def open_proofs() -> Proofs | None:
    """This process's, if the system has events and an instance of inotify to spare."""
    if sys.platform == "linux":
        from pyroost.actors.worker.proofs import Proofs

        with suppress(OSError):
            return Proofs()
    return None


def _is_in_doubt(record: Environment) -> bool:
    return record.problem is not None and record.problem.code == "unresponsive"
