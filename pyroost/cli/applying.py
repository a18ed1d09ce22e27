"""What every command that changes environments does: show the plans, ask, apply and report.

Plans and results go to standard output. The question, the progress and what tools print go to
standard error. The daemon may plan, but only the user's own process asks and applies.
"""

import os
from argparse import Namespace
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial
from typing import TypeVar

from pyroost.actors.caller import Caller
from pyroost.actors.change.journal import has_journals
from pyroost.actors.change.messages import Event, PlanEnded, Remark, StepBegan, ToolOutput
from pyroost.cli import options
from pyroost.cli.console import COMPLETE, ERROR, NOTES, STDERR, USAGE, Console
from pyroost.cli.options import Parser
from pyroost.cli.reporting import amount
from pyroost.features.changing import apply, settle_journal
from pyroost.features.hook.allowing import leave_note
from pyroost.features.remove.trash import expire
from pyroost.features.text import literal
from pyroost.locators.model.plan import Call, Delete, Empty, Link, Plan, Result, Run, Write
from pyroost.locators.model.record import is_below
from pyroost.supervision import wire
from pyroost.supervision.deadlines import Deadline

T = TypeVar("T")

SCHEMA = 1


def add_options(parser: Parser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="show the plan, and change nothing")
    parser.add_argument("-y", "--yes", action="store_true", help="go ahead without asking")
    parser.add_argument(
        "--force", action="store_true", help="override the refusals that say it can be used"
    )
    options.add_json(parser)
    options.add_discovery(parser)


def add_now(parser: Parser) -> None:
    about = "free the space at once: empty them from the trash, keeping your own files"
    parser.add_argument("--now", action="store_true", help=about)


class Change:
    """One run of a command that changes environments. Get one from ``open_change``."""

    def __init__(self, caller: Caller, arguments: Namespace, console: Console) -> None:
        self.deadline: Deadline = arguments.deadline
        """For the planning. Applying has none."""
        self.results: list[Result] | None = None
        self.is_idle = False
        """Set by a planning which finds that there is nothing at all to write."""
        self._caller = caller
        self._arguments = arguments
        self._console = console
        self._outstanding: list[int] = []
        """The places in ``results`` of the plans that are being applied."""
        self._is_alone = False

    async def planned(self, shape: type[T], planning: Callable[[], Awaitable[T]]) -> T:
        """What ``planning`` gives. If that is to be applied, the daemon gets no further."""

        def only_reads() -> bool:
            return self._arguments.dry_run or self.is_idle

        return await planned(self._caller, self._console, shape, planning, only_reads)

    async def carry_out(
        self,
        plans: Sequence[Plan],
        *,
        asks: Callable[[Plan], bool] = lambda plan: True,
        passes_over: bool = False,
    ) -> int:
        """Show the plans, apply those that are not refused, and return the exit status.

        ``asks`` tells the plans that need the user's consent. For a command that ``passes_over``
        environments, a plan that is refused from the start is no error.
        """
        arguments, console = self._arguments, self._console
        if arguments.force:
            plans = [plan.forced() for plan in plans]
        self.results = [Result.unapplied(plan) for plan in plans]
        self._outstanding = [place for place, plan in enumerate(plans) if not plan.refusals]
        ready = [plans[place] for place in self._outstanding]
        self._is_alone = len(ready) == 1
        status = COMPLETE if passes_over or len(ready) == len(plans) else ERROR
        must_ask = not (arguments.yes or arguments.dry_run) and any(map(asks, ready))
        if not arguments.json:
            console.print_text(_plan_lines(plans, console, in_full=must_ask or arguments.dry_run))
        elif must_ask and console.can_ask:
            console.print_text(_plan_lines(plans, console, in_full=True), STDERR)
        if arguments.dry_run or not ready:
            return status
        if self.is_idle:
            for plan in ready:
                self._hear(PlanEnded(Result.of(plan, "done")))
            return status
        assert not console.is_served
        if must_ask and not console.can_ask:
            console.say("nothing was changed: add --yes to go ahead")
            return USAGE
        if must_ask and not await console.agrees():
            console.say("nothing was changed")
            return ERROR
        results = await apply(self._caller, ready, self._hear, arguments.invocation.variables)
        done = [result for result in results if result.status == "done"]
        if not arguments.json and len(results) > 1:
            console.print_text(_summary(done))
        if any(plan.uses_trash for plan in ready):
            await expire(self._caller, partial(show_event, console))
            console.write(STDERR, console.status_line(""))
        return status if len(done) == len(results) else ERROR

    def _hear(self, event: Event) -> None:
        console = self._console
        if not isinstance(event, PlanEnded):
            return show_event(console, event)
        assert self.results is not None
        self.results[self._outstanding.pop(0)] = event.result
        if not self._arguments.json:
            console.write(STDERR, console.status_line(""))
            console.print_text(_result_lines(event.result, is_alone=self._is_alone))


