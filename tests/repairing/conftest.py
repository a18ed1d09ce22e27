import subprocess

import pytest

from tests.repairing.channel import build_channel
from tests.repairing.index import served, serving
from tests.repairing.workshop import Workshop
from tests.support.needs import need


@pytest.fixture(scope="session")
def caches(tmp_path_factory):
    return tmp_path_factory.mktemp("caches")


@pytest.fixture(scope="session")
def index(caches):
    with serving(caches / "index") as address:
        yield address


@pytest.fixture(scope="session")
def channel(caches, zoo):
    build_channel(caches / "channel", zoo.environments["pyenv-3.12"], zoo.tool("micromamba"))
    with served(caches) as address:  # what comes from a file is kept whole, and never installed
        yield f"{address}/channel"


@pytest.fixture
def shop(machine, zoo, index, caches):
    return Workshop(machine, zoo, index, caches)


@pytest.fixture
def mount():
    """Mounts on a folder of the test's own, for as long as the test lasts."""
    mounted = []

    def mount(folder, *arguments):
        folder.mkdir(parents=True, exist_ok=True)
        done = subprocess.run(["mount", *map(str, arguments), folder], capture_output=True)
        need(done.returncode == 0, "the right to mount")
        mounted.append(folder)
        return folder

    yield mount
    for folder in reversed(mounted):
        subprocess.run(["umount", folder], check=True)
