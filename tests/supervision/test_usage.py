import os
import runpy
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from pyroost.supervision.processes import usage
from pyroost.supervision.processes.usage import processes_using
from tests.support import trees
from tests.support.needs import program

WAIT = "print(flush=True); input()"


@pytest.fixture
def prefix(tmp_path):
    return trees.venv(tmp_path / "env")


@contextmanager
def running(*command, **options):
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, **{"env": {}, **options}) as process:
        process.stdout.readline()
        try:
            yield process.pid
        finally:
            process.kill()


def users(prefix):
    found = processes_using([str(prefix)], os.path.realpath)
    return [(each.pid, each.how) for each in found.get(str(prefix), [])]


@pytest.mark.parametrize("spelling", ["{prefix}/bin/python", "env/bin/python", ".venv/bin/python"])
def test_an_interpreter_is_seen_however_it_was_spelled(prefix, spelling):
    trees.link(prefix.parent / ".venv", prefix)
    with running(spelling.format(prefix=prefix), "-c", WAIT, cwd=prefix.parent) as pid:
        assert users(prefix) == [(pid, "runs")]
        assert users(prefix.with_name("en")) == []
    assert users(prefix) == []


def test_a_shell_script_of_the_environment_is_seen(prefix):
    with running(trees.script(prefix / "bin/tool", "echo; read line")) as pid:
        assert users(prefix) == [(pid, "runs")]


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX"])
def test_a_process_started_in_an_active_environment_is_seen(prefix, variable):
    with running(trees.REAL_PYTHON, "-c", WAIT, env={variable: str(prefix)}) as pid:
        assert users(prefix) == [(pid, "active")]


@pytest.mark.parametrize(("mode", "seen"), [("a", ["writes"]), ("r", [])])
def test_writing_is_using_but_looking_is_not(prefix, mode, seen):
    code = f"file = open('pyvenv.cfg', '{mode}'); {WAIT}"
    with running(trees.REAL_PYTHON, "-c", code, cwd=prefix):
        assert [how for _, how in users(prefix)] == seen


@pytest.mark.parametrize(
    ("variable", "value", "how"),
    [
        ("__PYVENV_LAUNCHER__", "bin/python", "runs"),  # as a macOS framework build has it
        ("PYTHONPATH", "lib/python3.12/site-packages", "active"),
        ("PATH", "bin", "active"),
    ],
)
def test_a_python_is_seen_when_only_a_variable_names_the_environment(prefix, variable, value, how):
    variables = {variable: str(prefix / value)}
    with running("python", "-c", WAIT, executable=trees.REAL_PYTHON, env=variables) as pid:
        assert users(prefix) == [(pid, how)]


@pytest.mark.parametrize(("covered", "seen"), [(False, ["runs"]), (True, [])])
def test_a_process_is_seen_through_a_bind_mount_of_its_own(tmp_path, covered, seen):
    prefix, volume = trees.venv(tmp_path / "my code/env"), trees.venv(tmp_path / "volume")
    (tmp_path / "app").mkdir()
    mounts = "mount --bind 'my code' app" + "; mount --bind volume app/env" * covered
    command = f'{mounts}; exec "$PWD/app/env/bin/python" -c "$0"'
    alone = (program("unshare"), "--map-root-user", "--mount", "/bin/sh", "-ec", command, WAIT)
    with running(*alone, cwd=tmp_path, env={"PATH": os.environ["PATH"]}):
        assert [how for _, how in users(prefix)] == seen
        assert bool(users(volume)) == covered


def test_a_relative_path_tells_nothing_if_its_processs_folder_is_hidden(prefix, monkeypatch):
    def refuse(path):
        raise PermissionError(path)

    def real(path):
        assert os.path.isabs(path)
        return path

    with running("env/bin/python", "-c", WAIT, cwd=prefix.parent):
        monkeypatch.chdir(prefix.parent)
        monkeypatch.setattr(os, "readlink", refuse)  # as for another user's process
        assert processes_using([str(prefix)], real) == {}


@pytest.mark.parametrize("error", [SystemError, OSError, psutil.AccessDenied])
def test_elsewhere_what_cannot_be_read_of_a_process_hides_nothing_else(prefix, monkeypatch, error):
    def fail(process):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        on_macos = runpy.run_path(usage.__file__)["processes_using"]
    monkeypatch.setattr(psutil.Process, "environ", fail)
    with running(prefix / "bin/python", "-c", WAIT) as pid:
        [user] = on_macos([str(prefix)], os.path.realpath)[str(prefix)]
    assert (user.pid, user.how) == (pid, "runs")
