"""The packages of one environment: Python's metadata and conda's records, each package once.

It finds what the environment's own ``importlib.metadata`` finds, and where conda installed a
package, what ``conda list`` does. What cannot be read is named, and never taken for absent.
"""

import base64
import csv
import hashlib
import os
import re
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from pyroost.locators.disk.calls import PathBlocked
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.reader import Reader, decode_text
from pyroost.locators.disk.syscalls import Kind
from pyroost.locators.model.credentials import without_credentials
from pyroost.locators.model.record import Environment, Package, is_within, normalised
from pyroost.locators.packages import startup
from pyroost.locators.packages.origins import Origin, read_origin
from pyroost.locators.packages.site_folders import SiteFolder, folders_in, site_folders

T = TypeVar("T")

_MAX_COMPARED = 50

_METADATA_SUFFIXES = (".dist-info", ".egg-info")
_ADDING_PATHS = (".pth", ".egg-link")
_OF_INTEREST = (*_METADATA_SUFFIXES, *_ADDING_PATHS)
_HEADER = re.compile(r"^(name|version):[ \t]*(\S[^\r\n]*)\r?\n", re.IGNORECASE | re.MULTILINE)
_END_OF_HEADERS = re.compile(r"\n\r?\n")
_CONDA_METADATA = re.compile(r"site-packages[/\\]([^/\\]+\.(?:dist|egg)-info)(?:[/\\]|$)")


class Installed(Struct, frozen=True):
    """The packages of one environment, as far as they could be read."""

    packages: tuple[Package, ...]
    """Sorted by name."""
    unread: tuple[str, ...] = ()
    """Why there may be more. If it is empty, there are none."""


def read_packages(
    record: Environment,
    context: Context,
    *,
    inherited: bool = True,
    names: Container[str] | None = None,
    origins: bool = True,
) -> Installed:
    """The packages that an environment sees, or without ``inherited``, those installed in it.

    ``names``, which are normalised, spares the reading of all other packages. Without ``origins``,
    no package has its ``editable`` or ``url``, which spares a file for each.
    """
    return _Reading(context, names, origins).of(record, inherited=inherited)


def editable_projects(
    prefix: str, context: Context, names: Container[str] | None = None
) -> Iterator[tuple[str, str]]:
    """The normalised name and the real folder, which may be gone, of each editable project."""
    reading = _Reading(context, None)
    folders = [SiteFolder(path) for path in folders_in(prefix, context)]
    for found in reading.find_metadata(prefix, folders, names, inherited=False):
        if folder := found.origin(context).editable:
            yield found.name, context.disk.real(folder)


class _Metadata(NamedTuple):
    """A package's metadata, found and not yet read."""

    folder: str
    entry: str
    inherited: bool
    project: str | None = None
    """Where ``setup.py develop`` was run, which records no origin."""

    @property
    def path(self) -> str:
        return os.path.join(self.folder, self.entry)

    @property
    def name(self) -> str:
        """Going by the file's name, as ``importlib.metadata`` does to look a package up."""
        entry = self.entry if self.entry != "EGG-INFO" else os.path.basename(self.folder)
        return _name_in(entry)

    def origin(self, context: Context) -> Origin:
        if self.entry.endswith(".dist-info"):
            return read_origin(self.path, context)
        return Origin(editable=self.project)


class _CondaRecord(Struct, frozen=True):
    """A file in ``conda-meta``, with only what a listing needs."""

    name: str = ""
    version: str = ""
    url: str | None = None
    files: list[str] = []


