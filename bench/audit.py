"""``audit`` beside osv-scanner, which also judges its answers, and beside ``sha256sum``."""

import json
import os
import random
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from bench import layouts
from bench.commands import PYROOST, running_daemon, timed
from bench.lab import NO_DEADLINE, Lab, Scene
from bench.memory import watch_peaks
from bench.results import OURS, Figure, Row, Skipped, WrongAnswer, share_of
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.reader import active_reader
from pyroost.locators.model.record import normalised
from pyroost.locators.packages.files import file_lists
from pyroost.locators.search.registry import new_reader

SCANNER = "osv-scanner"
PAIRS = 5000
ADVISORIES = 25_000
PACKAGES = 100
WITH_ADVISORIES = 20
"""Of each environment's packages, in the row ``audit-scale``. All but one are mended."""
_SCAN = "scan source --offline -r --no-ignore --experimental-plugins python/wheelegg --all-packages"

Pair = tuple[str, str]
Verdicts = dict[str, tuple[Pair, set[str]]]
"""By the folder of a package's metadata: its name and version, and its advisories' ids."""


def agreement(lab: Lab, row: Row) -> None:
    """The zoo as it lies; and then pairs near every bound, with those of the zoo's other files."""
    zoo, records = lab.zoo(), _records(_advisories(lab))
    lab.say("scanning the zoo")
    in_zoo = _scanners_verdicts(_run(*_scanner(lab, lab.options.zoo))[1])
    installed = {
        path: verdict
        for path, verdict in in_zoo.items()
        if any(Path(path).parents[3] == Path(prefix) for prefix in zoo.prefixes)
    }
    _compare("Packages in the zoo's environments", installed, lab, zoo, _advisories(lab), row)

    pairs = {*_pairs(records), *(pair for pair, _ in in_zoo.values())}
    folder = lab.new_folder()
    lab.say(f"installing {len(pairs):,} pairs")
    seen: Counter[str] = Counter()
    sites: list[Path] = []
    for name, version in sorted(pairs):  # an environment can have only one version of a package
        if seen[name] == len(sites):
            sites += layouts.make_venv(folder / f"env{len(sites)}").glob("lib/*/site-packages")
        metadata = sites[seen[name]] / f"{name.replace('-', '_')}-{version}.dist-info/METADATA"
        metadata.parent.mkdir()
        metadata.write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        seen[name] += 1
    database = _with_commits_last(records, lab)
    lab.say("scanning those")
    generated = _scanners_verdicts(_run(*_scanner(lab, folder, database))[1])
    if len(generated) != len(pairs):
        raise WrongAnswer(f"{SCANNER} saw {len(generated)} packages, of {len(pairs)}")
    variables = {"HOME": str(lab.new_folder()), "PATH": os.defpath}
    scene = Scene(variables, [str(folder)], frozenset(), found_by_pet=False)
    _compare("Generated pairs of package and version", generated, lab, scene, database, row)


def speed(lab: Lab, row: Row) -> None:
    zoo, scanner = lab.zoo(), _scanner(lab, lab.options.zoo)
    command, variables = _audit(zoo, _advisories(lab)), _variables(lab, zoo)
    served = "through the daemon"
    with running_daemon(variables):
        samples = lab.interleave(
            {
                OURS: partial(_timed, [*command, "--no-daemon"], variables, _checker(zoo, "local")),
                served: partial(_timed, command, variables, _checker(zoo, "daemon")),
                SCANNER: partial(_timed, *scanner, _scanners_verdicts),
            }
        )
    for way, name, limit in (("alone", OURS, 0.3), (served, served, 0.1)):
        pair = {OURS: samples[name], SCANNER: samples[SCANNER]}
        what = f"Auditing the zoo, {way}"
        row.figures.append(share_of(SCANNER, what, pair, f"of {SCANNER}'s time", limit))


def files(lab: Lab, row: Row) -> None:
    zoo = lab.zoo()
    active_reader.set(new_reader())
    lists = [each for p in zoo.prefixes - {"/usr"} for each in file_lists(p, Context(home="/"))]
    hashed = {p for each in lists for p, f in each.files.items() if f.hash and not f.is_link}
    paths = [path for path in sorted(hashed) if not path.endswith(".pyc") and os.path.isfile(path)]
    (listing := lab.new_folder() / "files").write_bytes(b"\0".join(map(os.fsencode, paths)))
    variables = _variables(lab, zoo)
    command = [*_audit(zoo, _synthetic_database(lab, 1)), "--files"]
    summing = ["xargs", "-0", "-a", str(listing), "sha256sum"]
    samples = lab.interleave(
        {
            OURS: partial(_timed, command, variables, _checker(zoo, "local")),
            "sha256sum": partial(_timed, summing, variables, bytes),
        }
    )
    what = f"The zoo with its {len(paths):,} files, whole command"
    row.figures.append(share_of("sha256sum", what, samples, "of sha256sum's time", 1.2))


