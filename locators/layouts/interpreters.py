"""Which names are Pythons, and what an installation's files say of its build and its health."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text, read_json
from pyroost.locators.disk.places import upwards
from pyroost.locators.layouts.executables import Executable, own_library
from pyroost.locators.layouts.locator import PythonInfo
from pyroost.locators.model.record import Problem
from pyroost.locators.model.versions import pep440, series

_NAME = re.compile(
    r"(?P<family>python|pypy|graalpy)(?:(?P<series>\d\.\d+)|\d)?(?P<abi>t?d?m?u?)(?:\.exe)?",
    re.ASCII | (re.IGNORECASE if os.name == "nt" else 0),
)
_WINDOWS_DLL = re.compile(r"python3\d+(?P<abi>t?)\.dll")
_INCLUDE = re.compile(r"(?P<family>python|pypy)(?P<series>\d\.\d+)(?P<abi>t?d?m?u?)", re.ASCII)
_PY_VERSION = re.compile(r'#\s*define\s+PY_VERSION\s+"([^"]+)"')
_VERSION_PARTS = ("major", "minor", "micro", "releaselevel", "serial")
# python-build-… and python-freethreading-… are other packages, with versions of their own.
_CONDA_PYTHON = re.compile(r"python-(\d[^-]*)-(.+)\.json")
_CONDA_PYPY = re.compile(r"pypy(\d\.\d+)-.+\.json")

_LIBPYTHON = re.compile(r"libpython(\d\.\d+t?)")


def is_python_name(name: str) -> bool:
    """True for ``python3.13t`` and ``pypy3``; false for ``python3.10-config``."""
    return _NAME.fullmatch(name) is not None and (os.name != "nt" or name.lower().endswith(".exe"))


def python_names(names: Iterable[str]) -> tuple[str, ...]:
    """The Pythons among ``names``, with the usual name for the interpreter first."""
    return _python_names(tuple(names))


@lru_cache(maxsize=64)  # most venvs have the very same names
def _python_names(names: tuple[str, ...]) -> tuple[str, ...]:
    likely = filter(_NAME.fullmatch, names)  # /usr/bin has thousands, and this is the quick test
    return tuple(sorted(filter(is_python_name, likely), key=_unusualness))


def _unusualness(name: str) -> tuple[bool, int, str]:
    return (not name.startswith("python"), len(name), name)


def interpreter_tag(python: PythonInfo, name: str) -> str:
    """What tells this Python from others in its prefix, however it was learned."""
    match = _NAME.fullmatch(name)
    flags = ("t" if python.free_threaded else "") + ("d" if match and "d" in match["abi"] else "")
    return f"{python.implementation}{series(python.version or '')}{flags}"


def prefix_of(executable: str) -> str:
    """The prefix of an installation that keeps its interpreter at this real path."""
    folder = os.path.dirname(executable)
    parent, name = os.path.split(folder)
    return parent if name.lower() in ("bin", "scripts") else folder


def conda_python(prefix: str, arch: str | None, context: Context) -> PythonInfo | None:
    """The Python of a conda environment, from the names of its packages' records."""
    listing = context.disk.listing(os.path.join(prefix, "conda-meta"))
    names = sorted([name for name in listing if name.startswith(("python-", "pypy"))])
    for name in names:
        if match := _CONDA_PYTHON.fullmatch(name):
            label = match[2]
            implementation = next((i for i in ("pypy", "graalpy") if i in label), "cpython")
            free_threaded = re.search(r"cp\d+t", label) is not None
            return PythonInfo(pep440(match[1]), implementation, free_threaded, arch)
    for name in names:  # PyPy needs no "python" package, and its own version is not Python's
        if match := _CONDA_PYPY.fullmatch(name):
            version = _header_version(os.path.join(prefix, "include", "pypy" + match[1]), context)
            return PythonInfo(version or match[1], "pypy", False, arch)
    return None


def python_from_files(real: str, program: Executable, context: Context) -> PythonInfo | None:
    """What the interpreter at ``real`` is, or ``None`` if only running it would tell."""
    name = _NAME.fullmatch(os.path.basename(real))
    prefix = prefix_of(real)
    if name is None:
        return None
    if python := conda_python(prefix, program.arch, context):
        return python
    if not program.native and not name["series"]:
        return None  # a wrapper, which may have nothing to do with the files around it
    headers = _header_folders(os.path.join(prefix, "include"), name, context)
    if len(headers) == 1:
        folder, family, abi = headers[0]
        if version := _header_version(folder, context):
            implementation = "pypy" if family == "pypy" else "cpython"
            return PythonInfo(version, implementation, "t" in abi, program.arch)
    return _from_build_details(prefix, name, program.arch, context)


def _header_version(folder: str, context: Context) -> str | None:
    found = _PY_VERSION.search(context.disk.text(os.path.join(folder, "patchlevel.h")) or "")
    return pep440(found[1]) if found else None


