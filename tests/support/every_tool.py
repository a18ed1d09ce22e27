"""One small tree that holds an environment of every built-in manager."""

import json
from datetime import UTC, datetime
from pathlib import Path

from pyroost.locators.disk.windows_keys import RegistryKey
from pyroost.locators.scripts.cache import SIDECAR, Sidecar
from tests.support.inprocess import context_for
from tests.support.project_tools import PYPROJECT, short_hash
from tests.support.trees import binary, conda_environment, installation, link, script, venv, write


def plant_every_tool(folder):
    """Fill ``folder`` in the way of ``context_for``, and return the context that sees it."""
    home, root, work = folder / "home", folder / "root", folder / "ws"
    data = home / ".local/share"
    python = installation(root / "usr/local")

    def environment(prefix, **config):
        return venv(prefix, python, "3.12.1", **config)

    def project(name, *files, text=PYPROJECT):
        for file in files:
            write(work / name / file)
        return write(work / name / "pyproject.toml", text).parent

    _interpreter_that_must_be_asked(folder / "bin/python3.9", folder / "opaque")
    environment(home / ".virtualenvs/plain")
    conda_environment(home / "miniconda3")
    conda_environment(home / "miniconda3/envs/science")
    write(conda_environment(home / ".pixi/envs/ruff") / "conda-meta/pixi", "{}")
    for versions in (
        ".pyenv/versions",
        ".asdf/installs/python",
        ".local/share/mise/installs/python",
    ):
        installation(home / versions / "3.12.1")
    installation(home / ".linuxbrew/Cellar/python@3.12/3.12.1")
    installation(root / "Library/Frameworks/Python.framework/Versions/3.12")
    write(environment(data / "pipx/venvs/black") / "pipx_metadata.json", "{}")

    digest = short_hash(project("poetry", "poetry.lock"))
    environment(home / f".cache/pypoetry/virtualenvs/my-project-{digest}-py3.12")
    environment(data / f"pdm/venvs/pdm-{short_hash(project('pdm', 'pdm.lock'), 'md5')}-3.12")
    hatched = data / "hatch/env/virtual/my-project" / short_hash(project("hatch"))
    environment(hatched / "my-project", virtualenv="20")
    pipfile = write(work / "pipenv/Pipfile")
    central = environment(data / f"virtualenvs/pipenv-{short_hash(pipfile)}")
    write(central / ".project", str(pipfile.parent))

    members = project("uv", "uv.lock", text=PYPROJECT + '[tool.uv.workspace]\nmembers = ["lib"]\n')
    project("uv/lib")
    environment(members / ".venv", uv="0.9")
    installation(data / "uv/python/cpython-3.12.1-linux-x86_64-gnu")
    write(environment(data / "uv/tools/ruff", uv="0.9") / "uv-receipt.toml")

    write(environment(home / "tox-work/unit") / ".tox-info.json", "{}")
    write(home / ".cache/pre-commit/db.db")
    environment(home / ".cache/pre-commit/repoab_c/py_env-python3")
    environment(work / "tasks/.nox/tests")
    environment(work / "tasks/.direnv/python-3.12")
    _windows_installations(home)
    sidecar = Sidecar(str(python), "3.12.1", datetime.now(UTC))
    write(environment(home / "scripts/0123456789abcdef") / SIDECAR, sidecar.encode())
    return context_for(
        folder,
        workspaces=[work],
        path=[folder / "bin"],
        variables={"TOX_WORK_DIR": home / "tox-work", "PYROOST_SCRIPT_CACHE": home / "scripts"},
        executables={"pipenv": str(script(folder / "configured/pipenv", "exit 1"))},
    )


def _windows_installations(home):
    """``registry.json`` holds the keys that lead to two of them, by the ends of their paths."""
    family = "PythonSoftwareFoundation.Python.3.12_qbz5n2kfra8p0"
    package = family.replace("_", "_3.12.1.0_x64__")
    for prefix in ("WPy64-31210/python", "Python312", f"Packages/{package}"):
        write(home / prefix / "include/patchlevel.h", '#define PY_VERSION "3.12.1"\n')
        binary(home / prefix / "python.exe")
    write(home / "AppData/Local/Microsoft/WindowsApps" / family / "python.exe")
    keys = {
        r"USER\Software\Python": [{}, ["PythonCore"]],
        r"\PythonCore": [{}, ["3.12"]],
        r"\3.12\InstallPath": [{"": str(home / "Python312")}, []],
        r"\Schemas": [{"packagefullname": package}, []],
        package: [{"packagerootfolder": str(home / "Packages" / package)}, []],
    }
    write(home / "registry.json", json.dumps(keys))


def registry_in(home):
    """A stand-in for ``windows_keys.query_key``."""

    def query_key(path):
        keys = json.loads(Path(home, "registry.json").read_text())
        return next(
            (RegistryKey(*key) for end, key in keys.items() if path.endswith(end)), RegistryKey()
        )

    return query_key


def _interpreter_that_must_be_asked(path, prefix):
    answer = {
        "executable": str(prefix / "bin/python3.9"),
        "prefix": str(prefix),
        "version": "3.9.1.final.0",
        "implementation": "cpython",
        "free_threaded": False,
        "machine": "x86_64",
    }
    script(prefix / "bin/python3.9", f"echo 'pyroost-answer:{json.dumps(answer)}'")
    link(path, prefix / "bin/python3.9")
