"""conda, mamba and micromamba: any folder with ``conda-meta`` that pixi does not claim.

The three share their roots, settings and ``~/.conda/environments.txt``, so whatever one of them
would read is read for all. An environment has a name only if it is a root (``base``) or lies in a
folder of named environments. The first ``# cmd:`` line of ``conda-meta/history`` names the tool
that made it. A project chooses one by the ``name`` or ``prefix`` in its ``environment.yml``.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from pyroost.locators.common.project_tools import (
    as_boolean,
    cannot_follow,
    may_have_missed,
    program_of,
    unmade,
)
from pyroost.locators.common.related_files import unregistering
from pyroost.locators.common.variables import expand_variables
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import Document, lookup_text, parse_yaml, read_lines, read_yaml
from pyroost.locators.disk.places import (
    find_tool,
    local_app_data,
    program_data,
    real_folders,
    roaming_app_data,
    upwards,
    xdg_config,
    xdg_data,
)
from pyroost.locators.disk.syscalls import MAX_FILE_SIZE
from pyroost.locators.layouts.locator import (
    ChoiceRules,
    Claim,
    Discovery,
    Layout,
    Locator,
    Preference,
    ProjectRules,
    Recipe,
    SyncRequest,
    Upkeep,
)
from pyroost.locators.layouts.probe import supplied_by_workspace
from pyroost.locators.layouts.projects import PIP_FILES, REPOSITORY_FOLDERS, folders_above
from pyroost.locators.layouts.shebang import python_named_by
from pyroost.locators.model.cache import Pruning, ToolCache
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Plan, Run, Unregister, Write
from pyroost.locators.model.record import Tool, is_within
from pyroost.locators.packages import reinstall

TOOLS = ("conda", "mamba", "micromamba")
_ROOT_VARIABLES = ("CONDA_ROOT", "CONDA_ROOT_PREFIX", "MAMBA_ROOT_PREFIX")
_PROGRAM_VARIABLES = ("CONDA_EXE", "CONDA_PYTHON_EXE", "MAMBA_EXE")
_FOLDER_VARIABLES = ("CONDA_ENVS_PATH", "CONDA_ENVS_DIRS", "MAMBA_ENVS_DIRS")
_SOFTLINKS = ("allow_softlinks", "always_softlink")
VARIABLES = (
    *("CONDA_PKGS_DIRS", "CONDA_ALLOW_SOFTLINKS", "CONDA_ALWAYS_SOFTLINK"),
    *("MAMBA_ALLOW_SOFTLINKS", "MAMBA_ALWAYS_SOFTLINK"),
    *(*_ROOT_VARIABLES, *_PROGRAM_VARIABLES, *_FOLDER_VARIABLES),
    *("CONDA_PREFIX", "CONDA_PREFIX_*", "CONDARC", "MAMBARC"),
    *("USER", "USERNAME", "SCRATCH", "WORK"),  # as envs_dirs names them on shared machines
)
SETTINGS_AT_HOME = (".condarc", ".mambarc", ".config/conda/.condarc", ".config/conda/condarc")
_FOLDER_KEYS = ("envs_dirs", "envs_path")
_MARKED = re.compile(r"(.*)\s#!(final|top|bottom)")
_ROOT_KEYS = ("root_prefix", "root_dir")
_RC_NAMES = (".condarc", "condarc", "condarc.d", ".mambarc", "mambarc", "mambarc.d")
_INSTALL_NAMES = (
    *("anaconda", "anaconda3", "miniconda", "miniconda3", "miniforge", "miniforge3"),
    *("mambaforge", "micromamba", "conda"),
)
PROJECT_FILES = ("environment.yml", "environment.yaml")
_OWN_FOLDER = re.compile(r"""- +["']?(?:-e *|--editable +)?\.""")
"""An entry by which an environment.yml has pip install the project."""
_COMMAND = re.compile(rb"^# cmd: (.*)", re.MULTILINE)
_PROGRAM = re.compile(
    rb"(?:^|[/\\])_?(micromamba|mamba|conda)(?:-env)?(?:\.exe|-script\.py|[/\\]__main__\.py)?\s",
    re.IGNORECASE,
)

