"""direnv: ``layout python`` and ``layout pyenv`` make ``.direnv/python-<version>``.

Old releases made ``.direnv/virtualenv``. A ``VIRTUAL_ENV`` set before the layout replaces
that folder. ``.envrc`` is a shell script, so it and what it sources are only searched for
those plain lines, and for an environment's ``activate``.
"""

import os
import re
from typing import NamedTuple

from pyroost.locators.common.project_tools import Undecided, no_python, undecided
from pyroost.locators.common.shell_scripts import (
    COMMAND_START,
    Activated,
    Line,
    Step,
    Unfollowed,
    steps_of,
)
from pyroost.locators.common.version_managers import started_by
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import find_tool, xdg_config
from pyroost.locators.layouts.locator import (
    ChoiceRules,
    Claim,
    Discovery,
    Layout,
    Locator,
    Place,
    Preference,
    ProjectRules,
    Upkeep,
)
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.versions import series, version_key

_FOLDER = os.sep + ".direnv"
_ACTIVATES = ".envrc activates it"
_MAX_SIZE = 64 << 20
_LAYOUT = re.compile(r"layout[ _\t]+(python[23]?|pyenv)(?:\s+([^\s#-]\S*))?(?:\s.*)?")
_ANY_LAYOUT = re.compile(COMMAND_START + r"layout[ _\t]+(?:python[23]?|pyenv)(?![\w-]|\s*\()")
_LAYOUT_DIR = re.compile(r"\bdirenv_layout_dir(?:=|\s*\(\))|\bfunction\s+direnv_layout_dir\b")
_ANY_ASSIGNMENT = re.compile(r"\bVIRTUAL_ENV=|\bunset\s.*\bVIRTUAL_ENV\b")
_UNDOES = re.compile(rf"{_ANY_ASSIGNMENT.pattern}|{COMMAND_START}deactivate(?![^\s;])")
_ASSIGNMENT = re.compile(
    r"""(?:export\s+)?VIRTUAL_ENV=(["']?)(?:\$PWD/)?([^$`"']+?)\1(?:\s+#.*)?"""
)


def claim(layout: Layout, context: Context) -> Claim | None:
    if not layout.parent.endswith(_FOLDER):
        return None
    return Claim("direnv", find_tool("direnv", context), project=os.path.dirname(layout.parent))


def owned(project: str, context: Context) -> list[str]:
    folders = context.disk.children(project + _FOLDER)
    return [
        each for each in folders if os.path.basename(each).startswith(("python-", "virtualenv"))
    ]


class PythonLayout(NamedTuple):
    """A ``layout`` line, with the ``VIRTUAL_ENV`` that was set before it."""

    name: str
    argument: str
    moved: str | None
    folder: str
    """Where it runs, which is another project if the line is in that one's ``.envrc``."""


def prefer(project: str, context: Context) -> Preference | None:
    layout = _read_layout(project, context)
    if not isinstance(layout, PythonLayout):
        return layout
    path = layout.moved or _made_by(layout.name, layout.argument, layout.folder, context)
    if path and (context.disk.is_folder(path) or context.disk.is_forbidden(path)):
        return Preference(f".envrc has `layout {layout.name}`", path)
    return Preference(f"direnv has not yet made .envrc's `layout {layout.name}`", None)


def place(project: str, context: Context) -> Place | None:
    """The folder that the layout would make, and then finds made."""
    direnv = find_tool("direnv", context).executable
    if direnv is None or not _has_layout(project, context):
        return None
    layout = _read_layout(project, context)
    if isinstance(layout, Undecided):
        raise BadInput(layout.reason, "unsuitable")
    if not isinstance(layout, PythonLayout):
        return None
    if layout.name == "pyenv":
        root = context.variable_path("PYENV_ROOT") or context.in_home(".pyenv")
        command = os.path.join(root, "versions", layout.argument, "bin", "python")
    else:
        command = layout.argument if layout.name == "python" and layout.argument else layout.name
    program = context.expand(command) or find_tool(command, context).executable
    python = started_by(program, project, context) if program else None
    if not (python and python.version):
        reason = f".envrc's layout needs {command}, which was not found"
        raise no_python(reason, layout.argument, context)
    # Later releases name it by the series alone. The program holds the text of its layouts.
    is_by_series = b"python_version_tuple" in context.disk.read_bytes(direnv, _MAX_SIZE, keep=False)
    name = f"python-{series(python.version) if is_by_series else python.version}"
    return Place(layout.moved or os.path.join(layout.folder + _FOLDER, name), python.executable)


