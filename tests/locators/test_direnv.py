import pytest

from pyroost.locators.tools import direnv
from tests.support.inprocess import call, context_for, found, identified
from tests.support.installers import preferred, saved_variously
from tests.support.trees import installation, venv, write


def test_a_layout_belongs_to_its_project_with_or_without_a_workspace(tmp_path):
    app = tmp_path / "app"
    prefix = venv(app / ".direnv/python-3.12", installation(tmp_path / "usr"), "3.12.1")
    [record] = found(context_for(tmp_path, workspaces=[app]))
    assert (record.kind, record.project) == ("direnv", str(app))
    assert identified(prefix, context_for(tmp_path)) == record


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("layout python3", ".direnv/python-3.12"),
        ("layout python python3.11 # old", ".direnv/python-3.11.9"),
        ("layout pyenv 3.13.0", ".direnv/python-3.13"),
        ("export VIRTUAL_ENV=$PWD/env\nlayout python", "env"),
        ("layout python python3.9", None),
    ],
)
@saved_variously
def test_the_layout_chooses_the_environment_of_its_python(tmp_path, text, chosen, save):
    app = write(tmp_path / "app/.envrc", save(text + "\n")).parent
    for name in (".direnv/python-3.11.9", ".direnv/python-3.12", ".direnv/python-3.13", "env"):
        venv(app / name)
    context = context_for(tmp_path, path=[installation(tmp_path / "usr").parent])
    assert preferred(direnv, app, context) == (chosen and str(app / chosen))


@pytest.mark.parametrize("text", ["# layout python", "layout node", "layout pipenv"])
def test_other_layouts_choose_nothing(tmp_path, text):
    app = write(tmp_path / "app/.envrc", text).parent
    assert call(direnv.prefer, str(app), context_for(tmp_path)) is None
