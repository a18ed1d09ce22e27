"""What each built-in manager does when it is asked to look, and which need not be asked."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain

from pyroost.locators.disk.context import Context, Run
from pyroost.locators.disk.pieces import Pieces
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.locator import Locator, locators_of
from pyroost.locators.model.plan import ASIDE
from pyroost.locators.model.record import MACHINE, SCRIPT, WORKSPACE, Environment
from pyroost.locators.search.registry import locators_for
from pyroost.locators.search.walk import walk

Sighting = tuple[str, Environment]
Candidate = tuple[str, Run]
"""A path that may be an environment, and what may be run to tell."""

_FIND_NO_INSTALLATIONS = (WORKSPACE, "conda")


def scan(
    manager: str, workspaces: Sequence[str], context: Context, pieces: Pieces | None = None
) -> Iterator[Sighting]:
    """Find and identify the environments of one manager, or of the workspaces."""
    if manager == WORKSPACE:
        yield from walk(workspaces, context, pieces=pieces)
    else:

        def record_of(candidate: Candidate) -> Environment | None:
            path, run = candidate
            return None if os.sep + ASIDE in path else identify(path, context, run)

        quick = context.disk.overlapped(record_of, [*_candidates_of(manager, context, slow=False)])
        for environment in map(
            record_of, chain(quick, _candidates_of(manager, context, slow=True))
        ):
            # Only its own manager knows whether a script's environment is finished.
            if environment and (environment.kind != SCRIPT or manager == SCRIPT):
                yield MACHINE, environment
    _name_forbidden(context)


def has_places(manager: str, platform: str) -> bool:
    """False for a tool, such as tox, whose environments only the walk can find."""
    locators = locators_for(platform)
    return manager == WORKSPACE or any(
        each.discovery.find for each in locators if each.manager == manager
    )


def irrelevant_managers(
    kinds: Sequence[str], managers: Sequence[str], bases_only: bool, context: Context
) -> set[str]:
    """The built-in managers that cannot affect a filtered listing. An empty filter passes all.

    There are fewer than one would think. A record's kind goes by its files, whoever found it, and
    most managers can come upon anything: a conda environment may be known only through PATH, and a
    venv may lie among pyenv's versions. Sparing one of those could drop a record or an alias.
    """
    locators = locators_of(context)
    everyone = {WORKSPACE, *(each.manager for each in locators)}
    known_kinds = {kind for each in locators for kind in each.kinds}
    if not (known_kinds.issuperset(kinds) and everyone.issuperset(managers)):
        return set()  # it takes a whole listing to say what there is instead
    wanted = [each for each in locators if _passes(each, kinds, managers)]
    claimants = {each.manager for each in wanted}
    # The others leave a script's environment to its own manager, which finds nothing else.
    irrelevant = everyone - {SCRIPT} if claimants <= {SCRIPT} else {SCRIPT} - claimants
    environments = {"conda"} if bases_only else {"venv", "conda"}  # conda's root is both
    if not any(environments.intersection(each.discovery.styles) for each in wanted):
        irrelevant.update(_FIND_NO_INSTALLATIONS)
    # Whatever the filter, the report gives the id of the active environment.
    for each in locators:
        if any(context.variable(name) for name in each.choice.active_variables):
            irrelevant -= {each.manager, SCRIPT}
    return irrelevant


def _candidates_of(manager: str, context: Context, *, slow: bool) -> Iterator[Candidate]:
    """What lies in the own places of a manager's tools: those that find slowly, or the others."""
    for locator in locators_of(context):
        discovery = locator.discovery
        if locator.manager == manager and discovery.find and discovery.finds_slowly == slow:
            yield from ((path, discovery.run) for path in discovery.find(context))


def _name_forbidden(context: Context) -> None:
    """To a locator, a place that it may not read looks empty. The user has to know better."""
    places = context.disk.forbidden - {notice.path for notice in context.disk.notes.notices}
    if context.windows:  # where some of the system's own folders are closed to everyone
        places &= {*context.path, *context.search_paths}
    for place in sorted(places):
        context.disk.notes.notice("unreadable", f"could not read {place}: permission denied", place)


def _passes(locator: Locator, kinds: Sequence[str], managers: Sequence[str]) -> bool:
    """Whether a record that it claims could pass the filter."""
    has_kind = any(kind in locator.kinds for kind in kinds or locator.kinds)
    return has_kind and (not managers or locator.manager in managers)
