"""``roots``: the folders that are always searched, which are kept in the settings file.

The file is the user's own, and often a link into their dotfiles. So the edit keeps its comments,
layout and line ends, and goes to where the link leads.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from pyroost.actors.worker.setup import read_settings, settings_file
from pyroost.features.changing import apply_in_time
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.globs import literal_base
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.disk.reader import decode_text
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Plan, Write
from pyroost.locators.model.record import is_within
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller


_LOOK_TIMEOUT = 2.0

State = Literal["ok", "missing", "not-a-folder", "unreadable", "unresponsive"]


class Root(Struct, frozen=True):
    """A folder or pattern from the settings, and whether it can be searched."""

    path: str
    state: State


class Edit(Struct, frozen=True):
    """A planned change to the settings file."""

    plan: Plan
    """It has no steps if there is nothing to change."""
    news: tuple[str, ...]
    """What to tell the user once it is applied."""


async def list_roots(caller: Caller, deadline: Deadline) -> list[Root]:
    """The caller's roots. If ``caller.setup.unread`` names the settings file, there may be more."""
    return (await caller.read(read_roots, deadline=deadline, timeout=_LOOK_TIMEOUT)).value


async def edit_roots(
    caller: Caller, folders: tuple[str, ...], cwd: str | None, deadline: Deadline, *, add: bool
) -> tuple[str, ...]:
    """Add these folders to the roots, or else remove them. Returns what to tell the user."""
    planner = plan_adding if add else plan_removing
    edit = (await caller.read(planner, folders, cwd, deadline=deadline, cached=False)).value
    if edit.plan.steps:
        await apply_in_time(caller, edit.plan, deadline)
    return edit.news


def read_roots(context: Context) -> list[Root]:
    """The errand: each root, with its state."""
    return [Root(path, _state(path, context)) for path in context.roots]


def plan_adding(context: Context, folders: tuple[str, ...], cwd: str | None) -> Edit:
    """The errand that plans to add roots. Each must be there to search."""
    file = _SettingsFile(context, cwd)
    news = []
    for typed in folders:
        # "../code" must not depend on the folder that it was typed in, which may go.
        folder = context.disk.real(typed) if os.pardir in typed.split(os.sep) else typed
        state = _state(folder, context)
        if state != "ok":
            raise BadInput(f"cannot add {folder}: it is {state.replace('-', ' ')}")
        if file.places_of(folder):
            news.append(f"{folder} is already a root")
        else:
            file.add(folder)
            news.append(f"added {folder} to the roots in {file.path}")
    return Edit(file.plan(), tuple(news))


def plan_removing(context: Context, folders: tuple[str, ...], cwd: str | None) -> Edit:
    """The errand that plans to forget roots. The folders are not touched."""
    file = _SettingsFile(context, cwd)
    for folder in folders:
        places = file.places_of(folder)
        if not places:
            raise BadInput(f"{folder} is not a root: see `pyroost roots list`")
        file.remove(places)
    return Edit(file.plan(), tuple(f"removed {each} from the roots" for each in folders))


def _state(root: str, context: Context) -> State:
    folder = literal_base(root, context)
    context.disk.listing(folder)  # a blocked mount may still answer for its own top
    if context.disk.is_forbidden(folder):
        return "unreadable"
    kind = context.disk.kind(folder)
    if kind == "unknown" or any(is_within(folder, each) for each in context.disk.blocked_paths):
        return "unresponsive"
    return "ok" if kind == "folder" else "missing" if kind == "missing" else "not-a-folder"


class _SettingsFile:
    """The settings file, as a document whose ``roots`` can be changed."""

    def __init__(self, context: Context, cwd: str | None) -> None:
        import tomlkit

        self._context = context
        self.path = settings_file(context, cwd)
        real, kind = context.disk.resolve(self.path)
        if kind not in ("file", "missing"):
            fault = "did not answer" if kind == "unknown" else "is not a regular file"
            raise BadInput(f"cannot change the settings, since {self.path} {fault}")
        # Fingerprinted before it is read, so that no edit made meanwhile is overwritten.
        self._plan = with_fingerprint(Plan(action="use", prefix=real), context, [real])
        self._roots = list(read_settings(self.path, context).roots)
        self._before = decode_text(context.disk.read_bytes(real)) if kind == "file" else ""
        self._document = tomlkit.parse(self._before.replace("\r\n", "\n"))
        self._changed = False

    def places_of(self, folder: str) -> list[int]:
        """Where it stands among the roots. Links are followed only if no spelling matches."""
        context, base = self._context, os.path.dirname(self.path)
        paths = [context.expand(root, base) or root for root in self._roots]
        if folder not in paths:
            folder, paths = context.disk.real(folder), [context.disk.real(each) for each in paths]
        return [place for place, path in enumerate(paths) if path == folder]

    def add(self, folder: str) -> None:
        if any("\ud800" <= each <= "\udfff" for each in folder):
            raise BadInput(f"the settings file is UTF-8, so it cannot name {folder!r}")
        home = self._context.home
        if is_within(folder, home) and home != os.path.dirname(home):
            folder = "~" + folder[len(home) :]  # dotfiles travel between machines
        self._document.setdefault("roots", [])
        self._document["roots"].append(folder)
        self._roots.append(folder)
        self._changed = True

    def remove(self, places: list[int]) -> None:
        for place in reversed(places):
            del self._document["roots"][place]
            del self._roots[place]
        self._changed = True

    def plan(self) -> Plan:
        # Only the other roots can be blocked by now, and the edit does not depend on them.
        self._context.disk.wait_no_longer()
        if not self._changed:
            return self._plan
        text = self._document.as_string()
        if "\r\n" in self._before:
            text = text.replace("\n", "\r\n")
        return self._plan.adding(Write(self._plan.prefix, text))
