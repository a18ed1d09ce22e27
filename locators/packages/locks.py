"""The lock files of uv, Poetry, PDM, Pipenv and pixi, and PEP 751's: what each would install.

A lock file covers every platform, group and extra. Each function here picks the packages of one
environment, or raises ``ValueError`` with the reason why the file does not tell.
"""

import json
import os
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text, parse_toml
from pyroost.locators.disk.syscalls import MAX_METADATA_SIZE
from pyroost.locators.model.record import normalised
from pyroost.locators.model.versions import satisfies
from pyroost.locators.packages.files import text_of
from pyroost.locators.packages.markers import Markers

Table = dict[str, Any]

_PIXI_DEFAULT = re.compile(r"^environments:\n(?: .*\n)*?  default:\n((?:   .*\n)+)", re.MULTILINE)
_PIXI_PLATFORM = re.compile(r"^      ([\w-]+):.*\n((?:      [ -] .*\n)*)", re.MULTILINE)
_CONDA_FILE = re.compile(r"([^/]+)-([^-/]+)-([^-/]+)\.(?:conda|tar\.bz2)$")
_PYPI_FILE = re.compile(r"/([^-/]+)-([^-/]+)-[^/]+\.whl$|/([^/]+)-(\d[^-/]*)\.(?:tar\.gz|zip)$")


class Locked(NamedTuple):
    """A package that a lock file puts in the environment."""

    name: str
    version: str | None
    applies: bool | None = True
    """``None`` if it hangs on a marker that files cannot settle."""
    commit: str | None = None
    folder: str | None = None
    """Where it is built from, relative to the lock file. Its version is then the folder's."""
    is_direct: bool = False
    """It comes from an address or a path, and not from an index."""
    build: str | None = None
    """Only a conda package has one."""


class Taken(NamedTuple):
    """What is installed beside a project's own dependencies, by normalised names."""

    groups: Collection[str] = ()
    extras: Collection[str] = ()


def read_lock(path: str, context: Context) -> object:
    """The parsed file, or ``None`` if there is none. Raises ``ValueError`` if it is malformed.

    pixi's stays text, since parsing YAML of this size takes seconds.
    """
    text, name = text_of(path, context), os.path.basename(path)
    if not text:
        return None
    if name == "pixi.lock":
        return text.replace("\r\n", "\n") + "\n"
    try:
        is_json = name.endswith("file.lock")
        return json.loads(text) if is_json else parse_toml(text, MAX_METADATA_SIZE)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is malformed: {error}") from None


def tables(document: object, *keys: str) -> list[Table]:
    value = lookup(document, *keys)
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def names(document: object, *keys: str) -> list[str]:
    """The normalised entries of a list, or keys of a table."""
    value = lookup(document, *keys)
    return [normalised(str(each)) for each in value] if isinstance(value, list | dict) else []


def name_of(package: object) -> str:
    return normalised(lookup_text(package, "name") or "-")


def _need_format(found: object, *known: str) -> None:
    if str(found).partition(".")[0] not in known:
        raise ValueError(f"the lock file's format, {found}, is not one that pyroost knows")


def _both(first: bool | None, second: bool | None) -> bool | None:
    return False if False in (first, second) else first and second


def uv_members(lock: object) -> dict[str, Table]:
    """The workspace's own entries, by their folders."""
    _need_format(lookup(lock, "version"), "1")
    members, found = names(lock, "manifest", "members"), {}
    for package in tables(lock, "package"):
        folder = lookup(package, "source", "editable") or lookup(package, "source", "virtual")
        if isinstance(folder, str) and (folder == "." or name_of(package) in members):
            found[folder] = package
    return found


def of_uv(
    lock: object, members: Collection[Table], taken: Taken, markers: Markers
) -> Iterator[Locked]:
    """Its markers are on the edges of a graph, which is walked from the workspace's members."""
    by_name: dict[str, list[Table]] = {}
    for package in tables(lock, "package"):
        by_name.setdefault(name_of(package), []).append(package)
    edges = [{"name": name_of(each), "extra": list(taken.extras)} for each in members]
    for group in taken.groups:
        edges += tables(lock, "manifest", "dependency-groups", group)
        edges += [edge for each in members for edge in tables(each, "dev-dependencies", group)]
    pending: list[tuple[Table, bool | None]] = [(edge, True) for edge in edges]
    seen = set()
    while pending:
        edge, applies = pending.pop()
        applies = _both(applies, markers.hold(edge.get("marker")))
        keys = edge.keys() & {"version", "source"}
        fitting = [
            p for p in by_name.get(name_of(edge), ()) if all(p.get(k) == edge[k] for k in keys)
        ]
        applies = _both(applies, len(fitting) == 1 or None)
        for package in fitting if applies is not False else ():
            for extra in ("", *names(edge, "extra"), *names(edge, "extras")):
                if (id(package), extra, applies) in seen:
                    continue
                seen.add((id(package), extra, applies))
                place = ("optional-dependencies", extra) if extra else ("dependencies",)
                pending += [(each, applies) for each in tables(package, *place)]
                source = package.get("source")
                if not extra and not lookup(source, "virtual"):
                    yield Locked(
                        name_of(package),
                        lookup_text(package, "version"),
                        applies,
                        (lookup_text(source, "git") or "").partition("#")[2] or None,
                        lookup_text(source, "editable") or lookup_text(source, "directory"),
                        is_direct=not lookup(source, "registry"),
                    )


