"""``run`` and activation reach no other environment: not its pip, and not its programs."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from pyroost.features.run import guards
from pyroost.features.run import programs as foreign_programs
from pyroost.features.run.activation import read_activation
from pyroost.locators.model.record import Environment
from pyroost.locators.search.registry import new_reader
from tests.scripts.support import wheel
from tests.support.inprocess import call, context_for, identified
from tests.support.needs import need
from tests.support.trees import REAL_PYTHON, conda_environment, link, script, venv, write

INSTALL = "install --quiet --disable-pip-version-check roostling"


def program(path, first_lines, body="print('ran')"):
    write(path, f"{first_lines}\n{body}\n").chmod(0o755)
    return path


def installed_in(machine):
    return [path.parents[3] for path in machine.folder.glob("**/site-packages/roostling-*")]


@pytest.fixture
def without_pip(machine):
    """The project's environment, and on PATH a pip that heeds no setting, as old ones do not."""
    need(subprocess.call([REAL_PYTHON, "-c", "import ensurepip"]) == 0, "ensurepip")
    prefix = machine.workspace / ".venv"
    subprocess.run([REAL_PYTHON, "-m", "venv", "--without-pip", prefix], check=True)
    for name in ("pip", "pip3", "pip2.7"):
        script(machine.bin / name, "echo another")
    wheel(wheels := machine.folder / "wheels")
    machine.variables |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}
    return prefix


@pytest.mark.slow
@pytest.mark.parametrize("words", [f"pip {INSTALL}".split(), ["/bin/sh", "-c", f"pip3 {INSTALL}"]])
def test_pip_installs_into_an_environment_that_has_none(machine, without_pip, words):
    done = machine.run("run", "--", *words, cwd=machine.workspace)
    assert (done.returncode, done.stdout, installed_in(machine)) == (0, "", [without_pip])
    assert not list(without_pip.glob("**/site-packages/pip*"))


@pytest.mark.slow
def test_an_activated_shell_has_the_same_pip(machine, without_pip):
    text = machine.run("activate", "--shell", "bash", machine.workspace).stdout
    command = ["/bin/bash", "-c", f"{text}pip {INSTALL}; deactivate; pip"]
    assert subprocess.check_output(command, env=machine.variables) == b"another\n"
    assert installed_in(machine) == [without_pip]


@pytest.mark.slow
@pytest.mark.parametrize(
    "steps", ["child && child/bin/pip", "--without-pip child && . child/bin/activate && pip"]
)
def test_an_environment_that_a_child_makes_keeps_its_pip(machine, without_pip, steps):
    line = f"python -m venv {steps} {INSTALL}"
    done = machine.run("run", "/bin/sh", "-c", line, cwd=machine.workspace)
    assert installed_in(machine) == [machine.workspace / "child"], done.stderr


def test_a_pip_that_cannot_act_on_the_environment_refuses(machine, without_pip):
    done = machine.run("run", "/bin/sh", "-c", "pip2.7 list", cwd=machine.workspace)
    assert (done.returncode, done.stdout, "run `pip`" in done.stderr) == (1, "", True)
    empty = conda_environment(machine.folder / "tools", version=None)
    done = machine.run("run", "--env", empty, "pip")
    assert (done.returncode, done.stdout, "has no Python" in done.stderr) == (127, "", True)


def test_the_environments_own_pip_comes_first(machine):
    script(venv(machine.workspace / ".venv") / "bin/pip", "echo own")
    assert machine.run("run", "/bin/sh", "-c", "pip", cwd=machine.workspace).stdout == "own\n"


def test_the_json_of_a_copy_does_not_lead_to_the_originals_pip(machine, without_pip):
    program(without_pip / "bin/pip", f"#!{without_pip}/bin/python")
    copy = shutil.copytree(without_pip, machine.folder / "copy", symlinks=True)
    variables = json.loads(machine.run("activate", "--json", "--env", copy).stdout)["variables"]
    assert not shutil.which("pip", path=variables["PATH"]).startswith(str(machine.folder))


@pytest.mark.parametrize(
    "first_lines",
    [
        "#!{}/bin/python",
        "#!{}/bin/python -sE",
        "#!/bin/sh\n'''exec' '{}/bin/python' \"$0\" \"$@\"\n' '''",
        '#!/bin/sh\n\'\'\'exec\' "$(dirname -- "$(realpath -- "$0")")"/\'python\' "$0" "$@"'
        "\n' '''",
    ],
)
def test_another_environments_program_runs_only_by_its_path(machine, first_lines):
    venv(machine.workspace / ".venv")
    other = venv(machine.folder / "other")
    link(machine.bin / "pytest", program(other / "bin/pytest", first_lines.format(other)))
    done = machine.run("run", "pytest", cwd=machine.workspace)
    assert (done.returncode, done.stdout, "pip install PACKAGE" in done.stderr) == (126, "", True)
    done = machine.run("run", "/bin/sh", "-c", "pytest", cwd=machine.workspace)
    assert (done.returncode, done.stdout) == (126, "")
    assert f"{machine.bin}/pytest belongs to another Python" in done.stderr
    if "$(" not in first_lines:
        assert machine.run("run", other / "bin/pytest", cwd=machine.workspace).stdout == "ran\n"