class _Reading:
    """One environment being read, with what could not be."""

    def __init__(
        self, context: Context, names: Container[str] | None, origins: bool = True
    ) -> None:
        self._origins = origins
        self._context = context
        self._disk = context.disk
        self._names = names
        self._unread: dict[str, None] = {}

    def of(self, record: Environment, *, inherited: bool) -> Installed:
        prefix = record.prefix
        if prefix is None or (record.version is None and self._is_a_mystery(record)):
            what = record.executable or prefix
            return Installed((), (f"cannot tell where {what} keeps its packages",))
        if not self._listing(prefix) and not self._unread:
            self._unread[f"{prefix} is gone"] = None
        self._listing(os.path.join(prefix, "lib"))
        if inherited and record.problem and record.problem.code in ("unreadable", "unresponsive"):
            self._unread[record.problem.message] = None  # so we cannot know what it inherits
        folders = site_folders(record, self._context)
        conda_records = self._conda_files(prefix)
        found = list(self.find_metadata(prefix, folders, self._names, inherited=inherited))
        if conda_records and self._names is not None:
            names = self._names
            named = [p for p in conda_records if normalised(_conda_name_and_version(p)[0]) in names]
            records = filter(None, map(self._read_conda_record, named))
            held = {entry for each in records for entry in _metadata_among(each.files)}
            is_settled = all(each.entry in held for each in found)
            if found or held:
                found = list(self.find_metadata(prefix, folders, None, inherited=inherited))
            # Otherwise only all of conda's records, beside all the metadata, say whose it is.
            if is_settled:
                conda_records, found = named, [each for each in found if each.entry in held]
        packages = self._join(conda_records, found)
        if self._names is not None:
            packages = [each for each in packages if _is_among(each, self._names)]
        packages.sort(key=lambda each: (normalised(each.name), each.name, each.source))
        return Installed(tuple(packages), tuple(self._unread))

    def _is_a_mystery(self, record: Environment) -> bool:
        """A program that is called python, and has neither files nor an answer to show for it."""
        if record.executable is None or record.base_executable or record.prefix is None:
            return False
        return not self._disk.is_folder(os.path.join(record.prefix, "conda-meta"))

    def find_metadata(
        self,
        prefix: str,
        folders: list[SiteFolder],
        names: Container[str] | None,
        *,
        inherited: bool,
    ) -> Iterator[_Metadata]:
        """In the order of ``sys.path``: each site folder, and then what its ``.pth`` files add."""
        seen = set()
        for folder in folders:
            real = self._disk.real(folder.path)
            if real in seen or (folder.inherited and not inherited):
                continue
            seen.add(real)
            entries = [name for name in self._listing(real) if name.endswith(_OF_INTEREST)]
            if names is not None:
                entries = [e for e in entries if _name_in(e) in names or e.endswith(_ADDING_PATHS)]
            added: dict[str, str | None] = {}
            for entry in self._in_order(real, entries):
                yield _Metadata(real, entry, folder.inherited)
            for entry in sorted(entries):
                if entry.endswith(_ADDING_PATHS) and not entry.startswith("."):
                    added |= self._paths_added_by(real, entry, added, doubt_code=inherited)
            for path, project in added.items():
                foreign = folder.inherited or not (project or is_within(path, prefix))
                if path not in seen and (inherited or not foreign):
                    seen.add(path)
                    for each in self._metadata_in_added(path, foreign, project):
                        if names is None or each.name in names:
                            yield each

    def _in_order(self, folder: str, entries: Collection[str]) -> Iterator[str]:
        by_name: dict[str, list[str]] = {}
        for entry in sorted(entries):
            if entry.endswith(_METADATA_SUFFIXES):
                by_name.setdefault(_name_in(entry), []).append(entry)
        for rivals in by_name.values():
            yield from _truest_first(folder, rivals, self._disk) if len(rivals) > 1 else rivals

    def _may_add_paths(self, folder: str, code: str) -> bool:
        try:
            return startup.may_add_paths(code, folder, self._context)
        except OSError as error:
            self._note(error.filename or folder, error)
            return False

    def _paths_added_by(
        self, folder: str, entry: str, earlier: Mapping[str, str | None], *, doubt_code: bool
    ) -> dict[str, str | None]:
        """Each path, with the project that it belongs to if an ``.egg-link`` names one."""
        lines = decode_text(self._bytes(os.path.join(folder, entry)) or b"").splitlines()
        lines = [line.rstrip() for line in lines if line.strip() and "\0" not in line]
        if entry.endswith(".egg-link") and lines:
            # The second line leads from the folder of the metadata to that of setup.py.
            path = os.path.normpath(os.path.join(folder, lines[0]))
            return {path: os.path.normpath(os.path.join(path, *lines[1:2]))}
        code = [line for line in lines if line.startswith(startup.CODE)]
        if doubt_code and any(self._may_add_paths(folder, line) for line in code):
            self._unread[f"{os.path.join(folder, entry)} runs code that may add packages"] = None
        paths = [
            os.path.normpath(os.path.join(folder, line))
            for line in lines
            if not line.startswith(("#", *startup.CODE))
        ]
        return {path: earlier.get(path) for path in paths}

    def _metadata_in_added(
        self, path: str, inherited: bool, project: str | None
    ) -> Iterator[_Metadata]:
        if path.endswith(".egg") and self._disk.kind(path) in ("file", "folder"):
            yield _Metadata(path, "EGG-INFO", inherited)
            return
        for entry in self._in_order(path, self._listing(path)):
            yield _Metadata(path, entry, inherited, project)

    def _conda_files(self, prefix: str) -> list[str]:
        folder = os.path.join(prefix, "conda-meta")
        names = sorted(self._listing(folder))
        return [os.path.join(folder, n) for n in names if n.endswith(".json") and n[0] != "."]

    def _join(self, conda_files: list[str], found: list[_Metadata]) -> list[Package]:
        own = {each.entry: each for each in reversed(found) if not each.inherited}
        claimed: set[_Metadata] = set()
        packages = []
        for path in self._overlapped(_Reading._read_conda_record, conda_files):
            record = self._read_conda_record(path)
            if record is None:
                continue
            name, version = _conda_name_and_version(path)
            entries = _metadata_among(record.files)
            present = [own[entry] for entry in entries if entry in own]
            if entries and not present and name != "python":
                continue  # pip has since replaced or removed it
            claimed.update(present)
            provided = [package for each in present if (package := self._read(each))]
            packages.append(
                Package(
                    name=record.name or name,
                    version=record.version or version,
                    source="conda",
                    url=without_credentials(record.url) if record.url else None,
                    location=path,
                    provides=tuple(dict.fromkeys((each.name, each.version) for each in provided)),
                )
            )
        visible: set[str] = set()
        for each in self._overlapped(_Reading._read, found):
            if each in claimed:
                visible.add(each.name)
            elif (package := self._read(each)) and package.name not in visible:
                visible.add(package.name)
                packages.append(package)
        return packages

    def _overlapped(self, read: Callable[["_Reading", T], object], items: list[T]) -> Iterator[T]:
        """Whoever reads ahead has a reading of its own, so that only this one notes faults."""
        return self._disk.overlapped(lambda item: read(_Reading(self._context, None), item), items)

    def _read_conda_record(self, path: str) -> _CondaRecord | None:
        data = self._bytes(path)
        try:
            return (
                None if data is None else msgspec.json.decode(decode_text(data), type=_CondaRecord)
            )
        except (ValueError, RecursionError) as error:
            self._unread[f"cannot read {path}: {error}"] = None
            return None

    def _read(self, found: _Metadata) -> Package | None:
        if found.entry.startswith(("~", ".")):  # left by an interrupted pip, or by macOS
            return None
        if found.entry == "EGG-INFO" and self._disk.is_file(found.folder):
            name, _, rest = os.path.basename(found.folder).removesuffix(".egg").partition("-")
            headers: dict[str, str] | None = {"name": name, "version": rest.partition("-")[0]}
        else:
            headers = self._headers_of(found.path)
        if headers is None:
            return None
        if not (headers.get("name") and headers.get("version")):
            self._unread[f"{found.path} gives no name and version"] = None
            return None
        origin = found.origin(self._context) if self._origins else Origin()
        return Package(
            name=normalised(headers["name"]),
            version=headers["version"],
            editable=origin.editable,
            url=origin.url,
            location=found.path,
            inherited=found.inherited,
        )

    def _headers_of(self, path: str) -> dict[str, str] | None:
        """``None`` if there is nothing to read, as in a folder that an uninstall left empty."""
        names = (
            ("METADATA", "PKG-INFO") if path.endswith(".dist-info") else ("PKG-INFO", "METADATA")
        )
        files = [path] if self._disk.is_file(path) else [os.path.join(path, n) for n in names]
        for file in files:
            try:
                headers = _parse_headers(self._disk.peek(file)[1])
                if len(headers) < 2:
                    headers = _parse_headers(self._disk.read_quietly(file) + b"\n")
            except OSError as error:
                self._note(file, error)
                if isinstance(error, FileNotFoundError) and self._disk.own_kind(file) == "link":
                    self._unread[f"{file} is a link to something that is gone"] = None
            else:
                return headers
        return None

    def _listing(self, folder: str) -> Mapping[str, Kind]:
        try:
            return self._disk.read_listing(folder, quietly=True)
        except OSError as error:
            if not self._disk.is_file(folder):  # a .pth file may name an archive
                self._note(folder, error)
            return {}

    def _bytes(self, path: str) -> bytes | None:
        try:
            return self._disk.read_quietly(path)
        except OSError as error:
            self._note(path, error)
            return None

    def _note(self, path: str, error: OSError) -> None:
        """What is absent is no gap in the answer, but what is there and unreadable is."""
        if isinstance(error, PathBlocked):
            self._unread[f"no answer from {error.filename}"] = None
        elif not isinstance(error, FileNotFoundError):
            self._unread[f"cannot read {path}: {error.strerror}"] = None
        elif self._disk.is_forbidden(path):
            self._unread[f"cannot read {path}: Permission denied"] = None


