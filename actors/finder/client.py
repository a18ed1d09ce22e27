"""The host's side of an external finder: what is said to it, its processes, and its server.

Nothing here sets a timeout, but a server knows which of its requests are unanswered.
"""

import codecs
import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Annotated, Any

import msgspec
import trio

from pyroost.actors.finder import worker
from pyroost.actors.jobs import Become, name_of
from pyroost.locators.disk.context import Context
from pyroost.supervision import rpc, wire
from pyroost.supervision.deadlines import KILL_TIMEOUT, STOP_TIMEOUT
from pyroost.supervision.errors import Explained, describe
from pyroost.supervision.processes.launchers import (
    Launcher,
    LaunchError,
    Process,
    describe_exit,
    wait_until,
)
from pyroost.supervision.processes.tree import Identity, is_running
from pyroost.supervision.rpc import Disconnected, Notification, Request, Response
from pyroost.supervision.wire import Deframer, FramingError

INSIDE_FINDER = "PYROOST_INSIDE_FINDER"
"""Set for a finder, so that one which is built on pyroost does not start itself in turn."""

MAX_RECORDS = 100_000
MAX_MESSAGE = 1 << 20
MAX_OUTPUT = 64 << 20

_TOOLS = ("conda", "pipenv", "poetry")


class Lost(Explained):
    """The finder died, or sent what cannot be understood."""


class Refused(Explained):
    """The finder answered with an error, or cannot be run. Asking again would not help."""


class Meter:
    """Limits one command's output, or a server's from one request to the next.

    The host parses it, and that takes time and memory by the value rather than by the byte.
    """

    def __init__(self) -> None:
        self._bytes = self._containers = self._values = 0

    def add(self, data: bytes) -> None:
        self._bytes += len(data)
        self._containers += data.count(b"[") + data.count(b"{")
        self._values += data.count(b",")
        if self._bytes > MAX_OUTPUT:
            raise Lost(f"it wrote over {MAX_OUTPUT >> 20} MiB")
        if self._containers > 5 * MAX_RECORDS or self._values > 30 * MAX_RECORDS:
            raise Lost(f"it wrote more values than {MAX_RECORDS} records would hold")


class _Listing(msgspec.Struct):
    """What a finder prints when it is run for a listing. Each record is checked later."""

    environments: Annotated[list[Any], msgspec.Meta(max_length=MAX_RECORDS)]


def configuration(context: Context) -> dict[str, object]:
    """The parameters of ``configure``."""
    return {
        "workspaceDirectories": context.workspaces,
        "environmentDirectories": context.search_paths,
        **{f"{tool}Executable": path for tool, path in _executables(context)},
    }


def find_arguments(context: Context) -> list[str]:
    arguments = ["find", "--json", *context.workspaces]
    for tool, path in _executables(context):
        arguments += [f"--{tool}-executable", path]
    for folder in context.search_paths:
        arguments += ["--environment-directories", folder]
    return arguments


def resolve_arguments(path: str) -> list[str]:
    return ["resolve", path, "--json"]


def read_listing(output: bytes, ending: str) -> list[Any]:
    """The records that ``find`` printed. Its exit status matters only if there are none."""
    listing: _Listing = _read(output, ending, _Listing)
    return listing.environments


def read_answer(output: bytes, ending: str) -> Any:
    """The record that ``resolve`` printed, or ``None``."""
    return _read(output, ending, Any)


def _read(output: bytes, ending: str, shape: Any) -> Any:
    if not output.strip():
        raise Lost(f"{ending}, and printed nothing")
    try:
        return wire.decode(output.removeprefix(codecs.BOM_UTF8), shape)
    except msgspec.DecodeError as error:
        raise Lost(f"it printed garbage ({error}), and {ending}") from None


def _executables(context: Context) -> list[tuple[str, str]]:
    return [(tool, context.executables[tool]) for tool in _TOOLS if tool in context.executables]


