"""Recipes for the system's Python and for pyenv."""

import os
import shutil
from pathlib import Path

from tests.zoo.builder import Record, UnavailableError, Zoo
from tests.zoo.folders import copy_python, fresh

PYENV_SERIES = ("2.7", "3.6", "3.8", "3.11", "3.12", "3.13")


def real_pyenv() -> Path:
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    if not (root / "libexec/pyenv").exists():
        raise UnavailableError("pyenv is not installed in PYENV_ROOT")
    return root


def system(z: Zoo) -> list[Record]:
    if not (found := shutil.which("python3", path=os.defpath)):
        raise UnavailableError("no python3 on the default PATH")
    prefix = Path(found).resolve().parents[1]
    return [z.record("system", "system", prefix, python="bin/python3", tool=None)]


def pyenv(z: Zoo) -> list[Record]:
    """Real pyenv, with copies of versions it built (they may share its libpython)."""
    root, envs = real_pyenv(), []
    if root.resolve() == z.pyenv:
        raise UnavailableError("PYENV_ROOT is the zoo's own")
    for part in ("bin", "libexec", "pyenv.d"):
        shutil.copytree(root / part, fresh(z.pyenv / part), symlinks=True)
    for series in PYENV_SERIES:
        for source in sorted(root.glob(f"versions/{series}.*[0-9]"))[-1:]:
            name, prefix = source.name, z.pyenv / "versions" / source.name
            copy_python(source, prefix)
            envs.append(z.record(f"pyenv-{series}", "pyenv", prefix, name=name))
    if not envs:
        raise UnavailableError("pyenv has no CPython versions")
    z.run("pyenv", "rehash")
    z.run("pyenv", "global", envs[-1]["name"])
    z.run("pyenv", "local", envs[0]["name"], cwd=z.project("pyenv-local"))
    return envs


def pyenv_virtualenv(z: Zoo) -> list[Record]:
    plugin, base = "plugins/pyenv-virtualenv", z.python().parents[1]
    if not (real_pyenv() / plugin).is_dir() or z.pyenv not in base.parents:
        raise UnavailableError("needs the pyenv-virtualenv plugin and pyenv's 3.12")
    shutil.copytree(real_pyenv() / plugin, fresh(z.pyenv / plugin), symlinks=True)
    name, project = "plugin-env", z.project("pyenv-virtualenv")
    fresh(z.pyenv / "versions" / name)
    prefix = fresh(base / "envs" / name)
    z.run("pyenv", "virtualenv", base.name, name)
    z.run("pyenv", "local", name, cwd=project)
    kind = "pyenv-virtualenv"
    return [z.record(kind, kind, prefix, project, name=name)]
