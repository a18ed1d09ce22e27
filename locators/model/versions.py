"""Python's versions, in PEP 440's form, and requests for a Python, read as uv reads them.

``.python-version``, ``list --python`` and a script's ``requires-python`` are all requests:

    3   3.12   312   3.12.1   3.14.0rc1   ==3.12   >=3.11,<3.14     a version or a range
    3.13t   3.13+freethreaded   3.14+gil   3.12d   >=3.13t          with a variant
    pypy   cp312   pypy@3.10   cpython>=3.12   python3.12           with an implementation
    cpython-3.12.1-linux-x86_64-gnu   any-3.12   3.12-aarch64       any of a key's five parts
    any   default                                                   no particular one

Any other text is a path or the name of a program. The caller has to look for those: no record
meets them here, so a mistyped range matches nothing.
"""

import os
import platform
import re
import sys
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Self

from msgspec import Struct

from pyroost.locators.model.record import Environment

_VERSION = re.compile(
    r"(\d{1,4}\.\d{1,4}(?:\.\d{1,6})?)(?:\.?(alpha|beta|candidate|final|rc|a|b)\.?(\d{1,4}))?",
    re.ASCII,
)
_LEVELS = {"alpha": "a", "a": "a", "beta": "b", "b": "b", "candidate": "rc", "rc": "rc"}

_MAX_LENGTH = 1000
_IMPLEMENTATIONS = {
    **{name: name for name in ("cpython", "pypy", "graalpy", "pyodide")},
    "cp": "cpython",
    "pp": "pypy",
    "gp": "graalpy",
}
_VARIANTS = {
    "t": {"free_threaded": True},
    "freethreaded": {"free_threaded": True},
    "d": {"debug": True},
    "debug": {"debug": True},
    "td": {"free_threaded": True, "debug": True},
    "freethreaded+debug": {"free_threaded": True, "debug": True},
    "gil": {"free_threaded": False},
    "gil+debug": {"free_threaded": False, "debug": True},
}
# uv's spellings, with ours.
_PLATFORMS = {
    **{name: name for name in ("linux", "darwin", "freebsd", "netbsd", "openbsd", "emscripten")},
    "macos": "darwin",
    "windows": "win32",
}
_ARCHITECTURES = {
    **{name: name for name in ("aarch64", "arm", "s390x", "riscv64", "loongarch64", "wasm32")},
    **dict.fromkeys(("x86_64", "x86_64_v2", "x86_64_v3", "x86_64_v4"), "x86_64"),
    **dict.fromkeys(("x86", "i386", "i686"), "x86"),
    **dict.fromkeys(("powerpc64", "powerpc64le"), "ppc64"),
    "arm64": "aarch64",
    "armv7": "arm",
    "riscv64gc": "riscv64",
    "powerpc": "ppc",
}
_LIBCS = {
    **{libc + abi: libc for libc in ("gnu", "musl") for abi in ("", "eabi", "eabihf")},
    "none": "none",
}
_DEBUG_BUILD = re.compile(r"(\dt?d|-dbg|_d\.exe)$|\+debug-")
_USUAL_NAMES = ("python", "python3", "python.exe", "python3.exe")

_Fields = dict[str, Any]


def pep440(text: str | None) -> str | None:
    """``3.14.0.candidate.1`` gives ``3.14.0rc1``, and ``3.12.1.final.0`` gives ``3.12.1``."""
    match = _VERSION.match(text.strip()) if text else None
    if match is None:
        return None
    release, level, serial = match.groups()
    return release + _LEVELS[level] + serial if level in _LEVELS else release


def series(version: str) -> str:
    """``3.14.0rc1`` gives ``3.14``."""
    return ".".join(version.split(".")[:2])


def version_key(version: str | None) -> tuple[int, ...]:
    """Sorts oldest first, with unknown versions before all others."""
    match = _VERSION.match(version) if version else None
    if match is None:
        return ()
    release = [*map(int, match[1].split(".")), 0][:3]
    stage = ("a", "b", "rc", None).index(_LEVELS.get(match[2]))
    return (*release, stage, int(match[3] or 0))


