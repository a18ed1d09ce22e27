"""mise: installations in ``<data>/installs/python/<version>``, and the environments it activates.

Links such as ``3.12`` and ``latest`` lie beside the versions. Its shims are links to mise itself.

It reads the files of each folder from the current one up, then the user's, and then the system's.
Every list of files here has the strongest first.

A virtual environment that any of its files names comes first on PATH, however far up that file is.
Otherwise the strongest file that names Python gives the versions, which ``MISE_PYTHON_VERSION``
overrides. mise installs one that is missing, and does not fall back on the next.

A value may be a template, which is a program in the Tera language, and may call ``exec``. These
are followed: ``config_root``, ``cwd``, ``env.NAME``, ``vars.NAME``, a quoted string,
``get_env(name=…, default=…)``, and after any of them the filters ``basename``, ``dirname`` and
``default(value=…)``.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any

from msgspec import Struct

from pyroost.locators.common.project_tools import (
    Undecided,
    as_boolean,
    as_table,
    cannot_follow,
    left_to_the_tool,
    undecided,
)
from pyroost.locators.common.related_files import removing_version
from pyroost.locators.common.shell_scripts import Line, Step, Unfollowed, steps_of
from pyroost.locators.common.variables import why_no_value
from pyroost.locators.common.version_managers import (
    first_installed,
    installation_claim,
    installations_in,
    is_asdf_shims,
    newest_matching,
    python_version_file,
    shim_folders_on_path,
    shims_lead,
    tool_versions,
    version_folder,
)
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import Document, lookup, lookup_text, read_toml
from pyroost.locators.disk.places import (
    find_tool,
    local_app_data,
    real_folders,
    upwards,
    xdg_config,
    xdg_data,
)
from pyroost.locators.disk.syscalls import MAX_PATH_LENGTH
from pyroost.locators.layouts.interpreters import python_names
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
from pyroost.locators.layouts.projects import is_shared
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import is_within

PYTHON_VERSION = ".python-version"
_TOOL_VERSIONS = ".tool-versions"
_IDIOMATIC = "idiomatic_version_file_enable_tools"
# Each has a twin that ends in ".local.toml", and those of a profile have ".<profile>" before that.
_STEMS = (
    *(".mise", "mise", ".rtx", "mise/config", ".mise/config"),
    *(".config/mise", ".config/mise/mise", ".config/mise/config"),
)
_PROFILE_STEMS = (
    *(".mise", ".mise/config", "mise", "mise/config"),
    *(".config/mise", ".config/mise/config"),
)
_PROFILE_VARIABLES = ("MISE_ENV", "MISE_PROFILE", "MISE_ENVIRONMENT")
VARIABLES = (
    *_PROFILE_VARIABLES,
    *("MISE_CONFIG_DIR", "MISE_GLOBAL_CONFIG_FILE", "MISE_CONFIG_FILE", "MISE_GLOBAL_CONFIG_ROOT"),
    *("MISE_SYSTEM_CONFIG_DIR", "MISE_SYSTEM_DIR", "MISE_SYSTEM_CONFIG_FILE", "MISE_NO_CONFIG"),
    *("MISE_CEILING_PATHS", "MISE_IGNORED_CONFIG_PATHS", "MISE_OVERRIDE_CONFIG_FILENAMES"),
    *("MISE_DEFAULT_CONFIG_FILENAME", "MISE_DEFAULT_TOOL_VERSIONS_FILENAME"),
    *("MISE_OVERRIDE_TOOL_VERSIONS_FILENAMES", "MISE_IDIOMATIC_VERSION_FILE_ENABLE_TOOLS"),
    *("MISE_DISABLE_TOOLS", "MISE_ENABLE_TOOLS", "MISE_LOCKFILE", "MISE_NO_ENV"),
    *("MISE_PYTHON_UV_VENV_AUTO", "MISE_USE_TOML"),
)
_EXPRESSION = re.compile(r"\{\{([^{}]*)\}\}")
_STRING = r"""('[^']*'|"[^"]*")"""
_GET_ENV = re.compile(rf"get_env\(\s*name\s*=\s*{_STRING}\s*(?:,\s*default\s*=\s*{_STRING}\s*)?\)")
_DEFAULT = re.compile(rf"default\(\s*value\s*=\s*{_STRING}\s*\)")
_FILTERS = {"basename": os.path.basename, "dirname": os.path.dirname}
_NEEDS_MISE = "only mise can fill in that template"
_LOCK_SUFFIX = re.compile(r"(?:\.?mise|config)((?:\.[^.]+){1,2})\.toml")
_OVERRIDE = "MISE_PYTHON_VERSION"
_MAX_VERSIONS = 32
_EXEC = "mise exec -- COMMAND"
_ASSIGNED = re.compile(r"""(?<!\w)(\w+)["']?\s*[=:]""")
_ANY_VARIABLE = "env.*"
"""Among the known values, it says that a file which was not followed may have set any."""
_ACTIVATES = re.compile(r"[/ ]activate\b|\bVIRTUAL_ENV=")