# The shape of an environment.yml: see parse_without_pins.
_DEPENDENCIES = re.compile(r"^dependencies:\r?\n(?:[ -].*\n)++", re.MULTILINE)
# Nothing in such a line can open or close anything: no quote, bracket, "#" or final ":".
_PIN = r"\w[\w.=<>!*+,~/ -]*+(?::++[\w/][\w.=<>!*+,~/ -]*+)*+\r?\n"
_RUN_OF_PINS = rf"(?ma)^(( *+- ){_PIN})(?:\2{_PIN})++"
_AS_EXPORTED = re.compile(
    r"name: (?P<name>\w[\w.+-]*+)\r?\n"
    rf"(?:channels:\r?\n(?:  - {_PIN})*+)?+"
    rf"dependencies:\r?\n(?:  - {_PIN})*+"
    rf"(?:  - pip:\r?\n(?P<pip>(?:  ){{2,3}}- ){_PIN}(?:(?P=pip){_PIN})*+)?+"
    r"(?:prefix: (?P<prefix>(?:/|[A-Za-z]:\\)[\w./\\+-]*+)\r?\n)?+\n*+",
    re.ASCII,
)


# Settings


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
    """Where the caller's conda keeps its roots, settings and environments."""
    return context.cached(_read_settings)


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
            for file in filter(None, (program, python_named_by(program, context))):
                # It is in the root itself, in bin, condabin or Scripts, or in Library\bin.
                folder = context.disk.real(file)
                above = [folder := os.path.dirname(folder) for _ in range(3)]
                yield from _roots_of(above, context)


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


# Finding


def find(context: Context) -> Iterator[str]:
    known = conda_settings(context)
    candidates = [*known.roots, *active_prefixes(context), *known.registered]
    for folder in known.env_dirs:
        candidates += context.disk.children(folder)
    return (prefix for prefix in dict.fromkeys(candidates) if _is_environment(prefix, context))


def _is_environment(prefix: str, context: Context) -> bool:
    return context.disk.is_folder(os.path.join(prefix, "conda-meta"))


def claim(layout: Layout, context: Context) -> Claim:
    name = _name(layout.prefix, context)
    root = layout.prefix if name == "base" else root_above(layout.prefix, context)
    tool = context.cached(_tool, _creator(layout.prefix, context), root)
    if tool.executable is None and (root := _creators_root(layout.prefix, context)):
        tool = _tool(tool.name, root, context)
    return Claim("conda", tool, name)


def _name(prefix: str, context: Context) -> str | None:
    parent, folder_name = os.path.split(prefix)
    if prefix in conda_settings(context).roots:
        return "base"
    # A named environment may hold a conda of its own, and so look like a root.
    if parent in context.cached(_env_dirs) or root_above(prefix, context):
        return folder_name
    return "base" if is_root(prefix, context) else None


def _env_dirs(context: Context) -> frozenset[str]:
    return real_folders(conda_settings(context).env_dirs, context)


def _first_command(prefix: str, context: Context) -> bytes:
    try:
        history = context.disk.read_head(os.path.join(prefix, "conda-meta", "history"))
    except OSError:
        return b""
    command = _COMMAND.search(history)
    return command[1] if command else b""


def _creators_root(prefix: str, context: Context) -> str | None:
    """The installation of the program that made it.

    Editors and ``sync`` run an environment's tool, and a history may be a stranger's. So this is
    never a folder that could have come with the environment, in a workspace or a repository.
    """
    command = _first_command(prefix, context)
    program = _PROGRAM.search(command)
    folder = program and context.expand(os.fsdecode(command[: program.start()]))
    if not folder or context.disk.real(folder) != folder:
        return None
    root = next((each for each in upwards(folder) if is_root(each, context)), None)
    if root is None or is_within(root, os.path.dirname(prefix)):
        return None
    home = context.disk.real(context.home)
    around = [each for each in (root, *folders_above(root, context)) if each != home]
    if any(name in context.disk.listing(each) for each in around for name in REPOSITORY_FOLDERS):
        return None
    return None if supplied_by_workspace(root, context) else root


def _creator(prefix: str, context: Context) -> str:
    if program := _PROGRAM.search(_first_command(prefix, context)):
        return program[1].decode().lower()
    # With no command in the history, any of the three that is installed can manage it.
    return next((name for name in TOOLS if _tool(name, None, context).executable), "conda")


def _tool(name: str, root: str | None, context: Context) -> Tool:
    """As configured, else the environment's own root's, else the one that the shell knows."""
    if name in context.executables:
        return find_tool(name, context)
    active = context.variable_path("CONDA_EXE" if name == "conda" else "MAMBA_EXE")
    candidates = [*_programs_in(root, name, context)] if root else []
    if active and os.path.splitext(os.path.basename(active))[0].lower() == name:
        candidates.append(active)
    if on_path := find_tool(name, context).executable:
        candidates.append(on_path)
    for other in conda_settings(context).roots:
        candidates += _programs_in(other, name, context)
    return Tool(name, next(filter(context.disk.is_file, candidates), None))


