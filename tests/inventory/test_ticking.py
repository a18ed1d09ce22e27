"""The list that ``clean`` opens at a terminal."""

import os
import shutil
import signal
import subprocess
import time

import pytest
from rich.cells import cell_len

from pyroost import Environment
from pyroost.cli.ticking import Checklist
from pyroost.features.offers import Offer
from pyroost.locators.disk.sizes import Tree
from tests.support.console import KeptConsole
from tests.support.machine import eventually
from tests.support.needs import program
from tests.support.trees import venv, write

MIB = 1 << 20


def offer(name, mebibytes, shared=(), days=None):
    tree = Tree(f"/{name}", exclusive_bytes=mebibytes * MIB, shared=list(shared), measured=True)
    used = None if days is None else time.time() - days * 86400
    return Offer(Environment(kind="venv", prefix=tree.prefix), name, tree, used, None, False, None)


def names(checklist):
    return [text.split()[-5] for _, text in checklist.rows(80)]


def test_the_total_counts_a_shared_file_once_its_last_link_is_ticked():
    file = (7, 10 * MIB, 2, 1)
    checklist = Checklist([offer("a", 2, [file]), offer("b", 1, [file])], KeptConsole())
    checklist.toggle()
    assert checklist.total() == "1 of 2 ticked, which would free 2.0 MiB"
    checklist.filter("B")
    checklist.toggle(everything=True)
    assert checklist.total() == "2 of 2 ticked (1 hidden by the filter), which would free 13.0 MiB"


def test_it_sorts_by_what_is_meant_and_not_by_the_text():
    offers = [offer("a", 9, days=0), offer("b", 100), offer("c", 20, days=0.5)]
    checklist = Checklist(offers, KeptConsole())
    assert names(checklist) == ["b", "c", "a"]
    checklist.sort_by_next()
    assert names(checklist) == ["c", "a", "b"]
    checklist.reverse()
    assert names(checklist) == ["b", "a", "c"]


def test_a_name_stays_text_and_on_its_row():
    checklist = Checklist([offer("\x1b[2J\n<b>日本語" * 9, 1)], KeptConsole())
    ((_, row),) = checklist.rows(80)
    assert row.startswith(r"> [ ] \x1b[2J\n<b>日本語") and cell_len(row[:-1]) == 80
    assert "\x1b" not in row + checklist.details(80)


class Terminal:
    """A tmux of its own, 80 columns wide, which stays to show what the command left."""

    def __init__(self, machine, *words):
        self._tmux = [program("tmux"), "-uS", machine.variables["PYROOST_SOCKET"] + "-tmux"]
        self._variables = machine.variables
        self.ask(
            *("-f", os.devnull, "start", ";", "set", "-g", "remain-on-exit", ";"),
            *("new", "-d", "-x", "80", "-y", "24", "-c", machine.home, *machine.command(*words)),
        )

    def ask(self, *words):
        command = [*self._tmux, *words]
        return subprocess.check_output(command, env=self._variables, encoding="utf-8", timeout=30)

    def shows(self, text, *after_keys):
        if after_keys:
            self.ask("send-keys", *after_keys)
        eventually(lambda: text in self.ask("capture-pane", "-pJS", "-"), 60)
        screen = self.ask("capture-pane", "-pJS", "-")
        assert text in screen, screen
        return screen


@pytest.mark.slow
def test_at_a_terminal_true_orphans_start_ticked_and_the_ticked_go_to_the_plan(machine):
    central, code = machine.home / ".virtualenvs", machine.home / "code"
    for name, mebibytes in (("orphan", 3), ("away", 2), ("shop", 5), ("blog", 1)):
        project = f"/media/you/disk/{name}" if name == "away" else code / name
        write(code / name / "setup.py")
        write(venv(central / name) / ".project", f"{project}\n")
        write(central / name / "data", os.urandom(mebibytes * MIB))
    shutil.rmtree(code / "orphan")
    terminal = Terminal(machine, "clean")
    screen = terminal.shows("1 of 4 ticked, which would free 3.0 MiB")
    rows = [line[2:].replace("[ ]", "[_]").split() for line in screen.splitlines()[1:5]]
    assert [row[:2] for row in rows] == [
        *(["[_]", "shop"], ["[x]", "orphan"], ["[_]", "away"], ["[_]", "blog"]),
    ]
    terminal.shows("may only be on an unmounted disk", "Down", "Down")
    assert "shop" not in terminal.shows("hidden by the filter", "/", "blo", "Enter")
    terminal.shows("2 of 4 ticked (1 hidden by the filter), which would free 4.0 MiB", "Space")
    terminal.shows("Go ahead?", "Enter")
    terminal.shows("`pyroost undo` takes this back", "y", "Enter")
    assert sorted(each.name for each in central.glob("[a-z]*")) == ["away", "shop"]


@pytest.mark.slow
def test_a_signal_gives_the_terminal_back(machine):
    venv(machine.home / ".virtualenvs/shop")
    terminal = Terminal(machine, "clean")
    terminal.shows("0 of 1 ticked")
    os.kill(int(terminal.ask("display", "-p", "#{pane_pid}")), signal.SIGTERM)
    state = ("display", "-p", "#{pane_dead} #{alternate_on}")
    assert eventually(lambda: terminal.ask(*state) == "1 0\n", 30)
