"""``repair``: mend an environment in place if that is enough, or else rebuild it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pyroost.actors.reports import Report
from pyroost.features.changing import whole
from pyroost.features.naming import Listing, find_named
from pyroost.features.projects import unsearched
from pyroost.features.remove.containers import made_in_containers
from pyroost.features.remove.planning import examined
from pyroost.features.remove.receipts import (
    make_receipt,
)
from pyroost.features.remove.refusals import protecting
from pyroost.features.repair.bases import (
    Series,
    as_base,
    chosen_python,
    closest_base,
    config_text,
    is_for_another_machine,
    library_path_advice,
    list_in_time,
    rebased,
    relinking_steps,
)
from pyroost.features.repair.pins import with_pins
from pyroost.features.repair.rebuild import checking_steps, rebuilding, with_tools_part
from pyroost.features.repair.references import following_the_move
from pyroost.features.repair.relocate import Relocation
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.layouts.locator import locator_of
from pyroost.locators.layouts.probe import supplied_by_workspace
from pyroost.locators.layouts.pyvenv import CONFIG, parse_config
from pyroost.locators.layouts.venv import scripts_folder
from pyroost.locators.model.plan import ASIDE, Link, Plan, Replace, Write
from pyroost.locators.model.record import REPAIRABLE, Environment, is_cached, is_within, runs
from pyroost.locators.model.versions import pep440, series
from pyroost.locators.packages.installed import Installed, read_packages
from pyroost.locators.packages.reinstall import former_place
from pyroost.locators.packages.site_folders import folders_in, own_folders
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.processes.usage import processes_using

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller

_FOR_ANOTHER_MACHINE = ("wrong-architecture", "wrong-platform")
"""It may still be in use there, so only the user's choice of a Python gets it rebuilt."""
NOT_BROKEN = ("installation", "never-had-python", "cached", "library-path")
"""The refusals of what has such a problem, and yet is no broken environment."""
_BARE_CONFIG = {"home": "", "include-system-site-packages": "false", "version": ""}
_SERIES = re.compile(r"(\d+\.\d+)t?/site-packages$", re.MULTILINE)
_WHEEL_TAG = re.compile(r"^Tag: (\S+)", re.MULTILINE)


async def repairs(
    caller: Caller, named: Mapping[str, str], python: str | None, deadline: Deadline
) -> list[Plan]:
    """Plan a repair for each name. ``named`` has what the user typed, and that as a path.

    ``python`` is an absolute path, or a request such as ``3.13``.
    """
    report, records = await list_in_time(caller, "all", deadline), {}
    listing = Listing(caller, deadline, report)
    for word, path in named.items():
        found = await find_named(
            caller, word, path, "known", deadline, strict=True, listing=listing
        )
        records[found.id] = found
    return await _plans(caller, list(records.values()), report, python, deadline)


async def all_repairs(
    caller: Caller, python: str | None, deadline: Deadline, *, only_workspaces: bool
) -> tuple[list[Plan], Report]:
    """A plan for each environment that is broken, and the listing behind them.

    One that a container made may work there, so it has no plan, and the listing has a warning.
    """
    report = await list_in_time(caller, "all", deadline)
    records = list(report.environments)
    if only_workspaces:
        records = list((await list_in_time(caller, "project", deadline)).environments)
    broken = [
        each
        for each in records
        if each.problem and each.problem.code in REPAIRABLE and not is_cached(each)
    ]
    signs = whole(await caller.read(made_in_containers, tuple(broken), deadline=deadline))
    plans = await _plans(caller, [r for r in broken if r.id not in signs], report, python, deadline)
    plans = [p for p in plans if all(each.code not in NOT_BROKEN for each in p.refusals)]
    passed_over = [
        f"passed over {r.prefix}, which may work in a container: {signs[r.id]}. "
        "Name it to repair it for this machine."
        for r in broken
        if r.id in signs
    ]
    return plans, replace(report, warnings=(*report.warnings, *passed_over))


async def _plans(
    caller: Caller,
    records: Sequence[Environment],
    report: Report,
    python: str | None,
    deadline: Deadline,
) -> list[Plan]:
    chosen = await chosen_python(caller, python, report.environments, deadline)
    outcome = await caller.read(
        plan_and_vouch, tuple(records), report.environments, chosen, deadline=deadline, cached=False
    )
    plans, is_sound = outcome.value
    return list(plans if is_sound else whole(outcome)[0])


def plan_repairs(
    context: Context,
    records: tuple[Environment, ...],
    listed: tuple[Environment, ...],
    python: Environment | None,
) -> tuple[Plan, ...]:
    """An errand: a plan for each record, on the chosen ``python`` or one of ``listed``."""
    return plan_and_vouch(context, records, listed, python)[0]


