"""Start each worker as a new interpreter, on pipes, for systems that cannot fork.

A worker writes the line ``ready`` to standard error once it has started up; what comes
before that is why it could not. It exits when its standard input closes. On Windows its tree
is held by a job object. Elsewhere there is no subreaper above it, so if it crashes, those of
its children that have left its process group escape.
"""

import os
import subprocess
import sys
from contextlib import suppress

import trio

from pyroost.supervision.policy.deadline import KILL_TIMEOUT
from pyroost.supervision.processes.interpreter import helper_command, neutral_folder
from pyroost.supervision.processes.job_object import CREATE_SUSPENDED, JobObject
from pyroost.supervision.processes.process import (
    LaunchError,
    Prelude,
    Process,
    describe_exit,
    wait_until,
)
from pyroost.supervision.processes.tree import Identity, identity_of, is_running, kill_group

_KEPT_OUTPUT = 4096
_ORPHAN_TIMEOUT = 0.2


class _Spawned(Process):
    def __init__(self, child: trio.Process, job: JobObject | None) -> None:
        assert child.stdio is not None
        super().__init__(identity_of(child.pid), child.stdio)
        self._child = child
        self._job = job
        self._output = b""
        self._settled = trio.Event()
        """It is ready, or it has ended."""

    def kill(self) -> list[Identity]:
        if self._job is None:
            return [] if self.reaped else super().kill()
        victims = list(map(identity_of, self._job.members()))
        self._job.terminate()
        return victims

    async def wait_ready(self) -> None:
        """Raises ``LaunchError`` if it ends first."""
        await self._settled.wait()
        if not self._said_ready:
            last_line = self._output.strip().rpartition(b"\n")[2].decode(errors="replace")
            reason = last_line[:300] or f"it {describe_exit(self.status)}"
            raise LaunchError(f"the workers' interpreter ended: {reason}")

    async def watch(self) -> None:
        """Reap it and end its orphans. Only then does it count as reaped."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._listen)
            status = await self._child.wait()
            orphans = self._kill_orphans()
            await wait_until(lambda: not any(map(is_running, orphans)), _ORPHAN_TIMEOUT)
            # Its last words may still be in the pipe, which an orphan may be holding open.
            nursery.cancel_scope.relative_deadline = _ORPHAN_TIMEOUT
        if self._job is not None:
            self._job.close()
        self.status = status
        self._settled.set()

    @property
    def _said_ready(self) -> bool:
        return b"ready" in self._output.splitlines()

    async def _listen(self) -> None:
        assert self._child.stderr is not None
        async with self._child.stderr as stream:
            async for data in stream:
                self._output = self._output[-_KEPT_OUTPUT:] + data
                if self._said_ready:
                    self._settled.set()
                    return

    def _kill_orphans(self) -> list[Identity]:
        kill_group(self.identity)
        return [] if self._job is None else self.kill()


class SpawnLauncher:
    prelude: Prelude | None = None

    def __init__(self, nursery: trio.Nursery, entry: str, python: str | None) -> None:
        self._nursery = nursery
        self._entry = entry
        self._python = python
        self._workers: list[_Spawned] = []
        self._spares: list[_Spawned] = []

    async def launch(self) -> Process:
        await trio.lowlevel.checkpoint()
        while self._spares:
            if not (spare := self._spares.pop()).reaped:
                return spare
        return await self._start()

    async def wait_ready(self) -> None:
        """Start the first worker. If that fails, the first ``launch`` will say why."""
        with suppress(LaunchError):
            self._spares.append(await self._start())

    async def aclose(self) -> None:
        workers, self._workers, self._spares = self._workers, [], []
        victims = [victim for worker in workers for victim in worker.kill()]
        for worker in workers:
            await trio.aclose_forcefully(worker.channel.stream)
        await wait_until(
            lambda: all(each.reaped for each in workers) and not any(map(is_running, victims)),
            KILL_TIMEOUT,
        )

    async def _start(self) -> _Spawned:
        try:
            worker = await _spawn(helper_command(self._entry, self._python))
        except OSError as error:
            raise LaunchError(f"cannot start the workers' interpreter: {error}") from None
        self._workers = [*(each for each in self._workers if not each.reaped), worker]
        self._nursery.start_soon(worker.watch)
        try:
            await worker.wait_ready()
        except BaseException:
            worker.kill()
            await trio.aclose_forcefully(worker.channel.stream)
            raise
        return worker


async def _spawn(command: list[str]) -> _Spawned:
    """With none of the caller's pipes, terminal or directory."""
    pipe, root = subprocess.PIPE, neutral_folder()
    if sys.platform != "win32":
        child = await trio.lowlevel.open_process(
            command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=root, start_new_session=True
        )
        return _Spawned(child, None)
    else:
        flags = subprocess.CREATE_NO_WINDOW | CREATE_SUSPENDED
        variables = dict(os.environ)
        if command[0] == sys.executable and sys.prefix != sys.base_prefix:
            # A venv's python.exe only launches its base. Do that ourselves, as multiprocessing
            # does, or we would start two processes and watch the memory of the wrong one.
            variables["__PYVENV_LAUNCHER__"] = sys.executable
            command = [getattr(sys, "_base_executable", sys.executable), *command[1:]]
        child = await trio.lowlevel.open_process(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=root,
            env=variables,
            creationflags=flags,
        )
        try:
            return _Spawned(child, JobObject(child.pid))
        except OSError:
            child.kill()
            raise
