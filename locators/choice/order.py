"""The order in which ``which`` decides. ``docs/reference/choosing.md`` says it in words.

A step returns the answer, or ``None`` to let the next one try.

Two rules hold throughout. A choice that leads to something broken is the answer, and is not
passed over in silence. And nothing is read before it can matter, so that a place which does not
answer delays only the answers that depend on it.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from pyroost.locators.choice import candidates
from pyroost.locators.choice.chooser import Chooser, label
from pyroost.locators.common.project_tools import Undecided, may_have_missed
from pyroost.locators.disk.places import upwards
from pyroost.locators.layouts.identify import environment_style
from pyroost.locators.layouts.locator import Preference, Role, locator_of
from pyroost.locators.layouts.projects import folders_above, is_marked, is_root
from pyroost.locators.model.record import (
    Considered,
    Environment,
    Selection,
    Source,
    is_base,
    remedy_for,
    runs,
)
from pyroost.locators.model.versions import VersionRequest, names_on
from pyroost.locators.packages.installed import editable_projects


def choose(chooser: Chooser, file: str | None) -> Selection:
    """The answer for ``file``, or for the folder itself."""
    of_script = _for_script(chooser, file) if file else None
    selection = of_script or asked_for(chooser) or by_default(chooser)
    record, wanted = selection.environment, chooser.requirements
    if record and record.problem:
        chooser.notes.append(f"{record.problem.code}: {record.problem.message}")
    if record and not of_script:  # a script states its own needs
        if record.version and (objection := wanted.unrequested(record)):
            chooser.notes.append(f"it has Python {record.version}, but {objection}")
        if objection := wanted.unsupported(record):
            chooser.notes.append(objection)
    remedy = remedy_for(record) if record and record.problem else selection.remedy
    return replace(selection, remedy=chooser.script_remedy or remedy)


def _from(source: Source, selection: Selection) -> Selection:
    """Say what chose it, if anything was chosen."""
    return replace(selection, source=source) if selection.environment else selection


def asked_for(chooser: Chooser) -> Selection | None:
    """What the project or the shell asks for, or ``None`` if the machine's default will do."""
    for folder in chooser.folders:
        for step in _IN_EACH_FOLDER:
            if step.yields_to_active and not chooser.tool_has_none and chooser.active:
                continue
            if selection := step.decide(chooser, folder):
                return selection
    for decide in _AFTERWARDS:
        if selection := decide(chooser):
            return selection
    return None


def _for_script(chooser: Chooser, file: str) -> Selection | None:
    unmade = []
    for preference in candidates.of_script(file, chooser.context):
        if preference.path or isinstance(preference, Undecided):
            chooser.script_remedy = None
            return _from("script", chooser.follow(preference))
        unmade.append(preference.reason)
        chooser.script_remedy = chooser.script_remedy or preference.remedy
    chooser.notes += unmade
    return None


# The steps for each folder, from the nearest up.


def _enclosing_environment(chooser: Chooser, folder: str) -> Selection | None:
    """A file in ``site-packages`` uses the environment that it is installed in."""
    if not environment_style(folder, chooser.context.disk.listing(folder), chooser.context):
        return None
    preference = Preference("the path lies in this environment", folder)
    record = chooser.record(preference)
    if record and _has_no_python(record) and folder != chooser.start:
        chooser.passed_over.append(Considered(record, f"{preference.reason}, but it has no Python"))
        return None
    return chooser.follow(preference)


def _redirect(chooser: Chooser, folder: str) -> Selection | None:
    """A ``.venv`` file binds. But tox and virtualenv write one unasked, hence the exceptions.

    One at a workspace's root holds for every member that has none of its own.
    """
    context, holder = chooser.context, folder
    redirect = candidates.of_redirect(folder, context)
    if redirect is None and "pyproject.toml" in context.disk.listing(folder):
        holder = candidates.workspace_of(folder, context)
        redirect = candidates.of_redirect(holder, context)
    if redirect is None:
        return None
    target, disk = redirect.path, context.disk
    may_be_there = target and (disk.kind(target) == "unknown" or disk.is_forbidden(target))
    if not (chooser.record(redirect) or may_be_there):
        return _past_redirect(chooser, chooser.follow(redirect, holder), folder)
    if outranking := candidates.above_redirect(folder, context):
        tool, preference = outranking
        chooser.notes.append(f"{tool.manager} ranks that above the .venv file")
        return chooser.follow(preference, folder, tool)
    chooser.redirected = folder
    return chooser.follow(redirect, holder)