@pytest.fixture
def mixed(machine):
    """The project's environment, and on PATH another's programs among some that are welcome."""
    other, tool = venv(machine.folder / "other"), venv(machine.folder / "tool")
    write(tool / "pipx_metadata.json")
    for name in ("pytest", "poetry", "it's $(odd)"):
        program(machine.bin / name, f"#!{other}/bin/python")
    program(machine.bin / "black", f"#!{tool}/bin/python")
    program(machine.bin / "mine", "#!/usr/bin/env python")
    script(machine.bin / "compiler", "echo ran")
    script(machine.bin / "python3.9", "echo ran")
    return venv(machine.workspace / ".venv")


def statuses_in_a_child(machine, *names, **options):
    code = "import subprocess, sys; print(*(subprocess.call([n]) for n in sys.argv[1:]))"
    done = machine.run("run", "python", "-c", code, *names, cwd=machine.workspace, **options)
    return [int(each) for each in done.stdout.splitlines()[-1].split()]


def test_a_child_loses_only_the_programs_of_other_environments(machine, mixed):
    names = ("pytest", "it's $(odd)", "black", "poetry", "mine", "compiler", "python3.9")
    assert statuses_in_a_child(machine, *names) == [126, 126, 0, 0, 0, 0, 0]
    script(mixed / "bin/pytest", "exit 7")
    assert statuses_in_a_child(machine, "pytest") == [7]


def test_a_child_may_activate_the_other_environment_or_run_in_it(machine, mixed):
    other = machine.folder / "other"
    program(other / "bin/pytest", f"#!{other}/bin/python")
    line = f"PATH={other}/bin:$PATH pytest; {machine.command()[0]} run --env {other} sh -c pytest"
    link(machine.bin / "sh", "/bin/sh")
    assert machine.run("run", "sh", "-c", line, cwd=machine.workspace).stdout == "ran\nran\n"


def test_a_guard_follows_its_folder_and_no_errand_writes_it(machine, mixed, monkeypatch):
    context = replace(context_for(machine.folder), cache_dir=str(machine.cache))
    activation = call(
        read_activation, context, identified(mixed, context), {"PATH": str(machine.bin)}
    )

    def read():
        """The scripts that are in force, and what was left to be written."""
        reader = new_reader()
        prepared = call(guards.read_path, context, None, activation, None, reader=reader)
        guard = prepared.search_path.split(":")[-2]
        names = None if prepared.unguarded else sorted(set(os.listdir(guard)) - {".stamp"})
        return names, reader.notes.pending_writes

    def guarded():
        names, pending = read()
        assert names is None and read() == (None, pending)
        for _ in ("the scripts", "the stamp"):
            for path, (contents, mode) in read()[1].items():
                if contents is None:
                    os.unlink(path)
                else:
                    write(Path(path), contents.decode()).chmod(mode)
        return read()[0]

    monkeypatch.setattr(guards, "_INSTALLING_TIME", -1)
    assert guarded() == ["it's $(odd)", "pytest"]
    time.sleep(0.02)  # a tick of the file system's clock
    (machine.bin / "it's $(odd)").rename(machine.bin / "mypy")
    assert guarded() == ["mypy", "pytest"]
    monkeypatch.setattr(guards, "is_foreign", None)
    assert read() == (["mypy", "pytest"], {})


def test_a_child_gets_a_script_that_is_the_environments_own_or_foreign_no_more(machine, mixed):
    program(machine.bin / "own", f"#!{mixed}/bin/python")
    assert statuses_in_a_child(machine, "own", "pytest") == [0, 126]
    (machine.bin / "pytest").write_text("#!/bin/sh\nexit 7\n")
    assert statuses_in_a_child(machine, "pytest") == [7]


def test_a_folder_may_be_on_path_under_two_names(machine, mixed):
    path = {"PATH": f"{link(machine.folder / 'alias', machine.bin)}:{machine.bin}"}
    done = machine.run("run", "/bin/sh", "-c", "pytest", cwd=machine.workspace, variables=path)
    assert (done.returncode, "warning" in done.stderr) == (126, False)


@pytest.mark.parametrize(("entry", "start"), [("../bin", "ws"), (".", "bin"), ("", "bin")])
def test_a_relative_entry_of_path_is_guarded(machine, mixed, entry, start):
    words = ("run", "--env", mixed, "/bin/sh", "-c", "compiler; pytest")
    done = machine.run(*words, cwd=machine.folder / start, variables={"PATH": f"/absent:{entry}"})
    assert (done.returncode, done.stdout) == (126, "ran\n")


