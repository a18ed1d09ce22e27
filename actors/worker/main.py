"""A worker's entry point. Everything that can block happens here, where it can be killed.

One thread listens to the host, so that a request to stop, or the host's death, is noticed
whatever the job is doing. The main thread watches over one job at a time, which a third runs.
No Trio.
"""

import gc
import os
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NoReturn

from msgspec.structs import replace

from pyroost.actors.jobs import (
    Become,
    Errand,
    FromWorker,
    Save,
    Saved,
    Start,
    Stop,
    ToWorker,
    WaitOnPath,
    WrapUp,
    function_named,
)
from pyroost.actors.worker import errands
from pyroost.actors.worker.job import Job, Memory
from pyroost.actors.worker.plugins import StrayOutput
from pyroost.actors.worker.setup import dead_path_file, remove_outdated_files
from pyroost.locators.disk import syscalls
from pyroost.locators.disk.calls import StandingThread
from pyroost.locators.disk.passes import Passes
from pyroost.locators.disk.pieces import Pieces
from pyroost.locators.disk.syscalls import replace_file
from pyroost.locators.model.notices import Notice
from pyroost.locators.model.record import is_within
from pyroost.supervision import wire
from pyroost.supervision.processes import fork_server
from pyroost.supervision.processes.tree import (
    adopt_orphans,
    kill_descendants,
)
from pyroost.supervision.wire import Deframer, frame


def serve_forks() -> None:
    """Be the fork server, and make a worker of each fork."""
    if sys.platform == "win32":
        raise NotImplementedError("Windows has no fork")
    Errand.of(errands.read_setup).load()  # once, here, and not in every worker
    fork_server.serve(lambda descriptor: _WorkerProcess(descriptor, descriptor).run())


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
        self._pieces = Pieces()
        self._unsaved: dict[str, tuple[bytes | None, int]] = {}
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
                job = Job(order, self._memories.pop(order.key, None), self._send, self._pieces)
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
            job.reader.notes.write_after_commit(*dead_path_file(cache_dir, finished.stalled))
        if cache_dir is None or any(is_within(cache_dir, place) for place in finished.undecided):
            finished = replace(finished, wants_saving=False)
        self._passes = None
        self._send(finished)
        job.release()
        gc.enable()

    def _save(self) -> None:
        for path, (contents, mode) in self._unsaved.items():
            with suppress(OSError):  # a cache that cannot be written only costs time
                if contents is None:
                    os.unlink(path)
                else:
                    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
                    replace_file(path, contents, mode=mode)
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
