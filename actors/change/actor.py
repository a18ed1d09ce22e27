"""The actor that applies plans. Its rules:

- An order is carried out at most once. After a crash, of the actor or of its child, the plans
  that were not committed are answered as ``interrupted``, and are never tried again.
- Each order gets a child process of its own, which does all the writing. Orders for one prefix
  take turns by its lock, as those of other pyroost processes do.
- An order is over only when its child and the child's tools have ended.
- To stop a child is to close its lifeline, so that it undoes the plan in hand.
- A caller's task only posts its request, and may withdraw it. The actor's tasks do the rest.
"""

import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

import trio
from msgspec.structs import replace

from pyroost.actors.change.messages import Event, Order, PlanCommitted, PlanEnded
from pyroost.locators.model.plan import Result
from pyroost.supervision import wire
from pyroost.supervision.errors import describe
from pyroost.supervision.processes.fork_server import helper_command, neutral_folder
from pyroost.supervision.processes.tree import Identity, identity_of, kill_group, kill_tree
from pyroost.supervision.rpc import send_all
from pyroost.supervision.supervisor import Mailbox, RestartPolicy, Supervisor

ENTRY = "pyroost.actors.change.child:main"

UNDO_TIMEOUT = 60.0
"""How long a child has to tidy up once it is told to stop. Then it is killed."""
_REAP_TIMEOUT = 5.0
_MINOR_TIMEOUT = 0.4
"""In place of each of those for a minor order, so that the two fit in the grace."""
_CLOSED = "the roost was closed"


class _Request:
    """An order in the mailbox, with the way back to the task that waits for it."""

    def __init__(self, order: Order) -> None:
        self.order = order
        self.results: list[Result] = []
        self.events: Mailbox[Event | None] = Mailbox()
        """``None`` comes last."""
        self.withdrawn = trio.Event()
        self.taken = False
        """The actor has begun on it, and so will end it."""
        self.committed: set[str] = set()
        self.over = trio.Event()

    def report(self, event: Event) -> None:
        if isinstance(event, PlanEnded):
            self.results.append(event.result)
            self.committed.discard(event.result.prefix)
        elif isinstance(event, PlanCommitted):
            self.committed.add(event.prefix)
        self.events.post(event)

    def end(self, reason: str) -> None:
        for plan in self.order.plans[len(self.results) :]:
            if plan.prefix in self.committed:
                self.report(PlanEnded(Result.of(plan, "done")))
            else:
                self.report(PlanEnded(Result.of(plan, "interrupted", reason, "interrupted")))
        self.events.post(None)
        self.over.set()


class ChangeActor:
    """Applies the plans of every caller of one runtime."""

    name = "change"

    def __init__(self, nursery: trio.Nursery, python: str | None) -> None:
        self._python = python
        self._mailbox: Mailbox[_Request] = Mailbox()
        self.supervisor = Supervisor(RestartPolicy(rest=1.0))
        nursery.start_soon(self._live)

    async def apply(self, order: Order, on_event: Callable[[Event], None] | None) -> list[Result]:
        """One result for each plan. If this is cancelled, the plan in hand is first undone.

        ``on_event`` is called in this task, and goes on hearing events during the undoing.
        """
        await trio.lowlevel.checkpoint()
        request = _Request(order)
        if self._mailbox.closed:
            request.end(_CLOSED)
        self._mailbox.post(request)
        try:
            try:
                await _listen(request, on_event)
            except trio.Cancelled:
                request.withdrawn.set()
                if request.taken:
                    with trio.CancelScope(shield=True):  # bounded by UNDO_TIMEOUT
                        await _listen(request, on_event)
                raise
        finally:
            request.withdrawn.set()
            request.events.close()
            if request.taken:  # on_event may have raised
                with trio.CancelScope(shield=True):  # bounded by UNDO_TIMEOUT
                    await request.over.wait()
        return request.results

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                request = await self._mailbox.receive()
                if not request.withdrawn.is_set():
                    request.taken = True
                    nursery.start_soon(self._serve, request)

    async def _serve(self, request: _Request) -> None:
        reason = "it was interrupted"
        try:
            if not await self._carry_out(request, request.order):
                reason = "the process that was applying it was killed"
                # Not another try: with no plans, a child only settles the journal.
                await self._carry_out(request, replace(request.order, plans=()))
        except Exception as crash:
            reason = describe(crash)
            raise
        finally:
            request.end(reason)
        self.supervisor.note_success()

    async def stand_by(self, cause: str, *, given_up: bool) -> None:
        await trio.sleep_forever()  # orders wait in the mailbox, for a second at most

    async def _live(self) -> None:
        try:
            await self.supervisor.supervise(self)
        finally:
            self._mailbox.close()
            for request in self._mailbox.drain():
                request.end(_CLOSED)

    async def _carry_out(self, request: _Request, order: Order) -> bool:
        """Whether the child lived to answer for every plan."""
        process, orders = await _start_child(self._python)
        assert process.stdout
        identity = identity_of(process.pid)
        relaying = trio.CancelScope(shield=True)  # bounded by UNDO_TIMEOUT, once it is cancelled

        async def hold_lifeline(lifeline: trio.abc.SendStream) -> None:
            try:
                with suppress(trio.BrokenResourceError):
                    await send_all(lifeline, wire.encode(order) + b"\n")
                    await request.withdrawn.wait()
            finally:
                relaying.relative_deadline = _MINOR_TIMEOUT if order.minor else UNDO_TIMEOUT
                await trio.aclose_forcefully(lifeline)

        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(hold_lifeline, orders)
                with relaying:
                    await _relay(process.stdout, request)
                nursery.cancel_scope.cancel()
        finally:
            _kill_remains(identity)
            timeout = _MINOR_TIMEOUT if order.minor else _REAP_TIMEOUT
            with trio.CancelScope(shield=True, relative_deadline=timeout):
                await process.wait()
            await trio.aclose_forcefully(process.stdout)
        return len(request.results) >= len(order.plans) or relaying.cancelled_caught


async def _listen(request: _Request, on_event: Callable[[Event], None] | None) -> None:
    while event := await request.events.receive():
        if on_event:
            on_event(event)


async def _relay(output: trio.abc.ReceiveStream, request: _Request) -> None:
    unfinished = b""
    async for data in output:
        *lines, unfinished = (unfinished + data).split(b"\n")
        for line in lines:
            request.report(wire.decode(line, Event))


async def _start_child(python: str | None) -> tuple[trio.Process, trio.abc.SendStream]:
    """The child, and its input. In a session of its own, so that Ctrl-C reaches only the host."""
    command, pipe = helper_command(ENTRY, python), subprocess.PIPE
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW
        process = await trio.lowlevel.open_process(
            command, stdin=pipe, stdout=pipe, cwd=neutral_folder(), creationflags=flags
        )
        assert process.stdin
        return process, process.stdin
    ours, theirs = socket.socketpair()  # a write to a pipe could raise SIGPIPE in the host
    with ours, theirs:
        process = await trio.lowlevel.open_process(
            command, stdin=theirs, stdout=pipe, cwd=neutral_folder(), start_new_session=True
        )
        return process, trio.SocketStream(trio.socket.socket(fileno=ours.detach()))


def _kill_remains(child: Identity) -> None:
    """The child is not yet reaped, so its number still names its group, with any orphans."""
    kill_tree(child)
    kill_group(child)
