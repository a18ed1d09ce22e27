"""The Python that a repaired or restored environment is given: choosing it, and linking to it."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Self

from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.reports import PyroostError, Report
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.executables import normal_arch, unsearched_folder
from pyroost.locators.layouts.installations import program_at
from pyroost.locators.layouts.interpreters import library_name, prefix_of, python_names
from pyroost.locators.layouts.locator import PythonInfo
from pyroost.locators.layouts.probe import supplied_by_workspace
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import (
    Call,
    Link,
    Replace,
    Step,
)
from pyroost.locators.model.receipt import Receipt
from pyroost.locators.model.record import Environment, is_base
from pyroost.locators.model.versions import VersionRequest, series, version_key
from pyroost.locators.tools.homebrew import is_superseded, lasting_path
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller

_SHARE_OF_LISTING = 0.4
_NUMBER = re.compile(r"\d+\.\d+")
_MACHINE = re.compile(r"_(x86_64|amd64|i686|aarch64|arm64)$")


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


async def list_in_time(caller: Caller, scope: str, deadline: Deadline) -> Report:
    """List a scope afresh, and leave most of the deadline for planning."""
    share = deadline.capped(deadline.length * _SHARE_OF_LISTING)
    return await caller.look(scope, share, fresh=True)


async def chosen_python(
    caller: Caller, python: str | None, listed: tuple[Environment, ...], deadline: Deadline
) -> Environment | None:
    """Return the Python that the user asked for, by an absolute path or as in ``3.13``."""
    if python is None:
        return None
    if not os.path.isabs(python):
        return (await caller.read(requested_base, python, listed, deadline=deadline)).value
    record = await caller.resolve(python, "any", deadline)
    if record.problem or not (record.version and record.executable):
        reason = record.problem.message if record.problem else "its version is not known"
        raise PyroostError(f"cannot use {python}: {reason}")
    return record


def requested_base(context: Context, request: str, listed: tuple[Environment, ...]) -> Environment:
    """An errand: the installation that ``--python 3.13`` means."""
    found = VersionRequest.parse(request).first(installed_bases(listed, context))
    if found is None:
        message = f"no Python {request} is installed: get one, as with `uv python install`"
        raise BadInput(message, "no-python")
    return found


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


def is_for_another_machine(tags: Iterable[str], base: Environment) -> bool:
    """Whether a wheel with these tags was compiled for an architecture that is not the base's."""
    machines = {normal_arch(match[1]) for tag in tags if (match := _MACHINE.search(tag))}
    return bool(machines and base.arch and base.arch not in machines)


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


def relinking_steps(scripts: str, base: Environment, context: Context) -> Iterator[Step]:
    """Each name of Python in ``scripts`` gets the base: as a copy, if it was one."""
    assert base.executable and base.version
    disk, number = context.disk, series(base.version)
    listing = disk.listing(scripts)
    present = [name for name in python_names(listing) if _NUMBER.findall(name) in ([], [number])]
    for name in dict.fromkeys([*present, "python"]):
        path = os.path.join(scripts, name)
        if listing.get(name) == "file" and program_at(path, context).native:
            yield Replace(path)
            yield Call.of(f"copy {base.executable} to {path}", copy_python, base.executable, path)
        elif name == "python" or disk.link_target(path) not in [
            os.path.join(scripts, each) for each in present
        ]:
            yield Link(path, base.executable)


def copy_python(_: Context, source: str, target: str) -> None:
    """A step, for an environment whose Python is a copy and not a link."""
    shutil.copy(source, target)


def rebased(config: Mapping[str, str], base: Environment) -> dict[str, str]:
    """What ``pyvenv.cfg`` must say of the base. It gains no key that its maker left out."""
    assert base.executable and base.version
    major, minor, micro, stage, serial = version_key(base.version)
    release = f"{major}.{minor}.{micro}"
    level = ("alpha", "beta", "candidate", "final")[stage]
    # virtualenv spells it as sys.version_info does, and uv as PEP 440 does.
    spelt_out = config.get("version_info", "").count(".") == 4
    facts = {
        "version": release,
        "version_info": f"{release}.{level}.{serial}" if spelt_out else base.version,
        "python-version": series(base.version),
        **dict.fromkeys(("executable", "base-executable"), base.executable),
        **dict.fromkeys(("base-prefix", "base-exec-prefix"), prefix_of(base.executable)),
    }
    known = {key: value for key, value in facts.items() if key in config}
    return {"home": os.path.dirname(base.executable), **known}


def config_text(config: Mapping[str, str]) -> str:
    """Spell out a ``pyvenv.cfg``."""
    return "".join(f"{key} = {value}\n" for key, value in config.items())
