"""Files and folders that several recipes make."""

import re
import shutil
from pathlib import Path


def pyproject(name: str, extra: str = "") -> str:
    head = f'[project]\nname = "{name}"\nversion = "0.1.0"\n'
    return head + 'requires-python = ">=3.8"\ndependencies = []\n' + extra


def fresh(path: Path) -> Path:
    """Remove whatever an interrupted build left at path."""
    if path.is_symlink():
        path.unlink()
    elif path.exists():
        shutil.rmtree(path)
    return path


def copy_python(source: Path, target: Path) -> Path:
    """Copy an installation without its packages; return the copy's executable."""
    bulk = shutil.ignore_patterns("site-packages", "test", "__pycache__", "*.a")
    fresh(target)
    for part in ("bin", "include", "lib"):
        shutil.copytree(source / part, target / part, symlinks=True, ignore=bulk)
    for script in (target / "bin").iterdir():  # their shebangs name the original
        if not re.fullmatch(r"python[\d.]*[mt]?", script.name):
            script.unlink()
    next(target.glob("lib/python*/os.py")).with_name("site-packages").mkdir()
    return target / "bin/python"
