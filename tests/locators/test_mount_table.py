"""Reading Linux's table of mounts."""

import pytest

from pyroost.locators.disk import mounts as mount_table
from pyroost.locators.disk.mounts import numbered_mounts, remote_mounts
from tests.support.trees import write


@pytest.fixture
def top(tmp_path, monkeypatch):
    top = tmp_path.resolve()
    rows = [
        "1 0 8:1 / / rw shared:1 - ext4 /dev/sda1 rw",
        rf"2 1 0:5 / {top}/my\040nas\134 rw - nfs4 nas:/ rw",
        rf"3 2 0:6 / {top}/my\040nas\134/run rw shared:2 master:1 - tmpfs  rw",
    ]
    monkeypatch.setattr(mount_table, "MOUNT_TABLE", write(top / "table", "\n".join([*rows, ""])))
    return top


def test_names_are_unescaped(top):
    assert numbered_mounts() == [("/", 1), (f"{top}/my nas\\", 2), (f"{top}/my nas\\/run", 3)]
    assert remote_mounts() == [f"{top}/my nas\\"]
