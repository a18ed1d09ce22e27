"""Real installations, environments and registry keys, for checks that run on Windows."""

import os
import platform
import shutil
import subprocess
import sys
import winreg
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.inprocess import by_prefix, found

VERSION = platform.python_version()
CONDA = Path(sys.base_prefix)


def installation(prefix, *, runnable=False):
    """A copy of this Python, laid out as python.org's is. Returns its interpreter."""
    shutil.copytree(CONDA / "include", prefix / "include", ignore=_all_but_the_version)
    shutil.copy(CONDA / "python.exe", prefix)
    if runnable:
        for program in [*CONDA.glob("python3*.dll"), *CONDA.glob("[vz]*.dll")]:
            shutil.copy(program, prefix)
        # The standard library is large, so the copy borrows it.
        paths = [CONDA / "Lib", CONDA / "DLLs"]
        (prefix / "python._pth").write_text("".join(f"{path}\n" for path in paths))
    return prefix / "python.exe"


def _all_but_the_version(folder, names):
    return [name for name in names if name != "patchlevel.h"]


def python(*arguments, executable=sys.executable):
    done = subprocess.run([executable, *arguments], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def venv(prefix):
    python("-m", "venv", "--without-pip", prefix)
    return prefix


def listed(context, *managers):
    """What is found, by prefix. Two records for one prefix are a failure."""
    records = found(context, managers)
    assert len(by_prefix(records)) == len(records), records
    return by_prefix(records)


@pytest.fixture
def register():
    """Write a key for the length of one check. The default value is called ``default``."""
    assert os.environ.get("PYROOST_DISPOSABLE_REGISTRY"), "these checks write to the registry"
    made = []

    def register(path, **values):
        hive_name, *names = path.split("\\")
        hive = getattr(winreg, hive_name)
        for depth in range(1, len(names) + 1):
            try:
                winreg.OpenKey(hive, key := "\\".join(names[:depth])).Close()
            except FileNotFoundError:
                made.append((hive, key))
        with winreg.CreateKey(hive, "\\".join(names)) as key:
            for name, value in values.items():
                kind = winreg.REG_DWORD if isinstance(value, int) else winreg.REG_SZ
                data = value if isinstance(value, int) else str(value)
                winreg.SetValueEx(key, "" if name == "default" else name, 0, kind, data)

    yield register
    for hive, key in reversed(made):
        with suppress(FileNotFoundError):
            winreg.DeleteKey(hive, key)
