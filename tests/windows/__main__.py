"""Install this checkout in Windows CPython under Wine 10, and run check_commands.py there.

    python3 dev.py windows [PYTEST-ARGUMENT...]

It needs root on x86-64 Debian, and micromamba. The first run downloads about 250 MB, and leaves
2 GB in .dev/windows.
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable
from pathlib import Path

from packaging.requirements import Requirement

from tests import pins
from tests.windows import make, wine

ROOT = Path(__file__).resolve().parents[2]
SERIES = "3.13"
# pip reads markers as this system would, so Trio's cffi and pytest's colorama have to be named.
TOOLS = ("cffi", "colorama", "pip", "pytest")
BASE_PYTHON, PYTHON = r"Z:\opt\python\python.exe", r"C:\tool\Scripts\python.exe"

# Trio checks that nothing stands between it and a socket, with a request that Wine lacks.
WINE_HAS_NO_SELECT_HANDLE = """
def _get_underlying_socket(sock, *, which=None, ask=_get_underlying_socket):
    return ask(sock)
"""


def requirements() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = map(Requirement, project["dependencies"])
    windows = {"sys_platform": "win32"}
    return [f"{r.name}{r.specifier}" for r in wanted if not r.marker or r.marker.evaluate(windows)]


def provide(folder: Path, wanted: object, build: Callable[[], None]) -> None:
    """Build the folder, unless an earlier run finished it for the same ``wanted``."""
    stamp = folder / "pyroost.stamp"
    if not (stamp.exists() and stamp.read_text() == repr(wanted)):
        print(f"setting up {folder}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        build()
        stamp.write_text(repr(wanted))


def make_venv(windows: wine.Wine) -> None:
    windows.run(BASE_PYTHON, "-m", "venv", "--without-pip", r"C:\tool")
    site = windows.drive_c / "tool/Lib/site-packages"
    make.get_wheels(site, SERIES, [*requirements(), *TOOLS])
    with open(site / "trio/_core/_io_windows.py", "a") as module:
        module.write(WINE_HAS_NO_SELECT_HANDLE)


def install(windows: wine.Wine) -> None:
    """From a wheel, with Windows's own pip, so that the commands are real .exe files."""
    checkout = windows.drive_c / "checkout"
    shutil.rmtree(checkout, ignore_errors=True)
    leftovers = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT / "tests", checkout / "tests", ignore=leftovers)
    with tempfile.TemporaryDirectory() as scratch:
        source = shutil.copytree(ROOT, Path(scratch, "source"), True, leftovers)
        pinned = os.environ | pins.pip_variables()
        build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps"]
        subprocess.run([*build, "--wheel-dir", checkout, source], check=True, env=pinned)
    [wheel] = checkout.glob("*.whl")
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
    windows.run(*pip, "--force-reinstall", rf"C:\checkout\{wheel.name}")


def check(windows: wine.Wine, arguments: list[str]) -> None:
    report = windows.drive_c / "checkout/report.xml"
    windows.run(
        *(PYTHON, "-m", "pytest", "--noconftest", "--tb=short", "-p", "no:cacheprovider"),
        *(r"--basetemp=C:\checks", r"--junitxml=C:\checkout\report.xml"),
        *(r"C:\checkout\tests\windows\check_commands.py", *arguments),
    )
    if not report.exists():  # a crash under Wine may have status 0
        raise OSError("pytest left no report")


def main() -> None:
    if sys.argv[1:] in (["-h"], ["--help"]):
        return print(__doc__)
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or os.geteuid():
        sys.exit("this needs root on x86-64 Linux; on Windows, see docs/reference/platforms.md")
    root = ROOT / ".dev/windows"
    python, windows = root / "opt/python", wine.Wine(root)
    try:
        provide(root, (wine.SUITE, wine.PACKAGES), lambda: wine.unpack(root))
        packages = pins.from_conda_forge(f"python={SERIES}", "win-64")
        provide(python, packages, lambda: make.get_python(python, SERIES))
        with windows.serving():
            wanted = (SERIES, requirements(), TOOLS, pins.NEWEST or pins.PYPI.read_text())
            provide(windows.drive_c / "tool", wanted, lambda: make_venv(windows))
            install(windows)
            check(windows, sys.argv[1:])
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"failed under Wine: {error}")


if __name__ == "__main__":
    main()
