"""``packages``, ``diff`` and ``list --has``: what environments hold, read from their metadata.

No interpreter is run. What could not be read is never taken to be absent: it is named, and makes
the answer incomplete.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import get_close_matches
from functools import cache, partial
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace
from packaging.version import Version

from pyroost.actors.reports import DeadlineExceeded, Match, Report, UsageError
from pyroost.features.naming import Listing, find_named
from pyroost.features.requests import Method, Params, falling_short, for_naming, half_of_rest
from pyroost.features.text import first_few
from pyroost.features.which import chosen_by, which
from pyroost.locators.disk.context import Context
from pyroost.locators.model.notices import as_warnings
from pyroost.locators.model.record import Environment, Package, is_within, normalised
from pyroost.locators.packages.installed import Installed, read_packages
from pyroost.locators.packages.origins import origin_of_clone
from pyroost.locators.packages.site_folders import for_packages
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller, OnProgress


_ALIKE = 0.8
_READ_AT_ONCE = 125
_REASONS_NAMED = 5
_NO_INSTALLATION = frozenset(
    {"base-missing", "not-executable", "shebang-missing", "wrong-architecture", "probe-failed"}
)


class PackagesParams(Params, frozen=True, kw_only=True):
    """A request for the packages that are installed in one environment."""

    environment: str | None = None
    """Its folder, interpreter, name or id. By default, the one that ``cwd`` uses."""


class DiffParams(Params, frozen=True, kw_only=True):
    """A request to compare the packages of two environments."""

    before: str
    after: str


class PackageReport(Struct, frozen=True, kw_only=True):
    """The packages that one environment sees. Iterating over it gives them."""

    schema: int = 1
    complete: bool
    served_by: Literal["local", "daemon"] = "local"
    warnings: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    """Why it is not complete."""
    environment: Environment
    packages: tuple[Package, ...]

    def __iter__(self) -> Iterator[Package]:
        return iter(self.packages)

    def __len__(self) -> int:
        return len(self.packages)


class ChangedPackage(Struct, frozen=True):
    """A package that two environments have in different versions, or from different sources."""

    name: str
    before: Package
    after: Package


class PackageDiff(Struct, frozen=True, kw_only=True):
    """What would have to change for the environment ``before`` to become like ``after``."""

    schema: int = 1
    complete: bool
    served_by: Literal["local", "daemon"] = "local"
    warnings: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    """Why it is not complete. What seems added or removed may then only be unread."""
    before: Environment
    after: Environment
    added: tuple[Package, ...]
    removed: tuple[Package, ...]
    changed: tuple[ChangedPackage, ...]


async def packages(
    caller: Caller, environment: Environment | str, deadline: Deadline
) -> PackageReport:
    """Read the packages of a record, or of the environment at an absolute path."""
    if isinstance(environment, str):
        environment = await caller.resolve(environment, "known", deadline)
    shared = for_packages(caller.context)
    try:
        outcome = await caller.read(all_packages, environment, deadline=deadline, context=shared)
    except DeadlineExceeded as error:
        unread = (f"could not read {environment.prefix}: {error}",)
        return PackageReport(complete=False, unread=unread, environment=environment, packages=())
    blocked = (f"no answer from {place}" for place in outcome.blocked_on)
    reasons = outcome.value.unread or tuple(blocked)
    return PackageReport(
        complete=not reasons,
        warnings=as_warnings(outcome.notices),
        unread=reasons,
        environment=environment,
        packages=outcome.value.packages,
    )


def all_packages(context: Context, record: Environment) -> Installed:
    """The errand: every package that the environment sees."""
    installed = read_packages(record, context)
    packages = (_traced_to_repository(each, record, context) for each in installed.packages)
    return replace(installed, packages=tuple(packages))


def _traced_to_repository(package: Package, record: Environment, context: Context) -> Package:
    """``pip install -e git+URL`` clones into the environment's ``src``, and records only that."""
    if not (package.editable and record.prefix):
        return package
    clones, folder = os.path.join(record.prefix, "src"), context.disk.real(package.editable)
    if not is_within(folder, clones):
        return package
    name, *inside = os.path.relpath(folder, clones).split(os.sep)
    url = origin_of_clone(os.path.join(clones, name), context)
    if url and inside:
        url += "#subdirectory=" + "/".join(inside)
    return replace(package, url=url or package.url)


# Comparing two environments


async def diff(
    caller: Caller, before: Environment | str, after: Environment | str, deadline: Deadline
) -> PackageDiff:
    """Read the packages of two environments, and compare them."""
    first = await packages(caller, before, half_of_rest(caller, deadline))
    return compare(first, await packages(caller, after, deadline))


