"""Which files a package installed, and whether they are still what it installed.

The lists are ``RECORD``, an egg's ``installed-files.txt`` and conda's records. A list that
cannot be read is empty, so its files are taken for the user's. Reading does not count as use.
"""

import csv
import hashlib
import os
import re
import stat
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Literal, NamedTuple

import msgspec

from pyroost.locators.disk import syscalls
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import upwards
from pyroost.locators.disk.reader import decode_text
from pyroost.locators.model.record import Environment, is_within, normalised
from pyroost.locators.packages.site_folders import folders_in, own_folders

# Receipts store digests of what this leaves, so it cannot follow ``parse_shebang`` as that changes.
_SHEBANG = re.compile(rb"\A#!(?:/bin/sh\n'''exec' .*\n' '''|.*)\n")
_NUMBERED = re.compile(r"(?:-?\d+(?:\.\d+)?)?(?:\.exe|-script\.pyw?)?$")
_TAG = re.compile(r"^Tag: *(\S+)", re.MULTILINE)
_ANY_PYTHON = ("py2-none-any", "py3-none-any", "py2.py3-none-any")


class ListedFile(NamedTuple):
    """What a package's list says of one file."""

    size: int | None = None
    hash: str | None = None
    """As ``RECORD`` spells it, ``sha256=…``. Only conda's is in hexadecimal."""
    is_link: bool = False


class FileList(NamedTuple):
    """The files of one installed package."""

    metadata: str
    """Its ``.dist-info``, its ``.egg-info`` or its record in ``conda-meta``."""
    name: str
    version: str
    files: dict[str, ListedFile]
    """By absolute path."""
    url: str | None = None
    """For conda, its archive, with any credentials that the record has."""
    archive_hash: str | None = None

    @property
    def is_conda(self) -> bool:
        return self.metadata.endswith(".json")


class _CondaPath(msgspec.Struct):
    """One file in conda's record of a package."""

    path: str = msgspec.field(name="_path")
    path_type: str = ""
    sha256: str | None = None
    sha256_in_prefix: str | None = None
    size_in_bytes: int | None = None


class _CondaPaths(msgspec.Struct):
    """The ``paths_data`` of such a record."""

    paths: list[_CondaPath] = []


class _CondaRecord(msgspec.Struct):
    """A file in ``conda-meta``, with what tells the package's files and its archive."""

    name: str = ""
    version: str = ""
    url: str | None = None
    md5: str | None = None
    sha256: str | None = None
    files: list[str] = []
    paths_data: _CondaPaths | None = None


def file_lists(prefix: str, context: Context, folders: list[str] | None = None) -> list[FileList]:
    """The list of every package in a prefix, even of one that another of its name hides.

    conda alters the files that it installs, so its record stands in for their ``RECORD``.
    """
    meta = os.path.join(prefix, "conda-meta")
    records = [os.path.join(meta, n) for n in names_in(meta, context) if n.endswith(".json")]
    lists = [_conda_list(path, context) for path in records]
    condas = {os.path.dirname(path) for each in lists for path in each.files if "-info" in path}
    for folder in folders_in(prefix, context) if folders is None else folders:
        for name in names_in(folder, context):
            path = os.path.join(folder, name)
            if name.endswith((".dist-info", ".egg-info")) and path not in condas:
                lists.append(_python_list(path, context))
    return lists


def is_as_installed(path: str, listed: ListedFile) -> bool:
    """Whether a file is what its package installed. Not if there is no hash, or no reading it."""
    try:
        return os.path.islink(path) == listed.is_link and _has_hash(path, listed)
    except OSError:
        return False


def state_of(path: str, package: FileList) -> Literal["intact", "altered", "missing", "unknown"]:
    """What has become of one of a package's files. Raises ``OSError`` if it cannot be read.

    Unlike ``is_as_installed``, this allows for what installers themselves do.
    """
    listed = package.files[path]
    if path.endswith((".pyc", ".pyo", "__pycache__")) and is_listed_bytecode(path, package):
        return "unknown"
    if not listed.hash or listed.is_link:  # what a link leads to is listed by itself
        return "unknown" if os.path.lexists(path) else "missing"
    try:
        if _has_hash(path, listed) or _has_hash(path, listed, _before_pipx):
            return "intact"
    except (FileNotFoundError, NotADirectoryError):
        return "missing"
    except _NotAFile:
        pass
    return "altered"


def _has_hash(
    path: str, listed: ListedFile, hasher: Callable[[str, str], bytes] | None = None
) -> bool:
    algorithm, _, recorded = (listed.hash or "").partition("=")
    try:
        digest = (hasher or file_hash)(path, algorithm)  # conda records a link's target's
    except (ValueError, TypeError):  # there is no such algorithm
        return False
    return recorded.rstrip("=") in (digest.hex(), urlsafe_b64encode(digest).decode().rstrip("="))