def _past_redirect(chooser: Chooser, failure: Selection, folder: str) -> Selection:
    """One that leads nowhere gives way to a healthy environment of the project's tool."""
    for tool, preference in candidates.of_projects_tools(folder, chooser.context):
        record = chooser.record(preference, tool)
        if record and tool.choice.own_names_in_redirects:
            return chooser.follow(preference, folder, tool)
        if record and runs(record):
            chooser.notes.append("the .venv file was passed over, as it leads to no environment")
            return chooser.follow(preference, folder, tool)
        if preference.path is None:
            chooser.notes.append(chooser.spell(preference, folder))
        break
    return failure


def _project_tool(chooser: Chooser, folder: str) -> Selection | None:
    return _first_made(chooser, "project", folder)


def _active_beside_dot_venv(chooser: Chooser, folder: str) -> Selection | None:
    """The active environment outranks a ``.venv``, beyond which no folder has a say."""
    if not chooser.tool_has_none and candidates.of_dot_venv(folder, chooser.context):
        return _active_environment(chooser)
    return None


def _dot_venv(chooser: Chooser, folder: str) -> Selection | None:
    preference = candidates.of_dot_venv(folder, chooser.context)
    chooser.overrules_shims = preference is not None
    return chooser.follow(preference, folder) if preference else None


def _declared(chooser: Chooser, folder: str) -> Selection | None:
    return _first_made(chooser, "declaration", folder)


def _named_by_version_manager(chooser: Chooser, folder: str) -> Selection | None:
    """One can name an environment as well as a version, as pyenv-virtualenv and mise do."""
    if chooser.tool_has_none:
        return None
    if found := candidates.of_version_manager(folder, chooser.context):
        tool, preference = found
        record = chooser.record(preference, tool, "never")
        if isinstance(preference, Undecided) or (record and record.base_executable):
            return chooser.follow(preference, folder, tool)
    return None


def _preferred_by_plugin(chooser: Chooser, folder: str) -> Selection | None:
    preference = chooser.of_plugins.get(folder)
    if preference is None:
        return None
    if preference.path is None:
        chooser.note_unmade(preference, folder)
        return None
    real = chooser.context.disk.real(preference.path)
    for record in chooser.others:  # it may have claimed it, or know a layout that we do not
        if real == record.prefix or preference.path == record.executable:
            return Selection(record, chooser.spell(preference, folder), source="project")
    return chooser.follow(preference, folder)


def _only_one_of_project(chooser: Chooser, folder: str) -> Selection | None:
    is_project = folder != chooser.home and is_marked(folder, chooser.context)
    return _only_one(chooser, folder) if is_project else None


def _none_for_project_tool(chooser: Chooser, folder: str) -> Selection | None:
    """The folder's tool would take no other folder's environment."""
    return _none_made(chooser) if chooser.tool_has_none else None


# The steps for when no folder has decided.


def _active_environment(chooser: Chooser) -> Selection | None:
    chooser.follows_shell = chooser.active is not None
    return _from("active", chooser.follow(chooser.active)) if chooser.active else None


def _nearby(chooser: Chooser) -> Selection | None:
    """An environment in a folder that shows no sign of being a project, or ``~/.venv``."""
    context = chooser.context
    for folder in chooser.folders:
        if not is_marked(folder, context) and (selection := _only_one(chooser, folder)):
            return selection
        # A folder with a choice of its own does not borrow whatever lies above it.
        has_version = candidates.of_version_manager(folder, context)
        if folder in chooser.unmade or has_version:
            return None
        if not all(map(_has_no_python, candidates.owned_by(folder, chooser.others, context))):
            return None
    if chooser.ancestors[-1] != chooser.home or chooser.unmade or chooser.requirements.requests:
        return None
    preference = candidates.of_any_dot_venv(chooser.home, context)
    chooser.overrules_shims = preference is not None
    return _from("default", chooser.follow(preference, chooser.home)) if preference else None


