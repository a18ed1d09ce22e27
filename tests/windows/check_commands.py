"""The installed commands, on Windows. `dev.py windows` runs this under Wine 10.

Each check has a home of its own. Deadlines are long, since Wine starts a process slowly.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from pyroost.supervision.wire import Deframer, frame
from tests.support.machine import eventually
from tests.support.trees import write
from tests.windows.inside.support import VERSION, installation, python, venv

PROGRAMS = Path(sysconfig.get_path("scripts"))
DEADLINE = 300
PATIENTLY = ("--deadline", str(DEADLINE))
# A Python imports this package first of all, whatever options it is given. It cannot yet sleep.
HANG = """
import nt
nt.write(nt.open({!r}, nt.O_CREAT | nt.O_WRONLY), b"%d" % nt.getpid())
nt.read(nt.pipe()[0], 1)
"""


class User:
    """A home with one project, whose venv is real and has one package."""

    def __init__(self, home):
        self.home, self.project = home, home / "my app é"
        self.prefix = venv(self.project / ".venv")
        self.python = self.prefix / "Scripts/python.exe"
        write(self.project / "pyproject.toml", '[project]\r\nname = "app"\r\nversion = "1"\r\n')
        metadata = self.prefix / "Lib/site-packages/shop-1.2.dist-info/METADATA"
        write(metadata, "Metadata-Version: 2.1\r\nName: shop\r\nVersion: 1.2\r\n")
        self.variables = {
            **{name: os.environ[name] for name in ("SYSTEMROOT", "SYSTEMDRIVE", "PATHEXT", "TEMP")},
            "USERPROFILE": str(home),
            "APPDATA": str(home / "AppData/Roaming"),
            "LOCALAPPDATA": str(home / "AppData/Local"),
            "PATH": sys.base_prefix,
        }

    def start(self, *words, program="pyroost", **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [PROGRAMS / f"{program}.exe", *words]
        return subprocess.Popen(command, cwd=self.project, env=self.variables, **pipes, **options)

    def run(self, *words, status=0):
        with self.start(*words) as process:
            output, errors = process.communicate(timeout=2 * DEADLINE)
        assert process.returncode == status, (output, errors)
        assert b"Traceback" not in errors, errors
        return output

    def ask(self, command, *words, status=0):
        return json.loads(self.run(command, "--json", *PATIENTLY, *words, status=status))

    @contextmanager
    def serving(self, *words, program="pyroost"):
        """Gives a function that makes one request, and returns its result and notifications."""
        deframer = Deframer()

        def call(method, **params):
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            server.stdin.write(frame(json.dumps(request).encode()))
            heard = []
            while not heard or "id" not in heard[-1]:
                while (body := deframer.next_message()) is None:
                    data = server.stdout.read(1 << 16)
                    assert data, server.stderr.read()
                    deframer.feed(data)
                heard.append(json.loads(body))
            assert "result" in heard[-1], heard[-1]
            return heard.pop()["result"], heard

        with self.start(*words, program=program, bufsize=0) as server:
            yield call
            server.stdin.close()
            assert server.wait(DEADLINE) == 0

    def add_hanging_python(self):
        """Put it first on PATH. It writes its process's id to the file that this returns."""
        folder, pid_file = self.home / "hangs", self.home / "pid"
        installation(folder, runnable=True)
        shutil.rmtree(folder / "include")  # so that only running it can tell what it is
        write(folder / "python._pth", "first\n")
        write(folder / "first/encodings/__init__.py", HANG.format(str(pid_file)))
        self.variables["PATH"] = f"{folder};{sys.base_prefix}"
        return pid_file

    def processes(self):
        everyone = psutil.process_iter(["environ"])
        return [
            p for p in everyone if (p.info["environ"] or {}).get("USERPROFILE") == str(self.home)
        ]


@pytest.fixture
def user(tmp_path):
    user = User(tmp_path.resolve())
    yield user
    ended = eventually(lambda: not user.processes(), 60)
    for process in user.processes():
        process.kill()
    assert ended, "a process outlived its command"


def by_prefix(report):
    return {each["prefix"]: each for each in report["environments"]}


def test_list_finds_the_project_and_the_python_on_path(user):
    report = user.ask("list")
    assert [each for each in report["managers"] if each["status"] != "ok"] == []
    ours, base = by_prefix(report)[str(user.prefix)], by_prefix(report)[sys.base_prefix]
    assert (ours["kind"], ours["version"], ours["problem"]) == ("venv", VERSION, None)
    assert (ours["executable"], ours["project"]) == (str(user.python), str(user.project))
    assert (base["version"], base["problem"]) == (VERSION, None)


def test_a_long_list_can_be_piped(user):
    assert str(user.prefix) in user.run("list", "--long", *PATIENTLY).decode("mbcs")


def test_which_names_the_interpreter_however_the_folder_is_typed(user):
    said = user.run("which", *PATIENTLY, str(user.project).upper().replace("\\", "/"))
    assert said.decode().splitlines() == [str(user.python)]


