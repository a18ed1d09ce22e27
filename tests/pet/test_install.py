"""``pyroost editor``, on extensions folders that are laid out as the editors lay them out."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import zipfile
from functools import partial
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from pyroost import __version__
from pyroost.actors.change.steps import CallScope, current_call
from pyroost.features import editors as swapping
from pyroost.features.editors import read_statuses
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.reader import active_reader
from pyroost.locators.model.notices import BadInput
from pyroost.locators.search.registry import new_reader
from tests.pet.client import Client
from tests.support.machine import SCRIPTS, eventually
from tests.support.patience import stretched
from tests.support.trees import link, script, venv, write

ENVIRONMENTS = "ms-python.vscode-python-envs-1.37.0-linux-x64"
UPDATED = "ms-python.vscode-python-envs-1.38.0-linux-x64"
PYTHON = "ms-python.python-2026.4.0-linux-x64"
OURS = SCRIPTS / "pyroost-pet"
MANAGER = f"pyroost.pyroost-{__version__}"  # the extension keeps step with pyroost
LISTED = '[{"identifier":{"id":"é.other"},"version":"1.0.0"}]'


def extension(folder, name=ENVIRONMENTS, says="theirs"):
    """Returns its finder. With ``says=None`` it has none, like the builds on Open VSX."""
    tools = "python-env-tools" if name == "positron-python" else "python-env-tools/bin"
    write(folder / name / "package.json", "{}")
    finder = folder / name / tools / "pet"
    return script(finder, f"echo {says}") if says else finder


def output_of(program):
    return subprocess.check_output([program, "--version"], text=True).split()[0]


def contents(folder):
    """Each file with its mode and bytes, and each link with its target."""
    return {
        path: path.readlink() if path.is_symlink() else (path.stat().st_mode, path.read_bytes())
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


@pytest.fixture
def code(machine):
    return machine.home / ".vscode/extensions"


@pytest.fixture
def editor(machine):
    """Runs the command, checks its exit status, and returns its JSON."""

    def run(*words, status=0):
        done = machine.run("editor", *words, "--json")
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    return run


def states(report):
    return [each["state"] for each in report["finders"]]


@pytest.fixture
def context(machine):
    return Context(home=str(machine.home), root=str(machine.folder), platform="linux")


def read(errand, context, *arguments):
    token = active_reader.set(new_reader())
    try:
        return errand(context, *arguments)
    finally:
        active_reader.reset(token)


# What is found.


@pytest.mark.parametrize(
    ("name", "folder", "held"),
    [
        ("VS Code", "home/.vscode/extensions", ENVIRONMENTS),
        ("VS Code server", "home/.vscode-server/extensions", ENVIRONMENTS),
        ("VS Code Insiders", "home/.vscode-insiders/extensions", ENVIRONMENTS),
        ("VS Code Insiders server", "home/.vscode-server-insiders/extensions", ENVIRONMENTS),
        ("VSCodium", "home/.vscode-oss/extensions", ENVIRONMENTS),
        ("VSCodium server", "home/.vscodium-server/extensions", ENVIRONMENTS),
        ("Cursor", "home/.cursor/extensions", PYTHON),
        ("Cursor server", "home/.cursor-server/extensions", PYTHON),
        ("code-server", "home/.local/share/code-server/extensions", ENVIRONMENTS),
        ("Positron", "usr/share/positron/resources/app/extensions", "positron-python"),
        ("Positron server", "home/.positron-server/bin/0a1b/extensions", "positron-python"),
    ],
)
def test_each_editor_is_found(machine, context, name, folder, held):
    finder = extension(machine.folder / folder, held)
    (found,) = read(read_statuses, context, ())
    assert (found.editor, found.finder, found.state) == (name, str(finder), "not-installed")


def test_only_the_extension_that_the_editor_runs_counts(context, code):
    for name in (ENVIRONMENTS, PYTHON, "ms-python.python-debugger-1.0.0", "ms-python.isort-1.0.0"):
        extension(code, name)
    current = extension(code, UPDATED)
    write(code / ".obsolete", json.dumps({ENVIRONMENTS: True}))
    link(code.parents[1] / ".vscode-oss/extensions", code)
    assert [each.finder for each in read(read_statuses, context, ())] == [str(current)]


def test_a_copy_of_the_launcher_is_known_as_ours(context, code):
    finder = extension(code, PYTHON).with_suffix(".exe")
    write(finder, b"MZ\0\0#!C:\\python.exe\nPK from pyroost.pet.main import main").chmod(0o755)
    (found,) = read(read_statuses, replace(context, platform="win32"), ())
    assert (found.finder, found.state) == (str(finder), "installed")


def test_a_link_to_a_finder_whose_python_is_gone_is_broken(machine, context, code):
    link(extension(code, says=None), script(machine.bin / "pyroost-pet", "", "/gone/python"))
    (found,) = read(read_statuses, context, ())
    assert found.state == "broken" and "/gone/python" in found.problem


def test_an_editor_that_all_users_share_is_changed_only_if_named(machine, context):
    folder = machine.folder / "usr/share/positron/resources/app/extensions"
    extension(folder, "positron-python")
    unasked = read(swapping.plan_installing, context, (), str(SCRIPTS))
    assert not unasked.plans and f"--extensions-dir '{folder}'" in unasked.passed_over[0]
    asked = read(swapping.plan_installing, context, (str(folder),), str(SCRIPTS))
    assert [plan.prefix for plan in asked.plans] == [str(folder)]


def test_a_finder_that_hangs_is_given_up_on(machine, context, monkeypatch):
    finder = str(script(machine.bin / "pet", "exec /bin/sleep 600"))
    monkeypatch.setattr(swapping, "ANSWER_TIMEOUT", 0.1)
    token = current_call.set(CallScope(threading.Event(), {}, {}, print))
    with pytest.raises(BadInput, match="did not answer in"):
        swapping.check(context, finder, finder)
    current_call.reset(token)


# The command.


@pytest.mark.slow
def test_installing_twice_and_uninstalling_leaves_each_editor_as_it_was(machine, editor, code):
    """VS Code has PET, VSCodium has no finder, and Cursor lacks the managers' API."""
    cursor, codium = (machine.home / name / "extensions" for name in (".cursor", ".vscode-oss"))
    finders = [extension(code), extension(codium, says=None), extension(cursor, PYTHON)]
    write(code / "extensions.json", LISTED)
    before = contents(machine.home)
    assert editor("install", "--dry-run")["changes"][0]["status"] == "planned"
    assert contents(machine.home) == before
    for _ in range(2):
        report = editor("install")
        assert states(report) == ["installed"] * 3
        managers = [each["manager"] for each in report["finders"]]
        assert managers == [str(code / MANAGER), str(codium / MANAGER), None]
        assert [output_of(each) for each in finders] == ["theirs", "pyroost-pet", "pyroost-pet"]
        assert output_of(finders[2].with_suffix(".original")) == "theirs"
        other, ours = json.loads((code / "extensions.json").read_bytes())
        assert ([other], ours["relativeLocation"]) == (json.loads(LISTED), MANAGER)
    assert not (codium / "extensions.json").exists()  # it would hide the other extensions
    assert states(editor("uninstall")) == ["not-installed"] * 3
    assert contents(machine.home) == before
    assert os.listdir(codium / ENVIRONMENTS) == ["package.json"]


