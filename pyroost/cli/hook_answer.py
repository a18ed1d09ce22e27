"""``pyroost hook --answer``: what the shell's variables should be, now that it is in a folder.

The hook runs this in the background, and does not wait long. So it may take its time, and all
that it has to say goes into the answer: a word written to the terminal would land in the middle
of whatever the user is doing by then.
"""

import argparse
import os
import signal
import sys

from pyroost.cli.output import CommandError
from pyroost.daemon import address
from pyroost.features.hook import rules, texts
from pyroost.features.hook.layer import (
    Layer,
    difference,
    take_off_own_layer,
    updated,
    user_has_activated,
)
from pyroost.features.requests import own_variables
from pyroost.features.text import literal
from pyroost.locators.model.record import SEE_DOCTOR

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from pyroost.features.run.activation import Activation
    from pyroost.locators.model.record import Environment

DAEMON_IDLE = 8 * 3600
"""Seconds without a client, after which a daemon that the hook started exits."""

_CONNECT_TIMEOUT = 1.0


def answer(shell: str, arguments: argparse.Namespace) -> None:
    folder = os.environ.pop(texts.FOLDER_VARIABLE, "")
    _detach(arguments.deadline)
    now = own_variables()
    layer = Layer.found_in(now)
    question = _Question(now, layer, arguments)
    stamp, ruled = rules.read_stamp(question.state), []  # the stamp first, as it is written last
    try:
        ruled = rules.ruled_folders(question.state)
        if user_has_activated(now, layer):
            text, news = texts.holding(shell, layer) + texts.call(shell, "leave"), ""
        else:
            wanted, news = question.decide(folder)
            text = texts.setting(shell, difference(now, wanted))
            text += texts.holding(shell, Layer.found_in(wanted), question.root, question.folder)
    except (CommandError, rules.UnreadableRule, OSError, ValueError) as error:
        # The environment that is active must go all the same.
        text = texts.setting(shell, difference(now, question.bare)) + texts.holding(shell, None)
        news = f"nothing was activated: {error}"
    text += texts.knowing(shell, rules.stamp_file(question.state), stamp, ruled)
    _print(text + texts.call(shell, "say", literal(news)))
    # A new shell starts it too, so that it is ready by the first change of folder.
    if question.has_asked or (arguments.answer == "anew" and ruled):
        _start_daemon(arguments)


class _Question:
    """One question of the hook's. ``bare`` is the shell's variables without the hook's layer."""

    def __init__(
        self, now: dict[str, str], layer: Layer | None, arguments: argparse.Namespace
    ) -> None:
        self._now = now
        self._layer = layer
        self._arguments = arguments
        take_off_own_layer()  # what one project sets must have no say about the next
        self.bare = own_variables()
        self.has_asked = False
        self.root = self.folder = ""
        self.state = rules.own_state_folder()

    def decide(self, folder: str) -> tuple[dict[str, str], str]:
        """The variables to have in ``folder``, and what to tell the user."""
        if not (os.path.isabs(folder) and os.path.isdir(folder)):
            return self.bare, ""
        folder = self.folder = os.path.realpath(folder)
        rule = rules.nearest_rule(self.state, folder)
        if rule is None:
            has_venv = os.path.lexists(os.path.join(folder, ".venv"))
            return self.bare, _not_allowed(folder) if has_venv else ""
        project, allowed = rule
        if allowed is None:
            return self.bare, f"this is not the project that was allowed; {_not_allowed(project)}"
        if not allowed:
            return self.bare, ""
        self.root = project

        activation: Activation = self._ask("activation", folder)
        record = activation.environment
        if _is_base(record) or record.prefix is None:
            return self.bare, ""
        if not self._is_chosen_by(project, folder, record.prefix):
            return self.bare, _not_allowed(folder)

        layer, is_anew = self._layer, self._arguments.answer == "anew"
        if layer and layer.prefix == record.prefix and layer.is_in_force(self._now) and not is_anew:
            return self._now, _activated(activation)
        activated = self._activate(activation, project)
        layer = Layer.between(record.prefix, self.bare, activated)
        return layer.laid_over(self.bare), _activated(activation)

    def _is_chosen_by(self, project: str, folder: str, prefix: str) -> bool:
        """Allowing a project does not allow a stranger's that has been cloned inside it."""
        if folder == project or prefix == os.path.join(project, ".venv"):
            return True
        selection = self._ask("which", project)
        if not selection.complete:
            raise CommandError(selection.reason)
        return selection.environment is not None and selection.environment.prefix == prefix

    def _activate(self, activation: "Activation", project: str) -> dict[str, str]:
        """The scripts run here, not in the shell, so they can be undone and hold no prompt."""
        from pyroost.cli.activate import refuse_a_copy
        from pyroost.features.run.shells import check_folders

        refuse_a_copy(activation, "its pip would change that one")
        check_folders(activation)
        if activation.scripts and os.name == "nt":
            raise CommandError("it has activation scripts, so use `pyroost activate`")
        variables = updated(self.bare, activation.variables)
        if not activation.wrapper:
            return variables

        from pyroost.features.hook.layer import sourced

        return sourced(activation.wrapper, variables, project, self._arguments.deadline)

    def _ask(self, method: str, folder: str) -> "Any":
        from pyroost.cli.asking import ask

        self.has_asked = True
        return ask(method, {"path": folder, "cwd": folder, "workspaces": None}, self._arguments)


def _is_base(record: "Environment") -> bool:
    if record.base_executable:  # a venv, for which the slow import below is not needed
        return False
    from pyroost.locators.model.record import is_base

    return is_base(record)


def _not_allowed(folder: str) -> str:
    return f"run `pyroost allow` to activate the environment of {folder}, or `deny` to hide this"


def _activated(activation: "Activation") -> str:
    record = activation.environment
    warnings = list(activation.warnings)
    if record.problem:
        warnings.append(f"{record.problem.message}; {SEE_DOCTOR}")
    return "; warning: ".join([f"activated {record.prefix}", *warnings])


def _print(text: str) -> None:
    sys.stdout.buffer.write(os.fsencode(text))
    sys.stdout.flush()


def _detach(deadline: float) -> None:
    """Leave the terminal's keys to the shell, and never outstay a disk that does not answer."""
    sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if sys.platform != "win32":
        if os.getpgrp() != os.getpid():
            os.setsid()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # or the daemon would inherit sh's ignoring
        signal.alarm(int(3 * deadline) + 5)  # two questions, and the scripts


def _start_daemon(arguments: argparse.Namespace) -> None:
    if arguments.no_daemon or not address.HAS_SOCKETS or not _daemon_is_missing():
        return
    import subprocess

    start = ["daemon", "start", "--idle", str(DAEMON_IDLE)]
    subprocess.Popen(
        [sys.executable, "-P", "-m", "pyroost", *start],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def _daemon_is_missing() -> bool:
    from pyroost.daemon.client import Client, NotRunning, Unavailable

    try:
        with Client(address.socket_path(), _CONNECT_TIMEOUT):
            return False
    except Unavailable as error:
        return isinstance(error, NotRunning)
