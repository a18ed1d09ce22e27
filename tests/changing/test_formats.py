"""Receipts, journals and the trash must open in every later release, so never edit these."""

import hashlib
import json

import pytest

from pyroost.features.remove.receipts import stored_receipts
from pyroost.supervision import wire
from tests.changing.support import applied, context_in
from tests.changing.trashing import done, items, names_under, undoing
from tests.support.inprocess import call
from tests.support.trees import write

RECEIPT = """\
{"format":1,"saved":"2026-01-02T03:04:05.000006+00:00","id":"8d0f69a676b1998a",
"prefix":"/e/caf\\udce9",
"kind":"uv-tool","name":"ruff","project":"/p","version":"3.12.1","implementation":"cpython",
"free_threaded":false,"base_executable":"/b/bin/python","tool":"uv","options":{"home":"/b/bin"},
"packages":[{"name":"a","version":"1"},
{"name":"b","version":"2","source":"conda","url":"file:///b"},
{"name":"c","version":"3","url":"file:///p","editable":"/p"}],"files":{"/e/.project":"/p\\n"},
"links":{"/p/.venv":"../e"},"registered_in":["/h/.conda/environments.txt"]}
"""
JOURNAL = """\
{"format":1,"action":"remove","prefix":"TOP/env","lock_beside":false,"scratch":".pyroost-0a",
"entries":[{"path":"TOP/new/receipt","aside":null,"rebuilt":true,"new_parents":["TOP/new"]},
{"path":"TOP/env","aside":"TOP/.pyroost-0a-1","rebuilt":false,"new_parents":[]}],
"unregister":[{"step":"unregister","path":"TOP/list","entry":"env","form":"line"}]}
"""
JOURNAL_2 = """\
{"format":2,"action":"undo","prefix":"TOP/env","lock_beside":false,"scratch":".pyroost-0a",
"entries":[{"path":"TOP/env","aside":"TOP/.pyroost-2-b/0","rebuilt":true,"new_parents":[],
"source":"TOP/.pyroost-1-a/0"}],"unregister":[],
"register":[{"step":"register","path":"TOP/list","entry":"env","form":"line","before":"env\\n"}],
"item":"2-b","folders":["TOP/.pyroost-2-b"],"empty":[],"delete":["TOP/.pyroost-1-a"]}
"""
ITEM = """\
{"format":1,"name":"1-a","change":"0123456789abcdef","saved":"2026-01-02T03:04:05.000006Z",
"action":"remove","prefix":"TOP/env",
"paths":[{"path":"TOP/env","kept":"TOP/.pyroost-1-a/0"},{"path":"TOP/new","kept":null}],
"registers":[{"step":"register","path":"TOP/list","entry":"env","form":"line","before":"env\\n"}],
"folders":["TOP/.pyroost-1-a"],"emptied":false}
"""


@pytest.mark.parametrize("saved", [RECEIPT, "\ufeff" + RECEIPT.replace("\n", "\r\n")])
def test_a_receipt_opens_whole(tmp_path, saved):
    write(tmp_path / "state/receipts/1.json", saved)
    [receipt] = call(stored_receipts, context_in(tmp_path)).values()
    assert json.loads(RECEIPT).items() <= json.loads(wire.encode(receipt)).items()


@pytest.mark.parametrize(
    ("state", "left", "listed"),
    [("begun", {"env", "list"}, "env\n"), ("committed", {"new", "list"}, "")],
)
def test_a_journal_is_settled(tmp_path, state, left, listed):
    top = tmp_path / "top"
    for name, text in ((".pyroost-0a-1/file", ""), ("new/receipt", ""), ("list", "env\n")):
        write(top / name, text)
    key = hashlib.sha256(bytes(top / "env")).hexdigest()[:32]
    journal = write(tmp_path / f"state/journal/{key}.{state}", JOURNAL.replace("TOP", str(top)))
    applied(context_in(tmp_path))
    assert {path.name for path in top.iterdir()} == left
    assert (top / "list").read_text() == listed and not journal.exists()


@pytest.mark.parametrize(
    ("state", "left"),
    [
        ("begun", {"env/displaced", ".pyroost-1-a/0/old"}),
        ("committed", {"env/old", ".pyroost-2-b/0/displaced", "list"}),
    ],
)
def test_a_journal_of_the_trash_is_settled(tmp_path, state, left):
    top = tmp_path / "top"
    for name in ("env/old", ".pyroost-2-b/0/displaced", ".pyroost-1-a/.gitignore"):
        write(top / name)
    key = hashlib.sha256(bytes(top / "env")).hexdigest()[:32]
    write(tmp_path / f"state/journal/{key}.{state}", JOURNAL_2.replace("TOP", str(top)))
    applied(context_in(tmp_path))
    found = {str(path.relative_to(top)) for path in top.rglob("[!.]*") if path.is_file()}
    assert found == left and names_under(tmp_path / "state") == []


@pytest.mark.parametrize("saved", [ITEM, "\ufeff" + ITEM.replace("\n", "\r\n")])
def test_an_item_of_the_trash_is_undone(tmp_path, saved):
    top, context = tmp_path / "top", context_in(tmp_path)
    write(top / ".pyroost-1-a/0/old")
    write(top / "new")
    write(tmp_path / "state/trash-v1/1-a.json", saved.replace("TOP", str(top)))
    assert [item.saved.microsecond for item in items(context)] == [6]
    done(context, *undoing(context))
    assert sorted(path.name for path in top.rglob("*")) == ["env", "list", "old"]
    assert (top / "list").read_text() == "env\n"