@pytest.mark.slow
@pytest.mark.parametrize("action", ["install", "uninstall"])
def test_the_first_releases_swap_is_undone(editor, code, action):
    finder = extension(code)
    finder.rename(finder.with_suffix(".original"))
    link(finder, OURS)
    assert states(editor(action)) == ["installed" if action == "install" else "not-installed"]
    assert os.listdir(finder.parent) == ["pet"] and output_of(finder) == "theirs"


@pytest.mark.slow
def test_an_update_undoes_nothing_but_the_loss_of_pyroost_is_noticed(machine, editor, code):
    extension(code, says=None)
    extension(code, PYTHON)  # whose PET the other one runs
    write(code / "pyroost.pyroost-0.0.1/package.json", "{}")
    write(code / ".obsolete", json.dumps({MANAGER: True, "other-1.0.0": True}))
    pyroost = link(machine.bin / "pyroost", SCRIPTS / "pyroost")
    subprocess.run([pyroost, "editor", "install"], env=machine.variables, check=True)
    assert [each.name for each in code.glob("pyroost.*")] == [MANAGER]
    assert json.loads((code / ".obsolete").read_text()) == {"other-1.0.0": True}
    shutil.rmtree(code / ENVIRONMENTS)
    extension(code, UPDATED, says=None)
    assert states(editor("status")) == ["installed"]
    pyroost.unlink()
    (found,) = editor("status", status=1)["finders"]
    assert found["state"] == "broken" and f"{pyroost} is gone" in found["problem"]


