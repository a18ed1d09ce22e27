"""The tools' caches: how much of each nothing uses, and the plans of ``clean --caches``.

Only a cache's own tool deletes from it. Deleting a hard link harms no environment, but deleting
what a symbolic link leads to does, and nothing in a cache tells of such a link, which may lie
where no search goes. So unpacked packages that a tool can install that way are pruned only by
``--force``, and even then only after every known environment has been seen to have no such link.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.reports import DeadlineExceeded, Report
from pyroost.features.measuring import OnMeasured, measurable, measure_trees
from pyroost.features.remove.receipts import missing_tree, stored_items
from pyroost.features.requests import falling_short, first_part
from pyroost.features.text import first_few
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import upwards
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.disk.sizes import Ledger, Tree
from pyroost.locators.layouts.locator import locators_of
from pyroost.locators.model.cache import Pruning, ToolCache
from pyroost.locators.model.plan import Plan, Refusal, Run
from pyroost.locators.model.record import Environment, is_within
from pyroost.locators.packages.site_folders import own_folders
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller

_TIMEOUT = 2.0
_MOST_OPERANDS = 200
"""Windows limits the length of a command."""
_UNSEEN_LINKS = (
    "an environment outside the searched folders breaks if it has symbolic links into this cache"
)


class CacheSize(Struct, frozen=True):
    """The disk space that one tool's cache takes, without the listed environments in it."""

    tool: str
    path: str
    bytes: int
    unused_bytes: int
    """What no environment shares, links to or lives in."""
    size_complete: bool


class Found(Struct, frozen=True):
    """A cache as it is now, less the homes that are empty and the prunings with nothing to do."""

    cache: ToolCache
    folders: frozenset[str]
    """The parts in which it is measured."""
    inodes: dict[str, int]
    """Of its prunings' witnesses."""
    draft: Plan
    """A plan with no steps, which is stale once an environment has been made in the cache."""


class Places(Struct, frozen=True):
    """What there is to measure, beside the environments."""

    caches: tuple[Found, ...] = ()
    others: tuple[str, ...] = ()
    """Further folders that may link into a cache, such as those that an undo would bring back."""
    gaps: tuple[str, ...] = ()
    """Why there may be more of either."""


class Survey(NamedTuple):
    """The measures of the environments and the caches, and what ties one to the other."""

    caches: Sequence[Found]
    trees: dict[str, Tree]
    users: frozenset[str]
    """The environments, and the places' ``others``."""
    links: dict[str, str]
    """For each folder of a cache that a symbolic link leads into, a user that has such a link."""
    gaps: list[str]
    """Why there may be more users, or more links."""

    def trees_of(self, found: Found) -> list[Tree]:
        """An environment that lives in the cache counts only as itself."""
        return [self.trees[folder] for folder in found.folders - self.users]


async def look_for_caches(
    caller: Caller, deadline: Deadline, installations: tuple[Environment, ...] = ()
) -> Places:
    """Find the caches. The packages of these ``installations`` are among the ``others``."""
    try:
        outcome = await caller.read(
            find_places, installations, deadline=deadline, timeout=_TIMEOUT, cached=False
        )
    except DeadlineExceeded as error:
        return Places(gaps=(str(error),))
    gaps = [notice.message for notice in outcome.notices]
    gaps += [] if outcome.status == "ok" else [outcome.reason or "part of it did not answer"]
    return replace(outcome.value, gaps=(*outcome.value.gaps, *gaps))


async def survey(
    caller: Caller,
    prefixes: Sequence[str],
    places: Places,
    deadline: Deadline,
    on_measured: OnMeasured = None,
    traced: Sequence[Environment] = (),
) -> Survey:
    """Measure the places, and these environments, which must be all that are known."""
    users = [*prefixes, *(places.others if places.caches else ())]
    folders = [*users, *(folder for found in places.caches for folder in sorted(found.folders))]
    trees = await measure_trees(caller, folders, deadline, traced=traced, on_measured=on_measured)
    homes = [home for found in places.caches for home in found.cache.homes if home in trees]
    sources = {folder: trees[folder] for folder in (*homes, *users)}
    gaps = [
        f"not all of {folder} could be read"
        for folder, tree in sources.items()
        if not tree.is_whole
    ]
    spelled = {target: folder for folder in sources for target in sorted(trees[folder].links)}
    links: dict[str, str] = {}
    if places.caches and spelled:
        try:
            real = await caller.read(
                real_paths, tuple(spelled), deadline=deadline, timeout=_TIMEOUT, cached=False
            )
            gaps += [f"no answer from {path}" for path in real.blocked_on]
            for target, source in zip(real.value, spelled.values(), strict=True):
                part = next(filter(trees.__contains__, upwards(target)), None)
                if part and part not in sources and part not in links:
                    links |= dict.fromkeys(upwards(part), source)
        except DeadlineExceeded as error:
            gaps.append(str(error))
    return Survey(places.caches, trees, frozenset(users), links, [*places.gaps, *gaps])


