"""Keep the versions that projects ask for in step with an environment's new Python.

uv deletes an environment whose Python is not what its project pins, and PDM and Poetry pass it
over or stop. So a repair that left the pin behind would last only until the next ``uv run``.
"""

import os
import re
from collections.abc import Callable

from pyroost.features.projects import known_projects, selects
from pyroost.locators.choice import candidates
from pyroost.locators.common.project_tools import supports
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text, read_toml
from pyroost.locators.layouts.locator import locator_of
from pyroost.locators.layouts.projects import (
    dot_venv_target,
)
from pyroost.locators.model.plan import Plan, Write
from pyroost.locators.model.record import Environment
from pyroost.locators.model.versions import VersionRequest, series
from pyroost.locators.tools.uv.pythons import request_in

_Repin = Callable[[str], str]
"""Gives the request that is to replace this one, or the same if it may stay."""
_FIRST_LINE = re.compile(r"(?m)^\ufeff?[ \t]*(?P<pin>[^#\s\ufeff][^\r\n]*?)[ \t]*(?=\r?$)")
_TOOL_LINE = re.compile(r"(?m)^\ufeff?[ \t]*python[ \t]+(?P<pin>[^#\s]+)(?P<more>[ \t]+[^#\s])?")
_PATCH = re.compile(r"\d+\.\d+\.\d+")


def with_pins(
    plan: Plan,
    old: Environment,
    base: Environment,
    listed: tuple[Environment, ...],
    context: Context,
    *,
    chosen: bool,
) -> Plan:
    """Add the steps for the pins that rule out ``base``, in each project that uses ``old``.

    Unless the user has ``chosen`` the base, a pin changes only if it asked for the old Python.
    """
    for project in _projects_using(old, listed, context):
        if not supports(project, base.version, context):
            reason = f"requires-python in {project}/pyproject.toml rules out Python {base.version}"
            if chosen or supports(project, old.version, context):
                plan = plan.refusing("unsuitable", reason, forceable=True)
        plan = _Pins(project, old, base, context, chosen).updated(plan)
    return plan


def _projects_using(
    record: Environment, listed: tuple[Environment, ...], context: Context
) -> list[str]:
    assert record.prefix
    own = record.project or os.path.dirname(record.prefix)
    known = known_projects(listed, context) | {own}
    projects = {each for each in known if selects(each, record.prefix, context)}
    # A project with only a `venv` folder selects it too, but not one of tox's, or one of several.
    has_rival = any(each.project == own and each.prefix != record.prefix for each in listed)
    tool = locator_of(record.kind, context)
    is_its_only = (tool.projects.lies_anywhere or record.project) and not (
        has_rival or tool.choice.one_per_task
    )
    is_home = own == context.disk.real(context.home)
    if is_its_only and not is_home and dot_venv_target(own, context) is None:
        projects.add(own)
    return sorted(projects)


