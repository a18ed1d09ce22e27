"""conda, mamba and micromamba: any folder with ``conda-meta`` that pixi does not claim.

An environment has a name only if it is a root (``base``) or lies in a folder of named
environments. The first ``# cmd:`` line of ``conda-meta/history`` names the tool that made it.
"""

import os
import re
from collections.abc import Iterator

from pyroost.locators.common.belongings import unregistering
from pyroost.locators.common.project_tools import may_have_missed, program_of
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import read_lines
from pyroost.locators.disk.places import find_tool, real_folders, upwards
from pyroost.locators.layouts.locator import Claim, Layout, Locator, Preference, Recipe, SyncRequest
from pyroost.locators.layouts.projects import PIP_FILES, REPOSITORY_FOLDERS, folders_above
from pyroost.locators.layouts.trust import supplied_by_workspace
from pyroost.locators.model.patterns import lazy_pattern
from pyroost.locators.model.plan import Plan, Run, Unregister, Write
from pyroost.locators.model.record import Tool, is_within
from pyroost.locators.packages import remaking
from pyroost.locators.tools.conda import settings
from pyroost.locators.tools.conda.exports import name_and_prefix
from pyroost.locators.tools.conda.settings import (
    active_prefixes,
    conda_settings,
    is_root,
    root_above,
)

_PROJECT_FILES = ("environment.yml", "environment.yaml")
_COMMAND = lazy_pattern(rb"^# cmd: (.*)", re.MULTILINE)
_PROGRAM = lazy_pattern(
    rb"(?:^|[/\\])_?(micromamba|mamba|conda)(?:-env)?(?:\.exe|-script\.py|[/\\]__main__\.py)?\s",
    re.IGNORECASE,
)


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
    tool = context.disk.shared(_tool, _creator(layout.prefix, context), root, context=context)
    if tool.executable is None and (root := _creators_root(layout.prefix, context)):
        tool = _tool(tool.name, root, context)
    return Claim("conda", tool, name)


def _name(prefix: str, context: Context) -> str | None:
    parent, folder_name = os.path.split(prefix)
    if prefix in conda_settings(context).roots:
        return "base"
    # A named environment may hold a conda of its own, and so look like a root.
    if parent in context.disk.shared(_env_dirs, context=context) or root_above(prefix, context):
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
    return next((name for name in settings.TOOLS if _tool(name, None, context).executable), "conda")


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


def prefer(project: str, context: Context, *, quietly: bool = False) -> Preference | None:
    """An exported file has both keys, and its ``prefix`` may be from another machine."""
    for file in _PROJECT_FILES:
        name, prefix = name_and_prefix(os.path.join(project, file), context)
        if not (name or prefix):
            continue
        candidates = _named(name, project, context) if name else []
        if prefix and (path := context.expand(prefix, project)):
            candidates.append(path)
        for candidate in candidates:
            if _is_environment(candidate, context):
                return Preference(f"{file} names it", candidate)
        installed = (_tool(each, None, context).executable for each in settings.TOOLS)
        if not conda_settings(context).roots and not any(installed):
            if not quietly:  # the file is for those of the project's users who have conda
                path = os.path.join(project, file)
                message = f"ignored {path}, since no conda was found"
                context.disk.notice("setting-not-followed", message, path)
            return None
        fault = "was not found" if may_have_missed(context) else "has not been created"
        return Preference(f"{file} names {name or prefix}, which {fault}", None)
    return None


def _named(name: str, project: str, context: Context) -> list[str]:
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


def owned(project: str, context: Context) -> Iterator[str]:
    choice = prefer(project, context, quietly=True)
    if choice and choice.path:
        prefix = context.disk.real(choice.path)
        if _name(prefix, context) != "base":
            yield prefix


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
    files = [os.path.join(project, name) for name in _PROJECT_FILES if name in names]
    if not files or (existing and existing.kind != "conda"):
        return None
    makers = [existing.tool] if existing and existing.tool else []
    tools = [*makers, *(_tool(name, None, context) for name in settings.TOOLS)]
    installed = [tool for tool in tools if tool.executable]
    if not installed and any(name in names for name in PIP_FILES):
        return None
    program = program_of(installed[0] if installed else Tool("conda"))
    prefix = existing.prefix if existing and existing.prefix else _new_prefix(files[0], context)
    action = "update" if existing else "create"
    return Recipe(
        prefix=prefix,
        commands=((program, "env", action, "--file", files[0], "--prefix", prefix),),
        variables={"CONDA_ALWAYS_YES": "true", "MAMBA_ALWAYS_YES": "true"},
    )


def _new_prefix(file: str, context: Context) -> str:
    """The first place in which ``prefer`` will look, of those that this user can write to."""
    project = os.path.dirname(file)
    name, prefix = name_and_prefix(file, context)
    if name:
        for candidate in _named(name, project, context):
            folders = [each for each in upwards(candidate) if context.disk.is_folder(each)]
            if any(context.disk.call(_is_writable, each) for each in folders[:1]):
                return candidate
    return (context.expand(prefix, project) if prefix else None) or os.path.join(project, ".conda")


def _is_writable(path: str) -> bool:
    return os.access(path, os.W_OK)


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
    listing = os.path.join(remaking.staging_folder(draft.prefix), "explicit.txt")
    command = (*program, "install", "--yes", "--prefix", draft.prefix, "--file", listing)
    variables = dict(remaking.UNSET)
    if draft.receipt.kind != "conda":
        variables |= {"CONDA_REGISTER_ENVS": "false", "MAMBA_REGISTER_ENVS": "false"}
    return draft.adding(
        Write(listing, "\n".join(["@EXPLICIT", *urls, ""])), Run(command, variables=variables)
    )


def _tool_for(draft: Plan, context: Context) -> Tool:
    """The one that made it, or else any of the three that is installed outside it."""
    own = draft.environment.tool if draft.environment else None
    root = root_above(draft.prefix, context)
    for name in sorted(settings.TOOLS, key=lambda name: not (own and own.name == name)):
        tool = _tool(name, root, context)
        if tool.executable and not is_within(tool.executable, draft.prefix):
            return tool
    return Tool("conda")


LOCATOR = Locator(
    manager="conda",
    kinds={"conda": "Conda"},
    pet_tools={"conda": "Conda", "mamba": "Mamba", "micromamba": "Mamba"},
    variables=settings.VARIABLES,
    settings_with_variables=settings.SETTINGS_AT_HOME,
    find=find,
    run="never",
    styles=("conda",),
    claim=claim,
    markers=_PROJECT_FILES,
    owned=owned,
    prefer=prefer,
    project_files=_PROJECT_FILES,
    lies_anywhere=True,
    role="declaration",
    active_variables=("CONDA_PREFIX",),
    plan_removal=plan_removal,
    sync=sync,
    plan_repair=plan_repair,
)
