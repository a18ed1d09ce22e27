"""What the hook is told to do, and the rules that `allow` and `deny` keep for it."""

import json
import os
import shutil
import subprocess
import sys
import time
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyroost.features.hook import rules as identity
from pyroost.features.hook.layer import Layer, sourced, user_has_activated
from pyroost.features.hook.rules import (
    UnreadableRule,
    nearest_rule,
    read_standing,
    rule_file,
    ruled_folders,
)
from pyroost.locators.disk.calls import Calls
from pyroost.locators.disk.context import HOOK_LAYER
from pyroost.locators.search.registry import new_reader
from tests.choosing.support import HOSTILE_NAMES, pixi_project, project
from tests.hook.support import allow, state_of
from tests.support.inprocess import call, context_for
from tests.support.machine import SCRIPTS, eventually
from tests.support.needs import program
from tests.support.trees import conda_environment, link, venv, write

_APPLY = """_pyroost_say() { printf %s "$1" >&2; }; _pyroost_hold() { :; }; _pyroost_know() { :; }
eval "$1"; exec "$0" -0"""


def rule_for(machine, folder):
    return call(nearest_rule, state_of(machine), folder, context_for(machine.folder))


def enter(machine, folder, variables=None, *options):
    """The variables that a shell has after the answer for ``folder``, and what it is told."""
    variables = variables or machine.variables
    asked = variables | {"_PYROOST_HOOK_FOLDER": str(folder)}
    words = ("hook", "bash", "--answer", "moved", "--no-daemon", "--deadline", "60", *options)
    answer = machine.run(*words, variables=asked).stdout
    command = ["/bin/bash", "-c", _APPLY, "/usr/bin/env", answer]
    done = subprocess.run(command, env=variables, capture_output=True, check=True)
    after = dict(each.split("=", 1) for each in os.fsdecode(done.stdout).split("\0")[:-1])
    return {k: v for k, v in after.items() if k not in ("PWD", "SHLVL", "_")}, done.stderr.decode()


def test_a_project_cloned_inside_an_allowed_one_is_not_allowed(machine):
    app = project(machine.workspace)
    prefix = venv(app / "venv")
    venv(project(app / "vendor/clone") / ".venv")
    allow(machine, app)
    inside, _ = enter(machine, app / "vendor")
    assert inside["VIRTUAL_ENV"] == str(prefix)
    after, news = enter(machine, app / "vendor/clone", inside)
    assert (after, "run `pyroost allow`" in news) == (machine.variables, True)


def test_a_link_in_an_allowed_project_allows_nothing_that_it_leads_to(machine):
    stranger = venv(project(machine.folder / "stranger") / ".venv").parent
    allow(machine, machine.workspace)
    assert enter(machine, link(machine.workspace / "out", stranger))[0] == machine.variables


@pytest.mark.slow
def test_which_and_run_take_no_notice_of_the_hooks_environment_but_do_of_the_users(machine):
    first, second = (venv(project(machine.workspace / name) / ".venv") for name in "ab")
    hooked = Layer(str(first), {"VIRTUAL_ENV": (None, str(first)), "FIRST": (None, "1")})
    there = {"cwd": second.parent, "variables": hooked.laid_over({})}
    assert machine.run("which", **there).stdout == f"{second}/bin/python\n"
    show = 'echo "$VIRTUAL_ENV ${FIRST-gone}"'
    assert machine.run("run", "--", "/bin/sh", "-c", show, **there).stdout == f"{second} gone\n"
    report = json.loads(machine.run("packages", "--json", **there).stdout)
    assert report["environment"]["prefix"] == str(second)
    there["variables"] = {"VIRTUAL_ENV": first}
    assert machine.run("which", **there).stdout == f"{first}/bin/python\n"


def test_a_base_is_never_activated(machine):
    link(machine.bin / "python", os.path.realpath(sys.executable))
    allow(machine, project(machine.workspace))
    assert machine.run("which", machine.workspace).returncode == 0
    assert enter(machine, machine.workspace) == (machine.variables, "")


@pytest.mark.slow
def test_condas_base_is_never_activated_but_gives_way_and_comes_back(machine):
    base = conda_environment(machine.home / "miniforge3")
    (base / "condabin").mkdir()
    science = conda_environment(base / "envs/science")
    for name, prefix in (("one", base), ("two", science)):
        write(project(machine.workspace / name) / ".venv", f"{prefix}\n")
        allow(machine, machine.workspace / name)
    assert enter(machine, machine.workspace / "one") == (machine.variables, "")
    conda = {"CONDA_PREFIX": str(base), "CONDA_DEFAULT_ENV": "base", "CONDA_SHLVL": "1"}
    before = machine.variables | conda | {"PATH": f"{base}/bin:{machine.bin}"}
    inside, _ = enter(machine, machine.workspace / "two", before)
    assert inside["CONDA_PREFIX"] == str(science)
    assert enter(machine, machine.home, inside)[0] == before


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["broken", "script", "colon"])
def test_what_cannot_be_activated_is_named_and_the_last_environment_still_goes(machine, fault):
    app = machine.workspace / ("a:b" if fault == "colon" else "app")
    if fault == "script":
        write(pixi_project(app, '[activation]\nscripts = ["a.sh"]') / "a.sh", "echo no; exit 3")
    else:
        venv(project(app) / ".venv", *["/gone/python3"] * (fault == "broken"))
    allow(machine, app)
    layer = Layer("/old", {"VIRTUAL_ENV": (None, "/old")})
    after, news = enter(machine, app, layer.laid_over(machine.variables))
    cause = {"broken": "is broken", "script": "status 3: no", "colon": "PATH cannot hold"}[fault]
    assert (after, cause in news) == (machine.variables, True), news