def _programs_in(root: str, name: str, context: Context) -> list[str]:
    if context.windows:
        places = [("Scripts", name + ".exe"), ("Library", "bin", name + ".exe")]
        return [os.path.join(root, *place) for place in (*places, ("condabin", name + ".bat"))]
    return [os.path.join(root, folder, name) for folder in ("bin", "condabin")]


def owned(project: str, context: Context) -> Iterator[str]:
    choice = prefer(project, context, quietly=True)
    if choice and choice.path:
        prefix = context.disk.real(choice.path)
        if _name(prefix, context) != "base":
            yield prefix


# Choosing


def prefer(project: str, context: Context, *, quietly: bool = False) -> Preference | None:
    """An exported file has both keys, and its ``prefix`` may be from another machine."""
    for file in PROJECT_FILES:
        name, prefix = name_and_prefix(os.path.join(project, file), context)
        if not (name or prefix):
            continue
        candidates = _places_for_name(name, project, context) if name else []
        if prefix and (path := context.expand(prefix, project)):
            candidates.append(path)
        for candidate in candidates:
            if _is_environment(candidate, context):
                return Preference(f"{file} names it", candidate)
        installed = (_tool(each, None, context).executable for each in TOOLS)
        if not conda_settings(context).roots and not any(installed):
            if not quietly:  # the file is for those of the project's users who have conda
                path = os.path.join(project, file)
                message = f"ignored {path}, since no conda was found"
                context.disk.notes.notice("setting-not-followed", message, path)
            return None
        fault = "was not found" if may_have_missed(context) else "has not been created"
        return unmade(f"{file} names {name or prefix}, which {fault}")
    return None


def _places_for_name(name: str, project: str, context: Context) -> list[str]:
    """The prefixes that conda tries for a name, in its order."""
    known = conda_settings(context)
    if name in ("base", "root"):
        return list(known.roots)
    if "/" in name or os.sep in name:  # how a prefix environment is exported
        return list(filter(None, [context.expand(name, project)]))
    folders = list(known.env_dirs)
    # conda looks in an installation that this user cannot change only after the user's own folder.
    for root in known.roots[:1]:
        shared, own = os.path.join(root, "envs"), context.in_home(".conda", "envs")
        if folders[folders.index(own) - 1] == shared and _is_read_only(root, context):
            folders.remove(shared)
            folders.insert(folders.index(own) + 1, shared)
    return [os.path.join(folder, name) for folder in folders]


def _is_read_only(root: str, context: Context) -> bool:
    history = os.path.join(root, "conda-meta", "history")
    return context.disk.is_file(history) and not context.disk.call(_is_writable, history)


def _is_writable(path: str) -> bool:
    return os.access(path, os.W_OK)


def name_and_prefix(file: str, context: Context) -> tuple[str | None, str | None]:
    """The two keys of an ``environment.yml`` that say which environment it is for."""
    document = read_yaml(file, context, mentioning=("name", "prefix"), parse=parse_without_pins)
    name = lookup_text(document, "name")
    return None if name in ("null", "~") else name, lookup_text(document, "prefix")


def parse_without_pins(text: str) -> Any:
    """Parse an ``environment.yml`` quickly. Only ``name`` and ``prefix`` are sure to be right.

    ``conda env export`` puts hundreds of pins between the two, and parsing those would take far
    longer than the rest of a search. So a file just as conda wrote it is known by its shape. In any
    other, the plain pins are left out, and the parser judges what remains.
    """
    if export := _AS_EXPORTED.fullmatch(text):
        return {key: export[key] for key in ("name", "prefix") if export[key]}
    # The first of each run stays, so that the document keeps its shape.
    short = _DEPENDENCIES.sub(lambda block: re.sub(_RUN_OF_PINS, r"\1", block[0]), text)
    try:
        return parse_yaml(short)
    except ValueError:
        return parse_yaml(text)  # so that the error names the right line


# Changing


def plan_removal(plan: Plan, context: Context) -> Plan:
    prefix, disk, known = plan.prefix, context.disk, conda_settings(context)
    if _name(prefix, context) == "base":
        return plan.refusing("installation", "it is conda's own installation, with its caches")
    if disk.is_file(os.path.join(prefix, "conda-meta", "frozen")):
        plan = plan.refusing("frozen", "conda-meta/frozen forbids changes to it", forceable=True)
    for line in dict.fromkeys(read_lines(known.environments_txt, context)):
        path = context.expand(line.strip())
        # Only a line of the same name is resolved, since the others may be on dead mounts.
        if path and path.endswith(os.path.basename(prefix)) and disk.real(path) == prefix:
            plan = unregistering(plan, Unregister(known.environments_txt, line.strip()))
    return plan


