"""The errands behind a script's environment: survey what there is, and plan what is missing.

An entry of the cache is built in place, and its sidecar is written last, so that VS Code never
takes half an entry for a whole one. Scripts share entries, so installers run in no project.
A script that says where its packages come from gets an environment of its own, which uv keeps.
"""

import os
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from pyroost._script_claim import dates_in
from pyroost.locators.common.project_tools import MISLEADING
from pyroost.locators.disk.calls import PathBlocked
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.disk.syscalls import replace_file
from pyroost.locators.layouts.identify import identify
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Call, Plan, Replace, Run
from pyroost.locators.model.record import Environment, is_within
from pyroost.locators.scripts.cache import (
    SIDECAR,
    SOURCES_NOTE,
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
    cached_entry,
)
from pyroost.locators.tools.uv.indexes import index_digest, is_from_other_indexes
from pyroost.locators.tools.uv.scripts import (
    lock_file,
    script_environment,
    sources_digest,
    why_uv_is_needed,
)
from pyroost.locators.tools.uv.settings import uv_tool

GIVEN_OUT = ".given-out"
"""In an entry whose interpreter the user has been given."""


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

    def is_in_cache(self, record: Environment) -> bool:
        return record.kind == "script" and is_within(str(record.prefix), self.root)


class Base(Struct, frozen=True):
    """The Python to build on."""

    executable: str
    version: str


def survey_script(context: Context, script: str, with_association: bool) -> Survey:
    """Read a script's block, and find what there is for it already. Nothing is run."""
    root = cache_root(context)
    data = read_script(script, context)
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
    if cached and not _can_be_claimed(str(cached.prefix), indexes, context):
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
    require_scripts(context)
    root = own_root(context)
    try:
        if certain_kind(root, context) != "missing":
            context.disk.read_listing(root)
    except OSError as error:
        raise BadInput(f"cannot use the script cache {root}: {error.strerror}") from None
    return context.disk.real(root)


def require_scripts(context: Context) -> None:
    if not scripts_enabled(context):
        raise BadInput("script environments are turned off, by PYROOST_SCRIPTS=0 or the settings")


def read_script(script: str, context: Context) -> bytes:
    try:
        certain_kind(script, context)
        return context.disk.read_bytes(script)
    except PathBlocked as error:
        raise BadInput(f"no answer from {error.filename}") from None
    except OSError as error:
        raise BadInput(f"cannot read {script}: {error.strerror}") from None


def _can_be_claimed(prefix: str, indexes: str | None, context: Context) -> bool:
    """A date that is spelt unusually cannot be overwritten in place, so a plan writes it afresh."""
    sidecar = context.disk.read_undated(os.path.join(prefix, SIDECAR))
    can_be_dated = len(dates_in(sidecar)) == 1
    return can_be_dated and not is_from_other_indexes(prefix, indexes, context)


def plan_entry(context: Context, survey: Survey, base: Base, give_out: bool) -> Plan:
    """Plan to make the entry whole. If it is already, the plan only dates it.

    ``give_out`` marks that the user gets its interpreter, and so may start that directly.
    """
    base = Base(context.disk.real(base.executable), base.version)
    packages = survey.metadata.dependencies
    key = cache_key(base.executable, packages, windows=context.windows)
    prefix = os.path.join(survey.root, key)
    plan = Plan(action="build", prefix=prefix, lock_beside=True)
    # Fingerprinted first, since another command may be building it while we look.
    plan = with_fingerprint(plan, context, relied_on=[prefix, os.path.join(prefix, SIDECAR)])
    marking = [Call.of("note that it is given out", _give_out, prefix)] if give_out else []
    verdict = inspect_contents(prefix, context)
    if verdict.state in ("uncertain", "foreign"):
        return plan.refusing(verdict.state, f"{verdict.reason}, so it was left as it is")
    sidecar = read_sidecar(prefix, context) if verdict.environment and not verdict.moved else None
    if is_from_other_indexes(prefix, survey.indexes, context):
        plan = replace(plan, needs_idle=True)  # a script that runs there must keep its packages
    elif sidecar and Base(context.disk.real(sidecar.base), sidecar.version) == base:
        return plan.adding(Call.of("note that it is used", _renew, prefix, base), *marking)
    commands = _commands(prefix, launcher_of(prefix, context), base, packages, survey.uv)
    return plan.adding(
        Replace(prefix),
        *(Run(command, variables=dict.fromkeys(MISLEADING)) for command in commands),
        Call.of("check it, and mark it as whole", _finish, prefix, base, survey.indexes),
        *marking,
    )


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


def _give_out(_: Context, prefix: str) -> None:
    with suppress(OSError), open(os.path.join(prefix, GIVEN_OUT), "x"):
        pass


def built_entry(context: Context, prefix: str) -> Environment:
    """Describe an entry that a plan has just made whole."""
    verdict = inspect_contents(prefix, context)
    if verdict.environment is None:
        raise BadInput(verdict.reason)
    return verdict.environment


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
    digest = sources_digest(script, survey.metadata, context)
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


def made_by_uv(context: Context, script: str) -> Environment:
    """Describe the environment that uv has just filled for a script."""
    prefix = script_environment(script, context)
    record = identify(prefix, context, "known") if prefix else None
    if record is None:
        raise BadInput(f"uv kept no environment for {script}: is its cache turned off?")
    return record
