"""OSV's advisories: reading a zip of them into an index, and telling which versions they affect.

The format is at https://ossf.github.io/osv-schema/. Only ranges of versions count: a ``GIT`` range
names commits, and its record lists the releases among them as well.
"""

import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import IO, NamedTuple

import msgspec
from msgspec import Raw, Struct
from packaging.version import Version

from pyroost.features.packages import comparable_version
from pyroost.locators.disk.reader import decode_text
from pyroost.locators.disk.syscalls import MIB
from pyroost.locators.model.record import normalised

MAX_RECORD_SIZE = 16 * MIB
MAX_UNPACKED_SIZE = 2048 * MIB
_MAX_SUMMARY = 200
_MALICIOUS_CODE = "CWE-506"
_FIRST = "0"
"""As an ``introduced``, this comes before every version, even ``0a1``."""

Event = dict[str, str]
"""One bound of a range: ``introduced``, ``fixed`` or ``last_affected``, with its version."""


class Advisory(Struct, frozen=True, array_like=True):
    """What one record says of one package."""

    ids: tuple[str, ...]
    """Its own, and then its aliases."""
    summary: str | None
    is_malware: bool
    ranges: list[list[Event]]
    versions: list[str]

    def affects(self, version: str) -> bool:
        """A version that cannot be compared is affected only by name, or if all are."""
        if version in self.versions or [{"introduced": _FIRST}] in self.ranges:
            return True
        release = _release(version)
        if release is None:
            return False
        is_listed = release in filter(None, map(_exactly, self.versions))
        return is_listed or _is_in_any(release, self.ranges)

    @property
    def fixes(self) -> list[str]:
        return [event["fixed"] for events in self.ranges for event in events if "fixed" in event]


class Index(Struct, frozen=True):
    """A database, as it is kept. A package's advisories are decoded only when they are wanted."""

    packages: dict[str, Raw]
    count: int
    unreadable: int
    """How many of the zip's files are not records."""
    newest: str = ""
    """When a record was last modified, in ISO 8601, if any says."""

    def about(self, name: str) -> list[Advisory]:
        raw = self.packages.get(name)
        return [] if raw is None else msgspec.msgpack.decode(raw, type=list[Advisory])


class Fault(NamedTuple):
    """One thing that is wrong with a version, however many records tell of it."""

    id: str
    aliases: tuple[str, ...]
    summary: str | None
    is_malware: bool
    fixed: str | None


class Verdict(NamedTuple):
    """What the advisories say of one version of a package."""

    faults: list[Fault]
    upgrade_to: str | None = None
    """The least version that mends all that can be mended, and has no other known fault."""


# Matching


def judge(advisories: Sequence[Advisory], version: str, ignored: Collection[str] = ()) -> Verdict:
    """``ignored`` holds ids in upper case. Any id of a fault stands for all its records."""
    groups = _by_fault(each for each in advisories if each.affects(version))
    groups = [group for group in groups if not any(_is_among(each, ignored) for each in group)]
    faults = [_fault(group, version) for group in groups]
    mendable = [
        each for group, fault in zip(groups, faults, strict=True) if fault.fixed for each in group
    ]
    if not mendable:
        return Verdict(faults)
    # A later release may have a fault of its own, which the next audit would then report.
    others = [e for e in advisories if not (e.affects(version) or _is_among(e, ignored))]
    clean = _least_without([*mendable, *others], version)
    return Verdict(faults, clean or _least_without(mendable, version))


def _is_among(advisory: Advisory, ids: Collection[str]) -> bool:
    return any(id.upper() in ids for id in advisory.ids)


def _by_fault(advisories: Iterable[Advisory]) -> list[list[Advisory]]:
    """Records that share an id tell of one fault."""
    groups: list[tuple[set[str], list[Advisory]]] = []
    for advisory in advisories:
        ids, members = set(advisory.ids), [advisory]
        for group in [group for group in groups if not ids.isdisjoint(group[0])]:
            groups.remove(group)
            ids, members = ids | group[0], members + group[1]
        groups.append((ids, members))
    return [members for _, members in groups]


def _fault(group: list[Advisory], version: str) -> Fault:
    group = sorted(group, key=lambda each: (not each.ids[0].startswith("MAL-"), each.ids[0]))
    id = group[0].ids[0]
    return Fault(
        id=id,
        aliases=tuple(sorted({alias for each in group for alias in each.ids} - {id})),
        summary=next((each.summary for each in group if each.summary), None),
        is_malware=any(each.is_malware for each in group),
        fixed=_least_without(group, version),
    )


def _least_without(advisories: Sequence[Advisory], version: str) -> str | None:
    """The least of their fixes above ``version`` that none of them affects.

    It goes into a command, so it is spelled as ``packaging`` does, and not as the record does.
    """
    installed = _release(version)
    fixes = {fix for each in advisories for fix in map(_exactly, each.fixes) if fix}
    later = (str(fix) for fix in sorted(fixes) if installed and fix > installed)
    return next((fix for fix in later if not any(each.affects(fix) for each in advisories)), None)


