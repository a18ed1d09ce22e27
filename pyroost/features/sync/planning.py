"""The plan behind ``sync``: bring a project's environment up to date, with the project's tool.

The tool's locator says what to run and where that writes. This adds what holds for every tool:
each such path is put back if anything fails, a shared Python is never installed into, nothing is
removed without consent, and at the end ``which`` has to name the environment.

An active environment has no say. It may be another project's, and several tools would use it.
"""

import os
import re

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pyroost.features.remove.planning import Target, plan_removals
from pyroost.features.remove.receipts import make_receipt
from pyroost.features.sync.declared import PYLOCK, Declared, declared_by
from pyroost.features.sync.drift import drift_of
from pyroost.features.sync.installing import Installation
from pyroost.features.sync.wanted import FILE, Choices, remembered, wanted_of
from pyroost.locators.choice import candidates
from pyroost.locators.choice.answer import select, without_active
from pyroost.locators.choice.chooser import Chooser
from pyroost.locators.choice.order import asked_for, by_default, by_version_file
from pyroost.locators.common.project_tools import MISLEADING, no_python
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.layouts.identify import environment_style, identify
from pyroost.locators.layouts.locator import (
    Locator,
    Place,
    Recipe,
    SyncRequest,
    Wanted,
    locators_of,
)
from pyroost.locators.layouts.projects import DOT_VENV, dot_venv_target, project_around, starting_at
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Call, Create, Plan, Remove, Replace, Run, Update, Write
from pyroost.locators.model.record import Environment, is_base, is_within, normalised, runs
from pyroost.locators.model.versions import VersionRequest
from pyroost.locators.tools import venv

_LOCK_FILE = re.compile(
    rf"{PYLOCK.pattern}|(.+\.)?conda-lock\.ya?ml|conda-[\w-]+\.lock"
    r"|(uv|poetry|pdm|Pipfile|pixi|requirements|pyflow|pants|spack)\.lock"
)


class Options(Struct, frozen=True, kw_only=True):
    """What one command line says. Only ``choices`` are remembered."""

    choices: Choices = Choices()
    python: str | None = None
    """A request such as ``3.13``, or an absolute path."""
    locked: bool = False
    arguments: tuple[str, ...] = ()


def plan_sync(context: Context, path: str, options: Options | None = None) -> Plan:
    """An errand. If the environment cannot even be named, the plan's prefix is the project."""
    project = project_at(path, context)
    try:
        return _plan(project, options or Options(), context)
    except BadInput as error:
        return Plan(action="sync", prefix=project).refusing(error.code, str(error))


def project_at(path: str, context: Context) -> str:
    """The project around a path that the user named, or else that folder."""
    kind = context.disk.kind(path)
    if kind in ("missing", "unknown"):
        raise BadInput(f"{path} {'does not exist' if kind == 'missing' else 'did not answer'}")
    start = starting_at(path, context).start
    assert start is not None
    return project_around(start, context) or start


