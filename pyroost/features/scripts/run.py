"""JOINED

What the script commands and methods ask of a worker. All of it only reads.

The plans that give a script its environment.

An entry of the cache is built in place, and its sidecar is written last, so that VS Code never
takes half an entry for a whole one. Scripts share entries, so installers run in no project.
A script that says where its packages come from gets an environment of its own, which uv keeps.

Date an entry that is about to be used, so that a prune spares it. Light to import.

No lock is taken, since everyone who looked at that moment would find the entry undecided.
The date is overwritten in place, which cannot bring back a sidecar that has been deleted.
We write and then look for a lock; a prune locks and then reads. So one sees the other.
``clear`` heeds no date, so the file also stays open until the script takes this process over.

Find out what a script needs, and then provide it: an environment that exists, or a build.

Finding out only reads, within a deadline, so the daemon does it too. Providing has no deadline,
and only the command does it.
"""

import os
import re
import time
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.caller import Caller
from pyroost.actors.change.messages import Event, OnEvent, Remark, StepBegan
from pyroost.actors.reports import DeadlineExceeded, PyroostError
from pyroost.features.changing import apply
from pyroost.features.scripts.indexes import SOURCES_NOTE, index_digest, is_from_other_indexes
from pyroost.locators.common.project_tools import MISLEADING
from pyroost.locators.disk.calls import PathBlocked
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.disk.syscalls import replace_file
from pyroost.locators.layouts.identify import identify
from pyroost.locators.model.notices import BadInput, as_warnings
from pyroost.locators.model.plan import Call, Plan, Remove, Replace, Result, Run, Write
from pyroost.locators.model.record import Environment, Selection, is_within
from pyroost.locators.scripts.cache import (
    LOCK_SUFFIX,
    SIDECAR,
    Sidecar,
    cache_key,
    certain_kind,
    inspect_contents,
    launcher_of,
    own_root,
    read_sidecar,
    scripts_enabled,
)
from pyroost.locators.scripts.metadata import (
    MetadataError,
    NoBlock,
    ScriptMetadata,
    ignored_keys,
    parse_script,
)
from pyroost.locators.scripts.routing import (
    UnreadableAssociation,
    Unusable,
    associated_environment,
    association_file,
    cached_entry,
    encode_association,
    newest,
    read_association,
)
from pyroost.locators.tools.script import prefer_for_script
from pyroost.locators.tools.uv.scripts import (
    lock_file,
    script_environment,
    sources_digest,
    why_uv_is_needed,
)
from pyroost.locators.tools.uv.settings import uv_tool
from pyroost.supervision.deadlines import Deadline


class Survey(Struct, frozen=True):
    """What a script asks for, and what there is for it already."""

    metadata: ScriptMetadata
    root: str
    associated: Environment | None
    cached: Environment | None
    uv: str | None
    ignored: tuple[str, ...]
    for_uv: str | None
    """The lock file or setting for whose sake uv, and not the cache, must keep the environment."""
    indexes: str | None
    """The digest of the user's index settings, if the script has dependencies."""


def survey_script(context: Context, script: str, with_association: bool) -> Survey:
    root = cache_root(context)
    data = _read_script(script, context)
    metadata, fault, associated = ScriptMetadata(), None, None
    try:
        metadata = parse_script(data, script)
    except NoBlock as error:
        raise BadInput(str(error)) from None
    except MetadataError as error:  # as in routing, an association outlasts a faulty block
        fault = str(error)
    try:
        if with_association:
            associated = associated_environment(script, metadata, context)
    except UnreadableAssociation as error:
        raise BadInput(str(error)) from None
    except Unusable as error:
        context.disk.notes.notice("association-unusable", str(error), script)
    if fault and not associated:
        raise BadInput(fault)
    entry = cached_entry(metadata, context)
    cached = entry.environment if entry and not entry.moved else None
    indexes = index_digest(context) if metadata.dependencies else None
    if cached and is_from_other_indexes(str(cached.prefix), indexes, context):
        cached = None
    ignored = () if fault else ignored_keys(data, script)
    uv, for_uv = uv_tool(context).executable, why_uv_is_needed(script, metadata, context)
    if for_uv and associated:
        message = f"{for_uv} is not followed, since the script is associated with an environment"
        context.disk.notes.notice("setting-not-followed", message, script)
        for_uv = None
    if for_uv and not uv:
        raise BadInput(f"only uv can follow {for_uv}: install it, as with `pipx install uv`")
    return Survey(metadata, root, associated, cached, uv, ignored, for_uv, indexes)


