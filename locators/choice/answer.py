"""The errand behind ``which``: decide, tell whether that is certain, and fill in the rest."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from msgspec.structs import replace

from pyroost.locators.choice import candidates
from pyroost.locators.choice.candidates import as_listed, found_in, why_none
from pyroost.locators.choice.chooser import Chooser, label
from pyroost.locators.choice.order import choose
from pyroost.locators.common.version_managers import choice_of_shims
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.locator import Preference, locators_of
from pyroost.locators.layouts.probe import system_folders
from pyroost.locators.layouts.projects import is_marked, starting_at
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import (
    Considered,
    Environment,
    Selection,
    incomplete,
    is_within,
    runs,
)

_MAX_NAMED = 3


def select(
    path: str,
    context: Context,
    others: Sequence[Environment] = (),
    of_plugins: Mapping[str, Preference] | None = None,
    *,
    ignore_active: bool = False,
) -> tuple[Selection, bool]:
    """The answer for the absolute ``path``, and whether it is final without any plug-in's word."""
    disk = context.disk
    kind = disk.kind(path)
    if kind == "missing":
        raise BadInput(f"{path} {why_none(path, context)}")
    if kind == "unknown":
        return incomplete(Selection(None, ""), _doubts(context, with_path=True)), True
    context = starting_at(path, without_active(context) if ignore_active else context)
    chooser = Chooser(context, others, of_plugins)
    decision = choose(chooser, path if kind == "file" else None)
    chosen = decision.environment

    # Describing an environment searches PATH for its tool, but choosing it may not have.
    with_path = not (chooser.is_stated and chosen and runs(chosen))
    doubts = _doubts(context, with_path)
    clauses = [decision.reason, *chooser.notes, *_disagreement(chooser, chosen)]
    # These two come after the doubts, as what they read changes no answer.
    clauses += [*_instead_by_shims(chooser, chosen), *_instead_of_active(chooser, chosen)]
    # A file that could not be parsed, or read at all, may have asked for something else.
    clauses += [*disk.notes.warnings, *_unread(context, with_path)]

    projects = [f for f in chooser.ancestors if f == context.start or is_marked(f, context)]
    chosen = chosen and as_listed(chosen, projects, context)
    considered = [
        Considered(each.environment and as_listed(each.environment, projects, context), each.reason)
        for each in _distinct(_considered(chooser, chosen), chosen, clauses)
    ]
    considered += [Considered(None, each) for each in disk.notes.warnings if each not in clauses]
    reason = "; ".join(dict.fromkeys(clauses))
    selection = replace(decision, environment=chosen, reason=reason, considered=tuple(considered))
    if not doubts:
        disk.wait_no_longer()
    return incomplete(selection, doubts), chooser.is_stated


def without_active(context: Context) -> Context:
    """The context of a shell that has left its environments, PATH included."""
    active = {name for tool in locators_of(context) for name in tool.choice.active_variables}
    kept = {name: value for name, value in context.variables.items() if name not in active}
    left = {preference.path for preference in candidates.of_shell(context)}
    path = tuple(each for each in context.path if left.isdisjoint((each, os.path.dirname(each))))
    return replace(context, variables=kept, path=path)


def from_outside(context: Context) -> Context:
    """The context in which to ask about other projects. It is the same from anywhere in the roots.

    Those are distrusted as a whole, so a workspace in them adds nothing.
    """
    real, roots = context.disk.real, context.distrusted
    apart = (w for w in context.workspaces if not any(is_within(real(w), each) for each in roots))
    return replace(without_active(context), workspaces=tuple(apart))


def _doubts(context: Context, with_path: bool) -> list[str]:
    """What did not finish, and so makes the answer incomplete."""
    disk = context.disk
    silent = _that_matter(disk.blocked_paths, with_path, context)
    return [
        *(f"no answer from {place}" for place in silent),
        *sorted(disk.notes.undecided.values()),
    ]