# Settings


class ConfigFile(Struct, frozen=True):
    """One of mise's files of settings or versions."""

    path: str
    root: str
    """The folder from which its relative paths start."""
    folder: str | None = None
    """The folder in which it was met on the way up. ``None`` for the user's and the system's."""

    @property
    def is_toml(self) -> bool:
        return self.path.endswith(".toml")

    def read(self, context: Context) -> Document:
        return read_toml(self.path, context) if self.is_toml else {}


def files_for(start: str, context: Context) -> list[ConfigFile]:
    """All that mise reads when it is run in ``start``."""
    if context.variable("MISE_NO_CONFIG") in ("1", "true"):
        return []
    profiles = _early_setting("env", start, context)
    names, shared = _local_names(profiles, start, context), _shared_files(profiles, context)
    files = _ranked_files(names, shared, start, context)
    if "python" in as_list(setting(_IDIOMATIC, files, context), ","):
        return _ranked_files([*names, PYTHON_VERSION], shared, start, context)
    return files


def may_have_files(folder: str, context: Context) -> bool:
    """A quick test, which spares most folders the search for each name."""
    if is_shared(folder, context):  # listing it would wake every watcher at each write there
        return True
    names = context.disk.listing(folder)
    renamed = any(name.endswith(("_FILENAME", "_FILENAMES")) for name in context.variables)
    usual = (".config", ".rtx.toml", _TOOL_VERSIONS, PYTHON_VERSION)
    return renamed or any("mise" in name or name in usual for name in names)


def setting(key: str, files: Sequence[ConfigFile], context: Context) -> Any:
    """One of ``[settings]``, such as ``python.uv_venv_auto``. Its variable beats every file."""
    if value := context.variable("MISE_" + key.upper().replace(".", "_")):
        return value
    values = (lookup(file.read(context), "settings", *key.split(".")) for file in files)
    return next((value for value in values if value is not None), None)


def as_list(value: object, separator: str) -> list[str]:
    """A list is an array in a file, and one string in a variable."""
    entries = value.split(separator) if isinstance(value, str) else value
    return [e for e in entries if e and isinstance(e, str)] if isinstance(entries, list) else []


def _ranked_files(
    names: list[str], shared: list[ConfigFile], start: str, context: Context
) -> list[ConfigFile]:
    """Home's own ``.config/mise`` is met on the way up, and ranks there, unless it was moved."""
    disk = context.disk
    usual = disk.real(os.path.join(xdg_config(context), "mise"))
    is_moved = disk.real(_user_folder(context)) != usual
    by_real_path = {disk.real(file.path): file for file in shared}
    found: dict[str, ConfigFile] = {}
    for folder in _searched_folders(start, context):
        for path in _existing(folder, names, context) if may_have_files(folder, context) else ():
            real = disk.real(path)
            if not (is_moved and is_within(real, usual)):
                own = ConfigFile(path, _root(path, folder), folder)
                found.setdefault(real, by_real_path.get(real, own))
    return [*found.values(), *(file for real, file in by_real_path.items() if real not in found)]


