"""The plans that give a script its environment.

An entry of the cache is built in place, and its sidecar is written last, so that VS Code never
takes half an entry for a whole one. Scripts share entries, so installers run in no project.
A script that says where its packages come from gets an environment of its own, which uv keeps.
"""

import os
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import Struct

from pyroost.locators.common.project_tools import MISLEADING
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.sealing import seal
from pyroost.locators.disk.writing import replace_file
from pyroost.locators.layouts.identify import identify
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Call, Plan, Replace, Run
from pyroost.locators.model.record import Environment
from pyroost.locators.scripts.entries import inspect_contents, read_sidecar
from pyroost.locators.scripts.key import cache_key
from pyroost.locators.scripts.names import SIDECAR
from pyroost.locators.scripts.places import launcher_of
from pyroost.locators.scripts.sidecar import Sidecar
from pyroost.locators.tools.uv.scripts import lock_file, script_environment, sources_digest
from pyroost.tasks.scripts.errands import Survey

_SOURCES_NOTE = ".pyroost-sources-v1"
"""In an environment of uv's, the digest of the sources from which it was last filled."""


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
    plan = seal(plan, context, relied_on=[prefix, os.path.join(prefix, SIDECAR)])
    verdict = inspect_contents(prefix, context)
    if verdict.state in ("uncertain", "foreign"):
        return plan.refusing(verdict.state, f"{verdict.reason}, so it was left as it is")
    sidecar = read_sidecar(prefix, context) if verdict.environment and not verdict.moved else None
    if sidecar and Base(context.disk.real(sidecar.base), sidecar.version) == base:
        return plan.adding(Call.of("note that it is used", _renew, prefix, base))
    commands = _commands(prefix, launcher_of(prefix, context), base, packages, survey.uv)
    return plan.adding(
        Replace(prefix),
        *(Run(command, variables=dict.fromkeys(MISLEADING)) for command in commands),
        Call.of("check it, and mark it as whole", _finish, prefix, base),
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
    digest = sources_digest(script, survey.metadata, context)
    prefix = script_environment(script, context)
    # uv would keep a package of the right name and version, whichever index it came from.
    if prefix and context.disk.text(os.path.join(prefix, _SOURCES_NOTE)) != digest:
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
            replace_file(os.path.join(prefix, _SOURCES_NOTE), digest.encode())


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


def _finish(context: Context, prefix: str, base: Base) -> None:
    sidecar = Sidecar(base.executable, base.version, datetime.now(UTC))
    verdict = inspect_contents(prefix, context, sidecar)
    if verdict.environment is None:
        raise BadInput(f"the new environment is not usable: {verdict.reason}")
    replace_file(os.path.join(prefix, SIDECAR), sidecar.encode())


def _renew(context: Context, prefix: str, base: Base) -> None:
    with suppress(OSError):  # a full disk must not stop a script that could run
        _finish(context, prefix, base)