def _before_pipx(path: str, algorithm: str) -> bytes:
    """The hash that a script had before pipx added ``-E`` to its first line."""
    with open(path, "rb", opener=syscalls.open_quietly) as file:
        script = file.read(syscalls.MAX_FILE_SIZE)
    return hashlib.new(algorithm, re.sub(rb"\A(#!.*) -E\n", rb"\1\n", script)).digest()


class _NotAFile(OSError):
    """Something else, such as a folder or a pipe, lies where a file should."""


def file_hash(path: str, algorithm: str = "sha256") -> bytes:
    """The hash of a regular file of any size. Raises ``OSError``."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise _NotAFile(f"{path} is not a regular file")
    with open(path, "rb", buffering=0, opener=syscalls.open_quietly) as file:
        return hashlib.file_digest(file, algorithm).digest()


def listed_sizes(prefix: str, context: Context) -> dict[str, int | None]:
    """By absolute path, each file that a package lists, with the size that it records."""
    lists = file_lists(prefix, context)
    return {path: listed.size for each in lists for path, listed in each.files.items()}


def came_with_a_package(path: str, record: Environment, context: Context) -> bool:
    """For a folder, whether anything in it did. The first call reads every package's list."""
    return path in context.cached(_installed_paths, record)


def names_in(folder: str, context: Context) -> list[str]:
    """The names in a ``site-packages``, read so that it does not count as use."""
    try:
        return sorted(context.disk.read_listing(folder, quietly=True))
    except OSError:
        return []


def text_of(path: str, context: Context) -> str:
    """A file of metadata, read so that it does not count as use. Empty if it cannot be."""
    try:
        return decode_text(context.disk.read_quietly(path))
    except OSError:
        return ""


def _installed_paths(record: Environment, context: Context) -> set[str]:
    assert record.prefix
    paths: set[str] = set()
    for each in file_lists(record.prefix, context, own_folders(record, context)):
        for file in each.files:
            for path in upwards(file):
                if path in paths:
                    break
                paths.add(path)
    return paths


def _python_list(metadata: str, context: Context) -> FileList:
    name, _, rest = os.path.basename(metadata).rpartition(".")[0].partition("-")
    files = {os.path.normpath(path): listed for path, listed in _rows(metadata, context)}
    return FileList(metadata, normalised(name), rest.partition("-")[0], files)


def _rows(metadata: str, context: Context) -> Iterator[tuple[str, ListedFile]]:
    if metadata.endswith(".egg-info"):
        for line in text_of(os.path.join(metadata, "installed-files.txt"), context).splitlines():
            yield os.path.join(metadata, line), ListedFile()
        return
    try:
        rows = list(csv.reader(text_of(os.path.join(metadata, "RECORD"), context).splitlines()))
    except csv.Error:
        return
    folder = os.path.dirname(metadata)
    for row in filter(None, rows):
        name, digest, size, *_ = *row, "", ""
        is_size = size.isdecimal() and len(size) < 20
        yield os.path.join(folder, name), ListedFile(int(size) if is_size else None, digest or None)


def _conda_list(path: str, context: Context) -> FileList:
    try:
        record = msgspec.json.decode(text_of(path, context), type=_CondaRecord)
    except (ValueError, RecursionError):
        record = _CondaRecord()
    described = {each.path: each for each in (record.paths_data or _CondaPaths()).paths}
    prefix, files = os.path.dirname(os.path.dirname(path)), {}
    for name in record.files:
        # A noarch package is described as it lay in its archive.
        in_archive = "site-packages/" + name.partition("/site-packages/")[2]
        script = "python-scripts/" + name.partition("/")[2]
        entry = described.get(name) or described.get(in_archive) or described.get(script)
        listed = ListedFile()
        if entry and (digest := entry.sha256_in_prefix or entry.sha256):
            listed = ListedFile(
                entry.size_in_bytes, f"sha256={digest}", entry.path_type == "softlink"
            )
        files[os.path.normpath(os.path.join(prefix, name))] = listed
    # Every release of conda and mamba takes an MD5 after a URL, and only the later a SHA-256.
    archive_hash = record.md5 or record.sha256
    return FileList(path, record.name, record.version, files, record.url, archive_hash)


def relative(path: str, prefix: str) -> str:
    """A path under ``prefix``, as a receipt spells it."""
    return path[len(prefix) + 1 :].replace(os.sep, "/")


def is_bytecode(path: str, exists: Callable[[str], bool]) -> bool:
    """Whether Python would make this file again, from a source that ``exists``."""
    if not path.endswith((".pyc", ".pyo")):
        return False
    folder, name = os.path.split(path)
    if os.path.basename(folder) == "__pycache__":
        stem = re.sub(r"\.[a-z]+-?\d+[^/]*$", "", name)
        return exists(os.path.join(os.path.dirname(folder), stem + ".py"))
    return exists(path[:-1])


