"""Whether a CPython would find its standard library, without which it cannot start.

It looks for ``lib/pythonX.Y/os.py`` beside each folder from its own upwards; in a virtual
environment, from ``home`` upwards. Failing that, it uses the prefix that it was built for.
"""

import os

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import upwards
from pyroost.locators.layouts.binary import Executable
from pyroost.locators.layouts.elf import own_library
from pyroost.locators.layouts.interpreters import prefix_of
from pyroost.locators.layouts.locator import PythonInfo
from pyroost.locators.model.patterns import lazy_pattern
from pyroost.locators.model.record import Problem
from pyroost.locators.model.versions import series

_LIBPYTHON = lazy_pattern(r"libpython(\d\.\d+t?)")


def library_name(python: PythonInfo) -> str:
    """The folder under ``lib``, such as ``python3.13t``."""
    family = "pypy" if python.implementation == "pypy" else "python"
    return family + series(python.version or "") + ("t" if python.free_threaded else "")


def finds_stdlib(folder: str, name: str, context: Context) -> bool:
    """Whether the search from ``folder`` succeeds. A place that does not answer may hold it."""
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
    """No file says what prefix it was built for, so this needs a sign of where that is."""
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
    """A portable build, such as uv's, has no prefix to fall back on if ``home`` misleads it.

    Some recent ones then follow the link to the base, and no file tells which.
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
