"""The layout of a base installation or a conda environment, and the build of an interpreter."""

import os
from collections.abc import Mapping

from pyroost.locators.disk.context import Context, Run
from pyroost.locators.disk.syscalls import Kind
from pyroost.locators.layouts.executables import Executable, inspect_program, unresponsive
from pyroost.locators.layouts.interpreters import (
    conda_python,
    interpreter_tag,
    is_python_name,
    prefix_of,
    python_from_files,
    python_names,
    stdlib_problem,
)
from pyroost.locators.layouts.launchers import is_shim, script_problem
from pyroost.locators.layouts.locator import Layout, PythonInfo, Style
from pyroost.locators.layouts.probe import ProbeAnswer, may_run, not_run, probe
from pyroost.locators.layouts.pyvenv import moved_problem
from pyroost.locators.model.record import Problem, is_within


def new_layout(style: Style, prefix: str, names: Mapping[str, Kind]) -> Layout:
    """A layout that knows only where it is."""
    parent, _, folder_name = prefix.rpartition(os.sep)
    if not parent or parent[-1] == ":":
        parent += os.sep
    return Layout(style=style, prefix=prefix, parent=parent, folder_name=folder_name, names=names)


def programs_folder(prefix: str, context: Context) -> str:
    """Where an installation, as opposed to a virtual environment, keeps its interpreter."""
    if context.windows and python_names(context.disk.listing(prefix)):
        return prefix
    return os.path.join(prefix, "bin")


def conda_layout(prefix: str, names: Mapping[str, Kind], context: Context) -> Layout:
    """What a conda environment's own files say."""
    layout = new_layout("conda", prefix, names)
    folder = programs_folder(prefix, context)
    pythons = [os.path.join(folder, name) for name in python_names(context.disk.listing(folder))]
    if not pythons:
        is_blocked = context.disk.kind(folder) == "unknown"
        layout.problem = unresponsive(folder) if is_blocked else no_python(prefix)
        if context.disk.is_forbidden(folder):
            layout.problem = _forbidden(folder)
        return layout
    layout.executable, layout.aliases = pythons[0], tuple(sorted(pythons[1:]))
    program = program_at(layout.executable, context)
    real = context.disk.real(layout.executable)
    python = conda_python(prefix, program.arch, context)
    python = python or python_from_files(real, program, context)
    layout.python = python or PythonInfo(arch=program.arch)
    is_plain = program.native and is_python_name(os.path.basename(real))
    layout.problem = (
        program.problem
        or stdlib_problem(real, program, layout.python, context)
        or moved_problem(prefix, folder, {}, context)
        or script_problem(layout, folder, context)
        or (None if python and is_plain else not_run(layout.executable))
    )
    return layout


def base_layout(real: str, python: PythonInfo, prefix: str, context: Context) -> Layout:
    """The interpreter at ``real``, under its usual name among its links and copies."""
    disk = context.disk
    layout = new_layout("base", prefix, disk.listing(prefix))
    layout.python = python
    layout.problem = stdlib_problem(real, program_at(real, context), python, context)
    folder, own_name = os.path.split(real)
    tag = interpreter_tag(python, own_name)
    # A copy of the binary, away from its installation, is a program of its own.
    layout.interpreter = tag if is_within(real, prefix) else real
    spellings = [
        path
        for name in python_names(disk.listing(folder))
        if _is_same_python(path := os.path.join(folder, name), real, tag, context)
    ] or [real]
    layout.executable, layout.aliases = spellings[0], tuple(sorted(spellings[1:]))
    return layout


def _is_same_python(path: str, real: str, tag: str, context: Context) -> bool:
    other = context.disk.real(path)
    if other == real:
        return True
    if os.path.dirname(other) != os.path.dirname(real):
        return False
    program = program_at(other, context)
    python = python_from_files(other, program, context) if program.native else None
    return python is not None and interpreter_tag(python, os.path.basename(other)) == tag


def no_python(prefix: str) -> Problem:
    return Problem("no-python", f"{prefix} has no Python interpreter")


def _forbidden(path: str) -> Problem:
    return Problem("unreadable", f"cannot read {path}: permission denied")


def program_at(path: str, context: Context) -> Executable:
    """What the program that ``path`` leads to is, or why there is none."""
    real, kind = context.disk.resolve(path)
    if kind == "file":
        return context.cached(inspect_program, real)
    if kind == "unknown":
        return Executable(problem=unresponsive(real))
    if kind == "missing" and context.disk.is_forbidden(real):
        return Executable(problem=_forbidden(real))
    if kind == "missing":
        return Executable(problem=Problem("base-missing", f"{path} leads to {real}, which is gone"))
    return Executable(
        problem=Problem("unreadable", f"{path} is a link loop, or not a regular file")
    )


def as_run(path: str, context: Context) -> str:
    """The path to run. A wrapper may act on the name it was called by, so it keeps that."""
    real = context.disk.real(path)
    if program_at(real, context).native and is_python_name(os.path.basename(real)):
        return real
    folder, name = os.path.split(path)
    return os.path.join(context.disk.real(folder), name)


def ask(path: str, run: Run, context: Context) -> ProbeAnswer | Problem:
    """Run the interpreter at ``path``, if that is allowed."""
    command = as_run(path, context)
    if is_shim(path, context):
        return not_run(path)
    # Trust goes by every link on the way there; being known, by where the program is.
    on_the_way = "trusted" if run == "known" else run
    if not (may_run(path, on_the_way, context) and may_run(command, run, context)):
        return not_run(path)
    return context.cached(_probe, command)


def _probe(command: str, context: Context) -> ProbeAnswer | Problem:
    return probe(command, program_at(command, context), context)


def base_python(real: str, run: Run, context: Context) -> tuple[PythonInfo | None, Problem | None]:
    """What the interpreter behind a virtual environment is, and why it may not start.

    The environment may be a stranger's and may point anywhere, so its base is run only
    if it is a Python that the system manager would run in any case.
    """
    program = program_at(real, context)
    if program.problem:
        return None, program.problem
    if python := python_from_files(real, program, context):
        return python, stdlib_problem(real, program, python, context)
    in_a_venv = context.disk.is_file(os.path.join(prefix_of(real), "pyvenv.cfg"))
    if in_a_venv or not is_python_name(os.path.basename(real)):
        return None, not_run(real)
    answer = ask(real, "never" if run == "never" else "known", context)
    return (None, answer) if isinstance(answer, Problem) else (answer.python(program.arch), None)