def cache_root(context: Context) -> str:
    """The real path of the cache, once it is known to answer. It need not exist yet."""
    _require_scripts(context)
    root = own_root(context)
    try:
        if certain_kind(root, context) != "missing":
            context.disk.read_listing(root)
    except OSError as error:
        raise BadInput(f"cannot use the script cache {root}: {error.strerror}") from None
    return context.disk.real(root)


def select(context: Context, script: str) -> Selection:
    preference = prefer_for_script(script, context)
    if preference is None:
        _require_scripts(context)
        try:
            parse_script(_read_script(script, context), script)
        except MetadataError as error:
            return Selection(None, str(error))
        return Selection(None, f"{script} changed while it was being read", complete=False)
    path = preference.path
    record = identify(path, context, "known", as_alias=False) if path else None
    return Selection(record, preference.reason)


def association(context: Context, script: str) -> str | None:
    _require_scripts(context)
    if context.disk.kind(script) == "unknown":  # its real path is the key
        raise BadInput(f"no answer from {script}")
    try:
        return read_association(script, context)
    except UnreadableAssociation as error:
        raise BadInput(str(error)) from None


def plan_association(context: Context, script: str, interpreter: str | None) -> Plan:
    """It is not sealed: of two callers who choose at once, the later one wins."""
    association(context, script)  # what cannot be read is not ours to replace
    folder, name = os.path.split(association_file(script, context))
    file = os.path.join(context.disk.real(folder), name)
    plan = Plan(action="use", prefix=file)
    if interpreter is None:
        return plan.adding(Remove(file))
    _read_metadata(script, context)
    contents = encode_association(context.disk.real(script), interpreter)
    return plan.adding(Write(file, contents.decode(), mode=0o600))


def _require_scripts(context: Context) -> None:
    if not scripts_enabled(context):
        raise BadInput("script environments are turned off, by PYROOST_SCRIPTS=0 or the settings")


def _read_metadata(script: str, context: Context) -> ScriptMetadata:
    try:
        return parse_script(_read_script(script, context), script)
    except MetadataError as error:
        raise BadInput(str(error)) from None


def _read_script(script: str, context: Context) -> bytes:
    try:
        certain_kind(script, context)
        return context.disk.read_bytes(script)
    except PathBlocked as error:
        raise BadInput(f"no answer from {error.filename}") from None
    except OSError as error:
        raise BadInput(f"cannot read {script}: {error.strerror}") from None


class Base(Struct, frozen=True):
    """The Python to build on."""

    executable: str
    version: str


def plan_entry(context: Context, survey: Survey, base: Base) -> Plan:
    """Make sure that the entry is whole. If it is already, the plan only dates it."""
    base = Base(context.disk.real(base.executable), base.version)
    packages = survey.metadata.dependencies
    key = cache_key(base.executable, packages, windows=context.windows)
    prefix = os.path.join(survey.root, key)
    plan = Plan(action="build", prefix=prefix, lock_beside=True)
    # Sealed first, since another command may be building it while we look.
    plan = with_fingerprint(plan, context, relied_on=[prefix, os.path.join(prefix, SIDECAR)])
    verdict = inspect_contents(prefix, context)
    if verdict.state in ("uncertain", "foreign"):
        return plan.refusing(verdict.state, f"{verdict.reason}, so it was left as it is")
    sidecar = read_sidecar(prefix, context) if verdict.environment and not verdict.moved else None
    if is_from_other_indexes(prefix, survey.indexes, context):
        plan = replace(plan, needs_idle=True)  # a script that runs there must keep its packages
    elif sidecar and Base(context.disk.real(sidecar.base), sidecar.version) == base:
        return plan.adding(Call.of("note that it is used", _renew, prefix, base))
    commands = _commands(prefix, launcher_of(prefix, context), base, packages, survey.uv)
    return plan.adding(
        Replace(prefix),
        *(Run(command, variables=dict.fromkeys(MISLEADING)) for command in commands),
        Call.of("check it, and mark it as whole", _finish, prefix, base, survey.indexes),
    )


