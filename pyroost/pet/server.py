"""``pyroost-pet server``: PET's methods, on one connection.

Parameters that we do not know are ignored, as PET does.
"""

import math
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any, TypeVar

import msgspec
import trio
from msgspec import Struct

from pyroost import __version__
from pyroost.actors.reports import PyroostError
from pyroost.actors.runtime import Runtime
from pyroost.pet.announcer import RefreshAnnouncer
from pyroost.pet.errands import conda_info
from pyroost.pet.finder import (
    Configuration,
    DropIn,
    Paths,
    SearchResult,
    describe_omission,
)
from pyroost.pet.records import as_pet, kind_named, listed
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.rpc import Connection, ConnectionLimits, Request, RpcError
from pyroost.supervision.supervisor import ungrouped

UNKNOWN_METHOD = -1
FAILED = -4

FIRST_BLOCK = 0.2
"""Most refreshes end sooner, and so send each record with all that the managers know of it."""
NEXT_BLOCK = 0.05

# The extension sends a resolve for every incomplete record at once. And the only client
# may take its time, since it can hold up nobody else.
_LIMITS = ConnectionLimits(requests_in_flight=4096, stall=math.inf)


P = TypeVar("P", bound=Struct)


class PetRefreshParams(Struct, frozen=True, rename="camel"):
    """Narrows a refresh to one kind, or to some paths."""

    search_kind: str | None = None
    search_paths: Paths | None = None


class PetResolveParams(Struct, frozen=True):
    """The interpreter to describe."""

    executable: str


class PetFindParams(Struct, frozen=True, rename="camel"):
    """The one place to search."""

    search_path: str


class PetServer:
    """Serves PET's methods to one editor, each within ``seconds``.

    Requests run at the same time, but a refresh sends all its notifications and its reply
    before the next begins to send. ``for_picker`` labels records, and holds back tox's.
    """

    def __init__(
        self, runtime: Runtime, stream: trio.abc.Stream, seconds: float, *, for_picker: bool
    ) -> None:
        self._for_picker = for_picker
        self._drop_in = DropIn(runtime)
        self._describe = self._drop_in.labels.describe if for_picker else as_pet
        self._connection = Connection(stream, self._handle, _LIMITS)
        self._seconds = seconds
        self._refresh_ids = count(1)
        self._last_announcer: RefreshAnnouncer | None = None
        self._sending = trio.StrictFIFOLock()
        self._methods: dict[str, Callable[[Any, Deadline], Awaitable[object]]] = {
            "info": self._info,
            "configure": self._configure,
            "refresh": self._refresh,
            "resolve": self._resolve,
            "find": self._find,
            "condaInfo": self._conda_info,
            "clear": self._clear,
        }

    async def serve(self) -> None:
        await self._connection.serve()

    async def _handle(self, _: Connection, request: Request) -> object:
        if request.method not in self._methods:
            raise RpcError(UNKNOWN_METHOD, f"there is no method {request.method!r}")
        deadline = Deadline.after(self._seconds, trio.current_time())
        try:
            return await self._methods[request.method](request.params, deadline)
        except (msgspec.ValidationError, PyroostError, ValueError) as error:
            raise RpcError(FAILED, f"{request.method} failed: {error}") from None

    async def _info(self, params: Any, deadline: Deadline) -> object:
        return {"petVersion": __version__, "implementation": "pyroost"}

    async def _configure(self, params: Any, deadline: Deadline) -> None:
        await self._drop_in.configure(_parse(params, Configuration), deadline)

    async def _refresh(self, params: Any, deadline: Deadline) -> object:
        request = _parse(params, PetRefreshParams)
        kind = None if request.search_kind is None else kind_named(request.search_kind)
        paths, refresh_id = request.search_paths, next(self._refresh_ids)
        announcer = RefreshAnnouncer(kind, self._last_announcer, self._describe)
        found, searched = SearchResult(), trio.Event()

        async def search() -> None:
            nonlocal found
            found = await self._drop_in.search(
                deadline,
                paths or (),
                everywhere=paths is None,
                for_picker=self._for_picker,
                on_progress=announcer.hear,
            )
            searched.set()

        # Notifications name no request. So searches overlap, but only one may send, and it
        # keeps the lock until its reply is the next thing to be sent.
        try:
            with ungrouped():
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(search)
                    await self._sending.acquire()
                    await self._announce_until(searched, announcer, deadline)
            await self._connection.send_packed(announcer.rest(found.environments, found.tools))
            await self._log(found)
        finally:
            if self._sending.statistics().owner is trio.lowlevel.current_task():
                self._sending.release()
        if paths is None:
            self._last_announcer = announcer
        return {
            "duration": round((trio.current_time() - deadline.start) * 1000),
            "refreshId": refresh_id,
            "complete": not found.omitted,
            "omitted": found.omitted,
        }

    async def _announce_until(
        self, searched: trio.Event, announcer: RefreshAnnouncer, deadline: Deadline
    ) -> None:
        next_block = deadline.start + FIRST_BLOCK
        while True:
            with trio.move_on_at(next_block):
                await searched.wait()
            if searched.is_set():
                return
            if frames := announcer.early():
                await self._connection.send_packed(frames)
            next_block = trio.current_time() + NEXT_BLOCK

    async def _resolve(self, params: Any, deadline: Deadline) -> object:
        path = _parse(params, PetResolveParams).executable
        resolve = self._drop_in.resolve_for_picker if self._for_picker else self._drop_in.resolve
        try:
            return self._describe(await resolve(path, deadline))
        except PyroostError as error:
            raise RpcError(FAILED, f'Failed to resolve env "{path}": {error}') from None

    async def _find(self, params: Any, deadline: Deadline) -> object:
        path = _parse(params, PetFindParams).search_path
        found = await self._drop_in.search(deadline, [path], everywhere=False)
        await self._log(found)
        return listed(found.environments) or None

    async def _conda_info(self, params: Any, deadline: Deadline) -> object:
        return await self._drop_in.read(conda_info, deadline=deadline)

    async def _clear(self, params: Any, deadline: Deadline) -> None:
        await self._drop_in.clear(deadline)

    async def _log(self, found: SearchResult) -> None:
        # The extension's default search paths rarely all exist, so warnings are routine.
        lines = [("debug", warning) for warning in found.warnings]
        lines += [("warning", describe_omission(report)) for report in found.omitted]
        entries = ({"level": level, "message": message} for level, message in lines)
        await self._connection.notify("log", *entries)


def _parse(params: Any, shape: type[P]) -> P:
    """Raises ``msgspec.ValidationError``. Absent, null and ``[]`` all mean no parameters."""
    return msgspec.convert({} if params in (None, []) else params, shape)
