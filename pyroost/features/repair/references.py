"""JOINED

Make what lies around a moved environment follow it: kernels, links and tools' selections.

After a move, all that pyroost can find is corrected. After a copy the original is still in use,
so only what was copied along is: the files in the environment, and in its project.
What cannot be corrected is named in a warning.

Keep the versions that projects ask for in step with an environment's new Python.

uv deletes an environment whose Python is not what its project pins, and PDM and Poetry pass it
over or stop. So a repair that left the pin behind would last only until the next ``uv run``.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator

import tomlkit

from pyroost.features.kernels import SPEC, kernel_folders
from pyroost.features.projects import known_projects, selects
from pyroost.features.repair import relocate
from pyroost.features.repair.relocate import Follow
from pyroost.locators.choice import candidates
from pyroost.locators.common.project_tools import supports
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text, read_toml
from pyroost.locators.disk.places import real_folders, xdg_data
from pyroost.locators.layouts.executables import mentions
from pyroost.locators.layouts.locator import locator_of
from pyroost.locators.layouts.projects import (
    DOT_VENV,
    dot_venv_target,
    project_around,
    redirect_text,
)
from pyroost.locators.model.plan import Link, Plan, Write
from pyroost.locators.model.record import Environment, is_within
from pyroost.locators.model.versions import VersionRequest, series
from pyroost.locators.tools.uv.pythons import request_in
from pyroost.locators.tools.venv import usual_folders

_Rewrite = Callable[[str, Follow], str]
_SELECTIONS: dict[str, _Rewrite | None] = {
    **dict.fromkeys((".pdm-python", ".python-version"), relocate.in_lines),
    **dict.fromkeys((".pdm.toml", ".vscode/settings.json"), relocate.in_json),
    **dict.fromkeys(("mise.toml", ".mise.toml", "mise.local.toml"), relocate.in_json),
    **dict.fromkeys((".envrc", ".tool-versions")),
}
"""A project's files that may name its Python. Those with ``None`` are left to the user."""
_BIN_VARIABLES = ("PIPX_BIN_DIR", "UV_TOOL_BIN_DIR", "XDG_BIN_HOME")
_COMPLETIONS = ("bash-completion/completions", "zsh/site-functions", "fish/vendor_completions.d")


def following_the_move(
    plan: Plan, former: str, listed: tuple[Environment, ...], context: Context
) -> Plan:
    """Add the steps for all that leads to ``former``, where the plan's environment was made."""
    return _References(plan, former, context).corrected(listed)