def test_an_inner_run_is_not_stopped_by_the_outer_ones_guard(machine, mixed):
    inner = [*machine.command("run", "--env", machine.folder / "other", "pytest")]
    assert machine.run("run", *inner, cwd=machine.workspace).stdout == "ran\n"


def test_guarding_a_program_is_no_use_of_it(machine, mixed):
    os.utime(machine.bin / "pytest", (1, 1))
    assert statuses_in_a_child(machine, "pytest") == [126]
    assert (machine.bin / "pytest").stat().st_atime == 1


@pytest.mark.mount
def test_a_script_whose_python_is_on_a_dead_mount_stops_no_run(machine, mixed, dead_mount):
    with dead_mount() as dead:
        program(machine.bin / "stuck", f"#!{dead}/env/bin/python")
        assert statuses_in_a_child(machine, "pytest", "compiler") == [126, 0]


def test_nothing_runs_if_the_cache_cannot_hold_a_guard(machine, mixed):
    write(machine.cache / guards.GUARDS)
    done = machine.run("run", "compiler", cwd=machine.workspace)
    assert (done.returncode, done.stdout, "set PYROOST_CACHE_DIR" in done.stderr) == (1, "", True)
    for foreign in ("pytest", "it's $(odd)"):
        (machine.bin / foreign).unlink()
    assert machine.run("run", "compiler", cwd=machine.workspace).stdout == "ran\n"


def test_a_script_that_another_run_is_still_writing_is_left_alone(machine, mixed):
    assert statuses_in_a_child(machine, "pytest") == [126]
    (guarded,) = (machine.cache / guards.GUARDS).glob("*/pytest")
    unfinished = write(guarded.with_name("a.tmp-0123456789ab"))
    assert statuses_in_a_child(machine, "pytest") == [126]
    assert unfinished.exists()


@pytest.mark.parametrize("marker", ["pipx_metadata.json", "uv-receipt.toml"])
def test_an_installed_tool_runs(machine, marker):
    venv(machine.workspace / ".venv")
    write((tool := venv(machine.folder / "tool")) / marker)
    link(machine.bin / "black", program(tool / "bin/black", f"#!{tool}/bin/python"))
    assert machine.run("run", "black", cwd=machine.workspace).stdout == "ran\n"


def test_a_script_that_takes_its_python_from_path_runs_here(machine):
    prefix = venv(machine.workspace / ".venv")
    program(machine.bin / "mine", "#!/usr/bin/env python", "import sys; print(sys.prefix)")
    assert machine.run("run", "mine", cwd=machine.workspace).stdout == f"{prefix}\n"


@pytest.mark.parametrize("installation", ["versions/3.12.1", "installs/python/3.12.1"])
def test_a_shim_is_judged_by_what_it_starts(tmp_path, installation):
    folder = tmp_path / installation / "bin"
    program(folder / "pytest", f"#!{folder}/python")
    script(folder / "curl", "true")
    shims = [str(script(tmp_path / "shims" / name, "true")) for name in ("pytest", "curl")]
    assert [foreign_programs.is_foreign(s, Environment(), "") for s in shims] == [True, False]


def test_of_the_systems_programs_only_entry_points_and_pythons_are_foreign(tmp_path, monkeypatch):
    monkeypatch.setattr(foreign_programs, "_SYSTEM_FOLDERS", (str(tmp_path.resolve()),))
    entry_point = r"sys.argv[0] = re.sub(r'(-script\.pyw|\.exe)?$', '', sys.argv[0])"
    bodies = {"lsb_release": "main()", "pytest": entry_point, "python3.9": ""}
    paths = [str(program(tmp_path / n, "#!/usr/bin/python3", body)) for n, body in bodies.items()]
    assert [foreign_programs.is_foreign(p, Environment(), "") for p in paths] == [False, True, True]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("requirements.txt", "rich"),
        ("pyproject.toml", '[project]\ndependencies = ["rich"]'),
        ("pyproject.toml", '[project]\ndynamic = ["dependencies"]'),
        ("pyproject.toml", '[dependency-groups]\ndev = ["rich"]'),
        ("setup.py", "setup(install_requires=['rich'])"),
    ],
)
def test_a_project_with_dependencies_and_no_environment_must_be_synced(machine, file, text):
    link(machine.bin / "python3", REAL_PYTHON)
    write(machine.workspace / file, text)
    done = machine.run("run", "python", "-c", "print('ran')", cwd=machine.workspace)
    assert (done.returncode, done.stdout, "run `pyroost sync`" in done.stderr) == (1, "", True)


def test_a_systems_script_may_be_a_link_into_its_own_folders(tmp_path, monkeypatch):
    real = program(tmp_path.resolve() / "share/python3/py3versions.py", "#!/usr/bin/python3")
    command = str(link(tmp_path / "bin/py3versions", real))
    assert foreign_programs.is_foreign(command, Environment(), "")
    monkeypatch.setattr(foreign_programs, "_SYSTEM_TREES", (f"{real.parents[1]}/",))
    assert not foreign_programs.is_foreign(command, Environment(), "")
