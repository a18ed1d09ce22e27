"""Which environments ``clean`` selects, and where the evidence is too weak to act on."""

import os
import re
import time
from collections.abc import Iterator
from datetime import datetime
from fnmatch import fnmatch

from msgspec import Struct

from pyroost.features.last_use import PRECISION, last_use, seen_in_use_since
from pyroost.features.orphans import lost_projects
from pyroost.features.remove.containers import made_in_a_container
from pyroost.locators.choice.answer import without_active
from pyroost.locators.choice.chooser import Chooser
from pyroost.locators.choice.order import asked_for
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import read_lines
from pyroost.locators.disk.mounts import mounts_under
from pyroost.locators.disk.places import upwards
from pyroost.locators.layouts.interpreters import prefix_of
from pyroost.locators.layouts.projects import (
    REPOSITORY_FOLDERS,
    dot_venv_target,
    possible_projects,
    starting_at,
)
from pyroost.locators.layouts.pyvenv import CONFIG
from pyroost.locators.model.plan import Refusal
from pyroost.locators.model.record import Environment, is_base, is_cached, is_within
from pyroost.locators.search.walk import project_folders

# Not every problem: an environment with no Python, or for another machine, may be meant so.
_BROKEN = frozenset(
    {
        *("base-missing", "base-changed", "unreadable", "no-config"),
        *("not-executable", "shebang-missing", "probe-failed", "not-a-program"),
    }
)
_FOR_DISKS = re.compile(r"/(mnt|media|Volumes|net|gvfs)(/[^/]+)?$")
# What a locked vault shows: hidden files, eCryptfs's two notes, or fscrypt's scrambled names.
_IN_A_LOCKED_VAULT = re.compile(
    r"\..*|lost\+found|README\.txt|Access-Your-Private-Data\.desktop|[\w,+-]{22,}", re.ASCII
)
_LATELY = 30
"""Days."""


class Criteria(Struct, frozen=True):
    """What ``clean`` looks for. An environment is selected if it meets any of these."""

    orphaned: bool = False
    broken: bool = False
    unused_since: float | None = None
    """Seconds since the epoch."""


class Candidate(Struct, frozen=True):
    """An environment that ``clean`` selects, or would if it were not for a doubt."""

    record: Environment
    why: str | None = None
    doubt: Refusal | None = None
    """Why it is passed over, when there is no ``why``."""


def select(
    context: Context,
    records: tuple[Environment, ...],
    criteria: Criteria,
    outside: frozenset[str],
) -> list[Candidate]:
    """An errand: the records that meet the criteria, or may.

    Of the ids ``outside`` the workspaces, it takes only those whose project was inside.
    """
    lost = lost_projects(context, records)
    candidates = []
    for record in records:
        project = lost.get(record.id)
        if record.prefix is None or is_base(record) or is_cached(record):
            continue
        if record.id in outside and not (project and _was_in_a_workspace(project, context)):
            continue
        evidence = list(_evidence(record, project, criteria, context))
        if reasons := [each for each in evidence if isinstance(each, str)]:
            candidates.append(Candidate(record, why="; ".join(reasons)))
        elif doubts := [each for each in evidence if isinstance(each, Refusal)]:
            candidates.append(Candidate(record, doubt=doubts[0]))
    return candidates


def _evidence(
    record: Environment, lost: str | None, criteria: Criteria, context: Context
) -> Iterator[str | Refusal]:
    """For each criterion that it may meet, the reason or the doubt."""
    doubt = _doubt_that_gone("its project", lost, record, context) if lost else None
    if doubt:  # what is wrong with it, and its lying idle, may both end when the disk is back
        if criteria.orphaned or any(_evidence(record, None, criteria, context)):
            yield doubt
        return
    if criteria.orphaned and lost:
        yield _doubt_that_orphaned(lost, record, context) or f"its project, {lost}, is gone"
    problem = record.problem if criteria.broken else None
    if problem and (sign := made_in_a_container(record, context)):
        yield Refusal("made-in-a-container", f"it may work in a container: {sign}")
    elif problem and problem.code in ("moved", "broken-scripts"):
        yield Refusal(
            "still-starts", f"{problem.message}, but it still starts: try `pyroost repair`"
        )
    elif problem and problem.code in _BROKEN:
        base = prefix_of(record.base_executable) if record.base_executable else None
        if base and context.disk.kind(base) != "folder":
            doubt = _doubt_that_gone("its Python", base, record, context)
        yield doubt or f"it is broken: {problem.message}"
    if criteria.unused_since is not None:
        used = last_use(record, context)
        if used is None:
            yield Refusal("last-use-unknown", "its last use is unknown")
        elif used + PRECISION < criteria.unused_since:
            yield f"it was last used on {datetime.fromtimestamp(used):%Y-%m-%d}"
        elif used < criteria.unused_since:
            yield Refusal("last-use-unknown", "its last use is known only to within a day")


