"""Pythons from the Microsoft Store. ``layouts/interpreters.py`` has the layout.

Windows ships with ``python.exe`` and ``python3.exe`` aliases that open the Store's installer,
and they look just like those of a real Python. So every folder of aliases counts as a folder
of shims, and packages are found through the registry and described from their files.
"""

import os
from collections.abc import Iterator

from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.locator import Claim, Discovery, Layout, Locator
from pyroost.locators.layouts.store import (
    FULL_NAME,
    UNVERSIONED,
    alias_folder,
    behind_alias,
    families,
    package_interpreter,
)

_ALIASES = os.sep + os.path.join("microsoft", "windowsapps")


def find(context: Context) -> Iterator[str]:
    for family in families(context):
        alias = os.path.join(alias_folder(context), family[0], "python.exe")
        if interpreter := package_interpreter(family[0], context):
            yield interpreter
        elif context.disk.is_file(alias):
            context.disk.notes.notice(
                "unknown-alias", f"the registry does not say which package {alias} starts", alias
            )


def shims(context: Context) -> Iterator[str]:
    # PATH may hold another profile's folder, as it does under "run as".
    on_path = [folder for folder in context.path if folder.lower().endswith(_ALIASES)]
    for folder in dict.fromkeys([alias_folder(context), *on_path]):
        yield folder
        yield from context.disk.children(folder)


def claim(layout: Layout, context: Context) -> Claim | None:
    package = FULL_NAME.fullmatch(layout.folder_name)
    if package is None:
        return None
    aliases = alias_folder(context)
    family = os.path.join(aliases, f"{package['name']}_{package['publisher']}")
    versioned = f"python{package['series']}.exe"
    spellings = [os.path.join(family, name) for name in (*UNVERSIONED, versioned)]
    for alias in (os.path.join(aliases, name) for name in UNVERSIONED):
        if os.path.dirname(behind_alias(alias, context)) == layout.prefix:
            spellings.append(alias)
    present = list(filter(context.disk.is_file, [*spellings, os.path.join(aliases, versioned)]))
    if not present or layout.executable is None:
        return Claim("windows-store")
    return Claim("windows-store", executable=present[0], aliases=(*present[1:], layout.executable))


LOCATOR = Locator(
    manager="windows-store",
    kinds={"windows-store": "WindowsStore"},
    variables=("PYTHON_MANAGER_*",),
    platforms=("win32",),
    discovery=Discovery(find=find, run="never", styles=("base",), claim=claim, shims=shims),
)