def _plan(project: str, options: Options, context: Context) -> Plan:
    inside = starting_at(project, without_active(context))
    tool, request, recipe = _first_recipe(project, options, inside)
    prefix = context.disk.real(recipe.prefix)
    record = identify(prefix, inside, "known")
    plan = Plan(action="sync", prefix=prefix, environment=record, needs_consent=False)
    plan = _refusing_the_unsafe(plan, project, inside)
    if plan.refusals:
        return plan

    # Only now that the environment is known can what it remembers be read.
    root = project if tool is venv.LOCATOR else candidates.workspace_of(project, inside)
    declared = declared_by(root, tool.manager, inside)
    former = record or request.existing
    earlier = remembered(former.prefix, inside) if former and former.prefix else Choices()
    choices = earlier.then(checked_choices(options.choices, root, tool, declared, inside))
    request = replace(request, wanted=wanted_of(root, tool.manager, declared, choices, inside))
    assert tool.upkeep.sync
    recipe = tool.upkeep.sync(request, inside) or recipe
    unfit = f"--python asks for {options.python}" if request.python else recipe.unfit
    kept = None if unfit else record
    installation = Installation(root, declared, request, recipe, kept, inside)
    if tool is venv.LOCATOR and not installation.commands:
        files = "pyproject.toml, requirements.txt, Pipfile, pixi.toml or environment.yml"
        raise BadInput(f"nothing there says what to install, as a {files} would", "not-a-project")

    is_plain = choices == earlier and not (options.arguments or options.locked or recipe.removes)
    is_idle = kept and is_plain and drift_of(root, tool.manager, kept, inside, Choices()).settled
    if record and not is_idle:
        plan = replace(plan, receipt=make_receipt(record, context))
    if record and unfit:
        plan = _replacing(plan, record, unfit, context)
    elif recipe.removes:
        plan = replace(plan, needs_consent=True).warning(
            f"it uninstalls what the project does not ask for: {', '.join(recipe.removes)}"
        )
    plan = replace(plan, why=_summary(tool, declared, request.wanted))
    plan = _minding_locks(plan, root, tool, request, recipe, inside)
    if (active := _active_elsewhere(prefix, project, context)) is not None:
        plan = plan.warning(f"{active} is active, and comes first until you deactivate it")
    if is_idle:  # with no tool to run, there is nothing to take a snapshot of
        return replace(plan, why=f"it is up to date; {plan.why}")
    plan = _naming_paths(plan, recipe, context, clears=bool(request.python))
    plan = _running(plan, recipe, installation, project, root, context)
    if kept is None and is_within(prefix, root):
        plan = plan.adding(Write(os.path.join(prefix, ".gitignore"), "*\n"))
    if choices != (earlier if kept else Choices()):
        text = msgspec.json.encode(choices).decode() + "\n"
        plan = plan.adding(Write(os.path.join(prefix, FILE), text))
    version = request.python.version if request.python else None
    check = Call.of("check that it works, and is the project's", _check, project, prefix, version)
    return with_fingerprint(plan.adding(check), context)


def _first_recipe(
    project: str, options: Options, context: Context
) -> tuple[Locator, SyncRequest, Recipe]:
    """The project's tool, and how it would sync if nothing optional were wanted."""
    tool, preference = next(candidates.of_tools("project", project, context), (None, None))
    if preference:
        existing = identify(preference.path, context, "known") if preference.path else None
    else:
        existing = own_environment(project, context)
    python = _chosen_python(options.python, context) if options.python else None
    if python and existing and _is_on(existing, python, str(options.python), context):
        python = None
    place = None if tool or existing else _place(project, context)
    if place and place.python and python:
        made_on = identify(place.python, context, "known")
        if made_on and made_on.version != python.version:
            cause = f"the project's settings make {place.prefix} on Python {made_on.version}"
            raise BadInput(f"{cause}: name the other one there", "unsuitable")
    request = SyncRequest(
        project,
        existing,
        lambda version: python or _base(project, version, context),
        python=python,
        place=place.prefix if place else None,
        locked=options.locked,
        arguments=options.arguments,
    )
    declaring = [each for each in locators_of(context) if each.choice.role == "declaration"]
    for each in [tool] if tool else [*declaring, venv.LOCATOR]:
        if each.upkeep.sync and (recipe := each.upkeep.sync(request, context)):
            return each, request, recipe
    assert tool and preference
    raise BadInput(f"only {tool.manager} itself can sync it: {preference.reason}")


def _place(project: str, context: Context) -> Place | None:
    places = (t.upkeep.place(project, context) for t in locators_of(context) if t.upkeep.place)
    return next(filter(None, places), None)


def _base(project: str, version: str | None, context: Context) -> Environment:
    """The Python for a new environment, if the user has chosen none."""
    if version:
        return _installed(version, context)
    place, chooser = _place(project, context), Chooser(context)
    if place and place.python:
        record, reason = identify(place.python, context, "known"), f"{place.python} does not work"
    else:
        selection = (None if place else by_version_file(chooser)) or by_default(chooser)
        record, reason = selection.environment, selection.reason
    if record is None or record.executable is None:
        asked = re.search(r"(?:asks for|requires-python) (.*)", reason)
        raise no_python(
            f"there is no Python to make it from: {reason}", asked and asked[1], context
        )
    return record