def _none_made(chooser: Chooser) -> Selection | None:
    """The project has said what it wants, and no global Python is that."""
    if not chooser.unmade:
        return None
    if chooser.active:
        reason = f"{chooser.active.reason}, but the project's tool does not use it"
        chooser.passed_over.append(Considered(chooser.record(chooser.active), reason))
    return next(iter(chooser.unmade.values()))


def _of_outer_project(chooser: Chooser) -> Selection | None:
    """A nested project uses the outer ``.venv`` only if it is installed there."""
    context, root = chooser.context, chooser.ancestors[-1]
    for folder in folders_above(root, context) if is_root(root, context) else ():
        preference = candidates.of_any_dot_venv(folder, context)
        record = chooser.record(preference) if preference else None
        if record and record.prefix:
            if root in (each for _, each in editable_projects(record.prefix, context)):
                reason = f"the project is installed in the .venv of {folder}"
                return Selection(record, reason, source="project")
            reason = f"it is the .venv of {folder}, and {root} is a project of its own"
            chooser.passed_over.append(Considered(record, reason))
            chooser.notes.append(f"the .venv of {folder} is another project's")
            break
    return None


# The last two steps: a shared Python, for a path that has no environment.


def by_version_file(chooser: Chooser) -> Selection | None:
    """The Python that a version file asks for.

    A version manager looks in every folder above; a bare request ends with the project.
    """
    context, wanted = chooser.context, chooser.requirements
    for folder in upwards(chooser.start):
        tool, preference = candidates.of_version_manager(folder, context) or (None, None)
        is_here = folder == os.path.dirname(wanted.version_file)
        if tool and preference:
            # One without shims speaks only when the user has put it in charge.
            has_say = (
                preference.path
                or not tool.discovery.shims
                or candidates.is_in_charge(tool, context)
            )
            if has_say or not (is_here and (wanted.requests or wanted.names)):
                return chooser.follow(preference, folder, tool, stated=False)
        if is_here:
            for name in wanted.names:
                chooser.notes.append(f"ignored {name} in {wanted.version_file}: it is no version")
            if wanted.requests:
                chooser.overrules_shims = True
                return _requested(chooser)
    return None


def by_default(chooser: Chooser) -> Selection:
    """The machine's Python: a version manager's default, or else the first that suits."""
    wanted = chooser.requirements
    if found := candidates.of_machine(chooser.context):
        tool, preference = found
        default = chooser.follow(preference, None, tool, stated=False)
        record = default.environment
        if record is None or not (objection := wanted.unsupported(record)):
            return _from("default", default)
        chooser.passed_over.append(Considered(record, f"{default.reason}, but {objection}"))
        chooser.notes.append(f"{tool.manager} itself would start {label(record)}, but {objection}")
    required = wanted.requires_python
    suiting = f" that suits requires-python {required}" if required else ""
    path = chooser.context.path
    record = next(_installations(chooser, wanted.unsupported), None)
    # What the user has put first on PATH will do, whatever its build, if nothing is required.
    if record and (required or not names_on(path, record)):
        suitable = _installations(chooser, wanted.unsupported)
        record = VersionRequest.parse("default").first(suitable, path) or record
    if record:
        reason = f"nothing selects one, so it is the first Python{suiting}"
        return Selection(record, reason, source="default")
    return Selection(None, f"{'found' if _is_unsure(chooser) else 'there is'} no Python{suiting}")


def _requested(chooser: Chooser) -> Selection:
    wanted = chooser.requirements
    asks = f"{wanted.version_file} asks for {wanted.requested}"
    for request in wanted.requests:
        if request.path:
            return _from(
                "version-file", chooser.follow(Preference(asks, request.path), stated=False)
            )
        installations = _installations(
            chooser, partial(_why_not_requested, request, chooser), request.series
        )
        if record := request.first(installations, chooser.context.path):
            return Selection(record, asks, source="version-file")
    for other in chooser.passed_over:
        record = other.environment
        if record and is_base(record) and any(each.describes(record) for each in wanted.requests):
            return Selection(None, f"{asks}, and {label(record)} will not do: {other.reason}")
    fault = "was not found" if _is_unsure(chooser) else "is not installed"
    return Selection(None, f"{asks}, which {fault}")


