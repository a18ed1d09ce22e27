"""What the daemon remembers of other projects follows the disk, from wherever it is asked."""

import json

import pytest

from tests.inventory.support import LIBRARY, dist_info, isolated_venv
from tests.support.trees import link, write

pytestmark = pytest.mark.slow


@pytest.fixture
def projects(machine, daemon):
    folders = [machine.workspace / name for name in ("one", "two", "three")]
    for folder in folders:
        write(folder / "pyproject.toml", f'[project]\nname = "{folder.name}"\nversion = "1"\n')
        isolated_venv(folder / ".venv")
    machine.run("roots", "add", machine.workspace)
    return folders


def both_ways(machine, cwd, *words):
    """The daemon's answer, and that of a command which remembers nothing."""
    served = machine.run("-v", *words, "--json", "--deadline=50", cwd=cwd)
    assert "working alone" not in served.stderr
    alone = machine.run(*words, "--json", "--deadline=50", "--no-daemon", cwd=cwd)
    return json.loads(served.stdout), json.loads(alone.stdout)


def test_doctor_sees_each_change(machine, projects):
    one, two, three = projects

    def faults(cwd):
        served, alone = (
            sorted((f["code"], f["path"]) for f in each["findings"] if "slow" not in f["code"])
            for each in both_ways(machine, cwd, "doctor")
        )
        assert served == alone
        return [code for code, path in served if path.startswith(str(machine.workspace))]

    assert faults(one) == []
    origin = {"url": (machine.folder / "gone").as_uri(), "dir_info": {"editable": True}}
    dist_info(two / ".venv" / LIBRARY, "gone", "1", origin)
    write(one / "requirements.txt", "absent\n")
    write(machine.workspace / "four/requirements.txt", "absent\n")
    assert faults(three) == ["no-environment", "out-of-date", "source-missing"]


def test_rm_sees_that_another_project_has_come_to_use_it(machine, projects):
    one, two, three = projects

    def codes(cwd):
        answers = both_ways(machine, cwd, "rm", "--dry-run", ".venv")
        return [each["changes"][0]["code"] for each in answers]

    assert codes(one) == [None, None]
    write(one / ".pdm-python", str(two / ".venv/bin/python"))
    link(machine.workspace / "four/.venv", three / ".venv")
    write(machine.workspace / "four/pyproject.toml")
    assert codes(two) == codes(three) == ["needed", "needed"]
