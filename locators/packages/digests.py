"""The digests by which a package that is installed again is known to be the same package.

They cover what its wheel holds, and not what an installer adds or words in its own way:
bytecode, launchers, the first line of a script, and metadata other than the entry points.
C headers are left out too, since installers disagree on where they go.
"""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from pyroost.locators.disk import syscalls
from pyroost.locators.disk.context import Context
from pyroost.locators.model.record import is_within
from pyroost.locators.packages.files import FileList, file_hash, text_of

_SHEBANG = re.compile(rb"\A#!(?:/bin/sh\n'''exec' .*\n' '''|.*)\n")
_NUMBERED = re.compile(r"(?:-?\d+(?:\.\d+)?)?(?:\.exe|-script\.pyw?)?$")
_TAG = re.compile(r"^Tag: *(\S+)", re.MULTILINE)
_ANY_PYTHON = ("py2-none-any", "py3-none-any", "py2.py3-none-any")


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
    return _TAG.findall(text_of(os.path.join(package.metadata, "WHEEL"), context))


def is_pure(package: FileList, context: Context) -> bool:
    """Whether its wheel serves every Python."""
    return any(tag in _ANY_PYTHON for tag in wheel_tags(package, context))


class Contents:
    """A package's files under ``prefix``, less those that ``is_left_out`` by relative path."""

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
