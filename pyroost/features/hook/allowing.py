"""``allow`` and ``deny``: store a folder's rule, and tell the shell's hook to ask again.

A command reaches the hook of the shell that ran it by a *note*. The hook exports the name of a
file that does not exist, and looks for it at each prompt, which takes no process. The file is
empty, and is never read.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from pyroost.actors.reports import PyroostError
from pyroost.features.changing import apply_in_time
from pyroost.features.hook.rules import (
    UnreadableRule,
    rule_file,
    rule_text,
    rules_above,
    stamp_file,
)
from pyroost.features.use import find_project
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import state_folder
from pyroost.locators.layouts.projects import is_marked
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Plan, Write
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller


NOTE_VARIABLE = "_PYROOST_HOOK_NOTE"
NOTE_NAME = "pyroost-hook-"


class Ruling(Struct, frozen=True):
    """What ``allow`` or ``deny`` is to store for one folder."""

    folder: str
    is_project: bool
    plan: Plan
    """It has no steps if the rule says so already, or gives way to a denial."""
    denied_at: str | None = None
    """The folder whose denial it gives way to."""


async def set_rule(
    caller: Caller,
    path: str,
    deadline: Deadline,
    *,
    around: bool,
    allowed: bool,
    implied: bool = False,
) -> Ruling:
    """Allow or deny a folder to the hook. ``plan_rule`` explains ``around`` and ``implied``."""
    outcome = await caller.read(
        plan_rule, path, around, allowed, implied, deadline=deadline, cached=False
    )
    if outcome.value.plan.steps:
        await apply_in_time(caller, outcome.value.plan, deadline)
    return outcome.value


async def allow_after_change(
    caller: Caller, path: str, seconds: float, *, around: bool
) -> list[str]:
    """Allow the project that ``sync`` or ``use`` has changed, and return what to tell the user.

    Their own work stands even if this fails.
    """
    try:
        ruling = await set_rule(
            caller, path, caller.deadline_after(seconds), around=around, allowed=True, implied=True
        )
    except PyroostError as error:
        return [f"warning: the project could not be allowed to the shell hook: {error}"]
    if ruling.denied_at:
        return [f"{ruling.denied_at} stays denied to the shell hook; `pyroost allow` changes that"]
    return []


def leave_note(variables: Mapping[str, str]) -> None:
    """Have the hook of the shell that ran this command ask again at its next prompt."""
    path = variables.get(NOTE_VARIABLE, "")
    if os.path.basename(path).startswith(NOTE_NAME):
        with suppress(OSError):  # it is there already, or the next change of folder will do
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def plan_rule(context: Context, path: str, around: bool, allowed: bool, implied: bool) -> Ruling:
    """The errand that plans the writing of one rule.

    With ``around``, the rule is for the project that ``path`` lies in. A permission that another
    command has only ``implied`` gives way to a denial, here or above.
    """
    disk = context.disk
    # A folder that has gone can still be denied, since another may be put in its place.
    is_gone = not allowed and disk.kind(path) == "missing"
    if around and disk.is_file(path):
        path = os.path.dirname(path)
    folder = disk.real(path) if is_gone else find_project(context, path, around)
    state = disk.real(state_folder(context))
    file, is_project = rule_file(state, folder), is_marked(folder, context)
    plan = Plan(action="use", prefix=file)
    try:
        denied_at = _denial_over(folder, state, context) if implied else None
        text = rule_text(folder, allowed, context)
    except (UnreadableRule, OSError) as error:
        raise BadInput(str(error)) from None
    if denied_at is None and disk.text(file) != text:
        plan = plan.adding(Write(file, text, 0o600))
        plan = plan.adding(Write(stamp_file(state), os.urandom(8).hex() + "\n", 0o600))
    return Ruling(folder, is_project, plan, denied_at)


def _denial_over(folder: str, state: str, context: Context) -> str | None:
    for ruled, allowed in rules_above(state, folder, context):
        if allowed is False:
            return ruled
        if allowed and ruled == folder:  # the user has made an exception of this one
            break
    return None
