"""A ``pylock.toml`` (PEP 751), put into the requirements files that every pip can read.

pip is shown each locked file and its hash, and picks the one that suits the environment. It also
judges the markers, once those about groups and extras have been settled here.
"""

import html
import os
import re
from collections.abc import Collection
from pathlib import PurePath
from typing import NamedTuple, Self

import msgspec
from msgspec import Struct

from pyroost.locators.disk.context import Context
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import normalised
from pyroost.locators.packages.locks import read_lock
from pyroost.locators.scripts.metadata import requirement_fault

_MEMBERSHIP = re.compile(r"""["']([^"']*)["']\s+(not\s+)?in\s+(extras|dependency_groups)""")
_ALGORITHMS = ("sha256", "sha384", "sha512")


class Source(Struct, frozen=True, rename="kebab"):
    """Where a package comes from: a wheel, an archive, a repository or a folder."""

    url: str | None = None
    path: str | None = None
    hashes: dict[str, str] = {}
    type: str = ""
    commit_id: str = ""
    subdirectory: str | None = None
    editable: bool = False

    def address(self, folder: str) -> str:
        """Its URL. A relative path starts from the ``folder`` of the lock file."""
        url = self.url or ""
        if self.path is not None:
            url = PurePath(os.path.normpath(os.path.join(folder, self.path))).as_uri()
        if self.type:
            url = f"{self.type}+{url}@{self.commit_id}"
        return url + (f"#subdirectory={self.subdirectory}" if self.subdirectory else "")


class Locked(Struct, frozen=True):
    """One entry of ``packages``."""

    name: str
    version: str | None = None
    marker: str | None = None
    wheels: tuple[Source, ...] = ()
    sdist: Source | None = None
    archive: Source | None = None
    vcs: Source | None = None
    directory: Source | None = None


class ForPip(NamedTuple):
    """The lines of the files that stand for a lock file."""

    page: list[str]
    """For ``--find-links``: every wheel and source archive."""
    hashed: list[str]
    unhashed: list[str]
    """Repositories and folders, which pip refuses beside hashes."""
    pins: list[str]
    """Constraints for whatever is installed afterwards."""


class Pylock(Struct, frozen=True, rename="kebab"):
    """What an installer needs of the file."""

    lock_version: str
    packages: tuple[Locked, ...]
    requires_python: str | None = None
    extras: tuple[str, ...] = ()
    dependency_groups: tuple[str, ...] = ()
    default_groups: tuple[str, ...] = ()

    @classmethod
    def read(cls, path: str, context: Context) -> Self:
        """Raises ``BadInput`` if it cannot be followed."""
        try:
            lock = msgspec.convert(read_lock(path, context), cls)
        except ValueError as error:
            raise BadInput(f"cannot follow {path}: {error}", "lock-not-followed") from None
        if not lock.lock_version.startswith("1."):
            cause = f"its lock-version is {lock.lock_version}"
            raise BadInput(f"cannot follow {path}: {cause}", "lock-not-followed")
        return lock

    def for_pip(self, folder: str, groups: Collection[str], extras: Collection[str]) -> ForPip:
        """Raises ``BadInput`` for a package that pip could not check."""
        chosen = {"extras": extras, "dependency_groups": (*self.default_groups, *groups)}

        def settled(match: re.Match[str]) -> str:
            is_in = normalised(match[1]) in map(normalised, chosen[match[3]])
            return f"os_name {'!=' if is_in != bool(match[2]) else '=='} ''"

        page, hashed, unhashed, pins = lines = ForPip([], [], [], [])
        for package in self.packages:
            marker = f" ; {_MEMBERSHIP.sub(settled, package.marker)}" if package.marker else ""
            direct = package.archive or package.vcs or package.directory
            files = [*package.wheels, *filter(None, [package.sdist, package.archive])]
            version = f" @ {direct.address(folder)}" if direct else f"=={package.version}"
            line = f"{package.name}{version}{marker}"
            hashes = [f"{k}:{v}" for f in files for k, v in f.hashes.items() if k in _ALGORITHMS]
            links = [] if direct else [each.address(folder) for each in files]
            fault = requirement_fault(line)
            if not all(word.isprintable() and " " not in word for word in (*hashes, *links)):
                fault = "has a file whose address or hash is malformed"
            if not (hashes or package.vcs or package.directory):
                fault = "has no file with a hash that pip can check"
            if fault:
                raise BadInput(f"in the lock file, {package.name!r} {fault}", "lock-not-followed")
            pins += [] if direct else [line]
            if hashes:
                page += [f'<a href="{html.escape(link)}"></a>' for link in links]
                hashed.append(" --hash=".join([line, *hashes]))
            elif direct and direct.editable:
                # pip takes no marker after an editable, so only the choice of groups counts.
                is_left_out = "os_name == ''" in marker and "os_name != ''" not in marker
                unhashed += [] if is_left_out else [f"--editable {direct.address(folder)}"]
            else:
                unhashed.append(line)
        return lines
