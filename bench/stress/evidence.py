"""What a run writes down for the checker. Times are ``time.monotonic``, which processes share."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

IN_PLACE, IN_TRASH, EMPTIED = "whole in its place", "whole in the trash", "emptied"
ALTERED = "altered in its place"
COURSES = {
    "rm": (IN_PLACE, IN_TRASH),
    "rm --now": (IN_PLACE, EMPTIED),
    "undo": (IN_TRASH, IN_PLACE),
    "trash empty": (IN_TRASH, EMPTIED),
}
"""For each command, the state in which it finds an environment and that in which it leaves it."""


class Listing(NamedTuple):
    """A report, cut down to the run's own environments."""

    statuses: dict[str, str]
    confirmed: frozenset[str]
    stale: frozenset[str]
    repeats: int = 0
    """How many of its records have the id of an earlier one."""
    walk_blocked_on: tuple[str, ...] = ()


class Choice(NamedTuple):
    """An answer of ``which`` or ``resolve``."""

    prefix: str | None
    reason: str = ""
    complete: bool = True


class Change(NamedTuple):
    at: float
    sequence: int
    type: str
    records: dict[str, str]
    """The prefix of each record, by id."""


@dataclass(eq=False)
class Call:
    method: str
    context: str = ""
    deadline: float | None = None
    private: bool = False
    """Whether nobody else uses the context, and this client asks one thing at a time."""
    place: str | None = None
    """The one place that a refresh was for, if it was not for all."""
    watching: bool = False
    expected: Choice | None = None
    """The right answer, with words that its reason must hold."""
    sent: float = 0.0
    cancelled: float | None = None
    abandoned: float | None = None
    """When the client hung up on it."""
    answered: float | None = None
    covered: float | None = None
    """When a subscription heard how its first look ended."""
    first_look: dict[str, str] = field(default_factory=dict)
    error: dict[str, Any] | None = None
    listing: Listing | None = None
    choice: Choice | None = None
    so_far: dict[str, str] = field(default_factory=dict)
    """The managers that its progress has shown to have settled, with their statuses."""
    outstanding: list[str] | None = None
    changes: list[Change] = field(default_factory=list)
    afterwords: list[str] = field(default_factory=list)
    """The messages that bore its id after its answer."""

    @property
    def settled(self) -> float | None:
        """The moment that its deadline bounds."""
        return self.covered if self.method == "subscribe" else self.answered

    def __str__(self) -> str:
        return f"{self.method} in {self.context or '-'} at {self.sent:.3f} ({self.deadline} s)"


@dataclass
class Life:
    """One environment. Between ``begun`` and ``made``, or ``doomed`` and ``gone``, it is half."""

    place: str
    begun: float
    made: float = math.inf
    doomed: float = math.inf
    gone: float = math.inf


class Scan(NamedTuple):
    """One run of a plug-in, by its own log."""

    manager: str
    context: str
    mood: str
    began: float
    last_seen: float


class Write(NamedTuple):
    """A cache file that a plug-in's scan asked for, and when it was written."""

    context: str
    mood: str
    began: float
    at: float


class Entitled(NamedTuple):
    """Managers that had no fault of their own, and so had to be ``ok``."""

    call: Call
    statuses: dict[str, str]


class Twins(NamedTuple):
    """The records of one context, from the daemon and from a command that worked alone."""

    context: str
    at: float
    warm: list[dict[str, Any]]
    cold: list[dict[str, Any]]


class Start(NamedTuple):
    """A record with no problem, and how its interpreter exited."""

    executable: str
    status: int


class Trial(NamedTuple):
    """One change, once all its processes have ended."""

    command: str
    fate: str
    prefix: str
    life: tuple[float, float, float, float]
    statuses: list[str]
    """What each command that lived to answer said."""
    state: str
    """One of the command's two in ``COURSES``, or else what is wrong."""
    due: str | None
    """The state that it had to end in, if that is known."""
    receipts: int
    remains: int
    """Journals, and folders set aside that the trash does not know."""
    lost: list[str]
    """The user's own files that are neither in their place nor in the trash."""


class Gap(NamedTuple):
    """A quiet spell in a private context: from the end of one call to the start of the next."""

    stream: Call
    after: Call
    end: float


class Comparison(NamedTuple):
    """A subscription at rest, and what the disk held then."""

    stream: Call
    at: float
    truth: frozenset[str]
    under: str = ""
    """The folder that was compared, if it was not the whole run's."""


class Usage(NamedTuple):
    """The daemon at rest. The two tables are by kind of process."""

    strays: list[str]
    descriptors: dict[str, int]
    megabytes: dict[str, float]


@dataclass
class Evidence:
    """One round's worth. Its subscriptions begin and end within it."""

    root: str
    places: dict[str, tuple[str, ...]]
    """The places that each context can see."""
    lives: dict[str, Life]
    calls: list[Call] = field(default_factory=list)
    scans: list[Scan] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    entitled: list[Entitled] = field(default_factory=list)
    twins: list[Twins] = field(default_factory=list)
    starts: list[Start] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    bait_taken: list[str] = field(default_factory=list)
    """The files of a stranger's that were run."""
    mishaps: list[str] = field(default_factory=list)
    """What should never happen, and belongs to no call."""