def test_a_script_that_hangs_is_ended(machine):
    wrapper = ["/bin/sh", "-c", "/bin/sleep 600 & wait"]
    with pytest.raises(TimeoutError, match=r"took over 0\.2 s"):
        sourced(wrapper, machine.variables, "/", 0.2)
    assert eventually(lambda: not machine.leftovers())


@pytest.mark.slow
def test_allow_and_deny_name_the_project_and_the_nearest_rule_decides(machine):
    app = project(machine.workspace / "".join(HOSTILE_NAMES))
    source = write(app / "src/deep/main.py").parent
    assert machine.run("allow", cwd=source).returncode == 0
    assert rule_for(machine, str(source)) == (str(app), True)
    assert machine.run("deny", link(machine.home / "short", source.parent)).returncode == 0
    assert rule_for(machine, str(source)) == (str(source.parent), False)
    assert rule_for(machine, str(machine.workspace)) is None


@pytest.mark.slow
def test_a_missing_folder_can_be_denied_but_not_allowed(machine):
    gone = machine.workspace / "gone"
    done = machine.run("allow", gone)
    assert (done.returncode, done.stderr) == (1, f"pyroost: {gone} does not exist\n")
    assert machine.run("deny", gone).returncode == 0
    assert rule_for(machine, str(gone)) == (str(gone), False)


@pytest.mark.slow
def test_the_hook_and_the_commands_agree_on_the_state_folder(machine):
    prefix = venv(project(machine.workspace) / ".venv")
    machine.variables["PYROOST_STATE_DIR"] = "~/kept"
    machine.run("allow", machine.workspace)
    assert len(list(machine.home.glob("kept/allowed-v2/*.json"))) == 1
    assert enter(machine, machine.workspace)[0]["VIRTUAL_ENV"] == str(prefix)


@pytest.mark.slow
def test_sync_allows_its_project_only_once_it_has_worked(machine):
    app = machine.workspace
    link(machine.bin / "python3", os.path.realpath(sys.executable))
    link(machine.bin / "uv", SCRIPTS / "uv")
    write(app / "requirements.txt", "./absent")
    machine.variables["UV_OFFLINE"] = "1"
    assert machine.run("sync", app).returncode == 1
    write(app / "requirements.txt")
    assert machine.run("sync", "--dry-run", app).returncode == 0
    assert rule_for(machine, str(app)) is None
    assert machine.run("sync", app / "requirements.txt").returncode == 0
    assert rule_for(machine, str(app)) == (str(app), True)
    allow(machine, app, allowed=False)
    done = machine.run("sync", app)
    assert "stays denied" in done.stderr, done.stderr
    assert rule_for(machine, str(app)) == (str(app), False)


@pytest.mark.slow
def test_use_gives_way_to_a_denial_above_its_project(machine):
    app = venv(project(machine.workspace / "app") / "venv").parent
    allow(machine, machine.workspace, allowed=False)
    done = machine.run("use", "./venv", cwd=app)
    assert (done.returncode, "stays denied" in done.stderr) == (0, True), done.stderr
    assert rule_for(machine, str(app)) == (str(machine.workspace), False)


def git(folder, *words):
    command = [program("git"), "-c", "user.name=a", "-c", "user.email=a@b", *map(str, words)]
    subprocess.run(command, cwd=folder, env={}, check=True, capture_output=True)


@pytest.fixture(params=["released", "current", "no birth times"])
def allow_in_each_format(machine, request, monkeypatch):
    def as_released(folder):
        rule = {"schema": 1, "folder": str(folder), "allowed": True}
        write(rule_file(state_of(machine), str(folder), 1), json.dumps(rule))
        time.sleep(0.02)  # a file system's clock ticks slowly

    if request.param == "no birth times":
        monkeypatch.setattr(identity, "_birth", lambda path: 0)
    return as_released if request.param == "released" else partial(allow, machine)


@pytest.mark.parametrize("keeps_folder", [False, True])
def test_a_permission_lasts_as_long_as_its_repository(machine, allow_in_each_format, keeps_folder):
    origin, clone = machine.folder / "origin", machine.folder / "clone"
    app = clone / "app"
    git(project(origin / "app").parent, "init", "-b", "empty")
    git(origin, "commit", "--allow-empty", "-m", "first")
    git(origin, "switch", "-c", "main")
    git(origin, "add", ".")
    git(origin, "commit", "-m", "second")
    git(machine.folder, "clone", origin, clone)
    allow_in_each_format(app)

    git(origin, "commit", "--allow-empty", "-m", "third")
    for words in ("pull", "switch empty", "switch main", "gc", "config a.b c"):
        git(clone, *words.split())
    venv(app / ".venv")
    assert rule_for(machine, str(app)) == (str(app), True)

    for each in list(clone.iterdir()) if keeps_folder else [clone]:
        shutil.rmtree(each)
    git(machine.folder, "clone", origin, clone)
    assert rule_for(machine, str(app)) == (str(app), None)


