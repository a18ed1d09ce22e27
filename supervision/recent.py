"""A cache of bounded size, for whatever a lasting process would otherwise keep for ever."""

from collections.abc import Hashable, Iterator, MutableMapping
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class RecentlyUsed(MutableMapping[K, V]):
    """A dict that drops its least recently used entries once it has more than ``limit``.

    Storing an entry uses it, and so does ``use``. Other reads leave the order alone, which is
    oldest first.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._entries: dict[K, V] = {}

    def use(self, key: K) -> V | None:
        """Like ``get``, but the entry becomes the most recent."""
        if key in self._entries:
            self[key] = self._entries[key]
        return self._entries.get(key)

    def __setitem__(self, key: K, value: V) -> None:
        self._entries.pop(key, None)
        self._entries[key] = value
        while len(self._entries) > self.limit:
            del self._entries[next(iter(self._entries))]

    def __getitem__(self, key: K) -> V:
        return self._entries[key]

    def __delitem__(self, key: K) -> None:
        del self._entries[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
