"""What a project offers to install: its dependency groups, extras and requirements files.

Only files are read, ``setup.py`` among them, and nothing is run.
"""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath

from msgspec import Struct

from pyroost.locators.common.project_tools import as_table, project_name, tool_table
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import Document, lookup, read_ini, read_toml
from pyroost.locators.layouts.projects import pyproject
from pyroost.locators.model.record import normalised
from pyroost.locators.packages.locks import pdm_groups
from pyroost.locators.scripts.metadata import requirement_fault
from pyroost.locators.tools import hatch, pipenv
from pyroost.locators.tools.uv.projects import members

PYLOCK = re.compile(r"pylock(?:\.([^.]+))?\.toml")
"""The names of PEP 751's lock files."""
_REQUIREMENTS = re.compile(r"(?:(.+)[-_.])?requirements(?:[-_.](.+))?", re.IGNORECASE)
_SUFFIXES = (".lock", ".txt", ".in")
"""Of files for one purpose, the most exact comes first. Rye writes the first kind."""
_PIPFILE_SETTINGS = ("source", "requires", "scripts", "pipenv", "pipfile", "packages")


class Declared(Struct, kw_only=True):
    """A project's optional parts, by the names that it gives them."""

    groups: dict[str, list[object]] = {}
    """The entries of each, as in PEP 735. Empty where only the project's tool reads them."""
    extras: dict[str, list[object] | None] = {}
    """The requirements of each, or ``None`` where only a build would tell."""
    files: dict[str, str] = {}
    """The purpose of each requirements file, such as ``dev`` or none, by its relative path."""
    usual_groups: set[str] = set()
    """Those that the tool installs unless it is told not to."""
    usual_extras: set[str] = set()
    on_request: set[str] = set()
    """Groups and extras that may not suit the environment, or one another."""


def declared_by(project: str, manager: str, context: Context) -> Declared:
    """What the project offers, as this manager reads it. A uv workspace offers its members' too."""
    if manager == "pixi":  # its other environments are no part of the default one
        return Declared()
    declared = Declared(files=_requirements_files(project, context))
    for folder in (project, *(members(project, context) if manager == "uv" else ())):
        document = pyproject(folder, context)
        _add(declared.groups, document.get("dependency-groups"))
        extras = as_table(lookup(document, "project", "optional-dependencies"))
        declared.extras |= {name: _as_list(entries) for name, entries in extras.items()}
    declared.extras = dict.fromkeys(_built_extras(project, context)) | declared.extras
    if read := _TOOLS.get(manager):
        read(declared, project, context)
    return declared


def is_package(project: str, context: Context) -> bool:
    """A project that says nothing of how it is built is no package, and only has dependencies."""
    document = pyproject(project, context)
    is_built = "build-system" in document or lookup(document, "project", "dynamic")
    return bool(is_built) or "setup.py" in context.disk.listing(project)


def _as_list(value: object) -> list[object]:
    """What is not a list stays as an entry, to be refused if it is ever wanted."""
    return list(value) if isinstance(value, list) else [] if value is None else [{"": value}]


def _add(groups: dict[str, list[object]], table: object) -> None:
    for name, entries in as_table(table).items():
        groups.setdefault(name, []).extend(_as_list(entries))


def _requirements_files(project: str, context: Context) -> dict[str, str]:
    found: dict[tuple[str, str], str] = {}
    for folder in ("", "requirements", "tests", "test"):
        names = sorted(context.disk.listing(os.path.join(project, folder)))
        for name in (each for suffix in _SUFFIXES for each in names if each.endswith(suffix)):
            stem = os.path.splitext(name)[0]
            match = _REQUIREMENTS.fullmatch(stem)
            if match or folder == "requirements":
                purpose = (match[1] or match[2] or "") if match else stem
                purpose = purpose or (folder if folder.startswith("test") else "")
                found.setdefault((folder, normalised(purpose)), os.path.join(folder, name))
    files = {path: purpose for (_, purpose), path in found.items()}
    for name in sorted(context.disk.listing(project)):
        if match := PYLOCK.fullmatch(name):
            files[name] = normalised(match[1] or "")
    return files


def _built_extras(project: str, context: Context) -> Iterator[str]:
    """The names of the extras that setuptools would find."""
    dynamic = lookup(tool_table("setuptools", project, context), "dynamic")
    yield from as_table(lookup(dynamic, "optional-dependencies"))
    settings = read_ini(os.path.join(project, "setup.cfg"), context, mentioning=("extras_require",))
    yield from settings.get("options.extras_require", ())
    text = context.disk.text(os.path.join(project, "setup.py")) or ""
    try:
        nodes = list(ast.walk(ast.parse(text))) if "extras_require" in text else []
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    values = [n.value for n in nodes if isinstance(n, ast.keyword) and n.arg == "extras_require"]
    variables = {value.id for value in values if isinstance(value, ast.Name)}
    keys: list[ast.expr | None] = []
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value) if name in variables:
                values.append(value)
            case ast.Assign([ast.Subscript(ast.Name(name), key)]) if name in variables:
                keys.append(key)
    for value in values:
        keys += value.keys if isinstance(value, ast.Dict) else []
        keys += [ast.Constant(each.arg) for each in getattr(value, "keywords", ())]
    for each in keys:  # after a colon comes a marker
        if isinstance(each, ast.Constant) and isinstance(each.value, str):
            yield from re.findall(r"^\w[\w.-]*", each.value)


