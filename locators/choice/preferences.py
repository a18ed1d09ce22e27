"""What the tools, the shell and a ``.venv`` would choose."""

import os
from collections.abc import Iterator

from pyroost.locators.common.version_managers import shims_lead
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.locator import Locator, Preference, Role, locators_of
from pyroost.locators.layouts.projects import DOT_VENV, dot_venv_target, redirect_text


def of_script(file: str, context: Context) -> Iterator[Preference]:
    for tool in locators_of(context):
        if tool.prefer_for_script and (preference := tool.prefer_for_script(file, context)):
            yield preference


def of_shell(context: Context) -> list[Preference]:
    """The active environments, with the one that was activated last first.

    Neither kind of activation undoes the other, but each puts itself at the front of PATH.
    conda's base is no choice: most installations activate it in every shell.
    """
    variables = ["VIRTUAL_ENV"]
    if context.variable("CONDA_DEFAULT_ENV") != "base":
        variables.append("CONDA_PREFIX")
    active = [
        Preference(f"it is the active environment ({name})", prefix)
        for name in variables
        if (prefix := context.variable_path(name))
    ]

    def place_on_path(preference: Preference) -> int:
        for place, folder in enumerate(context.path):
            if preference.path in (folder, os.path.dirname(folder)):
                return place
        return len(context.path)

    return sorted(active, key=place_on_path)


def of_redirect(folder: str, context: Context) -> Preference | None:
    """A ``.venv`` that is a file, and names the environment."""
    line = redirect_text(folder, context)
    if line is None:
        return None
    if not line:
        return Preference("the .venv file is empty: run `pyroost use`", None)
    return Preference("the .venv file selects it", dot_venv_target(folder, context))


def above_redirect(folder: str, context: Context) -> tuple[Locator, Preference] | None:
    """The choice of the project's tool, if it reads ``.venv`` files but ranks this higher."""
    tools = locators_of(context)
    outranking = [t for t in tools if t.outranks_redirect and t.outranks_redirect(folder, context)]
    first = next(of_tools("project", folder, context), None) if outranking else None
    return first if first and first[0] in outranking else None


def of_dot_venv(folder: str, context: Context) -> Preference | None:
    """A ``.venv`` folder or link, or anything else of that name that is not a redirect."""
    path = os.path.join(folder, DOT_VENV)
    if context.disk.own_kind(path) == "missing" or redirect_text(folder, context) is not None:
        return None
    return Preference("it is the nearest .venv", path)


def of_any_dot_venv(folder: str, context: Context) -> Preference | None:
    return of_redirect(folder, context) or of_dot_venv(folder, context)


def of_projects_tools(folder: str, context: Context) -> Iterator[tuple[Locator, Preference]]:
    yield from of_tools("project", folder, context)
    yield from of_tools("declaration", folder, context)


def of_tools(role: Role, folder: str, context: Context) -> Iterator[tuple[Locator, Preference]]:
    """Those of the tools in this role that the folder uses, each asked only when it is needed."""
    tools = [tool for tool in locators_of(context) if tool.role == role]
    if role == "project":
        tools.sort(key=lambda tool: not tool.has_locked(folder, context))
    for tool in tools:
        if tool.prefer and (preference := tool.prefer(folder, context)):
            yield tool, preference


def of_version_manager(folder: str, context: Context) -> tuple[Locator, Preference] | None:
    """Several may read one file. That in charge of ``python`` wins, then one that has it."""
    return min(
        of_tools("version", folder, context),
        key=lambda each: (not is_in_charge(each[0], context), each[1].path is None),
        default=None,
    )


def of_machine(context: Context) -> tuple[Locator, Preference] | None:
    for tool in locators_of(context):
        if tool.default and (preference := tool.default(context)):
            return tool, preference
    return None


def is_in_charge(tool: Locator, context: Context) -> bool:
    """Whether typing ``python`` reaches this tool's shim."""
    return bool(tool.shims and shims_lead(tool.shims(context), context))


def workspace_of(folder: str, context: Context) -> str:
    """The project whose environment the folder shares, or else the folder itself."""
    for tool in locators_of(context):
        if tool.workspace_root and (root := tool.workspace_root(folder, context)):
            return root
    return folder
