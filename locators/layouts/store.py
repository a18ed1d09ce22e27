r"""Pythons from the Microsoft Store, and the aliases through which they are started.

A package's files are in its *root*, ``WindowsApps\<name>_<version>_<arch>__<publisher>``
under Program Files. That is ``sys.prefix``; it can be read, but its programs are meant to
be started through aliases in ``%LOCALAPPDATA%\Microsoft\WindowsApps``. There, a folder named
for the package's *family*, ``<name>_<publisher>``, holds its ``sys.executable``.
"""

import os
import re

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text, read_json
from pyroost.locators.disk.places import local_app_data, roaming_app_data
from pyroost.locators.disk.windows_keys import read_key
from pyroost.locators.model.versions import version_key

_APP_MODEL = (
    r"HKEY_CURRENT_USER\Software\Classes\Local Settings"
    r"\Software\Microsoft\Windows\CurrentVersion\AppModel"
)
_APP_PATHS = r"HKEY_CURRENT_USER\Software\Microsoft\Windows\CurrentVersion\App Paths"
UNVERSIONED = ("python.exe", "python3.exe")
_INSTALL_MANAGER = "pythonsoftwarefoundation.pythonmanager_"
_PACKAGE = r"(?P<name>PythonSoftwareFoundation\.Python\.(?P<series>\d+\.\d+))"
_FAMILY = re.compile(_PACKAGE + r"_(?P<publisher>[a-z0-9]+)", re.I)
FULL_NAME = re.compile(_PACKAGE + r"_[\d.]+_[a-z0-9]+_[^_]*_(?P<publisher>[a-z0-9]+)", re.I)


def alias_folder(context: Context) -> str:
    """The real folder of the user's aliases."""
    return context.disk.real(os.path.join(local_app_data(context), "Microsoft", "WindowsApps"))


def families(context: Context) -> list[re.Match[str]]:
    """The families of Python packages that the user has installed, by their folders' names."""
    names = sorted(context.disk.listing(alias_folder(context)))
    return [family for name in names if (family := _FAMILY.fullmatch(name))]


def package_interpreter(family: str, context: Context) -> str | None:
    """``python.exe`` in the root of the family's present version."""
    schemas = read_key(rf"{_APP_MODEL}\SystemAppData\{family}\Schemas", context)
    if full_name := schemas.values.get("packagefullname"):
        package = read_key(rf"{_APP_MODEL}\Repository\Packages\{full_name}", context)
        if os.path.isabs(root := package.values.get("packagerootfolder", "")):
            return context.disk.real(os.path.join(root, "python.exe"))
    return None


def behind_alias(path: str, context: Context) -> str:
    """The interpreter that a Store alias starts, or else ``path`` itself.

    Outside a family's folder, ``python3.N.exe`` says whose it is. ``python.exe`` may be any
    package's, or the stub that opens the Store, which has no key among the registry's App Paths.
    """
    if not context.windows or "windowsapps" not in path.lower():
        return path
    folder, name = os.path.split(context.disk.real(path).lower())
    aliases = alias_folder(context).lower()
    for family in families(context):
        own = folder == os.path.join(aliases, family[0].lower()) and name.startswith("python")
        versioned = folder == aliases and name == f"python{family['series']}.exe"
        registered = folder == aliases and _family_behind(name, context) == family[0].lower()
        if (own or versioned or registered) and context.disk.is_file(path):
            return package_interpreter(family[0], context) or path
    if folder == aliases and name in UNVERSIONED and context.disk.is_file(path):
        target = read_key(rf"{_APP_PATHS}\{name}", context).values.get("", "")
        if os.path.basename(os.path.dirname(target)).lower().startswith(_INSTALL_MANAGER):
            return _install_managers_default(context) or path
    return path


def _install_managers_default(context: Context) -> str | None:
    """What the Python install manager's ``python`` starts: its best match for ``default_tag``.

    ``None`` for a tag that is a range or names a company, and while it would follow a venv.
    """
    files = [
        context.variable_path("PYTHON_MANAGER_CONFIG"),
        os.path.join(roaming_app_data(context), "Python", "PyManager.json"),
    ]

    def setting(key: str) -> str | None:
        values = (lookup_text(read_json(file, context), key) for file in files if file)
        return next(filter(None, values), None)

    if context.variable("VIRTUAL_ENV"):
        return None
    tag = setting("default_tag") or context.variable("PYTHON_MANAGER_DEFAULT") or "3"
    platform = setting("default_platform") or context.variable("PYTHON_MANAGER_DEFAULT_PLATFORM")
    home = setting("install_dir") or os.path.join(local_app_data(context), "Python")
    ranked = []
    for folder in context.disk.children(home):
        install = read_json(os.path.join(folder, "__install__.json"), context)
        version = lookup_text(install, "sort-version") or ""
        entries = install.get("run-for") if install.get("company") == "PythonCore" else None
        for entry in entries if isinstance(entries, list) else ():
            offered, target = lookup_text(entry, "tag") or "", lookup_text(entry, "target")
            if target and re.fullmatch(re.escape(tag) + r"(\.\d+)*(-\w+)?", offered):
                is_final = version.replace(".", "").isdecimal()
                rank = is_final, offered.endswith(platform or "-64"), version_key(version)
                if not lookup(entry, "windowed"):
                    ranked.append((rank, os.path.join(folder, target)))
    return context.disk.real(max(ranked)[1]) if ranked else None


def _family_behind(name: str, context: Context) -> str | None:
    if name not in UNVERSIONED:
        return None
    target = read_key(rf"{_APP_PATHS}\{name}", context).values.get("", "")
    package = FULL_NAME.fullmatch(os.path.basename(os.path.dirname(target)))
    return f"{package['name']}_{package['publisher']}".lower() if package else None