# What each tool adds.


def _uv(declared: Declared, project: str, context: Context) -> None:
    for folder in (project, *members(project, context)):
        if entries := lookup(tool_table("uv", folder, context), "dev-dependencies"):
            _add(declared.groups, {"dev": entries})
    table = tool_table("uv", project, context) or {}
    usual = table.get("default-groups", ["dev"])
    declared.usual_groups = _among(declared.groups, declared.groups if usual == "all" else usual)
    declared.on_request = set(as_table(table.get("dependency-groups")))
    for conflict in _as_list(table.get("conflicts")):
        for side in _as_list(conflict):
            declared.on_request.add(str(lookup(side, "group") or lookup(side, "extra")))


def _poetry(declared: Declared, project: str, context: Context) -> None:
    table = tool_table("poetry", project, context) or {}
    for name in (*as_table(table.get("group")), *["dev"] * ("dev-dependencies" in table)):
        declared.groups.setdefault(name, [])
    declared.extras = dict.fromkeys(as_table(table.get("extras"))) | declared.extras
    optional = {name for name in declared.groups if lookup(table, "group", name, "optional")}
    declared.usual_groups = set(declared.groups) - optional


def _pdm(declared: Declared, project: str, context: Context) -> None:
    """It installs all that its lock file covers, and with no lock file, every group."""
    _add(declared.groups, lookup(tool_table("pdm", project, context), "dev-dependencies"))
    locked = pdm_groups(os.path.join(project, "pdm.lock"), context)
    declared.usual_groups = _among(declared.groups, locked or declared.groups)
    declared.usual_extras = _among(declared.extras, locked)
    if locked:
        covered = declared.usual_groups | declared.usual_extras
        declared.on_request = {*declared.groups, *declared.extras} - covered


def _pipenv(declared: Declared, project: str, context: Context) -> None:
    """A Pipfile's groups are its categories, of which ``dev-packages`` is called ``dev`` here."""
    if not pipenv.has_pyproject(project, context):
        names = read_toml(pipenv.manifest(project, context), context).keys() - _PIPFILE_SETTINGS
        declared.groups = {"dev" if name == "dev-packages" else name: [] for name in sorted(names)}
        declared.on_request = set(declared.extras)  # its lock file does not cover them
    declared.usual_groups = _among(declared.groups, ["dev"])


def _hatch(declared: Declared, project: str, context: Context) -> None:
    """Each of its other environments counts as a group. ``hatch test`` brings pytest."""
    own = project_name(project, context)
    for name, settings in hatch.declared_environments(project, context).items():
        table: Document = as_table(settings)
        group, usual = ("test", ["pytest"]) if name == "hatch-test" else (name, [])
        entries = _as_list(table.get("dependencies", usual))
        entries += _as_list(table.get("extra-dependencies"))
        root = PurePath(project).as_uri()
        entries = [e.replace("{root:uri}", root) if isinstance(e, str) else e for e in entries]
        entries += [f"{own}[{feature}]" for feature in _as_list(table.get("features"))]
        included = _as_list(table.get("dependency-groups"))
        entries += [{"include-group": each} for each in included if each != group]
        if entries and name != hatch.DEFAULT:
            _add(declared.groups, {group: entries})


def _tox(declared: Declared, project: str, context: Context) -> None:
    """If pytest is named nowhere else, what tox installs counts as the group ``test``."""
    ini = read_ini(os.path.join(project, "tox.ini"), context, mentioning=("deps",))
    own = read_toml(os.path.join(project, "tox.toml"), context)
    entries = lookup(own or tool_table("tox", project, context), "env_run_base", "deps")
    entries = entries or (lookup(ini, "testenv", "deps") or "").splitlines()
    # What holds only for some of tox's environments, or is an option, is no requirement.
    plain = [each for each in _as_list(entries) if not requirement_fault(each)]
    if "pytest" in str(plain):
        texts = [context.disk.text(os.path.join(project, path)) for path in declared.files]
        if "pytest" not in str((declared.groups, declared.extras, texts)):
            _add(declared.groups, {"test": plain})


def _among(names: Iterable[str], chosen: object) -> set[str]:
    listed = chosen if isinstance(chosen, list | dict) else ()
    spellings = {normalised(str(each)) for each in listed}
    return {name for name in names if normalised(name) in spellings}


_TOOLS = {
    "uv": _uv,
    "poetry": _poetry,
    "pdm": _pdm,
    "pipenv": _pipenv,
    "hatch": _hatch,
    "venv": _tox,
}