def test_run_passes_on_words_and_status(user):
    code = "import sys; print(ascii([sys.prefix, *sys.argv[1:]])); sys.exit(7)"
    words = ['a "b" & c', "%PATH%", "é\\"]
    said = user.run("run", *PATIENTLY, "--", "python", "-c", code, *words, status=7)
    assert said.decode().strip() == ascii([str(user.prefix), *words])


def test_run_takes_the_environments_program_and_not_the_current_folders(user):
    shutil.copy(user.python, user.prefix / "Scripts/tool.exe")
    write(user.project / "tool.bat", "@echo the wrong one\r\n")
    assert user.run("run", *PATIENTLY, "--", "tool", "-c", "print(6 * 7)").strip() == b"42"


def test_packages_are_those_that_the_environment_itself_sees(user):
    code = "import importlib.metadata as m; print(*(d.name + d.version for d in m.distributions()))"
    listed = [each["name"] + each["version"] for each in user.ask("packages")["packages"]]
    assert listed == python("-I", "-c", code, executable=user.python).split() == ["shop1.2"]


def test_doctor_names_an_environment_whose_base_is_gone(user):
    broken = venv(user.project / "old")
    write(broken / "pyvenv.cfg", f"home = {user.home / 'gone'}\r\nversion = {VERSION}\r\n")
    said = user.run("doctor", "--check", *PATIENTLY, status=1).decode("mbcs")
    assert "old" in said and "gone" in said
    assert ".venv" not in said


def test_rm_leaves_the_project_and_a_receipt(user):
    write(user.prefix / "Lib/site-packages/shop/data").chmod(0o444)
    [change] = user.ask("rm", "--yes", str(user.prefix).upper())["changes"]
    assert (change["prefix"], change["status"]) == (str(user.prefix), "done")
    assert [each.name for each in user.project.iterdir()] == ["pyproject.toml"]
    state = user.home / "AppData/Local/pyroost/State"
    assert any("shop" in each.read_text("utf-8") for each in state.rglob("*.json"))


def test_rm_refuses_an_environment_that_is_running(user):
    typed = str(user.python).lower()
    with subprocess.Popen([typed, "-c", "input()"], stdin=subprocess.PIPE) as running:
        [change] = user.ask("rm", "--yes", user.prefix, status=1)["changes"]
        running.communicate(b"\n")
    assert change["status"] == "refused" and str(running.pid) in change["reason"]
    assert user.python.exists()


def test_the_daemon_answers_on_standard_streams(user):
    with user.serving("daemon", "run", "--stdio") as call:
        report, _ = call("refresh", workspaces=[str(user.project)], deadline=DEADLINE)
        assert report["complete"] and str(user.prefix) in by_prefix(report)
        chosen, _ = call("which", deadline=DEADLINE)
        assert chosen["environment"]["executable"] == str(user.python)


def test_the_drop_in_reports_and_resolves(user):
    user.variables["PYROOST_PET_DEADLINE"] = str(DEADLINE)
    with user.serving("server", program="pyroost-pet") as call:
        call("configure", workspaceDirectories=[str(user.project)])
        _, heard = call("refresh")
        found = {m["params"]["prefix"]: m["params"] for m in heard if m["method"] == "environment"}
        assert found[str(user.prefix)]["kind"] == "Venv"
        resolved, _ = call("resolve", executable=str(user.python))
        assert (resolved["prefix"], resolved["version"]) == (str(user.prefix), VERSION)


def test_a_hanging_interpreter_is_named_and_ended_and_the_rest_is_found(user):
    pid_file = user.add_hanging_python()
    with user.start("list", "--json", *PATIENTLY) as command:
        report = json.loads(command.communicate()[0])
    records = {each["executable"]: each for each in report["environments"]}
    assert records[str(user.home / "hangs/python.exe")]["problem"]["code"] == "unresponsive"
    assert records[str(user.python)]["problem"] is None
    assert not psutil.pid_exists(int(pid_file.read_text()))


def test_a_hanging_interpreter_does_not_outlast_a_deadline(user):
    usual, pid_file = dict(user.variables), user.add_hanging_python()
    deadline = 12  # less than a probe's own limit
    with user.serving("daemon", "run", "--stdio") as call:
        call("refresh", variables=usual, deadline=DEADLINE)  # to start the workers
        report, _ = call("refresh", deadline=DEADLINE, deadlines={"system": deadline})
        [late] = [each for each in report["managers"] if each["status"] != "ok"]
        assert (late["name"], report["complete"]) == ("system", False)
        assert late["elapsed"] < deadline + 2
        assert not psutil.pid_exists(int(pid_file.read_text()))


def test_killing_the_command_ends_a_hanging_interpreter(user):
    pid_file = user.add_hanging_python()
    with user.start("list", *PATIENTLY) as command:
        pid = eventually(lambda: pid_file.exists() and pid_file.read_text(), DEADLINE)
        command.kill()
    assert pid, "the interpreter was never started"
    assert eventually(lambda: not psutil.pid_exists(int(pid)), 60)
