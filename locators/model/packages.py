"""The record of an installed package."""

import re
from typing import Literal

from msgspec import Struct

SEEDS = ("pip", "setuptools", "wheel")
"""The packages that may come with an empty virtual environment."""

_SEPARATORS = re.compile(r"[-_.]+")


class Package(Struct, frozen=True, kw_only=True, gc=False):
    """One package that an environment can use, as its metadata describes it."""

    name: str
    """Normalised as in PEP 503, or for a conda package as conda spells it."""
    version: str
    source: Literal["python", "conda"] = "python"
    editable: str | None = None
    """The project's folder, if it is installed as editable."""
    url: str | None = None
    """Where it came from, as pip or conda would take it, without credentials.

    ``None`` for what was installed by name from an index.
    """
    location: str = ""
    """The file or folder that holds its metadata."""
    inherited: bool = False
    """It is installed elsewhere, such as in the base or the user's site, and seen from here."""
    provides: tuple[tuple[str, str], ...] = ()
    """The Python packages in a conda package, each as name and version: pytorch has torch."""


def normalised(name: str) -> str:
    """A package's name as PEP 503 compares it. ``packaging.utils`` is slow to import."""
    return _SEPARATORS.sub("-", name).lower()
