"""The framework builds of macOS: python.org's, Xcode's and the command-line tools'.

``/usr/bin/python3`` is a stub that starts the selected developer folder's Python, or opens
an installer dialog if there is none. So ``/usr/bin`` counts as a folder of shims.
"""

import os
import re
from collections.abc import Iterator

from pyroost.locators.common.version_managers import shims_lead
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.interpreters import python_names
from pyroost.locators.layouts.locator import (
    ChoiceRules,
    Claim,
    Discovery,
    Layout,
    Locator,
    Preference,
)

_COMMAND_LINE_TOOLS = "/Library/Developer/CommandLineTools"
_FRAMEWORK = re.compile(r"(.*)/Library/Frameworks/Python[3T]?\.framework/Versions/[^/]+")


def _selected_developer_folders(context: Context) -> list[str]:
    """In the order in which ``xcode-select`` tries them."""
    chosen = context.variable_path("DEVELOPER_DIR")
    if chosen and chosen.endswith(".app"):
        chosen += "/Contents/Developer"
    usual = ("/var/db/xcode_select_link", "/Applications/Xcode.app/Contents/Developer")
    return list(filter(None, [chosen, *(context.root + f for f in (*usual, _COMMAND_LINE_TOOLS))]))


def _interpreters_under(folder: str, context: Context) -> Iterator[str]:
    disk = context.disk
    for framework in ("Python", "PythonT", "Python3"):
        for version in disk.children(f"{folder}/Library/Frameworks/{framework}.framework/Versions"):
            names = python_names(disk.listing(version + "/bin"))
            yield from (f"{version}/bin/{name}" for name in names)


def find(context: Context) -> Iterator[str]:
    folders = [context.root, context.root + "/System", *_selected_developer_folders(context)]
    for applications in (context.root + "/Applications", context.in_home("Applications")):
        names = sorted(name for name in context.disk.listing(applications) if "Xcode" in name)
        folders += [f"{applications}/{name}/Contents/Developer" for name in names]
    for folder in dict.fromkeys(folders):
        yield from _interpreters_under(folder, context)


def shims(context: Context) -> list[str]:
    return [context.root + "/usr/bin"]


def claim(layout: Layout, context: Context) -> Claim | None:
    framework = _FRAMEWORK.fullmatch(layout.prefix)
    if framework is None:
        return None
    if framework[1].endswith(".app/Contents/Developer"):
        return Claim("xcode")
    if framework[1].endswith(_COMMAND_LINE_TOOLS):
        return Claim("command-line-tools")
    return Claim("python-org") if framework[1] == context.root else None


def default(context: Context) -> Preference | None:
    if shims_lead(shims(context), context):
        for folder in filter(context.disk.is_folder, _selected_developer_folders(context)):
            python = os.path.join(folder, "usr", "bin", "python3")
            if context.disk.is_file(python):
                return Preference("/usr/bin/python3 stands for it", python)
    return None


LOCATOR = Locator(
    manager="macos",
    kinds={
        "command-line-tools": "MacCommandLineTools",
        "python-org": "MacPythonOrg",
        "xcode": "MacXCode",
    },
    variables=("DEVELOPER_DIR",),
    platforms=("darwin",),
    discovery=Discovery(find=find, styles=("base",), claim=claim, shims=shims),
    choice=ChoiceRules(default=default),
)
