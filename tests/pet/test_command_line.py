import json
import re
from functools import partial

import pytest

from tests.support.trees import REAL_PYTHON, REAL_VERSION, link, script, venv


@pytest.fixture
def pet(machine):
    return partial(machine.run, program="pyroost-pet")


def found(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["environments"]


def test_the_version_is_three_numbers(pet):
    assert re.search(r"\d+\.\d+\.\d+", pet("--version").stdout)


@pytest.mark.parametrize("spelling", ["VirtualEnvWrapper", "virtual-env-wrapper"])
def test_both_spellings_of_a_kind_select_it(machine, pet, spelling):
    venv(machine.workspace / "a")
    wanted = venv(machine.home / ".virtualenvs/b")
    records = found(pet("find", "--json", "--kind", spelling, cwd=machine.workspace))
    assert [record["prefix"] for record in records] == [str(wanted)]


def test_workspace_and_files_alone_leave_the_machine_out(machine, pet):
    a, b = venv(machine.workspace / "a"), venv(machine.folder / "b")
    records = found(pet("find", machine.workspace, "-w", b, "-j"))
    assert sorted(record["prefix"] for record in records) == [str(b), str(a)]
    assert [r["prefix"] for r in found(pet("find", "-j", a / "bin/python"))] == [str(a)]


def test_environment_directories_come_from_flags_or_else_the_variable(machine, pet):
    a, b, c = (venv(machine.folder / name / "env") for name in "abc")
    variables = {"PET_ENVIRONMENT_DIRECTORIES": f"{a.parent},{b.parent}"}
    for flags, wanted in [((), [a, b]), (("--environment-directories", c.parent), [c])]:
        records = machine.own(found(pet("find", "--json", *flags, variables=variables)))
        assert [record["prefix"] for record in records] == list(map(str, wanted))


def test_a_tool_named_by_a_variable_is_a_manager(machine, pet):
    poetry = script(machine.folder / "odd/poetry", "exit 1")
    answer = json.loads(pet("find", "-j", variables={"PET_POETRY_EXECUTABLE": poetry}).stdout)
    assert {"executable": str(poetry), "version": None, "tool": "Poetry"} in answer["managers"]


def test_no_arguments_list_this_folder_with_control_characters_visible(machine, pet):
    venv(machine.workspace / "a\x1b[31m")
    assert "a\\x1b[31m/bin/python" in pet(cwd=machine.workspace).stdout


def test_a_missing_path_is_named_to_a_person_but_not_to_an_editor(machine, pet):
    missing = machine.folder / "missing"
    assert f"{missing} does not exist" in pet("find", missing).stderr
    assert pet("find", "--json", missing).stderr == ""


def test_a_project_is_spelled_as_it_was_given(machine, pet):
    opened = link(machine.folder / "opened", venv(machine.workspace / "a").parent)
    [record] = found(pet("find", "--json", "--workspace", opened))
    assert (record["project"], record["prefix"]) == (str(opened), f"{opened}/a")


def test_resolve_prints_a_record_or_null(machine, pet):
    prefix = venv(machine.workspace / "a")
    assert json.loads(pet("resolve", prefix, "--json").stdout)["version"] == REAL_VERSION
    done = pet("resolve", machine.workspace / "nothing", "--json")
    assert (done.returncode, done.stdout) == (0, "null\n")
    assert "nothing" in done.stderr


def test_resolve_knows_no_workspace_and_so_runs_nothing_from_any(machine, pet):
    program = script(machine.workspace / "python", f': > "$0.ran"; exec "{REAL_PYTHON}" "$@"')
    for path in (program, venv(machine.workspace / "a", program, None)):
        assert json.loads(pet("resolve", path, "--json").stdout)["version"] is None
    assert not (machine.workspace / "python.ran").exists()


@pytest.mark.parametrize(
    "words", [["find", "-k", "snake"], ["find", "-w", "-k", "uv"], ["find", "--what"], ["resolve"]]
)
def test_bad_usage_is_one_line(pet, words):
    done = pet(*words)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
