"""What every command that changes environments does: show the plans, ask, apply and report.

Plans and results go to standard output. The question, the progress and what tools print go to
standard error.
"""

import argparse
import os
import sys
from datetime import datetime

from pyroost.cli import options
from pyroost.cli.output import COMPLETE, ERROR, USAGE, print_json, print_lines
from pyroost.cli.reporting import amount
from pyroost.features.hook.allowing import leave_note
from pyroost.features.text import complain, literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Sequence
    from typing import Any

    from pyroost.actors.caller import Caller
    from pyroost.actors.change.messages import Event
    from pyroost.locators.model.plan import Plan, Result
    from pyroost.supervision.deadlines import Deadline

    MakePlans = Callable[[Caller, Deadline], Awaitable[Sequence[Plan]]]

SCHEMA = 1


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="show the plan, and change nothing")
    parser.add_argument("-y", "--yes", action="store_true", help="go ahead without asking")
    parser.add_argument(
        "--force", action="store_true", help="override the refusals that say it can be used"
    )
    options.add_json(parser)
    options.add_discovery(parser)


def add_now(parser: argparse.ArgumentParser) -> None:
    about = "free the space at once: empty them from the trash, keeping your own files"
    parser.add_argument("--now", action="store_true", help=about)


def for_measuring(arguments: argparse.Namespace, deadline: "Deadline") -> "Deadline":
    """The deadline of work that looks at every file."""
    from pyroost.actors.caller import starting_now

    seconds = options.measuring_time(arguments)
    return starting_now(seconds) if seconds else deadline


def carry_out(
    arguments: argparse.Namespace,
    make_plans: "MakePlans",
    fields: "dict[str, Any]",
    *,
    asks: "Callable[[Plan], bool]" = lambda plan: True,
    passes_over: bool = False,
    afterwards: "Callable[[Caller], Awaitable[None]] | None" = None,
) -> int:
    """Run a changing command, and return its exit status.

    ``fields`` describe the caller, as for ``run_as_caller``. The deadline bounds only the
    planning. ``asks`` tells the plans that need the user's consent. For a command that
    ``passes_over`` environments, a plan that is refused from the start is no error.
    ``afterwards`` is run if every plan was applied.
    """
    from pyroost.cli.local import run_tidily

    command = _Command(arguments, make_plans, asks, passes_over)

    async def work(caller: "Caller", deadline: "Deadline") -> int:
        status = await command.run(caller, deadline)
        if afterwards and status == COMPLETE and not arguments.dry_run:
            await afterwards(caller)
        return status

    try:
        return run_tidily(work, fields)
    finally:
        if any(result.status == "done" for result in command.results or ()):
            leave_note()
        if arguments.json and command.results is not None:  # after Ctrl-C too
            print_json({"schema": SCHEMA, "changes": command.results})
        sys.stdout.flush()