def _installed(request: str, context: Context) -> Environment:
    wanted = VersionRequest.parse(request)
    found = wanted.first(
        filter(runs, candidates.installations(context, wanted.series)), context.path
    )
    if found is None:
        raise no_python(f"no Python {request} is installed", request, context)
    return found


def _chosen_python(request: str, context: Context) -> Environment:
    """What ``--python`` means."""
    is_path = os.path.isabs(request)
    record = identify(request, context, "any") if is_path else _installed(request, context)
    if not (record and record.version and runs(record)):
        raise BadInput(f"{request} is no working Python", "no-python")
    if objection := Chooser(context).requirements.unsupported(record):
        raise BadInput(objection, "unsuitable")
    return record


def _is_on(record: Environment, python: Environment, request: str, context: Context) -> bool:
    """Whether an environment already has the Python that ``--python`` asks for."""
    if not os.path.isabs(request):
        return VersionRequest.parse(request).admits(record)
    own, other = (each.base_executable or str(each.executable) for each in (record, python))
    return context.disk.real(own) == context.disk.real(other)


def checked_choices(
    choices: Choices, root: str, tool: Locator, declared: Declared, context: Context
) -> Choices:
    """Refuse what the project does not have, and make files relative to it where they lie in it."""
    if tool.manager == "pixi" and (choices.groups or choices.extras or choices.all):
        advice = "run `pixi install --environment NAME`, or `pixi install --all`"
        raise BadInput(f"pixi keeps those in environments of their own: {advice}", "unsuitable")
    for kind, asked, names in (
        ("group", choices.groups, declared.groups),
        ("extra", choices.extras, declared.extras),
    ):
        for name in asked:
            if normalised(name) not in map(normalised, names):
                has = f"it has {', '.join(names)}" if names else "it has none"
                raise BadInput(f"the project has no {kind} {name!r}: {has}")
    files = []
    for path in choices.files:
        if not context.disk.is_file(path):
            raise BadInput(f"{path} is not a file")
        path = os.path.join(context.disk.real(os.path.dirname(path)), os.path.basename(path))
        files.append(os.path.relpath(path, root) if is_within(path, root) else path)
    return replace(choices, files=tuple(files))


def _summary(tool: Locator, declared: Declared, wanted: Wanted) -> str:
    """The one line that says which tool is used, and what is left out."""
    left = []
    for kind, names in (
        ("group", [each for each in declared.groups if each not in wanted.groups]),
        ("extra", [each for each in declared.extras if each not in wanted.extras]),
        (
            "file",
            [path for path, use in declared.files.items() if use and path not in wanted.files],
        ),
    ):
        left += [f"the {kind}{'s' * (len(names) > 1)} {', '.join(names)}"] if names else []
    used = f"the project uses {'pip' if tool is venv.LOCATOR else tool.manager}"
    return f"{used}; this leaves out {' and '.join(left)}" if left else used


def _minding_locks(
    plan: Plan, root: str, tool: Locator, request: SyncRequest, recipe: Recipe, context: Context
) -> Plan:
    """Refuse to install other versions than a lock file holds."""
    locks = sorted(filter(_LOCK_FILE.fullmatch, context.disk.listing(root)))
    is_named = any(_LOCK_FILE.fullmatch(os.path.basename(each)) for each in request.wanted.files)
    if tool.choice.has_locked(root, context) or (recipe.follows_pylock and locks):
        return plan
    if request.locked and tool.choice.lock_file:
        return plan.refusing(
            "no-lock", f"--locked was given, and there is no {tool.choice.lock_file}"
        )
    if is_named or not locks:
        return plan
    if PYLOCK.fullmatch(locks[0]):
        advice = f"add `-r {locks[0]}`"
    else:
        advice = (
            f"run {'`conda-lock install`' if 'conda' in locks[0] else 'the tool that wrote it'}"
        )
    reason = f"it would install other versions than {locks[0]} holds: {advice}"
    return plan.refusing("lock-not-followed", reason, forceable=True)


def own_environment(project: str, context: Context) -> Environment | None:
    """What ``which`` says, unless the project only borrows that for want of its own."""
    selection = asked_for(Chooser(context))
    record = selection.environment if selection else None
    if record is None or record.prefix is None or is_base(record):
        return None
    is_anothers = os.path.basename(record.prefix) == DOT_VENV
    return None if is_anothers and dot_venv_target(project, context) is None else record


