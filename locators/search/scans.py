"""What each built-in manager does when it is asked to look."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain

from pyroost.locators.disk.context import Context, Run
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.locator import locators_of
from pyroost.locators.model.plan import ASIDE
from pyroost.locators.model.record import MACHINE, SCRIPT, WORKSPACE, Environment
from pyroost.locators.search.registry import locators_for
from pyroost.locators.search.walk import walk

Sighting = tuple[str, Environment]
Candidate = tuple[str, Run]
"""A path that may be an environment, and what may be run to tell."""


def scan(manager: str, workspaces: Sequence[str], context: Context) -> Iterator[Sighting]:
    """Find and identify the environments of one manager, or of the workspaces."""
    if manager == WORKSPACE:
        yield from walk(workspaces, context)
    else:
        quick, slow = (_candidates_of(manager, context, slow=each) for each in (False, True))
        for path, run in chain(quick, slow):
            environment = None if os.sep + ASIDE in path else identify(path, context, run)
            # Only its own manager knows whether a script's environment is finished.
            if environment and (environment.kind != SCRIPT or manager == SCRIPT):
                yield MACHINE, environment
    _name_forbidden(context)


def _candidates_of(manager: str, context: Context, *, slow: bool) -> Iterator[Candidate]:
    """What lies in the own places of a manager's tools: those that find slowly, or the others."""
    for locator in locators_of(context):
        if (
            locator.manager == manager
            and locator.discovery.find
            and locator.discovery.finds_slowly == slow
        ):
            yield from ((path, locator.discovery.run) for path in locator.discovery.find(context))


def _name_forbidden(context: Context) -> None:
    """To a locator, a place that it may not read looks empty. The user has to know better."""
    places = context.disk.forbidden - {notice.path for notice in context.disk.notices}
    if context.windows:  # where some of the system's own folders are closed to everyone
        places &= {*context.path, *context.search_paths}
    for place in sorted(places):
        context.disk.notice("unreadable", f"could not read {place}: permission denied", place)


def has_places(manager: str, platform: str) -> bool:
    """False for a tool, such as tox, whose environments only the walk can find."""
    locators = locators_for(platform)
    return manager == WORKSPACE or any(
        each.discovery.find for each in locators if each.manager == manager
    )