def _why_not_requested(
    request: VersionRequest, chooser: Chooser, record: Environment
) -> str | None:
    if not request.describes(record):
        return f"it is not {request.text}"
    if request.first([record], chooser.context.path) is None:
        build = "a free-threaded build" if record.free_threaded else record.implementation
        return f"{build} has to be asked for"
    return None


def _installations(
    chooser: Chooser, objection_to: Callable[[Environment], str | None], series: str | None = None
) -> Iterator[Environment]:
    """Those that work and meet with no objection, each looked at only when it is needed."""
    ours = candidates.installations(chooser.context, series)
    for record in chain(ours, candidates.newest_first(chooser.others)):
        if runs(record):
            objection = objection_to(record)
        else:
            objection = record.problem.message if record.problem else "it has no interpreter"
        if objection is None:
            yield record
        else:
            chooser.passed_over.append(Considered(record, objection))


def _is_unsure(chooser: Chooser) -> bool:
    """Whether what was not found may yet be there."""
    unknown = (each.environment for each in chooser.passed_over)
    return may_have_missed(chooser.context) or any(r and r.version is None for r in unknown)


# What the steps share.


def _first_made(chooser: Chooser, role: Role, folder: str) -> Selection | None:
    for tool, preference in candidates.of_tools(role, folder, chooser.context):
        if preference.path is not None or isinstance(preference, Undecided):
            return chooser.follow(preference, folder, tool)
        chooser.note_unmade(preference, folder)
        chooser.tool_has_none |= role == "project"
    return None


def _only_one(chooser: Chooser, folder: str) -> Selection | None:
    """Of several that would do, none is guessed at."""
    owned, fit = candidates.owned_by(folder, chooser.others, chooser.context), []
    for record in owned:
        if objection := _why_unsuitable(chooser, record, folder):
            reason = f"it belongs to {folder}, but {objection}"
            chooser.passed_over.append(Considered(record, reason))
        else:
            fit.append(record)
    general = [r for r in fit if not locator_of(r.kind, chooser.context).choice.one_per_task]
    best = [record for record in general if runs(record)] or general or fit
    for record in fit:
        if best != [record]:
            chooser.passed_over.append(Considered(record, f"it is one of several in {folder}"))
    if len(best) == 1:
        chooser.overrules_shims = True
        which = "only" if len(owned) == 1 else "only suitable"
        return Selection(best[0], f"it is the {which} environment of {folder}", source="project")
    several = f"{folder} has {len(best)} environments: choose one with `pyroost use`"
    if general:
        return Selection(None, several)
    chooser.notes += [several] if best else []
    return None


def _why_unsuitable(chooser: Chooser, record: Environment, folder: str) -> str | None:
    wanted = chooser.requirements
    is_for_task = locator_of(record.kind, chooser.context).choice.one_per_task
    if is_for_task and (chooser.unmade or wanted.requests):
        return f"{record.kind} keeps it for one task"
    if _has_no_python(record) and not is_marked(folder, chooser.context):
        return "it has no Python"
    if not runs(record):
        return None
    return wanted.unrequested(record) or wanted.unsupported(record)


def _has_no_python(record: Environment) -> bool:
    """A conda environment may be for other programs. That is not broken, and no loose file's."""
    return record.problem is not None and record.problem.code == "no-python"


class _Step(NamedTuple):
    """One way in which a folder may decide."""

    decide: Callable[[Chooser, str], Selection | None]
    yields_to_active: bool = False
    """It is skipped while an environment is active, unless the project's tool has ignored that."""


_IN_EACH_FOLDER = (
    _Step(_enclosing_environment),
    _Step(_redirect),
    _Step(_project_tool),
    _Step(_active_beside_dot_venv),
    _Step(_dot_venv, yields_to_active=True),
    _Step(_declared, yields_to_active=True),
    _Step(_named_by_version_manager, yields_to_active=True),
    _Step(_preferred_by_plugin, yields_to_active=True),
    _Step(_only_one_of_project, yields_to_active=True),
    _Step(_none_for_project_tool),
)
_AFTERWARDS = (
    _active_environment,
    _nearby,
    _none_made,
    _of_outer_project,
    by_version_file,
)
