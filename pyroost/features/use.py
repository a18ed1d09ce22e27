"""``use``: put a ``.venv`` file (PEP 832) or link in a project, or remove it.

The file is one line of UTF-8, the environment's folder. Other tools read ``.venv`` too, and some
delete what it points to, so a plan first asks each of the project's tools what it would do.

Only such a file, or a link that ``use`` made, is replaced or removed. Any other link takes
``--force``. A folder, or a file that holds anything else, is never touched.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pyroost.actors.change.messages import OnEvent
from pyroost.actors.reports import DeadlineExceeded, PyroostError
from pyroost.features import changing
from pyroost.features.naming import find_named
from pyroost.features.which import which
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import read_lines
from pyroost.locators.disk.places import find_tool, upwards
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.layouts.identify import environment_style
from pyroost.locators.layouts.locator import Consequence, Redirect, locators_of
from pyroost.locators.layouts.projects import DOT_VENV, project_around, redirect_text
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Link, Plan, Remove, Write
from pyroost.locators.model.record import Environment, is_within, runs, why_broken
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller


_OUR_LINK = os.sep
"""How the target of a link ends if ``use`` made it. It leads to the same place either way."""
_GIT_TIMEOUT = 2.0


async def project_at(caller: Caller, folder: str, deadline: Deadline, *, around: bool) -> str:
    """The real path of ``folder``, or with ``around`` of the project that it lies in."""
    return (await caller.read(find_project, folder, around, deadline=deadline, cached=False)).value


async def plan_use(
    caller: Caller, project: str, named: str, path: str, deadline: Deadline, *, link: bool
) -> Plan:
    """Plan to have ``project`` use the environment that the user ``named``.

    ``path`` is that name as an absolute path. With ``link``, ``.venv`` is a link and not a file.
    """
    record = await find_named(caller, named, path, "known", deadline, project)
    outcome = await caller.read(draft_use, project, record, link, deadline=deadline, cached=False)
    if any(is_within(project, place) for place in outcome.blocked_on):
        raise DeadlineExceeded(f"could not read {project}: {outcome.reason}")
    return outcome.value


async def plan_unset(caller: Caller, project: str, deadline: Deadline) -> Plan:
    """Plan to remove the project's ``.venv`` file or link."""
    return (await caller.read(draft_unset, project, deadline=deadline, cached=False)).value


async def apply(caller: Caller, plan: Plan, deadline: Deadline, on_event: OnEvent) -> list[str]:
    """Apply either plan. Returns what the user should know, beginning with what was done."""
    file, project = plan.prefix, os.path.dirname(plan.prefix)

    async def selected() -> str | None:
        outcome = await caller.read(selected_by, project, deadline=deadline, cached=False)
        return outcome.value

    if not plan.steps and plan.environment:
        return [f"{file} is already that environment"]
    if not plan.steps:
        return [f"{project} has no .venv file, so there is nothing to undo"]
    former = await selected()
    (result,) = await changing.apply(caller, [plan], on_event)
    if result.status != "done":
        raise PyroostError(f"cannot change {file}: {result.reason}")
    if plan.environment is None:
        return [f"removed {file}, which selected {former or 'nothing'}"]
    deadline = caller.deadline_after(deadline.length)  # the change may have waited for another
    now = await selected()
    instead = f", instead of {former}" if former and former != now else ""
    news = [f"{file} now selects {now}{instead}"]
    selection = await which(caller, project, deadline)
    chosen = selection.environment
    if selection.complete and (chosen and chosen.id) != plan.environment.id:
        # A file outranks everything, but a link is a .venv like any other.
        news.append(f"warning: something else comes first: {selection.reason}")
    git = await caller.read(git_would_commit, project, deadline=deadline, cached=False)
    if git.value:
        news.append("git would commit it: to keep it out, add the line `/.venv` to .gitignore")
    return news


# In a worker


def find_project(context: Context, folder: str, around: bool) -> str:
    """The errand behind ``project_at``."""
    real, kind = context.disk.resolve(folder)
    if kind != "folder":
        faults = {"missing": "does not exist", "unknown": "did not answer"}
        raise BadInput(f"{folder} {faults.get(kind, 'is not a folder')}")
    return (project_around(real, context) if around else None) or real


def draft_use(context: Context, project: str, record: Environment, link: bool) -> Plan:
    """The errand behind ``plan_use``. The plan has no steps if ``.venv`` is that already."""
    file, prefix = os.path.join(project, DOT_VENV), _usable_prefix(record, context)
    plan = Plan(action="use", prefix=file, environment=record)
    if context.disk.real(file) == prefix and (link or not _is_our_link(file, context)):
        return plan
    tools = [
        tool
        for tool in locators_of(context)
        if tool.choice.role == "project" and tool.choice.prefer
    ]
    used = [tool for tool in tools if tool.choice.prefer and tool.choice.prefer(project, context)]
    if link:
        plan = plan.adding(Link(file, _spelling(prefix, project) + _OUR_LINK))
    else:
        misreads_names = any(tool.choice.own_names_in_redirects for tool in used)
        plan = plan.adding(Write(file, _line_for(prefix, project, misreads_names) + "\n"))
    redirect = Redirect(project, record, link, tuple(tool.manager for tool in used))
    for consequence in _consequences(redirect, context):
        if consequence.code in ("deletes", "unusable"):
            plan = plan.refusing(f"tool-{consequence.code}", consequence.message, forceable=True)
        elif consequence.code == "strips" and not _belongs_to(project, record, context):
            message = f"{prefix} is not this project's own, and {consequence.message}"
            plan = plan.refusing("tool-strips", message, forceable=True)
        else:
            plan = replace(plan, warnings=(*plan.warnings, consequence.message))
    return with_fingerprint(_guarding(plan, context), context)


