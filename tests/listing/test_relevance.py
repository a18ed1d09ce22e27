"""A filtered listing does without the managers that cannot affect it, and loses nothing by that."""

import pytest

from pyroost.locators.model.record import is_base
from pyroost.locators.search.registry import locators_for, manager_names
from pyroost.locators.search.scans import irrelevant_managers
from tests.support.inprocess import call, context_for, found
from tests.support.trees import conda_environment, installation, link, script, venv, write


def test_what_is_spared_changes_no_record(tmp_path):
    """Each thing lies where another tool's would be expected."""
    home, workspace = tmp_path / "home", tmp_path / "ws"
    python = installation(home / ".venvs/misplaced")
    installation(home / ".pyenv/versions/3.12.1")
    venv(home / ".pyenv/versions/plain", python)
    venv(workspace / ".venv", python)
    write(conda_environment(home / ".conda/envs/both") / "pyvenv.cfg")
    write(conda_environment(workspace / "miniconda") / "pkgs/urls.txt")
    on_path = conda_environment(tmp_path / "unregistered") / "bin"
    link(tmp_path / "bin/python3", workspace / ".venv/bin/python")
    context = context_for(tmp_path, workspaces=[workspace], path=[on_path, tmp_path / "bin"])
    everyone = manager_names(context.platform)
    kinds = [kind for each in locators_for(context.platform) for kind in each.kinds]
    filters = [((kind,), ()) for kind in kinds] + [((), (name,)) for name in everyone]
    listings = {frozenset(): found(context)}
    for kinds, managers in filters:
        for bases_only in (False, True):
            spared = frozenset(call(irrelevant_managers, kinds, managers, bases_only, context))
            if spared not in listings:
                asked = [name for name in everyone if name not in spared]
                listings[spared] = found(context, asked) if asked else []
            whole, partial = (
                {
                    record
                    for record in listings[key]
                    if record.kind in kinds or record.manager in managers
                    if is_base(record) or not bases_only
                }
                for key in (frozenset(), spared)
            )
            assert whole == partial, (kinds, managers, bases_only)
    assert any({"workspace", "conda"} <= spared for spared in listings)


def test_the_active_environment_is_still_looked_for(tmp_path):
    context = context_for(tmp_path, variables={"CONDA_PREFIX": tmp_path})
    assert call(irrelevant_managers, ("system",), (), False, context) == {"workspace"}


def test_a_hanging_interpreter_does_not_hold_up_the_scripts(machine):
    script(machine.bin / "python3", "exec /bin/sleep 600")
    report, done = machine.report("--kind", "script")
    assert (done.returncode, [each["name"] for each in report["managers"]]) == (0, ["script"])


@pytest.mark.slow
def test_a_dead_folder_in_a_workspace_does_not_hold_up_the_installations(machine, dead_mount):
    with dead_mount(machine.workspace / "mnt"):
        report, _ = machine.report(machine.workspace, "--kind", "system")
    assert report["complete"]
    assert {each["kind"] for each in report["environments"]} == {"system"}
