r"""WinPython, a portable distribution that is unpacked anywhere and need not be registered.

It unpacks as ``WPy64-31241`` (formerly ``WinPython-64bit-3.6.3.0``), with the installation in
``python`` or ``python-3.12.4.amd64``. A renamed one is known by ``winpython.ini`` or
``.winpython``. Its own prompts set ``WINPYDIR`` to the installation. ``WINPYTHON_HOME``, which
PET also reads, lists further distributions, or folders of them.
"""

import os
import re
from collections.abc import Iterator

from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.locator import Claim, Discovery, Layout, Locator

_DISTRIBUTION = re.compile(r"WPy(32|64)?-?\d|WinPython", re.IGNORECASE)
_INSTALLATION = re.compile(r"python|(python|pypy)[-\d].*", re.IGNORECASE)
_MARKS = (".winpython", "winpython.ini", os.path.join("settings", "winpython.ini"))


def find(context: Context) -> Iterator[str]:
    if active := context.variable_path("WINPYDIR"):
        yield active
    for distribution in _distributions(context):
        for folder in context.disk.children(distribution):
            if _INSTALLATION.fullmatch(os.path.basename(folder)):
                yield folder


def _distributions(context: Context) -> Iterator[str]:
    disk = context.disk
    listed = (context.variable("WINPYTHON_HOME") or "").split(";")
    chosen = filter(None, (context.expand(each.strip().strip('"')) for each in listed))
    for folder in (*chosen, context.in_home("WinPython")):
        yield from (f for f in (folder, *disk.children(folder)) if _is_distribution(f, context))
    # Where people unpack things. These hold much else, so only the names are looked at.
    drive = context.root or (context.variable("SYSTEMDRIVE") or "C:") + os.sep
    usual = (drive, context.home, *map(context.in_home, ("Desktop", "Documents", "Downloads")))
    for folder in filter(os.path.isabs, usual):
        yield from (f for f in disk.children(folder) if _DISTRIBUTION.match(os.path.basename(f)))


def _is_distribution(folder: str, context: Context) -> bool:
    named = _DISTRIBUTION.match(os.path.basename(folder)) is not None
    return named or any(context.disk.is_file(os.path.join(folder, mark)) for mark in _MARKS)


def claim(layout: Layout, context: Context) -> Claim | None:
    if _INSTALLATION.fullmatch(layout.folder_name) and _is_distribution(layout.parent, context):
        return Claim("winpython", name=os.path.basename(layout.parent))
    return None


LOCATOR = Locator(
    manager="winpython",
    kinds={"winpython": "WinPython"},
    variables=("WINPYDIR", "WINPYTHON_HOME", "SYSTEMDRIVE"),
    platforms=("win32",),
    discovery=Discovery(
        find=find,
        run="known",  # a folder in Downloads is not yet something that the user has chosen to run
        styles=("base",),
        claim=claim,
    ),
)
