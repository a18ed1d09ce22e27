"""``script create`` and ``script run``, as real commands."""

import codecs
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import suppress

import psutil
import pytest

from pyroost.locators.scripts.cache import cache_key
from pyroost.locators.scripts.routing import association_file, encode_association
from tests.scripts.support import (
    DEAD_PID,
    PATIENT,
    editors_lock,
    entry,
    entry_for,
    fake_uv,
    mark_moved,
    script_command,
    script_text,
    wheel,
    write_script,
)
from tests.support import trees
from tests.support.inprocess import call
from tests.support.machine import SCRIPTS, eventually
from tests.support.needs import need
from tests.support.processes import kill_together, pid_in

pytestmark = pytest.mark.slow

THIS_PYTHON = f"=={trees.REAL_VERSION}"
SING = "import roostling; print(roostling.SONG)\n"


@pytest.fixture(autouse=True)
def _this_python_and_a_local_wheel(machine):
    need(not os.path.isdir(f"{sys.base_prefix}/conda-meta"), "a Python that is not conda's")
    trees.link(machine.bin / "python3", trees.REAL_PYTHON)
    wheel(wheels := machine.folder / "wheels")
    machine.variables |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels), "UV_OFFLINE": "1"}
    settings = f"no-index = true\nfind-links = [{json.dumps(str(wheels))}]\n"
    trees.write(machine.home / ".config/uv/uv.toml", settings)


@pytest.fixture
def real_uv(machine):
    uv = shutil.which("uv", path=SCRIPTS) or shutil.which("uv")
    need(uv, "uv")
    trees.link(machine.bin / "uv", uv)


@pytest.fixture
def uv_commands(machine):
    return fake_uv(machine)


@pytest.fixture
def script(machine):
    return write_script(
        machine.workspace / "a.py", "roostling", python=THIS_PYTHON, body="print(1)"
    )


