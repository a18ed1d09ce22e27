"""What activating an environment means, as data. No file of the environment's is run to tell.

A virtual environment needs its scripts folder on PATH, and ``VIRTUAL_ENV``. conda also sets
the variables in ``etc/conda/env_vars.d/*`` and then those in ``conda-meta/state``, and sources
the packages' scripts in ``etc/conda/activate.d``. pixi does the same, then sources its manifest's
scripts, and then sets its manifest's variables. pyroost adds a folder of launchers for pip, so
that PATH never leads to another Python's.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.reports import DeadlineExceeded, PyroostError
from pyroost.features.naming import find_named
from pyroost.features.requests import Method
from pyroost.features.run.pixi import pixi_additions
from pyroost.features.text import POSIX_SUFFIXES, is_variable_name, posix_expression
from pyroost.features.which import (
    WhichParams,
    chosen_by,
    declares_dependencies,
    project_without_environment,
    which,
)
from pyroost.locators.common.project_tools import as_table
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import read_json
from pyroost.locators.layouts.identify import environment_style
from pyroost.locators.layouts.launchers import wrapper_on_path
from pyroost.locators.layouts.pyvenv import CONFIG, former_prefix, parse_config
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import Environment, is_base, runs, why_broken
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller, OnProgress


PIP_LAUNCHERS = os.path.join(os.path.dirname(__file__), "pip_launchers")

_PYTHON_FOR_PIP = "_PYROOST_PYTHON"
_PIP_GUARD = "PIP_REQUIRE_VIRTUALENV"
_READ_BY_ACTIVATION = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_SHLVL")
_UNSET = "***unset***"  # how conda records `conda env config vars unset`
_MSYS2_VARIANTS = ("ucrt64", "clang64", "mingw64", "clangarm64")

Changes = dict[str, str | None]


class ActivationParams(WhichParams, frozen=True, kw_only=True):
    """A request for what it takes to activate an environment."""

    environment: str | None = None
    """An environment's folder, interpreter, name or id, in place of the one that ``path`` uses."""
    ignore_active: bool = False
    """Choose as if no environment were active, so as to switch from it."""


class LeftBehind(Struct, frozen=True):
    """What conda runs for the environment that it switches from."""

    prefix: str
    leaving_scripts: tuple[str, ...]
    """They come before anything else, while ``CONDA_PREFIX`` is still ``prefix``."""
    returning_scripts: tuple[str, ...]
    """For a shell that goes back to it."""


class Activation(Struct, frozen=True, kw_only=True):
    """How to run programs in an environment."""

    environment: Environment
    command: tuple[str, ...]
    """Starts its Python, through any wrapper on PATH: add the arguments. Empty if it has none."""
    wrapper: tuple[str, ...] = ()
    """Goes before any other command, to apply ``scripts`` and ``assignments``. Usually empty."""
    variables: dict[str, str | None]
    """To lay over the caller's own, PATH included. ``None`` removes one."""
    folders: tuple[str, ...]
    """What goes at the front of PATH."""
    scripts: tuple[str, ...] = ()
    """conda packages' and a pixi manifest's. Each shell sources those with its own suffix."""
    deactivation_scripts: tuple[str, ...] = ()
    left_behind: LeftBehind | None = None
    """The conda environment that is active now, if it has scripts that undo its activation."""
    assignments: dict[str, str] = {}
    """A pixi manifest's variables, to set in order after the scripts. A shell expands any ``$``."""
    warnings: tuple[str, ...] = ()
    """What was left out, and why."""
    copy_of: str | None = None
    """The environment that this one was copied from, on which its own scripts would still act."""


async def activation(
    caller: Caller,
    environment: Environment | str,
    deadline: Deadline,
    variables: Mapping[str, str] | None = None,
) -> Activation:
    """How a caller with these ``variables`` runs in an environment, or in the one at a path."""
    if isinstance(environment, str):
        environment = await caller.resolve(environment, "trusted", deadline)
    if variables is None:
        variables = {**caller.context.variables, "PATH": os.pathsep.join(caller.context.path)}
    current = {name: variables[name] for name in _READ_BY_ACTIVATION if name in variables}
    outcome = await caller.read(read_activation, environment, current, deadline=deadline)
    if outcome.blocked_on:
        raise DeadlineExceeded(f"could not read {environment.prefix}: {outcome.reason}")
    return outcome.value


