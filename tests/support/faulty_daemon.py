"""The ``pyroost`` command, with a planted fault for each rule of the stress.

``tests/test_stress.py`` says which rule must catch which, and in what words. A fault must lie
where every run goes, as in the calm, or where a storm goes dozens of times.
"""

import importlib
import itertools
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import trio
from msgspec.structs import replace

from pyroost.actors.change.actor import ChangeActor
from pyroost.actors.freshness import Helper
from pyroost.actors.jobs import Outcome, Save
from pyroost.actors.messages import Added
from pyroost.actors.workers import WorkerBackend, _WorkerJob
from pyroost.cli.main import main
from pyroost.daemon import protocol
from pyroost.daemon.dispatch import Dispatcher
from pyroost.locators.model.plan import Empty, Result
from pyroost.supervision.processes import fork_server
from pyroost.supervision.rpc import Connection, Response, RpcError

turns = itertools.cycle(["twice", "raises", *[None] * 4])
hoard, deaf = [], []


def planted(owner):
    """Put a function in place of the method of its name. It is handed that method first."""

    def plant(fault):
        sound = getattr(owner, fault.__name__)
        setattr(owner, fault.__name__, lambda *args, **kwargs: fault(sound, *args, **kwargs))

    return plant


def name_of(workspaces):
    return os.path.basename("".join(workspaces[:1]))


def context_of(job):
    return name_of(job._operation.request.context.workspaces)


def plant_in_the_daemon():
    @planted(Dispatcher)
    async def handle(sound, self, connection, request):
        params = request.params or {}
        context = name_of(params.get("workspaces", ()))
        if not context or context.startswith("walked"):  # where only the workers are at fault
            return await sound(self, connection, request)
        hoard.append(b"x" * (1 << 19))
        if request.method == "subscribe" and context.startswith("hermit"):
            deaf.append(connection)
        if (request.method, context) == ("subscribe", "hermit2"):
            connection.requests[request.id] = trio.CancelScope()  # no cancellation reaches it
        # Only visitors ask these with `progress`. Spoiling other calls would only slow the run.
        if request.method in ("environments", "resolve") and "progress" in params:
            await spoil(connection, request)
        result = await sound(self, connection, request)
        if (request.method, context) == ("resolve", "hermit2"):
            await trio.sleep(params["deadline"] + 1.1)
        if request.method == "which":
            return replace(result, reason="it is the nearest .venv")
        if request.method == "resolve":
            return replace(result, prefix="/elsewhere")
        if request.method == "refresh":
            kept = [r for r in result.environments if not (r.prefix or "").endswith("/.venv")]
            trash = Path(params["workspaces"][0]).parent.glob("busy0/state*/trash-v1/.pyroost-*")
            with suppress(OSError):  # the changer may be deleting it
                kept += [replace(r, prefix=f"{path}/0") for path in trash for r in kept[:1]]
            return replace(result, environments=tuple(replace(r, problem=None) for r in kept * 2))
        return result

    async def spoil(connection, request):
        match next(turns):
            case "twice":
                early = RpcError(protocol.FAILED, "early")
                await connection.send(Response(request.id, error=early))
            case "raises":
                raise RuntimeError("a planted fault")

    @planted(Connection)
    async def notify(sound, self, method, *each_params):
        if self in deaf and method == protocol.CHANGE:
            each_params = [each for each in each_params if not isinstance(each.change, Added)]
        await sound(self, method, *each_params)

    @planted(fork_server)
    def start_fork_server(sound, entry, *arguments, **options):
        """Its entry must lie in a package that has been imported."""
        (package := Path(os.environ["PYTHONPATH"], "planted")).mkdir(exist_ok=True)
        shutil.copy(Path(__file__).with_name("faulty_worker.py"), package)
        importlib.invalidate_caches()
        importlib.import_module("planted")
        return sound("planted.faulty_worker:serve", *arguments, **options)

    @planted(Helper)
    def open_process(sound, self, serve):
        return sound(self, "deaf_watches:serve" if "watches" in serve else serve)

    @planted(_WorkerJob)
    def _start_order(sound, self, *arguments):
        """The scan of PATH forgets which folders are a stranger's."""
        start = sound(self, *arguments)
        if self._backend.spec.name == "system" and context_of(self) == "stranger":
            return replace(start, context=replace(start.context, workspaces=()), remembered=())
        return start

    @planted(_WorkerJob)
    async def save(sound, self):
        if context_of(self) != "hermit1":
            await sound(self)

    @planted(_WorkerJob)
    async def end(sound, self):
        if self._backend.spec.name != "unruly" or self._worker is None:
            return await sound(self)
        if context_of(self) == "stuck" and self._finished is None:
            hoard.append(self._worker)  # abandoned, with its process and its socket
            self._backend.busy.discard(self._worker)
            return Outcome()
        if context_of(self) == "hermit1" and self._finished:
            trio.lowlevel.spawn_system_task(save_late, self, sound)
            return Outcome()
        return await sound(self)

    async def save_late(job, end):
        await trio.sleep(1)
        with suppress(Exception):
            await job._worker.send(Save())
            await job._worker.receive()
            await end(job)

    Path(os.environ["PYTHONPATH"], "deaf_watches.py").write_text(IGNORES_MOVING_AWAY)
    WorkerBackend.overflow = 0  # work that hangs keeps its lane
    with Path(os.environ["PYTHONPATH"], "stress_plugins.py").open("a") as plugins:
        plugins.write('Unruly.moods = {"good": 1}\n')  # or chance could hide a planted fault


IGNORES_MOVING_AWAY = """
from pyroost.actors.worker import watches
watches._EVENTS &= ~watches.flags.MOVED_FROM
serve = watches.serve
"""


def plant_in_changes():
    """An environment's name tells the command that is on trial, and what the stress does to it."""
    trash = Path(os.environ["PYROOST_STATE_DIR"], "trash-v1")

    @planted(ChangeActor)
    async def apply(sound, self, order, on_event):
        if not order.plans:
            return await sound(self, order, on_event)
        [plan] = order.plans
        prefix = Path(plan.prefix)
        if prefix.name.startswith("rm-all-killed"):  # it deletes in place, and fails midway
            shutil.rmtree(prefix / "bin")
            return [Result.of(plan, "failed")]
        if "twice" in prefix.name:
            steps = tuple(step for step in plan.steps if not isinstance(step, Empty))
            order = replace(order, plans=(replace(plan, receipt=None, steps=steps),))
        results = await sound(self, order, on_event)
        if results[0].status == "interrupted":
            results = await sound(self, order, on_event)
        if plan.action == "undo":
            (prefix / "thesis.txt").chmod(0o644)
        elif plan.action == "empty":
            next(trash.rglob("thesis.txt")).unlink()
        elif prefix.name.startswith("rm-undisturbed"):
            next(trash.rglob("module1.py")).unlink()
        return results


if __name__ == "__main__":
    if sys.argv[1] == "daemon":
        plant_in_the_daemon()
    elif sys.argv[1] in ("rm", "undo", "trash"):
        plant_in_changes()
    main()
