"""What ``use`` foretells of each tool, and then what the real tool does."""

import os
import subprocess

import pytest

from pyroost.features.use import draft_use
from pyroost.locators.model.plan import Link
from tests.support.inprocess import call, identified
from tests.support.project_tools import Scratch
from tests.support.trees import write

pytestmark = [pytest.mark.zoo, pytest.mark.slow]

PROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n'
NEWER = PROJECT.replace("3.11", "3.12")
UV, POETRY = "[tool.uv]\n", "[tool.poetry]\npackage-mode = false\n"
PDM = "[tool.pdm]\ndistribution = false\n"
WORKSPACE = PROJECT + '[tool.uv.workspace]\nmembers = ["libs/*"]\n'
IN_PROJECT = {"poetry.toml": "virtualenvs.in-project = true"}
PIPFILE = {"Pipfile": "[packages]\n"}
CONDA = {"../shared/conda-meta/python-3.11.7-h0_0.json": "{}"}
STRIPPING = {
    "uv": ["sync"],
    "poetry": ["sync"],
    "pdm": ["lock", "sync --clean"],
    "pipenv": ["lock", "clean"],
}

# The target has Python 3.11, and 3.12 is on PATH.
CASES = {
    "uv, requires-python": ("uv", NEWER + UV, {}, "file", "deletes"),
    "uv, requires-python, by link": ("uv", NEWER + UV, {}, "link", "deletes"),
    "uv, straight after uv init": ("uv", NEWER, {}, "file", "deletes"),
    "uv, pin": ("uv", PROJECT + UV, {".python-version": "3.12\n3.11"}, "file", "deletes"),
    "uv, global pin": (
        "uv",
        PROJECT + UV,
        {"../home/.config/uv/.python-version": "3.12"},
        "file",
        "deletes",
    ),
    "uv, member": (
        "uv",
        WORKSPACE,
        {"libs/a/pyproject.toml": NEWER.replace("app", "a")},
        "file",
        "deletes",
    ),
    "uv, base upgraded": ("uv", PROJECT + UV, {"cfg": "version = 3.11.0\n"}, "file", "deletes"),
    "uv, suitable": ("uv", PROJECT + UV, {".python-version": "3.11"}, "file", "strips"),
    "uv, suitable, by link": ("uv", PROJECT + UV, {}, "link", "strips"),
    "poetry": ("poetry", PROJECT + POETRY, {}, "file", "ignores"),
    "poetry, in project": ("poetry", PROJECT + POETRY, IN_PROJECT, "file", "overwrites"),
    "poetry, by link": ("poetry", PROJECT + POETRY, {}, "link", "strips"),
    "poetry, unsuitable": ("poetry", NEWER + POETRY, {}, "link", "unusable"),
    "pdm": ("pdm", PROJECT + PDM, {}, "file", "overwrites"),
    "pdm, by link": ("pdm", PROJECT + PDM, {}, "link", "strips"),
    "pdm, unsuitable": ("pdm", NEWER + PDM, {}, "link", "deletes"),
    "pipenv": ("pipenv", "", PIPFILE, "file", "strips"),
    "pipenv, by link": ("pipenv", "", PIPFILE, "link", "strips"),
    "pipenv, pyproject": ("pipenv", PROJECT + "[tool.pipenv]\n", {}, "file", "strips"),
    "pipenv, conda": ("pipenv", "", PIPFILE | CONDA, "file", "unusable"),
    "uv, conda": ("uv", PROJECT + UV, CONDA, "file", "unusable"),
}


def make_target(zoo, prefix):
    """A real environment that holds another project's package, and a file of the user's."""
    base = zoo.folder / "home/.pyenv/versions/3.11.7/bin/python"
    subprocess.run([base, "-m", "venv", "--without-pip", prefix], check=True)
    packages = prefix / "lib/python3.11/site-packages"
    write(packages / "other-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: other\nVersion: 1")
    write(packages / "other-1.dist-info/RECORD", "other.py,,\nother-1.dist-info/METADATA,,\n")
    return write(packages / "other.py"), write(prefix / "notes.txt")


def foretold(plan):
    if plan.refusals:
        return plan.refusals[0].code.removeprefix("tool-")
    (warning,) = plan.warnings
    words = {"uninstall": "strips", "replace": "overwrites", "ignores": "ignores"}
    return next(code for word, code in words.items() if word in warning)


def put_in_place(plan):
    (step,) = plan.steps
    os.symlink(step.target, step.path) if isinstance(step, Link) else write(step.path, step.text)


@pytest.mark.parametrize("case", CASES)
def test_the_tool_does_what_use_foretells(zoo, tmp_path, case):
    tool, pyproject, files, form, expected = CASES[case]
    scratch, target = Scratch(zoo, tmp_path, pyproject), tmp_path / "shared"
    package, notes = make_target(zoo, target)
    for name, text in files.items():
        if name == "cfg":
            config = target / "pyvenv.cfg"
            config.write_text(config.read_text().replace("version = 3.11.7\n", text))
        else:
            write(scratch.project / name, text)
    if is_conda := (target / "conda-meta").exists():
        (target / "bin/activate").unlink()
        (target / "pyvenv.cfg").unlink()
    context, dot_venv = scratch.context, scratch.project / ".venv"
    record = identified(target, context)
    plan = call(draft_use, context, str(scratch.project), record, form == "link")
    assert foretold(plan) == expected
    put_in_place(plan)

    try:
        ran_in = scratch.run(tool, "run", "python", "-c", "import sys; print(sys.prefix)")
    except AssertionError:
        ran_in = None
    if not notes.exists():
        happened = "deletes"
    elif ran_in is None or (is_conda and (target / "pyvenv.cfg").exists()):
        happened = "unusable"
    elif os.path.realpath(ran_in.splitlines()[-1]) == str(target):
        for words in STRIPPING[tool]:
            scratch.run(tool, *words.split())
        happened = "nothing" if package.exists() else "strips"
    else:
        happened = "overwrites" if dot_venv.is_dir() else "ignores"
    assert happened == expected


def test_pipenv_finds_an_environment_at_the_top_of_the_project(zoo, tmp_path):
    scratch = Scratch(zoo, tmp_path, "")
    write(scratch.project / "Pipfile", "[packages]\n")
    make_target(zoo, target := scratch.project / "sandbox")
    record = identified(target, scratch.context)
    put_in_place(call(draft_use, scratch.context, str(scratch.project), record, False))
    assert os.path.realpath(scratch.run("pipenv", "--venv")) == str(target)