def compare(before: PackageReport, after: PackageReport) -> PackageDiff:
    """What was added, removed or changed between two reports.

    Packages pair up by name. conda's ``pytorch`` also pairs with the ``torch`` that it holds.
    """
    removed, added = list(before.packages), list(after.packages)
    changed = []
    for key in (_own_name, _python_name):
        for old, new in _take_pairs(removed, added, key):
            if _differ(old, new):
                changed.append(ChangedPackage(new.name, old, new))
    return PackageDiff(
        complete=before.complete and after.complete,
        warnings=tuple(dict.fromkeys((*before.warnings, *after.warnings))),
        unread=tuple(dict.fromkeys((*before.unread, *after.unread))),
        before=before.environment,
        after=after.environment,
        added=tuple(added),
        removed=tuple(removed),
        changed=tuple(sorted(changed, key=lambda each: each.name)),
    )


def python_versions(package: Package) -> dict[str, str]:
    """By name, the version of each Python distribution that this package holds."""
    return dict(package.provides) if package.source == "conda" else {package.name: package.version}


def _own_name(package: Package) -> Hashable:
    return package.source, package.name


def _python_name(package: Package) -> Hashable:
    """conda's ``tzdata`` is not Python's, and has no such name."""
    versions = python_versions(package)
    return next(iter(versions)) if len(versions) == 1 else _own_name(package)


def _take_pairs(
    olds: list[Package], news: list[Package], key: Callable[[Package], Hashable]
) -> list[tuple[Package, Package]]:
    """The pairs that ``key`` makes. They leave both lists."""
    unpaired = {key(new): new for new in news}
    pairs = [(old, unpaired.pop(key(old))) for old in olds if key(old) in unpaired]
    for packages, side in ((olds, 0), (news, 1)):
        taken = {pair[side] for pair in pairs}
        packages[:] = [package for package in packages if package not in taken]
    return pairs


def _differ(old: Package, new: Package) -> bool:
    from packaging.utils import canonicalize_version

    versions = [old.version, new.version]
    if old.source != new.source:
        versions = [next(iter(python_versions(each).values())) for each in (old, new)]
    origins = [(p.editable or p.url) if p.source == "python" else None for p in (old, new)]
    return len({canonicalize_version(each) for each in versions}) > 1 or origins[0] != origins[1]


# Finding the environments that have a package


class Wanted:
    """A requirement such as ``urllib3<2``, as a test of installed packages."""

    def __init__(self, text: str) -> None:
        """Raises ``ValueError``, with a message for the user."""
        from packaging.requirements import InvalidRequirement, Requirement

        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            raise ValueError(f"{text!r} is not a requirement, such as 'urllib3<2'") from None
        if requirement.url or requirement.marker:
            raise ValueError(f"{text!r} must be a name and versions alone, such as 'urllib3<2'")
        self.name = normalised(requirement.name)
        self._allowed = requirement.specifier

    def versions_among(self, packages: Sequence[Package]) -> Iterator[str]:
        """The version of each package that goes by this name."""
        for package in packages:
            if self.name in python_versions(package):
                yield python_versions(package)[self.name]
            elif normalised(package.name) == self.name:
                yield package.version

    def allows(self, version: str) -> bool | None:
        """``None`` if this version cannot be compared."""
        if not self._allowed:
            return True
        parsed = comparable_version(version)
        return None if parsed is None else self._allowed.contains(parsed, prereleases=True)


def comparable_version(text: str) -> Version | None:
    """Of one such as conda's openssl 1.1.1w, or Debian's 2.4.0ubuntu1, the numbers decide."""
    try:
        return Version(text)
    except ValueError:  # not only InvalidVersion: int() refuses thousands of digits
        numbers = re.match(r"\d{1,20}(?:\.\d{1,20})*", text, re.ASCII)
        return Version(numbers[0]) if numbers else None


def parse_requirements(texts: Sequence[str]) -> list[Wanted]:
    """Parse the values of ``--has``. Raises ``UsageError``."""
    try:
        return [Wanted(text) for text in texts]
    except ValueError as error:
        raise UsageError(str(error)) from None


