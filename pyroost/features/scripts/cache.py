"""``script prune`` and ``script clear``: delete entries of the cache, and touch nothing else.

No link is followed. A plan's fingerprint covers its entry's sidecar, so an entry that is used
before the plan's turn stays.
"""

from __future__ import annotations

import errno
import os
import stat
import time
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.change.lock import Lock
from pyroost.actors.change.messages import OnEvent
from pyroost.features import changing
from pyroost.features.last_use import last_use, seen_in_use_since
from pyroost.features.scripts.building import (
    GIVEN_OUT,
    cache_root,
)
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.disk.sizes import Ledger, walk
from pyroost.locators.layouts.pyvenv import CONFIG
from pyroost.locators.model.plan import ASIDE, Plan, Remove, Result
from pyroost.locators.scripts.cache import (
    KEY,
    LOCK_SUFFIX,
    SIDECAR,
    read_sidecar,
)
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.processes.usage import Usage, processes_using

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller

_DAY = 86400
_MADE_BY_VENV = frozenset(
    {
        *("bin", "etc", "include", "lib", "lib64", "man", "share", "Include", "Lib", "Scripts"),
        *(".gitignore", ".lock", "CACHEDIR.TAG"),
    }
)
_MEASURING_TIMEOUT = 3600.0


class Disposal(Struct, frozen=True):
    """What becomes of one name in the cache, as ``--json`` prints it."""

    path: str
    action: Literal["removed", "unlocked", "ignored", "locked", "failed"]
    freed: int = 0
    """Bytes."""
    reason: str | None = None


class Pruning(Struct, frozen=True):
    """What pruning the cache at ``root`` comes to, or would if every plan succeeded."""

    root: str
    disposals: tuple[Disposal, ...]
    plans: dict[str, Plan]
    """By the path of the disposal that each brings about."""
    shared: int
    """The removed bytes that other hard links keep, as a rule in uv's own cache."""


async def prune(
    caller: Caller,
    older_than: float | None,
    deadline: Deadline,
    on_event: OnEvent,
    *,
    dry_run: bool,
) -> Pruning:
    """Delete the entries that are due, or with no ``older_than``, all of them.

    The deadline is only for reaching the cache.
    """
    root = (await caller.read(cache_root, deadline=deadline)).value
    if not dry_run:
        await changing.settle_journal(caller, caller.deadline_after(deadline.length), on_event)
    outcome = await caller.read(
        plan_pruning,
        root,
        older_than,
        deadline=caller.deadline_after(_MEASURING_TIMEOUT),
        cached=False,
    )
    pruning = outcome.value
    if dry_run or not pruning.plans:
        return pruning
    results = await changing.apply(caller, list(pruning.plans.values()), on_event)
    by_path = dict(zip(pruning.plans, results, strict=True))
    disposals = [
        as_applied(each, by_path[each.path]) if each.path in by_path else each
        for each in pruning.disposals
    ]
    return replace(pruning, disposals=tuple(disposals))


def plan_pruning(context: Context, root: str, older_than: float | None) -> Pruning:
    """Decide on each name in the cache. With no ``older_than``, in days, all entries go."""
    try:
        listed = [name for name in os.listdir(root) if not name.startswith(ASIDE)]
    except FileNotFoundError:
        listed = []
    stems = {name: name.removesuffix(LOCK_SUFFIX) for name in listed}
    names = {s if KEY.fullmatch(s) or s in stems else name for name, s in stems.items()}
    prefixes = [os.path.join(root, name) for name in sorted(names)]
    # pyroost starts a script by its entry's real path, so no link has to be followed.
    pruner = _Pruner(root, older_than, processes_using(prefixes, os.path.normpath), context)
    disposals = []
    for prefix in prefixes:
        try:
            disposal = pruner.dispose_of(prefix)
        except OSError as error:
            reason = f"{error.filename or prefix}: {error.strerror or error}"
            disposal = Disposal(prefix, "failed", reason=reason)
        if disposal:
            disposals.append(disposal)
    return Pruning(root, tuple(disposals), pruner.plans, pruner.ledger.kept)


