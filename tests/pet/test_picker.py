"""The extension takes the newest virtual environment under a project, which must not be tox's."""

import pytest

from tests.support.trees import installation, link, venv, write

pytestmark = pytest.mark.slow


@pytest.fixture
def make(machine):
    bases = {v: installation(machine.folder / v, v) for v in ("3.11.7", "3.13.0")}
    return lambda prefix, version="3.13.0": venv(prefix, bases[version], version)


def reported(machine, server, *workspaces):
    server.call("configure", workspaceDirectories=list(map(str, workspaces)))
    return sorted(each["executable"] for each in machine.own(server.refresh()))


def pythons(*prefixes):
    return sorted(f"{prefix}/bin/python" for prefix in prefixes)


def test_neither_tox_nor_nox_displaces_dot_venv(machine, start_server, make):
    project = machine.workspace
    make(project / ".venv", "3.11.7")
    rivals = [make(project / each) for each in (".tox/py313", ".nox/a")]
    server, opened = start_server(), link(machine.folder / "a/b/opened", project)
    assert reported(machine, server, project) == pythons(project / ".venv")
    for rival in rivals:  # the user may have picked one
        assert server.call("resolve", executable=str(rival))["prefix"] == str(rival)
    assert reported(machine, server, opened) == pythons(opened / ".venv")


def test_tox_does_not_stand_in_for_a_dot_venv_that_is_yet_to_be_made(machine, start_server, make):
    write(machine.workspace / "tox.ini")
    tox, own = make(machine.workspace / ".tox/py313"), make(machine.workspace / "envs/a")
    assert reported(machine, start_server(), machine.workspace) == pythons(own)
    plain = start_server(PYROOST_PET_PLAIN="1")
    assert reported(machine, plain, machine.workspace) == pythons(own, tox)
