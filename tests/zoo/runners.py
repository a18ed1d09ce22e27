"""Recipes for the tools that make an environment in order to run something."""

import os
from pathlib import Path

from tests.pins import OLDEST, from_pypi
from tests.zoo.builder import Record, Zoo


def uv_tool(z: Zoo) -> list[Record]:
    tool, name = z.tool("uv"), "pycodestyle"
    z.run(tool, "tool", "install", "--force", "-p", z.python(), from_pypi(name))
    prefix = Path(z.run(tool, "tool", "dir"), name)
    return [z.record("uv-tool", "uv-tool", prefix, name=name, tool="uv")]


def uv_script(z: Zoo) -> list[Record]:
    text = f'# /// script\n# dependencies = ["{from_pypi("six")}"]\n# ///\n'
    text += "import sys\nprint(sys.prefix)\n"
    project = z.project("uv-script", {"report.py": text})
    script = str(project / "report.py")
    prefix = z.run(z.tool("uv"), "run", "-p", z.python(), script)
    kind = "uv-script"
    return [z.record(kind, kind, prefix, project, tool="uv", script=script)]


def pipx(z: Zoo) -> list[Record]:
    tool, envs = z.tool("pipx"), []
    venvs = Path(z.run(tool, "environment", "--value", "PIPX_LOCAL_VENVS"))
    for backend, name in (("uv", "pyflakes"), ("pip", "pycowsay")):
        chosen = () if OLDEST else ("--backend", backend)  # it then had only pip
        options = ("--force", *chosen, "--python", z.python())
        z.run(tool, "install", *options, from_pypi(name), PIPX_DEFAULT_PYTHON=str(z.python()))
        envs.append(z.record(f"pipx-{backend}", "pipx", venvs / name, name=name))
    shared = venvs.with_name("shared")
    return [*envs, z.record("pipx-shared", "pipx", shared, name="shared")]


def tox(z: Zoo) -> list[Record]:
    """An environment named dev also gets a PEP 832 .venv redirect file."""
    text = "[tox]\nenv_list = unit, dev\nno_package = true\n"
    text += f"[testenv]\nbase_python = {z.python()}\n"
    project = z.project("tox", {"tox.ini": text})
    z.run(z.tool("tox"), "run", "--notest", cwd=project)
    return [
        z.record(f"tox-{name}", "tox", project / ".tox" / name, project, name=name)
        for name in ("unit", "dev")
    ]


def nox(z: Zoo) -> list[Record]:
    major, minor, _ = z.run(z.python(), "-V").split()[1].split(".")
    text = f'import nox\n@nox.session(python=["{major}.{minor}"])\ndef tests(_): ...\n'
    project, name = z.project("nox", {"noxfile.py": text}), f"tests-{major}-{minor}"
    path = os.pathsep.join([str(z.python().parent), z.env["PATH"]])
    z.run(z.tool("nox"), "--error-on-missing-interpreters", cwd=project, PATH=path)
    return [z.record("nox", "nox", project / ".nox" / name, project, name=name)]
