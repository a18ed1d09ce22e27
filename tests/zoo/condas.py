"""Recipes for conda, micromamba and pixi, and for the unusual Pythons that they supply."""

import json
from pathlib import Path

from tests.pins import from_conda_forge
from tests.zoo.builder import FORGE, Record, UnavailableError, Zoo
from tests.zoo.folders import fresh


def conda(z: Zoo) -> list[Record]:
    base, project = z.home / "miniforge3", z.project("conda-prefix")
    (z.home / ".condarc").write_text("channels:\n  - conda-forge\n")
    mamba, home = z.tool("micromamba"), str(z.tools / "home")
    packages = from_conda_forge("conda python=3.12")
    z.run(mamba, "create", *FORGE, "-p", fresh(base), *packages, HOME=home)
    create, named = (base / "bin/conda", "create", *FORGE), base / "envs"
    z.run(*create, "-n", "science", *from_conda_forge("python=3.11"))
    z.run(*create, "-p", "./env", *from_conda_forge("python=3.11"), cwd=project)
    z.run(*create, "-n", "bare", *from_conda_forge("libzlib"))
    return [
        z.record("conda-base", "conda", base, name="base", tool="micromamba"),
        z.record("conda-named", "conda", named / "science", name="science"),
        z.record("conda-prefix", "conda", project / "env", project),
        z.record("conda-no-python", "conda", named / "bare", python=None, name="bare"),
    ]


def mamba_root(z: Zoo) -> Path:
    info = json.loads(z.run(z.tool("micromamba"), "info", "--json"))
    if z.home not in (root := Path(info["base environment"])).parents:
        raise UnavailableError("micromamba's root prefix is outside the zoo")
    return root


def mamba_env(z: Zoo, label: str, package: str) -> Record:
    prefix = fresh(mamba_root(z) / "envs" / label)
    z.run(z.tool("micromamba"), "create", *FORGE, "-n", label, *from_conda_forge(package))
    return z.record(label, "micromamba", prefix, name=label)


def venv_from(z: Zoo, base: Record) -> list[Record]:
    project = z.project(f"venv-{base['id']}")
    z.run(base["executable"], "-m", "venv", "--without-pip", project / ".venv")
    return [base, z.record(project.name, "venv", project / ".venv", project)]


def micromamba(z: Zoo) -> list[Record]:
    named = mamba_env(z, "micromamba-named", "python=3.12")
    z.run(z.tool("micromamba"), "install", *FORGE, "-n", "base", *from_conda_forge("python=3.12"))
    root = z.record("micromamba-root", "micromamba", mamba_root(z), name="base")
    return [root, named]


def pypy(z: Zoo) -> list[Record]:
    return venv_from(z, mamba_env(z, "pypy", "pypy"))


def free_threaded(z: Zoo) -> list[Record]:
    return venv_from(z, mamba_env(z, "free-threaded", "python-freethreading"))


def pixi(z: Zoo) -> list[Record]:
    tool, project = z.tool("pixi"), z.project("pixi")
    for command in (
        "init --channel conda-forge",
        "add --no-install " + " ".join(from_conda_forge("python=3.12")),
        "add --no-install --feature old " + " ".join(from_conda_forge("python=3.11")),
        "workspace environment add old --feature old --no-default-feature",
        "install --all",
    ):
        z.run(tool, *command.split(), cwd=project)
    envs = project / ".pixi/envs"
    return [
        z.record(f"pixi-{name}", "pixi", envs / name, project, name=name)
        for name in ("default", "old")
    ]
