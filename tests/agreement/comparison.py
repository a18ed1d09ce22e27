"""Sets what `which` and `run` would do beside what the tool did.

They agree if both run the same Python, and `run` sets each watched variable that the tool sets.
They also agree if the tool has none to run, and `which` fails. Otherwise the difference is:

    other      the tool runs a Python, and `which` names another
    none       the tool runs a Python, and `which` names none that starts
    variables  the Python is the same, and the variables are not
    replaces   the tool would delete and remake the environment that `which` names
    makes      the tool would make or install another
    refuses    the tool would run nothing
    alarm      they do the same, but the reason says that they do not
"""

import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyroost.actors.worker.setup import _declared
from pyroost.features.run.activation import read_activation
from pyroost.locators.common.variables import with_all_variables
from pyroost.locators.model.record import runs
from tests.agreement.departures import Departure, excuses, stated_in
from tests.agreement.judge import WATCHED, Answer
from tests.agreement.layout import StandIns, Tree
from tests.choosing.support import selected
from tests.support.inprocess import call, context_for

_MEMORY = Path("/dev/shm")


@dataclass(frozen=True)
class Choice:
    """pyroost's answer, in the layout's spelling."""

    prefix: str | None
    reason: str
    variables: dict[str, str]


@dataclass(frozen=True)
class Comparison:
    theirs: Answer
    ours: Choice
    difference: str | None
    departure: Departure | None

    @property
    def is_unexplained(self):
        return self.difference is not None and self.departure is None

    def __str__(self):
        theirs, ours = self.theirs, self.ours
        verdict = self.departure.name if self.departure else self.difference or "agreed"
        return (
            f"  tool:    {theirs.outcome} {theirs.subject} {theirs.variables or ''}\n"
            f"  pyroost: {ours.prefix} {ours.variables or ''}\n"
            f"  because: {ours.reason}\n"
            f"  verdict: {verdict}"
        )


@contextmanager
def built(layout, supplier=None):
    """Not under the user's folders, whose own version files and projects would have a say."""
    fast = _MEMORY if supplier is None and _MEMORY.is_dir() else None
    with tempfile.TemporaryDirectory(prefix="layout-", dir=fast) as top:
        yield Tree(layout, Path(top).resolve(), supplier or StandIns())


def replay(layout, answer):
    with built(layout) as tree:
        return compare(layout, answer, choose(tree))


def try_live(layout, judge, things):
    """pyroost goes first, since the tool may change the tree."""
    with built(layout, things) as tree:
        ours = choose(tree)
        return compare(layout, judge.ask(tree), ours)


def choose(tree):
    context = context_for(tree.top, path=tree.search_path, variables=_declared(tree.variables))
    selection = selected(tree.start, with_all_variables(context, tree.variables))
    record, reason = selection.environment, tree.spell(selection.reason)
    if record is None or not runs(record):
        return Choice(None, reason, {})
    activation = call(read_activation, context, record, tree.variables)
    return Choice(tree.spell(record.prefix), reason, _variables_of_run(activation, tree))


def _variables_of_run(activation, tree):
    variables = {k: v for k, v in (tree.variables | activation.variables).items() if v is not None}
    if activation.wrapper:
        words = [*activation.wrapper, "/usr/bin/env", "-0"]
        output = subprocess.check_output(words, env=variables, cwd=tree.start, encoding="utf-8")
        variables = dict(pair.split("=", 1) for pair in output.split("\0") if pair)
    return {k: tree.spell(v) for k, v in variables.items() if WATCHED.fullmatch(k)}


def compare(layout, theirs, ours):
    difference = _difference(theirs, ours)
    stated = stated_in(ours.reason, layout.tool)
    if difference is None and theirs.outcome == "runs" and any(d.is_certain for d in stated):
        difference = "alarm"
    fitting = (each for each in stated if excuses(each, difference, ours.reason, theirs.subject))
    return Comparison(theirs, ours, difference, next(fitting, None))


def _difference(theirs, ours):
    if theirs.outcome != "runs":
        if ours.prefix is None:
            return None
        return "replaces" if theirs.subject == ours.prefix else theirs.outcome
    if ours.prefix != theirs.subject:
        return "other" if ours.prefix else "none"
    wanted = dict(theirs.variables)
    if ours.variables.get("CONDA_PREFIX") == ours.prefix:
        wanted.pop("VIRTUAL_ENV", None)  # Poetry calls even a conda environment that
    if any(ours.variables.get(name) != value for name, value in wanted.items()):
        return "variables"
    return None
