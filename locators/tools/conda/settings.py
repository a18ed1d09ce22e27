"""Where conda, mamba and micromamba keep their roots, settings and environments.

The three share their files, so whatever one of them would read is read for all.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from pyroost.locators.common.project_tools import cannot_follow
from pyroost.locators.common.variables import expand_variables
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import Document, lookup_text, read_lines, read_yaml
from pyroost.locators.disk.limits import MAX_FILE_SIZE
from pyroost.locators.disk.places import (
    find_tool,
    local_app_data,
    program_data,
    roaming_app_data,
    xdg_config,
    xdg_data,
)
from pyroost.locators.model.patterns import lazy_pattern

TOOLS = ("conda", "mamba", "micromamba")

_ROOT_VARIABLES = ("CONDA_ROOT", "CONDA_ROOT_PREFIX", "MAMBA_ROOT_PREFIX")
_PROGRAM_VARIABLES = ("CONDA_EXE", "CONDA_PYTHON_EXE", "MAMBA_EXE")
_FOLDER_VARIABLES = ("CONDA_ENVS_PATH", "CONDA_ENVS_DIRS", "MAMBA_ENVS_DIRS")
VARIABLES = (
    *(*_ROOT_VARIABLES, *_PROGRAM_VARIABLES, *_FOLDER_VARIABLES),
    *("CONDA_PREFIX", "CONDA_PREFIX_*", "CONDARC", "MAMBARC"),
    *("USER", "USERNAME", "SCRATCH", "WORK"),  # as envs_dirs names them on shared machines
)
SETTINGS_AT_HOME = (".condarc", ".mambarc", ".config/conda/.condarc", ".config/conda/condarc")

_FOLDER_KEYS = ("envs_dirs", "envs_path")
_MARKED = lazy_pattern(r"(.*)\s#!(final|top|bottom)")
_ROOT_KEYS = ("root_prefix", "root_dir")
_RC_NAMES = (".condarc", "condarc", "condarc.d", ".mambarc", "mambarc", "mambarc.d")
_INSTALL_NAMES = (
    *("anaconda", "anaconda3", "miniconda", "miniconda3", "miniforge", "miniforge3"),
    *("mambaforge", "micromamba", "conda"),
)


class CondaSettings(Struct, frozen=True):
    """The facts that ``conda info`` would give, from files alone."""

    roots: tuple[str, ...]
    """Real paths, with the one that the caller's shell would use first."""
    rc_files: tuple[str, ...]
    """Those that exist, weakest first."""
    env_dirs: tuple[str, ...]
    """The folders of named environments, in the order in which a name is looked up."""
    environments_txt: str
    environments_txt_exists: bool
    registered: tuple[str, ...]
    """The prefixes in ``environments.txt``, whether or not they still exist."""


def conda_settings(context: Context) -> CondaSettings:
    return context.disk.shared(_read_settings, context=context)


def is_root(folder: str, context: Context) -> bool:
    """Whether ``folder`` looks like an installation. micromamba's may have no base environment."""
    names = context.disk.listing(folder)
    if "conda-meta" in names:
        return "condabin" in names or "pkgs" in names or "envs" in names
    return "envs" in names and context.disk.is_file(os.path.join(folder, "pkgs", "urls.txt"))


def root_above(prefix: str, context: Context) -> str | None:
    """The installation in whose ``envs`` folder ``prefix`` lies."""
    root, folder_name = os.path.split(os.path.dirname(prefix))
    return root if folder_name == "envs" and is_root(root, context) else None


def active_prefixes(context: Context) -> list[str]:
    """``CONDA_PREFIX``, and those that were active before it."""
    names = sorted(name for name in context.variables if name.startswith("CONDA_PREFIX"))
    return [path for name in names if (path := context.variable_path(name))]


def _read_settings(context: Context) -> CondaSettings:
    disk = context.disk
    registry = context.in_home(".conda", "environments.txt")
    registered = _unique(map(context.expand, read_lines(registry, context, MAX_FILE_SIZE)))
    chosen = _existing([*_chosen_roots(context)], context)
    others = [*_usual_roots(context), *_roots_of([*active_prefixes(context), *registered], context)]
    rc_files = _rc_files(_existing([*chosen, *others], context), context)
    documents = [
        read_yaml(file, context, mentioning=(*_FOLDER_KEYS, *_ROOT_KEYS))
        for file in reversed(rc_files)
    ]
    moved = [_expand(lookup_text(d, key), context) for d in documents for key in _ROOT_KEYS]
    roots = _existing([*chosen, *moved, *others], context)

    spelled = _spelled_folders(zip(rc_files, reversed(documents), strict=True), context)
    env_dirs = [_expand(each, context) for each in spelled]
    env_dirs += [os.path.join(root, "envs") for root in roots[:1]]
    env_dirs.append(context.in_home(".conda", "envs"))
    if context.windows:
        env_dirs.append(os.path.join(local_app_data(context), "conda", "conda", "envs"))
    env_dirs += [os.path.join(root, "envs") for root in roots[1:]]
    return CondaSettings(
        roots, rc_files, _unique(env_dirs), registry, disk.is_file(registry), registered
    )


