"""How a project's environment differs from what ``sync`` would make of it, from files alone.

A difference is certain. Whatever the files leave open is named as not judged, and never guessed.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from msgspec import Struct
from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from pyroost.features.sync import freshness
from pyroost.features.sync.declared import PYLOCK, declared_by, is_package
from pyroost.features.sync.requirement_files import Requirements
from pyroost.features.sync.wanted import Choices, remembered, requirements_of, wanted_of
from pyroost.locators.common.project_tools import as_table, project_name, supports, tool_table
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text, read_toml, read_yaml
from pyroost.locators.layouts.projects import pyproject
from pyroost.locators.model.credentials import without_credentials
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import SEEDS, Environment, Package, normalised
from pyroost.locators.model.versions import satisfies
from pyroost.locators.packages import locks
from pyroost.locators.packages.files import text_of
from pyroost.locators.packages.installed import read_packages
from pyroost.locators.packages.locks import Locked, Taken
from pyroost.locators.packages.markers import Markers
from pyroost.locators.tools import conda, pipenv
from pyroost.locators.tools.uv.projects import why_unfit

Code = Literal["no-environment", "python", "lock", "missing", "version", "unwanted"]

_REQUIRES = re.compile(r"^Requires-Dist:[ \t]*(.+)", re.MULTILINE)
_MATCH_SPEC = re.compile(r"(?:\S+::)?([\w.-]+)\s*(.*)")
_CONDA_SYSTEMS = {"linux": "linux", "darwin": "osx", "win32": "win"}
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_PURE_BACKENDS = ("hatchling", "flit_core", "poetry", "pdm", "uv_build")
"""Their editable installs only point at the source, so they are as good as new ones."""


class Difference(Struct, frozen=True):
    """One way in which an environment does not match its project."""

    code: Code
    message: str
    package: str | None = None


class Drift(Struct, frozen=True, kw_only=True):
    """The answer of ``sync --check``."""

    schema: int = 1
    project: str
    prefix: str | None = None
    differences: tuple[Difference, ...] = ()
    unjudged: tuple[str, ...] = ()
    """What the files do not tell, so that there may be more."""
    settled: bool = False
    """It is certain that the project's tool would change nothing."""


def drift_of(
    root: str,
    manager: str,
    record: Environment,
    context: Context,
    asked: Choices | None = None,
) -> Drift:
    """Compare an environment with the project, or the workspace, at ``root``.

    With ``asked``, it is held to all that ``sync`` would install with those options. Without, only
    to what its tool installs unasked and what earlier syncs were asked for.
    """
    comparison = _Comparison(root, manager, record, context)
    try:
        comparison.run(asked)
    except (BadInput, ValueError, TypeError, RecursionError) as error:  # a file is malformed
        comparison.doubt(without_credentials(str(error).partition("\n")[0]))
    differences = sorted(comparison.differences.values(), key=lambda each: each.package or "")
    unjudged = tuple(comparison.unjudged)
    ignored = [n for n in context.disk.notes.notices if n.code in ("malformed", "too-large")]
    if unread := tuple(n.message for n in ignored if os.path.dirname(n.path or "") == root):
        differences, unjudged = [], unread  # such a file was taken for an empty one
    return Drift(
        project=root,
        prefix=record.prefix,
        differences=tuple(differences),
        unjudged=unjudged,
        settled=comparison.is_settled and not (differences or unjudged or context.disk.has_gaps),
    )


