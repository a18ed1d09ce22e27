"""What lies outside an environment and is removed with it: links, launchers, entries in lists.

Each function takes a plan of removal and returns it with more steps. What they take away is noted
in the receipt, so that a restore can put it back.
"""

import os
from collections.abc import Iterable

from msgspec.structs import replace

from pyroost.locators.disk.context import Context
from pyroost.locators.model.plan import Plan, Remove, Unregister
from pyroost.locators.model.record import is_within


def removing_links(plan: Plan, paths: Iterable[str], context: Context) -> Plan:
    """Remove those of ``paths`` that are links into the prefix. Any other is someone else's."""
    for spelled in paths:
        if leads_into(spelled, plan.prefix, context):
            path = _own_path(spelled, context)
            if not is_within(path, plan.prefix) and Remove(path) not in plan.steps:
                assert plan.receipt
                links = plan.receipt.links | {path: context.disk.call(os.readlink, path)}
                plan = replace(plan, receipt=replace(plan.receipt, links=links))
                plan = plan.adding(Remove(path))
    return plan


def removing_links_in(plan: Plan, folders: Iterable[str], context: Context) -> Plan:
    """Remove the links in these folders that lead into the prefix."""
    for folder in folders:
        plan = removing_links(plan, context.cached(_links, folder), context)
    return plan


def removing_launchers(plan: Plan, paths: Iterable[str], context: Context) -> Plan:
    """A launcher is a link, or on Windows a copy of the program of that name in the prefix."""
    for path in paths:
        original = os.path.join(plan.prefix, "Scripts", os.path.basename(path))
        if context.disk.own_kind(path) == "link":
            plan = removing_links(plan, [path], context)
        elif context.windows and _same_contents(original, path, context):
            plan = plan.adding(Remove(_own_path(path, context)))
    return plan


def removing_file(plan: Plan, path: str, context: Context) -> Plan:
    """Remove a small file that only names the environment."""
    path, text = _own_path(path, context), context.disk.text(path)
    if text is None or Remove(path) in plan.steps or context.disk.own_kind(path) != "file":
        return plan
    return saving_in_receipt(plan, path, text).adding(Remove(path))


def saving_in_receipt(plan: Plan, path: str, text: str) -> Plan:
    """Have the receipt hold the text of a file that is to go."""
    assert plan.receipt
    return replace(plan, receipt=replace(plan.receipt, files=plan.receipt.files | {path: text}))


def unregistering(plan: Plan, step: Unregister) -> Plan:
    """Take the environment out of one of its tool's lists."""
    assert plan.receipt
    lists = tuple(dict.fromkeys((*plan.receipt.registered_in, step.path)))
    return replace(plan, receipt=replace(plan.receipt, registered_in=lists)).adding(step)


def removing_version(plan: Plan, context: Context) -> Plan:
    """For a tool that keeps a folder for each Python, and other names for it as links beside."""
    if "/Library/Frameworks/" in plan.prefix or os.path.basename(plan.prefix) == "install":
        reason = "it is only a part of its version's folder: remove that with its own tool"
        return plan.refusing("installation", reason)
    return removing_links_in(plan, [os.path.dirname(plan.prefix)], context)


def leads_into(path: str, prefix: str, context: Context) -> bool:
    """Whether it is a link that passes through the prefix: a venv's Python leads out again."""
    steps = context.disk.link_chain(path)[1:]
    return any(is_within(_own_path(step, context), prefix) for step in steps)


def _same_contents(first: str, second: str, context: Context) -> bool:
    try:
        return context.disk.read_quietly(first) == context.disk.read_quietly(second)
    except OSError:
        return False


def _own_path(path: str, context: Context) -> str:
    """With every link followed, except one at the end."""
    folder, name = os.path.split(path.rstrip(os.sep) or path)
    return os.path.normpath(os.path.join(context.disk.real(folder), name))


def _links(folder: str, context: Context) -> list[str]:
    entries = context.disk.listing(folder).items()
    return sorted(os.path.join(folder, name) for name, kind in entries if kind == "link")