class _Command:
    def __init__(
        self,
        arguments: argparse.Namespace,
        make_plans: "MakePlans",
        asks: "Callable[[Plan], bool]",
        passes_over: bool,
    ) -> None:
        self._arguments = arguments
        self._make_plans = make_plans
        self._asks = asks
        self._passes_over = passes_over
        self._outstanding: list[int] = []
        """The places in ``results`` of the plans that are being applied."""
        self._is_alone = False
        self.results: list[Result] | None = None

    async def run(self, caller: "Caller", deadline: "Deadline") -> int:
        from pyroost.features.changing import apply, settle_journal
        from pyroost.features.remove.trash import expire
        from pyroost.locators.model.plan import Result

        arguments = self._arguments
        if not arguments.dry_run and (arguments.yes or can_ask()):
            deadline = await settle_journal(caller, deadline, self._hear)
        plans = await self._make_plans(caller, deadline)
        if arguments.force:
            plans = [plan.forced() for plan in plans]
        self.results = [Result.unapplied(plan) for plan in plans]
        self._outstanding = [place for place, plan in enumerate(plans) if not plan.refusals]
        ready = [plans[place] for place in self._outstanding]
        self._is_alone = len(ready) == 1
        status = COMPLETE if self._passes_over or len(ready) == len(plans) else ERROR
        must_ask = not (arguments.yes or arguments.dry_run) and any(map(self._asks, ready))
        if not arguments.json:
            print_lines(_plan_lines(plans, in_full=must_ask or arguments.dry_run))
            sys.stdout.flush()
        elif must_ask and can_ask():
            print(*_plan_lines(plans, in_full=True), sep="\n", file=sys.stderr)
        if arguments.dry_run or not ready:
            return status
        if must_ask and not can_ask():
            complain("nothing was changed: add --yes to go ahead")
            return USAGE
        if must_ask and not await agrees():
            complain("nothing was changed")
            return ERROR
        results = await apply(caller, ready, self._hear)
        done = [result for result in results if result.status == "done"]
        if not arguments.json and len(results) > 1:
            print_lines(_summary(done))
            sys.stdout.flush()
        if any(plan.uses_trash for plan in ready):
            await expire(caller, show_event)
            _clear_progress()
        return status if len(done) == len(results) else ERROR

    def _hear(self, event: "Event") -> None:
        from pyroost.actors.change.messages import PlanEnded

        if not isinstance(event, PlanEnded):
            return show_event(event)
        assert self.results is not None
        self.results[self._outstanding.pop(0)] = event.result
        if not self._arguments.json:
            _clear_progress()
            print_lines(_result_lines(event.result, is_alone=self._is_alone))
            sys.stdout.flush()


def show_event(event: "Event") -> None:
    """Pass on what tools and the child say. At a terminal, also show the step in hand."""
    from pyroost.actors.change.messages import Remark, StepBegan, ToolOutput

    _clear_progress()
    match event:
        case ToolOutput(line):
            print(literal(line.expandtabs()), file=sys.stderr)
        case Remark(message):
            complain(message)
        case StepBegan(_, description) if _can_redraw():
            # With wrapping off, it stays on the one line that the next event clears.
            print(f"\x1b[?7l{literal(description)}\x1b[?7h\r", end="", file=sys.stderr, flush=True)
        case StepBegan(_, description) if sys.stderr.isatty():
            print(literal(description), file=sys.stderr)


def _can_redraw() -> bool:
    """A dumb terminal, such as Emacs's shell, can only add lines."""
    return sys.stderr.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")


def _clear_progress() -> None:
    if _can_redraw():
        print("\x1b[K", end="", file=sys.stderr, flush=True)


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


async def agrees() -> bool:
    import trio

    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = await trio.to_thread.run_sync(sys.stdin.readline, abandon_on_cancel=True)
    return answer.strip().lower() in ("y", "yes")


def _plan_lines(plans: "Sequence[Plan]", *, in_full: bool) -> "list[str]":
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
            lines += [f"  because {plan.why}"] if plan.why else []
            lines += [f"  {step}" for step in plan.steps]
            lines += [f"  warning: {warning}" for warning in plan.warnings]
    freed = [plan.bytes for plan in plans if plan.bytes and not plan.refusals]
    if in_full and len(freed) > 1:
        lines.append(f"{len(freed)} environments in all{_gain(sum(freed), plans)}")
    return [literal(line) for line in lines]


def _gain(size: int, plans: "Sequence[Plan]") -> str:
    """Only hashing tells how much of an environment is the user's own, and so stays."""
    from pyroost.locators.model.plan import Delete, Empty

    frees = any(isinstance(step, Empty | Delete) for plan in plans for step in plan.steps)
    clause = f"freeing up to {amount(size)}" if frees else f"moving {amount(size)} to the trash"
    return f", {clause}" if size else ""


def _summary(done: "Sequence[Result]") -> "list[str]":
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


def _result_lines(result: "Result", *, is_alone: bool) -> "list[str]":
    line = f"{result.status}: {result.action} {result.prefix}"
    if result.bytes and not result.kept_until:
        line += f", which freed {amount(result.bytes)}"
    if result.reason:
        line += f": {result.reason}"
    if is_alone and result.status == "done":
        line = ". ".join([line, *_summary([result])])
    warnings = result.warnings if result.status == "done" else ()
    return [literal(line), *(literal(f"  warning: {warning}") for warning in warnings)]
