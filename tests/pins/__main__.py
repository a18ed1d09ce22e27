"""Pin the newest releases of all that the tests install. It needs micromamba, on x86-64 Linux."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from itertools import chain
from pathlib import Path

from tests import pins
from tests.windows import __main__ as whole_product
from tests.windows.make import SERIES, WHEELS
from tests.zoo.builder import FORGE
from tests.zoo.network import network_settings

HEADING = "# Written by `python3 dev.py pin`.\n"
IN_THE_ZOO = (
    *("hatch", "nox", "pdm", "pip", "pipenv", "pipx", "poetry", "tox", "uv", "virtualenv"),
    *("virtualenvwrapper", "pycodestyle", "pycowsay", "pyflakes", "six"),
    "hishel<2",  # PDM allows a newer one than it can import
)
ENVIRONMENTS = {
    "linux-64": (
        *("conda python=3.12", "libzlib", "mise", "nvim", "pixi", "powershell", "pypy"),
        *("python-freethreading", "python=3.11", "python=3.12"),
    ),
    "win-64": (f"python={SERIES}", f"python={whole_product.SERIES}"),
}


def pypi() -> str:
    """One set for everything, on every system and every Python that pyroost supports."""
    document = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    project = document["project"]
    wanted = chain(
        *(IN_THE_ZOO, WHEELS, whole_product.TOOLS),
        *(document["build-system"]["requires"], project["dependencies"]),
        *project["optional-dependencies"].values(),
        *document["dependency-groups"].values(),
    )
    oldest = project["requires-python"].removeprefix(">=")
    options = ["--universal", f"--python-version={oldest}", "--no-header", "--no-annotate"]
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", *options, "-"]
    variables = os.environ | network_settings()
    return subprocess.check_output(command, input="\n".join(wanted), text=True, env=variables)


def conda_forge(home: str) -> str:
    variables = os.environ | network_settings() | {"HOME": home}
    lines = []
    for subdir, requests in ENVIRONMENTS.items():
        lines += ["", f"[{subdir}]"]
        create = ["micromamba", "create", "--dry-run", "--json", *FORGE, "--platform", subdir]
        for request in requests:
            command = [*create, "--prefix", f"{home}/unmade", *request.split()]
            linked = json.loads(subprocess.check_output(command, env=variables))["actions"]["LINK"]
            # Not the build: conda-forge withdraws a faulty one when it makes the next.
            specs = sorted(f"{each['name']}=={each['version']}" for each in linked)
            lines.append(f'"{request}" = {json.dumps(specs, indent=4)}')
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    argparse.ArgumentParser(prog="python3 dev.py pin", description=__doc__).parse_args()
    pins.PYPI.write_text(HEADING + pypi(), encoding="utf-8")
    with tempfile.TemporaryDirectory() as scratch:
        pins.CONDA_FORGE.write_text(HEADING + conda_forge(scratch), encoding="utf-8")
