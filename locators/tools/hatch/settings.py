"""Where Hatch's settings put a project's environments.

They are ``<data>/env/<type>/<project name>/<hash of its path>/<name>``, and the one called
``default`` takes the project's name. ``dirs.env`` in the user's ``config.toml`` moves
``<data>/env/<type>``; to ``~/.virtualenvs`` or into the project, it also drops the two
middle folders. An environment's own ``path`` beats all that.
"""

import os
from collections.abc import Iterator

from pyroost.locators.common.project_tools import (
    as_path,
    as_table,
    cannot_follow,
    canonical_name,
    path_hash,
    project_name,
    tool_table,
)
from pyroost.locators.common.variables import expand_variables
from pyroost.locators.disk import places
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import Document, lookup, lookup_text, read_toml
from pyroost.locators.model.record import is_within

DEFAULT = "default"


def user_settings(context: Context) -> Document:
    default = os.path.join(places.user_config(context), "hatch", "config.toml")
    return read_toml(context.variable_path("HATCH_CONFIG") or default, context)


def user_folders(context: Context) -> Document:
    """The ``dirs`` table of the user's settings."""
    return as_table(user_settings(context).get("dirs"))


def folder_setting(value: object, project: str | None, context: Context) -> str | None:
    text = expand_variables(value, "Hatch's folder", context) if isinstance(value, str) else None
    return as_path(text, project, context)


def data_folder(context: Context) -> str:
    chosen = context.variable("HATCH_DATA_DIR") or user_folders(context).get("data")
    folder = folder_setting(chosen, context.start, context)
    if folder is None and isinstance(chosen, str) and chosen and "$" not in chosen:
        cause = "it is relative, so it depends on where Hatch is run"
        cannot_follow(f"Hatch's folder {chosen}", cause, context)
    return folder or os.path.join(places.user_data(context), "hatch")


def environments(project: str, context: Context) -> Document:
    """Each environment's settings, by its name. Those in ``hatch.toml`` come first."""
    if context.disk.is_file(file := os.path.join(project, "hatch.toml")):
        own = read_toml(file, context)
        if "envs" in own:
            return as_table(own["envs"])
    return as_table(lookup(tool_table("hatch", project, context), "envs"))


def type_folder(kind: str, project: str | None, context: Context) -> str:
    chosen = lookup(context.disk.shared(user_folders, context=context), "env", kind)
    data = context.disk.shared(data_folder, context=context)
    return folder_setting(chosen, project, context) or os.path.join(data, "env", kind)


def project_id(project: str, context: Context) -> str:
    return path_hash(project.casefold() if context.windows or context.macos else project)


def default_name(project: str, context: Context) -> str:
    return canonical_name(project_name(project, context) or os.path.basename(project))


def storage(kind: str, project: str, context: Context) -> str:
    """The folder that holds the project's environments of this type."""
    folder = type_folder(kind, project, context)
    is_inside = is_within(os.path.dirname(context.disk.real(folder)), project)
    if is_inside or folder == context.in_home(".virtualenvs"):
        return folder
    return os.path.join(folder, default_name(project, context), project_id(project, context))


def location(name: str, project: str, context: Context) -> str:
    """Where the environment of this name is, or would be made."""
    declared = environments(project, context)
    kind = (overridden("type", name, declared, context) or kind_of(name, declared)).replace(
        "\0", ""
    )
    forced = context.variable("HATCH_ENV_TYPE_VIRTUAL_PATH") if declared else None
    spelled = forced or overridden("path", name, declared, context) or _text("path", name, declared)
    path = _own_path(spelled, project, context)
    folder_name = default_name(project, context) if name == DEFAULT else name
    return path or os.path.join(storage(kind, project, context), folder_name)


def overridden(key: str, name: str, declared: Document, context: Context) -> str | None:
    """The plain text that ``overrides`` give an option on this platform, with these variables."""
    values = [value for value, is_certain in _overrides(key, name, declared, context) if is_certain]
    return values[-1] if values and isinstance(values[-1], str) else None


def may_be_moved(name: str, declared: Document, context: Context) -> bool:
    """Whether an override that is not plain text, or may not apply, sets its path or type."""
    found = (each for key in ("path", "type") for each in _overrides(key, name, declared, context))
    return any(not (is_certain and isinstance(value, str)) for value, is_certain in found)


def _overrides(
    key: str, name: str, declared: Document, context: Context
) -> Iterator[tuple[object, bool]]:
    """The values that may apply, weakest first, each with whether it certainly does."""
    is_generated = name not in declared
    if is_generated:
        matrices = (n for n in (name.partition(".")[0], DEFAULT) if lookup(declared, n, "matrix"))
        name = next(matrices, name)
    platform = "windows" if context.windows else "macos" if context.macos else "linux"
    overrides = inherited("overrides", name, declared)
    for source in ("platform", "env", "matrix", "name"):
        for condition, options in as_table(lookup(overrides, source)).items():
            if source == "platform":
                is_certain = may_apply = condition == platform
            elif source == "env":
                is_certain = condition in context.variables
                may_apply = is_certain or not context.has_all_variables
            else:
                is_certain, may_apply = False, is_generated
            for option, value in as_table(options).items():
                if may_apply and option.removeprefix("set-") == key:
                    yield value, is_certain


def kind_of(name: str, declared: Document) -> str:
    return (_text("type", name, declared) or "virtual").replace("\0", "")


def _own_path(path: str | None, project: str, context: Context) -> str | None:
    """Hatch expands neither ``~`` nor variables in an environment's ``path``."""
    return as_path(path and os.path.join(project, path), project, context)


def _text(key: str, name: str, declared: Document) -> str | None:
    value = inherited(key, name, declared)
    return value if isinstance(value, str) else None


def inherited(key: str, name: str, declared: Document) -> object:
    """An environment has its template's settings, unless it is detached."""
    seen = set()
    while name in declared and name not in seen:
        seen.add(name)
        if (value := lookup(declared, name, key)) or lookup(declared, name, "detached"):
            return value
        name = lookup_text(declared, name, "template") or DEFAULT
    return None


def explicit_paths(project: str, context: Context) -> dict[str, str]:
    """The names of the environments that have a ``path``, by their real paths."""
    settings = environments(project, context)
    forced = context.variable("HATCH_ENV_TYPE_VIRTUAL_PATH")
    if forced and settings:
        paths = {DEFAULT: _own_path(forced, project, context)}
    else:
        # Others inherit the default's path, so it keeps its name.
        names = sorted(settings, key=lambda name: name == DEFAULT)
        spelled = {
            n: overridden("path", n, settings, context) or lookup_text(settings, n, "path")
            for n in names
        }
        paths = {name: _own_path(path, project, context) for name, path in spelled.items()}
    return {context.disk.real(path): name for name, path in paths.items() if path}