def as_applied(disposal: Disposal, result: Result) -> Disposal:
    """What became of a disposal whose plan had this result."""
    if result.status == "done" and not result.warnings:
        return disposal
    if result.code == "stale":
        return Disposal(disposal.path, "locked", reason="it has just been used or rebuilt")
    reason = result.reason or "; ".join(result.warnings)
    is_busy = result.code in ("locked", "in-use")
    return Disposal(disposal.path, "locked" if is_busy else "failed", reason=reason)


class _Pruner:
    """Decides on one entry after another, and collects the plans and the sizes."""

    def __init__(
        self, root: str, older_than: float | None, users: dict[str, list[Usage]], context: Context
    ) -> None:
        self._root = root
        self._cutoff = None if older_than is None else time.time() - older_than * _DAY
        self._users = users
        self._context = context
        self.ledger = Ledger()
        self.plans: dict[str, Plan] = {}

    def dispose_of(self, prefix: str) -> Disposal | None:
        # Only a removal may take over a lock that VS Code has retained.
        plan = Plan(action="remove", prefix=prefix, lock_beside=True, is_cache=True)
        plan = with_fingerprint(
            plan, self._context, relied_on=[prefix, os.path.join(prefix, SIDECAR)]
        )
        if not _is_entry(prefix, self._context):
            reason = "it is not a cache entry"
            return Disposal(prefix, "ignored", reason=reason) if self._cutoff is None else None
        lock = Lock(prefix).state()
        abandoned = lock.name == "dead"
        due = self._is_due(prefix, abandoned=abandoned)
        if not (due or abandoned):
            return None
        if lock.name in ("held", "malformed"):
            return Disposal(prefix, "locked", reason=f"its lock {lock.description}")
        if not (due and os.path.lexists(prefix)):
            if lock.name == "free":
                return None
            self.plans[prefix + LOCK_SUFFIX] = plan  # with no steps, it only locks and unlocks
            return Disposal(prefix + LOCK_SUFFIX, "unlocked")
        if prefix in self._users:
            return Disposal(prefix, "locked", reason=str(self._users[prefix][0]))
        freed = self._measure(prefix)
        self.plans[prefix] = replace(plan, steps=(Remove(prefix),), needs_idle=True)
        return Disposal(prefix, "removed", freed)

    def _is_due(self, prefix: str, *, abandoned: bool) -> bool:
        if self._cutoff is None:
            return True
        if sidecar := read_sidecar(prefix, self._context):
            if sidecar.last_used.timestamp() >= self._cutoff:
                return False
            # Whoever starts its interpreter directly, as cron may, leaves no date in the sidecar.
            record = self._context.identify(prefix)
            is_given_out = os.path.lexists(os.path.join(prefix, GIVEN_OUT))
            if record and is_given_out and last_use(record, self._context) is None:
                return False  # nor, on this file system, any other trace
            return not (record and seen_in_use_since(self._cutoff, record, self._context))
        for path in (prefix, prefix + LOCK_SUFFIX):
            if os.path.lexists(path):
                return abandoned or os.lstat(path).st_mtime < self._cutoff
        return False

    def _measure(self, prefix: str) -> int:
        """The bytes that removing it frees. Raises ``OSError`` if it cannot all be removed."""
        tree = walk(prefix)
        if tree.shortfall:
            raise OSError(tree.shortfall)
        if tree.mounts or tree.device != os.stat(self._root).st_dev:
            place = next(iter(tree.mounts), prefix)
            raise OSError(errno.EBUSY, "another file system is mounted here", place)
        return self.ledger.add(tree)


def _is_junction(status: os.stat_result) -> bool:
    return bool(getattr(status, "st_reparse_tag", 0))


def _is_entry(prefix: str, context: Context) -> bool:
    """The cache may have been pointed at the wrong folder, so a fitting name is not enough."""
    has_key = KEY.fullmatch(os.path.basename(prefix)) is not None
    try:
        status = os.lstat(prefix)
    except FileNotFoundError:
        return has_key  # only its lock is there
    if not stat.S_ISDIR(status.st_mode) or _is_junction(status):
        return False
    if not has_key:
        return os.path.isfile(os.path.join(prefix, CONFIG)) and bool(read_sidecar(prefix, context))
    names = set(os.listdir(prefix))
    half_made = names <= _MADE_BY_VENV and os.path.lexists(prefix + LOCK_SUFFIX)
    return CONFIG in names or not names or half_made or bool(read_sidecar(prefix, context))
