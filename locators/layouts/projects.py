"""Projects: where one begins, which folders have a say in it, and where its ``.venv`` points."""

import os
import stat
from collections.abc import Iterator, Mapping
from itertools import chain, pairwise, takewhile

from msgspec.structs import replace

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import Document, lookup, read_toml
from pyroost.locators.disk.places import upwards
from pyroost.locators.disk.syscalls import MAX_CONFIG_SIZE
from pyroost.locators.layouts.locator import locators_of

DOT_VENV = ".venv"
# These belong to no one tool. Each tool's own stand on its locator.
_PROJECT_FILES = (
    *(DOT_VENV, ".python-version"),
    *("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"),
)
PIP_FILES = ("pyproject.toml", "setup.py", "requirements.txt")
"""What pip can install a project from."""
REPOSITORY_FOLDERS = (".git", ".hg", ".jj")
_USUAL_ENVIRONMENTS = ("venv", "env", ".env", ".conda")
_SHARED = stat.S_ISVTX | stat.S_IWOTH


def pyproject(project: str, context: Context) -> Document:
    """This folder's ``pyproject.toml``, parsed. Empty if it is missing or malformed."""
    return read_toml(os.path.join(project, "pyproject.toml"), context)


def is_project(names: Mapping[str, object], context: Context) -> bool:
    """Whether a folder with these names is a project, or a part of one."""
    return not context.cached(_project_files).isdisjoint(names)


def _project_files(context: Context) -> frozenset[str]:
    tools = context.disk.tools.locators  # a project's files travel between platforms
    return frozenset(_PROJECT_FILES).union(
        *(t.projects.project_files + t.projects.root_files for t in tools)
    )


def possible_projects(real: str, context: Context) -> Iterator[str]:
    """``real`` and the folders above it, short of home and the root.

    A stray file in one of those two would make everything a project.
    """
    home = context.disk.real(context.home)
    return takewhile(lambda each: each not in (home, os.path.dirname(each)), upwards(real))


def project_around(folder: str, context: Context) -> str | None:
    """The project that ``folder`` lies in. Every command means this by "the project".

    That is the nearest folder which begins a Python project or has an environment of its own.
    So a ``docs`` folder with only a ``requirements.txt`` is part of the project above it.
    Failing that, it is the nearest with any project's file, or else the repository.
    A folder that does not answer counts as one, so that the report names it.
    """
    real, kind = context.disk.resolve(folder)
    if kind == "unknown":
        return folder
    possible = set(possible_projects(real, context))
    marked = [f for f in ancestors(real, context) if f in possible and is_marked(f, context)]
    for each in marked if len(marked) > 1 else ():
        begins = is_root(each, context) and is_project(context.disk.listing(each), context)
        if begins or _has_environment(each, context):
            return each
    return marked[0] if marked else None


def starting_at(path: str, context: Context) -> Context:
    """The context in which to choose an environment for the file or folder at ``path``.

    Its project is made a workspace, so that nothing in that is run, wherever it lies.
    """
    disk = context.disk
    # A linked file belongs to the project that it appears in, as an editor shows it.
    start = disk.real(path if disk.is_folder(path) else os.path.dirname(path))
    projects = [project_around(start, context)]
    top = ancestors(start, context)[-1]
    if top != disk.real(context.home) and is_root(top, context):
        projects.append(top)
    workspaces = dict.fromkeys([*context.workspaces, *filter(None, projects)])
    return replace(context, start=start, workspaces=tuple(workspaces))


def ancestors(start: str, context: Context) -> list[str]:
    """``start`` and the folders above that have a say in it: up to a root, or else home."""
    folders = []
    for folder in chain([start], folders_above(start, context)):
        folders.append(folder)
        if is_root(folder, context):
            break
    return folders


def folders_above(start: str, context: Context) -> Iterator[str]:
    """As far as home, and short of any folder such as ``/tmp``, where anyone can leave a file."""
    for below, folder in pairwise(upwards(start)):
        if below == context.disk.real(context.home):
            return
        if is_shared(folder, context):
            return
        yield folder


def is_shared(folder: str, context: Context) -> bool:
    """Whether anyone can leave a file here. Such a folder is busy, so no answer should list it."""
    return context.disk.mode(folder) & _SHARED == _SHARED


def is_root(folder: str, context: Context) -> bool:
    """Whether a repository or a project of its own begins here.

    A ``pyproject.toml`` that only configures a linter begins none.
    """
    names, tools = context.disk.listing(folder), context.disk.tools.locators
    marks = chain(REPOSITORY_FOLDERS, ["setup.py"], *(tool.projects.root_files for tool in tools))
    if any(mark in names for mark in marks):
        return True
    document = pyproject(folder, context) if "pyproject.toml" in names else {}
    if "project" in document or "build-system" in document:
        return True
    return any(
        lookup(document, "tool", t.projects.root_table) is not None
        for t in tools
        if t.projects.root_table
    )


def is_marked(folder: str, context: Context) -> bool:
    """Whether the folder shows any sign of being a project, or a part of one."""
    names = context.disk.listing(folder)
    is_repository = any(name in names for name in REPOSITORY_FOLDERS)
    return is_repository or is_project(names, context) or _holds_environment(folder, context)


def _holds_environment(folder: str, context: Context) -> bool:
    listings = (context.disk.listing(os.path.join(folder, name)) for name in _USUAL_ENVIRONMENTS)
    return any("pyvenv.cfg" in each or "conda-meta" in each for each in listings)


def _has_environment(folder: str, context: Context) -> bool:
    if DOT_VENV in context.disk.listing(folder) or _holds_environment(folder, context):
        return True
    for tool in locators_of(context):
        if tool.choice.prefer and tool.choice.role != "version":
            preference = tool.choice.prefer(folder, replace(context, start=folder))
            if preference and preference.path:
                return True
    return False


def redirect_text(project: str, context: Context) -> str | None:
    """The line in a ``.venv`` that is a file (PEP 832), or ``None`` if it is not one."""
    text = context.disk.text(os.path.join(project, DOT_VENV), MAX_CONFIG_SIZE)
    if text is None:
        return None
    lines = (line.strip() for line in text.split("\n"))
    return next((line for line in lines if line and not line.startswith("#")), "")


def dot_venv_target(project: str, context: Context) -> str | None:
    """Where ``.venv`` says the environment is, whether as a folder, a link or a redirect."""
    path = os.path.join(project, DOT_VENV)
    if context.disk.own_kind(path) == "missing":
        return None
    redirect = redirect_text(project, context)
    if not redirect:
        return path
    # If .venv is a link to a redirect file, a relative line starts from that file's own folder.
    return context.expand(redirect, os.path.dirname(context.disk.real(path))) or path
