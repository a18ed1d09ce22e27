"""pipx.

Each application has ``<home>/venvs/<package>``, marked by ``pipx_metadata.json``. The pip
backend adds ``<home>/shared``. pipx has changed its default home, so every former one is read.
"""

import json
import os
from collections.abc import Iterator

from pyroost.locators.common.project_tools import folders_in
from pyroost.locators.common.related_files import removing_launchers, removing_links_in
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import find_tool, real_folders, user_data
from pyroost.locators.layouts.locator import Claim, Discovery, Layout, Locator, Upkeep
from pyroost.locators.model.plan import Plan
from pyroost.locators.packages.reinstall import kept_text, rewriting
from pyroost.locators.packages.site_folders import folders_in as site_packages_in

_COMPLETIONS = ("bash-completion/completions", "zsh/site-functions", "fish/vendor_completions.d")

_METADATA = "pipx_metadata.json"


def homes(context: Context) -> list[str]:
    usual = [os.path.join(user_data(context), "pipx"), context.in_home(".local", "pipx")]
    if context.windows:
        usual += [os.path.join(usual[0], "pipx"), context.in_home("pipx")]
    else:
        usual.append(context.variable_path("PIPX_GLOBAL_HOME") or context.root + "/opt/pipx")
    chosen = context.variable_path("PIPX_HOME")
    return [chosen, *usual] if chosen else usual


def _shared_environments(context: Context) -> frozenset[str]:
    usual = (os.path.join(home, "shared") for home in homes(context))
    return real_folders((context.variable_path("PIPX_SHARED_LIBS"), *usual), context)


def find(context: Context) -> Iterator[str]:
    yield from folders_in((os.path.join(home, "venvs") for home in homes(context)), context)
    yield from sorted(_shared_environments(context))


def claim(layout: Layout, context: Context) -> Claim | None:
    if _METADATA in layout.names:
        return Claim("pipx", find_tool("pipx", context), layout.folder_name)
    # The walk sees every environment, and should not wait on pipx's folders for each.
    may_be_shared = layout.folder_name == "shared" or "PIPX_SHARED_LIBS" in context.variables
    if may_be_shared and layout.prefix in context.cached(_shared_environments):
        return Claim("pipx", find_tool("pipx", context), "shared")
    return None


def plan_removal(plan: Plan, context: Context) -> Plan:
    """pipx does not record where it put launchers and manuals, so its usual places are searched."""
    assert plan.environment
    if plan.environment.name == "shared":
        users = [each for each in find(context) if _uses_shared(each, context)]
        if users:
            reason = f"pipx's applications get their pip from it, such as {users[0]}"
            return plan.refusing("needed", reason, forceable=True)
    programs = _folders("BIN", "bin", context)
    launchers = [
        os.path.join(f, name) for f in programs for name in sorted(context.disk.listing(f))
    ]
    plan = removing_launchers(plan, launchers, context)
    manuals = [
        each for f in _folders("MAN", "share/man", context) for each in context.disk.children(f)
    ]
    shares = _folders("COMPLETION", "share", context)
    completions = [os.path.join(share, section) for share in shares for section in _COMPLETIONS]
    return removing_links_in(plan, [*manuals, *completions], context)


def _folders(what: str, usual: str, context: Context) -> list[str]:
    chosen = [context.variable_path(f"PIPX_{scope}{what}_DIR") for scope in ("", "GLOBAL_")]
    folders = [*chosen, context.in_home(".local", *usual.split("/"))]
    if not context.windows:
        folders.append(f"{context.root}/usr/local/{usual}")
    return [folder for folder in folders if folder]


def _uses_shared(prefix: str, context: Context) -> bool:
    paths = (os.path.join(site, "pipx_shared.pth") for site in site_packages_in(prefix, context))
    return any(context.disk.is_file(path) for path in paths)


def plan_repair(draft: Plan, context: Context) -> Plan:
    """``pipx reinstall`` would move every package that is not pinned to its newest version."""
    python = draft.environment
    try:
        metadata = json.loads(kept_text(draft, _METADATA, context))
    except (ValueError, RecursionError):
        return draft  # the shared environment has none
    if draft.refusals or not (python and isinstance(metadata, dict)):
        return draft
    metadata["python_version"] = f"Python {python.version}"
    if metadata.get("source_interpreter"):
        metadata["source_interpreter"] = {"__Path__": python.base_executable, "__type__": "Path"}
    return rewriting(draft, _METADATA, json.dumps(metadata, indent=4, sort_keys=True), context)


LOCATOR = Locator(
    manager="pipx",
    kinds={"pipx": "Venv"},
    variables=(
        *("PIPX_HOME", "PIPX_SHARED_LIBS", "PIPX_BIN_DIR", "PIPX_MAN_DIR", "PIPX_COMPLETION_DIR"),
        "PIPX_GLOBAL_*",
    ),
    discovery=Discovery(find=find, styles=("venv",), claim=claim),
    upkeep=Upkeep(plan_removal=plan_removal, plan_repair=plan_repair),
)
