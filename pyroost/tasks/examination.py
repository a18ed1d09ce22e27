"""The errands with which ``doctor`` looks closer than a listing does. They only read."""

import time

from msgspec.structs import replace

from pyroost.locators.disk import syscalls
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.identify import identify
from pyroost.locators.model.record import Environment
from pyroost.locators.packages.installed import editable_projects
from pyroost.locators.tools import system


def time_folders(context: Context) -> dict[str, float]:
    """The seconds that it takes to list each folder on PATH, and each workspace."""
    seconds = {}
    for folder in (*context.path, *context.searched):
        try:
            seconds[folder] = context.disk.call(_time_listing, folder)
        except OSError:
            continue  # missing, or dead and so named by the listing
    return seconds


def _time_listing(folder: str) -> float:
    began = time.monotonic()
    syscalls.list_folder(folder)
    return time.monotonic() - began


def time_interpreters(context: Context) -> dict[str, float]:
    """The seconds taken by each Python on PATH that a listing has to run, past the cache."""
    uncached = replace(context, cache_dir=None)
    for path in system.find(uncached):
        identify(path, uncached)
    return dict(context.disk.run_times)


def find_lost_sources(
    context: Context, records: tuple[Environment, ...]
) -> dict[str, dict[str, str]]:
    """By id and then by package, the folders of editable installs that are gone."""
    disk = context.disk
    return {
        record.id: {
            name: folder
            for name, folder in editable_projects(record.prefix, context)
            if disk.kind(folder) == "missing" and not disk.is_forbidden(folder)
        }
        for record in records
        if record.prefix and not record.problem
    }
