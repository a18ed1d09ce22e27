import errno
import os

from hypothesis import given
from hypothesis import strategies as st

from pyroost.locators.disk.calls import Calls
from pyroost.locators.model.versions import pep440, version_key
from pyroost.locators.search.registry import new_reader
from tests.support.trees import link, write

names = st.sampled_from(["a", "b", "c", "..", "."])
paths = st.lists(names, min_size=1, max_size=4).map("/".join)


@given(
    links=st.dictionaries(st.sampled_from(["b", "c", "a/b", "a/c"]), paths), asked=st.lists(paths)
)
def test_links_are_followed_as_the_system_follows_them(tmp_path_factory, links, asked):
    top = tmp_path_factory.mktemp("links").resolve()
    write(top / "a/a")
    for name, target in links.items():
        link(top / name, target)
    reader = new_reader()
    for path in (f"{top}/{each}" for each in asked):
        if os.path.exists(path):
            kind = "folder" if os.path.isdir(path) else "file"
            assert reader.resolve(path) == (os.path.realpath(path), kind)
        else:
            assert reader.kind(path) in ("missing", "other")


def test_an_io_error_is_undecided_rather_than_absent(tmp_path, monkeypatch):
    def fail(path, *flags):
        raise OSError(errno.EIO, "Input/output error")

    path = write(tmp_path / "file")
    reader = new_reader()
    reader.listing(str(tmp_path))
    monkeypatch.setattr("os.open", fail)
    assert reader.text(str(path)) is None
    monkeypatch.undo()
    assert reader.notes.undecided == {str(path): f"could not read {path}: Input/output error"}
    assert not reader.fingerprint.still_holds(Calls())


def test_versions_are_spelled_and_ordered_by_pep_440():
    spellings = ["3.9.18", "3.14.0.alpha.2", "3.14.0b1+", "3.14.0.candidate.1", "3.14.0.final.0"]
    versions = ["3.9.18", "3.14.0a2", "3.14.0b1", "3.14.0rc1", "3.14.0"]
    assert list(map(pep440, spellings)) == versions
    keys = list(map(version_key, versions))
    assert keys == sorted(set(keys))
    assert pep440("latest") is None