class _References:
    """Builds up a plan. A path that an earlier step writes to is left to that step."""

    def __init__(self, plan: Plan, former: str, context: Context) -> None:
        self._plan, self._prefix = plan, plan.prefix
        self._context, self._disk = context, context.disk
        self._former = former
        self._spellings = (former, self._own_path(former))
        self._done = {step.path for step in plan.steps if isinstance(step, Write | Link)}

    def corrected(self, listed: tuple[Environment, ...]) -> Plan:
        context, disk = self._context, self._disk
        for folder in kernel_folders([self._prefix], context, shared=False):
            if is_within(disk.real(os.path.join(folder, SPEC)), self._prefix):
                self._rewrite(os.path.join(folder, SPEC), _in_kernel)
        parent = os.path.dirname(self._prefix)
        project = project_around(parent, context)
        # A file there is a redirect, which has taken the place of the folder.
        if disk.kind(self._former) not in ("missing", "file") or disk.is_forbidden(self._former):
            if project and not any(is_within(each, project) for each in self._spellings):
                self._of_project(project)
            return self._plan
        prefixes = [record.prefix for record in listed if record.prefix]
        for folder in kernel_folders(prefixes, context, shared=True):
            self._rewrite(os.path.join(folder, SPEC), _in_kernel)
        left = os.path.dirname(self._former)
        near = real_folders([project or parent, project_around(left, context) or left], context)
        for folder in sorted(near | known_projects(listed, context)):
            self._of_project(folder)
        for path in self._children(_program_folders(context)):
            self._relink(path)
            if disk.own_kind(path) == "file" and self._is_launcher(path):
                self._rewrite(path, relocate.in_shebang)
        for path in self._children([parent, *_link_folders(context)]):
            self._relink(path)
        return self._plan

    def _of_project(self, project: str) -> None:
        names = self._disk.listing(project)
        for name in sorted(name for name, kind in names.items() if kind == "link"):
            self._relink(os.path.join(project, name))
        self._redirect(project)
        for name, rewrite in _SELECTIONS.items():
            path = os.path.join(project, name)
            if name.partition("/")[0] in names and is_within(self._disk.real(path), project):
                self._rewrite(path, rewrite)

    def _redirect(self, project: str) -> None:
        """A ``.venv`` file. Its line may be relative, or start from home."""
        file, line = os.path.join(project, DOT_VENV), redirect_text(project, self._context)
        target = dot_venv_target(project, self._context)
        if not (line and target and self._disk.own_kind(file) == "file"):
            return
        if (moved := self._follow(target)) != target:
            if not line.startswith(("/", "~")):
                # Pipenv would take a bare name for one of its own environments.
                moved = f"./{os.path.relpath(moved, project)}/"
            whole_line = re.compile(rf"(?m)^(\ufeff?[ \t]*){re.escape(line)}")
            self._rewrite(file, lambda text, _: whole_line.sub(lambda m: m[1] + moved, text, 1))

    def _relink(self, path: str) -> None:
        target = self._disk.link_target(path)
        if target is None or (moved := self._follow(target)) == target:
            return
        text = self._disk.call(os.readlink, path)
        if not os.path.isabs(text):
            moved = os.path.relpath(moved, os.path.dirname(path))
        # `use` knows its own links by the slash at their end.
        self._add(Link(path, moved.rstrip(os.sep) + os.sep * text.endswith(os.sep)))

    def _rewrite(self, spelled: str, rewrite: _Rewrite | None) -> None:
        path = self._disk.real(spelled)  # a kernel may be a link into the user's dotfiles
        if path in self._done or self._disk.text(path) is None:
            return
        text = self._disk.read_bytes(path).decode(errors="surrogateescape")
        new = rewrite(text, self._follow) if rewrite else text
        if new != text:
            self._add(Write(path, new))
        self._done.add(path)
        remains = rf"(?<![\w.-]){re.escape(self._former)}(?![\w.-])"
        if re.search(remains, new.replace(self._prefix + os.sep, "")):
            self._plan = self._plan.warning(f"{path} still names {self._former}: edit it by hand")

    def _add(self, step: Write | Link) -> None:
        if step.path in self._done:
            return
        self._done.add(step.path)
        if self._disk.call(_may_write, os.path.dirname(step.path)):
            self._plan = self._plan.adding(step)
        else:
            warning = f"{step.path} still leads to {self._former}, as you may not change it"
            self._plan = self._plan.warning(warning)

    def _follow(self, path: str) -> str:
        """The new place of a path in the former environment. Any other path stays."""
        if is_within(path, self._prefix):
            return path
        plain = os.path.normpath(path) if os.pardir in path.split(os.sep) else path
        for former in self._spellings:
            if is_within(plain, former):
                return self._prefix + plain[len(former) :]
        return path

    def _is_launcher(self, path: str) -> bool:
        is_named = mentions(path, [self._former + os.sep], self._context)
        return is_named and self._disk.read_head(path).startswith(b"#!")

    def _children(self, folders: Iterable[str | None]) -> Iterator[str]:
        for folder in sorted(real_folders(folders, self._context)):
            if not is_within(folder, self._prefix):
                yield from (os.path.join(folder, n) for n in sorted(self._disk.listing(folder)))

    def _own_path(self, path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.join(self._disk.real(folder), name)


def _in_kernel(text: str, follow: Follow) -> str:
    """A kernel's ``env`` may hold lists of paths, such as PATH."""

    def follow_each(paths: str) -> str:
        return os.pathsep.join(map(follow, follow(paths).split(os.pathsep)))

    return relocate.in_json(text, follow_each)


def _program_folders(context: Context) -> list[str | None]:
    """Where launchers are put, by hand or by pipx and uv."""
    own = [each for each in context.path if is_within(each, context.home)]
    usual = (context.in_home(".local", "bin"), context.root + "/usr/local/bin")
    return [*own, *usual, *map(context.variable_path, _BIN_VARIABLES)]


def _link_folders(context: Context) -> list[str]:
    """Where a link gives an environment a name, or exposes its manuals and completions."""
    share = context.in_home(".local", "share")
    manuals = context.variable_path("PIPX_MAN_DIR") or os.path.join(share, "man")
    completions = context.variable_path("PIPX_COMPLETION_DIR") or xdg_data(context)
    pyenv = context.variable_path("PYENV_ROOT") or context.in_home(".pyenv")
    return [
        *(context.home, *usual_folders(context), os.path.join(pyenv, "versions")),
        *context.disk.children(manuals),
        *(os.path.join(completions, each) for each in _COMPLETIONS),
    ]


def _may_write(folder: str) -> bool:
    return os.access(folder, os.W_OK)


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