async def _activation(
    caller: Caller, params: ActivationParams, deadline: Deadline, _: OnProgress
) -> Activation:
    """For a named environment, or for a path's. No project gets a shared Python in silence."""
    if params.environment is not None:
        path = params.absolute(params.environment, caller)
        named = await find_named(caller, params.environment, path, "trusted", deadline)
        return await activation(caller, named, deadline, params.variables)
    path = params.absolute(params.path, caller)
    selection = await which(
        caller, path, deadline, ignore_active=params.ignore_active, variables=params.variables
    )
    record = chosen_by(selection)
    found = await activation(caller, record, deadline, params.variables)
    if not is_base(record):
        return found
    outcome = await caller.read(project_without_environment, path, deadline=deadline)
    if project := outcome.value:
        if (await caller.read(declares_dependencies, project, deadline=deadline)).value:
            raise PyroostError(
                f"{project} declares dependencies and has no environment: run `pyroost sync`, "
                f"or name a shared Python, as in `--env {shlex.quote(record.executable or '')}`"
            )
        guarded = _guarded(found, project, params.variables or {})
        return replace(guarded, warnings=(*guarded.warnings, selection.reason))
    # The project's tool may use a shared Python, and keep the packages somewhere else.
    lacking = [each.message for each in outcome.notices if each.code == "left-to-the-tool"]
    if without_packages := [each for each in lacking if "__pypackages__" in each]:
        raise PyroostError(f"{without_packages[0]}: use that, or `pyroost use` an environment")
    return replace(found, warnings=(*found.warnings, *lacking))


def _guarded(activation: Activation, project: str, variables: Mapping[str, str]) -> Activation:
    """Keep a project's packages out of a shared Python, however deep in a command pip is run."""
    python = activation.environment.executable
    warning = f"{project} has no environment (`pyroost sync` makes one), so this is {python}"
    guard = {}
    if _PIP_GUARD not in variables:
        guard[_PIP_GUARD] = "1"
        warning += ", which is shared: pip will refuse to change it unless --env names it"
    return replace(
        activation,
        variables=activation.variables | guard,
        warnings=(*activation.warnings, warning),
    )


ACTIVATION = Method(
    "activation",
    "The command and variables with which to run in an environment.",
    ActivationParams,
    Activation,
    _activation,
)


# In a worker


def read_activation(context: Context, record: Environment, current: dict[str, str]) -> Activation:
    """The errand: how a caller whose variables are ``current`` runs in this environment."""
    prefix, disk = record.prefix, context.disk
    if record.problem and not runs(record) and record.problem.code != "no-python":
        raise BadInput(why_broken(record))
    if prefix and disk.kind(prefix) == "missing":
        raise BadInput(f"{prefix} does not exist")
    style = environment_style(prefix, disk.listing(prefix), context) if prefix else None
    changes: Changes = {"VIRTUAL_ENV": None, "VIRTUAL_ENV_PROMPT": None, "PYTHONHOME": None}
    left = [current.get("VIRTUAL_ENV")]
    scripts: tuple[str, ...] = ()
    undoing: tuple[str, ...] = ()
    behind = None
    if prefix and style == "conda":
        folders = _conda_folders(prefix, context)
        changes |= _conda_variables(prefix, _prompt_name(record, prefix), current, context)
        left.append(current.get("CONDA_PREFIX"))
        scripts = _files_in(prefix, "activate.d", context)
        undoing = _files_in(prefix, "deactivate.d", context)[::-1]
        behind = _left_behind(current, context) if record.kind != "pixi" else None
    elif record.executable:
        folders = [os.path.dirname(record.executable)]
        if style == "venv":
            label = record.display_name.removesuffix(f" ({record.version})")
            changes |= {"VIRTUAL_ENV": prefix, "VIRTUAL_ENV_PROMPT": label}
    else:
        raise BadInput(f"{prefix} has no Python interpreter")
    python = record.executable
    if style != "venv" and (in_front := wrapper_on_path(record, context)):
        python, folders = in_front, list(dict.fromkeys([os.path.dirname(in_front), *folders]))
    # A shared folder may hold another Python's pip, and a copy's own pip starts the original.
    has_own_pip = style and python == record.executable and not record.problem
    if os.pathsep not in PIP_LAUNCHERS:
        folders.insert(len(folders) if has_own_pip else 0, PIP_LAUNCHERS)
    changes[_PYTHON_FOR_PIP] = python
    changes["PATH"] = _search_path(folders, list(filter(None, left)), current, context)
    pixi = pixi_additions(record, context)
    changes |= _settable(pixi.variables, context)
    scripts += _present(pixi.scripts, context)
    assignments = _settable(pixi.assignments, context)
    needs_shell = scripts or not all(_is_constant(k, v, context) for k, v in assignments.items())
    if context.windows or not needs_shell:
        changes |= _constants(assignments, context)
        assignments = {}
    wrapper = _wrapper(_leaving(behind, changes), scripts, assignments, context)
    return Activation(
        environment=record,
        command=(*wrapper, python) if python else (),
        wrapper=wrapper,
        variables=changes,
        folders=tuple(folders),
        scripts=scripts,
        deactivation_scripts=undoing,
        left_behind=behind,
        assignments=assignments,
        warnings=disk.notes.warnings,
        copy_of=_original(record, context),
    )


