"""Find the plug-ins that are installed, without loading any."""

import os
import sys

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import real_folders
from pyroost.supervision.policy.errors import describe

GROUP = "pyroost.managers"


def entry_points(context: Context) -> dict[str, str]:
    """The installed plug-ins, by name.

    ``importlib.metadata`` would take longer to import than a whole scan takes, and could
    not be interrupted on a dead folder.
    """
    disk = context.disk
    found: dict[str, str] = {}
    for folder in filter(os.path.isabs, sys.path):
        for name in sorted(disk.listing(folder)):
            if name.endswith((".dist-info", ".egg-info")):
                text = disk.text(os.path.join(folder, name, "entry_points.txt")) or ""
                # A workspace that is on the host's import path may be a stranger's.
                if GROUP in text and disk.real(folder) not in real_folders(
                    context.workspaces, context
                ):
                    found = _group_in(text, os.path.join(folder, name), context) | found
    return dict(sorted(found.items()))


def _group_in(text: str, distribution: str, context: Context) -> dict[str, str]:
    import configparser

    parser = configparser.ConfigParser(delimiters=("=",), interpolation=None, strict=False)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        parser.read_string(text)
    except configparser.Error as error:
        context.disk.notice(
            "malformed",
            f"ignored the entry points of {distribution}: {describe(error)}",
            distribution,
        )
        return {}
    targets = parser.items(GROUP) if parser.has_section(GROUP) else []
    return {name: target.partition("[")[0].replace(" ", "") for name, target in targets}
