"""JOINED

The plans that delete cache entries. No link is followed, and nothing else is touched.

A plan is sealed on its entry's sidecar, so an entry that is used before the plan's turn stays.

Routing, associations and pruning, for every host. Paths are absolute.
"""

import errno
import os
import stat
import time
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.caller import Caller, OnProgress
from pyroost.actors.change.lock import Lock
from pyroost.actors.change.messages import OnEvent
from pyroost.actors.reports import PyroostError
from pyroost.features import changing
from pyroost.features.last_use import last_use, seen_in_use_since
from pyroost.features.requests import Method, Params
from pyroost.features.run.activation import Activation, activation
from pyroost.features.scripts import run
from pyroost.features.scripts.run import GIVEN_OUT, find_needs
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.disk.sizes import Ledger, walk
from pyroost.locators.layouts.pyvenv import CONFIG
from pyroost.locators.model.plan import ASIDE, Plan, Remove, Result
from pyroost.locators.model.record import Selection, is_broken, why_broken
from pyroost.locators.scripts.cache import KEY, LOCK_SUFFIX, SIDECAR, read_sidecar
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.processes.usage import Usage, processes_using

_DAY = 86400
_MADE_BY_VENV = frozenset(
    {
        *("bin", "etc", "include", "lib", "lib64", "man", "share", "Include", "Lib", "Scripts"),
        *(".gitignore", ".lock", "CACHEDIR.TAG"),
    }
)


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


def plan_pruning(context: Context, root: str, older_than: float | None) -> Pruning:
    """With no ``older_than``, in days, it clears the cache."""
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


_MEASURING_TIMEOUT = 3600.0


async def script_environment(caller: Caller, script: str, deadline: Deadline) -> Selection:
    """The environment that the script maps to now, or why it has none. Nothing is built."""
    outcome = await caller.read(run.select, script, deadline=deadline)
    if outcome.status == "ok":
        return outcome.value
    reason = f"{outcome.value.reason}; but {outcome.reason}"
    return replace(outcome.value, reason=reason, complete=False)


async def associate_script(
    caller: Caller, script: str, environment: str | None, deadline: Deadline
) -> str | None:
    """Tie the script to an interpreter or an environment's folder, and return the interpreter.

    ``None`` undoes that.
    """
    interpreter = None
    if environment is not None:
        record = await caller.resolve(environment, "trusted", deadline)
        if is_broken(record):
            raise PyroostError(why_broken(record))
        interpreter = record.executable
    outcome = await caller.read(
        run.plan_association, script, interpreter, deadline=deadline, cached=False
    )
    await changing.apply_in_time(caller, outcome.value, deadline)
    return interpreter


async def script_association(caller: Caller, script: str, deadline: Deadline) -> str | None:
    """The interpreter that the script was tied to, even if it has since gone."""
    return (await caller.read(run.association, script, deadline=deadline)).value


async def prune(
    caller: Caller,
    older_than: float | None,
    deadline: Deadline,
    on_event: OnEvent,
    *,
    dry_run: bool,
) -> Pruning:
    """With no ``older_than``, clear the cache. The deadline is only for reaching the cache."""
    root = (await caller.read(run.cache_root, deadline=deadline)).value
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


class Readiness(Struct, frozen=True):
    """Whether a script can be started as things stand, and how."""

    code: Literal["cached", "associated", "unready"]
    """``cached``: in pyroost's cache, where whoever starts it should note the use.
    ``unready``: something has to be built or said first, which `pyroost script run` does."""
    activation: Activation | None = None


class ScriptParams(Params, frozen=True, kw_only=True):
    script: str


class AssociateParams(ScriptParams, frozen=True, kw_only=True):
    environment: str | None


async def _environment(
    caller: Caller, params: ScriptParams, deadline: Deadline, _: OnProgress
) -> Selection:
    return await script_environment(caller, params.absolute(params.script, caller), deadline)


async def _associate(
    caller: Caller, params: AssociateParams, deadline: Deadline, _: OnProgress
) -> str | None:
    script, given = params.absolute(params.script, caller), params.environment
    environment = None if given is None else params.absolute(given, caller)
    return await associate_script(caller, script, environment, deadline)


async def _association(
    caller: Caller, params: ScriptParams, deadline: Deadline, _: OnProgress
) -> str | None:
    return await script_association(caller, params.absolute(params.script, caller), deadline)


async def _readiness(
    caller: Caller, params: ScriptParams, deadline: Deadline, _: OnProgress
) -> Readiness:
    needs = await find_needs(caller, params.absolute(params.script, caller), deadline, to_run=True)
    record = needs.existing
    if record is None or needs.warnings or needs.shortfalls:
        return Readiness("unready")
    how = await activation(caller, record, deadline, params.variables)
    return Readiness("cached" if needs.is_in_cache(record) else "associated", how)


METHODS = (
    Method(
        "script/environment",
        "The environment that a PEP 723 script maps to, and why.",
        ScriptParams,
        Selection,
        _environment,
    ),
    Method(
        "script/readiness",
        "Whether a script can be started as things stand, and how.",
        ScriptParams,
        Readiness,
        _readiness,
    ),
    Method(
        "script/associate",
        "Tie a script to an environment, or untie it with null.",
        AssociateParams,
        str | None,
        _associate,
    ),
    Method(
        "script/association",
        "The interpreter that a script is tied to.",
        ScriptParams,
        str | None,
        _association,
    ),
)
