"""``pyroost watch``"""

import argparse
import sys

from pyroost.cli import options
from pyroost.cli.asking import caller_params, through_daemon
from pyroost.cli.output import COMPLETE, as_json, exit_when_unread, plain_values, print_lines
from pyroost.cli.reporting import location, plain_line, report_shortfalls
from pyroost.daemon import protocol
from pyroost.features.text import literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from pyroost.actors.messages import Selected
    from pyroost.actors.runtime import Runtime
    from pyroost.daemon.client import Client
    from pyroost.locators.model.record import Environment

EXAMPLES = """\
examples:
  pyroost watch                  this machine, and the project that you are in
  pyroost watch ~/code --json    one object a line: a snapshot, then each change

It runs until interrupted. --deadline bounds the first look."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_folders(parser)
    options.add_json(parser)
    options.add_discovery(parser)


def run(arguments: argparse.Namespace) -> int:
    params = caller_params(arguments) | options.folder_params(arguments) | {"watch": True}
    exit_when_unread()
    printer = _Printer(as_json=arguments.json)

    def on_notification(method: str, news: "Any") -> None:
        if method == protocol.COVERAGE:
            report_shortfalls(news.coverage)
        elif method == protocol.CHANGE:
            printer.print(news.change.type, news.change)

    def subscribe(client: "Client") -> None:
        client.call("subscribe", params, on_notification=on_notification)

    through_daemon(subscribe, arguments)  # returns only if there is no daemon, or once it has gone
    _watch_locally(params, printer)
    return COMPLETE


def _watch_locally(fields: "dict[str, Any]", printer: "_Printer") -> None:
    from pyroost.cli.local import run_with_runtime

    async def work(runtime: "Runtime") -> None:
        from contextlib import aclosing

        from pyroost.actors.caller import Caller, starting_now
        from pyroost.features.requests import Params
        from pyroost.features.watching import Coverage, News, follow_settings

        async def tell(news: News) -> None:
            if isinstance(news, Coverage):
                report_shortfalls(news)
            else:
                for change in news:
                    printer.print(str(change.__struct_config__.tag), change)

        params = Params.among(fields)
        await follow_settings(
            runtime,
            params.invocation(),
            starting_now(params.deadline),
            lambda setup: aclosing(Caller(runtime, setup)),
            tell,
        )

    run_with_runtime(work, lasting=True)


class _Printer:
    """One unbroken series of changes, even if the command takes over from the daemon."""

    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._known: dict[str, Environment] = {}
        self._printed = 0

    def print(self, kind: str, change: "Any") -> None:
        """``kind`` is the tag of ``change``, which may be the daemon's stand-in for one."""
        if kind == "snapshot" and self._printed:
            kind = "resync"
        if self._as_json:
            print_lines([as_json(plain_values(change) | {"type": kind, "sequence": self._printed})])
        elif kind == "select":
            print_lines([_selection_line(change)])
        elif kind in ("add", "remove"):
            print_lines([self._change_one(change.environment, added=kind == "add")])
        else:
            word = "present" if kind == "snapshot" else "added"
            print_lines(self._replace_all(change.environments, word))
        self._printed += 1
        sys.stdout.flush()

    def _change_one(self, record: "Environment", *, added: bool) -> str:
        if added:
            self._known[record.id] = record
        else:
            self._known.pop(record.id, None)
        return f"{'added' if added else 'removed'}\t{plain_line(record)}"

    def _replace_all(self, records: "Sequence[Environment]", word: str) -> list[str]:
        old, self._known = self._known, {record.id: record for record in records}
        before = dict.fromkeys(map(plain_line, old.values()))
        after = dict.fromkeys(map(plain_line, records))
        gone = [f"removed\t{line}" for line in before if line not in after]
        return gone + [f"{word}\t{line}" for line in after if line not in before]


def _selection_line(change: "Selected") -> str:
    record = change.selection.environment
    return f"selected\t{literal(change.workspace)}\t{literal(location(record) if record else '-')}"