def _original(record: Environment, context: Context) -> str | None:
    """The environment that this one is a copy of, if that is still there."""
    if not (record.problem and record.problem.code == "moved"):
        return None
    assert record.prefix and record.executable
    config = parse_config(context.disk.text(os.path.join(record.prefix, CONFIG)) or "")
    former = former_prefix(record.prefix, os.path.dirname(record.executable), config, context)
    return former if former and context.disk.is_folder(former) else None


def _settable(variables: Mapping[str, str], context: Context) -> dict[str, str]:
    kept = {k: v for k, v in variables.items() if is_variable_name(k) and "\0" not in v}
    for name in sorted(variables.keys() - kept.keys()):
        context.disk.notes.notice(
            "setting-not-followed", f"left out the variable {name}, which a shell cannot set"
        )
    return kept


def _present(scripts: tuple[str, ...], context: Context) -> tuple[str, ...]:
    present = tuple(filter(context.disk.is_file, scripts))
    for script in sorted(set(scripts).difference(present)):
        context.disk.notes.notice(
            "missing", f"left out the activation script {script}, which does not exist", script
        )
    return present


def _is_constant(name: str, value: str, context: Context) -> bool:
    """A shell builds on the PATH that it has, so that one is never set from ``variables``."""
    return name != "PATH" and "$" not in value and not (context.windows and "%" in value)


def _constants(assignments: Mapping[str, str], context: Context) -> dict[str, str]:
    constants = {k: v for k, v in assignments.items() if _is_constant(k, v, context)}
    for name in sorted(assignments.keys() - constants.keys()):
        context.disk.notes.notice(
            "setting-not-followed",
            f"left out the variable {name}, which only pixi can expand on Windows",
        )
    return constants


def _search_path(
    folders: list[str], left: list[str], current: Mapping[str, str], context: Context
) -> str:
    """PATH with ``folders`` in front, and without those of the prefixes that are ``left``.

    PATH cannot hold a folder whose name holds its separator: the parts would be others.
    """
    dropped = {*folders, *(each for prefix in left for each in _conda_folders(prefix, context))}
    entries = (current.get("PATH") or os.defpath).split(os.pathsep)
    kept = [entry for entry in entries if entry not in dropped]
    return os.pathsep.join([*(each for each in folders if os.pathsep not in each), *kept])


def _conda_folders(prefix: str, context: Context) -> list[str]:
    """The folders that conda puts on PATH. They include the one of a virtual environment."""
    if not context.windows:
        return [os.path.join(prefix, "bin")]
    library = os.path.join(prefix, "Library")
    variants = [v for v in _MSYS2_VARIANTS if context.disk.is_folder(os.path.join(library, v))]
    toolchains = [
        os.path.join(library, each, "bin") for each in (*variants[:1], "mingw-w64", "usr")
    ]
    own = [os.path.join(library, "bin"), os.path.join(prefix, "Scripts")]
    return [prefix, *toolchains, *own, os.path.join(prefix, "bin")]


