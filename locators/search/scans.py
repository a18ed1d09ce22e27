"""What each built-in manager does when it is asked to look."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from pyroost.locators.disk.context import Context, Run
from pyroost.locators.disk.limits import MAX_CONFIG_SIZE
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.locator import locators_of
from pyroost.locators.layouts.pyvenv import CONFIG
from pyroost.locators.layouts.virtual import scripts_folder
from pyroost.locators.model.record import MACHINE, SCRIPT, WORKSPACE, Environment
from pyroost.locators.search.registry import locators_for
from pyroost.locators.search.walk import walk

Sighting = tuple[str, Environment]
Candidate = tuple[str, Run]
"""A path that may be an environment, and what may be run to tell."""
_READ_AHEAD = 50


def scan(manager: str, workspaces: Sequence[str], context: Context) -> Iterator[Sighting]:
    if manager == WORKSPACE:
        yield from walk(workspaces, context)
        _name_forbidden(context)
    else:
        yield from identify_all(candidates_of(manager, context), manager, context)


def candidates_of(manager: str, context: Context) -> Iterator[Candidate]:
    """What lies in the own places of a manager's tools."""
    for locator in locators_of(context):
        if locator.manager == manager and locator.find is not None:
            yield from ((path, locator.run) for path in locator.find(context))


def identify_all(
    candidates: Iterable[Candidate], manager: str, context: Context
) -> Iterator[Sighting]:
    for path, run in candidates:
        environment = identify(path, context, run)
        # Only its own manager knows whether a script's environment is finished.
        if environment and (environment.kind != SCRIPT or manager == SCRIPT):
            yield MACHINE, environment
    _name_forbidden(context)


def reading_ahead(candidates: Sequence[Candidate], context: Context) -> Iterator[Candidate]:
    """Read what any venv needs, for many at a time. The reader keeps it for ``identify``.

    Code runs slowly just after a system call, so keeping the two apart saves a tenth of the time.
    """
    disk = context.disk
    for start in range(0, len(candidates), _READ_AHEAD):
        batch = candidates[start : start + _READ_AHEAD]
        venvs = [path for path, _ in batch if CONFIG in disk.listing(path)]
        folders = [scripts_folder(prefix, disk.listing(prefix)) for prefix in venvs]
        for folder in [each for each in folders if "python" in disk.listing(each)]:
            disk.real(folder + os.sep + "python")
        for prefix in venvs:
            with suppress(OSError):
                disk.read_bytes(prefix + os.sep + CONFIG, MAX_CONFIG_SIZE)
        yield from batch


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
    return manager == WORKSPACE or any(each.find for each in locators if each.manager == manager)