def _doubt_that_orphaned(lost: str, record: Environment, context: Context) -> Refusal | None:
    """Why an environment may still be wanted, though its project's folder is not there."""
    disk = context.disk
    if project := context.cached(_selecting_projects).get(record.prefix):
        return Refusal("still-selected", f"its project, {lost}, is gone, but {project} uses it")
    if disk.notes.undecided:
        reason = min(disk.notes.undecided.values())
        return Refusal("incomplete", f"another project may use it: {reason}")
    if seen_in_use_since(time.time() - _LATELY * 86400, record, context):
        reason = f"its project, {lost}, is gone, but it was used in the last {_LATELY} days"
        return Refusal("used-lately", reason)
    for folder in possible_projects(disk.real(lost), context):
        if any(name in disk.listing(folder) for name in REPOSITORY_FOLDERS):
            reason = f"its project, {lost}, may be on another branch of {folder}"
            return Refusal("may-be-on-a-branch", reason)
    if _may_be_locked_away(lost, record, context):
        reason = f"its project, {lost}, may only be in a locked vault or on an unmounted disk"
        return Refusal("may-be-unmounted", reason)
    return None


def _selecting_projects(context: Context) -> dict[str | None, str]:
    """By prefix, a project in the searched folders that ``which`` or ``.venv`` gives it to."""
    disk, inactive = context.disk, without_active(context)
    projects: dict[str | None, str] = {}
    for folder in project_folders(context.searched, context):
        if disk.out_of_time:
            disk.notes.leave_undecided(folder, "ran out of time while looking at projects")
            break
        if target := dot_venv_target(folder, context):
            projects.setdefault(disk.real(target), folder)
        selection = asked_for(Chooser(starting_at(folder, inactive)))
        if selection and selection.environment:
            projects.setdefault(selection.environment.prefix, folder)
    return projects


def _doubt_that_gone(what: str, path: str, record: Environment, context: Context) -> Refusal | None:
    if context.disk.is_forbidden(path):
        return Refusal("may-be-unmounted", f"{what}, {path}, may only be out of your reach")
    if _may_be_unmounted(path, record, context):
        return Refusal("may-be-unmounted", f"{what}, {path}, may only be on an unmounted disk")
    return None


def _may_be_unmounted(missing: str, record: Environment, context: Context) -> bool:
    """Whether the nearest folder that is there looks like a mount point with nothing on it."""
    disk = context.disk
    nearest = next((each for each in upwards(missing) if disk.is_folder(each)), None)
    if nearest is None or nearest == os.path.dirname(nearest):
        return True
    for point in context.cached(_usual_mount_points):
        if is_within(missing, point) and point not in mounts_under(point):
            return True
    if _FOR_DISKS.search(nearest) and nearest not in mounts_under(nearest):
        return True
    # A deletion often leaves one of these signs, and a missing disk two or more.
    signs = (
        not disk.listing(nearest),
        nearest != os.path.dirname(missing),
        _is_older(nearest, record, context),
    )
    return sum(signs) >= 2


def _may_be_locked_away(project: str, record: Environment, context: Context) -> bool:
    """Deleting a project leaves the folder that held it, changed. Locking a vault does not."""
    parent = os.path.dirname(project)
    names = context.disk.listing(parent)
    is_locked = bool(names) and all(map(_IN_A_LOCKED_VAULT.fullmatch, names))
    return is_locked or _is_older(parent, record, context)


def _is_older(folder: str, record: Environment, context: Context) -> bool:
    """Whether a folder is missing, or has not changed since the environment was made."""
    assert record.prefix
    disk = context.disk
    made = disk.status(os.path.join(record.prefix, CONFIG)) or disk.status(record.prefix)
    status = disk.status(folder)
    return not (made and status) or status.st_mtime < made.st_mtime


def _usual_mount_points(context: Context) -> list[str]:
    rows = [line.split() for line in read_lines(context.root + "/etc/fstab", context)]
    points = [row[1].replace(r"\040", " ") for row in rows if row[1:] and row[0][0] != "#"]
    return [context.disk.real(point) for point in points if os.path.isabs(point)]


def _was_in_a_workspace(project: str, context: Context) -> bool:
    folders = [context.disk.real(each) for each in context.workspaces]
    return any(p == each or fnmatch(p, each) for p in upwards(project) for each in folders)