def cache_sizes(seen: Survey) -> list[CacheSize]:
    """Those that hold anything, with the most that is unused first."""
    sizes = []
    for found in seen.caches:
        cache, trees = found.cache, seen.trees_of(found)
        ledger = Ledger.of(trees)
        used = {*cache.homes, *seen.links} - {cache.folder}
        unused = Ledger.of(tree for tree in trees if tree.prefix not in used).freed
        is_whole = all(tree.is_whole for tree in trees)
        total = ledger.freed + ledger.kept
        sizes.append(CacheSize(cache.name, cache.folder, total, unused, is_whole))
    return sorted(sizes, key=lambda size: (-size.unused_bytes, size.path))


async def plan_pruning(
    caller: Caller,
    deadline: Deadline,
    measuring_time: float | None,
    on_measured: OnMeasured = None,
    *,
    force: bool = False,
) -> tuple[list[Plan], Report]:
    """A plan for each cache that has something to prune, and the listing behind them.

    With ``force``, the user vouches that no environment out of sight links into a cache.
    """
    # An environment that is missed may link into a cache, so look further than usual.
    context = caller.context
    wider = replace(context, workspaces=tuple(dict.fromkeys((*context.workspaces, context.home))))
    await caller.configure(replace(caller.setup, context=wider))
    listing = deadline if measuring_time else first_part(deadline)
    report = await caller.look("all", listing, fresh=True)
    if measuring_time:
        deadline = caller.deadline_after(measuring_time)
    systems = tuple(record for record in report.environments if record.kind == "system")
    places = await look_for_caches(caller, deadline, systems)
    seen = await survey(caller, measurable(report.environments), places, deadline, on_measured)
    if seen.gaps:
        report = falling_short(report, "caches", first_few(seen.gaps, 2))
    gaps = [each.reason or each.name for each in report.managers if each.status != "ok"]
    plans = [_plan(found, seen._replace(gaps=gaps), force) for found in seen.caches]
    return [plan for plan in plans if plan.steps or plan.refusals], report


def _plan(found: Found, seen: Survey, force: bool) -> Plan:
    cache = found.cache
    ledger = Ledger.of(tree for tree in seen.trees_of(found) if tree.prefix not in cache.homes)
    device = seen.trees[cache.folder].device
    risk = _risk_of_links(cache, seen)
    # For each folder, something in it that has to stay.
    residents = {
        folder: each for each in (*cache.homes, *sorted(seen.users)) for folder in upwards(each)
    }
    chosen, doubts = [], {}
    for pruning in cache.prunings:
        if any(ledger.is_kept(device, found.inodes.get(file, 0)) for file in pruning.witnesses):
            continue
        is_linked = any(each in seen.links for each in set(pruning.folders) - {cache.folder})
        doubt = risk if pruning.linkable or is_linked else None
        if doubt := doubt or _risk_to_residents(pruning, cache, residents):
            doubts[doubt.code] = doubt
        elif pruning.linkable and not force:
            advice = "if you never install that way, run `pyroost clean --caches --force`"
            message = f"its packages stay: {_UNSEEN_LINKS}; {advice}"
            doubts["may-be-linked"] = Refusal("may-be-linked", message, forceable=True)
        else:
            chosen.append(pruning)
    if not chosen:
        return replace(found.draft, refusals=tuple(doubts.values()))
    if cache.tool.executable is None:
        reason = f"{cache.tool.name} is not installed, or not on PATH"
        return found.draft.refusing("tool-missing", reason)
    steps = [Run((cache.tool.executable, *words), None, cache.variables) for words in _runs(chosen)]
    doomed = {
        folder
        for each in chosen
        for folder in each.folders
        if not (each.spares_shared and seen.trees[folder].shared)
    }
    trees = [seen.trees[folder] for folder in doomed]
    unshared = {
        inode: size
        for tree in trees
        for inode, size, _, _ in tree.shared
        if not ledger.is_kept(device, inode)
    }
    size = sum(tree.exclusive_bytes for tree in trees) + sum(unshared.values())
    plan = replace(found.draft, bytes=size).adding(*steps)
    if any(each.linkable for each in chosen):
        plan = plan.warning(_UNSEEN_LINKS)
    return plan.warning(*(doubt.message for doubt in doubts.values()))


