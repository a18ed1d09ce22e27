"""Run pip on the Python that runs this file, even if it has none: ``own_pip.py NAME [ARGS]``.

Activation puts this folder on PATH before every other Python's pip. Unlike ``PIP_PYTHON``, that
holds for old pips too, and leaves alone the pip of an environment that a child makes for itself.
The environment's Python runs this, so it must suit every version from 2.7 on.
"""

import glob
import os
import runpy
import sys
import sysconfig


def bundled_wheels():  # type: () -> list[str]
    """The wheels from which ``ensurepip`` would install pip. pip can run from one as it is."""
    bundled = os.path.join(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
    folders = filter(None, [sysconfig.get_config_var("WHEEL_PKG_DIR"), bundled])
    patterns = [os.path.join(folder, "pip-*.whl") for folder in folders]
    return [wheel for pattern in patterns for wheel in sorted(glob.glob(pattern), reverse=True)]


def main():  # type: () -> None
    name = sys.argv.pop(1)
    major, minor = map(str, sys.version_info[:2])
    if name not in ("pip", "pip" + major, "pip" + major + "." + minor):
        sys.exit("pyroost: " + name + " is not the pip of " + sys.prefix + "; run `pip`")
    try:
        __import__("pip")
    except ImportError:
        wheels = bundled_wheels()
        if not wheels:
            remedy = "run `uv pip install pip` there, or install its Python's venv package"
            sys.exit("pyroost: " + sys.prefix + " has no pip, and no ensurepip; " + remedy)
        sys.path.insert(0, wheels[0])
    runpy.run_module("pip", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