async def keep_having(
    caller: Caller, report: Report, wanted: Sequence[Wanted], deadline: Deadline
) -> Report:
    """Keep the records that meet every requirement.

    One that could not be read is left out, and makes the report incomplete.
    """
    names = tuple(sorted({each.name for each in wanted}))
    found: dict[str, Installed] = {}
    blocked_on: set[str] = set()
    shared = for_packages(caller.context)

    async def work(batch: tuple[Environment, ...]) -> None:
        outcome = await caller.read(packages_named, batch, names, deadline=deadline, context=shared)
        found.update(outcome.value)
        blocked_on.update(outcome.blocked_on)

    await caller.in_batches(work, report.environments, deadline, least=_READ_AT_ONCE)
    listed, kept, matches, doubts = report.environments, [], [], []
    for record in report.environments:
        installed = found.get(record.id, Installed((), ("the deadline came",)))
        met, reasons = _meets(record, installed, wanted)
        if met:
            kept.append(record)
            matches += met
        elif reasons:
            doubts.append(f"{record.prefix or record.executable} ({reasons[0]})")
    report = replace(report, environments=tuple(kept), matches=tuple(matches))
    if not doubts:
        packages = [package for each in found.values() for package in each.packages]
        absent = tuple(each.name for each in wanted if not any(each.versions_among(packages)))
        slips = await _slips(caller, listed, absent, deadline) if absent else []
        return replace(report, warnings=(*report.warnings, *slips))
    reason = f"cannot tell for {first_few(doubts, _REASONS_NAMED)}"
    return falling_short(report, "packages", reason, tuple(sorted(blocked_on)))


async def _slips(
    caller: Caller, records: tuple[Environment, ...], absent: tuple[str, ...], deadline: Deadline
) -> list[str]:
    """A warning for each name that no environment has, if one has a name very like it."""
    known: set[str] = set()
    shared = for_packages(caller.context)

    async def work(batch: tuple[Environment, ...]) -> None:
        outcome = await caller.read(names_like, batch, absent, deadline=deadline, context=shared)
        known.update(outcome.value)

    await caller.in_batches(work, records, deadline, least=_READ_AT_ONCE)
    nearest = ((name, get_close_matches(name, known - {name}, cutoff=_ALIKE)) for name in absent)
    return [f"found no {name}: did you mean {near[0]}?" for name, near in nearest if near]


def names_like(
    context: Context, records: tuple[Environment, ...], names: tuple[str, ...]
) -> set[str]:
    """The errand: the installed packages whose names are nearly one of these."""
    alike = _Alike(names)
    found = (read_packages(each, context, names=alike) for each in records if each.prefix)
    return {normalised(package.name) for each in found for package in each.packages}


class _Alike:
    """Holds every name that is near one of ``names``, so that no other package need be read."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._is_near = cache(lambda name: bool(get_close_matches(name, names, cutoff=_ALIKE)))

    def __contains__(self, name: object) -> bool:
        return self._is_near(name)


def packages_named(
    context: Context, records: tuple[Environment, ...], names: tuple[str, ...]
) -> dict[str, Installed]:
    """The errand: by id, the packages of these names, for as many records as there is time for."""
    found: dict[str, Installed] = {}
    ahead = partial(read_packages, context=context, names=names)
    for record in context.disk.overlapped(ahead, records):
        if context.disk.out_of_time and found:
            context.disk.never_reuse()
            break
        if has_no_installation(record):
            found[record.id] = Installed(())
        else:
            found[record.id] = read_packages(record, context, names=names)
    return found


def has_no_installation(record: Environment) -> bool:
    """Whether it is a dangling link, or some other stray "python", and so has no packages."""
    return not record.prefix and bool(record.problem and record.problem.code in _NO_INSTALLATION)


def _meets(
    record: Environment, installed: Installed, wanted: Sequence[Wanted]
) -> tuple[list[Match], list[str]]:
    """The matches if every requirement is met, or else the reasons to doubt that one is not."""
    matches: dict[Match, None] = {}
    doubts = list(installed.unread)
    for requirement in wanted:
        verdicts = {
            v: requirement.allows(v) for v in requirement.versions_among(installed.packages)
        }
        for version, verdict in verdicts.items():
            if verdict:
                matches[Match(record.id, requirement.name, version)] = None
            elif verdict is None:
                doubts.append(f"its {requirement.name} has the odd version {version!r}")
        if not any(verdicts.values()):
            return [], doubts
    return list(matches), []


# The daemon's methods


async def _packages(
    caller: Caller, params: PackagesParams, deadline: Deadline, _: OnProgress
) -> PackageReport:
    if (name := params.environment) is not None:
        record = await find_named(caller, name, params.absolute(name, caller), "known", deadline)
    else:
        here, choosing = params.absolute(".", caller), for_naming(deadline)
        record = chosen_by(await which(caller, here, choosing, variables=params.variables))
    return await packages(caller, record, deadline)


async def _diff(
    caller: Caller, params: DiffParams, deadline: Deadline, _: OnProgress
) -> PackageDiff:
    listing = Listing(caller, deadline)
    before, after = [
        await find_named(
            caller, name, params.absolute(name, caller), "known", deadline, listing=listing
        )
        for name in (params.before, params.after)
    ]
    return await diff(caller, before, after, deadline)


PACKAGES = Method(
    "packages", "An environment's packages.", PackagesParams, PackageReport, _packages
)
DIFF = Method("diff", "How two environments' packages differ.", DiffParams, PackageDiff, _diff)
