"""Find the environment that the user typed as ``ENV``. Every command does that through here.

A word's forms are tried from the most exact to the loosest, and the first that fits anything
decides. So a name that a listing shows always means that row, whatever projects share the word.
"""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyroost.actors.reports import DeadlineExceeded, PyroostError, Report
from pyroost.features.requests import for_naming
from pyroost.features.text import first_few
from pyroost.locators.disk.context import Context, Run
from pyroost.locators.model.record import Environment, is_within, names_of, short_name, shown_names
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller


MIN_ID = 4
"""Anything shorter is more likely a slip than the start of an id."""
_VERSION = re.compile(r"(\d+(?:\.\d+){1,2})(t?)")
_MOST_LISTED = 20


class Listing:
    """One search for all the names of a command. It is made when the first of them needs it."""

    def __init__(self, caller: Caller, deadline: Deadline, report: Report | None = None) -> None:
        self._caller = caller
        self._deadline = deadline
        self._report = report

    async def report(self) -> Report:
        if self._report is None:
            self._report = await self._caller.look("all", for_naming(self._deadline), fresh=True)
        return self._report


async def find_named(
    caller: Caller,
    named: str,
    path: str,
    run: Run,
    deadline: Deadline,
    project: str | None = None,
    *,
    strict: bool = False,
    listing: Listing | None = None,
) -> Environment:
    """Find the environment that the user means, or raise a ``PyroostError`` that says why not.

    ``named`` is what the user typed, and ``path`` is that as an absolute path.

    A path is taken as it is, and so is a word that is an environment in the current folder.
    Any other is looked up in ``listing``, or in a new one. ``project`` is by default the
    caller's first workspace.

    A command that destroys is ``strict``, and never guesses: the user's project breaks no tie,
    a folder hides no namesake, and a search that did not finish proves no name to be unique.
    """
    if _is_path(named):
        return await caller.resolve(path, run, deadline)
    is_here = (await caller.read(may_be_meant, path, deadline=deadline, cached=False)).value
    if is_here and not strict:
        return await caller.resolve(path, run, deadline)
    report = await (listing or Listing(caller, deadline)).report()
    if not is_here:
        project = project or next(iter(caller.context.workspaces), None)
        return _only_match(named, report, project, strict)
    return unless_ambiguous(named, await caller.resolve(path, run, deadline), report)


def _is_path(named: str) -> bool:
    return "/" in named or os.sep in named or named in (os.curdir, os.pardir)


def unless_ambiguous(named: str, here: Environment, report: Report) -> Environment:
    """``here``, to which ``named`` leads as a path. Raises if it is also another's name."""
    namesakes = () if _is_path(named) else _called(named, report.environments)
    if others := [each for each in namesakes if each.id != here.id]:
        listed = _choices(others, report.environments)
        message = f"{named} may mean {os.curdir}{os.sep}{named} or {listed}, so give a path"
        raise PyroostError(message, code="ambiguous")
    return here


def may_be_meant(context: Context, path: str) -> bool:
    """The errand that tells whether a word in the current folder may be an environment.

    A project's ``docs`` folder must not hide its environment of that name.
    """
    return context.disk.kind(path) == "unknown" or context.identify(path) is not None


def _only_match(word: str, listing: Report, project: str | None, strict: bool) -> Environment:
    records = listing.environments
    found = matching(word, records, project, strict=strict)
    if len(found) > 1:
        message = f"several environments match {word}: {_choices(found, records)}"
        raise PyroostError(message, code="ambiguous")
    unfinished = ", ".join(each.name for each in listing.managers if each.status != "ok")
    if found and strict and unfinished and not found[0].id.startswith(word):
        raise DeadlineExceeded(
            f"{unfinished} did not finish, so {word} may also mean another: "
            f"if you mean {found[0].prefix or found[0].executable}, give that path"
        )
    if found:
        return found[0]
    if unfinished:
        raise DeadlineExceeded(f"found no {word}, but {unfinished} did not finish")
    if _VERSION.fullmatch(word):
        own = [record for record in records if project and record.project == project]
        message = f"{project or 'this folder'} has no environment of Python {word}"
        message += f", only {_choices(own, records)}" if own else ""
    else:
        advice = suggestion(word, records) or "see `pyroost list`"
        message = f"{word} is neither an environment here nor the name of one: {advice}"
    raise PyroostError(message, code="no-such-environment")


def matching(
    word: str, records: Sequence[Environment], project: str | None, *, strict: bool = False
) -> list[Environment]:
    """The records that ``word`` may mean.

    Of several that fit equally, those of ``project`` win, which is the one that the user is in.
    With ``strict``, for a command that destroys, nothing breaks a tie.
    """
    own = [record for record in records if project and record.project == project]
    by_series = [record for record in own if _has_version(record, word)]
    if strict:
        exact = {record.id: record for record in (*_called(word, records), *by_series)}
        return list(exact.values()) or _loosely(word, records)
    by_tool = [record for record in records if word in (record.name, record.id)]
    found = by_tool or by_series or _called(word, records) or _loosely(word, records)
    return [record for record in found if record in own] or found


def suggestion(word: str, records: Sequence[Environment]) -> str | None:
    """A question that offers the nearest names, if any are near."""
    names = shown_names(records)
    meanings: dict[str, list[str]] = {}
    for record in records:
        for name in (*names_of(record)[:-1], *_folder_names(record)):
            meanings.setdefault(name.casefold(), []).append(names[record.id])
    typed = word.casefold()
    near = difflib.get_close_matches(typed, meanings, cutoff=0.7)
    near += sorted(name for name in meanings if len(typed) > 2 and name.startswith(typed))
    offered = list(dict.fromkeys(shown for name in near for shown in meanings[name]))[:3]
    return f"did you mean {' or '.join(offered)}?" if offered else None


def _called(word: str, records: Sequence[Environment]) -> list[Environment]:
    """Those that a listing may show under this name."""
    # Each of a record's names holds its short name or a part of its id, and few fit that.
    likely = (each for each in records if short_name(each) in word or each.id.startswith(word))
    return [record for record in likely if word == record.id or word in names_of(record)]


def _choices(found: Sequence[Environment], records: Sequence[Environment]) -> str:
    """Each of ``found``, with a name that tells it from all the other ``records``."""
    names = shown_names(records)
    texts = sorted(f"{names[each.id]} ({each.prefix or each.executable})" for each in found)
    return first_few(texts, _MOST_LISTED)


def _loosely(word: str, records: Sequence[Environment]) -> list[Environment]:
    found = _by_folder_or_id(word, records)
    name, _, version = word.rpartition("@")
    if found or not name:
        return found
    of_version = [record for record in records if _has_version(record, version)]
    return _called(name, of_version) or _by_folder_or_id(name, of_version)


def _by_folder_or_id(word: str, records: Sequence[Environment]) -> list[Environment]:
    return [
        record
        for record in records
        if word in _folder_names(record) or (len(word) >= MIN_ID and record.id.startswith(word))
    ]


def _folder_names(record: Environment) -> list[str]:
    """Its project's, and its own if its tool keeps it elsewhere, under a name with a hash."""
    if record.project is None:
        return []
    folders = [record.project]
    if record.prefix and not is_within(record.prefix, record.project):
        folders.append(record.prefix)
    return [os.path.basename(folder) for folder in folders]


def _has_version(record: Environment, text: str) -> bool:
    match = _VERSION.fullmatch(text)
    if match is None or (match[2] and not record.free_threaded):
        return False
    return re.match(re.escape(match[1]) + r"(?!\d)", record.version or "") is not None
