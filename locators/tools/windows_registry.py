r"""Installations that have registered themselves as PEP 514 describes.

Each has a key ``Software\Python\<Company>\<Tag>\InstallPath``, for the user, for the machine,
or for the machine's 32-bit programs. ``ExecutablePath`` there names the interpreter; without
it, that is ``python.exe`` in the key's default value. The company ``PyLauncher`` is reserved.
A key that outlived its installation is passed over. The version comes from the files, since
a key's ``Version`` may be the distribution's own, or out of date.
"""

import re
from collections.abc import Iterator

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.windows_keys import read_key
from pyroost.locators.layouts.interpreters import prefix_of
from pyroost.locators.layouts.locator import Claim, Discovery, Layout, Locator

_ROOTS = (
    r"HKEY_CURRENT_USER\Software\Python",
    r"HKEY_LOCAL_MACHINE\Software\Python",
    r"HKEY_LOCAL_MACHINE\Software\WOW6432Node\Python",
)
_REFERENCE = re.compile(r"%([^%]+)%")


def find(context: Context) -> Iterator[str]:
    for root in _ROOTS:
        for company in read_key(root, context).subkeys:
            if company.lower() != "pylauncher":
                for tag in read_key(rf"{root}\{company}", context).subkeys:
                    if path := _interpreter(rf"{root}\{company}\{tag}\InstallPath", context):
                        yield path


def _interpreter(key: str, context: Context) -> str | None:
    values = read_key(key, context).values
    folder = context.expand(_expanded(values.get("", ""), context))
    executable = _expanded(values.get("executablepath", ""), context)
    return context.expand(executable or "python.exe", folder)


def _expanded(value: str, context: Context) -> str:
    """With the caller's variables, which the system's own expansion would not use."""
    bare = value.strip().strip('"')
    return _REFERENCE.sub(lambda found: context.variable(found[1].upper()) or found[0], bare)


def _prefixes(context: Context) -> frozenset[str]:
    return frozenset(prefix_of(context.disk.real(path)) for path in find(context))


def claim(layout: Layout, context: Context) -> Claim | None:
    registered = layout.prefix in context.cached(_prefixes)
    return Claim("windows-registry") if registered else None


LOCATOR = Locator(
    manager="windows-registry",
    kinds={"windows-registry": "WindowsRegistry"},
    variables=("USERPROFILE", "SYSTEMDRIVE", "PROGRAMDATA", "PROGRAMFILES*"),
    platforms=("win32",),
    discovery=Discovery(find=find, styles=("base",), claim=claim),
)
