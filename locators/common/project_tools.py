"""What the tools that keep environments for projects have in common.

Their settings come from files that anyone may have written, so a value may be of any type. What
cannot be followed is never passed over in silence: it becomes a notice, or an ``Undecided``.
"""

import base64
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import Document, lookup, lookup_text, read_lines
from pyroost.locators.disk.places import find_tool
from pyroost.locators.disk.syscalls import MAX_TOML_SIZE
from pyroost.locators.layouts.locator import SYNC, Claim, Layout, Preference
from pyroost.locators.layouts.projects import pyproject
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import Tool
from pyroost.locators.model.versions import pep440, satisfies

MISLEADING = ("PYTHONHOME", "PYTHONPATH", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON")
"""Variables that would send packages elsewhere, or make pip think that they are there already."""
_BOOLEANS = {
    **dict.fromkeys(("1", "true", "yes", "on"), True),
    **dict.fromkeys(("0", "false", "no", "off"), False),
}


# Settings


def as_boolean(value: object) -> bool | None:
    """Read a tool's setting as true or false. ``None`` if it spells neither."""
    return _BOOLEANS.get(str(value).lower())


def as_table(value: object) -> Document:
    """The value if it is a table, and otherwise an empty one."""
    return value if isinstance(value, Mapping) else {}


def as_path(value: object, base: str | None, context: Context) -> str | None:
    """The absolute path that a setting names, if it names one."""
    if not isinstance(value, str) or not value or "\0" in value:
        return None
    return context.expand(value, base)


def path_setting(what: str, value: object, project: str | None, context: Context) -> str | None:
    """The path in a setting that its tool takes from the current folder, if it is relative.

    That is the folder asked about, if the path is there. Otherwise it is the project's: people
    run their tools there, whichever file they have open.
    """
    if not isinstance(value, str | None):
        cannot_follow(what, f"{value!r} is not a path", context)
    here, usual = as_path(value, context.start, context), as_path(value, project, context)
    if here is None or usual is None or here == usual or context.disk.kind(here) != "missing":
        return here or usual
    if context.disk.kind(usual) != "missing":
        message = f"{what} is relative, so it holds only for a command run in {project}"
        context.disk.notes.notice("relative-setting", message)
    return usual


def path_variable(name: str, project: str | None, context: Context) -> str | None:
    """``path_setting``, for the value of a variable."""
    return path_setting(name, context.variable(name), project, context)


def path_in_file(file: str, base: str | None, context: Context) -> str | None:
    """The path on the first line of a file such as ``.pdm-python``."""
    return as_path(next(iter(read_lines(file, context)), None), base, context)


def tool_table(tool: str, project: str, context: Context) -> Document | None:
    """``[tool.<tool>]`` in ``pyproject.toml``, which is parsed only if it names the tool."""
    if tool not in context.cached(_pyproject_text, project):
        return None
    table = lookup(pyproject(project, context), "tool", tool)
    return table if isinstance(table, Mapping) else None


def _pyproject_text(project: str, context: Context) -> str:
    return context.disk.text(os.path.join(project, "pyproject.toml"), MAX_TOML_SIZE) or ""


def project_name(project: str, context: Context) -> str | None:
    """The ``project.name`` in this folder's ``pyproject.toml``, as it is written."""
    return lookup_text(pyproject(project, context), "project", "name")


def supports(project: str, version: str | None, context: Context) -> bool:
    """False only if the project's ``requires-python`` is known to exclude this version."""
    wanted = lookup_text(pyproject(project, context), "project", "requires-python")
    return not (version and wanted) or satisfies(version, wanted)


def active_environment(context: Context) -> str | None:
    """The active environment as Poetry and PDM see it: conda's base does not count."""
    if context.variable("CONDA_DEFAULT_ENV") == "base":
        return None
    return context.variable_path("VIRTUAL_ENV") or context.variable_path("CONDA_PREFIX")


def is_member(project: str, root: str, patterns: object, *, same_depth: bool = True) -> bool:
    """Whether a workspace's list names it. With ``same_depth``, a ``*`` stays within one name."""
    if not isinstance(patterns, list):
        return False
    relative = os.path.relpath(project, root)
    globs = [os.path.normpath(pattern) for pattern in patterns if isinstance(pattern, str)]
    # "**/" may also stand for no folder at all.
    globs += [glob.replace("**" + os.sep, "") for glob in globs]
    for glob in globs:
        path = project if os.path.isabs(glob) else relative
        depth_fits = not same_depth or "**" in glob or glob.count(os.sep) == path.count(os.sep)
        if depth_fits and fnmatchcase(path, glob):
            return True
    return False


# Finding


def path_hash(path: str, algorithm: str = "sha256") -> str:
    """The eight characters by which Poetry, Pipenv, PDM and Hatch tell projects apart."""
    digest = hashlib.new(algorithm, os.fsencode(path), usedforsecurity=False).digest()
    return base64.urlsafe_b64encode(digest[:6]).decode()


def folders_in(parents: Iterable[str | None], context: Context) -> Iterator[str]:
    """The folders in each parent. Hidden ones are a tool's work in progress."""
    for parent in sorted(filter(None, parents)):
        for child in context.disk.children(parent):
            if not os.path.basename(child).startswith(".") and context.disk.is_folder(child):
                yield child


def named_like(stem: str, folder: str | None, context: Context) -> list[str]:
    """The paths in ``folder`` whose names start with ``stem``."""
    if folder is None:
        return []
    return sorted(
        os.path.join(folder, name) for name in context.disk.listing(folder) if name.startswith(stem)
    )


def managed_python(tool: str, folder_name: str, context: Context) -> Claim:
    """A Python that a tool installed, in a folder such as ``cpython@3.12.1``."""
    version = re.search(r"\d+\.\d+.*", folder_name)
    return Claim(f"{tool}-python", find_tool(tool, context), version=version and pep440(version[0]))


def left_by_uv(layout: Layout, neighbours: Mapping[str, object]) -> bool:
    """A project that moved to uv often keeps its former tool's lock file."""
    return "uv" in layout.config and "uv.lock" in neighbours


# Choosing


def unmade(reason: str, command: str = SYNC) -> Preference:
    """Say that there is no environment, and that ``command`` would make it."""
    return Preference(f"{reason}: run `{command}`", None, command)


def if_made(path: str, reason: str, context: Context, command: str = SYNC) -> Preference:
    """Prefer ``path``, or say what would make it. A broken environment is still the choice."""
    if context.disk.kind(path) == "missing" and not context.disk.is_forbidden(path):
        return unmade(f"{reason}, but {path} does not exist", command)
    return Preference(reason, path)


class Undecided(Preference, frozen=True):
    """A tool's choice that only running a program would tell.

    It ends the search with no environment, since any other could be the wrong one.
    """


def undecided(what: str, cause: str, command: str) -> Undecided:
    """Say what cannot be followed. ``command`` is how the tool itself runs something."""
    advice = f"run `{command}`, or choose with `pyroost use`"
    return Undecided(f"could not follow {what}: {cause}; {advice}", None)


def cannot_follow(what: str, cause: str, context: Context) -> None:
    """Tell the user of a setting that was read, and had to be left aside."""
    context.disk.notes.notice("setting-not-followed", f"could not follow {what}: {cause}")


def may_have_missed(context: Context) -> bool:
    """Whether what was not found may yet exist, behind something unread or not followed."""
    codes = {notice.code for notice in context.disk.notes.notices}
    return context.disk.has_gaps or not codes.isdisjoint(("setting-not-followed", "malformed"))


def would_not_use(tool: str, cause: str, context: Context) -> None:
    """For an environment that is the project's, though its tool would rebuild it or stop."""
    context.disk.notes.notice("tool-objects", f"{tool} would not use it as it is: {cause}")


def left_to_the_tool(command: str, deed: str, context: Context) -> None:
    """For what a tool's own ``run`` does beyond activating the environment."""
    message = f"`{command}` would also {deed}, which `pyroost run` does not"
    context.disk.notes.notice("left-to-the-tool", message)


# Changing


def program_of(tool: Tool) -> str:
    """What to run, for a project that needs this tool."""
    if tool.executable is None:
        message = f"the project uses {tool.name}, which is not installed, or not on PATH"
        raise BadInput(message, "tool-missing")
    return tool.executable


def each_with(option: str, values: Iterable[str]) -> list[str]:
    """An option that is given once for each value. Joined to it, no value can pass for another."""
    return [f"{option}={value}" for value in values]


def no_python(reason: str, version: str | None, context: Context) -> BadInput:
    """The error for a missing Python, with a command that gets it by a tool that the user has."""
    commands = {
        "uv": "uv python install {}",
        "mise": "mise install python@{}",
        "pyenv": "pyenv install {}",
    }
    named = [tool for tool in commands if re.search(rf"\b{tool}(?: has|'s)", reason)]
    installed = (tool for tool in commands if find_tool(tool, context).executable)
    tool = named[0] if named else next(installed, "uv")
    number = re.search(r"\d+(\.\d+)+t?", version or "")
    command = commands[tool].format(number[0] if number else "3")
    return BadInput(f"{reason}: get one with `{command}`", "no-python")
