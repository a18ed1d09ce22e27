"""The union of every manager's collection for one caller, and the changes to it."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import chain

from msgspec.structs import replace

from pyroost.actors.jobs import ManagerSpec
from pyroost.actors.messages import Added, Change, Committed, Removed, Selected, Subscription
from pyroost.locators.model.record import (
    CLAIMED,
    MACHINE,
    Environment,
    Selection,
    is_within,
    lies_under,
    merge,
)
from pyroost.locators.model.versions import version_key

_Shelf = tuple[ManagerSpec, str]


class Union:
    """One record for each id, merged from the shelves of all of one caller's managers.

    Only the aggregator changes it, with the differences that the managers post, in their order.
    Each change to a merged record is numbered and sent to the subscribers.
    """

    def __init__(self, managers: tuple[ManagerSpec, ...]) -> None:
        self.managers = managers
        self.epoch = 0
        self.sequence = 0
        self._subscribers: list[Subscription] = []
        self._real_workspaces: dict[str, str] = {}
        self._to_restate: set[ManagerSpec] = set()
        self._clear()

    def _clear(self) -> None:
        self._shelves: dict[_Shelf, dict[str, Environment]] = {}
        self._shelved_on: dict[str, tuple[_Shelf, ...]] = {}
        self._records: dict[str, Environment] = {}
        self._stale: set[str] = set()
        self._sorted: tuple[Environment, ...] | None = ()
        self._by_shelf: dict[_Shelf, list[Environment]] = {}

    def forget(self) -> None:
        """Drop every record. Subscribers hear nothing until each manager has restated its own."""
        self._clear()
        self._to_restate = set(self.managers)
        for subscriber in self._subscribers:
            subscriber.pause()

    def keep_workspaces(self, workspaces: Collection[str]) -> None:
        self._real_workspaces = {k: v for k, v in self._real_workspaces.items() if k in workspaces}

    def subscribe(self, subscription: Subscription) -> None:
        self._subscribers = [each for each in self._subscribers if not each.closed]
        self._subscribers.append(subscription)
        subscription.start(self.state)
        if self._to_restate:
            subscription.pause()

    def apply(self, message: Committed) -> None:
        # A difference means nothing without the whole, nor the whole once it is known.
        if message.restated != (message.manager in self._to_restate):
            return
        self._merge(message)
        if message.restated:
            self._to_restate.remove(message.manager)
            if not self._to_restate:
                self.sequence += 1
                for subscriber in self._subscribers:
                    subscriber.resync()

    def _merge(self, message: Committed) -> None:
        manager = message.manager
        self._real_workspaces |= message.real_workspaces
        touched: dict[str, None] = {}
        for difference in message.differences:
            place = (manager, difference.workspace)
            shelf = self._shelves.setdefault(place, {})
            only_here = (place,)
            for id in difference.removed:
                del shelf[id]
                self._shelved_on[id] = tuple(p for p in self._shelved_on[id] if p != place)
                touched[id] = None
            for record in difference.changed:
                if record.id not in shelf:
                    self._shelved_on[record.id] = self._shelved_on.get(record.id, ()) + only_here
                shelf[record.id] = record
                touched[record.id] = None
            if not shelf:
                del self._shelves[place]
        if touched:
            self._by_shelf.clear()
        for id in touched:
            self._update(id)

    def _update(self, id: str) -> None:
        old, new = self._records.get(id), self._merged(id)
        if new == old:
            return
        self._sorted = None
        if old is not None:
            del self._records[id]
            self._publish(Removed, old)
        if new is not None:
            self._records[id] = new
            self._publish(Added, new)

    def _merged(self, id: str) -> Environment | None:
        places = self._shelved_on[id]
        self._stale.discard(id)
        if not places:
            del self._shelved_on[id]
            return None
        first = self._shelves[places[0]][id]
        if len(places) == 1 and not first.stale:
            return first
        built_in = [place for place in places if place[0].built_in]
        if all(self._shelves[place][id].stale for place in places):
            self._stale.add(id)
        sightings = [self._shelves[place][id] for place in built_in or places]
        record = merge([replace(each, stale=False) for each in sightings])
        # A tool notes where the project was. The walk differs from it only if that has moved.
        noted = {self._shelves[place][id].project for place in built_in if place[1] == MACHINE}
        if found := {each.project for each in sightings if each.project} - noted:
            record = replace(record, project=min(found))
        if claims := [self._shelves[place][id] for place in places if place[1] == CLAIMED]:
            claimed = merge([replace(each, stale=False) for each in claims])
            return replace(claimed, aliases=tuple(sorted({*claimed.aliases, *record.aliases})))
        return record

    def _publish(self, change: type[Added | Removed], environment: Environment) -> None:
        self.sequence += 1
        if self._subscribers:
            self._deliver(change(self.sequence, environment))

    def publish_selection(self, workspace: str, selection: Selection) -> None:
        self.sequence += 1
        self._deliver(Selected(self.sequence, workspace, selection))

    def end_subscriptions(self) -> None:
        for subscriber in self._subscribers:
            subscriber.close()

    def _deliver(self, change: Change) -> None:
        for subscriber in self._subscribers:
            subscriber.deliver(change)

    def state(self) -> tuple[int, tuple[Environment, ...]]:
        if self._sorted is None:
            ranks = {spec.name: rank for rank, spec in enumerate(self.managers)}
            records = sorted(
                self._records.values(),
                key=lambda r: (
                    ranks.get(r.manager, len(ranks)),
                    r.problem is not None,
                    _newest_first(r.version),
                    r.prefix or r.executable or "",
                    r.id,
                ),
            )
            self._sorted = tuple(records)
        return self.sequence, self._sorted

    def records(
        self, unconfirmed: Collection[ManagerSpec], read: Mapping[_Shelf, Sequence[str]]
    ) -> tuple[Environment, ...]:
        """Every record, marked stale unless a manager that has just answered vouches for it.

        ``read`` has the shelves that were read for this call, each with the places that it lacks.
        The rest of such a shelf is vouched for, whatever a later look could not see.
        """
        _, records = self.state()
        doubtful = [shelf for (spec, _), shelf in self._shelves.items() if spec in unconfirmed]
        stale = self._stale | {
            id
            for shelf in doubtful
            for id in shelf
            if all(p[0] in unconfirmed or self._shelves[p][id].stale for p in self._shelved_on[id])
        }

        def was_read(id: str) -> bool:
            places = (place for place in self._shelved_on[id] if place in read)
            return any(not lies_under(self._shelves[each][id], read[each]) for each in places)

        stale = {id for id in stale if not was_read(id)}
        if not stale:
            return records
        return tuple(replace(each, stale=True) if each.id in stale else each for each in records)

    def records_of(self, manager: ManagerSpec, workspaces: Sequence[str]) -> list[Environment]:
        return list(chain.from_iterable(self._records_on((manager, each)) for each in workspaces))

    def _records_on(self, place: _Shelf) -> list[Environment]:
        if place not in self._by_shelf and (shelf := self._shelves.get(place)):
            self._by_shelf[place] = [self._records[id] for id in shelf if not shelf[id].stale]
        return self._by_shelf.get(place, [])

    def was_found_by(self, record: Environment, managers: Collection[ManagerSpec]) -> bool:
        return any(manager in managers for manager, _ in self._shelved_on[record.id])

    def belongs_to(self, record: Environment, folders: Sequence[str]) -> bool:
        """Whether the walk found it for one of these folders, or its project is in one."""
        if any(workspace in folders for _, workspace in self._shelved_on.get(record.id, ())):
            return True
        spellings = (*folders, *(self._real_workspaces.get(each, each) for each in folders))
        return any(is_within(record.project, each) for each in spellings if record.project)


@lru_cache(maxsize=1024)
def _newest_first(version: str | None) -> tuple[int, ...]:
    return tuple(-number for number in version_key(version)) or (1,)
