"""``pyroost run``"""

import argparse
import os
import re
import shlex
import shutil
import signal
import sys

from pyroost.cli import options
from pyroost.cli.activate import add_environment, ask_activation, refuse_a_copy
from pyroost.cli.asking import look_past_the_hook
from pyroost.cli.output import USAGE, CommandError
from pyroost.features.run.programs import is_foreign, python_of
from pyroost.locators.disk.context import IN_WRAPPER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from pyroost.features.run.activation import Activation

EXAMPLES = """\
examples:
  pyroost run -- pytest -x
  pyroost run --for services/api -- python -m pip list
  pyroost run --env science -- python

exit status: the command's own; 127 if it is not found, and 126 if it cannot be run,
or belongs to another environment"""

_NOT_RUNNABLE = 126
_NOT_FOUND = 127


def add_arguments(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group()
    target.add_argument(
        "--for",
        dest="path",
        type=options.path,
        metavar="PATH",
        help="use the environment of this file or folder (default: this folder)",
    )
    add_environment(target)
    options.add_discovery(parser)
    parser.add_argument(
        "words", nargs=argparse.REMAINDER, metavar="-- COMMAND…", help="a program and its arguments"
    )


def run(arguments: argparse.Namespace) -> int:
    words = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not (words and words[0]):
        raise CommandError("name a command, as in `pyroost run -- pytest`", USAGE)
    look_past_the_hook()
    # By the time this returns, every worker has ended, so none outlives the exec.
    activation = ask_activation(arguments)
    return run_in(activation, [*_program(words[0], activation), *words[1:]])


def run_in(activation: "Activation", words: list[str]) -> int:
    """Become this command, in the activated environment."""
    merged = {**os.environ, **activation.variables}
    variables = {name: value for name, value in merged.items() if value is not None}
    if words[0] in activation.command[-1:] and words[0] != activation.environment.executable:
        variables[IN_WRAPPER] = words[0]
    command = [*activation.wrapper, *words]
    try:
        return _become(command, variables)
    except OSError as error:
        if not isinstance(error, FileNotFoundError):
            raise CommandError(f"cannot run {words[0]}: {error.strerror}", _NOT_RUNNABLE) from None
        if os.path.isabs(command[0]) and os.path.exists(command[0]):
            message = f"cannot run {command[0]}: the interpreter on its first line is gone"
            raise CommandError(message, _NOT_RUNNABLE) from None
        raise CommandError(f"{words[0]}: no such command", _NOT_FOUND) from None


def _program(name: str, activation: "Activation") -> list[str]:
    """The words that start the environment's own program of this name, or else PATH's."""
    record = activation.environment
    # An installation may have no plain `python`, or share its folder with another's.
    if name in ("python", "python3"):
        if not record.executable:
            raise CommandError(f"there is no {name} in {record.prefix}", _NOT_FOUND)
        return [activation.command[-1]]
    if sys.platform == "win32" and record.executable and re.fullmatch(r"pip[\d.]*", name):
        from pyroost.features.run.activation import PIP_LAUNCHERS

        # Not through pip.cmd, which would take the ">" of a requirement for a redirection.
        return [record.executable, os.path.join(PIP_LAUNCHERS, "own_pip.py"), name]
    path = _own_program(name, activation.folders)
    if path is None:
        refuse_a_copy(activation, f"{name} could act on that one")
    # The system's Pythons share one folder, so what lies there may be another's.
    if (path is None or record.kind == "system") and not os.path.dirname(name):
        _refuse_if_foreign(name, activation)
    if path is None:
        return [name]
    # In a moved or copied environment, a script's first line names the Python of the old place.
    if record.executable and record.problem and python_of(path):
        return [record.executable, path]
    # The wrapper may put something before it on PATH, if PATH can hold it at all.
    return [name if activation.wrapper and os.pathsep not in path else path]


def _refuse_if_foreign(name: str, activation: "Activation") -> None:
    record, search_path = activation.environment, activation.variables["PATH"] or ""
    found = shutil.which(name, path=search_path)
    if found and is_foreign(found, record, search_path):
        here = record.executable or record.prefix or ""
        install = shlex.join(["pyroost", "run", "--env", here, "--", "pip", "install"])
        raise CommandError(
            f"{record.prefix} has no {name}, and {found} belongs to another Python; add its "
            f"package to the project and run `pyroost sync`, or run `{install} PACKAGE`; "
            "to run that one anyway, give its path",
            _NOT_RUNNABLE,
        )


def _own_program(name: str, folders: "Sequence[str]") -> str | None:
    for folder in folders:
        path = os.path.abspath(name) if os.path.dirname(name) else os.path.join(folder, name)
        is_inside = os.path.realpath(os.path.dirname(path)) == os.path.realpath(folder)
        if is_inside and os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    return None


def _become(command: list[str], variables: dict[str, str]) -> int:
    sys.stdout.flush()
    sys.stderr.flush()
    if sys.platform == "win32":  # where exec would return to the shell at once
        import subprocess

        signal.signal(signal.SIGINT, lambda *_: None)  # the command gets Ctrl+C too
        program = _on_windows_path(command[0], variables)
        if program.lower().endswith((".bat", ".cmd")):
            return subprocess.call(batch_command_line([program, *command[1:]]), env=variables)
        return subprocess.call([program, *command[1:]], env=variables)
    else:
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvpe(command[0], command, variables)


def batch_command_line(words: "Sequence[str]") -> str:
    """Windows gives a batch file's line to ``cmd.exe``, which has its own rules for quoting."""
    quoted = []
    for word in words:
        if found := re.search(r'[%"\r\n]', word):  # quotes do not disarm these
            raise CommandError(
                f"cannot run {words[0]}: it is a batch file, and cmd.exe would act on the "
                f"{found[0]!r} in {word!r}; run the program that it starts instead",
                _NOT_RUNNABLE,
            )
        is_plain = re.fullmatch(r"[\w.:/\\@+*?#$-]+", word)
        # Before a quote, the program that gets the word would take a backslash for an escape.
        quoted.append(word if is_plain else '"' + re.sub(r"(\\+)$", r"\1\1", word) + '"')
    return " ".join(quoted)


def _on_windows_path(name: str, variables: dict[str, str]) -> str:
    """Windows itself, like ``shutil.which``, would look first in the current folder."""
    suffixes = variables.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").lower().split(";")
    names = [name] if name.lower().endswith(tuple(filter(None, suffixes))) else []
    names += [name + suffix for suffix in suffixes if suffix]
    folders = [os.curdir] if os.path.dirname(name) else variables["PATH"].split(os.pathsep)
    for folder in filter(None, folders):
        for each in names:
            if os.path.isfile(path := os.path.join(folder.strip('"'), each)):
                return os.path.abspath(path)
    raise FileNotFoundError(name)
