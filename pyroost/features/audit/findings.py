"""The errand of an audit: all that is found in some environments, and all that was not checked."""

import io
import os
import zipfile
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pyroost.features.audit.advisories import Verdict, judge
from pyroost.features.audit.database import read_index
from pyroost.features.audit.remedies import removal, upgrade
from pyroost.features.packages import comparable_version, has_no_installation, python_versions
from pyroost.features.repair.installers import bundled_wheels
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.interpreters import prefix_of
from pyroost.locators.model.record import Environment, Package, is_within, normalised
from pyroost.locators.packages import startup
from pyroost.locators.packages.files import (
    FileList,
    file_lists,
    names_in,
    relative,
    state_of,
    text_of,
)
from pyroost.locators.packages.installed import read_packages
from pyroost.locators.packages.site_folders import library_folder, own_folders, site_folders

Code = Literal["malicious", "vulnerable", "start-up-code", "altered", "missing"]
Omission = Literal["unread", "conda", "distribution", "editable", "no-record"]


class AuditFinding(Struct, frozen=True, kw_only=True, gc=False):
    """One thing that is wrong in one environment. What does not apply is ``None``."""

    code: Code
    prefix: str
    package: str | None = None
    version: str | None = None
    id: str | None = None
    aliases: tuple[str, ...] | None = None
    summary: str | None = None
    fixed: str | None = None
    """The least version above this one that is free of this fault."""
    upgrade_to: str | None = None
    """The least that is free of all the package's faults that have a fix."""
    path: str | None = None
    """The file in question, or the package's metadata."""
    remedy: str | None = None
    """A command for a POSIX shell."""


class Unchecked(Struct, frozen=True, gc=False):
    """Something of which an audit says nothing. Only ``unread`` makes it incomplete."""

    code: Omission
    prefix: str | None
    reason: str
    packages: tuple[str, ...] = ()


class Query(Struct, frozen=True):
    """What to check environments for."""

    index: str
    """The path of the kept advisories."""
    ignored: frozenset[str]
    files: bool


class Examined(Struct, frozen=True):
    """What came of one environment."""

    findings: list[AuditFinding]
    unchecked: list[Unchecked]


class _Gap(NamedTuple):
    """An ``Unchecked``, apart from its packages."""

    code: Omission
    reason: str


_CONDA = _Gap("conda", "OSV has no advisories for conda's packages, apart from the Python ones")
_PATCHED = _Gap("distribution", "the system's vendor mends its packages without changing versions")
_EDITABLE = _Gap("editable", "an editable install may only share its name with a package of PyPI")
_NO_RECORD = _Gap("no-record", "they record no hashes of their files")


def examine(
    context: Context, records: tuple[Environment, ...], query: Query
) -> dict[str, Examined]:
    """The errand: by id, what came of as many records as there is time for."""
    examined: dict[str, Examined] = {}
    for record in records:
        if context.disk.out_of_time and examined:
            break
        examined[record.id] = _Examination(record, query, context).run()
    return examined