class _Comparison:
    """One environment being set beside its project's files."""

    def __init__(self, root: str, manager: str, record: Environment, context: Context) -> None:
        self.differences: dict[str, Difference] = {}
        self.unjudged: dict[str, None] = {}
        self.is_settled = True
        """False if the tool may have work to do even where nothing differs, such as a build."""
        self._root, self._manager, self._record, self._context = root, manager, record, context
        self._markers = Markers(record)
        installed = read_packages(record, context, inherited=manager != "uv")
        self._is_whole = not installed.unread
        self.unjudged |= dict.fromkeys(installed.unread)
        self._conda = {each.name: each for each in installed.packages if each.source == "conda"}
        self._python = {
            name: Package(name=name, version=version, source="conda")
            for each in self._conda.values()
            for name, version in each.provides
        }
        self._python |= {each.name: each for each in installed.packages if each.source == "python"}
        self._followed: set[tuple[str, str]] = set()

    def run(self, asked: Choices | None) -> None:
        root, manager, context = self._root, self._manager, self._context
        self._is_strict = asked is not None
        declared = self._declared = declared_by(root, manager, context)
        choices = remembered(self._record.prefix or root, context).then(asked or Choices())
        wanted = wanted_of(root, manager, declared, choices, context)
        groups, extras, files = wanted.groups, wanted.extras, wanted.files
        if not (self._is_strict or choices.all):
            groups = tuple(g for g in groups if g in (*declared.usual_groups, *choices.groups))
            extras = tuple(e for e in extras if e in (*declared.usual_extras, *choices.extras))
            plain = wanted_of(root, manager, declared, Choices(no_dev=True), context).files
            # Whoever installed from another file, such as a lock for developers, is not behind.
            files = tuple(f for f in files if f in (*plain, *choices.files))
        self._taken = Taken(tuple(map(normalised, groups)), tuple(map(normalised, extras)))
        tools: dict[str, Callable[[], None]] = {
            "uv": self._uv,
            "poetry": self._poetry,
            "pdm": self._pdm,
            "pipenv": self._pipenv,
            "pixi": self._pixi,
            "conda": self._environment_file,
            "venv": self._plain,
        }
        if manager not in tools:
            return self.doubt(f"only {manager} itself can tell what belongs in its environment")
        if manager != "conda" and not supports(root, self._record.version, context):
            self._differ("python", f"Python {self._record.version} does not suit requires-python")
        listed = Requirements(root, context)
        for file in files:
            if PYLOCK.fullmatch(os.path.basename(file)):
                self._pylock(file)
            else:
                listed.add_file(os.path.join(root, file))
        if manager == "venv" and not (
            files or pyproject(root, context) or is_package(root, context)
        ):
            self.doubt("nothing there says what to install")
        tools[manager]()
        self._satisfy_all(listed)

    def doubt(self, what: str) -> None:
        self.unjudged[what] = None

    def _differ(self, code: Code, message: str, package: str | None = None) -> None:
        if code != "missing" or self._is_whole:
            self.differences.setdefault(package or code, Difference(code, message, package))

    # Each tool

    def _uv(self) -> None:
        root, context = self._root, self._context
        if unfit := why_unfit(self._record, root, context):
            self._differ("python", unfit)
        if not (lock := self._lock("uv.lock")):
            return self._declaration()
        members = [
            package
            for folder, package in locks.uv_members(lock).items()
            if self._is_strict or folder == "." or locks.name_of(package) in self._python
        ]
        self._match(locks.of_uv(lock, members, self._taken, self._markers), "uv.lock")
        self._judge_lock(freshness.of_uv(lock, root, self._markers, context), "uv.lock")
        self._unwanted(self._python, {*map(locks.name_of, locks.tables(lock, "package")), *SEEDS})
        # Its settings bear on the lock too, and so does the version of a member that is not built.
        own = self._python.get(normalised(project_name(root, context) or ""))
        accepted = [os.path.join(root, "uv.lock"), *([own.location] if own else [])]
        files = [os.path.join(folder, "pyproject.toml") for folder in locks.uv_members(lock)]
        self._unsettle_if_later([*files, "uv.toml"], accepted)
        self.is_settled &= not any(map(context.variable, ("UV_UPGRADE", "UV_REINSTALL")))

    def _poetry(self) -> None:
        document = pyproject(self._root, self._context)
        table = as_table(lookup(document, "tool", "poetry"))
        if table.get("package-mode", True):
            self._own(project_name(self._root, self._context) or lookup_text(table, "name"))
        if not (lock := self._lock("poetry.lock")):
            return self._declaration()
        self._judge_lock(freshness.of_poetry(lock, document), "poetry.lock")
        locked = list(locks.of_poetry(lock, self._taken, self._markers))
        if any("groups" in each for each in locks.tables(lock, "package")) or not locked:
            return self._match(locked, "poetry.lock")
        # An older file leaves it to the declaration, and to what the packages themselves require.
        groups = {normalised(name): each for name, each in as_table(table.get("group")).items()}
        sections = [table.get("dependencies")]
        sections += [lookup(groups, group, "dependencies") for group in self._taken.groups]
        sections += [table.get("dev-dependencies")] * ("dev" in self._taken.groups)
        for name, entry in (item for each in sections for item in as_table(each).items()):
            if name != "python" and (isinstance(entry, str) or _is_unconditional(entry)):
                self._satisfy(Requirement(f"{name}[{','.join(locks.names(entry, 'extras'))}]"))
        needed = {name for name, _ in self._followed}
        self._match((e._replace(applies=e.name in needed or None) for e in locked), "poetry.lock")

    def _pdm(self) -> None:
        document = pyproject(self._root, self._context)
        table = as_table(lookup(document, "tool", "pdm"))
        if table.get("distribution", table.get("package-type") != "application"):
            self._own(project_name(self._root, self._context))
        if not (lock := self._lock("pdm.lock")):
            return self._declaration()
        self._judge_lock(freshness.of_pdm(lock, document), "pdm.lock")
        self._match(locks.of_pdm(lock, self._taken, self._markers), "pdm.lock")
        covered = locks.names(lock, "metadata", "groups")
        for name in sorted({*self._taken.groups, *self._taken.extras}.difference(covered)):
            self.doubt(f"pdm.lock does not cover {name}")

    def _pipenv(self) -> None:
        root, context = self._root, self._context
        own, standard = pipenv.lock_files(root, context)
        has_pyproject = pipenv.has_pyproject(root, context)
        is_standard = pipenv.has_own_pylock(root, context)
        if has_pyproject:
            self._declaration()
        if not (lock := self._lock(standard if is_standard else own)):
            return
        select = locks.of_pylock if is_standard else locks.of_pipenv
        self._match(select(lock, self._taken, self._markers), standard if is_standard else own)
        if has_pyproject or is_standard:
            return self._judge_lock(None, standard if is_standard else own)
        pipfile = read_toml(pipenv.manifest(root, context), context)
        self._judge_lock(freshness.of_pipfile(lock, pipfile), own)

    def _pixi(self) -> None:
        root, context, known = self._root, self._context, self._markers.known
        manifest = read_toml(os.path.join(root, "pixi.toml"), context)
        manifest = manifest or tool_table("pixi", root, context) or {}
        system, machine = _CONDA_SYSTEMS.get(known["sys_platform"]), known.get("platform_machine")
        platform = f"{system}-{'64' if machine in ('x86_64', 'AMD64') else str(machine).lower()}"
        if lock := self._lock("pixi.lock"):
            locked = list(locks.of_pixi(lock, platform))
            self._match(locked, "pixi.lock")
            if all(each.applies for each in locked):
                self._unwanted(self._conda, {each.name for each in locked})
        if not lookup(manifest, "environments", "default", "no-default-feature"):
            parts = (manifest, lookup(manifest, "target", platform))
            for name, spec in as_table(manifest.get("dependencies")).items():
                is_plain = isinstance(spec, str) and "target" not in manifest
                self._satisfy_conda(name, spec if is_plain else "", exact=False)
            for name in (n for part in parts for n in locks.names(part, "pypi-dependencies")):
                if name not in self._python and name not in self._conda:
                    self._satisfy(Requirement(name))
        accepted = ["pixi.lock", os.path.join(self._record.prefix or root, "conda-meta", "pixi")]
        if self._is_later(["pixi.toml", "pyproject.toml"], accepted):
            self.doubt("the manifest has changed since pixi last read it")

    def _environment_file(self) -> None:
        self.is_settled = False  # an update also takes newer releases
        name = next(n for n in conda.PROJECT_FILES if n in self._context.disk.listing(self._root))
        path = os.path.join(self._root, name)
        entries = read_yaml(path, self._context, mentioning=("dependencies",)).get("dependencies")
        if not isinstance(entries, list):
            return self.doubt(f"{name} has no list of dependencies that can be read")
        listed = Requirements(self._root, self._context)
        # conda-lock and micromamba read such a comment as a choice of platform.
        selected = re.findall(r"(?m)^\s*-\s*(.*?)\s*# *\[.*\]", self._context.disk.text(path) or "")
        for entry in entries:
            spec = _MATCH_SPEC.fullmatch(entry) if isinstance(entry, str) else None
            if isinstance(lines := lookup(entry, "pip"), list):
                listed.add_lines((str(each) for each in lines if each not in selected), self._root)
            elif spec and entry not in selected and "/" not in spec[2]:
                self._satisfy_conda(spec[1], spec[2], exact=True)
            else:
                self.doubt(f"an entry of {name} depends on the platform, or is an address")
        self._satisfy_all(listed)

    def _pylock(self, file: str) -> None:
        lock, python = self._lock(file), self._record.version
        if python and not satisfies(python, lookup_text(lock, "requires-python") or ""):
            self._differ("python", f"Python {python} does not suit the requires-python of {file}")
        self._match(locks.of_pylock(lock, self._taken, self._markers) if lock else (), file)

    def _plain(self) -> None:
        self._declaration()
        if is_package(self._root, self._context):
            self._folder(self._root, self._taken.extras)

    # What they share

    def _lock(self, name: str) -> object:
        lock = locks.read_lock(os.path.join(self._root, name), self._context)
        if not lock:
            self.doubt(f"there is no {name} to go by")
        return lock

    def _judge_lock(self, is_current: bool | None, name: str) -> None:
        if is_current is None:
            self.doubt(f"only {self._manager} can tell whether {name} is up to date")
        elif not is_current:
            self._differ("lock", f"the project's dependencies have changed since {name} was made")

    def _match(self, locked: Iterable[Locked], source: str) -> None:
        """Any of a package's entries will do: there are several where the file leaves a choice."""
        by_name: dict[tuple[str, bool], list[Locked]] = {}
        for each in locked:
            if each.applies is not False:
                by_name.setdefault((each.name, each.build is not None), []).append(each)
        for (name, is_conda), entries in by_name.items():
            package = (self._conda if is_conda else self._python).get(name)
            certain = next((each for each in entries if each.applies), None)
            fitting = [each for each in entries if package and _fits(package, each)]
            if package and fitting:
                if fitting[0].folder:
                    self._built(package, os.path.join(self._root, fitting[0].folder))
                self.is_settled &= len({each.version for each in entries}) == 1
                if package.source == "python" and not (fitting[0].folder or fitting[0].commit):
                    self.is_settled &= not (fitting[0].is_direct or package.url)
            elif certain is None:
                self.doubt(f"{source} does not tell whether {name} belongs here")
            elif package is None:
                if self._is_strict or not certain.folder:
                    self._differ("missing", f"{name} is missing, and {source} has it", name)
            else:
                other = certain.version
                if _is_same(package.version, other):
                    other = f"another {'build' if is_conda else 'commit'}"
                message = f"{name} is {package.version}, and {source} has {other}"
                self._differ("version", message, name)

    def _unwanted(self, packages: Mapping[str, Package], locked: set[str]) -> None:
        for name in packages.keys() - locked if self._is_strict else ():
            self._differ("unwanted", f"{name} is installed, and is not in the lock file", name)

    def _declaration(self) -> None:
        """What ``pyproject.toml`` asks for, where no lock file spells that out."""
        root, context, taken = self._root, self._context, self._taken
        document = pyproject(root, context)
        own = lookup(document, "project", "dependencies") or []
        parts = requirements_of(root, self._declared, taken.groups, taken.extras, context)
        is_overridden = re.search("override|sources", str(lookup(document, "tool", self._manager)))
        for text in (*own, *parts):
            requirement = Requirement(str(text).strip())
            if not is_overridden:
                self._satisfy(requirement)
            elif self._markers.hold(requirement.marker):
                self._satisfy(Requirement(requirement.name), follow=False)

    def _satisfy_all(self, listed: Requirements) -> None:
        self.unjudged |= dict.fromkeys(listed.unread)
        for requirement in listed.required:  # first, since these are what the user wrote
            self._satisfy(requirement, follow=False)
        for requirement in listed.required:
            self._satisfy(requirement)
        for folder, extras in listed.folders:
            self._folder(folder, extras)
        for constraint in listed.constraints:
            if (normalised(constraint.name), "") in self._followed:
                self._satisfy(constraint, follow=False)

    def _satisfy(
        self, requirement: Requirement, by: tuple[str, str] | None = None, *, follow: bool = True
    ) -> None:
        """``by`` is the installed package that requires it, with the extra in question."""
        name, whose = normalised(requirement.name), by[0] if by else "the project"
        applies = self._markers.hold(requirement.marker, by[1:] if by else ())
        package = self._python.get(name)
        if applies is None:
            self.doubt(f"files do not tell whether {whose} needs {name} here")
        if not applies:
            return
        if package is None:
            return self._differ("missing", f"{name} is missing, and {whose} needs it", name)
        if requirement.url:
            self.doubt(f"only an installer can tell whether {name} is what its address now holds")
        elif not requirement.specifier.contains(Version(package.version), prereleases=True):
            message = f"{name} is {package.version}, and {whose} needs {requirement.specifier}"
            if by:  # a lock file or a pin may overrule that on purpose
                self.doubt(message)
            else:
                self._differ("version", message, name)
        if follow:
            self._follow(package, requirement.extras)

    def _follow(self, package: Package, extras: Iterable[str]) -> None:
        """Go on to what an installed package requires. conda has seen to that for its own."""
        new = {(package.name, normalised(extra)) for extra in ("", *extras)} - self._followed
        self._followed |= new
        if not new or package.source == "conda":
            return
        if not package.location.endswith(".dist-info"):
            return self.doubt(f"{package.name} does not record what it requires in today's format")
        text = text_of(os.path.join(package.location, "METADATA"), self._context)
        for line in _REQUIRES.findall(re.split(r"\n\r?\n", text, maxsplit=1)[0]):
            for by in sorted(new):
                if by[1] or "extra" not in line.partition(";")[2]:
                    self._satisfy(Requirement(line.strip()), by)

    def _satisfy_conda(self, name: str, spec: str, *, exact: bool) -> None:
        package = self._conda.get(name.lower())
        if package is None:
            if normalised(name) in self._python or name.startswith("__"):
                return self.doubt(f"conda has no record of {name}")
            return self._differ("missing", f"{name} is missing, and the project needs it", name)
        fits = _conda_allows(spec, package.version, exact=exact)
        if fits is None:
            self.doubt(f"only conda's rules tell whether {name} {package.version} is {spec}")
        elif not fits:
            message = f"{name} is {package.version}, and the project needs {spec}"
            self._differ("version", message, name)

    def _own(self, name: str | None) -> None:
        """The project itself, which many leave out on purpose, and some tools if it has no code."""
        if package := self._python.get(normalised(name or "")):
            self._built(package, self._root)
        elif name and self._is_strict and is_package(self._root, self._context):
            self._differ("missing", f"{name}, the project itself, is not installed", name)
        elif name:
            self.is_settled = False

    def _folder(self, folder: str, extras: Iterable[str]) -> None:
        """A project that pip installs from its source, under a name that only a build may tell."""
        real = self._context.disk.real
        name = normalised(project_name(folder, self._context) or "")
        editable = (
            p for p in self._python.values() if p.editable and real(p.editable) == real(folder)
        )
        if package := self._python.get(name) or next(editable, None):
            self._built(package, folder)
            if self._is_later([os.path.join(folder, f) for f in _BUILD_FILES], [package.location]):
                self.doubt(f"{package.name} has been edited since it was installed")
            else:
                self._follow(package, extras)
        elif name and self._is_strict:
            self._differ("missing", f"{name} is not installed from {folder}", name)
        else:
            self.doubt(f"only a build can tell what {folder} needs")

    def _built(self, package: Package, folder: str) -> None:
        """uv builds a folder again when these files change, and other tools do so every time."""
        real, document = self._context.disk.real, pyproject(folder, self._context)
        files = [os.path.join(folder, name) for name in (*_BUILD_FILES, "src")]
        self._unsettle_if_later(files, [package.location])
        self.is_settled &= bool(package.editable) and real(package.editable or "") == real(folder)
        if self._manager == "uv":
            self.is_settled &= not lookup(document, "tool", "uv", "cache-keys")
            return
        backend = lookup_text(document, "build-system", "build-backend") or ""
        runs_code = lookup(document, "project", "dynamic") or any(
            lookup(document, "tool", tool, "build") for tool in ("poetry", "hatch", "pdm")
        )
        self.is_settled &= backend.partition(".")[0] in _PURE_BACKENDS and not runs_code

    def _unsettle_if_later(self, files: Iterable[str], others: Iterable[str]) -> None:
        self.is_settled &= not self._is_later(files, others)

    def _is_later(self, files: Iterable[str], others: Iterable[str]) -> bool:
        """Whether any of the files was changed after all of the others."""

        def latest(paths: Iterable[str]) -> int:
            found = (self._context.disk.status(os.path.join(self._root, each)) for each in paths)
            return max((max(s.st_mtime_ns, s.st_ctime_ns) for s in found if s), default=0)

        return latest(files) > latest(others)