def _from_build_details(
    prefix: str, name: re.Match[str], arch: str | None, context: Context
) -> PythonInfo | None:
    """From 3.14 on, the standard library's folder describes the build (PEP 739)."""
    if context.windows:
        folders = [os.path.join(prefix, "Lib")]
    elif name["series"]:
        own = name["family"] + name["series"] + ("t" if "t" in name["abi"] else "")
        folders = [os.path.join(prefix, lib, own) for lib in ("lib", "lib64")]
    else:
        folders = [each for each, _, _ in _named_for(os.path.join(prefix, "lib"), name, context)]
        folders = folders if len(folders) == 1 else []
    for folder in folders:
        details = read_json(os.path.join(folder, "build-details.json"), context)
        parts = [lookup(details, "language", "version_info", key) for key in _VERSION_PARTS]
        version = pep440(".".join(map(str, parts)))
        if version and (lookup_text(details, "schema_version") or "").startswith("1."):
            flags = lookup(details, "abi", "flags")
            free_threaded = "t" in (flags if isinstance(flags, list) else name["abi"])
            implementation = lookup_text(details, "implementation", "name")
            return PythonInfo(version, implementation, free_threaded, arch)
    return None


def _header_folders(
    include: str, name: re.Match[str], context: Context
) -> list[tuple[str, str, str]]:
    """The folders of C headers that could be this interpreter's, with family and ABI flags."""
    listing = context.disk.listing(include)
    if "patchlevel.h" in listing:  # as on Windows, where PyPy has a python.exe too
        beside = context.disk.listing(os.path.dirname(include))
        pypy = any(each.startswith("libpypy") for each in beside)
        # uv's and NuGet's free-threaded builds are python.exe too. python.org's has both DLLs.
        flags = {dll["abi"] for each in beside if (dll := _WINDOWS_DLL.fullmatch(each.lower()))}
        abi = "t" if flags == {"t"} else name["abi"].lower()
        return [(include, "pypy" if pypy else name["family"].lower(), abi)]
    return _named_for(include, name, context)


def _named_for(parent: str, name: re.Match[str], context: Context) -> list[tuple[str, str, str]]:
    """The folders such as ``python3.13t`` in ``parent`` that could be this interpreter's."""
    folders: dict[tuple[str, bool], tuple[str, str, str]] = {}
    for header in filter(None, map(_INCLUDE.fullmatch, context.disk.listing(parent))):
        if header["family"] != name["family"]:
            continue
        same_threading = ("t" in name["abi"]) == ("t" in header["abi"])
        if not name["series"] or (name["series"] == header["series"] and same_threading):
            key = (header["series"], "t" in header["abi"])  # 3.6 and 3.6m are one build
            found = (os.path.join(parent, header[0]), header["family"], header["abi"])
            folders[key] = max(found, folders.get(key, found))
    return list(folders.values())


def library_name(python: PythonInfo) -> str:
    """The folder under ``lib``, such as ``python3.13t``."""
    family = "pypy" if python.implementation == "pypy" else "python"
    return family + series(python.version or "") + ("t" if python.free_threaded else "")


def finds_stdlib(folder: str, name: str, context: Context) -> bool:
    """Whether a CPython in ``folder`` finds its standard library. A blocked path may hold it.

    It looks for ``lib/pythonX.Y/os.py`` beside each folder from its own upwards; in a virtual
    environment, from ``home`` upwards. Failing that, it uses the prefix that it was built for.
    """
    landmarks = (f"{name}/os.py", f"{name}/os.pyc", name.replace(".", "") + ".zip")
    for prefix in upwards(os.path.dirname(folder)):
        if prefix != os.sep or folder == "/bin":
            for path in (
                f"{prefix}/{lib}/{each}" for each in landmarks for lib in ("lib", "lib64")
            ):
                if context.disk.kind(path) != "missing" or context.disk.is_forbidden(path):
                    return True
    return False


def stdlib_problem(
    real: str, program: Executable, python: PythonInfo, context: Context
) -> Problem | None:
    """Say so if an installation has lost its standard library.

    No file says what prefix it was built for, so this needs a sign of where that is.
    """
    linkage = program.linkage
    if linkage is None or python.implementation != "cpython" or not python.version:
        return None
    name, prefix = library_name(python), prefix_of(real)
    if finds_stdlib(os.path.dirname(real), name, context):
        return None
    if library := own_library(real, linkage, context):
        named = _LIBPYTHON.match(os.path.basename(library))
        if finds_stdlib(os.path.dirname(library), "python" + named[1] if named else name, context):
            return None
    elif not (linkage.search_path or context.disk.is_folder(f"{prefix}/include/{name}")):
        return None
    return Problem("library-missing", f"the standard library of {real}, in lib/{name}, is gone")


def home_problem(
    home: str, real: str, program: Executable, python: PythonInfo, context: Context
) -> Problem | None:
    """Say so if ``home`` in ``pyvenv.cfg`` may lead a Python away from its standard library.

    A portable build, such as uv's, has no prefix to fall back on. Some recent ones then follow the
    link to the base, and no file tells which.
    """
    if program.linkage is None or python.implementation != "cpython" or not os.path.isabs(home):
        return None
    portable = any("ORIGIN" in folder for folder in program.linkage.search_path)
    if not portable or finds_stdlib(home, library_name(python), context):
        return None
    if context.disk.is_folder(os.path.join(prefix_of(real), "conda-meta")):
        return None  # conda writes the true prefix into the program
    message = f"its pyvenv.cfg gives {home} as home, so it may not find its standard library"
    return Problem("not-run", message)
