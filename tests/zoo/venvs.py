"""Recipes for plain virtual environments, sound and broken."""

import shutil

from tests.zoo.builder import Record, UnavailableError, Zoo
from tests.zoo.folders import copy_python, fresh, pyproject


def venv(z: Zoo) -> list[Record]:
    envs = []
    for label, folder, series, *options in (
        ("symlinks", "venv-symlinks/.venv", "3.12"),
        ("copies", "venv-copies/venv", "3.11", "--copies", "--without-pip"),
        ("unicode", "venv with spaces é 日本/my env ü", "3.13", "--without-pip"),
        ("old", "venv-old/env", "3.6", "--without-pip"),
        ("nested", "venv-nested/services/api/.venv", "3.8", "--without-pip"),
    ):
        project = z.project(folder.split("/")[0])
        prefix = project.parent / folder
        z.run(z.python(series), "-m", "venv", *options, prefix)
        envs.append(z.record(f"venv-{label}", "venv", prefix, prefix.parent))
    return envs


def virtualenv(z: Zoo) -> list[Record]:
    """Beside a pyproject.toml, virtualenv also writes a PEP 832 .venv redirect file."""
    envs = []
    for label, folder, files in (
        ("virtualenv", "venv", None),
        ("virtualenv-redirect", "sandbox", {"pyproject.toml": pyproject("redirect")}),
    ):
        project = z.project(label, files)
        z.run(z.tool("virtualenv"), "-p", z.python("3.11"), project / folder)
        envs.append(z.record(label, "virtualenv", project / folder, project))
    return envs


def virtualenvwrapper(z: Zoo) -> list[Record]:
    kind, script = "virtualenvwrapper", z.tool("virtualenvwrapper.sh").resolve()
    settings = {
        "VIRTUALENVWRAPPER_PYTHON": str(script.with_name("python")),
        "VIRTUALENVWRAPPER_VIRTUALENV": str(script.with_name("virtualenv")),
    }
    envs = []
    for name, project in (("linked", z.project(kind)), ("unlinked", None)):
        prefix = fresh(z.home / ".virtualenvs" / name)
        link = ("-a", project) if project else ()
        shell = ("bash", "-c", 'source "$0"; mkvirtualenv "$@"', script)
        z.run(*shell, *link, "-p", z.python(), name, cwd=None, **settings)
        envs.append(z.record(f"{kind}-{name}", kind, prefix, project, name=name))
    return envs


def broken(z: Zoo) -> list[Record]:
    """The orphan is described before it breaks; the moved one's python still runs."""
    if z.pyenv not in z.python().parents:
        raise UnavailableError("needs pyenv's 3.12 to make a disposable base from")
    project, base = z.project("broken-base-deleted"), z.tools / "doomed"
    python = copy_python(z.python().parents[1], base)
    z.run(python, "-m", "venv", "--without-pip", project / ".venv")
    orphan = z.record(project.name, "venv", project / ".venv", project, broken=True)
    shutil.rmtree(base)
    before = z.project("broken-before-move")
    z.run(z.python(), "-m", "venv", before / ".venv")
    after = before.rename(fresh(before.with_name("broken-moved")))
    return [orphan, z.record(after.name, "venv", after / ".venv", after, broken=True)]
