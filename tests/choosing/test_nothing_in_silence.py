"""What cannot be read or followed is named, and nothing is called absent that may be there."""

import errno
import json
import os

import pytest

from pyroost.actors.jobs import Invocation
from pyroost.actors.worker.setup import prepare
from pyroost.locators.common.variables import expand_variables
from pyroost.locators.search.registry import new_reader
from pyroost.locators.search.scans import scan
from tests.choosing.support import chosen, project
from tests.support.inprocess import call, context_for
from tests.support.trees import conda_environment, installation, link, script, venv, write


@pytest.fixture
def lock(monkeypatch):
    """Refuse a file or folder as mode 000 would, which does not stop root."""
    locked = []

    def guard(name, refuses_itself):
        real = getattr(os, name)

        def guarded(path, *arguments, **options):
            for each in locked:
                if str(path).startswith(f"{each}/") or (refuses_itself and str(path) == str(each)):
                    raise PermissionError(errno.EACCES, "Permission denied", path)
            return real(path, *arguments, **options)

        monkeypatch.setattr(os, name, guarded)

    for name in ("lstat", "open", "scandir"):
        guard(name, refuses_itself=name != "lstat")
    return locked.append


def scanned(manager, context):
    reader = new_reader()
    found = call(lambda: list(scan(manager, context.workspaces, context)), reader=reader)
    return {record.prefix for _, record in found}, reader.notes.warnings


@pytest.mark.parametrize("locked", ["python", "python/bin"])
def test_a_listing_names_a_folder_on_path_that_it_may_not_read(tmp_path, lock, locked):
    python = installation(tmp_path / "python")
    lock(tmp_path / locked)
    warning = f"could not read {tmp_path / locked}: permission denied"
    assert scanned("system", context_for(tmp_path, path=[python.parent])) == (set(), (warning,))


def test_a_listing_names_a_tools_folder_that_it_may_not_read(tmp_path, lock):
    lock(venv(tmp_path / "home/.virtualenvs/a").parent)
    [warning] = scanned("venv", context_for(tmp_path))[1]
    assert warning == f"could not read {tmp_path}/home/.virtualenvs: permission denied"


@pytest.mark.parametrize("named", ["bin/python3", "bin", "b*/python3.*"])
def test_a_search_path_may_name_an_interpreter_or_its_folder(tmp_path, named):
    installation(tmp_path / "opt")
    context = context_for(tmp_path, search_paths=(f"{tmp_path}/opt/{named}",))
    assert scanned("venv", context) == ({f"{tmp_path}/opt"}, ())


def test_a_search_path_that_cannot_serve_is_named_with_the_cause(tmp_path, lock):
    paths = (write(tmp_path / "notes.txt"), tmp_path / "absent", venv(tmp_path / "locked/env"))
    lock(tmp_path / "locked")
    assert scanned("venv", context_for(tmp_path, search_paths=tuple(map(str, paths))))[1] == (
        f"the search path {paths[0]} is neither a folder nor a Python",
        f"the search path {paths[1]} does not exist",
        f"could not read {tmp_path}/locked: permission denied",
    )


@pytest.mark.parametrize("behind_shims", [False, True])
def test_a_version_that_may_be_in_a_locked_folder_is_not_called_uninstalled(
    tmp_path, lock, behind_shims
):
    root = tmp_path / "home/.pyenv"
    python = installation(root / "versions/3.12.1")
    path = [script(root / "shims/python", "exit 127").parent if behind_shims else python.parent]
    app = write(project(tmp_path / "app") / ".python-version", "3.12\n").parent
    lock(root / "versions")
    reason = chosen(app, tmp_path, path=path).reason
    assert f"could not read {root}/versions: permission denied" in reason
    assert "was not found" in reason
    assert "installed" not in reason


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"])
def test_a_locked_environment_is_not_called_gone_or_unmade(tmp_path, lock, variable):
    app, prefix = project(tmp_path / "app"), venv(tmp_path / "locked/env")
    if variable != "VIRTUAL_ENV":
        write(app / "uv.lock")
    lock(prefix.parent)
    reason = chosen(app, tmp_path, variables={variable: prefix}).reason
    assert "cannot be read: permission denied" in reason


def test_which_names_a_locked_file_but_not_a_locked_path_that_cannot_matter(tmp_path, lock):
    app, python = project(tmp_path / "app"), installation(tmp_path / "python")
    venv(app / ".venv", uv="0.9")
    lock(python.parent)
    assert chosen(app, tmp_path, path=[python.parent]).reason == "it is the nearest .venv"
    lock(app / "pyproject.toml")
    assert f"could not read {app}/pyproject.toml" in chosen(app, tmp_path).reason


@pytest.mark.parametrize("name", ["VIRTUAL_ENV", "PYENV_ROOT"])
def test_a_variable_with_a_relative_path_is_named(tmp_path, name):
    reason = chosen(project(tmp_path / "app"), tmp_path, variables={name: "env"}).reason
    assert f"could not follow {name}: 'env' is not an absolute path" in reason


def prepared(tmp_path, **variables):
    reader = new_reader()
    invocation = Invocation(
        variables={"HOME": str(tmp_path), **variables}, cwd=str(tmp_path), workspaces=None
    )
    return call(prepare, invocation, reader=reader).context, reader.notes.warnings


