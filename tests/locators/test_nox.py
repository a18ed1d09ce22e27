import pytest

from tests.support.inprocess import context_for, identified
from tests.support.project_tools import (
    Scratch,
    listed,
    saved_on_windows,
    summary,
)
from tests.support.trees import venv, write


def test_the_usual_folder_tells_the_project_without_a_workspace(tmp_path):
    record = identified(venv(tmp_path / "app/.nox/tests-3-12", uv="0.9"), context_for(tmp_path))
    assert summary(record) == ("nox", "tests-3-12", str(tmp_path / "app"))


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("nox.options.envdir = 'build'  # ours", "nox"),
        ("# nox.options.envdir = 'build'", "venv"),
        ("nox.options.envdir = 'build' + suffix", "venv"),
    ],
)
def test_envdir_counts_only_as_a_plain_string(tmp_path, line, kind):
    write(tmp_path / "app/noxfile.py", saved_on_windows(line))
    write(tmp_path / "app/build/CACHEDIR.TAG")
    assert identified(venv(tmp_path / "app/build/lint"), context_for(tmp_path)).kind == kind


@pytest.mark.zoo
def test_finds_what_nox_makes(zoo, tmp_path):
    scratch = Scratch(zoo, tmp_path)
    text = 'import nox\nnox.options.envdir = ".cache/nox"\n@nox.session\ndef lint(session): pass\n'
    write(scratch.project / "noxfile.py", text)
    scratch.run("nox")
    expected = {str(scratch.project / ".cache/nox/lint"): ("nox", "lint", str(scratch.project))}
    assert listed(scratch.context, "nox") == expected
