"""The releases that the tests install, so that nobody else's new one can fail them.

``python3 dev.py pin`` writes ``pypi.txt`` and ``conda-forge.toml`` afresh.
With ``PYROOST_NEWEST=1`` they are passed over, and whatever is newest is installed.
With ``PYROOST_OLDEST=1`` the zoo gets the oldest tools that the manual promises.
"""

import os
import platform
import re
import sys
import tomllib
from pathlib import Path

PYPI = Path(__file__).with_name("pypi.txt")
CONDA_FORGE = Path(__file__).with_name("conda-forge.toml")
NEWEST = bool(os.environ.get("PYROOST_NEWEST"))
OLDEST = bool(os.environ.get("PYROOST_OLDEST"))
OLDEST_TOOLS = {
    "conda": "24.1.2",
    "hatch": "1.13.0",
    "nox": "2024.4.15",
    "pdm": "2.20.1",
    "pipenv": "2024.4.0",
    "pipx": "1.4.3",
    "pixi": "0.59.0",
    "poetry": "1.8.0",
    "tox": "4.15.0",
    "uv": "0.6.0",
    "virtualenv": "20.26.0",
}
OLDEST_DATE = "2025-04-15"
"""What those depend on is taken as it was then: several cannot import today's releases."""


def pip_variables() -> dict[str, str]:
    """What holds pip to the pins, in the environments where it builds packages too."""
    # As a URL, since pip splits these at spaces.
    names = () if NEWEST else ("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT")
    return dict.fromkeys(names, PYPI.as_uri())


def for_uv_pip(tool: str) -> list[str]:
    """The arguments with which ``uv pip install`` installs a tool."""
    if OLDEST and tool in OLDEST_TOOLS:
        return [f"--exclude-newer={OLDEST_DATE}", f"{tool}=={OLDEST_TOOLS[tool]}"]
    caps = ["hishel<2"] if tool == "pdm" else []  # PDM allows a newer one than it can import
    return [tool, *caps] if NEWEST else [f"--constraints={PYPI.as_uri()}", tool, *caps]


def from_pypi(name: str) -> str:
    """The requirement for a package that has no dependencies."""
    [pinned] = re.findall(rf"(?m)^{name}==\S+", PYPI.read_text(encoding="utf-8"))
    return name if NEWEST else pinned


def from_conda_forge(request: str, subdir: str | None = None) -> list[str]:
    """Every package of the environment that ``request`` asks for, by default on this machine."""
    tool, *others = request.split()
    if OLDEST and tool in OLDEST_TOOLS:
        return [f"{tool}=={OLDEST_TOOLS[tool]}", *others]
    if subdir is None and (sys.platform, platform.machine()) == ("linux", "x86_64"):
        subdir = "linux-64"
    if NEWEST or subdir is None:  # elsewhere the same packages need other libraries
        return request.split()
    return tomllib.loads(CONDA_FORGE.read_text(encoding="utf-8"))[subdir][request]