def _root(path: str, folder: str) -> str:
    is_odd = os.path.relpath(path, folder).startswith(os.path.join(".config", "mise", "mise."))
    return os.path.dirname(path) if is_odd else folder  # mise does not know this name for its own


def _searched_folders(start: str, context: Context) -> list[str]:
    def paths(key: str) -> frozenset[str]:
        return real_folders(map(context.expand, _early_setting(key, start, context)), context)

    ceilings, ignored = paths("ceiling_paths"), paths("ignored_config_paths")
    below = takewhile(lambda folder: folder not in ceilings, upwards(start))
    return [folder for folder in below if not any(is_within(folder, each) for each in ignored)]


def _local_names(profiles: list[str], start: str, context: Context) -> list[str]:
    endings = [f".{profile}{local}" for profile in reversed(profiles) for local in (".local", "")]
    names = [f"{stem}{ending}.toml" for ending in endings for stem in _PROFILE_STEMS]
    if chosen := _early_setting("override_config_filenames", start, context):
        names += reversed(chosen)
    else:
        plain = [f"{stem}.toml" for stem in _STEMS]
        plain.insert(1, context.variable("MISE_DEFAULT_CONFIG_FILENAME") or "mise.toml")
        names += [*(f"{stem}.local.toml" for stem in _STEMS), *plain, ".config/mise/conf.d"]
    if chosen := _early_setting("override_tool_versions_filenames", start, context):
        return [*names, *(name for name in reversed(chosen) if name != "none")]
    renamed = context.variable("MISE_DEFAULT_TOOL_VERSIONS_FILENAME")
    return [*names, renamed or _TOOL_VERSIONS, _TOOL_VERSIONS]


def _shared_files(profiles: list[str], context: Context) -> list[ConfigFile]:
    """The user's, and then the system's."""
    of_profiles = [f".{profile}" for profile in reversed(profiles)]
    endings = [*(each + ".local" for each in of_profiles), ".local", *of_profiles, ""]
    names = [*(f"{s}{ending}.toml" for ending in endings for s in ("mise", "config")), "conf.d"]
    own = context.variable_path("MISE_GLOBAL_CONFIG_FILE")
    if own := own or context.variable_path("MISE_CONFIG_FILE"):
        paths = [own]
    else:
        paths = [*_existing(_user_folder(context), names, context)]
        if context.variable("MISE_USE_TOML") in ("0", "false"):
            paths.append(context.in_home(_TOOL_VERSIONS))
    if systems := context.variable_path("MISE_SYSTEM_CONFIG_FILE"):
        paths.append(systems)
    else:
        paths += _existing(_system_folder(context), names, context)
    root = context.variable_path("MISE_GLOBAL_CONFIG_ROOT") or context.disk.real(context.home)
    return [ConfigFile(path, root) for path in paths if context.disk.is_file(path)]


def _existing(folder: str, names: list[str], context: Context) -> Iterator[str]:
    for name in dict.fromkeys(names):
        if (path := context.expand(name, folder)) is None:
            continue
        if name.endswith("conf.d"):
            parts = sorted(context.disk.listing(path), reverse=True)
            yield from (os.path.join(path, part) for part in parts if part.endswith(".toml"))
        elif context.disk.is_file(path):
            yield path


def _user_folder(context: Context) -> str:
    return context.variable_path("MISE_CONFIG_DIR") or os.path.join(xdg_config(context), "mise")


def _system_folder(context: Context) -> str:
    named = context.variable_path("MISE_SYSTEM_CONFIG_DIR")
    usual = _user_folder(context) if context.windows else context.root + "/etc/mise"
    return named or context.variable_path("MISE_SYSTEM_DIR") or usual


def _early_setting(key: str, start: str, context: Context) -> list[str]:
    """One that decides which files are read. It is in a variable, or in a ``miserc.toml``."""
    is_profile = key == "env"
    for name in _PROFILE_VARIABLES if is_profile else ("MISE_" + key.upper(),):
        if value := context.variable(name):
            return as_list(value, "," if is_profile else os.pathsep)
    for file in context.cached(_early_files, start):
        if values := as_list(read_toml(file, context).get(key), ","):
            return values
    return []


