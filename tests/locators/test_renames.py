"""An environment that is renamed during a scan is neither called broken nor lost."""

import os
import random
import shutil
from itertools import count

import pytest

from pyroost.locators.disk.calls import Calls
from pyroost.locators.disk.passes import Passes
from pyroost.locators.search.registry import new_reader
from pyroost.locators.search.scans import scan
from tests.support.inprocess import context_for
from tests.support.trees import installation, script, venv, write


class Meddling(Calls):
    """Does something to the disk just before each call."""

    def __init__(self, meddle):
        super().__init__()
        self.meddle, self.made = meddle, 0

    def make(self, operation, path):
        self.meddle(self.made, path)
        self.made += 1
        return super().make(operation, path)


def scanned(manager, context, meddle):
    reader = new_reader(Meddling(meddle))
    passes = Passes(lambda: scan(manager, context.workspaces, context), reader, follow_renames=True)
    return [record for _, record in passes.run()], reader


def at_each_call(tmp_path, manager, plant, change):
    """Yield a scan's records for each of its calls, with the change made just before that call."""
    base = installation(tmp_path / "base")
    for moment in count():
        top = tmp_path / str(moment)
        plant(top, base)
        changed = []

        def meddle(made, _, top=top, moment=moment, changed=changed):
            if made == moment:
                changed.append(change(top))

        records, reader = scanned(manager, context_for(top, workspaces=[top / "ws"]), meddle)
        if not changed:
            assert moment > 10
            return
        assert reader.notes.undecided == {}, moment
        yield records


@pytest.mark.parametrize(
    ("manager", "prefix", "old", "new"),
    [
        ("workspace", "ws/a/.venv", "ws/a", "ws/b"),
        ("workspace", "ws/a/.venv", "ws/a/.venv", "ws/a/env"),
        ("workspace", "ws/z/deep/.venv", "ws/z/deep/.venv", "ws/env"),
        ("venv", "home/.venvs/a", "home/.venvs/a", "home/.venvs/b"),
    ],
)
def test_it_is_found_once_and_whole_whenever_the_rename_comes(tmp_path, manager, prefix, old, new):
    def plant(top, base):
        venv(top / prefix, base, "3.12.1")

    def rename(top):
        os.rename(top / old, top / new)

    for records in at_each_call(tmp_path, manager, plant, rename):
        assert [(each.version, each.problem) for each in records] == [("3.12.1", None)]


def test_its_scripts_are_not_called_broken_for_want_of_what_went_with_it(tmp_path):
    def plant(top, base):
        prefix = venv(top / "ws/a/.venv", base, "3.12.1")
        write(prefix / "lib/python3.12/site-packages/pip/__init__.py")
        body = "from pip import main\nsys.argv[0] = 'pip'\nsys.exit(main())"
        script(prefix / "bin/pip", body, prefix / "bin/python")

    def rename(top):
        os.rename(top / "ws/a", top / "ws/b")

    for [record] in at_each_call(tmp_path, "workspace", plant, rename):
        expected = "moved" if record.prefix.endswith("b/.venv") else None
        assert (record.problem and record.problem.code) == expected


def test_one_that_is_deleted_is_whole_or_absent(tmp_path):
    def plant(top, base):
        venv(top / "ws/a/.venv", base, "3.12.1")

    for records in at_each_call(tmp_path, "workspace", plant, lambda t: shutil.rmtree(t / "ws/a")):
        assert [each.problem for each in records] in ([], [None])


def test_a_folder_that_never_keeps_still_is_named(tmp_path):
    workspace = tmp_path / "ws"
    venv(workspace / "0/.venv", installation(tmp_path / "base"), "3.12.1")

    def run_away(_, path):
        folder, name = os.path.split(path)
        if folder == str(workspace) and name.isdigit() and os.path.exists(path):
            os.rename(path, workspace / str(int(name) + 1))

    records, reader = scanned("workspace", context_for(tmp_path, workspaces=[workspace]), run_away)
    assert (records, list(reader.notes.undecided)) == ([], [str(workspace)])


def test_one_that_swings_between_two_names_is_found_or_its_folder_is_named(tmp_path):
    workspace = tmp_path / "ws"
    venv(workspace / "a/.venv", installation(tmp_path / "base"), "3.12.1")
    context = context_for(tmp_path, workspaces=[workspace])
    for seed in range(150):
        chance = random.Random(seed)

        def swing(*_, chance=chance):
            if chance.random() < 0.1:
                [name] = os.listdir(workspace)
                os.rename(workspace / name, workspace / ("b" if name == "a" else "a"))

        records, reader = scanned("workspace", context, swing)
        assert not any(each.problem for each in records), seed
        assert len(records) == 1 or reader.notes.undecided, seed


def test_with_no_time_to_look_again_it_is_found_or_the_scan_is_partial(tmp_path, monkeypatch):
    monkeypatch.setattr("pyroost.locators.disk.passes.REPEAT_WITHIN", 0)
    base = installation(tmp_path / "base")
    for moment in range(60):
        workspace = tmp_path / str(moment) / "ws"
        venv(workspace / "z/deep/env", base, "3.12.1")
        (workspace / "a").mkdir()

        def move(made, _, workspace=workspace, moment=moment):
            if made == moment:
                os.rename(workspace / "z/deep/env", workspace / "a/env")

        records, reader = scanned("workspace", context_for(tmp_path, workspaces=[workspace]), move)
        assert records or reader.notes.undecided, moment
