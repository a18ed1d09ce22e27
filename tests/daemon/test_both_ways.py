"""A command that only reads gives the same bytes and status, whoever runs it."""

import os
import re
import select
import shlex
import signal
import subprocess
import sys
import termios
import tty
from contextlib import suppress
from functools import partial

import pytest

from pyroost.cli.main import COMMANDS, build_parser
from pyroost.features.hook.texts import FOLDER_VARIABLE
from tests.auditing.support import advisory, write_database
from tests.choosing.support import project, real_venv
from tests.hook.support import allow
from tests.scripts.support import write_script
from tests.support.trees import conda_environment, script, write

LINES = {
    "pyroost": ["", "--version", "--help", "lsit"],
    "pyroost list": [
        "..",
        ".. --json",
        ".. -0",
        ".. -l --kind venv",
        "--problems ~/..",
        "nowhere",
        "--depth x",
        "-h",
    ],
    "pyroost watch": [".."],
    "pyroost roots list": ["", "--json"],
    "pyroost resolve": [".venv", "~/science --json", "nothing"],
    "pyroost which": ["--explain", "../other --json"],
    "pyroost run": ["-- tool 'a b'", "-- ./local", "-- missing", "-- ./pyproject.toml", ""],
    "pyroost activate": ["", "--shell fish", "--json"],
    "pyroost hook": ["", "zsh --answer anew"],
    "pyroost packages": ["", "--freeze", "--json"],
    "pyroost diff": [".venv ../other/.venv", ".venv ~/science --json"],
    "pyroost sync": ["--check", "../other --check --json", "--dry-run", "nothing"],
    "pyroost use": ["nothing"],
    "pyroost doctor": ["..", ".. --json", ".. --sizes"],
    "pyroost rm": ["../other/.venv --dry-run", "science --dry-run --json", "nothing"],
    "pyroost clean": [".. --broken --dry-run"],
    "pyroost repair": [".venv --dry-run", "--all .. --dry-run --json"],
    "pyroost audit": [".. --db ~/all.zip", "--env .venv --db ~/all.zip --json", "--db nothing"],
    "pyroost trash": ["", "--json"],
    "pyroost restore": ["", "--json"],
    "pyroost editor status": ["", "--json"],
    "pyroost script run": ["tied.py 'a b'"],
    "pyroost completion": ["", "--complete=re", "--after=rm --complete="],
}
"""For each parser whose command the daemon may run, the rest of some command lines."""

ONLY_SERVED = """
import sys
sys.modules["pyroost.cli.main"] = None  # so it cannot work alone
from pyroost.client import main
main()
"""
_VARYING = re.compile(rb'"(elapsed|served_by)": ?[^,}\n]+|(?s:Time by manager.*)')
_SPINNER = re.compile(rb"\x1b\[K(\x1b\[\?7l.*?\x1b\[\?7h\r)?")


def served_under(parser):
    command = parser.get_default("to_run")
    if command and command.served:
        yield parser.prog
    for action in parser.arguments:
        for subparser in action.choices.values() if isinstance(action.choices, dict) else ():
            yield from served_under(subparser)


def test_no_command_that_the_daemon_may_run_is_left_out():
    assert set(served_under(build_parser(*COMMANDS))) == set(LINES)


@pytest.fixture
def app(machine, daemon):
    app, other = project(machine.workspace / "app"), project(machine.workspace / "other")
    for folder, version in ((app, "1.0"), (other, "2.0")):
        (site,) = real_venv(folder / ".venv").glob("lib/*/site-packages")
        write(site / f"six-{version}.dist-info/METADATA", f"Name: six\nVersion: {version}\n")
    conda_environment(machine.home / "science")
    write(machine.workspace / "cassé 日本/.venv/pyvenv.cfg", "home = /gone\n")
    script(app / ".venv/bin/tool", 'echo "$1 $VIRTUAL_ENV $PWD $MARK"; exit 7')
    script(app / "local", "echo local >&2")
    write(machine.home / ".config/pyroost/config.toml", 'roots = ["~/gone"]')
    allow(machine, app)
    write_database(machine.home / "all.zip", advisory("PYSEC-1", "six", fixed="2.0"))
    tied = write_script(app / "tied.py", "six")
    tied.write_text(tied.read_text() + "\nimport sys; print(sys.prefix, sys.argv)\n")
    fields = {"script": str(tied), "environment": str(app / ".venv")}
    daemon.connect().call("script/associate", daemon.params(**fields))
    return app


def outcome(command, variables, *, folder, at_terminal):
    """The status and both streams, each of which has a terminal or a pipe of its own."""
    pairs = [os.openpty() if at_terminal else os.pipe() for _ in range(2)]
    for _, theirs in pairs if at_terminal else ():
        tty.setraw(theirs)
        termios.tcsetwinsize(theirs, (24, 71))
    (_, stdout), (_, stderr) = pairs
    streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
    with subprocess.Popen(command, cwd=folder, env=variables, **streams) as process:
        os.close(stdout)
        os.close(stderr)
        printed = [b"", b""]
        for number, (ours, _) in enumerate(pairs):
            with open(ours, "rb", buffering=0) as stream, suppress(OSError):  # a terminal's end
                while data := stream.read(1 << 16):
                    printed[number] += data
                    if "watch" in command and b"/other/" in data:
                        select.select([pairs[1][0]], [], [], 10)  # its warning comes next
                        process.send_signal(signal.SIGINT)
    return process.returncode, *(_SPINNER.sub(b"", _VARYING.sub(b"", each)) for each in printed)


@pytest.mark.slow
@pytest.mark.parametrize("command", LINES)
def test_the_daemon_and_the_commands_own_process_agree(machine, daemon, app, command):
    # None of these is the daemon's own, and nor is the folder.
    variables = machine.variables | {"SHELL": "zsh", "MARK": "mine", FOLDER_VARIABLE: str(app)}
    no_daemon = variables | {"PYROOST_SOCKET": daemon.path + "2"}
    for rest in LINES[command]:
        words = shlex.split(f"{command} {rest}")[1:]
        for at_terminal in (False, True):
            run = partial(outcome, folder=app, at_terminal=at_terminal)
            served = run([sys.executable, "-c", ONLY_SERVED, *words], variables)
            alone = run(machine.command(*words), no_daemon)
            assert served == alone, words
            assert any(served[1:])


@pytest.mark.slow
def test_the_daemon_has_an_audit_method(machine, daemon, app):
    fields = {"environment": str(app / ".venv"), "db": str(machine.home / "all.zip")}
    report = daemon.connect().call("audit", daemon.params(**fields))
    assert [each["id"] for each in report["findings"]] == ["PYSEC-1"]