def _spelled_folders(files: Iterable[tuple[str, Document]], context: Context) -> list[str]:
    """``envs_dirs`` as conda merges it from ``files``, of which the weakest comes first.

    Comments have a say: ``#!final`` on the key shuts out every stronger source, and ``#!top``
    or ``#!bottom`` on an item moves it to that end.
    """
    top: list[str] = []
    plain: list[str] = []
    bottom: list[str] = []
    for file, document in files:
        values = (document.get(key) for key in _FOLDER_KEYS)
        items = [each for v in values for each in (v if isinstance(v, list) else [v])]
        folders = [each for each in items if isinstance(each, str)]
        lines = read_lines(file, context, MAX_FILE_SIZE) if document else []
        marks = {m[1].strip("- \t'\""): m[2] for line in lines if (m := _MARKED.fullmatch(line))}
        top += [each for each in folders if marks.get(each) == "top"]
        plain[:0] = folders
        bottom[:0] = [each for each in folders if marks.get(each) == "bottom"]
        if any(v == "final" and k.partition(":")[0] in _FOLDER_KEYS for k, v in marks.items()):
            break
    else:
        variables = (context.variable(name) or "" for name in _FOLDER_VARIABLES)
        plain[:0] = [each for value in variables for each in value.split(os.pathsep)]
    return [*(each for each in (*top, *plain) if each not in bottom), *bottom]


def _chosen_roots(context: Context) -> Iterator[str | None]:
    configured = [context.executables.get(name) for name in TOOLS]
    yield from _roots_of_programs(configured, context)
    yield from map(context.variable_path, _ROOT_VARIABLES[:-1])
    yield from _roots_of_programs(map(context.variable_path, _PROGRAM_VARIABLES), context)
    yield context.variable_path("MAMBA_ROOT_PREFIX")
    yield from _roots_of_programs((find_tool(name, context).executable for name in TOOLS), context)


def _roots_of_programs(programs: Iterable[str | None], context: Context) -> Iterator[str]:
    for program in programs:
        if program and os.path.isabs(program):
            for file in filter(None, (program, _shebang(program, context))):
                # It is in the root itself, in bin, condabin or Scripts, or in Library\bin.
                folder = context.disk.real(file)
                above = [folder := os.path.dirname(folder) for _ in range(3)]
                yield from _roots_of(above, context)


def _shebang(program: str, context: Context) -> str | None:
    try:
        match = re.match(rb"#! *(/\S+/python[\d.]*)\s", context.disk.read_head(program))
    except OSError:
        return None
    return os.fsdecode(match[1]) if match else None


def _roots_of(prefixes: Iterable[str], context: Context) -> Iterator[str]:
    for prefix in map(context.disk.real, prefixes):
        if root := root_above(prefix, context):
            yield root
        elif is_root(prefix, context):
            yield prefix


def _usual_roots(context: Context) -> Iterator[str]:
    parents = [context.home, context.in_home("opt"), context.in_home(".local")]
    if context.windows:
        parents += [local_app_data(context), program_data(context), context.root or "C:\\"]
    else:
        parents += [context.root + each for each in ("/opt", "/usr/local", "/usr/share", "/")]
    names = (*_INSTALL_NAMES, "Anaconda3", "Miniconda3") if context.windows else _INSTALL_NAMES
    candidates = _each_in(parents, names)
    if context.macos:
        candidates += [
            f"{context.root}{brew}/{place}"
            for brew in ("/opt/homebrew", "/usr/local")
            for place in ("anaconda3", "Caskroom/miniconda/base", "Caskroom/miniforge/base")
        ]
    yield from (folder for folder in candidates if is_root(folder, context))
    # These are micromamba's own defaults, which need no proof.
    data = roaming_app_data(context) if context.windows else xdg_data(context)
    yield os.path.join(data, "mamba")
    if context.disk.is_folder(context.in_home("micromamba", "envs")):
        yield context.in_home("micromamba")


def _rc_files(roots: tuple[str, ...], context: Context) -> tuple[str, ...]:
    if context.windows:
        folders = [os.path.join(program_data(context), "conda")]
    else:
        folders = [context.root + "/etc/conda", context.root + "/var/lib/conda"]
    folders += reversed(roots)
    for tool in ("conda", "mamba"):
        folders += [os.path.join(xdg_config(context), tool), context.in_home(".config", tool)]
        folders.append(context.in_home("." + tool))
    places = _each_in(folders, _RC_NAMES)
    places += [context.in_home(".condarc"), context.in_home(".mambarc")]
    if active := context.variable_path("CONDA_PREFIX"):
        places += [os.path.join(active, name) for name in _RC_NAMES]
    places += filter(None, map(context.variable_path, ("CONDARC", "MAMBARC")))
    files = []
    for place in places:
        kind = context.disk.kind(place)
        if kind == "file":
            files.append(place)
        elif kind == "folder":
            names = sorted(context.disk.listing(place))
            files += [os.path.join(place, n) for n in names if n.endswith((".yml", ".yaml"))]
    return _unique(files)


def _each_in(folders: Iterable[str], names: Sequence[str]) -> list[str]:
    insides = [os.path.join(folder, "") for folder in folders]
    return [inside + name for inside in insides for name in names]


def _expand(value: object, context: Context) -> str | None:
    if not isinstance(value, str) or not value:
        return None
    text = expand_variables(value, f"conda's folder {value}", context)
    path = context.expand(text, context.start) if text else None
    if text and path is None:
        cause = "it is relative, so it depends on where conda is run"
        cannot_follow(f"conda's folder {value}", cause, context)
    return path


def _existing(folders: Iterable[str | None], context: Context) -> tuple[str, ...]:
    disk = context.disk
    return _unique(disk.real(folder) for folder in folders if folder and disk.is_folder(folder))


def _unique(paths: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, paths)))