def scale(lab: Lab, row: Row) -> None:
    count = lab.options.projects
    scene = lab.projects(count, PACKAGES)
    variables = _variables(lab, scene)
    command = [*_audit(scene, _synthetic_database(lab, ADVISORIES)), "--no-daemon"]
    has = [PYROOST, "list", "--has", f"{layouts.SOUGHT}<2", "--no-daemon", *scene.workspaces]

    def check(printed: bytes) -> None:
        found = [each["prefix"] for each in json.loads(printed)["findings"] if each["id"]]
        if sorted(found) != sorted(scene.prefixes)[:: layouts.ONE_IN]:
            raise WrongAnswer(f"{OURS} found {len(found)} vulnerable environments")

    samples = lab.interleave(
        {
            OURS: partial(_timed, command, variables, check),
            "list --has": partial(_timed, [*has, "--deadline", NO_DEADLINE], variables, bytes),
        }
    )
    what = f"{ADVISORIES:,} advisories, {count:,} venvs of {PACKAGES} packages, repeated audit"
    row.figures.append(share_of("list --has", what, samples, "of `list --has`", 2.0))
    peaks, printed = watch_peaks(command, variables)
    check(printed)
    row.figures.append(
        Figure(what="Its memory, with workers", value=peaks.tree, unit="MB", limit=300)
    )


# Running


def _advisories(lab: Lab) -> Path:
    if not (lab.options.osv_scanner and lab.options.advisories):
        raise Skipped("it needs --osv-scanner and --advisories")
    return Path(lab.options.advisories)


def _scanner(
    lab: Lab, folder: Path, database: Path | None = None
) -> tuple[list[str], dict[str, str]]:
    variables = lab.variables({"HOME": str(home := lab.new_folder())})
    (home / "osv-scanner/PyPI").mkdir(parents=True)
    (home / "osv-scanner/PyPI/all.zip").symlink_to(database or _advisories(lab))
    command = [lab.options.osv_scanner, *_SCAN.split(), "--format", "json", str(folder)]
    return command, variables | {"OSV_SCANNER_LOCAL_DB_CACHE_DIRECTORY": str(home)}


def _audit(scene: Scene, database: Path) -> list[str]:
    options = ["--json", "--db", str(database), "--deadline", NO_DEADLINE]
    return [PYROOST, "audit", *options, *scene.workspaces]


def _variables(lab: Lab, scene: Scene) -> dict[str, str]:
    return lab.variables(scene.variables) | {"PYROOST_STATE_DIR": str(lab.new_folder())}


def _run(command: list[str], variables: dict[str, str]) -> tuple[float, bytes]:
    seconds, status, printed = timed(command, variables)
    if status not in (0, 1) or not printed:  # 1 is for findings
        raise WrongAnswer(f"{command[0]} exited with {status}")
    return seconds, printed


def _timed(
    command: list[str], variables: dict[str, str], check: Callable[[bytes], object]
) -> float:
    seconds, printed = _run(command, variables)
    check(printed)
    return seconds


def _checker(scene: Scene, served_by: str) -> Callable[[bytes], None]:
    def check(printed: bytes) -> None:
        report = json.loads(printed)
        if report["served_by"] != served_by or report["examined"] < len(scene.prefixes):
            raise WrongAnswer(f"{OURS} examined {report['examined']}, as {report['served_by']}")
        if changed := [
            f["path"] for f in report["findings"] if f["code"] in ("altered", "missing")
        ]:
            raise WrongAnswer(f"{OURS} takes {changed[0]} for changed")

    return check


def _synthetic_database(lab: Lab, count: int) -> Path:
    """As in OSV's own, half are of malware, and the rest list dozens of versions."""
    with zipfile.ZipFile(path := lab.new_folder() / "all.zip", "w") as archive:
        for number in range(count):
            is_installed = number < WITH_ADVISORIES * 10
            name = f"package{1 + number % (WITH_ADVISORIES - 1)}"
            name = (
                layouts.SOUGHT if number == 0 else name if is_installed else f"other{number // 2}"
            )
            affected: dict[str, Any] = {"package": {"ecosystem": "PyPI", "name": name}}
            if is_malware := number % 2 and not is_installed:
                affected["versions"] = ["0.1"]
            else:
                events = [{"introduced": "0"}, {"fixed": "1.5"}]
                affected["ranges"] = [{"type": "ECOSYSTEM", "events": events}]
                affected["versions"] = [f"0.{minor}.0" for minor in range(80)]
            id = f"{'MAL' if is_malware else 'PYSEC'}-{number}"
            record = {"id": id, "details": "Some words. " * 50, "affected": [affected]}
            archive.writestr(f"{id}.json", json.dumps(record))
    return path


# Judging


def _records(database: Path) -> dict[str, Any]:
    with zipfile.ZipFile(database) as archive:
        records = [json.loads(archive.read(name)) for name in archive.namelist()]
    return {record["id"]: record for record in records}


