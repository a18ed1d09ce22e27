"""The layout of a virtual environment, whichever tool made it."""

import os
import re
from collections.abc import Mapping

from msgspec.structs import replace

from pyroost.locators.disk.calls import PathBlocked
from pyroost.locators.disk.context import Context, Run
from pyroost.locators.disk.reader import decode_text
from pyroost.locators.disk.syscalls import MAX_CONFIG_SIZE, Kind
from pyroost.locators.layouts.executables import unresponsive
from pyroost.locators.layouts.installations import base_python, new_layout, no_python, program_at
from pyroost.locators.layouts.interpreters import (
    finds_stdlib,
    home_problem,
    library_name,
    prefix_of,
    python_names,
)
from pyroost.locators.layouts.launchers import script_problem
from pyroost.locators.layouts.locator import Layout, PythonInfo
from pyroost.locators.layouts.probe import not_run
from pyroost.locators.layouts.pyvenv import CONFIG, moved_problem, parse_config
from pyroost.locators.layouts.store import behind_alias
from pyroost.locators.model.record import Problem, is_within
from pyroost.locators.model.versions import pep440, series

USUAL_NAMES = (".venv", "venv")

_SCRIPTS = (os.sep + "bin", os.sep + "Scripts")
_LIBRARY = re.compile(r"(python|pypy)(\d\.\d+)(t?)", re.ASCII)


def scripts_folder(prefix: str, names: Mapping[str, Kind]) -> str:
    """``bin`` or ``Scripts``, in a prefix with these names."""
    # Some packages add a bin on Windows too, and MSYS2's Python makes only that.
    windows_style = "Scripts" in names and (os.name == "nt" or "bin" not in names)
    return prefix + os.sep + ("Scripts" if windows_style else "bin")


def is_virtual(prefix: str, names: Mapping[str, Kind], context: Context) -> bool:
    """Old virtualenvs have no ``pyvenv.cfg``, and nor do some damaged new ones."""
    if CONFIG in names:  # PEP 405 also lets it lie beside the interpreter, below the prefix
        return not (prefix.endswith(_SCRIPTS) and python_names(names))
    if "bin" not in names and "Scripts" not in names:
        return False
    if "lib" not in names and "Lib" not in names and not prefix.endswith(USUAL_NAMES):
        return False
    scripts = context.disk.listing(scripts_folder(prefix, names))
    looks_made = (
        CONFIG in scripts or "activate" in scripts or os.path.basename(prefix) in USUAL_NAMES
    )
    return looks_made and bool(python_names(scripts))


def virtual_layout(prefix: str, names: Mapping[str, Kind], run: Run, context: Context) -> Layout:
    """Of several problems it has the gravest: what stops Python, then its scripts, then doubt."""
    layout = new_layout("venv", prefix, names)
    scripts = scripts_folder(prefix, names)
    problem = config_problem = None
    try:
        config_problem = _read_config(layout, scripts, context)
    except OSError as error:
        problem = _read_problem(os.path.join(prefix, CONFIG), error)
    try:
        pythons = python_names(context.disk.read_listing(scripts))
    except OSError as error:
        pythons = ()
        if not isinstance(error, FileNotFoundError):
            problem = problem or _read_problem(scripts, error)
    if pythons:
        layout.executable, *aliases = [scripts + os.sep + name for name in pythons]
        layout.aliases = tuple(sorted(aliases))
        base_problem = _describe_base(layout, layout.executable, run, context)
        problem = problem or base_problem
    else:
        layout.python = _recorded_python(layout, context)
        layout.base_executable = _recorded_base(layout.config, context)
        problem = problem or no_python(prefix)
    if problem is None or problem.code == "not-run":
        problem = (
            config_problem
            or moved_problem(prefix, scripts, layout.config, context)
            or script_problem(layout, scripts, context)
            or problem
        )
    layout.problem = problem
    return layout


def _read_config(layout: Layout, scripts: str, context: Context) -> Problem | None:
    """Returns what Python would find wrong with it. Raises ``OSError`` if it cannot be read."""
    if CONFIG not in layout.names and CONFIG not in context.disk.listing(scripts):
        return _without_config(layout, context)
    path = (layout.prefix if CONFIG in layout.names else scripts) + os.sep + CONFIG
    contents = context.disk.read_bytes(path, MAX_CONFIG_SIZE)
    layout.config = parse_config(decode_text(contents))
    try:
        contents.decode()
    except UnicodeDecodeError:
        return Problem("unreadable", f"{path} is not in UTF-8, which stops Python from starting")
    return None


def _without_config(layout: Layout, context: Context) -> Problem | None:
    """virtualenv before 20 wrote none, and linked in parts of the standard library instead."""
    folders = [os.path.join("lib", match[0]) for match in _libraries(layout.prefix, context)]
    for folder in (*folders, "Lib"):
        landmark = os.path.join(layout.prefix, folder, "os.py")
        real, kind = context.disk.resolve(landmark)
        if kind != "missing":
            return None
        if context.disk.own_kind(landmark) == "link":
            return Problem("base-missing", f"its standard library leads to {real}, which is gone")
    message = f"{layout.prefix} has no {CONFIG}, so its Python does not use its packages"
    return Problem("no-config", message)


