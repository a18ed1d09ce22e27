"""The cached environments of scripts with inline metadata (PEP 723): pyroost's and VS Code's.

An entry is ``<root>/<key>``, and ``<key>.lock`` stands beside it while it is being changed.
Discovery only reads. What is locked or could not be checked keeps its earlier record.

Subscribers hear of an entry again only if its interpreter or version changes. Since events must
reproduce the collection, its record leaves out what a rebuild may change besides those.
"""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.locator import (
    ChoiceRules,
    Claim,
    Discovery,
    Layout,
    Locator,
    Preference,
    Upkeep,
)
from pyroost.locators.model.plan import Plan
from pyroost.locators.scripts.cache import (
    KEY,
    LOCK_SUFFIX,
    SIDECAR,
    VARIABLES,
    certain_kind,
    editor_roots,
    inspect_entry,
    launcher_of,
    own_root,
    scripts_enabled,
    uncertain,
)
from pyroost.locators.scripts.metadata import ScriptMetadata
from pyroost.locators.scripts.routing import route
from pyroost.locators.tools.uv.indexes import index_digest, is_from_other_indexes
from pyroost.locators.tools.uv.scripts import kept_by_uv

_REMEDY = " (if no build is running, `pyroost script prune` frees it)"


def _roots(context: Context) -> list[str]:
    present = (root for root in editor_roots(context) if context.disk.kind(root) != "missing")
    return list(dict.fromkeys([own_root(context), *present]))


def find(context: Context) -> Iterator[str]:
    for root in _roots(context) if scripts_enabled(context) else ():
        try:
            yield from _valid_entries(root, context)
        except OSError as error:
            _keep(root, uncertain(root, error, context).reason, context)


def _valid_entries(root: str, context: Context) -> Iterator[str]:
    disk = context.disk
    kind = certain_kind(root, context)
    if kind != "folder":
        if kind != "missing":
            disk.notes.notice("missing", f"the script cache {root} is not a folder", root)
        return
    real = disk.real(root)
    listing = disk.read_listing(real)
    remedy = _REMEDY if real == disk.real(own_root(context)) else ""
    # A lock counts even without its entry, which a rebuild removes for a while.
    for name in sorted({name.removesuffix(LOCK_SUFFIX) for name in listing}):
        if name.startswith("."):  # an old entry, which a change has set aside
            continue
        if listing.get(name) == "folder" or KEY.fullmatch(name):
            verdict = inspect_entry(os.path.join(real, name), context)
            if verdict.state == "valid":
                yield os.path.join(real, name)
            elif verdict.state in ("locked", "uncertain"):
                reason = verdict.reason + (remedy if verdict.state == "locked" else "")
                _keep(os.path.join(root, name), reason, context)
    if set(disk.call(os.listdir, real)) != listing.keys():
        disk.notes.mark_unsettled()


def _keep(place: str, reason: str, context: Context) -> None:
    """Under both spellings: where a link to the root led before may be just what is unknown."""
    parent, name = os.path.split(place)
    for spelling in (place, os.path.join(context.disk.real(parent), name)):
        context.disk.notes.leave_undecided(spelling, reason)


def claim(layout: Layout, context: Context) -> Claim | None:
    name = layout.folder_name
    if not ((SIDECAR in layout.names or KEY.fullmatch(name)) and scripts_enabled(context)):
        return None
    roots = context.cached(_roots)
    spellings = [root for root in roots if context.disk.real(root) == layout.parent]
    if not spellings:
        return None
    layout.aliases = ()  # python3 and the like
    if layout.problem and layout.problem.code == "moved":  # the verdict has it, for builders
        layout.problem = None
    linked = (os.path.join(root, name) for root in spellings if root != layout.parent)
    return Claim("script", name=name, aliases=tuple(launcher_of(p, context) for p in linked))


def prefer_for_script(script: str, context: Context) -> Preference | None:
    """The environment for a script with inline metadata: one in pyroost's cache, or else uv's."""
    return route(script, context, kept_by_uv, _is_outdated)


def _is_outdated(prefix: str, metadata: ScriptMetadata, context: Context) -> bool:
    digest = index_digest(context) if metadata.dependencies else None
    return is_from_other_indexes(prefix, digest, context)


def plan_removal(plan: Plan, context: Context) -> Plan:
    return replace(plan, lock_beside=True)


def plan_repair(draft: Plan, _: Context) -> Plan:
    return draft.refusing("cached", "it is a script's, whose next run makes it again")


LOCATOR = Locator(
    manager="script",
    kinds={"script": "Venv"},
    variables=VARIABLES,
    discovery=Discovery(find=find, run="known", styles=("venv",), claim=claim),
    choice=ChoiceRules(prefer_for_script=prefer_for_script),
    upkeep=Upkeep(plan_removal=plan_removal, plan_repair=plan_repair),
)