def _early_files(start: str, context: Context) -> list[str]:
    files = []
    for folder in upwards(start):
        files.append(os.path.join(folder, ".miserc.toml"))
        if folder == context.disk.real(context.home):
            break
        files.append(os.path.join(folder, ".config", "miserc.toml"))
    folders = (_user_folder(context), _system_folder(context))
    files += [os.path.join(folder, "miserc.toml") for folder in folders]
    return [file for file in files if context.disk.is_file(file)]


# Templates


class CannotFill(Exception):
    """A template needs something that only mise can supply. The message says what."""


def fill_template(template: str, known: Mapping[str, str | None], context: Context) -> str:
    """Fill in a template without running anything, or raise ``CannotFill``.

    ``known`` has values by their spelling, as in ``vars.python``, with ``None`` for an unknown one.
    A variable that it lacks is the caller's.
    """
    if len(template) > MAX_PATH_LENGTH:
        raise CannotFill("it is longer than any path")
    if re.search(r"\{[{%#]", _EXPRESSION.sub("", template)):
        raise CannotFill(_NEEDS_MISE)
    text = _EXPRESSION.sub(lambda match: _evaluate(match[1], known, context), template)
    if len(text) > MAX_PATH_LENGTH:  # values that each repeat the one before would double
        raise CannotFill("it is longer than any path")
    return text


def _evaluate(expression: str, known: Mapping[str, str | None], context: Context) -> str:
    name, *filters = (part.strip() for part in expression.split("|"))
    default = None
    if call := _GET_ENV.fullmatch(name):
        name, default = f"env.{call[1][1:-1]}", call[2]
    elif filters and (call := _DEFAULT.fullmatch(filters[0])):
        default, filters = call[1], filters[1:]
    value = _value_of(name, known, context)
    if value is None:
        if default is None:
            raise CannotFill(f"{name} is not set")
        value = default[1:-1]
    for each in filters:
        if each not in _FILTERS:
            raise CannotFill(_NEEDS_MISE)
        value = _FILTERS[each](value)
    return value


def _value_of(name: str, known: Mapping[str, str | None], context: Context) -> str | None:
    """``None`` only if it is certain that there is no value."""
    if _ANY_VARIABLE in known and name.startswith("env.") and name != "env.HOME":
        raise CannotFill(f"only mise can work out {name}")
    if name in known:
        if known[name] is None:
            raise CannotFill(f"only mise can work out {name}")
        return known[name]
    if re.fullmatch(_STRING, name):
        return name[1:-1]
    if not re.fullmatch(r"(env|vars)\.\w+", name):
        raise CannotFill(_NEEDS_MISE)
    if name.startswith("vars."):
        return None
    variable = name.removeprefix("env.")
    value = context.home if variable == "HOME" else context.variables.get(variable)
    if value is None and not context.has_all_variables:
        raise CannotFill(why_no_value(name, context))
    return value


# Finding


def find(context: Context) -> Iterator[str]:
    for folder in _version_folders(context):
        yield from installations_in(folder, context)


def shims(context: Context) -> list[str]:
    return _data_folders("MISE_SHIMS_DIR", "shims", context)


def claim(layout: Layout, context: Context) -> Claim | None:
    folder = version_folder(layout)
    if os.path.dirname(folder) not in real_folders(_version_folders(context), context):
        return None
    return installation_claim(find_tool("mise", context), folder)


def _is_own_shims(folder: str, context: Context) -> bool:
    disk = context.disk
    targets = (disk.real(os.path.join(folder, n)) for n in python_names(disk.listing(folder)))
    if any(os.path.basename(target) == "mise" for target in targets):
        return True
    installs = os.path.join(os.path.dirname(disk.real(folder)), "installs")
    asdf_roots = real_folders(
        [context.variable_path("ASDF_DATA_DIR"), context.in_home(".asdf")], context
    )
    is_asdfs = os.path.dirname(installs) in asdf_roots or is_asdf_shims(folder, context)
    return disk.is_folder(installs) and not is_asdfs


