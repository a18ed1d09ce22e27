"""Turn an invocation into a setup: settings, workspaces, managers and known dead paths.

This runs in a worker, since even the settings file may be on a dead mount. It loads no plug-in.

A worker that is about to be killed writes ``dead-paths-v1/<pid>-<birth>.json``, so that the next
command does not wait there again. The file means something only while the kernel holds that
process, so it never needs correcting.
"""

import configparser
import os
import platform
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated

import msgspec
from msgspec.structs import replace

from pyroost.actors.jobs import DeadPath, Invocation, ManagerSpec, Setup
from pyroost.locators.common.variables import names_in, names_in_settings
from pyroost.locators.disk.calls import PathBlocked
from pyroost.locators.disk.context import DEFAULT_DEPTH, DEFAULT_TRASH_DAYS, MAX_DEPTH, Context
from pyroost.locators.disk.formats import parse_toml
from pyroost.locators.disk.globs import is_pattern, literal_base
from pyroost.locators.disk.places import real_folders, roaming_app_data, user_cache, xdg_config
from pyroost.locators.disk.reader import decode_text
from pyroost.locators.layouts.interpreters import python_names
from pyroost.locators.layouts.probe import reach_of, supplied_by_workspace
from pyroost.locators.layouts.projects import project_around
from pyroost.locators.model.notices import BadInput
from pyroost.locators.search.registry import locators_for, manager_names
from pyroost.locators.search.scans import has_places
from pyroost.supervision import wire
from pyroost.supervision.errors import describe
from pyroost.supervision.processes.tree import Identity, is_running


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What the settings file may hold. An unknown key is an error."""

    depth: Annotated[int, msgspec.Meta(ge=0, le=MAX_DEPTH)] | None = None
    roots: tuple[str, ...] = ()
    search_paths: tuple[str, ...] = ()
    finders: tuple[str, ...] = ()
    cache_dir: str | None = None
    script_cache: str | None = None
    scripts: bool = True
    daemon: bool = True
    trash_days: Annotated[int, msgspec.Meta(ge=0, le=36500)] = DEFAULT_TRASH_DAYS
    advisories: Annotated[str, msgspec.Meta(min_length=1)] | None = None
    ignore_advisories: tuple[str, ...] = ()
    deadlines: dict[str, Annotated[float, msgspec.Meta(gt=0)]] = {}
    executables: dict[str, str] = {}


def settings_file(context: Context, cwd: str | None) -> str:
    """The path of the caller's settings file, whether or not it exists."""
    named = context.variable("PYROOST_CONFIG")
    folder = roaming_app_data(context) if context.windows else xdg_config(context)
    return (named and context.expand(named, cwd)) or os.path.join(folder, "pyroost", "config.toml")