def is_prerelease(version: str | None) -> bool:
    """Whether the version has more than digits and dots. An unknown version is no pre-release."""
    return not (version or "0").replace(".", "").isdigit()


@lru_cache(maxsize=256)  # a listing asks the same of thousands of records
def satisfies(version: str, specifier: str) -> bool:
    """Whether a Python of this version meets a PEP 440 specifier.

    As for pip and uv, 3.14.0rc1 counts as 3.14.0 unless the specifier speaks of prereleases.
    One that cannot be read excludes nothing, so check first any that the user typed.
    """
    from packaging.specifiers import SpecifierSet

    try:
        allowed = SpecifierSet(specifier)
        if not (allowed.prereleases or "===" in specifier):
            version = re.sub(r"(a|b|rc)\d+$", "", version)
        return allowed.contains(version, prereleases=True)
    except ValueError:
        return True


class VersionRequest(Struct, frozen=True, kw_only=True):
    """What a request says. ``None`` is for what it leaves open."""

    text: str
    specifier: str = ""
    """The versions, in PEP 440's form."""
    implementation: str | None = None
    free_threaded: bool | None = None
    debug: bool = False
    platform: str | None = None
    arch: str | None = None
    libc: str | None = None
    any_build: bool = False
    """``any``: unusual builds are as good as others."""
    takes_prereleases: bool = False
    """A prerelease is as good as a stable release."""
    path: str | None = None
    """The text, if it is a path: to an interpreter, or to the folder of one."""
    program: str | None = None
    """The text, if it is no request: a name to look for in the current folder, then on PATH."""

    @classmethod
    @lru_cache(maxsize=64)  # it is asked for each record in turn
    def parse(cls, text: str) -> Self:
        text = text.strip()
        if len(text) <= _MAX_LENGTH and (fields := _read(text.lower())) is not None:
            return cls(text=text, **fields)
        if "/" in text or os.sep in text:
            return cls(text=text, path=text)
        return cls(text=text, program=text)

    @property
    def series(self) -> str | None:
        """``3.12``, if nothing else will do."""
        match = re.fullmatch(r"===?(\d+\.\d+)[\w.*]*", self.specifier)
        return match[1] if match else None

    def describes(self, record: Environment, *, any_patch: bool = False) -> bool:
        """Whether all that the request says is true of the record. This is for a filter."""
        specifier = f"=={self.series}.*" if any_patch and self.series else self.specifier
        return (
            (self.path, self.program) == (None, None)
            and (satisfies(record.version, specifier) if record.version else not specifier)
            and self.implementation in (None, record.implementation)
            and self.free_threaded in (None, bool(record.free_threaded))
            and (_is_debug(record) or not self.debug)
            and sys.platform.startswith(self.platform or "")
            and (self.arch is None or self.arch == _arch_of(record))
            and (self.libc is None or self.libc == _libc_of(record))
        )

    def admits(self, record: Environment, *, any_patch: bool = False) -> bool:
        """Whether it may be chosen. Free threading has to be asked for until Python 3.14."""
        is_experimental = record.free_threaded and version_key(record.version) < (3, 14)
        if is_experimental and not (self.free_threaded or self.any_build):
            return False
        return self.describes(record, any_patch=any_patch)

    def first(self, records: Iterable[Environment], path: Sequence[str] = ()) -> Environment | None:
        """The first that it admits, with stable and ordinary builds before the rest.

        A prerelease or a debug build is a last resort, unless it was asked for or is in a folder
        of ``path``. Another implementation has to be asked for, or be ``python`` or ``python3``
        there. No more of ``records`` is read than is needed.
        """
        debug_build = prerelease = None
        for record in records:
            if not self.admits(record):
                continue
            names = names_on(path, record)
            is_other = record.implementation not in (None, "cpython", self.implementation)
            if is_other and not self.any_build and names.isdisjoint(_USUAL_NAMES):
                continue
            if self.any_build or names:
                return record
            if is_prerelease(record.version) and not self.takes_prereleases:
                prerelease = prerelease or record
            elif _is_debug(record) and not self.debug:
                debug_build = debug_build or record
            else:
                return record
        return debug_build or prerelease