class FinderProgram:
    """One run of the finder, seen through its keeper."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.victims: list[Identity] | None = None
        """Its tree, once it has been killed."""
        self.overdue = False

    async def send(self, data: bytes) -> None:
        with suppress(Disconnected):  # whoever receives will hear why
            await self.process.channel.send_framed(data)

    async def receive(self) -> bytes:
        """Some of its output. After the last of it, raises ``Lost`` with how it ended."""
        try:
            message = await self.process.channel.receive()
        except Disconnected:
            raise Lost("it was killed") from None
        tag, data = message[:1], message[1:]
        if tag == worker.NOT_STARTED:
            raise Refused(f"it could not be started: {wire.decode(data)}")
        if tag == worker.ENDED:
            status, last_words = wire.decode(data)
            raise Lost(f"it {describe_exit(status)}{': ' if last_words else ''}{last_words}")
        return data

    @property
    def gone(self) -> bool:
        if self.victims is None:
            return False
        return self.process.reaped and not any(map(is_running, self.victims))


class FinderPrograms:
    """Every run of one finder that has not been seen to end."""

    def __init__(self, executable: str, launcher: Launcher) -> None:
        self._executable = executable
        self._launcher = launcher
        self._programs: list[FinderProgram] = []

    def pids(self) -> list[int]:
        """Those of the keepers."""
        return sorted(p.process.identity.pid for p in self._programs if not p.process.reaped)

    @property
    def held(self) -> bool:
        """One was killed, and waited for, and the kernel has still not released it."""
        return any(is_running(v) for p in self._programs if p.overdue for v in p.victims or ())

    async def start(
        self, arguments: Sequence[str], variables: Mapping[str, str], *, takes_input: bool
    ) -> FinderProgram:
        try:
            program = FinderProgram(await self._launcher.launch())
        except LaunchError as error:
            raise Refused(str(error)) from None
        self._programs = [*(each for each in self._programs if not each.gone), program]
        order = ([self._executable, *arguments], {**variables, INSIDE_FINDER: "1"}, takes_input)
        try:
            with suppress(Disconnected):
                become = Become(function=name_of(worker.keep), argument=order)
                await program.process.channel.send(wire.encode(become))
            await program.receive()
        except BaseException:
            await self.kill(program)
            raise
        return program

    async def kill(self, program: FinderProgram) -> None:
        """This does not wait, so that what has been found can be committed meanwhile."""
        if program.victims is None:
            program.victims = program.process.kill()
            with trio.CancelScope(shield=True):  # it never blocks
                await trio.aclose_forcefully(program.process.channel.stream)

    async def confirm_kills(self) -> None:
        """Shielded, and bounded by ``KILL_TIMEOUT``."""
        dying = [p for p in self._programs if p.victims is not None and not p.overdue]
        await wait_until(lambda: all(each.gone for each in dying), KILL_TIMEOUT)
        for each in dying:
            each.overdue = True

    async def output_of(
        self, arguments: Sequence[str], variables: Mapping[str, str]
    ) -> tuple[bytes, str]:
        """Run it as a one-shot command. Return all that it printed, and how it ended."""
        program = await self.start(arguments, variables, takes_input=False)
        output, meter = bytearray(), Meter()
        try:
            while True:
                try:
                    data = await program.receive()
                except Lost as ending:
                    return bytes(output), str(ending)
                meter.add(data)
                output += data
        finally:
            await self.kill(program)


logger = logging.getLogger("pyroost")

_LOG_MESSAGES_SHOWN = 100


class _SentRequest:
    """A request to a finder, and what has come back for it so far."""

    def __init__(self, method: str) -> None:
        self.method = method
        self.response: Response | None = None
        self.settled = trio.Event()
        self.environments: list[Any] = []
        self.cancelled_at = -math.inf


class FinderServer:
    """A running ``FINDER server``, whose methods are PET's requests.

    A call that is cancelled tells the finder so, and stays unanswered until it replies. Once
    the process is lost, every call raises ``Lost``.
    """

    def __init__(
        self, program: FinderProgram, programs: FinderPrograms, nursery: trio.Nursery
    ) -> None:
        self._program = program
        self._programs = programs
        self._ids = count()
        self._unanswered: dict[rpc.Id, _SentRequest] = {}
        self._meter = Meter()
        self._logged = 0
        self._lost: str | None = None
        # One task writes, so that a cancelled caller tears no message and can still send one.
        self._outgoing, queued = trio.open_memory_channel[bytes](math.inf)
        self._life = trio.CancelScope()
        nursery.start_soon(self._run, queued)

    async def configure(self, parameters: dict[str, object]) -> None:
        await self._call("configure", parameters)

    async def refresh(self) -> list[Any]:
        """The records, which count only once the reply has said that they are all there."""
        while True:
            owed = len(self._owed("configure"))
            _, records = await self._call("refresh", {})
            # A configure that ends late silences a refresh, which still replies as if whole.
            if len(self._owed("configure")) == owed:
                return records

    async def resolve(self, path: str) -> Any:
        return (await self._call("resolve", {"executable": path}))[0]

    async def falls_idle(self, *, except_for: str | None = None) -> bool:
        """Whether it answers what was cancelled, within ``STOP_TIMEOUT`` of being told."""
        owed = [call for call in self._unanswered.values() if call.method != except_for]
        if owed:
            with trio.move_on_at(max(call.cancelled_at for call in owed) + STOP_TIMEOUT):
                for call in owed:
                    await call.settled.wait()
        return all(call.response is not None for call in owed)

    async def kill(self, reason: str = "it was stopped") -> None:
        self._lost = self._lost or reason
        self._life.cancel()
        while self._unanswered:
            self._unanswered.popitem()[1].settled.set()
        await self._programs.kill(self._program)

    async def _call(self, method: str, parameters: object) -> tuple[Any, list[Any]]:
        await trio.lowlevel.checkpoint_if_cancelled()
        if self._lost:
            raise Lost(self._lost)
        id = next(self._ids)
        call = self._unanswered[id] = _SentRequest(method)
        self._meter = Meter()
        self._post(Request(id, method, parameters))
        try:
            await call.settled.wait()
        finally:
            if not call.settled.is_set():
                call.cancelled_at = trio.current_time()
                self._post(Notification(rpc.CANCEL_METHOD, {"id": id}))
        if call.response is None:
            raise Lost(self._lost)
        if error := call.response.error:
            raise Refused(f"it refused to {method}: {error.message}")
        return call.response.result, call.environments

    def _post(self, message: rpc.Message) -> None:
        self._outgoing.send_nowait(rpc.pack(message))

    async def _run(self, queued: trio.MemoryReceiveChannel[bytes]) -> None:
        with self._life:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write, queued)
                try:
                    await self._listen()
                except Lost as error:
                    await self.kill(str(error))
                except (FramingError, rpc.RpcError) as error:
                    await self.kill(f"it sent garbage: {error}")
                except Exception as error:  # this runs beside every actor, and must not end them
                    await self.kill(f"its client crashed: {describe(error)}")
                finally:
                    await self.kill()

    async def _write(self, queued: trio.MemoryReceiveChannel[bytes]) -> None:
        async for message in queued:
            await self._program.send(message)

    async def _listen(self) -> None:
        deframer = Deframer(MAX_MESSAGE)
        while True:
            await trio.lowlevel.checkpoint_if_cancelled()
            data = await self._program.receive()
            self._meter.add(data)
            deframer.feed(data)
            while (body := deframer.next_message()) is not None:
                self._hear(rpc.parse(body))
            deframer.check_unfinished()

    def _hear(self, message: rpc.Message) -> None:
        match message:
            case Response(id) if call := self._unanswered.pop(id, None):
                call.response = message
                call.settled.set()
            case Notification("environment", record):
                self._collect(record)
            case Notification("log", {"message": str(text)}) if self._logged < _LOG_MESSAGES_SHOWN:
                self._logged += 1
                logger.debug("a finder says: %.500s", text)

    def _collect(self, record: Any) -> None:
        """A record names no request. There is one refresh at most, or else it is a stray."""
        for call in self._owed("refresh"):
            call.environments.append(record)
            if len(call.environments) > MAX_RECORDS:
                raise Lost(f"it sent more than {MAX_RECORDS} records")

    def _owed(self, method: str) -> list[_SentRequest]:
        return [call for call in self._unanswered.values() if call.method == method]
