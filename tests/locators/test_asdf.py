import pytest

from pyroost.locators.tools import asdf, mise
from tests.support.inprocess import call, context_for
from tests.support.installers import preferred, saved_variously, summary
from tests.support.trees import installation, script, write


def install(root):
    script(root / "shims/python", f'echo > {root}/ran; exec asdf exec "python" "$@"')
    installation(prefix := root / "installs/python/3.12.1")
    return str(prefix)


@pytest.mark.parametrize("place", ["home/.asdf", "by-variable", "on-path"])
def test_versions_are_listed_and_no_shim_is_run(tmp_path, place):
    prefix = install(tmp_path / place)
    variables = {"ASDF_DATA_DIR": tmp_path / "by-variable"}
    context = context_for(tmp_path, path=[tmp_path / "on-path/shims"], variables=variables)
    assert summary(context) == {prefix: ("asdf", "3.12.1")}
    assert not (tmp_path / place / "ran").exists()


@saved_variously
def test_the_first_installed_version_is_chosen(tmp_path, save):
    prefix = install(tmp_path / "home/.asdf")
    write(tmp_path / "app/.tool-versions", save("nodejs 22\npython\t3.9.1  3.12.1 # why\n"))
    assert preferred(asdf, tmp_path / "app", context_for(tmp_path)) == prefix


def test_a_version_must_match_exactly_and_the_variable_wins(tmp_path):
    prefix = install(tmp_path / "home/.asdf")
    app = write(tmp_path / "app/.tool-versions", "python 3.12").parent
    assert preferred(asdf, app, context_for(tmp_path)) is None
    context = context_for(tmp_path, variables={"ASDF_PYTHON_VERSION": "3.12.1"})
    assert preferred(asdf, app, context) == prefix


def test_python_version_counts_only_when_asdfrc_says_so(tmp_path):
    prefix = install(tmp_path / "home/.asdf")
    app = write(tmp_path / "app/.python-version", "3.12.1").parent
    assert call(asdf.prefer, str(app), context_for(tmp_path)) is None
    write(tmp_path / "home/.asdfrc", "legacy_version_file = yes\n")
    assert preferred(asdf, app, context_for(tmp_path)) == prefix


def test_asdf_is_in_charge_only_when_its_shims_lead(tmp_path):
    prefix = install(tmp_path / "home/.asdf")
    installation(tmp_path / "home/.local/share/mise/installs/python/3.12.1")
    home = write(tmp_path / "home/.tool-versions", "python 3.12.1").parent
    assert call(asdf.default, context_for(tmp_path)) is None
    context = context_for(tmp_path, path=[home / ".asdf/shims"])
    assert call(asdf.default, context).path == prefix
    assert call(mise.prefer, str(home), context) is None