def _with_commits_last(records: dict[str, Any], lab: Lab) -> Path:
    """The same advisories. osv-scanner 2.2 reads no range after a ``GIT`` one, which hides many.

    Their prose is left out, since it prints a whole record for every match.
    """
    with zipfile.ZipFile(path := lab.new_folder() / "all.zip", "w") as archive:
        for id, record in records.items():
            for affected in record["affected"]:
                affected.get("ranges", []).sort(key=lambda each: each["type"] == "GIT")
            brief = {k: v for k, v in record.items() if k not in ("details", "references")}
            archive.writestr(f"{id}.json", json.dumps(brief))
    return path


def _bounds(affected: dict[str, Any]) -> list[str]:
    ranges = [each for each in affected.get("ranges", ()) if each["type"] != "GIT"]
    return [text for each in ranges for event in each["events"] for text in event.values()]


def _repeats(affected: dict[str, Any]) -> Iterator[int]:
    """How often each bound of each range of versions comes in that range."""
    for each in affected.get("ranges", ()):
        yield from Counter(_bounds({"ranges": [each]})).values()


def _pairs(records: dict[str, Any]) -> list[Pair]:
    """Listed versions, bounds, and the versions just beside each bound. The choice is seeded.

    A package with hundreds of advisories gets few, or it would take all of the scanner's time.
    """
    chance, candidates, counts = random.Random(0), dict[str, set[str]](), Counter[str]()
    for affected in (each for record in records.values() for each in record["affected"]):
        listed = affected.get("versions", [])
        versions = chance.sample(listed, min(2, len(listed)))
        versions += [near for bound in _bounds(affected) for near in _beside(bound)]
        name = normalised(affected["package"]["name"])
        candidates.setdefault(name, set()).update(versions)
        counts[name] += 1
    pairs = [
        (name, version)
        for name, found in candidates.items()
        for version in chance.sample(sorted(found), min(len(found), 40, 2 + 300 // counts[name]))
    ]
    return chance.sample(pairs, min(PAIRS, len(pairs)))


def _beside(bound: str) -> Iterator[str]:
    yield bound
    if _is_pep_440(bound):
        base = Version(bound).base_version
        yield from (base + end for end in (".0", ".1", "rc1", ".dev0", ".post1", "+local"))


def _is_pep_440(version: str) -> bool:
    try:
        return bool(Version(version))
    except InvalidVersion:
        return False


def _scanners_verdicts(printed: bytes) -> Verdicts:
    return {
        os.path.dirname(result["source"]["path"]): (
            (normalised(each["package"]["name"]), each["package"]["version"]),
            {advisory["id"] for advisory in each.get("vulnerabilities", ())},
        )
        for result in json.loads(printed)["results"]
        if result["source"]["path"].endswith(("/METADATA", "/PKG-INFO"))
        for each in result["packages"]
    }


def _compare(what: str, theirs: Verdicts, lab: Lab, scene: Scene, database: Path, row: Row) -> None:
    command, records = [*_audit(scene, database), "--no-daemon"], _records(database)
    ours: dict[tuple[str, str, str], list[list[str]]] = {}
    for each in json.loads(_run(command, _variables(lab, scene))[1])["findings"]:
        if each["id"]:
            key = (each["prefix"], each["package"], each["version"])
            ours.setdefault(key, []).append([each["id"], *each["aliases"]])
    causes: dict[str | None, list[str]] = {}
    for path, ((name, version), ids) in theirs.items():
        faults = ours.get((str(Path(path).parents[3]), name, version), [])
        only_ours = {fault[0] for fault in faults} - ids
        for id in sorted(only_ours | ids.difference(*faults)):
            cause = _explanation(version, records[id], only_ours=id in only_ours)
            who = OURS if id in only_ours else SCANNER
            causes.setdefault(cause, []).append(f"{name} {version} has {id} by {who} alone")
    unexplained = causes.pop(None, [])
    affected = sum(bool(ids) for _, ids in theirs.values())
    what = f"{what}: {len(theirs):,}, of which {affected:,} are affected. Unexplained differences"
    row.figures.append(Figure(what=what, value=len(unexplained), unit="", limit=0))
    row.notes += [f"{len(found)} differ, as {why}: {found[0]}." for why, found in causes.items()]
    if unexplained:
        raise WrongAnswer("; ".join(unexplained[:20]))


def _explanation(version: str, record: dict[str, Any], *, only_ours: bool) -> str | None:
    bounds = [bound for each in record["affected"] for bound in _bounds(each)]
    if not all(map(_is_pep_440, [version, *bounds])):
        return "a version or a bound is not of PEP 440, and pyroost goes by its leading numbers"
    listed = [v for each in record["affected"] for v in each.get("versions", ()) if _is_pep_440(v)]
    release = Version(Version(version).public)
    if not only_ours:
        return None
    if any("." in each["package"]["name"] for each in record["affected"]):
        return "the record spells the name with a dot, which osv-scanner does not normalise"
    if any(count > 1 for each in record["affected"] for count in _repeats(each)):
        return "one interval begins where a later one in the record ends, and osv-scanner drops it"
    if version not in listed and release in map(Version, listed):
        return "the record lists the release in another spelling, and osv-scanner compares text"
    return None
