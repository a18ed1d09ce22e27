"""``hook``, ``allow`` and ``deny``: the shell hook's text, its questions, and where it may act.

The hook runs ``pyroost hook --answer`` in the background, and does not wait long. So all that
this has to say goes into the answer: a word written to the terminal would land in the middle of
whatever the user is doing by then.
"""

import argparse
import os
from argparse import Namespace
from contextlib import suppress
from typing import Any

import trio

from pyroost.actors.caller import Caller
from pyroost.actors.jobs import Invocation
from pyroost.actors.reports import PyroostError
from pyroost.cli import options
from pyroost.cli.console import (
    COMPLETE,
    CommandError,
    Console,
)
from pyroost.cli.options import Parser
from pyroost.cli.reporting import (
    UNWELL,
)
from pyroost.cli.running import refuse_a_copy
from pyroost.features.hook import texts
from pyroost.features.hook.allowing import Ruling, leave_note, set_rule
from pyroost.features.hook.layer import (
    Layer,
    difference,
    sourced,
    updated,
    user_has_activated,
    without_own_layer,
)
from pyroost.features.hook.rules import Standing, read_standing
from pyroost.features.requests import DEFAULT_DEADLINE, Method, lasting_variables
from pyroost.features.run.activation import ACTIVATION, Activation
from pyroost.features.run.shells import check_folders
from pyroost.features.text import literal
from pyroost.features.which import WHICH
from pyroost.locators.model.record import (
    Selection,
    is_base,
    remedy_for,
)
from pyroost.supervision.deadlines import Deadline


def declare_hook(parser: Parser) -> None:
    parser.epilog = """\
examples:
  eval "$(pyroost hook bash)"                               at the end of ~/.bashrc
  eval "$(pyroost hook zsh)"                                at the end of ~/.zshrc
  pyroost hook fish | source                                in ~/.config/fish/config.fish
  pyroost hook powershell | Out-String | Invoke-Expression  at the end of $PROFILE

It acts only in projects that you have allowed: see `pyroost allow --help`."""
    options.add_shell(parser)
    parser.add_argument("--answer", choices=("moved", "anew"), help=argparse.SUPPRESS)
    options.add_discovery(parser)
    parser.runs(hook, _without_settings, served=True)


def _without_settings(arguments: Namespace, console: Console) -> Invocation:
    """Bad settings must not keep the hook from starting, or from deactivating."""
    arguments.shell = options.chosen_shell(arguments, console)
    variables = lasting_variables(without_own_layer(console.line.variables))
    variables.pop(texts.FOLDER_VARIABLE, None)
    return Invocation(variables=variables | {"PYROOST_CONFIG": os.devnull})


async def hook(caller: Caller, arguments: Namespace, console: Console) -> int:
    console.wants_daemon = False
    if arguments.answer:
        console.print_exactly(texts.sized(await _Question(arguments, console).answer(caller)))
        return COMPLETE
    passed_on = ["--deadline", str(arguments.seconds or DEFAULT_DEADLINE)]
    passed_on += ["--no-daemon"] * arguments.no_daemon
    tools = await caller.read(texts.find_tools, deadline=arguments.deadline, cached=False)
    try:
        text = texts.hook_text(arguments.shell, passed_on, console.line.variables, tools.value)
    except ValueError as error:
        raise CommandError(str(error)) from None
    console.print_exactly(text)
    if console.is_terminal():
        console.say("this only printed the hook: `pyroost hook --help` shows how to install it")
    return COMPLETE