def is_listed_bytecode(path: str, package: FileList) -> bool:
    """virtualenv lists the folders for it as well."""
    return path.endswith("__pycache__") or is_bytecode(path, package.files.__contains__)


def wheel_tags(package: FileList, context: Context) -> list[str]:
    """The compatibility tags in an installed package's ``WHEEL`` file."""
    return _TAG.findall(text_of(os.path.join(package.metadata, "WHEEL"), context))


def is_pure(package: FileList, context: Context) -> bool:
    """Whether its wheel serves every Python."""
    return any(tag in _ANY_PYTHON for tag in wheel_tags(package, context))


class Contents:
    """The digests by which a package that is installed again is known to be the same package.

    They cover what its wheel holds under ``prefix``, less what ``is_left_out`` by relative path.
    They do not cover what an installer adds or words in its own way: bytecode, launchers, the first
    line of a script, and metadata other than the entry points. C headers are left out too, since
    installers disagree on where they go.
    """

    def __init__(
        self, package: FileList, prefix: str, is_left_out: Callable[[str], bool], context: Context
    ) -> None:
        self._site = os.path.dirname(package.metadata)
        self._prefix = prefix
        points = text_of(path := os.path.join(package.metadata, "entry_points.txt"), context)
        lines = sorted(filter(None, ("".join(line.split()) for line in points.splitlines())))
        self._entry_points = [] if is_left_out(relative(path, prefix)) else lines
        commands = {_NUMBERED.sub("", line.partition("=")[0], 1) for line in lines}
        self.paths = sorted(
            path
            for path in package.files
            if is_within(path, prefix)
            and not is_within(path, package.metadata)
            and not is_listed_bytecode(path, package)
            and (package.is_conda or not relative(path, prefix).startswith("include/"))
            and not (self._is_script(path) and _command(path) in commands)
            and not is_left_out(relative(path, prefix))
            and (package.is_conda or not os.path.isdir(path))
        )

    def digest(self) -> str:
        """Of every file. Raises ``OSError``."""
        return self._summed(f"{self._name(path)} {self._hash(path)}" for path in self.paths)

    def outline(self) -> str:
        """Of the top modules' text, and the names of those right under them.

        Builds for two Pythons differ below that: numpy generates one module, and drops others.
        """
        names = {self._name(path): path for path in self.paths if path.endswith(".py")}
        modules = {name: path for name, path in names.items() if name.count("/") < 2}
        is_top = re.compile(r"[^/]+(?:/__init__)?\.py").fullmatch
        return self._summed(
            f"{name} {self._hash(path) if is_top(name) else ''}" for name, path in modules.items()
        )

    def modes(self) -> str:
        """As ``SavedPackage.modes`` has them. Raises ``OSError``."""
        modes = (f"{stat.S_IMODE(os.lstat(path).st_mode):o}" for path in self.paths)
        runs = ((mode, len(list(run))) for mode, run in groupby(modes))
        return " ".join(mode if count == 1 else f"{mode}*{count}" for mode, count in runs)

    def with_modes(self, modes: str) -> Iterator[tuple[str, int]]:
        """Each path with its mode from ``modes``, if those are for as many files."""
        runs = re.findall(r"([0-7]{1,4})(?:\*(\d{1,9}))?", modes)
        if sum(int(count or 1) for _, count in runs) == len(self.paths):
            spelt_out = (int(mode, 8) for mode, count in runs for _ in range(int(count or 1)))
            yield from zip(self.paths, spelt_out, strict=True)

    def _is_script(self, path: str) -> bool:
        return relative(os.path.dirname(path), self._prefix) in ("bin", "Scripts")

    def _name(self, path: str) -> str:
        """The same whichever Python it is installed for."""
        if is_within(path, self._site):
            return relative(path, self._site)
        return "/" + relative(path, self._prefix)

    def _hash(self, path: str) -> str:
        if self._is_script(path):
            with open(path, "rb", opener=syscalls.open_quietly) as file:
                if file.peek(2).startswith(b"#!"):
                    return hashlib.sha256(_SHEBANG.sub(b"", file.read())).hexdigest()
        return file_hash(path).hex()

    def _summed(self, lines: Iterable[str]) -> str:
        text = "\0".join([*sorted(lines), *self._entry_points])
        return hashlib.sha256(os.fsencode(text)).hexdigest()


def _command(path: str) -> str:
    """pip adds the Python's version to some launchers' names, and Windows a suffix to all."""
    return _NUMBERED.sub("", os.path.basename(path), 1)
