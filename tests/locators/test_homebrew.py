import pytest

from tests.support.inprocess import context_for, found
from tests.support.trees import installation, link, script

FRAMEWORK = "Frameworks/Python.framework/Versions/3.12"


@pytest.mark.parametrize(
    ("platform", "place", "inside"),
    [
        ("darwin", "root/opt/homebrew", FRAMEWORK),
        ("darwin", "root/usr/local", FRAMEWORK),
        ("linux", "root/home/linuxbrew/.linuxbrew", ""),
        ("linux", "by-variable", ""),
        ("linux", "on-path", ""),
    ],
)
def test_a_keg_is_listed_once_with_its_links(tmp_path, platform, place, inside):
    brew = tmp_path / place
    keg = brew / "Cellar/python@3.12/3.12.1_2"
    python = installation(keg / inside)
    if inside:
        link(keg / "bin/python3.12", python)
    installation(brew / "Cellar/python-tk@3.12/3.12.1")
    link(brew / "opt/python@3.12", keg)
    alias = link(brew / "bin/python3", keg / "bin/python3.12")
    program = script(brew / "bin/brew", "exit 1")
    variables = {"HOMEBREW_PREFIX": tmp_path / "by-variable"}
    path = [tmp_path / "on-path/bin"]
    [record] = found(context_for(tmp_path, platform=platform, path=path, variables=variables))
    assert (record.kind, record.name, record.version) == ("homebrew", "python@3.12", "3.12.1")
    assert (record.prefix, record.tool.executable) == (str(keg / inside), str(program))
    assert {str(alias), f"{brew}/opt/python@3.12/bin/python3.12"} <= set(record.aliases)