def read_settings(path: str, context: Context) -> Settings:
    """Parse the settings file. One that is missing or blocked gives the defaults.

    Raises ``BadInput`` if it is unreadable or malformed.
    """
    try:
        document = parse_toml(decode_text(context.disk.read_bytes(path)))
        return msgspec.convert(document, Settings)
    except (FileNotFoundError, PathBlocked) as error:
        if context.variable("PYROOST_CONFIG") and not isinstance(error, PathBlocked):
            context.disk.notes.notice("missing", f"the settings file {path} does not exist", path)
        return Settings()
    except OSError as error:
        if path == os.devnull:
            return Settings()
        raise BadInput(f"cannot read the settings in {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"bad settings in {path}: {error}") from None


GROUP = "pyroost.managers"


def entry_points(context: Context) -> dict[str, str]:
    """The installed plug-ins, by name.

    ``importlib.metadata`` would take longer to import than a whole scan takes, and could
    not be interrupted on a dead folder.
    """
    disk = context.disk
    found: dict[str, str] = {}
    for folder in filter(os.path.isabs, sys.path):
        for name in sorted(disk.listing(folder)):
            if name.endswith((".dist-info", ".egg-info")):
                text = disk.text(os.path.join(folder, name, "entry_points.txt")) or ""
                # A workspace that is on the host's import path may be a stranger's.
                if GROUP in text and disk.real(folder) not in real_folders(
                    context.workspaces, context
                ):
                    found = _group_in(text, os.path.join(folder, name), context) | found
    return dict(sorted(found.items()))


def _group_in(text: str, distribution: str, context: Context) -> dict[str, str]:
    parser = configparser.ConfigParser(delimiters=("=",), interpolation=None, strict=False)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        parser.read_string(text)
    except configparser.Error as error:
        context.disk.notes.notice(
            "malformed",
            f"ignored the entry points of {distribution}: {describe(error)}",
            distribution,
        )
        return {}
    targets = parser.items(GROUP) if parser.has_section(GROUP) else []
    return {name: target.partition("[")[0].replace(" ", "") for name, target in targets}


FOLDER = "dead-paths-v1"


def read_dead_paths(context: Context) -> list[DeadPath]:
    if context.cache_dir is None:
        return []
    folder = os.path.join(context.cache_dir, FOLDER)
    found: list[DeadPath] = []
    for name in sorted(context.disk.listing(folder)):
        with suppress(OSError, msgspec.DecodeError):
            contents = context.disk.read_bytes(os.path.join(folder, name))
            found += wire.decode(contents, list[DeadPath])
    return found


def dead_path_file(cache_dir: str, dead: Sequence[DeadPath]) -> tuple[str, bytes]:
    holder = dead[0].holder
    return os.path.join(cache_dir, FOLDER, f"{holder.pid}-{holder.birth}.json"), wire.encode(dead)


def remove_outdated_files(cache_dir: str) -> None:
    folder = os.path.join(cache_dir, FOLDER)
    with suppress(OSError):
        for name in os.listdir(folder):
            pid, _, birth = name.removesuffix(".json").partition("-")
            if pid.isdigit() and birth.isdigit() and not is_running(Identity(int(pid), int(birth))):
                os.unlink(os.path.join(folder, name))


def prepare(invocation: Invocation) -> Setup:
    context = _bare_context(invocation)
    context = replace(context, workspaces=_workspaces(invocation, context))
    file = settings_file(context, invocation.cwd)
    settings = read_settings(file, context)
    if settings.finders and supplied_by_workspace(file, context):
        context.disk.notes.notice(
            "untrusted", f"ignored the finders in {file}, because it lies in a workspace", file
        )
        settings = replace(settings, finders=())
    context = _with_settings(context, invocation, settings, os.path.dirname(file))
    if invocation.workspaces is None:  # otherwise nothing waits on the current folder
        _name_relative_pythons(invocation, context)
    silent_roots: tuple[str, ...] = ()
    if invocation.use_roots and settings.roots:
        silent_before = context.disk.blocked_paths
        roots = _absolute(settings.roots, os.path.dirname(file), context)
        context = replace(context, roots=roots, distrusted=tuple(sorted(reach_of(roots, context))))
        silent_roots = tuple(sorted(context.disk.blocked_paths - silent_before))
    finders = [_finder(name, invocation.cwd, context) for name in invocation.finders]
    finders += [_finder(name, os.path.dirname(file), context) for name in settings.finders]
    managers = _managers(invocation.plugins, finders, context)
    if all(spec.built_in for spec in managers):  # only others may need any variable at all
        locators = locators_for(context.platform)
        files = [file for each in locators for file in each.settings_with_variables]
        named = names_in_settings(files, context)
        context = replace(context, variables=_declared(context.variables, named))
        for name in sorted(settings.deadlines.keys() - {*manager_names(context.platform)}):
            if not name.startswith("finder:"):  # a finder may be named only now and then
                context.disk.notes.notice(
                    "setting-not-followed",
                    f"{file} sets a deadline for {name!r}, which is no manager",
                    file,
                )
    dead = tuple(read_dead_paths(context))
    if silent_roots and context.disk.blocked_paths.issubset(silent_roots):
        context.disk.wait_no_longer()
    advisories = settings.advisories
    if advisories and "://" not in advisories:
        (advisories,) = _absolute([advisories], os.path.dirname(file), context)
    return Setup(
        context=context,
        managers=managers,
        settings_search_paths=_absolute(settings.search_paths, os.path.dirname(file), context),
        deadlines=settings.deadlines | invocation.deadlines,
        daemon=settings.daemon,
        advisories=advisories,
        ignore_advisories=settings.ignore_advisories,
        dead=dead,
        silent_roots=silent_roots,
    )


def _bare_context(invocation: Invocation) -> Context:
    variables = invocation.variables
    entries = (entry.strip('"') for entry in variables.get("PATH", "").split(os.pathsep))
    return Context(
        home=_home(variables),
        # A relative entry names something else in every folder, perhaps a stranger's.
        path=tuple(dict.fromkeys(os.path.normpath(e) for e in entries if os.path.isabs(e))),
        variables=variables,
        machine=_machine(),
    )


def _home(variables: Mapping[str, str]) -> str:
    home = variables.get("USERPROFILE" if sys.platform == "win32" else "HOME", "")
    if os.path.isabs(home):
        return os.path.normpath(home)
    if sys.platform != "win32":
        import pwd

        try:
            return pwd.getpwuid(os.getuid()).pw_dir
        except KeyError:  # a container may run as a user that it does not list
            pass
    return os.path.abspath(os.sep)


def _machine() -> str:
    if sys.platform != "win32":
        return os.uname().machine
    return platform.machine()


def _workspaces(invocation: Invocation, context: Context) -> tuple[str, ...]:
    if invocation.workspaces is None:
        project = project_around(invocation.cwd, context) if invocation.cwd else None
        return (project,) if project else ()
    workspaces = _absolute(invocation.workspaces, invocation.cwd, context)
    for workspace in workspaces if invocation.workspaces_must_exist else ():
        folder = literal_base(workspace, context)
        kind = context.disk.kind(folder)
        if kind not in ("folder", "unknown"):
            fault = "does not exist" if kind == "missing" else "is not a folder"
            if context.disk.is_forbidden(folder):
                fault = "cannot be read: permission denied"
            raise BadInput(f"{folder if is_pattern(workspace, context) else workspace} {fault}")
    return workspaces


def _absolute(paths: Iterable[str], base: str | None, context: Context) -> tuple[str, ...]:
    found = []
    for path in paths:
        if not path or "\0" in path:
            raise BadInput(f"{path!r} is not a path")
        if (absolute := context.expand(path, base)) is None:
            raise BadInput(f"{path} is relative, and there is no current directory")
        found.append(absolute)
    return tuple(dict.fromkeys(found))


def _with_settings(
    context: Context, invocation: Invocation, settings: Settings, folder: str
) -> Context:
    def first_path(flag: str | None, variable: str, setting: str | None) -> str | None:
        given = flag or context.variable(variable)
        if given:
            return context.expand(given, invocation.cwd)
        return context.expand(setting, folder) if setting else None

    variables = dict(context.variables)
    if script_cache := first_path(None, "PYROOST_SCRIPT_CACHE", settings.script_cache):
        variables["PYROOST_SCRIPT_CACHE"] = script_cache
    if not settings.scripts and not context.variable("PYROOST_SCRIPTS"):
        variables["PYROOST_SCRIPTS"] = "0"
    executables = {
        name: absolute
        for given, base in (
            (settings.executables, folder),
            (invocation.executables, invocation.cwd),
        )
        for name, path in given.items()
        if (absolute := context.expand(path, base))
    }
    return replace(
        context,
        variables=variables,
        depth=next(d for d in (invocation.depth, settings.depth, DEFAULT_DEPTH) if d is not None),
        search_paths=_absolute(invocation.search_paths, invocation.cwd, context)
        + _absolute(settings.search_paths, folder, context),
        executables=executables,
        trash_days=settings.trash_days,
        cache_dir=first_path(invocation.cache_dir, "PYROOST_CACHE_DIR", settings.cache_dir)
        or os.path.join(user_cache(context), "pyroost"),
    )


def _name_relative_pythons(invocation: Invocation, context: Context) -> None:
    for entry in invocation.variables.get("PATH", "").split(os.pathsep):
        if not os.path.isabs(entry.strip('"')):
            folder = context.expand(entry, invocation.cwd)
            if folder and python_names(context.disk.listing(folder)):
                message = f"ignored the Python in {entry or os.curdir} on PATH: it is not absolute"
                context.disk.notes.notice("setting-not-followed", message)


def _finder(name: str, base: str | None, context: Context) -> str:
    """A path, or a bare name to look up on PATH, outside the workspaces."""
    if not name or os.sep in name or "/" in name:
        return _absolute([name], base, context)[0]
    for folder in context.path:
        path = os.path.join(folder, name)
        if context.disk.is_file(path) and not supplied_by_workspace(path, context):
            return path
    raise BadInput(f"the finder {name} is not on PATH, outside the folders that are searched")


def _managers(
    plugins: Iterable[str], finders: Iterable[str], context: Context
) -> tuple[ManagerSpec, ...]:
    names = manager_names(context.platform)
    if context.variable("PYROOST_SCRIPTS") == "0" and "script" in names:
        names.remove("script")
    specs = [ManagerSpec(name, has_places=has_places(name, context.platform)) for name in names]
    by_target = {target: name for name, target in entry_points(context).items()}
    for target in plugins:
        module, _, attribute = target.partition(":")
        if not (module and attribute):
            raise BadInput(f"a manager is named as package.module:Class, not {target!r}")
        by_target.setdefault(target, target)
    specs += [ManagerSpec(name, plugin=target) for target, name in by_target.items()]
    specs += [ManagerSpec(f"finder:{os.path.basename(path)}", finder=path) for path in finders]
    return tuple(dict.fromkeys(specs))


def _declared(variables: Mapping[str, str], also: Iterable[str] = ()) -> dict[str, str]:
    """Callers that differ only in what no locator reads can share their collections."""
    declared = {name for each in locators_for(sys.platform) for name in each.variables}
    prefixes = ("PYROOST_", *(name[:-1] for name in declared if name.endswith("*")))
    declared.update(also)
    kept = {name for name in variables if name in declared or name.startswith(prefixes)}
    kept = kept.union(*(names_in(variables[name]) for name in kept))  # as in WORKON_HOME=$DATA/envs
    return {name: value for name, value in sorted(variables.items()) if name in kept}
