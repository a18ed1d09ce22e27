"""The errand behind ``allow`` and ``deny``: plan the writing of one folder's rule."""

import os

from msgspec import Struct

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import state_folder
from pyroost.locators.layouts.projects import is_marked
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Plan, Write
from pyroost.tasks.hook.rules import UnreadableRule, rule_file, rule_text, rules_above, stamp_file
from pyroost.tasks.redirect import find_project


class Ruling(Struct, frozen=True):
    """What ``allow`` or ``deny`` is to store for one folder."""

    folder: str
    is_project: bool
    plan: Plan
    """It has no steps if the rule says so already, or gives way to a denial."""
    denied_at: str | None = None
    """The folder whose denial it gives way to."""


def plan_rule(context: Context, path: str, around: bool, allowed: bool, implied: bool) -> Ruling:
    """With ``around``, the rule is for the project that ``path`` lies in.

    A permission that another command has only ``implied`` gives way to a denial, here or above.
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
        denied_at = _denial_over(folder, state) if implied else None
        text = rule_text(folder, allowed)
    except (UnreadableRule, OSError) as error:
        raise BadInput(str(error)) from None
    if denied_at is None and disk.text(file) != text:
        plan = plan.adding(Write(file, text, 0o600))
        plan = plan.adding(Write(stamp_file(state), os.urandom(8).hex() + "\n", 0o600))
    return Ruling(folder, is_project, plan, denied_at)


def _denial_over(folder: str, state: str) -> str | None:
    for ruled, allowed in rules_above(state, folder):
        if allowed is False:
            return ruled
        if allowed and ruled == folder:  # the user has made an exception of this one
            break
    return None
