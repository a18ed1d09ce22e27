"""Generated trees. Each venv is a copy of one that ``venv`` made, with its own name and path."""

import hashlib
import os
import platform
import shutil
import sys
import tempfile
import venv
from base64 import urlsafe_b64encode
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

FILES_PER_FOLDER = 20
FILES_PER_PROJECT = 2000
SOUGHT = "package0"
ONE_IN = 10
"""Every tenth project has version 1 of the sought package, and the rest have version 2."""

_MODEL_NAME = "the-model-venv"
_FINISHED = ".finished-v1"


class _Model(NamedTuple):
    prefix: bytes
    folders: list[str]
    links: dict[str, str]
    files: dict[str, bytes]


@cache
def _model() -> _Model:
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder, _MODEL_NAME)
        venv.create(prefix, symlinks=True, with_pip=False)
        model = _Model(os.fsencode(prefix), [], {}, {})
        for parent, folders, files in os.walk(prefix):
            for path in (Path(parent, name) for name in folders + files):
                name = str(path.relative_to(prefix))
                if path.is_symlink():
                    model.links[name] = os.readlink(path)
                elif path.is_dir():
                    model.folders.append(name)
                else:
                    model.files[name] = path.read_bytes()
    return model


@cache
def _bare_model() -> _Model:
    """Only ``pyvenv.cfg``, ``bin/python`` and ``bin/activate``: the least that a finder reads."""
    model, base = _model(), os.path.realpath(sys.executable)
    config = f"home = {os.path.dirname(base)}\nversion = {platform.python_version()}\n"
    files = {"pyvenv.cfg": os.fsencode(config), "bin/activate": model.files["bin/activate"]}
    return _Model(model.prefix, ["bin"], {"bin/python": base}, files)


def make_venv(prefix: Path, *, bare: bool = False) -> Path:
    model = _bare_model() if bare else _model()
    prefix.mkdir(parents=True)
    for name in model.folders:
        os.mkdir(f"{prefix}/{name}")
    for name, target in model.links.items():
        os.symlink(target, f"{prefix}/{name}")
    for name, contents in model.files.items():
        contents = contents.replace(model.prefix, os.fsencode(prefix))
        with open(f"{prefix}/{name}", "wb") as file:
            file.write(contents.replace(_MODEL_NAME.encode(), os.fsencode(prefix.name)))
    return prefix


def many_venvs(
    home: Path, count: int, say: Callable[[str], None], *, bare: bool = False
) -> frozenset[str]:
    """They go in ``~/.venvs``, where both pyroost and PET look unasked."""
    prefixes = [home / ".venvs" / f"env-{number:06}" for number in range(count)]
    if begin(home):
        for number, prefix in enumerate(prefixes):
            if number % 2000 == 0:
                say(f"making venvs: {number:,} of {count:,}")
            make_venv(prefix, bare=bare)
        finish(home, count)
    return frozenset(map(str, prefixes))


def large_workspace(folder: Path, files: int, say: Callable[[str], None]) -> frozenset[str]:
    """Projects with a ``.venv`` each. Every source file is shallow enough for the walk to see."""
    projects = [folder / f"project-{n:04}" for n in range(-(-files // FILES_PER_PROJECT))]
    if begin(folder):
        for number in range(files):
            which, place = divmod(number, FILES_PER_PROJECT)
            package, module = divmod(place, FILES_PER_FOLDER)
            parent = projects[which] / "src" / f"part{package // 10}" / f"package{package % 10}"
            if number % 20_000 == 0:
                say(f"making files: {number:,} of {files:,}")
            if place == 0:
                make_venv(projects[which] / ".venv")
                (projects[which] / "pyproject.toml").write_text(f'[project]\nname = "p{which}"\n')
            if module == 0:
                parent.mkdir(parents=True)
            (parent / f"module{module}.py").write_text("value = 1\n")
        finish(folder, files)
    return frozenset(str(project / ".venv") for project in projects)


def projects_with_packages(
    folder: Path, count: int, packages: int, say: Callable[[str], None]
) -> frozenset[str]:
    """Each package is one module and its metadata, hard-linked from a cache as uv does it."""
    prefixes = [folder / f"project-{number:06}" / ".venv" for number in range(count)]
    if begin(folder):
        cache = folder / ".cache"
        for number, prefix in enumerate(prefixes):
            if number % 200 == 0:
                say(f"making projects: {number:,} of {count:,}")
            add_packages(make_venv(prefix), packages, cache, old=number % ONE_IN == 0)
        finish(folder, count)
    return frozenset(map(str, prefixes))


def add_packages(prefix: Path, count: int, cache: Path, *, old: bool) -> None:
    """With ``old``, the first has version 1. All others have version 2."""
    (site,) = prefix.glob("lib/*/site-packages")
    for index in range(count):
        _install(f"package{index}", "1.0" if old and index == 0 else "2.0", str(cache), str(site))


def _install(name: str, version: str, cache: str, site: str) -> None:
    headers = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    for folder, file, text in (
        (name, "__init__.py", "value = 1\n"),
        (f"{name}-{version}.dist-info", "METADATA", headers),
    ):
        cached = f"{cache}/{name}-{version}-{file}"
        if not os.path.exists(cached):
            os.makedirs(cache, exist_ok=True)
            Path(cached).write_text(text)
        os.mkdir(f"{site}/{folder}")
        os.link(cached, f"{site}/{folder}/{file}")


def install_wheel(prefix: Path, name: str, modules: int) -> Path:
    """A package as if from an index, with a hash for each file. Returns the package's folder."""
    [site] = prefix.glob("lib/*/site-packages")
    info = f"{name}-1.dist-info"
    files = {
        f"{name}/part{n // FILES_PER_FOLDER}/module{n}.py": f"value = {n}\n" for n in range(modules)
    }
    files[f"{name}.pth"] = "import sys\n"
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = []
    for path, text in files.items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_text(text)
        digest = urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
        record.append(f"{path},sha256={digest},{len(text)}\n")
    (site / info / "RECORD").write_text("".join(record) + f"{info}/RECORD,,\n")
    return site / name


def begin(folder: Path) -> bool:
    """Whether it has yet to be made. What an interrupted run left is made again."""
    if (folder / _FINISHED).exists():
        return False
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return True


def finish(folder: Path, size: int) -> None:
    (folder / _FINISHED).touch()
    if size >= 1000:
        os.sync()  # or writing back would slow the first runs
