"""What a release stored opens, whole, in this one.

The files in ``stored`` are as that release wrote them, with ``$name`` for what belongs to one
machine. Their names are worked out here by the release's own recipe, and not by today's code.
More receipts, journals and the trash are in ``tests/changing/test_formats.py``.
"""

import hashlib
import json
import re
import subprocess
from pathlib import Path
from string import Template

import pytest

import pyroost
from pyroost.actors.jobs import Invocation
from pyroost.actors.worker.setup import prepare
from pyroost.features.hook.rules import nearest_rule
from pyroost.features.remove.receipts import stored_receipts
from tests.changing.support import context_in
from tests.scripts.support import write_script
from tests.support import trees
from tests.support.inprocess import call


@pytest.fixture
def restore(machine):
    def restore(name, path, **values):
        text = (Path(__file__).parent / "stored" / name).read_text(encoding="utf-8")
        return trees.write(path, Template(text).substitute(values, root=machine.folder))

    return restore


@pytest.fixture
def base(machine):
    return trees.installation(machine.folder / "python", "3.11.2")


def digest(text, length):
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def test_settings(machine, restore):
    home = machine.home
    file = restore("settings-v1.toml", home / ".config/pyroost/config.toml")
    invocation = Invocation(variables={"HOME": str(home)})
    setup = call(prepare, invocation)
    context = setup.context
    assert (context.depth, context.search_paths) == (7, (f"{home}/sandboxes",))
    assert (context.cache_dir, context.executables) == (
        f"{home}/kept",
        {"poetry": f"{home}/poetry"},
    )
    assert context.variable("PYROOST_SCRIPT_CACHE") == f"{home}/scripts"
    assert setup.deadlines == {"conda": 20}
    assert [each.finder for each in setup.managers if each.finder] == [f"{file.parent}/finder"]


def test_settings_with_roots(machine, restore):
    prefix = trees.venv(machine.home / "code/app/.venv")
    restore("settings-roots-v1.toml", machine.home / ".config/pyroost/config.toml")
    assert f"{prefix}/bin/python" in machine.run("list", "--paths").stdout.splitlines()


def test_redirect(machine, restore):
    chosen = trees.venv(machine.workspace / "envs/dev")
    trees.venv(machine.workspace / "venv")
    restore("redirect-v1", machine.workspace / ".venv")
    assert machine.run("which", machine.workspace).stdout == f"{chosen}/bin/python\n"


def test_script_environment(machine, restore, base):
    key = digest(f"v1\ninterpreter={base}\ndeps=rich", 16)
    prefix = trees.venv(machine.cache / "script-envs-v1" / key, base, "3.11.2")
    restore("script-sidecar-v1.json", prefix / ".meta.json", base=base)
    script = write_script(machine.workspace / "report.py", "rich")
    assert machine.run("which", script).stdout == f"{prefix}/bin/python\n"


async def test_script_association(machine, restore):
    chosen = trees.venv(machine.workspace / "envs/dev")
    script = write_script(machine.workspace / "report.py")
    folder = machine.home / ".local/share/pyroost/script-associations"
    restore("script-association-v1.json", folder / f"{digest(str(script), 32)}.json")
    async with machine.roost() as roost:
        selection = await roost.script_environment(script, deadline=60)
    assert selection.environment.prefix == str(chosen)


def test_hook_rule_with_no_identity(machine, restore):
    state, folder = machine.folder / "state", str(machine.workspace)
    restore("allowed-v1.json", state / "allowed-v1" / f"{digest(folder, 32)}.json")
    assert call(nearest_rule, str(state), folder, context_in(machine.folder)) == (folder, True)


def test_hook_permission_holds_for_the_project_that_it_names(machine, restore):
    state, folder = machine.folder / "state", str(machine.workspace)
    file = state / "allowed-v2" / f"{digest(folder, 32)}.json"
    (machine.workspace / ".git").mkdir()
    birth = subprocess.check_output(["stat", "-c", "%.9W", f"{folder}/.git"], text=True)
    born = int(re.sub(r"\D", "", birth))
    restore("allowed-v2.json", file, born=born)
    assert call(nearest_rule, str(state), folder, context_in(machine.folder)) == (folder, True)
    restore("allowed-v2.json", file, born=born - 1)
    assert call(nearest_rule, str(state), folder, context_in(machine.folder)) == (folder, None)


def test_hook_denial(machine, restore):
    state, folder = machine.folder / "state", str(machine.workspace)
    restore("denied-v2.json", state / "allowed-v2" / f"{digest(folder, 32)}.json")
    assert call(nearest_rule, str(state), folder, context_in(machine.folder)) == (folder, False)


def test_editor_note(machine, restore):
    folder, notes = machine.folder / "editor/extensions", machine.folder / "state/editors"
    extension = folder / "ms-python.vscode-python-envs-1.37.0-linux-x64"
    trees.write(extension / "package.json", "{}")
    trees.script(extension / "python-env-tools/bin/pet", "")
    restore("editor-note-v1.json", notes / f"{digest(str(folder), 16)}.json")
    done = machine.run("editor", "status", "--json", variables={"PYROOST_STATE_DIR": notes.parent})
    assert str(extension) in done.stdout and '"undone"' in done.stdout


def test_receipt_of_an_emptied_environment(machine, restore):
    file = restore("receipt-examined-v1.json", machine.folder / "state/receipts/1.json")
    (receipt,) = call(stored_receipts, context_in(machine.folder)).values()
    assert json.loads(file.read_text()).items() <= json.loads(pyroost.to_json(receipt)).items()
