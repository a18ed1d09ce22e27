import pytest

from pyroost.locators.tools import macos
from tests.support.inprocess import call, context_for, found
from tests.support.installers import summary
from tests.support.trees import installation, link, script

TOOLS = "Library/Developer/CommandLineTools"


@pytest.mark.parametrize(
    ("folder", "framework", "kind"),
    [
        ("", "Python", "python-org"),
        ("", "PythonT", "python-org"),
        ("Applications/Xcode-beta.app/Contents/Developer", "Python3", "xcode"),
        (TOOLS, "Python3", "command-line-tools"),
        ("System", "Python", "system"),
    ],
)
def test_each_framework_is_listed_once(tmp_path, folder, framework, kind):
    versions = tmp_path / "root" / folder / f"Library/Frameworks/{framework}.framework/Versions"
    installation(versions / "3.12")
    link(versions / "Current", "3.12")
    context = context_for(tmp_path, platform="darwin")
    assert summary(context) == {str(versions / "3.12"): (kind, None)}


@pytest.fixture
def stub(tmp_path):
    return script(tmp_path / "root/usr/bin/python3", f"echo > {tmp_path}/dialog")


def test_the_stub_is_neither_listed_nor_run(tmp_path, stub):
    alias = link(tmp_path / "bin/python", stub)
    context = context_for(tmp_path, platform="darwin", path=[alias.parent, stub.parent])
    assert found(context) == []
    assert not (tmp_path / "dialog").exists()


def test_the_stub_stands_for_the_selected_developer_folder(tmp_path, stub):
    context = context_for(tmp_path, platform="darwin", path=[stub.parent])
    assert call(macos.default, context) is None
    python = script(tmp_path / "root" / TOOLS / "usr/bin/python3", "")
    assert call(macos.default, context).path == str(python)
