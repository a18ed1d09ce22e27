"""The real aggregator, actor and finder backend on a virtual clock, with no process and no disk.

A simulated finder follows a script: for each stage, what it does the first time, the second,
and so on. The last entry repeats. A number answers after that many seconds.
"""

import json
import math
from collections import Counter
from contextlib import asynccontextmanager
from typing import NamedTuple

import trio
import trio.testing

from pyroost.actors.caller import Caller
from pyroost.actors.finder import worker
from pyroost.actors.finder.backend import FinderBackend
from pyroost.actors.finder.worker import Adopted, may_resolve
from pyroost.actors.jobs import ManagerSpec, Outcome, Setup
from pyroost.actors.runtime import Runtime
from pyroost.locators.disk.context import Context
from pyroost.locators.model.record import Environment
from pyroost.supervision import rpc
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.processes.launchers import Process
from pyroost.supervision.processes.tree import Identity
from pyroost.supervision.rpc import Channel, Disconnected
from pyroost.supervision.wire import Deframer
from tests.actors.stage import state

SPEC = ManagerSpec("finder:fake", finder="/fake")
MUTE = math.inf


class After(NamedTuple):
    seconds: float
    action: str
    """``answer``, ``die``, ``garbage`` or ``refuse``"""


DIE, GARBAGE, REFUSE = After(0, "die"), After(0, "garbage"), After(0, "refuse")


def records(complete=1, incomplete=0):
    versions = ["3.12.1"] * complete + [None] * incomplete
    return [{"executable": f"/e{n}/python", "version": v} for n, v in enumerate(versions)]


class _Process(Process):
    def __init__(self, stream):
        super().__init__(Identity(0, 0), stream)
        self.life = trio.CancelScope()

    def kill(self):
        self.life.cancel()
        self.status = -9
        return []


class World(Runtime):
    """A runtime that is its own launcher."""

    def __init__(self, nursery, listing, stops_after, script):
        super().__init__(nursery, self, lasting=False)
        self.listing, self.stops_after, self.script = listing, stops_after, script
        self.events, self.processes, self.at_work = [], [], 0
        self._turns = Counter()
        self.backend = FinderBackend(SPEC, self)
        self.caller = self.open_caller()

    def _make_backend(self, spec):
        return self.backend

    def open_caller(self, **variables):
        setup = Setup(context=Context(home="/", variables=variables), managers=(SPEC,))
        return Caller(self, setup)

    async def look(self, seconds=math.inf, *, caller=None, fresh=True):
        deadline = Deadline.after(seconds, trio.current_time())
        report = await (caller or self.caller).look("all", deadline, fresh=fresh)
        return report.managers[0]

    def versions(self):
        return sorted((each.version for each in state(self.caller)[1]), key=str)

    def times(self, event):
        return [round(time, 3) for time, each in self.events if each == event]

    def counts(self):
        return {(row.stage, row.outcome): row.count for row in self.backend.stages()}

    @property
    def alive(self):
        return sum(not each.reaped for each in self.processes)

    async def run_errand(self, function, *arguments, **options):
        await trio.lowlevel.checkpoint()
        value = function is may_resolve or [self._adopt(each) for each in arguments[1]]
        return Outcome("ok", value=value)

    def _adopt(self, fields):
        path, version = fields["executable"], fields["version"]
        record = Environment(id=path, executable=path, version=version)
        return Adopted(record, to_resolve=None if version else path)

    async def launch(self):
        await trio.lowlevel.checkpoint()
        ours, theirs = trio.testing.memory_stream_pair()
        self.processes.append(process := _Process(ours))
        self.nursery.start_soon(self._be, process, Channel(theirs))
        return process

    def _next(self, stage):
        self.events.append((trio.current_time(), stage))
        steps = self.script.get(stage, [0])
        step = steps[min(self._turns[stage], len(steps) - 1)]
        self._turns[stage] += 1
        return step if isinstance(step, After) else After(step, "answer")

    async def _work(self, seconds):
        self.at_work += 1
        try:
            await trio.sleep(seconds)
        finally:
            self.at_work -= 1

    async def _be(self, process, channel):
        sending = trio.StrictFIFOLock()

        async def tell(tag, data=b""):
            async with sending:
                await channel.send(tag + data)

        try:
            with process.life:
                [_, mode, *words], _, _ = json.loads(await channel.receive())["argument"]
                if mode == "server" and self._next("spawn").action == "refuse":
                    return await tell(worker.NOT_STARTED, b'"no such file"')
                await tell(worker.STARTED)
                await (self._serve(channel, tell) if mode == "server" else self._do(words, tell))
        except* (Disconnected, trio.BrokenResourceError):
            pass

    async def _do(self, words, tell):
        finding = words[0] == "--json"
        seconds, action = self._next("find" if finding else "resolve_command")
        await self._work(seconds)
        answer = {"environments": self.listing} if finding else _resolved(words[0])
        await tell(worker.OUTPUT, json.dumps(answer).encode() if action == "answer" else b"?")
        await tell(worker.ENDED, b'[0, ""]')

    async def _serve(self, channel, tell):
        deframer, scopes = Deframer(), {}
        async with trio.open_nursery() as nursery:
            async for data in channel.stream:
                deframer.feed(data)
                while (body := deframer.next_message()) is not None:
                    message = rpc.parse(body)
                    if message.method == rpc.CANCEL_METHOD:
                        self.events.append((trio.current_time(), "cancel"))
                        scopes[message.params["id"]].deadline = (
                            trio.current_time() + self.stops_after
                        )
                    else:
                        scopes[message.id] = trio.CancelScope()
                        nursery.start_soon(self._answer, message, scopes[message.id], tell)

    async def _answer(self, request, scope, tell):
        seconds, action = self._next(request.method)
        for record in self.listing if request.method == "refresh" else ():
            await tell(worker.OUTPUT, rpc.pack(rpc.Notification("environment", record)))
        with scope:
            await self._work(seconds)
        if action == "refuse" or scope.cancelled_caught:
            error = rpc.RpcError(-4, "timed out")  # a message that must mislead nobody
            await tell(worker.OUTPUT, rpc.pack(rpc.Response(request.id, error=error)))
        elif action == "die":
            await tell(worker.ENDED, b'[1, ""]')
        elif action == "garbage":
            await tell(worker.OUTPUT, b"?\r\n\r\n")
        else:
            path = request.params.get("executable")
            await tell(worker.OUTPUT, rpc.pack(rpc.Response(request.id, _resolved(path))))


def _resolved(path):
    return path and {"executable": path, "version": "3.13.0"}


@asynccontextmanager
async def simulate(listing=None, *, stops_after=MUTE, **script):
    async with trio.open_nursery() as nursery:
        yield World(nursery, listing or records(), stops_after, script)
        nursery.cancel_scope.cancel()
