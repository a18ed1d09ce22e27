"""Reading from lock files and tools' records which index each package came from."""

import json

import pytest

from pyroost.locators.model.receipt import Receipt, SavedPackage
from pyroost.locators.packages.indexes import Index, sources_of
from tests.support.inprocess import call, context_for
from tests.support.trees import write

URL = "https://ours.invalid/simple"
PIPFILE = {
    "_meta": {"sources": [{"name": "a", "url": URL}]},
    "develop": {"Bil_ling": {"index": "a"}},
}
LOCK_FILES = {
    "uv.lock": f'[[package]]\nname = "bil-ling"\nversion = "1"\nsource = {{registry = "{URL}"}}\n'
    '[[package]]\nname = "bil-ling"\nversion = "2"\nsource = {registry = "https://b.invalid"}\n',
    "poetry.lock": f'[[package]]\nname = "Bil.ling"\nsource = {{type = "legacy", url = "{URL}"}}\n',
    "pylock.toml": f'[[packages]]\nname = "bil-ling"\nindex = "{URL}"\n',
    "pixi.lock": f"  default:\n    indexes:\n    - https://pypi.org/simple\n    - {URL}\n",
    "Pipfile.lock": json.dumps(PIPFILE),
}


def urls(project, name="bil-ling", **fields):
    packages = (SavedPackage(name, "1"),)
    receipt = Receipt(
        saved="", id="a", prefix=f"{project}/.venv", kind="venv", packages=packages, **fields
    )
    return [index.url for index in call(sources_of, receipt, context_for(project))[name].indexes]


@pytest.mark.parametrize("name", LOCK_FILES)
def test_a_lock_file_names_the_index_however_it_was_saved(tmp_path, name):
    text = LOCK_FILES[name]
    for number, data in enumerate([text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig")]):
        write(tmp_path / f"{number}" / name, data)
        assert urls(tmp_path / f"{number}") == [URL]


@pytest.mark.parametrize("name", [*LOCK_FILES, "pdm.lock"])
@pytest.mark.parametrize(
    "text", ["<<<<<<< HEAD", "[]", "package = [1, {}]", '{"default": {"a": 1}}']
)
def test_a_damaged_one_names_none(tmp_path, name, text):
    write(tmp_path / name, text)
    assert urls(tmp_path) == []


def test_what_pipx_injected_has_its_own_index(tmp_path):
    injected = {"bil-ling": {"pip_args": ["-i", URL]}}
    metadata = {"main_package": {"package": "hello"}, "injected_packages": injected}
    files = {f"{tmp_path}/.venv/pipx_metadata.json": json.dumps(metadata)}
    assert (urls(tmp_path, files=files), urls(tmp_path, "hello", files=files)) == ([URL], [])


def test_credentials_go_only_to_the_index_that_they_are_for():
    known = "https://me:a@other.invalid/simple https://me:b@ours.invalid/simple/"
    assert Index("index-url", URL).address({}, known) == "https://me:b@ours.invalid/simple/"
    assert Index("index-url", URL, "ours").address({"UV_INDEX_OTHER_PASSWORD": "a"}, "") == URL
    variables = {"POETRY_HTTP_BASIC_OUR_S_PASSWORD": "a/@"}
    assert ":a%2F%40@" in Index("index-url", URL, "our-s").address(variables, "")