def _is_unconditional(entry: object) -> bool:
    conditions = ("optional", "python", "platform", "markers")
    return isinstance(entry, dict) and not any(map(entry.get, conditions))


def _fits(package: Package, locked: Locked) -> bool:
    if locked.build is not None:
        return package.location.endswith(f"-{locked.version}-{locked.build}.json")
    installed = re.search(r"@([0-9a-f]{40})(#|$)", package.url or "")
    if installed and re.fullmatch(r"[0-9a-f]{40}", locked.commit or ""):
        return installed[1] == locked.commit
    return bool(locked.folder) or _is_same(package.version, locked.version)


def _is_same(installed: str, locked: str | None) -> bool:
    """As with ``==``, a version with no local part stands for all that have one."""
    try:
        ours, theirs = Version(installed), Version(locked or installed)
    except InvalidVersion:
        return locked in (None, installed)
    return theirs == (ours if theirs.local else Version(ours.public))


def _conda_allows(spec: str, version: str, *, exact: bool) -> bool | None:
    """conda's ordering is Python's only for plain numbers, so the rest is left open.

    Unless ``exact``, a bare ``1.2`` also allows ``1.2.3``, as some releases of pixi have it.
    """
    if pinned := re.fullmatch(r"={0,2}(\d[\w.+!]*)[= ][\w.*+]+", spec):  # a version and a build
        return pinned[1] == version or _conda_allows(f"={pinned[1]}", version, exact=exact)
    verdicts: set[bool | None] = set()
    for clause in filter(None, spec.replace(" ", "").split(",")):
        parts = re.fullmatch(r"([=!<>]=|[=<>]|)(\d+(?:\.\d+)*)(\.?\*)?", clause)
        if clause == "*" or clause.lstrip("=") == version:
            continue
        if not (parts and re.fullmatch(r"\d+(\.\d+)*", version)):
            verdicts.add(None)
            continue
        operator, number, star = parts.groups()
        if operator in ("", "=", "=="):
            is_prefix = star or operator == "=" or not (operator or exact)
            clause = f"=={number}{'.*' if is_prefix else ''}"
        elif star:
            clause = f"{operator}{number}{'.*' if operator == '!=' else ''}"
        verdicts.add(Requirement(f"a{clause}").specifier.contains(version))
    return False if False in verdicts else None if None in verdicts else True
