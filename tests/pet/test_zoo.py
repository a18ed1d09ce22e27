from os.path import realpath

import pytest

pytestmark = pytest.mark.zoo

KINDS = {
    **dict.fromkeys(("conda", "micromamba"), "Conda"),
    **dict.fromkeys(("nox", "pdm", "pipx", "tox", "venv", "virtualenv"), "Venv"),
    **dict.fromkeys(("uv", "uv-script", "uv-tool"), "Uv"),
    **{kind: kind.title() for kind in ("hatch", "pipenv", "pixi", "poetry", "pyenv")},
    "pyenv-virtualenv": "PyenvVirtualEnv",
    "system": "LinuxGlobal",
    "virtualenvwrapper": "VirtualEnvWrapper",
}


def real_spellings(record):
    prefix = record["prefix"]
    return [path.replace(prefix, realpath(prefix), 1) for path in record["symlinks"] or ()]


@pytest.mark.parametrize("plain", ["1", ""])
def test_the_whole_zoo_is_announced_once_cold_and_warm(zoo, start_server, plain):
    server = start_server(**zoo.variables, PYROOST_PET_PLAIN=plain)
    server.call("configure", workspaceDirectories=zoo.workspaces)
    for _ in ("cold", "warm"):
        records = server.refresh()
        assert server.result["complete"]
        for name, truth in zoo.environments.items():
            matches = [
                record
                for record in records
                if realpath(record["prefix"]) == truth["prefix"]
                and truth["executable"] in (None, *real_spellings(record))
            ]
            if not plain and truth["kind"] in ("tox", "nox"):  # they could displace a .venv
                assert not matches, name
                continue
            assert [record["kind"] for record in matches] == [KINDS[truth["kind"]]], name
            if truth["version"]:
                assert matches[0]["version"] == truth["version"], name
            if truth["kind"] == "poetry":
                assert matches[0]["project"] == truth["project"], name
        tools = {manager["tool"] for manager in server.heard["manager"]}
        assert tools >= {"Conda", "Pipenv", "Poetry", "Pyenv"}