class _Question:
    """One question of the hook's: what should the shell's variables be, now that it is here?"""

    def __init__(self, arguments: Namespace, console: Console) -> None:
        self._console = console
        self._shell: str = arguments.shell
        self._is_anew = arguments.answer == "anew"
        self._deadline: Deadline = arguments.deadline
        self._now = lasting_variables(console.line.variables)
        self._folder = self._now.pop(texts.FOLDER_VARIABLE, "")
        self._layer = Layer.found_in(self._now)
        self._bare = without_own_layer(self._now)
        """What one project sets must have no say about the next."""

    async def answer(self, caller: Caller) -> str:
        """The statements for the shell to run."""
        shell, now, knowledge = self._shell, self._now, ""
        try:
            is_covered = user_has_activated(now, self._layer)
            folder = "" if is_covered else self._folder
            standing = (await caller.read(read_standing, folder, deadline=self._deadline)).value
            knowledge = texts.knowing(shell, standing.stamp_file, standing.stamp, standing.ruled)
            if standing.fault:
                raise CommandError(standing.fault)
            if self._is_anew and standing.ruled and not self._console.is_served:
                await self._want_daemon()
            if is_covered:
                text, news = texts.holding(shell, self._layer) + texts.call(shell, "leave"), ""
            else:
                wanted, news = await self._decide(standing)
                root = standing.project if standing.allowed else ""
                text = texts.setting(shell, difference(now, wanted))
                text += texts.holding(shell, Layer.found_in(wanted), root, standing.folder)
        except (CommandError, PyroostError, OSError, ValueError) as error:
            if getattr(error, "code", None) in UNWELL:
                self._console.require_own_process(f"in the daemon, {error}")
            # The environment that is active must go all the same.
            text = texts.setting(shell, difference(now, self._bare)) + texts.holding(shell, None)
            news = f"nothing was activated: {error}"
        return text + knowledge + texts.call(shell, "say", literal(news))

    async def _decide(self, standing: Standing) -> tuple[dict[str, str], str]:
        """The variables to have in the folder, and what to tell the user."""
        bare, folder, project = self._bare, standing.folder, standing.project
        if not project:
            return bare, _not_allowed(folder) if standing.has_venv else ""
        if standing.allowed is None:
            return bare, f"this is not the project that was allowed; {_not_allowed(project)}"
        if not standing.allowed:
            return bare, ""

        activation: Activation = await self._request(ACTIVATION, folder)
        record, layer = activation.environment, self._layer
        if is_base(record) or record.prefix is None:
            return bare, ""
        if not await self._is_chosen_by(project, folder, record.prefix):
            return bare, _not_allowed(folder)
        is_held = layer and layer.prefix == record.prefix and layer.is_in_force(self._now)
        if is_held and not self._is_anew:
            return self._now, _activated(activation)
        layer = Layer.between(record.prefix, bare, await self._activate(activation, project))
        return layer.laid_over(bare), _activated(activation)

    async def _is_chosen_by(self, project: str, folder: str, prefix: str) -> bool:
        """Allowing a project does not allow a stranger's that has been cloned inside it."""
        if folder == project or prefix == os.path.join(project, ".venv"):
            return True
        selection: Selection = await self._request(WHICH, project)
        if not selection.complete:
            raise CommandError(selection.reason)
        return selection.environment is not None and selection.environment.prefix == prefix

    async def _activate(self, activation: Activation, project: str) -> dict[str, str]:
        """The scripts run here, not in the shell, so they can be undone and hold no prompt."""
        refuse_a_copy(activation, "its pip would change that one")
        check_folders(activation)
        if activation.scripts and os.name == "nt":
            raise CommandError("it has activation scripts, so use `pyroost activate`")
        variables = updated(self._bare, activation.variables)
        if not activation.wrapper:
            return variables
        self._console.require_own_process("the daemon runs no activation script")
        return await trio.to_thread.run_sync(
            sourced, activation.wrapper, variables, project, self._deadline.length
        )

    async def _request(self, method: Method, folder: str) -> Any:
        """Answer a method about ``folder``, as for a command that was started there."""
        params = method.params(variables=self._bare, cwd=folder, workspaces=None)
        deadline = Deadline.after(self._deadline.length, trio.current_time())
        async with self._console.open_caller(params.invocation(), deadline) as caller:
            self._console.wants_daemon = True
            return await method.answer(caller, params, deadline, None)

    async def _want_daemon(self) -> None:
        """A new shell starts it, to be ready by the first move, if the settings allow that."""
        with suppress(PyroostError):
            async with self._console.open_caller(Invocation(variables=self._bare), self._deadline):
                self._console.wants_daemon = True


def _not_allowed(folder: str) -> str:
    return f"run `pyroost allow` to activate the environment of {folder}, or `deny` to hide this"


def _activated(activation: Activation) -> str:
    record = activation.environment
    warnings = list(activation.warnings)
    if record.problem:
        warnings.append(f"{record.problem.message}; run `{remedy_for(record)}`")
    return "; warning: ".join([f"activated {record.prefix}", *warnings])


def declare_allow(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost allow               the project that you are in
  pyroost allow ~/code/app

Allow only what you trust: the environment's programs come first on PATH, and its activation
scripts are run. A project inside it, with an environment of its own, is allowed separately.
`pyroost sync` and `pyroost use` allow their project too, unless it is denied."""
    _add_project(parser)
    parser.runs(allow, options.for_machine)


async def allow(caller: Caller, arguments: Namespace, console: Console) -> int:
    ruling = await _store_rule(caller, arguments, console, allowed=True)
    console.say(f"the shell hook may activate the environment of {ruling.folder}")
    if not ruling.is_project:
        console.say("warning: that folder is not a project, and this allows none of those in it")
    return COMPLETE


def declare_deny(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost deny                the project that you are in
  pyroost deny ~/code/app

The hook then neither activates its environment nor offers to."""
    _add_project(parser)
    parser.runs(deny, options.for_machine)


async def deny(caller: Caller, arguments: Namespace, console: Console) -> int:
    ruling = await _store_rule(caller, arguments, console, allowed=False)
    console.say(f"the shell hook will not activate the environment of {ruling.folder}")
    return COMPLETE


def _add_project(parser: Parser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=options.path,
        metavar="FOLDER",
        help="the project's folder (default: the project around this folder)",
    )
    options.add_discovery(parser)


async def _store_rule(
    caller: Caller, arguments: Namespace, console: Console, *, allowed: bool
) -> Ruling:
    folder, around = arguments.folder or options.absolute(".", console), not arguments.folder
    ruling = await set_rule(caller, folder, arguments.deadline, around=around, allowed=allowed)
    leave_note(console.line.variables)
    return ruling