def _read_layout(project: str, context: Context) -> PythonLayout | Preference | None:
    """What ``.envrc`` leaves active. A ``Preference`` is an activation, or what cannot be told."""
    steps = steps_of(os.path.join(project, ".envrc"), project, context)
    chosen: PythonLayout | Preference | None = None
    moved, unknown, is_reassigned = None, None, False
    for number, step in enumerate(steps):
        if isinstance(step, Unfollowed):
            unknown = f"what {step.file.removeprefix(project + os.sep)} sources"
            chosen = _left_to_direnv(unknown)
        elif isinstance(step, Activated):
            if step.is_certain:
                chosen = Preference(_ACTIVATES, step.prefix)
                moved, unknown = step.prefix, None
            elif step.prefix != moved:
                unknown = "the condition on .envrc's activation"
                chosen = _left_to_direnv(unknown)
        elif chosen == Preference(_ACTIVATES, moved) and _UNDOES.search(step.bare):
            unknown = ".envrc's VIRTUAL_ENV"
            chosen = _left_to_direnv(unknown)
        elif step.is_certain and step.folder and (assignment := _ASSIGNMENT.fullmatch(step.text)):
            moved, unknown, is_reassigned = context.expand(assignment[2], step.folder), None, True
        elif _ANY_ASSIGNMENT.search(step.bare):
            unknown, is_reassigned = ".envrc's VIRTUAL_ENV", True
        elif _ANY_LAYOUT.search(step.bare):
            if isinstance(chosen, PythonLayout) and not is_reassigned:
                continue  # it finds VIRTUAL_ENV set, and keeps that
            layout = _LAYOUT.fullmatch(step.text) if step.is_certain else None
            if layout is None or step.folder is None or unknown:
                unknown = unknown or "the condition on .envrc's layout"
                chosen = _left_to_direnv(unknown)
            elif not moved and _moves_layouts(steps[:number], context):
                chosen = _left_to_direnv("direnv_layout_dir")
            else:
                argument, is_reassigned = (layout[2] or "").strip("\"'"), False
                chosen = PythonLayout(layout[1], argument, moved, step.folder)
    return chosen


def _has_layout(project: str, context: Context) -> bool:
    steps = steps_of(os.path.join(project, ".envrc"), project, context)
    return any(isinstance(step, Line) and _ANY_LAYOUT.search(step.bare) for step in steps)


def _left_to_direnv(what: str) -> Preference:
    return undecided(what, "only a shell can", "direnv exec . COMMAND")


def _moves_layouts(steps: list[Step], context: Context) -> bool:
    """Whether these steps, or the user's own additions to direnv, replace ``.direnv``."""
    folder = context.variable_path("DIRENV_CONFIG") or os.path.join(xdg_config(context), "direnv")
    files = [
        each for each in context.disk.children(os.path.join(folder, "lib")) if each.endswith(".sh")
    ]
    files += [os.path.join(folder, "direnvrc"), context.in_home(".direnvrc")]
    own = [step for file in files for step in steps_of(file, folder, context)]
    return any(isinstance(each, Line) and _LAYOUT_DIR.search(each.text) for each in own + steps)


def _made_by(layout: str, argument: str, project: str, context: Context) -> str | None:
    """The folder for the layout's Python, or the newest if files cannot tell its version."""
    made = {os.path.basename(f).removeprefix("python-"): f for f in owned(project, context)}
    if layout == "pyenv":
        version = argument
    else:
        version = _version_of(argument if layout == "python" and argument else layout, context)
    if version_key(version):
        exact = made.get(version) or made.get(series(version))
        if exact or version != series(version):
            return exact or made.get("virtualenv")
        made = {name: path for name, path in made.items() if series(name) == version}
    return made[max(made, key=version_key)] if made else None


def _version_of(command: str, context: Context) -> str:
    program = context.expand(command) or find_tool(command, context).executable
    record = context.identify(program) if program else None
    return (record and record.version) or os.path.basename(command).removeprefix("python")


LOCATOR = Locator(
    manager="direnv",
    kinds={"direnv": "Venv"},
    variables=("DIRENV_CONFIG",),
    discovery=Discovery(styles=("venv",), claim=claim),
    projects=ProjectRules(markers=(".direnv",), owned=owned),
    choice=ChoiceRules(prefer=prefer, role="declaration"),
    upkeep=Upkeep(create="direnv reload", place=place),
)