@lru_cache(maxsize=4096)  # most environments have the same popular packages
def _name_in(entry: str) -> str:
    return normalised(entry.rpartition(".")[0].partition("-")[0])


def _conda_name_and_version(path: str) -> tuple[str, str]:
    """A record's file is called ``name-version-build.json``, and only the name may have a dash."""
    name, _, version = os.path.basename(path).rpartition("-")[0].rpartition("-")
    return name, version


def _is_among(package: Package, names: Container[str]) -> bool:
    return normalised(package.name) in names or any(n in names for n, _ in package.provides)


def _metadata_among(files: list[str]) -> list[str]:
    """The entries of ``site-packages`` that describe a conda package's Python packages."""
    matches = (_CONDA_METADATA.search(file) for file in files if "-info" in file)
    return sorted({match[1] for match in matches if match})


def _parse_headers(data: bytes) -> dict[str, str]:
    text = decode_text(data)
    end = _END_OF_HEADERS.search(text)
    headers: dict[str, str] = {}
    for key, value in _HEADER.findall(text, 0, end.end() if end else len(text)):
        headers.setdefault(key.lower(), value.strip())
    return headers


def _truest_first(folder: str, entries: Sequence[str], disk: Reader) -> list[str]:
    """Order one package's metadata folders by how well each ``RECORD`` fits, then latest first.

    An install that does not uninstall first, such as ``pip install --ignore-installed``, overwrites
    the code and leaves the earlier metadata. That may be the higher version or the lower.
    """
    records = {entry: _modules(os.path.join(folder, entry), disk) for entry in entries}
    agreed = set.intersection(*records.values())

    def rank(entry: str) -> tuple[int, bool, int]:
        disputed = sorted(records[entry] - agreed)[:_MAX_COMPARED]
        misfits = sum(_digest(os.path.join(folder, name), disk) != sha for name, sha in disputed)
        status = disk.status(os.path.join(folder, entry))
        return misfits, not entry.endswith(".dist-info"), -status.st_mtime_ns if status else 0

    return sorted(entries, key=rank)


def _modules(metadata: str, disk: Reader) -> set[tuple[str, str]]:
    try:
        text = decode_text(disk.read_quietly(os.path.join(metadata, "RECORD")))
        rows = [row for row in csv.reader(text.splitlines()) if len(row) > 1]
    except (OSError, csv.Error):
        return set()
    return {(n, sha) for n, sha, *_ in rows if n.endswith(".py") and sha.startswith("sha256=")}


def _digest(path: str, disk: Reader) -> str | None:
    try:
        digest = hashlib.sha256(disk.read_quietly(path)).digest()
    except OSError:
        return None
    return "sha256=" + base64.urlsafe_b64encode(digest).decode().rstrip("=")
