"""The Python that an environment is given, when it is repaired or restored."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.elf import unsearched_folder
from pyroost.locators.layouts.installations import program_at
from pyroost.locators.layouts.locator import PythonInfo
from pyroost.locators.layouts.stdlib import library_name
from pyroost.locators.layouts.trust import supplied_by_workspace
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.receipt import Receipt
from pyroost.locators.model.record import Environment, is_base
from pyroost.locators.model.version_requests import VersionRequest
from pyroost.locators.model.versions import series, version_key
from pyroost.locators.tools.homebrew import is_superseded, lasting_path


class Series(Struct, frozen=True):
    """The Pythons that can load one another's compiled packages."""

    number: str
    implementation: str = "cpython"
    free_threaded: bool = False

    @classmethod
    def of(cls, python: Environment | Receipt) -> Self | None:
        if python.version is None:
            return None
        implementation = python.implementation or "cpython"
        return cls(series(python.version), implementation, bool(python.free_threaded))

    def includes(self, python: Environment) -> bool:
        return self == self.of(python)

    @property
    def library(self) -> str:
        """Its folder under ``lib``."""
        return library_name(PythonInfo(self.number, self.implementation, self.free_threaded))

    def __str__(self) -> str:
        family = "PyPy" if self.implementation == "pypy" else "Python"
        return f"{family} {self.number}{'t' if self.free_threaded else ''}"

    def how_to_get(self) -> str:
        family = "" if self.implementation == "cpython" else f"{self.implementation}@"
        request = f"{family}{self.number}{'t' if self.free_threaded else ''}"
        return f"no {self} is installed: get one, as with `uv python install {request}`"


def installed_bases(listed: Iterable[Environment], context: Context) -> list[Environment]:
    """The working installations, newest first. A workspace's may be a stranger's."""
    bases = [
        each
        for each in listed
        if is_base(each)
        and each.problem is None
        and each.version
        and not supplied_by_workspace(each.executable or "", context)
    ]
    return sorted(bases, key=lambda each: version_key(each.version), reverse=True)


def closest_base(
    wanted: Series,
    version: str | None,
    own: str | None,
    listed: Iterable[Environment],
    context: Context,
) -> Environment | None:
    """Its ``own`` base if that still suits, else one of the same version, else the newest.

    Raises ``BadInput`` if its own only lacks a library path, since no other is wanted then.
    """
    if advice := library_path_advice(own, context):
        raise BadInput(advice, "library-path")
    former = context.identify(own) if own else None
    if former and not (former.problem or former.base_executable) and wanted.includes(former):
        return as_base(former, context)
    suitable = [each for each in installed_bases(listed, context) if wanted.includes(each)]
    suitable = [each for each in suitable if not is_superseded(each, context)] or suitable
    same = [each for each in suitable if each.version == version]
    return as_base((same or suitable)[0], context) if suitable else None


def as_base(python: Environment, context: Context) -> Environment:
    """Under its real name: ``python3`` may be of another series after the next upgrade.

    Homebrew deletes the real one at each upgrade, so there it is under the name that lasts.
    """
    real = context.disk.real(python.base_executable or python.executable or "")
    return replace(python, executable=lasting_path(real, context))


def library_path_advice(python: str | None, context: Context) -> str | None:
    """What to do for a Python that is whole, but is not told where its own libraries are."""
    if python is None or not context.disk.is_file(real := context.disk.real(python)):
        return None
    program = program_at(real, context)
    if not (program.problem and program.linkage):
        return None
    folder = unsearched_folder(real, program.linkage, context)
    if folder is None:
        return None
    return (
        f"{real} lacks only its library path: load its module, or add {folder} to LD_LIBRARY_PATH"
    )


def requested_base(context: Context, request: str, listed: tuple[Environment, ...]) -> Environment:
    """An errand: the installation that ``--python 3.13`` means."""
    found = VersionRequest.parse(request).first(installed_bases(listed, context))
    if found is None:
        message = f"no Python {request} is installed: get one, as with `uv python install`"
        raise BadInput(message, "no-python")
    return found
