"""Homebrew, on macOS and Linux: kegs in ``Cellar/<formula>/<version>[_<revision>]``.

On macOS the prefix is a framework inside the keg. The links in ``bin`` and ``opt`` outlive
an upgrade, so they are reported as aliases.
"""

import os
import re
from collections.abc import Iterator

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import find_tool
from pyroost.locators.layouts.interpreters import python_names
from pyroost.locators.layouts.locator import Claim, Discovery, Layout, Locator
from pyroost.locators.model.record import Environment
from pyroost.locators.model.versions import pep440

_FORMULA = r"python[23]?(?:@[\d.]+|-freethreading)?|pypy[\d.]*"
_KEG = re.compile(rf"(?P<brew>.*)/Cellar/(?P<formula>{_FORMULA})/(?P<version>[^/]+)")


def _prefixes(context: Context) -> list[str]:
    usual = ("/opt/homebrew", "/usr/local") if context.macos else ("/home/linuxbrew/.linuxbrew",)
    prefixes = [context.variable_path("HOMEBREW_PREFIX"), context.in_home(".linuxbrew")]
    prefixes += [context.root + folder for folder in usual]
    if brew := find_tool("brew", context).executable:
        prefixes += [os.path.dirname(os.path.dirname(p)) for p in (brew, context.disk.real(brew))]
    return list(dict.fromkeys(filter(None, prefixes)))


def find(context: Context) -> Iterator[str]:
    disk = context.disk
    prefixes = _prefixes(context)
    cellars = [context.variable_path("HOMEBREW_CELLAR"), *(p + "/Cellar" for p in prefixes)]
    for cellar in dict.fromkeys(filter(None, cellars)):
        brew = os.path.dirname(cellar)
        for formula in disk.children(cellar):
            name = os.path.basename(formula)
            if re.fullmatch(_FORMULA, name):
                for keg in (*disk.children(formula), f"{brew}/opt/{name}", brew):
                    paths = (
                        f"{keg}/bin/{each}" for each in python_names(disk.listing(keg + "/bin"))
                    )
                    yield from (path for path in paths if _KEG.match(disk.real(path)))


def claim(layout: Layout, context: Context) -> Claim | None:
    keg = _KEG.match(layout.prefix) if "/Cellar/" in layout.prefix else None
    if keg is None:
        return None
    # A PyPy keg is named for PyPy's own version.
    version = pep440(keg["version"]) if keg["formula"].startswith("python") else None
    tool = find_tool("brew", context, keg["brew"] + "/bin")
    return Claim("homebrew", tool, keg["formula"], version=version)


def lasting_path(real: str, context: Context) -> str:
    """The path through ``opt`` to a file in a formula's current keg. Any other stays as it is."""
    through_opt = _through_opt(real)
    return through_opt if through_opt and context.disk.real(through_opt) == real else real


def is_superseded(python: Environment, context: Context) -> bool:
    """Whether it is in a keg that an upgrade has left behind, for ``brew cleanup`` to delete."""
    real = context.disk.real(python.executable or "")
    return _through_opt(real) is not None and lasting_path(real, context) == real


def _through_opt(real: str) -> str | None:
    keg = _KEG.match(real) if "/Cellar/" in real else None
    return f"{keg['brew']}/opt/{keg['formula']}{real[keg.end() :]}" if keg else None


LOCATOR = Locator(
    manager="homebrew",
    kinds={"homebrew": "Homebrew"},
    variables=("HOMEBREW_PREFIX", "HOMEBREW_CELLAR"),
    platforms=("darwin", "linux"),
    discovery=Discovery(find=find, styles=("base",), claim=claim),
)
