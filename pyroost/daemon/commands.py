"""Run a command line for the ``pyroost`` client, whose module describes the exchange.

Whatever goes wrong here, the client is told to work alone, or finds the connection closed and
does so unasked. So the daemon can cost a command time, but never its answer.
"""

import logging
import marshal
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec
import trio

from pyroost.actors.caller import Caller
from pyroost.actors.jobs import Invocation
from pyroost.cli.console import Alone, CommandLine, Exec, Exit
from pyroost.cli.main import COMMANDS, serve
from pyroost.client import HEADER_SIZE, MARK, installation_stamp, pack, patience_for
from pyroost.daemon.dispatch import Dispatcher
from pyroost.supervision.deadlines import GRACE, Deadline
from pyroost.supervision.errors import describe
from pyroost.supervision.rpc import RpcError, send_all

logger = logging.getLogger("pyroost.daemon")

_HEARTBEAT = 0.25


class CommandConnection:
    """One client's command. It is cancelled when the client closes its end, as Ctrl-C has it do."""

    def __init__(self, stream: trio.SocketStream, dispatcher: Dispatcher) -> None:
        self.is_foreign = False
        """The client is of another installation, or sees another machine, and was not served."""
        self._stream = stream
        self._dispatcher = dispatcher
        self._scope = trio.CancelScope()
        self._sending = trio.StrictFIFOLock()
        self._patience = math.inf
        self._deadline = math.inf

    async def serve(self) -> None:
        """Return when the command is over, and all its work has ended."""
        with self._scope:
            try:
                surroundings, self._patience, fields = await self._receive()
                if unseen := [
                    s for s in surroundings if s not in self._dispatcher.hello.surroundings
                ]:
                    return await self._pass_over(f"the daemon does not see {unseen[0]}")
                line = msgspec.convert(fields, CommandLine)
            except (ValueError, TypeError, EOFError, trio.TooSlowError) as error:
                return await self._send("alone", f"the daemon cannot read the command: {error}")
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._close_with_client)
                nursery.start_soon(self._show_life)
                ending = await self._run(line)
                self._dispatcher.answered += not isinstance(ending, Alone)
                match ending:
                    case Exit(status):
                        await self._send("exit", status)
                    case Exec() as program:
                        await self._send("exec", msgspec.structs.asdict(program))
                    case Alone(reason):
                        await self._send("alone", reason)
                self.close()

    def close(self) -> None:
        """End the command. A client that is still there then runs it itself."""
        self._scope.cancel()

    async def _run(self, line: CommandLine) -> Exit | Exec | Alone:
        name = next((word for word in line.words if word in COMMANDS), "help")
        try:
            with self._dispatcher.in_flight(f"pyroost {name}"):
                return await serve(line, self._open_caller, self._write)
        except RpcError as error:  # a limit
            return Alone(error.message)
        except Exception as error:
            logger.exception("pyroost %s failed", name)
            return Alone(f"in the daemon, {describe(error)}")

    @asynccontextmanager
    async def _open_caller(
        self, invocation: Invocation, deadline: Deadline
    ) -> AsyncIterator[Caller]:
        self._patience, self._deadline = patience_for(deadline.length), deadline.end
        setup = await self._dispatcher.runtime.prepare(invocation, deadline)
        async with self._dispatcher.callers.lease(setup) as caller:
            yield caller

    async def _pass_over(self, reason: str) -> None:
        """Only our own files can make us restart, so two installations never evict each other."""
        self.is_foreign = True
        await self._send("alone", reason)
        stamp = await trio.to_thread.run_sync(installation_stamp, abandon_on_cancel=True)
        if stamp not in self._dispatcher.hello.surroundings:
            self._dispatcher.restart()

    async def _show_life(self) -> None:
        """Work may take long, so this is how the client tells it from a frozen daemon."""
        while True:
            await trio.sleep(min(_HEARTBEAT, self._patience / 4))
            patience = self._patience
            # Near the deadline, leave the client enough of the grace to answer without us.
            if (time_left := self._deadline - trio.current_time()) > -GRACE:
                patience = min(patience, max(time_left, 0) + 2 * _HEARTBEAT)
            await self._send("alive", float(patience))

    async def _close_with_client(self) -> None:
        with suppress(trio.BrokenResourceError):
            await self._stream.receive_some(1)
        self.close()

    async def _write(self, descriptor: int, data: bytes) -> None:
        await self._send("write", descriptor, data)

    async def _send(self, *fields: object) -> None:
        """Waits while the client is behind, as it is when a pager holds its output."""
        async with self._sending:
            try:
                await send_all(self._stream, pack(*fields))
            except BaseException as error:
                self.close()  # nothing can follow half a message
                if not isinstance(error, trio.BrokenResourceError):
                    raise

    async def _receive(self) -> tuple[list[str], float, object]:
        limits = self._dispatcher.limits
        with trio.fail_after(limits.stall_seconds):
            header = await self._read(HEADER_SIZE)
            size = int.from_bytes(header.removeprefix(MARK))
            if size > limits.message_bytes:
                raise ValueError(f"a message may hold at most {limits.message_bytes} bytes")
            request = marshal.loads(await self._read(size))
        return msgspec.convert(request, tuple[list[str], float, object])

    async def _read(self, size: int) -> bytes:
        data = b""
        with suppress(trio.BrokenResourceError):
            while len(data) < size and (more := await self._stream.receive_some(size - len(data))):
                data += more
        if len(data) < size:
            raise EOFError("it was cut short")
        return data