def _read(text: str) -> _Fields | None:
    if text in ("any", "default"):
        return {"any_build": text == "any"}
    for name in ("", "python", *_IMPLEMENTATIONS):
        rest = text.removeprefix(name + "@").removeprefix(name) if name else text
        if text.startswith(name) and (version := _read_version(rest)) is not None:
            if name in _IMPLEMENTATIONS:
                version |= {"implementation": _IMPLEMENTATIONS[name], "takes_prereleases": True}
            return version
    return _read_key(text)


def _read_key(text: str) -> _Fields | None:
    """``implementation-version-os-arch-libc``, where any part may be left out or be ``any``."""
    parts, fields = text.split("-"), {}
    for field, spellings in (
        ("implementation", _IMPLEMENTATIONS),
        ("version", {}),
        ("platform", _PLATFORMS),
        ("arch", _ARCHITECTURES),
        ("libc", _LIBCS),
    ):
        part = parts[0] if parts else "any"
        if part in spellings:
            fields[field] = spellings[part]
        elif field == "version" and (version := _read_version(part)):
            fields |= version
        elif part != "any":
            continue
        parts = parts[1:]
    return None if parts else fields


def _read_version(text: str) -> _Fields | None:
    """A version or a range, and the variant that may follow its last digit."""
    ending = text[len(text.rstrip("+abcdefghijklmnopqrstuvwxyz")) :]
    variant = _VARIANTS.get(ending.removeprefix("+"), {})
    text = text.removesuffix(ending) if variant else text
    if not any(character.isdigit() for character in text):
        return None
    from packaging.specifiers import SpecifierSet

    try:
        allowed = SpecifierSet(_as_specifier(text.removeprefix("==")) or text)
    except ValueError:
        return None
    return {"specifier": str(allowed), "takes_prereleases": bool(allowed.prereleases), **variant}


def _as_specifier(text: str) -> str | None:
    """For a single version. ``3.12`` and ``312`` mean any 3.12."""
    from packaging.version import Version

    try:
        version = Version(text)
    except ValueError:
        return None
    release = list(map(str, version.release))
    if len(release) == 1 and len(release[0]) > 1:
        release = [release[0][0], release[0][1:]]
    is_plain = not (version.is_postrelease or version.is_devrelease or version.local)
    if not is_plain or len(release) > 3 or (version.pre and len(release) == 1):
        return None
    if version.pre:
        return f"=={'.'.join(release)}{version.pre[0]}{version.pre[1]}"
    # "===" compares the text, and so leaves out that patch's prereleases.
    return "===" + ".".join(release) if len(release) == 3 else f"=={'.'.join(release)}.*"


def _is_debug(record: Environment) -> bool:
    spellings = (record.base_executable, record.executable, *record.aliases)
    return any(each and _DEBUG_BUILD.search(each) for each in spellings)


def names_on(path: Sequence[str], record: Environment) -> set[str]:
    """What the interpreter is called in these folders."""
    spellings = [os.path.split(each) for each in (record.executable or "", *record.aliases)]
    return {name for folder, name in spellings if folder in path}


def _arch_of(record: Environment) -> str | None:
    """A wrapper's files do not tell, so it is taken to be the machine's own."""
    return record.arch or _ARCHITECTURES.get(platform.machine().lower().replace("amd", "x86_"))


def _libc_of(record: Environment) -> str:
    """uv names it in an installation's folder. Any other is taken to use the machine's own."""
    if sys.platform != "linux":
        return "none"
    if named := _LIBCS.get((record.prefix or "").rpartition("-")[2]):
        return named
    return "gnu" if "CS_GNU_LIBC_VERSION" in os.confstr_names else "musl"
