"""Describe one interpreter or environment, as a listing with the same context would."""

from collections.abc import Iterator

from msgspec.structs import replace

from pyroost.locators.disk.context import Context, Run
from pyroost.locators.layouts.executables import mentions
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.installations import ask, program_at
from pyroost.locators.layouts.launchers import is_shim
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import Environment, Problem, is_base, merge
from pyroost.locators.search.walk import walk
from pyroost.locators.tools import system


def resolve(path: str, run: Run, context: Context) -> Environment:
    """The record for ``path``, with its aliases and project. Raises ``BadInput`` if it has none."""
    if run == "never":  # nor for the sake of an alias or a project
        context.disk.programs.forbid()
    record = identify(path, context, run, as_alias=False)
    if record is None:
        raise BadInput(_why_not(path, run, context), "not-an-environment")
    decided = not (context.disk.blocked_paths or context.disk.notes.undecided)
    on_path = list(_on_path(record, path, run, context))
    project = _project_of(record, context)
    # A dead entry on PATH could only add an alias, which is not worth the whole deadline.
    if decided:
        context.disk.wait_no_longer()
    merged = merge([record, *(each for each in on_path if each.id == record.id)])
    return replace(merged, project=project or merged.project)


def _on_path(record: Environment, named: str, run: Run, context: Context) -> Iterator[Environment]:
    """What may be further aliases. A wrapper is not run unless it names this interpreter."""
    if record.executable is None:
        return
    spellings = (record.executable, *record.aliases)
    targets = {context.disk.real(record.executable), context.disk.real(named)}
    for path in system.find(context):
        related = context.disk.real(path) in targets or (
            not program_at(path, context).native and mentions(path, spellings, context)
        )
        if related and (found := identify(path, context, "never" if run == "never" else "known")):
            yield found


def _project_of(record: Environment, context: Context) -> str | None:
    """A workspace may reveal it, or where it has moved. The roots are large, so they come last."""
    if record.prefix is None or (record.project and context.disk.kind(record.project) != "missing"):
        return record.project
    for folders in (context.workspaces, () if is_base(record) else context.roots):
        found = [r for _, r in walk(folders, context, only=record.prefix) if r.id == record.id]
        if projects := {each.project for each in found if each.project} - {record.project}:
            return min(projects)
    return record.project


def _why_not(path: str, run: Run, context: Context) -> str:
    real, kind = context.disk.resolve(path)
    if kind == "unknown":
        return f"no answer from {min(context.disk.blocked_paths, default=real)}"
    if context.disk.is_forbidden(path):
        return f"cannot read {path}: permission denied"
    if kind == "missing":
        return f"{path} does not exist"
    if kind == "folder":
        return f"{path} holds no Python environment"
    if is_shim(path, context):
        return f"{path} is a shim, whose Python depends on the folder; try `pyroost which`"
    if run == "never":
        return f"{path} is not a Python interpreter, as far as its files tell"
    outcome = None if program_at(path, context).problem else ask(path, run, context)
    if isinstance(outcome, Problem) and outcome.code == "not-run":
        return f"{outcome.message}, since a workspace may have supplied it"
    return f"{path} is not a Python interpreter"