def _prompt_name(record: Environment, prefix: str) -> str:
    """Whatever `conda env list` says, activation names it only if it lies in a folder ``envs``."""
    is_named = record.name == "base" or os.path.basename(os.path.dirname(prefix)) == "envs"
    return (record.name or os.path.basename(prefix)) if is_named else prefix


def _left_behind(current: Mapping[str, str], context: Context) -> LeftBehind | None:
    """The scripts of the conda environment that is active now.

    conda runs these even when the environment is the same, and then activates it afresh.
    """
    former = context.expand(current.get("CONDA_PREFIX", ""))
    if former is None or current.get("CONDA_SHLVL") == "0":
        return None
    leaving = _files_in(former, "deactivate.d", context)[::-1]
    returning = _files_in(former, "activate.d", context)
    return LeftBehind(former, leaving, returning) if leaving else None


def _leaving(behind: LeftBehind | None, changes: Changes) -> list[str]:
    """The statements that leave the active conda environment.

    A wrapper starts with the new variables, so it sets them again after these scripts.
    """
    scripts = [f for f in behind.leaving_scripts if f.endswith(POSIX_SUFFIXES)] if behind else []
    if not (behind and scripts):
        return []
    again = {name: value for name, value in changes.items() if value is not None and name != "PATH"}
    return [
        f"export CONDA_PREFIX={shlex.quote(behind.prefix)}",
        *(f". {shlex.quote(each)}" for each in scripts),
        *(f"export {name}={shlex.quote(value)}" for name, value in again.items()),
    ]


def _conda_variables(
    prefix: str, name: str, current: Mapping[str, str], context: Context
) -> Changes:
    declared: dict[str, object] = {}
    for file in _files_in(prefix, "env_vars.d", context):
        declared |= read_json(file, context)
    state = read_json(os.path.join(prefix, "conda-meta", "state"), context)
    declared |= as_table(state.get("env_vars"))
    wanted = {key: str(value) for key, value in declared.items() if value != _UNSET}
    changes: Changes = {**_settable(wanted, context)}
    former, written = current.get("CONDA_PREFIX"), current.get("CONDA_SHLVL", "")
    level = int(written) if re.fullmatch(r"[0-9]{1,4}", written) else int(bool(former))
    if former and former != prefix and level:
        changes[f"CONDA_PREFIX_{level}"] = former
    return changes | {
        "CONDA_PREFIX": prefix,
        "CONDA_SHLVL": str(level if former == prefix and level else level + 1),
        "CONDA_DEFAULT_ENV": name,
        "CONDA_PROMPT_MODIFIER": f"({name}) ",
    }


def _files_in(prefix: str, name: str, context: Context) -> tuple[str, ...]:
    folder = os.path.join(prefix, "etc", "conda", name)
    paths = (os.path.join(folder, each) for each in sorted(context.disk.listing(folder)))
    return tuple(filter(context.disk.is_file, paths))


def _wrapper(
    first: list[str], scripts: tuple[str, ...], assignments: Mapping[str, str], context: Context
) -> tuple[str, ...]:
    """A shell command that sources the scripts, and then executes its arguments.

    Many of these scripts need bash. The command's own input and output are not theirs.
    """
    steps = first + [f". {shlex.quote(each)}" for each in scripts if each.endswith(POSIX_SUFFIXES)]
    for name, value in assignments.items():
        if "$" in value:  # a value that the shell cannot parse must not let the command run
            steps.append(f"eval {shlex.quote(posix_expression(name, value))} || exit")
        else:
            steps.append(f"export {name}={shlex.quote(value)}")
    if not steps or context.windows:
        return ()
    shell = "/bin/bash" if context.disk.is_file("/bin/bash") else "/bin/sh"
    program = f'activate() {{ {"; ".join(steps)}; }}; activate </dev/null >&2; exec "$@"'
    return (shell, "-c", program, "pyroost")
