"""Scripts, cache entries, a local wheel, and a stand-in for uv that can be made to misbehave."""

import json
import os
import sys
import zipfile
from datetime import UTC, datetime, timedelta

from pyroost._script_claim import claim
from pyroost.locators.scripts.cache import cache_key
from tests.support import trees

KEY = "0123456789abcdef"
OTHER_KEY = "fedcba9876543210"
PATIENT = ("--deadline", "100")
"""So that a busy machine cuts no search short."""


def script_command(machine, action, *words, **options):
    return machine.run("script", action, *PATIENT, *words, timeout=150, **options)


def script_text(*dependencies, python=None, body=""):
    lines = [f"dependencies = {json.dumps(dependencies)}"]
    lines += [f'requires-python = "{python}"'] if python else []
    return "# /// script\n" + "".join(f"# {line}\n" for line in lines) + "# ///\n" + body


def write_script(path, *dependencies, **options):
    return trees.write(path, script_text(*dependencies, **options))


def sidecar_fields(base="/usr/bin/python3", version="3.12.1", days_ago=0):
    moment = datetime.now(UTC) - timedelta(days=days_ago)
    return {
        "schemaVersion": 1,
        "baseInterpreterPath": str(base),
        "baseInterpreterVersion": version,
        "lastUsedAt": moment.strftime("%Y-%m-%dT%H:%M:%S.678Z"),
    }


def entry(prefix, base, version="3.12.1", days_ago=0):
    trees.venv(prefix, base, version)
    trees.write(prefix / ".meta.json", json.dumps(sidecar_fields(base, version, days_ago)))
    return prefix


def entry_for(root, base, *dependencies, version="3.12.1", days_ago=0):
    return entry(root / cache_key(str(base), dependencies), base, version, days_ago)


def mark_moved(prefix):
    config = prefix / "pyvenv.cfg"
    config.write_text(f"{config.read_text()}\ncommand = python -m venv /where/it/was/made\n")


def lock_of(prefix):
    return prefix.with_name(prefix.name + ".lock")


def editors_lock(prefix, pid, role="owner"):
    """A lock as VS Code makes it."""
    trees.write(lock_of(prefix) / f"{role}-{pid}-{'a' * 32}")
    return lock_of(prefix)


DEAD_PID = 2**31 - 2
"""Above the highest that any system gives out."""


def snapshot(folder):
    paths = (os.path.join(d, name) for d, inner, files in os.walk(folder) for name in inner + files)
    return {path: (s.st_mtime_ns, s.st_size) for path in paths if (s := os.lstat(path))}


def wheel(folder, name="roostling", version="1.0"):
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": "SONG = 'chirp'\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)


_FAKE_UV = """
import os, pathlib, subprocess, sys, time
home, words = pathlib.Path.home(), sys.argv[1:]
with open(home / "uv.log", "a") as log:
    print(*words, file=log)
if words[0] == "venv":
    base, prefix = words[-2], pathlib.Path(words[-1])
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/python").symlink_to(base)
    (prefix / "pyvenv.cfg").write_text(f"home = {os.path.dirname(base)}\\n")
elif words[0] == "python":
    (home / ".local/share/uv").mkdir(parents=True)
    (home / "download").rename(home / ".local/share/uv/python")
elif (home / "hold").exists() or (home / "fail").exists():
    sleeper = [sys.executable, "-c", "import time; time.sleep(120)"]
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.Popen(sleeper, start_new_session=not (home / "stay").exists(), **silent)
    (home / "installing").write_text(str(os.getpid()))
    while (home / "hold").exists():
        time.sleep(0.02)
    sys.exit("no such package" if (home / "fail").exists() else 0)
"""


def fake_uv(machine):
    """It installs for as long as ``~/hold`` exists, beside a daemon, and fails if ``~/fail`` does.

    Returns a function that gives the commands it has had.
    """
    trees.script(machine.bin / "uv", _FAKE_UV, shebang=sys.executable)
    log = trees.write(machine.home / "uv.log")
    return lambda: log.read_text(errors="replace").splitlines()


def note_use(prefix):
    return claim(f"{prefix}/.meta.json", f"{prefix}.lock")