def of_poetry(lock: object, taken: Taken, markers: Markers) -> Iterator[Locked]:
    """Before Poetry 2, the file does not say which group or platform a package is for."""
    _need_format(lookup(lock, "metadata", "lock-version"), "1", "2")
    for package in tables(lock, "package"):
        marker, source = package.get("markers"), package.get("source")
        kind = lookup(source, "type")
        locked = Locked(
            name_of(package),
            lookup_text(package, "version"),
            None,
            lookup_text(source, "resolved_reference"),
            lookup_text(source, "url") if kind == "directory" else None,
            is_direct=kind not in (None, "legacy"),
        )
        if "groups" not in package:
            yield locked
        for group in set(names(package, "groups")) & {"main", *taken.groups}:
            own = marker
            if isinstance(marker, dict):
                own = {normalised(name): each for name, each in marker.items()}.get(group)
            yield locked._replace(applies=markers.hold(own, taken.extras))


def pdm_groups(path: str, context: Context) -> list[str]:
    """The groups that it covers, if it can be read. They come first, so the rest is not parsed."""
    try:
        head = parse_toml(text_of(path, context).partition("\n[[package]]")[0])
    except (ValueError, RecursionError):
        return []
    return names(head, "metadata", "groups")


def of_pdm(lock: object, taken: Taken, markers: Markers) -> Iterator[Locked]:
    _need_format(lookup(lock, "metadata", "lock_version"), "4")
    python = markers.known.get("python_full_version")
    has_one_target = len(tables(lock, "metadata", "targets")) < 2
    for package in tables(lock, "package"):
        groups = set(names(package, "groups"))
        applies = bool(groups & {"default", *taken.groups, *taken.extras}) if groups else None
        applies = _both(applies, markers.hold(package.get("marker")))
        if required := lookup_text(package, "requires_python"):
            applies = _both(applies, (python and satisfies(python, required)) or None)
        path = lookup_text(package, "path")
        yield Locked(
            name_of(package),
            lookup_text(package, "version"),
            _both(applies, has_one_target or None),
            lookup_text(package, "revision"),
            path if path and not path.endswith((".whl", ".tar.gz", ".zip")) else None,
            is_direct=not package.keys().isdisjoint(("git", "hg", "svn", "bzr", "url", "path")),
        )


def pipenv_entries(lock: object) -> Iterator[tuple[str, str, object]]:
    """Each package's category, name and entry."""
    for category, packages in lock.items() if isinstance(lock, dict) else ():
        if category != "_meta" and isinstance(packages, dict):
            yield from ((category, name, entry) for name, entry in packages.items())


def of_pipenv(lock: object, taken: Taken, markers: Markers) -> Iterator[Locked]:
    """Where two categories lock a package differently, the order of installing decides."""
    _need_format(lookup(lock, "_meta", "pipfile-spec"), "6")
    for category, name, entry in pipenv_entries(lock):
        if normalised({"develop": "dev"}.get(category, category)) in ("default", *taken.groups):
            version = (lookup_text(entry, "version") or "").lstrip("=") or None
            keys = entry if isinstance(entry, dict) else {}
            clauses = [f"{key} {keys[key]}" for key in keys if key in markers.known]
            clauses += [f"({keys['markers']})"] if keys.get("markers") else []
            # A path or an address may be listed under a name that is not its package's.
            is_named = bool(version or lookup(entry, "git")) or None
            applies = _both(markers.hold(" and ".join(clauses)), is_named)
            commit = lookup_text(entry, "ref")
            yield Locked(normalised(name), version, applies, commit, is_direct=not version)


def of_pylock(lock: object, taken: Taken, markers: Markers) -> Iterator[Locked]:
    _need_format(lookup(lock, "lock-version"), "1")
    groups = (*names(lock, "default-groups"), *taken.groups)
    for package in tables(lock, "packages"):
        yield Locked(
            name_of(package),
            lookup_text(package, "version"),
            markers.hold(package.get("marker"), taken.extras, groups),
            lookup_text(package, "vcs", "commit-id"),
            lookup_text(package, "directory", "path"),
            is_direct=not package.keys().isdisjoint(("vcs", "directory", "archive")),
        )


def of_pixi(lock: object, platform: str) -> Iterator[Locked]:
    """Its default environment, which lists each package by an address."""
    version = re.match(r"version: (\d+)", str(lock))
    _need_format(version and version[1], "4", "5", "6", "7")
    default = _PIXI_DEFAULT.search(str(lock))
    lists = dict(_PIXI_PLATFORM.findall(default[1] if default else ""))
    if platform not in lists:
        raise ValueError(f"pixi.lock lists no default environment for {platform}")
    for kind, written in re.findall(r"(?m)^      - (\w+): (.+)", lists[platform]):
        address = unquote(written.strip("'\"").partition("#")[0])
        if kind == "conda" and (file := _CONDA_FILE.search(address)):
            yield Locked(file[1], file[2], build=file[3])
        elif kind == "pypi" and (file := _PYPI_FILE.search(address)):
            yield Locked(normalised(file[1] or file[3]), file[2] or file[4])
        else:
            pattern = rf"(?m)^- pypi: {re.escape(written)}\n  name: (\S+)"
            entry = re.search(pattern, str(lock))
            name = normalised(entry[1]) if entry else "a package that it builds"
            folder = None if "://" in address else address
            yield Locked(name, None, True if entry else None, folder=folder, is_direct=True)


def pixi_indexes(lock: object) -> list[str]:
    lists = re.findall(r"^ +indexes:\n((?: +- \S+\n)+)", str(lock), re.MULTILINE)
    return list(dict.fromkeys(url for each in lists for url in each.split()[1::2]))