def test_a_folder_in_the_place_of_an_allowed_one_is_not_allowed(machine):
    app = project(machine.workspace / "app")
    allow(machine, app)
    time.sleep(0.02)  # a file system's clock ticks slowly
    shutil.rmtree(app)
    venv(project(app) / ".venv")
    after, news = enter(machine, app)
    assert (after, "not the project that was allowed" in news) == (machine.variables, True)


def test_a_new_denial_outranks_a_released_permission(machine):
    rule = {"schema": 1, "folder": str(machine.workspace), "allowed": True}
    write(rule_file(state_of(machine), rule["folder"], 1), json.dumps(rule))
    assert call(ruled_folders, state_of(machine), context_for(machine.folder)) == [rule["folder"]]
    allow(machine, machine.workspace, allowed=False)
    assert rule_for(machine, rule["folder"]) == (rule["folder"], False)


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"\xff",
        b"[" * 60000,
        b'{"schema": 3, "folder": "/a", "allowed": true}',
        b'{"schema": 2, "folder": "/b", "allowed": true}',
        b'{"schema": 2, "folder": "/a", "allowed": "no"}',
    ],
    ids=range(6),
)
def test_a_damaged_rule_allows_nothing_even_under_an_allowed_folder(machine, text):
    allow(machine, "/")
    write(rule_file(state_of(machine), "/a"), text)
    with pytest.raises(UnreadableRule, match="is damaged"):
        rule_for(machine, "/a/b")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_rule_that_an_editor_has_saved_is_read(machine, encoding):
    text = json.dumps({"schema": 2, "folder": "/a", "allowed": False}, indent=1)
    write(rule_file(state_of(machine), "/a"), text.replace("\n", "\r\n").encode(encoding))
    assert rule_for(machine, "/a") == ("/a", False)


_VARIABLES = st.dictionaries(st.sampled_from(["A", "B", "PATH"]), st.text("ab:", max_size=5))


@given(_VARIABLES, _VARIABLES)
def test_taking_a_layer_off_gives_back_exactly_what_was_there(before, after):
    inside = Layer.between("/p", before, after).laid_over(before)
    assert {k: v for k, v in inside.items() if k != HOOK_LAYER} == after
    assert Layer.found_in(inside).taken_off(inside) == before


def test_what_the_user_has_set_since_stays():
    before = {"A": "old", "PATH": "/x:/base/bin:/y"}
    layer = Layer.between("/p", before, {"A": "ours", "PATH": "/p/bin:/x:/y"})
    now = layer.laid_over(before) | {"A": "mine", "PATH": "/mine:/p/bin:/x:/y"}
    assert layer.taken_off(now) == {"A": "mine", "PATH": "/mine:/x:/base/bin:/y"}


@pytest.mark.parametrize(
    ("since", "expected"),
    [
        ({}, False),
        ({"CONDA_PREFIX": "/conda", "CONDA_DEFAULT_ENV": "base"}, False),
        ({"CONDA_PREFIX": "/conda/envs/a", "CONDA_DEFAULT_ENV": "a"}, True),
        ({"VIRTUAL_ENV": "/other"}, True),
        ({"PATH": "/p/bin:/p/bin:/x"}, True),
    ],
)
def test_an_environment_that_the_user_activated_is_told_from_the_hooks(since, expected):
    before = {"PATH": "/x"}
    layer = Layer.between("/p", before, {"VIRTUAL_ENV": "/p", "PATH": "/p/bin:/x"})
    assert user_has_activated(layer.laid_over(before) | since, layer) == expected


def _clone_anew(machine):
    (machine.workspace / ".git").rename(machine.folder / "old")
    (machine.workspace / ".git").mkdir()


@pytest.mark.parametrize(
    "change",
    [
        lambda machine: allow(machine, machine.workspace, allowed=False),
        lambda machine: allow(machine, machine.workspace / "src", allowed=False),
        lambda machine: write(machine.workspace / "src/.venv"),
        _clone_anew,
    ],
)
def test_what_the_daemon_remembers_of_the_rules_ends_with_any_change(machine, change):
    def standing(reader=None):
        return call(read_standing, context_for(machine.folder), str(folder), reader=reader)

    folder, reader = write(machine.workspace / "src/main.py").parent, new_reader()
    (machine.workspace / ".git").mkdir()
    allow(machine, machine.workspace)
    time.sleep(0.05)  # a tick of the disk's clock
    before = standing(reader)
    assert before.allowed and reader.fingerprint.still_holds(Calls())
    change(machine)
    assert standing() != before and not reader.fingerprint.still_holds(Calls())
