"""Everything that passes between the aggregator and a manager actor."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Generic, cast

from msgspec import Struct

from pyroost.actors.contracts.jobs import Errand
from pyroost.actors.contracts.reports import Status
from pyroost.actors.contracts.setup import ManagerSpec
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import Signatures
from pyroost.locators.model.notices import Notice
from pyroost.locators.model.record import Environment
from pyroost.supervision.policy.deadline import Deadline

if TYPE_CHECKING:  # a default spares the actors, which never look at the value
    from typing_extensions import TypeVar

    T = TypeVar("T", default=Any)
else:
    from typing import TypeVar

    T = TypeVar("T")

Shelf = Mapping[str, Environment]
"""Records by id."""
Slot = tuple[int, tuple[str, ...], bytes]


class Key(Struct, frozen=True):
    """Requests with the same key can share one operation."""

    caller: int
    """Whose collection this is for."""
    epoch: int
    """How often that caller has been reconfigured."""
    workspaces: tuple[str, ...]
    """The shelves that the operation replaces."""
    errand: bytes = b""
    """An errand and its context, encoded. It belongs to no collection."""

    @property
    def owner(self) -> int | bytes:
        """What a crash is held against. Errands belong to no caller, so each stands alone."""
        return self.errand or self.caller

    @property
    def slot(self) -> Slot:
        """The key without its epoch: new work waits until what it supersedes has ended."""
        return self.caller, self.workspaces, self.errand


class Ask(Struct, frozen=True, kw_only=True):
    """A request for a scan or an errand. Its ticket is answered exactly once."""

    ticket: int
    key: Key
    context: Context
    deadline: Deadline
    """Nothing starts or commits for it after this. Running work ends when it leaves."""
    closing_time: float
    fresh: bool
    """Only what is read after this request will do."""
    polling: bool = False
    """Say what was consulted. A failed probe is not tried again while that is unchanged."""
    streaming: bool = False
    errand: Errand | None = None


class Leave(Struct, frozen=True):
    """The request's deadline has come, or it was cancelled. It still waits for its answer."""

    ticket: int


class Reconfigure(Struct, frozen=True):
    """Discard the work of earlier epochs, and the shelves of any other workspaces."""

    ticket: int
    caller: int
    epoch: int
    workspaces: tuple[str, ...] | None
    """``None`` when the caller has closed."""


class Restate(Struct, frozen=True):
    """Send this caller's whole collection, for an aggregator that has restarted."""

    caller: int


class Outcome(Struct, Generic[T], frozen=True):
    """What came of a manager's work.

    The work gives what it found, the commit adds the status, and the ending adds what the kernel
    still holds. Only then is anyone told.
    """

    status: Status = "ok"
    reason: str | None = None
    blocked_on: tuple[str, ...] = ()
    committed: bool = False
    """The collection holds what this operation found."""
    shelves: Mapping[str, Shelf] = {}
    """Until the commit, by workspace. The same object as last time means that nothing changed."""
    undecided: Mapping[str, str] = {}
    """Places that are missing, or lack details, each with the reason."""
    real_workspaces: Mapping[str, str] = {}
    notices: tuple[Notice, ...] = ()
    name: str | None = None
    """What a plug-in calls itself."""
    unsettled: bool = False
    """The disk changed under the scan, so another look may find more."""
    value: T = cast(Any, None)
    """What an errand returned. The status is not ``ok`` if it had to do without some place."""
    error_code: str | None = None
    consulted: Signatures | None = None
    """After a poll: while these hold, so does the answer. ``None`` if nothing can vouch for it."""


class Answered(Struct, frozen=True):
    tickets: tuple[int, ...]
    outcome: Outcome


class Found(Struct, frozen=True):
    """Provisional records, for the requests that are streaming."""

    tickets: tuple[int, ...]
    environments: tuple[Environment, ...]


class Difference(Struct, frozen=True):
    workspace: str
    changed: tuple[Environment, ...]
    removed: tuple[str, ...]


class Committed(Struct, frozen=True):
    """How a collection has just changed. It is posted in the same step as the change."""

    manager: ManagerSpec
    caller: int
    differences: tuple[Difference, ...]
    real_workspaces: Mapping[str, str] = {}
    restated: bool = False
    """It is the whole collection, in answer to ``Restate``."""


ToManager = Ask | Leave | Reconfigure | Restate
FromManager = Answered | Found | Committed