def test_a_relative_entry_on_path_is_named_if_it_holds_a_python(tmp_path):
    venv(tmp_path / ".venv")
    [warning] = prepared(tmp_path, PATH="node_modules/.bin:.venv/bin")[1]
    assert ".venv/bin on PATH" in warning


def test_a_tools_program_that_the_settings_misplace_is_named(tmp_path):
    app = write(project(tmp_path / "app") / "uv.lock").parent
    venv(app / ".venv", uv="0.9")
    reason = chosen(app, tmp_path, executables={"uv": "/absent/uv"}).reason
    assert "the settings say that uv is /absent/uv, which was not found" in reason


def test_a_variable_that_another_refers_to_is_kept_and_an_unknown_one_is_named(tmp_path):
    context, _ = prepared(tmp_path, WORKON_HOME="${DATA}/envs", DATA="/data", OTHER="1")
    assert context.variables.keys() == {"WORKON_HOME", "DATA"}
    reader = new_reader()
    assert call(expand_variables, "$DATA/%DATA%", "it", context) == "/data/%DATA%"
    assert call(expand_variables, "$OTHER/envs", "it", context, reader=reader) is None
    assert reader.notes.warnings == ("could not follow it: the value of $OTHER is unknown",)


def test_a_redirect_into_a_locked_folder_is_not_taken_to_lead_nowhere(tmp_path, lock):
    app, prefix = project(tmp_path / "app"), venv(tmp_path / "locked/env")
    write(app / ".venv", f"{prefix}\n")
    write(app / ".pdm-python", f"{venv(app / 'venv')}/bin/python")
    lock(prefix.parent)
    selection = chosen(app, tmp_path)
    assert selection.environment is None
    assert f"{prefix} cannot be read" in selection.reason


@pytest.mark.parametrize(("target", "kept"), [("home/dotfiles/rc", {"LAB"}), ("far/rc", set())])
def test_a_variable_that_a_tools_settings_at_home_refer_to_is_kept(tmp_path, target, kept):
    link(tmp_path / "home/.condarc", write(tmp_path / target, "envs_dirs: ['${LAB}/envs']"))
    invocation = Invocation(variables={"HOME": str(tmp_path / "home"), "LAB": "/lab", "OTHER": "1"})
    assert call(prepare, invocation).context.variables.keys() == kept


def test_which_follows_a_variable_that_no_locator_declares(machine):
    installation(machine.home / ".local/share/mise/installs/python/3.12.1")
    wanted = venv(machine.folder / "store/app")
    write(machine.workspace / "mise.toml", "env._.python.venv = '{{ env.STORE }}/app'")
    done = machine.run("which", "--json", machine.workspace, variables={"STORE": wanted.parent})
    assert json.loads(done.stdout)["environment"]["prefix"] == str(wanted)


@pytest.mark.parametrize(
    ("has_all_variables", "cause"), [(True, "$LAB is not set"), (False, "$LAB is unknown")]
)
def test_an_environment_behind_a_setting_that_is_not_followed_is_not_called_unmade(
    tmp_path, has_all_variables, cause
):
    (conda_environment(tmp_path / "home/miniforge3") / "envs").mkdir()
    write(tmp_path / "home/.condarc", "envs_dirs: [$LAB/envs]")
    app = write(tmp_path / "app/environment.yml", "name: science").parent
    reason = chosen(app, tmp_path, has_all_variables=has_all_variables).reason
    assert "science, which was not found" in reason and cause in reason


def test_run_refuses_a_project_whose_packages_are_in_pypackages(machine):
    app = project(machine.workspace)
    write(app / "pdm.toml", "python.use_venv = false")
    write(app / ".pdm-python", str(installation(machine.folder / "python")))
    done = machine.run("run", "--", "/bin/true", cwd=app)
    assert (done.returncode, "__pypackages__" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("lock_file", "place"),
    [("poetry.lock", ".cache/pypoetry/virtualenvs"), ("pdm.lock", ".local/share/pdm/venvs")],
)
def test_a_tool_whose_folder_is_locked_is_not_said_to_have_no_environment(
    tmp_path, lock, lock_file, place
):
    app = write(project(tmp_path / "app") / lock_file).parent
    (tmp_path / "home" / place).mkdir(parents=True)
    assert "has no environment" in chosen(app, tmp_path).reason
    lock(tmp_path / "home" / place)
    assert "seems to have no environment" in chosen(app, tmp_path).reason


def test_a_folder_that_envrc_computes_is_named_and_not_called_unmade(tmp_path):
    app = write(tmp_path / "app/.envrc", "export VIRTUAL_ENV=$(mktemp -d)\nlayout python3\n").parent
    assert chosen(app, tmp_path).reason.startswith("could not follow .envrc's VIRTUAL_ENV: only a")


def test_an_environment_file_on_a_machine_with_no_conda_is_named(tmp_path):
    python = installation(tmp_path / "python")
    file = write(tmp_path / "app/environment.yml", "name: science\n")
    selection = chosen(file.parent, tmp_path, path=[python.parent])
    assert selection.environment.prefix == str(tmp_path / "python")
    assert f"ignored {file}, since no conda was found" in selection.reason
    assert not scanned("workspace", context_for(tmp_path, workspaces=[file.parent]))[1]
