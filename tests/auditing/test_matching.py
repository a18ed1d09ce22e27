"""Which versions an advisory affects, and which version mends them."""

import json

import pytest

from pyroost.features.audit import advisories
from pyroost.features.audit.advisories import build_index, judge
from tests.auditing.support import advisory, write_database


@pytest.fixture
def index_of(tmp_path):
    def index_of(*records):
        with write_database(tmp_path / "all.zip", *records).open("rb") as file:
            return build_index(file)

    return index_of


SHUFFLED = [{"fixed": "2.5"}, {"introduced": "2.0"}, {"fixed": "1.10"}, {"introduced": "1.2"}]
TOUCHING = [{"introduced": "2"}, {"fixed": "2"}, {"introduced": "1"}, {"fixed": "3"}]


@pytest.mark.parametrize(
    ("events", "versions", "affected", "sound"),
    [
        (SHUFFLED, None, "1.2 1.9 1.10rc1 2 2.4.post1 2.1ubuntu1", "1.1 1.10 1.10.0 2.0a1 2.5 1!2"),
        (TOUCHING, None, "1 2 2.9", "0.9 3"),
        ([{"introduced": "0"}, {"last_affected": "2"}], None, "0a1 2.0 2+cpu", "2.post1 2.0.1"),
        ([{"introduced": "0"}], None, "0 99 odd", ""),
        ([{"introduced": "0"}, {"fixed": "2019-09-12"}], None, "1.0", "2020.1"),
        ([], ["1.82.7", "2.0", "odd"], "1.82.7 2 2.0.0+cpu odd", "1.82.6 1.82.8 other"),
    ],
)
def test_affected_versions(index_of, events, versions, affected, sound):
    (found,) = index_of(advisory("A", "My_Pkg", *events, versions=versions)).about("my-pkg")
    assert [
        each for each in f"{affected} {sound}".split() if found.affects(each)
    ] == affected.split()


def test_only_live_records_of_pypis_versions_count(index_of):
    commits, other = advisory("GIT", "a", fixed="9"), advisory("NPM", "a", fixed="9")
    commits["affected"][0]["ranges"][0]["type"] = "GIT"
    other["affected"][0]["package"]["ecosystem"] = "npm"
    withdrawn = advisory("OLD", "a", fixed="9", withdrawn="2024-01-01T00:00:00Z")
    with_a_mark = "\ufeff" + json.dumps(advisory("LIVE", "a", fixed="9"))
    index = index_of(commits, other, withdrawn, with_a_mark, "{", '{"id": 1}')
    assert [fault.id for fault in judge(index.about("a"), "1").faults] == ["LIVE"]
    assert index.unreadable == 2


def test_records_of_one_fault_are_joined_and_ignored_by_any_id(index_of):
    known = index_of(
        advisory("GHSA-x", "a", fixed="2", aliases=["CVE-1"]),
        advisory("MAL-1", "a", versions=["1"], aliases=["CVE-2"]),
        advisory("PYSEC-1", "a", fixed="3", aliases=["CVE-1", "CVE-2"], details="Bad\n  thing"),
    ).about("a")
    aliases = ("CVE-1", "CVE-2", "GHSA-x", "PYSEC-1")
    assert judge(known, "1").faults == [("MAL-1", aliases, "Bad thing", True, "3")]
    for id in ("MAL-1", *aliases):
        assert judge(known, "1", {id.upper()}).faults == []


def test_the_upgrade_is_the_least_that_a_second_audit_would_pass(index_of):
    known = index_of(
        advisory("A", "a", fixed="1.1"),
        advisory("B", "a", fixed="1.2"),
        advisory("LATER", "a", {"introduced": "1.2"}, {"fixed": "1.3"}),
        advisory("UNRELATED", "a", {"introduced": "2"}, {"fixed": "3"}),
        advisory("UNFIXED", "a", {"introduced": "0"}),
        advisory("COMMAND", "a", fixed="9; touch x"),
    ).about("a")
    verdict = judge(known, "1.0")
    fixes = {fault.id: fault.fixed for fault in verdict.faults}
    assert fixes == {"A": "1.1", "B": "1.2", "UNFIXED": None, "COMMAND": None}
    assert verdict.upgrade_to == "1.3"


def test_a_zip_with_no_advisory_or_too_much_in_it_is_refused(index_of, monkeypatch):
    with pytest.raises(ValueError, match="no advisory"):
        index_of()
    monkeypatch.setattr(advisories, "MAX_RECORD_SIZE", 10)
    with pytest.raises(ValueError, match="unpacks to more"):
        index_of(advisory("A", "a", fixed="2"))
