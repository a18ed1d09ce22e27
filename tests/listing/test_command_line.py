import json
import subprocess

import pytest

import pyroost
from tests.support.trees import installation, script, venv, write

RECORD_KEYS = {
    *("id", "manager", "kind", "name", "display_name", "prefix", "executable", "aliases"),
    *("version", "implementation", "free_threaded", "arch", "base_executable", "project"),
    *("tool", "problem", "stale"),
}


@pytest.fixture
def furnished(machine):
    old = installation(machine.home / ".pyenv/versions/3.9.1", "3.9.1")
    new = installation(machine.home / ".pyenv/versions/3.12.1", "3.12.1")
    venv(machine.workspace / "services/api/.venv", new, "3.12.1")
    venv(machine.home / ".virtualenvs/tool", old, "3.9.1")
    write(machine.workspace / "pyproject.toml")
    return machine


def shown(machine, *words, **options):
    report, done = machine.report(*words, **options)
    assert done.returncode == 0, done.stderr
    return sorted(record["display_name"] for record in machine.own(report["environments"]))


def test_the_report_has_every_key(furnished):
    report, _ = furnished.report(furnished.workspace)
    assert list(report) == [
        "schema",
        "complete",
        "served_by",
        "warnings",
        "environments",
        "managers",
        "active",
        "matches",
        "roots",
        "orphans",
        "names",
    ]
    assert (report["schema"], report["complete"], report["served_by"]) == (1, True, "local")
    assert all(record.keys() == RECORD_KEYS for record in report["environments"])
    assert report["managers"][0].keys() == {
        "name",
        "status",
        "elapsed",
        "reason",
        "blocked_on",
        "code",
    }


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ((), ["3.12.1", "3.9.1", "api (3.12.1)", "tool (3.9.1)"]),
        (("--scope", "global"), ["3.12.1", "3.9.1"]),
        (("--scope", "project"), ["api (3.12.1)"]),
        (("--manager", "venv"), ["api (3.12.1)", "tool (3.9.1)"]),
        (("--kind", "virtualenvwrapper", "--kind", "venv"), ["api (3.12.1)", "tool (3.9.1)"]),
        (("--python", "<3.10"), ["3.9.1", "tool (3.9.1)"]),
        (("--python", "3.12", "--depth", "2"), ["3.12.1"]),
    ],
)
def test_filters(furnished, words, expected):
    assert shown(furnished, furnished.workspace, *words) == expected


def test_with_no_folder_it_lists_the_project_around_the_current_directory(furnished):
    inside = write(furnished.workspace / "docs/deep/page.md").parent
    assert shown(furnished, "--scope", "project", cwd=inside) == ["api (3.12.1)"]
    write(furnished.home / "pyproject.toml")
    venv(furnished.home / "code/app/.venv")
    assert shown(furnished, "--scope", "project", cwd=furnished.home) == []


def test_flags_beat_variables_which_beat_the_settings_file(furnished):
    text = "\ufeff# mine\r\ndepth = 1\r\ncache_dir = 'from-file'\r\n"
    settings = write(furnished.home / ".config/pyroost/config.toml", text)
    project = (furnished.workspace, "--scope", "project")
    assert shown(furnished, *project) == []
    assert shown(furnished, *project, "--depth", "3") == ["api (3.12.1)"]

    script(furnished.bin / "python", f'exec {furnished.command(program="python")[0]} "$@"')
    furnished.report()
    assert list(furnished.cache.glob("probes-v1/*"))
    assert not (settings.parent / "from-file").exists()
    furnished.report(variables={"PYROOST_CACHE_DIR": ""})
    assert list(settings.parent.glob("from-file/probes-v1/*"))


def test_a_manager_can_be_capped(machine):
    script(machine.bin / "python", "exec /bin/sleep 600")
    write(machine.home / ".config/pyroost/config.toml", "[deadlines]\nsystem = 1.5\n")
    report, done = machine.report("--deadline", "50")
    statuses = {each["name"]: each["status"] for each in report["managers"]}
    assert statuses["system"] in ("partial", "omitted")
    assert done.seconds < 25