def sync(request: SyncRequest, context: Context) -> Recipe | None:
    """Without conda, the file is for those of the project's users who have it."""
    project, existing = request.project, request.existing
    names = context.disk.listing(project)
    files = [os.path.join(project, name) for name in PROJECT_FILES if name in names]
    if not files or (existing and existing.kind != "conda"):
        return None
    makers = [existing.tool] if existing and existing.tool else []
    tools = [*makers, *(_tool(name, None, context) for name in TOOLS)]
    installed = [tool for tool in tools if tool.executable]
    if not installed and any(name in names for name in PIP_FILES):
        return None
    tool = installed[0] if installed else Tool("conda")
    program = program_of(tool)
    if request.python:
        raise BadInput(f"{files[0]} chooses the Python: name it there", "unsuitable")
    if existing is None and name_and_prefix(files[0], context)[0] in ("base", "root"):
        reason = f"{files[0]} names the shared base, which pyroost does not install into"
        raise BadInput(f"{reason}: give it another name", "system")
    prefix = (existing and existing.prefix) or _new_prefix(files[0], tool, context)
    command = (program, "env", "update" if existing else "create", "--file", files[0])
    # pip resolves nothing of the project's own, or it might replace conda's packages.
    text = context.disk.text(files[0]) or ""
    needs_project = re.search(r"\b(python|pip)\b", text) and not _OWN_FOLDER.search(text)
    return Recipe(
        prefix=prefix,
        commands=((*command, "--prefix", prefix, *request.arguments),),
        variables={"CONDA_ALWAYS_YES": "true", "MAMBA_ALWAYS_YES": "true"},
        leaves=("project", "groups", "extras") if needs_project else ("groups", "extras"),
        pip="missing",
        python=os.path.join(prefix, "python.exe") if context.windows else None,
    )


def _new_prefix(file: str, tool: Tool, context: Context) -> str:
    """The first place in which ``prefer`` will look, of those that this user can write to."""
    project = os.path.dirname(file)
    name, prefix = name_and_prefix(file, context)
    if name:
        for candidate in _places_for_name(name, project, context):
            if tool.name == "micromamba" and candidate == context.in_home(".conda", "envs", name):
                # It does not look there, and has no root yet, or that would have come first.
                data = roaming_app_data(context) if context.windows else xdg_data(context)
                root = context.variable_path("MAMBA_ROOT_PREFIX") or os.path.join(data, "mamba")
                return os.path.join(root, "envs", name)
            folders = [each for each in upwards(candidate) if context.disk.is_folder(each)]
            if any(context.disk.call(_is_writable, each) for each in folders[:1]):
                return candidate
    return (context.expand(prefix, project) if prefix else None) or os.path.join(project, ".conda")


def plan_repair(draft: Plan, context: Context, otherwise: tuple[str, ...] = ()) -> Plan:
    """Each package comes from its own URL, so that no solver has a say.

    ``otherwise`` is a command that stands in for conda, if none of the three is installed.
    """
    tool = _tool_for(draft, context)
    if draft.receipt is None:
        adding = Run((tool.name, "install", "--prefix", draft.prefix, "python"))
        return draft.warning(f"if it is meant to have Python, {adding}")
    packages = [each for each in draft.receipt.packages if each.source == "conda"]
    if not packages:
        return draft
    program = (tool.executable,) if tool.executable else otherwise
    if not program:
        return draft.refusing("tool-missing", "it takes conda, mamba or micromamba to make it")
    packages.sort(key=lambda each: each.name != "python")  # the others' scripts may need it
    # The tool checks an archive against the hash after its URL, before it runs any script of it.
    urls = [f"{each.url}#{each.digest}" if each.digest else str(each.url) for each in packages]
    listing = os.path.join(reinstall.staging_folder(draft.prefix), "explicit.txt")
    command = (*program, "install", "--yes", "--prefix", draft.prefix, "--file", listing)
    variables = dict(reinstall.UNSET)
    if draft.receipt.kind != "conda":
        variables |= {"CONDA_REGISTER_ENVS": "false", "MAMBA_REGISTER_ENVS": "false"}
    return draft.adding(
        Write(listing, "\n".join(["@EXPLICIT", *urls, ""])), Run(command, variables=variables)
    )


