"""Python's many spellings of its own version, as PEP 440."""

import re
from functools import lru_cache

from pyroost.locators.model.patterns import lazy_pattern

_VERSION = lazy_pattern(
    r"(\d{1,4}\.\d{1,4}(?:\.\d{1,6})?)(?:\.?(alpha|beta|candidate|final|rc|a|b)\.?(\d{1,4}))?",
    re.ASCII,
)
_LEVELS = {"alpha": "a", "a": "a", "beta": "b", "b": "b", "candidate": "rc", "rc": "rc"}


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