def _is_in_any(release: Version | None, ranges: list[list[Event]]) -> bool:
    return release is not None and any(_is_in_range(release, events) for events in ranges)


def _is_in_range(release: Version, events: list[Event]) -> bool:
    """Events may come in any order, so the last one that ``release`` has passed decides."""
    passed: list[tuple[tuple[Version, ...], int, bool]] = []
    for event in events:
        for kind, text in event.items():
            bound = _release(text)
            if kind == "introduced" and (text == _FIRST or bound is None):
                passed.append(((), 0, True))  # one that cannot be compared must hide nothing
            elif bound is None:
                continue
            elif kind == "last_affected" and bound < release:
                passed.append(((bound,), 2, False))
            elif kind in ("introduced", "fixed") and bound <= release:
                passed.append(((bound,), int(kind == "introduced"), kind == "introduced"))
    return bool(passed) and max(passed)[2]


@lru_cache(maxsize=8192)
def _release(version: str) -> Version | None:
    """A local build, such as ``2.0+cpu``, has the faults of its release."""
    return comparable_version(version.partition("+")[0])


@lru_cache(maxsize=8192)
def _exactly(version: str) -> Version | None:
    try:
        return Version(version)
    except ValueError:
        return None


# Reading OSV's records. Any of their fields but the id may be null.


class _Package(Struct):
    """The package that an entry of ``affected`` is about."""

    ecosystem: str = ""
    name: str = ""


class _Range(Struct):
    """Versions or commits, between events."""

    type: str
    events: list[Event]


class _Affected(Struct):
    """The versions of one package that a record is about."""

    package: _Package | None = None
    ranges: list[_Range] | None = None
    versions: list[str] | None = None


class _Record(Struct):
    """One file of the zip, with only what an audit needs."""

    id: str
    aliases: list[str] | None = None
    summary: str | None = None
    details: str | None = None
    withdrawn: str | None = None
    modified: str | None = None
    affected: list[_Affected] | None = None
    database_specific: dict[str, object] | None = None


def build_index(file: IO[bytes]) -> Index:
    """Read a zip of records. Raises ``ValueError``, with words that follow the file's name."""
    packages: dict[str, list[Advisory]] = {}
    count, unreadable, newest = 0, 0, ""
    for data in _members(file):
        try:
            record = msgspec.json.decode(decode_text(data), type=_Record)
            advisories = list(_advisories_in(record))
        except (ValueError, RecursionError):
            unreadable += 1
            continue
        count += bool(advisories)
        newest = max(newest, record.modified or "")
        for package, advisory in advisories:
            packages.setdefault(package, []).append(advisory)
    if not packages:
        raise ValueError("it holds no advisory for PyPI")
    encoded = {name: Raw(msgspec.msgpack.encode(each)) for name, each in packages.items()}
    return Index(encoded, count, unreadable, newest)


def _members(file: IO[bytes]) -> Iterator[bytes]:
    try:
        with zipfile.ZipFile(file) as archive:
            members = [each for each in archive.infolist() if each.filename.endswith(".json")]
            sizes = [each.file_size for each in members]
            if sum(sizes) > MAX_UNPACKED_SIZE or max(sizes, default=0) > MAX_RECORD_SIZE:
                limits = f"{MAX_RECORD_SIZE // MIB} MiB a record, or {MAX_UNPACKED_SIZE // MIB} MiB"
                raise ValueError(f"it unpacks to more than {limits} in all")
            for member in members:
                if not member.filename.startswith("__MACOSX/"):
                    with archive.open(member) as packed:  # a size may lie, so no more is read
                        yield packed.read(member.file_size + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"it is not a whole zip of OSV records ({error})") from None


def _advisories_in(record: _Record) -> Iterator[tuple[str, Advisory]]:
    ids = (record.id, *(record.aliases or ()))
    weaknesses = (record.database_specific or {}).get("cwe_ids")
    is_malware = any(id.startswith("MAL-") for id in ids) or weaknesses == [_MALICIOUS_CODE]
    summary = " ".join((record.summary or record.details or "")[: _MAX_SUMMARY * 4].split())
    if len(summary) > _MAX_SUMMARY:
        summary = summary[: _MAX_SUMMARY - 3] + "..."
    for each in () if record.withdrawn else record.affected or ():
        if each.package and each.package.ecosystem == "PyPI":
            ranges = [r.events for r in each.ranges or () if r.type in ("ECOSYSTEM", "SEMVER")]
            # Most are in a range too, and would be most of the index.
            versions = [v for v in each.versions or () if not _is_in_any(_release(v), ranges)]
            advisory = Advisory(ids, summary or None, is_malware, ranges, versions)
            yield normalised(each.package.name), advisory
