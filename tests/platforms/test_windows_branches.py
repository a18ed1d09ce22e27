"""What Windows needs of a plan or a script, where Linux can show it."""

import json
import os
import subprocess
import sys

import pytest
from msgspec.structs import replace

from pyroost.features.remove.planning import Target, plan_removals
from pyroost.features.run import shells
from pyroost.features.run.activation import Activation
from pyroost.locators.common.related_files import removing_launchers
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.model.plan import Plan, Run, Write
from pyroost.locators.model.receipt import Receipt, SavedPackage
from pyroost.locators.tools import conda
from tests.changing.support import applied, context_in
from tests.choosing.support import real_venv
from tests.support.inprocess import call, context_for, identified
from tests.support.trees import script, venv, write

CYGPATH = r"""printf %s "$2" | /bin/sed 's,\\,/,g; s,C:,/c,g; s,;,:,g'"""


def test_git_bash_gets_paths_that_its_path_can_hold(tmp_path, monkeypatch):
    record = identified(venv(tmp_path / "env"), context_for(tmp_path))
    folder = r"C:\my env\Scripts"
    activation = Activation(environment=record, command=(), variables={}, folders=(folder,))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(os, "pathsep", ";")
        activating = shells.activation_script(activation, "bash")
        [by_hook] = shells.setting({"PATH": rf"{folder};C:\bin"}, "bash")

    def path_after(text):
        command = ["/bin/bash", "-c", text + '\nprintf %s "$PATH"']
        return subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True).stdout

    assert path_after(activating) == bytes(tmp_path)  # with no cygpath, it is left alone
    script(tmp_path / "cygpath", CYGPATH)
    assert path_after(activating) == b"/c/my env/Scripts:" + bytes(tmp_path)
    assert path_after(by_hook) == b"/c/my env/Scripts:/c/bin"


def test_a_large_conda_environment_fits_a_command_line(tmp_path):
    urls = [f"https://example.org/channel/win-64/package-{n}-1.0-0.conda" for n in range(1000)]
    packages = tuple(SavedPackage(f"package-{n}", "1", "conda", url) for n, url in enumerate(urls))
    receipt = Receipt(saved="", id="", prefix=str(tmp_path / "e"), kind="conda", packages=packages)
    draft = Plan(action="restore", prefix=receipt.prefix, receipt=receipt)
    listing, install = call(conda.plan_repair, draft, context_for(tmp_path), ("conda",)).steps
    assert isinstance(listing, Write) and listing.text.split() == ["@EXPLICIT", *urls]
    assert isinstance(install, Run) and len(subprocess.list2cmdline(install.command)) < 2000


@pytest.mark.slow
def test_a_copied_launcher_comes_back_after_the_trash_is_emptied(machine):
    machine.variables["PYROOST_STATE_DIR"] = str(machine.folder / "state")
    context, prefix = context_in(machine.folder), real_venv(machine.home / "tool")
    write(prefix / "Scripts/tool.exe", "a launcher")
    launcher = write(machine.home / ".local/bin/tool.exe", "a launcher")
    plan = call(plan_removals, context, (Target(identified(prefix, context)),))[0].plan
    plan = call(removing_launchers, plan, [str(launcher)], replace(context, platform="win32"))
    [result] = applied(context, call(with_fingerprint, plan, context))
    assert (result.status, launcher.exists()) == ("done", False)
    for words in (["trash", "empty"], ["restore", prefix]):
        done = machine.run(*words, "--yes", "--json", "--deadline=100", timeout=200)
        assert [each["status"] for each in json.loads(done.stdout)["changes"]] == ["done"]
    assert launcher.read_text() == "a launcher"
