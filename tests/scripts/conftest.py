import errno
import os

import pytest

from tests.support import trees
from tests.support.inprocess import context_for


@pytest.fixture
def root(machine):
    """pyroost's own script cache. It does not exist yet."""
    return machine.cache / "script-envs-v1"


@pytest.fixture
def base(machine):
    """An installation of 3.12.1 that only looks real."""
    return trees.installation(machine.folder / "python")


@pytest.fixture
def context(machine):
    return context_for(machine.folder, cache_dir=str(machine.cache))


@pytest.fixture
def break_disk(monkeypatch):
    """Make calls in this process fail at and under a path. Permissions would not stop root."""

    def install(place, number=errno.EACCES, calls=("lstat", "open", "scandir", "listdir")):
        def failing(real):
            def call(path, *arguments, **options):
                if f"{path}/".startswith(f"{place}/"):
                    raise OSError(number, os.strerror(number), path)
                return real(path, *arguments, **options)

            return call

        for name in calls:
            monkeypatch.setattr(os, name, failing(getattr(os, name)))

    return install
