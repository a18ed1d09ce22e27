import pyroost
from pyroost.testing import check_manager


def test_nix_is_compliant_and_finds_the_profiles_python(tmp_path):
    package = tmp_path / "store/abc-python3-3.12.1"
    files = {
        "bin/python3.12": b"\x7fELF\x02\x01\x01".ljust(64, b"\0"),
        "include/python3.12/patchlevel.h": b'#define PY_VERSION "3.12.1"\n',
        "lib/python3.12/os.py": b"",
    }
    for name, contents in files.items():
        (package / name).parent.mkdir(parents=True)
        (package / name).write_bytes(contents)
    (package / "bin/python3.12").chmod(0o755)
    (tmp_path / ".nix-profile").symlink_to(package)

    [found] = check_manager("pyroost_nix:Nix", pyroost.Context(home=str(tmp_path)))

    assert (found.kind, found.prefix, found.version) == ("nix", str(package), "3.12.1")
