"""The benchmarks run, and refuse a wrong answer. Nothing here asserts a speed."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.hung_mount import can_mount
from tests.support.machine import SCRIPTS
from tests.support.needs import need, program
from tests.support.trees import script

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc"),
]

SMALL = ("--runs", "1", "--venvs", "5", "--scale-venvs", "2,5", "--scale-files", "30,60")
SMALL += ("--fault-deadline", "5", "--trash-files", "30,60")


def bench(machine, *words):
    output = machine.folder / "results"
    done = subprocess.run(
        [sys.executable, "-m", "bench", *SMALL, "--output", output, *words],
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in done.stderr, done.stderr
    (file,) = output.glob("*.json")
    return done, {row["name"]: row for row in json.loads(file.read_bytes())["rows"]}, file


def test_rows_give_figures_a_table_and_a_plot(machine):
    names = ["venvs-cold", "venvs-warm", "bare-cold", "bare-warm"]
    names += ["removal", "trash", "memory", "scale-venvs", "scale-files", "hanging", "exports"]
    done, rows, file = bench(machine, "--pet", SCRIPTS / "pyroost-pet", "--only", *names)
    assert done.returncode == 0, done.stdout
    assert list(rows) == names
    for row in rows.values():
        assert row["figures"] and all(figure["value"] > 0 for figure in row["figures"])
    assert list(rows["venvs-warm"]["figures"][0]["samples"]) == ["pyroost", "PET"]
    assert "absent: uv, findpython, killpy" in file.with_suffix(".md").read_text()
    need(find_spec("matplotlib"), "matplotlib")
    assert file.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_the_large_home_is_listed_watched_and_slowed(machine):
    need(can_mount(), "root and /dev/fuse")
    names = ["home-save", "home-watch", "home-slow"]
    sizes = ("--home-projects", "3", "--idle", "0.5")
    done, rows, _ = bench(machine, "--pet", SCRIPTS / "pyroost-pet", *sizes, "--only", *names)
    assert done.returncode == 0, done.stdout
    assert [len(rows[name]["figures"]) for name in names] == [1, 1, 1]


def test_the_chores_are_timed_in_a_home(machine):
    names = ["home-has", "home-doctor", "home-packages", "home-long", "home-rm"]
    sizes = ("--home-projects", "2")
    done, rows, _ = bench(machine, "--uv", program("uv"), *sizes, "--only", *names)
    assert done.returncode == 0, done.stdout
    assert all(row["figures"][0]["samples"]["pyroost"] for row in rows.values())


def test_a_wrong_answer_is_not_timed(machine):
    liar = script(machine.bin / "pet", """echo '{"environments": []}'""")
    done, rows, _ = bench(machine, "--pet", liar, "--only", "venvs-cold")
    assert done.returncode == 1
    assert rows["venvs-cold"]["figures"] == []
    assert "PET missed 5 environments" in rows["venvs-cold"]["wrong"]


def test_which_and_run_are_timed_beside_uv(machine):
    done, rows, _ = bench(machine, "--uv", SCRIPTS / "uv", "--only", "which", "run")
    assert done.returncode == 0, done.stdout
    assert [list(row["figures"][0]["samples"]) for row in rows.values()] == [["pyroost", "uv"]] * 2


def test_the_hook_is_timed_beside_direnv_and_mise(machine):
    peers = ("--direnv", program("direnv"), "--mise", program("mise"))
    done, rows, _ = bench(machine, *peers, "--visits", "1", "--only", "hook")
    assert done.returncode == 0, done.stdout
    assert list(rows["hook"]["figures"][0]["samples"]) == ["pyroost", "direnv", "mise"]