@asynccontextmanager
async def open_change(
    caller: Caller, arguments: Namespace, console: Console
) -> AsyncIterator[Change]:
    """Settle what a kill left, so that the block can plan. After it, even on Ctrl-C, sum up."""
    change = Change(caller, arguments, console)
    if not arguments.dry_run and (arguments.yes or console.can_ask):
        change.deadline = await settled(caller, console, arguments.deadline)
    try:
        yield change
    finally:
        if not change.is_idle and any(result.status == "done" for result in change.results or ()):
            leave_note(console.line.variables)
        if arguments.json and change.results is not None:
            console.print_json({"schema": SCHEMA, "changes": change.results})


async def settled(caller: Caller, console: Console, deadline: Deadline) -> Deadline:
    """Settle what a kill left, which the daemon may not do. Returns the deadline to go on with."""
    if not console.is_served:
        return await settle_journal(caller, deadline, partial(show_event, console))
    if (await caller.read(has_journals, deadline=deadline, cached=False)).value:
        console.require_own_process("an earlier change may have to be settled first")
    return deadline


async def planned(
    caller: Caller,
    console: Console,
    shape: type[T],
    planning: Callable[[], Awaitable[T]],
    only_reads: Callable[[], bool] = lambda: False,
) -> T:
    """What ``planning`` gives. The daemon leaves it as a note, for the user's process to go on.

    Each plan's fingerprint is checked when it is applied, whoever made it.
    """
    if console.notes:
        noted: T = wire.decode(console.notes, shape)
        return noted
    plans = await planning()
    if console.is_served:
        for manager in caller.runtime.statistics().managers:
            if manager.state != "running":  # what it missed may be a reason to refuse
                console.require_own_process(f"in the daemon, {manager.name}: {manager.last_crash}")
        if not only_reads():
            console.write(NOTES, wire.encode(plans))
            await console.flush()
            console.require_own_process("the daemon has planned it, and changes nothing")
    return plans


def show_event(console: Console, event: Event) -> None:
    """Pass on what tools and the child say. At a terminal, also show the step in hand."""
    console.write(STDERR, console.status_line(""))
    match event:
        case ToolOutput(line):
            console.print_lines([literal(line.expandtabs())], STDERR)
        case Remark(message):
            console.say(message)
        case StepBegan(_, description) if console.takes_escapes(STDERR):
            console.write(STDERR, console.status_line(console.for_people(description, STDERR)))
        case StepBegan(_, description) if console.is_terminal(STDERR) and console.verbose:
            console.print_text([description], STDERR)


