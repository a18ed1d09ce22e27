"""The daemon's own codes, requests, results and notifications. All of it is public, as JSON."""

from msgspec import Struct

from pyroost.actors.messages import Change
from pyroost.actors.reports import ManagerStatistics, Progress
from pyroost.features.requests import Params
from pyroost.features.watching import Coverage
from pyroost.supervision import rpc
from pyroost.supervision.rpc import Id

PROTOCOL = 1

PROGRESS = "progress"
CHANGE = "change"
COVERAGE = "coverage"

FAILED = -32000
BAD_QUESTION = -32002
OUT_OF_TIME = -32003


class Limits(Struct, frozen=True, kw_only=True):
    """Past any of these, the daemon refuses at once and says which."""

    message_bytes: int = 1 << 20
    nesting: int = rpc.MAX_NESTING
    stall_seconds: float = 30.0
    connections: int = 512
    requests_per_connection: int = 64
    requests: int = 1024
    contexts_in_use: int = 256
    contexts_remembered: int = 16

    def per_connection(self) -> rpc.ConnectionLimits:
        return rpc.ConnectionLimits(
            self.message_bytes, self.requests_per_connection, self.stall_seconds
        )


class NoParams(Struct, frozen=True, forbid_unknown_fields=True):
    """The parameters of a method that takes none."""


class Hello(Struct, frozen=True, kw_only=True):
    """Who the daemon is and what it serves, so that a client can tell whether to use it."""

    version: str
    protocol: int
    pid: int
    methods: tuple[str, ...]
    surroundings: tuple[str, ...]


class RequestInFlight(Struct, frozen=True):
    """A request that the daemon is still working on, and for how many seconds it has been."""

    method: str
    elapsed: float


class DaemonStatus(Struct, frozen=True, kw_only=True):
    """A snapshot of the daemon: its load, its managers and its limits."""

    version: str
    pid: int
    socket: str | None
    uptime: float
    connections: int
    contexts: int
    answered: int
    requests: tuple[RequestInFlight, ...]
    managers: tuple[ManagerStatistics, ...]
    dead_paths: tuple[str, ...]
    limits: Limits


class SubscribeParams(Params, frozen=True, kw_only=True):
    """A request for a snapshot of the environments, and then for each change."""

    watch: bool = False


class ProgressParams(Struct, frozen=True):
    """A notification of how far the request ``id`` has got."""

    id: Id
    progress: Progress


class ChangeParams(Struct, frozen=True):
    """A notification of a change to the environments, for the subscription ``id``."""

    id: Id
    change: Change


class CoverageParams(Struct, frozen=True):
    """A notification of how the first scan ended, for the subscription ``id``."""

    id: Id
    coverage: Coverage


class CancelParams(Struct, frozen=True):
    """A notification from the client that cancels its request ``id``."""

    id: Id
