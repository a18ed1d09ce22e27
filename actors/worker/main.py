"""JOINED

One job, inside a worker: run it in passes, stream what it finds, and sum it up.

A worker's entry point. Everything that can block happens here, where it can be killed.

One thread listens to the host, so that a request to stop, or the host's death, is noticed
whatever the job is doing. The main thread watches over one job at a time, which a third runs.
No Trio.
"""

import gc
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NoReturn

from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.jobs import (
    Batch,
    Become,
    DeadPath,
    Errand,
    Finished,
    FromWorker,
    Save,
    Saved,
    Scan,
    Start,
    Stop,
    ToWorker,
    WaitOnPath,
    WrapUp,
    function_named,
)
from pyroost.actors.worker import errands, plugins
from pyroost.actors.worker import setup as prepare
from pyroost.actors.worker.plugins import StrayOutput
from pyroost.actors.worker.setup import dead_path_file, remove_outdated_files
from pyroost.locators.disk import syscalls
from pyroost.locators.disk.calls import Calls, Cancelled, StandingThread
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import Fingerprint, Signatures
from pyroost.locators.disk.globs import literal_base
from pyroost.locators.disk.mounts import mount_of, mounts_checksum
from pyroost.locators.disk.passes import Passes, StartWork
from pyroost.locators.disk.reader import Reader
from pyroost.locators.disk.syscalls import replace_file
from pyroost.locators.model.notices import BadInput, Notice
from pyroost.locators.model.record import Environment, is_within, merge
from pyroost.locators.search import resolve
from pyroost.locators.search.registry import manager_names, new_reader
from pyroost.locators.search.scans import Sighting, scan
from pyroost.supervision import wire
from pyroost.supervision.errors import Explained, describe
from pyroost.supervision.processes import fork_server
from pyroost.supervision.processes.capture import capture_line
from pyroost.supervision.processes.tree import (
    adopt_orphans,
    end_own_children,
    identity_of,
    kill_descendants,
)
from pyroost.supervision.wire import Deframer, frame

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
        return same_trust and (self.complete or start.polling)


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
        reader: Reader | None = None,
    ) -> None:
        dead = frozenset(each.path for each in start.dead if mount_of(each.path)[1] == each.mount)
        self.start = start
        self.reader = reader or new_reader(Calls(dead), _run_program)
        self.reader.programs.time_allowed = start.time_allowed
        self.passes: Passes[Any] = Passes(
            self._work, self.reader, self._stream, follow_renames=True
        )
        self.memory: Memory | None = None
        self._earlier = memory if memory and memory.could_answer(start) else None
        self._dead = dead
        self._mounts = mounts_checksum()  # before the scan, so that no change falls between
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
        holder = identity_of(os.getpid()) if stalled else None
        return Finished(
            **summary,
            reusable=reusable,
            undecided=self._undecided(stalled),
            stalled=tuple(DeadPath(p, mount_of(p)[1], holder) for p in stalled if holder),
            notices=tuple(self.reader.notes.notices),
            real_workspaces=self._real_workspaces,
            unsettled=self.reader.notes.unsettled,
            wants_saving=bool(self.reader.notes.pending_writes or stalled),
            name=self._name,
            consulted=self._fingerprint_to_send(),
            repeatable=bool(self.memory and self.memory.complete),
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
        if earlier and not self._dead and earlier.fingerprint.still_holds(self.reader.calls):
            self._unchanged, self.memory = True, earlier
            return ()
        if isinstance(task, Errand):
            function, arguments = task.load()
            return [function(context, *arguments)]
        plugin = self.start.plugin
        return self._plugin_sightings(plugin) if plugin else self._sightings(task)

    def _sightings(self, task: Scan) -> Iterator[Sighting]:
        context = self.start.context
        for workspace in filter(None, task.workspaces):
            self._real_workspaces[workspace] = context.disk.real(literal_base(workspace, context))
        return scan(task.manager, task.workspaces, context)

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


def _run_program(*arguments: Any, **options: Any) -> bytes:
    return capture_line(*arguments, **options)


def _is_in_doubt(record: Environment) -> bool:
    return record.problem is not None and record.problem.code == "unresponsive"


# Imported once here, so that every forked worker has them.
_PRELOADED = (prepare, resolve)


def serve_forks() -> None:
    if sys.platform == "win32":
        raise NotImplementedError("Windows has no fork")
    _rehearse(manager_names(sys.platform))
    Errand.of(errands.read_setup).load()
    fork_server.serve(work_as_fork)


def work_as_fork(descriptor: int, spare: bool) -> None:
    if spare:  # it has time to copy the pages that a scan writes to
        _rehearse(["venv"])
    _WorkerProcess(descriptor, descriptor).run()


def _rehearse(managers: list[str]) -> None:
    """Scan a machine that has nothing, so that what is set up on first use is shared by all."""
    nowhere = os.path.join(os.devnull, "nowhere")
    context = Context(home=nowhere, root=nowhere)
    for manager in managers:
        start = wire.decode(wire.encode(Start(Scan(manager), context)), ToWorker)
        wire.encode(Job(start, None, lambda batch: None).run())


def serve_pipes() -> None:
    """Where there is no fork: one worker, on standard input and output."""
    os.write(2, b"\nready\n")  # the launcher waits for this
    incoming, outgoing = os.dup(0), os.dup(1)
    with open(os.devnull, "r+b") as nothing:
        for descriptor in (0, 1, 2):
            os.dup2(nothing.fileno(), descriptor)
    if sys.platform == "win32":
        import msvcrt

        for descriptor in (incoming, outgoing):
            msvcrt.setmode(descriptor, os.O_BINARY)
    adopt_orphans()
    _WorkerProcess(incoming, outgoing).run()


class _WorkerProcess:
    """Carries out the host's orders one at a time, and exits when the host has gone.

    A job's cache files are written only on ``Save``, which the host sends after its commit.
    """

    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming = incoming
        self._outgoing = os.fdopen(outgoing, "wb", closefd=False)
        self._orders: SimpleQueue[Job | Save | WaitOnPath | Become] = SimpleQueue()
        self._passes: Passes[Any] | None = None
        self._memories: dict[int, Memory] = {}
        self._unsaved: dict[str, bytes | None] = {}
        self._cache_dir: str | None = None
        self._scanner = StandingThread()
        self._stray_output: StrayOutput | None = None

    def run(self) -> NoReturn:
        threading.Thread(target=self._listen, daemon=True).start()
        while True:
            match self._orders.get():
                case Job() as job:
                    self._do(job)
                    del job
                case Save():
                    self._save()
                case WaitOnPath(path):
                    _wait_on_path(path)
                case Become(function, argument):
                    try:
                        function_named(function)(self._incoming, self._outgoing.fileno(), argument)
                    finally:
                        _exit_with_descendants()

    def _listen(self) -> None:
        deframer = Deframer()
        with suppress(Exception):  # however the host's end fails, the host has gone
            while data := os.read(self._incoming, 1 << 16):
                deframer.feed(data)
                while (body := deframer.next_message()) is not None:
                    order = wire.decode(body, ToWorker)
                    self._obey(order)
                    if isinstance(order, Become):
                        return
        _exit_with_descendants()

    def _obey(self, order: ToWorker) -> None:
        passes = self._passes
        match order:
            case Start():
                self._memories = {k: v for k, v in self._memories.items() if k in order.remembered}
                job = Job(order, self._memories.pop(order.key, None), self._send)
                self._passes = job.passes
                self._orders.put(job)
            case WrapUp() if passes:
                passes.wrap_up()
            case Stop() if passes:
                passes.cancel()
            case Save() | WaitOnPath() | Become():
                self._orders.put(order)

    def _do(self, job: Job) -> None:
        if job.start.plugin:
            self._stray_output = self._stray_output or StrayOutput()
            finished = job.run()
        else:
            gc.disable()  # a scan makes many objects and next to no cycles
            finished = job.run(self._scanner.start)
        if self._stray_output and (printed := self._stray_output.sample()):
            name = finished.name or job.start.plugin
            message = f"the manager {name} printed {printed!r}, so its worker was ended"
            notice = Notice("plug-in-printed", message)
            finished = replace(finished, reusable=False, notices=(*finished.notices, notice))
        if job.memory:
            self._memories[job.start.key] = job.memory
        cache_dir = job.start.context.cache_dir
        self._cache_dir, self._unsaved = cache_dir, job.reader.notes.pending_writes
        if cache_dir and finished.stalled:
            self._unsaved = self._unsaved | dead_path_file(cache_dir, finished.stalled)
        if cache_dir is None or any(is_within(cache_dir, place) for place in finished.undecided):
            finished = replace(finished, wants_saving=False)
        self._passes = None
        self._send(finished)
        job.release()
        gc.enable()

    def _save(self) -> None:
        for path, contents in self._unsaved.items():
            with suppress(OSError):  # a cache that cannot be written only costs time
                if contents is None:
                    os.unlink(path)
                else:
                    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
                    replace_file(path, contents)
        if self._cache_dir:
            remove_outdated_files(self._cache_dir)
        self._send(Saved())

    def _send(self, message: FromWorker) -> None:
        self._outgoing.write(frame(wire.encode(message)))
        self._outgoing.flush()


def _exit_with_descendants() -> NoReturn:
    kill_descendants(os.getpid())
    os._exit(0)


def _wait_on_path(path: str) -> NoReturn:
    # A mount may answer one sort of call from its cache, and hang on another.
    for operation in (syscalls.list_folder, syscalls.read_head):
        with suppress(OSError):
            operation(path)
    os._exit(0)