def _plan_lines(plans: Sequence[Plan], console: Console, *, in_full: bool) -> list[str]:
    """Unless ``in_full``, only the refusals: the other plans' results are about to follow."""
    lines = [] if plans else ["nothing to do"]
    for plan in plans:
        if plan.refusals:
            lines.append(f"will not {plan.action} {plan.prefix}")
            lines += [f"  {refusal.message}" for refusal in plan.refusals]
            if all(refusal.forceable for refusal in plan.refusals):
                lines.append("  --force overrides this")
        elif in_full:
            lines.append(f"{plan.action} {plan.prefix}{_gain(plan.bytes, [plan])}")
            lines += [f"  warning: {warning}" for warning in plan.warnings]
            lines += [f"  because {plan.why}"] if plan.why else []
            lines += [f"  {step}" for step in (plan.steps if console.verbose else _gist(plan))]
    freed = [plan.bytes for plan in plans if plan.bytes and not plan.refusals]
    if in_full and len(freed) > 1:
        noun = "caches" if plans[0].action == "prune" else "environments"
        lines.append(f"{len(freed)} {noun} in all{_gain(sum(freed), plans)}")
    if any(plan.action == "prune" and not plan.refusals for plan in plans):
        lines.append("This has no undo: a tool downloads or builds again what it needs.")
    return lines


def _gist(plan: Plan) -> list[str]:
    """The steps that bear on consent. Whatever is touched outside the prefix is always named."""
    rebuilds = plan.action in ("repair", "restore")
    inner = [
        s for s in plan.path_steps if isinstance(s, Write | Link) and is_below(s.path, plan.prefix)
    ]
    lines = []
    for step in plan.steps:
        match step:
            case Write() | Link() if len(inner) > 1 and step in inner:
                lines.append(f"write {len(inner)} files in it")
            case Run(command) if rebuilds:
                lines.append(f"run {os.path.basename(command[0])}")
            case Run(command, folder):
                words = (word.removeprefix(folder + os.sep) if folder else word for word in command)
                is_own = folder is None or is_below(plan.prefix, folder)
                lines.append(str(Run(tuple(words), None if is_own else folder)))
            case Call(is_notable=False) if rebuilds or plan.action in ("sync", "undo"):
                pass
            case _ if str(step) != f"{plan.action} {plan.prefix}":
                lines.append(str(step))
    return list(dict.fromkeys(lines))


def _gain(size: int, plans: Sequence[Plan]) -> str:
    """Only hashing tells how much of an environment is the user's own, and so stays."""
    frees = any(isinstance(step, Empty | Delete) for plan in plans for step in plan.steps)
    clause = f"freeing up to {amount(size)}" if frees else f"moving {amount(size)} to the trash"
    clause = f"freeing about {amount(size)}" if plans[0].action == "prune" else clause
    return f", {clause}" if size else ""


def _summary(done: Sequence[Result]) -> list[str]:
    """How to take the change back, and how much space comes back when."""
    kept = [result for result in done if result.kept_until]
    size = sum(result.bytes for result in kept or done)
    if not kept:
        is_removal = any(result.action == "remove" for result in done)
        lines = [f"{amount(size)} freed in all"] if size and len(done) > 1 else []
        return lines + ["`pyroost restore ENV` installs it again, with your own files"] * is_removal
    is_undoable = kept[0].action in ("remove", "repair", "sync")
    line = "`pyroost undo` takes this back" if is_undoable else "What it displaced is in the trash"
    if size:
        day = datetime.fromisoformat(kept[0].kept_until or "").astimezone().date()
        line += f"; {amount(size)} comes free after {day}, or by `pyroost trash empty`"
    return [line]


def _result_lines(result: Result, *, is_alone: bool) -> list[str]:
    line = f"{result.status}: {result.action} {result.prefix}"
    if result.bytes and not result.kept_until:
        line += f", which freed {amount(result.bytes)}"
    if result.reason:
        line += f": {result.reason}"
    if is_alone and result.status == "done":
        line = ". ".join([line, *_summary([result])])
    warnings = result.warnings if result.status == "done" else ()
    return [line, *(f"  warning: {warning}" for warning in warnings)]