def plan_and_vouch(
    context: Context,
    records: tuple[Environment, ...],
    listed: tuple[Environment, ...],
    python: Environment | None,
) -> tuple[tuple[Plan, ...], bool]:
    """An errand: the plans, and whether all that the environments themselves need has answered.

    Other projects may not have. That is only a warning, or one dead root would stop every repair.
    """
    chosen = as_base(python, context) if python else None
    repairs = [_Repair(record, context) for record in records]
    plans = [repair.plan(listed, chosen) for repair in repairs]
    plans = [with_fingerprint(plan, context, [plan.prefix]) for plan in plans]
    was_whole = not unsearched(context)
    plans = [
        with_fingerprint(repair.with_surroundings(plan, listed, chosen is not None), context)
        for repair, plan in zip(repairs, plans, strict=True)
    ]
    if was_whole and (places := unsearched(context)):
        context.disk.wait_no_longer()
        warning = f"{places} could not be searched, so no link or pin there is corrected"
        plans = [plan.warning(warning) if plan.steps else plan for plan in plans]
    return tuple(plans), was_whole


class _Repair:
    """Plans the repair of one environment, and then of what surrounds it."""

    def __init__(self, record: Environment, context: Context) -> None:
        self._record, self._context = record, context
        self._prefix = prefix = record.prefix or record.executable or ""
        self._draft = Plan(action="repair", prefix=prefix, environment=record)
        self._names = context.disk.listing(prefix)
        self._scripts = scripts_folder(prefix, self._names)
        self._config = parse_config(context.disk.text(os.path.join(prefix, CONFIG)) or "")
        self._base: Environment | None = None
        """The Python that it is to have, once ``plan`` has found one."""

    def plan(self, listed: tuple[Environment, ...], chosen: Environment | None) -> Plan:
        record, draft, problem = self._record, self._draft, self._record.problem
        code = problem.code if problem else None
        curable = (*REPAIRABLE, *(_FOR_ANOTHER_MACHINE if chosen else ()))
        if problem is None and chosen is None:
            return draft.warning("it has no problem, so there is nothing to do")
        if os.path.basename(self._prefix).startswith(ASIDE):
            return draft.refusing("aside", "it was set aside by a change, and belongs elsewhere")
        if problem and problem.code not in curable and not (chosen and runs(record)):
            return draft.refusing("not-repairable", f"{problem.message}: see `pyroost doctor`")
        python = record.base_executable or record.executable
        if not chosen and (advice := library_path_advice(python, self._context)):
            return draft.refusing("library-path", advice)
        if "conda-meta" in self._names and not self._config:
            return self._conda(chosen)
        if not (record.base_executable or self._config):
            reason = "it is a Python itself, or a link to one: install that again for this machine"
            return draft.refusing("installation", reason)
        version = self._version()
        had = Series.of(replace(record, version=version))
        if had is None:
            return draft.refusing("unknown-series", "nothing in it says which Python it is for")
        base = chosen or closest_base(had, version, self._own_base(), listed, self._context)
        if base is None:
            return with_tools_part(draft.refusing("no-python", had.how_to_get()), self._context)
        self._base = base
        installed = read_packages(record, self._context, inherited=False)
        can_mend = (
            os.path.basename(self._scripts) == "bin"  # on Windows, commands have the path built in
            and code not in _FOR_ANOTHER_MACHINE
            # virtualenv before 20 made no pyvenv.cfg, and linked to its base's files.
            and (self._config or code == "no-config")
        )
        if can_mend and had.includes(base) and self._can_load(installed, base):
            return self._mend(base)
        plan = self._rebuild(version, installed, base)
        digits = had.number.replace(".", "[.-]?")
        if not had.includes(base) and re.search(
            rf"(?<!\d){digits}(?!\d)", os.path.basename(self._prefix)
        ):
            reason = f"its name says {had}, so have its tool make another for the new Python"
            plan = plan.refusing("named-for-series", reason, forceable=True)
        return plan

    def with_surroundings(self, plan: Plan, listed: tuple[Environment, ...], chosen: bool) -> Plan:
        """Add what must change outside it, so that nothing leads to its old place or Python."""
        record, context, base = self._record, self._context, self._base
        if not plan.steps or plan.forced().refusals:
            return plan
        if former := former_place(self._prefix, context):
            plan = following_the_move(plan, former, listed, context)
        if base and (chosen or not self._has(base)):
            old = replace(record, version=self._version())
            plan = with_pins(plan, old, base, listed, context, chosen=chosen)
        return plan

    def _has(self, base: Environment) -> bool:
        """Whether it runs on this base already, and reaches it by a path that lasts."""
        disk = self._context.disk
        real = disk.real(base.executable or "")
        if not runs(self._record) or real != self._record.base_executable:
            return False
        links = map(disk.link_target, disk.children(self._scripts))
        names_real = real in links or self._config.get("home") == os.path.dirname(real)
        return real == base.executable or not names_real

    def _own_base(self) -> str | None:
        """Not if the repair would run it, and it may be a stranger's."""
        base = self._record.base_executable
        if base and not runs(self._record) and supplied_by_workspace(base, self._context):
            return None
        return base

    def _version(self) -> str | None:
        """That of the Python for which its packages were installed."""
        recorded = pep440(self._config.get("version_info")) or pep440(self._config.get("version"))
        problem = self._record.problem
        if problem and problem.code == "base-changed":
            return recorded
        version = self._record.version or recorded
        libraries = _SERIES.findall("\n".join(folders_in(self._prefix, self._context)))
        return libraries[0] if libraries and series(version or "") not in libraries else version

    def _can_load(self, installed: Installed, base: Environment) -> bool:
        """False if it came from a machine of another architecture, with compiled packages."""
        for package in installed.packages:
            wheel = self._context.disk.text(os.path.join(package.location, "WHEEL")) or ""
            if is_for_another_machine(_WHEEL_TAG.findall(wheel), base):
                return False
        return True

    def _mend(self, base: Environment) -> Plan:
        record, context, config = self._record, self._context, dict(self._config or _BARE_CONFIG)
        plan = self._draft
        if former := former_place(self._prefix, context):
            if not self._prefix.isprintable():
                return plan.refusing("odd-path", "its path has a character that no script can hold")
            relocation = Relocation(record, former, context)
            plan = plan.adding(*relocation.steps(self._scripts)).warning(*relocation.warnings)
            if config.get("command", "").endswith(" " + former):
                config["command"] = config["command"].removesuffix(former) + self._prefix
        python = None
        if not self._has(base):
            python = os.path.join(self._scripts, "python")
            plan = plan.adding(*relinking_steps(self._scripts, base, context))
            config |= rebased(config, base)
            if config.get("include-system-site-packages", "").lower() == "true":
                plan = plan.warning("it sees its base's packages, and the new base has others")
        if config != self._config:
            plan = plan.adding(Write(os.path.join(self._prefix, CONFIG), config_text(config)))
        to_be = replace(record, base_executable=base.executable, version=base.version)
        plan = with_tools_part(replace(plan, environment=to_be), context)
        if shared := self._folder_that_leads_out(plan):
            reason = f"{shared} is reached by a link out of it, and may be another environment's"
            return plan.refusing("links-out", reason)
        return plan.adding(*checking_steps(self._prefix, python, Series.of(base)))

    def _folder_that_leads_out(self, plan: Plan) -> str | None:
        """A folder that the plan would write to, and that only seems to lie in the prefix."""
        for step in plan.steps:
            if isinstance(step, Write | Link | Replace) and is_within(step.path, self._prefix):
                folder = self._context.disk.real(os.path.dirname(step.path))
                if not is_within(folder, self._prefix):
                    return folder
        return None

    def _conda(self, chosen: Environment | None) -> Plan:
        installed = read_packages(self._record, self._context, inherited=False)
        versions = [each.version for each in installed.packages if each.name == "python"]
        if chosen:
            reason = "its Python is one of its packages, so change that with its own tool"
            return self._draft.refusing("python-is-a-package", reason)
        if not versions:
            return with_tools_part(
                self._draft.refusing("never-had-python", "none of its packages is Python"),
                self._context,
            )
        return self._rebuild(versions[0], installed, None)

    def _rebuild(self, version: str | None, installed: Installed, base: Environment | None) -> Plan:
        record, context = self._record, self._context
        if former := former_place(self._prefix, context):
            follow = Relocation(record, former, context).follow
            moved = [
                replace(p, editable=p.editable and follow(p.editable)) for p in installed.packages
            ]
            installed = replace(installed, packages=tuple(moved))
        receipt = replace(make_receipt(record, context, installed), version=version)
        plan = self._unless_it_loses(replace(self._draft, receipt=receipt), installed)
        return rebuilding(plan.adding(Replace(self._prefix)), receipt, base, context)

    def _unless_it_loses(self, draft: Plan, installed: Installed) -> Plan:
        """A rebuild deletes the old folder, so it is refused wherever a removal is."""
        context = self._context
        plan = protecting(replace(draft, needs_idle=True), context)
        if removal := locator_of(self._record.kind, context).upkeep.plan_removal:
            plan = replace(plan, refusals=removal(plan, context).refusals)
        if plan.forced().refusals:
            return plan
        plan = with_fingerprint(plan, context, own_folders(self._record, context))
        users = processes_using([self._prefix], context.disk.real).get(self._prefix, [])
        return examined(plan, installed, users, context)[0]