def _roots(context: Context) -> list[str]:
    local = context.windows and not context.variable_path("XDG_DATA_HOME")
    on_path = [each for each in shim_folders_on_path(context) if _is_own_shims(each, context)]
    roots = [
        context.variable_path("MISE_DATA_DIR"),
        *(os.path.dirname(context.disk.real(folder)) for folder in on_path),
        os.path.join(local_app_data(context) if local else xdg_data(context), "mise"),
    ]
    return list(dict.fromkeys(filter(None, roots)))


def _data_folders(variable: str, name: str, context: Context) -> list[str]:
    usual = [os.path.join(root, name) for root in context.cached(_roots)]
    return list(filter(None, [context.variable_path(variable), *usual]))


def _version_folders(context: Context) -> list[str]:
    """The user's own, and then those that mise shares between users."""
    folders = _data_folders("MISE_INSTALLS_DIR", "installs", context)
    system = context.variable_path("MISE_SYSTEM_DATA_DIR")
    if system or not context.windows:
        folders.append(os.path.join(system or context.root + "/usr/local/share/mise", "installs"))
    shared = as_list(context.variable("MISE_SHARED_INSTALL_DIRS"), os.pathsep)
    folders += filter(None, map(context.expand, shared))
    return [os.path.join(folder, "python") for folder in folders]


# Choosing


def prefer(project: str, context: Context) -> Preference | None:
    """mise's whole choice, if a file of this folder speaks of Python. One above may have a say."""
    if not may_have_files(project, context):
        return None
    start = context.start if context.start and is_within(context.start, project) else project
    config = context.cached(_configuration, start)
    files = [
        each for each in config.files if each.folder == project and config.speaks_of_python(each)
    ]
    if not files or not _is_installed(context):
        return None
    if not files[0].is_toml:
        asdf = [each for each in shim_folders_on_path(context) if is_asdf_shims(each, context)]
        if shims_lead(asdf, context):
            return None
    return config.choice(project)


def place(project: str, context: Context) -> Place | None:
    """The environment that the project's ``_.python.venv`` names, on the Python that mise has."""
    if not (may_have_files(project, context) and _is_installed(context)):
        return None
    try:
        return context.cached(_configuration, project).place(project)
    except CannotFill as error:
        raise BadInput(f"{error}; run `{_EXEC}` to make the environment", "unsuitable") from None


def default(context: Context) -> Preference | None:
    if not shims_lead(shims(context), context):
        return None
    home = context.disk.real(context.home)
    return context.cached(_configuration, context.start or home).choice(home)


def _is_installed(context: Context) -> bool:
    has_versions = any(map(context.disk.is_folder, _version_folders(context)))
    return has_versions or find_tool("mise", context).executable is not None


