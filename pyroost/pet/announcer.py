"""The notifications of one refresh, with no I/O.

A client cannot be told that a record has changed, and lists one that it hears twice. So each
environment is announced once, and early only if what may still change does not matter:

- A broken or incomplete record waits for the report, since a probe may yet complete it.
- Poetry's waits for the walk to name its project, which the extension reads for no other kind.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from pyroost.actors.reports import Progress
from pyroost.locators.model.record import WORKSPACE, Environment, Tool, merge
from pyroost.pet.records import (
    PetEnvironment,
    PetManager,
    as_pet,
    further_managers,
    identity,
    is_complete,
    is_worth_reporting,
)
from pyroost.supervision.rpc import Notification, pack

Records = tuple[Environment, ...]
Present = Callable[[Records], Records]
"""Spells records as the client is to see them."""


class Encoded(NamedTuple):
    """A record with its notification, ready to send."""

    record: Environment
    identity: str
    kind: str
    manager: PetManager | None
    frame: bytes


class Announcement(NamedTuple):
    """All the frames of a refresh that sent nothing early, and what they were made from."""

    source: tuple[str | None, tuple[Environment, ...], tuple[Tool, ...]]
    frames: bytes


class RefreshAnnouncer:
    """Turns one refresh's progress and result into notifications, each environment once.

    ``earlier`` is the announcer of an earlier refresh, which spares encoding what is unchanged.
    So ``describe`` is called only for a record that is new or has changed.
    """

    def __init__(
        self,
        kind: str | None,
        earlier: "RefreshAnnouncer | None",
        describe: Callable[[Environment], PetEnvironment] = as_pet,
    ) -> None:
        self.encoded: dict[str, Encoded] = {}
        self.whole: Announcement | None = None
        self._kind = kind
        self._earlier = earlier.encoded if earlier else {}
        self._earlier_whole = earlier.whole if earlier else None
        self._describe = describe
        self._news: list[tuple[Records, Present]] = []
        self._waiting: dict[str, Environment] = {}
        self._walking = True
        self._announced: set[str] = set()
        self._managers: set[PetManager] = set()

    def hear(self, progress: Progress, present: Present = tuple) -> None:
        """``present`` is put off, since most refreshes end before anything is sent early."""
        self._walking = WORKSPACE in progress.outstanding
        self._news.append((progress.environments, present))

    def early(self) -> bytes:
        """The frames for what has been heard and need not wait."""
        news, self._news = self._news, []
        for record in (record for records, present in news for record in present(records)):
            if record.id not in self.encoded and is_complete(record) and not record.problem:
                other = self._waiting.get(record.id)
                self._waiting[record.id] = merge([other, record]) if other else record
        ready = [record for record in self._waiting.values() if not self._awaits_project(record)]
        for record in ready:
            del self._waiting[record.id]
        return b"".join(self._announce(ready))

    def rest(self, records: Iterable[Environment], tools: Iterable[Tool]) -> bytes:
        """The frames for whatever in the final answer has not been announced."""
        records, tools = tuple(records), tuple(tools)
        source, sent_none = (self._kind, records, tools), not self.encoded
        if sent_none and self._earlier_whole and self._earlier_whole.source == source:
            self.encoded, self.whole = self._earlier, self._earlier_whole
            return self.whole.frames
        frames = self._announce(records)
        managers = further_managers(self._managers, tools)
        frames += [pack(Notification("manager", manager)) for manager in managers]
        joined = b"".join(frames)
        self.whole = Announcement(source, joined) if sent_none else None
        return joined

    def _awaits_project(self, record: Environment) -> bool:
        return self._walking and record.kind == "poetry" and record.project is None

    def _announce(self, records: Iterable[Environment]) -> list[bytes]:
        frames = []
        for record in records:
            entry = self.encoded.get(record.id) or self._earlier.get(record.id)
            if entry is None or (entry.record is not record and entry.record != record):
                if not is_worth_reporting(record):
                    continue
                entry = _encode(record, self._describe(record))
            self.encoded[record.id] = entry
            if entry.manager and entry.manager not in self._managers:
                self._managers.add(entry.manager)
                frames.append(pack(Notification("manager", entry.manager)))
            if entry.identity not in self._announced and self._kind in (None, entry.kind):
                self._announced.add(entry.identity)
                frames.append(entry.frame)
        return frames


def _encode(record: Environment, theirs: PetEnvironment) -> Encoded:
    frame = pack(Notification("environment", theirs))
    return Encoded(record, identity(record), theirs.kind, theirs.manager, frame)