@pytest.mark.parametrize("text", ["[{", "{}"])
def test_a_damaged_list_of_extensions_is_left_alone_and_holds_up_no_other(context, code, text):
    extension(code)
    extension(code.parents[1] / ".cursor/extensions")
    listing = write(code / "extensions.json", text)
    refused, other = read(swapping.plan_installing, context, (), str(SCRIPTS)).plans
    assert str(listing) in refused.refusals[0].message and not other.refusals


@pytest.mark.slow
def test_package_writes_a_vsix_and_overwrites_nothing_else(machine):
    vsix, notes = write(machine.folder / "p.vsix", "old"), write(machine.folder / "notes", "mine")
    assert machine.run("editor", "package", vsix).returncode == 0
    with zipfile.ZipFile(vsix) as archive:
        manifest = json.loads(archive.read("extension/package.json"))
        assert f"extension/{manifest['main'].removeprefix('./')}" in archive.namelist()
        described = ElementTree.fromstring(archive.read("extension.vsixmanifest"))
    identity = described.find(".//{*}Identity").attrib
    assert f"{identity['Publisher']}.{identity['Id']}-{identity['Version']}" == MANAGER
    assert f"{manifest['publisher']}.{manifest['name']}-{manifest['version']}" == MANAGER
    refused = machine.run("editor", "package", notes)
    assert refused.returncode == 1 and notes.read_text() == "mine"


@pytest.mark.slow
def test_status_and_doctor_notice_an_update_and_their_remedy_cures_it(machine, editor):
    folder = machine.folder / "it's $(mine) é"  # no editor's usual one
    extension(folder, says=None)
    editor("install", "--extensions-dir", folder)
    shutil.rmtree(folder / ENVIRONMENTS)
    finder = extension(folder, UPDATED, says=None)

    (found,) = editor("status", status=1)["finders"]
    assert found["state"] == "undone"
    findings = json.loads(machine.run("doctor", "--json").stdout)["findings"]
    (finding,) = [each for each in findings if each["code"].startswith("editor")]
    assert (finding["code"], finding["path"]) == ("editor-undone", str(folder / UPDATED))

    variables = machine.variables | {"PATH": str(SCRIPTS)}
    subprocess.run(["/bin/sh", "-c", finding["remedy"].split("`")[1]], env=variables, check=True)
    assert output_of(finder) == "pyroost-pet"


@pytest.mark.slow
def test_an_update_in_place_loses_neither_original(editor, code):
    finder = extension(code, PYTHON)
    editor("install")
    finder.unlink()
    extension(code, PYTHON, says="newer")
    assert states(editor("install")) == ["installed"]
    editor("uninstall")
    assert (output_of(finder), output_of(finder.with_name("pet.original.1"))) == ("newer", "theirs")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["/gone/pyroost-pet", None])
def test_what_was_done_by_hand_is_undone(editor, code, target):
    """The first release's manual moved the original aside, and could then fail to link."""
    finder = extension(code)
    finder.rename(finder.with_suffix(".original"))
    if target:
        link(finder, target)
        assert states(editor("status", status=1)) == ["broken"]
    editor("uninstall")
    assert os.listdir(finder.parent) == ["pet"] and output_of(finder) == "theirs"