def _risk_of_links(cache: ToolCache, seen: Survey) -> Refusal | None:
    """Why an environment may need the cache's unpacked packages.

    Where one environment links to them, so may others that were not found. And one run of conda
    cleans all its caches. So this holds for every package of every cache of the tool.
    """
    for other in (found.cache for found in seen.caches if found.cache.name == cache.name):
        if other.symlinks:
            reason = f"with the setting {other.symlinks}, environments link to them"
            return Refusal("linked", f"its packages stay: {reason}")
        if user := seen.links.get(other.folder):
            reason = f"{user} has symbolic links to them"
            return Refusal("linked", f"its packages stay: {reason}")
    if seen.gaps:
        reason = f"an environment that was missed may link to them: {first_few(seen.gaps, 2)}"
        return Refusal("incomplete", f"its packages stay: {reason}")
    return None


def _risk_to_residents(
    pruning: Pruning, cache: ToolCache, residents: Mapping[str, str]
) -> Refusal | None:
    for folder in pruning.folders:
        if needed := residents.get(folder):
            command = " ".join((cache.tool.name, *pruning.arguments))
            return Refusal("holds-environments", f"`{command}` is not run: it may break {needed}")
    return None


def _runs(prunings: Iterable[Pruning]) -> Iterator[tuple[str, ...]]:
    """The arguments of each run of the tool."""
    operands: dict[tuple[str, ...], list[str]] = {}
    for each in prunings:
        operands.setdefault(each.arguments, []).extend(filter(None, [each.operand]))
    for arguments, words in operands.items():
        for start in range(0, len(words) or 1, _MOST_OPERANDS):
            yield (*arguments, *words[start : start + _MOST_OPERANDS])


def find_places(context: Context, installations: tuple[Environment, ...]) -> Places:
    """An errand: the caches that hold anything, and what the trash keeps."""
    disk = context.disk
    items = [item for item in stored_items(context).values() if not item.emptied]
    gaps = tuple(filter(None, (missing_tree(item, context) for item in items)))
    others = [item.tree for item in items if item.tree]
    others += [folder for record in installations for folder in own_folders(record, context)]
    finders = filter(None, (locator.upkeep.caches for locator in locators_of(context)))
    caches = {cache.folder: cache for find in finders for cache in find(context)}
    # A setting may name the home folder, or one above it, which is no tool's to prune.
    own = [each for each in caches.values() if not is_within(disk.real(context.home), each.folder)]
    found = tuple(_found(cache, context) for cache in own if disk.listing(cache.folder))
    return Places(found, tuple(map(disk.real, others)), gaps)


def _found(cache: ToolCache, context: Context) -> Found:
    disk = context.disk

    def filled(folders: Iterable[str]) -> tuple[str, ...]:
        return tuple(each for each in folders if disk.real(each) == each and disk.listing(each))

    prunings = [replace(each, folders=filled(each.folders)) for each in cache.prunings]
    witnesses = {file: disk.status(file) for each in prunings for file in each.witnesses}
    draft = Plan(action="prune", prefix=cache.folder)
    homes = tuple(filter(disk.listing, cache.homes))
    parts = [folder for each in prunings for folder in (*each.folders, *filled(each.spared))]
    return Found(
        replace(cache, prunings=tuple(each for each in prunings if each.folders), homes=homes),
        frozenset({cache.folder, *filled(homes), *parts}),
        {file: status.st_ino for file, status in witnesses.items() if status},
        with_fingerprint(draft, context, cache.homes),
    )


def real_paths(context: Context, paths: tuple[str, ...]) -> list[str]:
    """An errand. Only the folders are resolved: the links may be as many as the files."""
    parts = map(os.path.split, paths)
    return [os.path.join(context.disk.real(folder), name) for folder, name in parts]
