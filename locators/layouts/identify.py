"""The one function that makes a record, whichever manager or command came upon the path."""

import os
from collections.abc import Callable, Mapping
from hashlib import blake2b

from msgspec.structs import replace

from pyroost.locators.disk.context import Context, Run
from pyroost.locators.disk.syscalls import Kind
from pyroost.locators.layouts.installations import (
    as_run,
    ask,
    base_layout,
    conda_layout,
    program_at,
    programs_folder,
)
from pyroost.locators.layouts.interpreters import (
    is_python_name,
    prefix_of,
    python_from_files,
    python_names,
)
from pyroost.locators.layouts.launchers import is_shim
from pyroost.locators.layouts.locator import Claim, Layout, Style, locators_of
from pyroost.locators.layouts.probe import ProbeAnswer
from pyroost.locators.layouts.store import behind_alias
from pyroost.locators.layouts.venv import is_virtual, virtual_layout
from pyroost.locators.model.record import Environment, Problem

_NAMED_AFTER_THEIR_FOLDER = frozenset({".venv", "venv", "env", ".env", ".conda"})
TELLING_NAMES = frozenset({"pyvenv.cfg", "conda-meta", "bin", "Scripts"})
"""Every environment's folder holds one of these."""
_Claimant = tuple[str, Callable[[Layout, Context], Claim | None]]


def identify(
    path: str, context: Context, run: Run = "trusted", *, as_alias: bool = True
) -> Environment | None:
    """Describe the interpreter or environment folder at the absolute ``path``.

    ``as_alias`` says that this spelling was found on the disk, rather than typed.
    """
    path = behind_alias(path, context)
    real, kind = context.disk.resolve(path)
    if kind == "folder":
        return _identify_folder(real, run, context)
    if context.disk.own_kind(path) in ("missing", "unknown") or is_shim(path, context):
        return None
    record = _identify_interpreter(path, run, context)
    return _with_alias(record, path) if record and as_alias else record


def environment_id(prefix: str | None, interpreter: str = "") -> str:
    """A record's id. It depends only on the real prefix, and on which of its Pythons it is."""
    return blake2b(os.fsencode(f"{prefix or ''}\0{interpreter}"), digest_size=8).hexdigest()


def display_name(name: str | None, prefix: str, version: str | None) -> str:
    """The label for an editor's list, such as ``app (3.12.1)``."""
    if name is None:
        parent, _, name = prefix.rpartition(os.sep)
        if name in _NAMED_AFTER_THEIR_FOLDER:
            name = parent.rpartition(os.sep)[2] or name
    return f"{name} ({version})" if version and version != name else name


def environment_style(prefix: str, names: Mapping[str, Kind], context: Context) -> Style | None:
    """Whether the folder with this listing is a virtual or a conda environment."""
    if "conda-meta" in names and "pyvenv.cfg" not in names:
        return "conda" if context.disk.is_folder(os.path.join(prefix, "conda-meta")) else None
    return "venv" if is_virtual(prefix, names, context) else None


def environment_at(prefix: str, run: Run, context: Context) -> Environment | None:
    """The virtual or conda environment whose real prefix this is."""
    return context.cached(_environment_at, prefix, run)


def _environment_at(prefix: str, run: Run, context: Context) -> Environment | None:
    disk = context.disk
    names = disk.listing(prefix)
    if not names and disk.is_forbidden(prefix):  # it may still be entered, and so be in use
        kinds = {name: disk.own_kind(os.path.join(prefix, name)) for name in TELLING_NAMES}
        names = {name: kind for name, kind in kinds.items() if kind != "missing"}
    style = environment_style(prefix, names, context)
    if style is None:
        return None
    if style == "venv":
        layout = virtual_layout(prefix, names, run, context)
    else:
        layout = conda_layout(prefix, names, context)
    if disk.was_disturbed(prefix, look=layout.problem is not None):
        disk.notes.leave_undecided(prefix, f"{prefix} changed while it was being read")
        return None
    unverified = layout.problem.code == "not-run" if layout.problem else not layout.python.version
    if run == "any" and layout.executable and unverified:
        answer = ask(layout.executable, run, context)
        if isinstance(answer, Problem):
            layout.problem = answer
        else:
            layout.python, layout.problem = answer.python(layout.python.arch), None
    return _record(layout, context)


