"""Which sockets the client may touch itself, since it must never be held."""

import pytest

from pyroost import client
from tests.support.trees import link


@pytest.mark.parametrize(
    ("path", "is_local"),
    [
        ("absent/socket", True),
        ("nas2/socket", True),
        ("nas/socket", False),
        ("nas/run/socket", False),
        ("my nas/socket", False),
        ("link/socket", False),
        ("link", False),
        ("absent/../nas/socket", False),
        ("/nas/socket", False),
    ],
)
def test_only_a_plain_way_over_local_disks_is_safe(tmp_path, monkeypatch, path, is_local):
    top = tmp_path.resolve()
    rows = [
        "/dev/sda1 / ext4 rw 0 0",
        f"nas:/ {top}/nas nfs4 rw 0 0",
        f" {top}/nas/run tmpfs rw 0 0",
        rf"nas:/ {top}/my\040nas nfs4 rw 0 0",
    ]
    monkeypatch.setattr(client, "_kernel_table", lambda _: "\n".join(rows).encode())
    link(top / "link", "nas")
    assert client._is_plainly_local(f"{top}/{path}") == is_local


@pytest.mark.parametrize("table", [None, b"nas:/ / nfs4 rw 0 0\n"])
def test_nothing_is_safe_without_a_local_root(monkeypatch, table):
    monkeypatch.setattr(client, "_kernel_table", lambda _: table)
    assert not client._is_plainly_local("/socket")