def test_odd_path_entries_are_skipped_and_a_missing_search_path_is_named(furnished):
    write(furnished.home / ".config/pyroost/config.toml", "search_paths = ['~/gone']")
    path = f":relative:/no/such:{write(furnished.folder / 'file')}::"
    report, done = furnished.report(variables={"PATH": path})
    assert done.returncode == 0
    assert report["warnings"] == [f"the search path {furnished.home}/gone does not exist"]
    assert "gone" in done.stderr


@pytest.mark.parametrize(
    ("words", "settings", "status", "cause"),
    [
        (("list", "/no/such/folder"), None, 1, "/no/such/folder does not exist"),
        (("list", "/dev/null"), None, 1, "is not a folder"),
        (("list", ""), None, 2, "is not a path"),
        (("list", "--deadline", "-1"), None, 2, "positive number"),
        (("list", "--deadline", "nan"), None, 2, "positive number"),
        (("list", "--depth", "999"), None, 2, "from 0 to 64"),
        (("list", "--python", "newest"), None, 2, "not a version specifier"),
        (("list", "--manager", "poetri"), None, 2, "no manager 'poetri'"),
        (("list", "--finder", "nothing"), None, 1, "nothing is not on PATH"),
        (("list", "--finder", ""), None, 1, "'' is not a path"),
        (("lsit",), None, 2, "lsit"),
        (("list",), "depth = ", 1, "config.toml: Invalid value"),
        (("list",), "depth = 'deep'", 1, "$.depth"),
        (("list",), "depht = 3", 1, "depht"),
        (("list",), "[deadlines]\nconda = -2", 1, "deadlines"),
        (("resolve", "/no/such/python"), None, 1, "does not exist"),
        (("resolve", "/etc"), None, 1, "holds no Python environment"),
        (("resolve", "/etc/passwd"), None, 1, "is not a Python interpreter"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(machine, words, settings, status, cause):
    if settings:
        write(machine.home / ".config/pyroost/config.toml", settings)
    done = machine.run(*words)
    assert (done.returncode, done.stdout) == (status, "")
    (line,) = done.stderr.splitlines()
    assert cause in line


def test_a_deleted_current_directory_is_no_obstacle(machine):
    shell = ["/bin/sh", "-c", '/bin/rmdir "$PWD" && exec "$@"', "sh", *machine.command("list")]
    done = subprocess.run(shell, cwd=machine.workspace, env=machine.variables, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_version_help_and_verbose(machine):
    assert machine.run("--version").stdout == f"pyroost {pyroost.__version__}\n"
    assert "examples:" in machine.run("--help").stdout
    assert "pyroost list --json" in machine.run("list", "--help").stdout
    done = machine.run("list", "-v", "--json")
    assert "conda: ok in" in done.stderr
    assert json.loads(done.stdout)["complete"]


@pytest.mark.parametrize("closed", [">&-", "<&- 2>&-"])
def test_closed_standard_streams_are_no_obstacle(machine, closed):
    shell = ["/bin/sh", "-c", f'exec "$@" {closed}', "sh", *machine.command("list")]
    done = subprocess.run(shell, cwd="/", env=machine.variables, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_deadline_for_no_manager_is_a_warning(machine):
    write(machine.home / ".config/pyroost/config.toml", "[deadlines]\ncnda = 2\n")
    (warning,) = machine.report()[0]["warnings"]
    assert "'cnda', which is no manager" in warning


@pytest.mark.parametrize("python", ["/no/such/python", "/bin/false"])
def test_an_unusable_interpreter_for_the_workers_is_named(machine, python):
    with pytest.raises(pyroost.PyroostError, match="the workers' interpreter"):
        pyroost.discover(variables=machine.variables, python=python)


def test_a_kind_that_nothing_has_is_a_warning_that_names_those_found(furnished):
    report, done = furnished.report("--kind", "pyenvs", "--kind", "virtualenvwrapper")
    assert [record["kind"] for record in report["environments"]] == ["virtualenvwrapper"]
    (warning,) = report["warnings"]
    assert warning.startswith("found nothing of the kind 'pyenvs', only pyenv, ")
    assert done.returncode == 0
    assert furnished.report("--kind", "conda")[0]["warnings"] == []
