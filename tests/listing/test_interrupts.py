"""Ctrl-C ends a command at any moment, and so does losing its reader."""

import signal
import subprocess
import sys

import pytest

from bench.interrupts import trials
from tests.support.machine import eventually

STUBBORN = """
import os, signal, sys, time
from pyroost.supervision.processes import interrupts
interrupts.EXIT_TIMEOUT = float(sys.argv[1])
interrupts.take_over()

def fall_asleep():
    # No further press wakes this thread, as when one comes just before it blocks.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    os.write(1, b"asked\\n")
    time.sleep(600)

with interrupts.HandledBy(fall_asleep):
    os.write(1, b"working\\n")
    while True:
        time.sleep(0.01)
"""

# Ctrl-C is pressed when the thread that does the work has reached one line of pyroost's.
AT_EVERY_LINE = """
import signal, sys, threading, time, pyroost
from pyroost import discover

def interrupt_at(countdown):
    def trace(frame, event, _):
        nonlocal countdown
        if "/actors/" not in frame.f_code.co_filename:
            return None
        countdown -= event == "line"
        if countdown == 0:
            sys.settrace(None)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.05)
            return None
        return trace
    return trace

for line in map(int, sys.argv[1:]):
    threading.settrace(interrupt_at(line))
    try:
        discover(deadline=60)
    except* KeyboardInterrupt:
        print("interrupted")
"""


@pytest.mark.slow
def test_no_randomly_timed_press_hangs_a_command_or_leaves_a_process(machine):
    assert [each for each in trials(machine, 15, seed=1) if each.hung or each.left] == []


@pytest.mark.parametrize(("exit_timeout", "presses"), [(0.05, 1), (600, 2)])
def test_work_that_will_not_end_is_left_after_the_grace_or_a_second_press(exit_timeout, presses):
    command = [sys.executable, "-c", STUBBORN, str(exit_timeout)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        for _ in range(presses):
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


@pytest.mark.slow
def test_an_interrupt_anywhere_in_the_library_ends_the_call(machine):
    lines = [str(round(1.5**power)) for power in range(4, 20)]
    command = [sys.executable, "-c", AT_EVERY_LINE, *lines]
    done = subprocess.run(command, env=machine.variables, capture_output=True, timeout=120)
    assert (done.stdout.split(), done.returncode) == ([b"interrupted"] * len(lines), 0), done.stderr
    assert eventually(lambda: not machine.leftovers())


def test_watch_ends_when_its_reader_has_gone(machine):
    command = machine.command("watch", "--json")
    with subprocess.Popen(command, env=machine.variables, stdout=subprocess.PIPE) as watch:
        watch.stdout.readline()
        watch.stdout.close()
        assert watch.wait(60) == 141
    assert eventually(lambda: not machine.leftovers())


SWALLOWING_IMPORT = """
import contextlib, signal, sys
from pyroost.client import main

class Finder:
    def find_spec(name, *_):
        if name == "msgspec":
            with contextlib.suppress(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder)
main()
"""


def test_a_press_during_an_import_that_would_swallow_it(machine):
    command = [sys.executable, "-c", SWALLOWING_IMPORT, "--version"]
    done = subprocess.run(command, env=machine.variables, capture_output=True)
    assert (done.returncode, done.stdout) == (130, b"")
