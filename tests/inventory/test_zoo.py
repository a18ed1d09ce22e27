"""Each of the zoo's environments is judged by its own Python, and conda's by conda."""

import json
import subprocess

import pytest

from pyroost.features.packages import python_versions
from pyroost.locators.model.record import runs, shown_names
from pyroost.locators.model.versions import version_key
from pyroost.locators.packages.installed import read_packages
from tests.inventory.support import seen_by_python
from tests.support.inprocess import call, found

pytestmark = [pytest.mark.zoo, pytest.mark.slow]


@pytest.fixture(scope="module")
def packages(zoo):
    context = zoo.context()
    read = {record: call(read_packages, record, context) for record in found(context)}
    assert [each.unread for each in read.values() if each.unread] == []
    return {record: each.packages for record, each in read.items()}


def test_it_agrees_with_importlib_metadata(zoo, packages):
    judged = [r for r in packages if runs(r) and version_key(r.version) >= (3, 8)]
    assert len(judged) >= 48
    for record in judged:
        ours = [pair for each in packages[record] for pair in python_versions(each).items()]
        assert sorted(ours) == sorted(seen_by_python(record.executable, **zoo.variables).items())


def test_it_agrees_with_conda_list(zoo, packages):
    conda = zoo.folder / "home/miniforge3/bin/conda"
    judged = [record for record in packages if record.kind in ("conda", "pixi")]
    assert len(judged) >= 10
    variables = zoo.variables | {"PYTHONDONTWRITEBYTECODE": "1"}
    for record in judged:
        command = [conda, "list", "--json", "--prefix", record.prefix]
        listed = json.loads(subprocess.check_output(command, env=variables))
        theirs = [(each["name"], each["version"], each["channel"] != "pypi") for each in listed]
        # conda does not look in PyPy's standard library.
        own = [p for p in packages[record] if p.source == "conda" or "site-packages" in p.location]
        assert sorted((p.name, p.version, p.source == "conda") for p in own) == sorted(theirs)


def test_no_environment_has_to_go_by_its_id(packages):
    names = shown_names(list(packages))
    assert len(set(names.values())) == len(packages)
    assert [name for id, name in names.items() if id.startswith(name)] == []