@pytest.mark.slow
def test_a_finder_that_only_knows_its_version_is_not_swapped_in(machine, code):
    extension(code, says=None)
    write(code / "extensions.json", LISTED)
    before = contents(machine.home)
    pyroost = link(machine.bin / "pyroost", SCRIPTS / "pyroost")
    script(machine.bin / "pyroost-pet", '[ "$1" = --version ] || { echo no trio >&2; exit 1; }')
    command = [pyroost, "editor", "install"]
    done = subprocess.run(command, env=machine.variables, capture_output=True, text=True)
    assert done.returncode == 1
    assert "did not answer: it exited with status 1: no trio" in done.stderr
    assert contents(machine.home) == before


@pytest.mark.slow
def test_ctrl_c_during_the_check_leaves_nothing_behind(machine, code):
    extension(code, says=None)
    before, started = contents(machine.home), machine.folder / "started"
    pyroost = link(machine.bin / "pyroost", SCRIPTS / "pyroost")
    script(machine.bin / "pyroost-pet", f": > '{started}'; exec /bin/sleep 600")
    command = [pyroost, "editor", "install"]
    heed_it = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a runner may ignore it
    with subprocess.Popen(command, env=machine.variables, preexec_fn=heed_it) as process:
        assert eventually(started.exists, 60)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert eventually(lambda: not machine.leftovers())
    assert contents(machine.home) == before


@pytest.mark.slow
def test_the_editor_has_a_whole_finder_at_every_step(machine, code):
    """The child's every file operation is audited, and after each the finder must be there."""
    finder, log = extension(code, PYTHON), machine.folder / "log"
    program = f"""
import os, sys, threading
from pyroost.actors.change.applier import Applier
from pyroost.actors.change.messages import Order
from pyroost.locators.disk.context import Context
from pyroost.features.editors import plan_installing, plan_uninstalling
from tests.pet.test_install import read

context, log = Context(home={str(machine.home)!r}), open({str(log)!r}, "w", buffering=1)
sys.addaudithook(lambda *_: print(os.access({str(finder)!r}, os.X_OK), file=log))
for errand, *arguments in ((plan_installing, (), {str(SCRIPTS)!r}), (plan_uninstalling, ())):
    order = Order(read(errand, context, *arguments).plans, context, {{}})
    Applier(order, threading.Event(), lambda event: None).run()
    print(os.path.islink({str(finder)!r}))
"""
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    command = [sys.executable, "-c", program]
    assert subprocess.check_output(command, env=machine.variables, cwd=root) == b"True\nFalse\n"
    assert set(log.read_text().split()) == {"True"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "cause"),
    [(None, "found no editor"), ("ws", "holds no Python extension"), ("no", "does not exist")],
)
def test_having_nowhere_to_install_is_an_error(machine, folder, cause):
    words = ["--extensions-dir", machine.folder / folder] if folder else []
    done = machine.run("editor", "install", *words)
    assert done.returncode == 1 and cause in done.stderr
    assert contents(machine.home) == {}


@pytest.mark.slow
@pytest.mark.mount
def test_a_dead_folder_is_named_and_keeps_no_other_editor_waiting(machine, code, dead_mount):
    finder = extension(code, PYTHON)
    with dead_mount(machine.home / ".cursor") as dead:
        done = machine.run("editor", "install", f"--deadline={stretched(2)}")
    assert done.returncode == 3 and str(dead) in done.stderr
    assert output_of(finder) == "pyroost-pet"


@pytest.mark.slow
@pytest.mark.parametrize(("held", "labelled"), [(ENVIRONMENTS, True), ("positron-python", False)])
def test_only_the_environments_extension_gets_labels(machine, code, held, labelled):
    finder = link(extension(code, held, says=None), OURS)
    write(machine.workspace / "pyproject.toml")
    venv(machine.workspace / "venv")
    server = Client([finder, "server"], machine.variables)
    try:
        server.call("configure", workspaceDirectories=[str(machine.workspace)])
        (record,) = machine.own(server.refresh())
    finally:
        server.close()
    assert (record["name"] is not None) == labelled