def _tool_for(draft: Plan, context: Context) -> Tool:
    """The one that made it, or else any of the three that is installed outside it."""
    own = draft.environment.tool if draft.environment else None
    root = root_above(draft.prefix, context)
    for name in sorted(TOOLS, key=lambda name: not (own and own.name == name)):
        tool = _tool(name, root, context)
        if tool.executable and not is_within(tool.executable, draft.prefix):
            return tool
    return Tool("conda")


def _unpacked(folder: str, context: Context) -> Iterator[str]:
    """The packages in a cache. mamba nests them by their URLs, as ``https/HOST/CHANNEL/…``."""
    for name, kind in context.disk.listing(folder).items():
        if kind == "folder" and name != "cache":
            inner = os.path.join(folder, name)
            is_package = "info" in context.disk.listing(inner)
            yield from [inner] if is_package else _unpacked(inner, context)


def caches(context: Context) -> Iterator[ToolCache]:
    """Each ``pkgs`` folder. conda merges its settings, so it may clean the others at once."""
    disk, settings = context.disk, conda_settings(context)
    keys = ("pkgs_dirs", *_SOFTLINKS)
    documents = [read_yaml(file, context, mentioning=keys) for file in settings.rc_files]
    spelled: list[object] = [*(context.variable("CONDA_PKGS_DIRS") or "").split(",")]
    for value in (document.get("pkgs_dirs") for document in documents):
        spelled += value if isinstance(value, list) else []
    usual = (*settings.roots, context.in_home(".conda"), context.in_home(".mamba"))
    folders = [*(_expand(each, context) for each in spelled), *_each_in(usual, ["pkgs"])]
    symlinks = None
    for key in _SOFTLINKS:
        variables = (context.variable(f"{name}_{key.upper()}") for name in ("CONDA", "MAMBA"))
        if any(map(as_boolean, (*variables, *(document.get(key) for document in documents)))):
            symlinks = key
    for folder in _existing(folders, context):
        if not disk.is_file(os.path.join(folder, "urls.txt")):  # by which conda knows a cache
            continue
        tools = [_tool(name, os.path.dirname(folder), context) for name in TOOLS]
        tool = next((each for each in tools if each.executable), tools[0])
        pointers: dict[str, str | None] = {"CONDA_PKGS_DIRS": folder}
        root = min(settings.roots, key=lambda each: each != os.path.dirname(folder), default=None)
        if root and tool.name != "conda":
            pointers["MAMBA_ROOT_PREFIX"] = root
        prunings = _prunings(folder, tool, root, context)
        yield ToolCache("conda", folder, tool, prunings, pointers, (), symlinks)


def _prunings(folder: str, tool: Tool, root: str | None, context: Context) -> tuple[Pruning, ...]:
    """The tools differ in which packages they take to be in use.

    conda goes by hard links, and does not look into mamba's nested folders. mamba goes by the
    records of its root and of the environments in that root's ``envs``.
    """
    disk, is_conda = context.disk, tool.name == "conda"
    unpacked, index = set(_unpacked(folder, context)), os.path.join(folder, "cache")
    if is_conda:
        unseen = set(disk.children(folder)) - unpacked - {index}
        kept = {each for each in unpacked if os.path.dirname(each) != folder}
    else:
        prefixes = [root, *disk.children(os.path.join(root, "envs"))] if root else []
        records = {n for each in prefixes for n in disk.listing(os.path.join(each, "conda-meta"))}
        unseen, kept = set(), {p for p in unpacked if os.path.basename(p) + ".json" in records}
    clean, unused = ("clean", "--yes"), tuple(sorted(unpacked - kept))
    return (
        Pruning(clean, (folder,), "--tarballs", spared=tuple(sorted(unseen | kept))),
        Pruning(clean, (index,), "--index-cache"),
        Pruning(clean, unused, "--packages", linkable=True, spares_shared=is_conda),
    )


LOCATOR = Locator(
    manager="conda",
    kinds={"conda": "Conda"},
    pet_tools={"conda": "Conda", "mamba": "Mamba", "micromamba": "Mamba"},
    variables=VARIABLES,
    settings_with_variables=SETTINGS_AT_HOME,
    discovery=Discovery(find=find, run="never", styles=("conda",), claim=claim),
    projects=ProjectRules(
        markers=PROJECT_FILES, owned=owned, project_files=PROJECT_FILES, lies_anywhere=True
    ),
    choice=ChoiceRules(prefer=prefer, role="declaration", active_variables=("CONDA_PREFIX",)),
    upkeep=Upkeep(caches=caches, plan_removal=plan_removal, sync=sync, plan_repair=plan_repair),
)