def _read_problem(path: str, error: OSError) -> Problem:
    if isinstance(error, PathBlocked):
        return unresponsive(error.filename)
    return Problem("unreadable", f"cannot read {path}: {error.strerror}")


def _describe_base(layout: Layout, executable: str, run: Run, context: Context) -> Problem | None:
    """Fill in its Python and its base, and return what is wrong with either."""
    disk = context.disk
    base = disk.real(executable)
    copied = is_within(base, layout.prefix) and disk.is_file(base)
    if copied and (recorded := _recorded_base(layout.config, context)):
        base = disk.real(recorded)
    layout.base_executable = base
    python, problem = context.cached(_base_facts, base, layout.config.get("home", ""), run)
    # A copy stays as it was made, but a link or a launcher follows its base's upgrades.
    if python is None or (copied and not context.windows):
        recorded_python = _recorded_python(layout, context)
        known = python or replace(recorded_python, arch=program_at(executable, context).arch)
        layout.python = replace(known, version=recorded_python.version or known.version)
        return _copy_problem(layout, executable, problem, context) if copied else problem
    layout.python = python
    if problem is None or problem.code == "not-run":
        return _base_changed(layout, context) or problem
    return problem


def _base_facts(
    base: str, home: str, run: Run, context: Context
) -> tuple[PythonInfo | None, Problem | None]:
    real = behind_alias(base, context)  # a Store alias can be neither read nor safely run
    python, problem = base_python(real, run, context)
    if problem and problem.code == "base-missing":
        return None, Problem("base-missing", f"its base interpreter, {base}, is gone")
    if python and not problem:
        return python, home_problem(home, real, program_at(real, context), python, context)
    # Whoever forbids running wants only what files say, and a listing may know more.
    if problem and problem.code == "not-run" and run == "never":
        return None, None
    return python, problem


def _copy_problem(
    layout: Layout, executable: str, of_base: Problem | None, context: Context
) -> Problem | None:
    """A copy of the interpreter needs nothing of its base but a standard library of its series."""
    program, base = program_at(executable, context), layout.base_executable or executable
    if of_base and of_base.code == "unresponsive":
        return of_base
    if context.windows:  # it is a launcher, which starts the base
        return program.problem or of_base
    name = library_name(layout.python)
    has_library = layout.python.version and finds_stdlib(os.path.dirname(base), name, context)
    if of_base and of_base.code in ("base-missing", "library-missing") and not has_library:
        return of_base
    if layout.python.version and not has_library:
        libraries = _libraries(prefix_of(base), context)
        others = [m[2] for m in libraries if finds_stdlib(os.path.dirname(base), m[0], context)]
        if others and series(layout.python.version) not in others:
            then = series(layout.python.version)
            message = f"it holds a copy of Python {then}, but its base is now {others[0]}"
            return Problem("base-changed", message)
    return program.problem or (None if program.native else not_run(executable))


def _base_changed(layout: Layout, context: Context) -> Problem | None:
    now = layout.python.version
    then = layout.config.get("version") or layout.config.get("version_info")
    if not now or not then or then == now or series(then) == series(now):
        return None
    named = os.path.join(os.path.dirname(layout.executable or ""), "python" + series(then))
    if named in layout.aliases and context.disk.real(named) != layout.base_executable:
        layout.aliases = tuple(alias for alias in layout.aliases if alias != named)
        return Problem("base-changed", f"it was made again for {then}, but its python is {now}")
    libraries = {match[2] for match in _libraries(layout.prefix, context)}
    if series(then) not in libraries or series(now) in libraries:
        return None
    message = f"its packages are for Python {series(then)}, but its base is now {now}"
    return Problem("base-changed", message)


def _recorded_base(config: Mapping[str, str], context: Context) -> str | None:
    named = [config.get("executable", ""), config.get("base-executable", "")]
    if os.path.isabs(home := config.get("home", "")):
        if context.windows:  # its launcher goes by home; these may name the venv that made it
            named = [each for each in named if is_within(each, home)]
        version = pep440(config.get("version") or config.get("version_info")) or ""
        usual = ["python.exe"] if context.windows else ["python" + series(version), "python3"]
        names = [*usual, *python_names(context.disk.listing(home))]
        named += [os.path.join(home, name) for name in names]
    candidates = list(filter(os.path.isabs, named))
    return next(filter(context.disk.is_file, candidates), next(iter(candidates), None))


def _recorded_python(layout: Layout, context: Context) -> PythonInfo:
    """What the environment itself recorded, when it was made."""
    config = layout.config
    version = pep440(config.get("version_info")) or pep440(config.get("version"))
    implementation = config.get("implementation", "").lower() or None
    library = next(iter(_libraries(layout.prefix, context)), None)
    if library is None:
        return PythonInfo(version, implementation)
    family = "pypy" if library[1] == "pypy" else "cpython"
    return PythonInfo(version or library[2], implementation or family, bool(library[3]))


def _libraries(prefix: str, context: Context) -> list[re.Match[str]]:
    names = sorted(context.disk.listing(os.path.join(prefix, "lib")), reverse=True)
    return [match for name in names if (match := _LIBRARY.fullmatch(name))]