class _Examination:
    """The audit of one environment."""

    def __init__(self, record: Environment, query: Query, context: Context) -> None:
        self._record = record
        self._prefix = record.prefix or record.executable or ""
        self._query = query
        self._context = context
        self._gaps: dict[_Gap, list[str]] = {}

    def run(self) -> Examined:
        if has_no_installation(self._record):
            return Examined([], [])
        findings = [*self._known_faults(), *self._start_up_code()]
        if self._query.files and self._record.prefix:
            findings += self._changed_files()
        gaps = self._gaps.items()
        return Examined(findings, [Unchecked(c, self._prefix, why, (*n,)) for (c, why), n in gaps])

    def _pass_over(self, gap: _Gap, *packages: str) -> None:
        self._gaps.setdefault(gap, []).extend(packages)

    def _cannot_read(self, path: str, error: OSError) -> None:
        self._pass_over(_Gap("unread", f"cannot read {path}: {error.strerror}"))

    def _known_faults(self) -> Iterator[AuditFinding]:
        record, context = self._record, self._context
        names = context.cached(read_index, self._query.index).packages
        is_conda = context.disk.is_folder(os.path.join(self._prefix, "conda-meta"))
        installed = read_packages(record, context, names=None if is_conda else names, origins=False)
        for reason in installed.unread:
            self._pass_over(_Gap("unread", reason))
        affected = []
        for package in installed.packages:
            versions = python_versions(package)
            if not versions:
                self._pass_over(_CONDA, package.name)
            for name, version in versions.items():
                if name in names and (verdict := self._verdict(package, name, version)).faults:
                    affected.append((package, name, version, verdict))
        # Every installer starts the environment's Python, and with it the malware.
        is_poisoned = any(fault.is_malware for *_, verdict in affected for fault in verdict.faults)
        for package, name, version, verdict in affected:
            if is_poisoned:
                remedy = None if package.inherited else removal(record)
            elif self._is_editable(package):
                remedy = None
            else:
                remedy = verdict.upgrade_to and upgrade(
                    record, package, verdict.upgrade_to, context
                )
            for fault in verdict.faults:
                yield AuditFinding(
                    code="malicious" if fault.is_malware else "vulnerable",
                    prefix=self._prefix,
                    package=name,
                    version=version,
                    id=fault.id,
                    aliases=fault.aliases,
                    summary=fault.summary,
                    fixed=fault.fixed,
                    upgrade_to=verdict.upgrade_to,
                    path=package.location,
                    remedy=remedy,
                )

    def _verdict(self, package: Package, name: str, version: str) -> Verdict:
        """What the advisories say, less what may not be true of this copy of the package."""
        verdict = self._context.cached(_judged, name, version, self._query)
        if verdict is None:
            self._pass_over(
                _Gap("unread", f"its {name} has the odd version {version[:40]!r}"), name
            )
            return Verdict([])
        if not verdict.faults:
            return verdict
        malware = [fault for fault in verdict.faults if fault.is_malware]
        if malware and self._is_editable(package):
            self._pass_over(_EDITABLE, name)
            return Verdict([])
        if not malware and self._is_the_systems(package):
            self._pass_over(_PATCHED, name)
            return Verdict([])
        return verdict

    def _is_editable(self, package: Package) -> bool:
        if package.source == "conda":
            return False
        again = read_packages(self._record, self._context, names=(package.name,)).packages
        return any(each.editable for each in again)

    def _is_the_systems(self, package: Package) -> bool:
        """pip run as root may write there too, and leaves its name."""
        folders = (f"{self._context.root}/usr/{name}" for name in ("lib", "lib64"))
        if not any(is_within(package.location, folder) for folder in folders):
            return False
        installer = text_of(os.path.join(package.location, "INSTALLER"), self._context)
        return package.source == "python" and installer.strip() not in ("pip", "uv")

    def _start_up_code(self) -> Iterator[AuditFinding]:
        record, context = self._record, self._context
        sites = [context.disk.real(folder.path) for folder in site_folders(record, context)]
        folders, unknown = [*filter(None, [library_folder(record)]), *sites], []
        for site in dict.fromkeys(sites):
            for name in sorted(filter(startup.is_hook, context.disk.listing(site))):
                hook = os.path.join(site, name)
                try:
                    if context.disk.kind(hook) not in ("folder", "missing"):
                        folders += startup.added_folders(hook, context)
                        unknown += [hook] * startup.runs_unknown_code(hook, context)
                except OSError as error:
                    self._cannot_read(hook, error)
        for folder in dict.fromkeys(folders):
            try:
                unknown += context.cached(_unknown_customisers, folder)
            except OSError as error:
                self._cannot_read(error.filename or folder, error)
        for path in unknown:
            # No reading of code can tell what it puts on the path, or what it imports from where.
            self._pass_over(_Gap("unread", f"{path} runs code that may add packages"))
            package, version = context.cached(_owner, path, (*sites,))
            yield AuditFinding(
                code="start-up-code",
                prefix=self._prefix,
                package=package,
                version=version,
                path=path,
            )

    def _changed_files(self) -> Iterator[AuditFinding]:
        """Of the packages that are in force: metadata that was left behind fits no file."""
        record, context = self._record, self._context
        installed = read_packages(record, context, inherited=False)
        for reason in installed.unread:
            self._pass_over(_Gap("unread", reason))
        folders = [context.disk.real(folder) for folder in own_folders(record, context)]
        lists = {each.metadata: each for each in file_lists(self._prefix, context, folders)}
        for package in installed.packages:
            listing = lists.get(package.location)
            if context.disk.out_of_time:
                self._pass_over(_Gap("unread", "no time was left for their files"), package.name)
            elif self._is_the_systems(package):
                self._pass_over(_PATCHED, package.name)
            elif listing and any(listed.hash for listed in listing.files.values()):
                yield from self._changes_to(package, listing, list(lists.values()))
            elif package.source == "python" or (listing and listing.files):
                self._pass_over(_NO_RECORD, package.name)

    def _changes_to(
        self, package: Package, listing: FileList, lists: list[FileList]
    ) -> Iterator[AuditFinding]:
        self._context.disk.checkpoint()
        for path in listing.files:
            try:
                state = state_of(path, listing)
                # Of two packages that bring one file, the later overwrites the earlier's.
                rivals = (each for each in lists if each is not listing and path in each.files)
                if state in ("intact", "unknown") or any(
                    state_of(path, each) == "intact" for each in rivals
                ):
                    continue
                if state == "altered" and self._is_as_bundled(path, listing):
                    continue
            except OSError as error:
                self._cannot_read(path, error)
                continue
            name, version = package.name, package.version
            yield AuditFinding(
                code=state, prefix=self._prefix, package=name, version=version, path=path
            )

    def _is_as_bundled(self, path: str, listing: FileList) -> bool:
        """A Python's builder may patch the pip that it seeds with, and leave its ``RECORD``."""
        base = self._record.base_executable
        python = replace(self._record, prefix=prefix_of(base)) if base else self._record
        wheel = bundled_wheels(python, self._context).get((listing.name, listing.version))
        if wheel is None:
            return False
        try:
            with zipfile.ZipFile(io.BytesIO(self._context.disk.read_quietly(wheel))) as archive:
                bundled = archive.read(relative(path, os.path.dirname(listing.metadata)))
            return bundled == self._context.disk.read_quietly(path)
        except (KeyError, OSError, zipfile.BadZipFile):
            return False


def _judged(name: str, version: str, query: Query, context: Context) -> Verdict | None:
    """``None`` if there is no telling."""
    verdict = judge(context.cached(read_index, query.index).about(name), version, query.ignored)
    return verdict if verdict.faults or comparable_version(version) else None


def _unknown_customisers(folder: str, context: Context) -> list[str]:
    return list(startup.unknown_customisers(folder, context))


def _owner(path: str, sites: tuple[str, ...], context: Context) -> tuple[str | None, str | None]:
    """The name and version of the package whose ``RECORD`` lists a file, if any does."""
    for site in sites:
        if is_within(path, site):
            row = "\n" + os.path.relpath(path, site).replace(os.sep, "/") + ","
            for entry in names_in(site, context):
                record = os.path.join(site, entry, "RECORD")
                if entry.endswith(".dist-info") and row in "\n" + text_of(record, context):
                    name, _, version = entry.removesuffix(".dist-info").partition("-")
                    return normalised(name), version or None
    return None, None
