import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.hung_mount import can_mount, hung_mount
from tests.support.machine import Machine
from tests.support.needs import need
from tests.support.zoo import Zoo

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Real tools and dead mounts take seconds, and most machines have neither."""
    for item in items:
        if {"zoo", "dead_mount"} & {*item.fixturenames, *(m.name for m in item.iter_markers())}:
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_daemon(tmp_path_factory):
    """For a command that inherits our variables, and not those of a ``Machine``."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYROOST_SOCKET", str(tmp_path_factory.getbasetemp() / "unused.sock"))
        patch.setenv("PYROOST_DAEMON", "0")
        yield


@pytest.fixture(scope="session")
def zoo():
    need(os.environ.get("PYROOST_ZOO"), "the zoo (set PYROOST_ZOO)")
    return Zoo(os.environ["PYROOST_ZOO"])


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    yield machine
    machine.close()


@pytest.fixture
def dead_mount(machine):
    """``with dead_mount() as folder``: the folder answers nothing until the block ends."""
    need(can_mount(), "root and /dev/fuse")

    def mount(folder=machine.folder / "mnt", **options):
        folder.mkdir(parents=True, exist_ok=True)
        return hung_mount(folder, **options)

    return mount
