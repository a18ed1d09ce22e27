"""Get what the tests under Wine need: Windows CPython, and Windows wheels to go with it.

    python -m tests.windows.make DEST

Then set PYROOST_WINDOWS to DEST. It needs micromamba and pip, and does nothing the second time.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tests import pins
from tests.zoo.network import network_settings

# Later ones copy files and ask for the machine's type through calls that Wine 8 lacks.
SERIES = "3.11"
# pip reads markers as this system would, so pytest's colorama has to be named.
WHEELS = (
    *("colorama", "msgspec", "packaging", "psutil", "pytest", "pyyaml"),
    *("typing-extensions", "virtualenv"),
)


def make(dest: Path) -> None:
    for unfinished in ("python", "site"):
        shutil.rmtree(dest / unfinished, ignore_errors=True)
    get_python(dest / "python", SERIES)
    get_wheels(dest / "site", SERIES, WHEELS)


def get_python(python: Path, series: str) -> None:
    forge = ["--override-channels", "--channel", "conda-forge", "--platform", "win-64"]
    create = ["micromamba", "create", "--quiet", "--yes", *forge, "--prefix", python]
    # A HOME of its own, or micromamba would list this among the user's environments.
    unlisted = os.environ | network_settings() | {"HOME": str(python.parent)}
    packages = pins.from_conda_forge(f"python={series}", "win-64")
    subprocess.run([*create, *packages], check=True, env=unlisted)
    # It lays out pure-Python packages for this system, and Windows cannot tell lib from Lib.
    for foreign in ("lib", "bin"):
        shutil.rmtree(python / foreign, ignore_errors=True)


def get_wheels(site: Path, series: str, requirements: Sequence[str]) -> None:
    target = ["--platform=win_amd64", f"--python-version={series}", "--only-binary=:all:"]
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", *target]
    pinned = os.environ | pins.pip_variables()
    subprocess.run([*install, "--target", site, *requirements], check=True, env=pinned)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.windows.make", description=__doc__)
    parser.add_argument("dest", type=Path, metavar="DEST")
    dest = parser.parse_args().dest.resolve()
    state = dest / "pyroost-windows.state"
    if any(dest.glob("*")) and not state.exists():
        parser.error(f"{dest} is not empty, and was not made by this command")
    if state.exists() and state.read_text() == "complete":
        return
    try:
        dest.mkdir(parents=True, exist_ok=True)
        state.write_text("begun")
        make(dest)
        state.write_text("complete")
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"could not get Windows CPython: {error}")


if __name__ == "__main__":
    main()
