"""The way from a locator to the Windows registry.

A key is read as a file is: the call notices cancellation, and one that stalls (a hive may
be on a roaming profile's server) is left behind and named. A key has no status to compare
later, so a scan that has read one is never answered from its fingerprint.
"""

import sys
from collections.abc import Mapping
from typing import NamedTuple

from pyroost.locators.disk.calls import PathBlocked
from pyroost.locators.disk.context import Context


class RegistryKey(NamedTuple):
    """What one key holds."""

    values: Mapping[str, str] = {}
    """Its text values, by name in lower case. The default value's name is empty."""
    subkeys: tuple[str, ...] = ()


def read_key(path: str, context: Context) -> RegistryKey:
    r"""A key such as ``HKEY_CURRENT_USER\Software``. It is empty if it cannot be read."""
    return context.cached(_read_once, path)


def _read_once(path: str, context: Context) -> RegistryKey:
    disk = context.disk
    disk.never_reuse()
    try:
        return disk.call(query_key, path)
    except (FileNotFoundError, PermissionError, PathBlocked):
        return RegistryKey()
    except OSError as error:
        disk.notes.leave_undecided(path, f"could not read {path}: {error.strerror}")
        return RegistryKey()


if sys.platform == "win32":
    import winreg

    def query_key(path: str) -> RegistryKey:
        hive, _, rest = path.partition("\\")
        # The 64-bit view, whatever we were built for. The other is under WOW6432Node in it.
        access = winreg.KEY_READ | winreg.KEY_WOW64_64KEY
        with winreg.OpenKey(getattr(winreg, hive), rest, access=access) as key:
            subkey_count, value_count, _ = winreg.QueryInfoKey(key)
            subkeys = (winreg.EnumKey(key, index) for index in range(subkey_count))
            values = (winreg.EnumValue(key, index) for index in range(value_count))
            return RegistryKey(
                {name.lower(): value for name, value, _ in values if isinstance(value, str)},
                tuple(sorted(subkeys)),
            )

else:

    def query_key(path: str) -> RegistryKey:
        return RegistryKey()
