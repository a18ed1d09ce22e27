"""A scan reads each path once, and locators reach the disk only by the reader's methods."""

import inspect
import re
from collections import Counter
from functools import partial

import pytest
from msgspec.structs import replace

from pyroost.locators.choice.answer import select
from pyroost.locators.disk import syscalls
from pyroost.locators.disk.calls import Calls
from pyroost.locators.disk.reader import Reader
from pyroost.locators.search.registry import manager_names, new_reader
from pyroost.locators.search.scans import scan
from tests.locators.test_no_state import MODULES
from tests.support.every_tool import plant_every_tool
from tests.support.inprocess import call, context_for
from tests.support.trees import installation, venv, write


class CountedCalls(Calls):
    def __init__(self):
        super().__init__()
        self.made = Counter()
        self.total = 0

    def make(self, operation, path):
        self.total += 1
        opens = isinstance(operation, partial) or operation is syscalls.read_head
        name = "open" if opens else operation.__name__
        if name != "lstat":  # one may learn a path's kind, and a second its timestamps
            self.made[name, path] += 1
        return super().make(operation, path)


def repeated_calls(function):
    calls = CountedCalls()
    call(function, reader=new_reader(calls))
    assert calls.made
    return [each for each, count in calls.made.items() if count > 1]


@pytest.fixture(scope="module")
def every_tool(tmp_path_factory):
    return plant_every_tool(tmp_path_factory.mktemp("tools"))


def test_a_listing_reads_each_path_once(every_tool):
    names, workspaces = manager_names(every_tool.platform), every_tool.workspaces
    assert repeated_calls(lambda: [list(scan(n, workspaces, every_tool)) for n in names]) == []


def test_which_reads_each_path_once(every_tool):
    for project in Reader().children(every_tool.workspaces[0]):
        assert repeated_calls(lambda path=project: select(path, every_tool)) == []


def test_which_opens_a_redirect_once(tmp_path):
    target = venv(tmp_path / "elsewhere", installation(tmp_path / "base"), "3.12.1")
    project = write(tmp_path / "app/.venv", f"{target}\n").parent
    context = context_for(tmp_path)
    assert repeated_calls(lambda: select(str(project), context)) == []


def test_a_file_that_changes_during_a_scan_keeps_its_first_contents(tmp_path):
    file, reader = write(tmp_path / "file", "first"), Reader()
    assert reader.text(str(file)) == "first"
    file.write_text("second")
    assert (reader.text(str(file)), reader.read_head(str(file))) == ("first", b"first")


def test_a_conclusion_is_shared_only_between_equal_contexts(tmp_path):
    asked = []

    def depth_of(context):
        asked.append(context.depth)
        return context.depth

    reader, context = Reader(), context_for(tmp_path)
    depths = [
        reader.memo.per_context(depth_of, (), replace(context, depth=n)) for n in (1, 2, 1, 2)
    ]
    assert (depths, asked) == ([1, 2, 1, 2], [1, 2])


def test_no_locator_reaches_into_the_reader():
    inner = re.compile(r"(?<!locators\.)disk\.(calls|fingerprint|notes\.(pending|unsettled)|_\w)")
    assert [each.__name__ for each in MODULES if inner.search(inspect.getsource(each))] == []