class Configuration:
    """All the files that mise reads in ``start``, and the Python that follows from them.

    ``installs`` are its folders of Pythons.
    """

    def __init__(self, start: str, installs: Sequence[str], context: Context) -> None:
        self._start, self._installs, self._context = start, installs, context
        self.files = files_for(start, context)

    def speaks_of_python(self, file: ConfigFile) -> bool:
        return bool(
            self._entries(file)
            or self._venv_settings(file)
            or self._put_on_path(file)
            or self._activates(file)
        )

    def choice(self, folder: str) -> Preference | None:
        """``None`` if it leaves Python to the rest of PATH. Files are named from ``folder``."""
        try:
            choice = (
                self._named_environment(folder)
                or self._other_environment(folder)
                or self._installation(folder)
            )
        except CannotFill as error:
            choice = Preference(str(error), None)
        if choice:
            self._note_differences(choice, folder)
        return choice

    def place(self, folder: str) -> Place | None:
        """Where ``sync`` is to make the environment that a file of this folder names."""
        file = self._file_with_venv()
        path = self._venv_path(file, folder) if file and file.folder == folder else None
        if file is None or path is None:
            return None
        version = lookup_text(self._venv_settings(file)[-1], "python")
        if version:
            locate = partial(self._locate, file=file)
            python = first_installed(
                "mise", _origin(file, folder), [version], locate, self._context
            )
        elif (installation := self._installation(folder)) is None:
            return Place(path)
        else:
            python = installation
        if python.path is None:
            raise BadInput(f"{python.reason}: get it with `mise install`", "no-python")
        return Place(path, python.path)

    def _file_with_venv(self) -> ConfigFile | None:
        return next((each for each in self.files if self._venv_settings(each)), None)

    def _venv_path(self, file: ConfigFile, folder: str) -> str | None:
        venv = self._venv_settings(file)[-1]
        spelled = venv if isinstance(venv, str) else lookup_text(venv, "path") or ""
        return self._context.expand(self._fill(spelled, file, folder), file.root)

    def _named_environment(self, folder: str) -> Preference | None:
        """Only the strongest ``_.python.venv`` counts, even if it does not exist."""
        context, file = self._context, self._file_with_venv()
        if file is None:
            return None
        venv, origin = self._venv_settings(file)[-1], _origin(file, folder)
        try:
            path = self._venv_path(file, folder)
        except CannotFill as error:
            return Undecided(f"{error}; run `{_EXEC}`, or choose with `pyroost use`", None)
        if path is None:
            return None
        if context.disk.kind(path) != "missing" or context.disk.is_forbidden(path):
            return Preference(f"{origin} has mise activate it", path)
        if lookup(venv, "create") is True:
            return Preference(f"{origin} names {path}, which has not been created", None)
        context.disk.notes.notice("missing", f"{origin} names {path}, which does not exist", path)
        return None

    def _other_environment(self, folder: str) -> Preference | None:
        disk = self._context.disk
        for file in self.files:
            if self._activates(file):
                what = f"env._.source in {_origin(file, folder)}"
                return undecided(what, "only mise can tell what it activates", _EXEC)
            if python := self._put_on_path(file):
                return Preference(f"{_origin(file, folder)} has mise put it on PATH", python)
        automatic = self._setting("python.uv_venv_auto")
        if as_boolean(automatic) or "source" in str(automatic):
            project = next((f for f in upwards(self._start) if "uv.lock" in disk.listing(f)), None)
            if project and disk.is_folder(path := os.path.join(project, ".venv")):
                return Preference("mise's python.uv_venv_auto activates it", path)
        return None

    def _installation(self, folder: str) -> Preference | None:
        context = self._context
        file, entries = self._wanted()
        if not entries:
            return None
        origin = _origin(file, folder) if file else _OVERRIDE
        if file and (virtualenv := lookup_text(entries[0], "virtualenv")):  # the older way
            path = context.expand(self._fill(virtualenv, file, folder), file.root)
            if path and context.disk.is_folder(path):
                return Preference(f"{origin} has mise activate it", path)
        version = self._fill(_request(entries[0]), file, folder)
        if file and (locked := self._locked(version, file)) and locked != version:
            origin, version = f"{origin}'s lock file", locked
        return first_installed(
            "mise", origin, [version], lambda each: self._locate(each, file), context
        )

    def _wanted(self) -> tuple[ConfigFile | None, list[object]]:
        """The Pythons that it would put on PATH, and the file that asks for them."""
        enabled = as_list(self._setting("enable_tools"), ",")
        disabled = as_list(self._setting("disable_tools"), ",")
        is_left_out = "python" not in enabled if enabled else "python" in disabled
        if is_left_out:
            return None, []
        if override := self._context.variable(_OVERRIDE):
            return None, [*override.split()]
        for file in self.files:
            if entries := self._entries(file):
                return file, [each for each in entries if self._is_for_this_system(each)]
        return None, []

    def _note_differences(self, choice: Preference, folder: str) -> None:
        """Tell the user where ``mise exec`` would do more than this choice says, or otherwise."""
        context = self._context
        for file in self.files:
            if file.folder and "[" in file.folder:
                message = f"mise itself overlooks {file.path}, as it takes the path for a pattern"
                context.disk.notes.notice("tool-objects", message, file.path)
            if choice.path and any(_sets_variables(table) for table in self._env_tables(file)):
                deed = f"set the variables in {_origin(file, folder)}"
                left_to_the_tool("mise exec", deed, context)
        asker, entries = self._wanted()
        if asker and asker.folder is None:
            # mise 2026.4 reads the user's own files weakest first, unless it walks past them.
            for file in self.files[self.files.index(asker) + 1 :]:
                if is_within(file.path, os.path.dirname(asker.path)) and self._entries(file):
                    message = f"some versions of mise rank {file.path} higher"
                    context.disk.notes.notice("tool-objects", message, file.path)
        for entry in entries if choice.path else ():
            with suppress(CannotFill):
                version = self._fill(_request(entry), asker, folder)
                if version != "system" and not self._locate(version, asker):
                    left_to_the_tool("mise exec", f"install {version}", context)

    def _locate(self, version: str, file: ConfigFile | None) -> str | None:
        context = self._context
        if version.startswith("path:"):
            path = context.expand(version.removeprefix("path:"), file.root if file else self._start)
            return path if path and context.disk.is_folder(path) else None
        if version.startswith("sub-"):
            cannot_follow(version, "only mise can work it out", context)
            return None
        version = self._alias(version).removeprefix("prefix:")
        version = (file and self._locked(version, file)) or version
        wanted = "" if version == "latest" else version.replace("ref:", "ref-")
        paths = (newest_matching(wanted, each, context) for each in self._installs)
        return next(filter(None, paths), None)

    def _alias(self, version: str) -> str:
        for file in self.files:
            document = file.read(self._context)
            for table in ("tool_alias", "alias"):
                if meant := lookup_text(document, table, "python", "versions", version):
                    return meant
        return version

    def _locked(self, version: str, file: ConfigFile) -> str | None:
        """``mise.lock`` lies beside the file, and takes its suffix, as in ``mise.local.lock``."""
        if not file.is_toml or as_boolean(self._setting("lockfile")) is False:
            return None
        folder, name = os.path.split(file.path)
        suffix = _LOCK_SUFFIX.fullmatch(name)
        for ending in (suffix[1], "") if suffix else ("",):
            lock = os.path.join(folder.removesuffix(os.sep + "conf.d"), f"mise{ending}.lock")
            for entry in _each(lookup(read_toml(lock, self._context), "tools", "python")):
                locked = lookup_text(entry, "version")
                if locked and (version == "latest" or locked.startswith(version)):
                    return locked
        return None

    def _entries(self, file: ConfigFile) -> list[object]:
        """The Pythons that it asks for, each a string or a table."""
        if os.path.basename(file.path) == PYTHON_VERSION:
            entries: Sequence[object] = python_version_file(file.path, self._context)
        elif file.is_toml:
            tools = file.read(self._context).get("tools")
            entries = _each(lookup(tools, "python") or lookup(tools, "core:python"))
        else:
            entries = tool_versions(file.path, self._context)
        return [e for e in entries[:_MAX_VERSIONS] if _request(e)]

    def _is_for_this_system(self, entry: object) -> bool:
        context, systems = self._context, as_list(lookup(entry, "os"), ",")
        system = "windows" if context.windows else "macos" if context.macos else "linux"
        return not systems or system in systems

    def _venv_settings(self, file: ConfigFile) -> list[object]:
        venvs = (lookup(table, "_", "python", "venv") for table in self._env_tables(file))
        return [each for each in venvs if each and isinstance(each, str | dict)]

    def _put_on_path(self, file: ConfigFile) -> str | None:
        """A Python in one of the folders of ``_.path``, most of which hold other programs."""
        context = self._context
        for table in self._env_tables(file):
            for spelled in as_list(lookup(table, "_", "path"), os.pathsep):
                with suppress(CannotFill):
                    folder = context.expand(self._fill(spelled, file, file.root), file.root)
                    if folder and "python" in context.disk.listing(folder):
                        return os.path.join(folder, "python")
        return None

    def _activates(self, file: ConfigFile) -> bool:
        """Whether its ``_.source`` does, or may."""
        steps = self._loaded("source", file)
        return any(not isinstance(each, Line) or _ACTIVATES.search(each.text) for each in steps)

    def _loaded(self, directive: str, file: ConfigFile) -> Iterator[Step]:
        """The lines of the files that ``_.file`` or ``_.source`` names, and of what they source."""
        context = self._context
        for table in self._env_tables(file):
            for entry in _each(lookup(table, "_", directive)):
                for spelled in as_list(lookup(entry, "path") or entry, "\0"):
                    try:
                        text = fill_template(spelled, {"config_root": file.root}, context)
                    except CannotFill:
                        yield Unfollowed(file.path)
                    else:
                        path = context.expand(text, file.root)
                        yield from steps_of(path, file.root, context) if path else ()

    def _env_tables(self, file: ConfigFile) -> list[Document]:
        if as_boolean(self._context.variable("MISE_NO_ENV")):
            return []
        return [as_table(table) for table in _each(file.read(self._context).get("env"))]

    def _setting(self, key: str) -> object:
        return setting(key, self.files, self._context)

    def _fill(self, template: str, file: ConfigFile | None, folder: str) -> str:
        if file is None or "{" not in template:
            return template
        known: dict[str, str | None] = {"cwd": self._start}
        for name, value, root in self._definitions(file):
            try:
                known[name] = value and fill_template(
                    value, known | {"config_root": root}, self._context
                )
            except CannotFill:
                known[name] = None
        try:
            return fill_template(template, known | {"config_root": file.root}, self._context)
        except CannotFill as error:
            what = f"{template[:160]!r} in {_origin(file, folder)}"
            raise CannotFill(f"could not follow {what}: {error}") from None

    def _definitions(self, reader: ConfigFile) -> Iterator[tuple[str, str | None, str]]:
        """What ``[vars]`` and ``[env]`` define in this file and in weaker ones, weakest first."""
        for file in reversed(self.files[self.files.index(reader) :]):
            tables = [("vars", table) for table in _each(file.read(self._context).get("vars"))]
            for kind, table in (*tables, *(("env", each) for each in self._env_tables(file))):
                for name, value in as_table(table).items():
                    text = value if isinstance(value, str) else lookup_text(value, "value")
                    yield f"{kind}.{name}", text, file.root
            for step in (*self._loaded("file", file), *self._loaded("source", file)):
                if isinstance(step, Line):
                    yield from ((f"env.{n}", None, file.root) for n in _ASSIGNED.findall(step.text))
                elif isinstance(step, Unfollowed):
                    yield _ANY_VARIABLE, None, file.root


