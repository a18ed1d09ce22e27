import json
import re

import pytest
from msgspec.structs import replace

from pyroost import Environment
from pyroost.actors.reports import Progress
from pyroost.locators.model.record import Problem
from pyroost.pet.announcer import RefreshAnnouncer
from pyroost.pet.records import BY_OUR_KIND, KINDS, as_pet

VENV = Environment(id="a", kind="venv", prefix="/a", executable="/a/python", version="3.12.1")


def heard(frames):
    bodies = re.split(rb"Content-Length: \d+", frames)[1:]
    return [json.loads(body)["params"] for body in bodies]


def hearing(*records, outstanding=("workspace",)):
    announcer = RefreshAnnouncer(None, None)
    announcer.hear(Progress(records, None, outstanding))
    return announcer


def test_a_record_sent_early_is_not_sent_again_with_its_project():
    announcer = hearing(VENV)
    assert [record["prefix"] for record in heard(announcer.early())] == ["/a"]
    later = replace(VENV, project="/p")
    announcer.hear(Progress((later,), None, ()))
    assert announcer.early() == announcer.rest([later], []) == b""


def test_poetry_waits_for_the_walk_to_name_its_project():
    record = replace(VENV, kind="poetry")
    announcer = hearing(record)
    assert announcer.early() == b""
    announcer.hear(Progress((replace(record, project="/p"),), None, ("system",)))
    assert [record["project"] for record in heard(announcer.early())] == ["/p"]


def test_an_incomplete_record_waits_for_the_report():
    announcer = hearing(replace(VENV, version=None), outstanding=())
    assert announcer.early() == b""
    assert [record["version"] for record in heard(announcer.rest([VENV], []))] == ["3.12.1"]


def test_an_unchanged_answer_is_repeated_unless_part_of_it_has_been_sent():
    first = RefreshAnnouncer(None, None)
    frames = first.rest([VENV], [])
    assert RefreshAnnouncer(None, first).rest([VENV], []) is frames
    assert RefreshAnnouncer("Conda", first).rest([VENV], []) == b""
    slow = RefreshAnnouncer(None, first)
    slow.hear(Progress((VENV,), None, ()))
    assert (slow.early(), slow.rest([VENV], [])) == (frames, b"")
    assert RefreshAnnouncer(None, slow).rest([VENV], []) == frames


def test_only_a_changed_record_is_encoded_again():
    first = RefreshAnnouncer(None, None)
    first.rest([VENV], [])
    second = RefreshAnnouncer(None, first)
    second.rest([VENV], [])
    assert second.encoded["a"] is first.encoded["a"]
    third = RefreshAnnouncer(None, first)
    assert heard(third.rest([replace(VENV, version="3.12.2")], []))[0]["version"] == "3.12.2"


@pytest.mark.parametrize(("base", "kind"), [("/usr/bin/python3", "Venv"), (None, "GlobalPaths")])
def test_a_kind_that_pet_lacks_goes_by_its_shape(base, kind):
    assert as_pet(replace(VENV, kind="nix", base_executable=base)).kind == kind


def test_every_mapped_kind_is_one_of_pets():
    assert set(BY_OUR_KIND.values()) <= set(KINDS)


@pytest.mark.parametrize(("code", "error"), [("not-run", None), ("moved", "why")])
def test_only_a_fault_is_an_error(code, error):
    assert as_pet(replace(VENV, problem=Problem(code, "why"))).error == error
