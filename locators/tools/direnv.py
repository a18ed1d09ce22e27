"""direnv: ``layout python`` and ``layout pyenv`` make ``.direnv/python-<version>``.

Old releases made ``.direnv/virtualenv``. A ``VIRTUAL_ENV`` set before the layout replaces
that folder. ``.envrc`` is a shell script, so it is only searched for those plain lines.
"""

import os

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import read_lines
from pyroost.locators.disk.places import find_tool
from pyroost.locators.layouts.locator import Claim, Layout, Locator, Preference
from pyroost.locators.model.patterns import lazy_pattern
from pyroost.locators.model.versions import series, version_key

_FOLDER = os.sep + ".direnv"
_LAYOUT = lazy_pattern(r"layout[ _\t]+(python[23]?|pyenv)(?:\s+([^\s#-]\S*))?(?:\s.*)?")
_ANY_ASSIGNMENT = lazy_pattern(r"(?:export\s+)?VIRTUAL_ENV=")
_ASSIGNMENT = lazy_pattern(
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


def prefer(project: str, context: Context) -> Preference | None:
    moved, is_computed = None, False
    for line in read_lines(os.path.join(project, ".envrc"), context):
        if assignment := _ASSIGNMENT.fullmatch(line):
            moved, is_computed = context.expand(assignment[2], project), False
        elif _ANY_ASSIGNMENT.match(line):
            is_computed = True
        elif layout := _LAYOUT.fullmatch(line):
            if is_computed:
                return Preference("could not follow .envrc's VIRTUAL_ENV: only a shell can", None)
            argument = (layout[2] or "").strip("\"'")
            path = moved or _made_by(layout[1], argument, project, context)
            if path and (context.disk.is_folder(path) or context.disk.is_forbidden(path)):
                return Preference(f".envrc has `layout {layout[1]}`", path)
            return Preference(f"direnv has not yet made .envrc's `layout {layout[1]}`", None)
    return None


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
    styles=("venv",),
    claim=claim,
    markers=(".direnv",),
    owned=owned,
    prefer=prefer,
    role="declaration",
    create="direnv reload",
)
