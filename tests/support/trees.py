"""Small trees of files that look like real installations and environments."""

import os
import platform
import struct
import sys
from pathlib import Path

REAL_PYTHON = os.path.realpath(sys.executable)
REAL_VERSION = platform.python_version()

_MACHINES = {"x86_64": 62, "aarch64": 183, "s390x": 22}


def write(path, text=""):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else os.fsencode(text))
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def script(path, body, shebang="/bin/sh"):
    write(path, f"#!{shebang}\n{body}\n").chmod(0o755)
    return path


def binary(path, arch=None):
    """A file that starts as a native program does. It cannot run."""
    machine = _MACHINES.get(arch or platform.machine(), 62)
    write(path, b"\x7fELF\x02\x01\x01" + bytes(9) + struct.pack("<HH", 2, machine)).chmod(0o755)
    return path


def series(version):
    return ".".join(version.split(".")[:2])


def installation(prefix, version="3.12.1", family="python", abi=""):
    """A base installation whose files tell its version. Returns its interpreter."""
    name = family + series(version) + abi
    write(prefix / "include" / name / "patchlevel.h", f'#define PY_VERSION "{version}"\n')
    write(prefix / "lib" / name / "os.py")
    interpreter = binary(prefix / "bin" / name)
    for short in (family, family + "3"):
        if not (prefix / "bin" / short).exists():
            link(prefix / "bin" / short, name)
    return interpreter


def venv(prefix, base=REAL_PYTHON, version=REAL_VERSION, **config):
    """A folder with ``pyvenv.cfg`` and a ``bin/python`` link. Returns the folder."""
    config = {"home": os.path.dirname(base), "version": version, **config}
    write(prefix / "pyvenv.cfg", "".join(f"{k} = {v}\n" for k, v in config.items() if v))
    link(prefix / "bin/python", base)
    return prefix


def conda_environment(prefix, version="3.12.1", command="conda create"):
    write(prefix / "conda-meta/history", f"# cmd: {command}\n")
    if version:
        write(prefix / f"conda-meta/python-{version}-h0_0_cpython.json", "{}")
        link(prefix / "bin/python", binary(prefix / f"bin/python{series(version)}").name)
    return prefix
