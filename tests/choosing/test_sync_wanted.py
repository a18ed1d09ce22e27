"""Which groups, extras and files a sync takes. Each layout is one that public projects have."""

import pytest

from pyroost.features.sync.declared import declared_by
from pyroost.features.sync.wanted import FILE, Choices, remembered, requirements_of, wanted_of
from pyroost.locators.model.notices import BadInput
from tests.support.inprocess import call, context_for
from tests.support.trees import write

APP = '[project]\nname = "app"\ndependencies = ["six"]\n'
EXTRAS = APP + "[project.optional-dependencies]\n"
GROUPS = APP + "[dependency-groups]\ndev = []\ntests = []\ndocs = []\n"
TOX = "[testenv]\ndeps =\n  pytest\n  py27: mock\n"


def read(folder, files, function):
    for name, text in files.items():
        write(folder / "app" / name, text)
    return call(function, context_for(folder), str(folder / "app"))


def taken(folder, manager, files, **choices):
    def function(context, root):
        declared = declared_by(root, manager, context)
        wanted = wanted_of(root, manager, declared, Choices(**choices), context)
        return " ".join([*wanted.groups, *(f"[{each}]" for each in wanted.extras), *wanted.files])

    return read(folder, files, function)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("requirements.txt requirements-dev.txt requirements-docs.txt", (0, 1)),
        ("dev-requirements.txt test_requirements.txt docs/requirements.txt", (0, 1)),
        ("requirements/base.txt requirements/local.txt requirements/production.txt", (0, 1)),
        ("requirements/requirements.txt requirements/requirements-tests.txt", (0, 1)),
        ("requirements/dev.txt requirements/dev.in", (0,)),
        ("requirements/all.txt requirements/testing.in", (0,)),
        ("tests/requirements.txt", (0,)),
        ("requirements.lock requirements-dev.lock requirements.txt", (0, 1)),
        ("pylock.toml requirements.txt", (0,)),
        ("pylock.dev.toml pylock.toml", (0,)),
    ],
)
def test_requirements_files_are_known_by_their_usual_names(tmp_path, names, expected):
    found = taken(tmp_path, "venv", dict.fromkeys(names.split(), ""))
    assert found.split() == [names.split()[place] for place in expected]


@pytest.mark.parametrize(
    ("manager", "files", "expected"),
    [
        ("venv", {"pyproject.toml": GROUPS}, "dev tests"),
        ("venv", {"pyproject.toml": EXTRAS + "Testing = []\ngpu = []"}, "[Testing]"),
        ("venv", {"setup.cfg": "[options.extras_require]\ntest = x\nyaml = y"}, "[test]"),
        ("venv", {"setup.py": "setup(extras_require=dict(test=[], docs=[]))"}, "[test]"),
        (
            "venv",
            {"setup.py": "X = {'tests': []}\nX['dev'] = []\nsetup(extras_require=X)"},
            "[dev] [tests]",
        ),
        ("venv", {"tox.ini": TOX}, "test"),
        ("venv", {"tox.ini": TOX, "dev-requirements.txt": "pytest"}, "dev-requirements.txt"),
        ("uv", {"pyproject.toml": GROUPS, "requirements-dev.txt": ""}, "dev tests"),
        ("uv", {"pyproject.toml": APP, "requirements-dev.txt": ""}, "requirements-dev.txt"),
        ("uv", {"pyproject.toml": GROUPS + "[tool.uv]\ndefault-groups = 'all'"}, "dev tests docs"),
        ("uv", {"pyproject.toml": GROUPS + "[tool.uv]\nconflicts = [[{group = 'tests'}]]"}, "dev"),
        (
            "uv",
            {"pyproject.toml": "tool.uv.workspace.members = ['a']", "a/pyproject.toml": GROUPS},
            "dev tests",
        ),
        (
            "poetry",
            {"pyproject.toml": "[tool.poetry.group]\na = {}\nb.optional = 1\ntest.optional = 1"},
            "a test",
        ),
        ("pdm", {"pyproject.toml": GROUPS}, "dev tests docs"),
        ("pdm", {"pyproject.toml": GROUPS, "pdm.lock": "metadata.groups = ['docs']"}, "docs"),
        ("pipenv", {"Pipfile": "[packages]\n[dev-packages]\n[tests]\n[docs]"}, "dev tests"),
        ("hatch", {"hatch.toml": "[envs.hatch-test]\n[envs.lint]\ndependencies = ['x']"}, "test"),
    ],
)
def test_what_is_named_for_developers_is_taken(tmp_path, manager, files, expected):
    assert taken(tmp_path, manager, files) == expected


def test_choices_add_and_take_away(tmp_path):
    files = {"pyproject.toml": GROUPS, "requirements.txt": "", "requirements-dev.txt": ""}
    both = "requirements.txt requirements-dev.txt"
    assert taken(tmp_path, "venv", files, all=True) == f"dev tests docs {both}"
    assert taken(tmp_path, "venv", files, no_dev=True, groups=("Docs", "gone")) == (
        "docs requirements.txt"
    )


def test_choices_add_up_until_no_dev_forgets_them():
    earlier = Choices(groups=("a",), no_dev=True).then(Choices(groups=("b", "a"), extras=("x",)))
    assert earlier == Choices(groups=("a", "b"), extras=("x",), no_dev=True)
    assert not earlier.then(Choices(all=True)).no_dev
    assert earlier.then(Choices(no_dev=True)) == Choices(no_dev=True)


def stored(folder, text):
    return read(folder, {FILE: text}, lambda context, root: remembered(root, context))


def test_the_first_stored_format_is_read(tmp_path):
    text = '{"format":1,"groups":["a"],"extras":["x"],"files":["r.txt"],"all":true,"no_dev":false}'
    assert stored(tmp_path, text) == Choices(
        groups=("a",), extras=("x",), files=("r.txt",), all=True
    )


@pytest.mark.parametrize("text", ['{"format": 2}', '{"groups": 3}', "{"])
def test_what_cannot_be_read_is_not_taken_for_nothing(tmp_path, text):
    with pytest.raises(BadInput, match=FILE):
        stored(tmp_path, text)


def test_the_project_itself_is_never_a_requirement(tmp_path):
    text = EXTRAS + "x = ['b', 'app[x]']\n[dependency-groups]\nbase = ['a']\n"
    text += """dev = [{include-group = "base"}, "App[x]; os_name == 'nt'"]"""

    def function(context, root):
        return requirements_of(root, declared_by(root, "venv", context), ["dev"], [], context)

    assert read(tmp_path, {"pyproject.toml": text}, function) == ["a", 'b; os_name == "nt"']