def _configuration(start: str, context: Context) -> Configuration:
    return Configuration(start, _version_folders(context), context)


def _request(entry: object) -> str:
    """A table says ``prefix = "3"`` where a string says ``prefix:3``."""
    if isinstance(entry, str):
        return entry
    for key in ("prefix", "path", "ref"):
        if value := lookup_text(entry, key):
            return f"{key}:{value}"
    return lookup_text(entry, "version") or ""


def _sets_variables(table: Document) -> bool:
    return bool(table.keys() - {"_"} or as_table(table.get("_")).keys() - {"python"})


def _each(value: object) -> list[object]:
    """Wherever mise takes a list, it takes one item too."""
    return value if isinstance(value, list) else [value] if value else []


def _origin(file: ConfigFile, folder: str) -> str:
    return file.path.removeprefix(folder + os.sep)


LOCATOR = Locator(
    manager="mise",
    kinds={"mise": None},
    variables=(
        *("MISE_DATA_DIR", "MISE_INSTALLS_DIR", "MISE_SHIMS_DIR", "MISE_SYSTEM_DATA_DIR"),
        *("MISE_SHARED_INSTALL_DIRS", "MISE_PYTHON_VERSION", "ASDF_DATA_DIR", *VARIABLES),
    ),
    discovery=Discovery(find=find, styles=("base",), claim=claim, shims=shims),
    projects=ProjectRules(project_files=("mise.toml", ".mise.toml")),
    choice=ChoiceRules(prefer=prefer, default=default, role="version"),
    upkeep=Upkeep(plan_removal=removing_version, place=place),
)
