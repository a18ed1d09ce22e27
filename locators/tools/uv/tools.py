"""The environments of ``uv tool install``, each of which holds ``uv-receipt.toml``."""

import os
from collections.abc import Iterator

from pyroost.locators.common.project_tools import folders_in
from pyroost.locators.common.related_files import removing_launchers
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text, read_toml
from pyroost.locators.layouts.locator import Claim, Discovery, Layout, Locator, Upkeep
from pyroost.locators.model.plan import Plan
from pyroost.locators.model.versions import series
from pyroost.locators.packages.reinstall import kept_text, rewriting
from pyroost.locators.tools.uv.settings import state_folders, uv_tool

_RECEIPT = "uv-receipt.toml"


def find(context: Context) -> Iterator[str]:
    return folders_in(state_folders("tools", "UV_TOOL_DIR", context), context)


def claim(layout: Layout, context: Context) -> Claim | None:
    if _RECEIPT in layout.names:
        return Claim("uv-tool", uv_tool(context), layout.folder_name)
    return None


def plan_removal(plan: Plan, context: Context) -> Plan:
    """uv's own record says where it put each launcher."""
    record = read_toml(os.path.join(plan.prefix, _RECEIPT), context)
    entries = lookup(record, "tool", "entrypoints")
    paths = (
        [lookup_text(each, "install-path") for each in entries] if isinstance(entries, list) else []
    )
    launchers = [path for path in map(context.expand, filter(None, paths)) if path]
    return removing_launchers(plan, launchers, context)


def plan_repair(draft: Plan, context: Context) -> Plan:
    """uv has no command for it: ``upgrade`` refuses, and ``install`` forgets the pins."""
    import tomlkit

    if draft.refusals:
        return draft.warning("`uv tool install --force` would lose the pins in uv-receipt.toml")
    try:
        document = tomlkit.parse(kept_text(draft, _RECEIPT, context))
    except ValueError:
        return draft.warning(f"its {_RECEIPT} cannot be read, and is left as it is")
    python = draft.environment
    assert python and python.version
    request = lookup_text(document, "tool", "python")
    # Or else the next upgrade would look for the old one.
    if request and (os.path.isabs(request) or series(python.version) not in request):
        lookup(document, "tool")["python"] = python.base_executable
    return rewriting(draft, _RECEIPT, document.as_string(), context)


LOCATOR = Locator(
    manager="uv",
    kinds={"uv-tool": "Uv"},
    variables=("UV_TOOL_DIR",),
    discovery=Discovery(find=find, styles=("venv",), claim=claim),
    upkeep=Upkeep(plan_removal=plan_removal, plan_repair=plan_repair),
)
