"""What a removal takes with it, and what stops one. Planned and applied in this process."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from pyroost.features.remove.planning import Target, dependents, plan_removals
from pyroost.features.remove.receipts import stored_receipts
from pyroost.features.remove.selection import Criteria, select
from pyroost.features.repair.planning import plan_repairs
from pyroost.features.repair.restore import last_change, plan_undos
from pyroost.locators.model.plan import Call, Run
from pyroost.locators.model.receipt import SavedPackage
from tests.changing.support import applied, killed_at, package, snapshot
from tests.support.inprocess import call, context_for, identified
from tests.support.trees import conda_environment, installation, link, venv, write


@pytest.fixture
def context(tmp_path):
    (tmp_path / "home").mkdir()
    return context_for(tmp_path, variables={"PYROOST_STATE_DIR": tmp_path / "state"})


@pytest.fixture
def env(tmp_path):
    return venv(tmp_path / "app/env")


def plan_for(prefix, context, **fields):
    [removal] = call(plan_removals, context, (Target(identified(prefix, context), **fields),))
    return removal.plan


def refusals(prefix, context):
    return {(each.code, each.forceable) for each in plan_for(prefix, context).refusals}


def removed(prefix, context, **fields):
    """Returns the receipt."""
    [result] = applied(context, plan_for(prefix, context, **fields))
    assert (result.status, result.reason) == ("done", None)
    assert not prefix.exists()
    return next(iter(call(stored_receipts, context).values()))


def undone(context):
    plans = call(plan_undos, context, call(last_change, context, None), ())
    assert {(each.status, each.warnings) for each in applied(context, *plans)} == {("done", ())}


@pytest.mark.parametrize(
    ("name", "refusal"),
    [
        ("pyproject.toml", ("project", False)),
        ("main.py", ("project", False)),
        ("site/manage.py", ("project", False)),
        ("code/app/pyproject.toml", ("project", False)),
        ("worktree/.git", ("project", False)),
        (".git/HEAD", ("project", False)),
        ("share/checkout/.git/HEAD", ("project", False)),
        ("share/inner/conda-meta/history", ("holds-environments", False)),
    ],
)
def test_a_project_or_an_environment_inside_stops_it(env, context, name, refusal):
    write(env / name, "mine")
    assert min(refusals(env, context), key=lambda each: each[1]) == refusal  # the gravest
    package(env, "owner", files=[f"../../../{name}"])
    assert refusals(env, context) == set()


@pytest.mark.parametrize(
    "name",
    [
        *("notes.txt", "data/results.csv", "pip.conf", ".pipenv-redirect", "tmp/test_it.py"),
        *("bin/start.sh", "bin/postactivate", "etc/conda/activate.d/mine.sh", "lib/library"),
    ],
)
def test_the_users_own_files_go_with_it_and_come_back(env, context, name):
    write(env / name, "export TOKEN=mine")
    package(env, "built", origin={"url": "file:///gone/built-1.whl", "archive_info": {}})
    before, plan = snapshot(env), plan_for(env, context)
    assert (plan.refusals, plan.warnings) == ((), ())
    removed(env, context)
    undone(context)
    assert snapshot(env) == before


def test_an_editable_source_inside_is_a_project(env, context):
    source = write(env / "lib/work/setup.py").parent
    package(env, "work", origin={"url": source.as_uri(), "dir_info": {"editable": True}})
    assert refusals(env, context) == {("project", False)}


def test_an_orphan_goes_though_its_editable_project_is_gone(context, tmp_path):
    env, gone = venv(tmp_path / "home/.virtualenvs/work"), tmp_path / "gone"
    package(env, "work", origin={"url": gone.as_uri(), "dir_info": {"editable": True}})
    write(env / ".project", str(gone))
    assert removed(env, context).packages[0].editable == str(gone)


@pytest.mark.parametrize(
    ("place", "code"),
    [("home", "home"), ("root/usr/local", "system"), ("state", "own"), (".pyroost-1-0", "aside")],
)
def test_some_places_are_never_removed(context, tmp_path, place, code):
    assert refusals(venv(tmp_path / place), context) == {(code, False)}


@pytest.mark.parametrize("which", ["prefix", "base_prefix"])
def test_nor_is_what_pyroost_runs_from(env, context, monkeypatch, which):
    monkeypatch.setattr(sys, which, str(env))
    assert refusals(env, context) == {("own", False)}


def test_an_installation_goes_only_if_its_tool_says_how(context, tmp_path):
    assert refusals(installation(tmp_path / "opt/python"), context) == {("system", False)}
    conda = conda_environment(tmp_path / "home/miniforge3")
    (conda / "condabin").mkdir()
    assert refusals(conda, context) == {("installation", False)}
    folder = tmp_path / "home/.local/share/mise/installs/python"
    installation(folder / "3.12.1")
    link(folder / "3.12", "./3.12.1")
    assert removed(folder / "3.12.1", context).links == {str(folder / "3.12"): "./3.12.1"}
    assert list(folder.iterdir()) == []


def test_a_folder_that_only_links_to_its_python_does_not_name_it(env, context, tmp_path):
    launcher = link(tmp_path / "home/bin/python", env / "bin/python")
    [refusal] = plan_for(env, context, named=(str(tmp_path / "home"),)).refusals
    assert (refusal.code, refusal.forceable) == ("not-an-environment", False)
    assert plan_for(env, context, named=(str(launcher),)).refusals == ()


def test_an_active_environment(env, context):
    active = replace(context, variables={"VIRTUAL_ENV": str(link(env.parent / "alias", env))})
    assert refusals(env, active) == {("active", True)}


def test_a_process_that_starts_before_or_after_the_plan_is_made(env, context):
    earlier = plan_for(env, context)
    with subprocess.Popen([env / "bin/python", "-SB", "-c", "input()"], stdin=-1) as process:
        try:
            assert refusals(env, context) == {("in-use", True)}
            [result] = applied(context, earlier)
            assert (result.code, str(process.pid) in result.reason) == ("in-use", True)
            assert applied(context, plan_for(env, context).forced())[0].status == "done"
        finally:
            process.kill()


@pytest.mark.parametrize("change", [lambda e: write(e / "notes.txt"), lambda e: package(e, "new")])
def test_what_is_added_after_the_plan_is_made_is_not_lost(env, context, change):
    os.utime(package(env, "old").parent, (0, 0))
    os.utime(env, (0, 0))
    plan = plan_for(env, context)
    change(env)
    assert applied(context, plan)[0].code == "stale"


def test_dependents_are_found_by_way_of_any_link(context, tmp_path):
    base = installation(tmp_path / "base")
    outer = venv(tmp_path / "outer", base, "3.12.1")
    inner = venv(tmp_path / "inner", outer / "bin/python", "3.12.1", home=base.parent)
    records = tuple(identified(each, context) for each in (base, outer, inner))
    needed = {str(base.parents[1]): [str(outer), str(inner)], str(outer): [str(inner)]}
    assert call(dependents, context, records) == needed


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_conda_forgets_it_under_any_spelling(context, tmp_path, start):
    prefix = conda_environment(tmp_path / "real/env")
    alias = link(tmp_path / "alias", tmp_path / "real") / "env"
    lines = f"{start}{prefix}\r\n{alias}/\r\n/another/env\r\n"
    register = write(tmp_path / "home/.conda/environments.txt", lines)
    removed(prefix, context)
    assert register.read_bytes() == f"{start}/another/env\r\n".encode()
    undone(context)
    assert register.read_bytes() == lines.encode()


@pytest.mark.parametrize("minor", ["3.12", "3.11"])
def test_poetry_forgets_only_the_choice_of_this_one(context, tmp_path, minor):
    folder = tmp_path / "home/.cache/pypoetry/virtualenvs"
    choices = write(folder / "envs.toml", f'[app-12345678]\nminor = "{minor}"\n')
    removed(venv(folder / "app-12345678-py3.12"), context)
    assert ("app" in choices.read_text()) == (minor == "3.11")
    write(choices, choices.read_text() + '[other]\nminor = "3.9"')
    undone(context)
    chosen = tomllib.loads(choices.read_text())
    assert chosen == {"app-12345678": {"minor": minor}, "other": {"minor": "3.9"}}


def test_a_dot_venv_goes_only_if_it_leads_there(env, context, tmp_path):
    redirect = write(tmp_path / "app/.venv", "env\n")
    ours, others = link(tmp_path / "b/.venv", env), link(tmp_path / "c/.venv", venv(tmp_path / "x"))
    named = link(tmp_path / "shortcut", "app/env")
    context = replace(context, workspaces=(str(ours.parent), str(others.parent)))
    receipt = removed(env, context, named=(str(named),))
    assert receipt.files == {str(redirect): "env\n"}
    assert receipt.links == {str(ours): str(env), str(named): "app/env"}
    assert not any(map(os.path.lexists, (redirect, ours, named))) and others.exists()


def test_a_launcher_that_another_tool_has_taken_over_stays(context, tmp_path):
    prefix, programs = venv(tmp_path / "tools/ruff"), tmp_path / "home/.local/bin"
    ours = link(programs / "ours", write(prefix / "bin/ours"))
    others = link(programs / "linked", write(tmp_path / "elsewhere")), write(programs / "file")
    entries = ", ".join(f'{{ install-path = "{path}" }}' for path in (ours, *others, programs))
    write(prefix / "uv-receipt.toml", f"[tool]\nentrypoints = [{entries}]\n")
    removed(prefix, context)
    assert set(programs.iterdir()) == set(others)


def test_its_jupyter_kernels_go(env, context, tmp_path):
    kernels = tmp_path / "home/.local/share/jupyter/kernels"
    spec = {"argv": [str(env / "bin/python"), "-m", "ipykernel_launcher"]}
    for name in ("plain", "customised"):
        write(kernels / name / "kernel.json", json.dumps(spec))
    write(kernels / "plain/logo-32x32.png")
    write(kernels / "customised/startup.py")
    write(kernels / "other/kernel.json", json.dumps({"argv": [f"{env}-2/bin/python"]}))
    write(kernels / "odd/kernel.json", '{"argv": 3}')
    receipt = removed(env, context)
    assert json.loads(receipt.files[str(kernels / "plain/kernel.json")]) == spec
    left = {str(path.relative_to(kernels)) for path in kernels.glob("*/*")}
    assert left == {"customised/startup.py", "other/kernel.json", "odd/kernel.json"}


def test_a_receipt_holds_no_credentials(context, tmp_path):
    url = "https://me:s3cret@example.org/simple"
    env = venv(tmp_path / "env", command=f"virtualenv --index {url}")
    package(env, "a", origin={"url": url, "vcs_info": {"vcs": "git", "commit_id": "1"}})
    package(env, "b", origin={"url": "https://example.org/b.whl?token=s3cret"})
    write(env / "uv-receipt.toml", f'[tool.options]\nindex-url = "{url}"\n')
    spec = {"argv": [str(env / "bin/python")], "env": {"TOKEN": "s3cret"}}
    write(tmp_path / "home/.local/share/jupyter/kernels/k/kernel.json", json.dumps(spec))
    removed(env, context)
    [file] = (tmp_path / "state/receipts").iterdir()
    assert "s3cret" not in file.read_text() and file.read_text().count("example.org") == 4
    assert file.stat().st_mode & 0o777 == 0o600


def test_a_second_removal_keeps_the_first_receipt_and_a_bad_one_is_skipped(env, context, tmp_path):
    first = removed(env, context)
    second = removed(venv(env), context)
    write(tmp_path / "state/receipts/later.json", '{"format": 2}')
    assert list(call(stored_receipts, context).values()) == [second, first]


def test_metadata_that_looks_like_options_or_shell_text_is_only_ever_saved(env, context):
    url = "https://example.org/$(touch x);--index-url"
    info = package(env, "odd", origin={"url": url})
    write(info / "METADATA", "Name: -r`id`\nVersion: 1; rm -rf ~\n")
    assert not any(isinstance(step, Run | Call) for step in plan_for(env, context).steps)
    assert removed(env, context).packages == (SavedPackage("-r`id`", "1; rm -rf ~", url=url),)


@pytest.mark.slow
def test_a_kill_at_any_point_leaves_the_environment_or_its_receipt(context, tmp_path, monkeypatch):
    monkeypatch.setattr("pyroost.actors.change.lock.EMPTY_TIMEOUT", -1)
    home, outcomes = tmp_path / "home", set()
    for number in itertools.count():
        for folder in (home, tmp_path / "state"):
            shutil.rmtree(folder, ignore_errors=True)
        prefix = conda_environment(home / "app/env")
        link(home / "app/.venv", "env")
        register = write(home / ".conda/environments.txt", f"{prefix}\n/another\n")
        before, plan = snapshot(home), replace(plan_for(prefix, context), needs_idle=False)
        if not killed_at(number, lambda: applied(context, plan)):  # noqa: B023
            break
        applied(context)
        outcomes.add(len(receipts := call(stored_receipts, context)))
        if receipts:
            assert set(snapshot(home)) == {".", "app", ".conda", ".conda/environments.txt"}
            assert register.read_text() == "/another\n"
        else:
            assert snapshot(home) == before
    assert outcomes == {0, 1}


NAMES = st.sampled_from(
    ["a", "-rf", "two words", "$(touch x)", "new\nline", "*", "é日本", "\udcff", "..x", "n" * 255]
)
THINGS = st.sampled_from(
    ["file", "read-only", "sealed", "hard link", "link out", "link up", "loop", "fifo", "venv"]
)


def put(thing, path, world):
    precious = world / "precious"
    if thing == "file":
        write(path, "x")
    elif thing == "read-only":
        write(path, "x").chmod(0o400)
    elif thing == "sealed":
        write(path / "inside").parent.chmod(0o500)
    elif thing == "hard link":
        path.hardlink_to(precious / "file")
    elif thing == "fifo":
        os.mkfifo(path)
    elif thing == "venv":
        venv(path)
    else:
        link(path, {"link out": precious, "link up": "../../..", "loop": path}[thing])


@pytest.mark.slow
@settings(max_examples=60)
@given(NAMES, st.lists(st.tuples(st.sampled_from(["", "lib", "share/x"]), NAMES, THINGS)))
def test_nothing_outside_the_plans_paths_ever_changes(tmp_path_factory, name, things):
    top = tmp_path_factory.mktemp("tree")
    world, context = top / "world", context_for(top)
    env = venv(world / "envs" / name)
    write(world / "precious/file", "mine").chmod(0o444)
    venv(world / "envs/neighbour")
    link(world / "envs/.venv", name)
    nested = False
    for folder, entry, thing in things:
        (env / folder).mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(env / folder / entry):
            put(thing, env / folder / entry, world)
            nested = nested or thing == "venv"
    before, untouched = snapshot(top), snapshot(world, without=[env, world / "envs/.venv"])
    plan, whole = plan_for(env, context).forced(), snapshot(world)
    assert snapshot(top) == before
    assert not any(isinstance(step, Run) for step in plan.steps)  # so no name is ever a word
    [result] = applied(context, plan)
    if nested:
        assert (result.code, snapshot(world)) == ("holds-environments", whole)
    else:
        assert (result.status, snapshot(world)) == ("done", untouched)
        assert [each.prefix for each in call(stored_receipts, context).values()] == [str(env)]
        undone(context)
        assert snapshot(world) == whole


@pytest.mark.slow
@settings(max_examples=30)
@given(NAMES, st.lists(st.tuples(st.sampled_from(["bin", "lib"]), NAMES, THINGS), max_size=8))
def test_nor_does_it_in_the_repair_of_a_copy(tmp_path_factory, name, things):
    top = tmp_path_factory.mktemp("tree")
    world, context = top / "world", context_for(top)
    original, env = venv(world / "original"), venv(world / "copies" / name)
    write(env / "bin/activate", f'VIRTUAL_ENV="{original}"\n')
    command = write(world / "precious/file", f"#!{original}/bin/python\n")  # it invites a rewrite
    (env / "bin/command").hardlink_to(command)
    for folder, entry, thing in things:
        (env / folder).mkdir(exist_ok=True)
        if not os.path.lexists(env / folder / entry):
            put(thing, env / folder / entry, world)
    before = snapshot(top)
    [plan] = call(plan_repairs, context, (identified(env, context),), (), None)
    assert snapshot(top) == before
    touched = [Path(step.path) for step in plan.steps if not isinstance(step, Call)]
    assert all(path.is_relative_to(env) for path in touched)
    untouched = snapshot(world, without=touched)
    [result] = applied(context, plan)
    assert snapshot(world, without=touched) == untouched
    if name.isprintable():
        assert result.status == "done" and str(original) not in (env / "bin/command").read_text()
    else:
        assert result.code == "odd-path"


def selected(prefix, context, **criteria):
    """The reason, or the code of the doubt."""
    records = (identified(prefix, context),)
    found = call(select, context, records, Criteria(**criteria), frozenset())
    return [each.why or each.doubt.code for each in found]


def orphan_of(project, tmp_path):
    env = venv(tmp_path / "home/.virtualenvs/work")
    os.utime(env / "pyvenv.cfg", (time.time() - 60,) * 2)
    write(env / ".project", str(project))
    return env


@pytest.mark.parametrize("neighbour", [True, False])
def test_clean_selects_an_orphan_whose_project_was_deleted(context, tmp_path, neighbour):
    project = write(tmp_path / "code/app/main.py").parent
    if neighbour:
        write(tmp_path / "code/other/main.py")
    env = orphan_of(project, tmp_path)
    assert selected(env, context, orphaned=True) == []
    shutil.rmtree(project)
    assert selected(env, context, orphaned=True) == [f"its project, {project}, is gone"]
    assert selected(env, context, broken=True) == []


@pytest.mark.parametrize(
    ("there", "project", "sign"),
    [
        ("disk", "disk/app", "old"),
        ("disk", "disk/code/app", None),
        ("media/me/other-disk", "media/me/usb", None),
        ("data/lost+found", "data/app", "fstab"),
    ],
)
def test_clean_doubts_a_project_on_a_disk_that_may_be_away(context, tmp_path, there, project, sign):
    (tmp_path / there).mkdir(parents=True)
    if sign == "old":
        os.utime(tmp_path / there, (0, 0))
    if sign == "fstab":
        write(tmp_path / "root/etc/fstab", f"# disks\nLABEL=data {tmp_path}/data ext4 noauto\n")
    env = orphan_of(tmp_path / project, tmp_path)
    assert selected(env, context, orphaned=True) == ["may-be-unmounted"]
    assert selected(env, context, unused_since=time.time() + 60) == ["may-be-unmounted"]


def test_clean_selects_what_is_broken_unless_its_base_may_be_away(context, tmp_path):
    write(tmp_path / "pythons/other")
    (tmp_path / "mnt").mkdir()
    deleted = venv(tmp_path / "a", tmp_path / "pythons/3.12/bin/python")
    away = venv(tmp_path / "b", tmp_path / "mnt/usb/3.12/bin/python")
    assert selected(deleted, context, broken=True)[0].startswith("it is broken: ")
    assert selected(away, context, broken=True) == ["may-be-unmounted"]
    moved = venv(tmp_path / "c", command=f"python -m venv {tmp_path / 'former'}")
    write(moved / "bin/activate", f"VIRTUAL_ENV={tmp_path / 'former'}\n")
    assert selected(moved, context, broken=True) == ["still-starts"]
    assert selected(conda_environment(tmp_path / "r", version=None), context, broken=True) == []


def test_clean_selects_by_a_last_use_that_is_known(env, context, monkeypatch):
    def when_last_used(moment):
        monkeypatch.setattr("pyroost.features.remove.selection.last_use", lambda *_: moment)
        return selected(env, context, unused_since=1e9)

    assert when_last_used(1e9 + 1) == []
    assert when_last_used(1e9 - 86400 * 30)[0].startswith("it was last used on 2001-08")
    assert when_last_used(None) == ["last-use-unknown"]
