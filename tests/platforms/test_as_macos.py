"""The commands from end to end, in a Python that says that it is on macOS.

That runs pyroost's own branches for macOS. It says nothing of that kernel or its file system.
"""

import json
import subprocess
import sysconfig

import pytest

from tests.choosing.support import real_venv
from tests.support.machine import SCRIPTS
from tests.support.trees import write

# Every process of pyroost's reads this, through a .pth file. The libraries are loaded first, so
# that they go on using Linux; and Linux's programs must not count as another system's.
PRETEND = """
import site, sys, sysconfig, types
site.addsitedir({packages!r})
sysconfig.get_config_vars()
import ctypes, psutil, subprocess, trio, urllib.request, uuid
sys.platform = "darwin"
from pyroost.locators.layouts import executables
executables.sys = types.SimpleNamespace(platform="linux")
"""


@pytest.fixture
def mac(machine):
    host = real_venv(machine.folder / "host")
    [site] = host.glob("lib/*/site-packages")
    write(site / "as_macos.py", PRETEND.format(packages=sysconfig.get_path("purelib")))
    write(site / "as_macos.pth", "import as_macos\n")
    python = str(host / "bin/python")
    machine.command = lambda *words, program: [python, str(SCRIPTS / program), *map(str, words)]
    return machine


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_an_environment_is_listed_repaired_run_removed_and_brought_back(mac):
    def answer(*words, status=0):
        done = mac.run(words[0], "--json", "--deadline=100", *words[1:], timeout=200)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout)

    def change(*words, status=0):
        changes = answer(*words, "--yes", status=status)["changes"]
        return [each["code"] or each["status"] for each in changes]

    def prefix_seen():
        code = "import sys; print(sys.prefix)"
        words = ("run", "--deadline=100", "--for", app, "--", "python", "-c", code)
        return mac.run(*words, timeout=200).stdout.strip()

    real_venv(mac.workspace / "old/.venv")
    app = (mac.workspace / "old").rename(mac.workspace / "app")
    prefix = app / ".venv"
    report = answer("list", app)
    assert "macos" in " ".join(each["name"] for each in report["managers"])
    [record] = [each for each in report["environments"] if each["prefix"] == str(prefix)]
    assert record["problem"]["code"] == "moved"
    assert change("repair", prefix) == ["done"]

    # As a framework build's stub leaves it: only this variable tells of the environment.
    variables = {"__PYVENV_LAUNCHER__": str(prefix / "bin/python")}
    with subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, env=variables):
        assert change("rm", prefix, status=1) == ["in-use"]
    assert change("rm", prefix, "--now") == ["done"]
    assert not prefix.exists()
    assert change("restore", prefix) == ["done"]
    assert prefix_seen() == str(prefix)

    (prefix / "bin/python").unlink()
    (prefix / "bin/python").symlink_to(mac.workspace / "python")
    assert change("clean", app, "--broken") == ["done"]
    assert not prefix.exists()