def start(machine, action, *words):
    return subprocess.Popen(
        machine.command("script", action, *PATIENT, *words),
        env=machine.variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell ignores SIGINT for a background job, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def start_held_build(machine, script):
    """The command, its builder and its installer, once that is at work."""
    trees.write(machine.home / "hold")
    command, note = start(machine, "create", script), machine.home / "installing"
    assert eventually(lambda: pid_in(note), 60)
    installer = psutil.Process(pid_in(note))
    return command, installer.parent(), installer


def listed(machine):
    return [
        each["prefix"] for each in machine.report(*PATIENT, "--kind", "script")[0]["environments"]
    ]


def builds(uv_commands):
    return sum(command.startswith("venv") for command in uv_commands())


@pytest.mark.parametrize("tool", ["uv", "venv and pip"])
def test_a_script_runs_with_its_dependency(machine, root, script, tool, request):
    if tool == "uv":
        request.getfixturevalue("real_uv")
    text = "#!/usr/bin/env python3\n# coding: utf-8\n" + "# Licence.\n" * 1000
    text += script_text("Roostling >= 1", python=THIS_PYTHON, body=SING)
    trees.write(script, codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())

    first = script_command(machine, "run", script)
    assert (first.returncode, first.stdout) == (0, "chirp\n"), first.stderr
    assert f"with {tool}\n" in first.stderr
    assert "roostling" in first.stderr
    [key] = os.listdir(root)
    built = json.loads((root / key / ".meta.json").read_text())
    assert key == cache_key(built["baseInterpreterPath"], ["roostling>=1"])
    assert built["baseInterpreterVersion"] == trees.REAL_VERSION

    again = script_command(machine, "run", script)
    assert (again.stdout, again.stderr) == ("chirp\n", "")
    assert json.loads((root / key / ".meta.json").read_text())["lastUsedAt"] > built["lastUsedAt"]
    assert (listed(machine), os.listdir(root)) == ([str(root / key)], [key])
    assert not machine.leftovers()


def test_run_passes_on_arguments_input_and_exit_status(machine, root, uv_commands):
    body = "import json, os, sys\n"
    body += "print(json.dumps([sys.argv, input(), os.environ['VIRTUAL_ENV'], sys.prefix]))\n"
    write_script(machine.home / "-a b.py", python=THIS_PYTHON, body=body + "sys.exit(42)")
    words = ["--help", "--", "-v", "--deadline", "$(id) 'x'", ""]
    done = script_command(machine, "run", "--", "-a b.py", *words, input="typed\n")
    [prefix] = map(str, root.iterdir())
    assert json.loads(done.stdout) == [["./-a b.py", *words], "typed", prefix, prefix]
    assert done.returncode == 42


def test_the_script_takes_the_commands_place_and_gets_its_signals(machine, script, uv_commands):
    body = "import os, time; print(os.getpid(), flush=True); time.sleep(120)"
    command = start(machine, "run", write_script(script, python=THIS_PYTHON, body=body))
    assert int(command.stdout.readline()) == command.pid
    assert psutil.Process(command.pid).children() == []
    command.terminate()
    command.communicate(timeout=30)
    assert command.returncode == -signal.SIGTERM


def test_run_honours_an_association_and_create_does_not(machine, script, context, uv_commands):
    venv = trees.venv(machine.folder / "mine")
    write_script(script, python=THIS_PYTHON, body="import sys; print(sys.prefix)")
    association = encode_association(str(script), str(venv / "bin/python"))
    trees.write(call(association_file, str(script), context), association)
    assert (script_command(machine, "run", script).stdout, uv_commands()) == (f"{venv}\n", [])
    assert (
        json.loads(script_command(machine, "create", "--json", script).stdout)["kind"] == "script"
    )
    write_script(script, "half-typed>", body="import sys; print(sys.prefix)")
    assert script_command(machine, "run", script).stdout == f"{venv}\n"


def test_the_newest_suitable_base_is_used_even_beside_an_older_entry(machine, script, uv_commands):
    def version_for(wanted):
        done = script_command(machine, "create", "--json", write_script(script, python=wanted))
        return json.loads(done.stdout)["version"]

    for version in ("3.97.0", "3.98.2", "3.99.0"):
        base = trees.installation(machine.folder / version, version)
        trees.link(machine.bin / base.name, base)
    assert [version_for("<3.99"), version_for(">=3.97")] == ["3.98.2", "3.99.0"]


def test_run_stays_on_its_python_if_a_newer_one_cannot_be_built_for(
    machine, root, script, uv_commands
):
    write_script(script, "roostling", python=THIS_PYTHON, body="print(1)")
    script_command(machine, "create", script)
    write_script(script, "roostling", body="print(1)")
    newer = trees.installation(machine.folder / "newer", "3.99.0")
    trees.link(machine.bin / newer.name, newer)
    trees.write(machine.home / "fail")

    def attempt():  # a slow search gives up before it has found the newer one
        done = script_command(machine, "run", script)
        assert (done.returncode, done.stdout) == (0, "1\n"), done.stderr
        return "could not build on Python 3.99.0" in done.stderr

    assert eventually(attempt, 120)
    assert script_command(machine, "create", script).returncode == 1
    assert len(os.listdir(root)) == 1


def test_create_says_that_it_may_have_missed_a_python_even_if_it_has_an_entry(
    machine, root, script, uv_commands
):
    prefix = entry_for(root, trees.REAL_PYTHON, "roostling", version=trees.REAL_VERSION)
    trees.script(machine.bin / "python3.98", "import time; time.sleep(120)", shebang=sys.executable)
    for deadline in ("3", "12", "48"):  # a busy machine may need longer even to find the entry
        done = machine.run("script", "create", "--deadline", deadline, script)
        if done.stdout:
            break
    assert (done.returncode, done.stdout) == (3, f"{prefix}/bin/python\n"), done.stderr
    assert "a Python may have been missed" in done.stderr


def test_a_moved_entry_is_built_again(machine, root, script, uv_commands):
    prefix = entry_for(root, trees.REAL_PYTHON, "roostling", version=trees.REAL_VERSION)
    mark_moved(prefix)
    assert (script_command(machine, "run", script).stdout, builds(uv_commands)) == ("1\n", 1)
    assert os.listdir(root) == [prefix.name]


def test_a_build_names_the_keys_that_it_does_not_apply(machine, script, uv_commands):
    block = "# dependancies = []\n# [tool.black]\n# ///\n"
    trees.write(script, script_text(python=THIS_PYTHON).removesuffix("# ///\n") + block)
    first, again = (script_command(machine, "run", script) for _ in range(2))
    assert "pyroost does not apply dependancies\n" in first.stderr
    assert (again.returncode, again.stderr) == (0, "")


@pytest.mark.parametrize("file", ["-", "/dev/stdin", "/dev/fd/63"])
def test_a_script_on_a_pipe_is_refused_with_the_remedy(machine, file):
    done = script_command(machine, "run", file, input=script_text())
    assert (done.returncode, "save it to a file" in done.stderr) == (2, True)


def test_a_python_is_installed_only_when_asked(machine, script, uv_commands):
    trees.installation(machine.home / "download/cpython-3.99.1-linux-x86_64-gnu", "3.99.1")
    write_script(script, python=">= 3.99")
    refused = script_command(machine, "create", script)
    assert (refused.returncode, uv_commands()) == (1, [])
    assert "needs Python >= 3.99, and none was found" in refused.stderr
    assert "--install-python" in refused.stderr
    done = script_command(machine, "create", "--install-python", "--json", script)
    assert json.loads(done.stdout)["version"] == "3.99.1"
    assert uv_commands()[0] == "python install cpython>=3.99"


@pytest.mark.parametrize(
    ("make", "variables", "fault"),
    [
        (lambda path: None, {}, "does not exist"),
        (os.mkfifo, {}, "not a regular file"),
        (lambda path: trees.write(path, bytes(5 << 20)), {}, "larger than 4 MiB"),
        (trees.write, {}, "has no `# /// script` block"),
        (lambda path: write_script(path, "a b"), {}, "line 2: 'a b' is not a valid requirement"),
        (write_script, {"PYROOST_SCRIPTS": "0"}, "turned off"),
        (write_script, {"PYROOST_SCRIPT_CACHE": os.devnull}, "not a folder"),
    ],
)
def test_bad_input_gets_one_line(machine, root, make, variables, fault):
    make(script := machine.home / "\x1b[2J.py")
    done = script_command(machine, "run", script, variables=variables)
    [line] = done.stderr.splitlines()
    assert (done.returncode, fault in line, line.isprintable()) == (1, True, True), line
    assert not root.exists()


def test_an_entry_that_the_editor_built_is_shared(machine, script, uv_commands):
    shared = machine.folder / "editor"
    key = cache_key(trees.REAL_PYTHON, ["roostling"])
    prefix = entry(shared / key, trees.REAL_PYTHON, trees.REAL_VERSION)
    done = script_command(machine, "create", script, variables={"PYROOST_SCRIPT_CACHE": shared})
    assert (done.stdout, uv_commands()) == (f"{prefix}/bin/python\n", [])


def test_a_broken_entry_is_rebuilt_but_a_link_or_a_retained_lock_is_left(
    machine, root, script, uv_commands
):
    script_command(machine, "create", script)
    [prefix] = root.iterdir()
    trees.write(prefix / ".meta.json", "{")
    editors_lock(prefix, DEAD_PID)
    assert (script_command(machine, "run", script).stdout, builds(uv_commands)) == ("1\n", 2)

    lock = editors_lock(prefix, DEAD_PID, "retained")
    assert "pyroost script clear" in script_command(machine, "create", script).stderr
    shutil.rmtree(lock)
    prefix.symlink_to(prefix.rename(machine.folder / "moved"))
    assert "is not a real folder" in script_command(machine, "create", script).stderr
    assert (builds(uv_commands), (prefix / ".meta.json").exists()) == (2, True)


def test_two_creators_build_once_and_nothing_is_listed_or_cleared_meanwhile(
    machine, root, script, uv_commands
):
    first, _, _ = start_held_build(machine, script)
    second = start(machine, "create", script)
    assert "waiting: the lock" in second.stderr.readline()
    assert listed(machine) == []
    assert script_command(machine, "clear").returncode == 3
    (machine.home / "hold").unlink()
    outputs = [each.communicate(timeout=60)[0] for each in (first, second)]
    [prefix] = root.iterdir()
    assert (outputs, builds(uv_commands)) == ([f"{prefix}/bin/python\n"] * 2, 1)
    assert not machine.leftovers()


def test_a_failed_build_ends_its_tree_and_leaves_nothing(machine, root, script, uv_commands):
    trees.write(machine.home / "fail")
    done = script_command(machine, "run", script)
    assert (done.returncode, done.stdout) == (1, "")
    assert "no such package" in done.stderr
    assert "uv exited with status 1" in done.stderr.splitlines()[-1]
    assert (machine.leftovers(), os.listdir(root)) == ([], [])


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_cancelled_build_ends_its_tree_and_leaves_nothing(
    machine, root, script, uv_commands, name
):
    number = getattr(signal, name)
    if signal.getsignal(number) == signal.SIG_IGN and name == "SIGHUP":
        pytest.skip("the tests run under nohup")
    command, _, _ = start_held_build(machine, script)
    command.send_signal(number)
    assert command.wait(60) == (130 if name == "SIGINT" else -number)
    if name == "SIGKILL":
        eventually(lambda: not machine.leftovers(), 60)
    assert (machine.leftovers(), os.listdir(root)) == ([], [])
    assert "Traceback" not in command.communicate()[1]


def test_the_command_ends_the_installer_of_a_killed_builder(machine, script, uv_commands):
    trees.write(machine.home / "stay")
    command, builder, _ = start_held_build(machine, script)
    builder.kill()
    assert "was killed" in command.communicate(timeout=60)[1]
    assert eventually(lambda: not machine.leftovers(), 60)
    (machine.home / "hold").unlink()
    assert script_command(machine, "run", script).stdout == "1\n"


def test_an_orphaned_installer_keeps_the_next_creator_out(machine, script, uv_commands):
    command, builder, installer = start_held_build(machine, script)
    command.send_signal(signal.SIGSTOP)
    kill_together([builder.parent(), builder])  # its guard would end the installer
    command.kill()
    command.wait()
    following = start(machine, "run", script)
    assert "waiting: the lock" in following.stderr.readline()
    assert builds(uv_commands) == 1
    installer.kill()
    (machine.home / "hold").unlink()
    assert (following.communicate(timeout=60)[0], builds(uv_commands)) == ("1\n", 2)
    command.communicate()


MOMENTS = {
    "starting": None,
    "locked": "*.lock",
    "folder made": "?" * 16,
    "launcher made": "*/bin/python",
    "package copied": "*/lib/*/site-packages/roostling*",
    "sidecar written": "*/.meta.json*",
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_after_everything_is_killed_the_next_run_succeeds(machine, root, script, real_uv, moment):
    write_script(script, "roostling", python=THIS_PYTHON, body=SING)
    command = start(machine, "create", script)
    victims = [psutil.Process(command.pid)]
    while MOMENTS[moment] and command.poll() is None:
        with suppress(OSError):
            if any(root.glob(MOMENTS[moment])):
                break
        time.sleep(0.001)
    for victim in victims:  # each is stopped first, so that none can clean up after another
        with suppress(psutil.Error):
            victim.suspend()
            victims += victim.children()
    for victim in victims:
        with suppress(psutil.Error):
            victim.kill()
    command.communicate(timeout=60)

    for prefix in listed(machine):
        assert subprocess.check_output([f"{prefix}/bin/python", script]) == b"chirp\n"
    done = script_command(machine, "run", script)
    assert (done.returncode, done.stdout) == (0, "chirp\n"), done.stderr
    assert len(os.listdir(root)) == 1


def test_a_lock_file_is_followed_through_uv_and_never_rewritten(machine, script, real_uv):
    body = "import importlib.metadata as m; print(m.version('roostling'))"
    write_script(script, "roostling", python=THIS_PYTHON, body=body)
    subprocess.run(["uv", "lock", "--script", script], env=machine.variables, check=True)
    lock = script.with_name("a.py.lock")
    pinned = lock.read_bytes()
    wheel(machine.folder / "wheels", version="2.0")
    lock.unlink()
    assert script_command(machine, "run", script).stdout == "2.0\n"

    lock.write_bytes(pinned)
    assert script_command(machine, "run", script).stdout == "1.0\n"
    python = script_command(machine, "create", script).stdout
    assert ("/uv/" in python, machine.run("which", script).stdout) == (True, python)

    write_script(script, "roostling>=2", python=THIS_PYTHON, body=body)
    done = script_command(machine, "run", script)
    assert (done.returncode, done.stdout, lock.read_bytes()) == (1, "", pinned)
    assert f"cannot follow {lock}" in done.stderr


def private_index(machine, name):
    """An index whose roostling has the same version as the usual one, and sings ``name``."""
    (machine.folder / name).mkdir()
    wheel(folder := machine.folder / name / "roostling")
    (file,) = folder.iterdir()
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("origin.py", f"print({name!r})")
    trees.write(folder / "index.html", f'<a href="{file.name}">{file.name}</a>')
    trees.write(machine.home / ".config/uv/uv.toml", "")
    return folder.parent.as_uri()


def write_with_settings(path, *lines):
    block = script_text("roostling", python=THIS_PYTHON, body="").rpartition("# ///")[0]
    settings = "".join(f"# {line}\n" for line in lines)
    return trees.write(path, f"{block}{settings}# ///\nimport origin\n")


def test_each_script_gets_the_packages_of_its_own_index(machine, root, real_uv):
    entry_for(root, trees.REAL_PYTHON, "roostling", version=trees.REAL_VERSION)
    urls = {name: private_index(machine, name) for name in ("first", "second")}
    for file, name in [("a.py", "first"), ("b.py", "second"), ("a.py", "second")]:
        index = ("[[tool.uv.index]]", f'url = "{urls[name]}"')
        script = write_with_settings(machine.workspace / file, *index)
        done = script_command(machine, "run", script)
        assert (done.stdout, done.stderr) == (f"{name}\n", "")
    python = machine.run("which", script).stdout.strip()
    assert subprocess.check_output([python, script]) == b"second\n"
    assert sorted(os.listdir(machine.workspace)) == ["a.py", "b.py"]

    shutil.rmtree(machine.folder / "second")  # a warm run needs no index
    assert script_command(machine, "run", script).stdout == "second\n"


@pytest.mark.parametrize("variable", ["UV_DEFAULT_INDEX", "PIP_INDEX_URL"])
def test_a_shared_entry_is_built_again_for_another_index(machine, request, variable):
    if variable.startswith("UV"):
        request.getfixturevalue("real_uv")
    del machine.variables["PIP_NO_INDEX"], machine.variables["PIP_FIND_LINKS"]
    for name in ("first", "second"):
        script = write_with_settings(machine.workspace / f"{name}.py")
        machine.variables[variable] = private_index(machine, name)
        done = script_command(machine, "run", script)
        assert done.stdout == f"{name}\n", done.stderr
    assert script_command(machine, "run", script).stderr == ""


def test_an_entry_is_not_rebuilt_under_a_running_script(machine, real_uv):
    script = write_with_settings(machine.workspace / "a.py")
    script.write_text(script.read_text() + "import time; print(flush=True); time.sleep(600)")
    machine.variables["UV_DEFAULT_INDEX"] = private_index(machine, "first")
    with start(machine, "run", script) as running:
        try:
            assert running.stdout.readline() == "first\n"
            machine.variables["UV_DEFAULT_INDEX"] = private_index(machine, "second")
            done = script_command(machine, "create", script)
        finally:
            running.kill()
    assert (done.returncode, "has other indexes' packages" in done.stderr) == (1, True)


@pytest.mark.parametrize("where", ["source", "project"])
def test_a_script_gets_what_uv_run_gives_it(machine, real_uv, where):
    url, script = private_index(machine, "own"), machine.workspace / "tools/a.py"
    if where == "source":
        (file,) = machine.folder.glob("own/roostling/*.whl")
        path = os.path.relpath(file, script.parent)
        write_with_settings(script, "[tool.uv.sources]", f'roostling = {{path = "{path}"}}')
    else:
        trees.write(machine.workspace / "pyproject.toml", f'[[tool.uv.index]]\nurl = "{url}"')
        write_with_settings(script)
    ours = script_command(machine, "run", script).stdout
    shutil.rmtree(machine.home / ".cache/uv")
    theirs = subprocess.check_output(["uv", "run", "--script", script], env=machine.variables)
    assert ours == theirs.decode() == "own\n"


@pytest.mark.parametrize(
    ("lines", "remedy"),
    [
        ([], "only uv can follow"),
        (["[[tool.uv.index]]", 'url = "file:///index"'], "only uv can follow"),
        (["[[tool.pdm.source]]", 'url = "file:///index"'], "`pdm run`"),
    ],
)
def test_what_cannot_be_followed_is_refused(machine, root, lines, remedy):
    entry_for(root, trees.REAL_PYTHON, "roostling", version=trees.REAL_VERSION)
    script = write_with_settings(machine.workspace / "a.py", *lines)
    if not lines:
        trees.write(script.with_name("a.py.lock"))
    done = script_command(machine, "run", script)
    assert (done.returncode, done.stdout, remedy in done.stderr) == (1, "", True)
    assert str(root) not in machine.run("which", script).stdout