def _refusing_the_unsafe(plan: Plan, project: str, context: Context) -> Plan:
    disk, prefix, record = context.disk, plan.prefix, plan.environment
    dot_venv = os.path.join(project, DOT_VENV)
    if disk.own_kind(dot_venv) in ("file", "link"):
        target = disk.real(dot_venv_target(project, context) or dot_venv)
        undo = "`pyroost use --unset` removes it"
        if not disk.is_folder(target):
            return plan.refusing("redirect", f"{dot_venv} leads to no environment; {undo}")
        if target != prefix and disk.own_kind(dot_venv) == "file":
            reason = f"{dot_venv} selects {target}, which the project's tool would not use"
            return plan.refusing("redirect", f"{reason}; {undo}")
    kind, names = disk.kind(prefix), disk.listing(prefix)
    if kind == "unknown":
        return plan.refusing("unread", f"no answer from {prefix}")
    if record and (is_base(record) or not environment_style(prefix, names, context)):
        reason = "it is a shared Python, which pyroost does not install into"
        return plan.refusing("system", reason)
    if is_within(project, prefix):
        return plan.refusing("project", "the project itself lies in it")
    if record is None and (names or kind not in ("missing", "folder")):
        return plan.refusing("not-an-environment", "something else is there: move it away first")
    if record and fault_of(record):
        return plan.refusing("broken", f"{fault_of(record)}; `pyroost repair` mends that")
    return plan


def fault_of(record: Environment) -> str | None:
    """A conda environment may have no Python, by design."""
    problem = record.problem
    is_by_design = problem and problem.code == "no-python" and not record.base_executable
    return problem.message if problem and not is_by_design else None


def _replacing(plan: Plan, record: Environment, why: str, context: Context) -> Plan:
    """The tool is about to delete it, so it gets a removal's refusals."""
    (removal,) = plan_removals(context, (Target(record),))
    return replace(
        removal.plan,
        action="sync",
        steps=(),
        warnings=(f"it is made anew, as {why}",),
        needs_consent=True,
    )


def _active_elsewhere(prefix: str, project: str, context: Context) -> str | None:
    """The active environment, if ``which`` goes by it and not by the project's own."""
    chosen = select(project, context)[0].environment
    active = {context.disk.real(each.path) for each in candidates.of_shell(context) if each.path}
    return chosen.prefix if chosen and chosen.prefix in active - {prefix} else None


def _naming_paths(plan: Plan, recipe: Recipe, context: Context, *, clears: bool) -> Plan:
    """Add a step for each path that may be written, so that it can be put back."""
    named: list[str] = []
    for path in map(context.disk.real, (*recipe.files, plan.prefix)):
        if not any(is_within(path, each) for each in named):
            named.append(path)
            if context.disk.kind(path) == "missing":
                plan = plan.adding(Create(path))
            else:
                plan = plan.adding(
                    Replace(path) if clears and path == plan.prefix else Update(path)
                )
    return plan


def _running(
    plan: Plan,
    recipe: Recipe,
    installation: Installation,
    project: str,
    root: str,
    context: Context,
) -> Plan:
    active = [name for tool in locators_of(context) for name in tool.choice.active_variables]
    variables: dict[str, str | None] = dict.fromkeys((*MISLEADING, *active))
    return plan.adding(
        *(Run(command, project, variables | recipe.variables) for command in recipe.commands),
        *(Write(path, text) for path, text in installation.inputs.items()),
        *(Run(command, root, variables | {"PIP_USER": "0"}) for command in installation.commands),
        *map(Remove, installation.inputs),
    )


def _check(context: Context, project: str, prefix: str, version: str | None) -> None:
    selection, _ = select(project, context, ignore_active=True)
    record = selection.environment
    if record is None or record.prefix != context.disk.real(prefix) or fault_of(record):
        found = (record.prefix or record.executable) if record else "no environment"
        message = f"the tool succeeded, but the project then had {found}: {selection.reason}"
        raise BadInput(message, "check-failed")
    if version and record.version != version:
        message = f"the tool chose Python {record.version} by its own settings, and not {version}"
        raise BadInput(message, "check-failed")