def plan_python(script: str, uv: str, requires_python: str | None) -> Plan:
    """Have uv install a Python. It keeps its own folder whole, so there is nothing to undo."""
    request = "cpython" + "".join((requires_python or "").split())
    # The user's PATH is not ours to change.
    step = Run((uv, "python", "install", request), variables={"UV_PYTHON_INSTALL_BIN": "0"})
    return Plan(action="build", prefix=script, steps=(step,))


def plan_with_uv(context: Context, script: str, survey: Survey, install_python: bool) -> Plan:
    """Have uv follow the script's lock file and settings, in an environment in its own cache."""
    assert survey.uv
    options = ["--quiet", *([] if install_python else ["--no-python-downloads"])]
    if lock_file(script, context):
        options.append("--locked")
    digest = sources_digest(script, survey.metadata, context) + (survey.indexes or "")
    prefix = script_environment(script, context)
    # uv would keep a package of the right name and version, whichever index it came from.
    if prefix and context.disk.text(os.path.join(prefix, SOURCES_NOTE)) != digest:
        options.append("--reinstall")
    # `uv run` reads the settings beside the script, but `uv sync` those of the current folder.
    sync = Run(
        (survey.uv, "sync", *options, "--script", script),
        folder=os.path.dirname(script),
        variables=dict.fromkeys(MISLEADING),
    )
    note = Call.of("note where its packages came from", _note_sources, script, digest)
    return Plan(action="build", prefix=script, steps=(sync, note))


def _note_sources(context: Context, script: str, digest: str) -> None:
    if prefix := script_environment(script, context):
        with suppress(OSError):  # the next run then only installs again
            replace_file(os.path.join(prefix, SOURCES_NOTE), digest.encode())


def built_entry(context: Context, prefix: str) -> Environment:
    verdict = inspect_contents(prefix, context)
    if verdict.environment is None:
        raise BadInput(verdict.reason)
    return verdict.environment


def made_by_uv(context: Context, script: str) -> Environment:
    prefix = script_environment(script, context)
    record = identify(prefix, context, "known") if prefix else None
    if record is None:
        raise BadInput(f"uv kept no environment for {script}: is its cache turned off?")
    return record


def _commands(
    prefix: str, python: str, base: Base, packages: tuple[str, ...], uv: str | None
) -> list[tuple[str, ...]]:
    if uv:
        options = ["--quiet", "--no-project", "--no-python-downloads"]
        create = (uv, "venv", *options, "--python", base.executable, prefix)
        install = (uv, "pip", "install", "--python", python, *packages)
    else:
        # Setting up pip takes seconds, and Debian ships it apart.
        create = (base.executable, "-m", "venv", *([] if packages else ["--without-pip"]), prefix)
        options = ["--no-user", "--no-input", "--disable-pip-version-check"]
        install = (python, "-m", "pip", "install", *options, *packages)
    return [create, install] if packages else [create]


def _finish(context: Context, prefix: str, base: Base, indexes: str | None) -> None:
    sidecar = Sidecar(base.executable, base.version, datetime.now(UTC))
    verdict = inspect_contents(prefix, context, sidecar)
    if verdict.environment is None:
        raise BadInput(f"the new environment is not usable: {verdict.reason}")
    if indexes:
        replace_file(os.path.join(prefix, SOURCES_NOTE), indexes.encode())
    replace_file(os.path.join(prefix, SIDECAR), sidecar.encode())


def _renew(context: Context, prefix: str, base: Base) -> None:
    with suppress(OSError):  # a full disk must not stop a script that could run
        _finish(context, prefix, base, None)


GIVEN_OUT = ".given-out"
_DATE = re.compile(rb'"lastUsedAt"\s*:\s*"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z)"')


