import json
import shutil
import signal

import pytest

from tests.daemon.wire import Sleeper
from tests.support.machine import eventually
from tests.support.trees import venv, write

pytestmark = pytest.mark.slow

both_ways = pytest.mark.parametrize("served", [False, True], ids=["alone", "daemon"])


class Watch:
    def __init__(self, machine, spawn, *words):
        self._out, self._err = machine.folder / "out", machine.folder / "err"
        with self._out.open("wb") as out, self._err.open("wb") as err:
            words = ("watch", machine.workspace, "--deadline", "600", *words)
            self.process = spawn(*words, stdout=out, stderr=err)
        assert eventually(self.lines, 60), self.errors()

    def lines(self):
        return self._out.read_text().split("\n")[:-1]

    def errors(self):
        return self._err.read_text()

    def shows(self, word, prefix):
        return eventually(lambda: any(word in x and str(prefix) in x for x in self.lines()), 60)


@both_ways
def test_creation_and_removal_show_even_while_an_interpreter_hangs(
    machine, run_daemon, spawn, served
):
    daemon = run_daemon() if served else None
    old, sleeper = venv(machine.workspace / "a/.venv"), Sleeper(machine)
    watch = Watch(machine, spawn)
    assert watch.shows("\tvenv\t", old)
    assert watch.shows("added\t", venv(machine.workspace / "b/.venv"))
    shutil.rmtree(old)
    assert watch.shows("removed\t", old)
    sleeper.started()
    if served:
        assert [each["method"] for each in daemon.status()["requests"]] == ["pyroost watch"]

    watch.process.send_signal(signal.SIGINT)
    assert watch.process.wait(30) == 130 and "Traceback" not in watch.errors()
    assert eventually(daemon.is_at_rest if served else lambda: not machine.leftovers(), 60)
    assert sleeper.ended()


@both_ways
def test_a_manager_that_falls_short_in_the_first_look_is_named(machine, run_daemon, spawn, served):
    if served:
        run_daemon()
    Sleeper(machine)
    write(machine.home / ".config/pyroost/config.toml", "[deadlines]\nsystem = 0.5")
    watch = Watch(machine, spawn)
    assert eventually(lambda: "pyroost: system: " in watch.errors(), 60)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGSTOP])
def test_json_goes_on_unbroken_when_the_daemon_is_lost(machine, daemon, spawn, number):
    watch = Watch(machine, spawn, "--json")
    daemon.process.send_signal(number)
    assert eventually(lambda: any('"resync"' in line for line in watch.lines()), 60)
    assert watch.shows('"add"', venv(machine.workspace / "caf\udce9/.venv").parent.parent)
    changes = list(map(json.loads, watch.lines()))
    assert changes[0]["type"] == "snapshot"
    assert [each["sequence"] for each in changes] == list(range(len(changes)))


@both_ways
def test_a_missing_folder_is_one_error(machine, run_daemon, served):
    if served:
        run_daemon()
    done = machine.run("watch", machine.folder / "missing")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == f"pyroost: {machine.folder / 'missing'} does not exist\n"


@both_ways
def test_it_ends_quietly_when_its_reader_has_gone(machine, run_daemon, spawn, served):
    if served:
        run_daemon()
    process = spawn("watch", "--json", machine.workspace)
    process.stdout.readline()
    process.stdout.close()
    venv(machine.workspace / ".venv")
    assert (process.wait(30), process.stderr.read()) == (141, b"")