def draft_unset(context: Context, project: str) -> Plan:
    """The errand behind ``plan_unset``. The plan has no steps if there is no ``.venv``."""
    plan = Plan(action="use", prefix=os.path.join(project, DOT_VENV))
    if context.disk.own_kind(plan.prefix) == "missing":
        return plan
    return with_fingerprint(_guarding(plan.adding(Remove(plan.prefix)), context), context)


def selected_by(context: Context, project: str) -> str | None:
    """The errand that tells what the project's ``.venv`` file or link says."""
    file = os.path.join(project, DOT_VENV)
    if context.disk.own_kind(file) == "link":
        return _link_text(file, context).removesuffix(_OUR_LINK)
    return redirect_text(project, context)


def git_would_commit(context: Context, project: str) -> bool:
    """The errand that asks git whether it fails to ignore the ``.venv`` file.

    The usual pattern, ``.venv/``, matches only a folder.
    """
    disk = context.disk
    if not any(".git" in disk.listing(folder) for folder in upwards(project)):
        return False
    git = find_tool("git", context).executable
    if git is None or not disk.programs.allowed or is_within(disk.real(git), project):
        return False
    # A repository's settings can name a program to run, as its monitor of changed files.
    command = [git, "-C", project, "-c", "core.fsmonitor=", "check-ignore", "-vn", DOT_VENV]
    try:
        line = disk.programs.run(
            command, {**context.variables, "HOME": context.home}, b":", _GIT_TIMEOUT
        )
    except OSError:
        return False
    # After the file's name come a line's number and its pattern: none, or one that negates.
    return re.search(rb"(^:|\d:!.*)\t\.venv", line) is not None


def _belongs_to(project: str, record: Environment, context: Context) -> bool:
    """Whether the environment is this project's own, and not that of another nested in it."""
    place = record.project or os.path.dirname(record.prefix or "")
    nearest = project_around(place, context) or project
    return is_within(place, project) and is_within(project, nearest)


def _consequences(redirect: Redirect, context: Context) -> Iterator[Consequence]:
    """What each tool would do on meeting this ``.venv``."""
    target = redirect.target
    for tool in locators_of(context):
        # Keeping its own environment in step with its lock file is what a tool is for.
        is_its_own = target.project == redirect.project and target.kind == tool.manager
        if tool.upkeep.on_redirect:
            consequence = tool.upkeep.on_redirect(redirect, context)
            if consequence and not (consequence.code == "strips" and is_its_own):
                yield consequence
        elif tool.choice.role == "project" and tool.manager in redirect.tools:
            choice = tool.choice.prefer(redirect.project, context) if tool.choice.prefer else None
            if not (choice and choice.path and context.disk.real(choice.path) == target.prefix):
                yield Consequence("ignores", f"`{tool.manager} run` ignores it")


def _guarding(plan: Plan, context: Context) -> Plan:
    """Refuse to lose what has the name ``.venv`` now."""
    file = plan.prefix
    kind = context.disk.own_kind(file)
    if kind == "unknown":
        raise BadInput(f"no answer from {file}")
    is_redirect = kind == "file" and redirect_text(os.path.dirname(file), context) is not None
    if kind == "missing" or (is_redirect and len(read_lines(file, context)) <= 1):
        return plan
    if kind != "link":
        what = "is a folder, not" if kind == "folder" else "is not"
        message = f"{file} {what} a redirect file, so it was left alone: move it away first"
        return plan.refusing("not-a-redirect", message)
    if _is_our_link(file, context):
        return plan
    message = f"{file} is a link to {_link_text(file, context)} that `pyroost use` did not make"
    return plan.refusing("foreign-link", message, forceable=True)


def _is_our_link(file: str, context: Context) -> bool:
    return context.disk.own_kind(file) == "link" and _link_text(file, context).endswith(_OUR_LINK)


def _link_text(link: str, context: Context) -> str:
    return context.disk.call(os.readlink, link)


def _usable_prefix(record: Environment, context: Context) -> str:
    prefix = record.prefix
    if record.problem and not runs(record):
        raise BadInput(why_broken(record))
    if prefix is None or not environment_style(prefix, context.disk.listing(prefix), context):
        raise BadInput(
            f"{record.executable} is an installation, not an environment: "
            "make a virtual environment from it, or name its version in .python-version"
        )
    return prefix


def _spelling(prefix: str, project: str) -> str:
    """Relative inside the project, so that the two can move together."""
    return os.path.relpath(prefix, project) if is_within(prefix, project) else prefix


def _line_for(prefix: str, project: str, misreads_names: bool) -> str:
    """The line to write, in a spelling that every tool reads as this path."""
    line = _spelling(prefix, project)
    if line != prefix:
        line = line.replace(os.sep, "/")
        # Pipenv takes a bare name for one of its own, and drops a leading "./" before it looks.
        if misreads_names and "/" not in line:
            line = f"./{line}/"
        elif line[0] in "#~\ufeff" or line[0].isspace():
            line = "./" + line
    if line[-1].isspace():
        line += "/"
    if len(line.splitlines()) > 1 or any("\ud800" <= each <= "\udfff" for each in line):
        raise BadInput(f"a .venv file is one line of UTF-8, so it cannot name {prefix!r}")
    return line