class _Pins:
    """The files of one project that pin a Python."""

    def __init__(
        self, project: str, old: Environment, base: Environment, context: Context, chosen: bool
    ) -> None:
        self._project, self._old, self._base = project, old, base
        self._context, self._chosen = context, chosen

    def updated(self, draft: Plan) -> Plan:
        plan, disk = draft, self._context.disk
        written = {step.path for step in plan.steps if isinstance(step, Write)}
        for name, rewrite in _FILES.items():
            path = os.path.join(self._project, name)
            if path in written or disk.text(path) is None:
                continue
            text = disk.read_bytes(path).decode(errors="surrogateescape")
            if (new := rewrite(text, self._repin)) == text:
                continue
            if disk.own_kind(path) == "link":
                reason = f"{path} asks for another Python, and is a link that others may share"
                plan = plan.refusing("pinned", reason, forceable=True)
            else:
                warning = f"{path} asked for another Python, and is changed to suit the new one"
                plan = plan.adding(Write(path, new)).warning(warning)
        if plan.steps != draft.steps:
            return plan.warning(*self._of_version_manager(), *self._of_pipfile())
        return plan.warning(*self._of_uv(), *self._of_pipfile())

    def _repin(self, text: str) -> str:
        """As exact as the old request was. A name, such as one of pyenv's, is no version."""
        request, base, disk = VersionRequest.parse(text), self._base, self._context.disk
        assert base.version and base.executable
        if request.path:
            path = self._context.expand(text, self._project) or text
            old_base = self._old.base_executable
            is_old = disk.real(path) == old_base != disk.real(base.executable)
            is_own = disk.real(os.path.dirname(os.path.dirname(path))) == self._old.prefix
            return base.executable if is_old and not is_own else text
        if request.program or request.admits(base):
            return text
        if not (self._chosen or request.admits(self._old)):
            return text
        version = base.version if _PATCH.search(text) else series(base.version)
        family = "" if base.implementation in (None, "cpython") else base.implementation
        return f"{family}{version}{'t' if base.free_threaded else ''}"

    def _of_version_manager(self) -> list[str]:
        """Its shims start only the Pythons that it has installed itself."""
        tool, _ = candidates.of_version_manager(self._project, self._context) or (None, None)
        if tool is None or self._base.kind in tool.kinds:
            return []
        if not candidates.is_in_charge(tool, self._context):
            return []
        name, version = tool.manager, self._base.version
        return [f"{name} reads that too, and needs a Python {version} of its own to run `python`"]

    def _of_uv(self) -> list[str]:
        """What pins uv from outside the project is not the project's to change."""
        uses_uv = "uv.lock" in self._context.disk.listing(self._project)
        request = request_in([self._project], (), self._context) if uses_uv else None
        if request and not request.wanted.path and not request.is_met_by(self._base, self._context):
            return [f"{request}, so `uv run` would delete it: run `uv python pin` in the project"]
        return []

    def _of_pipfile(self) -> list[str]:
        """An edit would put its lock file out of date."""
        path = os.path.join(self._project, "Pipfile")
        requires = lookup(read_toml(path, self._context), "requires")
        pins = (lookup_text(requires, key) for key in ("python_version", "python_full_version"))
        stale = [pin for pin in pins if pin and self._repin(pin) != pin]
        return [f"{path} asks for Python {pin}: edit it, and run `pipenv lock`" for pin in stale]


def _in_version_file(text: str, repin: _Repin) -> str:
    """The first line is the one in use. Further ones are for tools like tox, so all stay."""
    first = _FIRST_LINE.search(text)
    if first is None or (new := repin(first["pin"])) == first["pin"]:
        return text
    start, end = first.span("pin")
    if _FIRST_LINE.search(text, end):
        return text[:start] + new + ("\r\n" if "\r\n" in text else "\n") + text[start:]
    return text[:start] + new + text[end:]


def _in_tool_versions(text: str, repin: _Repin) -> str:
    line = _TOOL_LINE.search(text)
    if line is None or (new := repin(line["pin"])) == line["pin"]:
        return text
    start, end = line.span("pin")
    return text[:start] + new + (" " + text[start:] if line["more"] else text[end:])


def _in_mise(text: str, repin: _Repin) -> str:
    import tomlkit

    body = text.removeprefix("\ufeff")
    try:
        document = tomlkit.parse(body)
    except ValueError:
        return text
    tools = lookup(document, "tools")
    match python := lookup(tools, "python"):
        case str(pin) if repin(pin) != pin:
            tools["python"] = repin(pin)
        case {"version": str(pin)} if repin(pin) != pin:
            python["version"] = repin(pin)
        case [str(pin), *_] if repin(pin) != pin:
            python.insert(0, repin(pin))
        case _:
            return text
    return text.removesuffix(body) + document.as_string()


_FILES: dict[str, Callable[[str, _Repin], str]] = {
    **dict.fromkeys((".python-version", ".python-versions"), _in_version_file),
    ".tool-versions": _in_tool_versions,
    **dict.fromkeys(("mise.toml", ".mise.toml", "mise.local.toml"), _in_mise),
}
