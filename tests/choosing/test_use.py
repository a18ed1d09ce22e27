import os
import pty
import subprocess

import pytest

from tests.choosing.support import HOSTILE_NAMES, project
from tests.support.needs import program
from tests.support.trees import conda_environment, installation, link, venv, write

pytestmark = pytest.mark.slow


@pytest.fixture
def app(machine):
    return project(machine.workspace)


def which(machine, folder, **options):
    return machine.run("which", cwd=folder, **options).stdout.removesuffix("/bin/python\n")


def test_use_is_recorded_at_the_projects_root_and_unset_undoes_it(machine, app):
    first, second = venv(app / "envs/a"), venv(machine.folder / "b")
    source = write(app / "src/a.py").parent
    assert machine.run("use", first / "bin/python", cwd=source).returncode == 0
    assert (app / ".venv").read_bytes() == b"envs/a\n"
    assert which(machine, source) == str(first)
    assert "instead of envs/a" in machine.run("use", second, "--project", app).stderr
    assert (app / ".venv").read_text() == f"{second}\n"
    for _ in range(2):
        assert machine.run("use", "--unset", cwd=source).returncode == 0
    assert sorted(os.listdir(app)) == ["envs", "pyproject.toml", "src"]


@pytest.mark.parametrize("file", ["poetry.lock", "Pipfile", "uv.lock", "pdm.lock", "pixi.toml"])
def test_the_choice_holds_whatever_manages_the_project(machine, app, file):
    write(app / file)
    picked, variables = venv(app / "picked"), {"VIRTUAL_ENV": venv(machine.folder / "active")}
    assert machine.run("use", "picked", cwd=app, variables=variables).returncode == 0
    # Pipenv reads the file, but ranks an active environment above it.
    assert which(machine, app, variables={} if file == "Pipfile" else variables) == str(picked)


def test_an_environment_can_be_named(machine, app):
    science = conda_environment(machine.home / ".conda/envs/science")
    assert machine.run("use", "science", cwd=app).returncode == 0
    assert which(machine, app) == str(science)


def test_a_name_serves_every_command_and_a_plain_folder_does_not_hide_it(machine, app):
    docs = venv(machine.home / ".virtualenvs/docs")
    write(app / "docs/index.md")
    show = ("python", "-c", "import sys; print(sys.prefix)")
    assert machine.run("run", "--env", "docs", *show, cwd=app).stdout == f"{docs}\n"
    assert str(docs) in machine.run("activate", "--env", "docs", "--json", cwd=app).stdout
    assert machine.run("use", "docs", cwd=app).returncode == 0
    assert which(machine, app) == str(docs)
    nearer = venv(app / "docs")
    assert machine.run("run", "--env", "docs", *show, cwd=app).stdout == f"{nearer}\n"


@pytest.mark.parametrize("name", [HOSTILE_NAMES[0], HOSTILE_NAMES[2], "#a", "~", " a "], ids=ascii)
def test_an_odd_name_is_read_back_as_it_was_written(machine, app, name):
    prefix = venv(app / name)
    assert machine.run("use", prefix, cwd=app).returncode == 0
    assert which(machine, app) == str(prefix)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda app: venv(app / HOSTILE_NAMES[1]), "one line of UTF-8"),
        (lambda app: venv(app / HOSTILE_NAMES[3]), "one line of UTF-8"),
        (lambda app: venv(app / "broken", app / "gone"), "`pyroost repair "),
        (lambda app: installation(app.parent / "py"), "not an environment"),
        (lambda app: "unheard-of", "neither an environment here nor"),
        (lambda app: "./absent", "does not exist"),
    ],
)
def test_what_cannot_be_used_leaves_the_former_choice(machine, app, make, cause):
    write(app / ".venv", "former\n")
    done = machine.run("use", make(app), cwd=app)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert cause in done.stderr
    assert (app / ".venv").read_text() == "former\n"


@pytest.mark.parametrize(
    "make",
    [venv, lambda path: link(path, "other"), lambda path: write(path, "A=1\nB=2\n"), os.mkfifo],
)
def test_only_a_redirect_file_is_ever_replaced_or_removed(machine, app, make):
    venv(app / "other"), venv(app / "picked")
    make(app / ".venv")
    before = (app / ".venv").lstat()
    for word in ("picked", "--unset"):
        done = machine.run("use", word, cwd=app)
        assert done.returncode == 1
        assert "left alone" in done.stderr
    after = (app / ".venv").lstat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_using_the_dot_venv_folder_itself_changes_nothing(machine, app):
    venv(app / ".venv")
    assert machine.run("use", ".venv", cwd=app).returncode == 0
    assert (app / ".venv/pyvenv.cfg").is_file()


