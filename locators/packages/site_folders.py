"""The folders in which an interpreter looks for packages, in the order that ``site`` gives.

``PYTHONPATH`` is left out: it belongs to a shell, and not to an environment.
"""

import os
import re

from msgspec import Struct
from msgspec.structs import replace

from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.interpreters import prefix_of
from pyroost.locators.layouts.pyvenv import CONFIG, parse_config
from pyroost.locators.model.record import Environment, Tool
from pyroost.locators.model.versions import series, version_key

VARIABLES = ("PYTHONUSERBASE", "PYTHONNOUSERSITE", "APPDATA")

_LIBRARY = re.compile(r"(?:python|pypy)(\d\.\d+)t?", re.ASCII)


class SiteFolder(Struct, frozen=True):
    """A folder of packages. An ``inherited`` one is the base's or the user's."""

    path: str
    """It need not exist."""
    inherited: bool = False


def for_packages(context: Context) -> Context:
    """Only what decides an environment's packages, so that an answer serves every shell."""
    variables = {name: value for name, value in context.variables.items() if name in VARIABLES}
    return replace(context, variables=variables, path=(), workspaces=())


def site_folders(record: Environment, context: Context) -> list[SiteFolder]:
    """Every folder whose packages the environment sees. An earlier one hides a later."""
    if record.prefix is None:
        return []
    own = [SiteFolder(path) for path in own_folders(record, context)]
    library = _library_name(record)
    if library is None:
        return own
    user = [SiteFolder(path, True) for path in _user_folders(record, library, context)]
    if record.base_executable is None:
        bundled = [SiteFolder(path) for path in _bundled(record.prefix, library)]
        return [*bundled, *user, *own]
    base = prefix_of(record.base_executable)
    folders = [*(SiteFolder(path, True) for path in _bundled(base, library)), *own]
    if _sees_its_base(record.prefix, library, context):
        folders += user
        folders += [SiteFolder(path, True) for path in _of_installation(base, library, context)]
    return folders


def own_folders(record: Environment, context: Context) -> list[str]:
    """The folders into which the environment's own packages are installed."""
    if record.prefix is None:
        return []
    library = _library_name(record)
    if record.base_executable is None and library:
        return _of_installation(record.prefix, library, context)
    # After its base has changed, its packages are still where the earlier Python put them.
    changed = record.problem is not None and record.problem.code == "base-changed"
    return folders_in(record.prefix, context, None if changed else library)


def library_folder(record: Environment) -> str | None:
    """The standard library of its Python, which comes before every site folder."""
    library, base = _library_name(record), record.base_executable
    prefix = prefix_of(base) if base else record.prefix
    if not (prefix and library):
        return None
    return os.path.join(prefix, "Lib") if os.name == "nt" else os.path.join(prefix, "lib", library)


def folders_in(prefix: str, context: Context, library: str | None = None) -> list[str]:
    """A prefix's ``site-packages``: those of ``library``, or without it, of every Python."""
    disk = context.disk
    folders = []
    for parent in (os.path.join(prefix, "lib64"), os.path.join(prefix, "lib")):
        if disk.own_kind(parent) == "link" and parent.endswith("64"):
            continue  # venv makes it as another name for lib
        if library and disk.is_folder(os.path.join(parent, library)):
            names = [library]
        else:
            names = _libraries_in(parent, context)
        folders += [os.path.join(parent, name, "site-packages") for name in names]
    if not folders:  # as on Windows, and in PyPy before 3.8
        folders = [os.path.join(prefix, *parts, "site-packages") for parts in (["Lib"], [])]
    return folders


def release_of(tool: Tool, context: Context) -> tuple[int, int] | None:
    """The first two numbers of a Python program's version. A shim or a wrapper does not tell."""
    if tool.executable:
        prefix = os.path.dirname(os.path.dirname(context.disk.real(tool.executable)))
        for folder in folders_in(prefix, context):
            for name in context.disk.listing(folder):
                if release := re.fullmatch(rf"{tool.name}-(\d+)\.(\d+)\..*dist-info", name):
                    return int(release[1]), int(release[2])
    return None


def _libraries_in(parent: str, context: Context) -> list[str]:
    versions = {}
    for name, kind in context.disk.listing(parent).items():
        if kind == "folder" and (match := _LIBRARY.fullmatch(name)):
            versions[name] = version_key(match[1])
    return sorted(versions, key=lambda name: (versions[name], name), reverse=True)


def _library_name(record: Environment) -> str | None:
    """Such as ``python3.13t``: the folder under ``lib``."""
    if record.version is None:
        return None
    family = "pypy" if record.implementation == "pypy" else "python"
    return family + series(record.version) + ("t" if record.free_threaded else "")


def _of_installation(prefix: str, library: str, context: Context) -> list[str]:
    disk = context.disk
    debian = os.path.join(prefix, "lib", "python3", "dist-packages")
    if disk.is_folder(debian) and not library.startswith("python2"):
        local = os.path.join(prefix, "local", "lib", library, "dist-packages")
        return [local, debian, os.path.join(prefix, "lib", library, "dist-packages")]
    prefixes = [prefix]
    if prefix == context.root + "/usr":
        if disk.is_folder(os.path.join(prefix, "lib", library, "dist-packages")):  # Debian's 2.7
            return [f"{top}/lib/{library}/dist-packages" for top in (prefix + "/local", prefix)]
        # Fedora patches site.py to look in /usr/local, unless it is building a package.
        if "RPM_BUILD_ROOT" in (disk.text(f"{prefix}/lib64/{library}/site.py") or ""):
            prefixes.insert(0, prefix + "/local")
    folders = [
        os.path.join(top, lib, library, "site-packages")
        for top in prefixes
        for lib in ("lib64", "lib")
    ]
    return [*folders, *(os.path.join(prefix, *parts, "site-packages") for parts in (["Lib"], []))]


def _bundled(prefix: str, library: str) -> list[str]:
    """PyPy has cffi, greenlet and others in its standard library, with their metadata."""
    if not library.startswith("pypy"):
        return []
    return [os.path.join(prefix, *parts) for parts in (["lib", library], ["lib_pypy"], ["Lib"])]


def _sees_its_base(prefix: str, library: str, context: Context) -> bool:
    disk = context.disk
    text = disk.text(os.path.join(prefix, CONFIG))
    if text is not None:
        return parse_config(text).get("include-system-site-packages", "true").lower() == "true"
    # Before version 20, virtualenv wrote a site.py of its own, and this file to restrain it.
    folder = os.path.join(prefix, "lib", library)
    restrained = disk.is_file(os.path.join(folder, "no-global-site-packages.txt"))
    return disk.is_file(os.path.join(folder, "orig-prefix.txt")) and not restrained


def _user_folders(record: Environment, library: str, context: Context) -> list[str]:
    if context.variable("PYTHONNOUSERSITE") not in (None, "0"):
        return []
    chosen = context.variable_path("PYTHONUSERBASE")
    if context.windows:
        top = chosen or os.path.join(context.variable_path("APPDATA") or context.home, "Python")
        name = library.replace("python", "Python").replace("pypy", "PyPy").replace(".", "")
        suffix = {"x86": "-32", "aarch64": "-arm64"}.get(record.arch or "", "")
        return [os.path.join(top, name + suffix, "site-packages")]
    if context.macos and ".framework/" in (record.base_executable or record.prefix or ""):
        top = chosen or context.in_home("Library", "Python", series(record.version or ""))
        return [os.path.join(top, "lib", "python", "site-packages")]
    return [os.path.join(chosen or context.in_home(".local"), "lib", library, "site-packages")]