def note_use(prefix: str) -> bool:
    """Whether this entry, which was valid a moment ago, can be used as it is."""
    sidecar = os.path.join(prefix, SIDECAR)
    try:
        with open(sidecar, "r+b", opener=_without_following) as file:
            dates = list(_DATE.finditer(file.read()))
            if len(dates) != 1:  # an unusual spelling, which a build plan will write afresh
                return False
            file.seek(dates[0].start(1))
            file.write(_now())
            if os.name == "posix":  # on Windows, an open file could not be replaced
                os.dup(file.fileno())
    except OSError:
        pass  # a cache that cannot be written can still be used
    return not os.path.lexists(prefix + LOCK_SUFFIX) and os.path.isfile(sidecar)


def note_given_out(prefix: str) -> None:
    """Mark an entry whose interpreter the user has been given, and so may start directly."""
    if os.path.isfile(os.path.join(prefix, SIDECAR)):
        with suppress(OSError), open(os.path.join(prefix, GIVEN_OUT), "x"):
            pass


def _without_following(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0))


def _now() -> bytes:
    seconds, milliseconds = divmod(time.time_ns() // 1_000_000, 1000)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{milliseconds:03}Z".encode()


SURVEY_TIMEOUT = 2.0
UPGRADE_TIMEOUT = 1.5
"""With an environment at hand, a search for a newer Python is worth no more than this."""
_MAX_PLANS = 5
"""A plan is made anew each time that another command gets to the entry first."""


class Needs(Struct, frozen=True):
    """What there is for a script, and what could be built for it."""

    survey: Survey
    existing: Environment | None = None
    """The one to use, if nothing better can be built."""
    base: Base | None = None
    newest_found: str | None = None
    """The newest Python's version, if none is suitable."""
    shortfalls: tuple[str, ...] = ()
    """Why the search may have missed a better Python."""
    warnings: tuple[str, ...] = ()

    def is_in_cache(self, record: Environment) -> bool:
        return record.kind == "script" and is_within(str(record.prefix), self.survey.root)


async def find_needs(caller: Caller, script: str, deadline: Deadline, *, to_run: bool) -> Needs:
    """``to_run`` honours an association, and does not wait long for something better."""
    # The search for uv may meet a dead folder on PATH, and must leave time for the rest.
    timeout = min(SURVEY_TIMEOUT, deadline.length / 3)
    outcome = await caller.read(survey_script, script, to_run, deadline=deadline, timeout=timeout)
    survey, warnings = outcome.value, as_warnings(outcome.notices)
    if survey.associated or survey.for_uv:
        return Needs(survey, survey.associated, warnings=warnings)

    cached, wanted = survey.cached, survey.metadata.requires_python
    hurried = to_run and cached is not None
    limit = UPGRADE_TIMEOUT if hurried else deadline.length * 0.9
    report = await caller.look("global", deadline.capped(limit), fresh=True)
    unfinished = [] if hurried else [m for m in report.managers if m.status != "ok"]
    shortfalls = tuple(f"{m.name}: {m.reason}" for m in unfinished)
    bases = [each for each in report.environments if not each.problem]
    best = newest([cached, *bases] if cached else bases, wanted)
    if best is None:
        latest = newest(bases, None)
        return Needs(survey, None, None, latest.version if latest else None, shortfalls, warnings)
    # Even an entry that exists gets its base, for the case that a prune comes first.
    existing = best if best is cached else None
    executable = best.base_executable if existing else best.executable
    assert executable and best.version
    return Needs(survey, existing, Base(executable, best.version), None, shortfalls, warnings)


class Provider:
    """Gives one script its environment. What the user should know goes to ``on_event``.

    Each look at the disk, before and after a build, gets ``timeout`` seconds.
    """

    def __init__(self, caller: Caller, script: str, timeout: float, on_event: OnEvent) -> None:
        self._caller = caller
        self._script = script
        self._timeout = timeout
        self._on_event = on_event
        self.complete = True
        """Whether every Python that might have been newer was considered."""

    async def provide(self, *, to_run: bool, install_python: bool) -> Environment:
        """Raises ``PyroostError``, unless it is ``to_run`` and an older entry will do."""
        needs = await find_needs(self._caller, self._script, self._deadline(), to_run=to_run)
        survey = needs.survey
        if not (needs.existing or needs.base or survey.for_uv) and install_python and survey.uv:
            plan = plan_python(self._script, survey.uv, survey.metadata.requires_python)
            self._check(await self._apply(plan), "uv could not install a Python")
            needs = await find_needs(self._caller, self._script, self._deadline(), to_run=to_run)
        for warning in needs.warnings:
            self._warn(warning)
        if survey.for_uv:
            return await self._leave_to_uv(survey, install_python)
        for shortfall in needs.shortfalls:
            self.complete = False
            self._warn(f"a Python may have been missed: {shortfall}")
        if not (needs.existing or needs.base):
            error = PyroostError if self.complete else DeadlineExceeded
            raise error(self._no_python(needs, asked=install_python))
        if survey.ignored and not (to_run and needs.existing):
            self._warn(f"{self._script}: pyroost does not apply {', '.join(survey.ignored)}")
        return await self._reuse_or_build(needs, make_do=to_run)

    async def _leave_to_uv(self, survey: Survey, install_python: bool) -> Environment:
        request = (self._script, survey, install_python)
        planned = await self._caller.read(
            plan_with_uv, *request, deadline=self._deadline(), cached=False
        )
        self._check(await self._apply(planned.value), f"cannot follow {survey.for_uv}")
        outcome = await self._caller.read(
            made_by_uv, self._script, deadline=self._deadline(), cached=False
        )
        return outcome.value

    async def _reuse_or_build(self, needs: Needs, *, make_do: bool) -> Environment:
        existing, older = needs.existing, needs.survey.cached
        if existing:
            is_usable = not needs.is_in_cache(existing) or note_use(str(existing.prefix))
            if is_usable or needs.survey.associated:
                return existing
        assert needs.base
        result = await self._build(needs.survey, needs.base)
        may_stay = make_do and result.status != "done" and not existing
        if may_stay and older and note_use(str(older.prefix)):
            self._warn(
                f"could not build on Python {needs.base.version}: {result.reason}; staying on "
                f"{older.version} (an upper bound in requires-python ends these attempts)"
            )
            return older
        failure = f"no environment for {self._script}"
        if result.code == "in-use":
            failure += f": {result.prefix} has other indexes' packages, and is in use"
        self._check(result, failure)
        note_use(result.prefix)
        outcome = await self._caller.read(
            built_entry, result.prefix, deadline=self._deadline(), cached=False
        )
        return outcome.value

    async def _build(self, survey: Survey, base: Base) -> Result:
        for _ in range(_MAX_PLANS):
            outcome = await self._caller.read(
                plan_entry, survey, base, deadline=self._deadline(), cached=False
            )
            plan, tool = outcome.value, "uv" if survey.uv else "venv and pip"
            news = f"building {plan.prefix} on Python {base.version}, with {tool}"
            result = await self._apply(plan, news if Replace(plan.prefix) in plan.steps else None)
            if result.code != "stale":
                break
        return result

    async def _apply(self, plan: Plan, announcement: str | None = None) -> Result:
        def hear(event: Event) -> None:
            nonlocal announcement
            # Not until the first step is it certain that no other command is building it for us.
            if announcement and isinstance(event, StepBegan):
                self._on_event(Remark(announcement))
                announcement = None
            self._on_event(event)

        (result,) = await apply(self._caller, [plan], hear)
        return result

    def _no_python(self, needs: Needs, *, asked: bool) -> str:
        wanted = needs.survey.metadata.requires_python or "3"
        found = f" (the newest is {needs.newest_found})" if needs.newest_found else ""
        if not needs.survey.uv:
            remedy = "install one, or install uv and pass --install-python"
        elif asked:
            remedy = "uv did not provide one either"
        else:
            remedy = "pass --install-python to have uv install one"
        return f"{self._script} needs Python {wanted}, and none was found{found}; {remedy}"

    def _check(self, result: Result, failure: str) -> None:
        if result.status != "done":
            raise PyroostError(f"{failure}: {result.reason}")

    def _warn(self, message: str) -> None:
        self._on_event(Remark(f"warning: {message}"))

    def _deadline(self) -> Deadline:
        return self._caller.deadline_after(self._timeout)