def _unread(context: Context, with_path: bool) -> list[str]:
    """Asking again would not open these, so the answer names them and is complete."""
    named = {notice.path for notice in context.disk.notes.notices}
    places = _that_matter(context.disk.forbidden - named, with_path, context)
    if len(places) > _MAX_NAMED:
        places[_MAX_NAMED:] = [f"{len(places) - _MAX_NAMED} more"]
    return [f"could not read {', '.join(places)}: permission denied"] if places else []


def _that_matter(places: Collection[str], with_path: bool, context: Context) -> list[str]:
    if with_path or not places:
        return sorted(places)
    places = sorted(places)  # looking at PATH may add to them
    searched = [*context.path, *system_folders(context)]
    searched += [context.disk.real(folder) for folder in searched]

    def is_only_on_path(place: str) -> bool:
        on_path = os.path.dirname(place) in searched or any(is_within(f, place) for f in searched)
        return on_path and not is_within(context.start or place, place)

    return [place for place in places if not is_only_on_path(place)]


def _disagreement(chooser: Chooser, chosen: Environment | None) -> list[str]:
    """What the project's tool would do instead, if a ``.venv`` file has overruled it."""
    if chooser.redirected is None or chosen is None:
        return []
    for tool, preference in candidates.of_tools("project", chooser.redirected, chooser.context):
        record = chooser.record(preference, tool, "never")
        if record is None:
            return [f"{tool.manager} itself would not use it: {preference.reason}"]
        if record.id != chosen.id:
            return [f"{tool.manager} itself would use {label(record)}"]
        break
    return []


def _instead_by_shims(chooser: Chooser, chosen: Environment | None) -> list[str]:
    """What typing ``python`` starts, if a version manager knows nothing of the answer."""
    context = chooser.context
    if not chooser.overrules_shims:
        return []
    for tool in locators_of(context):
        if tool.choice.role == "version" and candidates.is_in_charge(tool, context):
            preference = choice_of_shims(tool, chooser.start, context)
            record = preference and chooser.record(preference, tool, "never")
            if record and (chosen is None or record.id != chosen.id):
                return [f"{tool.manager} itself would start {label(record)}"]
            if chosen and record is None:
                return [f"{tool.manager} itself does not select it"]
    return []


def _instead_of_active(chooser: Chooser, chosen: Environment | None) -> list[str]:
    """What a file such as ``environment.yml`` names, if the active one has overruled it."""
    if chosen is None or not chooser.follows_shell:
        return []
    for folder in chooser.folders:
        for tool, preference in candidates.of_tools("declaration", folder, chooser.context):
            record = chooser.record(preference, tool, "never")
            if record is None:
                return [f"it overrules the project ({preference.reason})"]
            if record.id != chosen.id:
                return [f"it overrules the project, which names {label(record)}"]
            return []
    return []


def _considered(chooser: Chooser, chosen: Environment | None) -> Iterator[Considered]:
    """What was passed over, and what would have come next. This runs nothing."""
    yield from chooser.passed_over
    if chosen is None:
        return
    context = chooser.context
    projects = [folder for folder in chooser.ancestors if is_marked(folder, context)]
    rivals: list[tuple[Preference | None, str | None]] = [(chooser.active, None)]
    for folder in projects:
        tools = chain(
            candidates.of_projects_tools(folder, context),
            candidates.of_tools("version", folder, context),
        )
        rivals.append((candidates.of_any_dot_venv(folder, context), folder))
        rivals += [(preference, folder) for _, preference in tools]
    for preference, place in rivals:
        if preference:
            record = chooser.record(preference, run="never")
            outranked = f", but {label(chosen)} comes first" if record else ""
            yield Considered(record, chooser.spell(preference, place) + outranked)
    for folder in projects:
        for record in found_in(folder, context):
            if record.project == folder:
                yield Considered(record, f"it too belongs to {folder}")


def _distinct(
    considered: Iterable[Considered], chosen: Environment | None, said: list[str]
) -> Iterator[Considered]:
    """Each environment once, with its first reason, and nothing that the answer itself says."""
    seen = {*said, chosen.id if chosen else ""}
    for each in considered:
        key = each.environment.id if each.environment else each.reason
        if key not in seen:
            seen.add(key)
            yield each