def _identify_folder(prefix: str, run: Run, context: Context) -> Environment | None:
    if record := environment_at(prefix, run, context):
        return record
    folder = programs_folder(prefix, context)
    names = python_names(context.disk.listing(folder))
    return _identify_interpreter(os.path.join(folder, names[0]), run, context) if names else None


def _identify_interpreter(path: str, run: Run, context: Context) -> Environment | None:
    disk = context.disk
    if record := _enclosing_environment(path, run, context):
        return record
    prefix = prefix_of(os.path.join(disk.real(os.path.dirname(path)), "python"))
    if prefix in disk.notes.undecided and disk.was_disturbed(prefix):
        return None  # half of an environment must not pass for an installation
    real, kind = disk.resolve(path)
    named_python = is_python_name(os.path.basename(path))
    if kind != "file" and not named_python:
        return None
    program = program_at(path, context)
    if program.problem:
        return _unusable(path, program.problem, context) if named_python else None
    if python := python_from_files(real, program, context):
        return _record(base_layout(real, python, prefix_of(real), context), context)
    answer = ask(path, run, context)
    if isinstance(answer, Problem):
        unresponsive = answer.code == "unresponsive"
        return _unusable(path, answer, context) if named_python or unresponsive else None
    return _record_from_answer(answer, context)


def _enclosing_environment(path: str, run: Run, context: Context) -> Environment | None:
    """The first environment on the way along the links: a venv's Python is not its base."""
    disk = context.disk
    for step in disk.link_chain(path):
        folder, name = os.path.split(step)
        if is_python_name(name):
            prefix = prefix_of(os.path.join(disk.real(folder), name))
            if record := environment_at(prefix, run, context):
                return record
    return None


def _record_from_answer(answer: ProbeAnswer, context: Context) -> Environment | None:
    """What ran in the end may be another interpreter than the one that was started."""
    if record := _enclosing_environment(answer.executable, "known", context):
        return record
    real = context.disk.real(answer.executable)
    python = answer.python(program_at(real, context).arch)
    return _record(base_layout(real, python, context.disk.real(answer.prefix), context), context)


def _unusable(path: str, problem: Problem, context: Context) -> Environment:
    """A program that goes by Python's name, but whose installation could not be learned."""
    executable = as_run(path, context)
    prefix = prefix_of(executable)
    layout = Layout(
        style="base",
        prefix=prefix,
        parent=os.path.dirname(prefix),
        folder_name=os.path.basename(prefix),
        names=context.disk.listing(prefix),
        executable=executable,
        problem=problem,
    )
    record = _record(layout, context)
    label = record.name or os.path.basename(executable)
    return replace(record, id=environment_id(None, executable), prefix=None, display_name=label)


def _record(layout: Layout, context: Context) -> Environment:
    manager, claim = _first_claim(layout, context)
    python = layout.python
    version = python.version or claim.version
    if layout.style == "base" and claim.name is None:
        family = "PyPy" if python.implementation == "pypy" else "Python"
        label = f"{family} {version or ''}{'t' if python.free_threaded else ''}".strip()
    else:
        label = display_name(claim.name, layout.prefix, version)
    return Environment(
        id=environment_id(layout.prefix, layout.interpreter),
        manager=manager,
        kind=claim.kind,
        name=claim.name,
        display_name=label,
        prefix=layout.prefix,
        executable=claim.executable or layout.executable,
        aliases=tuple(sorted({*layout.aliases, *claim.aliases}))
        if claim.aliases
        else layout.aliases,
        version=version,
        implementation=python.implementation,
        free_threaded=python.free_threaded,
        arch=python.arch,
        base_executable=layout.base_executable,
        project=claim.project,
        tool=claim.tool,
        problem=layout.problem,
    )


def _first_claim(layout: Layout, context: Context) -> tuple[str, Claim]:
    for manager, claim in context.cached(_claimants, layout.style):
        if found := claim(layout, context):
            return manager, found
    return "system", Claim("system")


def _claimants(style: Style, context: Context) -> list[_Claimant]:
    locators = locators_of(context)
    return [
        (each.manager, each.discovery.claim)
        for each in locators
        if each.discovery.claim and style in each.discovery.styles
    ]


def _with_alias(record: Environment, spelling: str) -> Environment:
    if spelling == record.executable or spelling in record.aliases:
        return record
    return replace(record, aliases=tuple(sorted((*record.aliases, spelling))))