def test_a_danger_is_refused_until_it_is_forced(machine, app):
    project(app, 'requires-python = ">=3.99"\n[tool.uv]')
    shared = venv(machine.folder / "shared")
    done = machine.run("use", shared, "--yes", cwd=app)
    assert (done.returncode, os.listdir(app)) == (1, ["pyproject.toml"])
    assert f"`uv run` would delete {shared}" in done.stderr
    usual = {"UV_PROJECT_ENVIRONMENT": ".venv"}
    assert machine.run("use", "--link", shared, cwd=app, variables=usual).returncode == 1
    done = machine.run("use", shared, "--force", cwd=app)
    assert (done.returncode, "warning: `uv run` would delete" in done.stderr) == (0, True)
    assert which(machine, app) == str(shared)


@pytest.mark.parametrize(("answer", "status"), [(b"y\n", 0), (b"\n", 1)])
def test_a_warning_is_a_question_at_a_terminal(machine, app, answer, status):
    write(app / "uv.lock")
    command = machine.command("use", venv(app / "envs/own"))
    ours, theirs = pty.openpty()
    options = {"cwd": app, "env": machine.variables, "stdin": theirs, "stderr": theirs}
    with subprocess.Popen(command, **options) as process, open(ours, "r+b", 0) as terminal:
        os.close(theirs)
        shown = b""
        while b"[y/N]" not in shown:
            shown += terminal.read(1000)
        assert (b"`uv sync` would uninstall" in shown, (app / ".venv").exists()) == (True, False)
        terminal.write(answer)
        assert (process.wait(60), (app / ".venv").exists()) == (status, status == 0)


@pytest.mark.parametrize(
    ("file", "flags", "variables"),
    [
        ("uv.lock", [], {}),
        ("uv.lock", [], {"UV_PROJECT_ENVIRONMENT": "elsewhere"}),
        ("Pipfile", [], {}),
        ("poetry.lock", ["--link"], {}),
        ("pdm.lock", ["--link"], {}),
        ("pdm.lock", ["--link"], {"PDM_USE_VENV": "0"}),
    ],
)
def test_a_tool_that_may_strip_it_gets_anothers_environment_only_by_force(
    machine, app, file, flags, variables
):
    write(app / file)
    use = ("use", *flags, venv(machine.folder / "shared"))
    done = machine.run(*use, "--yes", cwd=app, variables=variables)
    assert (done.returncode, os.path.lexists(app / ".venv")) == (1, False)
    assert "is not this project's own" in done.stderr
    assert machine.run(*use, "--force", cwd=app, variables=variables).returncode == 0


def test_a_nested_projects_environment_is_not_the_outer_ones_own(machine, app):
    write(app / "uv.lock")
    write(app / "inner/setup.py")
    done = machine.run("use", "--yes", venv(app / "inner/.venv"), cwd=app)
    assert (done.returncode, "is not this project's own" in done.stderr) == (1, True)


def test_a_link_that_use_made_is_replaced_and_removed_like_a_file(machine, app):
    inside, outside = venv(app / "envs/a"), venv(machine.folder / "b")
    assert machine.run("use", "--link", inside, cwd=app).returncode == 0
    assert (str((app / ".venv").readlink()), which(machine, app)) == ("envs/a", str(inside))
    assert "instead of envs/a" in machine.run("use", "--link", outside, cwd=app).stderr
    assert (app / ".venv").resolve() == outside
    assert machine.run("use", "--unset", cwd=app).returncode == 0
    assert sorted(os.listdir(app)) == ["envs", "pyproject.toml"]
    assert [(each / "pyvenv.cfg").exists() for each in (inside, outside)] == [True, True]


def test_force_replaces_anothers_link_but_never_a_folder(machine, app):
    picked, other = venv(app / "picked"), venv(app / "other")
    link(app / ".venv", "other")
    assert "instead of other" in machine.run("use", "--force", picked, cwd=app).stderr
    (app / ".venv").unlink()
    other.rename(app / ".venv")
    assert machine.run("use", "--force", "--link", picked, cwd=app).returncode == 1
    assert not (app / ".venv").is_symlink()


@pytest.mark.parametrize("ignored", ["", ".venv/", "/.venv", ".*\n!.venv"])
def test_the_git_note_comes_exactly_when_git_would_commit_the_file(machine, app, ignored):
    link(machine.bin / "git", program("git"))
    write(app / ".gitignore", ignored)

    def git(*words):
        return subprocess.check_output(["git", *words], cwd=app, env=machine.variables, text=True)

    git("init", "--quiet")
    done = machine.run("use", venv(machine.folder / "shared"), cwd=app)
    assert ("git would commit" in done.stderr) == ("?? .venv" in git("status", "--porcelain"))
    assert ("git would commit" in done.stderr) == (ignored != "/.venv")
